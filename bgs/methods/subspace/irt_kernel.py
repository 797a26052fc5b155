"""The patch models of `irt`. Every array ends in an axis of lanes, one a patch, whose loops vectorise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.numerics.jit import kernel

SIDE = 5
AREA = SIDE * SIDE
LANES = 64
NOISE = 0.25  # variance added in every direction, so that no basis vector vanishes
TINY = np.float32(1e-9)  # smaller entries of a basis are zeroed before they decay into slow denormals


class Settings(NamedTuple):
    """The kernel's parameters, as `Irt` describes them."""

    threshold: np.float32
    reach: np.float32
    rate: np.float32
    absorb: np.float32
    rank: int
    refresh: int
    whole_patches: bool


@kernel
def _inner(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for lane in range(LANES):
        out[lane] = 0
    for i in range(len(left)):
        for lane in range(LANES):
            out[lane] += left[i, lane] * right[i, lane]


@kernel
def _subtract(target: np.ndarray, weight: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(target)):
        for lane in range(LANES):
            target[i, lane] -= weight[lane] * vector[i, lane]


@kernel
def _iterate(covariance: np.ndarray, basis: np.ndarray) -> None:
    """One step of orthogonal iteration towards the leading eigenvectors."""
    moved, weight = np.empty_like(basis[0]), np.empty(LANES, np.float32)
    for j in range(len(basis)):
        for i in range(len(moved)):
            _inner(covariance[i], basis[j], moved[i])
        for k in range(j):
            _inner(moved, basis[k], weight)
            _subtract(moved, weight, basis[k])
        _inner(moved, moved, weight)
        for lane in range(LANES):
            weight[lane] = np.float32(1) / np.sqrt(weight[lane] + np.float32(1e-12))
        for i in range(len(moved)):
            for lane in range(LANES):
                value = moved[i, lane] * weight[lane]
                basis[j, i, lane] = value if abs(value) > TINY else np.float32(0)


@kernel
def _refresh(
    settings: Settings,
    triangle: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    basis: np.ndarray,
    limits: np.ndarray,
) -> None:
    covariance = np.empty_like(triangle)
    for i in range(AREA):
        for k in range(AREA):
            for lane in range(LANES):
                noise = np.float32(NOISE if i == k else 0)
                covariance[i, k, lane] = triangle[max(i, k), min(i, k), lane] + noise
    _iterate(covariance, basis[: settings.rank])

    # E E' and E'E are partial traces of the whole patch's covariance.
    sides = np.zeros((2, SIDE, SIDE, LANES), np.float32)
    for i in range(SIDE):
        for k in range(SIDE):
            for other in range(SIDE):
                for lane in range(LANES):
                    sides[0, i, k, lane] += covariance[SIDE * i + other, SIDE * k + other, lane]
                    sides[1, i, k, lane] += covariance[SIDE * other + i, SIDE * other + k, lane]
    _iterate(sides[0], columns)
    _iterate(sides[1], rows)
    for j in range(len(columns) * len(rows)):
        product, column, row = basis[settings.rank + j], columns[j // len(rows)], rows[j % len(rows)]
        for i in range(AREA):
            for lane in range(LANES):
                product[i, lane] = column[i // SIDE, lane] * row[i % SIDE, lane]

    if settings.reach > 0:
        moved = np.empty((AREA, LANES), np.float32)
        for j in range(len(basis)):
            for i in range(AREA):
                _inner(covariance[i], basis[j], moved[i])
            _inner(moved, basis[j], limits[j])
            for lane in range(LANES):
                limits[j, lane] = settings.reach * np.sqrt(abs(limits[j, lane]))


@kernel
def _measure(
    settings: Settings, error: np.ndarray, basis: np.ndarray, limits: np.ndarray, work: np.ndarray
) -> None:
    """Leave in `work` the residuals of the two reconstructions, and then the score."""
    whole, sided, score = work[0], work[1], work[2]
    weight = score[0]
    for i in range(AREA):
        for lane in range(LANES):
            whole[i, lane] = sided[i, lane] = error[i, lane]
    for j in range(len(basis)):
        _inner(error, basis[j], weight)
        for lane in range(LANES):
            weight[lane] = min(max(weight[lane], -limits[j, lane]), limits[j, lane])
        _subtract(whole if j < settings.rank else sided, weight, basis[j])
    for i in range(AREA):
        for lane in range(LANES):
            energy = whole[i, lane] * whole[i, lane] + sided[i, lane] * sided[i, lane]
            score[i, lane] = np.sqrt(np.float32(0.5) * energy)
    if settings.whole_patches:
        total = np.empty(LANES, np.float32)
        _inner(score, score, total)
        for i in range(AREA):
            for lane in range(LANES):
                score[i, lane] = np.sqrt(total[lane] / np.float32(AREA))


@kernel
def _learn(
    settings: Settings, error: np.ndarray, mask: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> None:
    rate, keep = settings.rate, np.float32(1) - settings.rate
    for i in range(AREA):
        for lane in range(LANES):
            share = settings.absorb if mask[i, lane] else np.float32(1)
            mean[i, lane] = max(mean[i, lane] + rate * share * error[i, lane], np.float32(1e-6))
            # The small offset keeps the covariance of a still patch from decaying into denormals.
            error[i, lane] = (np.float32(0) if mask[i, lane] else error[i, lane]) + np.float32(1e-4)
    for i in range(AREA):
        for k in range(i + 1):
            for lane in range(LANES):
                covariance[i, k, lane] = keep * (
                    covariance[i, k, lane] + rate * error[i, lane] * error[k, lane]
                )


@kernel
def step_patches(
    patches: np.ndarray,
    first: int,
    settings: Settings,
    means: np.ndarray,
    covariances: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    bases: np.ndarray,
    limits: np.ndarray,
    masks: np.ndarray,
    scores: np.ndarray,
    backgrounds: np.ndarray,
) -> None:
    """Label and learn each frame. `scores` and `backgrounds` are empty when they are not wanted."""
    error, work = np.empty((AREA, LANES), np.float32), np.empty((3, AREA, LANES), np.float32)
    for group in range(len(means)):
        mean = means[group]
        for t in range(len(patches)):
            values, mask = patches[t, group], masks[t, group]
            for i in range(AREA):
                for lane in range(LANES):
                    error[i, lane] = np.float32(values[i, lane]) - mean[i, lane]
            _measure(settings, error, bases[group], limits[group], work)
            for i in range(AREA):
                for lane in range(LANES):
                    mask[i, lane] = work[2, i, lane] > settings.threshold
                if len(scores):
                    for lane in range(LANES):
                        scores[t, group, i, lane] = work[2, i, lane]
                if len(backgrounds):
                    for lane in range(LANES):
                        level = values[i, lane] - (work[0, i, lane] + work[1, i, lane]) / 2
                        backgrounds[t, group, i, lane] = np.int32(min(max(level + 0.5, 0.0), 255.0))
            _learn(settings, error, mask, mean, covariances[group])
            if (first + t + 1) % settings.refresh == 0:
                _refresh(
                    settings, covariances[group], columns[group], rows[group], bases[group], limits[group]
                )
