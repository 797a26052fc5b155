"""Labelling a moving camera's frames: each is placed on a mosaic, compared there, and warped back."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.base import Clip, Output, Pose, Save, State, Suppressed
from bgs.methods.hindsight import exposure, sampling
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, Box, Grid, enlarged, outlines, to_cells
from bgs.methods.hindsight.labelling import Comparer, Labeller, Observed, not_analysed
from bgs.methods.hindsight.moving import mosaics, noticing
from bgs.methods.hindsight.moving.lens import Lens
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import Match
from bgs.numerics.homography import (
    Shape,
    inside,
    lattice,
    magnification,
    outline,
    project,
    scaling,
    translation,
    unit,
    warp,
)
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.registration import Fit, Sketch, align, match

MOVING = "moving"  # the cause of blindness
SURE = 0.5  # the spread of a fit beyond which no other guess is tried
MOST_SEARCHED = 8  # mosaics, for a frame that no guess fits
LEAST_KNOWN = 0.25  # of a frame, or else it is blind
LOYALTY = 0.01  # of a frame: how much more of it another mosaic must know
DOUBT_STEP_S = 0.1


class Mosaic:
    """A fitted mosaic, ready for frames."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        self.known = state["known"]
        self.shape: Shape = len(self.known) * CELL, self.known.shape[1] * CELL
        self.comparer = Comparer(state, mosaics.Canvas(self.shape, grid.space, grid.colour), settings, save)
        self.ground = enlarged(self.known * np.uint8(255), CELL)
        self._grid = grid

    @cached_property
    def sketches(self) -> list[Sketch]:
        """Its scene in each light."""
        factor = max(
            1, round(Sketch.factor_for(self._grid.shape) * min(1, max(self.shape) / max(self._grid.shape)))
        )
        return [Sketch(each.view.pixels[0], self.ground, factor) for each in self.comparer.detectors.values()]

    def knows(self, matrix: np.ndarray) -> float:
        """The share of a frame that lands on known ground."""
        points = project(matrix, lattice(self._grid.shape))
        columns, rows = (points[inside(points, self.shape, 0.5)] // CELL).astype(int).T
        return self.known[rows, columns].sum() / len(points)

    def compare(self, pixels: np.ndarray, shown: np.ndarray, second: float) -> Observed:
        """Test warped pixels. Where they are not `shown`, they are taken from the scene."""
        probes, seen = exposure.probes(to_cells(pixels)), exposure.probes(to_cells(shown)) == 255
        seen |= not seen.any()
        detectors, settings, black = self.comparer.detectors, self.comparer.settings, self.comparer.grid.black
        matches = {}
        for number, detector in detectors.items():
            light, flat = exposure.measure(
                detector.view.probes.compress(seen, 1), probes.compress(seen, 1), black
            )
            light = light if settings.exposure else exposure.unchanged()
            matches[number] = Match(light, 0, 0, flat, 1, exposure.size(light, detector.view.levels))
        view = max(matches, key=lambda number: matches[number].merit)
        filled = exposure.apply(matches[view].light, detectors[view].view.pixels)
        for plane, target in zip(pixels, filled, strict=True):
            cv2.copyTo(plane, shown, target)
        return self.comparer.compare(Frame(filled), view, matches[view], second)


class Place(NamedTuple):
    """Where a frame lies."""

    mosaic: int
    matrix: np.ndarray  # from its working pixels to the mosaic's


class MovingLabeller(Labeller):
    """Follows the camera from frame to frame, and starts afresh at each sample, so parts cannot differ."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid, settings, save)
        self.layout = mosaics.layout(state)
        self.mosaics = [
            Mosaic(mosaics.mosaic(state, number), grid, mosaics.steady(settings), save)
            for number in range(len(self.layout.view))
        ]
        self.lens = Lens(float(self.layout.bend), grid.shape)
        self.usable = self.lens.usable(self.layout.on_screen)
        self.lettering = _lettering(self.layout.on_screen)
        self._next, self._motion = 0, np.eye(3)
        self._last: Place | None = None

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, or as blind if it cannot be placed."""
        starts = self.layout.starts
        start = max(starts[starts <= number], default=number)
        if start > self._next or start == number:
            self._next = start
        for earlier, picture in zip(
            skipped := range(self._next, number), clip.read(skipped) if skipped else (), strict=True
        ):
            if picture:
                self._place(earlier, self.lens.straightened(self.grid.load(picture, self.grid.blank())))
        straight = self.lens.straightened(pixels)
        place = self._place(number, straight)
        if not place or self.mosaics[place.mosaic].knows(place.matrix) < LEAST_KNOWN:
            return replace(not_analysed(self.grid, self.save, MOVING), pose=place and self._pose(place))
        mosaic = self.mosaics[place.mosaic]
        shown = warp(self.usable, place.matrix, mosaic.shape, 0, nearest=True) & mosaic.ground
        seen = mosaic.compare(mosaics.warped(straight, place.matrix, mosaic.shape), shown, second)
        seen.restore = partial(self._restore, place, pixels)
        return seen

    def _place(self, number: int, pixels: np.ndarray) -> Place | None:
        """Register a frame, given the one before it."""
        layout, sketch = self.layout, Sketch(pixels[0], self.usable)
        after = int(layout.starts.searchsorted(number))
        guesses = [
            Place(int(layout.homes[at]), layout.placed[at]) for at in range(len(layout.starts))[after:][:1]
        ]
        fresh = bool(guesses) and (layout.starts[after] == number or not after)
        if fresh:
            self._last, self._motion = None, np.eye(3)
        elif self._last:
            guesses = [self._last._replace(matrix=self._last.matrix @ self._motion), self._last, *guesses]
        best: tuple[Fit, int] | None = None
        for guess in guesses:
            mosaic, matrix = self._best_mosaic(guess)
            for scene in self.mosaics[mosaic].sketches:
                if (fit := align(sketch, scene, matrix)) and (not best or fit.spread > best[0].spread):
                    best = fit, mosaic
            if best and best[0].spread >= SURE:
                break
        best = best or self._search(sketch, number)
        place = best and Place(best[1], best[0].matrix)
        self._motion = np.eye(3)
        if place and self._last:
            before = layout.between[place.mosaic, self._last.mosaic] @ self._last.matrix
            if np.isfinite(before).all():
                self._motion = unit(np.linalg.solve(before, place.matrix))
        self._last, self._next = place or self._last, number + 1
        return place

    def _best_mosaic(self, place: Place) -> Place:
        """The same place on the mosaic that knows most of the frame, at most nearly its sharpness."""
        maps = self.layout.between[:, place.mosaic] @ place.matrix
        loss = np.abs(np.log(magnification(maps, self.grid.shape)))
        merits = [
            mosaic.knows(matrix) - 0.05 * lost + LOYALTY * (number == place.mosaic) if lost < 2 else -1
            for number, (mosaic, matrix, lost) in enumerate(zip(self.mosaics, maps, loss, strict=True))
        ]
        best = int(np.argmax(merits))
        return Place(best, maps[best]) if merits[best] > -1 else place

    def _search(self, sketch: Sketch, number: int) -> tuple[Fit, int] | None:
        """Look for a frame, by its features, on the mosaics that were in use nearest in time."""
        homes = self.layout.homes[np.argsort(abs(self.layout.starts - number), kind="stable")]
        for mosaic in list(dict.fromkeys(homes.tolist()))[:MOST_SEARCHED]:
            if rough := match(sketch, self.mosaics[mosaic].sketches[0]):
                mosaic, matrix = self._best_mosaic(Place(mosaic, rough.matrix))
                if fit := align(sketch, self.mosaics[mosaic].sketches[0], matrix):
                    return fit, mosaic
        return None

    def _pose(self, place: Place) -> Pose:
        matrix = self.layout.to_view[place.mosaic] @ place.matrix
        return Pose(
            int(self.layout.view[place.mosaic]),
            unit(scaling(self.grid.scale) @ matrix @ scaling(1 / self.grid.scale)),
        )

    def _restore(self, place: Place, pixels: np.ndarray, on_mosaic: Output) -> Output:
        """A frame's output, from that of its copy on a mosaic."""
        grid, mosaic, back = self.grid, self.mosaics[place.mosaic], np.linalg.inv(place.matrix)
        labels = warp(on_mosaic.mask[0] | ~mosaic.ground, back, grid.shape, NOT_ANALYSED, nearest=True)
        labels = self.lens.bent(labels) * self.layout.on_screen
        output = Output(grid.mask(labels)[None], pose=self._pose(place))
        if on_mosaic.appearance is not None:
            output.appearance, output.step = pixels, grid.scale
        back = scaling(grid.scale) @ back
        if on_mosaic.score is not None:
            output.score = self.lens.bent(warp(on_mosaic.score[0], back, grid.source, 0))[None]
        if on_mosaic.background is not None:
            output.background = np.stack(
                [self.lens.bent(warp(p, back, grid.source, 0)) for p in on_mosaic.background[0]]
            )[None]
        notes = [Suppressed("clock", box.scaled(grid.scale)) for box in self.lettering]
        for _, note in on_mosaic.suppressed:
            if note.box is None:
                notes.append(note)
            elif box := _seen_box(Box(*note.box), back, grid.source):
                notes.append(note._replace(box=box))
        output.suppressed = [(0, note) for note in notes]
        return output


class AlertLabeller(Labeller):
    """For a camera that is in place in its samples, but may have turned away and back between two."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid, settings, save)
        self._home = noticing.Home(self.comparer)
        self._gaps: dict[int, MovingLabeller | None] = {}

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, wherever the camera points."""
        frame = Frame(pixels)
        view, found = self.comparer.recognise(frame)
        if found.edges < noticing.IN_PLACE:
            gap = int(self.state["in_place"].searchsorted(second))
            if self._gaps.get(gap, True) and not self._home.find(frame, view, found).stray <= noticing.SWAYED:
                if gap not in self._gaps:
                    self._gaps = {gap: self._examine(clip, gap)}
                if labeller := self._gaps[gap]:
                    return labeller.see(clip, number, pixels, second)
        return self.comparer.compare(frame, view, found, second)

    def _examine(self, clip: Clip, gap: int) -> MovingLabeller | None:
        """A labeller for the frames between two samples that are in place, if the camera moved there."""
        seconds, edges = clip.seconds, np.r_[-np.inf, self.state["in_place"], np.inf]
        first, stop = seconds.searchsorted(edges[gap : gap + 2]).tolist()
        frames = first + np.unique(seconds[first:stop] // DOUBT_STEP_S, return_index=True)[1]
        seen = (Frame(self.grid.load(each, self.grid.blank())) for each in clip.read(frames) if each)
        if not self._home.left_in(seen):
            return None
        low, high = seconds.searchsorted(self.state["window"]).tolist()
        own = range(max(first, low), max(min(stop, high), first, low) + 1)
        taken = sampling.take(clip, own, self.grid, self.settings.samples)
        state = mosaics.fit(clip, own, taken, self.grid, self.settings)
        return MovingLabeller(state, self.grid, self.settings, self.save)


def _lettering(usable: np.ndarray) -> list[Box]:
    """The boxes of what is not usable, apart from the rim and bars."""
    picture = Box(*cv2.boundingRect(usable))
    boxes = (Box(*cv2.boundingRect(each)) for each in outlines(1 - usable[picture.area]))
    return [box._replace(left=box.left + picture.left, top=box.top + picture.top) for box in boxes]


def _seen_box(box: Box, matrix: np.ndarray, shape: Shape) -> Box | None:
    """The box around what a picture shows of a box on a mosaic."""
    corners = project(matrix @ translation(box.left, box.top), outline((box.height, box.width)))
    (left, top), (right, bottom) = (
        np.clip([corners.min(axis=0), corners.max(axis=0)], 0, shape[::-1]).astype(int).tolist()
    )
    return Box(left, top, right - left, bottom - top) if left < right and top < bottom else None
