"""Incremental non-negative matrix factorisation."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.subspace.incremental import (
    Fit,
    IncrementalSubspace,
    LabelledFrame,
    accumulate,
    selective_target,
)
from bgs.methods.subspace.probes import NOISE, huber_weights, probe
from bgs.methods.subspace.projection import CHUNK, flat
from bgs.methods.subspace.self_labels import without_objects
from bgs.numerics.jit import kernel

TINY = 1e-9  # keeps divisors positive
FLOOR = 1e-4  # of every factor: a zero would stay zero for ever
BATCH_ROUNDS = 50
REWEIGHTINGS = 3


class Inmf(IncrementalSubspace):
    """Incremental non-negative matrix factorisation: the background is a positive mix of a few images.

    Bucak and Gunsel 2007. It suits lighting that mixes a few sources, and fails on foliage and water. The
    paper learns each whole frame at weight 0.1, which soon absorbs slow objects. We fit the weights robustly
    on a sample of pixels, label the frame before the images learn it, and learn more slowly, foreground most
    slowly of all.
    """

    rank: int = Field(2, ge=1, le=50, description="images in the mix")
    rate: float = Field(0.01, gt=0, lt=1, description="weight of each new frame")
    absorb: float = Field(0.05, ge=0, le=1, description="share of `rate` at which foreground is learned")
    rounds: int = Field(1, ge=1, le=50, description="updates of the images at each frame")

    def bytes_per_pixel(self, channels: int) -> int:
        return 8 * channels * self.rank

    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        probed = np.array([probe(frame) for frame in without_objects(training, self.threshold)])
        weights = factorise(probed, self.rank)
        products = np.zeros((self.rank, *training.shape[1:]), np.float32)
        for row, frame in zip(weights, without_objects(training, self.threshold), strict=True):
            accumulate(products, 1, row / len(training), frame.astype(np.float32))
        unequal = 10 + np.random.default_rng(0).random(products.shape, np.float32)  # equal images never part
        state = {
            "basis": unequal,  # W
            "products": products,  # P
            "moments": weights.T @ weights / len(training),  # Q
            "weights": weights[0],  # h
        }
        _improve_basis(state, BATCH_ROUNDS)
        return state

    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        images, values, weights = probe(state["basis"]), probe(frame), state["weights"]
        for _ in range(REWEIGHTINGS):
            trusted = images * huber_weights(values - weights @ images, NOISE)
            weights = _improve_weights(weights, trusted @ values, trusted @ images.T)
        return Fit(weights, state["basis"])

    def learn(self, state: State, labelled: LabelledFrame) -> None:
        weights = state["weights"] = labelled.coefficients
        accumulate(
            state["products"], 1 - self.rate, self.rate * weights, selective_target(labelled, self.absorb)
        )
        state["moments"] += self.rate * (np.outer(weights, weights) - state["moments"])
        _improve_basis(state, self.rounds)
        _rebalance(state)


def factorise(frames: np.ndarray, rank: int) -> np.ndarray:
    """H of frames = H @ W, by multiplicative updates. Each image starts from frames of one brightness."""
    light = frames.mean(axis=1)
    distance = np.interp(light, (light.min(), light.max()), (0, rank - 1))[:, None] - np.arange(rank)
    weights = 0.1 + np.maximum(1 - np.abs(distance), 0)
    images = np.maximum(weights.T @ frames / weights.sum(axis=0)[:, None], FLOOR)
    for _ in range(BATCH_ROUNDS):
        weights = np.maximum(weights * (frames @ images.T) / (weights @ (images @ images.T) + TINY), FLOOR)
        images = np.maximum(images * (weights.T @ frames) / (weights.T @ weights @ images + TINY), FLOOR)
    return weights


def _rebalance(state: State) -> None:
    """Only the product W h is fixed, so keep W from drifting into its floor, as it would in the dark."""
    scales = probe(state["basis"]).mean(axis=1) / 128
    if np.abs(np.log2(scales)).max() > 3:
        state["basis"] /= scales[:, None, None, None]
        state["products"] *= scales[:, None, None, None]
        state["moments"] *= np.outer(scales, scales)
        state["weights"] *= scales


def _improve_basis(state: State, rounds: int) -> None:
    _multiply(flat(state["basis"]), flat(state["products"]), state["moments"].astype(np.float32), rounds)


@kernel
def _improve_weights(start: np.ndarray, products: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """h *= W'x / (W'W h), repeated."""
    weights = start.copy()
    divisors = np.empty_like(weights)
    for _ in range(BATCH_ROUNDS):
        for j in range(len(weights)):
            divisors[j] = TINY
            for k in range(len(weights)):
                divisors[j] += gram[j, k] * weights[k]
        for j in range(len(weights)):
            weights[j] = max(weights[j] * products[j] / divisors[j], FLOOR)
    return weights


@kernel
def _multiply(basis: np.ndarray, products: np.ndarray, moments: np.ndarray, rounds: int) -> None:
    """W *= P / (W Q), repeated."""
    rank, size = basis.shape
    divisors = np.empty((rank, CHUNK), np.float32)
    for start in range(0, size, CHUNK):
        count = min(CHUNK, size - start)
        for _ in range(rounds):
            divisors[:] = TINY
            for j in range(rank):
                for k in range(rank):
                    divisor, image, moment = divisors[j], basis[k, start:], moments[j, k]
                    for i in range(count):
                        divisor[i] += moment * image[i]
            for j in range(rank):
                divisor, image, product = divisors[j], basis[j, start:], products[j, start:]
                for i in range(count):
                    image[i] = max(image[i] * product[i] / divisor[i], np.float32(FLOOR))
