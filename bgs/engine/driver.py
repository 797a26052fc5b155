"""A job from start to end. All that it knows is in OUT, so running it again is resuming it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from bgs.engine.cluster.failures import is_transient
from bgs.engine.job import Job
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.moves import recognise
from bgs.engine.planning.resolve import ResolvedJob, resolve_job
from bgs.engine.progress import Progress, Watcher
from bgs.errors import BgsError, UsageError, blaming
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.lease import HEARTBEAT_S, Cancelled, Lease
from bgs.store.ledger import camera_records, fetch_all, finish_commit

if TYPE_CHECKING:
    from distributed import Client

    from bgs.engine.cluster.tasks import Cluster

WORTH_PROCESSES = 4 << 20  # bytes of footage; less is done before they are up


def execute(request: Job, client: Client | None, watcher: Watcher) -> ResolvedJob:
    """Bring OUT up to date with the source."""
    job = resolve_job(request)
    for note in job.notes:
        watcher.note(note)
    with blaming(job.out), ExitStack() as stack:
        cluster = cache(lambda: stack.enter_context(_connect(job, client, watcher)))
        stored, samples = job.in_doubt()
        names = (
            _call(cluster(), "recognise", recognise, stored, samples, request.source_fps) if samples else {}
        )
        job = job.recognised(names)
        cameras = [CameraJob(job, name) for name in job.cameras]
        if not (job.moved or any(camera.changed or camera.has_work or camera.is_empty for camera in cameras)):
            watcher.note("nothing new to do")
            return job
        with _undone_if_refused(job, cameras):
            if job.is_new:
                store_root.create(job.out, request.kind, **job.about)
            with Heartbeat(job, watcher) as heartbeat:
                _announce(job, cameras)
                if any(camera.has_work for camera in cameras):
                    heartbeat.follow(cluster(), cameras)
                for camera in cameras:
                    if camera.is_empty:
                        camera.ledger.remove()
    return job


def _connect(job: ResolvedJob, client: Client | None, watcher: Watcher) -> Any:
    # Imported here, so that a run with nothing new costs only the listing.
    from bgs.engine.cluster.connection import connect
    from bgs.engine.graphs import GRAPHS

    size = sum(listing.size for name in job.settings for listing in job.listed[name].days.values())
    apart = size > WORTH_PROCESSES and all(
        GRAPHS[settings.kind].processes for settings in job.settings.values()
    )
    cores = job.request.cores
    return connect(
        client, job.request.scheduler, cores, job.places, processes=cores if apart else 1, watcher=watcher
    )


def _call(cluster: Cluster, verb: str, function: Callable[..., Any], *args: Any) -> Any:
    return cluster.run(cluster.retry("files", lambda tasks: tasks.call(verb, function, *args)))


def _announce(job: ResolvedJob, cameras: list[CameraJob]) -> None:
    if {record["folder"]: record for record in camera_records(job.out).values()} != job.stored:
        raise BgsError(f"another job has just changed {job.out}: run the command again")
    finish_commit(job.out)
    if job.moved:
        store_root.amend(job.out, job.moved)
    fetch_all(job.out, CameraJob.announce, [camera for camera in cameras if camera.changed])


@contextmanager
def _undone_if_refused(job: ResolvedJob, cameras: list[CameraJob]) -> Iterator[None]:
    """Some settings prove unfit only once frames are indexed. The user must then be free to change them."""
    try:
        yield
    except UsageError:
        if job.is_new and not any(c.ledger.day(day).finished_ids() for c in cameras for day in c.days):
            for name in sorted(job.out.children(), key=METADATA.__eq__):
                (job.out / name).remove()
        raise


class Heartbeat:
    """Holds the lease on OUT, publishes progress there and to the watcher, and hears of cancellation."""

    def __init__(self, job: ResolvedJob, watcher: Watcher) -> None:
        self._job, self._watcher = job, watcher
        self._cluster: Cluster | None = None
        self._progress = Progress({})
        self._latest = self._progress.snapshot() | {"state": "running"}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="bgs-heartbeat", daemon=True)

    def __enter__(self) -> Heartbeat:
        self._lease = Lease(self._job.out)
        self._thread.start()
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self._stop.set()
        self._thread.join()
        self._lease.release(self._latest | _ending(failure))

    def follow(self, cluster: Cluster, cameras: list[CameraJob]) -> None:
        """Do the cameras' work, reporting as it goes."""
        from bgs.engine.loop import Loop

        def report() -> None:
            snapshot = self._progress.snapshot(cluster.trouble, waiting=not cluster.workers)
            self._latest = snapshot | {"state": "running"}
            self._watcher.update(self._latest)

        self._watcher.connected(cluster.client, self._job.out.url)
        self._cluster, self._progress.started, failure = cluster, time.monotonic(), None
        try:
            cluster.run(Loop(cameras, cluster, self._progress).run(), report)
        except BaseException as error:
            failure = error
            raise
        finally:
            self._latest = self._progress.snapshot(ended=True) | {"state": "running"}
            self._watcher.update(self._latest | _ending(failure))
            for message in sorted({m for camera in self._progress.cameras.values() for m in camera.warnings}):
                self._watcher.note(message)

    def _renew(self) -> None:
        while not self._stop.wait(HEARTBEAT_S):
            try:
                self._lease.renew(self._latest)
            except Exception as error:
                if self._cluster and not is_transient(error):
                    self._cluster.fail(error)


def _ending(failure: BaseException | None) -> dict[str, str]:
    if failure is None:
        return {"state": "done"}
    if isinstance(failure, Cancelled | KeyboardInterrupt):
        return {"state": "cancelled"}
    return {"state": "failed", "trouble": str(failure) or type(failure).__name__}
