"""How far each pixel or cell of a frame is from a background, in deviations."""

from __future__ import annotations

import numpy as np

from bgs.numerics.jit import kernel

STEPS = 8  # a score's levels for each deviation
CLIPPED = 230  # a brighter level may be clipped white, which hides how bright it really is
RELIT_ERROR = 0.1  # the share of a correction for light that may be wrong


def deviations(
    frame: np.ndarray, means: np.ndarray, variance: np.ndarray, light: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """For uint8 (Y Cb Cr, row, column), against the nearest of several backgrounds in this light.

    It gives the uint8 scores in STEPS, the number of that background at each, and the highest score.
    """
    found = np.empty((2, *frame.shape[1:]), np.uint8)
    return (
        found[0],
        found[1],
        _compare(frame.ravel(), means.ravel(), len(means), variance.ravel(), light, found.ravel()),
    )


@kernel
def _compare(
    frame: np.ndarray,
    mean: np.ndarray,
    count: int,
    variance: np.ndarray,
    light: np.ndarray,
    found: np.ndarray,
) -> int:
    f, u, area = np.float32, np.uint64, len(found) // 2
    gain_y, gain_u, gain_v = light[0, 0], light[1, 0], light[2, 0]
    lift_y, lift_u, lift_v = light[0, 1], light[1, 1], light[2, 1]
    peak = np.uint8(0)
    for number in range(count):
        first, peak = number * (len(mean) // count), np.uint8(0)
        for at in range(area):
            seen, plain = f(frame[at]), f(mean[u(first + at)])
            lit = gain_y * plain + lift_y
            expected = min(
                max(seen, min(lit, max(plain, f(CLIPPED)))), max(lit, plain if plain > f(CLIPPED) else f(0))
            )
            du = f(frame[u(area + at)]) - gain_u * f(mean[u(first + area + at)]) - lift_u
            dv = f(frame[u(2 * area + at)]) - gain_v * f(mean[u(first + 2 * area + at)]) - lift_v
            doubt = f(RELIT_ERROR * RELIT_ERROR) * (lit - plain) * (lit - plain)
            luma, chroma = (seen - expected) * (seen - expected), du * du + dv * dv
            squared = luma / (variance[at] + doubt) + chroma / (variance[u(area + at)] + f(0.25) * doubt)
            score = np.uint8(np.int32(min(f(STEPS) * np.sqrt(squared), f(255))))
            nearer = (number == 0) | (score < found[at])
            found[u(area + at)] = number if nearer else found[u(area + at)]
            found[at] = score = score if nearer else found[at]
            peak = max(peak, score)
    return int(peak)
