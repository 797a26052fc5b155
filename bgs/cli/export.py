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
@click.option("--format", required=True, metavar="cdnet|clips|video|heatmap|mot|coco")
@options.camera
@options.period
@options.event_filters
@click.option("--padding", type=float, metavar="SECONDS", help="Each side of a clip's event.  [default: 2]")
@click.option("--overwrite", is_flag=True, help="Replace files that have the same names.")
def export(out: str, dest: str, format: str, **given: Any) -> int:
    """Write OUT as clips, overlay video, heat maps, masks or tracks.

    DEST is a folder, on disk or S3. For one camera's video, heatmap, mot or coco it may be the file itself:
    .mp4, .png, .txt or .json.
    """
    exported = bgs.export(out, dest, format.lower(), **given)
    say(f"wrote {exported.files:,} file{'s' * (exported.files != 1)} to {exported.dest}")
    return SOME_UNREADABLE if exported.omissions else 0
