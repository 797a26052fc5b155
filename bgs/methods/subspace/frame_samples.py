"""Training frames as samples in a space of a few dimensions, and the way back from there to pixels.

With m the background's mean, frame t gives two samples: its background's variation u_t (I_t - m on
background pixels, else 0) and its objects f_t (I_t - m on foreground pixels, else 0). Every criterion's
eigenvectors lie in their span, so only their Gram matrix leaves the blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from bgs.errors import BgsError
from bgs.methods.base import State
from bgs.methods.subspace.self_labels import guess_labels
from bgs.numerics.blocked import Block, Blocked, add
from bgs.numerics.labels import BACKGROUND, FOREGROUND
from bgs.numerics.svd import Summary, summarise

SLICE_VALUES = 1 << 19  # of the samples, held as floats at one time
ROUNDING = 1e-9  # eigenvalues below this share of the largest are rounding error


class Samples(NamedTuple):
    """Each frame's samples as rows of coordinates on an orthonormal basis of their span."""

    variation: np.ndarray
    objects: np.ndarray


class Directions(NamedTuple):
    """Orthonormal columns in the samples' coordinates, and what the criterion gives each."""

    vectors: np.ndarray
    values: np.ndarray


def leading(matrix: np.ndarray, rank: int, above: float = 0.0) -> Directions:
    """At most `rank` eigenvectors of a symmetric matrix, those with the largest eigenvalues over `above`."""
    values, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(values > above + ROUNDING * np.abs(values).max(initial=0))[::-1][:rank]
    return Directions(vectors[:, keep], values[keep])


def scatter(rows: np.ndarray) -> np.ndarray:
    """The mean outer product of the rows."""
    return rows.T @ rows / len(rows)


def coordinates(gram: np.ndarray, rounding: float = ROUNDING) -> tuple[np.ndarray, np.ndarray]:
    """Vectors with this Gram matrix as rows on an orthonormal basis, and that basis as columns of weights."""
    vectors, values = leading(gram, len(gram), above=rounding * gram.diagonal().max())
    return vectors * np.sqrt(values), vectors / np.sqrt(values)


def fit_subspace(
    frames: Blocked, criterion: Callable[[Samples], Directions], threshold: float | None = None
) -> State:
    """The mean, and the basis that `criterion` picks. If it picks nothing, the basis is one zero vector.

    Without a `threshold` every pixel counts as background. With one, the blocks' labels are used, and where
    there are none, pixels further than that from a guess at the background are foreground.
    """
    mean = np.concatenate(frames.map(_find_mean, threshold), axis=-2)
    unseen = np.isnan(mean[0])
    if unseen.all():
        raise BgsError("the training labels mark every pixel as foreground: there is no background to learn")
    if unseen.any():
        mean = _nearest_seen(mean, unseen)
        frames.map(_fill_mean, unseen.sum(axis=1), mean[:, unseen])

    samples, axes = coordinates(frames.sum(_gram).matrix)
    variation, objects = np.split(samples, [frames.frames])
    vectors, values = criterion(Samples(variation, objects if len(objects) else np.zeros_like(variation)))
    if not len(values):
        return {"mean": mean, "basis": np.zeros_like(mean)[None], "eigenvalues": np.zeros(1)}
    basis = np.concatenate(frames.map(_mix, (axes @ vectors).T), axis=-2)
    return {"mean": mean, "basis": basis, "eigenvalues": values}


def _nearest_seen(mean: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(unseen, return_distances=False, return_indices=True)
    return np.ascontiguousarray(mean[:, rows, columns])


def _row_slices(block: Block) -> Iterator[slice]:
    step = max(1, SLICE_VALUES // block.data[:, :, 0].size)
    return (slice(row, row + step) for row in range(0, len(block.rows), step))


def _classes(block: Block, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Where these rows show background and objects. Shadows and unlabelled pixels are neither.

    A pixel that is never labelled background, as outside a region of interest, makes do with those.
    """
    labels = block.work["labels"][:, None, rows]
    background, objects = labels == BACKGROUND, labels == FOREGROUND
    return background | ~(objects | background.any(axis=0)), objects


def _find_mean(block: Block, threshold: float | None) -> np.ndarray:
    """Settle the block's labels, and average its background: NaN where that is never seen."""
    labels = None if threshold is None else block.labels
    if threshold is not None and labels is None:
        labels = guess_labels(block.data, threshold)
    block.work["labels"] = labels
    mean = np.empty(block.data.shape[1:], np.float32)
    for rows in _row_slices(block):
        values = block.data[:, :, rows]
        if labels is not None:
            seen, _ = _classes(block, rows)
            count = seen.sum(axis=0)
            mean[:, rows] = (values * seen).sum(axis=0, dtype=np.uint32) / np.where(count, count, np.nan)
        else:
            mean[:, rows] = values.sum(axis=0, dtype=np.uint32) / len(values)
    block.work["mean"] = mean
    return mean


def _fill_mean(block: Block, unseen_by_row: np.ndarray, values: np.ndarray) -> None:
    mean = block.work["mean"].copy()
    first, last = (unseen_by_row[:row].sum() for row in (block.rows.start, block.rows.stop))
    mean[:, np.isnan(mean[0])] = values[:, first:last]
    block.work["mean"] = mean


def _samples(block: Block, rows: slice) -> np.ndarray:
    centred = block.data[:, :, rows] - block.work["mean"][:, rows]
    if block.work["labels"] is not None:
        centred = np.concatenate([centred * member for member in _classes(block, rows)])
    return centred.reshape(len(centred), -1)


def _gram(block: Block) -> Summary:
    return reduce(add, (summarise(_samples(block, rows)) for rows in _row_slices(block)))


def _mix(block: Block, weights: np.ndarray) -> np.ndarray:
    """`weights @ samples`, as images."""
    channels, height, width = block.data.shape[1:]
    basis = np.empty((len(weights), channels, height, width), np.float32)
    for rows in _row_slices(block):
        basis[:, :, rows] = (weights @ _samples(block, rows)).reshape(len(weights), channels, -1, width)
    return basis
