"""Finding the objects in a steadied frame: a test of cells, and then the network where they changed."""

from __future__ import annotations

from bisect import bisect_right
from math import log
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight import causes, clock, features, network, silhouettes
from bgs.methods.hindsight.causes import Note
from bgs.methods.hindsight.evidence import STEPS, deviations
from bgs.methods.hindsight.features import Inputs, Reference
from bgs.methods.hindsight.filters import dilate, erode
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, DIFFERENT, Box, colour_distance, enlarged, outlines
from bgs.methods.hindsight.model import Scene
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.stats import BackgroundStats
from bgs.methods.hindsight.views import Match, View
from bgs.numerics import regions
from bgs.numerics.causes import CLOCK, LIGHTING, RESTLESS, SCREEN
from bgs.numerics.labels import FOREGROUND

CHANGED_CELL = 0.85  # times the threshold
SURE_CELL = 1.6
SURE_STILL_CELL = (
    2.0  # more is asked where nothing moves, since a codec's blotches stay until the next keyframe
)
USUAL_SCORE = 0.8  # deviations: a frame whose median cell is above this is noisier than the samples were
UNCOVERED = 0.8  # the share of the picture that must agree for its median cell to be background
SAME_MOMENT_S = 1.0  # a sample this near to a frame says nothing about other times
BROAD = 2  # the least radius, in cells, of a restless area
WIDEST_DEVIATION = 10  # levels: where a cell's deviation is more, an object needs great contrast to be seen
# A stark speck looks like a snowflake, but alone in a frame it is more likely a light or a bird.
LONE_CELLS, STARK_CELL, LONE_ODDS = 25, 4, 2
MISS_COST = 2  # of a pixel of an object, against that of a false one
BIAS = 4  # log-odds, for each factor of e on the threshold


class Changes(NamedTuple):
    """What the test of cells found in a frame that is not quiet."""

    pixels: np.ndarray
    match: Match
    second: float
    score: np.ndarray  # each cell's, in STEPS
    noise: float  # how many times noisier than the samples the frame is, as a keyframe may be
    reference: Reference
    nearest: np.ndarray  # for each cell, the background of `reference` that it is nearer to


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
        self.reference = Reference.of(scene.mean)
        self.first = np.zeros(scene.due.shape, np.uint8)

    def changes(self, frame: Frame, match: Match, second: float) -> Changes | None:
        """None if no cell is surely changed."""
        self._advance(second)
        score, *others = (
            deviations(frame.cells, BackgroundStats(mean, self.scene.cell_variance), match.light)
            for mean in self.reference.cells
        )
        nearest = self.first
        for other in others:
            nearest, score = (other < score).view(np.uint8), np.minimum(score, other)
        peak = score.max()
        if peak <= SURE_CELL * self.threshold:
            return None
        noise = _noise(score) if match.flat > UNCOVERED else 1.0
        if peak <= min(254, SURE_CELL * self.threshold * noise):
            return None
        return Changes(frame.pixels, match, second, score, noise, self.reference, nearest)

    def find(self, changes: Changes, looks: np.ndarray) -> Found:
        """`looks` are the cells of the frame and of any ahead of it, in the scene's light."""
        allowed = clock.allowed(self.clocks, looks, self.ticking, changes.match) if self.clocks else None
        inputs = self.inputs(changes, looks, allowed)
        if not inputs:
            return Found(None, [], [])
        output = network.evaluate(inputs.features, inputs.levels)
        lone = len(inputs.places) <= LONE_CELLS and changes.score.max() > STARK_CELL * self.threshold
        labels, faint, dismissed = silhouettes.trace(inputs, output, self.bias + lone * LONE_ODDS, allowed)
        dismissed *= _above(changes.score, CHANGED_CELL * self.threshold * changes.noise)
        if not self.settings.lamps:
            relit = dismissed == causes.CAUSES.index(LIGHTING)
            labels[enlarged(relit.view(np.uint8), CELL) > 0], dismissed[relit] = FOREGROUND, 0
        if not self.settings.shadows:
            np.minimum(labels, FOREGROUND, out=labels)
        return Found(labels, faint, causes.notes(dismissed))

    def inputs(self, changes: Changes, looks: np.ndarray, allowed: np.ndarray | None = None) -> Inputs | None:
        """What the network needs; None if no `allowed` cell is surely changed."""
        scene, (pixels, match, second, score, noise, reference, nearest) = self.scene, changes
        changed, sure = (_above(score, by * self.threshold * noise) for by in (CHANGED_CELL, SURE_CELL))
        if len(looks) > 1:
            moving = (colour_distance(looks[0], looks[-1]) > DIFFERENT / 2 * scene.unit).view(np.uint8)
            sure &= dilate(moving, 1) | _above(score, SURE_STILL_CELL * self.threshold * noise)
        if allowed is not None:
            sure &= allowed
        if not (specks := len(regions.foreground(sure).table)):
            return None
        active, unit = features.active_cells(changed, sure), float(scene.unit)
        inputs = features.describe(
            active, pixels, reference, nearest, scene.variance, match.light, self.black, unit, noise
        )
        counted = np.zeros(scene.history.shape[-1], np.float32)
        counted[: len(scene.seconds)] = abs(scene.seconds - second) > SAME_MOMENT_S
        flat = (array.reshape(len(array), 3, -1) for array in (looks, reference.cells))
        features.behaviour(
            inputs.places, *flat, nearest.ravel(), score.ravel(), scene.history, counted,
            scene.traits.reshape(-1, features.TRAITS), unit, noise, specks, inputs.features,
        )  # fmt: skip
        return inputs

    def score(self, frame: Frame, match: Match) -> np.ndarray:
        """Deviations from the background at each pixel, averaged over 3x3."""
        scores = [
            deviations(frame.pixels, BackgroundStats(mean[:3], self.scene.variance), match.light)
            for mean in self.reference.pixels
        ]
        return cv2.boxFilter(np.minimum.reduce(scores), cv2.CV_32F, (3, 3)) / np.float32(STEPS)

    def _advance(self, second: float) -> None:
        """Add the objects that have stood long enough, as a second background."""
        due = bisect_right(self.due_times, second)
        if due > self.objects_due:
            scene, self.objects_due = self.scene, due
            held = np.where(enlarged((scene.due <= second).view(np.uint8), CELL), scene.standing, scene.mean)
            self.reference = Reference.of(scene.mean, held)


def _above(score: np.ndarray, limit: float) -> np.ndarray:
    """1 above the limit. Scores stop at 255, which is above any limit."""
    return (score > min(254, int(limit))).view(np.uint8)


def _noise(score: np.ndarray) -> float:
    usual = USUAL_SCORE * STEPS
    if 2 * np.count_nonzero(score > int(usual)) < score.size:
        return 1.0
    counts = cv2.calcHist([score], [0], None, [256], [0, 256]).cumsum()
    return max(1.0, int(np.searchsorted(counts, score.size / 2)) / usual)
