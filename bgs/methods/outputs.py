"""Outputs that a method fills in place."""

from __future__ import annotations

import numpy as np

from bgs.methods.base import Output, Save


def empty_output(tile: np.ndarray, save: Save) -> Output:
    """An output for the tile, with the wanted arrays allocated and not filled."""
    shape = (len(tile), *tile.shape[2:])
    score = np.empty(shape, np.float32) if save.score else None
    background = np.empty(tile.shape, np.uint8) if save.background else None
    return Output(np.empty(shape, np.uint8), score, background)


def flat_arrays(output: Output) -> list[np.ndarray]:
    """Views of the mask, score and background with flat pixels, for a kernel. Unwanted ones are empty."""
    score = np.empty((0, 1, 1), np.float32) if output.score is None else output.score
    background = np.empty((0, 1, 1, 1), np.uint8) if output.background is None else output.background
    return [a.reshape(*a.shape[:-2], a.shape[-2] * a.shape[-1]) for a in (output.mask, score, background)]


def one_frame(output: Output, frame: int) -> Output:
    """Views of one frame of an output."""
    one = slice(frame, frame + 1)
    score, background = (None if array is None else array[one] for array in (output.score, output.background))
    return Output(output.mask[one], score, background)
