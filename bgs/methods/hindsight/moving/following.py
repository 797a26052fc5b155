"""Labelling a moving camera's frames: each is placed on a mosaic, compared there, and warped back."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import cv2
import numpy as np

from bgs.methods.base import Clip, Output, Save, State, Suppressed
from bgs.methods.hindsight import exposure, sampling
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
from bgs.numerics.homography import inverse, magnification, outline, project, scaling, translation, unit, warp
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

    def compare(
        self, pixels: np.ndarray, usable: np.ndarray, matrix: np.ndarray, sweep: np.ndarray, second: float
    ) -> Observed | None:
        """Test a frame that moved by `sweep` since the last; None if little of its ground is known."""
        around = project(matrix, outline(usable.shape)).clip(0, self.shape[::-1]) / CELL
        low, high = np.floor(around.min(axis=0)), np.ceil(around.max(axis=0))
        cells = Box(*np.r_[low, high - low].astype(int).tolist())
        box = cells.scaled(CELL)
        if not box.width * box.height:
            return None
        inward, size = translation(-box.left, -box.top) @ matrix, (box.height, box.width)
        shown = warp(usable, inward, size, 0, nearest=True) & self.known[box.area]
        if cv2.countNonZero(shown) < LEAST_KNOWN * usable.size * magnification(matrix, usable.shape) ** 2:
            return None
        pixels, all_cells = mosaics.warped(pixels, inward, size), np.zeros((4, *self.looks.shape), np.uint8)
        all_cells[:3, *cells.area], all_cells[3, *cells.area] = to_cells(pixels), to_cells(shown)
        probes, (seen,) = np.split(exposure.probes(all_cells), [3])
        seen = (seen == 255) | (seen.max() < 255)
        detectors, black, matches = self.comparer.detectors, self.comparer.grid.black, {}
        for number, detector in detectors.items():
            light, flat = exposure.measure(
                detector.view.probes.compress(seen, 1), probes.compress(seen, 1), black
            )
            light = light if self.comparer.settings.exposure else exposure.unchanged()
            matches[number] = Match(light, 0, 0, flat, 1, exposure.size(light, detector.view.levels))
        view = max(matches, key=lambda number: matches[number].merit)
        filled = exposure.apply(matches[view].light, detectors[view].view.pixels)
        part = filled[:, *box.area]
        for plane, target in zip(blur.undone(pixels, part, shown, sweep), part, strict=True):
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
        if not place:
            return not_analysed(self.grid, self.save, MOVING)
        middle = outline(self.grid.shape)[2:3] / 2
        sweep = (project(place.matrix, middle) - project(place.matrix @ self.placer.sweep, middle))[0]
        seen = self.mosaics[place.mosaic].compare(straight, self.usable, place.matrix, sweep, second)
        if not seen or (place.guessed and seen.match.flat < BORNE_OUT):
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
        outward = scaling(self.grid.scale) @ inverse(straight) @ self.layout.to_view[place.mosaic]
        landmark = Landmark(view, outward @ scaling(mosaic.sketches[0].factor), mosaic.picture)
        return Pose(
            view,
            unit(outward @ place.matrix @ straight @ scaling(1 / self.grid.scale)),
            (landmark, *self.beside),
        )

    def _restore(self, place: Place, pixels: np.ndarray, on_mosaic: Output) -> Output:
        """A frame's output, from that of its copy on a mosaic."""
        grid, mosaic, back = self.grid, self.mosaics[place.mosaic], inverse(place.matrix)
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
        notes += _seen([note for _, note in on_mosaic.suppressed], back, Lens(self.lens.bend, grid.source))
        output.suppressed = [(0, note) for note in notes]
        return output


def between(clip: Clip, frames: range, first_view: int, scene: np.ndarray, fixed: Labeller) -> MovingLabeller:
    """A labeller for frames in which a `fixed` camera turns away from its `scene`, whose plane is view 0."""
    grid, settings = fixed.grid, fixed.settings
    state = mosaics.fit(clip, frames, sampling.take(clip, frames, grid, settings.samples), grid, settings)
    labeller = MovingLabeller(state, grid, settings, fixed.save)
    layout = labeller.layout
    home = labeller.placer.search(
        labeller.sketch(labeller.lens.straightened(scene)), frames[0], len(layout.view)
    )
    joined = layout.view == (layout.view[home.mosaic] if home else -1)
    if home:
        layout.to_view[joined] = np.linalg.solve(
            layout.to_view[home.mosaic] @ home.matrix, layout.to_view[joined]
        )
    layout.view[:] = np.where(joined, 0, first_view + layout.view)
    usual = Sketch(scene[0])
    labeller.beside = [Landmark(0, scaling(usual.factor * grid.scale), Landmark.encoded(usual))]
    return labeller


def _seen(notes: list[Suppressed], matrix: np.ndarray, lens: Lens) -> list[Suppressed]:
    """Notes on a mosaic, with the boxes around what a picture through this lens shows of theirs."""
    boxed, size = [note for note in notes if note.box], lens.shape[::-1]
    boxes = np.array([note.box for note in boxed]).reshape(-1, 1, 4)
    corners = project(matrix, boxes[..., :2] + boxes[..., 2:] * outline((1, 1))).clip(0, size)
    bent = np.rint(lens.distorted(corners)).clip(0, size).astype(int)
    seen = np.hstack([bent.min(axis=1), np.ptp(bent, axis=1) * (np.ptp(corners, axis=1) > 0)]).tolist()
    moved = [note._replace(box=Box(*box)) for note, box in zip(boxed, seen, strict=True) if box[2] and box[3]]
    return [note for note in notes if not note.box] + moved
