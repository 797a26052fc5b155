"""Telling a camera that has moved from one that shakes, or has something in front of it.

Pictures are held against the scene that was learnt as if the camera were fixed, and only those whose
landmarks are out of place. A lorry, rain or a tree can hide that scene, but cannot put it somewhere else.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
from bgs.numerics.homography import Shape, displacement, translation
from bgs.numerics.registration import Fit, Sketch, align, locate

# Shares of landmarks that are in place:
SURELY_IN_PLACE = 0.85  # in a sample that needs no look
NEARLY_IN_PLACE = 0.75  # in every sample, if none is to need one
IN_PLACE, BEYOND_CHANCE = 0.6, 0.2  # in a frame that needs none; or so many more than if it had moved
# How far a corner is from where shake alone would put it, against the picture's longer side:
SWAYED, TURNED = 0.01, 0.025  # in many samples, and in any one frame
LEAST_STRAY, LEAST_SLIDE = 3, 1.5  # pixels
CONVINCING = 0.3  # the spread of a fit that is believed
UNMOVED = 0.2  # of the tiles: if so many fit only where they were, the camera has not moved
BETTER = 1.25  # times the merit of staying, for a move to be believed
MANY, FEW = 0.2, 0.35  # shares of the samples: that have swayed, and that are still in place
MOST_CHECKS, MOST_SEARCHES, PAIRS = 12, 2, 12
PAIR_S = 0.1  # between the frames that are looked at one after the other
DEPTHS = (1, 3, 9)  # how many of those into a loss of the scene it is sought


class Finding(NamedTuple):
    """Where the scene was found in a picture."""

    stray: float  # how far from its place, against the picture's longer side; NaN if it was not found
    sure: bool
    edges: float  # the share of its landmarks that are in place

    @property
    def turned(self) -> bool:
        """Whether the camera has surely turned. Landmarks in place say that something else moved."""
        return self.sure and self.stray > TURNED and self.edges < NEARLY_IN_PLACE


class Home:
    """The scenes of a camera that is thought to be fixed."""

    def __init__(self, comparer: Comparer) -> None:
        self.comparer = comparer
        self._sketch = cache(lambda view: Sketch(comparer.detectors[view].view.pixels[0]))
        self._chance = cache(self._by_chance)

    def lost(self, view: int, found: Match) -> bool:
        """Whether a frame's landmarks leave any doubt that it is in place."""
        return found.edges < IN_PLACE and found.edges < self._chance(view) + BEYOND_CHANCE

    def only_covered(self, frame: Frame, view: int, found: Match) -> bool:
        """Whether what shows of the scene is in its place."""
        fit = align(Sketch(frame.pixels[0]), self._sketch(view), _unshaken(found))
        return fit is not None and self._stray(fit, found) <= SWAYED

    def left_in(self, clip: Clip, run: range) -> bool:
        """Whether the camera turns in a run of frames. That shows as it loses the scene, or regains it."""
        grid, steps = self.comparer.grid, clip.seconds[run.start : run.stop] // PAIR_S
        pictures = clip.read(run.start + np.unique(steps, return_index=True)[1])
        frames = (Frame(grid.load(each, grid.blank())) for each in pictures if each)
        seen = [(Sketch(frame.pixels[0]), *self.comparer.recognise(frame)) for frame in frames]
        kept = np.array([-1, *(at for at, each in enumerate(seen) if not self.lost(*each[1:])), len(seen)])
        depths = abs(np.arange(len(seen))[:, None] - kept).min(axis=1)
        for at in [at for depth in DEPTHS for at in np.flatnonzero(depths == depth).tolist()][:MOST_CHECKS]:
            sudden = max(each[2].edges for each in seen[max(0, at - 1) : at + 2]) > NEARLY_IN_PLACE
            if self._find(*seen[at], search=sudden).turned:
                return True
        return False

    def moves_in(self, clip: Clip, samples: Samples, views: Sorted) -> bool:
        """Whether a window's samples show that the camera moved."""
        if any(_elsewhere(samples, views, each) for each in views.unrelated):
            return True
        if all(first.edges > NEARLY_IN_PLACE and not first.shifted for first in views.matches):
            return False
        unsure = [f for f, first in zip(samples.frames, views.matches, strict=True) if _unsure(first)]
        doubts = [each for each in ((f, *self.comparer.recognise(f)) for f in unsure) if _unsure(each[2])]
        if not doubts:
            return False
        share, findings = len(doubts) / len(samples.frames), list[Finding]()
        for frame, view, found in (doubts[at] for at in spread(len(doubts), MOST_CHECKS)):
            search = self.lost(view, found) and sum(not each.sure for each in findings) < MOST_SEARCHES
            findings.append(self._find(Sketch(frame.pixels[0]), view, found, search))
            if sum(each.turned for each in findings) > 1:
                return True
        strays, sure, edges = np.array(findings).T
        if share * np.mean((strays > SWAYED) & (sure > 0)) > MANY:
            return True
        # A stay where nothing of the scene shows can be told from a lorry's only by how it begins or ends.
        lost = [first.edges < MOVED_SHARE for first in views.matches]
        starts = [at - 1 for at in range(1, len(lost) - 1) if lost[at - 1 : at + 2] == [False, True, True]]
        ends = [at for at in range(1, len(lost) - 1) if lost[at - 1 : at + 2] == [True, True, False]]
        at_hand = clip.seconds.searchsorted(samples.seconds)
        if np.isnan(strays).any() and any(
            self.left_in(clip, range(at_hand[at], at_hand[at + 1] + 1)) for at in starts[:2] + ends[:2]
        ):
            return True
        # A camera that is never at rest leaves no scene to be found.
        unfound = 1 - share * np.mean(np.where(sure, strays > SWAYED, edges < IN_PLACE)) < FEW
        return bool(unfound and (self._slides(clip, samples.seconds) or _scattered(samples)))

    def _find(self, sketch: Sketch, view: int, found: Match, search: bool) -> Finding:
        """Look for the scene around its place, and with `search` anywhere."""
        scene, guess = self._sketch(view), _unshaken(found)
        fit = align(sketch, scene, guess)
        if not fit or (fit.spread < CONVINCING and self._stray(fit, found)):
            fit = locate(sketch, scene, guess, search)
        if not fit:
            return Finding(np.nan, False, found.edges)
        stray = self._stray(fit, found)
        # A tree or a web may outvote the rest.
        if stray and (unmoved := align(sketch, scene, guess, steps=0)):
            stray *= np.mean(unmoved.tiles & ~fit.tiles) < UNMOVED and fit.merit > BETTER * unmoved.merit
        return Finding(stray, fit.spread >= CONVINCING, found.edges)

    def _stray(self, fit: Fit, found: Match) -> float:
        shape, shaken = self.comparer.grid.shape, np.linalg.solve(_unshaken(found), fit.matrix)
        stray = displacement(np.stack([fit.matrix, shaken]), shape).min()
        return float(stray > LEAST_STRAY) * stray / max(shape)

    def _by_chance(self, view: int) -> float:
        """The share of a view's landmarks that stay in place when it is moved across or down."""
        pixels = self.comparer.detectors[view].view.pixels
        moved = (Frame(np.roll(pixels, max(pixels.shape) // 8, axis)) for axis in (1, 2))
        return max(self.comparer.recognise(frame)[1].edges for frame in moved)

    def _slides(self, clip: Clip, seconds: np.ndarray) -> bool:
        """Whether the whole picture moves just after some of these times."""
        grid, times = self.comparer.grid, seconds[spread(len(seconds), PAIRS)]
        pairs = clip.seconds.searchsorted(np.c_[times, times + PAIR_S]).clip(max=len(clip.seconds) - 1)
        frames = np.unique(pairs).tolist()
        pictures = zip(frames, clip.read(frames), strict=True)
        sketches = {at: Sketch(grid.load(each, grid.blank())[0]) for at, each in pictures if each}
        read = ((sketches[a], sketches[b]) for a, b in pairs if {a, b} <= sketches.keys())
        moved = [far > LEAST_SLIDE for far in _moves(read, grid.shape, search=False)]
        return sum(moved) > max(1, len(moved) / 6)  # a patrol turns for little of its time


def _unsure(found: Match) -> bool:
    return found.edges < SURELY_IN_PLACE or found.shifted


def _scattered(samples: Samples) -> bool:
    """Whether samples from different moments show the same ground in different places."""
    sketches, seconds = [Sketch(frame.pixels[0]) for frame in samples.frames], samples.seconds
    count, shape = len(sketches), samples.frames[0].pixels.shape[1:]
    pairs = ((at, (at + count // (3, 8)[n % 2]) % count) for n, at in enumerate(spread(count, 2 * PAIRS)))
    apart = ((sketches[a], sketches[b]) for a, b in pairs if abs(seconds[a] - seconds[b]) >= 1)
    turns = (far for far in _moves(apart, shape, search=True) if far > TURNED * max(shape))
    return len(list(islice(turns, 2))) > 1


def _moves(pairs: Iterable[tuple[Sketch, Sketch]], shape: Shape, search: bool) -> Iterator[float]:
    """How far the picture moves in each pair that fits."""
    fits = (locate(*pair, np.eye(3), search) for pair in pairs)
    return (float(displacement(fit.matrix, shape)) for fit in fits if fit and fit.spread >= CONVINCING)


def _unshaken(found: Match) -> np.ndarray:
    return translation(-found.right, -found.down)


def _elsewhere(samples: Samples, views: Sorted, view: int) -> bool:
    """Whether a view has detail, as noise in the dark has not, and none of it in place with the first."""
    own = views.known[views.view_of[views.known] == view]
    returns, edges = np.count_nonzero(np.diff(own) > 1), np.median([views.matches[at].edges for at in own])
    if returns > 1 and edges > IN_PLACE:
        return False  # it is a shift that the picture keeps returning from
    usual = views.views[0].pixels[0]
    home, first, last = Sketch(usual), *(Sketch(samples.frames[at].pixels[0]) for at in own[[0, -1]])
    if not (align(home, home, np.eye(3)) and align(first, last, np.eye(3))):
        return False
    fit = align(home, first, np.eye(3))
    return not fit or bool(displacement(fit.matrix, usual.shape) > LEAST_STRAY)
