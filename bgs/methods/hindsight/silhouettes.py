"""From evidence to solid shapes."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.evidence import Evidence
from bgs.methods.hindsight.grid import CELL, Box, closed, enlarged, grown, outlines
from bgs.numerics.jit import kernel

SURE = 1.6  # times the threshold
HALO = 0.22  # of the strongest difference nearby: below it a pixel is an edge's blur
FEWEST_SEEDS = 5
SEED_SHARE = 0.08
OVERHEAD = 1000  # a box costs about as much as this many cells
LARGEST_HOLE = 0.02  # of the picture
HOLE_SCORE = 0.6  # times the threshold
EVEN = 100  # the vote of a pixel that is just on the threshold
CLOSE = 2  # pixels


def regions(changed: np.ndarray, sure: np.ndarray) -> list[Box]:
    """Separate boxes around the groups of changed cells that hold a sure one."""
    boxes: list[Box] = []
    for left, top, width, height in sorted(tuple(cv2.boundingRect(o)) for o in outlines(grown(changed, 1))):
        if not cv2.countNonZero(sure[top : top + height, left : left + width]):
            continue
        box = Box(left, top, width, height)
        if boxes:
            last = boxes[-1]
            both = last.joined(box)
            waste = both.width * both.height - last.width * last.height - box.width * box.height
            if box.left < last.left + last.width or waste < OVERHEAD:
                boxes[-1] = both
                continue
        boxes.append(box)
    return boxes


def trace(evidence: Evidence, sure_cells: np.ndarray, threshold: float, picture_pixels: int) -> np.ndarray:
    """1 inside each shape that has enough sure pixels in sure cells. `threshold` is in the score's steps."""
    votes = np.empty_like(evidence.score)
    sure = enlarged(sure_cells, CELL)
    peak = grown(evidence.distance, 2)
    _vote(*(plane.ravel() for plane in (evidence.score, evidence.distance, peak, votes, sure)), threshold)
    shapes = closed((cv2.blur(votes, (3, 3)) > EVEN).view(np.uint8), CLOSE)

    contours, family = cv2.findContours(shapes, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return shapes
    kept: dict[int, np.ndarray] = {}
    for at, (outline, parent) in enumerate(zip(contours, family[0, :, 3].tolist(), strict=True)):
        if parent < 0:
            left, top, width, height = cv2.boundingRect(outline)
            seeds = cv2.countNonZero(sure[top : top + height, left : left + width])
            if seeds >= FEWEST_SEEDS and seeds >= SEED_SHARE * cv2.contourArea(outline):
                kept[at] = outline
        elif parent in kept and not _camouflaged(outline, votes, picture_pixels):
            kept[at] = outline
    shapes[:] = 0
    cv2.fillPoly(shapes, list(kept.values()), (1,))
    return shapes


def _camouflaged(hole: np.ndarray, votes: np.ndarray, picture_pixels: int) -> bool:
    """Whether a hole is part of its object: not large, and not quite like the background."""
    if cv2.contourArea(hole) > LARGEST_HOLE * picture_pixels:
        return False
    box = Box(*cv2.boundingRect(hole))
    return cv2.mean(votes[box.area], box.filled(hole, votes.shape))[0] > HOLE_SCORE * EVEN


@kernel
def _vote(
    score: np.ndarray,
    distance: np.ndarray,
    peak: np.ndarray,
    votes: np.ndarray,
    sure: np.ndarray,
    threshold: float,
) -> None:
    """Fill `votes`, and keep in `sure` only the pixels that are."""
    f = np.float32
    per_step, halo, least = f(EVEN / threshold), f(EVEN / HALO), f(SURE * threshold)
    for at in range(len(score)):
        vote = min(per_step * f(score[at]), halo * f(distance[at]) / (f(peak[at]) + f(0.01)), f(2 * EVEN))
        sure[at] &= (f(score[at]) > least) & (vote > f(1.5 * EVEN))
        # Enough to carry the corners of a 3x3 object through the smoothing.
        votes[at] = np.int32(f(2.3 * EVEN) if sure[at] else vote)
