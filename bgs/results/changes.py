"""A camera's lasting changes, as the rows that users see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.activity import spells_of
from bgs.analysis.bins import time_within
from bgs.analysis.changes import FADED, NOBODY, Change, find_changes
from bgs.analysis.courses import STEP
from bgs.analysis.coverage import watched_spans
from bgs.analysis.events import SMALL, EventQuery
from bgs.analysis.geometry import areas, boxes_from, corners, shape_mask, touching
from bgs.analysis.halts import LASTING, Halts, halts
from bgs.analysis.schemas import column, take
from bgs.methods.registry import DEFAULT
from bgs.numerics.causes import VACATED
from bgs.results.camera import CameraResults
from bgs.results.rows import Row, as_rows, seconds, timed
from bgs.text import flat
from bgs.time import DAY, FOREVER, HOUR, SECOND, Period, iso

CHANGE_COLUMNS = ("camera", "time", "change", "box", "event", "file", "offset_s", "elapsed_s")
WITNESSES = EventQuery(min_area=0, min_duration=0.5)  # the events from which changes are inferred
REMEMBERED = 30 * DAY  # bounds the cost of asking about one night of a long archive


def change_rows(
    camera: CameraResults,
    period: Period,
    query: EventQuery,
    matching: Callable[[CameraResults, EventQuery], pa.Table],
) -> list[Row]:
    """The changes in the period. Hours, region and area filter the thing, and other filters its event.

    With them are the things that have `FADED` by its end, whatever the hours and the events.
    """
    query = camera.placed(query)
    history = Period(-FOREVER, min(period.stop + HOUR, FOREVER))  # what goes may have come at any time
    events = camera.events(WITNESSES, history)
    if not (changes := [change for change in _changes(camera, events, history) if change.time < period.stop]):
        return []
    times, kinds, places, owners, witnesses = map(np.array, zip(*changes, strict=True))
    sizes = column(events, "source_size")[witnesses]
    places = places.clip(0, np.tile(sizes, 2))
    kept = areas(places) >= (SMALL if query.min_area is None else query.min_area) * sizes.prod(axis=1)
    viewpoint = camera.drawn_on(query, period) if query.region else None
    drawn = viewpoint.corners(places, times) if viewpoint else places
    for size in np.unique(sizes, axis=0) if query.region else ():
        region = shape_mask(query.region or (), tuple(size[::-1]), tuple(size[::-1]))
        for row in np.flatnonzero((sizes == size).all(axis=1)):
            left, top, right, bottom = drawn[row]
            kept[row] &= region[top:bottom, left:right].any()
    dwelt = None if query.min_dwell is None else query.region
    view = query.view if dwelt or query.line else None
    of_event = replace(query, daily=None, min_area=None, region=dwelt, view=view)
    wanted = time_within(camera.asked(query, Period(times[0], times[-1] + 1)), times, times + 1) > 0
    wanted &= times >= period.start
    if of_event != EventQuery():
        identities = column(matching(camera, of_event), "identity")
        wanted &= (owners != NOBODY) & np.isin(column(events, "identity")[owners], identities)
    kept &= wanted | (kinds == FADED)

    times, owners = times[kept], owners[kept]
    files, offsets = camera.files_at(times)
    ids = camera.ids(take(events, owners.clip(0)))
    table = timed(
        camera,
        times,
        times,
        CHANGE_COLUMNS,
        time=iso(times) if camera.dated else [None] * len(times),
        change=kinds[kept].tolist(),
        box=boxes_from(places[kept]).tolist(),
        event=[None if owner == NOBODY else name for owner, name in zip(owners, ids, strict=True)],
        file=files,
        offset_s=seconds(offsets),
    )
    return as_rows(table)


def things_left(camera: CameraResults, period: Period, near: np.ndarray) -> list[Change]:
    """The things near these corners that have `FADED`, and not been seen to go, by the period's end."""
    history = Period(max(period.start - REMEMBERED, -FOREVER), period.stop)
    events = camera.events(WITNESSES, history)
    events = take(events, np.flatnonzero(touching(corners(column(events, "box")), near[None])))
    changes = _changes(camera, events, history)
    return [change for change in changes if change.change == FADED and change.time < period.stop]


def _changes(camera: CameraResults, events: pa.Table, history: Period) -> list[Change]:
    """What these events show to have appeared, disappeared or faded, in order of time."""
    if not len(events) or not len(analysed := watched_spans(camera.coverage())):
        return []
    found = Halts(*camera.over_paths(events, lambda _, paths: halts(paths)))
    vacated = spells_of(camera.suppressed(history), VACATED)
    changes = (
        change
        for own, spans in _by_position(camera, history, events, analysed)
        for change in find_changes(
            events, found.take(own[found.events]), spans, camera.paths, _begun_in(vacated, spans)
        )
    )
    return sorted(changes, key=lambda change: change.time)


def _begun_in(spells: pa.Table, spans: np.ndarray) -> pa.Table:
    starts = column(spells, "start")
    return take(spells, np.flatnonzero(time_within(spans, starts, starts + 1)))


def _by_position(
    camera: CameraResults, period: Period, events: pa.Table, analysed: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each position of the camera: the events throughout which it stays there, and the analysed spans."""
    if not (scenes := camera.scenes(period)):
        yield np.ones(len(events), bool), analysed
        return
    start, last = column(events, "start"), column(events, "last_time")
    for stays in scenes.positions(camera.each_segment(period)):
        spans = np.vstack([analysed.clip(*stay) for stay in stays])
        within = time_within(stays, start, last)
        if (own := (within > 0) & (within + STEP > last - start)).any():
            yield own, spans[spans[:, 0] < spans[:, 1]]


def unwatched(rows: list[Row]) -> list[str]:
    """A remark if any of one camera's `change_rows` is of a thing that has `FADED`."""
    if not (faded := [row for row in rows if row["change"] == FADED]):
        return []
    last, others = faded[-1], f", like {len(faded) - 1:,} before it" * (len(faded) > 1)
    return [
        f"{last['camera']}: the thing at {flat(last['box'])} became background{others},"
        " so its going may not show; `bgs events --region` around it lists who came near"
    ]


def fading(cameras: Iterable[CameraResults]) -> list[str]:
    """A remark on the cameras whose method may take a still thing for background before it has rested."""

    def holds(settings: dict[str, Any]) -> bool:
        hold = settings.get("parameters", {}).get("hold_s", FOREVER) * SECOND
        return settings["method"] == DEFAULT and hold >= 2 * LASTING

    names = dict.fromkeys(own.camera for own in cameras if own.begun and not holds(own.record["settings"]))
    advice = f"still things may fade within seconds, so changes can be missed; {DEFAULT}'s defaults keep them"
    return [f"{', '.join(names)}: {advice}"] if names else []
