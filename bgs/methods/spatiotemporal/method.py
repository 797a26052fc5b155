"""The five `st-` methods. They share the measurement, the training and the temporal integration."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from bgs.errors import BgsError
from bgs.methods.base import Output, Place, Save, State, Trainable
from bgs.methods.model_shapes import require_shapes
from bgs.methods.spatiotemporal import kernels, summary
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.picture import Colour, Space

BLUR = cv2.getGaussianKernel(7, 1, cv2.CV_32F)
f32 = np.float32


def blurred(image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return cv2.sepFilter2D(image, cv2.CV_32F, BLUR, BLUR, out, borderType=cv2.BORDER_REPLICATE)


class SpatioTemporal(Trainable):
    consecutive_training: ClassVar[bool] = True

    colour: Colour = Field("grey", description="ignored: derivatives are always taken in grey")
    threshold: float = Field(14.2, gt=0, le=1e5, description="foreground above this integrated score")
    history: int = Field(100, ge=2, le=10_000, description="frames of normal footage to train on")
    rate: float = Field(0.005, ge=0, lt=1, description="learning rate after training; 0 freezes the model")
    integration: float = Field(0.2, gt=0, le=1, description="weight of the newest score; 1 is no memory")
    ceiling: float = Field(8, gt=1, le=1e6, description="most that one score counts, in thresholds")

    def colour_for(self, space: Space) -> Colour:
        return "grey"

    @property
    def halo(self) -> int:
        return 4

    @property
    def training_frames(self) -> int:
        return self.history

    def bytes_per_pixel(self, channels: int) -> int:
        return sum(array.nbytes for array in self.untrained((1, 1)).values()) + 36

    def untrained(self, shape: tuple[int, ...]) -> State:
        return {"gaussian": np.zeros((9, *shape), f32)}

    @abstractmethod
    def observe(self, state: State, z: np.ndarray, rate: float, scores: np.ndarray) -> None:
        """Fill `scores` from the model as it stands, then learn `z`."""

    def describe(self, model: State, overall: np.ndarray) -> State:
        """The outputs of training, given one Gaussian over all its measurements."""
        return {"specificity": summary.specificity(overall), "flow": summary.least_squares_flow(overall)}

    def train(self, frames: Blocked) -> State:
        if frames.frames < 2:
            raise BgsError("a spatio-temporal model needs at least two frames to train on")
        parts = frames.map(_fit_block, self)
        return {name: np.concatenate([part[name] for part in parts], axis=-2) for name in parts[0]}

    def fit(self, frames: np.ndarray, overall: np.ndarray | None = None) -> State:
        """The model of a tile's frames, all weighing the same. `overall` becomes their one Gaussian."""
        shape = frames.shape[2:]
        model, z, scores = self.untrained(shape), np.empty((3, *shape), f32), np.empty(shape, f32)
        previous = blurred(frames[0, 0])
        for count, image in enumerate(frames[1:, 0], start=1):
            current = blurred(image)
            kernels.differentiate(previous, current, z)
            self.observe(model, z, 1 / count, scores)
            if overall is not None:
                kernels.learn(overall, z, np.full(shape, 1 / count, f32))
            previous = current
        return model

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        shape = training.shape[2:]
        if model is None:
            model = self.fit(training)
        shapes = {name: (*array.shape[:-2], *shape) for name, array in self.untrained((1, 1)).items()}
        require_shapes(model, **shapes)
        return {name: model[name].astype(f32, order="C") for name in shapes} | {
            "previous": blurred(training[0, 0]),
            "level": np.zeros(shape, f32),
            "background": training[:, 0].mean(axis=0, dtype=f32),
        }

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        shape = tile.shape[2:]
        mask = np.empty((len(tile), *shape), np.uint8)
        score = np.empty(mask.shape, f32) if save.score else None
        background = np.empty(tile.shape, np.uint8) if save.background else None
        z, scores, current = np.empty((3, *shape), f32), np.empty(shape, f32), np.empty(shape, f32)
        for t, image in enumerate(tile[:, 0]):
            if place.frame + t > 0:  # the first frame has no motion to measure
                kernels.differentiate(state["previous"], blurred(image, current), z)
                state["previous"], current = current, state["previous"]
                self.observe(state, z, self.rate, scores)
                kernels.integrate(
                    state["level"], scores, f32(self.integration), f32(self.ceiling * self.threshold)
                )
            np.greater(state["level"], self.threshold, out=mask[t].view(bool))
            if score is not None:
                score[t] = state["level"]
            if background is not None:
                background[t] = np.rint(state["background"])
            kernels.integrate(state["background"], image, f32(self.rate), f32(255))
        return Output(mask, score, background)


def _fit_block(block: Block, method: SpatioTemporal) -> State:
    overall = np.zeros((9, *block.data.shape[2:]), f32)
    model = method.fit(block.data, overall)
    return {name: a[..., block.interior, :] for name, a in (model | method.describe(model, overall)).items()}


class StGaussian(SpatioTemporal):
    """Unusual motion, by one Gaussian over each pixel's space and time derivatives (Pless et al. 2003).

    It learns motion that is always there, such as water or traffic, and flags any other. Still objects and
    flat interiors have no derivatives and are invisible. Unlike the paper, one frame's score is capped before
    integration, so that objects leave no long trail.
    """

    def score(self, state: State, z: np.ndarray, scores: np.ndarray) -> None:
        kernels.gaussian_scores(state["gaussian"], z, scores)

    def observe(self, state: State, z: np.ndarray, rate: float, scores: np.ndarray) -> None:
        self.score(state, z, scores)
        if rate:
            kernels.learn(state["gaussian"], z, np.full(scores.shape, rate, f32))


class StFlow(StGaussian):
    """Unusual motion, by the residual from each pixel's least-squares optic flow (Pless et al. 2003).

    It ignores texture and judges only direction and speed, up to about a pixel a frame. Otherwise it has the
    costs and blind spots of `st-gaussian`.
    """

    def score(self, state: State, z: np.ndarray, scores: np.ndarray) -> None:
        kernels.flow_scores(state["gaussian"], z, scores)


class StPlane(StGaussian):
    """Unusual motion, by the distance from the plane that each pixel's derivatives span (Pless et al. 2003).

    The total-least-squares form of `st-flow`. Where the normal motion shows only one edge direction, the
    plane is arbitrary. Its normal is tracked by one step of inverse iteration a frame.
    """

    def untrained(self, shape: tuple[int, ...]) -> State:
        normal = np.zeros((3, *shape), f32)
        normal[2] = 1
        return super().untrained(shape) | {"normal": normal}

    def score(self, state: State, z: np.ndarray, scores: np.ndarray) -> None:
        kernels.plane_scores(state["gaussian"], state["normal"], z, scores)

    def describe(self, model: State, overall: np.ndarray) -> State:
        return super().describe(model, overall) | {"flow": summary.plane_flow(model["normal"])}


class StMixture(SpatioTemporal):
    """Unusual motion, by a mixture of Gaussians over each pixel's derivatives (Pless et al. 2003).

    For places with several normal motions, such as a junction. It costs `modes` times as much as
    `st-gaussian` and has the same blind spots.
    """

    cascade: ClassVar[bool] = False

    modes: int = Field(3, ge=2, le=8, description="Gaussians for each pixel")
    match: float = Field(14.2, gt=0, le=1e5, description="squared distance within which a Gaussian learns")

    def untrained(self, shape: tuple[int, ...]) -> State:
        weights, counts = np.zeros((2, self.modes, *shape), f32)
        return {"gaussians": np.zeros((self.modes, 9, *shape), f32), "weights": weights, "counts": counts}

    def observe(self, state: State, z: np.ndarray, rate: float, scores: np.ndarray) -> None:
        distances = rates = np.empty(state["weights"].shape, f32)
        for gaussian, out in zip(state["gaussians"], distances, strict=True):
            kernels.gaussian_scores(gaussian, z, out)
        kernels.assign(
            distances, state["weights"], state["counts"], f32(self.match), f32(rate), self.cascade, scores
        )
        if rate:
            for gaussian, own_rates in zip(state["gaussians"], rates, strict=True):
                kernels.learn(gaussian, z, own_rates)


class StCascade(StMixture):
    """Unusual motion, by a chain of Gaussians that each learn what the earlier ones reject.

    The costs and blind spots of `st-mixture`. Pless et al. only name this model, so its rules are ours.
    """

    cascade: ClassVar[bool] = True
