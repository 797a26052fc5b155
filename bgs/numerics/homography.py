"""Homographies: the maps between the pictures of a camera that turns and zooms about one point.

Points are (x, y), with the corner of the first pixel at (0, 0). Matrices have a determinant of 1, so that
a point behind the camera has a third coordinate below zero.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

Shape = tuple[int, int]  # rows, columns

NEAREST = 1e-3  # the least third coordinate: what is behind the camera lands far outside its picture
LATTICE = 12  # points along each side, from which an overlap is estimated


def unit(matrix: np.ndarray) -> np.ndarray:
    """The same map, with a determinant of 1."""
    return matrix / np.cbrt(cv2.determinant(matrix))


def inverse(matrix: np.ndarray) -> np.ndarray:
    """The map back. For one matrix this is many times quicker than NumPy."""
    return cv2.invert(matrix)[1]


def scaling(x: float, y: float | None = None) -> np.ndarray:
    """The map to a picture that is this many times wider and taller."""
    y = x if y is None else y
    return np.array([[x, 0, 0], [0, y, 0], [0, 0, 1]]) / (x * y) ** (1 / 3)


def translation(x: float, y: float) -> np.ndarray:
    """The map that adds this to each point."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


_TO_CENTRES, _FROM_CENTRES = translation(-0.5, -0.5), translation(0.5, 0.5)  # OpenCV counts from a pixel's


def partway(matrix: np.ndarray, share: float) -> np.ndarray:
    """The map after this share of an even movement."""
    return unit(np.eye(3) + share * (matrix - np.eye(3)))


def project(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where (..., point, 2) points land under (..., 3, 3) matrices."""
    mapped = points @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return mapped[..., :2] / np.maximum(mapped[..., 2:], NEAREST)


def outline(shape: Shape) -> np.ndarray:
    """A picture's corners, clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * shape[::-1]


@cache
def lattice(shape: Shape) -> np.ndarray:
    """Points spread evenly over a picture, out to near its edges."""
    steps = np.linspace(0.02, 0.98, LATTICE)
    return np.stack(np.meshgrid(steps * shape[1], steps * shape[0]), axis=-1).reshape(-1, 2)


def inside(points: np.ndarray, shape: Shape, margin: float = 0) -> np.ndarray:
    """Whether each point is in the picture, by at least `margin`."""
    x, y = points[..., 0], points[..., 1]
    return (x >= margin) & (y >= margin) & (x <= shape[1] - margin) & (y <= shape[0] - margin)


def displacement(matrix: np.ndarray, shape: Shape) -> np.ndarray:
    """How far the corner of a picture that moves furthest does."""
    return np.linalg.norm(project(matrix, outline(shape)) - outline(shape), axis=-1).max(axis=-1)


def magnification(matrix: np.ndarray, shape: Shape) -> np.ndarray:
    """How many times larger things become, in the middle of a picture."""
    return np.maximum(matrix[..., 2, :] @ [shape[1] / 2, shape[0] / 2, 1], NEAREST) ** -1.5


def overlap(matrix: np.ndarray, shape: Shape, target: Shape) -> np.ndarray:
    """The share of a picture that lands within another, of the shape `target`."""
    return inside(project(matrix, lattice(shape)), target).mean(axis=-1)


def mutual_overlap(matrix: np.ndarray, shape: Shape) -> float:
    """The share of each of two pictures that the other shows, whichever is less."""
    return float(overlap(np.stack([matrix, np.linalg.inv(matrix)]), shape, shape).min())


def warp(
    plane: np.ndarray,
    matrix: np.ndarray,
    shape: Shape,
    fill: int | None = None,
    nearest: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A plane as a picture of this shape shows it. Beyond its edges is `fill`, or else the edge repeated."""
    return cv2.warpPerspective(
        plane,
        _TO_CENTRES @ matrix @ _FROM_CENTRES,
        shape[::-1],
        out,
        flags=cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0,) * 4,
    )
