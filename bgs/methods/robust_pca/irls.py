"""A background of fixed, low rank, fitted to each window by iteratively reweighted least squares."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.robust_pca.low_rank import LowRankMethod
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.rpca.irls import fitted, irls


class Irls(LowRankMethod):
    """Robust low-rank fit by reweighted least squares, which discounts residuals that touch each other.

    After Guyon, Bouwmans and Zahzah (2012). It assumes that the background has the given rank: 1 follows the
    overall brightness, and spare rank absorbs objects that linger. It needs less memory than `pcp`. The
    spatial term is the mean residual over 3x3 pixels, not the authors' own.
    """

    centre: bool = Field(False, description=LowRankMethod.model_fields["centre"].description)
    rank: int = Field(1, ge=1, le=8, description="dimensions of the background")
    tol: float = Field(0.002, gt=0, lt=1, description="stop when the mean residual changes by this share")
    max_iterations: int = Field(50, ge=1, description="give up after this many")

    def bytes_per_pixel(self, channels: int) -> int:
        return self.window_bytes(channels, 2) + 24 * self.planes(channels) * self.rank**2

    def decompose(self, frames: Blocked) -> tuple[bool, int]:
        frames.map(_prepare, self)
        loadings, iterations, converged = irls(frames, self.rank, self.tol, self.max_iterations)
        frames.map(_finish, self, loadings)
        return converged, iterations


def _prepare(block: Block, method: Irls) -> None:
    shape = method.matrix_shape(block)
    block.work["planes"] = method.matrix_reader(block)(*map(range, shape[2:])).reshape(shape)


def _finish(block: Block, method: Irls, loadings: np.ndarray) -> None:
    planes = block.work["planes"]
    for run, fit in fitted(block, loadings):
        planes[run] = np.rint(fit).reshape(-1, *planes.shape[1:])
    del block.work["planes"], block.work["basis"]
    method.keep_background(block, planes)
