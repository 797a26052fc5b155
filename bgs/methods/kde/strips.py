"""The memory layout of sample models: pixels in row order, cut into strips that fill a cache line.

Samples are uint8 (strip, sample, channel, lane). A strip's first few samples settle most pixels, and the
others are then never fetched from memory. Frames are (channel, strip, lane), and flags (strip, lane).
"""

from __future__ import annotations

import numpy as np

LANES = 64


def to_strips(image: np.ndarray) -> np.ndarray:
    """(..., row, column) as (..., strip, lane), without a copy where the pixels fill whole strips."""
    flat = image.reshape(*image.shape[:-2], -1)
    if spare := -flat.shape[-1] % LANES:
        flat = np.concatenate([flat, np.zeros((*flat.shape[:-1], spare), flat.dtype)], axis=-1)
    return flat.reshape(*flat.shape[:-1], -1, LANES)


def from_strips(strips: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A (..., row, column) view of (..., strip, lane)."""
    leading = strips.shape[:-2]
    return strips.reshape(*leading, -1)[..., : shape[0] * shape[1]].reshape(*leading, *shape)


def strip_major(images: np.ndarray) -> np.ndarray:
    """A copy of (sample, channel, row, column) in the layout of samples."""
    return np.moveaxis(to_strips(images), -2, 0).copy()
