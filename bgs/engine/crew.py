"""The driver's view of a Dask cluster: who is there, and submitting and awaiting tasks."""

from __future__ import annotations

import asyncio
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Future, KilledWorker, span
from distributed.comm import CommClosedError
from distributed.system import MEMORY_LIMIT

from bgs.engine.cluster.preflight import check_workers
from bgs.engine.tasks import Interrupted, is_passing, run_task
from bgs.errors import BgsError
from bgs.location import Location

T = TypeVar("T")

POLL_S = 0.5
PATIENCE_S = 180.0  # of failing with no task finishing anywhere
USABLE_SHARE = 0.8  # Dask pauses a worker beyond this share of its memory limit
PROCESS_BYTES = 500 << 20
STALLED_S = 60.0


class Worker(NamedTuple):
    cores: int
    memory: int  # bytes free for the job's data


class Cluster:
    """Shared by the driver's threads. Once `fail` is called, every wait raises that error."""

    def __init__(self, client: Client, places: Sequence[Location] = (), *, own_cores: int = 0) -> None:
        """`own_cores` are the embedded cluster's, whose workers need no check and may still be starting."""
        self.client = client
        self.workers: dict[str, Worker] = {}
        self.failure: BaseException | None = None
        self.trouble = ""  # what the job is waiting for, if anything
        self._places, self._own_cores = places, own_cores
        self._load: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._refreshed = 0.0
        self._last_success = time.monotonic()
        self._refresh()

    @property
    def cores(self) -> int:
        return self._own_cores or max(1, sum(worker.cores for worker in self.workers.values()))

    @property
    def memory(self) -> int:
        """Blocks are dealt out evenly, so the smallest worker sets the limit."""
        workers = self.workers.values()
        return int(self.cores * min((worker.memory / worker.cores for worker in workers), default=0))

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error

    def check(self) -> None:
        if self.failure is None and time.monotonic() - self._refreshed > 2 * POLL_S:
            self._refreshed = time.monotonic()
            try:
                self._refresh()
                self._refuse_to_stall()
            except BgsError as error:
                self.fail(error)
            except (OSError, CancelledError):
                pass  # a worker left while it was being checked
        if self.failure is None and self.client.status != "running":
            self.fail(BgsError("lost the connection to the scheduler: the same command resumes the job"))
        if self.failure:
            raise self.failure

    def _refresh(self) -> None:
        if self.client.status != "running" or self.client.nthreads().keys() == self.workers.keys():
            return
        present = self.client.scheduler_info(n_workers=-1)["workers"]
        if not self._own_cores:
            check_workers(self.client, [name for name in present if name not in self.workers], self._places)
        self.workers = {
            name: Worker(
                info["nthreads"], int(USABLE_SHARE * (info["memory_limit"] or MEMORY_LIMIT)) - PROCESS_BYTES
            )
            for name, info in present.items()
        }

    def _refuse_to_stall(self) -> None:
        """Dask pauses a full worker until its data is spilled, which the job's own state never is."""
        if self.client.status != "running" or time.monotonic() - self._last_success < STALLED_S:
            return
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        for name in (name for name, info in workers.items() if info["status"] == "paused"):
            raise BgsError(f"worker {name} is out of memory: give it more, or lower --height or the window")

    def await_workers(self) -> None:
        while not self.workers:
            self.trouble = "waiting for workers"
            time.sleep(POLL_S)
            self.check()
            self.succeeded()

    def succeeded(self) -> None:
        self._last_success, self.trouble = time.monotonic(), ""

    def persist(self, action: Callable[..., T], *args: Any) -> T:
        """Repeat an action, which must be safe to repeat, through lost workers and storage outages."""
        first_failure = None
        for attempt in count():
            try:
                self.check()
                return action(*args)
            except Exception as error:
                if self.failure or not (is_passing(error) or isinstance(error, CommClosedError)):
                    self.check()
                    raise
                now, cause = time.monotonic(), str(error) or type(error).__name__
                first_failure = first_failure or now
                if now - max(first_failure, self._last_success) > PATIENCE_S:
                    raise BgsError(f"gave up after {PATIENCE_S:.0f} s of retrying: {cause}") from error
                self.trouble = f"retrying: {cause}"
                time.sleep(min(3.0, POLL_S * (1 + attempt)))
        raise AssertionError

    @contextmanager
    def crew(self, subject: str) -> Iterator[Crew]:
        """For one unit of work on `subject`, which names its tasks on the dashboard."""
        self.await_workers()
        crew = Crew(self, subject)
        try:
            with span("bgs", subject):
                yield crew
        finally:
            with self._lock:
                self._load.subtract(crew.pinned)

    def least_loaded(self, number: int) -> list[str]:
        """A worker for each of `number` residents, counted as taken until their crew ends."""
        chosen = []
        workers = self.workers
        if not workers:
            raise Interrupted("every worker has left")
        with self._lock:
            for _ in range(number):
                chosen.append(min(workers, key=lambda name: (self._load[name] + 1) / workers[name].cores))
                self._load[chosen[-1]] += 1
        return chosen


def _itself(value: T) -> T:
    return value


class Crew:
    """The tasks of one unit of work. If a worker that holds its state leaves, the unit is interrupted."""

    def __init__(self, cluster: Cluster, subject: str) -> None:
        self.cluster = cluster
        self.pinned: list[str] = []
        self._subject = subject

    def pin(self, number: int) -> list[str]:
        chosen = self.cluster.least_loaded(number)
        self.pinned += chosen
        return chosen

    def submit(
        self,
        verb: str,
        function: Callable[..., Any],
        *args: Any,
        on: str | None = None,
        after: Future | None = None,
    ) -> Future:
        self.cluster.check()
        key = f"{verb}-{self._subject}-{uuid.uuid4().hex}"
        # By default, Dask runs the last first among tasks that are submitted together.
        return self.cluster.client.submit(
            run_task, after, function, *args, key=key, workers=on and [on], fifo_timeout=0
        )

    def share(self, value: object) -> Future:
        """For a large argument of many tasks: it then passes through the scheduler only once."""
        return self.submit("share", _itself, value)

    def wait(self, *futures: Future) -> None:
        """Until all are done; raises what any of them raised."""
        for future in futures:
            while future.status != "finished":
                error = self._patiently(future.exception)
                if isinstance(error, KilledWorker):
                    raise Interrupted("workers died while running a task; they may be short of memory")
                if error:
                    raise error
                if future.cancelled():
                    self._check()
                    raise Interrupted("a task was cancelled")
        self.cluster.succeeded()

    def results(self, futures: Sequence[Future]) -> list[Any]:
        self.wait(*futures)
        return self._patiently(lambda: self.cluster.client.gather(list(futures), asynchronous=True))

    def _patiently(self, request: Callable[[], Any]) -> Any:
        """Await a request of the client's. Made directly, it would block for ever on a lost pinned worker."""

        async def answer() -> Any:
            return await request()

        self._check()
        answering = asyncio.run_coroutine_threadsafe(answer(), self.cluster.client.loop.asyncio_loop)  # type: ignore[union-attr]
        try:
            while not wait([answering], timeout=POLL_S).done:
                self._check()
            return answering.result()
        finally:
            answering.cancel()

    def _check(self) -> None:
        self.cluster.check()
        if not self.cluster.workers.keys() >= set(self.pinned):
            raise Interrupted("a worker left")
        if not self.cluster.workers:
            self.cluster.trouble = "waiting for workers"
