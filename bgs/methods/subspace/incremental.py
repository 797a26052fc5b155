"""What the incremental subspace models share: the loop over frames, and running sums of images."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from pydantic import Field

from bgs.methods.base import Output, Place, Save, State
from bgs.methods.outputs import empty_output, one_frame
from bgs.methods.subspace.probes import probe
from bgs.methods.subspace.projection import NOTHING, ReconstructionMethod, flat
from bgs.numerics.jit import kernel
from bgs.numerics.picture import read_only

LOST_SHARE = 0.25  # of the picture: with less foreground a model is never taken to be lost


class Fit(NamedTuple):
    """The background `mean + coefficients @ basis`."""

    coefficients: np.ndarray
    basis: np.ndarray
    mean: np.ndarray = NOTHING


class LabelledFrame(NamedTuple):
    """A frame with its mask and fit, for the model to learn from."""

    frame: np.ndarray
    mask: np.ndarray
    estimate: np.ndarray  # its background as float32, which the learner may overwrite
    coefficients: np.ndarray


class IncrementalSubspace(ReconstructionMethod):
    """A subspace model that labels each frame, and then learns from it."""

    restart: int = Field(
        100,
        ge=0,
        description="start afresh after this many frames in a row that the model does not fit; 0 is never",
    )

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return self.initial_state(training, model) | {"learned": np.array(0), "lost": np.array(0)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        output = empty_output(tile, save)
        estimate = np.empty(tile.shape[1:], np.float32)
        for t, frame in enumerate(read_only(tile)):
            fit = self.fit_frame(state, frame)
            self.label(
                frame[None], fit.mean, fit.basis, fit.coefficients[None], one_frame(output, t), estimate
            )
            # What a lost model still passes as background is chance, and learning it would hide the loss.
            if self.restart and model_is_lost(frame, output.mask[t], self.threshold):
                state["lost"] = np.array(state["lost"] + 1)
                if state["lost"] >= self.restart:
                    state.update(self.start(frame[None], place))
            else:
                state.update(learned=np.array(state["learned"] + 1), lost=np.array(0))
                self.learn(state, LabelledFrame(frame, output.mask[t], estimate, fit.coefficients))
        return output

    @abstractmethod
    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        """The model before the first frame."""

    @abstractmethod
    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        """The frame's background, by the model as it stands."""

    @abstractmethod
    def learn(self, state: State, labelled: LabelledFrame) -> None:
        """Update the model. `state["learned"]` counts the frames, this one included."""


def model_is_lost(frame: np.ndarray, mask: np.ndarray, threshold: float) -> bool:
    """Whether much is foreground, and nearly as much as if the background were one flat grey.

    The share alone does not tell: a fit to the wrong view settles on that grey, and passes many pixels.
    """
    share = np.count_nonzero(mask) / mask.size
    if share < LOST_SHARE:
        return False
    values = probe(frame)
    return bool(share > 0.8 * np.mean(np.abs(values - np.median(values)) > threshold))


def accumulate(sums: np.ndarray, keep: float, weights: np.ndarray, image: np.ndarray) -> None:
    """`sums = keep * sums + outer(weights, image)`, in place."""
    _accumulate(flat(sums), np.float32(keep), weights.astype(np.float32), image.reshape(-1))


def selective_target(labelled: LabelledFrame, share: float) -> np.ndarray:
    """The estimate, moved in place to the frame on background pixels and `share` of the way on foreground."""
    _move_towards(flat(labelled.estimate), flat(labelled.frame), labelled.mask.reshape(-1), np.float32(share))
    return labelled.estimate


def blend(average: np.ndarray, image: np.ndarray, rate: float) -> None:
    """One step of a running average, in place."""
    accumulate(average[None], 1 - rate, np.array([rate]), image)


@kernel
def _accumulate(sums: np.ndarray, keep: np.float32, weights: np.ndarray, image: np.ndarray) -> None:
    for j in range(len(sums)):
        row, weight = sums[j], weights[j]
        for i in range(len(image)):
            value = keep * row[i] + weight * image[i]
            # Denormals are slow, and a vector of zeros could never grow back.
            row[i] = np.copysign(max(abs(value), np.float32(1e-12)), value)


@kernel
def _move_towards(estimate: np.ndarray, frame: np.ndarray, mask: np.ndarray, share: np.float32) -> None:
    for channel in range(len(frame)):
        level, values = estimate[channel], frame[channel]
        for i in range(len(mask)):
            level[i] += (share if mask[i] else np.float32(1)) * (np.float32(values[i]) - level[i])
