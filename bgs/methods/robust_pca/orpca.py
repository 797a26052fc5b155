"""Online robust PCA."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.subspace.frame_samples import leading
from bgs.methods.subspace.incremental import Fit, IncrementalSubspace, LabelledFrame, accumulate
from bgs.methods.subspace.probes import huber_fit, probe
from bgs.methods.subspace.projection import flat, mix
from bgs.methods.subspace.self_labels import without_objects
from bgs.numerics.jit import kernel


class OrPca(IncrementalSubspace):
    """Online robust PCA: each frame is a low-rank part plus a sparse one, and the basis follows the first.

    Feng, Xu and Yan 2013. It costs a few passes over two small sets of vectors, and absorbs objects that stay
    for some hundreds of frames. Forgetting and the start from an SVD are ours. Coefficients are fitted on a
    sample of pixels, and `shrinkage` is in grey levels, where the paper's 1/sqrt(n) would tie the speed of
    adaptation to the frame's size.
    """

    rank: int = Field(2, ge=1, le=50, description="vectors in the basis; spare ones absorb objects")
    rate: float = Field(0.01, gt=0, lt=1, description="share of the past forgotten at each frame")
    shrinkage: float = Field(2, ge=0.01, le=255, description="grey levels beyond which a residual is sparse")
    rounds: int = Field(4, ge=1, le=100, description="iterations that fit each frame's coefficients")

    def bytes_per_pixel(self, channels: int) -> int:
        return 8 * channels * self.rank

    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        probed = np.array([probe(frame) for frame in without_objects(training, self.threshold)])
        gram = probed @ probed.T * (training[0].size / probed.shape[1])
        vectors, values = leading(gram, self.rank)
        coefficients = np.zeros((len(training), self.rank))
        coefficients[:, : len(values)] = vectors * values**0.25
        # A trace of noise lets the vectors that training left empty grow later.
        products = 1e-3 * np.random.default_rng(0).standard_normal(
            (self.rank, *training.shape[1:]), np.float32
        )
        for weights, frame in zip(coefficients, without_objects(training, self.threshold), strict=True):
            accumulate(products, 1, weights, frame.astype(np.float32))
        state = {
            "products": products,  # Q
            "moments": coefficients.T @ coefficients,  # A
            "basis": np.empty_like(products),  # U
            "coefficients": coefficients[0],  # c
        }
        _solve_basis(state)
        return state

    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        probed = probe(state["basis"])
        ridge = _ridge(frame.size) * probed.shape[1] / frame.size
        fitted = huber_fit(probed, probe(frame), state["coefficients"], self.shrinkage, ridge, self.rounds)
        return Fit(fitted, state["basis"])

    def learn(self, state: State, labelled: LabelledFrame) -> None:
        frame, _, estimate, fitted = labelled
        _without_sparse_part(estimate.reshape(-1), frame.reshape(-1), np.float32(self.shrinkage))
        accumulate(state["products"], 1 - self.rate, fitted, estimate)
        state["moments"] = (1 - self.rate) * state["moments"] + np.outer(fitted, fitted)
        state["coefficients"] = fitted
        _solve_basis(state)


def _ridge(values: int) -> float:
    """The paper's 1 / sqrt(n), for grey levels up to 255 instead of 1."""
    return 255 / values**0.5


def _solve_basis(state: State) -> None:
    moments, basis = state["moments"], state["basis"]
    inverse = np.linalg.inv(moments + _ridge(basis[0].size) * np.eye(len(moments)))
    mix(inverse.astype(np.float32), flat(state["products"]), flat(basis))


@kernel
def _without_sparse_part(estimate: np.ndarray, frame: np.ndarray, limit: np.float32) -> None:
    for i in range(len(frame)):
        estimate[i] += min(max(np.float32(frame[i]) - estimate[i], -limit), limit)
