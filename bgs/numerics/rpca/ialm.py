"""Inexact ALM (Lin, Chen and Ma 2010), with one round an iteration and one array of state.

The state is X = D - S + Y/mu, the matrix whose singular values are cut next. Then L = svt(X), and the
multiplier's update Y + mu (D - L - S) is just mu (X - L). With T = D - L + Y/mu, the next S is shrink(T) and
the next X is L + T - S. So L, S and Y are never stored, and the residual is that of L and the next S.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.rpca.operators import Filter, energy, shrink, shrink_patches
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import Summary, summarise

GROWTH = 1.5  # faster growth of mu gives a small residual but a wrong split
MOST_GROWTH = 1e7


class Move(NamedTuple):
    svt: Filter
    carry: float  # mu over the next mu
    threshold: float  # weight over the next mu
    patches: bool


def ialm(problem: Problem, patches: bool = False) -> Iterator[Step]:
    """With `patches`, S is sparse in 4x4 patches of a tile instead of in entries."""
    mu = 1.25 / problem.spectral_norm
    most = mu * MOST_GROWTH

    def plan(summary: Summary) -> tuple[Move, float]:
        following = min(mu * GROWTH, most)
        svt = problem.thresholding(summary, 1 / mu)
        return Move(svt, mu / following, problem.weight / following, patches), following

    start = 1 / (mu * problem.dual_norm(problem.spectral_norm, problem.peak))
    move, mu = plan(problem.sum(_start, start, problem.weight / mu, patches))
    residual = np.inf
    while True:
        # Advancing overwrites what L and S are made from, so near the end look before moving.
        if residual < GROWTH * problem.tol:
            residual = problem.relative(problem.sum(_look, move))
            if residual < problem.tol:
                yield Step(residual, move.svt.rank, True, partial(_split, move=move))
        error, summary = problem.sum(_advance, move, problem.needs_tsqr(1 / mu))
        residual, rank = problem.relative(error), move.svt.rank
        move, mu = plan(summary)
        yield Step(residual, rank, False, partial(_split, move=move))


def _sparse(panel: Panel, target: np.ndarray, threshold: float, patches: bool) -> np.ndarray:
    return shrink_patches(target, threshold, panel.shape) if patches else shrink(target, threshold)


def _start(panel: Panel, multiplier: float, threshold: float, patches: bool) -> Summary:
    target = panel.values * (1 + multiplier)
    panel["x"] = target - _sparse(panel, target, threshold, patches)
    return summarise(panel["x"])


def _split(panel: Panel, move: Move) -> tuple[np.ndarray, np.ndarray]:
    low = move.svt(panel["x"])
    target = panel.data - low + (panel["x"] - low) * move.carry
    return low, _sparse(panel, target, move.threshold, move.patches)


def _look(panel: Panel, move: Move) -> float:
    low, sparse = _split(panel, move)
    return energy(panel.data - low - sparse)


def _advance(panel: Panel, move: Move, exact: bool) -> tuple[float, Summary]:
    x = panel["x"]
    if type(x) is np.ndarray and not move.patches:
        scratch, number = move.svt(x), x.dtype.type
        _advance_entries(
            panel.data.ravel(), x.ravel(), scratch.ravel(), number(move.carry), number(move.threshold)
        )
        return energy(scratch), summarise(x, exact)
    low, sparse = _split(panel, move)
    residual = panel.data - low - sparse
    panel["x"] = low + residual + (x - low) * move.carry
    return energy(residual), summarise(panel["x"], exact)


@kernel
def _advance_entries(
    data: np.ndarray, x: np.ndarray, low: np.ndarray, carry: float, threshold: float
) -> None:
    """Advance `x`, and replace `low` by the residual."""
    for i in range(len(x)):
        multiplier = (x[i] - low[i]) * carry
        kept = min(max(data[i] - low[i] + multiplier, -threshold), threshold)
        x[i] = low[i] + kept
        low[i] = kept - multiplier
