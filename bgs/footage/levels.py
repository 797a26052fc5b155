"""Bringing 16-bit footage down to 8 bits without losing its contrast."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

Levels = tuple[int, int]
FULL_SCALE = 65535


def robust_levels(pixels: np.ndarray) -> Levels:
    """The scene's range, ignoring dead pixels, with as much again on each side for what comes later.

    It spans at least 255 counts: stretching further would only amplify noise.
    """
    low, high = (int(value) for value in np.percentile(pixels, [0.5, 99.5]))
    span = min(max(3 * (high - low), 255), FULL_SCALE)
    start = min(max((low + high - span) // 2, 0), FULL_SCALE - span)
    return start, start + span


def to_eight_bits(pixels: np.ndarray, levels: Levels) -> np.ndarray:
    """16-bit pixels mapped linearly, so that `levels` become 0 and 255."""
    return _table(*levels).take(pixels)


@lru_cache(maxsize=64)
def _table(low: int, high: int) -> np.ndarray:
    scaled = (np.arange(FULL_SCALE + 1) - low) * (255 / max(high - low, 1))
    return scaled.round().clip(0, 255).astype(np.uint8)
