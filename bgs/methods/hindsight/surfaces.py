"""Completing plain objects that are larger than the network can see at once.

Far from its outline, the side of a van looks like a patch of light. But a surface of one colour is one thing.
"""

from __future__ import annotations

import numpy as np

from bgs.methods.hindsight.features import distance
from bgs.methods.hindsight.filters import dilate
from bgs.methods.hindsight.grid import CELL
from bgs.numerics import regions
from bgs.numerics.jit import kernel
from bgs.numerics.labels import BACKGROUND, FOREGROUND
from bgs.numerics.picture import enlarged
from bgs.numerics.regions import AREA

# A cell of a surface differs from those beside it by so many levels at most, and this share of its change.
PLAIN, PLAIN_SHARE = 6, 1 / 8
FEWEST_CELLS, FEWEST_MISSED = 100, 25  # of a surface, and of all surfaces in the background
CLAIMED = 0.02  # the share of a surface that must be foreground already


def complete(labels: np.ndarray, cells: np.ndarray, ground: np.ndarray, changed: np.ndarray) -> None:
    """Make foreground of each large, plain surface that is partly so. `changed` has flat indices of cells."""
    plain = np.zeros(cells.shape[1:], np.uint8)
    if _mark_plain(changed, cells.ravel(), ground.ravel(), labels, BACKGROUND, plain) < FEWEST_MISSED:
        return
    _mark_plain(changed, cells.ravel(), ground.ravel(), labels, FOREGROUND, plain)
    surfaces, found = regions.foreground(plain), labels[::CELL, ::CELL] == FOREGROUND
    areas, claimed = surfaces.table[:, AREA], regions.totals(surfaces, found.view(np.uint8))
    if (chosen := (areas >= FEWEST_CELLS) & (claimed >= CLAIMED * areas)).any():
        regions.fill(surfaces, ~chosen, plain, 0)
        labels[enlarged(dilate(plain, 1), CELL).view(bool)] = FOREGROUND


@kernel
def _mark_plain(
    places: np.ndarray,
    cells: np.ndarray,
    ground: np.ndarray,
    labels: np.ndarray,
    label: int,
    plain: np.ndarray,
) -> int:
    """Mark and count the plain cells among those that have this label."""
    (height, width), count = plain.shape, 0
    for at in places:
        y, x = at // width, at % width
        alike = labels[CELL * y, CELL * x] == label
        limit = min(PLAIN, PLAIN_SHARE * distance(cells, at, ground, at, plain.size)) if alike else 0
        for step in (width * (y + 1 < height), -width * (y > 0), 1 * (x + 1 < width), -1 * (x > 0)):
            alike = alike and distance(cells, at, cells, at + step, plain.size) <= limit
        plain[y, x] |= alike
        count += alike
    return count
