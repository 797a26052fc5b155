"""Training frames as samples in a space of a few dimensions, and the way back from there to pixels.

With m the background's mean, frame t gives two samples: its background's variation u_t (I_t - m on
background pixels, else 0) and its objects f_t (I_t - m on foreground pixels, else 0). Every criterion's
eigenvectors lie in their span, so only their Gram matrix leaves the blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bgs.errors import BgsError
from bgs.methods.base import State
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.labels import BACKGROUND, FOREGROUND

SLICE_VALUES = 1 << 19  # of the samples, held as float64 at one time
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


def fit_subspace(
    frames: Blocked, criterion: Callable[[Samples], Directions], *, labelled: bool = False
) -> State:
    """The mean, and the basis that `criterion` picks. If it picks nothing, the basis is one zero vector."""
    mean = np.concatenate(frames.map(_find_mean, labelled), axis=-2)
    unseen = np.isnan(mean[0])
    if unseen.all():
        raise BgsError(
            "the training labels mark no pixel as background, so there is nothing to learn it from"
        )
    if unseen.any():
        mean = _nearest_seen(mean, unseen)
        frames.map(_fill_mean, unseen.sum(axis=1), mean[:, unseen])

    span = leading(frames.sum(_gram, labelled), rank=2 * frames.frames)
    lengths = np.sqrt(span.values)
    coordinates = span.vectors * lengths
    variation = coordinates[: frames.frames]
    objects = coordinates[frames.frames :] if labelled else np.zeros_like(variation)
    vectors, values = criterion(Samples(variation, objects))
    if not len(values):
        return {"mean": mean, "basis": np.zeros_like(mean)[None], "eigenvalues": np.zeros(1)}
    weights = (span.vectors / lengths @ vectors).T
    basis = np.concatenate(frames.map(_mix, weights, labelled), axis=-2)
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
    assert block.labels is not None
    labels = block.labels[:, None, rows]
    background, objects = labels == BACKGROUND, labels == FOREGROUND
    return background | ~(objects | background.any(axis=0)), objects


def _find_mean(block: Block, labelled: bool) -> np.ndarray:
    """NaN where the background is never seen."""
    mean = np.empty(block.data.shape[1:], np.float32)
    for rows in _row_slices(block):
        values = block.data[:, :, rows]
        if labelled:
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


def _samples(block: Block, rows: slice, labelled: bool) -> np.ndarray:
    centred = block.data[:, :, rows] - block.work["mean"][:, rows]
    if labelled:
        centred = np.concatenate([centred * member for member in _classes(block, rows)])
    return centred.reshape(len(centred), -1).astype(np.float64)


def _gram(block: Block, labelled: bool) -> np.ndarray:
    parts = (_samples(block, rows, labelled) for rows in _row_slices(block))
    return np.asarray(sum(part @ part.T for part in parts))


def _mix(block: Block, weights: np.ndarray, labelled: bool) -> np.ndarray:
    """`weights @ samples`, as images."""
    channels, height, width = block.data.shape[1:]
    basis = np.empty((len(weights), channels, height, width), np.float32)
    for rows in _row_slices(block):
        basis[:, :, rows] = (weights @ _samples(block, rows, labelled)).reshape(
            len(weights), channels, -1, width
        )
    return basis
