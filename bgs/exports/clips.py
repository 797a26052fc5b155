"""One video file for each event, and a table of them."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgs.engine.clip import Clip
from bgs.exports import movie, stream_copy
from bgs.exports.destination import INDEX
from bgs.exports.movie import Shot
from bgs.exports.request import Request
from bgs.footage.listing import locate
from bgs.footage.recording import Recording
from bgs.footage.timeline import FileSlice, Timeline
from bgs.results.camera import CameraResults
from bgs.results.drawing import card
from bgs.results.parallel import in_parallel
from bgs.results.rows import EVENT_COLUMNS, Row, event_rows
from bgs.text import spreadsheet_cell
from bgs.time import SECOND, Period, as_datetime

COLUMNS = ("clip", *EVENT_COLUMNS, "event_at_s", "clip_duration_s", "encoding", "problem")


class Order(NamedTuple):
    """One clip to make."""

    name: str
    event: Row
    start: int  # of the event
    stop: int
    timeline: Timeline


def clips(request: Request) -> int:
    """Write the clips and their table, and count the files."""
    written = 1
    with (
        request.dest.draft(request.dest.root / INDEX) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as index,
    ):
        writer = csv.DictWriter(index, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for camera in request.cameras:
            problems: Counter[str] = Counter()
            for row in in_parallel(partial(_make, request), _orders(request, camera)):
                writer.writerow({name: spreadsheet_cell(value) for name, value in row.items()})
                written += "clip" in row
                if row["problem"]:
                    problems[row["problem"]] += 1
            for problem, count in problems.items():
                request.omit(f"{camera.name}: for {count:,} of the events {problem} (see {INDEX})")
    return written


def _orders(request: Request, camera: CameraResults) -> Iterator[Order]:
    @lru_cache(maxsize=1)
    def every_frame(analysed: Timeline) -> Timeline:
        """Whatever --fps the job had."""
        return Timeline(analysed.root, analysed.recordings, layer=analysed.layer)

    events = camera.events(request.query, request.cameras[camera])
    for event, row in zip(
        events.select(["start", "end", "box"]).to_pylist(), event_rows(camera, events), strict=True
    ):
        start, stop = event["start"], event["end"]
        timeline = every_frame(camera.timeline(Period(start, stop)))
        yield Order(_name(request, camera, event), row, start, stop, timeline)


def _name(request: Request, camera: CameraResults, event: Row) -> str:
    """By when and where, so that an event keeps its name under any filter."""
    if camera.dated:
        when = f"{as_datetime(event['start']):%Y%m%dT%H%M%S.%f}"[:-3] + "Z"
    else:
        when = f"{event['start'] / SECOND:010.3f}s"
    x, y, width, height = event["box"]
    folder = f"{request.paths[camera.name]}/" if len(request.cameras) > 1 else ""
    return f"{folder}{when}_x{x}_y{y}_w{width}_h{height}.mp4"


def _is_deleted(timeline: Timeline, recording: Recording) -> bool:
    """Whether the file is missing now, or its name has since been given to other footage."""
    reused = recording.gone and any(r.name == recording.name and not r.gone for r in timeline.recordings)
    return reused or not locate(timeline.root, recording.name).exists()


def _make(request: Request, order: Order) -> Row:
    timeline = order.timeline
    frames = timeline.frames(order.start - request.padding, order.stop + request.padding)
    pieces = np.unique(frames["piece"]).tolist()
    deleted = [piece for piece in pieces if _is_deleted(timeline, timeline.recording(piece))]
    frames = frames[~np.isin(frames["piece"], deleted)]
    times = frames["time"]
    if not ((times >= order.start) & (times < order.stop)).any():
        return order.event | {"problem": "the footage has been deleted"}
    problem = "part of the footage has been deleted" if deleted else None
    cuts = [replace(cut, gone=False) for cut in timeline.slices(frames)]
    stop = min(order.stop + request.padding, timeline.end_of(frames, len(frames) - 1))
    with request.dest.draft(request.dest.root / order.name) as draft:
        span = stream_copy.copy(draft, cuts, times, stop)
        if span is None and not _encode(draft, timeline, frames, cuts, stop):
            problem = problem or "part of the footage is unreadable"
    start, stop = span or (int(times[0]), stop)
    return order.event | {
        "clip": order.name,
        "event_at_s": round((order.start - start) / SECOND, 3),
        "clip_duration_s": round((stop - start) / SECOND, 3),
        "encoding": "copied" if span else "re-encoded",
        "problem": problem,
    }


def _encode(path: Path, timeline: Timeline, frames: np.ndarray, cuts: Sequence[FileSlice], stop: int) -> bool:
    """Whether every frame could be read."""
    height, width, space, _ = timeline.formats[frames["format"][0]]
    clip = Clip(cuts, frames["time"], frames["key"], (height, width), space)
    notice = card(clip.shape, "unreadable")
    shots = (
        Shot(time, picture.to_array() if picture else notice)
        for time, picture in zip(clip.times.tolist(), clip.read(range(len(clip))), strict=True)
    )
    movie.encode(path, shots, stop, len(clip) * SECOND / (stop - int(clip.times[0])), cuts[0].index)
    return not clip.damage
