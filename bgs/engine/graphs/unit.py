"""What each kind of graph is given, and what it tells the driver."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.planning.source import fingerprint
from bgs.engine.planning.work import PlannedSegment, Unit
from bgs.engine.progress import CameraProgress
from bgs.store.segment import Segment


class Run(NamedTuple):
    """A unit as it is run."""

    unit: Unit
    progress: CameraProgress
    to_do: list[PlannedSegment]  # shrinks as they are stored, so that another attempt does only the rest
    waiting: int  # units that have yet to start, this one included; a guess for days not yet planned
    running: int
    tile_rows: int | None

    def share(self, cores: int) -> int:
        """Its fair share of the cores. With work for each, splitting frames would only move them about."""
        return -(-cores // (self.waiting + self.running))

    def finished(self, planned: PlannedSegment) -> None:
        """Note that a segment is stored."""
        self.to_do[:] = [other for other in self.to_do if other is not planned]
        self.progress.finish(planned.segment.id, planned.segment.frames)


class Graph(NamedTuple):
    """How the units of one kind of method become tasks."""

    run: Callable[[Run, TaskGroup], Awaitable[None]]
    memory: Callable[[Unit], int]  # bytes that a unit needs
    pinned: bool  # it holds that memory from start to end, and not only while one of its tasks runs
    per_core: int  # how many units are worth having under way
    chained: bool = False  # a day is one unit, however long it is
    processes: bool = False  # its tasks pass little between them, and their threads would queue for the lock
    remote_batch: int = 1  # consecutive units that may run as one, so that S3 sends their shared context once
    remedy: str = "lower --height"  # where the memory is too much


def inputs(segment: Segment, *more: object) -> str:
    """The fingerprint in the key of a task that works on this segment."""
    return fingerprint(segment.group.url, *more)


def method_memory(unit: Unit) -> int:
    """What the unit's method says that it needs."""
    segment, method = unit.segments[0].segment, unit.settings.method
    assert method
    return segment.shape[0] * segment.shape[1] * method.bytes_per_pixel(segment.channels)
