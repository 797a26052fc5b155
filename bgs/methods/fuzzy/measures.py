"""Fuzzy measures over three criteria, and their least-squares fit.

A measure is 8 values indexed by subset: bit i of the index says whether criterion i is a member.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

MEMBERS = (np.arange(8)[:, None] >> np.arange(3) & 1).astype(bool)
NESTED = [(subset, subset | bit) for bit in (1, 2, 4) for subset in range(8) if not subset & bit]
UNANIMOUS = np.array([0.0] * 7 + [1.0])  # under which both integrals are the minimum


def additive_measure(weights: Sequence[float]) -> np.ndarray:
    """The measure in which each subset has the sum of its normalised weights."""
    return MEMBERS @ np.array(weights) / sum(weights)


def interaction(weights: Sequence[float]) -> float:
    """Sugeno's lambda: the root above -1 of (prod(1 + l g) - 1) / l = 1, a quadratic for three criteria."""
    a, b, c = weights
    square, linear, constant = a * b * c, a * b + a * c + b * c, a + b + c - 1
    return -2 * constant / (linear + max(linear**2 - 4 * square * constant, 0) ** 0.5)


def lambda_measure(weights: Sequence[float]) -> np.ndarray:
    """Sugeno's lambda measure with these densities."""
    strength, measure = interaction(weights), np.zeros(1)
    for weight in weights:
        measure = np.concatenate([measure, measure + weight + strength * measure * weight])
    return measure


def moebius(measure: np.ndarray) -> np.ndarray:
    """The weights of each subset's least similarity in the Choquet integral, which then needs no sort."""
    masses = measure.copy()
    for subset, larger in NESTED:
        masses[larger] -= masses[subset]
    return masses


def fit_measure(error: Callable[[np.ndarray], float], initial: np.ndarray) -> np.ndarray:
    """The monotone measure of least error."""
    from scipy.optimize import minimize

    def complete(free: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], free, [1]])

    smaller, larger = np.transpose(NESTED)
    monotone = {"type": "ineq", "fun": lambda free: complete(free)[larger] - complete(free)[smaller]}
    # The integrals are float32, so the default step of the numerical gradient would be lost in rounding.
    options = {"eps": 1e-3, "ftol": 1e-8}
    # Sugeno's error is flat in any value that never wins its maximum, so each criterion also gets to lead.
    starts = [initial, *(additive_measure(weights) for weights in 0.1 + 0.7 * np.eye(3))]
    search = partial(minimize, method="SLSQP", constraints=monotone, options=options)
    fits = [search(lambda free: error(complete(free)), start[1:-1]) for start in starts]
    measure = complete(min(fits, key=lambda fit: fit.fun).x.clip(0, 1))
    for subset, superset in NESTED:
        measure[superset] = max(measure[superset], measure[subset])
    return measure
