"""Telling traffic so dense that it passes for noise from leaves and water, which are noise."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.filters import grown, shrunk
from bgs.methods.hindsight.grid import gap, to_cells
from bgs.methods.hindsight.plates import closest, plate_of

BUSY_SHARE = 0.1  # of the samples, in which passing objects cover the cells around
CALM_SHARE = 0.15  # of the samples: those nearest the scene
# In levels of a picture with full contrast.
RESTLESS = 10  # from the scene, even in the calm samples
SLACK = 8


def busy_cells(uncovered: np.ndarray, votes: np.ndarray, side: int) -> np.ndarray:
    """Those near where objects plainly pass much of the time. `votes` is each sample's support."""
    passing = ~uncovered & (votes < CALM_SHARE * len(votes))
    busy = cv2.blur(passing.mean(axis=0, dtype=np.float32), (side, side)) > BUSY_SHARE
    return grown(busy.view(np.uint8), side // 2).view(bool)


def strictly_uncovered(
    pixels: list[np.ndarray],
    cells: np.ndarray,
    uncovered: np.ndarray,
    commonest: np.ndarray,
    side: int,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Which `uncovered` samples match the `commonest` within the noise around, and where that tells.

    A tree is restless over a broad area. Traffic is so only along its lanes, and the cells between them show
    how much noise there really is.
    """
    gaps = gap(cells.swapaxes(0, 1), commonest[:, None])
    likeliest = uncovered & (gaps <= closest(gaps, CALM_SHARE))
    luma = plate_of(pixels, likeliest).mean[0]
    apart = np.stack([to_cells(cv2.absdiff(sample[0], luma)) for sample in pixels])
    calm = closest(apart, CALM_SHARE)
    usual = cv2.medianBlur(calm, side)
    limit = level * SLACK + usual.astype(np.float32)
    close = (apart <= np.maximum(limit, calm)) & (gaps <= 2 * limit) | (gaps == 0)
    # With no object near, a sample shows the scene however rare its look, as on a floor seldom unshaded.
    alone = np.stack([shrunk(each, side) for each in uncovered.view(np.uint8)]).view(bool)
    return uncovered & close | alone, grown(usual, 2 * side) < level * RESTLESS
