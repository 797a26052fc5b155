"""The targeted dual-rate mixture, for high-speed footage."""

from __future__ import annotations

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.methods.mixture import dual_rate_kernel as kernels
from bgs.methods.mixture.dual_rate_kernel import FIELDS, MEAN, VARIANCE, WEIGHT, Settings
from bgs.methods.outputs import empty_output, flat_arrays
from bgs.methods.pixel_blocks import BLOCK, aligned, aligned_zeros, flat_pixels

NEIGHBOURS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)])


class DualRate(OnlineMethod):
    """An HSV mixture with slow full updates, fast targeted ones and shadow labels (Stal et al. 2015).

    Made for cameras of hundreds of frames a second. Every frame is labelled, all pixels learn `full_updates`
    times a second, and between those only two kinds learn: shadows, and foreground that a neighbour's model
    explains. So it follows a deepening shadow and moving leaves without absorbing objects. Below 45 frames a
    second every update is a full one, and it is a plain mixture with a shadow test. Neighbours are asked in
    turn, not all in each frame. An object that is a darker shade of its ground is taken for a shadow, which
    in grey is any slightly darker object. The structure is the authors'; every formula and number is ours.
    """

    modes: int = Field(5, ge=1, le=8, description="most Gaussians at a pixel")
    full_updates: float = Field(30, gt=0, description="updates of every pixel in each second of footage")
    rate: float = Field(0.005, ge=1e-6, lt=1, description="learning rate of a full update")
    targeted_rate: float = Field(0.02, ge=0, lt=1, description="learning rate of a targeted update; 0 is off")
    threshold: float = Field(1e-3, ge=1e-20, lt=1, description="least likelihood of a background pixel")
    new_variance: float = Field(100, ge=0.01, le=1e5, description="variance of a new mode, in each channel")
    min_variance: float = Field(9, ge=0.01, le=1e5, description="least variance of a mode")
    max_variance: float = Field(100, ge=0.01, le=1e5, description="greatest variance of a mode")
    shadow_gain: float = Field(
        0.6, gt=0, le=1, description="least brightness of a shadow over a mode's; 1 is off"
    )
    shadow_floor: float = Field(0.25, ge=0, le=1, description="and over the heaviest mode's")

    @property
    def halo(self) -> None:
        return None  # what a pixel learns depends on its neighbours' models, and so on theirs

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * self.modes * FIELDS

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        frame = flat_pixels(training)[0]
        modes = aligned_zeros((-(-frame.shape[1] // BLOCK), self.modes, FIELDS, BLOCK))
        modes[:, 0, WEIGHT] = 1
        modes[:, :, VARIANCE:] = self.new_variance
        for block, first in enumerate(modes[:, 0]):
            kernels.to_hsv(frame, block, first[MEAN:VARIANCE].ravel())
        return {"modes": modes}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        modes = state["modes"] = aligned(state["modes"])
        settings = Settings(self.modes, *(np.float32(getattr(self, name)) for name in Settings._fields[1:]))
        output = empty_output(tile, save)
        mask, score, background = flat_arrays(output)
        flags = np.zeros(len(modes) * BLOCK, np.uint8)
        scratch = aligned_zeros((kernels.WORK_RUNS * BLOCK,)), flags, flags.view(np.uint64)
        period = max(1, round(place.fps / self.full_updates))
        for t, frame in enumerate(flat_pixels(tile)):
            if save.background:
                background[t] = _heaviest_colour(modes)[: len(frame), : frame.shape[1]]
            phase = (place.frame + t) % period
            neighbours = _neighbours(phase, period) if phase else NEIGHBOURS[:0]
            likelihood = score[t] if save.score else score.ravel()
            kernels.label(
                modes.ravel(), frame, tile.shape[3], settings, neighbours, *scratch, mask[t], likelihood
            )
            if not phase:
                flags[: frame.shape[1]] = True
            if rate := settings.targeted_rate if phase else settings.rate:
                kernels.learn(modes.ravel(), frame, settings, rate, *scratch)
        np.negative(np.log(score, out=score), out=score)
        return output


def _neighbours(phase: int, period: int) -> np.ndarray:
    """Those asked `phase` frames after a full update. They take turns, each twice before the next one."""
    first, stop = (2 * len(NEIGHBOURS) * turn // max(2, period - 1) for turn in (phase - 1, phase))
    return NEIGHBOURS.take(range(first, stop), axis=0, mode="wrap")


def _heaviest_colour(modes: np.ndarray) -> np.ndarray:
    """The heaviest mode's mean, as (channel, pixel) RGB."""
    hsv = modes[:, 0, MEAN:VARIANCE].transpose(0, 2, 1) * np.array([360 / 256, 1 / 255, 1], np.float32)
    return np.rint(cv2.cvtColor(np.ascontiguousarray(hsv), cv2.COLOR_HSV2RGB)).reshape(-1, 3).T
