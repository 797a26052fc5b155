"""What the batch robust PCA methods share: the matrix made from a window, and masks made from its L.

Spatial filters here stop at a block's edge, which only shifts weights a little and saves solving a halo.
"""

from __future__ import annotations

from abc import abstractmethod

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import BatchMethod, Output, Save, State
from bgs.numerics.blocked import Block, Blocked

SAMPLES = 48  # frames of a window from which its centre and its noise are estimated
CALM_SHARE = 0.125  # of the samples; any that are nearly as calm as these count too
CALM_RATIO, CALM_MARGIN = 1.25, 0.25
REGION_SHARE = 0.1  # side of the region in which motion is averaged, as a share of the frame's
FLICKER_STEPS = 8  # histogram bins in one level
SENSOR_FACTOR = 2
DARK = 32  # added to both sides of a colour ratio, so that noise in dark pixels does not tint them


class LowRankMethod(BatchMethod):
    centre: bool = Field(True, description="subtract the median of the calmest frames before decomposing")
    all_channels: bool = Field(
        False, description="decompose red, green and blue, at three times the cost of brightness alone"
    )
    threshold: float = Field(20, gt=0, le=255, description="least difference from the background, in levels")
    flicker_factor: float = Field(
        9, ge=0, le=100, description="raises the threshold where a pixel flickers more than the sensor"
    )
    clean_median: int = Field(7, ge=0, le=99, description="side of a median filter on the mask; 0 is off")
    clean_close: int = Field(7, ge=0, le=99, description="side of a morphological closing; 0 is off")

    def planes(self, channels: int) -> int:
        return channels if self.all_channels else 1

    def window_bytes(self, channels: int, solving: float) -> int:
        """The peak for a pixel, given the solver's bytes for each matrix entry."""
        planes = self.planes(channels)
        surveying = min(self.window, SAMPLES) * 10
        finishing = self.window * (2 * planes + channels)
        return int(
            (self.window + 32) * channels + 32 + max(surveying, self.window * planes * solving, finishing)
        )

    def solve(self, frames: Blocked) -> State:
        counts = frames.sum(_survey, int(REGION_SHARE * frames.pixels**0.5) | 1).cumsum()
        sensor_noise = np.searchsorted(counts, counts[-1] / 4) / FLICKER_STEPS
        converged, iterations = self.decompose(frames)
        found = {"sensor_noise": sensor_noise, "converged": converged, "iterations": iterations}
        return {name: np.array(value) for name, value in found.items()}

    @abstractmethod
    def decompose(self, frames: Blocked) -> tuple[bool, int]:
        """Take each block from `matrix_part` to `keep_background`. Returns (converged, iterations)."""

    def matrix_part(self, block: Block) -> np.ndarray:
        """The block's part of D, as int16 (frames, planes, rows, columns)."""
        tile, centre = block.data, block.work["centre"]
        origin = self._matrix_planes(centre) * self.centre
        planes = np.empty((len(tile), *origin.shape), np.int16)
        for frame, out in zip(tile, planes, strict=True):
            np.subtract(self._matrix_planes(frame), origin, out=out, dtype=np.int16)
        return planes

    def keep_background(self, block: Block, low_rank: np.ndarray) -> None:
        """Turn L, shaped like `matrix_part`, into frames. Brightness alone scales the centre's colours."""
        centre = block.work.pop("centre").astype(np.float32)
        planes = self._matrix_planes(centre)
        gain = (centre + DARK) / (planes + DARK)
        origin = centre if self.centre else centre - gain * planes
        # Single frames fit into the memory that the solver has freed, where one large array would not.
        block.work["background"] = background = []
        for change in low_rank:
            frame = gain * change
            frame += origin
            background.append(np.rint(frame, out=frame).clip(0, 255, out=frame).astype(np.uint8))

    def _matrix_planes(self, frame: np.ndarray) -> np.ndarray:
        if self.planes(len(frame)) == len(frame):
            return frame
        return cv2.cvtColor(cv2.merge(list(frame)), cv2.COLOR_RGB2GRAY)[None]

    def label(self, block: Block, solution: State, frames: range, save: Save) -> Output:
        background, noise = block.work["background"], float(solution["sensor_noise"])
        # Sensor noise is scattered, and the median filter removes it. Leaves and shaking edges are not.
        limit = SENSOR_FACTOR * noise + self.flicker_factor * (block.work["flicker"] - noise)
        limit = np.maximum(limit, self.threshold)
        mask = np.empty((len(frames), *limit.shape), np.uint8)
        score = np.empty(mask.shape, np.float32) if save.score else None
        for position, frame in enumerate(frames):
            ratio = _difference(block.data[frame], background[frame]) / limit
            np.greater(ratio, 1, out=mask[position].view(bool))
            if score is not None:
                score[position] = ratio
        return Output(
            mask, score, np.array(background[frames.start : frames.stop]) if save.background else None
        )


def _survey(block: Block, side: int) -> np.ndarray:
    """Keep each pixel's centre, and its flicker: its mean change between calm frames. Counts the flickers."""
    tile = block.data
    samples = np.unique(np.linspace(0, max(0, len(tile) - 2), SAMPLES).round().astype(int))
    changes = np.stack([_difference(tile[at], tile[min(at + 1, len(tile) - 1)]) for at in samples])
    calm = _calm(changes, side)
    block.work["centre"] = _median(tile, samples, calm)
    flicker = (changes * calm).sum(axis=0, dtype=np.float32) / calm.sum(axis=0, dtype=np.float32)
    block.work["flicker"] = flicker = cv2.blur(flicker, (5, 5))
    return np.bincount((flicker * FLICKER_STEPS).astype(int).ravel(), minlength=256 * FLICKER_STEPS)


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference in any channel."""
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=0)


def _calm(changes: np.ndarray, side: int) -> np.ndarray:
    """For each pixel, the samples in which its surroundings moved least."""
    motion = np.empty(changes.shape, np.float32)
    for change, out in zip(changes, motion, strict=True):
        cv2.boxFilter(change, cv2.CV_32F, (side, side), out)
    series = np.ascontiguousarray(motion.transpose(1, 2, 0))
    series.sort()
    return motion <= CALM_RATIO * series[..., int(CALM_SHARE * len(changes))] + CALM_MARGIN


def _median(tile: np.ndarray, samples: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each pixel's lower median over its chosen samples, found a bit at a time."""
    position = (chosen.sum(axis=0, dtype=np.uint8) - 1) // 2
    values = tile[samples]
    values |= (~chosen * np.uint8(255))[:, None]
    median = np.zeros(tile.shape[1:], np.uint8)
    for bit in np.uint8(128) >> np.arange(8, dtype=np.uint8):
        below = (values < (median | bit)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        median |= (below <= position) * bit
    return median
