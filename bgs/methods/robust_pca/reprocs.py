"""Recursive projected compressive sensing."""

from __future__ import annotations

from functools import reduce

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.subspace.frame_samples import fit_subspace, leading, scatter
from bgs.methods.subspace.incremental import Fit, IncrementalSubspace, LabelledFrame, blend, selective_target
from bgs.methods.subspace.probes import huber_fit, probe
from bgs.methods.subspace.projection import flat
from bgs.methods.subspace.self_labels import without_objects
from bgs.numerics.blocked import LocalBlocked, add
from bgs.numerics.jit import kernel
from bgs.numerics.svd import PANEL_PIXELS, summarise

RIDGE = 1e-3
LEAST_NOISE = 0.5  # grey levels: a bound of zero would make every rounding error an object


class ReProCS(IncrementalSubspace):
    """Recursive projected compressive sensing: projects the background away, and recovers sparse objects.

    Qiu and Vaswani 2010 to 2012. It assumes a background subspace that changes slowly, and objects that cover
    less than half of the frame. It keeps `period` frames of residuals. We solve the l1 problem and the refit
    for the few coefficients, on a sample of pixels, instead of for every pixel. Objects are painted out of
    the training frames, the mean adapts, and a full basis drops its weakest vectors.
    """

    rank: int = Field(10, ge=1, le=100, description="most vectors in the basis")
    period: int = Field(60, ge=2, le=1000, description="frames between extensions of the basis")
    novelty: float = Field(
        0.1, gt=0, le=1e6, description="variance that a new vector needs, over the least kept"
    )
    rate: float = Field(0.01, ge=0, lt=1, description="how fast the mean follows the scene; 0 is never")
    absorb: float = Field(0.05, ge=0, le=1, description="share of `rate` at which foreground is learned")
    rounds: int = Field(4, ge=1, le=100, description="iterations of each frame's l1 problem")

    def bytes_per_pixel(self, channels: int) -> int:
        return channels * (4 * (self.rank + 1) + self.period)

    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        clean = np.empty_like(training)
        for out, frame in zip(clean, without_objects(training, self.threshold), strict=True):
            out[:] = frame
        state = fit_subspace(
            LocalBlocked.from_tile(clean), lambda s: leading(scatter(s.variation), self.rank)
        )
        return state | {
            "recent": np.zeros((self.period, *training.shape[1:]), np.int8),  # Phi l
            "coefficients": np.zeros(len(state["basis"])),
            "energy": np.zeros(len(state["basis"])),
            "noise": np.array(self.threshold / 5),  # |Phi l| of the last frame, for each value
            "cut": np.array(self.threshold, np.float32),  # residuals beyond it are the support
        }

    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        vectors, centred = probe(state["basis"]), probe(frame) - probe(state["mean"])
        ridge = RIDGE * len(centred) / frame.size
        noise = max(float(state["noise"]), LEAST_NOISE)
        fitted, limit = least_l1(vectors, centred, state["coefficients"], noise, ridge, self.rounds)
        cut = min(limit + np.sqrt(np.mean(centred**2)), self.threshold, np.iinfo(np.int8).max)
        off_support = np.abs(centred - fitted @ vectors) <= cut
        kept = vectors * off_support
        fitted = np.linalg.solve(kept @ vectors.T + ridge * np.eye(len(vectors)), kept @ centred)
        state["noise"] = np.array(np.sqrt(np.mean(((centred - fitted @ vectors) * off_support) ** 2)))
        state["cut"] = np.array(cut, np.float32)
        return Fit(fitted, state["basis"], state["mean"])

    def learn(self, state: State, labelled: LabelledFrame) -> None:
        state["coefficients"] = labelled.coefficients
        state["energy"] += labelled.coefficients**2
        slot = state["learned"] % self.period
        recent = state["recent"][slot].reshape(-1)
        _off_support(labelled.estimate.reshape(-1), labelled.frame.reshape(-1), state["cut"][()], recent)
        blend(state["mean"], selective_target(labelled, self.absorb), self.rate)
        if slot == 0:
            self._extend(state)

    def _extend(self, state: State) -> None:
        """Append the strong directions of the recent residuals, and keep the `rank` strongest of all."""
        variances = (state["eigenvalues"] + state["energy"] / self.period) / 2
        basis, recent = flat(state["basis"]), flat(state["recent"])
        parts = [slice(start, start + PANEL_PIXELS) for start in range(0, basis.shape[1], PANEL_PIXELS)]

        def stacked(part: slice) -> np.ndarray:
            return np.concatenate([basis[:, part], recent[:, part]])

        gram = reduce(add, (summarise(stacked(part)) for part in parts)).matrix
        old = len(basis)
        inside = np.linalg.pinv(gram[:old, :old]) @ gram[:old, old:]
        perpendicular = np.vstack([-inside, np.eye(self.period)])
        least = max(self.novelty * variances.min(), LEAST_NOISE)
        vectors, values = leading(perpendicular.T @ gram @ perpendicular / self.period, self.rank, least)
        weights = np.hstack([np.eye(len(gram), old), perpendicular @ vectors / np.sqrt(values * self.period)])
        variances = np.concatenate([variances, values])
        keep = np.argsort(-variances, kind="stable")[: self.rank]

        extended = np.empty((len(keep), *state["mean"].shape), np.float32)
        for part in parts:
            flat(extended)[:, part] = weights[:, keep].T.astype(np.float32) @ stacked(part)
        coefficients = np.concatenate([state["coefficients"], np.zeros(len(values))])[keep]
        state.update(
            basis=extended, eigenvalues=variances[keep], coefficients=coefficients, energy=np.zeros(len(keep))
        )


def least_l1(
    vectors: np.ndarray, values: np.ndarray, start: np.ndarray, noise: float, ridge: float, rounds: int
) -> tuple[np.ndarray, float]:
    """Minimise |s|_1 subject to rms(Phi (values - s)) <= noise, where Phi projects the vectors away.

    At the solution s is the residual of a Huber fit, shrunk by the limit at which the rest has that rms.
    Returns the fit's coefficients and the limit.
    """
    coefficients = start
    for _ in range(rounds):
        limit = _limit_for(values - coefficients @ vectors, noise)
        coefficients = huber_fit(vectors, values, coefficients, limit, ridge, rounds=1)
    return coefficients, limit


def _limit_for(residuals: np.ndarray, noise: float) -> float:
    """The limit that clips the residuals to an rms of `noise`, or that clips nothing if they have less."""
    squares = np.sort(residuals**2)
    clipped = np.cumsum(squares) + squares * np.arange(len(squares))[::-1]
    return max(noise, float(np.sqrt(np.interp(noise**2 * len(squares), clipped, squares))))


@kernel
def _off_support(estimate: np.ndarray, frame: np.ndarray, cut: np.float32, out: np.ndarray) -> None:
    for i in range(len(frame)):
        residual = np.float32(frame[i]) - estimate[i]
        out[i] = np.int32(np.rint(residual if abs(residual) <= cut else np.float32(0)))
