"""Feeding the cluster: a thread for each camera plans its days, and a thread for each unit runs it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bgs.engine.admission import MOST_UNITS, Admission, Demand
from bgs.engine.batch import require_memory, run_batch
from bgs.engine.camera import CameraJob
from bgs.engine.crew import Cluster, Crew
from bgs.engine.online import STEPS_IN_FLIGHT, run_online
from bgs.engine.plan import DayPlan
from bgs.engine.progress import Progress
from bgs.engine.settings import Settings
from bgs.engine.summary import close_day
from bgs.engine.survey import Survey
from bgs.engine.tiling import run_ingest
from bgs.engine.unit import Unit
from bgs.engine.windowed import run_window
from bgs.methods.bands import step_frames
from bgs.methods.base import BatchMethod, OnlineMethod, WindowMethod
from bgs.methods.training import TILE_SHAPE, check_model
from bgs.store.root import folder_name
from bgs.store.segment import Segment

CAMERAS_AT_ONCE = 32  # or one for each core; each holds a day's index, some 30 MB
Runner = Callable[[Unit, Crew], None]


def route(settings: Settings, segment: Segment) -> tuple[Runner, Demand]:
    """How a unit with segments like this one runs, and what it needs."""
    method, pixels = settings.method, segment.shape[0] * segment.shape[1]
    own = pixels * method.bytes_per_pixel(segment.channels) if method else 0
    if isinstance(method, OnlineMethod):
        buffered = min(segment.frames, step_frames(segment.shape)) * pixels * (3 * STEPS_IN_FLIGHT + 3)
        return run_online, Demand(own + buffered, 8)
    if isinstance(method, WindowMethod):
        return run_window, Demand(own, 2)
    if isinstance(method, BatchMethod):
        return run_batch, Demand(own, 1)
    return run_ingest, Demand(64 * pixels, 2)


class Dispatcher:
    def __init__(
        self, survey: Survey, cameras: Sequence[CameraJob], cluster: Cluster, progress: Progress
    ) -> None:
        self.survey, self.cluster, self.progress = survey, cluster, progress
        self.queue = deque((camera, camera.days_to_do(survey.periods[camera.name])) for camera in cameras)
        self.admission = Admission(cluster)
        self.units = ThreadPoolExecutor(2 * MOST_UNITS, "bgs-unit")
        self.days_left = sum(len(days) for _, days in self.queue)
        self._lock = threading.Lock()

    def run(self) -> None:
        threads = min(len(self.queue), MOST_UNITS, max(CAMERAS_AT_ONCE, self.cluster.cores))
        planners = ThreadPoolExecutor(threads, "bgs-camera")
        try:
            for _ in range(threads):
                planners.submit(self._guarded, self._feed)
            planners.shutdown()
            self.units.shutdown()
        except BaseException as error:  # Ctrl-C
            self.cluster.fail(error)
            planners.shutdown(cancel_futures=True)
            self.units.shutdown()
        if self.cluster.failure:
            raise self.cluster.failure

    def _guarded(self, action: Callable[..., None], *args: Any) -> None:
        try:
            action(*args)
        except BaseException as error:
            self.cluster.fail(error)

    def _attempt(self, camera: CameraJob, action: Callable[[Crew], Any]) -> Any:
        def once() -> Any:
            with self.cluster.crew(folder_name(camera.name).partition(".")[0]) as crew:
                return action(crew)

        return self.cluster.persist(once)

    def _feed(self) -> None:
        """Cameras take turns, a day at a time. Each is with one thread or in the queue, never both."""
        while True:
            try:
                camera, days = self.queue.popleft()
            except IndexError:
                return
            self._feed_day(camera, days[0])
            if days[1:]:
                self.queue.append((camera, days[1:]))

    def _feed_day(self, camera: CameraJob, day: str) -> None:
        period, progress = self.survey.periods[camera.name], self.progress.cameras[camera.name]
        plan: DayPlan = self._attempt(camera, lambda crew: camera.plan(day, crew))
        self.cluster.persist(self._refuse_misfits, plan)
        self.cluster.persist(camera.publish, day, plan)
        work = [(chain, spans) for chain in plan.chains if (spans := plan.to_do(chain, period))]
        about = camera.record["days"][day]
        progress.planned(
            about["listing"]["size"],
            about["frames"],
            sum(s.segment.frames for _, spans in work for s in spans),
        )
        left = [len(work)]

        def run(unit: Unit, runner: Runner, demand: Demand) -> None:
            try:
                self._attempt(camera, lambda crew: runner(unit, crew))
            finally:
                self.admission.leave(demand)
            with self._lock:
                left[0] -= 1
                last = not left[0]
            if last:
                self._close(camera, day, plan)

        for chain, _ in work:
            runner, demand = route(plan.settings, chain.spans[0].segment)
            self.admission.enter(demand)
            # Where there is work enough for every core, splitting frames would only move pixels about.
            cores = -(-self.cluster.cores // (self.days_left + len(work) - 1))
            unit = Unit(plan, chain, period, progress, self.survey.job.tile_rows, cores)
            self.units.submit(self._guarded, run, unit, runner, demand)
        if not work:
            self._close(camera, day, plan)

    def _refuse_misfits(self, plan: DayPlan) -> None:
        settings = plan.settings
        if settings.method is None or settings.name is None:
            return
        model = settings.model.read(TILE_SHAPE) if settings.model else None
        for segment in {
            (span.segment.shape, span.segment.space): span.segment for span in plan.spans
        }.values():
            check_model(settings.name, settings.method, model, segment.shape, segment.space)
            remedy = (
                "lower --set window= or --height"
                if isinstance(settings.method, BatchMethod)
                else "lower --height"
            )
            what = f"{settings.name} on frames of {segment.shape[1]}x{segment.shape[0]}"
            require_memory(self.cluster, route(settings, segment)[1].memory, what, remedy)

    def _close(self, camera: CameraJob, day: str, plan: DayPlan) -> None:
        if len(plan.finished) == len(plan.spans):
            arguments = plan.ledger, plan.before, plan.settings.method is not None, plan.growing
            (about,) = self._attempt(
                camera, lambda crew: crew.results([crew.submit("summarise", close_day, *arguments)])
            )
            self.cluster.persist(lambda: camera.update(day, complete=True, **about))
            self.progress.cameras[camera.name].unreadable += about["unreadable"]
        with self._lock:
            self.days_left -= 1
