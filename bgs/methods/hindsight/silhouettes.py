"""From evidence to solid shapes."""

from __future__ import annotations

import numpy as np

from bgs.methods.hindsight.filters import closed, grown
from bgs.methods.hindsight.grid import CELL, Box
from bgs.numerics import regions
from bgs.numerics.jit import inline, kernel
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
    for left, top, right, bottom in sorted(groups.table[regions.totals(groups, sure) > 0, :AREA].tolist()):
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


@kernel
def trace(
    score: np.ndarray, distance: np.ndarray, sure_cells: np.ndarray, threshold: float, picture_pixels: int
) -> np.ndarray:
    """1 inside each shape that has enough sure pixels in sure cells. `threshold` is in the score's steps."""
    votes, sure = _vote(score, distance, sure_cells, threshold)
    shapes = closed(_carried(votes), CLOSE)

    found = regions.foreground(shapes)
    weak = regions.totals(found, sure)
    for at in range(len(weak)):
        weak[at] = weak[at] < max(FEWEST_SEEDS, SEED_SHARE * found.table[at, AREA])
    regions.flip(found, weak, shapes)

    # A hole is part of its object if it is not large, and not quite like the background.
    holes = regions.background(shapes)
    filled = regions.totals(holes, votes)
    for at in range(len(filled)):
        area = holes.table[at, AREA]
        small = regions.enclosed(holes.table[at], shapes.shape) & (area <= LARGEST_HOLE * picture_pixels)
        filled[at] = small & (filled[at] > HOLE_SCORE * EVEN * area)
    regions.flip(holes, filled, shapes)
    return shapes


@inline
def _vote(
    score: np.ndarray, distance: np.ndarray, sure_cells: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's vote for being an object, and 1 where it is sure."""
    f = np.float32
    per_step, halo, least = f(EVEN / threshold), f(EVEN / HALO), f(SURE * threshold)
    votes, sure = np.empty(score.shape, np.uint8), np.empty(score.shape, np.uint8)
    fours: np.ndarray = sure.view(np.uint32)
    for y in range(len(fours)):
        for x in range(fours.shape[1]):
            fours[y, x] = sure_cells[y // CELL, x] * 0x01010101
    scores, gaps, peaks = score.ravel(), distance.ravel(), grown(distance, 2).ravel()
    cast, certain = votes.ravel(), sure.ravel()
    for at in range(len(scores)):
        vote = min(per_step * f(scores[at]), halo * f(gaps[at]) / (f(peaks[at]) + f(0.01)), f(2 * EVEN))
        certain[at] &= (f(scores[at]) > least) & (vote > f(1.5 * EVEN))
        # Enough to carry the corners of a 3x3 object through the smoothing.
        cast[at] = np.int32(f(2.3 * EVEN) if certain[at] else vote)
    return votes, sure


@inline
def _carried(votes: np.ndarray) -> np.ndarray:
    """1 where the mean vote of the nine pixels around, mirrored at the edges, is over EVEN."""
    height, width = votes.shape
    carried, columns = np.empty((height, width), np.uint8), np.empty(width + 2, np.uint16)
    for y in range(height):
        up, down = abs(y - 1), height - 1 - abs(height - 2 - y)
        for x in range(width):
            columns[x + 1] = votes[up, x] + votes[y, x] + votes[down, x]
        columns[0], columns[width + 1] = columns[2], columns[width - 1]
        for x in range(width):
            carried[y, x] = np.uint16(columns[x] + columns[x + 1] + columns[x + 2]) > 9 * EVEN + 4
    return carried
