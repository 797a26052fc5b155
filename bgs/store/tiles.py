"""Decoded frames as Zarr tiles: one array for each plane, in chunks of some frames by a band of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from bgs.location import Location
from bgs.numerics.blocked import block_rows
from bgs.numerics.picture import Picture, Space, plane_rows, plane_shapes
from bgs.store.arrays import Array

PLANES = {"grey": ["grey"], "rgb": ["red", "green", "blue"], "yuv420": ["luma", "cb", "cr"]}
PLANES["yuvj420"] = PLANES["yuv420"]
CHUNK_BYTES = 2 << 20


@dataclass(frozen=True)
class Tiles:
    """Decoded frames, stored as one array for each plane and chunked in time and in bands of rows."""

    group: Location
    frames: int
    shape: tuple[int, int]
    space: Space

    @property
    def chunk_rows(self) -> int:
        """Rows of the picture in a chunk."""
        return max(len(rows) for rows in block_rows(*self.shape))

    @property
    def chunk_frames(self) -> int:
        """Frames in a chunk."""
        return min(self.frames, int(np.clip(CHUNK_BYTES // (self.chunk_rows * self.shape[1]), 1, 64)))

    @property
    def arrays(self) -> list[Array]:
        """The array of each plane."""
        bands = plane_rows(self.space, range(self.chunk_rows))
        arrays = []
        for name, (height, width), band in zip(
            PLANES[self.space], plane_shapes(self.space, self.shape), bands, strict=True
        ):
            axes = ("time", "chroma_y", "chroma_x") if name in ("cb", "cr") else ("time", "y", "x")
            chunk = (self.chunk_frames, len(band), width)
            arrays.append(Array(self.group / name, (self.frames, height, width), chunk, "uint8", axes))
        return arrays

    def create(self) -> None:
        """Store the arrays' metadata."""
        for array in self.arrays:
            array.create()

    def write(self, first: int, pictures: Sequence[Picture | None]) -> None:
        """One chunk's worth of frames, from a multiple of `chunk_frames`. None is stored as zeros."""
        for plane, array in enumerate(self.arrays):
            rows = array.chunk[1]
            for band, top in enumerate(range(0, array.shape[1], rows)):
                chunk = np.zeros(array.chunk, np.uint8)
                for frame, picture in enumerate(pictures):
                    if picture:
                        chunk[frame, : array.shape[1] - top] = picture.planes[plane][top : top + rows]
                array.write(chunk, first // self.chunk_frames, band)

    def read(self, frames: Sequence[int] | np.ndarray, rows: range | None = None) -> Iterator[Picture]:
        """The pictures at increasing positions, touching only the chunks that hold `rows`."""
        bands = plane_rows(self.space, rows or range(self.shape[0]))
        arrays, length = self.arrays, self.chunk_frames
        for run, members in groupby(frames, lambda frame: int(frame) // length):
            planes = [_read_rows(array, run, band) for array, band in zip(arrays, bands, strict=True)]
            for frame in members:
                yield Picture(tuple(plane[frame % length] for plane in planes), self.space)


def _read_rows(array: Array, run: int, rows: range) -> np.ndarray:
    height = array.chunk[1]
    parts = [
        array.read(run, band)[:, max(0, rows.start - band * height) : rows.stop - band * height]
        for band in range(rows.start // height, rows[-1] // height + 1)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
