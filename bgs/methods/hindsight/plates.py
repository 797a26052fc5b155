"""A picture's mean and variance over the samples that count at each cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgs.methods.hindsight.grid import enlarged
from bgs.numerics.jit import kernel


class Plate(NamedTuple):
    """A background at one size."""

    mean: np.ndarray  # uint8 (Y Cb Cr, row, column)
    variance: np.ndarray  # float32 (luma and chroma, row, column)


def closest(distances: np.ndarray, share: float) -> np.ndarray:
    """At each cell, the distance that holds this share of the samples, and at least three of them."""
    count = len(distances)
    return np.sort(distances, axis=0)[min(count - 1, max(2, int(count * share)))]


def plate_of(samples: Sequence[np.ndarray] | np.ndarray, counted: np.ndarray) -> Plate:
    """`samples` are pixels or cells, and `counted` is bool (sample, row, column) of cells."""
    sums = np.zeros((6, *samples[0].shape[1:]), np.float32)
    for sample, cells in zip(samples, counted.view(np.uint8), strict=True):
        weight = enlarged(cells, sample.shape[-1] // cells.shape[-1])
        _accumulate(sample.reshape(3, -1), weight.ravel(), sums.reshape(6, -1))
    sums[1:] /= sums[0]
    mean, variance = sums[1:4], sums[4:]
    variance[0] -= np.square(mean[0])
    variance[1] = (variance[1] - np.square(mean[1]) - np.square(mean[2])) / 2
    return Plate(np.rint(mean).astype(np.uint8), np.maximum(variance, 0))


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
