"""State kept in short runs of pixels, so that a run stays in cache for all of a tile's frames.

Inside a block, each field lies a constant distance from the next. The compiler can then see that fields do
not overlap, and vectorises a loop that updates many of them.
"""

import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.picture import read_only

BLOCK = 512
CACHE_LINE = 64


@kernel
def at(run: int, i: int) -> np.uint64:
    """The index of a run's pixel: unsigned, or Numba's allowance for negative ones stops vectorisation."""
    return np.uint64(run * BLOCK + i)


def to_blocks(planes: np.ndarray) -> np.ndarray:
    """(plane, row, column) as (block, plane, BLOCK), padded with zeros."""
    pixels = planes.reshape(len(planes), -1)
    padded = np.pad(pixels, ((0, 0), (0, -pixels.shape[1] % BLOCK)))
    return padded.reshape(len(planes), -1, BLOCK).swapaxes(0, 1)


def flat_pixels(tile: np.ndarray) -> np.ndarray:
    """A tile as read-only (time, channel, pixel)."""
    return read_only(tile).reshape(*tile.shape[:2], -1)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = 4 * int(np.prod(shape))
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(np.float32).reshape(shape)


def aligned(state: np.ndarray) -> np.ndarray:
    """The float32 array itself, or a copy if loading or sending it has left it off a cache line."""
    if state.ctypes.data % CACHE_LINE == 0 and state.flags.writeable:
        return state
    copy = aligned_zeros(state.shape)
    copy[:] = state
    return copy
