"""Options that several commands share."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combined(*decorators: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(
        lambda wrapped, decorator: decorator(wrapped), reversed(decorators), command
    )


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for key, equals, _ in pairs:
        if not equals:
            raise click.BadParameter(f"write KEY=VALUE, not {key!r}")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _verbose(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        logger = logging.getLogger("bgs")
        context.call_on_close(partial(logger.setLevel, logger.level))
        logger.setLevel(logging.INFO)


verbose = click.option(
    "--verbose", is_flag=True, expose_value=False, callback=_verbose, help="Show Dask's own log."
)
camera = click.option("--camera", multiple=True, metavar="NAME", help="Only this camera; may be repeated.")
period = combined(
    click.option("--from", "start", metavar="TIME", help="2024-05-01T08:00, or seconds for undated footage."),
    click.option("--to", "end", metavar="TIME", help="The end of the period, not included."),
)
question_filters = combined(
    click.option(
        "--region", metavar='"x,y x,y x,y"', help="A polygon in source pixels, or its name in the job file."
    ),
    click.option("--min-dwell", type=float, metavar="SECONDS", help="In one stay inside --region."),
    click.option("--line", metavar='"x,y x,y"', help="A line that is crossed, or its name in the job file."),
    click.option(
        "--direction",
        metavar="forward|backward",
        help="Forward is from left to right, seen from the line's first point.",
    ),
    click.option(
        "--label",
        multiple=True,
        metavar="LABEL",
        help="person, vehicle, animal, other or unknown; may be repeated.",
    ),
    click.option(
        "--daily", metavar="22:00-06:00", help="Only these hours of each day, by the camera's clock."
    ),
    click.option(
        "--view",
        metavar="TIME",
        help="If the camera moves: the frame that the region or line is drawn on.  [default: its first]",
    ),
    click.option("--min-area", type=float, metavar="FRACTION", help="Of the picture, at the event's peak."),
    click.option("--min-duration", type=float, metavar="SECONDS"),
    click.option("--id", metavar="ID", help="Only the event with this id."),
)
method = combined(
    click.option("--method", metavar="NAME", help="See `bgs methods`.  [default: the first there]"),
    click.option(
        "--set",
        "parameters",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_pairs,
        help="A parameter of the method.",
    ),
)
footage = combined(
    click.option("--height", type=int, metavar="PIXELS", help="Analyse at this height.  [default: native]"),
    click.option(
        "--fps", type=float, metavar="RATE", help="Analyse this many frames a second.  [default: all]"
    ),
    click.option("--layout", metavar="NAME|PATTERN|MANIFEST.csv", help="How paths give cameras and times."),
    click.option("--timezone", metavar="ZONE", help="Of the times in file names.  [default: this machine's]"),
    click.option("--source-fps", type=float, metavar="RATE", help="For footage that has no timestamps."),
    camera,
)
cluster = combined(
    click.option("--workers", type=int, metavar="N", help="Cores of the embedded cluster.  [default: all]"),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster instead."),
    verbose,
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Show cameras, gaps, the plan and estimates; write nothing."
)
analysis = combined(
    method,
    click.option("--model", metavar="MODEL", help="Start from a model made by `bgs train`."),
    click.option(
        "--redo", is_flag=True, default=None, help="Also recompute what an older revision of the method made."
    ),
    click.option(
        "--quick/--no-quick",
        default=None,
        help="Decode keyframes, and everything only around those that show a change. Brief events can be"
        " missed, until the same command without it fills in the skimmed time.",
    ),
    click.option("--save", metavar="score,background", help="Store these beside the masks."),
    footage,
    period,
    cluster,
    click.option(
        "--tile-rows", type=int, metavar="N", help="Rows in an online method's tiles; masks do not change."
    ),
)
