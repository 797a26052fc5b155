"""The first-order solvers of relaxed problems: iterative thresholding and accelerated proximal gradient."""

from __future__ import annotations

from collections.abc import Iterator
from math import sqrt

from bgs.numerics.rpca.operators import Filter, energy, shrink
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import Summary, summarise

IT_STEP = 0.9


def it(problem: Problem) -> Iterator[Step]:
    """Iterative thresholding (Wright et al. 2009): gradient ascent on Y, in thousands of steps."""
    tau = max(2 * problem.spectral_norm, 20 * problem.peak)
    summary = problem.sum(_it_start)
    while True:
        svt = problem.thresholding(summary, tau)
        error, summary = problem.sum(_it_step, svt, problem.weight * tau)
        residual = problem.relative(error)
        yield Step(residual, svt.rank, residual < problem.tol)


def _it_start(panel: Panel) -> Summary:
    panel["y"] = IT_STEP * panel.values
    return summarise(panel["y"])


def _it_step(panel: Panel, svt: Filter, threshold: float) -> tuple[float, Summary]:
    panel["low"], panel["sparse"] = svt(panel["y"]), shrink(panel["y"], threshold)
    residual = panel.residual
    panel["y"] += IT_STEP * residual
    return energy(residual), summarise(panel["y"])


def apg(problem: Problem) -> Iterator[Step]:
    """Accelerated proximal gradient with continuation (Lin et al. 2009).

    It stops on the residual, like the others. The paper's test of the subgradient passes while the residual
    is still a hundred times the tolerance.
    """
    mu, t = problem.spectral_norm, 1.0
    summary = problem.sum(_apg_start)
    while True:
        svt = problem.thresholding(summary, mu / 2)
        following = (1 + sqrt(1 + 4 * t * t)) / 2
        exact = problem.needs_tsqr(mu / 2)
        error, summary = problem.sum(_apg_step, svt, problem.weight * mu / 2, (t - 1) / following, exact)
        residual = problem.relative(error)
        yield Step(residual, svt.rank, residual < problem.tol)
        mu, t = max(0.9 * mu, min(1e-9, problem.tol / 100) * problem.spectral_norm), following


def _apg_start(panel: Panel) -> Summary:
    panel.zeros("low", "sparse")
    panel["x"] = panel.values / 2
    return summarise(panel["x"])


def _apg_step(
    panel: Panel, svt: Filter, threshold: float, momentum: float, exact: bool
) -> tuple[float, Summary]:
    # After the gradient step the points of L and S add up to D, so one array, L's point, holds both.
    low, sparse = svt(panel["x"]), shrink(panel.data - panel["x"], threshold)
    difference = low - sparse
    ahead = difference + momentum * (difference - panel["low"] + panel["sparse"])
    panel["low"], panel["sparse"], panel["x"] = low, sparse, (panel.data + ahead) / 2
    return energy(panel.residual), summarise(panel["x"], exact)
