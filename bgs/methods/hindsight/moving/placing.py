"""Placing each frame on a mosaic. It starts afresh at each sample, so parts of a window cannot differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bgs.methods.base import State
from bgs.methods.hindsight import model
from bgs.methods.hindsight.grid import CELL
from bgs.methods.hindsight.moving.mosaics import Layout
from bgs.numerics.homography import (
    Shape,
    displacement,
    inverse,
    lattice,
    magnification,
    partway,
    project,
    unit,
)
from bgs.numerics.picture import enlarged
from bgs.numerics.registration import FAR, SURE, Fit, Sketch, align, locate, shifts

MOST_SEARCHED = 4  # mosaics, for a frame that no guess fits
SEARCH_EVERY = 4  # frames, while none fits
LOYALTY = 0.01  # how much more familiar another mosaic must be with a frame
RESCALING = 0.05  # and the cost in that of each factor of e between their scales
HALF_FAMILIAR = 3  # looks at the ground
SLOW = 0.03  # of the picture's longer side in a frame: a camera this slow does not lose its ground
COASTING = 10  # frames for which the camera is taken to keep its pace


class Place(NamedTuple):
    """Where a frame lies."""

    mosaic: int
    matrix: np.ndarray  # from its straightened working pixels to the mosaic's
    spread: float = 0  # that of its fit, if it has one
    guessed: bool = False  # so the picture has yet to bear it out


class Ground:
    """What a mosaic shows, for frames of this `shape` to be registered with."""

    def __init__(self, state: State, shape: Shape) -> None:
        self._state, self._shape, self.looks = state, shape, state["looks"]
        self.known = enlarged((self.looks > 0) * np.uint8(255), CELL)
        self.shape: Shape = self.known.shape

    @cached_property
    def sketches(self) -> list[Sketch]:
        """Its scene in each light, about as finely as a frame's sketch."""
        factor = max(1, round(Sketch.factor_for(self._shape) * min(1, max(self.shape) / max(self._shape))))
        return [Sketch(scene.mean[0], self.known, factor) for scene in model.scenes(self._state).values()]


class Placer:
    """Follows the camera from frame to frame."""

    def __init__(self, layout: Layout, grounds: list[Ground]) -> None:
        self.layout, self.grounds, self.shape = layout, grounds, layout.on_screen.shape
        self.sweep = np.eye(3)  # from the last frame to the one before it
        self._pace = np.eye(3)  # the same, but smoothed while fits are poor
        self._next = self._seen = 0  # the frame that is due, and that of `_last`
        self._last: Place | None = None  # the latest that was found
        size = np.max([(0, 0), *(ground.looks.shape for ground in grounds)], axis=0) + 2
        self._familiarity = np.zeros((len(grounds), *size), np.float32)  # of each cell, within a blank rim
        for plane, ground in zip(self._familiarity[:, 1:, 1:], grounds, strict=True):
            rows, columns = ground.looks.shape
            plane[:rows, :columns] = ground.looks / (ground.looks + np.float32(HALF_FAMILIAR))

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
            if fit := locate(sketch, self.grounds[mosaic].sketches[0]):
                return Place(mosaic, fit.matrix, fit.spread)
        return None

    def _follow(self, number: int, sketch: Sketch) -> Place | None:
        starts = self.layout.starts
        if not len(starts):
            return None
        after = int(starts.searchsorted(number))
        sampled = number in starts[after : after + 1]
        if sampled or not after:
            self._last, self._pace = None, np.eye(3)
        last, since = self._last, number - self._seen
        even = None if sampled else self._between(number, after)
        onward = last and self._onward(last, since, after)
        ahead = last and since == 1 and last._replace(matrix=last.matrix @ self._pace)
        guesses = [each for each in (ahead or onward, even) if each] or [
            self._sample(min(after, len(starts) - 1))
        ]
        place = self._aligned(sketch, guesses) or (self._best_mosaic(guesses[0]) if sampled else None)
        self.sweep = self._pace
        if not place and last and onward and self._covered(last, onward, since):
            return self._best_mosaic(onward)._replace(spread=0)
        if not place and (not last or since % SEARCH_EVERY == 1):
            place = self.search(sketch, number)
        if not place:
            guess = onward or even
            return guess and self._best_mosaic(guess)._replace(spread=0, guessed=True)
        before, since = (last, since) if last else (self._between(number - 1, after), 1)
        if before and np.isfinite(way := self._from(place, before)).all():
            self.sweep = partway(way, 1 / since)
        self._pace = self.sweep if place.spread >= SURE else unit(self._pace + self.sweep)
        self._last, self._seen = place, number
        return place

    def _aligned(self, sketch: Sketch, guesses: list[Place]) -> Place | None:
        """The first place that is sure, or else the best: at each guess, and then around the last."""
        found, merit = None, 0.0

        def attempts() -> Iterator[tuple[int, Fit | None, float]]:
            for guess in guesses:
                mosaic, matrix, *_ = self._best_mosaic(guess)
                sizes = 4 if guess is guesses[-1] else 2
                yield from (
                    (mosaic, align(sketch, each, matrix, sizes), 0) for each in self.grounds[mosaic].sketches
                )
            scene = self.grounds[mosaic].sketches[0]
            for rough in () if found and found.spread >= FAR else shifts(sketch, scene, matrix):
                yield mosaic, align(sketch, scene, rough), FAR

        for mosaic, fit, least in attempts():
            if fit and fit.spread >= least and fit.merit > merit:
                found, merit = Place(mosaic, fit.matrix, fit.spread), fit.merit
                if fit.spread >= SURE:
                    break
        return found

    def _sample(self, at: int) -> Place:
        return Place(int(self.layout.homes[at]), self.layout.placed[at])

    def _from(self, one: Place, other: Place) -> np.ndarray:
        """The map from one frame to another; NaN if nothing joins them."""
        return inverse(other.matrix) @ self.layout.between[other.mosaic, one.mosaic] @ one.matrix

    def _towards(self, place: Place, frame: int, sample: int, number: int) -> Place | None:
        """Where frame `number` is if the camera moves evenly from a frame's place to a sample."""
        if (
            sample >= len(self.layout.starts)
            or np.isnan(way := self._from(self._sample(sample), place)).any()
        ):
            return None
        share = (number - frame) / (self.layout.starts[sample] - frame)
        return place._replace(matrix=place.matrix @ partway(way, share))

    def _between(self, number: int, after: int) -> Place | None:
        """Where a frame is if the camera moves evenly from the sample before it to the one `after`."""
        return (
            self._towards(self._sample(after - 1), self.layout.starts[after - 1], after, number)
            if after
            else None
        )

    def _onward(self, last: Place, since: int, after: int) -> Place | None:
        """The same from the last place that was found. With no sample to go to, it coasts for a while."""
        if even := self._towards(last, self._seen, after, self._seen + since):
            return even
        return last._replace(matrix=last.matrix @ partway(self._pace, since)) if since <= COASTING else None

    def _covered(self, last: Place, onward: Place, since: int) -> bool:
        """Whether the ground is out of sight because something came in front of it, and not by a turn."""
        paces = displacement(np.stack([self._pace, self._from(onward, last)]), self.shape) / [1, since]
        return last.spread < SURE and paces.max() < SLOW * max(self.shape)

    def _best_mosaic(self, place: Place) -> Place:
        """The same place on the mosaic that knows its ground best, at nearly its scale."""
        maps = self.layout.between[:, place.mosaic] @ place.matrix
        rescaled = np.abs(np.log(magnification(maps, self.shape)))
        if len(near := np.flatnonzero(rescaled < 2)) < 2:
            return place
        cells = (
            (project(maps[near], lattice(self.shape)) / CELL + 1)
            .clip(0, np.subtract(self._familiarity.shape[:0:-1], 1))
            .astype(int)
        )
        familiar = self._familiarity[near[:, None], cells[..., 1], cells[..., 0]].mean(axis=1)
        best = near[np.argmax(familiar - RESCALING * rescaled[near] + LOYALTY * (near == place.mosaic))]
        return place._replace(mosaic=int(best), matrix=maps[best])
