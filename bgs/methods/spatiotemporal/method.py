"""The five `st-` methods. They share the measurement, the training and the temporal integration."""

from __future__ import annotations

from abc import abstractmethod
from typing import Annotated, ClassVar

import cv2
import numpy as np
from pydantic import Field

from bgs.errors import BgsError
from bgs.methods.base import Output, Place, Save, State, Trainable
from bgs.methods.outputs import empty_output
from bgs.methods.spatiotemporal import kernels, summary
from bgs.methods.training import require_shapes
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.picture import Colour, Space

BLUR = cv2.getGaussianKernel(7, 1, cv2.CV_32F)
BAND_PIXELS = 1 << 14  # scored and then learned while they are still in the cache
f32 = np.float32
Threshold = Annotated[float, Field(gt=0, le=1e5, description="foreground above this integrated score")]
Match = Annotated[float, Field(gt=0, le=1e5, description="squared distance within which a Gaussian learns")]
Influence = Annotated[
    float, Field(gt=0, le=1e9, description="without a trained model, higher scores are learned more slowly")
]


def blurred(image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The image smoothed for differentiation, as float32."""
    return cv2.sepFilter2D(image, cv2.CV_32F, BLUR, BLUR, out, borderType=cv2.BORDER_REPLICATE)


class SpatioTemporal(Trainable):
    """A model of each pixel's derivatives, whose scores are integrated over time."""

    consecutive_training: ClassVar[bool] = True

    colour: Colour = Field("grey", description="ignored: derivatives are always taken in grey")
    clean_median: int = Field(5, ge=0, le=99, description="side of a median filter on the mask; 0 is off")
    clean_close: int = Field(9, ge=0, le=99, description="side of a morphological closing; 0 is off")
    threshold: Threshold = 10
    ridge: float = Field(1, ge=0.01, le=1e4, description="variance added to every derivative")
    history: int = Field(100, ge=2, le=10_000, description="frames of normal footage to train on")
    rate: float = Field(0.005, ge=0, lt=1, description="learning rate after training; 0 freezes the model")
    integration: float = Field(0.5, gt=0, le=1, description="weight of the newest score; 1 is no memory")
    ceiling: float = Field(3, gt=1, le=1e6, description="most that one score counts, in thresholds")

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
        """The model's arrays before it has learned anything."""
        return {"gaussian": np.zeros((9, *shape), f32)}

    def unsupervised(self, shape: tuple[int, ...]) -> State:
        """The blank state for footage that nobody has declared normal."""
        return self.untrained(shape)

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

    def fit(self, model: State, frames: np.ndarray, overall: np.ndarray | None = None) -> None:
        """Learn a tile's frames at a rate of 1/t, in `model` and in the single Gaussian `overall`."""
        shape = frames.shape[2:]
        z, scores = np.empty((3, *shape), f32), np.empty(shape, f32)
        previous = blurred(frames[0, 0])
        for count, image in enumerate(frames[1:, 0], start=1):
            current = blurred(image)
            kernels.differentiate(previous, current, z)
            self.observe(model, z, 1 / count, scores)
            if overall is not None:
                kernels.learn(overall, z, np.full(shape, 1 / count, f32), (0, shape[0]))
            previous = current

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        shape = training.shape[2:]
        if model is None:
            state = self.unsupervised(shape)
            self.fit(state, training)
        else:
            shapes = {name: (*array.shape[:-2], *shape) for name, array in self.untrained((1, 1)).items()}
            require_shapes(model, **shapes)
            state = {name: model[name].astype(f32, order="C") for name in shapes}
        return state | {
            "previous": blurred(training[0, 0]),
            "level": np.zeros(shape, f32),
            "background": training[:, 0].mean(axis=0, dtype=f32),
        }

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        shape = tile.shape[2:]
        output = empty_output(tile, save)
        z, scores, current = np.empty((3, *shape), f32), np.empty(shape, f32), np.empty(shape, f32)
        for t, image in enumerate(tile[:, 0]):
            if place.frame + t > 0:  # the first frame has no motion to measure
                kernels.differentiate(state["previous"], blurred(image, current), z)
                state["previous"], current = current, state["previous"]
                self.observe(state, z, self.rate, scores)
                kernels.integrate(
                    state["level"], scores, f32(self.integration), f32(self.ceiling * self.threshold)
                )
            np.greater(state["level"], self.threshold, out=output.mask[t].view(bool))
            if output.score is not None:
                output.score[t] = state["level"]
            if output.background is not None:
                output.background[t] = np.rint(state["background"])
            kernels.integrate(state["background"], image, f32(self.rate), f32(255))
        return output


def _fit_block(block: Block, method: SpatioTemporal) -> State:
    shape = block.data.shape[2:]
    model, overall = method.untrained(shape), np.zeros((9, *shape), f32)
    method.fit(model, block.data, overall)
    return {name: a[..., block.interior, :] for name, a in (model | method.describe(model, overall)).items()}


class StGaussian(SpatioTemporal):
    """Unusual motion, by one Gaussian over each pixel's space and time derivatives (Pless et al. 2003).

    It learns motion that is always there, such as water or traffic, and flags any other. Still objects and
    flat interiors have no derivatives and are invisible. Unlike the paper, one frame's score is capped before
    integration, so that objects leave no long trail.
    """

    influence: Influence = 5

    def unsupervised(self, shape: tuple[int, ...]) -> State:
        return self.untrained(shape) | {"influence": np.array(self.influence)}

    def score(self, state: State, z: np.ndarray, scores: np.ndarray, rows: kernels.Rows) -> None:
        """Fill these rows of `scores` with how unusual `z` is."""
        kernels.gaussian_scores(state["gaussian"], z, f32(self.ridge), scores, rows)

    def observe(self, state: State, z: np.ndarray, rate: float, scores: np.ndarray) -> None:
        limit, (height, width) = f32(state.get("influence", 1e9)), scores.shape
        step = -(-BAND_PIXELS // width)
        for top in range(0, height, step):
            rows = top, min(top + step, height)
            self.score(state, z, scores, rows)
            if rate:
                rates = f32(rate) * limit / np.maximum(scores[top : top + step], limit)
                kernels.learn(state["gaussian"], z, rates, rows)


class StFlow(StGaussian):
    """Unusual motion, by the residual from each pixel's least-squares optic flow (Pless et al. 2003).

    It ignores texture and judges only direction and speed, up to about a pixel a frame. Otherwise it has the
    costs and blind spots of `st-gaussian`.
    """

    threshold: Threshold = 4
    influence: Influence = 2

    def score(self, state: State, z: np.ndarray, scores: np.ndarray, rows: kernels.Rows) -> None:
        kernels.flow_scores(state["gaussian"], z, f32(self.ridge), scores, rows)


class StPlane(StFlow):
    """Unusual motion, by the distance from the plane that each pixel's derivatives span (Pless et al. 2003).

    The total-least-squares form of `st-flow`. Where the normal motion shows only one edge direction, the
    plane is arbitrary. Its normal is tracked by one step of inverse iteration a frame.
    """

    threshold: Threshold = 3

    def untrained(self, shape: tuple[int, ...]) -> State:
        normal = np.zeros((3, *shape), f32)
        normal[2] = 1
        return super().untrained(shape) | {"normal": normal}

    def score(self, state: State, z: np.ndarray, scores: np.ndarray, rows: kernels.Rows) -> None:
        kernels.plane_scores(state["gaussian"], state["normal"], z, f32(self.ridge), scores, rows)

    def describe(self, model: State, overall: np.ndarray) -> State:
        return super().describe(model, overall) | {"flow": summary.plane_flow(model["normal"])}


class StMixture(SpatioTemporal):
    """Unusual motion, by a mixture of Gaussians over each pixel's derivatives (Pless et al. 2003).

    For places with several normal motions, such as a junction. It costs `modes` times as much as
    `st-gaussian` and has the same blind spots.
    """

    cascade: ClassVar[bool] = False

    modes: int = Field(3, ge=2, le=8, description="Gaussians for each pixel")
    match: Match = 7

    def untrained(self, shape: tuple[int, ...]) -> State:
        weights, counts = np.zeros((2, self.modes, *shape), f32)
        return {"gaussians": np.zeros((self.modes, 9, *shape), f32), "weights": weights, "counts": counts}

    def observe(self, state: State, z: np.ndarray, rate: float, scores: np.ndarray) -> None:
        rows = 0, len(scores)
        distances = rates = np.empty(state["weights"].shape, f32)
        for gaussian, out in zip(state["gaussians"], distances, strict=True):
            kernels.gaussian_scores(gaussian, z, f32(self.ridge), out, rows)
        kernels.assign(
            distances, state["weights"], state["counts"], f32(self.match), f32(rate), self.cascade, scores
        )
        if rate:
            for gaussian, own_rates in zip(state["gaussians"], rates, strict=True):
                kernels.learn(gaussian, z, own_rates, rows)


class StCascade(StMixture):
    """Unusual motion, by a chain of Gaussians that each learn what the earlier ones reject.

    The costs and blind spots of `st-mixture`. Pless et al. only name this model, so its rules are ours.
    """

    cascade: ClassVar[bool] = True

    match: Match = 5
