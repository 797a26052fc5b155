"""Improving the homography between two pictures by their edges and shading, of which most may be covered.

This is direct alignment (Lucas and Kanade 1981), from coarse to fine, with the mean of both pictures'
gradients (Benhimane and Malis 2004). It needs no corners, and leaves alone what the pictures do not settle.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics.homography import inverse
from bgs.numerics.jit import inline, kernel

SURROUND = 7  # the side of the square that a pixel's relief is measured against
NOISE = 0.4  # levels a pixel: a gradient this faint counts by half
TILES = 8  # along each side
POINTS = 2000  # that are compared at each size
UNLIKE = 0.9  # the mismatch at which a point does not count; that of unrelated ones is about 1
ALIKE = 0.42  # the agreement of a tile that is in place
CHANCE = 0.25  # of the tiles: how many more may agree by chance at each coarser size
FEWEST = 3  # points with a gradient, for a tile to say anything
STEPS, SETTLED = 6, 0.06  # at each size: the most steps, and the pixels by which the last may move
# The belief in no change where nothing agrees, in points: of shift, zoom, roll, shear and perspective.
STIFFNESS = (0.1, 0.1, 2.0, 4.0, 30.0, 30.0, 30.0, 30.0)
_LOGARITHM = (160 * np.log(np.arange(256) + 32)).astype(np.float32)  # a level is about 1 at mid grey


class Agreement(NamedTuple):
    """How well two pictures lie on each other, by the tiles in which the second has some detail."""

    tiles: np.ndarray  # whether each is in place
    spread: float  # their share
    merit: float  # a finer measure of the same


def relief(luma: np.ndarray) -> np.ndarray:
    """float32 (row, column, 3): brightness against its surroundings, and its slopes across and down."""
    smooth = cv2.GaussianBlur(cv2.LUT(luma, _LOGARITHM), (3, 3), 0.8)
    detail = smooth - cv2.blur(smooth, (SURROUND, SURROUND))
    return cv2.merge([detail, *(cv2.Sobel(detail, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))])


def refine(
    seen: list[np.ndarray], expected: list[np.ndarray], usable: np.ndarray, steps: int = STEPS
) -> tuple[np.ndarray, Agreement]:
    """The map from the finest of the `expected` reliefs to that of those `seen`, which is nearly none.

    Each list goes from fine to coarse. `usable` is not 0 at the pixels that count.
    """
    terms, alike, found = np.zeros(8), np.empty((TILES, TILES), np.float32), []
    for size in reversed(range(len(seen))):
        _refine(seen[size], expected[size], usable, steps, terms, alike)
        in_place, count = alike > ALIKE, int(np.count_nonzero(alike >= 0)) or 1
        spread, merit = (
            int(np.count_nonzero(in_place)) / count,
            float(np.square(alike[alike > 0]).sum()) / count,
        )
        found.append((terms.tolist(), Agreement(in_place, spread - CHANCE * size, merit / (1 + size))))
    # Blur or noise may leave nothing but the coarser sizes.
    clear = [each for each in found if each[1].spread > CHANCE / 2 or each is found[-1]]
    best = found[-1] if spread > CHANCE else max(clear, key=lambda each: each[1].spread)
    (right, down, zoom, roll, stretch, shear, pan, tilt), agreement = best
    matrix = [
        [1 + zoom + stretch, shear - roll, right],
        [shear + roll, 1 + zoom - stretch, down],
        [pan, tilt, 1],
    ]
    height, width = usable.shape
    centring = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, max(height, width) / 2]])
    return inverse(centring) @ matrix @ centring, agreement


@kernel
def _refine(
    seen: np.ndarray,
    expected: np.ndarray,
    usable: np.ndarray,
    steps: int,
    terms: np.ndarray,
    alike: np.ndarray,
) -> None:
    """Improve the `terms` at one size, and fill in each tile's agreement: from 0 to 1, or -1 with no detail.

    The terms act about the middle, in halves of the longer side.
    """
    normal, trust = np.empty((9, 8), np.float32), np.ones((TILES, TILES), np.float32)
    sums, half = np.empty((TILES, TILES, 2), np.float32), max(seen.shape[0], seen.shape[1]) / 2
    for _ in range(max(steps, 1)):
        _compare(seen, expected, usable, terms, trust, normal, sums)
        in_place = count = 0
        for row in range(TILES):
            for column in range(TILES):
                agreeing, detailed = max(sums[row, column, 0], 0), sums[row, column, 1]
                alike[row, column] = agreeing / detailed if detailed >= FEWEST else -1
                trust[row, column] = max(agreeing / (detailed + 1), 0.1) ** 2
                in_place, count = in_place + (alike[row, column] > ALIKE), count + (detailed >= FEWEST)
        for term in range(8):
            belief = STIFFNESS[term] * (1.1 - in_place / max(count, 1)) ** 4
            normal[term, term] += belief
            normal[8, term] = normal[8, term] / half - belief * terms[term]
        for pivot in range(8):  # Gauss-Jordan, which leaves the step in the last row
            for other in range(8):
                share = normal[pivot, other] / normal[pivot, pivot] * (other != pivot)
                for row in range(9):
                    normal[row, other] -= share * normal[row, pivot]
        largest = 0.0
        for term in range(8 if steps else 0):
            step = normal[8, term] / normal[term, term]
            terms[term], largest = terms[term] + step, max(largest, abs(step))
        if largest * half < SETTLED:
            break


@inline
def _compare(
    seen: np.ndarray, expected: np.ndarray, usable: np.ndarray, terms: np.ndarray, trust: np.ndarray,
    normal: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the normal equations, with their right side last; and each tile's points that agree, of all."""
    f, (height, width, _) = np.float32, seen.shape
    right, down, zoom, roll, stretch, shear, pan, tilt = terms
    row, here, normal[:], sums[:] = np.empty(9, f), np.empty(3, f), 0, 0
    half, apart = max(height, width) / 2, max(1, height * width // POINTS)
    per_half, per_width = 1 / half, 1 / width
    for top in range(1, height - 1):
        y, band, shown = (
            (top + 0.5 - height / 2) * per_half,
            top * TILES // height,
            usable[top * len(usable) // height],
        )
        for left in range(1 + top * (1 + apart // 3) % apart, width - 1, apart):
            x, along = (left + 0.5 - width / 2) * per_half, (left + 0.5) * per_width
            depth = half / max(pan * x + tilt * y + 1, 0.1)
            u = ((1 + zoom + stretch) * x + (shear - roll) * y + right) * depth + width / 2 - 0.5
            v = ((shear + roll) * x + (1 + zoom - stretch) * y + down) * depth + height / 2 - 0.5
            if not (1 <= u < width - 2 and 1 <= v < height - 2 and shown[int(along * len(shown))]):
                continue
            column, line, tile = np.uint32(u), np.uint32(v), np.uint32(along * TILES)
            a, b = f(u - column), f(v - line)
            for at in range(3):
                upper = seen[line, column, at] * (f(1) - a) + seen[line, column + 1, at] * a
                lower = seen[line + 1, column, at] * (f(1) - a) + seen[line + 1, column + 1, at] * a
                here[at] = upper + (lower - upper) * b
            miss, dx, dy = expected[top, left, 0] - here[0], expected[top, left, 1], expected[top, left, 2]
            slope = dx * dx + dy * dy
            scale = f(1) / (slope + here[1] * here[1] + here[2] * here[2] + f(2 * NOISE**2))
            alike = f(2) * (dx * here[1] + dy * here[2]) * scale
            sums[band, tile, 0] += alike
            sums[band, tile, 1] += slope / (slope + f(NOISE**2))
            mismatch = f(1) - alike + (miss * miss / f(2) - f(2 * NOISE**2)) * scale
            if mismatch < UNLIKE:
                weight = (f(1) - mismatch * f(1 / UNLIKE)) ** 2 * scale * trust[band, tile]
                dx, dy = (dx + here[1]) / f(2), (dy + here[2]) / f(2)
                outward = dx * x + dy * y
                row[0], row[1], row[2], row[3] = dx, dy, outward, dy * x - dx * y
                row[4], row[5] = dx * x - dy * y, dx * y + dy * x
                row[6], row[7], row[8] = -x * outward, -y * outward, miss
                for one in range(9):
                    weighted = weight * row[one]
                    for other in range(8):
                        normal[one, other] += weighted * row[other]
