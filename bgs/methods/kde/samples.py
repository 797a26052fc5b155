"""Choosing samples, queueing them, and estimating kernel bandwidths from them."""

from __future__ import annotations

from hashlib import blake2b

import numpy as np

from bgs.methods.kde.density import clear_explained
from bgs.methods.kde.strips import LANES
from bgs.numerics.jit import kernel
from bgs.numerics.picture import read_only

MAX_BANDWIDTH = 36.5
MEDIAN_STEP = 0.68 * 2**0.5  # the median of |a - b|, for two draws from a normal of deviation 1


def first_pairs(frames: int, samples: int) -> np.ndarray:
    """Positions of pairs of consecutive frames, spread evenly over `frames` frames."""
    firsts = np.linspace(0, max(frames - 2, 0), samples // 2).round().astype(int)
    return np.minimum(firsts[:, None] + [0, 1], frames - 1).ravel()


def starts_pair(frame: int, interval: int, seed: int) -> bool:
    """Whether this frame and its successor are the pair drawn from their interval.

    The draw depends on the interval's number alone, so every band and every retry makes the same one.
    """
    number, position = divmod(frame, interval)
    draw = int.from_bytes(blake2b(f"{seed} {number}".encode(), digest_size=8).digest())
    return frame >= 0 and position == draw % (interval - 1)


def replace_outliers(samples: np.ndarray, bandwidth: np.ndarray, share: float) -> None:
    """Overwrite each pair that less than `share` of its pixel's samples agree with by one that more do.

    A pixel with no such pair is restless rather than crossed by an object, and keeps them all.
    """
    strips, count, channels, _ = samples.shape
    rare = np.ones((count, strips, LANES), bool)
    for sample, flags in enumerate(rare):
        clear_explained(flags, samples, bandwidth, read_only(samples[:, sample].swapaxes(0, 1)), 0.0, share)
    rare = rare[::2] | rare[1::2]
    rare &= ~rare.all(axis=0)
    pairs = samples.reshape(strips, count // 2, 2 * channels, LANES)
    order = [*range(1, count // 2), *range(count // 2)]  # twice round, so that the first pairs find one too
    for pair in order:
        strip, lane = np.nonzero(rare[pair] & ~rare[pair - 1])
        pairs[strip, pair, :, lane] = pairs[strip, pair - 1, :, lane]
        rare[pair, strip, lane] = False


def mean_sample(samples: np.ndarray) -> np.ndarray:
    """Each pixel's mean sample, as uint8 (channel, strip, lane)."""
    count = samples.shape[1]
    return ((samples.sum(axis=1, dtype=np.uint16) + count // 2) // count).astype(np.uint8).swapaxes(0, 1)


@kernel
def push(samples: np.ndarray, oldest: np.ndarray, frame: np.ndarray, accept: np.ndarray) -> None:
    """Overwrite the oldest sample of each accepted pixel."""
    strips, count, channels, _ = samples.shape
    for strip in range(strips):
        shared, stragglers = oldest[strip, 0], 0
        for lane in range(LANES):
            stragglers += (oldest[strip, lane] != shared) | (not accept[strip, lane])
        for channel in range(channels):
            if stragglers == 0:
                for lane in range(LANES):
                    samples[strip, shared, channel, lane] = frame[channel, strip, lane]
            else:
                for lane in range(LANES):
                    if accept[strip, lane]:
                        samples[strip, oldest[strip, lane], channel, lane] = frame[channel, strip, lane]
        for lane in range(LANES):
            following = np.uint8(oldest[strip, lane] + accept[strip, lane])
            oldest[strip, lane] = 0 if following == count else following


@kernel
def bandwidths(samples: np.ndarray, least: float) -> np.ndarray:
    """Kernel bandwidths as float32 (channel, strip, lane), from the median step within pairs.

    The median is found bit by bit, by counting, and then interpolated within its grey level.
    """
    strips, count, channels, _ = samples.shape
    pairs = count // 2
    half = np.uint8((pairs + 1) // 2)
    out = np.empty((channels, strips, LANES), np.float32)
    steps = np.empty((pairs, LANES), np.uint8)
    median, below, equal = np.empty(LANES, np.uint8), np.empty(LANES, np.uint8), np.empty(LANES, np.uint8)
    for strip in range(strips):
        for channel in range(channels):
            for pair in range(pairs):
                for lane in range(LANES):
                    a, b = (
                        samples[strip, 2 * pair, channel, lane],
                        samples[strip, 2 * pair + 1, channel, lane],
                    )
                    steps[pair, lane] = min(np.uint8(max(a, b) - min(a, b)), np.uint8(63))
            median[:] = 0
            for bit in (32, 16, 8, 4, 2, 1):
                below[:] = 0
                for pair in range(pairs):
                    for lane in range(LANES):
                        below[lane] += steps[pair, lane] < np.uint8(median[lane] + bit)
                for lane in range(LANES):
                    median[lane] += bit if below[lane] < half else 0
            below[:] = 0
            equal[:] = 0
            for pair in range(pairs):
                for lane in range(LANES):
                    below[lane] += steps[pair, lane] < median[lane]
                    equal[lane] += steps[pair, lane] == median[lane]
            for lane in range(LANES):
                low, high = max(median[lane] - 0.5, 0.0), median[lane] + 0.5
                step = low + (high - low) * (pairs / 2 - below[lane]) / equal[lane]
                out[channel, strip, lane] = min(max(step / MEDIAN_STEP, least), MAX_BANDWIDTH)
    return out
