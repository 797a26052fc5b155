"""What a job holds while it works on OUT: its cluster, the lease, and the progress that it publishes."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from bgs.engine.cluster.failures import is_transient
from bgs.engine.progress import Progress, Watcher
from bgs.location import Location
from bgs.numerics.jit import on_first_compilation
from bgs.store.lease import Cancelled, Lease, owner

if TYPE_CHECKING:
    from distributed import Client

    from bgs.engine.cluster.tasks import Cluster

COMPILING = "compiling for this machine, which takes some seconds: later runs start at once"


class Session(ExitStack):
    """A job's hold on OUT and on a cluster. Leaving it closes the cluster."""

    def __init__(
        self,
        out: Location,
        client: Client | None,
        scheduler: str | None,
        cores: int,
        watcher: Watcher,
    ) -> None:
        super().__init__()
        self.out, self.watcher = out, watcher
        self._client, self._scheduler, self._cores = client, scheduler, cores
        self._connected: Cluster | None = None
        self._followed: Cluster | None = None
        self._latest = Progress({}).snapshot() | {"state": "running"}

    def cluster(self, places: Sequence[Location], processes: bool) -> Cluster:
        """The cluster, which the first call connects to or starts: as `processes`, or as threads.

        `places` are what every worker must be able to see.
        """
        # Imported here, so that a run with nothing new costs only the listing.
        from bgs.engine.cluster.connection import connect

        how: dict[str, Any] = {"processes": self._cores if processes else 1, "watcher": self.watcher}
        self._connected = self._connected or self.enter_context(
            connect(self._client, self._scheduler, self._cores, places, **how)
        )
        return self._connected

    @contextmanager
    def lease(self, *, borrowed: bool = False) -> Iterator[None]:
        """Hold the lease, publish progress, and hear of cancellation.

        A `borrowed` lease ends with what the last job published, since that says whether OUT is complete.
        """
        last_job = owner(self.out) if borrowed else None
        lease, failure = Lease(self.out), None
        try:
            with lease.heartbeat(lambda: self._latest, self._on_failed_renewal):
                yield
        except BaseException as error:
            failure = error
            raise
        finally:
            lease.release(last_job or self._latest | _ending(failure))

    def follow(
        self, cluster: Cluster, work: Callable[[Progress], Coroutine[Any, Any, None]], unit: str = "frames"
    ) -> None:
        """Do some work on the cluster, reporting the progress that it counts in `unit`."""
        progress, failure, running = Progress({}), None, {"state": "running", "unit": unit}

        def report() -> None:
            self._latest = progress.snapshot(cluster.trouble, waiting=not cluster.workers) | running
            self.watcher.update(self._latest)

        if not self._followed:
            self.watcher.connected(cluster.client, self.out.url)
        self._followed = cluster
        try:
            with on_first_compilation(lambda: self.watcher.note(COMPILING)):
                cluster.run(work(progress), report)
        except BaseException as error:
            failure = error
            raise
        finally:
            self._latest = progress.snapshot(ended=True) | running
            self.watcher.update(self._latest | _ending(failure))
            for message in sorted({m for camera in progress.cameras.values() for m in camera.warnings}):
                self.watcher.note(message)

    def _on_failed_renewal(self, error: Exception) -> None:
        if self._followed and not is_transient(error):
            self._followed.fail(error)


Stage = Callable[[Session], None]  # further work of a job, which is given the session with its lease held


def _ending(failure: BaseException | None) -> dict[str, str]:
    if failure is None:
        return {"state": "done"}
    if isinstance(failure, Cancelled | KeyboardInterrupt):
        return {"state": "cancelled"}
    return {"state": "failed", "trouble": str(failure) or type(failure).__name__}
