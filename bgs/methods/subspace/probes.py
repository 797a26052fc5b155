"""Fitting a frame's few coefficients on a sample of its pixels, so that objects do not sway them."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

PROBES = 4096  # values of a frame that decide its few coefficients
NOISE = 5  # grey levels: larger residuals weigh less


@lru_cache(maxsize=8)
def probe_positions(size: int) -> np.ndarray:
    """Evenly scattered positions. Steps of the golden ratio do not line up with rows or stripes."""
    if size <= PROBES:
        return np.arange(size)
    return np.unique((np.arange(PROBES) * (5**0.5 - 1) / 2 % 1 * size).astype(np.intp))


def probe(images: np.ndarray) -> np.ndarray:
    """The probed values of one (channel, row, column) image, or of each of several, as float64."""
    values = images.reshape(*images.shape[:-3], -1)
    return values.take(probe_positions(values.shape[-1]), axis=-1).astype(np.float64)


def huber_weights(residuals: np.ndarray, limit: float) -> np.ndarray:
    """The weights that make least squares minimise Huber's loss."""
    return limit / np.maximum(np.abs(residuals), limit)


def huber_fit(
    vectors: np.ndarray, values: np.ndarray, start: np.ndarray, limit: float, ridge: float, rounds: int
) -> np.ndarray:
    """The c that minimises |values - c @ vectors - s|^2 / 2 + limit |s|_1 + ridge |c|^2 / 2 over c and s.

    Eliminating s leaves Huber's loss, which reweighted least squares solves in a few rounds.
    """
    coefficients, diagonal = start, ridge * np.eye(len(vectors))
    for _ in range(rounds):
        weighted = vectors * huber_weights(values - coefficients @ vectors, limit)
        coefficients = np.linalg.solve(weighted @ vectors.T + diagonal, weighted @ values)
    return coefficients
