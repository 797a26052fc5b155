"""Placing each frame on a mosaic. It starts afresh at each sample, so parts of a window cannot differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bgs.methods.base import State
from bgs.methods.hindsight import model
from bgs.methods.hindsight.grid import CELL
from bgs.methods.hindsight.moving.mosaics import Layout
from bgs.numerics.homography import Shape, displacement, inside, lattice, magnification, project, unit
from bgs.numerics.picture import enlarged
from bgs.numerics.registration import SURE, Fit, Sketch, align, match, slide

MOST_SEARCHED = 4  # mosaics, for a frame that no guess fits
SEARCH_EVERY = 4  # frames, while none fits
LOYALTY = 0.01  # of a frame: how much more of it another mosaic must know
RESCALING = 0.05  # of a frame: the cost of each factor of e between its scale and a mosaic's
STEADY = 0.04  # of the picture's longer side: how far the camera may be from an even course


class Place(NamedTuple):
    """Where a frame lies."""

    mosaic: int
    matrix: np.ndarray  # from its straightened working pixels to the mosaic's
    guessed: bool = False  # from the samples around it, since it has no corners to go by


class Ground:
    """What a mosaic shows, for frames of this `shape` to be registered with."""

    def __init__(self, state: State, shape: Shape) -> None:
        self._state, self._shape = state, shape
        self.known = enlarged(state["known"] * np.uint8(255), CELL)
        self.shape: Shape = self.known.shape

    @cached_property
    def sketches(self) -> list[Sketch]:
        """Its scene in each light, about as finely as a frame's sketch."""
        factor = max(1, round(Sketch.factor_for(self._shape) * min(1, max(self.shape) / max(self._shape))))
        return [Sketch(scene.mean[0], self.known, factor) for scene in model.scenes(self._state).values()]

    def knows(self, matrix: np.ndarray) -> float:
        """The share of a frame that lands on known ground."""
        points = project(matrix, lattice(self._shape))
        columns, rows = points[inside(points, self.shape, 0.5)].astype(int).T
        return np.count_nonzero(self.known[rows, columns]) / len(points)


class Placer:
    """Follows the camera from frame to frame."""

    def __init__(self, layout: Layout, grounds: list[Ground]) -> None:
        self.layout, self.grounds, self.shape = layout, grounds, layout.on_screen.shape
        self.motion = np.eye(3)  # from the last frame to the one before it
        self.sweep = np.eye(3)  # the same, or the best guess of it just after a fresh start
        self._next = self._seen = 0  # the frame that is due, and that of `_last`
        self._last: Place | None = None

    def place(
        self, number: int, sketch: Sketch, read: Callable[[range], Iterable[Sketch | None]]
    ) -> Place | None:
        """Where a frame lies. Those since the last sample that it was not asked about, it has to `read`."""
        starts = self.layout.starts
        passed = starts[: starts.searchsorted(number, "right")]
        if skipped := range(max(self._next, passed[-1]) if len(passed) else number, number):
            for earlier, seen in zip(skipped, read(skipped), strict=True):
                if seen:
                    self._follow(earlier, seen)
        self._next = number + 1
        return self._follow(number, sketch)

    def search(self, sketch: Sketch, number: int, most: int = MOST_SEARCHED) -> Place | None:
        """Look for a picture, by its features, on the mosaics that were in use nearest to a frame."""
        homes = self.layout.homes[np.argsort(abs(self.layout.starts - number), kind="stable")]
        for mosaic in list(dict.fromkeys(homes.tolist()))[:most]:
            rough = match(sketch, self.grounds[mosaic].sketches[0])
            if rough and (place := self._aligned(sketch, [Place(mosaic, rough.matrix)])):
                return place
        return None

    def _follow(self, number: int, sketch: Sketch) -> Place | None:
        starts = self.layout.starts
        if not len(starts):
            return None
        after = int(starts.searchsorted(number))
        if not after or number in starts[after : after + 1]:
            self._last, self.motion = None, np.eye(3)
        between = self._between(number, after)
        guesses = [between or self._sample(min(after, len(starts) - 1))]
        if last := self._last:
            guesses = [last._replace(matrix=last.matrix @ self.motion), *guesses]
        place = self._aligned(sketch, guesses)
        place = place or self._slid(sketch, guesses[-1])
        if not place and between and self._steady(after):
            place = self._best_mosaic(between)  # something covers the view
        if not place and (not last or (number - self._seen) % SEARCH_EVERY == 1):
            place = self.search(sketch, number)
        step = self._from(place, last) if place and last and self._seen == number - 1 else np.eye(3)
        self.motion = self.sweep = step if np.isfinite(step).all() else np.eye(3)
        if not place:
            return between and self._best_mosaic(between)._replace(guessed=True)
        if not last and (before := self._between(number - 1, after)):
            self.sweep = self._from(place, before)
        self._last, self._seen = place, number
        return place

    def _aligned(self, sketch: Sketch, guesses: list[Place]) -> Place | None:
        best: tuple[Fit, int] | None = None
        for guess in guesses:
            mosaic, matrix, _ = self._best_mosaic(guess)
            for scene in self.grounds[mosaic].sketches:
                if (fit := align(sketch, scene, matrix)) and (not best or fit.spread > best[0].spread):
                    best = fit, mosaic
            if best and best[0].spread >= SURE:
                break
        return best and Place(best[1], best[0].matrix)

    def _slid(self, sketch: Sketch, guess: Place) -> Place | None:
        """For a frame that has jumped further than corners can be followed, or is too blurred to have any."""
        mosaic, matrix, _ = self._best_mosaic(guess)
        shifted = slide(sketch, self.grounds[mosaic].sketches[0], matrix)
        return (
            None
            if shifted is None
            else self._aligned(sketch, [Place(mosaic, shifted)]) or Place(mosaic, shifted)
        )

    def _sample(self, at: int) -> Place:
        return Place(int(self.layout.homes[at]), self.layout.placed[at])

    def _from(self, one: Place, other: Place) -> np.ndarray:
        """The map from one frame to another; NaN if nothing joins them."""
        return np.linalg.inv(other.matrix) @ self.layout.between[other.mosaic, one.mosaic] @ one.matrix

    def _between(self, number: int, after: int) -> Place | None:
        """Where a frame would be if the camera moved evenly, as it does from the sample before to `after`."""
        starts = self.layout.starts
        if not 0 < after < len(starts):
            return None
        before, share = (
            self._sample(after - 1),
            (number - starts[after - 1]) / (starts[after] - starts[after - 1]),
        )
        if share == 1:
            return self._sample(after)
        step = np.eye(3) + share * (self._from(self._sample(after), before) - np.eye(3))
        return before._replace(matrix=unit(before.matrix @ step)) if np.isfinite(step).all() else None

    def _steady(self, after: int) -> bool:
        """Whether the camera keeps its pace up to a sample, by those beside it and by the last frame seen."""
        starts = self.layout.starts

        def near(one: Place | None, other: Place | None) -> bool:
            apart = displacement(self._from(one, other), self.shape) if one and other else np.inf
            return bool(apart < STEADY * max(self.shape))

        return near(self._last, self._between(self._seen, after)) and (
            near(self._between(starts[after], after - 1), self._sample(after))
            or near(self._between(starts[after - 1], after + 1), self._sample(after - 1))
        )

    def _best_mosaic(self, place: Place) -> Place:
        """The same place on the mosaic that knows most of the frame, at nearly its scale."""
        maps = self.layout.between[:, place.mosaic] @ place.matrix
        rescaled = np.abs(np.log(magnification(maps, self.shape)))
        merits = [
            ground.knows(matrix) - RESCALING * by + LOYALTY * (number == place.mosaic) if by < 2 else -1
            for number, (ground, matrix, by) in enumerate(zip(self.grounds, maps, rescaled, strict=True))
        ]
        best = int(np.argmax(merits))
        return Place(best, maps[best]) if merits[best] > -1 else place
