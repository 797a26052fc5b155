"""Camera shake: the whole-pixel shift that brings a frame back onto the background."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight import exposure
from bgs.numerics.jit import kernel

SURROUND = 21  # pixels
TILES = 14  # along each side
FAINTEST = 6  # levels between a landmark and its surroundings
FEWEST = 12
REACH = 0.06  # of the picture's longer side
FURTHEST = 32  # pixels
STILL = 0.12  # the share of landmarks that may be out of place before a shift is sought
AT_REST = 0.985
WORST = 0.7  # and at the shift that is found
BETTER = 0.09  # which must put this many more in place


def landmarks(luma: np.ndarray) -> np.ndarray:
    """int32 (row, column, luma, relief) of the pixels that stand out most, a light and a dark one a tile."""
    relief = luma - cv2.blur(luma, (SURROUND, SURROUND)).astype(np.int16)
    tall, wide = (max(1, side // TILES) for side in luma.shape)
    down, across = luma.shape[0] // tall, luma.shape[1] // wide
    tiles = relief[: down * tall, : across * wide].reshape(down, tall, across, wide).swapaxes(1, 2)
    tiles = tiles.reshape(down, across, -1)
    row, column = np.divmod(np.stack([tiles.argmax(axis=2), tiles.argmin(axis=2)]), wide)
    row, column = (row + tall * np.arange(down)[:, None]).ravel(), (column + wide * np.arange(across)).ravel()
    marks = np.stack([row, column, luma[row, column], abs(relief[row, column])], axis=1).astype(np.int32)
    # Scattered, so that the first few already speak for the whole picture.
    marks = marks[np.argsort(np.arange(len(marks)) * 0.618034 % 1)]
    return marks[marks[:, 3] >= max(FAINTEST, np.median(marks[:, 3]) / 2)]


def find(luma: np.ndarray, marks: np.ndarray, light: np.ndarray, search: bool) -> tuple[int, int, float]:
    """Rows and columns by which the picture has moved, and the share of landmarks then in place."""
    if len(marks) < FEWEST:
        return 0, 0, 1.0
    reach = min(FURTHEST, round(REACH * max(luma.shape))) if search else 0
    return _search(luma, marks, light, reach)


def at_rest(luma: np.ndarray, marks: np.ndarray, light: np.ndarray) -> bool:
    """Whether there are enough landmarks, and nearly all are in place."""
    return len(marks) >= FEWEST and find(luma, marks, light, False)[2] > AT_REST


def shifted(plane: np.ndarray, down: int, right: int) -> np.ndarray:
    """The plane moved, with its edges repeated."""
    kept = plane[_overlap(plane.shape, -down, -right)]
    edges = max(0, down), max(0, -down), max(0, right), max(0, -right)
    return cv2.copyMakeBorder(kept, *edges, cv2.BORDER_REPLICATE)


def steadied(
    pixels: np.ndarray, down: int, right: int, background: np.ndarray, light: np.ndarray
) -> np.ndarray:
    """The frame moved back. What has left the picture is taken from the background in this light."""
    out = exposure.apply(light, background)
    out[:, *_overlap(pixels.shape, -down, -right)] = pixels[:, *_overlap(pixels.shape, down, right)]
    return out


def _overlap(shape: tuple[int, ...], down: int, right: int) -> tuple[slice, slice]:
    """The part of a picture that a shifted copy of it covers."""
    return slice(max(0, down), shape[-2] + min(0, down)), slice(max(0, right), shape[-1] + min(0, right))


@kernel
def _search(luma: np.ndarray, marks: np.ndarray, light: np.ndarray, reach: int) -> tuple[int, int, float]:
    """Try every shift, nearest first, and drop each once its first landmarks fit worse than the best."""
    height, width = luma.shape
    gain, offset = light[0, 0], light[0, 1]
    best, best_down, best_right = 1.0, 0, 0
    bar = np.inf
    for step_down in range(2 * reach + 1):
        down = (step_down + 1) // 2 * (1 if step_down % 2 else -1)
        for step_right in range(2 * reach + 1):
            right = (step_right + 1) // 2 * (1 if step_right % 2 else -1)
            misfit = 0.0
            for mark in range(len(marks)):
                y = np.uint64(min(max(marks[mark, 0] + down, 0), height - 1))
                x = np.uint64(min(max(marks[mark, 1] + right, 0), width - 1))
                miss = (luma[y, x] - min(gain * marks[mark, 2] + offset, 255.0)) / (gain * marks[mark, 3] + 2)
                misfit += min(1.0, miss * miss)
                if misfit > 2.5 + 1.1 * bar * mark:
                    misfit = np.inf
                    break
            misfit /= len(marks)
            if down == 0 and right == 0:
                if misfit < STILL:
                    return 0, 0, 1 - misfit
                best, bar = misfit, min(misfit - BETTER, WORST)
            elif misfit < bar:
                best, best_down, best_right, bar = misfit, down, right, misfit - 0.002
    return best_down, best_right, 1 - best
