"""The tasks before and after a day's units: indexing, planning, and the stages of a finished day."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from distributed import Future

from bgs.engine.cluster.tasks import Cluster, TaskGroup
from bgs.engine.planning import inventory
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.moves import CameraDays, Draft, find_moves
from bgs.engine.planning.plan import DayPlan, plan_day
from bgs.engine.summary import close_day
from bgs.footage.recording import Recording
from bgs.location import Location
from bgs.store.records import DayRecord

MOST_INDEXERS = 16  # for a day of few files; a large cluster has other days to index
BATCH_FILES = 200
BATCH_BYTES = 1 << 30


def index_batches(
    tasks: TaskGroup, footage: Location, source_fps: float | None, listed: Sequence[Recording]
) -> list[Future]:
    """Tasks that index these files, in batches that are worth one."""
    most = min(BATCH_FILES, -(-len(listed) // min(tasks.cluster.cores, MOST_INDEXERS)))
    batches: list[list[Recording]] = []
    size = 0
    for recording in listed:
        if not batches or len(batches[-1]) >= most or size >= BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(recording)
        size += recording.size
    return [
        tasks.submit("index", inventory.index_files, footage, source_fps, b, urgent=True) for b in batches
    ]


async def _summarise(camera: CameraJob, day: str, plan: DayPlan, tasks: TaskGroup) -> DayRecord:
    analysis = camera.job.request.kind == "results"
    record = await tasks.call(
        "summarise",
        close_day,
        plan.layers,
        analysis,
        plan.checkpoints,
        plan.beyond_repair,
        plan.beyond_filling,
    )
    record["retry"] |= camera.about(day).get("retry", False)
    return record


# What is done, in order, once all of a day's segments are stored. Each stage gives what to add to the day's
# record, and must be safe to repeat. The day is complete when the last has ended.
FINISHED_DAY_STAGES: list[Callable[[CameraJob, str, DayPlan, TaskGroup], Awaitable[DayRecord]]] = [_summarise]


class Days:
    """Takes cameras' days from their listings to their plans, and from their last segments to complete."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._inventories: dict[tuple[CameraJob, str], asyncio.Future[None]] = {}
        self._latest: dict[CameraJob, asyncio.Future[None]] = {}

    async def reconcile(self, cameras: Sequence[CameraJob]) -> None:
        """Settle what has become of footage that has results, before any of it can be taken for new."""
        arrivals: dict[CameraJob, list[str]] = {camera: [] for camera in cameras}
        examined: set[tuple[CameraJob, str]] = set()

        async def examine(days: Iterable[tuple[CameraJob, str]]) -> None:
            async def one(camera: CameraJob, day: str) -> None:
                async with at_once:
                    if await self._update(camera, day, placing=False):
                        arrivals[camera].append(day)

            at_once = asyncio.Semaphore(2 * self._cluster.cores)
            async with asyncio.TaskGroup() as group:
                for camera, day in days:
                    if day in camera.stale and (camera, day) not in examined:
                        examined.add((camera, day))
                        group.create_task(one(camera, day))

        await examine((camera, day) for camera in cameras for day in camera.revised_days())
        # Planning a day gives times to its neighbours' files, which must first be searched for moves.
        if any(camera.about(day).get("gone") for camera in cameras for day in camera.days):
            await examine(
                (c, near) for c in cameras for day in filter(c.selects, c.days) for near in c.around(day)
            )
        while True:
            drafts = await self._find_moves(
                [camera.move_search(sorted(arrivals[camera])) for camera in cameras]
            )
            beside = ((c, near) for c in cameras for day in drafts[c.ledger.folder] for near in c.around(day))
            if not (unsearched := {c for c, day in beside if day in c.stale and (c, day) not in examined}):
                break
            await examine((camera, day) for camera in unsearched for day in camera.days)
        for camera in cameras:
            camera.begin_drafts(drafts[camera.ledger.folder])
            camera.stale.update(camera.drafts)
        for camera, day in sorted(examined, key=lambda pair: pair[1]):
            self._inventory(camera, day)
        await asyncio.gather(*self._latest.values())

    async def _find_moves(self, searches: Sequence[CameraDays]) -> dict[str, dict[str, Draft]]:
        """The drafts of each camera, by its folder."""
        drafts: dict[str, dict[str, Draft]] = {search.ledger.folder: {} for search in searches}
        if any(search.arrivals or search.overruns for search in searches):
            found = await self._cluster.retry(
                "files", lambda tasks: tasks.call("match", find_moves, searches)
            )
            for (folder, day), draft in found.items():
                drafts[folder][day] = draft
        return drafts

    def plan(self, camera: CameraJob, day: str) -> Awaitable[DayPlan]:
        """The day's plan, once its files and its neighbours' have times. Ask for days in order."""
        inventories = [self._inventory(camera, near) for near in camera.around(day) if near in camera.stale]

        async def planned() -> DayPlan:
            for taken in inventories:
                await asyncio.shield(taken)
            request = camera.request(day)
            plan = await self._cluster.retry(camera.name, lambda tasks: tasks.call("plan", plan_day, request))
            layers = {
                str(layer): camera.about(day).get("layers", {}).get(str(layer), {})
                for layer in range(1, len(plan.layers))
            }
            await self._record(camera, day, plan.record | {"layers": layers})
            return plan

        return planned()

    async def finish(self, camera: CameraJob, day: str, plan: DayPlan) -> None:
        """Run the stages of a day whose segments are all stored."""
        record: DayRecord = {}
        for stage in FINISHED_DAY_STAGES:
            record |= await self._cluster.retry(camera.name, partial(stage, camera, day, plan))
        await self._record(camera, day, record)

    def cancel(self) -> None:
        """Abandon the inventories that are under way."""
        for taken in self._inventories.values():
            if not taken.cancel() and not taken.cancelled():
                taken.exception()  # whoever awaited it has reported that

    def _inventory(self, camera: CameraJob, day: str) -> asyncio.Future[None]:
        """Days are indexed side by side, but placed in turn, as each must avoid the other's times."""

        async def take(before: asyncio.Future[None] | None) -> None:
            await self._update(camera, day, placing=True, after=before)
            if camera.has_results(day) or any(map(camera.has_results, camera.around(day))):
                await self._record(camera)

        if (camera, day) not in self._inventories:
            taken = asyncio.ensure_future(take(self._latest.get(camera)))
            self._inventories[camera, day] = self._latest[camera] = taken
        return self._inventories[camera, day]

    async def _update(
        self, camera: CameraJob, day: str, placing: bool, after: asyncio.Future[None] | None = None
    ) -> bool:
        """Whether some recordings are left without a time."""

        async def update(tasks: TaskGroup) -> inventory.Inventory:
            source, batches = camera.source, []
            listed = await asyncio.to_thread(source.listed, day) if day in source.days else []
            if len(listed) > 1 and not source.tiles:
                files, new = camera.files(day), [recording for recording in listed if not recording.images]
                if camera.has_results(day) or "gone" in camera.about(day):
                    new = [listed[n] for n in await tasks.call("compare", inventory.to_index, files, listed)]
                batches = index_batches(tasks, source.root, files.source_fps, new)
            if after:
                await asyncio.shield(after)
            return await tasks.call("arrange", inventory.update, camera.files(day), listed, placing, *batches)

        found = await self._cluster.retry(camera.name, update)
        camera.take_inventory(day, found, placing)
        return found.unplaced

    async def _record(
        self, camera: CameraJob, day: str | None = None, facts: DayRecord | None = None
    ) -> None:
        await self._cluster.retry(camera.name, lambda _: asyncio.to_thread(camera.update, day, facts))
