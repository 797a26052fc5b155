"""The samples of a moving camera, and the homography between each two of them."""

from __future__ import annotations

from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgs.methods.base import Clip
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.moving import blur, lens, overlay
from bgs.methods.hindsight.sampling import Samples
from bgs.numerics.frames import spread
from bgs.numerics.homography import displacement, overlap
from bgs.numerics.registration import Fit, Sketch, locate

LEAD_S = 3  # the window is sampled this far beyond its ends, for ground that is only then seen again
NEAREST_S = 0.12  # between samples
STEP = 0.12  # of the picture's longer side: more samples are taken between two that are further apart
MOST_BETWEEN = 4
NEAR = 0.55  # a sample that shares less with each anchor becomes one
MOST_JOINED = 2
LASTING_S = 1.0  # what two samples this far apart share is ground, and not a passing lorry
MOST_ANCHORS = 40  # the latest, that a sample is compared with


class Registered(NamedTuple):
    """Registered samples, in order of time."""

    frames: np.ndarray  # their positions in the clip
    pixels: list[np.ndarray]
    sketches: list[Sketch]
    maps: np.ndarray  # (to, from, 3, 3); NaN between samples that no chain of matches joins
    support: np.ndarray  # for each, the spread of its best match with another moment
    sharp: np.ndarray  # and whether the camera was too slow then to blur it
    usable: np.ndarray  # 255 at the pixels that show the scene
    on_screen: np.ndarray  # the same before the lens's distortion is undone, as 1
    bend: float  # that distortion


class _Graph:
    """Samples, by position in the clip, joined by their matches."""

    def __init__(self, usable: np.ndarray, seconds: np.ndarray) -> None:
        self.usable, self.shape, self.seconds = usable, usable.shape, seconds
        self.sketches: dict[int, Sketch] = {}
        self.fits: dict[int, dict[int, Fit]] = {}
        self.anchors: list[int] = []  # the first sample of each place, which closes loops

    def add(self, frame: int, pixels: np.ndarray) -> None:
        """Match a sample with those beside it in time, and with the anchors that it may show."""
        order = sorted(self.sketches)
        at = bisect(order, frame)
        self.sketches[frame], self.fits[frame] = Sketch(pixels[0], self.usable), {}
        fits = self.fits[frame]
        for other in order[max(0, at - 1) : at + 1]:
            self._join(frame, other, self._guess(frame, other, order[max(0, at - 2) : at + 1]), search=True)
        for _ in range(2):  # to the anchors of its neighbours, and on to theirs
            guesses = {
                anchor: onward.matrix @ fit.matrix
                for other, fit in sorted(fits.items(), key=lambda each: each[1].spread)
                for anchor, onward in self.fits[other].items()
                if anchor in self.anchors and anchor not in fits
            }
            for anchor in sorted(guesses, key=lambda each: -self._nearness(guesses[each]))[:MOST_JOINED]:
                self._join(frame, anchor, guesses[anchor])
            if self._placed(frame):
                return
        for anchor in self.anchors[: -MOST_ANCHORS - 1 : -1]:
            if anchor not in fits:
                self._join(frame, anchor, None, search=True)
        if not self._placed(frame):
            self.anchors.append(frame)

    def apart(self, one: int, other: int) -> float:
        """How many steps the camera moved between two samples."""
        fit = self.fits[one].get(other)
        return float(displacement(fit.matrix, self.shape)) / (STEP * max(self.shape)) if fit else np.inf

    def support(self, frame: int) -> float:
        """The spread of a sample's best match with one from another moment."""
        fits, now = self.fits[frame].items(), self.seconds[frame]
        return max((fit.spread for at, fit in fits if abs(self.seconds[at] - now) >= LASTING_S), default=0)

    def confirm(self) -> None:
        """Try to match each sample that has no `support` with those from other moments that lie nearest."""
        order, maps = np.array(sorted(self.fits)), self.maps()
        for at, frame in enumerate(order.tolist()):
            if not self.support(frame):
                shares = overlap(maps[:, at], self.shape, self.shape) * overlap(
                    maps[at], self.shape, self.shape
                )
                shares[abs(self.seconds[order] - self.seconds[frame]) < LASTING_S] = 0
                for other in np.argsort(-shares, kind="stable")[:MOST_JOINED]:
                    if shares[other] and not self.support(frame):
                        self._join(frame, int(order[other]), maps[other, at])

    def maps(self) -> np.ndarray:
        """The homographies along the surest chains of matches."""
        from scipy.sparse.csgraph import dijkstra  # slow to import, and fixed cameras need none

        order = {frame: at for at, frame in enumerate(sorted(self.fits))}
        count = len(order)
        costs, steps = np.zeros((count, count)), np.tile(np.eye(3), (count, count, 1, 1))
        for one, fits in self.fits.items():
            for other, fit in fits.items():
                pair, apart = (order[other], order[one]), abs(self.seconds[one] - self.seconds[other])
                costs[pair], steps[pair] = (1 + LASTING_S / (apart + 1e-3)) / fit.spread, fit.matrix
        distances, nearer = dijkstra(costs, return_predecessors=True)
        to, source = np.indices(nearer.shape)
        nearer = np.where(nearer < 0, source, nearer)
        maps = steps[nearer, source]
        for _ in range(count.bit_length()):  # each pass doubles the length of the chains
            maps, nearer = maps[to, nearer] @ maps, nearer[to, nearer]
        maps[np.isinf(distances)] = np.nan
        return maps

    def _guess(self, frame: int, other: int, around: list[int]) -> np.ndarray:
        """The map to a neighbour, if the camera moves on as it does between the samples `around`."""
        for third in reversed(around):
            if fit := self.fits[third].get(other):
                share = np.clip((frame - other) / (third - other), -1.5, 1)
                return np.eye(3) + share * (fit.matrix - np.eye(3))
        return np.eye(3)

    def _join(self, frame: int, other: int, guess: np.ndarray | None, search: bool = False) -> None:
        if fit := locate(self.sketches[frame], self.sketches[other], guess, search):
            self.fits[frame][other] = fit
            self.fits[other][frame] = fit._replace(matrix=np.linalg.inv(fit.matrix))

    def _nearness(self, matrix: np.ndarray) -> float:
        """The share of each of two pictures that the other shows, whichever is less."""
        return float(overlap(np.stack([matrix, np.linalg.inv(matrix)]), self.shape, self.shape).min())

    def _placed(self, frame: int) -> bool:
        fits = self.fits[frame].items()
        return any(at in self.anchors and self._nearness(fit.matrix) > NEAR for at, fit in fits)


def register(clip: Clip, window: range, taken: Samples, grid: Grid, most: int) -> Registered:
    """Add up to three times `most` samples to those `taken`, most where the camera moves, and match them."""
    seconds = clip.seconds
    first, last = seconds.searchsorted([seconds[window[0]] - LEAD_S, seconds[window[-1]] + LEAD_S], "right")
    own, at_hand = range(first, last), seconds.searchsorted(taken.seconds).tolist()
    known = {at: frame.pixels for at, frame in zip(at_hand, taken.frames, strict=True)}
    keys = np.cumsum(clip.keyframes)
    context = {keys[at]: at for at in reversed(at_hand) if at not in own}  # one for each keyframe

    def read(frames: list[int]) -> dict[int, np.ndarray]:
        missing = [at for at in frames if at not in known]
        pictures = zip(missing, clip.read(missing), strict=True)
        found = known | {at: grid.load(picture, grid.blank()) for at, picture in pictures if picture}
        return {at: found[at] for at in frames if at in found}

    samples = read(sorted({*context.values(), *_evenly(clip, own, most)})) or known.copy()
    on_screen = overlay.usable(list(samples.values()), grid.black)
    optics = lens.estimate([pixels[0] for at, pixels in samples.items() if at in own], on_screen)
    graph = _Graph(optics.usable(on_screen), seconds)

    def add(pictures: dict[int, np.ndarray]) -> None:
        for frame, pixels in pictures.items():
            samples[frame] = optics.straightened(pixels)
            graph.add(frame, samples[frame])

    add(samples)
    for _ in range(2):
        between = {
            int(frame)
            for one, other in pairwise(sorted(at for at in samples if at in own))
            for frame in np.linspace(
                one,
                other,
                2
                + int(
                    min(MOST_BETWEEN, graph.apart(one, other), (seconds[other] - seconds[one]) / NEAREST_S)
                ),
            )[1:-1]
        }
        wanted = np.array(sorted(between - samples.keys()), int)
        add(read(wanted[spread(len(wanted), most)].tolist()))

    graph.confirm()
    order = np.array(sorted(samples))
    support = np.array([graph.support(at) for at in order])
    kept = np.flatnonzero(support)
    pixels_of, sketches = [samples[at] for at in order[kept]], [graph.sketches[at] for at in order[kept]]
    frames, maps = order[kept], graph.maps()[np.ix_(kept, kept)]
    steps = np.arange(len(frames) - 1)
    speeds = np.r_[0, displacement(maps[steps + 1, steps], grid.shape) / np.diff(frames), 0]
    sharp = np.fmax(speeds[:-1], speeds[1:])[: len(frames)] < blur.SHORTEST
    return Registered(
        frames, pixels_of, sketches, maps, support[kept], sharp, graph.usable, on_screen, optics.bend
    )


def _evenly(clip: Clip, frames: range, most: int) -> list[int]:
    """The last frame, and one for each of up to `most` equal runs: a keyframe if it has one."""
    seconds = clip.seconds[frames.start : frames.stop]
    footage = np.minimum(np.diff(seconds), 1).sum()
    runs = np.array_split(frames, int(np.clip(footage / 2 / NEAREST_S, 1, min(most, len(frames)))))
    return [*(int(run[clip.keyframes[run].argmax()]) for run in runs), frames[-1]]
