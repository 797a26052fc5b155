"""`--quick`: keyframes are compared with the scene, and the frames around a change are labelled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from bgs.analysis.coverage import skim_cause
from bgs.analysis.geometry import region_mask
from bgs.engine.clip import Clip
from bgs.engine.graphs.segments import Opened, Part, Sink, encode_and_detect
from bgs.footage.index import Damaged
from bgs.methods.base import Output, State, WindowMethod
from bgs.numerics.picture import Picture, enlarged
from bgs.time import FOREVER, SECOND

LONGEST = 5 * SECOND + 10_000  # before a keyframe, that may be skimmed; 150 frames at 29.97 a second fit
FEWEST_FRAMES = 3  # from keyframe to keyframe; with fewer, looking first would only add work
MARGIN = SECOND  # of quiet that is analysed on each side of a change
HIDDEN = 3 * SECOND  # the same where it begins or ends inside the picture: the tracker bridges so much
MOST_KEPT = 16  # keyframes


class Selection:
    """Which of a window's frames are to be analysed. It grows as changes are noticed."""

    def __init__(self, times: np.ndarray, keyframes: np.ndarray, own: range, required: np.ndarray) -> None:
        """`required` is True for those of the frames `own` that must be analysed, whatever they show."""
        self._times, self._keys, self._own = times, np.flatnonzero(keyframes), own
        self._next = np.searchsorted(self._keys, np.arange(len(times)), "right")  # each frame's next keyframe
        self._until = np.append(times[self._keys], FOREVER)[self._next]
        lengths = np.diff(self._keys, prepend=0, append=len(times))[self._next]
        spans = self._until - np.append(times[0], times[self._keys])[self._next]
        # Frames before those that may be skimmed must be decoded anyway. Past twice as long, little is saved.
        self.wanted = (self._until - times > LONGEST) | (spans > 2 * LONGEST) | (lengths < FEWEST_FRAMES)
        self.wanted[own.start : own.stop] |= required
        self._done = np.ones(len(times), bool)
        self._done[own.start : own.stop] = False

    def probes(self) -> list[int]:
        """The keyframes before and after each frame that may be skimmed."""
        following = self._next[~self._done & ~self.wanted]
        return self._keys[np.union1d(following[following > 0] - 1, following)].tolist()

    def notice(self, frame: int, margin: int = MARGIN) -> None:
        """Want the frames around one that shows something, from where their decoding starts."""
        first, stop = self._times.searchsorted(self._times[frame] + np.array([-margin, margin + 1]))
        before = self._next[max(0, min(first, frame - 1))]
        self.wanted[self._keys[before - 1] if before else 0 : stop] = True

    def runs(self) -> Iterator[tuple[range, Iterator[int]]]:
        """Frames not yet given that start with a wanted one, each with as many as turn out to be wanted."""
        while (waiting := self.wanted & ~self._done).any():
            first = int(waiting.argmax())
            frames = range(first, first + int(np.append(self._done[first:], True).argmax()))
            yield frames, self._while_wanted(frames)

    def _while_wanted(self, frames: range) -> Iterator[int]:
        for frame in frames:
            if not self.wanted[frame]:
                return
            self._done[frame] = True
            yield frame

    def skimmed(self) -> tuple[list[range], int]:
        """The frames that are left, and the longest time from the first of any to its next keyframe."""
        edges = np.flatnonzero(np.diff(~self._done, prepend=False, append=False)).reshape(-1, 2).tolist()
        return [range(*ends) for ends in edges], int((self._until - self._times)[~self._done].max(initial=0))


@dataclass
class KeepingClip(Clip):
    """Keeps some keyframes of `own` that a fit decodes, so that they are not decoded again to be probed."""

    own: range = range(0)
    kept: dict[int, Picture | Damaged] = field(default_factory=dict)

    def pictures(
        self, frames: Sequence[int] | np.ndarray, rows: range | None = None
    ) -> Iterator[Picture | Damaged]:
        """The frames at increasing positions. The keyframe before each costs no further decoding."""
        asked, known = list(map(int, frames)), dict(self.kept)
        starts = np.maximum.accumulate(np.where(self.keyframes, np.arange(len(self)), -1))[asked].tolist()
        passed = sorted({at for at in starts if at in self.own} - known.keys())[: MOST_KEPT - len(known)]
        decoded = sorted({*asked, *passed} - known.keys())
        items = zip(decoded, super().pictures(decoded), strict=True)
        for frame in asked:
            while frame not in known:
                at, known[at] = next(items)
                if at in passed:
                    self.kept[at] = known[at]
            yield known.pop(frame)


def skim(opened: Opened, model: State, label: Callable[[range], Iterator[Output | Damaged]]) -> list[Part]:
    """A window's parts, in order. Of the outputs that `label` offers, only the first few may be taken."""
    sink, clip, own = opened
    method, segment = cast(WindowMethod, sink.settings.method), sink.segment
    watched = ~region_mask(sink.settings.ignore, segment.source_shape, segment.shape) * np.uint8(255)
    selection, parts = Selection(clip.times, clip.keyframes, own, _settled(sink)), {}

    def shows(mask: np.ndarray) -> bool:
        if sink.settings.ignore and mask.max():
            mask = enlarged(mask, len(watched) // len(mask)) & watched
        return bool(mask.max())

    def margin_for(output: Output | Damaged) -> int:
        """What the frame needs if it is the first or the last to show something; 0 if it shows nothing."""
        if isinstance(output, Damaged) or output.pose:
            return MARGIN
        if not shows(mask := output.mask[0]):
            return 0
        return MARGIN if mask[[0, -1]].any() or mask[:, [0, -1]].any() else HIDDEN

    def outputs(frames: range, wanted: Iterator[int]) -> Iterator[Output | Damaged]:
        before = 0
        for frame, output in zip(wanted, label(frames), strict=False):
            margin = margin_for(output)
            if margin or before:
                selection.notice(frame, MARGIN if margin and before else margin or before)
            before = margin
            yield output

    probes = selection.probes()
    for frame, mask in zip(probes, method.skim(model, replace(clip, damage={}), probes), strict=True):
        if shows(mask):
            selection.notice(frame)
    for frames, wanted in selection.runs():
        parts[frames.start] = encode_and_detect(sink, frames.start - own.start, outputs(frames, wanted))
    runs, longest = selection.skimmed()
    why = Damaged(skim_cause(longest), skimmed=True)
    parts |= {run.start: encode_and_detect(sink, run.start - own.start, [why] * len(run)) for run in runs}
    return [parts[first] for first in sorted(parts)]


def _settled(sink: Sink) -> np.ndarray:
    """True for each frame that earlier results have, and did not skim. Skimming it would take those away."""
    settled = np.zeros(len(sink.times), bool)
    for old, interval, lag, _ in sink.donors:
        span = max(old.start, interval.start) + lag, min(old.stop, interval.stop) + lag
        settled[slice(*np.searchsorted(sink.times, span))] = True
    settled[[at for at, old in sink.inherited.items() if isinstance(old, Damaged) and old.skimmed]] = False
    return settled
