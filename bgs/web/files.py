"""What can be taken from the page, and the limits on each: a table, a still, a clip and a reel."""

from __future__ import annotations

from typing import Literal

import numpy as np

from bgs.analysis.events import EventQuery
from bgs.analysis.schemas import column
from bgs.errors import BgsError, UsageError
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.changes import CHANGE_COLUMNS
from bgs.results.counts import CROSSING_COLUMNS, STAY_COLUMNS
from bgs.results.rows import EVENT_COLUMNS, SUPPRESSED_COLUMNS
from bgs.store.root import folder_name
from bgs.text import csv_bytes, duration
from bgs.time import SECOND, Period, as_datetime
from bgs.web import search
from bgs.web.downloads import File, Video
from bgs.web.jobs import NotFound
from bgs.web.search import Search
from bgs.web.store import OpenStore

MOST_ROWS = 100_000
MOST_EVENTS = 2000  # in a reel
LONGEST_S = 3600  # of events in a reel or a clip, overlaps counted once

Kind = Literal["events", "counts", "changes", "suppressed"]


def table(store: OpenStore, asked: Search, kind: Kind, every: str) -> File:
    """What the command of that kind prints with `--format csv`."""
    question, _ = search.ask(store, asked.unfiltered() if kind == "suppressed" else asked)
    columns: tuple[str, ...]
    if kind == "events":
        _limit(store.remembered(search.events, asked, "earliest").total, MOST_ROWS, "events", "events")
        rows, columns = question.events(), EVENT_COLUMNS
    elif kind == "suppressed":
        _limit(store.remembered(search.suppressed, asked).total, MOST_ROWS, "rows", "events --suppressed")
        names = [own.camera for own in question.cameras]
        rows = store.results.suppressed_rows(names, start=asked.start, end=asked.end)
        columns = SUPPRESSED_COLUMNS
    elif kind == "changes":
        rows, columns = question.changes(), CHANGE_COLUMNS
    else:
        rows, columns = (
            question.counts(every),
            CROSSING_COLUMNS if question.query.has("line") else STAY_COLUMNS,
        )
    data = csv_bytes(columns, ([row.get(name) for name in columns] for row in rows))
    return File(f"{kind}.csv", "text/csv; charset=utf-8", data)


def still(store: OpenStore, camera: CameraResults, time: int) -> File:
    """A frame as a PNG."""
    segment, _, position = store.locate(camera, time)
    frame = pictures.frame_of(camera, segment, position)
    if frame.lost:
        raise BgsError(f"the footage cannot be read: {frame.lost}")
    return File(f"{_stem(camera, frame.time)}.png", "image/png", pictures.encoded(frame.picture, ".png"))


def clip(store: OpenStore, camera: CameraResults, time: int, name: str) -> Video:
    """One event's clip, as `bgs export` makes it."""
    store.results.require_masks()
    found = camera.events(EventQuery.parse(id=name), Period(time, time + 1))
    if not len(found):
        raise NotFound("there is no such event")
    start, end = (int(column(found, edge)[0]) for edge in ("start", "end"))
    _limit_length(end - start)
    edges = [as_datetime(t).isoformat() if camera.dated else t / SECOND for t in (start, end)]
    arguments = {"camera": camera.camera, "start": edges[0], "end": edges[1], "id": name}
    return _video(store, f"{_stem(camera, start)}.mp4", "clips", arguments)


def reel(store: OpenStore, asked: Search) -> Video:
    """The reel of the listed events, as `bgs export` makes it."""
    question, _ = search.ask(store, asked)
    total = store.remembered(search.events, asked, "earliest").total
    if not total:
        raise NotFound("there are no events to make a reel of")
    _limit(total, MOST_EVENTS, "events", "export")
    length = 0
    for found in map(question.matching, question.cameras):
        starts, ends = (column(found, edge)[np.argsort(column(found, "start"))] for edge in ("start", "end"))
        reached = np.maximum.accumulate(np.append(starts[:1], ends))
        length += int((reached[1:] - np.maximum(starts, reached[:-1])).clip(0).sum())
    _limit_length(length)
    names = [own.camera for own in question.cameras]
    return _video(
        store, "reel.mp4", "reel", {"camera": names, "start": asked.start, "end": asked.end} | asked.filters
    )


def _video(store: OpenStore, name: str, format: str, arguments: dict) -> Video:
    return Video(name, {"out": store.results.root.url, "format": format} | arguments)


def _limit(count: int, most: int, what: str, command: str) -> None:
    if count > most:
        raise UsageError(
            f"{count:,} {what} are over the page's limit of {most:,}: filter them, or use `bgs {command}`"
        )


def _limit_length(length: int) -> None:
    if length > LONGEST_S * SECOND:
        raise UsageError(
            f"{duration(length / SECOND)} of events is over the page's limit of {duration(LONGEST_S)}:"
            " use `bgs export`"
        )


def _stem(camera: CameraResults, time: int) -> str:
    when = f"{as_datetime(time):%Y%m%dT%H%M%S.%f}"[:-3] + "Z" if camera.dated else f"{time / SECOND:.3f}s"
    return f"{folder_name(camera.name)}_{when}"
