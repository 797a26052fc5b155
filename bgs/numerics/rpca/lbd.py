"""RPCA-LBD (Tang and Nehorai 2011): S is sparse in whole frames.

It minimises |L|_* + kappa (1 - share) |L|_21 + kappa share |S|_21, where |.|_21 adds the frames' norms. Every
step multiplies by a frames x frames matrix from the left, so with D = U diag(s) V' the solver runs on
U diag(s) alone, and the pixels are visited only to read the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from bgs.numerics.rpca.operators import Filter, energy, group_gain
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import GRAM_RANGE, summarise

BETA = 0.2
MOST_INNER_STEPS = 20


def lbd(problem: Problem, kappa: float, share: float, unit: float) -> Iterator[Step]:
    """The steps of RPCA-LBD. `unit` is the size of entry that the paper's constants take as 1."""
    values, vectors = problem.spectrum()
    kept = values > GRAM_RANGE * values[0]
    data, inverse = vectors[:, kept] * values[kept] / unit, (vectors[:, kept] * unit / values[kept]).T
    size = energy(data)
    low, sparse, y = np.zeros((3, *data.shape))
    mu = 30 / problem.sign_norms()[0]
    while True:
        x = target = data - sparse + y / mu
        for _ in range(MOST_INNER_STEPS):  # Douglas-Rachford, between the two norms of L
            spectrum = summarise(x).spectrum()
            svt = Filter.of(spectrum, group_gain(spectrum.values, BETA), data.dtype)
            low, damping = svt(x), 1 + BETA * mu
            reflected = (2 * low - x + BETA * mu * target) / damping
            move = _shrink_frames(reflected, BETA * kappa * (1 - share) / damping) - low
            x = x + move
            if energy(move) < (problem.tol / 10) ** 2 * size:
                break
        sparse = _shrink_frames(data - low + y / mu, kappa * share / mu)
        error = data - low - sparse
        residual = float(np.sqrt(energy(error) / size))
        parts = [Filter(((part @ inverse).astype(problem.dtype),), svt.rank) for part in (low, sparse)]
        yield Step(residual, svt.rank, residual < problem.tol, partial(_split, parts[0], parts[1]))
        y, mu = y + mu * error, 1.1 * mu


def _shrink_frames(array: np.ndarray, threshold: float) -> np.ndarray:
    return array * group_gain(np.linalg.norm(array, axis=1, keepdims=True), threshold)


def _split(low: Filter, sparse: Filter, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    values = panel.values
    return low(values), sparse(values)
