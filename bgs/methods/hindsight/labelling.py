"""A frame's way from the decoder's planes to a mask: choose its view, steady it, detect, and report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from bgs.methods.base import Clip, Output, Save, State, Suppressed
from bgs.methods.hindsight import exposure, model, shake
from bgs.methods.hindsight.detection import Changes, Detector, Found
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.views import MOVED_SHARE, Match
from bgs.numerics.picture import Picture, to_tile

NOTABLE_LIGHT = 12  # levels
AHEAD_S = 0.15  # from a frame to each of the two later ones that it is compared with, or the next after that
FURTHEST_S = 1.1  # a frame that is further ahead shows another moment
BURST_PIXELS = 1 << 24
LONGEST_BURST = 32


@dataclass
class Observed:
    """A frame after the test of its cells. `output` has all but its objects."""

    detector: Detector
    match: Match
    cells: np.ndarray
    changes: Changes | None
    output: Output

    @cached_property
    def look(self) -> np.ndarray:
        """Its cells in the scene's light."""
        return exposure.apply(exposure.inverse(self.match.light), self.cells)


class Labeller:
    """Labels frames in order of time. A mask depends on the scene, and on two frames just after its own."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        self.grid, self.settings, self.save = grid, settings, save
        self.detectors = {
            n: Detector(scene, grid.black, settings) for n, scene in model.scenes(state).items()
        }
        self.changes = model.changes(state)
        self.spare: list[np.ndarray] = []  # buffers for pixels, the last used at the end
        self.nothing = np.zeros((1, *grid.source), np.uint8)
        self.nothing.flags.writeable = False

    def outputs(self, clip: Clip, frames: range) -> Iterator[Output | None]:
        """Each frame's output; None for one that cannot be read."""
        for seen, looks in self.observe(clip, frames):
            if seen and seen.changes:
                self._add(seen.detector.find(seen.changes, np.stack(looks)), seen.match, seen.output)
                seen.output.appearance, seen.output.step = seen.changes.pixels, self.grid.scale
                self.spare.append(seen.changes.pixels)
            yield seen.output if seen else None

    def observe(self, clip: Clip, frames: range) -> Iterator[tuple[Observed | None, list[np.ndarray]]]:
        """Each frame and, if it changed, the `look` of itself and of the two ahead, where both are there."""
        seconds, waiting = clip.seconds, dict[int, Observed | None]()
        # Before a gap or the end, the last frame looks nowhere while earlier ones still look past it.
        stop = int(seconds.searchsorted(seconds[frames[-1]] + 2 * FURTHEST_S))
        observed = self._observe_all(clip, frames, range(frames.start, stop))

        def at(frame: int) -> Observed | None:
            while frame not in waiting:
                waiting.update([next(observed)])
            return waiting[frame]

        for frame in frames:
            seen, looks = at(frame), []
            if seen and seen.changes:
                second = _following(seconds, first := _following(seconds, frame))
                ahead = [at(first), at(second)] if frame < first < second else []
                looks = [each.look for each in ahead if each and each.detector is seen.detector]
                looks = [seen.look, *looks] if len(looks) == 2 else [seen.look]
            del waiting[frame]
            yield seen, looks

    def _add(self, found: Found, match: Match, output: Output) -> None:
        if found.labels is not None:
            mask, scale = self.grid.mask(found.labels), self.grid.scale
            mask = shake.shifted(mask, match.down * scale, match.right * scale) if match.shifted else mask
            output.mask = mask[None]
        if found.relit:
            note = Suppressed("lighting", self.grid.in_source(found.relit))
            output.suppressed = [*output.suppressed, (0, note)]

    def _observe_all(self, clip: Clip, own: range, frames: range) -> Iterator[tuple[int, Observed | None]]:
        """Those of `frames` that are beyond `own` are decoded only if they are asked for."""
        pictures, seconds = zip(frames, clip.read(frames), strict=True), clip.seconds
        # Decoding several frames in a row keeps the decoder's code and references in the caches.
        length = min(LONGEST_BURST, -(-BURST_PIXELS // (clip.shape[0] * clip.shape[1])))
        bursts = (list(islice(pictures, len(own[at : at + length]))) for at in range(0, len(own), length))
        for frame, picture in chain(chain.from_iterable(bursts), pictures):
            yield frame, self._observe(picture, float(seconds[frame])) if picture else None

    def _observe(self, picture: Picture, second: float) -> Observed:
        pixels = self.spare.pop() if self.spare else self.grid.blank()
        frame = Frame(self.grid.load(picture, pixels))
        view, match = self._recognise(frame)
        detector = self.detectors[view]
        if match.shifted:
            frame = Frame(
                shake.steadied(frame.pixels, match.down, match.right, detector.view.pixels, match.light)
            )

        change = next((change for change in self.changes if change.after < second <= change.by), None)
        turning = bool(change and change.moved and match.edges < MOVED_SHARE)
        changes = None if turning else detector.changes(frame, match, second)
        if not changes:
            self.spare.append(pixels)

        notes = [Suppressed("clock", self.grid.in_source(box)) for box in detector.clocks]
        notes += [Suppressed("restless", self.grid.in_source(box)) for box in detector.restless]
        if change and (turning or change.view == view):
            notes.append(Suppressed("camera moved" if change.moved else "lighting"))
        elif match.relit > NOTABLE_LIGHT:
            notes.append(Suppressed("lighting"))
        if match.shifted:
            notes.append(Suppressed("shake"))

        output = Output(self.nothing, suppressed=[(0, note) for note in notes])
        if self.save.score:
            score = shake.shifted(detector.score(frame, match), match.down, match.right)
            output.score = self.grid.full_size(score)[None]
        if self.save.background:
            lit = exposure.apply(match.light, detector.reference.pixels[-1, :3])
            planes = np.stack([shake.shifted(plane, match.down, match.right) for plane in lit])
            output.background = to_tile([self.grid.picture(planes)], self.grid.colour)
        return Observed(detector, match, frame.cells, changes, output)

    def _recognise(self, frame: Frame) -> tuple[int, Match]:
        matches = [
            (number, detector.view.match(frame, self.grid.black, self.settings))
            for number, detector in self.detectors.items()
        ]
        return max(matches, key=lambda each: each[1].merit)


def _following(seconds: np.ndarray, frame: int) -> int:
    """The first frame that is AHEAD_S later; this one itself if there is none so soon."""
    later = int(seconds.searchsorted(seconds[frame] + AHEAD_S))
    return later if later < len(seconds) and seconds[later] - seconds[frame] < FURTHEST_S else frame
