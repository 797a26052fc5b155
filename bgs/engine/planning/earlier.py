"""The results that a day already has: which still stand, and what the others pass on to their successors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from bgs.analysis.identities import camera_salt
from bgs.engine.clip import is_lost, is_transient
from bgs.engine.planning.moves import Draft
from bgs.engine.planning.source import fingerprint
from bgs.engine.planning.work import Donor, Interval, PlannedSegment, Unit
from bgs.footage.index import Damaged, Format, FrameIndex
from bgs.footage.placement import Occupancy
from bgs.footage.recording import Recording, runs
from bgs.footage.timeline import Timeline
from bgs.store.ledger import CameraLedger
from bgs.store.segment import Segment

UNKNOWN_FILE = "(unknown)"


class EarlierResults:
    """Those of one layer of one day, as they were before it is planned."""

    def __init__(self, camera: CameraLedger, day: str, layer: int, owned: Interval, draft: Draft) -> None:
        self._camera, self._layer, self._draft = camera, layer, draft
        self._ledger = camera.published.day(day, layer)
        self.plan = self._ledger.plan()
        self.shown = self._ledger.segments(plan=self.plan)
        self.beyond_repair: set[str] = set()
        self.beyond_filling: set[str] = set()
        self._records = self._ledger.read_records(self._ledger.finished_ids())
        self._attempts = defaultdict(list)
        for name in self._records:
            self._attempts[name.partition("_")[0]].append(name)
        # Finished, but not yet on show: the footage may have gone since.
        waiting = [
            self._ledger.segment(found) for found in self.plan["segments"] if found["id"] in self._records
        ]
        overrun = [s for earlier in draft.overrun_by for s in camera.published.day(earlier, layer).segments()]
        vacated = sorted((piece.start, piece.end) for piece in draft.vacated if piece.layer == layer)
        self._donors = [
            Donor(segment, interval)
            for segment in dict.fromkeys([*self.shown, *overrun, *waiting])
            if owned.start <= segment.start < owned.stop
            for interval in _remaining(Interval(segment.start, segment.stop), vacated)
        ]
        whole = {
            segment for segment, interval, *_ in self._donors if interval == (segment.start, segment.stop)
        }
        self._standing = [segment for segment in self.shown if segment in whole]

    def records(self, segments: Sequence[Segment]) -> dict[str, dict[str, Any]]:
        """The completion records of those of these segments that are finished."""
        return {segment.id: self._records[segment.id] for segment in segments if segment.id in self._records}

    def orphans(self, timeline: Timeline) -> list[Recording]:
        """Recordings for frames that have results but none, as after `files.parquet` was lost."""
        taken, found = Occupancy(timeline.recordings), []
        for segment, interval, *_ in self._donors:
            if not taken.fills(self._layer, *interval):
                times = segment.times()
                lost = ~taken.covers(self._layer, times) & (times >= interval.start) & (times < interval.stop)
                lost[[frame for frame, run in segment.damage().items() if not run.get("blind")]] = False
                if lost.any():
                    found.append(self._stand_in(segment, times, lost))
                    for piece in found[-1].pieces:
                        taken.add(piece)
        return found

    def _stand_in(self, segment: Segment, times: np.ndarray, frames: np.ndarray) -> Recording:
        zeros = np.zeros_like(times)
        columns = {"offset": times - segment.start, "number": segment.numbers(), "key": zeros + 1}
        columns |= dict.fromkeys(("stamp", "crc", "format"), zeros)
        index = FrameIndex(
            columns, (Format(*segment.source_shape, segment.space),), segment.stop - segment.start
        )
        pieces = tuple(piece._replace(layer=self._layer) for piece in runs(index, frames, segment.start))
        named = segment.start if segment.dated else None
        recording = Recording(
            UNKNOWN_FILE, 0, "", False, named, None, start=segment.start, gone=True, pieces=pieces
        )
        return recording.with_index(index)

    def follow_arrivals(self, timeline: Timeline) -> None:
        """Take as donors the segments from which frames have moved here."""
        arrivals = defaultdict(list)
        for arrival in self._draft.arrivals:
            arrivals[arrival.name].append(arrival)
        segments = cache(lambda ledger: ledger.segments())
        for number, piece in enumerate(timeline.pieces if arrivals else ()):
            recording = timeline.recording(number)
            for _, ledger, days, old in () if recording.gone else arrivals[recording.name]:
                lag, salt = (
                    piece.origin - old.origin,
                    camera_salt(ledger.folder) ^ camera_salt(self._camera.folder),
                )
                interval = Interval(max(old.start, piece.start - lag), min(old.end, piece.end - lag))
                for segment in (s for day in days for s in segments(ledger.day(day, old.layer))):
                    if max(segment.start, interval.start) < min(segment.stop, interval.stop):
                        self._donors.append(Donor(segment, interval, lag, salt))

    def sort_out(
        self, unit: Unit, timeline: Timeline, redo: bool, quick: bool
    ) -> tuple[list[PlannedSegment], list[Segment]]:
        """The unit's segments, `wanted` unless results stand for them, and those for the plan to list."""
        planned, listed = [], []
        doubted = False  # and then so is the state on which the rest of a chain was built
        for new in unit.segments:
            gone = any(is_lost(timeline, piece, new.context.tiles) for piece in _pieces(timeline, *new.own))
            results = self._results_for(new, gone, redo)
            records = [self._records[segment.id] for segment in results]
            fillable = _fillable(new, records, timeline)
            fill = fillable and not quick
            if fill and new.inputs not in self._records:
                results = []  # it gets the id that a full run gives
            elif (
                results
                and not new.copied
                and (fill or (doubted and not gone) or self._repairable(new, records, gone))
            ):
                new = self._attempt(new, fingerprint([segment.id for segment in results])[:6])
                results, doubted = [new.segment] * (new.segment.id in self._records), True
            elif quick and not results:
                new = self._attempt(new, "quick")
            if doubted:
                (self._ledger.checkpoints / new.inputs).remove()
            if not results:
                new = replace(new, wanted=True, donors=self._donors_of(new.segment), quick=quick)
            planned.append(new)
            listed += results or [new.segment]
            self.beyond_repair |= {segment.id for segment in results or [new.segment] if gone}
            self.beyond_filling |= {segment.id for segment in results if not fillable}
        return planned, listed

    def _attempt(self, new: PlannedSegment, suffix: str) -> PlannedSegment:
        description = new.segment.describe() | {"id": f"{new.inputs}_{suffix}"}
        return replace(new, segment=self._ledger.segment(description))

    def _results_for(self, new: PlannedSegment, gone: bool, redo: bool) -> list[Segment]:
        """The finished segments that stand for a planned one, if any do."""
        start, stop = np.searchsorted(self._starts, new.own)
        old = self._standing[start:stop]
        if old and (old[0].start, sum(s.frames for s in old)) == (new.own.start, new.segment.frames):
            outdated = any(segment.revision < new.segment.revision for segment in old)
            if gone or old[0].id in self._attempts[new.inputs] or (outdated and not redo):
                return old
        return [self._ledger.segment(self._records[name]) for name in self._attempts[new.inputs][:1]]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.array([segment.start for segment in self._standing], np.int64)

    def _repairable(self, new: PlannedSegment, records: Sequence[dict[str, Any]], gone: bool) -> bool:
        """Whether frames without a mask can now be read, or the store is damaged and the footage there."""
        if any(record.get("damaged") for record in records):
            return not gone
        suspects = [
            run["start"]
            for record in records
            for run in record["damage"]
            if is_transient(run) or record["versions"] != new.versions
        ]
        if not suspects:
            return False
        clip = replace(new.context.clip(), lookout=None)
        return not all(
            isinstance(item, Damaged) for item in clip.pictures(np.searchsorted(clip.times, suspects))
        )

    def _donors_of(self, segment: Segment) -> list[Donor]:
        starts, stops = self._donated
        return [self._donors[n] for n in np.flatnonzero((starts < segment.stop) & (stops > segment.start))]

    @cached_property
    def _donated(self) -> np.ndarray:
        spans = [(max(s.start, i.start) + lag, min(s.stop, i.stop) + lag) for s, i, lag, _ in self._donors]
        return np.array(spans, np.int64).reshape(-1, 2).T


def _fillable(new: PlannedSegment, records: Sequence[dict[str, Any]], timeline: Timeline) -> bool:
    """Whether any frames that these results skimmed still have their footage."""
    return any(
        not is_lost(timeline, piece, new.context.tiles)
        for record in records
        for run in record.get("skimmed", ())
        for piece in _pieces(timeline, run["start"], run["stop"])
    )


def _pieces(timeline: Timeline, start: int, stop: int) -> Iterator[int]:
    return (piece for piece in timeline.pieces_for(start, stop) if timeline.pieces[piece].end > start)


def _remaining(whole: Interval, vacated: Sequence[tuple[int, int]]) -> Iterator[Interval]:
    """What is left of an interval without these, which are in order."""
    start = whole.start
    for first, last in vacated:
        if first < whole.stop and last > start:
            if first > start:
                yield Interval(start, first)
            start = last
    if start < whole.stop:
        yield Interval(start, whole.stop)
