"""The blocked matrix on a cluster: blocks are loaded once, and stay on their workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from distributed import Future, default_client

from bgs.engine.cluster.pinned import PinnedState, change, create
from bgs.engine.cluster.tasks import Cluster, TaskGroup
from bgs.numerics.blocked import Block, Blocked, LocalBlocked

P = ParamSpec("P")
T = TypeVar("T")


class ClusterBlocked(Blocked):
    """Neighbouring blocks are grouped, one group for each core, so that a round is few tasks."""

    def __init__(
        self, tasks: TaskGroup, load: Callable[..., Block], parts: Sequence[tuple], frames: int, pixels: int
    ) -> None:
        """Block i is `load(*parts[i])`."""
        self.tasks, self.frames, self.pixels = tasks, frames, pixels
        groups = np.array_split(np.arange(len(parts)), min(len(parts), tasks.cluster.cores))
        self._workers = tasks.block(tasks.pin(len(groups)))
        self._sizes = [len(group) for group in groups]
        self._groups = [
            tasks.submit("load", create, _load_all, load, [parts[i] for i in group], on=worker)
            for group, worker in zip(groups, self._workers, strict=True)
        ]
        self._version = 0

    def map(self, function: Callable[Concatenate[Block, P], T], *args: P.args, **kwargs: P.kwargs) -> list[T]:
        """`function` of each block, which it may change."""
        call = _Call(function, args, kwargs)
        futures = [
            self.tasks.submit("iterate", change, group, self._version, call.on_each, on=worker)
            for group, worker in zip(self._groups, self._workers, strict=True)
        ]
        self._version += 1
        return [result for group in self.tasks.block(self.tasks.gather(futures)) for result in group]

    def inspect(self, verb: str, function: Callable[..., Any], *args: Any) -> list[Future]:
        """Like `map` for a function that changes nothing, but each group's list stays on its worker."""
        call = _Call(function, args, {})
        return [
            self.tasks.submit(verb, call.inspecting, group, self._version, on=worker)
            for group, worker in zip(self._groups, self._workers, strict=True)
        ]


class _Call:
    """Opaque to Dask, which would otherwise search the arguments for futures."""

    def __init__(self, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def on_each(self, blocks: list[Block]) -> list[Any]:
        return [self.function(block, *self.args, **self.kwargs) for block in blocks]

    def inspecting(self, group: PinnedState[list[Block]], version: int) -> list[Any]:
        return self.on_each(group.at(version))


def _load_all(load: Callable[..., Block], parts: Sequence[tuple]) -> list[Block]:
    return [load(*part) for part in parts]


def _matrix_block(data: np.ndarray, columns: range) -> Block:
    return Block(data, columns, columns)


def _side_by_side(pieces: Sequence[Any], rows: Sequence[range], frames: int, dtype: Any) -> Any:
    import dask.array as da

    shapes = ((frames, len(columns)) for columns in rows)
    return da.concatenate(
        [da.from_delayed(p, shape, dtype) for p, shape in zip(pieces, shapes, strict=True)], 1
    )


class _LocalMatrix(LocalBlocked):
    def to_dask(self, function: Callable[..., np.ndarray], dtype: Any, *args: Any) -> Any:
        import dask.array as da

        return da.concatenate([da.from_array(part, -1, name=False) for part in self.map(function, *args)], 1)


class _ClusterMatrix(ClusterBlocked):
    rows: Sequence[range]

    def to_dask(self, function: Callable[..., np.ndarray], dtype: Any, *args: Any) -> Any:
        groups = zip(self.inspect("collect", function, *args), self._sizes, self._workers, strict=True)
        pieces = [
            self.tasks.submit("block", list.__getitem__, group, i, on=worker)
            for group, size, worker in groups
            for i in range(size)
        ]
        self.tasks.block(self.tasks.wait(*pieces))
        return _side_by_side(pieces, self.rows, self.frames, dtype)


@contextmanager
def from_dask(array: Any, rows: list[range]) -> Iterator[_LocalMatrix | _ClusterMatrix]:
    """A Dask matrix as blocks of the columns `rows`: on the current client's workers, else in process."""
    import dask

    frames, pixels = array.shape
    pieces = list(array.rechunk((frames, tuple(map(len, rows)))).to_delayed().ravel())
    try:
        client = default_client()
    except ValueError:
        client = None
    if client is None:
        yield _LocalMatrix(list(map(_matrix_block, dask.compute(*pieces), rows)), pixels)
        return
    with Cluster(client).tasks("matrix") as tasks:
        matrix = _ClusterMatrix(
            tasks, _matrix_block, list(zip(client.compute(pieces), rows, strict=True)), frames, pixels
        )
        matrix.rows = rows
        yield matrix
