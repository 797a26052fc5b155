"""The command that writes results for other tools."""

from __future__ import annotations

from typing import Any

import click

import bgs
from bgs.cli import options
from bgs.cli.jobs import SOME_UNREADABLE
from bgs.text import say


@click.command()
@click.argument("out")
@click.argument("dest")
@click.option("--format", required=True, metavar="FORMAT", help="One of those above.")
@options.camera
@options.period
@options.question_filters
@click.option("--padding", type=float, metavar="SECONDS", help="Footage each side of an event.  [default: 2]")
@click.option("--merge", is_flag=True, help="For clips: events whose clips would overlap share one.")
@click.option("--frames", is_flag=True, help="For coco: also write the frames that it names.")
@click.option("--overwrite", is_flag=True, help="Replace files that have the same names.")
def export(out: str, dest: str, format: str, **given: Any) -> int:
    """Write OUT as videos, pictures, tables or an evidence package.

    \b
    reel        one MP4 of the matching events of all cameras
    clips       an MP4 for each matching event
    evidence    their original files, clips with sound, a report and checksums
    tracks      their boxes in every frame, as one .parquet or .csv table
    mot, coco   their boxes and masks, for trackers and detectors
    video       the footage under its masks
    background  the empty scene
    heatmap     where things moved
    cdnet       a mask for each frame

    DEST is a folder, on disk or S3. Where there is one file to write, it may be that file.
    """
    exported = bgs.export(out, dest, format, **given)
    say(f"wrote {exported.files:,} file{'s' * (exported.files != 1)} to {exported.dest}")
    return SOME_UNREADABLE if exported.omissions else 0
