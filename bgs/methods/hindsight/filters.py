"""Filters over small squares, which kernels can call too. Planes are uint8, and radii at least 1."""

from __future__ import annotations

import numpy as np

from bgs.numerics.jit import inline, jitable, kernel


@jitable
def grown(plane: np.ndarray, radius: int) -> np.ndarray:
    """The greatest value in the square around each pixel."""
    return _extreme(plane, np.int64(radius))  # Numba would compile a copy for each constant


@jitable
def shrunk(plane: np.ndarray, radius: int) -> np.ndarray:
    """The least value in the square around each pixel."""
    return _extreme(plane, np.int64(-radius))


@jitable
def closed(mask: np.ndarray, radius: int) -> np.ndarray:
    return shrunk(grown(mask, radius), radius)


def contrast(plane: np.ndarray) -> np.ndarray:
    """The range of values in each 3x3 neighbourhood."""
    return grown(plane, 1) - shrunk(plane, 1)


@inline
def _pick(one: int, other: int, greatest: bool) -> int:
    return one if (one > other) == greatest else other


@kernel
def _extreme(plane: np.ndarray, radius: int) -> np.ndarray:
    """Across and then down, a pixel at a time. A negative radius asks for the least."""
    height, width = plane.shape
    out, across = np.empty((height, width), np.uint8), np.empty((height, width), np.uint8)
    values, greatest, u = plane.ravel(), radius > 0, np.uint64
    for turn in range(2 * abs(radius)):
        target, step, length = (out.ravel(), width, height) if turn % 2 else (across.ravel(), 1, width)
        # One long loop is fastest. It is wrong at the ends of each line, which are then done again.
        for at in range(len(values) - 2 * step):
            most = _pick(values[at], values[u(at + step)], greatest)
            target[u(at + step)] = _pick(most, values[u(at + 2 * step)], greatest)
        inward = u(step * (length > 1))
        for start in range(0, len(values), step * length):
            for line in range(step):
                first, last = u(start + line), u(start + line + step * (length - 1))
                target[first] = _pick(values[first], values[first + inward], greatest)
                target[last] = _pick(values[last], values[last - inward], greatest)
        values = target
    return out
