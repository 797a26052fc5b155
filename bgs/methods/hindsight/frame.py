"""One picture at both sizes, each made only if it is asked for."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bgs.methods.hindsight import exposure
from bgs.methods.hindsight.grid import CELL, NEUTRAL, Grid, to_cells
from bgs.numerics.jit import kernel
from bgs.numerics.picture import Picture


class Frame:
    """Working pixels that are already in memory."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.cells = to_cells(pixels)
        self.probes = exposure.probes(self.cells)

    @property
    def pixels(self) -> np.ndarray:
        return self._pixels


class LazyFrame(Frame):
    """A large video frame. Most are quiet, and then cost only one pass over the decoder's planes."""

    def __init__(self, picture: Picture, grid: Grid, buffer: np.ndarray) -> None:
        self.picture, self.grid, self.buffer = picture, grid, buffer
        self.cells = np.full((3, grid.shape[0] // CELL, grid.shape[1] // CELL), NEUTRAL, np.uint8)
        side = CELL * grid.scale
        planes = picture.planes[:1] if grid.colour == "grey" else picture.planes
        for plane, size, out in zip(planes, (side, side // 2, side // 2), self.cells, strict=False):
            # With its rows' padding a plane is contiguous, which the kernel needs to be vectorised.
            _means(as_strided(plane, (len(plane), plane.strides[0]), writeable=False), size, out)
        self.probes = exposure.probes(self.cells)

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.grid.load(self.picture, self.buffer)


def frame_of(picture: Picture, grid: Grid, buffer: np.ndarray) -> Frame:
    whole_cells = grid.source == (grid.shape[0] * grid.scale, grid.shape[1] * grid.scale)
    in_rows = all(plane.strides[1] == 1 and plane.strides[0] > 0 for plane in picture.planes)
    if grid.scale > 1 and grid.space != "rgb" and whole_cells and in_rows:
        return LazyFrame(picture, grid, buffer)
    return Frame(grid.load(picture, buffer))


@kernel
def _means(plane: np.ndarray, side: int, out: np.ndarray) -> None:
    """The mean of each square of `side` pixels, a multiple of four."""
    height, width = out.shape
    columns = np.empty(width * side, np.uint16)
    fours = columns.view(np.uint64)
    share = np.float32(1 / side**2)
    for y in range(height):
        for first in range(y * side, (y + 1) * side, 4):
            a, b, c, d = plane[first], plane[first + 1], plane[first + 2], plane[first + 3]
            keep = np.uint16(first > y * side)
            for x in range(len(columns)):
                columns[x] = keep * columns[x] + a[x] + b[x] + c[x] + d[x]
        for x in range(len(fours)):
            fours[x] = fours[x] * np.uint64(0x0001000100010001) >> np.uint64(48)  # adds four 16-bit lanes
        count = len(fours)
        while count > width:
            count //= 2
            for x in range(count):
                fours[x] = fours[np.uint64(2 * x)] + fours[np.uint64(2 * x + 1)]
        for x in range(width):
            # Rounded as `to_cells` rounds.
            out[y, x] = np.int32(np.float32(np.int32(fours[x])) * share + np.float32(0.75))
