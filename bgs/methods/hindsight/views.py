"""Sorting samples into views: a lamp, an infrared switch or any other lasting change starts a new one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.methods.hindsight import exposure, shake
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import DIFFERENT, colour_distance, texture_correlation, to_cells
from bgs.methods.hindsight.sampling import Samples
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.stats import support

MOST_VIEWS = 4
STEADY_SAMPLES, STEADY_S = 2, 2.0
SAME_SHARE = 0.75
GAINS = (0.55, 1.8)
MOVED_SHARE = 0.45
SAME_TEXTURE = 0.4  # a correlation
DRIFT = 0.02  # of the picture's longer side


def reversible(light: np.ndarray) -> bool:
    """Whether undoing a light gives the picture back, which it does not after an infrared switch."""
    return bool(GAINS[0] < light[:, 0].min() and light[:, 0].max() < GAINS[1])


class Match(NamedTuple):
    """How a frame lies against a view."""

    light: np.ndarray
    down: int
    right: int
    flat: float  # the share of the picture that agrees
    edges: float  # and of the landmarks
    relit: float  # how far `light` moves the picture, in levels

    @property
    def shifted(self) -> bool:
        """Whether the picture is out of its usual place."""
        return bool(self.down or self.right)

    @property
    def reversible(self) -> bool:
        """Whether its light can be undone."""
        return reversible(self.light)

    @property
    def merit(self) -> float:
        """Higher for a view that agrees more, and with less correction."""
        return self.flat + self.edges - self.relit / 200 - 0.2 * self.shifted


class View(NamedTuple):
    """Enough of a picture to recognise it in another light or slightly shifted."""

    pixels: np.ndarray
    probes: np.ndarray
    levels: np.ndarray
    landmarks: np.ndarray
    cell_landmarks: np.ndarray

    @classmethod
    def of(cls, frame: Frame) -> View:
        """The view that this frame shows."""
        levels = np.stack([frame.probes.mean(axis=1), frame.probes.std(axis=1)], axis=1)
        return cls(
            frame.pixels,
            frame.probes,
            levels,
            *(shake.landmarks(at[0]) for at in (frame.pixels, frame.cells)),
        )

    def match(self, frame: Frame, black: int, settings: Settings) -> Match:
        """The light and the shift that bring this view nearest to a frame."""
        light, flat = exposure.measure(self.probes, frame.probes, black)
        down, right, edges = 0, 0, 1.0
        if not shake.at_rest(frame.cells[0], self.cell_landmarks, light):
            down, right, edges = shake.find(frame.pixels[0], self.landmarks, light, settings.shake)
        if down or right:
            frame = Frame(shake.steadied(frame.pixels, down, right, self.pixels, light))
            light, flat = exposure.measure(self.probes, frame.probes, black)
        light = light if settings.exposure else exposure.unchanged()
        return Match(light, down, right, flat, edges, exposure.size(light, self.levels))


class Sorted(NamedTuple):
    """Samples by view."""

    views: list[View]
    view_of: np.ndarray  # for each sample
    known: np.ndarray  # the samples that were recognised; the others take the view of the nearest
    unrelated: list[int]  # the views that differ from the first by more than light
    matches: list[Match]  # of each sample with the first view


def sort(samples: Samples, black: int, settings: Settings) -> Sorted:
    """A steady run of samples unlike the commonest view is a new one, unless something is in the way."""
    frames, count = samples.frames, len(samples.frames)
    probes = np.stack([frame.probes for frame in frames]).astype(np.uint8)

    def typical(among: np.ndarray) -> View:
        return View.of(frames[among[support(probes[among]).sum(axis=1).argmax()]])

    def showing(view: View, among: np.ndarray) -> np.ndarray:
        return among[[_same(view, view.match(frames[at], black, settings)) for at in among]]

    views, unrelated, view_of = [typical(np.arange(count))], [], np.full(count, -1)
    matches = [views[0].match(frame, black, settings) for frame in frames]
    home = np.flatnonzero([_same(views[0], match) for match in matches])
    view_of[home] = 0
    strangers = np.setdiff1d(np.arange(count), home)
    for _ in range(2 * MOST_VIEWS):
        if len(strangers) < STEADY_SAMPLES or len(views) == MOST_VIEWS:
            break
        view = typical(strangers)
        members = showing(view, strangers)
        strangers = np.setdiff1d(strangers, members)
        if not _steady(members, samples.seconds):
            continue
        match = views[0].match(Frame(view.pixels), black, settings)
        relit = settings.exposure and not _far(view, match) and _relit(views[0], view, match)
        elsewhere = _far(view, match) or match.edges < MOVED_SHARE
        if relit or (elsewhere and _lasting(members, home, samples.seconds, settings.hold_s)):
            view_of[members] = len(views)
            unrelated += [] if relit else [len(views)]
            views.append(view)
    known = np.flatnonzero(view_of >= 0) if len(home) else np.arange(count)
    nearest = known[abs(np.arange(count)[:, None] - known).argmin(axis=1)]
    return Sorted(views, np.maximum(view_of[nearest], 0), known, unrelated, matches)


def normalised(samples: Samples, view: View, black: int, settings: Settings) -> Samples:
    """The samples in the view's light and at their middle position, without those too far from that light."""
    matches = [view.match(frame, black, settings) for frame in samples.frames]
    down, right = np.median([(match.down, match.right) for match in matches], axis=0).astype(int).tolist()
    fill = shake.steadied(view.pixels, -down, -right, view.pixels, exposure.unchanged())
    usable = [at for at, match in enumerate(matches) if match.reversible]
    for at in usable:
        match = matches[at]
        pixels = samples.frames[at].pixels
        if (match.down, match.right) != (down, right):
            pixels = shake.steadied(pixels, match.down - down, match.right - right, fill, match.light)
        if match.relit > 0.5:
            pixels = exposure.apply(exposure.inverse(match.light), pixels)
        if pixels is not samples.frames[at].pixels:
            samples.frames[at] = Frame(pixels)
    return samples.only(np.array(usable))


def _far(view: View, match: Match) -> bool:
    return max(abs(match.down), abs(match.right)) > DRIFT * max(view.pixels.shape)


def _same(view: View, match: Match) -> bool:
    in_place = not _far(view, match)
    return in_place and match.flat > SAME_SHARE and match.edges > 0.5 and match.reversible


def _steady(members: np.ndarray, seconds: np.ndarray) -> bool:
    runs = np.split(members, 1 + np.flatnonzero(np.diff(members) > 1))
    return any(len(run) >= STEADY_SAMPLES and seconds[run[-1]] - seconds[run[0]] >= STEADY_S for run in runs)


def _lasting(members: np.ndarray, home: np.ndarray, seconds: np.ndarray, hold_s: float) -> bool:
    """False if the usual view is soon back for good, as after a lorry has stood in front of the camera."""
    if len(members) > 2 * STEADY_SAMPLES and len(np.unique(np.searchsorted(home, members))) > 2:
        return True  # a patrol keeps coming back
    before, after = seconds[home[home < members[0]]], seconds[home[home > members[0]]]
    return len(members) > STEADY_SAMPLES and not (
        len(before) and len(after) and after[0] - before[-1] < hold_s
    )


def _relit(view: View, other: View, match: Match) -> bool:
    """Whether two views differ by one change of exposure, or keep their texture where they differ."""
    if match.flat > (0.95 if match.reversible else SAME_SHARE):
        return True
    cells = [to_cells(exposure.apply(match.light, view.pixels)), to_cells(other.pixels)]
    return texture_correlation(cells[0][0], cells[1][0], colour_distance(*cells) >= DIFFERENT) > SAME_TEXTURE
