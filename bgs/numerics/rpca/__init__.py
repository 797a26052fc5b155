"""Robust PCA: a blocked matrix D split into a low-rank L and a sparse S.

A solver is a generator of `Step`s over a `Problem`. Its work on the matrix is done by module-level
functions of one `Panel`, whose results add, so the same code runs in process and on a cluster,
and on NumPy's arrays or torch's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from bgs.errors import UsageError
from bgs.numerics.devices import library
from bgs.numerics.rpca.dual import dual
from bgs.numerics.rpca.gradient import apg, it
from bgs.numerics.rpca.ialm import ialm
from bgs.numerics.rpca.lagrangian import ealm, ladmap, lsadm
from bgs.numerics.rpca.panels import Panel
from bgs.numerics.rpca.problem import Problem, Split, Step

SolverName = Literal["it", "dual", "apg", "ealm", "ialm", "ladmap", "lsadm"]
Svd = Literal["full", "partial"]


class Solver(NamedTuple):
    """An algorithm, and what it needs."""

    steps: Callable[[Problem], Iterator[Step]]
    arrays: float  # of D's size, held between rounds
    most_iterations: int = 1000
    has_partial: bool = True
    patch: int = 1  # side of the squares of pixels that no panel may cut through


SOLVERS = {
    "it": Solver(it, 3, most_iterations=10_000),
    "dual": Solver(dual, 4.25, has_partial=False),
    "apg": Solver(apg, 3),
    "ealm": Solver(ealm, 3, most_iterations=3000),
    "ialm": Solver(ialm, 1),
    "ladmap": Solver(ladmap, 3),
    "lsadm": Solver(lsadm, 3, has_partial=False),
}


class Progress(NamedTuple):
    """Where a decomposition stands after an iteration."""

    iteration: int
    residual: float  # |D - L - S| / |D|, in the Frobenius norm
    rank: int
    converged: bool


def find_solver(name: str, svd: str) -> Solver:
    """The solver of this name, if it has this kind of SVD."""
    if name not in SOLVERS:
        raise UsageError(f"unknown solver {name!r}; choose from {', '.join(SOLVERS)}")
    if svd not in ("full", "partial"):
        raise UsageError(f"svd must be 'full' or 'partial', not {svd!r}")
    if svd == "partial" and not SOLVERS[name].has_partial:
        raise UsageError(f"solver {name!r} has no partial SVD")
    return SOLVERS[name]


def decompose(
    problem: Problem,
    solver: Solver,
    most_iterations: int | None = None,
    callback: Callable[[Progress], object] | None = None,
) -> tuple[Progress, Split]:
    """Iterate until the solver converges or gives up. Returns how it ended, and how to read L and S."""
    progress: Progress = Progress(0, 0.0, 0, True)
    split: Split = _zero_split
    if problem.norm == 0:
        return progress, split
    for iteration, step in enumerate(
        islice(solver.steps(problem), most_iterations or solver.most_iterations), 1
    ):
        progress, split = Progress(iteration, step.residual, step.rank, step.converged), step.split
        if callback:
            callback(progress)
        if step.converged:
            break
    return progress, split


def _zero_split(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    zeros_like = library(panel.data).zeros_like
    return zeros_like(panel.values), zeros_like(panel.values)
