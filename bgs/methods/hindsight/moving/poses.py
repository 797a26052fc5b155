"""The samples of a moving camera, and the homography between each two of them."""

from __future__ import annotations

from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from bgs.methods.base import Clip
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.moving import overlay
from bgs.methods.hindsight.sampling import Samples
from bgs.numerics.frames import spread
from bgs.numerics.homography import displacement, magnification, overlap
from bgs.numerics.registration import Fit, Sketch, match

LEAD_S = 3  # the window is sampled this far beyond its ends, for ground that is only then seen again
NEAREST_S = 0.2  # between the first samples
STEP = 0.12  # of the picture's longer side: more samples are taken between two that are further apart
MOST_BETWEEN = 4
NEAR_OVERLAP, NEAR_ZOOM = 0.6, 1.5  # a sample that is not this near to any landmark becomes one
MOST_LANDMARKS = 40  # the latest, that a sample is compared with


class Poses(NamedTuple):
    """Registered samples, in order of time."""

    frames: np.ndarray  # their positions in the clip
    pixels: list[np.ndarray]
    sketches: list[Sketch]
    maps: np.ndarray  # (to, from, 3, 3); NaN between samples that no chain of matches joins
    support: np.ndarray  # for each, the mean spread of its matches
    usable: np.ndarray  # 0 at the pixels that stay on the screen while the scene moves


class _Graph:
    """Samples, by position in the clip, joined by their matches."""

    def __init__(self, usable: np.ndarray) -> None:
        self.usable, self.shape = usable, usable.shape
        self.sketches: dict[int, Sketch] = {}
        self.fits: dict[int, dict[int, Fit]] = {}
        self.landmarks: list[int] = []  # the first sample of each place, which closes loops

    def add(self, frame: int, pixels: np.ndarray) -> None:
        """Match a sample with those beside it in time, and with the landmarks that it may show."""
        order = sorted(self.sketches)
        beside = order[max(0, bisect(order, frame) - 1) :][: 1 + bool(order and frame > order[0])]
        self.sketches[frame], self.fits[frame] = Sketch(pixels[0], self.usable), {}
        likely = [at for at in self.landmarks if any(at == b or at in self.fits[b] for b in beside)]
        tried: set[int] = set()
        for others in (beside + likely, self.landmarks[-MOST_LANDMARKS:]):
            for other in sorted(set(others) - tried):
                if fit := match(self.sketches[frame], self.sketches[other]):
                    self.fits[frame][other] = fit
                    self.fits[other][frame] = fit._replace(matrix=np.linalg.inv(fit.matrix))
            tried.update(others)
            if any(self._near(fit) for at, fit in self.fits[frame].items() if at in self.landmarks):
                return
        self.landmarks.append(frame)

    def apart(self, one: int, other: int) -> float:
        """How many steps the camera moved between two samples."""
        fit = self.fits[one].get(other)
        return float(displacement(fit.matrix, self.shape)) / (STEP * max(self.shape)) if fit else np.inf

    def maps(self) -> np.ndarray:
        """The homographies along the surest chains of matches."""
        order = {frame: at for at, frame in enumerate(sorted(self.fits))}
        count = len(order)
        costs, steps = np.zeros((count, count)), np.tile(np.eye(3), (count, count, 1, 1))
        for one, fits in self.fits.items():
            for other, fit in fits.items():
                costs[order[other], order[one]], steps[order[other], order[one]] = 1 / fit.spread, fit.matrix
        distances, nearer = dijkstra(costs, return_predecessors=True)
        to, source = np.indices(nearer.shape)
        nearer = np.where(nearer < 0, source, nearer)
        maps = steps[nearer, source]
        for _ in range(count.bit_length()):  # each pass doubles the length of the chains
            maps, nearer = maps[to, nearer] @ maps, nearer[to, nearer]
        maps[np.isinf(distances)] = np.nan
        return maps

    def _near(self, fit: Fit) -> bool:
        zoom = magnification(fit.matrix, self.shape)
        return bool(
            1 / NEAR_ZOOM < zoom < NEAR_ZOOM and overlap(fit.matrix, self.shape, self.shape) > NEAR_OVERLAP
        )


def register(clip: Clip, window: range, taken: Samples, grid: Grid, most: int) -> Poses:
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
        known.update((at, grid.load(picture, grid.blank())) for at, picture in pictures if picture)
        return {at: known[at] for at in frames if at in known}

    samples = read(sorted({*context.values(), *_evenly(clip, own, most)})) or known.copy()
    graph = _Graph(overlay.usable(list(samples.values()), grid.black))
    for frame, pixels in samples.items():
        graph.add(frame, pixels)
    for _ in range(2):
        between = {
            int(frame)
            for one, other in pairwise(sorted(at for at in samples if at in own))
            for frame in np.linspace(one, other, 2 + int(min(MOST_BETWEEN, graph.apart(one, other))))[1:-1]
        }
        wanted = np.array(sorted(between - samples.keys()), int)
        for frame, pixels in read(wanted[spread(len(wanted), most)].tolist()).items():
            samples[frame] = pixels
            graph.add(frame, pixels)

    order = sorted(samples)
    support = [np.mean([fit.spread for fit in graph.fits[at].values()] or 0) for at in order]
    pixels_of, sketches = [samples[at] for at in order], [graph.sketches[at] for at in order]
    return Poses(np.array(order), pixels_of, sketches, graph.maps(), np.array(support), graph.usable)


def _evenly(clip: Clip, frames: range, most: int) -> list[int]:
    """The last frame, and one for each of up to `most` equal runs: a keyframe if it has one."""
    seconds = clip.seconds[frames.start : frames.stop]
    footage = np.minimum(np.diff(seconds), 1).sum()
    runs = np.array_split(frames, int(np.clip(footage / NEAREST_S, 1, min(most, len(frames)))))
    return [*(int(run[clip.keyframes[run].argmax()]) for run in runs), frames[-1]]
