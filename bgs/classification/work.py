"""What the two stages share on the driver: keeping the cluster busy, and storing what tasks have found."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bgs.analysis.schemas import column, take
from bgs.classification.verdict import Verdict
from bgs.results.camera import CameraResults
from bgs.store.labels import LabelStore
from bgs.time import DAY, UNDATED, Period

if TYPE_CHECKING:
    from bgs.engine.cluster.tasks import Cluster

JOBS_PER_CORE = 2


async def rolling(cluster: Cluster, jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run the jobs in order, a few for each core at a time."""
    running: set[asyncio.Task[None]] = set()
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            running.add(group.create_task(job))
            while len(running) >= JOBS_PER_CORE * cluster.cores:  # the cluster may grow
                _, running = await asyncio.wait(running, timeout=1, return_when=asyncio.FIRST_COMPLETED)


class Writer:
    """The one writer of the days' files. What arrives while it writes goes together into the next write."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, asyncio.Lock()
        self._waiting: dict[tuple[Any, ...], list[Any]] = defaultdict(list)

    async def add(self, items: Sequence[Any], store: Callable[..., None], *place: Any) -> None:
        """Return once `store(*place, items)` has been called, perhaps with more items."""
        self._waiting[store, *place] += items
        async with self._lock:
            if waiting := self._waiting.pop((store, *place), []):
                await self._cluster.retry("", lambda _: asyncio.to_thread(store, *place, waiting))

    async def add_labels(
        self, camera: CameraResults, events: pa.Table, verdicts: Sequence[Verdict | None], detector: str
    ) -> None:
        """Store the verdict on each event that has one."""
        days = defaultdict(list)
        for event, found in zip(
            events.select(["identity", "start", "end"]).to_pylist(), verdicts, strict=True
        ):
            if found:
                day = str(np.datetime64(event["start"] // DAY, "D")) if camera.dated else UNDATED
                days[day].append(event | found._asdict() | {"detector": detector, "written": time.time_ns()})
        for day, rows in days.items():
            await self.add(rows, LabelStore.add, LabelStore(camera.ledger), day)


def with_footage(camera: CameraResults, events: pa.Table) -> pa.Table:
    """Some events of one day, without those of which all files are known to be gone."""
    if not len(events):
        return events
    start, end = column(events, "start"), column(events, "end")
    timeline = camera.timeline(Period(int(start.min()), int(end.max())))
    there = [piece for number, piece in enumerate(timeline.pieces) if not timeline.recording(number).gone]
    begun = np.searchsorted(np.array([piece.start for piece in there], np.int64), end)
    over = np.searchsorted(np.array([piece.end for piece in there], np.int64), start, "right")
    return take(events, np.flatnonzero(begun > over))


def counted(count: int, noun: str = "event") -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
