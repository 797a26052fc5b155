"""The `choquet`, `sugeno` and `fuzzy-or` methods, which differ only in their integral."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from bgs.methods.base import Output, Place, Save, State
from bgs.methods.fuzzy import kernels, learning
from bgs.methods.fuzzy.comparison import Comparison, FuzzyIntegral
from bgs.methods.fuzzy.measures import additive_measure, fit_measure, lambda_measure
from bgs.methods.outputs import empty_output
from bgs.methods.training import require_shapes
from bgs.numerics.blocked import Blocked
from bgs.numerics.picture import read_only

Weight = Annotated[float, Field(ge=0.001, le=0.999)]
Rate = tuple[np.float32, np.float32]


class FuzzyMethod(FuzzyIntegral):
    """A background image, and a threshold on the integral of a frame's similarities to it."""

    uses_labels: ClassVar[bool] = True

    threshold: float | None = Field(
        None, ge=0, le=1, description="foreground below this integral; if unset, the learned one or a default"
    )
    maintenance: Literal["blind", "selective", "fuzzy", "fuzzy-local"] = Field(
        "selective", description="blind, selective, fuzzy, or fuzzy-local, which skips the frame's extremes"
    )
    rate: float = Field(0.01, ge=0, le=1, description="learning rate on background")
    foreground_rate: float = Field(0.001, ge=0, le=1, description="learning rate on foreground")
    history: int = Field(50, ge=1, le=1000, description="first frames whose median starts the background")

    @property
    def halo(self) -> int | None:
        reach = (self.texture != "none") + self.smooth
        return None if self.maintenance == "fuzzy" or (reach and self.maintenance != "blind") else reach

    @property
    def training_frames(self) -> int:
        return self.history

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * channels + 22

    def train(self, frames: Blocked) -> State:
        return learning.learn(self, frames)

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        if model is None:
            model = self.default_model(learning.median_frame(training))
        require_shapes(model, background=training.shape[1:], measure=(8,), threshold=())
        return {
            "background": model["background"].astype(np.float32, order="C"),
            "measure": model["measure"].copy(),
            "threshold": np.array(model["threshold"] if self.threshold is None else self.threshold),
        }

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        output = empty_output(tile, save)
        comparison = Comparison(self, state["background"])
        threshold = np.float32(state["threshold"])
        for t, image in enumerate(tile):
            value = comparison.value(image, state["measure"])
            np.less(value, threshold, out=output.mask[t].view(bool))
            if output.score is not None:
                np.subtract(1, value, out=output.score[t])
            if output.background is not None:
                output.background[t] = np.rint(state["background"])
            frame = read_only(image).reshape(len(image), -1)
            kernels.maintain(comparison.background, frame, value.ravel(), threshold, *self._rates(value))
        return output

    def _rates(self, value: np.ndarray) -> tuple[Rate, Rate]:
        """The learning rate as (intercept, slope) in the integral, on foreground and on background."""
        slow, gain = self.foreground_rate, self.rate - self.foreground_rate
        if self.maintenance == "fuzzy":
            least, most = float(value.min()), float(value.max())
            slope = gain * most / (most - least) if most - least > 1e-4 else 0
            lines = [(slow - slope * least, slope) if slope else (slow + gain * most, 0)] * 2
        elif self.maintenance == "fuzzy-local":
            lines = [(slow, gain)] * 2
        else:
            lines = [(self.rate if self.maintenance == "blind" else slow, 0), (self.rate, 0)]
        below, above = ((np.float32(intercept), np.float32(slope)) for intercept, slope in lines)
        return below, above


class WeightedFuzzyMethod(FuzzyMethod):
    """A fuzzy method whose measure comes from a weight for each criterion."""

    weights: tuple[Weight, Weight, Weight] = Field(
        (0.3, 0.6, 0.1), description="importance of each criterion, as a,b,c; texture is first"
    )
    measure: Literal["additive", "lambda"] = Field(
        "additive", description="additive scales the weights to sum to 1; lambda makes them interact"
    )

    @field_validator("weights", mode="before")
    @classmethod
    def _split(cls, weights: Any) -> Any:
        return weights.strip("()[] ").split(",") if isinstance(weights, str) else weights

    def initial_measure(self) -> np.ndarray:
        return (additive_measure if self.measure == "additive" else lambda_measure)(self.weights)

    def learn_measure(self, similarities: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        values = np.empty(len(targets), np.float32)

        def error(measure: np.ndarray) -> float:
            self.integral(similarities, measure, values)
            return shares @ (values - targets) ** 2

        return fit_measure(error, self.initial_measure())


class Choquet(WeightedFuzzyMethod):
    """Choquet integral of colour and texture similarities (El Baf, Bouwmans and Vachon 2008).

    It keeps one background image, so it is cheap but takes foliage and shake for objects. With an additive
    measure it is a weighted mean. Unlike the paper, it starts from a median, offsets ratios near black and
    compares patterns bit by bit.
    """

    default_threshold: ClassVar[float] = 0.75


class Sugeno(WeightedFuzzyMethod):
    """Sugeno integral of colour and texture similarities (Zhang and Xu 2006).

    The features, costs and weaknesses of `choquet`, but ordinal: at any one threshold it is a vote of the
    criteria, and strong evidence from one cannot make up for weak evidence from another.
    """

    default_threshold: ClassVar[float] = 0.7

    def integral(self, similarities: np.ndarray, measure: np.ndarray, out: np.ndarray) -> None:
        kernels.sugeno(similarities, measure.astype(np.float32), out)


class FuzzyOr(FuzzyMethod):
    """Foreground where any one of the colour and texture features has changed.

    The features, costs and weaknesses of `choquet`, with the least similarity in place of an integral, so
    the noisiest feature sets the rate of false alarms. Training learns the threshold alone.
    """

    default_threshold: ClassVar[float] = 0.6
