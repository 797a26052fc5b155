"""The `kde` method: its parameters, its training, and the order of its stages."""

from __future__ import annotations

from typing import ClassVar, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from bgs.errors import BgsError
from bgs.methods.base import Output, Place, Save, State, Trainable
from bgs.methods.kde.density import DENSITY_FLOOR, clear_explained, densities, shadows
from bgs.methods.kde.displacement import without_displaced
from bgs.methods.kde.samples import (
    MAX_BANDWIDTH,
    bandwidths,
    first_pairs,
    mean_sample,
    push,
    replace_outliers,
    starts_pair,
)
from bgs.methods.kde.strips import from_strips, strip_major, to_strips
from bgs.methods.outputs import empty_output
from bgs.methods.training import require_shapes
from bgs.numerics.blocked import Block, Blocked, LocalBlocked
from bgs.numerics.labels import SHADOW
from bgs.numerics.picture import read_only

THRESHOLDS = {1: 5e-4, 3: 1e-7}  # by channels
LEAST_THRESHOLD = 1e-25
NEIGHBOURS = np.ones((3, 3), np.uint8)
LOG_DENSITIES = np.linspace(np.log(DENSITY_FLOOR), 0, 1 << 13)  # the bins of a calibration


class Kde(Trainable):
    """Kernel density over each pixel's recent samples (Elgammal, Harwood and Davis 2000).

    It assumes no shape for a pixel's distribution, and with `displacement` suits foliage and shake. It keeps
    `samples` + `long_samples` bytes for each channel of each pixel. An object that stands still in the first
    frames counts as background. Unlike the paper, it drops passers-by from the first samples, has a higher
    floor on bandwidths, needs a share of the long-term samples to agree, and bounds one pixel's say in
    component displacement.
    """

    consecutive_training: ClassVar[bool] = True

    samples: int = Field(50, ge=2, le=254, multiple_of=2, description="samples for each pixel, in pairs")
    threshold: float | None = Field(
        None,
        ge=LEAST_THRESHOLD,
        le=1,
        description="foreground below this density; if unset, the calibrated one, else 1e-7 (grey 5e-4)",
    )
    false_positive_rate: float | None = Field(
        None, gt=0, lt=1, description="calibrate the threshold to flag this share of the held-out pixels"
    )
    held_out: int = Field(50, ge=1, le=1000, description="frames after the samples that calibration uses")
    min_bandwidth: float = Field(8, ge=0.5, le=MAX_BANDWIDTH, description="narrowest kernel, in grey levels")
    start_share: float = Field(
        0.2, ge=0, le=1, description="drop first samples that a smaller share agree with; the paper has 0"
    )
    window: int = Field(100, ge=2, le=10**7, description="frames that the short-term samples span")
    selective: bool = Field(True, description="the short-term model samples only background")
    long_term: bool = Field(True, description="add the blind long-term model, which releases stuck pixels")
    long_samples: int = Field(20, ge=2, le=254, multiple_of=2, description="samples in the long-term model")
    long_window: int = Field(1000, ge=2, le=10**7, description="frames that the long-term samples span")
    long_share: float = Field(
        0.2, ge=0, le=1, description="share of the long-term samples that must agree; the paper has 0"
    )
    displacement: bool = Field(False, description="suppress background that moved by up to two pixels")
    shadows: bool = Field(False, description="label changes of lightness alone as shadow; needs colour")
    shadow_darkest: float = Field(0.7, ge=0, le=1, description="least lightness ratio of a shadow")
    shadow_brightest: float = Field(1.3, ge=1, le=10, description="greatest lightness ratio of a highlight")
    seed: int = Field(0, ge=0, description="of the random choice of sample frames")

    @model_validator(mode="after")
    def _one_source_of_threshold(self) -> Self:
        if self.threshold is not None and self.false_positive_rate is not None:
            raise ValueError("give threshold or false_positive_rate, not both")
        return self

    @property
    def halo(self) -> int | None:
        if self.displacement or self.false_positive_rate or (self.long_term and self.selective):
            return None
        return int(self.long_term)

    @property
    def training_frames(self) -> int:
        return self.samples + (self.held_out if self.false_positive_rate else 0)

    def bytes_per_pixel(self, channels: int) -> int:
        return (self.samples + self.long_term * self.long_samples + 5) * channels + 3

    def train(self, frames: Blocked) -> State:
        held_out = min(self.held_out, frames.frames // 2) if self.false_positive_rate else 0
        if self.false_positive_rate and not held_out:
            raise BgsError("kde: false_positive_rate needs at least two frames to calibrate on")
        samples, bandwidth, counts = zip(*frames.map(_fit_block, self, held_out), strict=True)
        model = {"samples": np.concatenate(samples, axis=-2), "bandwidth": np.concatenate(bandwidth, axis=-2)}
        if self.false_positive_rate:
            flagged = np.cumsum(sum(counts))
            edge = np.searchsorted(flagged, self.false_positive_rate * flagged[-1], side="right")
            model["threshold"] = np.array(max(np.exp(LOG_DENSITIES[edge]), LEAST_THRESHOLD))
        return model

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        pixels = training.shape[1:]
        if model is None:
            model = self.train(LocalBlocked.from_tile(training))
        require_shapes(model, samples=(self.samples, *pixels), bandwidth=pixels)
        samples = strip_major(model["samples"])
        state = {
            "samples": samples,
            "oldest": to_strips(np.zeros(pixels[1:], np.uint8)),
            "bandwidth": np.maximum(to_strips(model["bandwidth"]), np.float32(self.min_bandwidth)),
            "threshold": np.array(self.threshold or model.get("threshold", THRESHOLDS[pixels[0]])),
            "previous": to_strips(np.zeros(pixels, np.uint8)),
            "previous_clear": to_strips(np.zeros(pixels[1:], bool)),
        }
        if self.long_term:
            state["long_samples"] = samples.take(
                np.arange(self.long_samples) * self.samples // self.long_samples, 1
            )
            state["long_oldest"] = state["oldest"].copy()
        return state

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        shape = tile.shape[2:]
        output = empty_output(tile, save)
        for t, image in enumerate(tile):
            frame = read_only(to_strips(image))
            labels = self._classify(state, frame, shape)
            output.mask[t] = from_strips(labels, shape)
            if output.score is not None:
                output.score[t] = -np.log(
                    from_strips(densities(state["samples"], state["bandwidth"], frame), shape)
                )
            if output.background is not None:
                output.background[t] = from_strips(mean_sample(state["samples"]), shape)
            self._sample(state, frame, labels, place.frame + t)
        return output

    def _classify(self, state: State, frame: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        samples, bandwidth, threshold = state["samples"], state["bandwidth"], float(state["threshold"])
        flags = np.ones(frame.shape[1:], bool)
        clear_explained(flags, samples, bandwidth, frame, threshold, 0.0)
        if self.long_term:
            core = flags.copy()
            clear_explained(core, state["long_samples"], bandwidth, frame, threshold, self.long_share)
            flags &= to_strips(cv2.dilate(from_strips(core, shape).view(np.uint8), NEIGHBOURS)).view(bool)
        if self.displacement:
            flags = to_strips(
                without_displaced(from_strips(flags, shape), samples, bandwidth, frame, threshold)
            )
        labels = flags.view(np.uint8)
        if self.shadows and len(frame) == 3:
            gate = self.shadow_darkest, self.shadow_brightest
            labels[shadows(flags, samples, bandwidth, frame, threshold ** (2 / 3), *gate)] = SHADOW
        return labels

    def _sample(self, state: State, frame: np.ndarray, labels: np.ndarray, number: int) -> None:
        queues = [("", self.window, self.selective)]
        if self.long_term:
            queues.append(("long_", self.long_window, False))
        remember = False
        for prefix, window, selective in queues:
            interval = max(2, round(2 * window / state[f"{prefix}samples"].shape[1]))
            remember |= starts_pair(number, interval, self.seed)
            if starts_pair(number - 1, interval, self.seed):
                accept = state["previous_clear"] & (labels == 0) if selective else np.ones(labels.shape, bool)
                for sample in (read_only(state["previous"]), frame):
                    push(state[f"{prefix}samples"], state[f"{prefix}oldest"], sample, accept)
        if remember:
            state["previous"][:] = frame
            state["previous_clear"][:] = labels == 0
        if (number + 1) % self.window == 0:
            state["bandwidth"] = bandwidths(state["samples"], self.min_bandwidth)


def _fit_block(block: Block, method: Kde, held_out: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The block's samples and bandwidths, and a histogram of the held-out pixels' log densities."""
    frames = block.data[:, :, block.interior]
    shape, fitted = frames.shape[2:], len(frames) - held_out
    samples = strip_major(frames[first_pairs(fitted, method.samples)])
    bandwidth = bandwidths(samples, method.min_bandwidth)
    replace_outliers(samples, bandwidth, method.start_share)
    counts = np.zeros(len(LOG_DENSITIES) - 1, np.int64)
    for frame in frames[fitted:]:
        density = from_strips(densities(samples, bandwidth, read_only(to_strips(frame))), shape)
        counts += np.histogram(np.maximum(np.log(density, dtype=float), LOG_DENSITIES[0]), LOG_DENSITIES)[0]
    return from_strips(np.moveaxis(samples, 0, -2), shape), from_strips(bandwidth, shape), counts
