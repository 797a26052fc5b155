"""Suppressing detections that are only the background, displaced by a pixel or two."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.kde.strips import LANES, SIDE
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

KERNEL_STEPS = 32
KERNEL = np.exp(-np.arange(80 * KERNEL_STEPS) / KERNEL_STEPS)


def without_displaced(
    detected: np.ndarray, samples: np.ndarray, bandwidth: np.ndarray, frame: np.ndarray, threshold: float
) -> np.ndarray:
    """The (row, column) flags, less those that a neighbour explains if their whole component is explained."""
    count, components = cv2.connectedComponents(detected.view(np.uint8), connectivity=8)
    pixels = np.flatnonzero(detected)
    kept = detected.copy()
    _clear(kept, pixels, components.ravel()[pixels], count, samples, bandwidth, frame, threshold)
    return kept


@inline
def _locate(y: int, x: int, width: int) -> tuple[np.uint64, np.uint64]:
    """A pixel's strip and lane."""
    return np.uint64(y // SIDE * -(-width // SIDE) + x // SIDE), np.uint64(y % SIDE * SIDE + x % SIDE)


@inline
def _find_range(ranges: np.ndarray, samples: np.ndarray, strip: int) -> None:
    for channel in range(samples.shape[2]):
        ranges[strip, 0, channel], ranges[strip, 1, channel] = 255, 0
        for i in range(samples.shape[1]):
            for lane in range(LANES):
                sample = samples[strip, i, channel, lane]
                ranges[strip, 0, channel, lane] = min(ranges[strip, 0, channel, lane], sample)
                ranges[strip, 1, channel, lane] = max(ranges[strip, 1, channel, lane], sample)


@inline
def _kernel(exponent: float) -> float:
    return KERNEL[np.uint64(np.int32(min(exponent * KERNEL_STEPS + 0.5, len(KERNEL) - 1)))]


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
    strips, size, channels, _ = samples.shape
    second, third = channels >> 1, channels - 1  # grey counts a third of its one channel three times
    ranges, ranged = np.empty((strips, 2, channels, LANES), np.uint8), np.zeros(strips, np.bool_)
    # By how much a component's log product would pass, were its unvisited pixels all at the ceiling.
    slack = np.zeros(count)
    for component in components:
        slack[component] += np.log(CEILING / COMPONENT_MEAN)
    explained = np.zeros(len(pixels), np.bool_)
    for n, pixel in enumerate(pixels):
        if slack[components[n]] <= 0:
            continue
        row, column, best = pixel // width, pixel % width, FLOOR
        strip, lane = _locate(row, column, width)
        value = frame[:, strip, lane]
        r, g, b = np.int64(value[0]), np.int64(value[second]), np.int64(value[third])
        for offset in range(len(DISC)):
            y, x = row + DISC[offset, 0], column + DISC[offset, 1]
            if best >= CEILING or not (0 <= y < height and 0 <= x < width):
                continue
            strip, lane = _locate(y, x, width)
            if not ranged[strip]:
                _find_range(ranges, samples, strip)
                ranged[strip] = True
            peak, least = 1 / threshold, 0.0
            for channel in range(channels):
                inverse, level = 1 / bandwidth[channel, strip, lane], np.int64(value[channel])
                outside = max(
                    ranges[strip, 0, channel, lane] - level, level - ranges[strip, 1, channel, lane], 0
                )
                peak *= inverse * (2 * np.pi) ** -0.5
                least += (outside * inverse) ** 2 / 2
            if peak * _kernel(least) <= best:  # too far from the range of the samples to do better
                continue
            r_rate = channels / 6 / bandwidth[0, strip, lane] ** 2
            g_rate = channels / 6 / bandwidth[second, strip, lane] ** 2
            b_rate = channels / 6 / bandwidth[third, strip, lane] ** 2
            total, enough = 0.0, CEILING * size / peak
            for i in range(size):
                total += _kernel(
                    (r - samples[strip, i, 0, lane]) ** 2 * r_rate
                    + (g - samples[strip, i, second, lane]) ** 2 * g_rate
                    + (b - samples[strip, i, third, lane]) ** 2 * b_rate
                )
                if total > enough:
                    break
            best = max(best, total * peak / size)
        slack[components[n]] -= np.log(CEILING / min(best, CEILING))
        explained[n] = best > 1
    for n, pixel in enumerate(pixels):
        if explained[n] and slack[components[n]] > 0:
            detected[pixel // width, pixel % width] = False
