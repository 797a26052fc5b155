"""From evidence to solid shapes."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.evidence import Evidence
from bgs.methods.hindsight.grid import CELL, Box, closed, enlarged, grown
from bgs.numerics import regions
from bgs.numerics.jit import kernel
from bgs.numerics.regions import AREA

SURE = 1.6  # times the threshold
HALO = 0.22  # of the strongest difference nearby: below it a pixel is an edge's blur
FEWEST_SEEDS = 5
SEED_SHARE = 0.08
OVERHEAD = 2000  # a box costs about as much as this many cells
LARGEST_HOLE = 0.02  # of the picture
HOLE_SCORE = 0.5  # times the threshold
EVEN = 100  # the vote of a pixel that is just on the threshold
CLOSE = 2  # pixels


def boxes_around(changed: np.ndarray, sure: np.ndarray) -> list[Box]:
    """Separate boxes around the groups of changed cells that hold a sure one."""
    boxes: list[Box] = []
    groups = regions.foreground(grown(changed, 1))
    for left, top, right, bottom in sorted(groups.table[groups.totals(sure) > 0, :AREA].tolist()):
        box = Box(left, top, right - left, bottom - top)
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

    found = regions.foreground(shapes)
    found.paint(shapes, found.totals(sure) < np.maximum(FEWEST_SEEDS, SEED_SHARE * found.table[:, AREA]), 0)

    # A hole is part of its object if it is not large, and not quite like the background.
    holes = regions.background(shapes)
    areas = holes.table[:, AREA]
    if (small := holes.enclosed(shapes.shape) & (areas <= LARGEST_HOLE * picture_pixels)).any():
        holes.paint(shapes, small & (holes.totals(votes) > HOLE_SCORE * EVEN * areas), 1)
    return shapes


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
