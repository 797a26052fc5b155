"""Running a method over frames that are already in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bgs.methods.base import BatchMethod, Method, OnlineMethod, Output, Place, Save, State, WindowMethod
from bgs.methods.outputs import finish, model_rows, without_halo
from bgs.methods.windows import SECOND, windows
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.picture import Picture, Space, to_tile

STEP_PIXELS = 1 << 25


@dataclass(frozen=True)
class ArrayClip:
    """A `Clip` over (time, row, column) grey or (time, row, column, 3) RGB frames."""

    frames: Any
    fps: float = 25.0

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


def step_frames(shape: tuple[int, int]) -> int:
    """Frames in an online method's tile: enough to repay loading its state, few enough to stay small."""
    return int(np.clip(STEP_PIXELS // (shape[0] * shape[1]), 4, 256))


def label_frames(method: Method, clip: ArrayClip, save: Save, model: State | None = None) -> Iterator[Output]:
    """One finished output for each frame."""
    if isinstance(method, OnlineMethod):
        steps = _online(method, clip, save, model)
    else:
        steps = _windowed(method, clip, save)
    for bands in steps:
        for frame in range(len(bands[0].mask)):
            yield finish(method, bands, frame)


def _tile(method: Method, clip: ArrayClip, frames: range) -> np.ndarray:
    return to_tile(list(clip.read(frames)), method.colour_for(clip.space))


def _online(method: OnlineMethod, clip: ArrayClip, save: Save, model: State | None) -> Iterator[list[Output]]:
    frames, rows = range(len(clip.frames)), range(clip.shape[0])
    place = Place(0, rows, len(rows), clip.fps)
    training = _tile(method, clip, frames[: 1 if model else method.training_frames])
    state = method.start(training, place, model and model_rows(model, clip.shape, rows))
    step = step_frames(clip.shape)
    for first in frames[::step]:
        tile = _tile(method, clip, frames[first : first + step])
        yield [method.step(state, tile, place._replace(frame=first), save)]


def _windowed(method: Method, clip: ArrayClip, save: Save) -> Iterator[list[Output]]:
    times = np.rint(clip.seconds * SECOND).astype(np.int64)
    for own, context in windows(method, times, clip.keyframes, range(len(times))):
        inside = range(own.start - context.start, own.stop - context.start)
        if isinstance(method, WindowMethod):
            nearby = ArrayClip(clip.frames[context.start : context.stop], clip.fps)
            yield from ([output] for output in method.label(method.fit(nearby, inside), nearby, inside, save))
        else:
            assert isinstance(method, BatchMethod)
            matrix = LocalBlocked.from_tile(_tile(method, clip, context), method.halo or 0)
            solution = method.solve(matrix)
            yield [
                without_halo(method.label(b, solution, inside, save), b.rows, b.own) for b in matrix.blocks
            ]
