"""Incremental rank-(R1, R2, R3) tensor subspaces of small patches."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import Field

from bgs.methods.base import Output, Place, Save, State
from bgs.methods.subspace.irt_kernel import AREA, LANES, SIDE, Settings, step_patches
from bgs.methods.subspace.projection import ReconstructionMethod
from bgs.methods.subspace.self_labels import temporal_median


class Irt(ReconstructionMethod):
    """Incremental tensor subspaces: each 5x5 patch learns how its rows, its columns and all of it vary.

    Li, Hu, Zhang and Zhang 2008. It is local, so it follows local lighting and some shaking, at about 190
    bytes for each pixel and channel. Patches do not overlap, and bases follow running covariances by
    orthogonal iteration. An unlimited subspace also explains any smooth object, so we limit each coefficient
    to `reach` deviations, and we score pixels instead of patches.
    """

    unit: Literal["pixel", "patch"] = Field("pixel", description="score each pixel, or each patch as a whole")
    threshold: float = Field(12, gt=0, le=255, description="unexplained grey levels that are foreground")
    column_rank: int = Field(3, ge=1, le=SIDE, description="vectors that span a patch's columns")
    row_rank: int = Field(3, ge=1, le=SIDE, description="vectors that span a patch's rows")
    rank: int = Field(10, ge=1, le=AREA, description="vectors that span whole patches")
    reach: float = Field(3, ge=0, le=1000, description="deviations that a vector can explain; 0 is no limit")
    rate: float = Field(0.02, gt=0, lt=1, description="weight of each new frame")
    absorb: float = Field(0.05, ge=0, le=1, description="share of `rate` at which the mean learns foreground")
    refresh: int = Field(10, ge=1, description="frames between updates of the bases")

    @property
    def halo(self) -> int | None:
        return 0  # bands are cut between patches

    def bytes_per_pixel(self, channels: int) -> int:
        return 4 * channels * (AREA + self.rank + self.column_rank * self.row_rank + 4)

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        mean = to_patches(temporal_median(training)[None])[0].astype(np.float32)
        groups, vectors = len(mean), self.rank + self.column_rank * self.row_rank
        waves = _cosines()
        order = np.argsort(np.add.outer(np.arange(SIDE), np.arange(SIDE)), axis=None, kind="stable")
        basis = np.concatenate(
            [
                np.kron(waves, waves)[order[: self.rank]],
                np.kron(waves[: self.column_rank], waves[: self.row_rank]),
            ]
        )

        def for_each_patch(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values[..., None], (groups, *values.shape, LANES)).astype(np.float32, "C")

        state = {
            "mean": mean,
            "covariance": for_each_patch(np.zeros((AREA, AREA))),  # only the lower triangle is kept up
            "columns": for_each_patch(waves[: self.column_rank]),  # U1
            "rows": for_each_patch(waves[: self.row_rank]),  # U2
            "basis": for_each_patch(basis),  # U3, then the products of U1 and U2
            "limits": for_each_patch(np.zeros(vectors) if self.reach else np.full(vectors, 1e6)),
        }
        for first in range(0, len(training), self.refresh):
            self.step(state, training[first : first + self.refresh], place._replace(frame=first), Save())
        return state

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        patches = to_patches(tile)
        mask = np.empty_like(patches)
        score = np.empty(patches.shape if save.score else (0, 0, 0, 0), np.float32)
        background = np.empty(patches.shape if save.background else (0, 0, 0, 0), np.uint8)
        threshold, reach, rate, absorb = np.array(
            [self.threshold, self.reach, self.rate, self.absorb], np.float32
        )
        settings = Settings(threshold, reach, rate, absorb, self.rank, self.refresh, self.unit == "patch")
        model = (state[name] for name in ("mean", "covariance", "columns", "rows", "basis", "limits"))
        step_patches(patches, place.frame, settings, *model, mask, score, background)
        return Output(
            from_patches(mask, tile.shape).max(axis=1),
            from_patches(score, tile.shape).max(axis=1) if save.score else None,
            from_patches(background, tile.shape) if save.background else None,
        )


def to_patches(tile: np.ndarray) -> np.ndarray:
    """A tile as (time, group, pixel of a patch, lane), where the lanes of a group are LANES patches.

    Channels are patches of their own. The frame's edges repeat to fill the last patches.
    """
    frames, _, height, width = tile.shape
    padded = np.pad(tile, ((0, 0), (0, 0), (0, -height % SIDE), (0, -width % SIDE)), mode="edge")
    grid = padded.reshape(frames, -1, SIDE, padded.shape[-1] // SIDE, SIDE)
    planes = grid.transpose(0, 2, 4, 1, 3).reshape(frames, AREA, -1)
    planes = np.pad(planes, ((0, 0), (0, 0), (0, -planes.shape[-1] % LANES)))
    return np.ascontiguousarray(planes.reshape(frames, AREA, -1, LANES).transpose(0, 2, 1, 3))


def from_patches(patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The tile of this shape that `to_patches` was given."""
    frames, channels, height, width = shape
    down, across = -(-height // SIDE), -(-width // SIDE)
    planes = patches.transpose(0, 2, 1, 3).reshape(frames, AREA, -1)[..., : channels * down * across]
    grid = planes.reshape(frames, SIDE, SIDE, channels * down, across).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(grid.reshape(frames, channels, down * SIDE, -1)[..., :height, :width])


def _cosines() -> np.ndarray:
    """An orthonormal start for the bases, smoothest first."""
    waves = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)
