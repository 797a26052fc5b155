"""Small operations on uint8 frames of (channel, row, column)."""

from __future__ import annotations

import numpy as np


def spread(total: int, most: int) -> np.ndarray:
    """At most `most` positions out of `total`, evenly from the first to the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference in any channel."""
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=0)


def ranked(frames: np.ndarray, position: int | np.ndarray) -> np.ndarray:
    """Each pixel's value at `position`, were its values in at most 255 frames sorted.

    Finding it a bit at a time runs in vector registers, which sorting along time does not.
    """
    found = np.zeros(frames.shape[1:], np.uint8)
    for bit in np.uint8(128) >> np.arange(8, dtype=np.uint8):
        below = (frames < (found | bit)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        found |= (below <= position) * bit
    return found


def median(frames: np.ndarray) -> np.ndarray:
    """Each pixel's upper median over at most 255 frames."""
    return ranked(frames, len(frames) // 2)
