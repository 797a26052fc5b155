"""Blocks cut into panels: runs of columns small enough that a whole iteration on one stays in cache.

On a device they are as large as its memory can spare, since each costs a few waits and some dozen launches.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import product
from typing import Any

import numpy as np

from bgs.numerics.blocked import Block, add
from bgs.numerics.devices import CPU, cast, library, to_device, using
from bgs.numerics.svd import PANEL_PIXELS

PATCH = 4  # side of the spatial blocks
DEVICE_ENTRIES = 1 << 24  # of a panel on a device
TEMPORARY_BYTES = 96  # for each entry of the panel that is being worked on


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
        return cast(self.data, self.dtype)

    @property
    def residual(self) -> np.ndarray:
        """D - L - S, for a solver that stores both."""
        return self.data - self["low"] - self["sparse"]

    def zeros(self, *names: str) -> None:
        """Create arrays of zeros under these names."""
        for name in names:
            self[name] = library(self.data).zeros_like(self.values)


def device_bytes(entries: int, entry_bytes: float) -> int:
    """What a device needs for a matrix, given the bytes that D and the solver keep for each entry."""
    return int(entries * entry_bytes + min(entries, DEVICE_ENTRIES) * TEMPORARY_BYTES)


def rescale(array: np.ndarray, exponent: int) -> np.ndarray:
    """Multiply by 2 ** exponent in place: in two steps, as the power itself may be out of range."""
    array *= 2.0 ** (exponent // 2)
    array *= 2.0 ** (exponent - exponent // 2)
    return array


def cut_matrix(block: Block, dtype: np.dtype, exponent: int, device: str = CPU) -> None:
    """Make the panels of a plain matrix, multiplied by 2 ** exponent."""
    frames, pixels = block.data.shape
    width = max(PANEL_PIXELS // 2, frames) if device == CPU else max(1, DEVICE_ENTRIES // frames)
    panels: list[Panel] = []
    block.work.update(panels=panels, device=device)
    for first in range(0, pixels, width):
        index = np.s_[:, first : first + width]
        data = rescale(to_device(cast(block.data[index], dtype, copy=True), device), exponent)
        panels.append(Panel(partial(_stored, data), dtype, index, data.shape))


def cut_tile(
    block: Block, shape: tuple[int, ...], read: Callable[[range, range], np.ndarray], patch: int, device: str
) -> None:
    """Make float32 panels of a (frames, planes, rows, columns) tile: rectangles of whole patches.

    `read(rows, columns)` gives a rectangle as (frames, entries). On the CPU it is read whenever it is needed,
    to save memory. It is sent to a device once.
    """
    frames, planes, height, width = shape
    entries = PANEL_PIXELS if device == CPU else DEVICE_ENTRIES // frames
    across = min(width, patch * (entries // (patch * patch * planes)))
    down = patch * max(1, entries // (patch * across * planes))
    panels: list[Panel] = []
    block.work.update(panels=panels, device=device)
    for top, left in product(range(0, height, down), range(0, width, across)):
        rows, columns = range(height)[top : top + down], range(width)[left : left + across]
        index = np.s_[:, :, top : top + down, left : left + across]
        reader = partial(read, rows, columns)
        if device != CPU:
            reader = partial(_stored, to_device(reader(), device))
        panels.append(Panel(reader, np.dtype(np.float32), index, (frames, planes, len(rows), len(columns))))


def _stored(data: np.ndarray) -> np.ndarray:
    return data


def sweep(block: Block, step: Callable[..., Any], *args: Any) -> Any:
    """Run `step` on every panel, and add the results."""

    def visit(panel: Panel) -> Any:
        result = step(panel, *args)
        panel.release()
        return result

    with using(block.work["device"]):
        return reduce(add, map(visit, block.work["panels"]))


def drain(block: Block, read: Callable[[Panel], Any]) -> Iterator[tuple[Panel, Any]]:
    """Each panel and what `read` makes of it. They are taken from the block, so that their arrays go."""
    panels = block.work.pop("panels")
    while panels:
        panel = panels.pop()
        with using(block.work["device"]):
            result = read(panel)
        yield panel, result
