"""Online methods: a reader feeds bands of rows, each with its state on one worker, step after step."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from distributed import Future

from bgs.engine.clip import Clip
from bgs.engine.crew import Crew
from bgs.engine.digest import Part, Sink, digest_bands, write_segment
from bgs.engine.plan import Span
from bgs.engine.resident import change, settle
from bgs.engine.settings import Settings
from bgs.engine.tasks import Interrupted
from bgs.engine.unit import Unit
from bgs.footage.index import Damaged
from bgs.methods.bands import Band, band_rows, step_frames
from bgs.methods.base import OnlineMethod, Output, Save
from bgs.numerics.picture import Picture, to_tile
from bgs.store.arrays import DamagedStore
from bgs.store.checkpoints import Checkpoint

STEPS_IN_FLIGHT = 3
CHECKPOINT_BYTES_PER_S = 10e6  # of work between checkpoints, so that they cost a few percent

Items = Sequence[Picture | Damaged]


class Stepped(NamedTuple):
    damage: list[Damaged | None]
    output: Output | None


def _open(clip: Clip, rows: range | None) -> Iterator[Picture | Damaged]:
    """As a resident, this keeps the decoder open from step to step."""
    return clip.pictures(range(len(clip)), rows)


def _take(pictures: Iterator[Picture | Damaged], count: int) -> Items:
    return list(islice(pictures, count))


def _cut(items: Items, rows: range) -> Items:
    """The rows of each picture, unless it holds only those already."""
    return [i.rows(rows) if isinstance(i, Picture) and i.shape[0] != len(rows) else i for i in items]


def _tile(band: Band, items: Items) -> Any:
    pictures = [item for item in _cut(items, band.rows) if isinstance(item, Picture)]
    return to_tile(pictures, band.method.colour_for(pictures[0].space)) if pictures else None


def _new_band(band: Band, settings: Settings, training: Items) -> Band:
    band.model = settings.model.read() if settings.model else None
    if (tile := _tile(band, training)) is not None:
        band.start(tile)
    return band


def _restored_band(band: Band, checkpoint: Checkpoint) -> Band:
    band.frame, band.state = checkpoint.read(band.own)
    return band


def _step(band: Band, items: Items, save: Save) -> Stepped:
    tile = _tile(band, items)
    damage = [item if isinstance(item, Damaged) else None for item in items]
    return Stepped(damage, None if tile is None else band.step(tile, save))


def _save(band: Band, checkpoint: Checkpoint) -> bool:
    if band.state is not None:
        checkpoint.write(band.own, band.frame, band.state)
    return band.state is not None


def _digest(sink: Sink, first: int, *bands: Stepped) -> Part:
    return digest_bands(sink, first, bands[0].damage, [band.output for band in bands if band.output])


class ChainRun:
    def __init__(self, unit: Unit, crew: Crew) -> None:
        self.unit, self.crew, self.plan, self.spans = unit, crew, unit.plan, unit.chain.spans
        assert isinstance(unit.plan.settings.method, OnlineMethod)
        self.method = unit.plan.settings.method
        self.shape = self.spans[0].segment.shape
        self.turn = 0
        self.writing: tuple[Span, Future] | None = None

    def run(self) -> None:
        wanted = {span.segment.id for span in self.unit.to_do}
        numbers = [number for number, span in enumerate(self.spans) if span.segment.id in wanted]
        if not numbers:
            return
        state_bytes = (
            self.method.bytes_per_pixel(self.spans[0].segment.channels) * self.shape[0] * self.shape[1]
        )
        saved_at = time.monotonic()
        for number in range(self._resume(numbers[0]) or self._begin(), numbers[-1] + 1):
            span = self.spans[number]
            sink = Sink.of(self.plan, span) if span.segment.id in wanted else None
            parts = self._play(self.plan.clip(span.own), sink)
            self._finish_writing()
            if sink:
                self.writing = (
                    span,
                    self.crew.submit("write", write_segment, sink, *parts, on=self.workers[-1]),
                )
            del parts
            due = time.monotonic() - saved_at > state_bytes / CHECKPOINT_BYTES_PER_S
            # New footage changes the last segment, so a later run resumes just before it.
            last_but_one = self.plan.growing and number == len(self.spans) - 2
            if (due or last_but_one) and number < len(self.spans) - 1:
                self._save(number)
                saved_at = time.monotonic()
        self._finish_writing()

    def _checkpoint(self, number: int) -> Checkpoint:
        return Checkpoint(self.plan.ledger.checkpoints / self.spans[number].segment.id)

    def _deploy(self, rows: list[range]) -> None:
        self.bands = [Band(self.method, own, self.shape, self.unit.chain.fps) for own in rows]
        self.workers = self.crew.pin(len(rows))

    def _resume(self, before: int) -> int:
        """Load the latest checkpoint before that span, and give the span to go on with; 0 if none."""
        stored = set(self.plan.ledger.checkpoints.children())
        for number in reversed(range(before)):
            checkpoint = self._checkpoint(number)
            if checkpoint.folder.name in stored and (rows := checkpoint.bands()):
                self._deploy(rows)
                self.states = [
                    self.crew.submit("restore", settle, _restored_band, band, checkpoint, on=worker)
                    for band, worker in zip(self.bands, self.workers, strict=True)
                ]
                try:
                    self.crew.wait(*self.states)
                except DamagedStore as error:
                    checkpoint.folder.remove()
                    raise Interrupted(str(error)) from None
                return number + 1
        return 0

    def _begin(self) -> int:
        chain = self.unit.chain
        assert chain.training
        self._deploy(band_rows(self.method, self.shape, self.unit.cores, self.unit.tile_rows))
        training = self.plan.clip(chain.training)
        (feeds,) = self._feeds(training, [len(training)])
        self.states = [
            self.crew.submit("start", settle, _new_band, band, self.plan.settings, feed, on=worker)
            for band, feed, worker in zip(self.bands, feeds, self.workers, strict=True)
        ]
        if chain.warm_up:
            self._play(self.plan.clip(chain.warm_up), None)
        return 0

    def _feeds(self, clip: Clip, counts: Sequence[int]) -> Iterator[list[Future]]:
        """For each step, each band's pictures. Bands read their own tiles, but share one decoder."""
        submit, home = self.crew.submit, self.workers[0]
        places = list(zip(self.workers, (band.rows for band in self.bands), strict=True))
        sources: Sequence[tuple[str, range | None]] = places if clip.tiled else [(home, None)]
        readers = [submit("open", settle, _open, clip, rows, on=worker) for worker, rows in sources]
        verb = "read" if clip.tiled else "decode"
        taken: list[Any] = [None] * len(readers)
        for turn, count in enumerate(counts):
            taken = [
                submit(verb, change, reader, turn, _take, count, on=worker, after=last)
                for reader, (worker, _), last in zip(readers, sources, taken, strict=True)
            ]
            if clip.tiled:
                yield taken
            else:
                yield [
                    taken[0] if w == home else submit("cut", _cut, taken[0], rows, on=home)
                    for w, rows in places
                ]

    def _play(self, clip: Clip, sink: Sink | None) -> list[Future]:
        """Step through a clip. It ends with every step done, so no graph outlives a segment."""
        steps = range(0, len(clip), step_frames(self.shape))
        counts = [min(steps.step, len(clip) - first) for first in steps]
        save = self.plan.settings.save if sink else Save()
        stepped: list[Any] = [None] * len(self.bands)
        parts: list[Future] = []
        in_flight: deque[tuple[int, list[Future]]] = deque()
        for first, feeds in zip(steps, self._feeds(clip, counts), strict=True):
            stepped = [
                self.crew.submit(
                    "subtract", change, state, self.turn, _step, feed, save, on=worker, after=last
                )
                for state, feed, worker, last in zip(self.states, feeds, self.workers, stepped, strict=True)
            ]
            self.turn += 1
            if sink:
                parts.append(self.crew.submit("digest", _digest, sink, first, *stepped, on=self.workers[-1]))
            in_flight.append((first, parts[-1:] or stepped))
            if len(in_flight) >= STEPS_IN_FLIGHT:
                oldest, futures = in_flight.popleft()
                self.crew.wait(*futures)
                if sink:
                    self.unit.progress.reach(sink.segment.id, oldest + steps.step)
        self.crew.wait(*stepped)
        return parts

    def _finish_writing(self) -> None:
        if self.writing:
            self.crew.wait(self.writing[1])
            self.unit.finished(self.writing[0])
            self.writing = None

    def _save(self, number: int) -> None:
        checkpoint = self._checkpoint(number)
        saves = [
            self.crew.submit("checkpoint", change, state, self.turn, _save, checkpoint, on=worker)
            for state, worker in zip(self.states, self.workers, strict=True)
        ]
        self.turn += 1
        self._finish_writing()
        if all(self.crew.results(saves)):
            checkpoint.complete([band.own for band in self.bands])
            earlier = {span.segment.id for span in self.spans[:number]}
            for name in earlier.intersection(self.plan.ledger.checkpoints.children()):
                (self.plan.ledger.checkpoints / name).remove()


def run_online(unit: Unit, crew: Crew) -> None:
    ChainRun(unit, crew).run()
