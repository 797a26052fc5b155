"""What every solver is given, and what it reports."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt, ulp
from typing import Any, NamedTuple

import numpy as np

from bgs.numerics.blocked import Blocked
from bgs.numerics.devices import library
from bgs.numerics.rpca.operators import Filter, Largest, group_gain, peak
from bgs.numerics.rpca.panels import Panel, sweep
from bgs.numerics.svd import Spectrum, Summary, rough_gram, summarise

Split = Callable[[Panel], tuple[np.ndarray, np.ndarray]]


def stored_split(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """L and S, for a solver that stores both."""
    return panel["low"], panel["sparse"]


class Step(NamedTuple):
    """A solver's position after an iteration."""

    residual: float  # |D - L - S| / |D|, in the Frobenius norm
    rank: int
    converged: bool
    split: Split = stored_split  # a panel's L and S, until the solver is resumed


class Problem:
    """Minimise |L|_* + weight |S|_1 subject to L + S = D, where D is a blocked matrix cut into panels."""

    def __init__(
        self,
        matrix: Blocked,
        dtype: np.dtype,
        *,
        tol: float,
        weight: float | None = None,
        partial: bool = False,
    ) -> None:
        self.matrix = matrix
        self.dtype = dtype  # of the panels' arrays
        self.tol = tol
        gram, largest, self.columns = self.sum(_norms)
        self.norm = sqrt(np.trace(gram.matrix))
        self.spectral_norm = float(gram.spectrum().values[0])
        self.peak: float = largest.value
        self.weight = float(weight or 1 / sqrt(max(matrix.frames, self.columns)))
        self._triplets = min(10, matrix.frames) if partial else None

    def sum(self, step: Callable[..., Any], *args: Any) -> Any:
        """One round: `step(panel, *args)` added over the whole matrix."""
        return self.matrix.sum(sweep, step, *args)

    def relative(self, energy: float) -> float:
        """The norm that has this square, over that of D."""
        return sqrt(energy) / self.norm

    def dual_norm(self, spectral_norm: float, largest: float) -> float:
        """J(Y), which is at most 1 for a feasible multiplier."""
        return max(spectral_norm, largest / self.weight)

    def spectrum(self) -> Spectrum:
        """The spectrum of D."""
        return self.sum(_summarise).spectrum()

    def sign_norms(self) -> tuple[float, float]:
        """The spectral norm and the dual norm of sign(D)."""
        spectral_norm = float(self.sum(_summarise_sign).spectrum().values[0])
        return spectral_norm, self.dual_norm(spectral_norm, 1)

    def needs_tsqr(self, threshold: float) -> bool:
        """Whether a Gram matrix's rounding would show in L when singular values are cut at `threshold`."""
        return 4 * ulp(1.0) * self.spectral_norm > self.tol * threshold

    def thresholding(self, summary: Summary, threshold: float, dtype: np.dtype | None = None) -> Filter:
        """Singular value thresholding. A partial SVD looks as far as the last rank suggests."""
        spectrum = summary.spectrum(self._triplets)
        svt = Filter.of(
            spectrum, group_gain(spectrum.values, threshold), self.dtype if dtype is None else dtype
        )
        if self._triplets:
            frames = self.matrix.frames
            more = 1 if svt.rank < self._triplets else max(1, round(0.05 * min(frames, self.columns)))
            self._triplets = min(frames, svt.rank + more)
        return svt


def _norms(panel: Panel) -> tuple[Summary, Largest, int]:
    return rough_gram(panel.data), peak(panel.data), panel.data.shape[1]


def _summarise(panel: Panel) -> Summary:
    return summarise(panel.data)


def _summarise_sign(panel: Panel) -> Summary:
    return summarise(library(panel.data).sign(panel.data))
