"""Classification as a stage of a job: which events need a label, and the tasks that give it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bgs.analysis.events import LABELS
from bgs.analysis.schemas import column, group_starts, take
from bgs.classification.detector import DEFAULT
from bgs.classification.labelling import CameraAddress, label_events
from bgs.classification.work import Writer, counted, rolling, with_footage
from bgs.engine.progress import CameraProgress, Progress
from bgs.engine.session import Session
from bgs.results.camera import CameraResults
from bgs.results.labels import UNKNOWN, stored_labels
from bgs.results.results import Results
from bgs.store.arrays import METADATA
from bgs.time import DAY, SECOND

if TYPE_CHECKING:
    from bgs.engine.cluster.tasks import Cluster, TaskGroup

BATCH_EVENTS = 8
WORTH_PROCESSES = 200  # events; each process takes some seconds to load the detector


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
        question, to_do = Results(session.out.url).ask(**self.filters), []
        for camera in question.cameras:
            events = question.matching(camera)
            waiting = take(events, np.flatnonzero(self._is_waiting(camera, events)))
            days = np.split(np.arange(len(waiting)), group_starts(column(waiting, "start") // DAY)[1:])
            own = [(camera, with_footage(camera, take(waiting, rows))) for rows in days]
            self.earlier += len(events) - len(waiting)
            self.unreadable += len(waiting) - sum(len(found) for _, found in own)
            to_do += own
        if count := sum(len(events) for _, events in to_do):
            cluster = session.cluster([session.out / METADATA], count > WORTH_PROCESSES)
            session.follow(cluster, partial(self._label_all, cluster, to_do, count), unit="events")
        for remark in self._remarks():
            session.watcher.note(remark)

    def _remarks(self) -> list[str]:
        counts = ", ".join(f"{self.labelled[label]:,} {label}" for label in LABELS if self.labelled[label])
        nothing = "no events were classified" if self.unreadable else "no events to classify"
        remarks = [f"classified {counted(self.labelled.total())}: {counts}" if counts else nothing]
        if self.earlier:
            remarks[0] += f"; {self.earlier:,} had a label already"
        if self.unreadable:
            remarks.append(
                f"not classified: {counted(self.unreadable)} whose footage is gone or cannot be read"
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

    async def _label_all(
        self, cluster: Cluster, to_do: list[tuple[CameraResults, pa.Table]], count: int, progress: Progress
    ) -> None:
        name, writer = self.detector or DEFAULT, Writer(cluster)
        for camera, events in to_do:
            progress.cameras.setdefault(camera.camera, CameraProgress()).to_do += len(events)
        size = min(BATCH_EVENTS, -(-count // cluster.cores))

        async def label(camera: CameraResults, events: pa.Table) -> None:
            async def attempt(tasks: TaskGroup) -> list[Any]:
                address = CameraAddress.of(camera)
                return await tasks.gather([tasks.submit("classify", label_events, address, events, name)])

            [verdicts] = await cluster.retry(camera.name, attempt)
            await writer.add_labels(camera, events, verdicts, name)
            self.labelled.update(found.label for found in verdicts if found)
            self.unreadable += verdicts.count(None)
            progress.cameras[camera.camera].finish("", len(events))

        # Copies, since a slice would take its whole table along to the worker.
        batches = (
            label(camera, take(events, np.arange(len(events))[first : first + size]))
            for camera, events in to_do
            for first in range(0, len(events), size)
        )
        await rolling(cluster, batches)
