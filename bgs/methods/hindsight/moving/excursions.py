"""A camera that is in place in its samples may have turned away, and come back, between two of them."""

from __future__ import annotations

import numpy as np

from bgs.methods.base import Clip, Output, Save, State
from bgs.methods.hindsight import sampling
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.labelling import Labeller, Observed
from bgs.methods.hindsight.moving import mosaics
from bgs.methods.hindsight.moving.following import MovingLabeller
from bgs.methods.hindsight.moving.noticing import IN_PLACE, SWAYED, Home
from bgs.methods.hindsight.settings import Settings
from bgs.numerics.homography import scaling
from bgs.numerics.poses import Landmark
from bgs.numerics.registration import Sketch


class AlertLabeller(Labeller):
    """Labels as for a fixed camera, and looks again between two samples where a frame is out of place."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid, settings, save)
        self._home = Home(self.comparer)
        self._gaps: dict[int, MovingLabeller | None] = {}  # the latest that was looked at

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, wherever the camera points."""
        frame = Frame(pixels)
        view, found = self.comparer.recognise(frame)
        if found.edges < IN_PLACE:
            gap = int(self.state["in_place"].searchsorted(second))
            if self._gaps.get(gap, True) and not self._home.find(frame, view, found).stray <= SWAYED:
                if gap not in self._gaps:
                    self._gaps = {gap: self._examine(clip, gap)}
                if labeller := self._gaps[gap]:
                    return labeller.see(clip, number, pixels, second)
        return self.comparer.compare(frame, view, found, second)

    def _examine(self, clip: Clip, gap: int) -> MovingLabeller | None:
        """A labeller for the frames between two samples that are in place, if the camera moved there."""
        seconds, edges = clip.seconds, np.r_[-np.inf, self.state["in_place"], np.inf]
        first, stop = seconds.searchsorted(edges[gap : gap + 2]).tolist()
        if not self._home.left_in(clip, range(first, stop)):
            return None
        low, high = seconds.searchsorted(self.state["window"]).tolist()
        own = range(max(first, low), max(min(stop, high), first, low) + 1)
        taken = sampling.take(clip, own, self.grid, self.settings.samples)
        labeller = MovingLabeller(
            mosaics.fit(clip, own, taken, self.grid, self.settings), self.grid, self.settings, self.save
        )

        # View 0 is the plane of the frames that are in place, and no other gap has this one's numbers.
        layout, scene = labeller.layout, next(iter(self.comparer.detectors.values())).view.pixels
        home = labeller.placer.search(
            labeller.sketch(labeller.lens.straightened(scene)), first, len(layout.view)
        )
        joined = layout.view == (layout.view[home.mosaic] if home else -1)
        if home:
            layout.to_view[joined] = (
                np.linalg.inv(layout.to_view[home.mosaic] @ home.matrix) @ layout.to_view[joined]
            )
        layout.view[:] = np.where(joined, 0, layout.view + 1 + gap * mosaics.MOST_MOSAICS)
        usual = Sketch(scene[0])
        labeller.beside = [Landmark(0, scaling(usual.factor * self.grid.scale), Landmark.encoded(usual))]
        return labeller
