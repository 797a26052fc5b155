"""python cluster/local.py"""

from __future__ import annotations

from typing import Any

from common import WORKER_HTTP, configure, launcher, serve, start, worker_options
from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler, SpecCluster


@launcher(remote=False)
@worker_options
def main(processes: int, threads: int | None, memory: str, **network: Any) -> None:
    """Run a scheduler and worker processes on this machine, until Ctrl-C."""
    scheduler, _ = configure(**network)
    worker = {
        "host": network["host"],  # or it would listen on every interface
        "nthreads": threads or max(1, CPU_COUNT // processes),
        "memory_limit": memory,
        "dashboard_address": WORKER_HTTP,
    }
    workers = {number: {"cls": Nanny, "options": worker} for number in range(processes)}
    serve(start(SpecCluster, scheduler={"cls": Scheduler, "options": scheduler}, workers=workers))


if __name__ == "__main__":
    main()
