"""The matches between the samples of a moving camera, and the homographies that follow from them."""

from __future__ import annotations

from bisect import bisect
from itertools import product

import numpy as np

from bgs.numerics.frames import spread
from bgs.numerics.homography import displacement, mutual_overlap, overlap, partway, translation
from bgs.numerics.registration import Fit, Sketch, locate

NEAR = 0.55  # a sample that shares less with each anchor becomes one
MOST_JOINED = 2
LASTING_S = 1.0  # what two samples this far apart share is ground, and not a passing lorry
MOST_ANCHORS = 40  # the latest, that a sample is compared with
TRUSTED, SUPPORTED = 0.3, 0.15  # the spread of a match that chance does not give, and of any that counts
ALIKE = 0.05  # of the picture's longer side: guesses this near are one
BLENDED, MARGIN = 9, 0.15  # of a picture of the ground: its samples, and the share of one that it is wider by
MOST_TRIES = 2  # groups that a sample is sought in
NEIGHBOURS = 4  # samples before and after a group that are sought in it, wherever their matches put them
DOUBT = 20  # how many times less sure a match is within one moment, and surer by way of a median


class Graph:
    """Samples, by position in the clip, joined by their matches."""

    def __init__(self, usable: np.ndarray, seconds: np.ndarray) -> None:
        self.usable, self.shape, self.seconds = usable, usable.shape, seconds
        self.sketches: dict[int, Sketch] = {}
        self.fits: dict[int, dict[int, Fit]] = {}
        self.anchors: list[int] = []  # the first sample of each place, which closes loops
        self._grounded: set[tuple[int, int]] = set()  # the matches that were made by way of a median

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
            nearest = sorted(guesses, key=lambda each: -mutual_overlap(guesses[each], self.shape))
            for anchor in nearest[:MOST_JOINED]:
                self._join(frame, anchor, guesses[anchor])
            if self._placed(frame):
                return
        for anchor in self.anchors[: -MOST_ANCHORS - 1 : -1]:
            if anchor not in fits:
                self._join(frame, anchor, None, search=True)
        if not self._placed(frame):
            self.anchors.append(frame)

    def apart(self, one: int, other: int) -> float:
        """How far the camera moved between two samples, against the picture's longer side."""
        fit = self.fits[one].get(other)
        return float(displacement(fit.matrix, self.shape)) / max(self.shape) if fit else np.inf

    def support(self, frame: int) -> float:
        """The spread of a sample's best match with one from another moment."""
        return max(self._lasting(frame).values(), default=0)

    def mend(self) -> None:
        """Grow each group of samples that trusted matches join, the largest first.

        Two samples may share too little uncovered ground, or match by their vehicles. So the others are
        sought in the median of a group's. One that is not found there loses its matches with the group.
        """
        from scipy.sparse.csgraph import connected_components

        order = np.array(sorted(self.fits))
        trusted = [[each.get(other, 0) >= TRUSTED for other in order] for each in map(self._lasting, order)]
        groups, maps = connected_components(np.array(trusted))[1], self.maps()
        tries, positions = np.zeros(len(order), int), np.arange(len(order))
        for group in np.argsort(-np.bincount(groups), kind="stable"):
            if np.count_nonzero(groups == group) < 2:
                continue
            tries[groups == group], refuted = MOST_TRIES, []
            waiting = tries < MOST_TRIES
            while waiting.any():
                members = np.flatnonzero(groups == group)
                distances = abs(positions[:, None] - members).min(axis=1)
                at = int(np.argmin(np.where(waiting, distances, len(order))))
                waiting[at], shown = False, overlap(maps[members, at], self.shape, self.shape) > NEAR
                if distances[at] > NEIGHBOURS and not shown.any():
                    continue
                if found := self._among(at, members, order, maps):
                    other, fit = found
                    self._keep(int(order[at]), int(order[other]), fit)
                    self._grounded |= {(order[at], order[other]), (order[other], order[at])}
                    maps[members, at] = maps[members, other] @ fit.matrix
                    maps[at, members] = np.linalg.inv(maps[members, at])
                    groups[at], tries[at] = group, MOST_TRIES
                else:
                    tries[at] += 1
                    refuted += [order[at]] * bool(shown.sum() >= NEIGHBOURS)
            for one, other in product(refuted, order[groups == group]):
                if self.fits[one].pop(other, None):
                    del self.fits[other][one]

    def maps(self) -> np.ndarray:
        """The homographies along the surest chains of matches."""
        from scipy.sparse.csgraph import dijkstra  # slow to import, and fixed cameras need none

        order = {frame: at for at, frame in enumerate(sorted(self.fits))}
        count = len(order)
        costs, steps = np.zeros((count, count)), np.tile(np.eye(3), (count, count, 1, 1))
        for one, fits in self.fits.items():
            for other, fit in fits.items():
                pair, apart = (order[other], order[one]), abs(self.seconds[one] - self.seconds[other])
                doubt = DOUBT / (apart + 1e-3) if apart < LASTING_S else 1
                costs[pair] = (1 / DOUBT if (one, other) in self._grounded else doubt) / fit.spread**2
                steps[pair] = fit.matrix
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
                return partway(fit.matrix, np.clip((frame - other) / (third - other), -1.5, 1))
        return np.eye(3)

    def _join(self, frame: int, other: int, guess: np.ndarray | None, search: bool = False) -> None:
        if fit := locate(self.sketches[frame], self.sketches[other], guess, search):
            self._keep(frame, other, fit)

    def _keep(self, frame: int, other: int, fit: Fit) -> None:
        self.fits[frame][other], self.fits[other][frame] = fit, fit._replace(matrix=np.linalg.inv(fit.matrix))

    def _lasting(self, frame: int) -> dict[int, float]:
        """The spread of each of a sample's matches with one from another moment."""
        fits, now = self.fits[frame].items(), self.seconds[frame]
        return {at: fit.spread for at, fit in fits if abs(self.seconds[at] - now) >= LASTING_S}

    def _among(
        self, at: int, members: np.ndarray, order: np.ndarray, maps: np.ndarray
    ) -> tuple[int, Fit] | None:
        """A member of a group, and a sample's match with it by way of the ground that the group shows."""
        times, sketch = self.seconds[order], self.sketches[order[at]]
        nearest = members[np.argsort(abs(times[members] - times[at]), kind="stable")]
        near, gaps = nearest[0], times[nearest] - times[nearest[0]]
        # The first guess is that the camera keeps the pace that it has among the nearest members.
        far = np.argmax(abs(gaps) >= abs(times[at] - times[near]))
        guesses = [partway(maps[near, nearest[far]], (times[at] - times[near]) / (gaps[far] or np.inf))]
        for guess in (maps[near, at], np.eye(3)):
            if displacement(np.linalg.solve(guesses, guess), self.shape).min() > ALIKE * max(self.shape):
                guesses.append(guess)
        members = members[abs(times[members] - times[at]) >= LASTING_S]
        height, width = sketch.reliefs[0].shape[:2]
        margin = round(MARGIN * width)
        wide = height + 2 * margin, width + 2 * margin
        outward = sketch.outward((height, width)) @ translation(-margin, -margin)
        for guess in guesses:
            onto = maps[members, near] @ guess
            shares = overlap(onto, self.shape, self.shape)
            if not shares.any():
                continue
            showing = np.flatnonzero(shares >= NEAR * shares.max())
            blended = showing[spread(len(showing), BLENDED)]
            layers = [self.sketches[order[members[n]]].seen_by(onto[n] @ outward, wide) for n in blended]
            fit = locate(sketch, _median(layers), np.linalg.inv(outward), search=False)
            if fit and fit.spread >= SUPPORTED:
                other = shares.argmax()
                return members[other], fit._replace(matrix=onto[other] @ outward @ fit.matrix)
        return None

    def _placed(self, frame: int) -> bool:
        fits = self.fits[frame].items()
        return any(at in self.anchors and mutual_overlap(fit.matrix, self.shape) > NEAR for at, fit in fits)


def _median(pictures: list[tuple[np.ndarray, np.ndarray]]) -> Sketch:
    """Of pictures, each with where it is usable."""
    lumas, usable = map(np.stack, zip(*pictures, strict=True))
    counts = np.count_nonzero(usable, axis=0)
    ranked = np.sort(np.where((usable > 0) | (counts == 0), lumas, np.uint8(255)), axis=0)
    return Sketch(np.take_along_axis(ranked, counts[None] // 2, axis=0)[0], (counts > 0).view(np.uint8), 1)
