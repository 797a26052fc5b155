"""Suppressing detections that are only the background, displaced by a pixel or two."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.kde.strips import LANES
from bgs.numerics.jit import inline, kernel

# A disc of diameter 5, nearest first. Its centre has already rejected the pixel.
DISC = np.array(
    sorted(
        ((dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if 0 < dy * dy + dx * dx <= 5),
        key=lambda offset: offset[0] ** 2 + offset[1] ** 2,
    )
)
# Densities as multiples of the threshold. Bounding a pixel's say lets the search of its neighbours, and of a
# component that is plainly an object, stop early.
COMPONENT_MEAN = 10.0
CEILING = 30.0
FLOOR = 1e-6


def clear_displaced(
    detected: np.ndarray, samples: np.ndarray, bandwidth: np.ndarray, frame: np.ndarray, threshold: float
) -> None:
    """Clear pixels of the (row, column) flags that a neighbour explains, if their whole component is too."""
    count, components = cv2.connectedComponents(detected.view(np.uint8), connectivity=8)
    pixels = np.flatnonzero(detected)
    _clear(detected, pixels, components.ravel()[pixels], count, samples, bandwidth, frame, threshold)


@inline
def _density(
    samples: np.ndarray, bandwidth: np.ndarray, frame: np.ndarray, pixel: int, owner: int, threshold: float
) -> float:
    """The density of `pixel`'s value under `owner`'s samples, in thresholds, up to the ceiling."""
    _, count, channels, _ = samples.shape
    strip, lane = np.uint64(owner) // np.uint64(LANES), np.uint64(owner) % np.uint64(LANES)
    second, third = channels >> 1, channels - 1
    unit = 1 / (count * threshold)
    for channel in range(channels):
        unit *= (2 * np.pi) ** -0.5 / bandwidth[channel, strip, lane]
    value = frame[:, pixel // LANES, pixel % LANES]
    r, g, b = np.float32(value[0]), np.float32(value[second]), np.float32(value[third])
    # Grey counts its one channel three times.
    rate = np.float32(channels / 6)
    r_rate, g_rate = rate / bandwidth[0, strip, lane] ** 2, rate / bandwidth[second, strip, lane] ** 2
    b_rate = rate / bandwidth[third, strip, lane] ** 2
    negligible = np.float32(np.log(unit / FLOOR))
    total = 0.0
    for i in range(count):
        exponent = (r - np.float32(samples[strip, i, 0, lane])) ** 2 * r_rate
        if exponent < negligible:
            exponent += (g - np.float32(samples[strip, i, second, lane])) ** 2 * g_rate
            exponent += (b - np.float32(samples[strip, i, third, lane])) ** 2 * b_rate
            if exponent < negligible:
                total += unit * np.exp(-exponent)
                if total >= CEILING:
                    return CEILING
    return total


@kernel
def _clear(
    detected: np.ndarray,
    pixels: np.ndarray,
    components: np.ndarray,
    count: int,
    samples: np.ndarray,
    bandwidth: np.ndarray,
    frame: np.ndarray,
    threshold: float,
) -> None:
    height, width = detected.shape
    # By how much a component's log product would pass, were its unvisited pixels all at the ceiling.
    slack = np.zeros(count)
    for component in components:
        slack[component] += np.log(CEILING / COMPONENT_MEAN)
    explained = np.zeros(len(pixels), np.bool_)
    for n, pixel in enumerate(pixels):
        if slack[components[n]] <= 0:
            continue
        best = FLOOR
        for offset in range(len(DISC)):
            y, x = pixel // width + DISC[offset, 0], pixel % width + DISC[offset, 1]
            if 0 <= y < height and 0 <= x < width:
                best = max(best, _density(samples, bandwidth, frame, pixel, y * width + x, threshold))
                if best >= CEILING:
                    break
        slack[components[n]] -= np.log(CEILING / best)
        explained[n] = best > 1
    for n, pixel in enumerate(pixels):
        if explained[n] and slack[components[n]] > 0:
            detected[pixel // width, pixel % width] = False
