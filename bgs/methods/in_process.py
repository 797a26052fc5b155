"""Running a method over frames that are already in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bgs.methods.bands import Band, finish, label_block, step_frames
from bgs.methods.base import BatchMethod, Method, OnlineMethod, Output, Save, State, WindowMethod
from bgs.methods.windows import Window, windows
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.picture import Picture, Space, to_tile
from bgs.time import SECOND


@dataclass(frozen=True)
class ArrayClip:
    """A `Clip` over (time, row, column) grey or (time, row, column, 3) RGB frames."""

    frames: Any
    fps: float = 25.0
    reduction = 1.0

    @cached_property
    def seconds(self) -> np.ndarray:
        return np.rint(np.arange(len(self.frames)) * SECOND / self.fps) / SECOND

    @cached_property
    def keyframes(self) -> np.ndarray:
        return np.ones(len(self.frames), bool)

    @property
    def shape(self) -> tuple[int, int]:
        return self.frames.shape[1:3]

    @property
    def space(self) -> Space:
        return "grey" if self.frames.ndim == 3 else "rgb"

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture]:
        return (Picture.from_array(self.frames[frame]) for frame in frames)

    def tile(self, method: Method, frames: range) -> np.ndarray:
        return to_tile(list(self.read(frames)), method.colour_for(self.space))

    def part(self, frames: range) -> ArrayClip:
        return ArrayClip(self.frames[frames.start : frames.stop], self.fps)

    def windows(self, method: Method) -> Iterator[Window]:
        times = np.rint(self.seconds * SECOND).astype(np.int64)
        return windows(method, times, self.keyframes, range(len(times)))


def label_frames(method: Method, clip: ArrayClip, save: Save, model: State | None = None) -> Iterator[Output]:
    """One finished output for each frame."""
    if not isinstance(method, OnlineMethod):
        for window in clip.windows(method):
            yield from label_window(method, clip.part(window.context), window.inside, save)
        return
    frames, rows = range(len(clip.frames)), range(clip.shape[0])
    training = clip.tile(method, frames[: 1 if model else method.training_frames])
    band = Band(method, rows, clip.shape, clip.fps, model)
    band.start(training)
    step = step_frames(clip.shape)
    for first in frames[::step]:
        yield from finish(method, [band.step(clip.tile(method, frames[first : first + step]), save)])


def label_window(method: Method, clip: ArrayClip, frames: range, save: Save) -> Iterator[Output]:
    if isinstance(method, WindowMethod):
        for output in method.label(method.fit(clip, frames), clip, frames, save):
            yield from finish(method, [output])
        return
    assert isinstance(method, BatchMethod)
    matrix = LocalBlocked.from_tile(clip.tile(method, range(len(clip.frames))), method.halo or 0)
    solution = method.solve(matrix)
    yield from finish(method, matrix.map(label_block, method, solution, frames, save))
