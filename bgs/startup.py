"""Shortening a command's start, which is much of a short job. A Python caller's process is left alone."""

from __future__ import annotations

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


def prepare_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the engine shares out the cores
    gc.set_threshold(400_000)  # above what the libraries make as they load, which collecting would slow
    logging.disable(logging.ERROR)  # Dask logs, with tracebacks, what a job retries or reports itself


def skip_probes() -> None:
    """Arrow imports pandas, and Numba SciPy's BLAS, only to see whether they are there.

    That takes a third of a second, so both are made to look now, and find nothing. A real use of either,
    later, imports it as usual.
    """
    with _hidden("pandas", "scipy.linalg"):
        import_module("pyarrow").array([0]).to_numpy()
        import_module("numba.np.arraymath")


@contextmanager
def _hidden(*modules: str) -> Iterator[None]:
    class Finder:
        def find_spec(self, name: str, path: object, target: object = None) -> None:
            if name in modules:
                raise ModuleNotFoundError(name)

    finder = Finder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
