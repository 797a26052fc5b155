"""What the batch robust PCA methods share: the matrix made from a window, and masks made from its L.

Spatial filters here stop at a block's edge, which only shifts weights a little and saves solving a halo.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import BatchMethod, Output, Save, State
from bgs.methods.outputs import empty_output
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.frames import difference, ranked, spread
from bgs.numerics.jit import kernel
from bgs.numerics.picture import read_only

SAMPLES = 48  # frames of a window from which its centre and its noise are estimated
CALM_SHARE = 0.125  # of the samples; any that are nearly as calm as these count too
CALM_RATIO, CALM_MARGIN = 1.25, 0.25
REGION_SHARE = 0.1  # side of the region in which motion is averaged, as a share of the frame's
FLICKER_STEPS = 8  # histogram bins in one level
SENSOR_FACTOR = 2  # of the noise, in the limit on a pixel's difference
# For each pixel: of a sample frame, of the images beside each channel, and of the panels in progress.
SAMPLE_BYTES, IMAGE_BYTES, PANEL_BYTES = 10, 32, 64
LUMA, LUMA_BITS = (9798, 19235, 3735), 15  # BT.601 in fixed point, as OpenCV has it
DARK = 32  # added to both sides of a colour ratio, so that noise in dark pixels does not tint them


class LowRankMethod(BatchMethod):
    """A batch method whose background is the low-rank part L of a window's matrix D."""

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
        """How many colour planes are decomposed."""
        return channels if self.all_channels else 1

    def window_bytes(self, channels: int, solving: float) -> int:
        """The peak for a pixel, given the solver's bytes for each matrix entry."""
        sampling = min(self.window, SAMPLES) * SAMPLE_BYTES
        working = max(sampling, self.window * self.planes(channels) * solving)
        return int((self.window + IMAGE_BYTES) * channels + PANEL_BYTES + working)

    def solve(self, frames: Blocked) -> State:
        counts = frames.sum(_measure_flicker, int(REGION_SHARE * frames.pixels**0.5) | 1).cumsum()
        sensor_noise = np.searchsorted(counts, counts[-1] / 4) / FLICKER_STEPS
        converged, iterations = self.decompose(frames)
        found = {"sensor_noise": sensor_noise, "converged": converged, "iterations": iterations}
        return {name: np.array(value) for name, value in found.items()}

    @abstractmethod
    def decompose(self, frames: Blocked) -> tuple[bool, int]:
        """Take each block from `matrix_reader` to `keep_background`. Returns (converged, iterations)."""

    def matrix_shape(self, block: Block) -> tuple[int, ...]:
        """The (frames, planes, rows, columns) of the block's part of D."""
        frames, channels, height, width = block.data.shape
        return frames, self.planes(channels), height, width

    def matrix_reader(self, block: Block) -> Callable[[range, range], np.ndarray]:
        """A function from rows and columns of the block to that part of D, as int16 (frames, entries)."""
        origin = self._matrix_planes(block.work["centre"]) * np.uint8(self.centre)
        return partial(_read_matrix, read_only(block.data), origin)

    def keep_background(self, block: Block, low_rank: np.ndarray) -> None:
        """Keep L, as int16 of `matrix_shape`, and its colours: brightness alone scales the centre's."""
        centre = block.work.pop("centre").astype(np.float32)
        planes = self._matrix_planes(centre)
        gain = (centre + DARK) / (planes + DARK)
        origin = centre if self.centre else centre - gain * planes
        block.work.update(low_rank=low_rank, gain=gain, origin=origin)

    def _matrix_planes(self, frame: np.ndarray) -> np.ndarray:
        if self.planes(len(frame)) == len(frame):
            return frame
        return cv2.cvtColor(cv2.merge(list(frame)), cv2.COLOR_RGB2GRAY)[None]

    def label(self, block: Block, solution: State, frames: range, save: Save) -> Output:
        noise = float(solution["sensor_noise"])
        # Sensor noise is scattered, and the median filter removes it. Leaves and shaking edges are not.
        limit = SENSOR_FACTOR * noise + self.flicker_factor * (block.work["flicker"] - noise)
        limit = np.maximum(limit, self.threshold)
        output = empty_output(block.data[frames.start : frames.stop], save)
        for t, frame in enumerate(frames):
            background = _background(block, frame)
            ratio = difference(block.data[frame], background) / limit
            np.greater(ratio, 1, out=output.mask[t].view(bool))
            if output.score is not None:
                output.score[t] = ratio
            if output.background is not None:
                output.background[t] = background
        return output


def _background(block: Block, frame: int) -> np.ndarray:
    image = block.work["gain"] * block.work["low_rank"][frame]
    image += block.work["origin"]
    return np.rint(image, out=image).clip(0, 255, out=image).astype(np.uint8)


def _read_matrix(tile: np.ndarray, origin: np.ndarray, rows: range, columns: range) -> np.ndarray:
    part = np.empty((len(tile), len(origin), len(rows), len(columns)), np.int16)
    _subtract_origin(tile, origin, rows.start, columns.start, part)
    return part.reshape(len(part), -1)


@kernel
def _subtract_origin(tile: np.ndarray, origin: np.ndarray, top: int, left: int, part: np.ndarray) -> None:
    """Fill `part` from (top, left) of the tile, or of its brightness if `origin` has fewer planes."""
    frames, planes, height, width = part.shape
    for t in range(frames):
        for plane in range(planes):
            for y in range(height):
                out, level = part[t, plane, y], origin[plane, top + y, left:]
                first = tile[t, plane, top + y, left:]
                if planes == tile.shape[1]:
                    for x in range(width):
                        out[x] = np.int16(first[x]) - np.int16(level[x])
                else:
                    green, blue = tile[t, 1, top + y, left:], tile[t, 2, top + y, left:]
                    for x in range(width):
                        luma = LUMA[0] * first[x] + LUMA[1] * green[x] + LUMA[2] * blue[x]
                        out[x] = ((luma + (1 << LUMA_BITS - 1)) >> LUMA_BITS) - np.int16(level[x])


def _measure_flicker(block: Block, side: int) -> np.ndarray:
    """Keep each pixel's centre, and its flicker: its mean change between calm frames. Counts the flickers."""
    tile = block.data
    samples = spread(max(1, len(tile) - 1), SAMPLES)
    changes = np.stack([difference(tile[at], tile[min(at + 1, len(tile) - 1)]) for at in samples])
    calm = _calm(changes, side)
    block.work["centre"] = _median(tile, samples, calm)
    flicker = (changes * calm).sum(axis=0, dtype=np.float32) / calm.sum(axis=0, dtype=np.float32)
    block.work["flicker"] = flicker = cv2.blur(flicker, (5, 5))
    return np.bincount((flicker * FLICKER_STEPS).astype(int).ravel(), minlength=256 * FLICKER_STEPS)


def _calm(changes: np.ndarray, side: int) -> np.ndarray:
    """For each pixel, the samples in which its surroundings moved least."""
    motion = np.empty(changes.shape, np.float32)
    for change, out in zip(changes, motion, strict=True):
        cv2.boxFilter(change, cv2.CV_32F, (side, side), out)
    series = np.ascontiguousarray(motion.transpose(1, 2, 0))
    series.sort()
    return motion <= CALM_RATIO * series[..., int(CALM_SHARE * len(changes))] + CALM_MARGIN


def _median(tile: np.ndarray, samples: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each pixel's lower median over its chosen samples."""
    position = (chosen.sum(axis=0, dtype=np.uint8) - 1) // 2
    values = tile[samples]
    values |= (~chosen * np.uint8(255))[:, None]
    return ranked(values, position)
