"""Running each method on the same tiles and the same cluster. Neither is made unless there is work."""

from __future__ import annotations

import time
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bgs.analysis.metrics import Roc
from bgs.engine.driver import execute
from bgs.engine.job import Job
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.resolve import ResolvedJob, resolve_job
from bgs.engine.planning.source import fingerprint
from bgs.engine.progress import Watcher, Watchers
from bgs.evaluation.compare.warm_up import warm_up
from bgs.evaluation.compare.workspace import Timing, Workspace
from bgs.evaluation.evaluate import score
from bgs.footage.truth import Truth
from bgs.location import Location
from bgs.methods.base import Save
from bgs.results.results import Results
from bgs.store import root as store_root

if TYPE_CHECKING:
    from distributed import Client

_DECODING = ("source", "height", "fps", "layout", "timezone", "source_fps", "camera")


class Stopwatch(Watcher):
    """Adds each run's frames and time to the method's timing, also when the run is interrupted."""

    def __init__(self, workspace: Workspace, folder: str) -> None:
        self._workspace, self._folder = workspace, folder

    def connected(self, client: Any, out: str | None) -> None:
        self._started = time.perf_counter()

    def update(self, progress: dict[str, Any]) -> None:
        if progress["state"] in ("done", "cancelled"):
            seconds, before = time.perf_counter() - self._started, self._workspace.timing(self._folder)
            total = Timing(before.frames + progress["computed"], before.seconds + seconds)
            self._workspace.set_timing(self._folder, total)


class Bench:
    """Runs a comparison's methods, one after another."""

    def __init__(
        self, workspace: Workspace, job: Job, client: Client | None, watcher: Watcher, stack: ExitStack
    ) -> None:
        """`job` is any of the comparison's: they differ only in the method."""
        self._workspace, self._job, self._watcher = workspace, job, watcher
        self._given, self._stack = client, stack

    @cached_property
    def client(self) -> Client:
        """The client that was given, or else one that lasts until the comparison ends."""
        from bgs.engine.cluster.connection import dial
        from bgs.engine.cluster.embedded import embedded

        job = self._job
        return self._given or self._stack.enter_context(
            dial(job.scheduler) if job.scheduler else embedded(job.cores)
        )

    @cached_property
    def tiles(self) -> str:
        """The URL of the footage as a tile store, decoded now unless the source is one."""
        if store_root.describe(Location.parse(self._job.source)):
            return self._job.source
        self._watcher.note("decoding")
        decoding = {name: getattr(self._job, name) for name in _DECODING}
        job = Job(kind="tiles", out=(self._workspace.scratch / "tiles").url, **decoding)
        return execute(job, self.client, self._watcher).out.url

    def run(self, label: str, resolved: ResolvedJob) -> Results:
        """Bring a method's store up to date. `resolved` is its job on the user's source."""
        if resolved.is_new:
            self._workspace.set_timing(resolved.out.name, Timing())
        if any(CameraJob(resolved, name).days_to_do() for name in resolved.settings):
            job = resolved.request.model_copy(update={"source": self.tiles})
            self._watcher.note(f"running {label}")
            warm_up(self.client, resolve_job(job))
            execute(
                job, self.client, Watchers([Stopwatch(self._workspace, resolved.out.name), self._watcher])
            )
        store_root.amend(resolved.out, {"source": resolved.about["source"]})  # the tiles will be gone
        return Results(resolved.out.url)

    def curve(self, label: str, job: Job, results: Results, camera: str, truth: Truth) -> Roc | None:
        """From a second, untimed run. Scores are 4 bytes a pixel: slow to write, and too large to keep."""
        stored = results.camera(camera)
        segments = [segment.id for segment in stored.segments()]
        labels = truth.files, sorted(truth.folder.walk()), truth.region and truth.region.entry()
        key = fingerprint(camera, stored.record["settings"], results.about["versions"], segments, labels)
        if not self._workspace.has_curve(key):
            scores = self._workspace.scratch / f"scores-{key}"
            changes = {"source": self.tiles, "out": scores.url, "save": Save(score=True), "camera": (camera,)}
            self._watcher.note(f"tracing the ROC curve of {label} on {camera}")
            execute(job.model_copy(update=changes), self.client, Watcher())
            self._workspace.set_curve(key, score(Results(scores.url).camera(camera), truth).roc)
            scores.remove()
        return self._workspace.curve(key)
