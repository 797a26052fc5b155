"""The dual method (Lin et al. 2009): steepest ascent of <D, Y> on the surface J(Y) = 1.

The ascent direction is D less its projection on the normal cone at Y. That cone is the sum of two, one for
each norm in J, and at the optimum the two parts of the projection are L and S.

An entry of S appears only when Y has climbed to its bound there, at a rate in proportion to the entry. The
paper's steps are held down by the curvature of the spectral norm, so the smallest entries take thousands.
Near the end we take short steps that settle the curved directions, and then a leap along the flat ones.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from math import ulp
from statistics import median

import numpy as np

from bgs.numerics.devices import cast, dot, library, on_host
from bgs.numerics.rpca.operators import Largest, energy, inner, peak
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Step
from bgs.numerics.svd import Spectrum, Summary, pixel_vectors, summarise

LEAD = 1e-4  # a norm that trails the other by more than this has no cone
NEAR_TOP = 0.99
MOST_PROJECTIONS = 50
MOST_TRIALS = 30
ACTIVE = 0.9  # entries of Y beyond this share of the largest are at the bound
LEAPS_BELOW = 2e-4  # the residual; above it the cones change too often
LEAP, LEAP_PERIOD = 30, 7  # times the longest recent step, once in this many
ROUNDING = 16 * ulp(1.0)  # of the objective

# Of the direction W, after the direction V: <W, W>, <V, V - W> and <V - W, V - W>.
Direction = tuple[float, float, float]


def dual(problem: Problem) -> Iterator[Step]:
    """The steps of the dual method."""
    scale = 1 / problem.sign_norms()[1]
    summary, largest, objective = problem.sum(_start, scale)
    spectrum, edge = summary.spectrum(), largest.value
    steps = deque([0.1 / problem.peak], maxlen=LEAP_PERIOD)
    residual, late_steps = 1.0, 0
    while True:
        # A step gains the square of the residual, so the projection must be finer than that.
        rank, (error, slowing, turning) = _project(problem, spectrum, edge, min(residual, 0.03) ** 2 / 100)
        residual = problem.relative(error)
        yield Step(residual, rank, residual < problem.tol)
        step, gain = 1.3 * median(steps), error / 2
        if residual < LEAPS_BELOW:
            late_steps, gain = late_steps + 1, error / 10
            if late_steps % LEAP_PERIOD == 0:
                step = LEAP * max(steps)
            elif slowing > 0:
                step = steps[-1] * slowing / turning  # Barzilai and Borwein's shorter step
        for trial in range(MOST_TRIALS):
            step *= 0.6 if trial else 1
            summary, largest, reached = problem.sum(_try, step)
            values, vectors = _leading(summary, 2 * rank + 10)
            norm = problem.dual_norm(float(values[0]), largest.value)
            if reached / norm >= objective * (1 - ROUNDING) + step * gain:
                break
        else:
            return  # no ascent is left at this precision
        steps.append(step)
        problem.sum(_accept, step, 1 / norm)
        spectrum, edge, objective = Spectrum(values / norm, vectors), largest.value / norm, reached / norm


def _leading(summary: Summary, guess: int) -> Spectrum:
    """At least the singular values that are near the top."""
    spectrum = summary.spectrum(guess)
    return summary.spectrum() if spectrum.values[-1] > NEAR_TOP * spectrum.values[0] else spectrum


def _project(problem: Problem, spectrum: Spectrum, edge: float, accuracy: float) -> tuple[int, Direction]:
    """Project D on the two cones in turn, from the last L. Returns L's rank and what is left over."""
    lead = spectrum.values[0] - edge / problem.weight
    count = np.count_nonzero(spectrum.values > NEAR_TOP * spectrum.values[0]) if lead > -LEAD else 0
    top = Spectrum(spectrum.values[: max(1, count)], spectrum.vectors[:, : max(1, count)])
    core = problem.sum(_cones, top, ACTIVE * edge if lead < LEAD else np.inf) * bool(count)
    rank = 0
    for _ in range(MOST_PROJECTIONS if count else 0):
        seen = problem.sum(_alternate, top.vectors, core)
        values, vectors = np.linalg.eigh(seen + seen.T)
        previous, core = core, (vectors * values.clip(0) / 2) @ vectors.T
        rank = int(np.count_nonzero(values > 0))
        if problem.relative(energy(core - previous)) < accuracy:
            break
    return rank, problem.sum(_direction, top.vectors, core)


def _measure(panel: Panel, y: np.ndarray) -> tuple[Summary, Largest, float]:
    return summarise(y), peak(y), inner(cast(panel.data, np.float64), cast(y, np.float64))


def _start(panel: Panel, scale: float) -> tuple[Summary, Largest, float]:
    panel.zeros("low", "sparse")
    panel["y"] = library(panel.data).sign(panel.values) * scale
    return _measure(panel, panel["y"])


def _cones(panel: Panel, top: Spectrum, edge: float) -> np.ndarray:
    panel["basis"] = pixel_vectors(panel["y"], top)
    panel["signs"] = cast(panel["y"] > edge, np.int8) - cast(panel["y"] < -edge, np.int8)
    return top.vectors.T @ on_host(panel["low"] @ panel["basis"].T)


def _parts(panel: Panel, vectors: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = dot(vectors @ core, panel["basis"])
    sparse = panel.data - low
    sparse *= sparse * panel["signs"] > 0
    return low, sparse


def _alternate(panel: Panel, vectors: np.ndarray, core: np.ndarray) -> np.ndarray:
    rest = panel.data - _parts(panel, vectors, core)[1]
    return vectors.T @ on_host(rest @ panel["basis"].T)


def _direction(panel: Panel, vectors: np.ndarray, core: np.ndarray) -> Direction:
    before = panel.residual
    panel["low"], panel["sparse"] = _parts(panel, vectors, core)
    after = panel.residual
    change = before - after
    return energy(after), inner(before, change), energy(change)


def _moved(panel: Panel, step: float) -> np.ndarray:
    return panel["y"] + step * panel.residual


def _try(panel: Panel, step: float) -> tuple[Summary, Largest, float]:
    return _measure(panel, _moved(panel, step))


def _accept(panel: Panel, step: float, scale: float) -> tuple[()]:
    panel["y"] = _moved(panel, step) * scale
    return ()
