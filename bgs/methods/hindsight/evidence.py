"""How far each pixel or cell of a frame is from a background."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.methods.hindsight.grid import NEUTRAL, Box
from bgs.methods.hindsight.plates import Plate
from bgs.numerics.jit import kernel

STEPS = 8  # a score's levels for each deviation
FLARE = 8  # levels added before taking a ratio, since dark pixels have none worth the name
CLIPPED = 230
RELIT_ERROR = 0.1  # the share of a correction for light that may be wrong
TINT_ERROR = 0.3  # and of one for colour, which a drab scene measures badly
SAME_HUE = 7  # levels of chroma
DIMMEST_HUE = 0.4


class Evidence(NamedTuple):
    """uint8 planes."""

    score: np.ndarray  # deviations from the background, times STEPS
    distance: np.ndarray  # the same in plain levels
    shade: np.ndarray  # brightness in hundredths of the background's; 255 where the hue differs


def compare(
    frame: np.ndarray,
    plates: list[Plate],
    light: np.ndarray,
    leeway: np.ndarray,
    box: Box,
    black: int,
    noise: float = 1,
) -> Evidence:
    """The evidence in a box against whichever plate is nearest.

    `leeway` is float32 (least and most, row, column), on a grid over the box that may be coarser: the factors
    by which the light there may differ from `light`.
    """
    best = None
    for plate in plates:
        planes = np.empty((3, box.height, box.width), np.uint8)
        _compare(frame, *plate, light, leeway, box.top, box.left, black, STEPS / noise, planes)
        best = planes if best is None else np.where(planes[0] < best[0], planes, best)
    assert best is not None
    return Evidence(*best)


@kernel
def _compare(
    frame: np.ndarray, mean: np.ndarray, variance: np.ndarray, light: np.ndarray, leeway: np.ndarray,
    top: int, left: int, black: int, steps: float, out: np.ndarray,
) -> None:  # fmt: skip
    f = np.float32
    _, height, width = out.shape
    repeat, cells_per_pixel = height // leeway.shape[1], (leeway.shape[2] << 16) // width  # in fixed point
    least, most = np.empty(width, np.float32), np.empty(width, np.float32)
    zero, grey, scale = f(black - FLARE), f(NEUTRAL), f(steps)
    gain_y, gain_u, gain_v = light[0, 0], light[1, 0], light[2, 0]
    lift_y, lift_u, lift_v = light[0, 1], light[1, 1] - grey, light[2, 1] - grey
    for y in range(height):
        if y % repeat == 0 and (y == 0 or leeway.shape[1] > 1):
            lows, highs = leeway[0, y // repeat], leeway[1, y // repeat]
            for x in range(width):
                cell = np.uint32(x * cells_per_pixel >> 16)
                least[x], most[x] = lows[cell], highs[cell]
        row = top + y
        seen_y, seen_u, seen_v = frame[0, row, left:], frame[1, row, left:], frame[2, row, left:]
        mean_y, mean_u, mean_v = mean[0, row, left:], mean[1, row, left:], mean[2, row, left:]
        luma_variance, chroma_variance = variance[0, row, left:], variance[1, row, left:]
        score, distance, shade = out[0, y], out[1, y], out[2, y]
        for x in range(width):
            plain, seen = f(mean_y[x]) - zero, max(f(seen_y[x]) - zero, f(1))
            lit = max(gain_y * f(mean_y[x]) + lift_y - zero, f(1))
            # Clipped white hides how bright a pixel is, in the frame or in the background.
            low = min(lit * least[x], max(plain, f(CLIPPED) - zero))
            high = max(lit * most[x], plain if mean_y[x] > CLIPPED else f(0))
            expected = min(max(seen, low), high)
            ratio = seen / lit
            fade = min(max(ratio, f(DIMMEST_HUE)), max(f(1), most[x]))
            dy = seen - expected
            lit_u, lit_v = gain_u * f(mean_u[x]) + lift_u, gain_v * f(mean_v[x]) + lift_v
            du, dv = f(seen_u[x]) - grey - fade * lit_u, f(seen_v[x]) - grey - fade * lit_v
            tint = abs(lit_u + grey - f(mean_u[x])) + abs(lit_v + grey - f(mean_v[x]))
            doubt = f(RELIT_ERROR**2) * (expected - plain) * (expected - plain)
            hue_doubt = f(0.25) * doubt + f(TINT_ERROR**2) * tint * tint
            luma, chroma = dy * dy, du * du + dv * dv
            squared = luma / (luma_variance[x] + doubt) + chroma / (chroma_variance[x] + hue_doubt)
            score[x] = np.int32(min(scale * np.sqrt(squared), f(255)))
            distance[x] = np.int32(min(np.sqrt(luma + chroma), f(255)))
            shade[x] = np.int32(min(f(100) * ratio, f(255)) if chroma < f(SAME_HUE**2) else f(255))
