"""Labelling a moving camera's frames: each is placed on a mosaic, compared there, and warped back."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import cv2
import numpy as np

from bgs.methods.base import Clip, Output, Save, State, Suppressed
from bgs.methods.hindsight import exposure
from bgs.methods.hindsight.filters import dilate
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, Box, Grid, to_cells
from bgs.methods.hindsight.labelling import Comparer, Labeller, Observed, not_analysed
from bgs.methods.hindsight.moving import blur, mosaics, overlay
from bgs.methods.hindsight.moving.lens import Lens
from bgs.methods.hindsight.moving.placing import Ground, Place, Placer
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import Match
from bgs.numerics.causes import CLOCK
from bgs.numerics.homography import outline, project, scaling, translation, unit, warp
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.poses import MOVING, Landmark, Pose
from bgs.numerics.registration import Sketch

LEAST_KNOWN = 0.25  # of a frame, or else it is blind
BORNE_OUT = 0.6  # the share of a frame that must agree with the scene, for a guess of its place to stand


class Mosaic(Ground):
    """A fitted mosaic, ready for frames."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid.shape)
        self.unknown = ~dilate(self.known, CELL)  # a narrower strip could hold no object
        self.comparer = Comparer(state, mosaics.Canvas(self.shape, grid.space, grid.colour), settings, save)

    @cached_property
    def picture(self) -> bytes:
        """It as a landmark shows it."""
        return Landmark.encoded(self.sketches[0])

    def compare(self, pixels: np.ndarray, shown: np.ndarray, sweep: np.ndarray, second: float) -> Observed:
        """Test warped pixels, which moved by `sweep` since the last. Those not `shown` are the scene's."""
        probes, seen = exposure.probes(to_cells(pixels)), exposure.probes(to_cells(shown)) == 255
        seen |= not seen.any()
        detectors, black, matches = self.comparer.detectors, self.comparer.grid.black, {}
        for number, detector in detectors.items():
            light, flat = exposure.measure(
                detector.view.probes.compress(seen, 1), probes.compress(seen, 1), black
            )
            light = light if self.comparer.settings.exposure else exposure.unchanged()
            matches[number] = Match(light, 0, 0, flat, 1, exposure.size(light, detector.view.levels))
        view = max(matches, key=lambda number: matches[number].merit)
        filled = exposure.apply(matches[view].light, detectors[view].view.pixels)
        for plane, target in zip(blur.undone(pixels, filled, shown, sweep), filled, strict=True):
            cv2.copyTo(plane, shown, target)
        return self.comparer.compare(Frame(filled), view, matches[view], second)


class MovingLabeller(Labeller):
    """For a window whose state is `mosaics.fit`'s."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        super().__init__(state, grid, settings, save)
        self.layout = mosaics.layout(state)
        self.mosaics = [
            Mosaic(mosaics.mosaic(state, number), grid, mosaics.steady(settings), save)
            for number in range(len(self.layout.view))
        ]
        self.placer = Placer(self.layout, [*self.mosaics])
        self.lens = Lens(float(self.layout.bend), grid.shape)
        self.usable = self.lens.usable(self.layout.on_screen)
        self.beside: list[Landmark] = []  # of other views, to be stored with its own
        self.lettering = overlay.lettering(self.layout.on_screen)

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, or as blind if it cannot be placed."""

        def read(frames: range) -> Iterator[Sketch | None]:
            for picture in clip.read(frames):
                loaded = self.grid.load(picture, self.grid.blank()) if picture else None
                yield None if loaded is None else self.sketch(self.lens.straightened(loaded))

        straight = self.lens.straightened(pixels)
        place = self.placer.place(number, self.sketch(straight), read)
        if not place or self.mosaics[place.mosaic].knows(place.matrix) < LEAST_KNOWN:
            return not_analysed(self.grid, self.save, MOVING)
        mosaic, middle = self.mosaics[place.mosaic], outline(self.grid.shape)[2:3] / 2
        shown = warp(self.usable, place.matrix, mosaic.shape, 0, nearest=True) & mosaic.known
        sweep = (project(place.matrix, middle) - project(place.matrix @ self.placer.sweep, middle))[0]
        seen = mosaic.compare(mosaics.warped(straight, place.matrix, mosaic.shape), shown, sweep, second)
        if place.guessed and seen.match.flat < BORNE_OUT:
            return not_analysed(self.grid, self.save, MOVING)
        seen.restore = partial(self._restore, place, pixels)
        return seen

    def sketch(self, straight: np.ndarray) -> Sketch:
        """A straightened frame, ready for registration."""
        return Sketch(straight[0], self.usable)

    def pose(self, place: Place) -> Pose:
        """A place, in the mask's pixels and its view's plane."""
        mosaic, view = self.mosaics[place.mosaic], int(self.layout.view[place.mosaic])
        straight = self.lens.nearest_homography
        outward = scaling(self.grid.scale) @ np.linalg.inv(straight) @ self.layout.to_view[place.mosaic]
        landmark = Landmark(view, outward @ scaling(mosaic.sketches[0].factor), mosaic.picture)
        return Pose(
            view,
            unit(outward @ place.matrix @ straight @ scaling(1 / self.grid.scale)),
            (landmark, *self.beside),
        )

    def _restore(self, place: Place, pixels: np.ndarray, on_mosaic: Output) -> Output:
        """A frame's output, from that of its copy on a mosaic."""
        grid, mosaic, back = self.grid, self.mosaics[place.mosaic], np.linalg.inv(place.matrix)
        labels = warp(on_mosaic.mask[0] | mosaic.unknown, back, grid.shape, NOT_ANALYSED, nearest=True)
        labels = overlay.without(self.lens.bent(labels), self.layout.on_screen)
        output = Output(grid.mask(labels)[None], step=grid.step, pose=self.pose(place))
        if on_mosaic.appearance is not None:
            output.appearance = pixels
        back = scaling(grid.scale) @ back
        if on_mosaic.score is not None:
            output.score = self.lens.bent(warp(on_mosaic.score[0], back, grid.source, 0))[None]
        if on_mosaic.background is not None:
            output.background = np.stack(
                [self.lens.bent(warp(p, back, grid.source, 0)) for p in on_mosaic.background[0]]
            )[None]
        notes = [Suppressed(CLOCK, box.scaled(grid.scale)) for box in self.lettering]
        for _, note in on_mosaic.suppressed:
            if note.box is None:
                notes.append(note)
            elif box := _seen_box(Box(*note.box), back, Lens(self.lens.bend, grid.source)):
                notes.append(note._replace(box=box))
        output.suppressed = [(0, note) for note in notes]
        return output


def _seen_box(box: Box, matrix: np.ndarray, lens: Lens) -> Box | None:
    """The box around what a picture through this lens shows of a box on a mosaic."""
    size = lens.shape[::-1]
    corners = project(matrix @ translation(box.left, box.top), outline((box.height, box.width))).clip(0, size)
    if not np.ptp(corners, axis=0).all():
        return None
    corners = np.rint(lens.distorted(corners)).clip(0, size).astype(int)
    (left, top), (width, height) = corners.min(axis=0).tolist(), np.ptp(corners, axis=0).tolist()
    return Box(left, top, width, height) if width and height else None
