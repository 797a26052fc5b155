"""Running a method over frames that are already in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bgs.methods.bands import Band, Stepped, band_rows, finish, finished, label_block, step_through
from bgs.methods.base import BatchMethod, Method, OnlineMethod, Output, Save, State, WindowMethod
from bgs.methods.windows import windows
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.labels import NOT_ANALYSED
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
        """Each frame's time, at a steady rate."""
        return np.rint(np.arange(len(self.frames)) * SECOND / self.fps) / SECOND

    @cached_property
    def keyframes(self) -> np.ndarray:
        """Every frame can be read alone."""
        return np.ones(len(self.frames), bool)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of a picture."""
        return self.frames.shape[1:3]

    @property
    def space(self) -> Space:
        """The pictures' colour space."""
        return "grey" if self.frames.ndim == 3 else "rgb"

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture]:
        """The pictures at these positions."""
        return (Picture.from_array(self.frames[frame]) for frame in frames)

    def tile(self, method: Method, frames: range) -> np.ndarray:
        """These frames as the tile that the method wants."""
        return to_tile(list(self.read(frames)), method.colour_for(self.space))

    def part(self, frames: range) -> ArrayClip:
        """These frames as a clip of their own."""
        return ArrayClip(self.frames[frames.start : frames.stop], self.fps)


class Part(NamedTuple):
    """Consecutive frames, and the call that yields a finished output for each."""

    frames: range
    function: Callable[..., Iterator[Output]]
    args: tuple[Any, ...]


@dataclass
class ArrayRun:
    """A method on a clip. An online method gets up to `cores` bands, which `mapper` may run in threads."""

    method: Any
    clip: ArrayClip
    save: Save
    model: State | None = None
    cores: int = 1
    mapper: Callable[..., Any] = map

    def parts(self) -> Iterator[Part]:
        """The clip's parts in order. Their calls may be made in any order, or at the same time."""
        label = _LABEL_WINDOW.get(self.method.kind)
        return self._windows(label) if label else self._steps()

    def read(self, frames: range) -> Any:
        """The frames of one step, as an array."""
        return self.clip.part(frames).frames

    def apply(self, action: Callable[..., Any], frames: Any, *args: Any) -> list[Any]:
        """What `action` gives for each band and its rows of these frames."""
        return list(self.mapper(lambda band: feed(band, action, frames, *args), self.bands))

    def _steps(self) -> Iterator[Part]:
        method, clip = self.method, self.clip
        rows = band_rows(method, clip.shape, self.cores)
        self.bands: list[Any] = [Band(method, own, clip.shape, clip.fps, self.model) for own in rows]
        self.apply(Band.start, clip.frames[: 1 if self.model else method.training_frames])
        for frames, bands in step_through(len(clip.frames), clip.shape, self.read, self.apply, self.save):
            yield Part(frames, _finish_step, (method, bands))

    def _windows(self, label: Callable[..., Iterator[Output]]) -> Iterator[Part]:
        times = np.rint(self.clip.seconds * SECOND).astype(np.int64)
        for window in windows(self.method, times, self.clip.keyframes, range(len(times))):
            yield Part(
                window.own, label, (self.method, self.clip.part(window.context), window.inside, self.save)
            )


def label_frames(method: Method, clip: ArrayClip, save: Save, model: State | None = None) -> Iterator[Output]:
    """One finished output for each frame."""
    for part in ArrayRun(method, clip, save, model).parts():
        yield from part.function(*part.args)


def feed(band: Band, action: Callable[..., Any], frames: np.ndarray, *args: Any) -> Any:
    """What `action` gives for a band and its rows of these frames."""
    rows = frames[:, band.rows.start : band.rows.stop]
    return action(band, [Picture.from_array(frame) for frame in rows], *args)


def _finish_step(method: OnlineMethod, bands: list[Stepped]) -> Iterator[Output]:
    return finish(method, [band.output for band in bands if band.output])


def _fit_and_label(method: WindowMethod, clip: ArrayClip, own: range, save: Save) -> Iterator[Output]:
    for output in method.label(method.fit(clip, own), clip, own, save):
        yield (output if output.mask.min() == NOT_ANALYSED else finished(method, output)).at_full_size()


def _solve_and_label(method: BatchMethod, clip: ArrayClip, own: range, save: Save) -> Iterator[Output]:
    matrix = LocalBlocked.from_tile(clip.tile(method, range(len(clip.frames))), method.halo or 0)
    yield from finish(method, matrix.map(label_block, method, method.solve(matrix), own, save))


_LABEL_WINDOW: dict[str, Any] = {"window": _fit_and_label, "batch": _solve_and_label}
