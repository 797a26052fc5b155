"""One camera's stored results, in the store's own terms: microseconds, segments and Arrow tables."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import PENDING, Stretch, with_gaps
from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.schemas import SUPPRESSED, column, concatenate, take
from bgs.engine.clip import Clip
from bgs.engine.source import day_start
from bgs.engine.summary import stretches, summarise
from bgs.footage import recording as files
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.numerics.pool import B, map_ahead
from bgs.store.ledger import REQUESTS_AT_ONCE, CameraLedger
from bgs.store.segment import Segment
from bgs.text import duration
from bgs.time import FOREVER, Period

ALL_TIME = Period()
DISK_READERS = 2  # they do not wait, but decompress


def position_at(times: np.ndarray, time: int) -> int:
    """Of the frames with these times, the one on show at `time`; the first, before any is."""
    return max(0, int(np.searchsorted(times, time, "right")) - 1)


def positions_in(times: np.ndarray, period: Period) -> range:
    """Of the frames with these times, those that start in the period."""
    return range(*np.searchsorted(times, [period.start, period.stop]).tolist())


class CameraResults:
    def __init__(self, root: Location, about: dict[str, Any], record: dict[str, Any]) -> None:
        self.name: str = record["name"]
        self.dated: bool = record["dated"]
        self.record = record
        self.ledger = CameraLedger(root, self.name)
        self.footage = Location(about["footage"])
        self._days = list(record["days"])
        self._day_starts = [day_start(day) for day in self._days]
        self._unfinished = lru_cache(maxsize=8)(self._summarise)
        self._recorded = lru_cache(maxsize=4)(self._read_recorded)
        self._timeline = lru_cache(maxsize=2)(self._read_timeline)

    @property
    def begun(self) -> bool:
        """False while every day waits, as when the job chose other cameras."""
        return any(about["planned"] or about["complete"] for about in self.record["days"].values())

    def remarks(self) -> list[str]:
        """What was assumed about the footage."""
        days = self.record["days"].values()
        rates = sorted({rate for about in days for rate in about.get("assumed_fps", ())})
        remarks = [f"no timestamps, so {rate:g} frames a second is assumed (--source-fps)" for rate in rates]
        if (overlap := sum(about.get("overlap_s", 0) for about in days)) >= 1:
            remarks.append(
                f"files overlap by {duration(overlap)}, which is taken from the one that starts first;"
                " if they show different footage, their times or cameras are wrong"
            )
        return remarks

    def days(self, period: Period = ALL_TIME, margin: int = 0) -> list[str]:
        """The days that hold any of the period, and `margin` more each side."""
        first = max(0, bisect_right(self._day_starts, period.start) - 1)
        stop = bisect_left(self._day_starts, period.stop)
        return self._days[max(0, first - margin) : stop + margin] if first < stop else []

    def table(self, day: str, name: str) -> pa.Table:
        """The day's `coverage`, `events`, `activity`, `heat` or `suppressed`, as far as it has come."""
        if self.record["days"][day]["complete"]:
            return self.ledger.day(day).table(name)
        return self._unfinished(day, name != "coverage")[name]

    def _summarise(self, day: str, analysis: bool) -> dict[str, pa.Table]:
        return summarise(self.ledger.day(day), analysis=analysis)

    def tables(self, name: str, period: Period = ALL_TIME, margin: int = 0) -> Iterator[pa.Table]:
        """That table of each of the `days`."""
        return self._each_day(lambda day: self.table(day, name), self.days(period, margin))

    def _each_day(self, read: Callable[[str], B], days: list[str]) -> Iterator[B]:
        if len(days) == 1:
            return map(read, days)
        return map_ahead(read, days, REQUESTS_AT_ONCE if self.ledger.root.remote else DISK_READERS)

    def segments(self, period: Period = ALL_TIME) -> list[Segment]:
        return list(self.each_segment(period))

    def each_segment(self, period: Period = ALL_TIME) -> Iterator[Segment]:
        """The complete segments that overlap the period, in order. Holds only a few days' at once."""
        for segments in self._each_day(self.segments_of, self.days(period)):
            yield from (segment for segment in segments if period.overlaps(segment.start, segment.stop))

    def segments_of(self, day: str) -> list[Segment]:
        ledger = self.ledger.day(day)
        return ledger.planned() if self.record["days"][day]["complete"] else ledger.finished()

    def frame_at(self, time: int) -> tuple[Segment, int] | None:
        """The segment and position of the frame on show at this moment, if it has been analysed."""
        for segment in self.segments(Period(time, time + 1)):
            return segment, position_at(segment.times(), time)
        return None

    def coverage(self, period: Period = ALL_TIME) -> list[Stretch]:
        """Every moment from the camera's first to its last, or of the period where that has ends."""
        rows: list[Stretch] = []
        unplanned = []
        for day in self.days(period):
            about, number = self.record["days"][day], self._days.index(day)
            if about["complete"] and about["coverage"] is not None:
                rows += [Stretch(*row) for row in about["coverage"]]
            else:
                rows += stretches(self.table(day, "coverage"))
            if not about["planned"]:
                start, midnight = about["listing"]["start"], self._day_starts[number]
                runs_on = number and self.record["days"][self._days[number - 1]]["listing"]["stop"] > midnight
                unplanned.append((midnight if runs_on else start, about["listing"]["stop"]))
        ends = [end for end in (period.start, period.stop) if abs(end) < FOREVER]
        return [
            row._replace(start=max(row.start, period.start), stop=min(row.stop, period.stop))
            for row in with_gaps(rows, unplanned, ends)
            if period.overlaps(row.start, row.stop)
        ]

    def events(self, query: EventQuery, period: Period = ALL_TIME) -> pa.Table:
        query = replace(query, start=period.start, stop=period.stop)
        return find_events(self.tables("events", period, margin=1), query)

    def suppressed(self, period: Period = ALL_TIME) -> pa.Table:
        spells = concatenate(SUPPRESSED, self.tables("suppressed", period))
        within = map(period.overlaps, spells["start"].to_pylist(), spells["end"].to_pylist())
        return take(spells, np.flatnonzero(list(within)))

    def files_at(self, times: np.ndarray | list[int]) -> tuple[list[str | None], np.ndarray]:
        """The file that holds each moment, and the microseconds from its first frame."""
        times = np.asarray(times, np.int64)
        names, offsets = np.full(len(times), None), np.zeros_like(times)
        days = np.maximum(0, np.searchsorted(self._day_starts, times, "right") - 1)
        for day in set(days.tolist()):
            recorded = self._recorded(self._days[day])
            starts = column(recorded, "start")
            own = np.flatnonzero((days == day) & (times >= starts.min(initial=FOREVER)))
            rows = np.searchsorted(starts, times[own], "right") - 1
            names[own] = np.array(recorded["file"].to_pylist(), object)[rows]
            offsets[own] = times[own] - column(recorded, "file_start")[rows]
        return names.tolist(), offsets

    def _read_recorded(self, day: str) -> pa.Table:
        """The stretches of the day's readable files."""
        table = self.ledger.day(day).table("recorded")
        return take(table, np.flatnonzero([state == PENDING for state in table["state"].to_pylist()]))

    def timeline(self, period: Period) -> Timeline:
        """The analysed frames around the period, from the stored index, to decode them again."""
        return self._timeline(tuple(self.days(period, margin=1)))

    def _read_timeline(self, days: tuple[str, ...]) -> Timeline:
        ledgers = [
            ledger for day in days if (ledger := self.ledger.day(day)).table_location("files").exists()
        ]
        recordings = [
            recording for ledger in ledgers for recording in files.from_table(ledger.table("files"))
        ]
        return Timeline(self.footage, recordings, self.record["settings"]["fps"])

    def clip(self, segment: Segment) -> Clip:
        """A segment's frames, position for position, at the size of the source."""
        timeline = self.timeline(Period(segment.start, segment.stop))
        frames = timeline.frames(segment.start, segment.stop)[: segment.frames]
        return Clip(timeline.cuts(frames), frames["time"], frames["key"], segment.source_shape, segment.space)
