"""Inexact ALM (Lin, Chen and Ma 2010), with one round an iteration and one array of state.

The state is X = D - S + Y/mu, the matrix whose singular values are cut next. Then L = svt(X), and the
multiplier's update Y + mu (D - L - S) is just mu (X - L). With T = D - L + Y/mu, the next S is shrink(T) and
the next X is L + T - S. So L, S and Y are never stored, and the residual is that of L and the next S.

The iteration corrects its own rounding, so it runs in float32 until the residual nears that precision.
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
from bgs.numerics.svd import Gram, Summary, summarise

GROWTH = 1.5  # faster growth of mu gives a small residual but a wrong split
MOST_GROWTH = 1e7
SINGLE = np.dtype(np.float32)
SINGLE_RESIDUAL = 5e-7  # above this residual the state is float32


class Move(NamedTuple):
    svt: Filter
    dtype: np.dtype
    carry: float  # mu over the next mu
    threshold: float  # weight over the next mu
    patches: bool


def ialm(problem: Problem, patches: bool = False) -> Iterator[Step]:
    """With `patches`, S is sparse in 4x4 patches of a tile instead of in entries."""
    mu = 1.25 / problem.spectral_norm
    most = mu * MOST_GROWTH

    def plan(summary: Summary, residual: float) -> tuple[Move, float]:
        following = min(mu * GROWTH, most)
        early = residual > max(SINGLE_RESIDUAL, GROWTH * problem.tol) and mu < most / 4
        dtype = SINGLE if early else problem.dtype
        svt = problem.thresholding(summary, 1 / mu, dtype)
        return Move(svt, dtype, mu / following, problem.weight / following, patches), following

    start, residual = 1 / (mu * problem.dual_norm(problem.spectral_norm, problem.peak)), np.inf
    move, mu = plan(problem.sum(_start, start, problem.weight / mu, patches), residual)
    while True:
        # Advancing overwrites what L and S are made from, so near the end look before moving.
        if residual < GROWTH * problem.tol:
            residual = problem.relative(problem.sum(_look, move))
            if residual < problem.tol:
                yield Step(residual, move.svt.rank, True, partial(_split, move=move))
        error, summary = problem.sum(_advance, move, problem.needs_tsqr(1 / mu))
        if isinstance(summary, np.ndarray):
            join = np.hstack([np.eye(problem.matrix.frames), move.svt.factors[1]])
            summary = Gram(join @ summary @ join.T)
        residual, rank = problem.relative(error), move.svt.rank
        move, mu = plan(summary, residual)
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


def _advance(panel: Panel, move: Move, exact: bool) -> tuple[float, Summary | np.ndarray]:
    """Returns the residual's energy, and the next X's summary or the Gram matrix of its parts.

    X's own Gram matrix needs float64, since L swamps the small singular values. But X = C + U B, where C is
    small and B has a row for each singular value: in the Gram matrix of C over B every entry is rounded in
    proportion to its own size, so float32 will do, at half the cost.
    """
    panel["x"] = x = panel["x"].astype(move.dtype, copy=False)
    if type(x) is not np.ndarray or move.patches:
        low, sparse = _split(panel, move)
        residual = panel.data - low - sparse
        panel["x"] = (low + residual + (x - low) * move.carry).astype(move.dtype, copy=False)
        return energy(residual), summarise(panel["x"], exact)
    in_parts = move.dtype == SINGLE and len(move.svt.factors) == 2 and not exact
    parts = np.empty((len(x) + move.svt.rank * in_parts, x.shape[1]), x.dtype)
    if in_parts:
        project, rebuild = move.svt.factors
        scratch = np.dot(rebuild, np.dot(project, x, out=parts[len(x) :]))
    else:
        scratch = move.svt(x)
    carry, threshold = x.dtype.type(move.carry), x.dtype.type(move.threshold)
    _advance_entries(panel.data.ravel(), x.ravel(), scratch.ravel(), parts.ravel(), carry, threshold)
    return energy(scratch), parts @ parts.T if in_parts else summarise(x, exact)


@kernel
def _advance_entries(
    data: np.ndarray, x: np.ndarray, low: np.ndarray, clipped: np.ndarray, carry: float, threshold: float
) -> None:
    """Advance `x`, fill `clipped` with T - S, and replace `low` by the residual."""
    for i in range(len(x)):
        multiplier = (x[i] - low[i]) * carry
        kept = min(max(data[i] - low[i] + multiplier, -threshold), threshold)
        clipped[i], x[i], low[i] = kept, low[i] + kept, kept - multiplier
