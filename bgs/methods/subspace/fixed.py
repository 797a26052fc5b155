"""Backgrounds in a fixed subspace, chosen by variance (PCA) or with labels (MMC, LDA)."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from bgs.errors import UsageError
from bgs.methods.base import Output, Place, Save, State, Trainable
from bgs.methods.outputs import empty_output
from bgs.methods.subspace.frame_samples import Directions, Samples, fit_subspace, leading, scatter
from bgs.methods.subspace.projection import ReconstructionMethod, project
from bgs.methods.training import require_shapes
from bgs.numerics.blocked import Block, Blocked, LocalBlocked


class Subspace(ReconstructionMethod, Trainable):
    """A method whose background is the frame's projection on a mean and an orthonormal basis."""

    rank: int = Field(10, ge=1, le=100, description="most vectors in the basis")

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * channels * (self.rank + 1)

    def training_bytes_per_pixel(self, channels: int) -> int:
        return (channels + self.uses_labels) * self.training + 2 * self.bytes_per_pixel(channels)

    @abstractmethod
    def directions(self, samples: Samples) -> Directions:
        """The criterion: which directions in the training samples' span make the basis."""

    def train(self, frames: Blocked) -> State:
        if self.needs_labels and not all(frames.map(_has_labels)):
            name = type(self).__name__.lower()
            raise UsageError(
                f"{name} learns from labelled frames: fit a model on some with `bgs train` first"
            )
        return fit_subspace(frames, self.directions, self.threshold if self.uses_labels else None)

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return self.model_for(training, model)

    def model_for(self, training: np.ndarray, model: State | None) -> State:
        """A copy of the stored model, or without one, a model of these frames."""
        if model is None:
            return self.train(LocalBlocked.from_tile(training))
        image, rank = training.shape[1:], len(model.get("basis", ()))
        require_shapes(model, mean=image, basis=(rank, *image), eigenvalues=(rank,))
        return {name: np.array(array, order="C") for name, array in model.items()}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        output = empty_output(tile, save)
        mean, basis = state["mean"], state["basis"]
        self.label(tile, mean, basis, project(tile, mean, basis), output)
        return output


def _has_labels(block: Block) -> bool:
    return block.labels is not None


class Pca(Subspace):
    """Eigenbackgrounds: the training frames' mean and leading principal components.

    Oliver, Rosario and Pentland 1999. It assumes that the training frames show every state of the background,
    such as its lighting, and few objects. A frame costs two passes over the basis. The model never adapts,
    large or slow objects in training enter the basis, and a large object biases the whole background.
    """

    def directions(self, samples: Samples) -> Directions:
        return leading(scatter(samples.variation), self.rank)


class MaximumMargin(Subspace):
    """A subspace chosen by the maximum margin criterion."""

    uses_labels: ClassVar[bool] = True

    mode: Literal["margin", "literal"] = Field(
        "margin",
        description="margin: background scatter less object scatter; literal: Sb - Sw of whole frames",
    )

    def directions(self, samples: Samples) -> Directions:
        if self.mode == "margin":
            return leading(scatter(samples.variation) - scatter(samples.objects), self.rank)
        between, within = class_scatters(samples)
        return leading(between - within, self.rank)


class Mmc(MaximumMargin):
    """Maximum margin criterion: directions in which the background varies and labelled objects do not.

    Farcas, Marghes and Bouwmans 2012, after Li, Jiang and Zhang 2003. It needs labelled frames, may train on
    crowded ones, costs what `pca` does and never adapts. How pixel labels become classes of frames is our
    reading. The published criterion, `mode=literal`, gives at most one vector and cannot follow lighting, so
    the default is our `margin`.
    """

    needs_labels: ClassVar[bool] = True


class Lda(Subspace):
    """Linear discriminant analysis: the best ratio of background variation to labelled objects' energy.

    It needs labelled frames, costs what `pca` does and never adapts. Fisher's criterion, `mode=literal`,
    gives one vector. The default is our analogue of `mmc`'s margin, and keeps the directions whose ratio
    exceeds 1.
    """

    uses_labels: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True

    mode: Literal["margin", "literal"] = Field(
        "margin", description="margin: background scatter over object scatter; literal: Fisher's one vector"
    )
    ridge: float = Field(
        1e-3, ge=1e-6, le=1e3, description="added to the divisor, as a share of its mean diagonal"
    )

    def directions(self, samples: Samples) -> Directions:
        if self.mode == "margin":
            wanted, unwanted, least = scatter(samples.variation), scatter(samples.objects), 1.0
        else:
            (wanted, unwanted), least = class_scatters(samples), 0.0
        if not wanted.any():
            return leading(wanted, self.rank)
        values, axes = np.linalg.eigh(unwanted)
        # With no objects the divisor is all ridge, which leaves PCA.
        ridge = self.ridge * max(np.trace(unwanted), self.ridge * np.trace(wanted)) / len(values)
        whitening = axes / np.sqrt(np.maximum(values, 0) + ridge)
        vectors, ratios = leading(whitening.T @ wanted @ whitening, self.rank, above=least)
        return Directions(np.linalg.qr(whitening @ vectors).Q, ratios)


def class_scatters(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Between and within the classes "frame with its objects painted out" and "frame with objects"."""
    energy = np.square(samples.objects).sum(axis=1)
    occupied = energy > 1  # a single foreground pixel has more; an empty frame has rounding error
    classes = [samples.variation, (samples.variation + samples.objects)[occupied]]
    everything = np.concatenate(classes)
    total = scatter(everything - everything.mean(axis=0))
    if not occupied.any():
        return np.zeros_like(total), total
    share = len(classes[1]) / len(everything)
    gap = classes[1].mean(axis=0) - classes[0].mean(axis=0)
    between = share * (1 - share) * np.outer(gap, gap)
    return between, total - between
