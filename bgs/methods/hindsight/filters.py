"""Morphology over squares of a given radius."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np


def dilate(plane: np.ndarray, radius: int) -> np.ndarray:
    """The greatest value in the square around each pixel."""
    return cv2.dilate(plane, _square(radius))


def erode(plane: np.ndarray, radius: int) -> np.ndarray:
    """The least value in the square around each pixel."""
    return cv2.erode(plane, _square(radius))


def close(mask: np.ndarray, radius: int) -> np.ndarray:
    """The mask with its narrow gaps filled."""
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _square(radius))


def contrast(plane: np.ndarray) -> np.ndarray:
    """The range of values in each 3x3 neighbourhood."""
    return dilate(plane, 1) - erode(plane, 1)


@cache
def _square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
