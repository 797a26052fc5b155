"""The driver's view of a Dask cluster: who is there, and submitting and awaiting tasks.

The driver's coroutines run on the client's own event loop, where awaiting a task costs no thread.
"""

from __future__ import annotations

import asyncio
import re
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from dask.utils import key_split
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from bgs import internals
from bgs.engine.cluster.failures import Interrupted, is_transient, run_task
from bgs.engine.cluster.preflight import check_workers
from bgs.errors import BgsError
from bgs.location import Location

T = TypeVar("T")

TICK_S = 0.25
PATIENCE_S = 180.0  # of failing with no task finishing anywhere
USABLE_SHARE = 0.8  # Dask pauses a worker beyond this share of its memory limit
PROCESS_BYTES = 500 << 20
STALLED_S = 60.0
SILENT_S = 20.0  # workers report every few seconds at most
WAITING = "waiting for workers"


class Worker(NamedTuple):
    """What the driver knows of a Dask worker."""

    cores: int
    memory: int  # bytes free for the job's data
    heartbeat: float  # its last, by the scheduler's clock
    heard: float  # when that was first seen, by this process's


class Cluster:
    """A client, with the workers as last seen. After `fail`, whatever is being `run` raises that error."""

    def __init__(self, client: Client, places: Sequence[Location] = (), *, own_cores: int = 0) -> None:
        """`own_cores` are the embedded cluster's, whose workers need no check and may still be starting."""
        self.client = client
        self.loop = internals.event_loop(client)
        self.workers: dict[str, Worker] = {}
        self.cores = own_cores or 1
        self.failure: BaseException | None = None
        self.pinned: Counter[str] = Counter()
        self.last_success = time.monotonic()
        self._places, self._own_cores = places, own_cores
        self._groups: set[TaskGroup] = set()
        self._retrying = ""
        self.look()

    @property
    def memory(self) -> int:
        """Bytes for the job's data. Blocks are dealt out evenly, so the smallest worker sets the limit."""
        return int(self.cores * self._memory_per_core)

    @property
    def trouble(self) -> str:
        """What the job is waiting for, if anything."""
        for name, worker in self.workers.items():
            if (silence := self._looked - worker.heard) > SILENT_S:
                return f"worker {name} has not answered for {silence:.0f} s"
        return self._retrying if self.workers else WAITING

    def fail(self, error: BaseException) -> None:
        """End the job with this error, unless it has one already."""
        self.failure = self.failure or error

    def run(self, work: Coroutine[Any, Any, T], tick: Callable[[], None] = lambda: None) -> T:
        """Run a coroutine to its end. This thread watches the cluster meanwhile, and calls `tick`."""
        ended: futures.Future[None] = futures.Future()

        async def guarded() -> T:
            try:
                return await work
            except BaseExceptionGroup as group:
                error: BaseException = group
                while isinstance(error, BaseExceptionGroup):
                    error = error.exceptions[0]
                raise error from error.__cause__
            finally:
                ended.set_result(None)

        running = asyncio.run_coroutine_threadsafe(guarded(), self.loop)
        try:
            while not futures.wait([running], TICK_S).done:
                self._check()
                tick()
            return running.result()
        finally:
            if running.cancel():
                futures.wait([ended], timeout=5)

    def _check(self) -> None:
        if self.client.status != "running":
            self.fail(BgsError("lost the connection to the scheduler: the same command resumes the job"))
        if self.failure is None and time.monotonic() > self._looked + 1 + len(self.workers) / 100:
            try:
                self.look()
            except BgsError as error:
                self.fail(error)
            except (OSError, futures.CancelledError):
                pass  # a worker left while it was being checked
        if self.failure:
            raise self.failure

    def look(self) -> None:
        """See who is there now: check the workers that have joined, and interrupt work on those that left."""
        now = self._looked = time.monotonic()
        present = self.client.scheduler_info(n_workers=-1)["workers"]
        if not self._own_cores:
            check_workers(self.client, [name for name in present if name not in self.workers], self._places)
        workers = {}
        for name, info in present.items():
            memory = int(USABLE_SHARE * (info["memory_limit"] or internals.memory_limit())) - PROCESS_BYTES
            before = self.workers.get(name)
            heard = before.heard if before and before.heartbeat == info["last_seen"] else now
            workers[name] = Worker(info["nthreads"], memory, info["last_seen"], heard)
            # Dask pauses a full worker until its data is spilled, which the job's own state never is.
            if info["status"] == "paused" and now - self.last_success > STALLED_S:
                raise BgsError(
                    f"worker {name} is out of memory: give it more, or lower --height or the window"
                )
        self._memory_per_core = min((worker.memory / worker.cores for worker in workers.values()), default=0)
        self.workers, self.cores = workers, self._own_cores or max(1, sum(w.cores for w in workers.values()))
        if not workers:
            self.last_success = now
        for group in list(self._groups):
            if not workers.keys() >= set(group.pinned):
                self.loop.call_soon_threadsafe(group.interrupt)

    def succeeded(self) -> None:
        """Note that a task has finished."""
        self.last_success, self._retrying = time.monotonic(), ""

    async def retry(self, subject: str, work: Callable[[TaskGroup], Awaitable[T]]) -> T:
        """Do work that is safe to repeat, through outages of the storage and the loss of pinned state."""
        first_failure = None
        for attempt in count():
            try:
                with self.tasks(subject, attempt) as tasks:
                    return await work(tasks)
            except Exception as error:
                if not (is_transient(error) or isinstance(error, CommClosedError)):
                    raise
                now, cause = time.monotonic(), str(error) or type(error).__name__
                first_failure = first_failure or now
                if now - max(first_failure, self.last_success) > PATIENCE_S:
                    raise BgsError(f"gave up after {PATIENCE_S:.0f} s of retrying: {cause}") from error
                self._retrying = f"retrying: {cause}"
            await asyncio.sleep(min(3.0, 0.5 * (1 + attempt)))
        raise AssertionError

    @contextmanager
    def tasks(self, subject: str, attempt: int = 0) -> Iterator[TaskGroup]:
        """The tasks of one piece of work on `subject`, which names them on the dashboard."""
        group = TaskGroup(self, subject, attempt)
        self._groups.add(group)
        try:
            yield group
        except BaseException:
            for task in list(group.submitted):  # or the error's traceback would keep them running
                task.release()
            raise
        finally:
            self._groups.remove(group)
            self.pinned.subtract(group.pinned)
            if not self.loop.is_closed():
                self.loop.call_soon_threadsafe(group.interrupt)  # a thread may still be waiting on it


class TaskGroup:
    """The tasks of one piece of work. If a worker that holds its state leaves, it is interrupted."""

    def __init__(self, cluster: Cluster, subject: str, attempt: int) -> None:
        self.cluster = cluster
        self.pinned: list[str] = []
        self.submitted: WeakSet[Future] = WeakSet()
        self._subject, self._attempt = re.sub(r"[^\w ./-]+", "_", subject)[:40], attempt
        self._waiting: set[asyncio.Future[Any]] = set()
        self._interrupted = False

    def submit(
        self,
        verb: str,
        function: Callable[..., Any],
        *args: Any,
        inputs: str | None = None,
        on: str | None = None,
        after: Future | None = None,
        urgent: bool = False,
    ) -> Future:
        """Submit a task. Its key is made from `inputs`, a fingerprint; a task that changes state has none.

        Dask's Groups page fails unless `verb` sorts before the verbs of the tasks among `args`.
        """
        name = f"{verb}-{self._subject}"
        if (
            key_split(f"{name}-0") != name
        ):  # Dask's pages group by a key's first word, and any plain ones after
            name = f"{verb} {self._subject.replace('-', '_')}"
        key = f"{name}-{self._attempt}{inputs or uuid.uuid4().hex}"
        # By default, Dask runs the last first among tasks that are submitted together.
        placing: dict[str, Any] = {"workers": on and [on], "priority": int(urgent), "fifo_timeout": 0}
        task = self.cluster.client.submit(run_task, after, function, *args, key=key, **placing)
        self.submitted.add(task)
        return task

    async def call(self, verb: str, function: Callable[..., T], *args: Any) -> T:
        """The result of one task, which goes ahead of those that are queued."""
        return (await self.gather([self.submit(verb, function, *args, urgent=True)]))[0]

    async def wait(self, *tasks: Future) -> None:
        """Until all are done; raises what any of them raised."""
        for task in tasks:
            while task.status != "finished":
                error = await self._unless_interrupted(task.exception())
                if isinstance(error, KilledWorker):
                    raise Interrupted("workers died while running a task; they may be short of memory")
                if error:
                    raise error
                if task.cancelled():
                    raise Interrupted("a task was cancelled")
        self.cluster.succeeded()

    async def gather(self, tasks: Sequence[Future]) -> list[Any]:
        """Their results."""
        await self.wait(*tasks)
        return await self._unless_interrupted(self.cluster.client.gather(list(tasks), asynchronous=True))

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """Await one of the above from a thread, for solvers, which are plain functions."""
        return self.cluster.run(work)

    async def await_workers(self) -> None:
        """Until the cluster has a worker. An adaptive one starts it for the task that this leaves waiting."""
        while not self.cluster.workers:
            await self.call("wait", int)
            await asyncio.to_thread(self.cluster.look)

    async def pin(self, number: int) -> list[str]:
        """The least loaded worker for each of `number` states, counted as taken until the group ends."""
        await self.await_workers()
        workers, load = self.cluster.workers, self.cluster.pinned
        for _ in range(number):
            self.pinned.append(min(workers, key=lambda name: (load[name] + 1) / workers[name].cores))
            load[self.pinned[-1]] += 1
        return self.pinned[-number:]

    def interrupt(self) -> None:
        """End its waits, which would otherwise last for ever."""
        self._interrupted = True
        for waiting in self._waiting:
            waiting.cancel()

    async def _unless_interrupted(self, request: Awaitable[T]) -> T:
        waiting = asyncio.ensure_future(request)
        self._waiting.add(waiting)
        try:
            if self._interrupted:
                waiting.cancel()
            await asyncio.wait([waiting])
            if waiting.cancelled():
                raise Interrupted("a worker left")
            return waiting.result()
        finally:
            self._waiting.remove(waiting)
            waiting.cancel()
