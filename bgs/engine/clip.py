"""Frames as a task sees them, from the decoder or from tiles: nothing downstream can tell which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from bgs.engine.lookout import Lookout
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
    lookout: Lookout | None = None  # withholds blind frames
    lead: int = 0  # the frames that the lookout has before the first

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
        """The frames at increasing positions. Only a `tiled` clip with no lookout takes `rows`."""
        frames = np.asarray(frames, np.int64)
        if self.lookout is None:
            return self._decoded(frames, rows)
        assert rows is None
        return map(self.lookout.screen, (frames + self.lead).tolist(), self._decoded(frames))

    def _decoded(self, frames: np.ndarray, rows: range | None = None) -> Iterator[Picture | Damaged]:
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
        """Like `pictures`, with None for a frame that is damaged or blind."""
        for frame, item in zip(frames, self.pictures(frames), strict=True):
            if isinstance(item, Damaged):
                self.damage[int(frame)] = item
            yield item if isinstance(item, Picture) else None

    def faults(self, frames: range) -> dict[int, Damaged]:
        """Those of these frames that are damaged or blind."""
        items = zip(frames, self.pictures(frames), strict=True)
        return {frame: item for frame, item in items if isinstance(item, Damaged)}

    def with_faults(self, *found: dict[int, Damaged]) -> Clip:
        """A `tiled` clip that needs no lookout, given all its `faults`. It can then be read in bands."""
        faults, slices, first = {frame: why for part in found for frame, why in part.items()}, [], 0
        for part in self.slices:
            assert isinstance(part, TileSlice)
            places = enumerate(part.positions.tolist(), first)
            slices.append(
                replace(part, damage={at: faults[frame] for frame, at in places if frame in faults})
            )
            first += len(part.positions)
        return replace(self, slices=slices, lookout=None)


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
    lead: int | None = 0,
) -> Clip:
    """A clip at `shape` of some of a timeline's `frames`, which share a format.

    The first `lead` of them only help to tell which of the others are blind. With None, none is.
    """
    times, keys = np.ascontiguousarray(frames["time"]), np.ascontiguousarray(frames["key"])
    slices = timeline.slices(frames, form) if tiles is None else _tiles_or_gone(timeline, frames, tiles)
    whole = Clip(slices, times, keys, shape, form.space)
    lookout = None if lead is None else Lookout(whole.pictures, timeline, frames)
    first, lead = 0, lead or 0
    own = []
    for part in slices:
        if len(positions := part.positions[max(0, lead - first) :]):
            own.append(replace(part, positions=positions))
        first += len(part.positions)
    frames = frames[lead:]
    stride = max(1.0, float(np.median(np.diff(frames["position"])))) if len(frames) > 1 else 1
    reduction = stride * form.height * form.width / (shape[0] * shape[1])
    return Clip(own, times[lead:], keys[lead:], shape, form.space, reduction, lookout=lookout, lead=lead)
