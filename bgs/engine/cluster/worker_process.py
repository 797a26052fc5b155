"""The embedded cluster's further workers: starting one, and what runs in it.

A worker loads its libraries, waits on its standard input to hear of a scheduler, and ends when that closes.
This module imports nothing slow, so that a command can start one before loading its own libraries.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from bgs import startup


class Process:
    """Not by multiprocessing, which would run the caller's script again."""

    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the driver
        )

    def join(self, settings: str, **worker: Any) -> None:
        """`settings` are Dask's, serialised, and the rest are arguments for its `Worker`."""
        assert self._child.stdin
        with suppress(BrokenPipeError):  # `failure` tells of it
            os.write(self._child.stdin.fileno(), json.dumps([settings, worker]).encode() + b"\n")

    def failure(self) -> str | None:
        """Why it has failed, if it has."""
        if not (status := self._child.poll()):
            return None
        said = self._child.communicate()[1].decode(errors="replace").splitlines()
        return said[-1] if said and status > 0 else f"exit status {status}"

    def close(self) -> None:
        with self._child:
            self._child.kill()


early: list[Process] = []  # started before it was known whether the job would want one


def start_early() -> None:
    with suppress(OSError):  # the job will say so, if it wants one
        early.append(Process())


def start() -> Process:
    return early.pop() if early else Process()


def dismiss_early() -> None:
    while early:
        early.pop().close()


def _listen(orders: SimpleQueue[bytes]) -> None:
    # Python aborts if it exits while a thread waits on `sys.stdin` itself.
    with open(sys.stdin.fileno(), "rb", closefd=False) as lines:
        for line in lines:
            orders.put(line)
    os._exit(0)


def _work() -> None:
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    startup.prepare_process()
    import dask.system

    if dask.system.CPU_COUNT == 1:  # it was started early, and would only hold the driver up
        return
    startup.skip_probes()

    import asyncio

    from distributed import Worker

    # Before it is given tasks that others could be running.
    import bgs.engine.windowed
    import bgs.footage.video  # noqa: F401
    from bgs.methods.hindsight import warm_up

    warm_up()
    settings, arguments = json.loads(orders.get())
    dask.config.set(dask.config.deserialize(settings))

    async def serve() -> None:
        worker = await Worker(**arguments, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        # The driver reads only why it could not start, and a full pipe would stop it.
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        await worker.finished()

    asyncio.run(serve())


if __name__ == "__main__":
    _work()
