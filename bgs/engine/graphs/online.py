"""Online methods: a reader feeds bands of rows, each with its state on one worker, step after step."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, cast

from distributed import Future

from bgs.engine.cluster.failures import Interrupted
from bgs.engine.cluster.pinned import change, create
from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.graphs.segments import Part, Sink, encode_bands, open_segment, write_segment
from bgs.engine.graphs.unit import Graph, Run, method_memory
from bgs.engine.planning.work import FrameRange, PlannedSegment, Unit
from bgs.engine.settings import CameraSettings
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
    """A band's output for the frames of one step that were not damaged."""

    damage: list[Damaged | None]
    output: Output | None


def _open(frames: FrameRange, rows: range | None) -> Iterator[Picture | Damaged]:
    """As pinned state, this keeps the decoder open from step to step."""
    return frames.clip().pictures(range(frames.count), rows)


def _take(pictures: Iterator[Picture | Damaged], count: int) -> Items:
    return list(islice(pictures, count))


def _cut(items: Items, rows: range) -> Items:
    """The rows of each picture, unless it holds only those already."""
    return [i.rows(rows) if isinstance(i, Picture) and i.shape[0] != len(rows) else i for i in items]


def _tile(band: Band, items: Items) -> Any:
    pictures = [item for item in _cut(items, band.rows) if isinstance(item, Picture)]
    return to_tile(pictures, band.method.colour_for(pictures[0].space)) if pictures else None


def _new_band(band: Band, settings: CameraSettings, training: Items) -> Band:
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


def _sink(planned: PlannedSegment, settings: CameraSettings) -> Sink:
    return open_segment(planned, settings).sink


def _encode(sink: Sink, first: int, *bands: Stepped) -> Part:
    return encode_bands(sink, first, bands[0].damage, [band.output for band in bands if band.output])


class _Chain:
    """One attempt at a unit, from its last checkpoint."""

    def __init__(self, run: Run, tasks: TaskGroup) -> None:
        self.run, self.tasks, self.unit, self.segments = run, tasks, run.unit, run.unit.segments
        self.method = cast(OnlineMethod, run.unit.settings.method)
        self.shape = self.segments[0].segment.shape
        self.version = 0
        self.writing: tuple[PlannedSegment, Future] | None = None

    async def complete(self) -> None:
        wanted = {planned.inputs for planned in self.run.to_do}
        numbers = [number for number, planned in enumerate(self.segments) if planned.inputs in wanted]
        saved_at = time.monotonic()
        for number in range(await self._resume(numbers[0]) or await self._begin(), numbers[-1] + 1):
            planned, last, sink = self.segments[number], self.workers[-1], None
            if planned.inputs in wanted:
                sink = self.tasks.submit("open", _sink, planned, self.unit.settings, on=last)
            parts = await self._play(planned.context, sink, planned.segment.id)
            await self._finish_writing()
            if sink:
                self.writing = planned, self.tasks.submit("commit", write_segment, sink, *parts, on=last)
            del parts
            due = time.monotonic() - saved_at > method_memory(self.unit) / CHECKPOINT_BYTES_PER_S
            # New footage changes the last segment, so a later run resumes just before it.
            last_but_one = self.unit.growing and number == len(self.segments) - 2
            if (due or last_but_one) and number < len(self.segments) - 1:
                await self._save(number)
                saved_at = time.monotonic()
        await self._finish_writing()

    def _checkpoint(self, number: int) -> Checkpoint:
        return Checkpoint(self.unit.ledger.checkpoints / self.segments[number].inputs, self.method.revision)

    def _stored_checkpoints(self, before: int) -> Iterator[int]:
        stored = set(self.unit.ledger.checkpoints.children())
        return (number for number in reversed(range(before)) if self.segments[number].inputs in stored)

    async def _deploy(self, rows: list[range]) -> None:
        self.bands = [Band(self.method, own, self.shape, self.unit.fps) for own in rows]
        self.workers = await self.tasks.pin(len(rows))

    async def _resume(self, before: int) -> int:
        """Load the latest checkpoint before that segment, and give the segment to go on with; 0 if none."""
        for number in await asyncio.to_thread(self._stored_checkpoints, before) if before else ():
            checkpoint = self._checkpoint(number)
            if rows := await asyncio.to_thread(checkpoint.bands):
                await self._deploy(rows)
                self.states = [
                    self.tasks.submit("thaw", create, _restored_band, band, checkpoint, on=worker)
                    for band, worker in zip(self.bands, self.workers, strict=True)
                ]
                try:
                    await self.tasks.wait(*self.states)
                except DamagedStore as error:
                    await asyncio.to_thread(checkpoint.folder.remove)
                    raise Interrupted(str(error)) from None
                return number + 1
        return 0

    async def _begin(self) -> int:
        training, cores = self.unit.training, self.run.share(self.tasks.cluster.cores)
        assert training
        await self._deploy(band_rows(self.method, self.shape, cores, self.run.tile_rows))
        (feeds,) = self._feeds(training, [training.count])
        self.states = [
            self.tasks.submit("train", create, _new_band, band, self.unit.settings, feed, on=worker)
            for band, feed, worker in zip(self.bands, feeds, self.workers, strict=True)
        ]
        if self.unit.warm_up:
            await self._play(self.unit.warm_up)
        return 0

    def _feeds(self, frames: FrameRange, counts: Sequence[int]) -> Iterator[list[Future]]:
        """For each step, each band's pictures. Bands read their own tiles, but share one decoder."""
        submit, home, tiled = self.tasks.submit, self.workers[0], frames.tiled
        places = list(zip(self.workers, (band.rows for band in self.bands), strict=True))
        sources: Sequence[tuple[str, range | None]] = places if tiled else [(home, None)]
        readers = [submit("view", create, _open, frames, rows, on=worker) for worker, rows in sources]
        taken: list[Any] = [None] * len(readers)
        for version, count in enumerate(counts):
            taken = [
                submit(
                    "unpack",
                    change,
                    reader,
                    version,
                    _take,
                    count,
                    on=worker,
                    after=last,
                )
                for reader, (worker, _), last in zip(readers, sources, taken, strict=True)
            ]
            if tiled:
                yield taken
            else:
                yield [
                    taken[0] if w == home else submit("trim", _cut, taken[0], rows, on=home)
                    for w, rows in places
                ]

    async def _play(self, frames: FrameRange, sink: Future | None = None, name: str = "") -> list[Future]:
        """Step through some frames. It ends with every step done, so no graph outlives a segment."""
        steps = range(0, frames.count, step_frames(self.shape))
        counts = [min(steps.step, frames.count - first) for first in steps]
        save = self.unit.settings.save if sink else Save()
        stepped: list[Any] = [None] * len(self.bands)
        parts: list[Future] = []
        in_flight: deque[tuple[int, list[Future]]] = deque()
        for first, feeds in zip(steps, self._feeds(frames, counts), strict=True):
            stepped = [
                self.tasks.submit(
                    "subtract", change, state, self.version, _step, feed, save, on=worker, after=last
                )
                for state, feed, worker, last in zip(self.states, feeds, self.workers, stepped, strict=True)
            ]
            self.version += 1
            if sink:
                parts.append(self.tasks.submit("detect", _encode, sink, first, *stepped, on=self.workers[-1]))
            in_flight.append((first, parts[-1:] or stepped))
            if len(in_flight) >= STEPS_IN_FLIGHT:
                oldest, futures = in_flight.popleft()
                await self.tasks.wait(*futures)
                if sink:
                    self.run.progress.reach(name, oldest + steps.step)
        await self.tasks.wait(*stepped)
        return parts

    async def _finish_writing(self) -> None:
        if self.writing:
            await self.tasks.wait(self.writing[1])
            self.run.finished(self.writing[0])
            self.writing = None

    async def _save(self, number: int) -> None:
        checkpoint = self._checkpoint(number)
        saves = [
            self.tasks.submit("checkpoint", change, state, self.version, _save, checkpoint, on=worker)
            for state, worker in zip(self.states, self.workers, strict=True)
        ]
        self.version += 1
        await self._finish_writing()
        if all(await self.tasks.gather(saves)):
            await asyncio.to_thread(self._replace_checkpoints, number)

    def _replace_checkpoints(self, number: int) -> None:
        self._checkpoint(number).complete([band.own for band in self.bands])
        for earlier in self._stored_checkpoints(number):
            self._checkpoint(earlier).folder.remove()


def _memory(unit: Unit) -> int:
    segment = unit.segments[0].segment
    pictures = min(segment.frames, step_frames(segment.shape)) * (3 * STEPS_IN_FLIGHT + 3)
    return method_memory(unit) + pictures * segment.shape[0] * segment.shape[1]


GRAPH = Graph(lambda run, tasks: _Chain(run, tasks).complete(), _memory, pinned=True, per_core=8)
