"""One thread for each task: BLAS rounds differently on several, and the engine does the sharing out."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import cv2
from threadpoolctl import ThreadpoolController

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


def core_count() -> int:
    """The cores that this process may use, container limits included."""
    from dask.system import CPU_COUNT

    return CPU_COUNT
