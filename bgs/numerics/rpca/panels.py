"""Blocks cut into panels: runs of columns small enough that a whole iteration on one stays in cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from bgs.numerics.blocked import Block, add
from bgs.numerics.svd import PANEL_PIXELS

PATCH = 4  # side of the spatial blocks; no panel of a tile cuts through one


@dataclass
class Panel:
    """Some columns of the matrix D, and a solver's arrays for them, which `panel[name]` holds."""

    data: np.ndarray  # (frames, columns), contiguous; int16 for footage
    dtype: np.dtype  # of the solver's arrays
    index: tuple[Any, ...]  # where it lies in the block's data
    shape: tuple[int, ...]  # and its shape there
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __setitem__(self, name: str, array: np.ndarray) -> None:
        self.arrays[name] = array

    @property
    def values(self) -> np.ndarray:
        """D in the solver's precision. Read-only."""
        return self.data.astype(self.dtype, copy=False)

    def zeros(self, *names: str) -> None:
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
        panels.append(Panel(np.ldexp(data, exponent, out=data), dtype, index, data.shape))


def cut_tile(block: Block, tile: np.ndarray) -> None:
    """Make float32 panels of (frames, planes, rows, columns): rectangles of whole patches."""
    frames, planes, height, width = tile.shape
    across = min(width, PATCH * (PANEL_PIXELS // (PATCH * PATCH * planes)))
    down = PATCH * max(1, PANEL_PIXELS // (PATCH * across * planes))
    block.work["panels"] = panels = []
    for top, left in product(range(0, height, down), range(0, width, across)):
        index = np.s_[:, :, top : top + down, left : left + across]
        data = tile[index].copy()
        panels.append(Panel(data.reshape(frames, -1), np.dtype(np.float32), index, data.shape))


def sweep(block: Block, step: Callable[..., Any], *args: Any) -> Any:
    """Run `step` on every panel, and add the results."""
    return reduce(add, (step(panel, *args) for panel in block.work["panels"]))
