"""The incremental maximum margin criterion."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.subspace.fixed import MaximumMargin
from bgs.methods.subspace.frame_samples import coordinates
from bgs.methods.subspace.incremental import Fit, IncrementalSubspace, LabelledFrame, blend
from bgs.methods.subspace.projection import flat, inner_products, mix_in_place, project
from bgs.numerics.jit import kernel

ROUNDING = 1e-4  # of a float32 Gram matrix


class Immc(IncrementalSubspace, MaximumMargin):
    """Incremental maximum margin criterion: `mmc` that goes on learning from its own masks.

    Yan et al. 2004. Without labels it takes the training frames' median for background, so each pixel must be
    clear in half of them. It fails on foliage and water. Rewriting the basis is the main cost, so we do that
    every `stride` frames, by default from a small eigenproblem, which unlike Yan's power step needs no shift.
    Foreground slowly enters the mean, so that ghosts fade.
    """

    update: Literal["span", "recursion"] = Field(
        "span", description="span: solve in the span of the basis and the frame; recursion: Yan's power steps"
    )
    stride: int = Field(3, ge=1, le=1000, description="the basis learns one frame in this many")
    memory: int = Field(200, ge=2, description="frames that the model averages over, at most")
    absorb: float = Field(
        0.05, ge=0, le=1, description="how fast the mean learns foreground, beside background"
    )

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * channels * (self.rank + 4)

    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        trained = self.model_for(training, model)
        mean, basis = trained["mean"], trained["basis"][: self.rank]
        vectors = np.zeros((self.rank + (2 if self.mode == "margin" else 3), *mean.shape), np.float32)
        vectors[: len(basis)] = basis
        eigenvalues = np.zeros(self.rank)
        eigenvalues[: len(basis)] = trained["eigenvalues"][: self.rank]
        return {
            "mean": mean,
            "vectors": vectors,  # the basis, the frame's u and f, and if literal, the class means' gap
            "eigenvalues": eigenvalues,
            "shift": np.zeros(()),  # theta
            "occupancy": np.zeros(()),  # the share of frames that have objects
        }

    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        positive = np.count_nonzero(state["eigenvalues"] > 0)
        basis = state["vectors"][: max(1, positive)]
        coefficients = project(frame[None], state["mean"], basis)[0] if positive else np.zeros(1)
        return Fit(coefficients, basis, state["mean"])

    def learn(self, state: State, labelled: LabelledFrame) -> None:
        rate = 1 / min(self.training + int(state["learned"]), self.memory)
        images = (
            labelled.frame,
            labelled.estimate,
            state["mean"],
            *state["vectors"][self.rank : self.rank + 2],
        )
        _separate(labelled.mask.reshape(-1), *map(flat, images), np.float32(rate), np.float32(self.absorb))
        if self.mode == "margin":
            increment = np.diag([1.0, -1.0])
        else:
            increment = self._literal_increment(state, bool(labelled.mask.any()))
        if state["learned"] % self.stride == 0:
            update_basis(state, increment, 1 - (1 - rate) ** self.stride, self.update)

    def _literal_increment(self, state: State, occupied: bool) -> np.ndarray:
        """This frame's share of Sb - Sw = 2 Sb - covariance, as a quadratic form in (u, f, gap)."""
        frames = min(int(state["learned"]), self.memory)
        state["occupancy"] += (occupied - state["occupancy"]) / frames
        occupancy = float(state["occupancy"])
        prior = occupancy / (1 + occupancy)
        if occupied:
            _, objects, gap = state["vectors"][self.rank :]
            blend(gap, objects, min(1, 1 / (occupancy * frames)))
        samples = np.array([[1, 0, -prior], [1, 1, -prior]])[: 1 + occupied]
        return np.diag([0, 0, 2 * prior * (1 - prior)]) - samples.T @ samples / (1 + occupancy)


def update_basis(state: State, increment: np.ndarray, rate: float, update: str) -> None:
    """Move the criterion's matrix towards `increment`, a quadratic form in the vectors after the basis."""
    vectors, eigenvalues = flat(state["vectors"]), state["eigenvalues"]
    rank = len(eigenvalues)
    gram = inner_products(vectors)
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-6))
    rows, axes = coordinates(gram / np.outer(lengths, lengths), ROUNDING)
    basis, samples = rows[:rank], rows[rank:] * lengths[rank:, None]
    target = samples.T @ increment @ samples
    if update == "span":
        values, directions = np.linalg.eigh((1 - rate) * (basis.T * eigenvalues) @ basis + rate * target)
    else:
        most_negative = np.linalg.eigvalsh(target).min(initial=0)
        state["shift"] += rate * (-most_negative - state["shift"])
        values, directions = _recursion(basis, eigenvalues, target, float(state["shift"]), rate)
    keep = np.argsort(-values, kind="stable")[:rank]
    weights = np.zeros((rank, len(vectors)), np.float32)
    weights[: len(keep)] = (axes @ directions[:, keep]).T / lengths
    eigenvalues[:] = 0
    eigenvalues[: len(keep)] = values[keep]
    mix_in_place(weights, vectors)


def _recursion(
    basis: np.ndarray, eigenvalues: np.ndarray, target: np.ndarray, shift: float, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """One step of power iteration for each vector, on a matrix made positive by `shift`."""
    values: list[float] = []
    directions: list[np.ndarray] = []
    free = np.eye(len(target))  # projects the earlier vectors away
    for vector, value in zip(basis, eigenvalues, strict=True):
        if len(directions) == len(target):
            break
        deflated = free @ target @ free
        if vector @ vector < 0.5:  # an empty place takes the sample's best direction
            vector = np.linalg.eigh(deflated).eigenvectors[:, -1]
        moved = free @ ((1 - rate) * value * vector + rate * deflated @ vector + shift * vector)
        length = np.linalg.norm(moved)
        if length > 1e-6 * (1 + shift):
            values.append(length - shift)
            directions.append(moved / length)
            free = free - np.outer(directions[-1], directions[-1])
    return np.array(values), np.reshape(directions, (len(values), len(target))).T


@kernel
def _separate(
    mask: np.ndarray,
    frame: np.ndarray,
    estimate: np.ndarray,
    mean: np.ndarray,
    variation: np.ndarray,
    objects: np.ndarray,
    rate: np.float32,
    absorb: np.float32,
) -> None:
    """Split the centred frame into u and f, taking the estimate for what objects hide, and move the mean."""
    for channel in range(len(frame)):
        values, hidden, level = frame[channel], estimate[channel], mean[channel]
        u, f = variation[channel], objects[channel]
        for i in range(len(mask)):
            value = np.float32(values[i])
            f[i] = (value - hidden[i]) * np.float32(mask[i])
        for i in range(len(mask)):
            u[i] = np.float32(values[i]) - f[i] - level[i]
        for i in range(len(mask)):
            level[i] = max(level[i] + rate * (u[i] + absorb * f[i]), np.float32(1e-6))  # never denormal
