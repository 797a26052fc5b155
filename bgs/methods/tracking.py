"""What the incremental subspace models share: a start without objects, and fits that objects do not sway."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from pydantic import Field

from bgs.methods.base import Output, Place, Save, State
from bgs.methods.frame_samples import guess_labels, temporal_median
from bgs.methods.projection import Reconstructing, empty_output, flat, frame_of
from bgs.numerics.jit import kernel
from bgs.numerics.picture import read_only

PROBES = 4096  # values of a frame that decide its few coefficients
LOST = 0.7  # a model that calls this share of the picture foreground no longer fits the scene


class Tracking(Reconstructing):
    """Labels each frame with the model as it stands, and then learns from it."""

    restart: int = Field(
        100,
        ge=0,
        description="start afresh after this many frames in a row are mostly foreground; 0 is never",
    )

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return self.begin(training, model) | {"lost": np.zeros((), np.int64)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        output = empty_output(tile, save)
        scratch = np.empty(tile.shape[1:], np.float32)
        for t, frame in enumerate(tile):
            self.follow(state, read_only(frame), place.frame + t, frame_of(output, t), scratch)
            lost = np.count_nonzero(output.mask[t]) > LOST * output.mask[t].size
            state["lost"] = np.array(state["lost"] + 1 if lost else 0, np.int64)
            if 0 < self.restart <= state["lost"]:
                state.update(self.start(frame[None], place))
        return output

    @abstractmethod
    def begin(self, training: np.ndarray, model: State | None) -> State:
        """The model before the first frame."""

    @abstractmethod
    def follow(self, state: State, frame: np.ndarray, number: int, out: Output, scratch: np.ndarray) -> None:
        """Label one frame and update the state. `scratch` is float32, shaped like the frame."""


@lru_cache(maxsize=8)
def probe_positions(size: int) -> np.ndarray:
    """Evenly scattered positions. Steps of the golden ratio do not line up with rows or stripes."""
    if size <= PROBES:
        return np.arange(size)
    return np.unique((np.arange(PROBES) * (5**0.5 - 1) / 2 % 1 * size).astype(np.intp))


def probe(images: np.ndarray) -> np.ndarray:
    """The probed values of one (channel, row, column) image, or of each of several, as float64."""
    values = images.reshape(*images.shape[:-3], -1)
    return values.take(probe_positions(values.shape[-1]), axis=-1).astype(np.float64)


def without_objects(training: np.ndarray, threshold: float) -> Iterator[np.ndarray]:
    """The frames, with their median in place of whatever is far from it."""
    median = temporal_median(training)
    for frame, labels in zip(training, guess_labels(training, median, threshold), strict=True):
        yield np.where(labels, median, frame)


def huber_weights(residuals: np.ndarray, limit: float) -> np.ndarray:
    return limit / np.maximum(np.abs(residuals), limit)


def huber_fit(
    vectors: np.ndarray, values: np.ndarray, start: np.ndarray, limit: float, ridge: float, rounds: int
) -> np.ndarray:
    """The c that minimises |values - c @ vectors - s|^2 / 2 + limit |s|_1 + ridge |c|^2 / 2 over c and s.

    Eliminating s leaves Huber's loss, which reweighted least squares solves in a few rounds.
    """
    coefficients, diagonal = start, ridge * np.eye(len(vectors))
    for _ in range(rounds):
        weighted = vectors * huber_weights(values - coefficients @ vectors, limit)
        coefficients = np.linalg.solve(weighted @ vectors.T + diagonal, weighted @ values)
    return coefficients


def accumulate(sums: np.ndarray, keep: float, weights: np.ndarray, image: np.ndarray) -> None:
    """`sums = keep * sums + outer(weights, image)`, in place."""
    _accumulate(flat(sums), np.float32(keep), weights.astype(np.float32), image.reshape(-1))


def admit(estimate: np.ndarray, frame: np.ndarray, mask: np.ndarray, share: float) -> None:
    """Move the estimate to the frame on background pixels, and `share` of the way on foreground."""
    _admit(flat(estimate), flat(frame), mask.reshape(-1), np.float32(share))


@kernel
def _accumulate(sums: np.ndarray, keep: np.float32, weights: np.ndarray, image: np.ndarray) -> None:
    for j in range(len(sums)):
        row, weight = sums[j], weights[j]
        for i in range(len(image)):
            value = keep * row[i] + weight * image[i]
            # Denormals are slow, and a vector of zeros could never grow back.
            row[i] = np.copysign(max(abs(value), np.float32(1e-12)), value)


@kernel
def _admit(estimate: np.ndarray, frame: np.ndarray, mask: np.ndarray, share: np.float32) -> None:
    for channel in range(len(frame)):
        level, values = estimate[channel], frame[channel]
        for i in range(len(mask)):
            level[i] += (share if mask[i] else np.float32(1)) * (np.float32(values[i]) - level[i])
