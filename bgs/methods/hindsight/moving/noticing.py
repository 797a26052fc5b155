"""Telling a camera that has moved from one that shakes, or has something in front of it.

Pictures are held against the scene that was learnt as if the camera were fixed, and only those whose
landmarks are out of place. A lorry, rain or a tree can hide that scene, but cannot put it somewhere else.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from bgs.methods.base import Clip
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.labelling import Comparer
from bgs.methods.hindsight.sampling import Samples
from bgs.methods.hindsight.views import MOVED_SHARE, Match, Sorted
from bgs.numerics.frames import spread
from bgs.numerics.homography import displacement, translation
from bgs.numerics.registration import Sketch, align, locate

SURELY_IN_PLACE, IN_PLACE = 0.85, 0.6  # shares of landmarks: for a sample, and for any frame
# How far a corner is from where shake alone would put it, against the picture's longer side:
SWAYED, TURNED = 0.01, 0.025  # in many samples, and in any one frame
LEAST_STRAY, LEAST_SLIDE = 3, 1.5  # pixels
CONVINCING = 0.3  # the spread of the corners that must have moved together
UNMOVED = 0.2  # and the spread of those that have not, at which the camera has not either
ALL_OVER = 0.85  # unless those that have moved lie this widely
MANY, FEW = 0.2, 0.35  # shares of the samples: that have swayed, and that are still in place
MOST_CHECKS, MOST_SEARCHES, PAIRS = 12, 3, 8
PAIR_S = 0.1  # between the frames that are looked at one after the other


class Finding(NamedTuple):
    """Where the scene was found in a picture."""

    stray: float  # how far from its place, against the picture's longer side; NaN if it was not found
    sure: bool


class Home:
    """The scenes of a camera that is thought to be fixed."""

    def __init__(self, comparer: Comparer) -> None:
        self.comparer = comparer
        self._sketch = cache(lambda view: Sketch(comparer.detectors[view].view.pixels[0]))

    def find(self, frame: Frame, view: int, found: Match, search: bool = False) -> Finding:
        """Look for the scene near its place, and with `search` anywhere."""
        sketch, scene = Sketch(frame.pixels[0]), self._sketch(view)
        fit = locate(sketch, scene, translation(-found.right, -found.down), search)
        if not fit:
            return Finding(np.nan, False)
        shape = self.comparer.grid.shape
        shaken = translation(found.right, found.down) @ fit.matrix
        stray = float(displacement(np.stack([fit.matrix, shaken]), shape).min())
        whole = search or fit.as_guessed < UNMOVED or fit.spread > ALL_OVER  # or a tree outvotes the rest
        moved = whole and stray > LEAST_STRAY
        return Finding(moved * stray / max(shape), fit.spread >= CONVINCING)

    def findings(self, frames: Iterable[tuple[Frame, int, Match]]) -> Iterable[Finding]:
        """Those of the first few frames. Only a few are searched, as that is slow."""
        searches = 0
        for frame, view, found in islice(frames, MOST_CHECKS):
            finding = self.find(frame, view, found)
            if np.isnan(finding.stray) and found.edges < IN_PLACE and searches < MOST_SEARCHES:
                finding, searches = self.find(frame, view, found, search=True), searches + 1
            yield finding

    def left_in(self, clip: Clip, run: range) -> bool:
        """Whether the camera turns away in a run of frames."""
        grid, steps = self.comparer.grid, clip.seconds[run.start : run.stop] // PAIR_S
        pictures = clip.read(run.start + np.unique(steps, return_index=True)[1])
        frames = (Frame(grid.load(each, grid.blank())) for each in pictures if each)
        seen = ((frame, *self.comparer.recognise(frame)) for frame in frames)
        findings = self.findings(each for each in seen if each[2].edges < IN_PLACE)
        return any(each.sure and each.stray > TURNED for each in findings)

    def moves_in(self, clip: Clip, samples: Samples, views: Sorted) -> bool:
        """Whether a window's samples show that the camera moved."""
        ends = (views.known[views.view_of[views.known] == each][[0, -1]] for each in views.unrelated)
        if any(
            _elsewhere(views.views[0].pixels, *(samples.frames[at].pixels for at in pair)) for pair in ends
        ):
            return True
        unsure = [f for f, first in zip(samples.frames, views.matches, strict=True) if _unsure(first)]
        doubts = [each for each in ((f, *self.comparer.recognise(f)) for f in unsure) if _unsure(each[2])]
        if not doubts:
            return False
        strays, sure = np.array(list(self.findings(doubts[at] for at in spread(len(doubts), MOST_CHECKS)))).T
        share = len(doubts) / len(samples.frames)
        if share * np.mean((strays > SWAYED) & (sure > 0)) > MANY or np.sum(strays * sure > TURNED) > 1:
            return True
        # A stay where nothing of the scene shows can be told from a lorry's only by how it begins.
        lost = [first.edges < MOVED_SHARE for first in views.matches]
        stays = [at for at in range(1, len(lost) - 1) if lost[at - 1 : at + 2] == [False, True, True]]
        at_hand = clip.seconds.searchsorted(samples.seconds)
        if np.isnan(strays).any() and any(
            self.left_in(clip, range(at_hand[at - 1], at_hand[at] + 1)) for at in stays[:2]
        ):
            return True
        # A camera that is never at rest leaves no scene to be found.
        return bool(1 - share * np.mean(~(strays <= SWAYED)) < FEW) and self._slides(clip, samples.seconds)

    def _slides(self, clip: Clip, seconds: np.ndarray) -> bool:
        """Whether the whole picture moves just after some of these times."""
        grid, times = self.comparer.grid, seconds[spread(len(seconds), PAIRS)]
        pairs = clip.seconds.searchsorted(np.c_[times, times + PAIR_S]).clip(max=len(clip.seconds) - 1)
        frames = np.unique(pairs).tolist()
        pictures = zip(frames, clip.read(frames), strict=True)
        sketches = {at: Sketch(grid.load(each, grid.blank())[0]) for at, each in pictures if each}
        fits = [align(sketches[a], sketches[b], np.eye(3)) for a, b in pairs if {a, b} <= sketches.keys()]
        moved = [bool(displacement(fit.matrix, grid.shape) > LEAST_SLIDE) for fit in fits if fit]
        return sum(moved) > max(1, len(moved) / 4)


def _unsure(found: Match) -> bool:
    return found.edges < SURELY_IN_PLACE or found.shifted


def _elsewhere(usual: np.ndarray, *others: np.ndarray) -> bool:
    """Whether two pictures share detail, as noise in the dark does not, and none in place with the usual."""
    home, first, last = (Sketch(each[0]) for each in (usual, *others))
    if not (align(home, home, np.eye(3)) and align(first, last, np.eye(3))):
        return False
    fit = align(home, first, np.eye(3))
    return not fit or bool(displacement(fit.matrix, usual.shape[1:]) > LEAST_STRAY)
