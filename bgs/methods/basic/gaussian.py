"""One Gaussian with a full covariance at each pixel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.methods.outputs import empty_output, flat_arrays
from bgs.methods.pixel_blocks import BLOCK, aligned, aligned_zeros, at, flat_pixels
from bgs.numerics.jit import inline, kernel

THREE_SIGMA = {1: 9.0, 3: 14.2}  # the squared distance that 99.73% of Gaussian noise stays within
ONE = np.float32(1)
LEAST_MEAN, LEAST_COVARIANCE = np.float32(1e-3), np.float32(1e-12)  # above the slow denormals


class Settings(NamedTuple):
    """The kernel's parameters, all float32."""

    threshold: Any
    ridge: Any
    slowing: Any


class Gaussian(OnlineMethod):
    """A single Gaussian with a full colour covariance at each pixel (Wren et al. 1997).

    Adapts its tolerance to each pixel's noise, and to the direction in which its colour varies. Assumes one
    background colour. Objects that it learns from widen the Gaussian until others pass, so by default it
    learns foreground pixels much more slowly than the rest; `foreground_share=1` learns all alike.
    """

    rate: float = Field(0.01, ge=0, lt=1, description="learning rate for each frame")
    foreground_share: float = Field(
        0.01, ge=0, le=1, description="share of the rate that foreground learns at"
    )
    threshold: float | None = Field(
        None, gt=0, description="squared Mahalanobis distance; by default 9 in grey and 14.2 in colour"
    )
    ridge: float = Field(4, ge=0.1, le=1e4, description="variance added in every direction")
    training: int = Field(30, ge=1, le=1000, description="frames that give the first mean and covariance")

    @property
    def training_frames(self) -> int:
        return self.training

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * _fields(channels)

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        frames, channels, height, width = training.shape
        state = {"moments": aligned_zeros((-(-height * width // BLOCK), _fields(channels) * BLOCK))}
        # At rates of 1 / t, the recursion gives exactly the mean and covariance of the frames.
        self._advance(state, training, 1 / np.arange(1, frames + 1), 1, Save())
        return state

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        return self._advance(state, tile, np.full(len(tile), self.rate), self.foreground_share, save)

    def _advance(
        self, state: State, tile: np.ndarray, rates: np.ndarray, slowing: float, save: Save
    ) -> Output:
        moments = state["moments"] = aligned(state["moments"])
        threshold = self.threshold or THREE_SIGMA[tile.shape[1]]
        settings = Settings(*map(np.float32, (threshold, self.ridge, slowing)))
        output = empty_output(tile, save)
        _step(moments, flat_pixels(tile), rates.astype(np.float32), settings, *flat_arrays(output))
        return output


def _fields(channels: int) -> int:
    """The means, then the covariance's lower triangle row by row."""
    return channels + channels * (channels + 1) // 2


@inline
def _learn_mean(block: np.ndarray, where: int, error: float, rate: float) -> None:
    block[where] = max(block[where] + rate * error, LEAST_MEAN)


@inline
def _learn_covariance(block: np.ndarray, where: int, product: float, rate: float) -> None:
    block[where] = (ONE - rate) * (block[where] + rate * product) + LEAST_COVARIANCE


@kernel
def _grey(
    block: np.ndarray, frame: np.ndarray, index: int, rate: float, s: Settings, far: np.ndarray
) -> None:
    for i in range(min(BLOCK, frame.shape[1] - index * BLOCK)):
        error = np.float32(frame[0, at(index, i)]) - block[at(0, i)]
        far[i] = distance = error * error / (block[at(1, i)] + s.ridge)
        pull = rate * s.slowing if distance > s.threshold else rate
        _learn_mean(block, at(0, i), error, pull)
        _learn_covariance(block, at(1, i), error * error, pull)


@kernel
def _colour(
    block: np.ndarray, frame: np.ndarray, index: int, rate: float, s: Settings, far: np.ndarray
) -> None:
    for i in range(min(BLOCK, frame.shape[1] - index * BLOCK)):
        r = np.float32(frame[0, at(index, i)]) - block[at(0, i)]
        g = np.float32(frame[1, at(index, i)]) - block[at(1, i)]
        b = np.float32(frame[2, at(index, i)]) - block[at(2, i)]
        rr, gg, bb = block[at(3, i)] + s.ridge, block[at(5, i)] + s.ridge, block[at(8, i)] + s.ridge
        gr, br, bg = block[at(4, i)], block[at(6, i)], block[at(7, i)]

        # By elimination: cofactors cancel to nothing in float32 when the channels move together.
        over_r = ONE / rr
        over_g = ONE / (gg - gr * gr * over_r)
        bg_left = bg - br * gr * over_r
        bb_left = bb - br * br * over_r - bg_left * bg_left * over_g
        g_left = g - gr * over_r * r
        b_left = b - br * over_r * r - bg_left * over_g * g_left
        far[i] = distance = r * r * over_r + g_left * g_left * over_g + b_left * b_left / bb_left

        pull = rate * s.slowing if distance > s.threshold else rate
        _learn_mean(block, at(0, i), r, pull)
        _learn_mean(block, at(1, i), g, pull)
        _learn_mean(block, at(2, i), b, pull)
        _learn_covariance(block, at(3, i), r * r, pull)
        _learn_covariance(block, at(4, i), g * r, pull)
        _learn_covariance(block, at(5, i), g * g, pull)
        _learn_covariance(block, at(6, i), b * r, pull)
        _learn_covariance(block, at(7, i), b * g, pull)
        _learn_covariance(block, at(8, i), b * b, pull)


@kernel
def _step(
    moments: np.ndarray,
    tile: np.ndarray,
    rates: np.ndarray,
    s: Settings,
    mask: np.ndarray,
    score: np.ndarray,
    background: np.ndarray,
) -> None:
    frames, channels, pixels = tile.shape
    far = np.empty(BLOCK, np.float32)
    for index in range(len(moments)):
        block, count = moments[index], min(BLOCK, pixels - index * BLOCK)
        for t in range(frames):
            for c in range(channels if len(background) else 0):
                for i in range(count):
                    background[t, c, at(index, i)] = np.int32(block[at(c, i)] + np.float32(0.5))
            if channels == 1:
                _grey(block, tile[t], index, rates[t], s, far)
            else:
                _colour(block, tile[t], index, rates[t], s, far)
            for i in range(count):
                mask[t, at(index, i)] = far[i] > s.threshold
            for i in range(count if len(score) else 0):
                score[t, at(index, i)] = far[i]
