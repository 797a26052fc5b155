"""Statistics over samples: their support for one another, and the mean and variance of those that count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.picture import enlarged

# The least deviations of luma and of chroma, in a picture of full contrast.
PIXEL_FLOOR, CELL_FLOOR = (3.0, 1.5), (2.0, 1.2)


class BackgroundStats(NamedTuple):
    """A background at one size."""

    mean: np.ndarray  # uint8 (Y Cb Cr, row, column)
    variance: np.ndarray  # float32 (luma and chroma, row, column)


def support(cells: np.ndarray) -> np.ndarray:
    """For each sample and cell of uint8 (sample, channel, ...), a soft count of the samples that match it."""
    votes = np.zeros((len(cells), cells[0, 0].size), np.float32)
    _vote(cells.reshape(len(cells), 3, -1), votes)
    return votes.reshape(len(cells), *cells.shape[2:])


def stats_of(samples: Sequence[np.ndarray] | np.ndarray, counted: np.ndarray) -> BackgroundStats:
    """The mean and variance of pixels or cells. `counted` is bool (sample, row, column) of cells."""
    sums = np.zeros((6, *samples[0].shape[1:]), np.float32)
    for sample, cells in zip(samples, counted.view(np.uint8), strict=True):
        weight = enlarged(cells, sample.shape[-1] // cells.shape[-1])
        _accumulate(sample.reshape(3, -1), weight.ravel(), sums.reshape(6, -1))
    sums[1:] /= sums[0]
    mean, variance = sums[1:4], sums[4:]
    variance[0] -= np.square(mean[0])
    variance[1] = (variance[1] - np.square(mean[1]) - np.square(mean[2])) / 2
    return BackgroundStats(np.rint(mean).astype(np.uint8), np.maximum(variance, 0))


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


@kernel
def _accumulate(sample: np.ndarray, weight: np.ndarray, sums: np.ndarray) -> None:
    f = np.float32
    for at in range(len(weight)):
        w = f(weight[at])
        y, u, v = w * f(sample[0, at]), w * f(sample[1, at]), w * f(sample[2, at])
        sums[0, at] += w
        sums[1, at] += y
        sums[2, at] += u
        sums[3, at] += v
        sums[4, at] += y * y
        sums[5, at] += u * u + v * v
