"""The median of recent frames as the background."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from pydantic import Field

from bgs.methods.base import Place, State
from bgs.methods.basic.running_average import BackgroundImage
from bgs.methods.pixel_blocks import BLOCK, at
from bgs.numerics.jit import kernel


class Median(BackgroundImage):
    """Each channel's median over recent samples (Cucchiara et al. 2003).

    Passing objects leave no trace as long as the ground shows in over half of the samples. An object that
    stops joins the background after samples x stride / 2 frames. Costs a byte for each sample and channel.
    The paper takes the colour sample nearest to all others; this takes the channels separately.
    """

    samples: int = Field(51, ge=1, le=255, description="frames kept")
    stride: int = Field(10, ge=1, le=1_000_000, description="frames from one sample to the next")

    def bytes_per_pixel(self, channels: int) -> int:
        return super().bytes_per_pixel(channels) + self.samples * channels

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        state = super().start(training, place)
        blocks = -(-state["image"].size // BLOCK)
        return state | {"samples": np.zeros((blocks, self.samples, BLOCK), np.uint8)}

    def _advance(self, state: State, pixels: np.ndarray, counts: np.ndarray, out: list[np.ndarray]) -> None:
        earlier, phase = np.divmod(counts - 1, self.stride)
        for first, stop in pairwise(sorted({0, *np.flatnonzero(phase == 0) + 1, len(counts)})):
            self._blend(state, pixels[first:stop], np.zeros(stop - first), 1, [a[first:stop] for a in out])
            if phase[stop - 1] == 0:
                _add_sample(
                    state["samples"], earlier[stop - 1], pixels[stop - 1].ravel(), state["image"].ravel()
                )


@kernel
def _add_sample(samples: np.ndarray, earlier: int, frame: np.ndarray, image: np.ndarray) -> None:
    """Replace the oldest sample, and find each lower median bit by bit, which needs only byte comparisons."""
    kept = min(earlier + 1, samples.shape[1])
    most_below = np.uint8((kept - 1) // 2)
    median, trial, below = np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint8)
    for block in range(len(samples)):
        count, slot = min(BLOCK, len(frame) - block * BLOCK), earlier % samples.shape[1]
        for i in range(count):
            samples[block, slot, i], median[i] = frame[at(block, i)], 0
        for bit in range(8):
            for i in range(BLOCK):
                trial[i], below[i] = median[i] | np.uint8(128 >> bit), 0
            for sample in range(kept):
                for i in range(BLOCK):
                    below[i] += samples[block, sample, i] < trial[i]
            for i in range(BLOCK):
                median[i] = max(median[i], np.uint8(trial[i] * (below[i] <= most_below)))
        for i in range(count):
            image[at(block, i)] = median[i]
