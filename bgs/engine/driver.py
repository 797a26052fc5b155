"""A job from start to end. All that it knows is in OUT, so running it again is resuming it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bgs.engine.job import Job
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.moves import recognise
from bgs.engine.planning.resolve import ResolvedJob, resolve_job
from bgs.engine.progress import Watcher
from bgs.engine.session import Session, Stage
from bgs.errors import BgsError, UsageError, blaming
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.ledger import camera_records, fetch_all, finish_commit

if TYPE_CHECKING:
    from distributed import Client

    from bgs.engine.cluster.tasks import Cluster

# Bytes of footage: minutes of the smallest frames. Less is done before they are up, except on a first run.
WORTH_PROCESSES = 3 << 19


def execute(request: Job, client: Client | None, watcher: Watcher, then: Stage | None = None) -> ResolvedJob:
    """Bring OUT up to date with the source, and `then` run a further stage under the same lease."""
    job = resolve_job(request)
    for note in job.notes:
        watcher.note(note)
    session = Session(job.out, client, request.scheduler, request.cores, watcher)
    with blaming(job.out), session:
        stored, samples = job.in_doubt()
        names = (
            _call(_cluster(session, job), "recognise", recognise, stored, samples, request.source_fps)
            if samples
            else {}
        )
        job = job.recognised(names)
        cameras = [CameraJob(job, name) for name in job.cameras]
        if not (job.moved or any(camera.changed or camera.has_work or camera.is_empty for camera in cameras)):
            watcher.note("nothing new to do")
            if not then:
                return job
        with _undone_if_refused(job, cameras):
            if job.is_new:
                store_root.create(job.out, request.kind, **job.about)
            with session.lease():
                _announce(job, cameras)
                if any(camera.has_work for camera in cameras):
                    from bgs.engine.loop import Loop

                    cluster = _cluster(session, job)
                    session.follow(cluster, lambda progress: Loop(cameras, cluster, progress).run())
                for camera in cameras:
                    if camera.is_empty:
                        camera.ledger.remove()
                if then:
                    then(session)
    return job


def _cluster(session: Session, job: ResolvedJob) -> Cluster:
    from bgs.analysis.warm_up import is_compiled
    from bgs.engine.graphs import GRAPHS

    size = sum(listing.size for name in job.settings for listing in job.listed[name].days.values())
    apart = all(GRAPHS[settings.kind].processes for settings in job.settings.values())
    return session.cluster(job.places, apart and (size > WORTH_PROCESSES or not is_compiled()))


def _call(cluster: Cluster, verb: str, function: Callable[..., Any], *args: Any) -> Any:
    return cluster.run(cluster.retry("files", lambda tasks: tasks.call(verb, function, *args)))


def _announce(job: ResolvedJob, cameras: list[CameraJob]) -> None:
    if {record["folder"]: record for record in camera_records(job.out).values()} != job.stored:
        raise BgsError(f"another job has just changed {job.out}: run the command again")
    finish_commit(job.out)
    if job.moved:
        store_root.amend(job.out, job.moved)
    if any(camera.has_work for camera in cameras):
        store_root.upgrade(job.out)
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
