"""The first-order solvers of relaxed problems: iterative thresholding and accelerated proximal gradient."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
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
    residual = panel.data - panel["low"] - panel["sparse"]
    panel["y"] += IT_STEP * residual
    return energy(residual), summarise(panel["y"])


def apg(problem: Problem) -> Iterator[Step]:
    """Accelerated proximal gradient with continuation (Lin et al. 2009). It stops on its subgradient."""
    mu, t = problem.spectral_norm, 1.0
    summary = problem.sum(_apg_start)
    for iteration in count(1):
        svt = problem.thresholding(summary, mu / 2)
        following = (1 + sqrt(1 + 4 * t * t)) / 2
        error, subgradient, size, summary = problem.sum(
            _apg_step, svt, problem.weight * mu / 2, (t - 1) / following, problem.needs_tsqr(10 * mu)
        )
        converged = iteration > 10 and sqrt(subgradient) < 1.4 * problem.tol * sqrt(size)
        yield Step(problem.relative(error), svt.rank, converged)
        mu, t = max(0.9 * mu, 1e-9 * problem.spectral_norm), following


def _apg_start(panel: Panel) -> Summary:
    panel.zeros("low", "sparse")
    panel["x"] = panel.values / 2
    return summarise(panel["x"])


def _apg_step(
    panel: Panel, svt: Filter, threshold: float, momentum: float, exact: bool
) -> tuple[float, float, float, Summary]:
    # After the gradient step the two points add up to D, so one array, L's point, holds both.
    x, rest = panel["x"], panel.data - panel["x"]
    low, sparse = svt(x), shrink(rest, threshold)
    difference = low - sparse
    ahead = difference + momentum * (difference - panel["low"] + panel["sparse"])
    panel["low"], panel["sparse"], panel["x"] = low, sparse, (panel.data + ahead) / 2
    return (
        energy(panel.data - low - sparse),
        energy(difference - x + rest),
        energy(low) + energy(sparse),
        summarise(panel["x"], exact),
    )
