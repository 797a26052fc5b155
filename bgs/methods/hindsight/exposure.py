"""Changes of light over the whole picture: a robust gain and offset for each channel."""

from __future__ import annotations

import numpy as np

from bgs.methods.hindsight.grid import NEUTRAL
from bgs.numerics.jit import inline, kernel, reordering

PROBES = 600
GUESSES = 24
VOTE = 16  # of a point right on a line; whole numbers add up in vector registers
TOLERANCE = 4.0  # levels
LEAST_GAIN = 0.1
LEAST_RANGE = 6  # levels: a flatter channel says little about gain


def probes(cells: np.ndarray) -> np.ndarray:
    """Cells on a coarse lattice, as float32 (..., channel, probe)."""
    step = max(1, round((cells.shape[-2] * cells.shape[-1] / PROBES) ** 0.5))
    lattice = cells[..., step // 2 :: step, step // 2 :: step] if min(cells.shape[-2:]) > step else cells
    return lattice.astype(np.float32, order="C").reshape(*cells.shape[:-2], -1)


def unchanged() -> np.ndarray:
    """The light that changes nothing."""
    return np.array([[1, 0]] * 3, np.float32)


def measure(before: np.ndarray, after: np.ndarray, black: int) -> tuple[np.ndarray, float]:
    """The (channel, gain and offset) that turn one set of probes into the other, and the share that agree."""
    light, agree = np.empty((3, 2), np.float32), np.ones(before.shape[1], np.bool_)
    _fit_lines(before, after, black, agree, light)
    return light, np.count_nonzero(agree) / len(agree)


def apply(light: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """uint8 (channel, row, column) pixels in this light."""
    out = np.empty(pixels.shape, np.uint8)
    _apply(light, pixels.reshape(3, -1), out.reshape(3, -1))
    return out


def inverse(light: np.ndarray) -> np.ndarray:
    """The light that undoes this one, as far as a channel has any gain left."""
    gains = [max(gain, LEAST_GAIN) for gain in light[:, 0].tolist()]
    return np.array(
        [(1 / g, -offset / g) for g, offset in zip(gains, light[:, 1].tolist(), strict=True)], np.float32
    )


def size(light: np.ndarray, levels: np.ndarray) -> float:
    """How far the light moves a picture, in levels, given the (channel, mean and deviation) of its values."""
    return max(
        abs((gain - 1) * mean + offset) + abs(gain - 1) * deviation
        for (gain, offset), (mean, deviation) in zip(light.tolist(), levels.tolist(), strict=True)
    )


@kernel
def _apply(light: np.ndarray, pixels: np.ndarray, out: np.ndarray) -> None:
    f = np.float32
    for channel in range(3):
        gain, offset = light[channel, 0], light[channel, 1] + f(0.5)
        for at in range(pixels.shape[1]):
            out[channel, at] = np.int32(min(max(gain * f(pixels[channel, at]) + offset, f(0)), f(255)))


@reordering
def _fit_lines(
    before: np.ndarray, after: np.ndarray, black: int, agree: np.ndarray, light: np.ndarray
) -> None:
    for channel in range(3):
        origin, luma = (NEUTRAL, False) if channel else (black, True)
        light[channel, 0], light[channel, 1] = _fit_line(before[channel], after[channel], origin, luma, agree)


@inline
def _fit_line(
    before: np.ndarray, after: np.ndarray, origin: int, luma: bool, agree: np.ndarray
) -> tuple[float, float]:
    """The line through most of the points that still `agree`. Those off it no longer do."""
    f, count = np.float32, len(before)
    best, gain, offset = -1.0, 1.0, 0.0
    # The first guess is no change. Then come lines through two points, and through one and the origin.
    for guess in range(GUESSES):
        one, other = guess * 7919 % count, (guess * 104729 + count // 2) % count
        run, slope, close = before[one] - before[other], 1.0, 0.0
        if guess % 2 and abs(run) > 2 * TOLERANCE:
            slope, close = (after[one] - after[other]) / run, 0.22  # some line loosely fits any cloud
            if not (0.4 if luma else -0.1) < slope < 4:  # a level line would explain any plain object
                continue
        elif guess and luma:
            slope = (abs(after[one] - origin) + 1) / (abs(before[one] - origin) + 1)
        a, b = f(slope), f(after[one] - slope * before[one] if guess else 0)
        votes = near = np.int32(0)
        for at in range(count):
            miss = abs(after[at] - min(a * before[at] + b, f(255)))
            votes = np.int32(votes + np.int32(max(f(VOTE) - f(VOTE / TOLERANCE) * miss, f(0))) * agree[at])
            near = np.int32(near + (agree[at] & (miss < f(2 * TOLERANCE))))
        # An object can fill most of the picture, so a change needs a majority and a clear lead.
        merit = votes * (1.0 if guess else 1.25)
        if merit > best and (guess == 0 or (2 * near > count and votes > close * VOTE * count)):
            best, gain, offset = merit, np.float64(a), np.float64(b)
        if guess == 0 and votes > 0.75 * VOTE * count:
            break

    for last in range(2):  # least squares on the points near the line
        n, x, y, xx, xy = 1e-3, 0.0, 0.0, 0.0, 0.0
        for at in range(count):
            level = before[at]
            expected = gain * level + offset
            miss, slack = after[at] - expected, TOLERANCE + 0.1 * abs(expected - level)
            weight = np.float64(agree[at] & (abs(miss) < slack))
            n, x, y = n + weight, x + weight * level, y + weight * miss
            xx, xy = xx + weight * level * level, xy + weight * level * miss
            off = (weight == 0) & (abs(after[at] - min(expected, 255.0)) > TOLERANCE + slack)
            agree[at] &= not (off & (last > 0))
        if n > count / 8:
            tilt = (xy - x * y / n) / (xx - x * x / n + LEAST_RANGE * LEAST_RANGE * n)
            gain, offset = gain + tilt, offset + (y - tilt * x) / n
    return gain, offset
