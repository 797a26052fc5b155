"""Frames as a task sees them, from the decoder or from tiles: nothing downstream can tell which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from bgs.errors import BgsError
from bgs.footage.faults import was_transient
from bgs.footage.index import Damaged, Format, FrameIndex
from bgs.footage.timeline import FileSlice, Timeline
from bgs.location import Location
from bgs.numerics.picture import Picture, Space
from bgs.store.records import DamageRun
from bgs.store.segment import Segment
from bgs.store.tiles import Tiles


@dataclass(frozen=True)
class TileSlice:
    """Some frames of stored tiles."""

    tiles: Tiles
    positions: np.ndarray
    damage: dict[int, Damaged]  # by position in `tiles`

    def read(self, frames: np.ndarray, rows: range | None = None) -> Iterator[Picture | Damaged]:
        """The pictures at these increasing places in `positions`."""
        positions = self.positions[frames].tolist()
        for position, picture in zip(positions, self.tiles.read(positions, rows), strict=True):
            yield self.damage.get(position, picture)


def is_transient(run: DamageRun) -> bool:
    """Whether the storage would not give these frames, so that they deserve another try."""
    return run.get("transient", was_transient(run["cause"]))


def tiles_of(segment: Segment) -> Tiles:
    """The frames of a tile store's segment."""
    return Tiles(segment.group, segment.frames, segment.shape, segment.space)


def tile_slices(segments: Sequence[Segment], times: np.ndarray) -> list[TileSlice]:
    """Where the frames with these times are, in a tile store's segments."""
    slices = []
    for segment in segments:
        if segment.start <= times[-1] and segment.stop > times[0]:
            positions = np.flatnonzero(np.isin(segment.times(), times))
            damage = {at: Damaged(run["cause"], is_transient(run)) for at, run in segment.damage().items()}
            slices.append(TileSlice(tiles_of(segment), positions, damage))
    if sum(len(part.positions) for part in slices) != len(times):
        raise BgsError("the tile store is incomplete: run `bgs ingest` again")
    return slices


@dataclass
class Clip:
    """Frames of one size and colour space, decoded on request. It implements `methods.base.Clip`."""

    slices: Sequence[FileSlice | TileSlice]
    times: np.ndarray
    keyframes: np.ndarray
    shape: tuple[int, int]
    space: Space
    reduction: float = 1
    damage: dict[int, Damaged] = field(default_factory=dict)  # what `read` has met so far

    def __len__(self) -> int:
        return len(self.times)

    @property
    def seconds(self) -> np.ndarray:
        """Each frame's time from the first."""
        return (self.times - self.times[0]) / 1e6

    @property
    def tiled(self) -> bool:
        """Whether a band of rows can be read without the rest of the frame."""
        return all(isinstance(part, TileSlice) and part.tiles.shape == self.shape for part in self.slices)

    def pictures(
        self, frames: Sequence[int] | np.ndarray, rows: range | None = None
    ) -> Iterator[Picture | Damaged]:
        """The frames at increasing positions. Only a `tiled` clip takes `rows`."""
        frames = np.asarray(frames, np.int64)
        firsts = np.cumsum([0, *(len(part.positions) for part in self.slices)])
        owners = np.searchsorted(firsts, frames, side="right") - 1
        for number, _ in groupby(owners.tolist()):
            part, wanted = self.slices[number], frames[owners == number] - firsts[number]
            if rows and isinstance(part, TileSlice):
                yield from part.read(wanted, rows)
            else:
                yield from (
                    item.resized(self.shape) if isinstance(item, Picture) else item
                    for item in part.read(wanted)
                )

    def reads(self, frames: range) -> Iterator[tuple[Location, FrameIndex, np.ndarray]]:
        """The files that hold these frames, each with its index and their positions in it."""
        first = 0
        for part in self.slices:
            positions = part.positions[max(0, frames.start - first) : max(0, frames.stop - first)]
            first += len(part.positions)
            if isinstance(part, FileSlice) and len(positions) and not part.gone:
                yield part.location, part.index, positions

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture | None]:
        """Like `pictures`, with None for a frame that is damaged."""
        for frame, item in zip(frames, self.pictures(frames), strict=True):
            if isinstance(item, Damaged):
                self.damage[int(frame)] = item
            yield item if isinstance(item, Picture) else None


def is_lost(timeline: Timeline, piece: int, tiles: Sequence[Segment] | None) -> bool:
    """Whether the piece's file is gone, and no tiles hold its frames either."""
    start, end = timeline.pieces[piece].start, timeline.pieces[piece].end
    return timeline.recording(piece).gone and not any(s.start < end and s.stop > start for s in tiles or ())


def _tiles_or_gone(
    timeline: Timeline, frames: np.ndarray, tiles: Sequence[Segment]
) -> list[FileSlice | TileSlice]:
    """A tile store lacks the files that were deleted before it was made."""
    gone = np.array([timeline.recording(piece).gone for piece in range(len(timeline.pieces))])[
        frames["piece"]
    ]
    if gone.any():
        gone &= ~np.isin(frames["time"], np.concatenate([frames["time"][:0], *(s.times() for s in tiles)]))
    slices: list[FileSlice | TileSlice] = []
    for run in np.split(np.arange(len(frames)), 1 + np.flatnonzero(np.diff(gone))):
        slices += timeline.slices(frames[run]) if gone[run[0]] else tile_slices(tiles, frames["time"][run])
    return slices


def clip_of(
    timeline: Timeline,
    frames: np.ndarray,
    form: Format,
    shape: tuple[int, int],
    tiles: Sequence[Segment] | None,
) -> Clip:
    """A clip at `shape` of some of a timeline's `frames`, which share a format."""
    times = np.ascontiguousarray(frames["time"])
    slices = timeline.slices(frames, form) if tiles is None else _tiles_or_gone(timeline, frames, tiles)
    stride = max(1.0, float(np.median(np.diff(frames["position"])))) if len(frames) > 1 else 1
    reduction = stride * form.height * form.width / (shape[0] * shape[1])
    return Clip(slices, times, np.ascontiguousarray(frames["key"]), shape, form.space, reduction)
