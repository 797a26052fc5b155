"""One background image, blended towards each frame, and a fixed threshold on the difference from it."""

from __future__ import annotations

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.methods.outputs import empty_output, flat_arrays
from bgs.methods.pixel_blocks import BLOCK, at, flat_pixels
from bgs.numerics.jit import kernel

LEAST_VALUE = np.float32(1e-20)  # keeps a black pixel's average away from slow denormals


class BackgroundImage(OnlineMethod):
    """A model of one image, at first the first frame. The score is the largest difference in any channel."""

    threshold: float = Field(25, ge=0, le=255, description="grey levels from the background in any channel")

    @abstractmethod
    def _advance(self, state: State, pixels: np.ndarray, counts: np.ndarray, out: list[np.ndarray]) -> None:
        """Fill `out`, as `_blend` does, for the frames with the numbers `counts`, which start at 1."""

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * channels

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return {"image": flat_pixels(training)[0].astype(np.float32)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        output = empty_output(tile, save)
        self._advance(state, flat_pixels(tile), place.frame + 1 + np.arange(len(tile)), flat_arrays(output))
        return output

    def _blend(
        self, state: State, pixels: np.ndarray, rates: np.ndarray, slowing: float, out: list[np.ndarray]
    ) -> None:
        """Label each frame, then move the image towards it at its rate, times `slowing` on foreground."""
        numbers = np.float32(slowing), np.float32(self.threshold)
        _compare_and_blend(state["image"], pixels, rates.astype(np.float32), *numbers, *out)


class Mean(BackgroundImage):
    """The mean of the first frames, kept unchanged from then on.

    Suits short clips under constant light. An object that stops is never absorbed, but neither is any lasting
    change. Each training frame is compared with the mean of those before it.
    """

    frames: int = Field(500, ge=1, description="frames averaged before the background is fixed")

    def _advance(self, state: State, pixels: np.ndarray, counts: np.ndarray, out: list[np.ndarray]) -> None:
        self._blend(state, pixels, (counts <= self.frames) / counts, 1, out)


class RunningAverage(BackgroundImage):
    """An exponential average of the frames, maintained blindly or selectively.

    Follows slow changes of light, with one threshold for all pixels, so moving background is foreground.
    Blind maintenance smears slow objects into the image. Selective maintenance learns foreground pixels more
    slowly, so ghosts last longer. The rate is 1 / frames seen until that falls to `rate`.
    """

    rate: float = Field(0.01, gt=0, le=1, description="learning rate for each frame")
    maintenance: Literal["blind", "selective"] = Field(
        "selective", description="blind learns every pixel alike; selective learns foreground more slowly"
    )
    foreground_share: float = Field(
        0.1, ge=0, le=1, description="share of the rate at which selective maintenance learns foreground"
    )

    def _advance(self, state: State, pixels: np.ndarray, counts: np.ndarray, out: list[np.ndarray]) -> None:
        slowing = self.foreground_share if self.maintenance == "selective" else 1
        self._blend(state, pixels, np.maximum(1 / counts, self.rate), slowing, out)


@kernel
def _compare_and_blend(
    image: np.ndarray,
    tile: np.ndarray,
    rates: np.ndarray,
    slowing: float,
    threshold: float,
    mask: np.ndarray,
    score: np.ndarray,
    background: np.ndarray,
) -> None:
    frames, channels, pixels = tile.shape
    largest = np.empty(BLOCK, np.float32)
    for block in range(-(-pixels // BLOCK)):
        count = min(BLOCK, pixels - block * BLOCK)
        for t in range(frames):
            for i in range(BLOCK):
                largest[i] = 0
            for c in range(channels):
                for i in range(count):
                    difference = np.float32(tile[t, c, at(block, i)]) - image[c, at(block, i)]
                    largest[i] = max(largest[i], abs(difference))
                for i in range(count if len(background) else 0):
                    background[t, c, at(block, i)] = np.int32(image[c, at(block, i)] + np.float32(0.5))
            for i in range(count):
                mask[t, at(block, i)] = largest[i] > threshold
            for i in range(count if len(score) else 0):
                score[t, at(block, i)] = largest[i]
            rate = rates[t]
            for c in range(channels if rate else 0):
                for i in range(count):
                    pull, old = rate * slowing if largest[i] > threshold else rate, image[c, at(block, i)]
                    new = old + pull * (np.float32(tile[t, c, at(block, i)]) - old)
                    image[c, at(block, i)] = max(new, LEAST_VALUE)
