"""Tracklets: the stretches of a blob between the frames in which it merges with another, or parts."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bgs.analysis.linking import FRAGMENT, chain_starts, closeness, gap
from bgs.analysis.schemas import offsets, ranges
from bgs.numerics.jit import inline, kernel

TRANSFER = 0.3  # of the smaller box, which must pass from one blob to the other in a merge or a split
POST = 0.5  # of an object's size, the widest gap over which it passes from one blob to another
PEER = 0.5  # of a neighbour's height; anything lower may be its arm or its bag
NECK = 0.5  # of its size, the widest gap between a part of a body and the part above or below it
UPRIGHT = 1.5  # times its width, the least height of a body; other things have a quarter of that gap
SLIM = 4.0  # and the most; half a body is slimmer, so two such figures side by side are two even at rest
DOUBTFUL = 0.4  # the weight of evidence from a blob that is neither a peer nor such a part
PACE = 0.15  # of its size a second, or its size in all, by which a tracklet must move to go anywhere
STATIONARY = 0.3  # the weight of evidence from a tracklet that goes nowhere


class Blobs(NamedTuple):
    """One row for each blob in each frame, in order of frames."""

    frames: np.ndarray
    places: np.ndarray  # corners
    areas: np.ndarray  # pixels of the mask


class Tracklets(NamedTuple):
    """A graph whose nodes are tracklets, numbered in order of start."""

    of_row: np.ndarray
    rows: np.ndarray  # tracklet after tracklet
    bounds: np.ndarray  # of each one's `rows`
    durations: np.ndarray  # seconds
    edges: np.ndarray  # (edge, 2): a tracklet, and one that an object in it may go on to
    linked: np.ndarray  # for each edge, whether it lies along a track
    leaps: np.ndarray  # or whether it does not, and its boxes do not even touch

    def tips(self) -> np.ndarray:
        """Each one's first row, and each one's last."""
        return self.rows[[self.bounds[:-1], self.bounds[1:] - 1]]

    def rows_of(self, nodes: np.ndarray | list[int]) -> tuple[np.ndarray, np.ndarray]:
        """For each row of these tracklets: which of them it belongs to, and the row."""
        numbers, members = ranges(self.bounds[nodes], self.bounds[1:][nodes])
        return numbers, self.rows[members]


def cut(blobs: Blobs, tracks: np.ndarray, spans: np.ndarray) -> Tracklets:
    """Cuts tracks, which follow blobs one to one, where their blobs merge, part or are missing.

    `spans` are the seconds that each frame lasts.
    """
    rows, order = np.arange(len(tracks)), np.argsort(tracks, kind="stable")
    links = np.column_stack([order[:-1], order[1:]])[np.diff(tracks[order]) == 0]
    earlier, later = links[np.diff(blobs.frames[links]).ravel() == 1].T
    before, after = np.full((2, len(rows)), -1)
    before[later], after[earlier] = earlier, later
    next_frame = np.searchsorted(blobs.frames, blobs.frames[:, None] + [1, 2])
    targets, sources = np.full((2, len(rows)), -1)
    unbroken, peaks = chain_starts(np.where(before < 0, rows, before)), np.zeros(len(rows))
    np.maximum.at(peaks, unbroken, blobs.areas)
    _find_transfers(blobs.places, peaks[unbroken], next_frame, before, after, targets, sources)
    transfers = np.vstack(
        [np.column_stack([rows, targets])[targets >= 0], np.column_stack([sources, rows])[sources >= 0]]
    )
    transfers = np.unique(transfers, axis=0)
    starts = (before < 0) | np.isin(rows, transfers[:, 1]) | np.isin(before, transfers[:, 0])
    _, of_row = np.unique(chain_starts(np.where(starts, rows, before)), return_inverse=True)
    links = links[starts[links[:, 1]]]
    pairs = np.vstack([links, transfers])
    linked, (old, new) = np.arange(len(pairs)) < len(links), blobs.places[pairs.T]
    leaps = ~linked & ((old[:, :2] > new[:, 2:]) | (new[:, :2] > old[:, 2:])).any(axis=1)
    order, bounds = np.argsort(of_row, kind="stable"), offsets(np.bincount(of_row))
    durations = np.bincount(of_row, spans[blobs.frames])
    return Tracklets(of_row, order, bounds, durations, of_row[pairs], linked, leaps)


def evidence(blobs: Blobs, graph: Tracklets) -> tuple[np.ndarray, np.ndarray]:
    """For each row: from 0 to 1, how far it shows an object and not a part of one; and whether it is stacked.

    A blob is judged against the larger ones near it. A body falls apart into pieces that are stacked above
    one another, while its neighbours are left and right of it.
    """
    still, moving = np.ones((2, len(blobs.frames)))
    _weigh(np.searchsorted(blobs.frames, blobs.frames), blobs.places, still, moving)
    places, firsts = blobs.places[graph.rows], graph.bounds[:-1]
    sizes = np.add.reduceat(places[:, 2:] - places[:, :2], firsts) / np.diff(graph.bounds)[:, None]
    # The halves of a car behind a post are side by side too, but each has one side that stays at the post.
    ranged = np.maximum.reduceat(places, firsts) - np.minimum.reduceat(places, firsts)
    shift = np.subtract(*blobs.places[graph.tips()])
    shift = abs(np.clip(0, np.minimum(shift[:, :2], shift[:, 2:]), np.maximum(shift[:, :2], shift[:, 2:])))
    moved = (shift > sizes * PACE * graph.durations[:, None]) | (
        np.minimum(ranged[:, :2], ranged[:, 2:]) > sizes
    )
    return np.where(moved.any(axis=1)[graph.of_row], moving, still), moving == 0


@inline
def _shared(places: np.ndarray, one: int, other: int) -> float:
    """The area that two boxes have in common; 0 if either is missing."""
    area = 1.0 if one >= 0 and other >= 0 else 0.0
    for axis in range(2):
        low = max(places[one, axis], places[other, axis])
        area *= max(0.0, min(places[one, axis + 2], places[other, axis + 2]) - low)
    return area


@kernel
def _find_transfers(
    places: np.ndarray,
    areas: np.ndarray,
    next_frame: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
) -> None:
    """For each blob, the other track's blob in the next frame that takes most of it, and the reverse.

    `areas` are the largest that each blob reaches before it is lost.
    """
    taken = np.zeros(len(places))
    for old in range(len(places)):
        given = 0.0
        for new in range(next_frame[old, 0], next_frame[old, 1]):
            if new == after[old] or min(areas[old], areas[new]) < FRAGMENT * max(areas[old], areas[new]):
                continue
            near = 1 - gap(places, old, new) / (POST * math.sqrt(min(areas[old], areas[new])))
            if near <= 0:
                continue
            moved = _shared(places, old, new)
            if before[new] >= 0 and after[old] >= 0:  # boxes of neighbours overlap all the time
                moved -= max(_shared(places, old, before[new]), _shared(places, after[old], new))
            moved /= min(_shared(places, old, old), _shared(places, new, new))
            moved = 1 + moved if moved > TRANSFER else 0.0
            # What passes behind a post comes out on one side before it has vanished on the other.
            gives, takes = max(moved, near * (after[old] < 0)), max(moved, near * (before[new] < 0))
            if gives > given:
                given, targets[old] = gives, new
            if takes > taken[new]:
                taken[new], sources[new] = takes, old


@kernel
def _weigh(frame_starts: np.ndarray, places: np.ndarray, still: np.ndarray, moving: np.ndarray) -> None:
    """Lowers the weights that each blob has if it goes nowhere, and if it moves."""
    for row in range(len(places)):
        width, height = places[row, 2] - places[row, 0], places[row, 3] - places[row, 1]
        beside = False
        for larger in range(frame_starts[row], row):
            if closeness(places, row, larger) <= 0:
                continue
            other_width, other_height = (
                places[larger, 2] - places[larger, 0],
                places[larger, 3] - places[larger, 1],
            )
            across = min(places[row, 2], places[larger, 2]) - max(places[row, 0], places[larger, 0])
            down = min(places[row, 3], places[larger, 3]) - max(places[row, 1], places[larger, 1])
            neck = (NECK if height + other_height > UPRIGHT * other_width else NECK / 4) * math.sqrt(
                width * height
            )
            if across > width / 2 and -neck < down < height / 2:
                still[row] = moving[row] = 0.0
            elif across > width / 2 or height < PEER * other_height:
                still[row], moving[row] = 0.0, min(moving[row], DOUBTFUL)
            elif UPRIGHT * width < height < SLIM * width and UPRIGHT * other_width < other_height:
                beside = True
            else:
                still[row] = 0.0
        if not beside:
            still[row] *= STATIONARY
