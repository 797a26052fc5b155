"""Results in the formats that other tools read."""

from __future__ import annotations

from dataclasses import dataclass

from bgs.analysis.events import EventQuery
from bgs.analysis.geometry import Polygon
from bgs.engine.job import Moment
from bgs.errors import UsageError, blaming
from bgs.exports import clips, heat, masks, tracks, video
from bgs.exports.destination import Destination, camera_paths
from bgs.exports.request import Request
from bgs.location import Location
from bgs.results.results import Cameras, Place, Results
from bgs.results.unseen import blind_time, out_of_view, unseen
from bgs.text import say
from bgs.time import SECOND

PADDING_S = 2.0
MOST_PADDING_S = 3600
# Each writes a Request, and counts its files.
OF_FRAMES = {"cdnet": masks.cdnet, "heatmap": heat.heatmap, "video": video.video}
OF_EVENTS = {"clips": clips.clips, "mot": tracks.mot, "coco": tracks.coco}
FORMATS = OF_FRAMES | OF_EVENTS


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and what it lacks."""

    dest: str
    files: int
    omissions: list[str]  # what is pending, unreadable or deleted, and so not in the files
    remarks: list[str]  # when the camera was blind, and where the region cannot be seen


def export(
    out: Place | Results,
    dest: Place,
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
    Omissions and remarks are also printed on standard error.
    """
    query = EventQuery.parse(region, min_area=min_area, min_duration=min_duration)
    _check(format, query, padding)
    results = out if isinstance(out, Results) else Results(out)
    results.require_masks()
    cameras = results.select(camera, start, end)
    omissions: list[str] = []

    def omit(message: str) -> None:
        omissions.append(message)
        say(message)

    root = Location.parse(dest)
    margin = round(SECOND * (PADDING_S if padding is None else padding))
    # Of all, so that exports of one camera each cannot clash either.
    paths = camera_paths([layer.name for layer in results.select()])
    request = Request(cameras, paths, query, margin, Destination(root, overwrite), omit)
    with blaming(root):
        remarks = [
            *out_of_view(cameras, query),
            *(line for own in cameras.items() for line in blind_time(*own)),
        ]
        for remark in remarks:
            say(remark)
        files = FORMATS[format](request)
        for chosen, period in cameras.items():
            for message in unseen(chosen, period):
                omit(message)
    return Exported(root.url, files, omissions, remarks)


def _check(format: str, query: EventQuery, padding: float | None) -> None:
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: the choices are {', '.join(FORMATS)}")
    if query != EventQuery() and format in OF_FRAMES:
        raise UsageError(f"{format} holds every frame, so it takes no --region, --min-area or --min-duration")
    if padding is not None and format != "clips":
        raise UsageError("only clips take --padding")
    if padding is not None and not 0 <= padding <= MOST_PADDING_S:
        raise UsageError(f"padding is a number of seconds from 0 to {MOST_PADDING_S}, not {padding}")
