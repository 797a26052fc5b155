"""A job from start to end. All that it knows is in OUT, so running it again is resuming it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bgs.engine.camera import CameraJob
from bgs.engine.job import Job
from bgs.engine.progress import CameraProgress, Progress, Watcher
from bgs.engine.survey import Survey, survey
from bgs.engine.tasks import is_passing
from bgs.errors import BgsError, UsageError, blaming
from bgs.methods.base import WindowMethod
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.lease import HEARTBEAT_S, Cancelled, Lease
from bgs.store.ledger import CameraLedger, camera_records, fetch_all

if TYPE_CHECKING:
    from distributed import Client

    from bgs.engine.crew import Cluster

UPDATE_S = 0.25
WORTH_PROCESSES = 4 << 20  # bytes of footage; less is done before they are up


def execute(job: Job, client: Client | None, watcher: Watcher) -> Survey:
    """Bring OUT up to date with the source."""
    found = survey(job)
    for note in found.notes:
        watcher.note(note)
    cameras = [CameraJob(found, name) for name in found.cameras]
    selected = [camera for camera in cameras if camera.name in found.settings]
    busy = [camera for camera in selected if camera.days_to_do(found.periods[camera.name])]
    phantoms = [
        name for name, record in found.records.items() if name not in found.cameras and _never_read(record)
    ]
    if not (busy or phantoms or found.moved or any(camera.changed for camera in cameras)):
        watcher.note("nothing new to do")
        return found
    with blaming(found.out), _undone_if_refused(found):
        if found.is_new:
            store_root.create(found.out, job.kind, **found.about)
        with Heartbeat(found, busy, watcher).beating() as heartbeat:
            if camera_records(found.out) != found.records:
                raise BgsError(f"another job has just changed {found.out}: run the command again")
            if found.moved:
                store_root.amend(found.out, found.moved)
            fetch_all(found.out, CameraJob.announce, [camera for camera in cameras if camera.changed])
            for name in phantoms:
                CameraLedger(found.out, name).remove()
            if busy:
                _work(found, busy, client, heartbeat)
    return found


@contextmanager
def _undone_if_refused(found: Survey) -> Iterator[None]:
    """Some settings prove unfit only once frames are indexed. The user must then be free to change them."""
    try:
        yield
    except UsageError:
        days = (
            CameraLedger(found.out, name).day(day)
            for name, camera in found.cameras.items()
            for day in camera.days
        )
        if found.is_new and not any(day.finished_ids() for day in days):
            for name in sorted(found.out.children(), key=METADATA.__eq__):
                (found.out / name).remove()
        raise


def _never_read(record: dict[str, Any]) -> bool:
    """Such a camera, a folder that could not be listed for one, leaves nothing to keep when it goes."""
    return all(day["complete"] and not day["frames"] for day in record["days"].values())


def _work(found: Survey, cameras: list[CameraJob], client: Client | None, heartbeat: Heartbeat) -> None:
    # Imported here, so that a run with nothing new costs only the listing.
    from bgs.engine.cluster.connection import connect
    from bgs.engine.dispatch import Dispatcher

    job = found.job
    # Window methods pass little between tasks, and their threads would queue for the interpreter lock.
    windowed = all(isinstance(camera.settings.method, WindowMethod) for camera in cameras)
    size = sum(camera.unplanned_bytes for camera in heartbeat.progress.cameras.values())
    worthwhile = job.cores if size > WORTH_PROCESSES else 1
    processes = worthwhile if windowed else 1
    with connect(
        client, job.scheduler, job.cores, found.places, processes=processes, watcher=heartbeat.watcher
    ) as cluster:
        heartbeat.watcher.connected(cluster.client, found.out.url)
        heartbeat.progress.started = time.monotonic()
        heartbeat.cluster = cluster
        try:
            Dispatcher(found, cameras, cluster, heartbeat.progress).run()
        except BaseException as error:
            heartbeat.announce(error)
            raise
        heartbeat.announce(None)


class Heartbeat:
    """Holds the lease on OUT, publishes progress there and to the watcher, and hears of cancellation."""

    def __init__(self, found: Survey, cameras: list[CameraJob], watcher: Watcher) -> None:
        self.watcher = watcher
        self.cluster: Cluster | None = None
        self.progress = Progress({})
        for camera in cameras:
            days, to_do = camera.record["days"], camera.days_to_do(found.periods[camera.name])
            unreadable = sum(about["unreadable"] for about in days.values() if about["complete"])
            size = sum(days[day]["listing"]["size"] for day in to_do)
            self.progress.cameras[camera.name] = CameraProgress(size, unreadable=unreadable)
        self._lease = Lease(found.out)
        self._stop = threading.Event()
        self._lock = threading.Lock()

    @contextmanager
    def beating(self) -> Iterator[Heartbeat]:
        threads = [
            threading.Thread(target=loop, name="bgs-heartbeat", daemon=True)
            for loop in (self._renew, self._show)
        ]
        for thread in threads:
            thread.start()
        failure = None
        try:
            yield self
        except BaseException as error:
            failure = error
            raise
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()
            self._lease.release(self._snapshot(_ending(failure)))

    def announce(self, failure: BaseException | None) -> None:
        """Tell the watcher how the job ended, while the cluster is still there."""
        with self._lock:
            self.cluster = None
            self.watcher.update(self._snapshot(_ending(failure)))
        for message in sorted(
            {message for camera in self.progress.cameras.values() for message in camera.warnings}
        ):
            self.watcher.note(message)

    def _snapshot(self, ending: dict[str, str] | None = None) -> dict[str, Any]:
        cluster = self.cluster
        return self.progress.snapshot(cluster.trouble if cluster else "") | (ending or {"state": "running"})

    def _show(self) -> None:
        while not self._stop.wait(UPDATE_S):
            with self._lock:
                if self.cluster:
                    self.watcher.update(self._snapshot())

    def _renew(self) -> None:
        while not self._stop.wait(HEARTBEAT_S):
            try:
                self._lease.renew(self._snapshot())
            except Exception as error:
                if (cluster := self.cluster) and not is_passing(error):
                    cluster.fail(error)


def _ending(failure: BaseException | None) -> dict[str, str]:
    if failure is None:
        return {"state": "done"}
    if isinstance(failure, Cancelled | KeyboardInterrupt):
        return {"state": "cancelled"}
    return {"state": "failed", "trouble": str(failure) or type(failure).__name__}
