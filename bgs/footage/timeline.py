"""One camera's recordings as a single stream of frames, each moment taken from one file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from bgs.footage.index import DELETED, Damaged, Format, FrameIndex
from bgs.footage.listing import locate
from bgs.footage.recording import NAME_PRECISION, Recording
from bgs.location import Location
from bgs.numerics.picture import Picture

FRAME = np.dtype(
    [
        ("time", "i8"),
        ("number", "i8"),
        ("stamp", "i8"),
        ("piece", "i4"),
        ("position", "i4"),
        ("format", "i2"),
        ("key", "?"),
    ]
)


class Piece(NamedTuple):
    """The part of a recording that no earlier one covers."""

    recording: Recording
    start: int
    numbered_from: int  # frames in the undated files before it


class Stretch(NamedTuple):
    """Time that a file accounts for: with pictures, or without them for a `cause`."""

    start: int
    stop: int
    recording: Recording
    cause: str | None = None


@dataclass(frozen=True)
class Cut:
    """Some frames of one file, with all that a worker needs to decode them."""

    location: Location
    images: bool
    gone: bool
    index: FrameIndex
    positions: np.ndarray
    levels: tuple[int, int] | None

    def read(self, frames: np.ndarray) -> Iterator[Picture | Damaged]:
        from bgs.footage.images import read_images
        from bgs.footage.video import read_video

        if self.gone:
            return iter([DELETED] * len(frames))
        reader = read_images if self.images else read_video
        return reader(self.location, self.index, self.positions[frames], self.levels)


class Timeline:
    """Recordings stay packed; `frames` unpacks only the time that is asked for."""

    def __init__(self, root: Location, recordings: Sequence[Recording], fps: float | None = None) -> None:
        self.root = root
        self.recordings = sorted(recordings, key=lambda recording: (recording.start, recording.gone))
        self.interval = int(1e6 / fps) if fps else 0
        self.pieces: list[Piece] = []
        self.formats: list[Format] = []
        self._piece_formats: list[list[int]] = []
        levels, count = None, 0
        for recording in self.recordings:
            start = max(recording.start, self.pieces[-1].recording.end) if self.pieces else recording.start
            if not recording.frames or start >= recording.end:
                continue
            self.pieces.append(Piece(recording, start, count))
            count += recording.frames if recording.named_start is None else 0
            self._piece_formats.append([])
            for own in recording.formats:
                levels = _steady(levels, own.levels)
                form = own._replace(levels=levels)
                if form not in self.formats:
                    self.formats.append(form)
                self._piece_formats[-1].append(self.formats.index(form))
        self._starts = np.array([piece.start for piece in self.pieces], np.int64)
        self._ends = np.array([piece.recording.end for piece in self.pieces], np.int64)
        self._index = lru_cache(maxsize=4)(Recording.index)

    def overlap(self, start: int, stop: int) -> int:
        """Time in the files that start in this period that is passed over, as earlier files cover it."""
        inside = [r for r in self.recordings if start <= r.start < stop and r.frames]
        used = [p for p in self.pieces if start <= p.recording.start < stop]
        return sum(r.duration for r in inside) - sum(p.recording.end - p.start for p in used)

    def frames(self, start: int, stop: int) -> np.ndarray:
        """The frames to analyse with `start <= time < stop`, as records of type FRAME."""
        early = start - 2 * self.interval  # whether a frame is kept depends on those just before
        overlapping = range(np.searchsorted(self._ends, early), np.searchsorted(self._starts, stop))
        frames = np.concatenate([np.empty(0, FRAME), *(self._unpack(p, early, stop) for p in overlapping)])
        if self.interval and len(frames):
            slots = (frames["time"] + min(1000, self.interval // 4)) // self.interval
            kept = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
            after_key = np.diff(np.cumsum(frames["key"])[kept], prepend=0) > 0
            frames = frames[kept]
            frames["key"] = after_key
        return frames[np.searchsorted(frames["time"], start) :]

    def _unpack(self, number: int, start: int, stop: int) -> np.ndarray:
        recording, visible, numbered_from = self.pieces[number]
        columns = self._index(recording).frames
        limits = np.array([max(start, visible), stop]) - recording.start
        part = slice(*np.searchsorted(columns["offset"], limits))
        frames = np.empty(max(0, part.stop - part.start), FRAME)
        frames["time"] = recording.start + columns["offset"][part]
        frames["number"] = numbered_from + columns["number"][part]
        frames["stamp"], frames["key"] = columns["stamp"][part], columns["key"][part]
        frames["piece"], frames["position"] = number, np.arange(part.start, part.stop)
        frames["format"] = np.array(self._piece_formats[number])[columns["format"][part]]
        return frames

    def streams(self, frames: np.ndarray, gap: int) -> list[range]:
        """Runs of `frames` in one format, with no more than `gap` between one file and the next."""
        pieces = frames["piece"]
        pauses = (np.diff(pieces) > 0) & (self._starts[pieces[1:]] - self._ends[pieces[:-1]] > gap)
        breaks = 1 + np.flatnonzero(pauses | (np.diff(frames["format"]) != 0))
        return [range(a, b) for a, b in pairwise([0, *breaks, len(frames)]) if a < b]

    def end_of(self, frames: np.ndarray, position: int) -> int:
        """When a frame gives way to the next, or its recording ends."""
        end = int(self._ends[frames["piece"][position]])
        following = int(frames["time"][position + 1]) if position + 1 < len(frames) else None
        return following if following is not None and following < end + NAME_PRECISION else end

    def cuts(self, frames: np.ndarray) -> list[Cut]:
        cuts = []
        for part in np.split(frames, 1 + np.flatnonzero(np.diff(frames["piece"]))):
            recording, positions = self.pieces[part["piece"][0]].recording, part["position"]
            first, index = self._index(recording).excerpt(int(positions[0]), int(positions[-1]) + 1)
            location, levels = locate(self.root, recording.name), self.formats[part["format"][0]].levels
            cuts.append(Cut(location, recording.images, recording.gone, index, positions - first, levels))
        return cuts

    def stretches(self) -> list[Stretch]:
        """What the files account for. Where stretches overlap, the later in the list holds."""
        typical = int(median([piece.recording.duration for piece in self.pieces] or [0]))
        lost, recorded, holes = [], [], []
        for recording, following in zip(self.recordings, [*self.recordings[1:], None], strict=False):
            for loss in recording.losses:
                start = recording.start + loss.start
                stop = recording.start + loss.stop if loss.stop is not None else recording.named_end
                if stop is None:  # assume a file of the usual length, unless the next begins sooner
                    stop = recording.start + typical if recording.named_start is not None else start
                    stop = min(stop, following.start) if following else stop
                lost.append(Stretch(start, max(start, stop), recording, loss.cause))
        for piece, next_start in zip(
            self.pieces, [*self._starts[1:].tolist(), *self._ends[-1:].tolist()], strict=False
        ):
            recording, end = piece.recording, piece.recording.end
            joined = next_start - end < NAME_PRECISION and not recording.losses
            recorded.append(Stretch(piece.start, next_start if joined else end, recording))
            for loss in recording.losses:
                start = max(piece.start, recording.start + loss.start)
                stop = end if loss.stop is None else min(end, recording.start + loss.stop)
                if start < stop:
                    holes.append(Stretch(start, stop, recording, loss.cause))
        return lost + recorded + holes


def _steady(current: tuple[int, int] | None, own: tuple[int, int] | None) -> tuple[int, int] | None:
    """A camera keeps its 16-bit mapping from file to file until the scene drifts towards its edge."""
    if current is None or own is None:
        return own
    span = current[1] - current[0]
    centred = abs(sum(own) - sum(current)) <= span / 2
    return current if centred and span / 2 <= own[1] - own[0] <= 2 * span else own
