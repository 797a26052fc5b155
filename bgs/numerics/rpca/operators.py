"""The proximal operators that the solvers share. Arrays are (frames, pixels), of NumPy or torch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bgs.numerics.devices import beside, dot, library
from bgs.numerics.rpca.panels import PATCH
from bgs.numerics.svd import Spectrum


@dataclass
class Largest:
    """A number that adds by keeping the larger, so that a maximum can travel in a sum."""

    value: float

    def __add__(self, other: Largest) -> Largest:
        return Largest(max(self.value, other.value))


def peak(array: np.ndarray) -> Largest:
    """The largest magnitude of any entry."""
    return Largest(max(float(array.max()), -float(array.min())))


def inner(left: np.ndarray, right: np.ndarray) -> float:
    """The sum of the products of the entries of two arrays of one type."""
    return float(library(left).vdot(left.ravel(), right.ravel()))


def energy(array: np.ndarray) -> float:
    """The squared Frobenius norm."""
    return inner(array, array)


def shrink(array: np.ndarray, threshold: float) -> np.ndarray:
    """Move every entry `threshold` towards zero: the proximal operator of the L1 norm."""
    clipped = array.clip(-threshold, threshold)
    return library(array).subtract(array, clipped, out=clipped)


def group_gain(norms: np.ndarray, threshold: float) -> np.ndarray:
    """The factors that shorten vectors of these norms by `threshold`."""
    return 1 - threshold / norms.clip(max(threshold, library(norms).finfo(norms.dtype).tiny))


def shrink_patches(array: np.ndarray, threshold: float, shape: tuple[int, ...]) -> np.ndarray:
    """Shrink each frame's 4x4 patches as wholes, by `threshold` for each entry in root mean square."""
    frames, channels, height, width = shape
    down, across = -(-height // PATCH), -(-width // PATCH)
    tile = array.reshape(shape)
    if height % PATCH or width % PATCH:  # mirrored, so that a cut patch keeps its mean square
        rows, columns = (np.pad(np.arange(side), (0, -side % PATCH), "symmetric") for side in (height, width))
        tile = tile[:, :, beside(rows, tile)][..., beside(columns, tile)]
    strips = tile.reshape(frames, channels, down, PATCH, across * PATCH)
    columns = (strips * strips).sum(axis=(1, 3))
    squares = sum((columns[..., first::PATCH] for first in range(1, PATCH)), columns[..., ::PATCH])
    gain = group_gain((squares / (channels * PATCH**2)) ** 0.5, float(threshold))
    shrunk = strips * library(gain).stack([gain] * PATCH, -1).reshape(frames, 1, down, 1, -1)
    return shrunk.reshape(tile.shape)[..., :height, :width].reshape(array.shape)


@dataclass(frozen=True)
class Filter:
    """Rescales the singular values of the matrix whose spectrum it was made from, one panel at a time.

    With X = U diag(s) V', the matrix U diag(gain s) V' is U diag(gain) U' X, so V is never needed.
    """

    factors: tuple[np.ndarray, ...]  # applied in turn from the left
    rank: int

    @classmethod
    def of(cls, spectrum: Spectrum, gains: np.ndarray, dtype: np.dtype) -> Filter:
        """The filter that multiplies each singular value by its gain."""
        rank = int(np.count_nonzero(gains))
        vectors = spectrum.vectors[:, :rank]
        scaled = vectors * gains[:rank]
        factors = (vectors.T, scaled) if 2 * rank < len(vectors) else (scaled @ vectors.T,)
        return cls(tuple(np.ascontiguousarray(factor, dtype) for factor in factors), rank)

    def __call__(self, array: np.ndarray) -> np.ndarray:
        for factor in self.factors:
            array = dot(factor, array)
        return array
