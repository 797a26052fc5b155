"""One frame's way from the decoder's planes to a mask: choose its view, steady it, detect, and report."""

from __future__ import annotations

import numpy as np

from bgs.methods.base import Output, Save, State, Suppressed
from bgs.methods.hindsight import exposure, model, shake
from bgs.methods.hindsight.detection import Detector, Found
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import MOVED_SHARE, Match
from bgs.numerics.picture import Picture, to_tile

NOTABLE_LIGHT = 12  # levels


class Labeller:
    """Labels frames in order of time. It keeps buffers, but nothing that one frame learnt for the next."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        self.grid, self.settings, self.save = grid, settings, save
        self.detectors = {
            n: Detector(scene, grid.black, settings) for n, scene in model.scenes(state).items()
        }
        self.changes = model.changes(state)
        self.pixels = grid.blank()
        self.nothing = np.zeros((1, *grid.source), np.uint8)
        self.nothing.flags.writeable = False

    def __call__(self, picture: Picture, second: float) -> Output:
        frame = Frame(self.grid.load(picture, self.pixels))
        view, match = self._recognise(frame)
        detector = self.detectors[view]
        detector.advance(second)
        if match.shifted:
            frame = Frame(
                shake.steadied(frame.pixels, match.down, match.right, detector.view.pixels, match.light)
            )

        change = next((change for change in self.changes if change.after < second <= change.by), None)
        turning = bool(change and change.moved and match.edges < MOVED_SHARE)
        found = [] if turning else detector.find(frame, match)

        notes = [Suppressed("clock", self.grid.in_source(box)) for box in detector.clocks]
        notes += [Suppressed("lighting", self.grid.in_source(box)) for box, _, relit in found if relit]
        if change and (turning or change.view == view):
            notes.append(Suppressed("camera moved" if change.moved else "lighting"))
        elif match.relit > NOTABLE_LIGHT:
            notes.append(Suppressed("lighting"))
        if match.shifted:
            notes.append(Suppressed("shake"))

        output = Output(self._mask(found, match), suppressed=[(0, note) for note in notes])
        if self.save.score:
            score = shake.shifted(detector.score(frame, match), match.down, match.right)
            output.score = self.grid.full_size(score)[None]
        if self.save.background:
            lit = exposure.apply(match.light, detector.plates[-1].mean)
            planes = np.stack([shake.shifted(plane, match.down, match.right) for plane in lit])
            output.background = to_tile([self.grid.picture(planes)], self.grid.colour)
        return output

    def _recognise(self, frame: Frame) -> tuple[int, Match]:
        matches = [
            (number, detector.view.match(frame, self.grid.black, self.settings))
            for number, detector in self.detectors.items()
        ]
        return max(matches, key=lambda each: each[1].merit)

    def _mask(self, found: list[Found], match: Match) -> np.ndarray:
        patches = [(box, labels) for box, labels, _ in found if labels is not None]
        if not patches:
            return self.nothing
        mask, scale = self.grid.mask(patches), self.grid.scale
        return (shake.shifted(mask, match.down * scale, match.right * scale) if match.shifted else mask)[None]
