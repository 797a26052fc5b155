"""Finding the objects in a steadied frame: cells first, then pixels only around cells that surely changed."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight import exposure, lamps, shadows, silhouettes
from bgs.methods.hindsight.background import Plate
from bgs.methods.hindsight.evidence import STEPS, Evidence, compare
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, Box, enlarged, to_cells
from bgs.methods.hindsight.model import Scene
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import Match, View

CHANGED_CELL = 0.7  # times the threshold
SURE_CELL = 2.0
USUAL_SCORE = 0.8  # deviations: a frame whose median cell is above this is noisier than the samples were
UNCOVERED = 0.8  # the share of the picture that must agree for its median cell to be background
LARGEST_SHADOW = 0.15  # of the picture; a larger patch of shade with no object in it is lighting
NO_LEEWAY = np.ones((2, 1, 1), np.float32)


class Found(NamedTuple):
    box: Box  # of cells
    labels: np.ndarray | None  # of its pixels; None if only the light changed there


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

    def score(self, pixels: np.ndarray, match: Match) -> np.ndarray:
        evidence = compare(
            pixels, self.plates, match.light, NO_LEEWAY, self.everywhere.scaled(CELL), self.black
        )
        return cv2.boxFilter(evidence.score, cv2.CV_32F, (3, 3)) / np.float32(STEPS)

    def find(self, frame: Frame, match: Match) -> list[Found]:
        coarse = compare(frame.cells, self.cell_plates, match.light, NO_LEEWAY, self.everywhere, self.black)
        for box in self.clocks:
            coarse.score[box.area] = np.minimum(coarse.score[box.area], int(self.threshold))
        if coarse.score.max() <= SURE_CELL * self.threshold:
            return []
        noise = _noise(coarse.score) if match.flat > UNCOVERED else 1.0
        changed = _above(coarse.score, CHANGED_CELL * self.threshold * noise)
        sure = _above(coarse.score, SURE_CELL * self.threshold * noise)
        seen = _Seen(frame.pixels, frame.cells, match.light, noise, coarse, changed, sure)
        found = (self._look(seen, box) for box in silhouettes.regions(changed, sure))
        return [each for each in found if each]

    def _look(self, frame: _Seen, box: Box) -> Found | None:
        area, seeds = box.area, frame.sure[box.area]
        expected = exposure.apply(frame.light, self.cell_plates[-1].mean[:, *area])
        lit = None
        if self.settings.lamps:
            lit = lamps.shading(frame.cells[:, *area], expected, frame.changed[area], self.black)
        if lit is None:
            leeway = np.ones((2, box.height, box.width), np.float32)
        else:
            lit = lamps.leeway(lit)
            leeway = lit.copy()
            left = compare(frame.cells, self.cell_plates, frame.light, lit, box, self.black, frame.noise)
            seeds = seeds & _above(left.score, SURE_CELL * self.threshold)
            shade = cv2.countNonZero(_above(1 - lit[0], shadows.FAINT)) / frame.sure.size
            if not 0 < shade < LARGEST_SHADOW or not self.settings.shadows:
                lit = None
                if not seeds.any():
                    return Found(box, None)
        if self.settings.shadows:
            faint = shadows.faint(frame.coarse.distance[area] * seeds, expected[0], self.black)
            np.minimum(leeway[0], faint * leeway[1], out=leeway[0])

        fine = compare(
            frame.pixels, self.plates, frame.light, leeway, box.scaled(CELL), self.black, frame.noise
        )
        labels = silhouettes.trace(fine, seeds, self.threshold, frame.pixels[0].size)
        if self.casts_shadows:
            shadows.mark_cast(labels, fine.shade, self.scene.shades)
        if lit is not None:
            shadows.mark_dimmed(labels, fine.shade, lit[0])
        return Found(box, labels) if cv2.countNonZero(labels) else None


class _Seen(NamedTuple):
    pixels: np.ndarray
    cells: np.ndarray
    light: np.ndarray
    noise: float
    coarse: Evidence
    changed: np.ndarray
    sure: np.ndarray


def _above(plane: np.ndarray, limit: float) -> np.ndarray:
    """1 above the limit. Scores stop at 255, which is above any limit."""
    return (plane > (min(254, int(limit)) if plane.dtype == np.uint8 else limit)).view(np.uint8)


def _noise(score: np.ndarray) -> float:
    """How many times noisier than the samples a frame is, as a keyframe may be."""
    usual = USUAL_SCORE * STEPS
    if 2 * np.count_nonzero(score > int(usual)) < score.size:
        return 1.0
    return float(np.median(score[::2, ::2])) / usual
