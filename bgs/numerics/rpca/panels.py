"""Blocks cut into panels: runs of columns small enough that a whole iteration on one stays in cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import product
from typing import Any

import numpy as np

from bgs.numerics.blocked import Block, add
from bgs.numerics.svd import PANEL_PIXELS

PATCH = 4  # side of the spatial blocks


@dataclass
class Panel:
    """Some columns of the matrix D, and a solver's arrays for them, which `panel[name]` holds."""

    read: Callable[[], np.ndarray]  # makes `data`, or gives a view of a stored copy
    dtype: np.dtype  # of the solver's arrays
    index: tuple[Any, ...]  # where it lies in the block's data
    shape: tuple[int, ...]  # and its shape there
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __setitem__(self, name: str, array: np.ndarray) -> None:
        self.arrays[name] = array

    @cached_property
    def data(self) -> np.ndarray:
        """D as contiguous (frames, columns), until `release`. Footage is made anew from its frames."""
        return self.read()

    def release(self) -> None:
        """Free the cached `data`."""
        vars(self).pop("data", None)

    @property
    def values(self) -> np.ndarray:
        """D in the solver's precision. Read-only."""
        return self.data.astype(self.dtype, copy=False)

    @property
    def residual(self) -> np.ndarray:
        """D - L - S, for a solver that stores both."""
        return self.data - self["low"] - self["sparse"]

    def zeros(self, *names: str) -> None:
        """Create arrays of zeros under these names."""
        for name in names:
            self[name] = np.zeros_like(self.data, self.dtype)


def cut_matrix(block: Block, dtype: np.dtype, exponent: int) -> None:
    """Make the panels of a plain matrix, multiplied by 2 ** exponent."""
    frames, pixels = block.data.shape
    width = max(PANEL_PIXELS // 2, frames)
    block.work["panels"] = panels = []
    for first in range(0, pixels, width):
        index = np.s_[:, first : first + width]
        data = block.data[index].astype(dtype, order="C")
        panels.append(Panel(np.ldexp(data, exponent, out=data).view, dtype, index, data.shape))


def cut_tile(
    block: Block, shape: tuple[int, ...], read: Callable[[range, range], np.ndarray], patch: int
) -> None:
    """Make float32 panels of a (frames, planes, rows, columns) tile: rectangles of whole patches.

    The tile is not stored: `read(rows, columns)` gives a rectangle as (frames, entries) when it is needed.
    """
    frames, planes, height, width = shape
    across = min(width, patch * (PANEL_PIXELS // (patch * patch * planes)))
    down = patch * max(1, PANEL_PIXELS // (patch * across * planes))
    block.work["panels"] = panels = []
    for top, left in product(range(0, height, down), range(0, width, across)):
        rows, columns = range(height)[top : top + down], range(width)[left : left + across]
        index = np.s_[:, :, top : top + down, left : left + across]
        size = (frames, planes, len(rows), len(columns))
        panels.append(Panel(partial(read, rows, columns), np.dtype(np.float32), index, size))


def sweep(block: Block, step: Callable[..., Any], *args: Any) -> Any:
    """Run `step` on every panel, and add the results."""

    def visit(panel: Panel) -> Any:
        result = step(panel, *args)
        panel.release()
        return result

    return reduce(add, map(visit, block.work["panels"]))
