"""What the batch robust PCA methods share: the matrix made from a window, and masks made from its L.

Spatial filters here stop at a block's edge, which only shifts weights a little and saves solving a halo.
"""

from __future__ import annotations

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import BatchMethod, Output, Save, State
from bgs.numerics.blocked import Block

SAMPLES = 48  # frames of a window from which its centre and its noise are estimated
CALM_SHARE = 0.125  # of the samples; any that are nearly as calm as these count too
CALM_RATIO, CALM_MARGIN = 1.25, 0.25
REGION_SHARE = 0.1  # side of the region in which motion is averaged, as a share of the frame's
DARK = 32  # added to both sides of a colour ratio, so that noise in dark pixels does not tint them


class LowRankMethod(BatchMethod):
    """A subclass's `solve` calls `prepare` and then `keep_background` on each block."""

    centre: bool = Field(True, description="subtract the median of the calmest frames before decomposing")
    all_channels: bool = Field(
        False, description="decompose red, green and blue, at three times the cost of brightness alone"
    )
    threshold: float = Field(20, gt=0, le=255, description="least difference from the background, in levels")
    noise_factor: float = Field(
        5, ge=0, le=100, description="a difference must also be this many times the pixel's flicker"
    )
    clean_median: int = Field(9, ge=0, le=99, description="side of a median filter on the mask; 0 is off")
    clean_close: int = Field(9, ge=0, le=99, description="side of a morphological closing; 0 is off")

    def planes(self, channels: int) -> int:
        return channels if self.all_channels else 1

    def window_bytes(self, channels: int, solving: float) -> int:
        """The peak for a pixel, given the solver's bytes for each matrix entry."""
        held = self.window * (
            channels + max(solving * self.planes(channels), 2 * self.planes(channels) + channels)
        )
        return int(held + min(self.window, SAMPLES) * 8 + 64 * channels)

    def prepare(self, block: Block, frame_pixels: int) -> np.ndarray:
        """The block's part of the matrix, as int16 (frames, planes, rows, columns)."""
        tile = block.data
        samples = np.unique(np.linspace(0, max(0, len(tile) - 2), SAMPLES).round().astype(int))
        changes = np.stack([_difference(tile[at], tile[min(at + 1, len(tile) - 1)]) for at in samples])
        side = int(REGION_SHARE * frame_pixels**0.5) | 1
        block.work["centre"] = centre = _calm_median(tile, samples, changes, side)
        block.work["limit"] = np.maximum(self.noise_factor * _flicker(changes), self.threshold)
        origin = self._matrix_planes(centre) * self.centre
        planes = np.empty((len(tile), *origin.shape), np.int16)
        for frame, out in zip(tile, planes, strict=True):
            np.subtract(self._matrix_planes(frame), origin, out=out, dtype=np.int16)
        return planes

    def keep_background(self, block: Block, low_rank: np.ndarray) -> None:
        """Turn L, shaped as `prepare` gave it, into frames. Brightness alone scales the centre's colours."""
        centre = block.work.pop("centre").astype(np.float32)
        planes = self._matrix_planes(centre)
        gain = (centre + DARK) / (planes + DARK)
        origin = centre if self.centre else centre - gain * planes
        block.work["background"] = background = np.empty_like(block.data)
        for change, out in zip(low_rank, background, strict=True):
            frame = gain * change
            frame += origin
            out[:] = np.rint(frame, out=frame).clip(0, 255, out=frame)

    def _matrix_planes(self, frame: np.ndarray) -> np.ndarray:
        if self.planes(len(frame)) == len(frame):
            return frame
        return cv2.cvtColor(cv2.merge(list(frame)), cv2.COLOR_RGB2GRAY)[None]

    def label(self, block: Block, solution: State, frames: range, save: Save) -> Output:
        background, limit = block.work["background"], block.work["limit"]
        mask = np.empty((len(frames), *limit.shape), np.uint8)
        score = np.empty(mask.shape, np.float32) if save.score else None
        for position, frame in enumerate(frames):
            ratio = _difference(block.data[frame], background[frame]) / limit
            np.greater(ratio, 1, out=mask[position].view(bool))
            if score is not None:
                score[position] = ratio
        return Output(mask, score, background[frames.start : frames.stop].copy() if save.background else None)


def outcome(converged: bool, iterations: int) -> State:
    return {"converged": np.array(converged), "iterations": np.array(iterations)}


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference in any channel."""
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=0)


def _sorted_in_time(images: np.ndarray) -> np.ndarray:
    """(pixels, time), increasing along time."""
    series = np.ascontiguousarray(images.reshape(len(images), -1).T, np.result_type(images.dtype, np.int32))
    series.sort()
    return series


def _flicker(changes: np.ndarray) -> np.ndarray:
    """How much each pixel changes from frame to frame when nothing passes: the lower quartile."""
    smooth = np.stack([cv2.blur(change, (3, 3)) for change in changes])
    quartile = _sorted_in_time(smooth)[:, len(changes) // 4].reshape(changes.shape[1:])
    return cv2.blur(quartile.astype(np.float32), (5, 5))


def _calm_median(tile: np.ndarray, samples: np.ndarray, changes: np.ndarray, side: int) -> np.ndarray:
    """Each pixel's median over the samples in which its surroundings moved least."""
    motion = np.empty(changes.shape, np.float32)
    for change, out in zip(changes, motion, strict=True):
        cv2.boxFilter(change, cv2.CV_32F, (side, side), out)
    level = np.partition(motion, int(CALM_SHARE * len(samples)), axis=0)[int(CALM_SHARE * len(samples))]
    busy = motion > CALM_RATIO * level + CALM_MARGIN
    del motion
    middle = ((len(samples) - busy.sum(axis=0) - 1) // 2).ravel()
    last = busy * np.uint8(255)  # sorts the busy samples after the calm ones
    medians = [
        _sorted_in_time(tile[samples, channel] | last)[np.arange(len(middle)), middle]
        for channel in range(tile.shape[1])
    ]
    return np.array(medians, np.uint8).reshape(tile.shape[1:])
