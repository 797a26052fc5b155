"""Mixtures of round Gaussians at each pixel. They differ in their match test, ranking and learning rate."""

from __future__ import annotations

from abc import abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.methods.mixture import kernels
from bgs.methods.mixture.kernels import Form, Settings
from bgs.methods.outputs import empty_output, flat_arrays
from bgs.methods.pixel_blocks import aligned, flat_pixels

LARGEST_VARIANCE = 3 * 255.0**2

Modes = Annotated[int, Field(ge=1, le=5, description="most Gaussians at a pixel")]
Rate = Annotated[float, Field(ge=1e-6, lt=1, description="learning rate for each frame")]
BackgroundWeight = Annotated[float, Field(gt=0, lt=1, description="share of the weight that is background")]
Threshold = Annotated[float, Field(ge=0.01, le=1000, description="deviations from every background mode")]
Variance = Annotated[float, Field(ge=0.01, le=LARGEST_VARIANCE)]
NewVariance = Annotated[Variance, Field(description="variance of a new mode")]
MinVariance = Annotated[Variance, Field(description="least variance of a mode")]
MaxVariance = Annotated[Variance, Field(description="greatest variance of a mode")]


class Mixture(OnlineMethod):
    """A mixture that starts with one mode at the first frame, and labels each frame before it learns."""

    modes: Modes = 3
    rate: Rate = 0.01
    background_weight: BackgroundWeight = 0.75
    threshold: Threshold = 2.5
    new_variance: NewVariance = 225
    min_variance: MinVariance = 4
    max_variance: MaxVariance = LARGEST_VARIANCE

    @model_validator(mode="after")
    def _variances_in_order(self) -> Self:
        if self.min_variance > self.max_variance:
            raise ValueError(f"min_variance is above max_variance, which is {self.max_variance:g}")
        return self

    @abstractmethod
    def _form(self, channels: int) -> Form: ...

    def _settings(self, channels: int) -> Settings:
        gate = self.threshold**2 * channels
        return Settings(
            match_gate=gate,
            background_gate=gate,
            background_weight=self.background_weight,
            new_variance=self.new_variance,
            min_variance=self.min_variance,
            max_variance=self.max_variance,
            variance_share=1 / channels,
        )

    def _rates(self, counts: np.ndarray) -> np.ndarray:
        """The learning rate of the frames with these numbers, counted from 1."""
        return np.full(len(counts), self.rate)

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * self.modes * (kernels.MEAN + channels)

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return {"modes": kernels.first_modes(training[0], self.modes, self.new_variance)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        form = self._form(tile.shape[1])
        settings = Settings(*map(np.float32, self._settings(tile.shape[1])))
        modes = state["modes"] = aligned(state["modes"])
        step, blocks, pixels = kernels.step_kernel(form), modes.reshape(len(modes), -1), flat_pixels(tile)
        rates = self._rates(place.frame + 1 + np.arange(len(tile))).astype(np.float32)
        output = empty_output(tile, Save(any(save), any(save)))
        mask, score, background = flat_arrays(output)
        if not any(save):
            step(blocks, pixels, rates, settings, mask)
            return output

        for t in range(len(tile)):
            kernels.describe(modes, pixels[t], form, settings, score[t], background[t])
            step(blocks, pixels[t : t + 1], rates[t : t + 1], settings, mask[t : t + 1])
        # In the units of `threshold`, so that a pixel is foreground where its score reaches that.
        score *= np.float32(self.threshold**2 / settings.background_gate)
        np.sqrt(score, out=score)
        return Output(
            output.mask, output.score if save.score else None, output.background if save.background else None
        )


class Mog(Mixture):
    """Stauffer and Grimson's mixture of Gaussians (1999).

    Models backgrounds that alternate between a few colours, such as leaves or a flashing light. An object
    that stops joins the background after ln(background_weight) / ln(1 - rate) frames, and shadows are
    foreground. The paper moves a matched mode by rate x density, which all but freezes it; the default here
    is rate / weight, and `update=literal` gives the paper's rule, several times slower.
    """

    update: Literal["weight", "literal"] = Field(
        "weight",
        description="a matched mode moves by rate / weight, or by the paper's literal rate x density",
    )

    def _form(self, channels: int) -> Form:
        return Form(self.modes, channels, literal_rate=self.update == "literal")


class MogKB(Mixture):
    """KaewTraKulPong and Bowden's mixture (2001): `mog` with exact averages over the first frames.

    The rate is 1 / frames seen until it falls to `rate`, so ghosts of the first frame go quickly, but so do
    slow objects early on. Unmatched means stay where they are; the paper's printed rule drags them to zero.
    Its shadow test is left out, and the limits on the variance are ours.
    """

    rate: Rate = 0.005
    min_variance: MinVariance = 36
    max_variance: MaxVariance = 225

    def _form(self, channels: int) -> Form:
        return Form(self.modes, channels)

    def _rates(self, counts: np.ndarray) -> np.ndarray:
        return np.maximum(1 / counts, self.rate)


class Zivkovic(Mixture):
    """Zivkovic's mixture (2004), which drops the modes that a pixel does not need. OpenCV calls it MOG2.

    A fast general-purpose model for a fixed camera. An object that stops for about 0.1 / rate frames joins
    the background, and shadows are foreground. Variances are summed over the channels, as in OpenCV; unlike
    OpenCV, there is no shadow test, and the rate is the same from the first frame.
    """

    modes: Modes = 4
    rate: Rate = 0.002
    background_weight: BackgroundWeight = 0.9
    threshold: Threshold = 4
    match_threshold: float = Field(3, gt=0, le=1000, description="deviations within which a mode learns")
    new_variance: NewVariance = 15
    max_variance: MaxVariance = 75
    pruning: float = Field(0.05, ge=0, lt=1, description="share of frames that a mode must match to survive")

    def _form(self, channels: int) -> Form:
        return Form(self.modes, channels, rank_by_weight=True)

    def _settings(self, channels: int) -> Settings:
        return (
            super()
            ._settings(1)
            ._replace(
                match_gate=self.match_threshold**2, max_variance=self.max_variance, pruning=self.pruning
            )
        )


class UncertainMean(Mixture):
    """Type-2 fuzzy mixture whose means are uncertain (El Baf, Bouwmans and Vachon 2008).

    `mog` with another match test: the gap H between the logarithms of an upper and a lower membership must be
    under `threshold` x the deviation. H has no unit, so the tolerance in deviations grows with the deviation:
    busy pixels forgive more, which suits jitter and foliage and costs low-contrast objects there. Pooling the
    channels by the root mean square of H and bounding the variance are our choices.
    """

    rate: Rate = 0.005
    new_variance: NewVariance = 36
    min_variance: MinVariance = 16
    max_variance: MaxVariance = 64
    uncertainty: float = Field(2, gt=0, le=3, description="km: the mean lies within this many deviations")

    def _form(self, channels: int) -> Form:
        return Form(self.modes, channels, kernels.UNCERTAIN_MEAN)

    def _settings(self, channels: int) -> Settings:
        return super()._settings(channels)._replace(uncertainty=self.uncertainty)


class UncertainVariance(Mixture):
    """Type-2 fuzzy mixture whose variances are uncertain (El Baf, Bouwmans and Vachon 2008).

    As `t2fmog-um`, with the memberships taken from a range of deviations. Its tolerance is wider still, so it
    gives fewer false alarms and misses more of an object of low contrast. The variance's bounds are ours.
    """

    rate: Rate = 0.005
    new_variance: NewVariance = 16
    max_variance: MaxVariance = 36
    uncertainty: float = Field(0.9, ge=0.3, lt=1, description="kv: the deviation lies in [kv s, s / kv]")

    def _form(self, channels: int) -> Form:
        return Form(self.modes, channels, kernels.UNCERTAIN_VARIANCE)

    def _settings(self, channels: int) -> Settings:
        return (
            super()._settings(channels)._replace(uncertainty=(self.uncertainty**-2 - self.uncertainty**2) / 2)
        )
