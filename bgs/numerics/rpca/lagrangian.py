"""The other augmented Lagrangian solvers: exact ALM, LADMAP and LSADM."""

from __future__ import annotations

from collections.abc import Iterator
from math import exp, sqrt

import numpy as np

from bgs.numerics.devices import library
from bgs.numerics.rpca.ialm import MOST_GROWTH
from bgs.numerics.rpca.operators import Filter, energy, shrink
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import Summary, summarise

ETA = 1.02  # LADMAP's linearisation; at 1 its steps are inexact ALM's


def _start(panel: Panel, signs: bool, scale: float) -> tuple[()]:
    panel.zeros("low", "sparse")
    panel["y"] = (library(panel.data).sign(panel.values) if signs else panel.values) * scale
    return ()


def _replace(panel: Panel, name: str, array: np.ndarray) -> float:
    """Store `array`, and return the energy of the change."""
    change = energy(array - panel[name])
    panel[name] = array
    return change


def ealm(problem: Problem) -> Iterator[Step]:
    """Exact ALM (Lin, Chen and Ma 2010): L and S settle before each update of Y. A step is one SVD."""
    spectral_norm, dual_norm = problem.sign_norms()
    problem.sum(_start, True, 1 / dual_norm)
    # The paper's mu assumes entries of about 1. Their geometric mean says what 1 is, whatever the outliers.
    logarithms, entries = problem.sum(_logarithms)
    mu = 0.5 / (spectral_norm * exp(logarithms / entries))
    most, step = 6 * MOST_GROWTH / problem.spectral_norm, 0.0
    while True:
        exact = problem.needs_tsqr(1 / mu)
        summary = problem.sum(_ealm_outer, step, mu, problem.weight, exact)
        settled = False
        while not settled:
            svt = problem.thresholding(summary, 1 / mu)
            error, *changes, summary = problem.sum(_ealm_inner, svt, mu, problem.weight, exact)
            residual = problem.relative(error)
            settled = problem.relative(max(changes)) < min(10 * problem.tol, max(problem.tol / 10, 1e-6))
            yield Step(residual, svt.rank, settled and residual < problem.tol)
        step, mu = mu, min(6 * mu, most)


def _logarithms(panel: Panel) -> tuple[float, int]:
    sizes = abs(panel.values[panel.data != 0])
    return float(library(sizes).log(sizes).sum()), len(sizes)


def _ealm_outer(panel: Panel, step: float, mu: float, weight: float, exact: bool) -> Summary:
    panel["y"] += step * panel.residual
    shifted = panel.data + panel["y"] / mu
    panel["sparse"] = shrink(shifted - panel["low"], weight / mu)
    return summarise(shifted - panel["sparse"], exact)


def _ealm_inner(
    panel: Panel, svt: Filter, mu: float, weight: float, exact: bool
) -> tuple[float, float, float, Summary]:
    shifted = panel.data + panel["y"] / mu
    low_change = _replace(panel, "low", svt(shifted - panel["sparse"]))
    sparse_change = _replace(panel, "sparse", shrink(shifted - panel["low"], weight / mu))
    return energy(panel.residual), low_change, sparse_change, summarise(shifted - panel["sparse"], exact)


def ladmap(problem: Problem) -> Iterator[Step]:
    """Linearised ADM with an adaptive penalty (Lin, Liu and Su 2011): mu grows once L and S slow down."""
    problem.sum(_start, False, 1 / problem.dual_norm(problem.spectral_norm, problem.peak))
    mu = 1.25 / problem.spectral_norm
    most = mu * MOST_GROWTH
    while True:
        sparse_change, summary = problem.sum(_ladmap_sparse, mu, problem.weight, problem.needs_tsqr(1 / mu))
        svt = problem.thresholding(summary, 1 / (mu * ETA))
        low_change, error = problem.sum(_ladmap_low, svt, mu)
        residual, change = problem.relative(error), problem.relative(max(low_change, sparse_change))
        yield Step(residual, svt.rank, residual < problem.tol and change < 100 * problem.tol)
        if mu * change * problem.spectral_norm < 0.01:
            mu = min(1.9 * mu, most)


def _linearised(panel: Panel, name: str, mu: float) -> np.ndarray:
    return panel[name] + (panel.residual + panel["y"] / mu) / ETA


def _ladmap_sparse(panel: Panel, mu: float, weight: float, exact: bool) -> tuple[float, Summary]:
    change = _replace(panel, "sparse", shrink(_linearised(panel, "sparse", mu), weight / (mu * ETA)))
    return change, summarise(_linearised(panel, "low", mu), exact)


def _ladmap_low(panel: Panel, svt: Filter, mu: float) -> tuple[float, float]:
    change = _replace(panel, "low", svt(_linearised(panel, "low", mu)))
    residual = panel.residual
    panel["y"] += mu * residual
    return change, energy(residual)


def lsadm(problem: Problem) -> Iterator[Step]:
    """Alternating linearisation of both norms, smoothed (Goldfarb, Ma and Scheinberg 2010).

    Smoothing leaves L of full rank and S without exact zeros; the rank reported is of the values above it.
    """
    problem.sum(_start, False, 0.0)
    smoothing = min(1e-6, 10 * problem.tol) * problem.norm / sqrt(problem.columns * problem.matrix.frames)
    nu = problem.spectral_norm / 1.25
    spectrum = problem.spectrum()
    while True:
        gains = 1 - nu / np.maximum(spectrum.values, nu + smoothing)
        rank = int(np.count_nonzero(spectrum.values > nu + smoothing))
        following = max(2 * nu / 3, smoothing)
        error, summary = problem.sum(
            _lsadm_step,
            Filter.of(spectrum, gains, problem.dtype),
            (nu, following),
            smoothing,
            problem.weight,
            problem.needs_tsqr(following),
        )
        residual = problem.relative(error)
        yield Step(residual, rank, residual < problem.tol)
        spectrum, nu = summary.spectrum(), following


def _lsadm_step(
    panel: Panel, smooth: Filter, steps: tuple[float, float], smoothing: float, weight: float, exact: bool
) -> tuple[float, Summary]:
    nu, following = steps
    panel["low"] = smooth(panel.data - panel["sparse"] + nu * panel["y"])
    target = panel.data - panel["low"] + nu * panel["y"] + panel.residual
    panel["y"] = (target / (nu + smoothing)).clip(-weight, weight)
    panel["sparse"] = target - nu * panel["y"]
    return energy(panel.residual), summarise(panel.data - panel["sparse"] + following * panel["y"], exact)
