"""One camera's stored results, in the store's own terms: microseconds, segments and Arrow tables."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import BLIND, PENDING, Stretch, with_gaps
from bgs.analysis.paths import PATHS, simplified
from bgs.analysis.schemas import BOXES, SUPPRESSED, TRACKS, column, concatenate, take
from bgs.analysis.tracks import PIECES_AN_INSTANT
from bgs.engine.clip import Clip
from bgs.engine.planning.inventory import load_recordings
from bgs.engine.spells import Carryover, spells_of
from bgs.engine.summary import COVERAGE, stretches, summarise
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.numerics.pool import A, B, map_ahead
from bgs.results.splits import Splits
from bgs.results.viewpoint import Scenes, Viewpoint
from bgs.store.ledger import REQUESTS_AT_ONCE, CameraLedger, DayLedger, fetch_all
from bgs.store.records import CameraRecord, DayRecord, Spells
from bgs.store.segment import Segment
from bgs.store.tables import read_rows
from bgs.text import duration
from bgs.time import DAY, FOREVER, SECOND, Period, day_start, iso

ALL_TIME = Period()
ONE_PIXEL = b"\0\2"  # as a footprint
KNOCKS_SHOWN = 5
DISK_READERS = 2  # they do not wait, but decompress


def position_at(times: np.ndarray, time: int) -> int:
    """Of the frames with these times, the one on show at `time`; the first, before any is."""
    return max(0, int(np.searchsorted(times, time, "right")) - 1)


def positions_in(times: np.ndarray, period: Period) -> range:
    """Of the frames with these times, those that start in the period."""
    return range(*np.searchsorted(times, [period.start, period.stop]).tolist())


class StoredCamera:
    """What is stored for a camera, or for one further layer of it, where its footage overlaps in time."""

    def __init__(self, root: Location, about: dict[str, Any], record: CameraRecord, layer: int) -> None:
        self.zone = record.get("settings", {}).get("timezone", about.get("timezone") or "UTC")
        self.shapes: dict[str, Any] = {"line": {}, "region": {}} | record.get("shapes", {})
        self.camera, self.dated, self.layer = record["name"], record["dated"], layer
        self.name = f"{self.camera} (overlap {layer})" if layer else self.camera
        self.ledger = CameraLedger.of(root, record)
        self.splits = Splits(self.ledger, layer)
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
        self._stored_paths = lru_cache(maxsize=3)(self._read_paths)
        self._viewpoint = lru_cache(maxsize=4)(self._find_viewpoint)
        self._timeline = lru_cache(maxsize=2)(self._read_timeline)
        self._carryover = Carryover(self._days, self._spells)
        self.record = record | {"days": {day: self._with_carryover(day) for day in self._days}}

    def _with_carryover(self, day: str) -> DayRecord:
        """The day's record. That of a complete day gains the blind time of spells from earlier days."""
        about = self.record["days"][day]
        spells = about.get("spells", {}) if about["complete"] else {}
        if not (rows := self._carryover.coverage(day, spells, partial(self.day_coverage, day))):
            return about
        blind = sum(row.state == BLIND for row in rows)
        return about | {"coverage": [list(row) for row in rows], "blind": blind}

    def _spells(self, day: str) -> Spells:
        about = self.record["days"][day]
        if about["complete"]:
            return about.get("spells", {})
        return spells_of([*self._records(day).values()] if about.get("published", True) else [])

    def _records(self, day: str) -> dict[str, dict[str, Any]]:
        """The completion records of the day's results, in order of time."""
        ids = [segment.id for segment in self.day(day).segments()]
        found = self.day(day).read_records(ids)
        return {name: found[name] for name in ids if name in found}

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
        return remarks + self.knocks()

    def knocks(self) -> list[str]:
        """A remark if it was moved for good on any complete day."""
        times = [
            t for about in self.record["days"].values() if about["complete"] for t in about.get("knocks", ())
        ]
        earlier = f", and {len(times) - KNOCKS_SHOWN} times before" * (len(times) > KNOCKS_SHOWN)
        latest = ", ".join(map(self.moment, times[-KNOCKS_SHOWN:]))
        return [f"the camera was knocked or moved for good at {latest}{earlier}"] if times else []

    def moment(self, time: int) -> str:
        """A time as messages give it."""
        return iso(time) if self.dated else f"{time / SECOND:.1f} s"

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
        """The day's `coverage`, `events`, `paths`, `activity`, `heat` or `suppressed`, so far."""
        if self.record["days"][day]["complete"]:
            return self.day(day).table(name)
        return self._unfinished(day, name != "coverage")[name]

    def _summarise(self, day: str, analysis: bool) -> dict[str, pa.Table]:
        records = self._records(day)
        tables = summarise(self.day(day), analysis=analysis, records=records)
        own = partial(stretches, tables["coverage"])
        if rows := self._carryover.coverage(day, spells_of([*records.values()]), own):
            tables["coverage"] = pa.Table.from_pylist([row._asdict() for row in rows], COVERAGE)
        return tables

    def tables(self, name: str, period: Period = ALL_TIME, margin: int = 0) -> Iterator[pa.Table]:
        """That table of each of the `days`."""
        return self.each_day(lambda day: self.table(day, name), self.days(period, margin))

    def each_day(self, read: Callable[[A], B], days: list[A]) -> Iterator[B]:
        """What `read` gives for each day, in order, read ahead on threads."""
        if len(days) == 1:
            return map(read, days)
        return map_ahead(read, days, REQUESTS_AT_ONCE if self.ledger.root.remote else DISK_READERS)

    def segments(self, period: Period = ALL_TIME) -> list[Segment]:
        """All of `each_segment`."""
        return list(self.each_segment(period))

    def each_segment(self, period: Period = ALL_TIME) -> Iterator[Segment]:
        """The complete segments that overlap the period, in order. Holds only a few days' at once."""
        for segments in self.each_day(self.segments_of, self.days(period)):
            yield from (segment for segment in segments if period.overlaps(segment.start, segment.stop))

    def segments_of(self, day: str) -> list[Segment]:
        """The day's complete segments, in order."""
        return self.splits.segments(
            day, self.day(day).segments(complete=self.record["days"][day]["complete"])
        )

    def frame_at(self, time: int) -> tuple[Segment, int] | None:
        """The segment and position of the frame on show at this moment, if it has been analysed."""
        for segment in self.segments(Period(time, time + 1)):
            return segment, position_at(segment.times(), time)
        return None

    def scenes(self, period: Period) -> Scenes | None:
        """Where its frames lie, over the days that hold the period; None if it does not move on them."""

        def tables(day: str) -> tuple[pa.Table, pa.Table] | None:
            about = self.record["days"][day]
            begun = about["planned"] and not about["complete"]
            names = (
                self._unfinished(day, True) if begun else about.get("tables", ()) if about["complete"] else ()
            )
            return (self.table(day, "planes"), self.table(day, "landmarks")) if "planes" in names else None

        found = {day_start(day): tables(day) for day in self.days(period)}
        return Scenes(found) if any(found.values()) else None

    def viewpoint(self, period: Period, time: int = -FOREVER) -> Viewpoint | None:
        """The frame at a time, by default its first, unless it does not move from then to the period."""
        days = self.days(Period(min(period.start, time), max(period.stop, time + 1)), margin=1)
        return self._viewpoint(Period(day_start(days[0]), day_start(days[-1]) + 1), time) if days else None

    def _find_viewpoint(self, days: Period, time: int) -> Viewpoint | None:
        scenes = self.scenes(days)
        return Viewpoint.of(scenes, self.each_segment, time) if scenes else None

    def day_coverage(self, day: str) -> list[Stretch]:
        """The state of all that was recorded on a day."""
        about = self.record["days"][day]
        if about["complete"] and about["coverage"] is not None:
            return [Stretch(*row) for row in about["coverage"]]
        return stretches(self.table(day, "coverage"))

    def coverage(self, period: Period = ALL_TIME) -> list[Stretch]:
        """Every moment from the camera's first to its last, or of the period where that has ends."""
        rows: list[Stretch] = []
        unplanned = []
        for day in self.days(period):
            about, number = self.record["days"][day], self._days.index(day)
            rows += self.day_coverage(day)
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

    def day_events(self, period: Period, footprints: bool) -> Iterator[pa.Table]:
        """The `events` of each day around the period, with members in place of the groups that are split."""
        read = partial(self.table, name="events") if footprints else self._without_footprints
        return self.each_day(lambda day: self.splits.events(day, read(day)), self.days(period, margin=1))

    def _without_footprints(self, day: str) -> pa.Table:
        """The day's `events`, each with a footprint of one pixel. The real ones are most of the table."""
        if not self.record["days"][day]["complete"]:
            return self.table(day, "events")
        names = [name for name in TRACKS.names if name != "footprint"]
        events = read_rows(self.day(day).table_location("events"), columns=names)
        return events.append_column("footprint", pa.repeat(ONE_PIXEL, len(events)))

    def piece_paths(self, pieces: np.ndarray) -> pa.Table:
        """The `PATHS` of at least these pieces. Older segments have none stored, but have their boxes."""
        days = (self._days[number] for number in np.unique(self.day_numbers(pieces // PIECES_AN_INSTANT)))
        stored = concatenate(PATHS, (self._stored_paths(day) for day in days))
        times = np.sort(pieces[~np.isin(pieces, column(stored, "piece"))]) // PIECES_AN_INSTANT
        segments = self.segments(Period(times[0], times[-1] + 1)) if len(times) else []
        segments = [s for s in segments if np.ptp(np.searchsorted(times, [s.start, s.stop]))]
        derived = fetch_all(
            self.ledger.root,
            lambda s: simplified(concatenate(BOXES, [s.table("boxes")]), np.array(s.source_shape[::-1])),
            segments,
        )
        return concatenate(PATHS, [stored, *derived])

    def _read_paths(self, day: str) -> pa.Table:
        about = self.record["days"][day]
        stored = not about["complete"] or "paths" in about.get("tables", ())
        return concatenate(PATHS, [self.table(day, "paths") if stored else None, self.splits.paths(day)])

    def suppressed(self, period: Period = ALL_TIME) -> pa.Table:
        """The spells of change that were judged not to be objects."""
        spells = concatenate(SUPPRESSED, self.tables("suppressed", period))
        within = map(period.overlaps, spells["start"].to_pylist(), spells["end"].to_pylist())
        return take(spells, np.flatnonzero(list(within)))

    def files_at(self, times: np.ndarray | list[int]) -> tuple[list[str | None], np.ndarray]:
        """The file that holds each moment, and the microseconds from its first frame."""
        times = np.asarray(times, np.int64)
        names, offsets = np.full(len(times), None), np.zeros_like(times)
        days = self.day_numbers(times)
        for day in set(days.tolist()):
            recorded = self._recorded(self._days[day])
            starts = column(recorded, "start")
            own = np.flatnonzero((days == day) & (times >= starts.min(initial=FOREVER)))
            rows = np.searchsorted(starts, times[own], "right") - 1
            names[own] = np.array(recorded["file"].to_pylist(), object)[rows]
            offsets[own] = times[own] - column(recorded, "file_start")[rows]
        return names.tolist(), offsets

    def day_numbers(self, times: np.ndarray) -> np.ndarray:
        """The number of the day whose results hold each moment."""
        holders = np.maximum.accumulate([n * self._has_plan(n) for n in range(len(self._days))] or [0])
        return holders[np.maximum(0, np.searchsorted(self._day_starts, times, "right") - 1)]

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
