"""Checking that a cluster can run the job, before it is given any of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from distributed import Client

import bgs
from bgs.errors import BgsError
from bgs.location import Location


def _inspector() -> Callable[[str, list[str]], str | None]:
    # Nested, and free of globals, so that it is pickled by value and runs where bgs is missing.
    def inspect(version, urls):  # type: ignore[no-untyped-def]
        try:
            import bgs

            if bgs.__version__ != version:
                return f"has bgs {bgs.__version__}, but this is bgs {version}: install the same version"
            from bgs.location import Location
        except ImportError as error:
            return f"cannot import bgs ({error}): install bgs {version} there"
        for url in urls:
            try:
                if not Location(url).exists():
                    return f"cannot see {url}: use S3 or a folder that all machines share"
            except Exception as error:
                from bgs.engine.cluster.failures import is_transient

                if not is_transient(error):
                    return f"cannot reach {url}: {error}"
        return None

    return inspect


def check_scheduler(client: Client, places: Sequence[Location] = ()) -> None:
    """Raise unless the scheduler has this version of bgs, to unpack tasks with, and can see `places`."""
    if fault := client.run_on_scheduler(_inspector(), bgs.__version__, [place.url for place in places]):
        raise BgsError(f"the scheduler {fault}")


def check_workers(client: Client, workers: list[str], places: Sequence[Location]) -> None:
    """Raise unless these workers have this version of bgs and can see `places`.

    An adaptive cluster may have no workers yet, and may retire one while it is being checked.
    """
    if not workers:  # which Dask would take to mean all of them
        return
    urls = [place.url for place in places]
    faults: dict[str, Any] = client.run(
        _inspector(), bgs.__version__, urls, workers=workers, on_error="return"
    )
    for worker, fault in faults.items():
        if isinstance(fault, str):
            raise BgsError(f"worker {worker} {fault}")
        if fault and not isinstance(fault, OSError):
            raise BgsError(f"worker {worker} cannot run this Python's code: {fault!r}")
