"""Telling objects from background in training frames that have no labels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgs.methods.subspace.probes import NOISE, huber_fit, probe_positions
from bgs.numerics import frames

MEDIAN_FRAMES = 50
WIDESPREAD = 0.2  # a change to this share of the picture may be light instead of objects


def temporal_median(tile: np.ndarray) -> np.ndarray:
    """Each pixel's median over at most MEDIAN_FRAMES frames, spread through the tile."""
    return frames.median(tile[:: -(-len(tile) // MEDIAN_FRAMES)])


def guess_objects(tile: np.ndarray, threshold: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame's background, which is the median in that frame's light, and where it is far from that."""
    median = temporal_median(tile)
    for frame in tile:
        background = _with_fitted_gain(median, frame, threshold)
        yield background, frames.difference(frame, background) > int(threshold)


def guess_labels(tile: np.ndarray, threshold: float) -> np.ndarray:
    """Masks for frames that have no labels."""
    labels = np.empty((len(tile), *tile.shape[2:]), np.uint8)
    for out, (_, objects) in zip(labels, guess_objects(tile, threshold), strict=True):
        out[:] = objects
    labels *= ~labels.all(axis=0)  # a pixel that is never like its median just varies a lot
    return labels


def without_objects(tile: np.ndarray, threshold: float) -> Iterator[np.ndarray]:
    """Each frame, with its guessed objects replaced by background."""
    for frame, (background, objects) in zip(tile, guess_objects(tile, threshold), strict=True):
        yield np.where(objects, background, frame)


def _with_fitted_gain(median: np.ndarray, frame: np.ndarray, threshold: float) -> np.ndarray:
    """The median times a gain that slopes across the picture, if that explains a widespread change."""
    at = probe_positions(frame.size)
    usual, values = (image.take(at).astype(np.float64) for image in (median, frame))
    changed = np.mean(np.abs(values - usual) > threshold)
    if changed < WIDESPREAD:
        return median
    _, rows, columns = np.unravel_index(at, frame.shape)
    down, across = (np.linspace(-1, 1, size, dtype=np.float32) for size in frame.shape[1:])
    terms = np.array([usual, usual * down[rows], usual * across[columns]])
    gains = huber_fit(terms, values, np.array([1.0, 0, 0]), NOISE, ridge=1, rounds=10)
    if np.mean(np.abs(values - gains @ terms) > threshold) > changed / 2:
        return median
    level, tilt, slope = gains.astype(np.float32)
    return np.rint(median * (level + tilt * down[:, None] + slope * across)).clip(0, 255).astype(np.uint8)
