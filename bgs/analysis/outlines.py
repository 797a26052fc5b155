"""Whether a region is a thing, or the ground where the background has one: a ghost. A thing has an outline.

Across a thing's rim the picture changes by more than it does over the same distance of the ground beside it.
"""

from __future__ import annotations

import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.labels import FOREGROUND

THING, GHOST = 1, -1  # and 0 where it is not known
PROBES = 8  # on each side of a region's box
RIM = 2  # pixels by which a mask may miss an edge
NOISE = 6  # of the sum of Y, Cb and Cr, between two pixels
# The rim's share of those two changes: the least for a thing, and the most for a ghost.
FAINTEST, SHARPEST = 0.5, 0.45


@kernel
def judge(
    mask: np.ndarray, step: int, planes: np.ndarray, halvings: int, regions: np.ndarray, column: int
) -> None:
    """Writes THING or GHOST into a column of `regions`, whose rows begin with their corners in the frame.

    A pixel of the mask is `step` x `step` of the frame's. `planes` have its size after so many `halvings`.
    """
    for region in range(len(regions)):
        left, top = regions[region, 0] // step, regions[region, 1] // step
        width, height = regions[region, 2] // step - left, regions[region, 3] // step - top
        if min(width, height) >> halvings <= 2 * RIM:
            continue
        total, count = 0.0, 0
        for probe in range(4 * PROBES):
            # From a side of the box inwards, as far as the foreground.
            side, place = probe // PROBES, 2 * (probe % PROBES) + 1
            across, down = (side == 0) - (side == 1), (side == 2) - (side == 3)
            x = left + (side * (width - 1) if across else place * width // (2 * PROBES))
            y = top + ((side - 2) * (height - 1) if down else place * height // (2 * PROBES))
            depth = width if across else height
            while depth > 1 and mask[y, x] != FOREGROUND:
                x, y, depth = x + across, y + down, depth - 1
            x, y, across, down = x >> halvings, y >> halvings, RIM * across, RIM * down
            far_x, far_y = x - 3 * across, y - 3 * down
            if min(far_x, far_y, x + across, y + down) < 0:
                continue
            if max(far_x, x + across) >= planes.shape[2] or max(far_y, y + down) >= planes.shape[1]:
                continue
            rim = ground = 0
            for channel in range(3):
                beside = np.int64(planes[channel, y - down, x - across])
                rim += abs(beside - planes[channel, y + down, x + across])
                ground += abs(beside - planes[channel, far_y, far_x])
            total, count = total + rim / (rim + ground + NOISE), count + 1
        if count >= 2 * PROBES:
            regions[region, column] = (total >= FAINTEST * count) - (total <= SHARPEST * count)
