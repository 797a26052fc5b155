"""`bgs submit`: the driver as a process beside the scheduler, where workers may come and go around it."""

from __future__ import annotations

import asyncio
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from distributed import Client

from bgs.engine.cluster.connection import dial
from bgs.engine.cluster.preflight import check_scheduler
from bgs.engine.driver import execute
from bgs.engine.job import Job
from bgs.engine.planning.resolve import resolve_job
from bgs.engine.progress import Watcher, Watchers
from bgs.engine.session import Stage
from bgs.errors import BgsError, UsageError
from bgs.text import say
from bgs.web.jobs import job_id
from bgs.web.watcher import PageWatcher, announce_page


def launch(job: Job, tell: Callable[[str], None], then: Stage | None = None) -> str:
    """Check the job here, start it there, and return its OUT."""
    if not job.scheduler:
        raise UsageError("submit needs a running Dask cluster: give its address as --scheduler")
    found = resolve_job(job)
    for note in found.notes:
        tell(note)
    job = job.portable().model_copy(update={"timezone": job.timezone or found.about["timezone"]})
    with dial(str(job.scheduler)) as client:
        check_scheduler(client, [found.source] * (job.source == found.source.url))
        answer = client.run_on_scheduler(_spawn, job, then)
        if answer.get("failure"):
            raise BgsError(answer["failure"])
        if not answer["working"]:
            tell("nothing new to do")
            return found.out.url
        if failure := announce_page(client, job_id(found.out.url), tell):
            tell(failure)
        if not client.nthreads():
            tell("the cluster has no workers yet: the job will wait for them")
    return found.out.url


async def _spawn(job: Job, then: Stage | None, dask_scheduler: Any) -> dict[str, Any]:
    """On the scheduler. Gives the driver's `failure`, or else whether it is `working`."""
    driver = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert driver.stdin and driver.stdout
    with driver.stdin:
        pickle.dump((job, then, dask_scheduler.address, dask_scheduler.security), driver.stdin)
    threading.Thread(target=driver.wait, daemon=True).start()
    with driver.stdout:
        answer = await asyncio.to_thread(driver.stdout.readline)
    return json.loads(answer) if answer else {"failure": "the driver did not start: see the scheduler's log"}


class _Launcher(Watcher):
    """Gives `_spawn` its one line. All else goes to the scheduler's log."""

    answered = False

    def answer(self, **answer: object) -> None:
        if not self.answered:
            self.answered = True
            print(json.dumps(answer), flush=True)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def note(self, message: str) -> None:
        say(message)

    def connected(self, client: Any, out: str | None) -> None:
        self.answer(working=True)


def _drive(job: Job, then: Stage | None, address: str, security: Any) -> None:
    # Under TLS it is known by the scheduler's certificate, as the user's stays with the user.
    security.tls_client_cert, security.tls_client_key = (
        security.tls_scheduler_cert,
        security.tls_scheduler_key,
    )
    launcher = _Launcher()
    try:
        with Client(address, security=security, set_as_default=False) as client:
            execute(job, client, Watchers([PageWatcher(launcher.note, link=False), launcher]), then)
    except BgsError as error:
        say(f"the bgs job on {job.out} ended: {error}")
        launcher.answer(failure=str(error))
    else:
        launcher.answer(working=False)


if __name__ == "__main__":
    _drive(*pickle.load(sys.stdin.buffer))
