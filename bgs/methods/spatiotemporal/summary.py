"""What a trained model says about the scene: how tight it is, and how things usually move."""

from __future__ import annotations

import numpy as np

FLOW_RIDGE = 0.01  # gives no flow, or flow across an edge, where the rest is undefined
FASTEST = 10  # pixels a frame; a plane steeper than this has no flow
ROWS, COLUMNS = np.triu_indices(3)


def second_moments(gaussian: np.ndarray) -> np.ndarray:
    """The mean of z z', in the order of a covariance's planes."""
    return gaussian[3:].astype(float) + gaussian[ROWS] * gaussian[COLUMNS]


def specificity(gaussian: np.ndarray) -> np.ndarray:
    """The trace of the covariance; smaller is tighter."""
    return gaussian[3:][ROWS == COLUMNS].sum(axis=0)


def least_squares_flow(gaussian: np.ndarray) -> np.ndarray:
    """The least-squares optic flow, as (right, down) in pixels a frame."""
    xx, xy, xt, yy, yt, _ = second_moments(gaussian)
    xx, yy = xx + FLOW_RIDGE, yy + FLOW_RIDGE
    return (np.stack([xy * yt - yy * xt, xy * xt - xx * yt]) / (xx * yy - xy**2)).astype(np.float32)


def plane_flow(normal: np.ndarray) -> np.ndarray:
    """The total-least-squares flow, and 0 where that is undefined."""
    defined = np.abs(normal[2]) > 1 / FASTEST
    return np.divide(normal[:2], normal[2], out=np.zeros_like(normal[:2]), where=defined)
