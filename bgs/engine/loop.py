"""The rolling loop: days are planned a little ahead, and units are submitted as earlier ones finish."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

from bgs.engine.cluster.tasks import Cluster, TaskGroup
from bgs.engine.graphs import GRAPHS
from bgs.engine.graphs.batch import require_memory
from bgs.engine.graphs.days import Days
from bgs.engine.graphs.segments import copy_segment, open_segment
from bgs.engine.graphs.unit import Run, inputs
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.plan import DayPlan
from bgs.engine.planning.work import PlannedSegment, Unit
from bgs.engine.progress import CameraProgress, Progress
from bgs.engine.settings import CameraSettings
from bgs.store.ledger import commit
from bgs.time import SECOND

UNIT_BYTES, UNIT_TIME = (
    32 << 20,
    120 * SECOND,
)  # of footage, to guess how many units a day holds before it is planned
UNITS_AHEAD = 4  # for each core
PINNED_BYTES_PER_CORE = 600 << 20


class Loop:
    """Keeps a few units for each core on the cluster. Where they run, and in what order, is Dask's affair."""

    def __init__(self, cameras: Sequence[CameraJob], cluster: Cluster, progress: Progress) -> None:
        self._cameras, self._cluster, self._progress = cameras, cluster, progress
        self._days = Days(cluster)
        self._load = 0.0  # of the units under way, in cores
        self._running = 0
        self._lightened = asyncio.Event()

    async def run(self) -> None:
        """Bring the cameras up to date."""
        try:
            await self._days.reconcile(self._cameras)
            if moving := [camera for camera in self._cameras if camera.drafts]:
                await self._roll(lambda camera: sorted(camera.drafts))
                records = [camera.with_drafts() for camera in moving]
                await self._cluster.retry("", lambda _: asyncio.to_thread(commit, moving[0].job.out, records))
                for camera in moving:
                    camera.committed()
            await self._roll(CameraJob.days_to_do)
        finally:
            self._days.cancel()

    async def _roll(self, days_of: Callable[[CameraJob], list[str]]) -> None:
        """Cameras take turns, a day at a time."""
        turns = zip_longest(*([(camera, day) for day in days_of(camera)] for camera in self._cameras))
        days = deque(pair for turn in turns for pair in turn if pair)
        for camera in self._cameras:
            self._count(camera, days_of(camera))
        plans: deque[tuple[CameraJob, str, asyncio.Task[DayPlan]]] = deque()
        ahead, later = 0, sum(_waiting_units(*pair) for pair in days)
        async with asyncio.TaskGroup() as group:
            while days or plans:
                while days and (len(plans) < 2 or ahead < UNITS_AHEAD * self._cluster.cores):
                    camera, day = days.popleft()
                    plans.append((camera, day, group.create_task(self._plan(camera, day))))
                    ahead += _guessed_units(camera, day)
                camera, day, planning = plans.popleft()
                ahead -= _guessed_units(camera, day)
                later -= _waiting_units(camera, day)
                plan, units = await planning, []
                queue, plan.units = deque(plan.units), []
                while queue:
                    load = await self._room_for(queue[0])
                    waiting = len(queue) + later
                    unit = _next_unit(queue, waiting // self._cluster.cores)
                    units.append(group.create_task(self._run(camera, unit, load, waiting)))
                if plan.whole:
                    group.create_task(self._finish(camera, day, plan, units))

    def _count(self, camera: CameraJob, days: list[str]) -> None:
        """Set the camera's progress to what is known before these days are planned."""
        done = [day for day in filter(camera.selects, camera.days) if camera.about(day)["complete"]]
        if days or done:
            progress = self._progress.cameras.setdefault(camera.name, CameraProgress())
            progress.unplanned_bytes = sum(camera.about(day)["listing"]["size"] for day in days)
            progress.earlier = max(
                0, sum(camera.about(day).get("frames", 0) for day in done) - progress.computed
            )
            progress.unreadable |= {day: camera.unreadable(day) for day in done}

    async def _plan(self, camera: CameraJob, day: str) -> DayPlan:
        plan = await self._days.plan(camera, day)
        progress, size = self._progress.cameras[camera.name], camera.about(day)["listing"]["size"]
        to_do = sum(p.segment.frames for unit in plan.units for p in unit.segments if p.wanted)
        progress.unplanned_bytes -= size
        progress.planned_bytes += size
        progress.planned_frames += plan.record["frames"]
        progress.to_do += to_do
        progress.earlier += plan.frames - to_do
        progress.unreadable[day] = plan.unreadable
        return plan

    async def _room_for(self, unit: Unit) -> float:
        """Wait until the cluster has room for the unit, and give how many cores' worth it takes."""
        cluster, graph = self._cluster, GRAPHS[unit.settings.kind]
        if not cluster.workers:
            await cluster.retry("", TaskGroup.await_workers)
        height, width = unit.segments[0].segment.shape
        needed, what = graph.memory(unit), f"{unit.settings.name or 'decoding'} on frames of {width}x{height}"
        if cluster.workers and unit.settings.method:
            require_memory(cluster, needed, what, graph.remedy)
        per_core = max(1, cluster.memory // cluster.cores)
        per_core = min(per_core, PINNED_BYTES_PER_CORE) if graph.pinned else per_core
        load = max(1 / graph.per_core, needed / per_core * (graph.pinned or needed > per_core))
        while self._running and self._load + load > cluster.cores + 1e-6:
            self._lightened.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # the cluster may grow
                    await self._lightened.wait()
        self._load += load
        self._running += 1
        return load

    async def _run(self, camera: CameraJob, unit: Unit, load: float, waiting: int) -> None:
        to_do = [planned for planned in unit.segments if planned.wanted]
        progress, tile_rows = self._progress.cameras[camera.name], camera.job.request.tile_rows
        run = Run(unit, progress, to_do, waiting, self._running - 1, tile_rows)
        copying = unit.settings.method and all(planned.copied for planned in to_do)

        async def attempt(tasks: TaskGroup) -> None:
            if to_do:
                await (_copy if copying else GRAPHS[unit.settings.kind].run)(run, tasks)

        await self._cluster.retry(camera.name, attempt)
        self._load -= load
        self._running -= 1
        self._lightened.set()

    async def _finish(
        self, camera: CameraJob, day: str, plan: DayPlan, units: list[asyncio.Task[None]]
    ) -> None:
        while units:
            await units.pop()
        await self._days.finish(camera, day, plan)
        self._progress.cameras[camera.name].unreadable[day] = camera.unreadable(day)


def _next_unit(queue: deque[Unit], most: int) -> Unit:
    """The first unit, joined by up to `most` - 1 of the next where that saves requests to S3."""
    unit = queue.popleft()
    frames = unit.segments[0].context
    if frames.footage.remote and frames.tiles is None:
        for _ in range(min(most - 1, GRAPHS[unit.settings.kind].remote_batch - 1, len(queue))):
            unit = replace(unit, segments=[*unit.segments, *queue.popleft().segments])
    return unit


def _guessed_units(camera: CameraJob, day: str) -> int:
    listing = camera.about(day)["listing"]
    by_time = min(listing["files"], (listing["stop"] - listing["start"]) // UNIT_TIME)
    return 1 + max(by_time, listing["size"] // UNIT_BYTES)


def _waiting_units(camera: CameraJob, day: str) -> int:
    return 1 if GRAPHS[camera.job.settings_of(camera.name).kind].chained else _guessed_units(camera, day)


def _copy_planned(planned: PlannedSegment, settings: CameraSettings) -> None:
    copy_segment(open_segment(planned, settings).sink)


async def _copy(run: Run, tasks: TaskGroup) -> None:
    """The graph of a unit whose footage is all gone."""
    for planned in list(run.to_do):
        await tasks.wait(
            tasks.submit("copy", _copy_planned, planned, run.unit.settings, inputs=inputs(planned.segment))
        )
        run.finished(planned)
