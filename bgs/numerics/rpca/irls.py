"""A low-rank factorisation in the L1 norm, by reweighted least squares with a spatial constraint.

A block's `work["planes"]` is (frames, planes, rows, columns). It is fitted by `loadings @ work["basis"]`:
the loadings (frames, rank) travel and the basis (rank, pixels) stays.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.svd import svd

LEAST_RESIDUAL = 1.0  # one grey level: a closer fit earns no more weight
RIDGE = 1e-6
RUN_ENTRIES = 1 << 16  # frames are taken in runs of about this size, which stay in cache


def irls(matrix: Blocked, rank: int, tol: float, most_iterations: int) -> tuple[np.ndarray, int, bool]:
    """The loadings, the iterations used, and whether the mean residual settled to within `tol` of itself."""
    loadings = svd(matrix, rank, _columns, exact=False).vectors.astype(np.float32)
    matrix.map(_start, loadings)
    previous = np.inf
    for iteration in range(1, most_iterations + 1):
        normal, moments, error = matrix.sum(_iterate, loadings)
        loadings = _solve(normal, moments).astype(np.float32)
        if abs(previous - error) <= tol * max(error, LEAST_RESIDUAL * matrix.frames * matrix.pixels):
            return loadings, iteration, True
        previous = error
    return loadings, most_iterations, False


def fitted(block: Block, loadings: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of frames, and the fit to them as (frames, pixels)."""
    basis = block.work["basis"]
    for run in _runs(block):
        yield run, np.dot(loadings[run], basis)


def _runs(block: Block) -> list[slice]:
    frames, pixels = _columns(block).shape
    step = max(1, RUN_ENTRIES // pixels)
    return [slice(first, first + step) for first in range(0, frames, step)]


def _columns(block: Block) -> np.ndarray:
    planes = block.work["planes"]
    return planes.reshape(len(planes), -1)


def _start(block: Block, loadings: np.ndarray) -> None:
    data = _columns(block)
    block.work["basis"] = sum(np.dot(loadings[run].T, data[run].astype(np.float32)) for run in _runs(block))


def _weighted(
    block: Block, loadings: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Runs of frames with their residuals' sizes, their weights, and their data times the weights."""
    shape = block.work["planes"].shape[1:]
    for run, fit in fitted(block, loadings):
        data = _columns(block)[run].astype(np.float32)
        residual = np.abs(data - fit, out=fit)
        # A residual with large neighbours is an object rather than noise, and counts for less.
        size = _box_sum(residual.reshape(-1, *shape)).reshape(residual.shape)
        size *= 1 / 9
        size += residual
        weights = np.divide(2, size.clip(2 * LEAST_RESIDUAL, None, out=size), out=size)
        data *= weights
        yield run, residual, weights, data


def _box_sum(planes: np.ndarray) -> np.ndarray:
    """Sums over 3x3 pixels, with the edges repeated."""
    for _ in range(2):
        total = planes.copy(order="K")
        total[..., 1:] += planes[..., :-1]
        total[..., :-1] += planes[..., 1:]
        total[..., 0] += planes[..., 0]
        total[..., -1] += planes[..., -1]
        planes = total.swapaxes(-1, -2)
    return planes


def _iterate(block: Block, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Refit the basis, then return the block's share of each frame's normal equations, and of the error."""
    basis = block.work["basis"]
    factors = loadings.T
    pairs = _pairs(factors)
    normal, moments = np.zeros_like(basis, shape=(len(pairs), basis.shape[1])), np.zeros_like(basis)
    for run, _, weights, data in _weighted(block, loadings):
        normal += np.dot(pairs[:, run], weights)
        moments += np.dot(factors[:, run], data)
    block.work["basis"] = basis = np.ascontiguousarray(_solve(normal.T, moments.T).T.astype(np.float32))

    pairs = _pairs(basis)
    rows = [(w @ pairs.T, d @ basis.T, float(r.sum())) for _, r, w, d in _weighted(block, loadings)]
    normals, sides, errors = zip(*rows, strict=True)
    return np.concatenate(normals), np.concatenate(sides), sum(errors)


def _pairs(factors: np.ndarray) -> np.ndarray:
    return (factors[:, None] * factors).reshape(len(factors) ** 2, -1)


def _solve(normal: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """One small system for each row, with a ridge in proportion to its size."""
    count, rank = moments.shape
    systems = normal.reshape(count, rank, rank).astype(np.float64)
    ridge = RIDGE * np.einsum("nii->ni", systems) + np.finfo(np.float32).tiny
    if rank == 1:
        return moments / (systems[:, 0] + ridge)
    systems += ridge[:, None] * np.eye(rank)
    return np.linalg.solve(systems, moments[..., None])[..., 0]
