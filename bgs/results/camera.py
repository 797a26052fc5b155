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
from bgs.engine.planning.inventory import load_recordings
from bgs.engine.summary import stretches, summarise
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.numerics.pool import B, map_ahead
from bgs.store.ledger import REQUESTS_AT_ONCE, CameraLedger, DayLedger
from bgs.store.records import CameraRecord
from bgs.store.segment import Segment
from bgs.text import duration
from bgs.time import DAY, FOREVER, Period, day_start

ALL_TIME = Period()
DISK_READERS = 2  # they do not wait, but decompress


def position_at(times: np.ndarray, time: int) -> int:
    """Of the frames with these times, the one on show at `time`; the first, before any is."""
    return max(0, int(np.searchsorted(times, time, "right")) - 1)


def positions_in(times: np.ndarray, period: Period) -> range:
    """Of the frames with these times, those that start in the period."""
    return range(*np.searchsorted(times, [period.start, period.stop]).tolist())


class CameraResults:
    """The results of a camera, or of one further layer of it, where its footage overlaps in time."""

    def __init__(self, root: Location, about: dict[str, Any], record: CameraRecord, layer: int = 0) -> None:
        self.camera, self.dated, self.layer = record["name"], record["dated"], layer
        self.name = f"{self.camera} (overlap {layer})" if layer else self.camera
        self.ledger = CameraLedger.of(root, record)
        all_days = record["days"]
        if layer:
            days = {day: (d, d.get("layers", {}).get(str(layer))) for day, d in record["days"].items()}
            own = {
                day: d | summary | {"planned": True}
                for day, (d, summary) in days.items()
                if summary is not None
            }
            record = record | {
                "days": {day: d for day, d in own.items() if not d["complete"] or d["coverage"] != []}
            }
        self.record = record
        self._all_days = all_days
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
                f"files overlap by {duration(overlap)} and differ, so all of them were analysed;"
                " a clock stepped back, or their times or cameras are wrong"
            )
        if len(self.revisions()) > 1:
            remarks.append(
                "results are of several revisions of the method; `bgs run --redo` recomputes older ones"
            )
        return remarks

    def revisions(self) -> list[int]:
        """Those of the method that made the results of its complete days."""
        days = (about for about in self.record["days"].values() if about.get("frames"))
        return sorted(
            {int(revision) for about in days for revision in about.get("revisions", "1" * about["complete"])}
        )

    def day(self, name: str) -> DayLedger:
        """Where a day's results are stored."""
        return self.ledger.day(name, self.layer)

    def days(self, period: Period = ALL_TIME, margin: int = 0) -> list[str]:
        """The days that hold any of the period, and `margin` more each side."""
        first = max(0, bisect_right(self._day_starts, period.start) - 1)
        stop = bisect_left(self._day_starts, period.stop)
        while first and not self._has_plan(first):  # the day before may still hold its first results
            first -= 1
        return self._days[max(0, first - margin) : stop + margin] if first < stop else []

    def _has_plan(self, number: int) -> bool:
        return self.record["days"][self._days[number]].get("published", True)

    def table(self, day: str, name: str) -> pa.Table:
        """The day's `coverage`, `events`, `activity`, `heat` or `suppressed`, as far as it has come."""
        if self.record["days"][day]["complete"]:
            return self.day(day).table(name)
        return self._unfinished(day, name != "coverage")[name]

    def _summarise(self, day: str, analysis: bool) -> dict[str, pa.Table]:
        return summarise(self.day(day), analysis=analysis)

    def tables(self, name: str, period: Period = ALL_TIME, margin: int = 0) -> Iterator[pa.Table]:
        """That table of each of the `days`."""
        return self._each_day(lambda day: self.table(day, name), self.days(period, margin))

    def _each_day(self, read: Callable[[str], B], days: list[str]) -> Iterator[B]:
        if len(days) == 1:
            return map(read, days)
        return map_ahead(read, days, REQUESTS_AT_ONCE if self.ledger.root.remote else DISK_READERS)

    def segments(self, period: Period = ALL_TIME) -> list[Segment]:
        """All of `each_segment`."""
        return list(self.each_segment(period))

    def each_segment(self, period: Period = ALL_TIME) -> Iterator[Segment]:
        """The complete segments that overlap the period, in order. Holds only a few days' at once."""
        for segments in self._each_day(self.segments_of, self.days(period)):
            yield from (segment for segment in segments if period.overlaps(segment.start, segment.stop))

    def segments_of(self, day: str) -> list[Segment]:
        """The day's complete segments, in order."""
        return self.day(day).segments(complete=self.record["days"][day]["complete"])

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
        """The `EVENTS` that match, and lie at least partly in the period."""
        query = replace(query, start=period.start, stop=period.stop)
        return find_events(self.tables("events", period, margin=1), query)

    def suppressed(self, period: Period = ALL_TIME) -> pa.Table:
        """The spells of change that were judged not to be objects."""
        spells = concatenate(SUPPRESSED, self.tables("suppressed", period))
        within = map(period.overlaps, spells["start"].to_pylist(), spells["end"].to_pylist())
        return take(spells, np.flatnonzero(list(within)))

    def files_at(self, times: np.ndarray | list[int]) -> tuple[list[str | None], np.ndarray]:
        """The file that holds each moment, and the microseconds from its first frame."""
        times = np.asarray(times, np.int64)
        names, offsets = np.full(len(times), None), np.zeros_like(times)
        holders = np.maximum.accumulate([n * self._has_plan(n) for n in range(len(self._days))] or [0])
        days = holders[np.maximum(0, np.searchsorted(self._day_starts, times, "right") - 1)]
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
        table = self.day(day).table("recorded")
        return take(table, np.flatnonzero([state == PENDING for state in table["state"].to_pylist()]))

    def timeline(self, period: Period) -> Timeline:
        """The analysed frames around the period, from the stored index, to decode them again."""
        first = max((day for day in self._all_days if day_start(day) <= period.start), default="")
        before = max((day for day in self._all_days if day < first), default="")
        near = (
            day
            for day, about in self._all_days.items()
            if (day >= before or about.get("until", -FOREVER) > period.start)
            and day_start(day) < period.stop + DAY
        )
        return self._timeline(tuple(near))

    def _read_timeline(self, days: tuple[str, ...]) -> Timeline:
        recordings = [
            recording for found in load_recordings(self.ledger, days).values() for recording in found
        ]
        return Timeline(self.footage, recordings, self.record["settings"]["fps"], self.layer)

    def clip(self, segment: Segment) -> Clip:
        """A segment's frames, position for position, at the size of the source."""
        timeline = self.timeline(Period(segment.start, segment.stop))
        frames = timeline.frames(segment.start, segment.stop)[: segment.frames]
        return Clip(
            timeline.slices(frames), frames["time"], frames["key"], segment.source_shape, segment.space
        )
