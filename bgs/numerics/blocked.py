"""A frames x pixels matrix held as blocks of pixels, in this process or across a cluster."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

BLOCK_PIXELS = 1 << 17
ROW_MULTIPLE = 20  # chroma rows, 4x4 blocks and 5x5 patches never straddle two blocks


@dataclass
class Block:
    """Some pixels of every frame, and whatever a solver keeps beside them between rounds.

    From footage, `data` is a uint8 tile (time, channel, row, column) of the frame's rows `rows`: those that
    the block owns, `own`, and a halo. From a plain matrix it is (frames, pixels), and `rows` counts pixels.
    """

    data: np.ndarray
    rows: range
    own: range
    labels: np.ndarray | None = None  # (time, row, column) mask values; NOT_ANALYSED where unlabelled
    work: dict[str, Any] = field(default_factory=dict)

    @property
    def interior(self) -> slice:
        """The owned rows, as an index into `data`'s rows."""
        return slice(self.own.start - self.rows.start, self.own.stop - self.rows.start)


class Blocked(ABC):
    """A matrix in blocks that stay where they are: only arguments and results travel, so keep both small.

    A round on a cluster costs milliseconds for each block, so fuse steps. Functions are module-level and
    may change `block.work` in place: after a failure the whole matrix is loaded again.
    """

    frames: int
    pixels: int  # of one frame, channels not counted

    @abstractmethod
    def map(self, function: Callable[Concatenate[Block, P], T], *args: P.args, **kwargs: P.kwargs) -> list[T]:
        """Each block's result, in block order."""

    def sum(self, function: Callable[Concatenate[Block, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Results added in block order, so that rounding is the same anywhere. Tuples add by element."""
        return reduce(add, self.map(function, *args, **kwargs))


def add(left: Any, right: Any) -> Any:
    """The sum of two results. Tuples add by element."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class LocalBlocked(Blocked):
    """A blocked matrix in this process. `mapper` may be a thread pool's `map`."""

    def __init__(self, blocks: Sequence[Block], pixels: int, mapper: Callable[..., Any] = map) -> None:
        self.blocks = blocks
        self._mapper = mapper
        self.frames = len(blocks[0].data)
        self.pixels = pixels

    @classmethod
    def from_tile(cls, tile: np.ndarray, halo: int = 0, labels: np.ndarray | None = None) -> LocalBlocked:
        """A tile cut into bands of rows."""
        height, width = tile.shape[-2:]
        blocks = []
        for own in block_rows(height, width):
            rows = with_halo(own, halo, height)
            band = slice(rows.start, rows.stop)
            data = np.ascontiguousarray(tile[:, :, band])
            blocks.append(Block(data, rows, own, None if labels is None else labels[:, band]))
        return cls(blocks, height * width)

    def map(self, function: Callable[Concatenate[Block, P], T], *args: P.args, **kwargs: P.kwargs) -> list[T]:
        return list(self._mapper(lambda block: function(block, *args, **kwargs), self.blocks))


def split_rows(height: int, count: int) -> list[range]:
    """At most `count` bands of nearly equal height."""
    units = -(-height // ROW_MULTIPLE)
    count = max(1, min(count, units))
    edges = [min(height, ROW_MULTIPLE * (units * band // count)) for band in range(count + 1)]
    return [range(edges[band], edges[band + 1]) for band in range(count)]


def block_rows(height: int, width: int) -> list[range]:
    """The blocks of a frame. They depend on its shape alone, so sums do not depend on the cluster."""
    return split_rows(height, max(4, 2 * round(height * width / BLOCK_PIXELS / 2)))


def with_halo(own: range, halo: int, height: int) -> range:
    """`own` and at least `halo` more rows each side, starting on an even row."""
    halo += halo % 2
    return range(max(0, own.start - halo), min(height, own.stop + halo))
