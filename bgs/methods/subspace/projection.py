"""What the subspace models share: projecting frames on a basis, and labelling what it leaves unexplained.

A basis is float32 (rank, channel, row, column), and a background is `mean + coefficients @ basis`.
"""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output
from bgs.methods.outputs import flat_arrays
from bgs.numerics.jit import kernel, reordering
from bgs.numerics.picture import Colour, read_only

CHUNK = 1024  # pixels whose basis stays in cache while the frames of a tile pass by
GROUP, RUN = 12, 256  # vectors that `mix_in_place` adds in registers, and values of each that it holds
NOTHING = np.empty(0, np.float32)  # for an image that is not given or not wanted


class ReconstructionMethod(OnlineMethod):
    """Rebuilds each frame's background from a few vectors, and labels the pixels that are far from it."""

    colour: Colour = Field("grey", description="rgb or grey; grey footage is always analysed as grey")
    clean_median: int = Field(5, ge=0, le=99, description="side of a median filter on the mask; 0 is off")
    threshold: float = Field(
        25, gt=0, le=255, description="grey levels from the background that are foreground"
    )
    training: int = Field(100, ge=1, le=2000, description="frames to train on")

    @property
    def training_frames(self) -> int:
        return self.training

    @property
    def halo(self) -> int | None:
        return None

    def label(
        self,
        tile: np.ndarray,
        mean: np.ndarray,
        basis: np.ndarray,
        coefficients: np.ndarray,
        out: Output,
        estimate: np.ndarray = NOTHING,
    ) -> None:
        """Fill `out` for the tile's frames, given a row of coefficients for each.

        `estimate`, if given, is filled with the last frame's background as float32, not clipped.
        """
        frames, channels = tile.shape[:2]
        _label(
            read_only(tile).reshape(frames, channels, -1),
            mean.reshape(-1),
            flat(basis),
            np.ascontiguousarray(coefficients, np.float32),
            np.float32(self.threshold),
            *flat_arrays(out),
            estimate.reshape(-1),
        )


def flat(vectors: np.ndarray) -> np.ndarray:
    """A view with one row for each frame or basis vector."""
    return vectors.reshape(len(vectors), -1)


def project(tile: np.ndarray, mean: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(time, rank) inner products of the centred frames with the basis."""
    return _project(flat(read_only(tile)), mean.reshape(-1), flat(basis))


@kernel
def mix(weights: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ vectors`, for float32 matrices with a few long rows."""
    no_mean = np.empty(0, np.float32)
    for start in range(0, out.shape[1], CHUNK):
        for row in range(len(weights)):
            _combine(no_mean, vectors, weights[row], start, out[row, start : start + CHUNK])


@reordering
def mix_in_place(weights: np.ndarray, vectors: np.ndarray) -> None:
    """Replace the first vectors by `weights @ vectors`, in half the time of BLAS. Both are float32."""
    count, size = vectors.shape
    old = np.zeros((-(-count // GROUP) * GROUP, RUN), np.float32)
    padded = np.zeros((len(weights), len(old)), np.float32)
    for row in range(len(weights)):
        for j in range(count):
            padded[row, j] = weights[row, j]
    for start in range(0, size, RUN):
        length = min(RUN, size - start)
        for j in range(count):
            vector = vectors[j, start:]
            for i in range(length):
                old[j, i] = vector[i]
        for row in range(len(weights)):
            vector = vectors[row, start:]
            for first in range(0, len(old), GROUP):
                group, shares = old[first:], padded[row, first:]
                for i in range(length):
                    total = vector[i] if first else np.float32(0)
                    for j in range(GROUP):
                        total += shares[j] * group[j, i]
                    vector[i] = total


@reordering
def inner_products(vectors: np.ndarray) -> np.ndarray:
    """The Gram matrix of a few long float32 rows, in half the time of BLAS: each load serves two products."""
    count, size = vectors.shape
    gram = np.zeros((count + 1, count + 1))
    for start in range(0, size, CHUNK):
        for j in range(0, count, 2):
            for k in range(0, j + 1, 2):
                a, b = vectors[j, start:], vectors[min(j + 1, count - 1), start:]
                c, d = vectors[k, start:], vectors[min(k + 1, count - 1), start:]
                ac = ad = bc = bd = np.float32(0)
                for i in range(min(CHUNK, size - start)):
                    ac, ad, bc, bd = ac + a[i] * c[i], ad + a[i] * d[i], bc + b[i] * c[i], bd + b[i] * d[i]
                gram[j, k] += ac
                gram[j, k + 1] += ad
                gram[j + 1, k] += bc
                gram[j + 1, k + 1] += bd
    for j in range(count):
        for k in range(j):
            gram[k, j] = gram[j, k]
    return gram[:count, :count]


@reordering
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def _project(frames: np.ndarray, mean: np.ndarray, basis: np.ndarray) -> np.ndarray:
    products = np.zeros((len(frames), len(basis)))
    centred = np.empty(CHUNK, np.float32)
    for start in range(0, len(mean), CHUNK):
        stop = start + CHUNK
        level = mean[start:stop]
        for t in range(len(frames)):
            values = frames[t, start:stop]
            for i in range(len(values)):
                centred[i] = np.float32(values[i]) - level[i]
            for j in range(len(basis)):
                products[t, j] += _dot(basis[j, start:stop], centred)
    return products


@kernel
def _combine(mean: np.ndarray, basis: np.ndarray, weights: np.ndarray, start: int, out: np.ndarray) -> None:
    """`mean + weights @ basis` for the `len(out)` values from `start`. An empty mean is zero."""
    level = mean[start:]
    for i in range(len(out)):
        out[i] = level[i] if len(mean) else np.float32(0)
    fours = len(basis) - len(basis) % 4
    for j in range(0, fours, 4):  # four at a time spares most loads and stores of `out`
        a, b, c, d = basis[j, start:], basis[j + 1, start:], basis[j + 2, start:], basis[j + 3, start:]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(out)):
            out[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])
    for j in range(fours, len(basis)):
        vector, weight = basis[j, start:], weights[j]
        for i in range(len(out)):
            out[i] += weight * vector[i]


@kernel
def _label(
    frames: np.ndarray,
    mean: np.ndarray,
    basis: np.ndarray,
    coefficients: np.ndarray,
    threshold: np.float32,
    mask: np.ndarray,
    score: np.ndarray,
    background: np.ndarray,
    kept: np.ndarray,
) -> None:
    count, channels, pixels = frames.shape
    scratch = np.empty((2, CHUNK), np.float32)
    for start in range(0, pixels, CHUNK):
        size = min(CHUNK, pixels - start)
        estimate, distance = scratch[0, :size], scratch[1, :size]
        for t in range(count):
            distance[:] = 0
            for channel in range(channels):
                offset = channel * pixels + start
                _combine(mean, basis, coefficients[t], offset, estimate)
                if len(kept):
                    unclipped = kept[offset:]
                    for i in range(size):
                        unclipped[i] = estimate[i]
                values = frames[t, channel, start:]
                for i in range(size):
                    estimate[i] = min(max(estimate[i], np.float32(0)), np.float32(255))
                    distance[i] = max(distance[i], abs(np.float32(values[i]) - estimate[i]))
                if len(background):
                    shown = background[t, channel, start:]
                    for i in range(size):
                        shown[i] = np.int32(estimate[i] + np.float32(0.5))
            labels = mask[t, start:]
            for i in range(size):
                labels[i] = distance[i] > threshold
            if len(score):
                scores = score[t, start:]
                for i in range(size):
                    scores[i] = distance[i]
