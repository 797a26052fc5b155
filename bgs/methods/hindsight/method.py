"""The method as the engine sees it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgs.methods.base import Clip, Output, Save, State, WindowMethod
from bgs.methods.hindsight import sampling, views
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.labelling import Labeller
from bgs.methods.hindsight.model import fit
from bgs.methods.hindsight.settings import Settings
from bgs.numerics.labels import NOT_ANALYSED

LONGEST_WINDOW_S = 120
MEMORY_S = 6 * 3600


class Hindsight(Settings, WindowMethod):
    """Learns the empty scene from the footage before and after each frame.

    It assumes a fixed camera, and that each part of the scene is uncovered for a tenth of the time. A quiet
    frame costs a test of cell means; a small trained network labels the pixels around cells that changed.
    It fails on pans and zooms. Pictures of more than half a megapixel are analysed at half size.
    """

    revision = 2

    @property
    def window_s(self) -> float:
        return min(self.hold_s, LONGEST_WINDOW_S)

    @property
    def context_s(self) -> float:
        # A little more than the hold, to see the place empty before an object stopped there.
        return 1.3 * self.hold_s

    @property
    def memory_s(self) -> float:
        return MEMORY_S

    @property
    def halo(self) -> None:
        return None

    def bytes_per_pixel(self, channels: int) -> int:
        return 2 * self.samples + 30

    def fit(self, clip: Clip, window: range) -> State:
        grid = self._grid(clip)
        samples = sampling.take(clip, window, grid, self.samples)
        if not samples.frames:
            return {}
        span = float(clip.seconds[window[0]]), float(clip.seconds[window[-1]])
        return fit(samples, views.sort(samples, grid.black, self), span, grid, self)

    def label(self, model: State, clip: Clip, frames: range, save: Save) -> Iterator[Output]:
        grid = self._grid(clip)
        outputs = Labeller(model, grid, self, save).outputs(clip, frames) if model else _none(clip, frames)
        return (output or _not_analysed(grid, save) for output in outputs)

    def _grid(self, clip: Clip) -> Grid:
        return Grid(clip.shape, clip.space, self.colour_for(clip.space))


def _none(clip: Clip, frames: range) -> Iterator[None]:
    """None for each frame. They are still read, since the clip then knows what is wrong with each."""
    return (None for _ in clip.read(frames))


def _not_analysed(grid: Grid, save: Save) -> Output:
    channels = 1 if grid.colour == "grey" else 3
    return Output(
        np.full((1, *grid.source), NOT_ANALYSED, np.uint8),
        np.zeros((1, *grid.source), np.float32) if save.score else None,
        np.zeros((1, channels, *grid.source), np.uint8) if save.background else None,
    )
