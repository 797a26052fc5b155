"""A further worker of the embedded cluster. It lasts until its standard input closes with the driver."""

from __future__ import annotations

import asyncio
import os
import sys
import threading

from bgs import startup


async def _serve(scheduler: str, threads: str, memory: str) -> None:
    from distributed import Worker

    import bgs.engine.windowed  # noqa: F401 - before it is given tasks that others could be running

    worker = await Worker(
        scheduler,
        nthreads=int(threads),
        memory_limit=int(memory),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    await worker.finished()


def _end_with_the_driver() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    startup.prepare_process()
    startup.skip_probes()
    asyncio.run(_serve(*sys.argv[1:]))
