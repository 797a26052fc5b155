"""The cluster of a job that is given none: a scheduler and a worker in this process, and perhaps more."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import dask
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from bgs.engine.cluster import lazy_dashboard, worker_process
from bgs.engine.progress import Watcher
from bgs.numerics.threads import core_count

BYTES_PER_PROCESS = 1500 << 20  # of the machine's memory
# The scheduler shares the interpreter lock with the tasks, so it is kept as idle as it can be.
SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "50ms",
    **{f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")},
}


@contextmanager
def embedded(cores: int, *, processes: int = 1, watcher: Watcher | None = None) -> Iterator[Client]:
    """Threads share tiles without a copy and start at once. More `processes` suit tasks with much Python.

    The work begins in this process, and the others take their share as they come up.
    """
    count = max(1, min(processes, cores, core_count(), MEMORY_LIMIT // BYTES_PER_PROCESS))
    threads, memory = [(cores + number) // count for number in range(count)], MEMORY_LIMIT // count
    with ExitStack() as stack:
        # A cluster logs tracebacks as it closes, even after its own silence has ended.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        stack.enter_context(dask.config.set(SETTINGS | {"distributed.scheduler.work-stealing": count > 1}))
        others = [stack.enter_context(closing(worker_process.start())) for _ in threads[1:]]
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=threads[0],
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=memory,
            silence_logs=False,
        )
        stack.enter_context(cluster)
        settings = {name: dask.config.get(name, None) for name in ("distributed", "temporary-directory")}
        for process, share in zip(others, threads[1:], strict=True):
            process.join(
                dask.config.serialize(settings),
                scheduler_ip=cluster.scheduler_address,
                nthreads=share,
                memory_limit=memory,
            )
        lazy_dashboard.install(cluster.scheduler)
        yield stack.enter_context(Client(cluster, set_as_default=False))
        for failure in filter(None, {process.failure() for process in others}):
            (watcher or Watcher()).note(f"a worker process failed, so the job ran on fewer cores: {failure}")
