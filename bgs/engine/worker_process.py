"""A further worker of the embedded cluster. It lasts until its standard input closes with the driver."""

from __future__ import annotations

import asyncio
import os
import sys

from bgs import startup


async def _serve(scheduler: str, threads: str, memory: str) -> None:
    from distributed import Worker

    import bgs.engine.windowed  # noqa: F401 - before it is given tasks that others could be running

    await Worker(
        scheduler,
        nthreads=int(threads),
        memory_limit=int(memory),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    startup.prepare_process()
    startup.skip_probes()
    asyncio.run(_serve(*sys.argv[1:]))
