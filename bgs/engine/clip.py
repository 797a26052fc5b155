"""Frames as a task sees them, from the decoder or from tiles: nothing downstream can tell which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from bgs.errors import BgsError
from bgs.footage.index import Damaged
from bgs.footage.timeline import Cut
from bgs.numerics.picture import Picture, Space
from bgs.store.segment import Segment
from bgs.store.tiles import Tiles


@dataclass(frozen=True)
class TileCut:
    """Some frames of stored tiles."""

    tiles: Tiles
    positions: np.ndarray
    damage: dict[int, str]  # causes, by position in `tiles`

    def read(self, frames: np.ndarray, rows: range | None = None) -> Iterator[Picture | Damaged]:
        positions = self.positions[frames].tolist()
        for position, picture in zip(positions, self.tiles.read(positions, rows), strict=True):
            yield Damaged(self.damage[position]) if position in self.damage else picture


def tiles_of(segment: Segment) -> Tiles:
    return Tiles(segment.group, segment.frames, segment.shape, segment.space)


def tile_cuts(segments: Sequence[Segment], times: np.ndarray) -> list[TileCut]:
    """Where the frames with these times are, in a tile store's segments."""
    cuts = []
    for segment in segments:
        if segment.start <= times[-1] and segment.stop > times[0]:
            positions = np.flatnonzero(np.isin(segment.times(), times))
            cuts.append(TileCut(tiles_of(segment), positions, segment.damage()))
    if sum(len(cut.positions) for cut in cuts) != len(times):
        raise BgsError("the tile store is incomplete: run `bgs ingest` again")
    return cuts


@dataclass
class Clip:
    """Implements `methods.base.Clip`."""

    cuts: Sequence[Cut | TileCut]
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
        return (self.times - self.times[0]) / 1e6

    @property
    def tiled(self) -> bool:
        """Whether a band of rows can be read without the rest of the frame."""
        return all(isinstance(cut, TileCut) and cut.tiles.shape == self.shape for cut in self.cuts)

    def pictures(
        self, frames: Sequence[int] | np.ndarray, rows: range | None = None
    ) -> Iterator[Picture | Damaged]:
        """The frames at increasing positions. Only a `tiled` clip takes `rows`."""
        frames = np.asarray(frames, np.int64)
        firsts = np.cumsum([0, *(len(cut.positions) for cut in self.cuts)])
        owners = np.searchsorted(firsts, frames, side="right") - 1
        for number, _ in groupby(owners.tolist()):
            cut, wanted = self.cuts[number], frames[owners == number] - firsts[number]
            if rows and isinstance(cut, TileCut):
                yield from cut.read(wanted, rows)
            else:
                yield from (
                    item.resized(self.shape) if isinstance(item, Picture) else item
                    for item in cut.read(wanted)
                )

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture | None]:
        for frame, item in zip(frames, self.pictures(frames), strict=True):
            if isinstance(item, Damaged):
                self.damage[int(frame)] = item
            yield item if isinstance(item, Picture) else None
