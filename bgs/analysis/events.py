"""Answering questions about events from the stored tables of days."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis import footprints, tracks
from bgs.analysis.bins import Hours, parse_daily
from bgs.analysis.geometry import (
    Line,
    Polygon,
    boxes_from,
    corners,
    enclosing,
    is_name,
    name_key,
    parse_line,
    parse_region,
    region_mask,
    rescaled,
)
from bgs.analysis.linking import MAX_GAP, crossed_far
from bgs.analysis.places import TRAVEL_FRAMES, travelled
from bgs.analysis.schemas import (
    BOXES,
    TRACKS,
    column,
    column_bytes,
    column_offsets,
    concatenate,
    group_starts,
    table,
    take,
)
from bgs.errors import UsageError
from bgs.text import plain
from bgs.time import SECOND

EVENTS = pa.schema(
    TRACKS.field(name)
    for name in (
        "start",
        "end",
        "seen",
        "box",
        "peak_area",
        "peak_time",
        "peak_box",
        "first_box",
        "last_time",
        "last_box",
        "velocity",
        "source_size",
        "pieces",
        "identity",
    )
)
# An event is its row in the table of events.
EVENT_BOXES = pa.schema([BOXES.field("time"), ("event", pa.int64()), BOXES.field("box"), BOXES.field("area")])

MIN_SEEN = SECOND // 2  # by default, anything briefer has to cross far over the picture
LARGE = 0.01  # of the picture; or else it has to be as large as this, and surely there in two frames
SMALL = 3e-4  # of the picture; by default, anything smaller has to travel

DIRECTIONS = ("forward", "backward")
LABELS = ("person", "vehicle", "animal", "other", "unknown")
SHAPES = {"line": parse_line, "region": parse_region}

_RegionIndex = Callable[[tuple[int, int], tuple[int, int]], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class EventQuery:
    """Which events to list. With nothing set, all but flicker and specks that go nowhere."""

    start: int | None = None  # microseconds; an event matches if any of it lies in [start, stop)
    stop: int | None = None
    region: Polygon | None = None  # in source pixels; an event matches if its foreground overlaps it
    min_area: float | None = None  # the fraction of the picture covered at the event's peak
    min_duration: float | None = None  # seconds
    id: str | None = None
    labels: tuple[str, ...] = ()  # any of these
    line: Line | None = None  # an event matches if it crosses it
    direction: str | None = None
    min_dwell: float | None = None  # seconds, in one stay in the region
    daily: Hours | None = None  # an event matches if any of it lies in these hours of the camera's clock
    view: Any = None  # a time, as users give it: the frame that a moving camera's line or region is drawn on
    names: tuple[
        tuple[str, str], ...
    ] = ()  # a kind of `SHAPES` and a name, for which cameras have the points

    @classmethod
    def parse(
        cls,
        region: str | Polygon | None = None,
        *,
        line: str | Line | None = None,
        direction: str | None = None,
        label: str | Iterable[str] | None = None,
        id: str | None = None,
        daily: str | None = None,
        min_area: float | None = None,
        min_duration: float | None = None,
        min_dwell: float | None = None,
        view: Any = None,
    ) -> EventQuery:
        """From filters as users give them. A line or a region may be text, or a name from a job file."""
        shapes: dict[str, Any] = {"line": line, "region": region}
        names = {k: name_key(v) for k, v in shapes.items() if isinstance(v, str) and is_name(v)}
        if id is not None:  # it may have been listed with any limits
            id, min_area, min_duration = plain(id).lower(), min_area or 0, min_duration or 0
        labels = (label if isinstance(label, str) else ",".join(label)).split(",") if label else ()
        return cls(
            **{kind: shape for kind, shape in shapes.items() if kind not in names},
            min_area=min_area,
            min_duration=min_duration,
            id=id,
            labels=tuple(dict.fromkeys(plain(text).lower() for text in labels)),
            direction=direction and plain(direction).lower(),
            min_dwell=min_dwell,
            view=view,
            daily=None if daily is None else parse_daily(daily),
            names=tuple(names.items()),
        )

    def __post_init__(self) -> None:
        for kind, parse in SHAPES.items():
            if getattr(self, kind) is not None:
                object.__setattr__(self, kind, parse(getattr(self, kind)))
        if self.min_area is not None and not 0 <= self.min_area <= 1:
            raise UsageError(f"min-area is a fraction of the picture, from 0 to 1, not {self.min_area}")
        for name, seconds in (("min-duration", self.min_duration), ("min-dwell", self.min_dwell)):
            if seconds is not None and not 0 <= seconds < math.inf:
                raise UsageError(f"{name} is a number of seconds, 0 or more, not {seconds}")
        if self.start is not None and self.stop is not None and self.start > self.stop:
            raise UsageError("the time range ends before it starts")
        for label in set(self.labels).difference(LABELS):
            raise UsageError(f"there is no label {label!r}; the labels are: {', '.join(LABELS)}")
        if self.direction not in (None, *DIRECTIONS):
            raise UsageError(f"the direction is forward or backward, not {self.direction!r}")
        if self.direction and not self.has("line"):
            raise UsageError("--direction needs a --line")
        if self.min_dwell is not None and not self.has("region"):
            raise UsageError("--min-dwell needs a --region")
        if self.view is not None and not (self.has("region") or self.has("line")):
            raise UsageError("--view needs a --region or a --line")

    @property
    def by_footprint(self) -> bool:
        """Whether it asks where the foreground was. A stay is a matter of the feet instead."""
        return self.region is not None and self.min_dwell is None

    def has(self, kind: str) -> bool:
        """Whether it has a "line" or a "region", by its points or by name."""
        return getattr(self, kind) is not None or kind in dict(self.names)

    def placed(self, shapes: Mapping[str, Mapping[str, Any]]) -> EventQuery:
        """With points for its names, from a camera's lines and regions by kind and name."""
        return replace(self, names=(), **{kind: shapes[kind][name] for kind, name in self.names})


def find_events(days: Iterable[pa.Table | None], query: EventQuery) -> pa.Table:
    """The matching `EVENTS` in one camera's daily `events` tables, in order of start. Holds one at a time.

    It applies the filters that those tables can settle; `CameraResults.events` applies them all.
    """
    region = cache(partial(_region_index, query.region)) if query.region and query.by_footprint else None
    found = []
    waiting = concatenate(TRACKS, ())  # events that the next day may continue
    for day in days:
        events = concatenate(TRACKS, [day])
        if not len(events):
            continue
        start, end = column(events, "start"), column(events, "end")
        late = end >= end.max() - MAX_GAP
        early = np.zeros(len(events), bool)
        if len(waiting):
            early = start <= column(waiting, "end").max() + MAX_GAP
        found.append(_matching(events, ~early & ~late, query, region))
        if early.any():
            waiting = tracks.join(concatenate(TRACKS, [waiting, take(events, np.flatnonzero(early))]))
        still_open = column(waiting, "end") >= end.max() - MAX_GAP
        found.append(_matching(waiting, ~still_open, query, region))
        waiting = concatenate(
            TRACKS, [take(waiting, np.flatnonzero(still_open)), take(events, np.flatnonzero(late & ~early))]
        )
    found.append(_matching(waiting, np.ones(len(waiting), bool), query, region))
    matches = concatenate(EVENTS, found)
    first_pieces = column(matches, "pieces")[column_offsets(matches, "pieces")[:-1]]
    return take(matches, np.argsort(first_pieces, kind="stable"))


def event_boxes(events: pa.Table, boxes: Iterable[pa.Table | None]) -> pa.Table:
    """The `EVENT_BOXES` of these events, in order of time, from the `boxes` tables of their segments."""
    rows = concatenate(BOXES, boxes)
    pieces = column(events, "pieces")
    owners = np.repeat(np.arange(len(events)), np.diff(column_offsets(events, "pieces")))
    rows = take(rows, np.flatnonzero(np.isin(column(rows, "piece"), pieces)))
    order = np.argsort(pieces)
    numbers = owners[order[np.searchsorted(pieces[order], column(rows, "piece"))]]
    order = np.lexsort((numbers, column(rows, "time")))
    rows, numbers = take(rows, order), numbers[order]
    firsts = group_starts(column(rows, "time"), numbers)
    merged = {
        "time": column(rows, "time")[firsts],
        "event": numbers[firsts],
        "box": boxes_from(enclosing(corners(column(rows, "box")), firsts)),
        "area": np.add.reduceat(column(rows, "area"), firsts),
    }
    return table(EVENT_BOXES, merged)


def _matching(
    events: pa.Table,
    candidates: np.ndarray,
    query: EventQuery,
    region: _RegionIndex | None,
) -> pa.Table:
    start, end = column(events, "start"), column(events, "end")
    seen, peak_area = column(events, "seen"), column(events, "peak_area")
    chosen = candidates & ~tracks.is_flicker(seen, peak_area)
    if query.min_duration is None:
        sure_frames = column(events, "frames") - column(events, "faint")
        chosen &= (seen >= MIN_SEEN) | _crossed_far(events) | (peak_area >= LARGE) & (sure_frames >= 2)
    else:
        chosen &= end - start >= np.rint(query.min_duration * SECOND)
    if query.min_area is None:
        chosen &= (peak_area >= SMALL) | travelled(events)
    else:
        chosen &= peak_area >= np.float32(query.min_area)
    if query.start is not None:
        chosen &= end > query.start
    if query.stop is not None:
        chosen &= start < query.stop
    rows = np.flatnonzero(chosen)
    if region is not None and len(rows):
        rows = rows[_in_region(events, rows, region)]
    return take(events.select(EVENTS.names), rows)


def _crossed_far(events: pa.Table) -> np.ndarray:
    first, last = (corners(column(events, name)) for name in ("first_box", "last_box"))
    return crossed_far(first, last, column(events, "source_size")) & (
        column(events, "frames") >= TRAVEL_FRAMES
    )


def _in_region(events: pa.Table, rows: np.ndarray, region: _RegionIndex) -> np.ndarray:
    sizes = np.hstack([column(events, "source_size"), column(events, "mask_size")])[rows]
    places = corners(column(events, "box")[rows])
    bounds, data = column_bytes(events, "footprint")
    hits = np.zeros(len(rows), bool)
    for size in {tuple(size) for size in sizes[group_starts(*sizes.T)].tolist()}:
        source_width, source_height, width, height = size
        covered, extent = region((source_height, source_width), (height, width))
        near = (sizes == size).all(axis=1) & (places[:, :2] < extent[2:]).all(axis=1)
        near &= (places[:, 2:] > extent[:2]).all(axis=1)
        hits[near] = footprints.overlapping(bounds, data, rows[near], covered)
    return hits


def _region_index(
    polygon: Polygon, source_shape: tuple[int, int], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """How many of the region's pixels come before each pixel of a mask, and its corners in source pixels."""
    mask = region_mask([polygon], source_shape, shape)
    covered = np.zeros(mask.size + 1, np.int32)
    np.cumsum(mask, dtype=np.int32, out=covered[1:])
    columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    extent = np.array([[columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] if len(rows) else [0] * 4])
    return covered, rescaled(extent, np.array(shape[::-1]), np.array(source_shape[::-1]))[0]
