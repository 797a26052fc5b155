"""Classification as a stage of a job: what is left to do, its tasks, and storing what they find."""

from __future__ import annotations

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bgs.analysis.events import LABELS
from bgs.analysis.schemas import column, take
from bgs.classification.detector import DEFAULT
from bgs.classification.labelling import CameraAddress, label_events
from bgs.engine.progress import CameraProgress, Progress
from bgs.engine.session import Session
from bgs.results.camera import CameraResults
from bgs.results.labels import UNKNOWN, stored_labels
from bgs.results.results import Results
from bgs.store.arrays import METADATA
from bgs.store.labels import LabelStore
from bgs.time import DAY, SECOND, UNDATED, Period

if TYPE_CHECKING:
    from bgs.engine.cluster.tasks import Cluster, TaskGroup

BATCH_EVENTS = 8
WORTH_PROCESSES = 200  # events; each process takes some seconds to load the detector
TASKS_PER_CORE = 2


@dataclass
class Classification:
    """Labels the events that match `filters`, which are those of `Results.events`. It is safe to repeat.

    With no `detector` it uses the default one, and leaves the labels that any other has given.
    """

    filters: Mapping[str, Any]
    detector: str | None = None
    labelled: Counter[str] = field(default_factory=Counter)
    earlier: int = 0  # events that needed no new label
    unreadable: int = 0  # events that did, but whose footage is gone or cannot be read

    def __call__(self, session: Session) -> None:
        """Do it, in a session that holds the lease."""
        question, to_do = Results(session.out.url).ask(**self.filters), {}
        for camera in question.cameras:
            events = question.matching(camera)
            waiting = take(events, np.flatnonzero(self._is_waiting(camera, events)))
            self.earlier += len(events) - len(waiting)
            to_do[camera] = self._with_footage(camera, waiting)
        if count := sum(len(events) for days in to_do.values() for events in days.values()):
            cluster = session.cluster([session.out / METADATA], count > WORTH_PROCESSES)
            session.follow(cluster, partial(self._label_all, cluster, to_do), unit="events")
        for remark in self.remarks():
            session.watcher.note(remark)

    def remarks(self) -> list[str]:
        """What was done, in words."""
        counts = ", ".join(f"{self.labelled[label]:,} {label}" for label in LABELS if self.labelled[label])
        done = f"classified {_events(self.labelled.total())}: {counts}"
        remarks = [
            done if counts else "no events were classified" if self.unreadable else "no events to classify"
        ]
        if self.earlier:
            remarks[0] += f"; {self.earlier:,} had a label already"
        if self.unreadable:
            remarks.append(
                f"not classified: {_events(self.unreadable)} whose footage is gone or cannot be read"
            )
        return remarks

    def _is_waiting(self, camera: CameraResults, events: pa.Table) -> np.ndarray:
        stored = stored_labels(camera, events).to_pandas()
        waiting = stored["label"].isna()
        if self.detector:
            waiting |= stored["detector"] != self.detector
        lengths = column(events, "end") - column(events, "start")
        longer = lengths > stored["end"] - stored["start"] + SECOND  # so there may be better views of it now
        return (waiting | ((stored["label"] == UNKNOWN) & longer)).to_numpy()

    def _with_footage(self, camera: CameraResults, events: pa.Table) -> dict[str, pa.Table]:
        """The events by the day of their start, without those of which all files are known to be gone."""
        days = {}
        for day, own in by_day(camera, events).items():
            start, end = column(own, "start"), column(own, "end")
            timeline = camera.timeline(Period(int(start.min()), int(end.max())))
            there = [piece for n, piece in enumerate(timeline.pieces) if not timeline.recording(n).gone]
            begun = np.searchsorted([piece.start for piece in there], end)
            over = np.searchsorted([piece.end for piece in there], start, "right")
            days[day] = take(own, np.flatnonzero(begun > over))
            self.unreadable += len(own) - len(days[day])
        return days

    async def _label_all(
        self, cluster: Cluster, to_do: dict[CameraResults, dict[str, pa.Table]], progress: Progress
    ) -> None:
        name, writer = self.detector or DEFAULT, _Writer(cluster)
        for camera, days in to_do.items():
            progress.cameras.setdefault(camera.camera, CameraProgress()).to_do += sum(map(len, days.values()))
        total = sum(counts.to_do for counts in progress.cameras.values())
        size = min(BATCH_EVENTS, -(-total // cluster.cores))

        async def label(camera: CameraResults, day: str, events: pa.Table) -> None:
            async def attempt(tasks: TaskGroup) -> Any:
                return await tasks.call("classify", label_events, CameraAddress.of(camera), events, name)

            verdicts = await cluster.retry(camera.name, attempt)
            about = {"detector": name, "written": time.time_ns()}
            rows = [
                event | found._asdict() | about
                for event, found in zip(events.to_pylist(), verdicts, strict=True)
                if found
            ]
            await writer.add(LabelStore(camera.ledger), day, rows)
            self.labelled.update(row["label"] for row in rows)
            self.unreadable += len(events) - len(rows)
            progress.cameras[camera.camera].finish("", len(events))

        await _rolling(
            cluster,
            (
                # A copy, since a slice would take its whole table along to the worker.
                label(camera, day, take(events, np.arange(first, min(len(events), first + size))))
                for camera, days in to_do.items()
                for day, events in days.items()
                for first in range(0, len(events), size)
            ),
        )


def _events(count: int) -> str:
    return f"{count:,} event{'s' * (count != 1)}"


def by_day(camera: CameraResults, events: pa.Table) -> dict[str, pa.Table]:
    """Events by the UTC date of their start, under which their labels are stored."""
    if not camera.dated:
        return {UNDATED: events} if len(events) else {}
    days = column(events, "start") // DAY
    return {
        str(np.datetime64(day, "D")): take(events, np.flatnonzero(days == day))
        for day in np.unique(days).tolist()
    }


async def _rolling(cluster: Cluster, jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run the jobs in order, a few for each core at a time."""
    running: set[asyncio.Task[None]] = set()
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            running.add(group.create_task(job))
            while len(running) >= TASKS_PER_CORE * cluster.cores:
                _, running = await asyncio.wait(running, timeout=1, return_when=asyncio.FIRST_COMPLETED)


class _Writer:
    """The one writer of the days' files. Rows that arrive while it writes go together into the next write."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, asyncio.Lock()
        self._waiting: dict[tuple[LabelStore, str], list[dict[str, Any]]] = defaultdict(list)

    async def add(self, store: LabelStore, day: str, rows: list[dict[str, Any]]) -> None:
        self._waiting[store, day] += rows
        async with self._lock:
            if rows := self._waiting.pop((store, day), []):
                await self._cluster.retry("", lambda _: asyncio.to_thread(store.add, day, rows))
