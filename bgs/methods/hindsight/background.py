"""The empty scene and its noise, from samples in which any part may be covered most of the time."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight import ghosts
from bgs.methods.hindsight.filters import contrast, erode
from bgs.methods.hindsight.grid import DIFFERENT, colour_distance, to_cells
from bgs.methods.hindsight.stats import CELL_FLOOR, PIXEL_FLOOR, BackgroundStats, stats_of, support

# In levels of a picture with full contrast; `unit` scales them for any other.
ALIKE = 4
WIDEST_NOISE = 12

EDGE = 0.03  # more of it for each level of contrast, since edges shimmer
CELL_EDGE = (EDGE, 0.15)  # codecs let colour bleed across whole cells
BLOTCH = 0.5  # the least deviation of chroma, against the usual one of luma
SEEN_SHARE = 0.1  # of the samples, in which a cell must be uncovered
WIDEN = 2.2  # from the distance of those samples to that of all that show the scene
LEAST_UNIT = 0.45


class Background(NamedTuple):
    """The empty scene at both sizes."""

    pixels: BackgroundStats
    cells: BackgroundStats
    uncovered: np.ndarray  # for each cell, the share of samples that show it
    unit: float


def learn(pixels: list[np.ndarray], cells: np.ndarray, black: int, remove_ghosts: bool) -> Background:
    """From each sample's pixels, and the same as uint8 (sample, channel, row, column) cells."""
    empty = elect(cells)
    level = unit(empty[0], black)
    if remove_ghosts:
        ghosts.remove(empty, cells, round(level * DIFFERENT))
    for _ in range(2):
        uncovered = _uncovered(cells, empty, level)
        empty, cell_variance = stats_of(cells, uncovered)
    mean, variance = stats_of(pixels, uncovered)

    edges = contrast(empty[0]), np.maximum(contrast(empty[1]), contrast(empty[2]))
    for kind in range(2):
        variance[kind] = cv2.blur(variance[kind], (3, 3)) + _floor(
            contrast(mean[kind]), level * PIXEL_FLOOR[kind]
        )
        cell_variance[kind] = cv2.blur(cell_variance[kind], (3, 3))
        cell_variance[kind] += _floor(edges[kind], level * CELL_FLOOR[kind], CELL_EDGE[kind])
    # A codec that is busy with noise in brightness leaves rare blotches of colour, which samples miss.
    np.maximum(cell_variance[1], BLOTCH**2 * np.median(cell_variance[0]), out=cell_variance[1])
    return Background(
        BackgroundStats(mean, variance),
        BackgroundStats(to_cells(mean), cell_variance),
        uncovered.mean(axis=0, dtype=np.float32),
        level,
    )


def elect(cells: np.ndarray) -> np.ndarray:
    """Each cell as the best supported sample shows it.

    A patch's support is the product of its cells', which a person who sways cannot match.
    """
    votes = [cv2.blur(erode(np.log(each + np.float32(0.1)), 1), (5, 5)) for each in support(cells)]
    return np.take_along_axis(cells, np.argmax(votes, axis=0)[None, None], axis=0)[0]


def unit(luma: np.ndarray, black: int) -> float:
    """The picture's contrast: below 1 for a dark or flat one, in which a few levels mean more."""
    low, high = np.percentile(luma, [2, 98])
    return float(np.clip((high - low + (high - black) / 3) / 250, LEAST_UNIT, 1))


def _floor(edges: np.ndarray, deviation: float, edge: float = EDGE) -> np.ndarray:
    return np.square(edges * np.float32(edge)) + np.float32(deviation**2)


def _uncovered(cells: np.ndarray, empty: np.ndarray, level: float) -> np.ndarray:
    """Whether each sample shows the scene, at each cell.

    The closest few samples set the limit, so it is wide only where all differ: on water, not in a busy lane.
    """
    distances = colour_distance(cells.swapaxes(0, 1), empty[:, None])
    around = np.stack([cv2.boxFilter(plane, cv2.CV_16U, (3, 3), normalize=False) for plane in distances])
    ranked = np.sort(around, axis=0)
    tight = ranked[min(len(cells) - 1, max(2, int(len(cells) * SEEN_SHARE)))] / np.float32(9)
    limit = level * ALIKE + WIDEN * np.minimum(tight, level * WIDEST_NOISE)
    close = (around <= (9 * limit).astype(np.uint16)) & (distances <= (2.5 * limit).astype(np.uint8))
    return close | (around == ranked[0])
