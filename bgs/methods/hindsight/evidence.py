"""How far each pixel or cell of a frame is from a background, in deviations."""

from __future__ import annotations

import numpy as np

from bgs.methods.hindsight.stats import BackgroundStats
from bgs.numerics.jit import kernel

STEPS = 8  # a score's levels for each deviation
CLIPPED = 230  # a brighter level may be clipped white, which hides how bright it really is
RELIT_ERROR = 0.1  # the share of a correction for light that may be wrong


def deviations(frame: np.ndarray, background: BackgroundStats, light: np.ndarray) -> np.ndarray:
    """uint8 (row, column), in STEPS, of uint8 (Y Cb Cr, row, column) against a background in this light."""
    score = np.empty(frame.shape[1:], np.uint8)
    _compare(*(planes.reshape(len(planes), -1) for planes in (frame, *background)), light, score.ravel())
    return score


@kernel
def _compare(
    frame: np.ndarray, mean: np.ndarray, variance: np.ndarray, light: np.ndarray, score: np.ndarray
) -> None:
    f = np.float32
    gain_y, gain_u, gain_v = light[0, 0], light[1, 0], light[2, 0]
    lift_y, lift_u, lift_v = light[0, 1], light[1, 1], light[2, 1]
    for at in range(len(score)):
        seen, plain = f(frame[0, at]), f(mean[0, at])
        lit = gain_y * plain + lift_y
        expected = min(
            max(seen, min(lit, max(plain, f(CLIPPED)))), max(lit, plain if plain > f(CLIPPED) else f(0))
        )
        du = f(frame[1, at]) - gain_u * f(mean[1, at]) - lift_u
        dv = f(frame[2, at]) - gain_v * f(mean[2, at]) - lift_v
        doubt = f(RELIT_ERROR**2) * (lit - plain) * (lit - plain)
        luma, chroma = (seen - expected) * (seen - expected), du * du + dv * dv
        squared = luma / (variance[0, at] + doubt) + chroma / (variance[1, at] + f(0.25) * doubt)
        score[at] = np.int32(min(f(STEPS) * np.sqrt(squared), f(255)))
