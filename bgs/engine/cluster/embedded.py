"""The cluster of a job that is given none: a scheduler and a worker in this process, and perhaps more."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from bgs import internals
from bgs.engine.cluster.access import with_token
from bgs.engine.cluster.dashboard import ROUTES, Dashboard
from bgs.engine.cluster.logs import dask_log_if_verbose
from bgs.engine.cluster.worker_process import WorkerProcess
from bgs.engine.progress import Watcher
from bgs.numerics.threads import core_count

BYTES_PER_PROCESS = 1500 << 20  # of the machine's memory
LOOPBACK = {"protocol": "tls://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SETTINGS = {
    # The scheduler shares the interpreter lock with the tasks, so it is kept as idle as it can be.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.low-level-log-length": 0,  # or the last messages, and all that they refer to, are kept
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "50ms",
    **{f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")},
    # TLS does not cover the HTTP ports.
    "distributed.scheduler.http.routes": ROUTES,
    "distributed.worker.http.routes": [],
}


class EmbeddedCluster(SpecCluster):
    """Dask on loopback, closed to the machine's other users by keys and a token that are made for it."""

    def __init__(self, threads: list[int], failures: list[str]) -> None:
        """Each of `threads` is a worker, the first in this process. `failures` hears why any other ended."""
        self._dashboard = Dashboard()
        security = Security.temporary()
        shared: dict[str, Any] = LOOPBACK | {"security": security}
        sizes = [
            {"nthreads": count, "memory_limit": internals.memory_limit() // len(threads)} for count in threads
        ]
        workers = [{"cls": Worker, "options": shared | sizes[0]}] + [
            {"cls": WorkerProcess, "options": shared | size | {"on_failure": failures.append}}
            for size in sizes[1:]
        ]
        scheduler = {"cls": Scheduler, "options": shared | {"dashboard": False, "plugins": [self._dashboard]}}
        super().__init__(dict(enumerate(workers)), scheduler, security=security, shutdown_on_close=False)

    @property
    def dashboard_link(self) -> str:
        """The dashboard's address, with its token."""
        return with_token(super().dashboard_link, self._dashboard.access.token)


@contextmanager
def embedded(cores: int, *, processes: int = 1, watcher: Watcher | None = None) -> Iterator[Client]:
    """A client of a new cluster on this machine, with `cores` threads in up to `processes` processes.

    Threads share tiles without a copy, and more processes suit tasks with much Python. The work begins at
    once in this process, and the others take their share as they come up.
    """
    count = max(1, min(processes, cores, core_count(), internals.memory_limit() // BYTES_PER_PROCESS))
    failures: list[str] = []
    stack = ExitStack()

    def start() -> Client:
        stack.enter_context(dask_log_if_verbose())
        stack.enter_context(dask.config.set(SETTINGS | {"distributed.scheduler.work-stealing": count > 1}))
        threads = [(cores + number) // count for number in range(count)]
        cluster = stack.enter_context(EmbeddedCluster(threads, failures))
        return stack.enter_context(closing(Client(cluster, set_as_default=False)))

    # Out of Ctrl-C's reach, since Dask cannot recover from a start or a close that is cut short.
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(start).result()
        finally:
            thread.submit(stack.close).result()
    for failure in set(failures):
        (watcher or Watcher()).note(f"a worker process failed, so the job ran on fewer cores: {failure}")
