"""One day of one camera, cut into segments.

A segment's id is a fingerprint of all the footage that bears on it. So whatever has happened to the files,
the work left is simply the planned ids that have no completion record.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bgs.engine.clip import Clip, tile_cuts
from bgs.engine.settings import Settings
from bgs.engine.source import fingerprint
from bgs.footage.index import Damaged
from bgs.footage.timeline import Timeline
from bgs.methods.base import Method, OnlineMethod
from bgs.methods.windows import MOST_FRAMES, Window, cells, context_s, windows
from bgs.store.ledger import DayLedger
from bgs.store.segment import Segment
from bgs.time import DAY, SECOND, Period

TILE_CELL_S = 20


class Interval(NamedTuple):
    start: int
    stop: int


@dataclass(frozen=True)
class Span:
    """A planned segment."""

    segment: Segment
    own: Interval  # holds exactly its frames
    context: Interval
    versions: str  # of its files: damage is looked at again when they change
    deleted: bool  # some of its files are gone


@dataclass(frozen=True)
class Chain:
    """Spans that run in order, as one unit of work. Only an online method's has more than one."""

    spans: list[Span]
    warm_up: Interval | None = None
    training: Interval | None = None
    fps: float = 25.0


def reach(method: Method | None) -> int:
    """How far beyond a day its neighbours' footage can matter."""
    return round(SECOND * (context_s(method) + 1)) if method else SECOND


@dataclass
class DayPlan:
    ledger: DayLedger
    before: DayLedger | None
    timeline: Timeline
    owned: Interval
    settings: Settings
    dated: bool
    tiles: list[Segment] | None  # where frames come from, if not from the decoder
    growing: bool  # more footage is likely to follow the last
    chains: list[Chain] = field(init=False)
    finished: set[str] = field(default_factory=set)
    superseded: list[Segment] = field(default_factory=list)  # complete, but of an earlier plan
    withdrawn: list[Segment] = field(default_factory=list)  # complete, but to be made again

    def __post_init__(self) -> None:
        self.chains = []
        if self.timeline.pieces:
            first = max(self.owned.start, self.timeline.pieces[0].start)
            stop = min(self.owned.stop, self.timeline.pieces[-1].recording.end)
            for midnight in range(first // DAY * DAY, stop, DAY):  # a file may run on for days
                self.chains += self._cut(Interval(midnight, midnight + DAY))

    @property
    def spans(self) -> list[Span]:
        return [span for chain in self.chains for span in chain.spans]

    def describe(self) -> dict[str, Any]:
        return {"segments": [span.segment.describe() for span in self.spans]}

    def take_stock(self) -> None:
        """Find what is finished. Damage in a file that has since changed is not: it may have been passing."""
        records = self.ledger.read_records(self.ledger.finished_ids())
        for chain in self.chains:
            doubted = False  # and then so is the state that the rest of the chain was built on
            for span in chain.spans:
                record = records.pop(span.segment.id, None)
                suspect = record and (doubted or (record["damage"] and record["versions"] != span.versions))
                redo = bool(suspect) and self._can_redo(span)
                doubted |= redo
                if doubted:
                    (self.ledger.checkpoints / span.segment.id).remove()
                if redo:
                    self.withdrawn.append(span.segment)
                elif record:
                    self.finished.add(span.segment.id)
        self.superseded = [self.ledger.segment(record) for record in records.values()]
        if self.before:  # it held this day's first hours for as long as no file started on this day
            self.superseded += self.before.unplanned()

    def _can_redo(self, span: Span) -> bool:
        """False if footage is gone or withheld, since what is stored may then be all that is left of it."""
        if span.deleted:
            return False
        if self.tiles is not None:  # they do not need the files
            return True
        cuts = self.timeline.cuts(self.timeline.frames(*span.own))
        firsts = (item for cut in cuts for item in cut.read(np.array([0])))
        return not any(isinstance(item, Damaged) and item.transient for item in firsts)

    def to_do(self, chain: Chain, period: Period) -> list[Span]:
        wanted = (span for span in chain.spans if period.overlaps(span.segment.start, span.segment.stop))
        return [span for span in wanted if span.segment.id not in self.finished]

    def clip(self, interval: Interval) -> Clip:
        return clip_of(self.timeline, self.timeline.frames(*interval), self.settings, self.tiles)

    def _cut(self, day: Interval) -> Iterator[Chain]:
        method, margin = self.settings.method, reach(self.settings.method)
        frames = self.timeline.frames(day.start - margin, day.stop + margin)
        gap_s = max(self.settings.gap_s, getattr(method, "memory_s", 0))
        for stream in self.timeline.streams(frames, round(gap_s * SECOND)):
            part = frames[stream.start : stream.stop]
            times, keys = np.ascontiguousarray(part["time"]), part["key"]
            own = range(*np.searchsorted(times, day))
            if not own:
                continue
            if isinstance(method, OnlineMethod):
                period = round(self.settings.restart_hours * 3600 * SECOND)
                restarts = (
                    own.start
                    + 1
                    + np.flatnonzero(np.diff((times[own.start : own.stop] - day.start) // period))
                )
                for start, stop in pairwise([own.start, *restarts, own.stop]):
                    yield self._online_chain(method, part, times, range(start, stop))
            elif method:
                yield from (Chain([self._span(part, window)]) for window in windows(method, times, keys, own))
            else:
                runs = cells(times, keys, own, TILE_CELL_S, MOST_FRAMES)
                yield from (Chain([self._span(part, Window(run, run))]) for run in runs)

    def _online_chain(self, method: OnlineMethod, frames: np.ndarray, times: np.ndarray, own: range) -> Chain:
        first = int(np.searchsorted(times, times[own.start] - round(context_s(method) * SECOND)))
        warm_up = range(max(first, own.start - MOST_FRAMES), own.start)
        training = range(warm_up.start, own.stop)[: 1 if self.settings.model else method.training_frames]
        steps = np.diff(times[warm_up.start : own.stop][:32])
        fps = round(SECOND / float(np.median(steps)), 2) or 0.01 if len(steps) else 25.0
        history = fingerprint(_content(frames, warm_up), _content(frames, training), fps)
        spans = []
        for window in windows(method, times, frames["key"], own):
            spans.append(self._span(frames, window, history))
            history = spans[-1].segment.id
        return Chain(spans, _interval(frames, warm_up) if warm_up else None, _interval(frames, training), fps)

    def _span(self, frames: np.ndarray, window: Window, history: str = "") -> Span:
        own, settings = _interval(frames, window.own), self.settings
        form = self.timeline.formats[frames["format"][0]]
        stop = self.timeline.end_of(frames, window.own[-1])
        digest = fingerprint(history, _content(frames, window.context), own, stop, form)
        second = own.start // SECOND % 86_400
        description = {
            "id": f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}-{digest}",
            "start": own.start,
            "stop": stop,
            "frames": len(window.own),
            "shape": settings.shape_for(form[:2]),
            "source_shape": form[:2],
            "space": form.space,
            "channels": settings.method.channels_for(form.space) if settings.method else 0,
            "dated": self.dated,
        }
        pieces = self.timeline.pieces[frames["piece"][window.own[0]] : frames["piece"][window.own[-1]] + 1]
        versions = fingerprint([(piece.recording.version, piece.recording.gone) for piece in pieces])
        deleted = any(piece.recording.gone for piece in pieces)
        return Span(
            self.ledger.segment(description), own, _interval(frames, window.context), versions, deleted
        )


def clip_of(timeline: Timeline, frames: np.ndarray, settings: Settings, tiles: list[Segment] | None) -> Clip:
    """A clip of some of the timeline's `frames`, which share a format."""
    times, form = np.ascontiguousarray(frames["time"]), timeline.formats[frames["format"][0]]
    cuts = timeline.cuts(frames) if tiles is None else tile_cuts(tiles, times)
    shape = settings.shape_for(form[:2])
    stride = max(1.0, float(np.median(np.diff(frames["position"])))) if len(frames) > 1 else 1
    reduction = stride * form.height * form.width / (shape[0] * shape[1])
    return Clip(cuts, times, np.ascontiguousarray(frames["key"]), shape, form.space, reduction)


def _interval(frames: np.ndarray, run: range) -> Interval:
    return Interval(int(frames["time"][run[0]]), int(frames["time"][run[-1]]) + 1)


def _content(frames: np.ndarray, run: range) -> str:
    part = frames[run.start : run.stop]
    return fingerprint(*(part[name] for name in ("time", "number", "stamp", "key")))
