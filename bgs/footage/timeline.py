"""One layer of a camera's recordings as a single stream of frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from bgs.footage.index import DELETED, Damaged, Format, FrameIndex
from bgs.footage.listing import locate
from bgs.footage.recording import NAME_PRECISION, Piece, Recording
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


class Holding(NamedTuple):
    """Time that a file accounts for: with pictures, or without them for a `cause`."""

    start: int
    stop: int
    name: str
    origin: int  # the time of the file's first frame
    cause: str | None = None


@dataclass(frozen=True)
class FileSlice:
    """Some frames of one file, with all that a worker needs to decode them."""

    location: Location
    images: bool
    gone: bool
    index: FrameIndex
    positions: np.ndarray
    levels: tuple[int, int] | None

    def read(self, frames: np.ndarray) -> Iterator[Picture | Damaged]:
        """The pictures at these increasing places in `positions`."""
        from bgs.footage.images import read_images
        from bgs.footage.video import read_video

        if self.gone:
            return iter([Damaged(DELETED.cause)] * len(frames))  # only a listing can bring it back
        reader = read_images if self.images else read_video
        return reader(self.location, self.index, self.positions[frames], self.levels)


class Timeline:
    """The pieces of a layer in order. Recordings stay packed; `frames` unpacks only what is asked for."""

    def __init__(
        self, root: Location, recordings: Sequence[Recording], fps: float | None = None, layer: int = 0
    ) -> None:
        self.root, self.recordings, self.layer = root, recordings, layer
        self.interval = int(1e6 / fps) if fps else 0
        owners = sorted(
            (p.start, n, p) for n, r in enumerate(recordings) for p in r.pieces if p.layer == layer
        )
        self.pieces: list[Piece] = [piece for _, _, piece in owners]
        self.owners = [number for _, number, _ in owners]  # each piece's place in `recordings`
        self.formats: list[Format] = []
        self._piece_formats: list[list[int]] = []
        levels = None
        for number in self.owners:
            self._piece_formats.append([])
            for own in recordings[number].formats:
                levels = _steady(levels, own.levels)
                form = own._replace(levels=levels)
                if form not in self.formats:
                    self.formats.append(form)
                self._piece_formats[-1].append(self.formats.index(form))
        self._starts = np.array([piece.start for piece in self.pieces], np.int64)
        self._ends = np.array([piece.end for piece in self.pieces], np.int64)

    def recording(self, piece: int) -> Recording:
        """The recording to which the piece with this number belongs."""
        return self.recordings[self.owners[piece]]

    def pieces_for(self, start: int, stop: int) -> range:
        """The numbers of the pieces that `frames` needs for this time."""
        early = start - 2 * self.interval  # whether a frame is kept depends on those just before
        return range(np.searchsorted(self._ends, early, "right"), np.searchsorted(self._starts, stop))

    def frames(self, start: int, stop: int) -> np.ndarray:
        """The frames to analyse with `start <= time < stop`, as records of type FRAME."""
        early = start - 2 * self.interval
        unpacked = (self._unpack(piece, early, stop) for piece in self.pieces_for(start, stop))
        frames = np.concatenate([np.empty(0, FRAME), *unpacked])
        if self.interval and len(frames):
            slots = (frames["time"] + min(1000, self.interval // 4)) // self.interval
            kept = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
            after_key = np.diff(np.cumsum(frames["key"])[kept], prepend=0) > 0
            frames = frames[kept]
            frames["key"] = after_key
        return frames[np.searchsorted(frames["time"], start) :]

    def _unpack(self, number: int, start: int, stop: int) -> np.ndarray:
        piece, recording = self.pieces[number], self.recording(number)
        columns = recording.index().frames
        times = piece.times(columns["offset"])
        first, last = np.searchsorted(times, [start, stop])
        part = slice(piece.first + first, piece.first + last)
        frames = np.empty(last - first, FRAME)
        frames["time"] = times[first:last]
        frames["number"] = recording.numbered_from + columns["number"][part]
        frames["stamp"], frames["key"] = columns["stamp"][part], columns["key"][part]
        frames["piece"], frames["position"] = number, np.arange(part.start, part.stop)
        frames["format"] = np.array(self._piece_formats[number])[columns["format"][part]]
        return frames

    def streams(self, frames: np.ndarray, gap: int) -> list[range]:
        """Runs of `frames` in one format, with no more than `gap` between one piece and the next."""
        pieces = frames["piece"]
        joins = np.flatnonzero(np.diff(pieces))
        pauses = joins[self._starts[pieces[joins + 1]] - self._ends[pieces[joins]] > gap]
        breaks = 1 + np.union1d(pauses, np.flatnonzero(np.diff(frames["format"])))
        return [range(a, b) for a, b in pairwise([0, *breaks, len(frames)]) if a < b]

    def end_of(self, frames: np.ndarray, position: int) -> int:
        """When a frame gives way to the next, or its piece ends."""
        end = int(self._ends[frames["piece"][position]])
        following = int(frames["time"][position + 1]) if position + 1 < len(frames) else None
        return following if following is not None and following < end + NAME_PRECISION else end

    def checksums(self, frames: np.ndarray) -> np.ndarray:
        """Of each frame's own bytes."""
        found = []
        for part in _by_piece(frames):
            columns = self.recording(part["piece"][0]).index().frames
            found.append(columns.get("crc", columns["stamp"])[part["position"]])
        return np.concatenate(found)

    def slices(self, frames: np.ndarray, form: Format | None = None) -> list[FileSlice]:
        """What it takes to decode these frames, in their own format unless another is given."""
        slices = []
        for part in _by_piece(frames):
            recording, positions = self.recording(part["piece"][0]), part["position"]
            first, index = recording.index().excerpt(int(positions[0]), int(positions[-1]) + 1)
            location, levels = (
                locate(self.root, recording.name),
                (form or self.formats[part["format"][0]]).levels,
            )
            slices.append(
                FileSlice(location, recording.images, recording.gone, index, positions - first, levels)
            )
        return slices

    def holdings(self) -> list[Holding]:
        """What the files account for. Where they overlap, the later in the list holds."""
        recorded, holes = [], []
        for number, (piece, following) in enumerate(pairwise([*self.pieces, None])):
            assert piece
            name, losses = self.recording(number).name, self.recording(number).losses
            joined = following and following.start - piece.end < NAME_PRECISION and not losses
            stop = following.start if following and joined else piece.end
            recorded.append(Holding(piece.start, stop, name, piece.origin))
            for loss in losses:
                start = max(piece.start, piece.origin + loss.start)
                stop = piece.end if loss.stop is None else min(piece.end, piece.origin + loss.stop)
                if start < stop:
                    holes.append(Holding(start, stop, name, piece.origin, loss.cause))
        return [*self._losses(), *recorded, *holes]

    def _losses(self) -> Iterator[Holding]:
        """Where the frames that could not be listed would have been."""
        placed = [(r.start, r) for r in self.recordings if r.start is not None]
        starts = np.sort([start for start, _ in placed])
        typical = int(median([r.duration for _, r in placed if r.pieces] or [0]))
        analysed = {r.name: r.size for _, r in placed if r.gone and r.pieces}
        for origin, recording in placed:
            if (recording.pieces[0].layer if recording.pieces else 0) != self.layer:
                continue
            for loss in recording.losses:
                start = origin + loss.start
                stop = origin + loss.stop if loss.stop is not None else recording.named_end
                if not recording.frames and recording.name in analysed:
                    if not recording.size or (loss.transient and recording.size == analysed[recording.name]):
                        continue  # nothing suggests footage other than what has been indexed
                    stop = start
                elif stop is None:  # assume a file of the usual length, unless the next begins sooner
                    later = starts[np.searchsorted(starts, origin, "right") :][:1].tolist()
                    stop = min([origin + typical, *later]) if recording.named_start is not None else start
                yield Holding(start, max(start, stop), recording.name, origin, loss.cause)


def _by_piece(frames: np.ndarray) -> list[np.ndarray]:
    return np.split(frames, 1 + np.flatnonzero(np.diff(frames["piece"])))


def _steady(current: tuple[int, int] | None, own: tuple[int, int] | None) -> tuple[int, int] | None:
    """A camera keeps its 16-bit mapping from file to file until the scene drifts towards its edge."""
    if current is None or own is None:
        return own
    span = current[1] - current[0]
    centred = abs(sum(own) - sum(current)) <= span / 2
    return current if centred and span / 2 <= own[1] - own[0] <= 2 * span else own
