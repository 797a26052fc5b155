"""Finding the objects in a steadied frame: cells first, then pixels only around cells that surely changed."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight import exposure, lamps, shadows, silhouettes
from bgs.methods.hindsight.evidence import STEPS, Evidence, compare
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, Box, enlarged, to_cells
from bgs.methods.hindsight.model import Scene
from bgs.methods.hindsight.plates import Plate
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import Match, View

CHANGED_CELL = 0.7  # times the threshold
SURE_CELL = 2.0
USUAL_SCORE = 0.8  # deviations: a frame whose median cell is above this is noisier than the samples were
UNCOVERED = 0.8  # the share of the picture that must agree for its median cell to be background
LARGEST_SHADOW = 0.15  # of the picture; a larger patch of shade is lighting
NO_LEEWAY = np.ones((2, 1, 1), np.float32)


class Found(NamedTuple):
    box: Box  # of cells
    labels: np.ndarray | None  # of its pixels, unless all are background
    relit: bool  # whether most of what changed there was light


class _Cells(NamedTuple):
    """What the test of cells found in one box."""

    changed: np.ndarray
    sure: np.ndarray
    distance: np.ndarray
    noise: float


class Detector:
    """Compares frames with one scene at one time, which `advance` sets."""

    def __init__(self, scene: Scene, black: int, settings: Settings) -> None:
        self.scene, self.black, self.settings = scene, black, settings
        self.view = View(scene.mean, scene.probes, scene.levels, scene.landmarks, scene.cell_landmarks)
        self.clocks = [Box(*box) for box in scene.clocks.tolist()]
        self.everywhere = Box(0, 0, scene.due.shape[1], scene.due.shape[0])
        self.threshold = settings.threshold * STEPS
        self.due_times = np.unique(scene.due).tolist()
        self.objects_due = 0
        self.casts_shadows = bool(scene.shades.any())
        self.plates = [Plate(scene.mean, scene.variance)]
        self.cell_plates = [Plate(scene.cell_mean, scene.cell_variance)]

    def advance(self, second: float) -> None:
        """Add the objects that have stood long enough, as a second background."""
        due = bisect_right(self.due_times, second)
        if due > self.objects_due:
            scene, self.objects_due = self.scene, due
            mean = np.where(enlarged((scene.due <= second).view(np.uint8), CELL), scene.standing, scene.mean)
            self.plates[1:] = [Plate(mean, scene.variance)]
            self.cell_plates[1:] = [Plate(to_cells(mean), scene.cell_variance)]

    def score(self, frame: Frame, match: Match) -> np.ndarray:
        """Deviations from the background at each pixel, averaged over 3x3."""
        evidence = self._pixels(frame, match.light, NO_LEEWAY, self.everywhere)
        return cv2.boxFilter(evidence.score, cv2.CV_32F, (3, 3)) / np.float32(STEPS)

    def find(self, frame: Frame, match: Match) -> list[Found]:
        coarse = self._cells(frame, match.light, NO_LEEWAY, self.everywhere)
        for clock in self.clocks:
            # Steadying a frame moves its clock, which did not shake.
            left, top = max(0, clock.left - match.right // CELL), max(0, clock.top - match.down // CELL)
            dial = coarse.score[clock.joined(clock._replace(left=left, top=top)).area]
            np.minimum(dial, int(self.threshold), out=dial)
        if coarse.score.max() <= SURE_CELL * self.threshold:
            return []
        noise = _noise(coarse.score) if match.flat > UNCOVERED else 1.0
        changed, sure = (
            _above(coarse.score, by * self.threshold * noise) for by in (CHANGED_CELL, SURE_CELL)
        )
        return [
            self._look(
                frame,
                match.light,
                box,
                _Cells(changed[box.area].copy(), sure[box.area].copy(), coarse.distance[box.area], noise),
            )
            for box in silhouettes.boxes_around(changed, sure)
        ]

    def _look(self, frame: Frame, light: np.ndarray, box: Box, cells: _Cells) -> Found:
        changed, sure, distance, noise = cells
        expected = exposure.apply(light, self.cell_plates[-1].mean[:, *box.area].copy())
        seen = frame.cells[:, *box.area].copy()
        shading = lamps.shading(seen, expected, changed, self.black) if self.settings.lamps else None
        leeway, dimmed, relit = np.ones((2, *sure.shape), np.float32), None, False
        if shading is not None:
            leeway = lamps.leeway(shading)
            sure = sure & _above(
                self._cells(frame, light, leeway, box, noise).score, SURE_CELL * self.threshold
            )
            dimmed = leeway[0] < 1 - shadows.FAINT
            if not (
                self.settings.shadows and 0 < np.count_nonzero(dimmed) < LARGEST_SHADOW * self.scene.due.size
            ):
                dimmed = None
            left = cv2.countNonZero(sure)
            relit = not left or (dimmed is None and 2 * left < cv2.countNonZero(cells.sure))
            if dimmed is None and not left:
                return Found(box, None, relit)
        if self.settings.shadows:
            shadows.allow_faint(leeway, distance * sure, expected[0], self.black)

        evidence = self._pixels(frame, light, leeway, box, noise)
        labels = silhouettes.trace(
            evidence.score, evidence.distance, sure, self.threshold, self.scene.mean[0].size
        )
        if self.casts_shadows:
            shadows.mark_cast(labels, evidence.shade, self.scene.shades)
        if dimmed is not None:
            shadows.mark_dimmed(labels, evidence.shade, dimmed)
        return Found(box, labels if cv2.countNonZero(labels) else None, relit)

    def _cells(
        self, frame: Frame, light: np.ndarray, leeway: np.ndarray, box: Box, noise: float = 1
    ) -> Evidence:
        return compare(frame.cells, self.cell_plates, light, leeway, box, self.black, noise)

    def _pixels(
        self, frame: Frame, light: np.ndarray, leeway: np.ndarray, box: Box, noise: float = 1
    ) -> Evidence:
        return compare(frame.pixels, self.plates, light, leeway, box.scaled(CELL), self.black, noise)


def _above(score: np.ndarray, limit: float) -> np.ndarray:
    """1 above the limit. Scores stop at 255, which is above any limit."""
    return (score > min(254, int(limit))).view(np.uint8)


def _noise(score: np.ndarray) -> float:
    """How many times noisier than the samples a frame is, as a keyframe may be."""
    usual = USUAL_SCORE * STEPS
    if 2 * np.count_nonzero(score > int(usual)) < score.size:
        return 1.0
    return max(1.0, float(np.median(score)) / usual)
