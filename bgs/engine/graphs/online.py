"""Online methods: a reader feeds bands of rows, each with its state on one worker, step after step."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple, cast

from distributed import Future

from bgs.engine.clip import Clip
from bgs.engine.cluster.failures import Interrupted
from bgs.engine.cluster.pinned import change, create
from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.graphs.segments import Part, Sink, encode_bands, open_segment, surveyed, write_segment
from bgs.engine.graphs.unit import Graph, Run, method_memory
from bgs.engine.planning.work import FrameRange, PlannedSegment, Unit
from bgs.engine.settings import CameraSettings
from bgs.footage.index import Damaged
from bgs.methods.bands import Band, Stepped, band_rows, step_frames, step_through
from bgs.methods.base import OnlineMethod, Save
from bgs.numerics.picture import Picture
from bgs.store.arrays import DamagedStore
from bgs.store.checkpoints import Checkpoint

STEPS_IN_FLIGHT = 3
CHECKPOINT_BYTES_PER_S = 10e6  # of work between checkpoints, so that they cost a few percent

Items = Sequence[Picture | Damaged]


def _screened(frames: FrameRange, wanted: int) -> Clip:
    """Tiles with their blind frames marked, since a band alone cannot tell them."""
    clip = frames.clip()
    return clip.with_faults(clip.faults(range(wanted)))


def _open(frames: FrameRange | Clip, wanted: int, rows: range | None) -> Iterator[Picture | Damaged]:
    """As pinned state, this keeps the decoder open from step to step."""
    return (frames if isinstance(frames, Clip) else frames.clip()).pictures(range(wanted), rows)


def _take(pictures: Iterator[Picture | Damaged], frames: int) -> Items:
    return list(islice(pictures, frames))


def _cut(items: Items, rows: range) -> Items:
    """The rows of each picture, unless it holds only those already."""
    return [i.rows(rows) if isinstance(i, Picture) and i.shape[0] != len(rows) else i for i in items]


def _feed(band: Band, action: Callable[..., Any], items: Items, *args: Any) -> Any:
    return action(band, _cut(items, band.rows), *args)


def _new_band(band: Band, settings: CameraSettings, training: Items) -> Band:
    band.model = settings.model.read() if settings.model else None
    _feed(band, Band.start, training)
    return band


def _restored_band(band: Band, checkpoint: Checkpoint) -> Band:
    band.frame, band.state = checkpoint.read(band.own)
    return band


def _save(band: Band, checkpoint: Checkpoint) -> bool:
    if band.state is None or any(getattr(value, "dtype", None) == "O" for value in band.state.values()):
        return False  # nothing yet, or another library's object
    checkpoint.write(band.own, band.frame, band.state)
    return True


def _sink(planned: PlannedSegment, settings: CameraSettings) -> Sink:
    return surveyed(open_segment(planned, settings)).sink


def _encode(sink: Sink, first: int, *bands: Stepped) -> Part:
    return encode_bands(sink, first, bands[0].damage, [band.output for band in bands if band.output])


class _Pinned:
    """The driver's handle on state that stays on one worker. Its changes run in the order submitted."""

    def __init__(
        self, tasks: TaskGroup, worker: str, verb: str, make: Callable[..., Any], *args: Any
    ) -> None:
        self._submit, self._versions = partial(tasks.submit, on=worker), count()
        self.created = self._submit(verb, create, make, *args)
        self.last: Future | None = None

    def change(self, verb: str, action: Callable[..., Any], *args: Any, urgent: bool = False) -> Future:
        self.last = self._submit(
            verb, change, self.created, next(self._versions), action, *args, after=self.last, urgent=urgent
        )
        return self.last


class _Storing(NamedTuple):
    """The tasks that store a segment, and the bands' states after it, while the next one is begun."""

    number: int
    commit: list[Future]  # none if the segment is stored already
    saves: list[Future]  # none unless a checkpoint is due


class _Chain:
    """One attempt at a unit, from its last checkpoint."""

    def __init__(self, run: Run, tasks: TaskGroup) -> None:
        self.run, self.tasks, self.unit, self.segments = run, tasks, run.unit, run.unit.segments
        self.method = cast(OnlineMethod, run.unit.settings.method)
        self.shape = self.segments[0].segment.shape
        self.storing: _Storing | None = None

    async def complete(self) -> None:
        wanted = {planned.inputs for planned in self.run.to_do}
        numbers = [number for number, planned in enumerate(self.segments) if planned.inputs in wanted]
        saved_at = time.monotonic()
        for number in range(await self._resume(numbers[0]) or await self._begin(), numbers[-1] + 1):
            planned, last, sink = self.segments[number], self.workers[-1], None
            if planned.inputs in wanted:
                sink = self.tasks.submit("open", _sink, planned, self.unit.settings, on=last)
            parts = await self._play(planned.context, sink, planned.segment.id)
            await self._finish_storing()
            commit = [self.tasks.submit("commit", write_segment, sink, *parts, on=last)] if sink else []
            del parts
            due = time.monotonic() - saved_at > method_memory(self.unit) / CHECKPOINT_BYTES_PER_S
            # New footage changes the last segment, so a later run resumes just before it.
            last_but_one = self.unit.growing and number == len(self.segments) - 2
            saves = []
            if (due or last_but_one) and number < len(self.segments) - 1:
                saves = [state.change("checkpoint", _save, self._checkpoint(number)) for state in self.states]
                saved_at = time.monotonic()
            self.storing = _Storing(number, commit, saves)
        await self._finish_storing()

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
                    _Pinned(self.tasks, worker, "thaw", _restored_band, band, checkpoint)
                    for band, worker in zip(self.bands, self.workers, strict=True)
                ]
                try:
                    await self.tasks.wait(*(state.created for state in self.states))
                except DamagedStore as error:
                    await asyncio.to_thread(checkpoint.folder.remove)
                    raise Interrupted(str(error)) from None
                return number + 1
        return 0

    async def _begin(self) -> int:
        training, cores = self.unit.training, self.run.share(self.tasks.cluster.cores)
        assert training
        await self._deploy(band_rows(self.method, self.shape, cores, self.run.tile_rows))
        wanted = min(training.count, 1 if self.unit.settings.model else self.method.training_frames)
        feeds = self._reader(training, wanted)(range(wanted))
        self.states = [
            _Pinned(self.tasks, worker, "train", _new_band, band, self.unit.settings, feed)
            for band, feed, worker in zip(self.bands, feeds, self.workers, strict=True)
        ]
        if self.unit.warm_up:
            await self._play(self.unit.warm_up)
        return 0

    def _reader(self, frames: FrameRange, wanted: int) -> Callable[[range], list[Future]]:
        """What gives each band its next pictures. Bands read their own tiles, but share one decoder."""
        tasks, home = self.tasks, self.workers[0]
        places = list(zip(self.workers, (band.rows for band in self.bands), strict=True))
        if frames.tiled and len(places) > 1:
            clip = tasks.submit("screen", _screened, frames, wanted, on=home)
            readers = [_Pinned(tasks, worker, "view", _open, clip, wanted, rows) for worker, rows in places]
            return lambda step: [reader.change("unpack", _take, len(step)) for reader in readers]
        decoder = _Pinned(tasks, home, "view", _open, frames, wanted, None)

        def read(step: range) -> list[Future]:
            whole = decoder.change("unpack", _take, len(step), urgent=True)  # every band waits for it
            return [
                whole if w == home else tasks.submit("trim", _cut, whole, rows, on=home) for w, rows in places
            ]

        return read

    def _apply(self, action: Callable[..., Any], feeds: list[Future], *args: Any) -> list[Future]:
        pairs = zip(self.states, feeds, strict=True)
        return [state.change("subtract", _feed, action, feed, *args) for state, feed in pairs]

    async def _drain(self) -> None:
        """Wait for the bands' changes and let go of them, so that no graph outlives a segment."""
        await self.tasks.wait(*(state.last for state in self.states if state.last))
        for state in self.states:
            state.last = None

    async def _play(self, frames: FrameRange, sink: Future | None = None, name: str = "") -> list[Future]:
        """Step through some frames, and give the parts of the segment that `sink` writes, if any."""
        save = self.unit.settings.save if sink else Save()
        parts: list[Future] = []
        in_flight: deque[tuple[int, list[Future]]] = deque()
        read = self._reader(frames, frames.count)
        for step, bands in step_through(frames.count, self.shape, read, self._apply, save):
            if sink:
                parts.append(
                    self.tasks.submit("detect", _encode, sink, step.start, *bands, on=self.workers[-1])
                )
            in_flight.append((step.stop, parts[-1:] or bands))
            if len(in_flight) >= STEPS_IN_FLIGHT:
                reached, futures = in_flight.popleft()
                await self.tasks.wait(*futures)
                if sink:
                    self.run.progress.reach(name, reached)
            if self.storing and all(task.done() for task in self.storing.commit + self.storing.saves):
                await self._finish_storing()
        await self._drain()
        return parts

    async def _finish_storing(self) -> None:
        """A checkpoint counts only once the segment before it is stored."""
        if not self.storing:
            return
        (number, commit, saves), self.storing = self.storing, None
        if commit:
            await self.tasks.wait(*commit)
            self.run.finished(self.segments[number])
        if saves and all(await self.tasks.gather(saves)):
            await asyncio.to_thread(self._replace_checkpoints, number)

    def _replace_checkpoints(self, number: int) -> None:
        self._checkpoint(number).complete([band.own for band in self.bands])
        for earlier in self._stored_checkpoints(number):
            self._checkpoint(earlier).folder.remove()


def _memory(unit: Unit) -> int:
    segment = unit.segments[0].segment
    pictures = min(segment.frames, step_frames(segment.shape)) * (3 * STEPS_IN_FLIGHT + 3)
    return method_memory(unit) + pictures * segment.shape[0] * segment.shape[1]


GRAPH = Graph(
    lambda run, tasks: _Chain(run, tasks).complete(), _memory, pinned=True, per_core=8, chained=True
)
