"""`bgs submit`: the driver as a process beside the scheduler, where workers may come and go around it."""

from __future__ import annotations

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from typing import Any

from distributed import Client

from bgs.engine.connection import dial
from bgs.engine.driver import execute
from bgs.engine.job import Job
from bgs.engine.preflight import check_scheduler
from bgs.engine.progress import Watcher, Watchers
from bgs.engine.survey import survey
from bgs.errors import BgsError, UsageError
from bgs.review.page.watcher import PageWatcher


def launch(job: Job) -> str:
    """Check the job here, start it there, and return its OUT."""
    if not job.scheduler:
        raise UsageError("submit needs the address of a scheduler")
    found = survey(job)
    job = job.portable().model_copy(update={"timezone": job.timezone or found.about["timezone"]})
    with dial(str(job.scheduler)) as client:
        check_scheduler(client, [found.source] * (job.source == found.source.url))
        if failure := client.run_on_scheduler(_spawn, job):
            raise BgsError(failure)
    return found.out.url


async def _spawn(job: Job, dask_scheduler: Any) -> str:
    """On the scheduler. Gives the driver's error, or nothing once it is at work."""
    driver = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert driver.stdin and driver.stdout
    with driver.stdin:
        pickle.dump((job, dask_scheduler.address, dask_scheduler.security), driver.stdin)
    threading.Thread(target=driver.wait, daemon=True).start()
    with driver.stdout:
        answer = await asyncio.to_thread(driver.stdout.readline)
    return answer.decode().strip() if answer else "the driver did not start: see the scheduler's log"


class _Launcher(Watcher):
    """Gives `_spawn` its one line."""

    def answer(self, message: str) -> None:
        print(message, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def connected(self, client: Any, out: str | None) -> None:
        self.answer("")


def _drive(job: Job, address: str, security: Any) -> None:
    # Under TLS it is known by the scheduler's certificate, as the user's stays with the user.
    security.tls_client_cert, security.tls_client_key = (
        security.tls_scheduler_cert,
        security.tls_scheduler_key,
    )
    launcher = _Launcher()
    try:
        with Client(address, security=security, set_as_default=False) as client:
            execute(job, client, Watchers([PageWatcher(launcher.note), launcher]))
    except BgsError as error:
        launcher.answer(str(error))
    else:
        launcher.answer("")


if __name__ == "__main__":
    _drive(*pickle.load(sys.stdin.buffer))
