"""The SVD of a frames x pixels matrix whose blocks never meet.

Each block is reduced to a frames x frames summary, and summaries add. The float64 Gram matrix is the fast
one, and loses singular values below about 1e-8 of the largest. TSQR's triangle keeps them all at several
times the cost. Pixel-side vectors are never gathered: a block makes its own part with `pixel_vectors`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.devices import cast, dot, dtype_of, gram, is_tensor, triangle

PANEL_PIXELS = 2048  # columns handled at a time, so that temporaries stay in cache
GRAM_RANGE = 1e-5  # values this far below the largest keep about six digits in a Gram matrix


class Spectrum(NamedTuple):
    """Singular values, largest first, and their frame-side vectors."""

    values: np.ndarray  # singular values, largest first
    vectors: np.ndarray  # (frames, values): the frame-side singular vectors


@dataclass
class Gram:
    """The Gram matrix X X'."""

    matrix: np.ndarray

    def __add__(self, other: Gram) -> Gram:
        return Gram(self.matrix + other.matrix)

    def spectrum(self, count: int | None = None) -> Spectrum:
        """The `count` largest singular values of X, or all."""
        size = len(self.matrix)
        if count is None or count > size // 5:  # beyond that, finding all is quicker
            squares, vectors = np.linalg.eigh(self.matrix)
        else:
            from scipy.linalg import eigh

            squares, vectors = eigh(self.matrix, subset_by_index=(size - count, size - 1))
        return Spectrum(np.sqrt(squares[::-1][:count].clip(0)), vectors[:, ::-1][:, :count])


@dataclass
class Triangle:
    """R of the QR factorisation of X'."""

    matrix: np.ndarray

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle(triangle(np.vstack([self.matrix, other.matrix])))

    def spectrum(self, count: int | None = None) -> Spectrum:
        """The `count` largest singular values of X, or all."""
        _, found, vectors = np.linalg.svd(self.matrix)
        values = np.pad(found, (0, len(vectors) - len(found)))
        return Spectrum(values[:count], vectors[:count].T)


Summary = Gram | Triangle


def summarise(columns: np.ndarray, exact: bool = False) -> Summary:
    """The summary of a (frames, pixels) array of any real type: TSQR's if `exact`."""
    width = columns.shape[1] if is_tensor(columns) else 2 * max(PANEL_PIXELS, len(columns))
    total: Any = None
    for first in range(0, max(1, columns.shape[1]), width):
        panel = cast(columns[:, first : first + width], np.float64)
        part = Triangle(triangle(panel.T)) if exact else Gram(gram(panel))
        total = part if total is None else total + part
    return total


def rough_gram(columns: np.ndarray) -> Gram:
    """At half the cost of `summarise`, for singular values within about 1e-2 of the largest."""
    return Gram(gram(cast(columns, np.float32)).astype(np.float64))


def owned_columns(block: Block) -> np.ndarray:
    """The block without its halo, as (frames, pixels of all channels)."""
    data = block.data if block.data.ndim == 2 else block.data[:, :, block.interior]
    return data.reshape(len(data), -1)


def svd(
    matrix: Blocked,
    count: int | None = None,
    columns: Callable[[Block], np.ndarray] = owned_columns,
    exact: bool | None = None,
) -> Spectrum:
    """The `count` largest singular values (all by default) and their frame-side vectors.

    `columns` gives a block's part of the matrix. Unless `exact` chooses, a second round with TSQR follows
    when the Gram matrix proves too coarse for the values asked for.
    """
    spectrum = matrix.sum(_summarise_block, columns, bool(exact)).spectrum(count)
    if exact is None and spectrum.values[-1] < GRAM_RANGE * spectrum.values[0]:
        return svd(matrix, count, columns, exact=True)
    return spectrum


def _summarise_block(block: Block, columns: Callable[[Block], np.ndarray], exact: bool) -> Summary:
    return summarise(columns(block), exact)


def pixel_vectors(columns: np.ndarray, spectrum: Spectrum) -> np.ndarray:
    """These columns' part of the pixel-side singular vectors, (values, pixels); zero for a null value."""
    values, vectors = spectrum
    null = values <= values[0] * len(vectors) * np.finfo(np.float64).eps
    projection = vectors.T / np.where(null, np.inf, values)[:, None]
    return dot(projection, cast(columns, np.result_type(dtype_of(columns), np.float32)))
