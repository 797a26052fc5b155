"""Results in the formats that other tools read."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from bgs.analysis.events import EventQuery
from bgs.analysis.geometry import Polygon
from bgs.engine.job import Moment
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.numerics.units import SECOND
from bgs.review.console import Console
from bgs.review.export.destination import Destination
from bgs.review.export.request import Request
from bgs.review.results import Cameras, Results
from bgs.review.unseen import out_of_view, unseen

PADDING_S = 2.0
MOST_PADDING_S = 3600


class Format(NamedTuple):
    module: str  # holds a function of the format's name, which takes a Request and counts its files
    of_events: bool


FORMATS = {
    "cdnet": Format("masks", False),
    "heatmap": Format("heat", False),
    "video": Format("video", False),
    "clips": Format("clips", True),
    "mot": Format("tracks", True),
    "coco": Format("tracks", True),
}


@dataclass(frozen=True)
class Exported:
    dest: str
    files: int
    omissions: list[str]  # what is pending, unreadable or deleted, and so not in the files


def export(
    out: str | os.PathLike[str] | Results,
    dest: str | os.PathLike[str],
    format: str,
    *,
    camera: Cameras = None,
    start: Moment | None = None,
    end: Moment | None = None,
    region: str | Polygon | None = None,
    min_area: float | None = None,
    min_duration: float | None = None,
    padding: float | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write results as `cdnet`, `heatmap`, `video`, `clips`, `mot` or `coco`, to a path or an s3:// URL.

    The last three take the filters of `Results.events`, and `clips` takes `padding` in seconds.
    Omissions are also printed on standard error.
    """
    query = EventQuery.parse(region, min_area=min_area, min_duration=min_duration)
    _check(format, query, padding)
    results = out if isinstance(out, Results) else Results(out)
    results.require_masks()
    cameras, period = results.select(camera, start, end)
    omissions: list[str] = []

    def omit(message: str) -> None:
        omissions.append(message)
        Console().note(message)

    root = Location.parse(dest)
    margin = round(SECOND * (PADDING_S if padding is None else padding))
    request = Request(cameras, period, query, margin, Destination(root, overwrite), omit)
    write = getattr(import_module(f"{__name__}.{FORMATS[format].module}"), format)
    with blaming(root):
        for remark in out_of_view(cameras, query, period):
            Console().note(remark)
        files = write(request)
        for chosen in cameras:
            for message in unseen(chosen, period):
                omit(message)
    return Exported(root.url, files, omissions)


def _check(format: str, query: EventQuery, padding: float | None) -> None:
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: the choices are {', '.join(FORMATS)}")
    if query != EventQuery() and not FORMATS[format].of_events:
        raise UsageError(f"{format} holds every frame, so it takes no --region, --min-area or --min-duration")
    if padding is not None and format != "clips":
        raise UsageError("only clips take --padding")
    if padding is not None and not 0 <= padding <= MOST_PADDING_S:
        raise UsageError(f"padding is a number of seconds from 0 to {MOST_PADDING_S}, not {padding}")
