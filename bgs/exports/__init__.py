"""Results in the formats that people and other tools read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from bgs.analysis.events import EventQuery
from bgs.errors import UsageError, blaming
from bgs.exports import clips, evidence, masks, numbered, reel, scene, tracks, video
from bgs.exports.destination import Destination, camera_paths
from bgs.exports.request import Request
from bgs.footage.listing import locate
from bgs.location import Location
from bgs.results.results import Cameras, Place, Results
from bgs.store.tables import read_rows
from bgs.text import plain
from bgs.time import SECOND

PADDING_S = 2.0
MOST_PADDING_S = 3600
# Each writes a Request, and counts its files.
OF_FRAMES = {
    "video": video.video,
    "background": scene.background,
    "heatmap": scene.heatmap,
    "cdnet": masks.cdnet,
}
OF_EVENTS = {
    "reel": reel.reel,
    "clips": clips.clips,
    "evidence": evidence.evidence,
    "tracks": tracks.tracks,
    "mot": numbered.mot,
    "coco": numbered.coco,
}
FORMATS = OF_EVENTS | OF_FRAMES
TAKEN_BY = {"padding": ("clips", "reel", "evidence"), "merge": ("clips",), "frames": ("coco",)}


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and what it lacks."""

    dest: str
    files: int
    omissions: list[str]  # what is pending, unreadable, deleted or changed, and so not in the files
    remarks: list[str]  # what else was not searched, such as blind time or a region that cannot be seen


def export(
    out: Place | Results,
    dest: Place,
    format: str,
    *,
    camera: Cameras = None,
    ids: Iterable[str] | None = None,
    padding: float | None = None,
    merge: bool = False,
    frames: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    **filters: Any,
) -> Exported:
    """Write results to a path or an s3:// URL, in one of the `FORMATS`.

    All take `start` and `end`. Those `OF_EVENTS` take the other filters of `Results.events`, and `ids` to
    choose events one by one. `padding` is in seconds, `merge` joins clips that overlap, and `frames` writes
    those that `coco` names. Omissions and remarks are also printed on standard error.
    """
    format = plain(format).lower()
    _check(format, padding=padding, merge=merge or None, frames=frames or None)
    results = out if isinstance(out, Results) else Results(out)
    if ids is not None:  # they may have been listed with any limits
        chosen = [ids] if isinstance(ids, str) else getattr(ids, "id", ids)  # a table of events will do
        ids = frozenset(plain(name).lower() for name in chosen)
        filters |= {limit: filters.get(limit) or 0 for limit in ("min_area", "min_duration")}
    question = results.ask(camera, **filters)
    if format in OF_FRAMES and question.query != EventQuery():
        raise UsageError(
            f"{format} is not made of events, so it takes no filter but --camera, --from and --to"
        )
    root = Location.parse(dest)
    request = Request(
        results,
        question,
        ids,
        # Of all, so that exports of one camera each cannot clash either.
        camera_paths([layer.name for layer in results.select()]),
        Destination(root, overwrite, _footage_check(results)),
        round(SECOND * (PADDING_S if padding is None else padding)),
        merge,
        frames,
        progress,
    )
    with blaming(root):
        files = FORMATS[format](request)
        request.say_unsearched()
    return Exported(root.url, files, request.omissions, request.remarks)


def _footage_check(results: Results) -> Callable[[Location], bool]:
    """Tells whether a file is one of the videos that were analysed."""
    root = Location(results.about["footage"])

    @cache
    def videos() -> set[Location]:
        days = (camera.day(day) for camera in results.select() for day in camera.record["days"])
        tables = (
            read_rows(at, columns=["name"]) for day in days if (at := day.table_location("files")).is_file()
        )
        return {locate(root, name) for table in tables for name in table["name"].to_pylist()}

    return lambda file: file.url.startswith(root.url) and file.is_file() and file in videos()


def _check(format: str, **options: Any) -> None:
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: the choices are {', '.join(FORMATS)}")
    for name, formats in TAKEN_BY.items():
        if options[name] is not None and format not in formats:
            raise UsageError(f"--{name} is for only {', '.join(formats)}, not for {format}")
    if not 0 <= (options["padding"] or 0) <= MOST_PADDING_S:
        raise UsageError(
            f"padding is a number of seconds from 0 to {MOST_PADDING_S}, not {options['padding']}"
        )
