"""Finding the objects in a steadied frame: a test of cells, and then the network where they changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import log
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight import causes, clock, features, network, silhouettes, surfaces
from bgs.methods.hindsight.causes import Note
from bgs.methods.hindsight.evidence import STEPS, deviations
from bgs.methods.hindsight.features import Changes, Inputs, Reference, distance
from bgs.methods.hindsight.filters import close, dilate, erode
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, DIFFERENT, Box, outlines
from bgs.methods.hindsight.model import Scene
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.stopped import Held
from bgs.methods.hindsight.views import Match, View
from bgs.numerics import regions
from bgs.numerics.causes import CLOCK, LIGHTING, RESTLESS, SCREEN, VACATED
from bgs.numerics.jit import kernel
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.picture import enlarged

CHANGED_CELL = 0.85  # times the threshold
SURE_CELL = 1.6
SURE_STILL_CELL = 2.0  # where nothing moves, since a codec's blotches stay until the next keyframe
USUAL_SCORE = 0.8  # deviations: a frame whose median cell is above this is noisier than the samples were
UNCOVERED = 0.8  # the share of the picture that must agree for its median cell to be background
SAME_MOMENT_S = 1.0  # a sample this near to a frame says nothing about other times
BROAD = 2  # the least radius, in cells, of a restless area
WIDEST_DEVIATION = 10  # levels: where a cell's deviation is more, an object needs great contrast to be seen
MISS_COST = 2  # of a pixel of an object, against that of a false one
BIAS = 4  # log-odds, for each factor of e on the threshold


class Found(NamedTuple):
    """What a frame's changes turned out to be."""

    labels: np.ndarray | None  # of its working pixels, unless nothing was looked at
    faint: list[Box]  # of pixels
    dismissed: list[Note]


class Detector:
    """Compares frames with one scene, in order of time."""

    def __init__(self, scene: Scene, black: int, settings: Settings) -> None:
        self.scene, self.black, self.settings = scene, black, settings
        self.view = View(scene.mean, scene.probes, scene.levels, scene.landmarks, scene.cell_landmarks)
        self.clocks = [Box(*box) for box in scene.clocks.tolist()]
        self.ticking = clock.ticking(scene.traits[..., features.JUMPS])
        restless = erode(
            (scene.cell_variance[0] > (WIDEST_DEVIATION * scene.unit) ** 2).view(np.uint8), BROAD
        )
        self.obstructions = [
            *(Note(CLOCK, box) for box in self.clocks),
            *(Note(SCREEN, Box(*box)) for box in scene.screens.tolist()),
            *(Note(RESTLESS, Box(*cv2.boundingRect(each))) for each in outlines(dilate(restless, BROAD))),
        ]
        self.threshold = settings.threshold * STEPS
        self.bias = log(MISS_COST) + BIAS * log(
            Settings.model_fields["threshold"].default / settings.threshold
        )
        self.due_times = np.unique(scene.due).tolist()
        self.objects_due = 0
        self.held: Held | None = None
        self.reference = Reference.of(scene.mean)
        self.unit, self.seconds = float(scene.unit), scene.seconds.tolist()
        self.sampled = (np.arange(scene.history.shape[-1]) < len(self.seconds)).astype(np.float32)

    def test(self, frame: Frame, match: Match, second: float) -> tuple[Changes | None, list[Note]]:
        """Its changes, unless no cell is surely changed, and notes on what no mask would show."""
        self._advance(second)
        score, nearest, peak = deviations(
            frame.cells, self.reference.cells, self.scene.cell_variance, match.light
        )
        vacated = self.held.vacated(nearest, score, self._limit(SURE_CELL, 1)) if self.held else ()
        notes = self.obstructions + [Note(VACATED, box) for box in vacated]
        noise = _noise(score) if peak > self._limit(SURE_CELL, 1) and match.flat > UNCOVERED else 1.0
        if peak <= self._limit(SURE_CELL, noise):
            return None, notes
        return Changes(frame.pixels, match.light, score, noise, self.reference, nearest), notes

    def without(self, held: Held, cells: np.ndarray, frame: Frame, match: Match, noise: float) -> Changes:
        """A frame's changes, if the `held` objects are no background at these flat indices."""
        (score, nearest, _), (from_empty, _, _) = (
            deviations(frame.cells, means, self.scene.cell_variance, match.light)
            for means in (held.reference.cells, held.reference.cells[:1])
        )
        score.flat[cells], nearest.flat[cells] = from_empty.flat[cells], 0
        return Changes(frame.pixels, match.light, score, noise, held.reference, nearest)

    def find(self, changes: Changes, match: Match, second: float, looks: Sequence[np.ndarray]) -> Found:
        """`looks` are the cells of the frame and of any ahead of it, in the scene's light."""
        allowed = clock.allowed(self.clocks, looks, self.ticking, match) if self.clocks else None
        inputs = self.inputs(changes, second, looks, allowed)
        if not inputs:
            return Found(None, [], [])
        output = network.evaluate(inputs.values, inputs.layout)
        labels, faint, dismissed = silhouettes.trace(inputs, output, self.bias, allowed)
        changed = np.flatnonzero(changes.score > self._limit(SURE_CELL, changes.noise))
        surfaces.complete(labels, looks[0], self.reference.cells[0], changed)
        if not self.settings.shadows:
            np.minimum(labels, FOREGROUND, out=labels)
        if not cv2.hasNonZero(dismissed):
            return Found(labels, faint, [])
        dismissed *= changes.score > self._limit(CHANGED_CELL, changes.noise)
        if not self.settings.lamps:
            relit = dismissed == causes.CAUSES.index(LIGHTING)
            labels[enlarged(relit.view(np.uint8), CELL) > 0], dismissed[relit] = FOREGROUND, 0
        return Found(labels, faint, causes.notes(dismissed))

    def inputs(
        self, changes: Changes, second: float, looks: Sequence[np.ndarray], allowed: np.ndarray | None = None
    ) -> Inputs | None:
        """What the network needs; None if no `allowed` cell is surely changed."""
        scene, noise = self.scene, changes.noise
        changed, sure = (changes.score > self._limit(by, noise) for by in (CHANGED_CELL, SURE_CELL))
        if len(looks) > 1:
            doubtful = np.flatnonzero(sure & (changes.score <= self._limit(SURE_STILL_CELL, noise)))
            _dismiss_still(doubtful, looks[0].ravel(), looks[-1].ravel(), DIFFERENT / 2 * self.unit, sure)
        active, sure = dilate(changed.view(np.uint8), 1), sure.view(np.uint8)
        if allowed is not None:
            sure &= allowed
        if not (specks := len(regions.foreground(sure).table)):
            return None
        groups = regions.foreground(active)
        regions.fill(groups, regions.totals(groups, sure) == 0, active, 0)
        inputs = features.describe(close(active, 2), changes, scene.variance, self.black, self.unit)
        counted = self.sampled.copy()
        first = bisect_left(self.seconds, second - SAME_MOMENT_S)
        counted[first : bisect_right(self.seconds, second + SAME_MOMENT_S)] = 0
        features.add_behaviour(
            inputs, changes, looks, scene.history, counted, scene.traits, self.unit, specks
        )
        return inputs

    def score(self, frame: Frame, match: Match) -> np.ndarray:
        """Deviations from the background at each pixel, averaged over 3x3."""
        score = deviations(frame.pixels, self.reference.pixels, self.scene.variance, match.light)[0]
        return cv2.boxFilter(score, cv2.CV_32F, (3, 3)) / np.float32(STEPS)

    def _limit(self, factor: float, noise: float) -> int:
        """The score that a cell must exceed. Scores stop at 255, which is above any limit."""
        return min(254, int(factor * self.threshold * noise))

    def _advance(self, second: float) -> None:
        """Add the objects that have stood long enough, as a second background."""
        due = bisect_right(self.due_times, second)
        if due > self.objects_due:
            scene, self.objects_due = self.scene, due
            held = np.where(enlarged((scene.due <= second).view(np.uint8), CELL), scene.standing, scene.mean)
            self.reference = Reference.of(scene.mean, held)
            self.held = Held(self.reference)


@kernel
def _dismiss_still(
    doubtful: np.ndarray, look: np.ndarray, later: np.ndarray, moved: float, sure: np.ndarray
) -> None:
    """Clear `sure` at those of these cells in and beside which nothing moves."""
    height, width = sure.shape
    for at in doubtful:
        y, x, moving = at // width, at % width, False
        for row in range(max(0, y - 1), min(height, y + 2)):
            for beside in range(row * width + max(0, x - 1), row * width + min(width, x + 2)):
                moving = moving or distance(look, beside, later, beside, sure.size) > moved
        sure[y, x] = moving


def _noise(score: np.ndarray) -> float:
    usual = USUAL_SCORE * STEPS
    if 2 * np.count_nonzero(score > int(usual)) < score.size:
        return 1.0
    counts = cv2.calcHist([score], [0], None, [256], [0, 256]).cumsum()
    return max(1.0, int(np.searchsorted(counts, score.size / 2)) / usual)
