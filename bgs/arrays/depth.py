"""Bringing uint16 and float frames to the 8 bits that methods work in."""

from __future__ import annotations

from typing import Any

import numpy as np
from dask import delayed

from bgs.errors import UsageError
from bgs.footage.levels import robust_levels
from bgs.numerics.frames import spread

SAMPLES = 8  # frames
PICTURE_CONTRAST = 0.25  # of the range to 1 or 255; floats with less are dim, or readings such as degrees
OVERSHOOT = 0.1  # of a picture's range, by which noise or filters may have carried floats past it
NOISE_LEVELS = 2  # stretching noise to more would gain nothing


def find_levels(frames: Any) -> Any:
    """The values that are to become 0 and 255, from a sample of the frames. Lazy for a Dask array."""
    sample = frames[spread(len(frames), SAMPLES)]
    return delayed(_levels)(sample) if hasattr(frames, "dask") else _levels(sample)


def _levels(sample: np.ndarray) -> np.ndarray:
    least, most = float(_finite(sample).min()), float(sample.max())
    if sample.dtype.kind == "u":
        return np.array((0, 255) if most <= 255 else robust_levels(sample), float)
    low, high = np.percentile(sample.astype(np.float32, copy=False), [0.5, 99.5]).tolist()
    white = 1.0 if high <= 1 + OVERSHOOT and most <= 2 else 255.0
    if low >= -OVERSHOOT * white and high <= (1 + OVERSHOOT) * white:
        grey = sample.astype(np.float32) * (255 / white)
        were_bytes = grey.max() >= 1 and np.allclose(grey, grey.round(), rtol=1e-3, atol=0)
        if were_bytes or most - least >= PICTURE_CONTRAST * white:
            return np.array([0.0, white])
    noise = float(np.median(np.abs(sample[-1].astype(float) - sample[max(0, len(sample) - 2)])))
    span = max(3 * (high - low), 255 * noise / NOISE_LEVELS) or 2 * (most - least) or 1
    return (low + high) / 2 + np.array([-span, span]) / 2


def checked_levels(levels: Any) -> np.ndarray:
    """Levels as a user gives them."""
    try:
        low, high = map(float, levels)
    except (TypeError, ValueError):
        low = high = 0
    if not -np.inf < low < high < np.inf:
        raise UsageError(f"levels are the values that become 0 and 255, such as (0, 4095), not {levels!r}")
    return np.array([low, high])


def scaled(frames: Any, levels: Any) -> Any:
    """The frames as uint8. Lazy for a Dask array."""
    if hasattr(frames, "dask"):
        return frames.map_blocks(scaled, levels, meta=np.empty((0,) * frames.ndim, np.uint8))
    low, high = levels
    result = np.empty(frames.shape, np.uint8)
    for frame, out in zip(frames, result, strict=True):  # one at a time, as floats are large
        out[:] = np.rint((_finite(frame) - low) * (255 / (high - low))).clip(0, 255)
    return result


def _finite(pixels: np.ndarray) -> np.ndarray:
    if not np.isfinite(pixels).all():
        raise UsageError("frames hold NaN or infinity: fill those pixels, or leave those frames out")
    return pixels
