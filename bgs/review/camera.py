"""One camera's stored results, in the store's own terms: microseconds, segments and Arrow tables."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from bgs.analysis.coverage import PENDING, Stretch, with_gaps
from bgs.analysis.events import EVENT_INPUTS, EventQuery, find_events
from bgs.engine.clip import Clip
from bgs.engine.period import FOREVER, Period
from bgs.engine.source import day_start
from bgs.engine.summary import stretches, summarise
from bgs.footage import recording as files
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.review.text import duration
from bgs.store.ledger import REQUESTS_AT_ONCE, CameraLedger, fetch_all
from bgs.store.segment import Segment

ALL_TIME = Period()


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
        self._files = lru_cache(maxsize=4)(self._read_files)
        self._timeline = lru_cache(maxsize=2)(self._read_timeline)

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

    def tables(self, day: str, names: Sequence[str]) -> dict[str, pa.Table]:
        """Of the day's `coverage`, `events`, `activity`, `heat` and `suppressed`, as far as it has come."""
        if self.record["days"][day]["complete"]:
            return {name: self.ledger.day(day).table(name) for name in names}
        made = self._unfinished(day, set(names) != {"coverage"})
        return {name: made[name] for name in names}

    def _summarise(self, day: str, analysis: bool) -> dict[str, pa.Table]:
        return summarise(self.ledger.day(day), analysis=analysis)

    def each_day(
        self, names: Sequence[str], period: Period = ALL_TIME, margin: int = 0
    ) -> Iterator[dict[str, pa.Table]]:
        """A few days are read ahead of the one in use: on disk too, to decompress them in parallel."""
        ahead = REQUESTS_AT_ONCE if self.ledger.root.remote else 2
        with ThreadPoolExecutor(ahead) as pool:
            reading: deque[Future[dict[str, pa.Table]]] = deque()
            for day in self.days(period, margin):
                reading.append(pool.submit(self.tables, day, names))
                if len(reading) > ahead:
                    yield reading.popleft().result()
            yield from (day.result() for day in reading)

    def segments(self, period: Period = ALL_TIME) -> list[Segment]:
        """The complete segments that overlap the period, in order."""

        def of_day(day: str) -> list[Segment]:
            ledger = self.ledger.day(day)
            return ledger.planned() if self.record["days"][day]["complete"] else ledger.finished()

        days = fetch_all(self.ledger.root, of_day, self.days(period))
        return [segment for day in days for segment in day if period.overlaps(segment.start, segment.stop)]

    def coverage(self, period: Period = ALL_TIME) -> list[Stretch]:
        """Every moment from the camera's first to its last, or of the period where that has ends."""
        rows: list[Stretch] = []
        unplanned = []
        for day in self.days(period):
            about, number = self.record["days"][day], self._days.index(day)
            if about["complete"] and about["coverage"] is not None:
                rows += [Stretch(*row) for row in about["coverage"]]
            else:
                rows += stretches(self.tables(day, ["coverage"])["coverage"])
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
        return find_events(self.each_day(EVENT_INPUTS, period, margin=1), query)

    def file_at(self, time: int) -> tuple[str | None, int]:
        """The file that holds this moment, and the microseconds from its first frame."""
        starts, names, file_starts = self._files(self.days(Period(time, time + 1))[0])
        row = bisect_right(starts, time) - 1
        return (names[row], time - file_starts[row]) if row >= 0 else (None, 0)

    def _read_files(self, day: str) -> tuple[list[int], list[str], list[int]]:
        table = self.ledger.day(day).table("recorded").to_pydict()
        rows = [row for row, state in enumerate(table["state"]) if state == PENDING]
        starts, names, file_starts = (
            [table[name][row] for row in rows] for name in ("start", "file", "file_start")
        )
        return starts, names, file_starts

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
