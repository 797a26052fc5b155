"""`--split` as a stage of a job: which events are looked at together, and the tasks of each such group."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.events import EventQuery
from bgs.analysis.linking import MAX_GAP
from bgs.analysis.schemas import TRACKS, column, column_offsets, concatenate, take
from bgs.classification.crowds import PROBE_EVERY, look
from bgs.classification.labelling import CameraAddress
from bgs.classification.splitting import split_group
from bgs.classification.verdict import Verdict
from bgs.classification.work import Writer, counted, rolling, with_footage
from bgs.engine.progress import CameraProgress, Progress
from bgs.engine.session import Session
from bgs.results.camera import CameraResults
from bgs.results.labels import ANIMAL, PERSON, VEHICLE
from bgs.results.results import Results
from bgs.store.arrays import METADATA
from bgs.store.splits import SplitStore
from bgs.time import SECOND, Period

if TYPE_CHECKING:
    from bgs.engine.cluster.tasks import Cluster, TaskGroup

LONGEST_GROUP = 300 * SECOND  # from the start of its first event to that of its last
TASK_TIME = 5 * PROBE_EVERY
NAMED = EventQuery(min_area=0, min_duration=0, labels=(PERSON, VEHICLE, ANIMAL))


class PlannedGroup(NamedTuple):
    """Rows of a day's `events` that follow each other with no pause."""

    events: pa.Table
    labels: list[Verdict]
    beside: pa.Table  # the `pieces` of the other labelled events of that time


@dataclass
class Splitting:
    """Splits the groups that hold a labelled event that matches `filters`. It is safe to repeat."""

    filters: Mapping[str, Any]
    detector: str
    replaced: int = 0
    members: int = 0
    unreadable: int = 0  # events whose footage is gone or cannot be read

    def __call__(self, session: Session) -> None:
        """Do it, in a session that holds the lease."""
        question, to_do = Results(session.out.url).ask(**self.filters), []
        for camera, period in question.cameras.items():
            chosen = column(question.matching(camera), "pieces")
            for day in camera.days(period, margin=1):
                if count := sum(len(group.events) for group in _planned(camera, day, chosen)):
                    to_do.append((camera, day, chosen, count))
        if to_do:
            cluster = session.cluster([session.out / METADATA], True)
            session.follow(cluster, partial(self._split_all, cluster, to_do), unit="events")
        done = f"split {counted(self.replaced)} of crowded stretches into {counted(self.members, 'track')}"
        session.watcher.note(done if self.replaced else "no events to split")
        if self.unreadable:
            session.watcher.note(
                f"not split: {counted(self.unreadable)} whose footage is gone or cannot be read"
            )

    async def _split_all(
        self, cluster: Cluster, to_do: list[tuple[CameraResults, str, np.ndarray, int]], progress: Progress
    ) -> None:
        writer = Writer(cluster)
        for camera, _, _, count in to_do:
            progress.cameras.setdefault(camera.camera, CameraProgress()).to_do += count

        async def split(camera: CameraResults, store: SplitStore, group: PlannedGroup) -> None:
            [found] = await cluster.retry(camera.name, partial(self._graph, CameraAddress.of(camera), group))
            if found:
                rows, verdicts = found
                await writer.add_labels(camera, rows.members, verdicts, self.detector)
                await writer.add([rows], SplitStore.update, store)
                self.replaced += len(rows.groups.filter(rows.groups["replaced"]))
                self.members += len(rows.members)
            self.unreadable += 0 if found else len(group.events)
            progress.cameras[camera.camera].finish("", len(group.events))

        def prepared(
            camera: CameraResults, day: str, chosen: np.ndarray, store: SplitStore
        ) -> list[PlannedGroup]:
            holding = camera.splits.holding(day, camera.table(day, "events"))
            store.update([], set(store.groups()["group"].to_pylist()) - set(holding["group"].to_pylist()))
            groups = list(_planned(camera, day, chosen))
            gone = [len(with_footage(camera, group.events)) < len(group.events) for group in groups]
            lost = sum(len(group.events) for group, missing in zip(groups, gone, strict=True) if missing)
            self.unreadable += lost
            progress.cameras[camera.camera].to_do -= lost
            return [group for group, missing in zip(groups, gone, strict=True) if not missing]

        # A day is planned again in its turn, since a month of groups would not fit in memory.
        for camera, day, chosen, _ in to_do:
            store = SplitStore.of(camera.ledger, day, camera.layer)
            groups = await asyncio.to_thread(prepared, camera, day, chosen, store)
            await rolling(cluster, (split(camera, store, group) for group in groups))

    async def _graph(self, address: CameraAddress, group: PlannedGroup, tasks: TaskGroup) -> list[Any]:
        in_view = pa.concat_tables([group.events.select(["pieces"]), group.beside])
        first, stop = int(column(group.events, "start").min()), int(column(group.events, "end").max())
        periods = (
            Period(start, start + TASK_TIME) for start in range(first - first % TASK_TIME, stop, TASK_TIME)
        )
        looks = [
            tasks.submit("look", look, address, in_view, len(group.events), period, self.detector)
            for period in periods
        ]
        return await tasks.gather(
            [tasks.submit("chain", split_group, address, group.events, group.labels, *looks)]
        )


def _planned(camera: CameraResults, day: str, chosen: np.ndarray) -> Iterator[PlannedGroup]:
    """The day's groups that have not been looked at, and hold any of the `chosen` pieces."""
    own = concatenate(TRACKS, [camera.table(day, "events")])
    if not len(own):
        return
    rows = camera.splits.events(day, own)
    start, end, identity = (column(rows, name) for name in ("start", "end", "identity"))
    pieces = column(rows, "pieces")[column_offsets(rows, "pieces")[:-1]]
    # A row is only the day's part of an event, so its label is found by a piece.
    events = camera.events(NAMED, Period(int(start.min()), int(end.max())))
    verdicts = [Verdict(**found) for found in camera.labels(events).to_pylist()]
    owners = np.repeat(np.arange(len(events)), np.diff(column_offsets(events, "pieces")))
    labels = {piece: verdicts[owner] for piece, owner in zip(column(events, "pieces"), owners, strict=True)}
    named = np.array([piece in labels for piece in pieces], bool)
    done = column(camera.splits.holding(day, own), "identity")
    waiting = np.flatnonzero(named & np.isin(identity, column(own, "identity")) & ~np.isin(identity, done))
    wanted = np.isin(pieces, chosen)
    for group in _runs(waiting, start, end):
        if wanted[group].any():
            beside = named & (start < end[group].max()) & (end > start[group].min())
            beside[group] = False
            others = take(rows.select(["pieces"]), np.flatnonzero(beside))
            yield PlannedGroup(
                take(rows, np.array(group)), [labels[piece] for piece in pieces[group]], others
            )


def _runs(rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> Iterator[list[int]]:
    """The rows, which are in order of start, cut at each pause and where a group would grow too long."""
    group: list[int] = []
    reached = 0
    for row in rows.tolist():
        if group and (start[row] > reached + MAX_GAP or start[row] > start[group[0]] + LONGEST_GROUP):
            yield group
            group = []
        reached = max(reached, end[row]) if group else end[row]
        group.append(row)
    if group:
        yield group
