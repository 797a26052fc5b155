"""The method as the engine sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bgs.methods.base import Clip, Output, Save, State, WindowMethod
from bgs.methods.hindsight import sampling, skimming, views
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.labelling import Comparer, Labeller, not_analysed
from bgs.methods.hindsight.model import fit
from bgs.methods.hindsight.moving.excursions import AlertLabeller
from bgs.methods.hindsight.moving.noticing import Home
from bgs.methods.hindsight.settings import Settings

LONGEST_WINDOW_S = 120
MEMORY_S = 6 * 3600


class Hindsight(Settings, WindowMethod):
    """Learns the empty scene from the footage before and after each frame.

    It assumes that each part of the scene is uncovered for a tenth of the time. A quiet frame costs a test
    of cell means; a small trained network labels the pixels around cells that changed. It follows a camera
    that turns and zooms, but not one that travels. Pictures of more than half a megapixel are analysed
    at half size.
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
        found = views.sort(samples, grid.black, self)
        span = float(clip.seconds[window[0]]), float(clip.seconds[window[-1]])
        state = fit(samples, found, span, grid, self)
        if self.follow and Home(Comparer(state, grid, self, Save())).moves_in(clip, samples, found):
            from bgs.methods.hindsight.moving import mosaics  # fixed cameras need none of it

            return mosaics.fit(clip, window, samples, grid, self)
        return state | {"in_place": samples.seconds[found.known], "window": np.array(span)}

    def label(self, model: State, clip: Clip, frames: range, save: Save) -> Iterator[Output]:
        grid = self._grid(clip)
        if not model:  # the frames are still read, since the clip then knows what is wrong with each
            return (not_analysed(grid, save) for _ in clip.read(frames))
        if "in_place" in model:
            return (AlertLabeller if self.follow else Labeller)(model, grid, self, save).outputs(clip, frames)
        from bgs.methods.hindsight.moving.following import MovingLabeller

        return MovingLabeller(model, grid, self, save).outputs(clip, frames)

    def skim(self, model: State, clip: Clip, frames: Sequence[int]) -> Iterator[np.ndarray]:
        return skimming.masks(model, self._grid(clip), self, clip, frames)

    def _grid(self, clip: Clip) -> Grid:
        return Grid(clip.shape, clip.space, self.colour_for(clip.space))
