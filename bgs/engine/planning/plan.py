"""One day of one camera, cut into segments.

A segment's id is a fingerprint of all the footage that bears on it. So whatever has happened to the files,
the work left is the planned ids that have no completion record.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import cast

import numpy as np

from bgs.analysis.coverage import UNREADABLE
from bgs.engine.clip import is_lost
from bgs.engine.lookout import LOOK_BACK_S
from bgs.engine.planning.earlier import EarlierResults
from bgs.engine.planning.inventory import load_recordings, store_recordings
from bgs.engine.planning.moves import Draft
from bgs.engine.planning.source import fingerprint
from bgs.engine.planning.work import FrameRange, Interval, PlannedSegment, Unit
from bgs.engine.settings import CameraSettings
from bgs.engine.summary import analysed_time, layer_coverage, recorded_table
from bgs.footage.recording import Recording
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.methods.base import OnlineMethod
from bgs.methods.training import TILE_SHAPE, check_model
from bgs.methods.windows import MOST_FRAMES, Window, cells, context_s, windows
from bgs.store.arrays import write_group
from bgs.store.ledger import CameraLedger, DayLedger, overlap_groups
from bgs.store.records import DayRecord
from bgs.store.segment import Segment
from bgs.time import DAY, FOREVER, SECOND, Period

TILE_CELL_S = 20


@dataclass(frozen=True)
class DayRequest:
    """All that it takes to plan a day."""

    ledger: CameraLedger
    day: str
    near: Sequence[str]  # the days whose recordings bear on it, itself included
    owned: Interval
    layers: int  # that it is known to have
    dated: bool
    growing: bool  # more footage is likely to follow the last
    generation: int
    footage: Location
    tiles: CameraLedger | None  # where frames come from, if not from the decoder
    settings: CameraSettings
    period: Period
    redo: bool
    quick: bool
    draft: Draft


@dataclass
class DayPlan:
    """The work that a day needs, and what to record of it."""

    record: DayRecord
    layers: list[DayLedger]
    units: list[Unit] = field(default_factory=list)
    frames: int = 0  # in the job's period, finished or not
    unreadable: int = 0  # stretches known so far
    whole: bool = True  # the units complete the day
    checkpoints: set[str] = field(default_factory=set)  # that a later run may resume from
    beyond_repair: set[str] = field(default_factory=set)  # segments some of whose files are gone
    beyond_filling: set[str] = field(default_factory=set)  # and those whose skimmed frames all are


def reach(settings: CameraSettings) -> int:
    """How far beyond a day its neighbours' footage can matter."""
    return round(SECOND * (context_s(settings.method) + 1)) if settings.method else SECOND


def plan_day(request: DayRequest) -> DayPlan:
    """Plan each layer of a day, and store the plans. The results that it has stay on show."""
    stored = load_recordings(request.ledger, request.near)
    first, last = request.owned
    pieces = [
        p for found in stored.values() for r in found for p in r.pieces if p.start < last and p.end > first
    ]
    count = max([request.layers, *(piece.layer + 1 for piece in pieces)])
    rates = {recording.facts["assumed_fps"] for recording in stored[request.day]} - {None}
    record: DayRecord = {"assumed_fps": sorted(rates), "overlap_s": _overlap(pieces, request.owned) / SECOND}
    record |= {"frames": 0, "last": -FOREVER, "digest": "", "planned": True, "published": True}
    plan = DayPlan(record, [request.ledger.day(request.day, layer) for layer in range(count)])
    for layer in range(count):
        _LayerPlanner(request, stored, layer).add_to(plan)
    return plan


def _overlap(pieces: Sequence, owned: Interval) -> int:
    """The time that is claimed more than once."""
    starts, ends = np.array(sorted((p.start, p.end) for p in pieces), np.int64).reshape(-1, 2).clip(*owned).T
    return int((np.minimum(ends[1:], np.maximum.accumulate(ends)[:-1]) - starts[1:]).clip(0).sum())


class _LayerPlanner:
    def __init__(self, request: DayRequest, stored: dict[str, list[Recording]], layer: int) -> None:
        self.request, self.settings, self.layer = request, request.settings, layer
        self.ledger = request.ledger.day(request.day, layer)
        self._read(stored)
        self.earlier = EarlierResults(request.ledger, request.day, layer, request.owned, request.draft)
        if orphans := self.earlier.orphans(self.timeline):
            stored[request.day] += orphans  # at the end, since other days' work refers to rows by number
            store_recordings(request.ledger, request.day, stored[request.day])
            self._read(stored)
        self.earlier.follow_arrivals(self.timeline)
        tiles = request.tiles
        self.tiles = [s for day in request.near for s in tiles.day(day, layer).segments()] if tiles else None

    def _read(self, stored: dict[str, list[Recording]]) -> None:
        since = self.request.owned.start - reach(self.settings)
        rows = [
            (self.request.ledger.day(day).table_location("files"), row, recording)
            for day, recordings in stored.items()
            for row, recording in enumerate(recordings)
            if max([(recording.start or 0) + recording.duration, recording.named_end or 0]) > since
            or day >= self.request.day
        ]
        self.rows = [row[:2] for row in rows]
        self.timeline = Timeline(
            self.request.footage, [row[2] for row in rows], self.settings.fps, self.layer
        )

    def add_to(self, plan: DayPlan) -> None:
        units, shown = [], []
        for unit in self._units():
            segments, results = self.earlier.sort_out(
                unit, self.timeline, self.request.redo, self.request.quick
            )
            units.append(replace(unit, segments=segments))
            shown += results
        self._refuse_misfit_model(shown)
        self._publish(shown)
        needed = self._needed(shown)
        for unit in units:
            segments = [replace(p, wanted=p.wanted and p.segment.id in needed) for p in unit.segments]
            plan.whole &= all(a.wanted == b.wanted for a, b in zip(segments, unit.segments, strict=True))
            plan.units += [replace(unit, segments=segments)] * any(planned.wanted for planned in segments)
            plan.checkpoints |= {planned.inputs for planned in segments if unit.growing}
        plan.beyond_repair |= self.earlier.beyond_repair
        plan.beyond_filling |= self.earlier.beyond_filling
        plan.frames += sum(segment.frames for segment in shown if segment.id in needed)
        plan.unreadable += sum(
            row.state == UNREADABLE for row in layer_coverage(self.ledger, self.earlier.records(shown))
        )
        plan.record["frames"] += sum(segment.frames for segment in shown)
        plan.record["last"] = max([plan.record["last"], *(segment.start for segment in shown)])
        plan.record["digest"] = fingerprint(
            plan.record["digest"], self.request.generation, [s.id for s in shown]
        )

    def _needed(self, planned: list[Segment]) -> set[str]:
        """The segments in the job's period, and those that must be finished with them to be shown."""
        overlaps = self.request.period.overlaps
        groups = (group for group, _ in overlap_groups(planned, self.earlier.shown))
        return {s.id for group in groups if any(overlaps(s.start, s.stop) for s in group) for s in group}

    def _refuse_misfit_model(self, segments: list[Segment]) -> None:
        name, method, model = self.settings.name, self.settings.method, self.settings.model
        for shape, space in {(segment.shape, segment.space) for segment in segments}:
            if name and method and model:
                check_model(name, method, model.read(TILE_SHAPE), shape, space)

    def _publish(self, segments: list[Segment]) -> None:
        """The plan goes first: beside an older one, newly recorded time would pass for analysed."""
        published = replace(self.ledger, draft=False)
        write_group(self.ledger.group, {})
        self.ledger.write_plan(
            {
                "segments": [segment.describe() for segment in segments],
                "previous": [segment.describe() for segment in self.earlier.shown],
                "analysed": analysed_time(published, self.earlier.records(self.earlier.shown))
                if self.earlier.shown
                else [],
                "retired": self.earlier.plan.get("retired", []),
            }
        )
        self.ledger.write_table("recorded", recorded_table(self.timeline, *self.request.owned))

    def _units(self) -> Iterator[Unit]:
        pieces, owned, margin = self.timeline.pieces, self.request.owned, reach(self.settings)
        spans = [(max(p.start, owned.start), min(p.end, owned.stop)) for p in pieces]
        # A file may run on for days.
        for day in sorted({d for a, b in spans if a < b for d in range(a // DAY, (b - 1) // DAY + 1)}):
            frames = self.timeline.frames(day * DAY - margin, (day + 1) * DAY + margin)
            gap_s = max(self.settings.gap_s, self.settings.method.memory_s if self.settings.method else 0)
            for stream in self.timeline.streams(frames, round(gap_s * SECOND)):
                part = frames[stream.start : stream.stop]
                times = np.ascontiguousarray(part["time"])
                if own := range(*np.searchsorted(times, [day * DAY, (day + 1) * DAY])):
                    cut = self._chains if self.settings.kind == "online" else self._windows
                    yield from cut(part, times, own)

    def _windows(self, frames: np.ndarray, times: np.ndarray, own: range) -> Iterator[Unit]:
        method, keys = self.settings.method, frames["key"]
        plain = (Window(run, run) for run in cells(times, keys, own, TILE_CELL_S, MOST_FRAMES))
        for window in windows(method, times, keys, own) if method else plain:
            yield Unit(self.settings, self.ledger, [self._planned(frames, window)])

    def _chains(self, frames: np.ndarray, times: np.ndarray, day: range) -> Iterator[Unit]:
        method = cast(OnlineMethod, self.settings.method)
        periods = times[day.start : day.stop] % DAY // round(self.settings.restart_hours * 3600 * SECOND)
        for start, stop in pairwise(
            [day.start, *(day.start + 1 + np.flatnonzero(np.diff(periods))), day.stop]
        ):
            first = int(np.searchsorted(times, times[start] - round(context_s(method) * SECOND)))
            warm_up = range(max(first, start - MOST_FRAMES), start)
            training = range(warm_up.start, stop)[: 1 if self.settings.model else method.training_frames]
            steps = np.diff(times[warm_up.start : stop][:32])
            fps = round(SECOND / float(np.median(steps)), 2) or 0.01 if len(steps) else 25.0
            history = fingerprint(_content(frames, warm_up), _content(frames, training), fps)
            segments, first = [], warm_up.start
            for window in windows(method, times, frames["key"], range(start, stop)):
                segments.append(self._planned(frames, window, history, first))
                history = segments[-1].inputs
            # The training frames are judged with those that follow, or a dark start could pass for the scene.
            judged = range(
                first, max(training.stop, warm_up.stop if warm_up else segments[0].segment.frames + start)
            )
            lead_in = (
                self._range(frames, warm_up, first) if warm_up else None,
                self._range(frames, judged, first),
            )
            yield Unit(self.settings, self.ledger, segments, *lead_in, fps, self.request.growing)

    def _range(self, frames: np.ndarray, run: range, earliest: int, own: int | None = None) -> FrameRange:
        """It looks back from frame `own` to tell blind frames, but not beyond `earliest`."""
        interval, form = _interval(frames, run), self.timeline.formats[frames["format"][0]]
        since = self._look_back(
            frames[earliest : run.start + 1], frames["time"][run.start if own is None else own]
        )
        read = Interval(interval.start if since is None else since, interval.stop)
        rows = defaultdict(list)
        for number in sorted({self.timeline.owners[piece] for piece in self.timeline.pieces_for(*read)}):
            rows[self.rows[number][0]].append(self.rows[number][1])
        tiles = self.tiles and [s for s in self.tiles if s.start < read.stop and s.stop > read.start]
        shape, fps = self.settings.shape_for(form[:2]), self.settings.fps
        return FrameRange(
            interval, len(run), form, shape, fps, self.layer, self.request.footage, dict(rows), tiles, since
        )

    def _look_back(self, before: np.ndarray, time: int) -> int | None:
        """The time of the first of these frames that is near enough, and that any tiles hold."""
        if not self.settings.method:
            return None
        times = before["time"][
            min(len(before) - 1, bisect_left(before["time"], time - LOOK_BACK_S * SECOND)) :
        ]
        if self.tiles is not None:
            held = np.zeros(len(times), bool)
            for tile in self.tiles:
                if tile.start <= times[-1] and tile.stop > times[0]:
                    held |= (times >= tile.start) & (times < tile.stop)
            times = times[np.flatnonzero(~held[:-1]).max(initial=-1) + 1 :]
        return int(times[0])

    def _planned(
        self, frames: np.ndarray, window: Window, history: str = "", earliest: int = 0
    ) -> PlannedSegment:
        own, context, settings = (
            _interval(frames, window.own),
            self._range(frames, window.context, earliest, window.own.start),
            self.settings,
        )
        form, stop = context.form, self.timeline.end_of(frames, window.own[-1])
        revision = [settings.revision] * (settings.revision > 1)
        digest = fingerprint(history, _content(frames, window.context), own, stop, form, *revision)
        second = own.start // SECOND % 86_400
        segment = self.ledger.segment(
            {
                "id": f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}-{digest}",
                "start": own.start,
                "stop": stop,
                "frames": len(window.own),
                "shape": context.shape,
                "source_shape": form[:2],
                "space": form.space,
                "channels": settings.method.channels_for(form.space) if settings.method else 0,
                "dated": self.request.dated,
                "revision": settings.revision,
            }
        )
        first, last = frames["piece"][[window.own[0], window.own[-1]]]
        recordings = [self.timeline.recording(piece) for piece in range(first, last + 1)]
        versions = fingerprint([(recording.version, recording.gone) for recording in recordings])
        copied = all(is_lost(self.timeline, piece, context.tiles) for piece in range(first, last + 1))
        return PlannedSegment(
            segment, own, context, segment.id, versions, self.request.generation, copied=copied
        )


def _interval(frames: np.ndarray, run: range) -> Interval:
    return Interval(int(frames["time"][run[0]]), int(frames["time"][run[-1]]) + 1)


def _content(frames: np.ndarray, run: range) -> str:
    part = frames[run.start : run.stop]
    return fingerprint(*(part[name] for name in ("time", "number", "stamp", "key")))
