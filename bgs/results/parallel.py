"""Using all cores on finished results, where a cluster would take longer to start than the work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from bgs.numerics.pool import A, B, map_ahead
from bgs.numerics.threads import core_count, single_threaded

MOST_THREADS = 8


def in_parallel(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """The results of `work` on each item, in order, computed ahead on a few threads."""
    with single_threaded():
        yield from map_ahead(work, items, min(MOST_THREADS, core_count()))
