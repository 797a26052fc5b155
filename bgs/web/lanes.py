"""A camera's lane on the timeline: its state and activity in each of a row of bins."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.activity import activity_level
from bgs.analysis.coverage import ANALYSED, BLIND, PENDING, UNREADABLE, Stretch
from bgs.analysis.schemas import column
from bgs.analysis.tables import OVERVIEW_STEP
from bgs.engine.summary import stretches
from bgs.results.camera import CameraResults
from bgs.results.stored import ALL_TIME
from bgs.store.ledger import DayLedger, fetch_all
from bgs.store.records import DayRecord
from bgs.time import SECOND, Period
from bgs.web.states import STATES, place

COARSE_BIN = OVERVIEW_STEP // 4  # from here on, the overview in the camera's record is detail enough
FAULTS = (UNREADABLE, BLIND)
NO_ROWS = np.empty((0, 3), np.int64)


class Lane(NamedTuple):
    """One camera's row of the timeline, with a value for each bin."""

    state: np.ndarray  # which of STATES takes most of each bin
    present: np.ndarray  # a bit for each of STATES that is in the bin at all
    level: np.ndarray  # the highest `activity_level`


def bin_edges(start: int, stop: int, bins: int) -> np.ndarray:
    """The edges of up to `bins` equal bins, in whole microseconds."""
    return start + np.rint(np.linspace(0, stop - start, min(bins, stop - start) + 1)).astype(np.int64)


def lane(camera: CameraResults, edges: np.ndarray) -> Lane:
    """The camera's states and activity between these edges."""
    days = camera.days(Period(int(edges[0]), int(edges[-1])))
    rows = coverage(camera, days)
    spent = time_in_states(rows, edges)
    present = spent > 0
    # An unreadable file of unknown length is an instant, which must still be seen.
    instants = rows[(rows[:, 0] == rows[:, 1]) & (rows[:, 0] >= edges[0]) & (rows[:, 0] < edges[-1])]
    present[instants[:, 2], np.searchsorted(edges, instants[:, 0], "right") - 1] = True
    coarse = edges[1] - edges[0] >= COARSE_BIN
    levels = _highest(_gathered(camera, days, lambda day: _activity(camera, day, coarse)), edges)
    bits = np.packbits(present, axis=0, bitorder="little")[0]
    return Lane(spent.argmax(axis=0), bits, levels * present[place(ANALYSED)])


def coverage(camera: CameraResults, days: Sequence[str]) -> np.ndarray:
    """Rows of start, stop and a place in STATES. Time that no row holds was not recorded."""
    return _gathered(camera, days, lambda day: _coverage(camera, day))


def extent(camera: CameraResults) -> tuple[int, int] | None:
    """The camera's first and last moments."""
    days = camera.days()
    rows = coverage(camera, days[:1] + days[1:][-1:])
    rows = rows if len(rows) else coverage(camera, days)
    return (int(rows[:, 0].min()), int(rows[:, 1].max())) if len(rows) else None


def about_events(camera: CameraResults) -> int:
    """A count that reads no table. It has an event over midnight twice, and nothing of unfinished days."""
    return sum(day.get("overview", {}).get("events", 0) for day in camera.record["days"].values())


def faults(camera: CameraResults, period: Period = ALL_TIME) -> list[Stretch]:
    """The camera's unreadable and blind stretches, on the days that hold the period."""

    def read(day: str) -> list[Stretch]:
        about = camera.record["days"][day]
        if not about["complete"]:
            return stretches(camera.table(day, "coverage")) if _begun(camera, day) else []
        if about["coverage"] is not None:
            return [Stretch(*row) for row in about["coverage"]]
        return _stored_faults(camera.day(day), _version(about))

    records = camera.record["days"]
    days = [
        day
        for day in camera.days(period)
        if not records[day]["complete"] or records[day]["unreadable"] or records[day].get("blind")
    ]
    return [row for rows in fetch_all(camera.ledger.root, read, days) for row in rows if row.state in FAULTS]


def causes(camera: CameraResults, edges: np.ndarray) -> list[tuple[int, int, int, str]]:
    """Why bins are unreadable or blind: rows of the first bin, the last, a place in STATES, and the cause."""
    period = Period(int(edges[0]), int(edges[-1]))
    rows = [row for row in faults(camera, period) if period.overlaps(row.start, row.stop)]
    times = np.array([(row.start, max(row.start, row.stop - 1)) for row in rows], np.int64).reshape(-1, 2)
    bins = (np.searchsorted(edges, times, "right") - 1).tolist()
    found = ((a, b, place(row.state), str(row.cause)) for (a, b), row in zip(bins, rows, strict=True))
    return list(dict.fromkeys(found))


def time_in_states(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The microseconds that each bin spends in each state, as (state, bin)."""
    spent = np.zeros((len(STATES), len(edges) - 1), np.int64)
    for state in range(1, len(STATES)):
        starts, stops, _ = rows[rows[:, 2] == state].T
        spent[state] = np.diff(_time_since(starts, edges) - _time_since(stops, edges))
    spent[0] = np.maximum(0, np.diff(edges) - spent.sum(axis=0))
    return spent


def _time_since(moments: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """At each edge, the sum of the times since those moments that have passed."""
    moments = np.sort(np.clip(moments, edges[0], edges[-1])) - edges[0]
    passed = np.searchsorted(moments, edges - edges[0])
    return passed * (edges - edges[0]) - np.append(0, np.cumsum(moments))[passed]


def _highest(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The highest level in each bin, from rows of start, stop and level that follow one another."""
    rows = rows[(rows[:, 1] > edges[0]) & (rows[:, 0] < edges[-1])]
    levels = np.zeros(len(edges) - 1, np.int64)
    if len(rows):
        under_way = rows[np.minimum(np.searchsorted(rows[:, 1], edges[:-1], "right"), len(rows) - 1)]
        levels = np.where(
            (under_way[:, 0] <= edges[:-1]) & (edges[:-1] < under_way[:, 1]), under_way[:, 2], 0
        )
        np.maximum.at(levels, np.maximum(0, np.searchsorted(edges, rows[:, 0], "right") - 1), rows[:, 2])
    return levels


def _gathered(camera: CameraResults, days: Sequence[str], read: Callable[[str], np.ndarray]) -> np.ndarray:
    return np.concatenate([NO_ROWS, *fetch_all(camera.ledger.root, read, days)])


def _begun(camera: CameraResults, day: str) -> bool:
    """A day that has gained files is unplanned again, but keeps its results."""
    return camera.record["days"][day]["planned"] or camera.day(day).plan_location.exists()


def _coverage(camera: CameraResults, day: str) -> np.ndarray:
    about = camera.record["days"][day]
    if about["complete"] and about["coverage"] is not None:
        rows = [(start, stop, place(state)) for start, stop, state, *_ in about["coverage"]]
        return np.array(rows, np.int64).reshape(-1, 3)
    if about["complete"]:
        return _stored_coverage(camera.day(day), _version(about))
    known = _coverage_rows(camera.table(day, "coverage")) if _begun(camera, day) else NO_ROWS
    if about["planned"]:
        return known
    # Files that are listed but not yet indexed may lie in any of the gaps.
    first, last = about["listing"]["start"], about["listing"]["stop"]
    gaps = np.clip([[first, *np.maximum.accumulate(known[:, 1])], [*known[:, 0], last]], first, last).T
    gaps = gaps[gaps[:, 0] < gaps[:, 1]] if len(known) else gaps
    return np.vstack([known, np.column_stack([gaps, np.full(len(gaps), place(PENDING))])])


def _version(about: DayRecord) -> Hashable:
    return about["digest"], about["unreadable"], about.get("blind"), about.get("skimmed")


@lru_cache(maxsize=2048)
def _stored_faults(ledger: DayLedger, version: Hashable) -> list[Stretch]:
    return [row for row in stretches(ledger.table("coverage")) if row.state in FAULTS]


@lru_cache(maxsize=2048)
def _stored_coverage(ledger: DayLedger, version: Hashable) -> np.ndarray:
    return _coverage_rows(ledger.table("coverage"))


def _coverage_rows(table: pa.Table) -> np.ndarray:
    states = np.array([place(state) for state in table["state"].to_pylist()], np.int64)
    return np.column_stack([column(table, "start"), column(table, "stop"), states])


def _activity(camera: CameraResults, day: str, coarse: bool) -> np.ndarray:
    """Rows of start, stop and level, for the times when anything moved."""
    about = camera.record["days"][day]
    if not camera.record.get("settings", {}).get("method"):  # tiles, or a camera that no job has chosen yet
        return NO_ROWS
    if not about["complete"]:
        return _activity_rows(camera.table(day, "activity")) if _begun(camera, day) else NO_ROWS
    overview = about["overview"]
    if not coarse:
        return _stored_activity(camera.day(day), (about["digest"], *overview["activity"]))
    levels = np.array([level or 0 for level in overview["activity"]], np.int64)
    starts = overview["start"] + overview["step"] * np.flatnonzero(levels)
    return np.column_stack([starts, starts + overview["step"], levels[levels > 0]])


@lru_cache(maxsize=64)
def _stored_activity(ledger: DayLedger, version: Hashable) -> np.ndarray:
    return _activity_rows(ledger.table("activity"))


def _activity_rows(table: pa.Table) -> np.ndarray:
    foreground = column(table, "foreground")
    starts = column(table, "time")[foreground > 0]
    return np.column_stack([starts, starts + SECOND, activity_level(foreground[foreground > 0])])
