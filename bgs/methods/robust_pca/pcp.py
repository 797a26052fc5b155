"""Principal component pursuit on windows of frames, with S sparse in pixels, patches or whole frames."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from bgs.methods.robust_pca.low_rank import LowRankMethod
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.devices import CPU, cast, device_name, on_host
from bgs.numerics.rpca import Solver, SolverName, Svd, decompose, find_solver
from bgs.numerics.rpca.ialm import ialm
from bgs.numerics.rpca.lbd import lbd
from bgs.numerics.rpca.panels import PATCH, Panel, cut_tile, device_bytes, drain
from bgs.numerics.rpca.problem import Problem, Split


class Pursuit(LowRankMethod):
    """Principal component pursuit, by a solver that the subclass chooses."""

    weight: float = Field(
        0.4, gt=0, le=100, description="cost of S, in 1/sqrt(pixels); more moves more into the background"
    )
    svd: Svd = Field("full", description="full, or partial: only as many singular values as the rank needs")
    tol: float = Field(0.01, ge=1e-5, lt=1, description="stop when |D - L - S| is this share of |D|")
    max_iterations: int = Field(0, ge=0, description="give up after this many; 0 is the solver's own limit")
    # Left out of the stored settings, so that a job may go on with another device.
    device: Annotated[str, BeforeValidator(device_name)] = Field(
        CPU, exclude=True, description="where the solver runs: cpu, cuda, cuda:NUMBER or torch-cpu"
    )

    @abstractmethod
    def algorithm(self) -> Solver:
        """The solver."""

    @model_validator(mode="after")
    def _check_algorithm(self) -> Self:
        self.algorithm()
        return self

    def bytes_per_pixel(self, channels: int) -> int:
        # Gathering L holds it twice as int16, which is as much as one array.
        return self.window_bytes(channels, 4 * max(1, self.algorithm().arrays))

    def device_bytes(self, entries: int, channels: int) -> int:
        """The device's memory for so many pixels of all frames: D as int16, and the solver's arrays."""
        return device_bytes(entries * self.planes(channels), 2 + 4 * self.algorithm().arrays)

    def decompose(self, frames: Blocked) -> tuple[bool, int]:
        frames.map(_cut, self)
        problem = Problem(frames, np.dtype(np.float32), tol=self.tol, partial=self.svd == "partial")
        problem.weight *= self.weight
        progress, split = decompose(problem, self.algorithm(), self.max_iterations)
        frames.map(_finish, self, split)
        return progress.converged, progress.iteration


class Pcp(Pursuit):
    """Robust PCA: splits each window into a low-rank background and a sparse foreground.

    Principal component pursuit (Candes, Li, Ma and Wright 2011) assumes that the background, with its changes
    of light and its small shakes, spans few dimensions. It needs no empty frame. It holds the whole window in
    memory, and whatever stays still for much of a window becomes background. Unlike the paper, it decomposes
    brightness less a calm median image, with a lower weight; `centre=false weight=1` gives the paper's form.
    """

    solver: SolverName = Field("ialm", description="it, dual, apg, ealm, ialm, ladmap or lsadm")

    def algorithm(self) -> Solver:
        return find_solver(self.solver, self.svd)


class BlockPcp(Pursuit):
    """Robust PCA whose foreground comes in blocks: 4x4 patches, or whole frames (RPCA-LBD).

    `form=spatial` is `pcp` with each patch of S shrunk as a whole, and shares its assumptions, its costs and
    its departures. `form=lbd` (Tang and Nehorai 2011; Guyon, Bouwmans and Zahzah 2012) takes a frame as the
    block, so it cannot tell a frame's objects from its background: the paper's `kappa` leaves them in L, and
    ours keeps L close to the centre image. It ignores `weight` and `svd`.
    """

    form: Literal["spatial", "lbd"] = Field("spatial", description="spatial (4x4 patches) or lbd (frames)")
    kappa: float = Field(0.2, gt=0, le=100, description="lbd: cost of the frames' norms; the paper has 1.1")
    share: float = Field(0.61, gt=0, le=1, description="lbd: the share of that cost that falls on S")

    def algorithm(self) -> Solver:
        if self.form == "lbd":
            return Solver(partial(lbd, kappa=self.kappa, share=self.share, unit=255), arrays=0)
        return Solver(partial(ialm, patches=True), arrays=1, patch=PATCH)


def _cut(block: Block, method: Pursuit) -> None:
    shape, read = method.matrix_shape(block), method.matrix_reader(block)
    cut_tile(block, shape, read, method.algorithm().patch, method.device)


def _finish(block: Block, method: Pursuit, split: Split) -> None:
    def levels(panel: Panel) -> np.ndarray:
        return on_host(cast(split(panel)[0].round(), np.int16)).reshape(panel.shape)

    # The solver's arrays go before a block's worth is allocated.
    parts = [(panel.index, part) for panel, part in drain(block, levels)]
    low_rank = np.empty(method.matrix_shape(block), np.int16)
    while parts:
        index, part = parts.pop()
        low_rank[index] = part
    method.keep_background(block, low_rank)
