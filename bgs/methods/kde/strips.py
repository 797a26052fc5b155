"""The memory layout of sample models: 8x8 squares of pixels, each unrolled into a strip of one cache line.

Samples are uint8 (strip, sample, channel, lane). A strip's first few samples settle most pixels, and the
others are then never fetched from memory; an object touches fewer squares than it would runs of a row.
Frames are (channel, strip, lane), and flags (strip, lane).
"""

from __future__ import annotations

import numpy as np

SIDE = 8
LANES = SIDE * SIDE


def to_strips(image: np.ndarray) -> np.ndarray:
    """A copy of (..., row, column) as (..., strip, lane), padded with zeros."""
    *leading, height, width = image.shape
    if height % SIDE or width % SIDE:
        image = np.pad(image, [(0, 0)] * len(leading) + [(0, -height % SIDE), (0, -width % SIDE)])
    return _transposed(image, SIDE, image.shape[-1] // SIDE).reshape(*leading, -1, LANES)


def from_strips(strips: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A copy of (..., strip, lane) as (..., row, column)."""
    across = -(-shape[1] // SIDE)
    padded = _transposed(strips, across, SIDE).reshape(*strips.shape[:-2], -1, across * SIDE)
    return np.ascontiguousarray(padded[..., : shape[0], : shape[1]])


def strip_major(images: np.ndarray) -> np.ndarray:
    """A copy of (sample, channel, row, column) in the layout of samples."""
    return np.moveaxis(to_strips(images), -2, 0).copy()


def _transposed(array: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Transpose each rows x columns grid of runs of SIDE pixels, moving a run as one element."""
    runs = np.ascontiguousarray(array).view(f"V{SIDE * array.itemsize}").reshape(-1, rows, columns)
    return runs.swapaxes(1, 2).copy().view(array.dtype)
