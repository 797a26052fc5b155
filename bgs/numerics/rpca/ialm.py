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

from bgs.numerics.devices import cast, dot, empty, gram, is_tensor
from bgs.numerics.jit import kernel
from bgs.numerics.rpca.operators import Filter, energy, shrink, shrink_patches
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import Gram, Summary, rough_gram, summarise

GROWTH = 1.5  # faster growth of mu gives a small residual but a wrong split
MOST_GROWTH = 1e7
SINGLE = np.dtype(np.float32)
SINGLE_RESIDUAL = 5e-7  # above this residual the state is float32


class Iteration(NamedTuple):
    """What a panel needs for one iteration."""

    svt: Filter
    dtype: np.dtype
    carry: float  # mu over the next mu
    threshold: float  # weight over the next mu
    patches: bool

    @property
    def scalars(self) -> np.ndarray:
        """The kernels' last two arguments."""
        return np.array([self.carry, self.threshold], self.dtype)


def ialm(problem: Problem, patches: bool = False) -> Iterator[Step]:
    """The steps of inexact ALM. With `patches`, S is sparse in 4x4 patches instead of in entries."""
    mu = 1.25 / problem.spectral_norm
    most = mu * MOST_GROWTH

    def plan(summary: Summary, residual: float) -> tuple[Iteration, float]:
        following = min(mu * GROWTH, most)
        early = residual > max(SINGLE_RESIDUAL, GROWTH * problem.tol) and mu < most / 4
        dtype = SINGLE if early else problem.dtype
        svt = problem.thresholding(summary, 1 / mu, dtype)
        return Iteration(svt, dtype, mu / following, problem.weight / following, patches), following

    start, residual = 1 / (mu * problem.dual_norm(problem.spectral_norm, problem.peak)), np.inf
    update, mu = plan(problem.sum(_start, start, problem.weight / mu, patches), residual)
    while True:
        # Advancing overwrites what L and S are made from, so near the end look before moving.
        if residual < GROWTH * problem.tol:
            residual = problem.relative(problem.sum(_look, update))
            if residual < problem.tol:
                yield Step(residual, update.svt.rank, True, partial(_split, update=update))
        error, summary = problem.sum(_advance, update, problem.needs_tsqr(1 / mu))
        if isinstance(summary, np.ndarray):
            join = np.hstack([np.eye(problem.matrix.frames), update.svt.factors[1]])
            summary = Gram(join @ summary @ join.T)
        residual, rank = problem.relative(error), update.svt.rank
        update, mu = plan(summary, residual)
        yield Step(residual, rank, False, partial(_split, update=update))


def _sparse(panel: Panel, target: np.ndarray, threshold: float, patches: bool) -> np.ndarray:
    return shrink_patches(target, threshold, panel.shape) if patches else shrink(target, threshold)


def _start(panel: Panel, multiplier: float, threshold: float, patches: bool) -> Summary:
    target = cast(panel.data, SINGLE) * float(1 + multiplier)
    panel["x"] = target - _sparse(panel, target, threshold, patches)
    return rough_gram(panel["x"])


def _has_kernels(panel: Panel, update: Iteration) -> bool:
    """Whether the kernels apply: S is sparse in entries, and the arrays are NumPy's."""
    return not (update.patches or is_tensor(panel["x"]))


def _with_low(panel: Panel, update: Iteration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, L = U B, and a spare array of their shape with the rows of B under it.

    The last two are one allocation: several would go back to the system, and fault in again for each panel.
    """
    panel["x"] = x = cast(panel["x"], update.dtype)
    *project, rebuild = update.svt.factors
    frames = len(x)
    work = empty((2 * frames + update.svt.rank * len(project), x.shape[1]), x)
    rows = dot(project[0], x, out=work[2 * frames :]) if project else x
    return x, dot(rebuild, rows, out=work[:frames]), work[frames:]


def _split(panel: Panel, update: Iteration) -> tuple[np.ndarray, np.ndarray]:
    x, low, spare = _with_low(panel, update)
    if not _has_kernels(panel, update):
        target = panel.data - low + (x - low) * update.carry
        return low, _sparse(panel, target, update.threshold, update.patches)
    _sparse_entries(panel.data.ravel(), x.ravel(), low.ravel(), spare.ravel(), *update.scalars)
    return low, spare[: len(x)]


def _look(panel: Panel, update: Iteration) -> float:
    low, sparse = _split(panel, update)
    sparse += low
    sparse -= panel.data
    return energy(sparse)


def _advance(panel: Panel, update: Iteration, exact: bool) -> tuple[float, Summary | np.ndarray]:
    """Returns the residual's energy, and the next X's summary or the Gram matrix of its parts.

    X's own Gram matrix needs float64, since L swamps the small singular values. But X = C + U B, where C is
    small and B has a row for each singular value: in the Gram matrix of C over B every entry is rounded in
    proportion to its own size, so float32 will do, at half the cost.
    """
    x, low, parts = _with_low(panel, update)
    if _has_kernels(panel, update):
        _advance_entries(panel.data.ravel(), x.ravel(), low.ravel(), parts.ravel(), *update.scalars)
    else:
        _advance_arrays(panel, update, low, parts[: len(x)])
    in_parts = update.dtype == SINGLE and len(update.svt.factors) == 2 and not exact
    return energy(low), gram(parts) if in_parts else summarise(x, exact)


def _advance_arrays(panel: Panel, update: Iteration, low: np.ndarray, clipped: np.ndarray) -> None:
    """`_advance_entries` for patches or tensors."""
    x, threshold = panel["x"], update.threshold
    multiplier = (x - low) * update.carry
    target = panel.data - low + multiplier
    if update.patches:
        clipped[:] = target - shrink_patches(target, threshold, panel.shape)
    else:
        clipped[:] = target.clip(-threshold, threshold)
    x[:] = low + clipped
    low[:] = clipped - multiplier


@kernel
def _sparse_entries(
    data: np.ndarray, x: np.ndarray, low: np.ndarray, sparse: np.ndarray, carry: float, threshold: float
) -> None:
    for i in range(len(x)):
        target = data[i] - low[i] + (x[i] - low[i]) * carry
        sparse[i] = target - min(max(target, -threshold), threshold)


@kernel
def _advance_entries(
    data: np.ndarray, x: np.ndarray, low: np.ndarray, clipped: np.ndarray, carry: float, threshold: float
) -> None:
    """Advance `x`, fill `clipped` with T - S, and replace `low` by the residual."""
    for i in range(len(x)):
        multiplier = (x[i] - low[i]) * carry
        kept = min(max(data[i] - low[i] + multiplier, -threshold), threshold)
        clipped[i], x[i], low[i] = kept, low[i] + kept, kept - multiplier
