"""One thread for each task: BLAS rounds differently on several, and the engine does the sharing out."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import cv2
from threadpoolctl import ThreadpoolController

from bgs import internals

_lock = threading.Lock()
_limits = ExitStack()
_users = 0
_held: ThreadpoolController | None = None


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Searching the process for libraries is slow, and finds new ones only after an import."""
    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS and OpenCV to one thread until the last thread that asked for it is done."""
    global _users, _held
    with _lock:
        libraries = _libraries(len(sys.modules))
        if not _users or libraries is not _held:
            _held = libraries
            _limits.enter_context(libraries.limit(limits=1))
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


@contextmanager
def blas_threads_as_pool(tasks: int) -> Iterator[Callable[..., Any]]:
    """A `map` on as many threads as BLAS may use, which also shares out the work that is not BLAS's.

    With too few tasks to keep them busy it is the plain `map`, and BLAS keeps its threads.
    """
    pools = _libraries(len(sys.modules)).select(user_api="blas").info()
    threads = min((pool["num_threads"] for pool in pools), default=1)
    if not 1 < threads <= 2 * tasks - 2:
        yield map
        return
    with single_threaded(), ThreadPoolExecutor(threads) as pool:
        yield pool.map


def core_count() -> int:
    """The cores that this process may use, container limits included."""
    return internals.cpu_count()
