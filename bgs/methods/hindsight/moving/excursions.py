"""A camera that is in place in its samples may have turned away, and come back, between two of them."""

from __future__ import annotations

import numpy as np

from bgs.methods.base import Clip, Output, Save, State
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.labelling import Labeller, Observed
from bgs.methods.hindsight.moving.noticing import Home
from bgs.methods.hindsight.settings import Settings

VIEWS_A_GAP = 100  # more than one can have


class AlertLabeller(Labeller):
    """Labels as for a fixed camera, and looks again between two samples where a frame is out of place."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid, settings, save)
        self._home = Home(self.comparer)
        self._gaps: dict[int, Labeller | None] = {}  # the latest that was looked at

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, wherever the camera points."""
        frame = Frame(pixels)
        view, found = self.comparer.recognise(frame)
        if self._home.lost(view, found):
            gap = int(self.state["in_place"].searchsorted(second))
            if self._gaps.get(gap, True) and not self._home.only_covered(frame, view, found):
                if gap not in self._gaps:
                    self._gaps = {gap: self._examine(clip, gap)}
                if labeller := self._gaps[gap]:
                    return labeller.see(clip, number, pixels, second)
        return self.comparer.compare(frame, view, found, second)

    def _examine(self, clip: Clip, gap: int) -> Labeller | None:
        """A labeller for the frames between two samples that are in place, if the camera moved there."""
        seconds, edges = clip.seconds, np.r_[-np.inf, self.state["in_place"], np.inf]
        first, stop = seconds.searchsorted(edges[gap : gap + 2]).tolist()
        if not self._home.left_in(clip, range(first, min(stop + 1, len(seconds)))):
            return None
        from bgs.methods.hindsight.moving import following  # fixed cameras need none of it

        low, high = seconds.searchsorted(self.state["window"]).tolist()
        own = range(max(first, low), max(min(stop, high), first, low) + 1)
        scene = next(iter(self.comparer.detectors.values())).view.pixels
        return following.between(clip, own, 1 + gap * VIEWS_A_GAP, scene, self)
