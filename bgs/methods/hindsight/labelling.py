"""A frame's way from the decoder's planes to a mask: choose its view, steady it, detect, and report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from math import gcd

import numpy as np

from bgs.methods.base import Clip, Output, Save, State, Suppressed
from bgs.methods.hindsight import exposure, model, shake
from bgs.methods.hindsight.detection import Detector, Found
from bgs.methods.hindsight.features import Changes
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Box, Grid
from bgs.methods.hindsight.settings import Settings
from bgs.methods.hindsight.stopped import FEWEST_CELLS, Held
from bgs.methods.hindsight.views import Match
from bgs.numerics.causes import FAINT, LIGHTING, SHAKE
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.picture import to_tile

NOTABLE_LIGHT = 12  # levels
AHEAD_S = 0.15  # from a frame to each of the two later ones that it is compared with, or the next after that
FURTHEST_S = 1.1  # a frame that is further ahead shows another moment
GOING_S = 0.5  # before a held object goes, from when it is foreground again
BURST_PIXELS = 1 << 24
LONGEST_BURST = 32
COARSEST = 8  # the step of a large empty mask, which is then cheap to check and to store


@dataclass
class Observed:
    """A frame after the test of its cells. `output` has all but its objects."""

    comparer: Comparer
    detector: Detector
    match: Match
    second: float
    frame: Frame
    changes: Changes | None
    held: Held | None
    output: Output
    restore: Callable[[Output], Output] | None = None  # for a frame that was warped to be compared

    @cached_property
    def look(self) -> np.ndarray:
        """Its cells in the scene's light."""
        return exposure.apply(exposure.inverse(self.match.light), self.frame.cells)

    def add_going(self, later: np.ndarray) -> None:
        """Count as changed the parts of held objects that a later look shows gone.

        Where the ground was taken for the object, they are the only sign of what arrives on it.
        """
        if self.held and len(going := self.held.going(self.look, later)) >= FEWEST_CELLS:
            noise = self.changes.noise if self.changes else 1.0
            self.changes = self.detector.without(self.held, going, self.frame, self.match, noise)

    def finished(self, looks: list[np.ndarray]) -> Output:
        """The output with its objects."""
        if self.changes:
            self.comparer.add(
                self.detector.find(self.changes, self.match, self.second, looks), self.match, self.output
            )
            self.output.appearance = self.changes.pixels
        return self.restore(self.output) if self.restore else self.output


class Comparer:
    """Compares frames with the scenes of one camera position, in order of time."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        self.grid, self.settings, self.save = grid, settings, save
        self.detectors = {
            n: Detector(scene, grid.black, settings) for n, scene in model.scenes(state).items()
        }
        self.changes = model.changes(state)
        self.blank_step = gcd(*grid.source, COARSEST) if grid.scale > 1 else 1
        self.blank = np.zeros((1, *(side // self.blank_step for side in grid.source)), np.uint8)

    def recognise(self, frame: Frame) -> tuple[int, Match]:
        """The number of the view that fits a frame best, and how it does."""
        matches = [
            (number, detector.view.match(frame, self.grid.black, self.settings))
            for number, detector in self.detectors.items()
        ]
        return max(matches, key=lambda each: each[1].merit)

    def compare(self, frame: Frame, view: int, match: Match, second: float) -> Observed:
        """Test the cells of a frame that has been recognised."""
        detector = self.detectors[view]
        if match.shifted:
            frame = Frame(
                shake.steadied(frame.pixels, match.down, match.right, detector.view.pixels, match.light)
            )
        changes, noted = detector.test(frame, match, second)
        notes = [Suppressed(cause, self.grid.in_source(box)) for cause, box in noted]
        switched = any(each.after < second <= each.by and each.view == view for each in self.changes)
        if switched or match.relit > NOTABLE_LIGHT:
            notes.append(Suppressed(LIGHTING))
        if match.shifted:
            notes.append(Suppressed(SHAKE))

        output = Output(self.blank, suppressed=[(0, note) for note in notes], step=self.blank_step)
        if self.save.score:
            score = shake.shifted(detector.score(frame, match), match.down, match.right)
            output.score = self.grid.full_size(score)[None]
        if self.save.background:
            lit = exposure.apply(match.light, detector.reference.pixels[-1, :3])
            planes = np.stack([shake.shifted(plane, match.down, match.right) for plane in lit])
            output.background = to_tile([self.grid.picture(planes)], self.grid.colour)
        return Observed(self, detector, match, second, frame, changes, detector.held, output)

    def add(self, found: Found, match: Match, output: Output) -> None:
        """Put what was found in a frame into its output."""
        if found.labels is not None:
            labels = shake.shifted(found.labels, match.down, match.right) if match.shifted else found.labels
            output.mask, output.step = self.grid.mask(labels)[None], self.grid.step
        notes = [Suppressed(cause, self.grid.in_source(box)) for cause, box in found.dismissed]
        for left, top, width, height in found.faint:
            box = Box(left + match.right, top + match.down, width, height)
            notes.append(Suppressed(FAINT, box.scaled(self.grid.scale)))
        output.suppressed = [*output.suppressed, *((0, note) for note in notes)]


class Labeller:
    """Labels frames in order of time. A mask depends on the scene, and on two frames just after its own."""

    def __init__(self, state: State, grid: Grid, settings: Settings, save: Save) -> None:
        self.state, self.grid, self.settings, self.save = state, grid, settings, save
        self.spare: list[np.ndarray] = []  # buffers for pixels, the last used at the end
        self.in_use: dict[int, np.ndarray] = {}  # by frames that are not yet labelled

    @cached_property
    def comparer(self) -> Comparer:
        """That of a camera that stays in place."""
        return Comparer(self.state, self.grid, self.settings, self.save)

    def outputs(self, clip: Clip, frames: range) -> Iterator[Output]:
        """Each frame's output."""
        for seen, looks in self.observe(clip, frames):
            yield seen.finished(looks) if isinstance(seen, Observed) else seen

    def observe(self, clip: Clip, frames: range) -> Iterator[tuple[Observed | Output, list[np.ndarray]]]:
        """Each frame and, if it needs them, its `look` and those of the two ahead, where both are there."""
        seconds, waiting = clip.seconds, dict[int, Observed | Output]()
        # Before a gap or the end, the last frame looks nowhere while earlier ones still look past it.
        stop = int(seconds.searchsorted(seconds[frames[-1]] + 2 * FURTHEST_S))
        observed = self._observe_all(clip, frames, range(frames.start, stop))
        following = dict(enumerate(_following(seconds, range(frames.start, stop)), frames.start))

        def at(frame: int) -> Observed | Output:
            while frame not in waiting:
                waiting.update([next(observed)])
            return waiting[frame]

        for frame in frames:
            seen, looks = at(frame), []
            if isinstance(seen, Observed) and (seen.changes or seen.held):
                second = following[first := following[frame]]
                ahead = [at(first), at(second)] if frame < first < second else []
                looks = [a.look for a in ahead if isinstance(a, Observed) and a.detector is seen.detector]
                looks = [seen.look, *looks] if len(looks) == 2 else [seen.look]
                if seen.held and len(looks) > 1:
                    seen.add_going(looks[2 if seconds[second] - seconds[frame] <= GOING_S else 1])
            del waiting[frame]
            yield seen, looks
            if frame in self.in_use:
                self.spare.append(self.in_use.pop(frame))

    def see(self, clip: Clip, number: int, pixels: np.ndarray, second: float) -> Observed | Output:
        """A frame after the test of its cells, or its whole output if it cannot be tested."""
        frame = Frame(pixels)
        return self.comparer.compare(frame, *self.comparer.recognise(frame), second)

    def _observe_all(self, clip: Clip, own: range, frames: range) -> Iterator[tuple[int, Observed | Output]]:
        """Those of `frames` that are beyond `own` are decoded only if they are asked for."""
        pictures, seconds = zip(frames, clip.read(frames), strict=True), clip.seconds
        # Decoding several frames in a row keeps the decoder's code and references in the caches.
        length = min(LONGEST_BURST, max(1, BURST_PIXELS // (clip.shape[0] * clip.shape[1])))
        bursts = (list(islice(pictures, len(own[at : at + length]))) for at in range(0, len(own), length))
        for frame, picture in chain(chain.from_iterable(bursts), pictures):
            if not picture:
                yield frame, not_analysed(self.grid, self.save)
                continue
            pixels = self.grid.load(picture, self.spare.pop() if self.spare else self.grid.blank())
            seen = self.see(clip, frame, pixels, float(seconds[frame]))
            if isinstance(seen, Observed) and (seen.changes or seen.held):
                self.in_use[frame] = pixels
            else:
                self.spare.append(pixels)
            yield frame, seen


def not_analysed(grid: Grid, save: Save, blind: str | None = None) -> Output:
    """The output for a frame of which nothing can be said."""
    channels = 1 if grid.colour == "grey" else 3
    return Output(
        np.full((1, *grid.source), NOT_ANALYSED, np.uint8),
        np.zeros((1, *grid.source), np.float32) if save.score else None,
        np.zeros((1, channels, *grid.source), np.uint8) if save.background else None,
        blind=blind,
    )


def _following(seconds: np.ndarray, frames: range) -> list[int]:
    """For each, the first frame that is AHEAD_S later; itself if there is none so soon."""
    now = seconds[frames.start : frames.stop]
    later = seconds.searchsorted(now + AHEAD_S)
    soon = (later < len(seconds)) & (seconds.take(later, mode="clip") - now < FURTHEST_S)
    return np.where(soon, later, frames).tolist()
