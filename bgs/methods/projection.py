"""What the subspace models share: projecting frames on a basis, and labelling what it leaves unexplained.

A basis is float32 (rank, channel, row, column), and a background is `mean + coefficients @ basis`.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output, Save
from bgs.numerics.jit import kernel
from bgs.numerics.picture import Colour, read_only

CHUNK = 1024  # pixels whose basis stays in cache while the frames of a tile pass by
NO_MEAN = np.empty(0, np.float32)

# Sums vectorise only if they may be reordered. That is safe here, because a whole frame is always cut alike.
_reordering: Any = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})


class Reconstructing(OnlineMethod):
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
        self, tile: np.ndarray, mean: np.ndarray, basis: np.ndarray, coefficients: np.ndarray, out: Output
    ) -> None:
        """Fill `out` for the tile's frames, given a row of coefficients for each."""
        frames, channels = tile.shape[:2]
        _label(
            read_only(tile).reshape(frames, channels, -1),
            mean.reshape(-1),
            flat(basis),
            np.ascontiguousarray(coefficients, np.float32),
            np.float32(self.threshold),
            out.mask.reshape(frames, -1),
            np.empty((0, 0), np.float32) if out.score is None else out.score.reshape(frames, -1),
            np.empty((0, 0), np.uint8) if out.background is None else out.background.reshape(frames, -1),
        )


def flat(vectors: np.ndarray) -> np.ndarray:
    """A view with one row for each frame or basis vector."""
    return vectors.reshape(len(vectors), -1)


def empty_output(tile: np.ndarray, save: Save) -> Output:
    shape = (len(tile), *tile.shape[2:])
    score = np.empty(shape, np.float32) if save.score else None
    return Output(
        np.empty(shape, np.uint8), score, np.empty(tile.shape, np.uint8) if save.background else None
    )


def frame_of(output: Output, frame: int) -> Output:
    """Views of one frame of an output."""
    one = slice(frame, frame + 1)
    score, background = (None if array is None else array[one] for array in (output.score, output.background))
    return Output(output.mask[one], score, background)


def project(tile: np.ndarray, mean: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(time, rank) inner products of the centred frames with the basis."""
    return _project(flat(read_only(tile)), mean.reshape(-1), flat(basis))


def mix(weights: np.ndarray, vectors: np.ndarray, out: np.ndarray, mean: np.ndarray = NO_MEAN) -> None:
    """`out = mean + weights @ vectors`, for one row of weights or several."""
    weights = np.ascontiguousarray(np.atleast_2d(weights), np.float32)
    _mix(mean.reshape(-1), flat(vectors), weights, out.reshape(len(weights), -1))


@_reordering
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
def _mix(mean: np.ndarray, vectors: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, out.shape[1], CHUNK):
        for row in range(len(weights)):
            _combine(mean, vectors, weights[row], start, out[row, start : start + CHUNK])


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
                values = frames[t, channel, start:]
                for i in range(size):
                    estimate[i] = min(max(estimate[i], np.float32(0)), np.float32(255))
                    distance[i] = max(distance[i], abs(np.float32(values[i]) - estimate[i]))
                if len(background):
                    shown = background[t, offset:]
                    for i in range(size):
                        shown[i] = np.int32(estimate[i] + np.float32(0.5))
            labels = mask[t, start:]
            for i in range(size):
                labels[i] = distance[i] > threshold
            if len(score):
                scores = score[t, start:]
                for i in range(size):
                    scores[i] = distance[i]
