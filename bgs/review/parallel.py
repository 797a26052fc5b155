"""Using all cores on finished results, where a cluster would take longer to start than the work."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from bgs.numerics.threads import core_count, single_threaded

A = TypeVar("A")
B = TypeVar("B")
THREADS = min(8, core_count())


def in_parallel(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Like `map`, holding only a few items and results at once."""
    running: deque[Future[B]] = deque()
    with single_threaded(), ThreadPoolExecutor(THREADS) as pool:
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * THREADS:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
