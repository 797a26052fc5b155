"""Principal component pursuit on windows of frames."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.low_rank import LowRankMethod
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.rpca import SolverName, Svd, decompose, find_solver
from bgs.numerics.rpca.panels import cut_tile
from bgs.numerics.rpca.problem import Problem, Split


class Pcp(LowRankMethod):
    """Robust PCA: splits a window of frames into a low-rank background and a sparse foreground."""

    solver: SolverName = Field("ialm", description="it, dual, apg, ealm, ialm, ladmap or lsadm")
    svd: Svd = Field("full", description="full or partial")
    tol: float = Field(1e-2, ge=1e-6, lt=1, description="relative residual at which to stop")

    def bytes_per_pixel(self, channels: int) -> int:
        return int(self.window * channels * (3 + 4 * find_solver(self.solver, self.svd).arrays))

    def solve(self, frames: Blocked) -> State:
        frames.map(_cut)
        problem = Problem(frames, np.dtype(np.float32), tol=self.tol, partial=self.svd == "partial")
        progress, split = decompose(problem, find_solver(self.solver, self.svd))
        frames.map(_keep_background, split)
        return {"converged": np.array(progress.converged), "iterations": np.array(progress.iteration)}


def _cut(block: Block) -> None:
    cut_tile(block, block.data)


def _keep_background(block: Block, split: Split) -> None:
    block.work["background"] = background = np.empty_like(block.data)
    for panel in block.work.pop("panels"):
        background[panel.index] = np.rint(split(panel)[0].clip(0, 255)).reshape(panel.shape)
