"""The empty scene and its noise, from samples in which any part may be covered most of the time."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from bgs.methods.hindsight import crowds, ghosts
from bgs.methods.hindsight.filters import contrast, grown, shrunk
from bgs.methods.hindsight.grid import gap, to_cells
from bgs.methods.hindsight.plates import Plate, closest, plate_of
from bgs.numerics.jit import kernel

# In levels of a picture with full contrast; `unit` scales them for any other.
DIFFERENT = 14  # between two cells that show different things
ALIKE = 4
WIDEST_NOISE = 12
PIXEL_FLOOR = (3.0, 1.5)  # the least deviation of luma and of chroma
CELL_FLOOR = (2.0, 1.2)
BRIGHT = (0.02, 0.01)  # more of it for each level of brightness

EDGE = 0.03  # and for each level of contrast, since edges shimmer
CELL_EDGE = (EDGE, 0.15)  # codecs let colour bleed across whole cells
BLOTCH = 0.5
SEEN_SHARE = 0.1  # of the samples, in which a cell must be uncovered
WIDEN = 4.25
SWAYING_SHARE = 0.8
SWAY = 0.05  # of the picture's shorter side: how far leaves and ripples stray
LONGEST_TAIL = 6  # times the variance
LEAST_UNIT = 0.45
SQUARE = np.ones((3, 3), np.uint8)


class Background(NamedTuple):
    pixels: Plate
    cells: Plate


def learn(
    pixels: list[np.ndarray], cells: np.ndarray, black: int, remove_ghosts: bool, find_crowds: bool
) -> Background:
    """From each sample's pixels, and the same as uint8 (sample, channel, row, column) cells."""
    # A patch's support is the product of its cells', which a person who sways cannot match.
    votes = support(cells)
    empty = _elected(
        cells, [cv2.blur(cv2.erode(np.log(each + np.float32(0.1)), SQUARE), (5, 5)) for each in votes]
    )
    level = unit(empty[0], black)
    if remove_ghosts:
        ghosts.remove(empty, cells, round(level * DIFFERENT))
    for _ in range(2):
        uncovered = _uncovered(cells, empty, level)
        empty, cell_variance = plate_of(cells, uncovered)
    side = 2 * max(3, round(SWAY * min(empty.shape[1:]))) + 1
    doubtful = crowds.busy_cells(uncovered, votes, side) & (cell_variance[0] > (level * ALIKE) ** 2)
    if find_crowds and doubtful.any():
        commonest = _elected(cells, np.where(uncovered, votes, -1))
        strict, telling = crowds.strictly_uncovered(pixels, cells, uncovered, commonest, side, level)
        uncovered = np.where(doubtful & telling, strict, uncovered)
        empty, cell_variance = plate_of(cells, uncovered)
    mean, variance = plate_of(pixels, uncovered)

    tail = _tail(cells[:, 0], empty[0], uncovered, side)
    edges = contrast(empty[0]), np.maximum(contrast(empty[1]), contrast(empty[2]))
    for kind in range(2):
        variance[kind] = cv2.blur(variance[kind], (3, 3)) + _floor(
            contrast(mean[kind]), level * PIXEL_FLOOR[kind]
        )
        variance[kind] += np.square(mean[0] * np.float32(level * BRIGHT[kind]))
        wide = tail * np.maximum(cell_variance[kind], cv2.blur(cell_variance[kind], (side, side)))
        cell_variance[kind] = wide + _floor(edges[kind], level * CELL_FLOOR[kind], CELL_EDGE[kind])
    # A codec that is busy with noise in brightness leaves rare blotches of colour, which samples miss.
    np.maximum(cell_variance[1], BLOTCH**2 * np.median(cell_variance[0]), out=cell_variance[1])
    return Background(Plate(mean, variance), Plate(to_cells(mean), cell_variance))


def support(cells: np.ndarray) -> np.ndarray:
    """For each sample and cell of uint8 (sample, channel, ...), a soft count of the samples that match it."""
    votes = np.zeros((len(cells), cells[0, 0].size), np.float32)
    _vote(cells.reshape(len(cells), 3, -1), votes)
    return votes.reshape(len(cells), *cells.shape[2:])


def unit(luma: np.ndarray, black: int) -> float:
    """Below 1 for a dark or flat picture, in which a few levels mean more."""
    low, high = np.percentile(luma, [2, 98])
    return float(np.clip((high - low + (high - black) / 3) / 250, LEAST_UNIT, 1))


def _elected(cells: np.ndarray, votes: ArrayLike) -> np.ndarray:
    return np.take_along_axis(cells, np.argmax(votes, axis=0)[None, None], axis=0)[0]


def _floor(edges: np.ndarray, deviation: float, edge: float = EDGE) -> np.ndarray:
    return np.square(edges * np.float32(edge)) + np.float32(deviation**2)


def _tail(lumas: np.ndarray, empty: np.ndarray, uncovered: np.ndarray, side: int) -> np.ndarray:
    """A factor on the variance: 1 for noise and ripples, and more where gusts make rare, large changes."""
    squares = np.square((lumas - empty.astype(np.float32)) * uncovered)
    count = uncovered.sum(axis=0, dtype=np.float32)
    second, fourth = (
        cv2.blur(power.sum(axis=0) / count, (side, side)) for power in (squares, np.square(squares))
    )
    kurtosis = fourth / (3 * np.square(second) + 1)  # 1 for Gaussian noise
    return np.clip(np.square(kurtosis), 1, LONGEST_TAIL)


def _uncovered(cells: np.ndarray, empty: np.ndarray, level: float) -> np.ndarray:
    """Whether each sample shows the scene, at each cell.

    The closest few samples set the limit, so it is wide only where all differ, as on water. A sample also
    counts if it only brings colours from the cells next door and nearly all samples do, as in a tree.
    """
    by_channel = cells.swapaxes(0, 1)
    gaps = gap(by_channel, empty[:, None])
    around = _sums_of_nine(gaps)
    tight = closest(around, SEEN_SHARE) / np.float32(9)
    limit = level * ALIKE + WIDEN * np.minimum(tight, level * WIDEST_NOISE)
    close = (around <= (9 * limit).astype(np.uint16)) & (gaps <= (2.5 * limit).astype(np.uint8))

    least, most = (np.stack([extreme(plane, 1) for plane in empty])[:, None] for extreme in (shrunk, grown))
    foreign = gap(by_channel, np.minimum(np.maximum(by_channel, least), most))
    swayed = _sums_of_nine(foreign) <= round(9 * level * ALIKE)
    swayed &= cv2.blur(swayed.mean(axis=0, dtype=np.float32), (3, 3)) > SWAYING_SHARE
    return close | swayed | (around == around.min(axis=0))


def _sums_of_nine(planes: np.ndarray) -> np.ndarray:
    return np.stack([cv2.boxFilter(plane, cv2.CV_16U, (3, 3), normalize=False) for plane in planes])


@kernel
def _vote(cells: np.ndarray, votes: np.ndarray) -> None:
    f = np.float32
    for one in range(len(cells)):
        for other in range(one):
            a, b, mine, theirs = cells[one], cells[other], votes[one], votes[other]
            for at in range(len(mine)):
                chroma = abs(f(a[1, at]) - f(b[1, at])) + abs(f(a[2, at]) - f(b[2, at]))
                apart = abs(f(a[0, at]) - f(b[0, at])) + f(2) * chroma
                vote = f(25) / (f(25) + apart * apart)
                mine[at] += vote
                theirs[at] += vote
