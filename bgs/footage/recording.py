"""A file with its frame index and its place in time, packed small enough to hold a whole day of them."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from bgs.footage.faults import was_transient
from bgs.footage.index import INDEX_REVISION, Format, FrameIndex, Loss
from bgs.footage.listing import locate
from bgs.location import Location
from bgs.time import FOREVER, SECOND

NAME_PRECISION = SECOND  # recorders cut the times in their file names down to whole seconds
LEAST_JUMP = 3 * SECOND
JUMP_RATIO = 5  # to the steps around it, as those of a time-lapse are not
_NEIGHBOURS = 3


class Piece(NamedTuple):
    """Consecutive frames of a recording, and the time that they own.

    Frames that would fall just outside that time, which a neighbour owns, are drawn in to its edge.
    """

    first: int  # positions in the recording's index
    stop: int
    origin: int  # the time of offset 0
    start: int
    end: int
    layer: int = 0  # above 0 where other footage of the camera claims the same time

    def times(self, offsets: np.ndarray) -> np.ndarray:
        """The times of its frames, given the whole recording's offsets."""
        count = np.arange(self.stop - self.first)
        times = self.origin + offsets[self.first : self.stop]
        return np.clip(times, self.start + count, self.end - len(count) + count)


SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "size": pa.int64(),
        "version": pa.string(),
        "images": pa.bool_(),
        "named_start": pa.int64(),
        "named_end": pa.int64(),
        "sub": pa.bool_(),
        "start": pa.int64(),
        "gone": pa.bool_(),
        "frames": pa.int64(),
        "duration": pa.int64(),
        "checksum": pa.int64(),
        "numbered_from": pa.int64(),
        "pieces": pa.list_(pa.struct(dict.fromkeys(Piece._fields, pa.int64()))),
        "about": pa.string(),
        "columns": pa.binary(),
    }
)


@dataclass(frozen=True, slots=True)
class Recording:
    """One content of one file or image folder. A name that is written again has several."""

    name: str
    size: int
    version: str
    images: bool
    named_start: int | None  # what the catalog read from its name
    named_end: int | None
    sub: bool = False  # a camera's second stream, of lower quality
    start: int | None = None  # the time of offset 0; None until it is placed
    gone: bool = False  # the name no longer holds this content
    frames: int = 0
    duration: int = 0
    checksum: int = 0  # of its first frame, to find it under another name
    numbered_from: int = 0  # frames in the undated files before it
    pieces: tuple[Piece, ...] = ()  # frames in none are copies of another recording's
    about: str = ""  # JSON: the index without its columns
    columns: bytes = b""  # zlib of the int64 differences along each column

    @property
    def facts(self) -> dict[str, Any]:
        """The index without its columns. It is shared and must not be changed."""
        return _parsed(self.about)

    @property
    def losses(self) -> list[Loss]:
        """Damage that left no frame to list."""
        return [Loss(a, b, why, *(flag or [was_transient(why)])) for a, b, why, *flag in self.facts["losses"]]

    @property
    def formats(self) -> list[Format]:
        """What the index's `format` column refers to."""
        return [
            Format(h, w, space, levels and tuple(levels)) for h, w, space, levels in self.facts["formats"]
        ]

    @property
    def owned_frames(self) -> int:
        """How many of its frames have a time."""
        return sum(piece.stop - piece.first for piece in self.pieces)

    @property
    def deserves_retry(self) -> bool:
        """Whether indexing the same bytes again may read more. No listing would show that."""
        outdated = self.facts.get("revision", 1) < INDEX_REVISION
        return bool(self.version) and any(loss.transient or outdated for loss in self.losses)

    def with_index(self, index: FrameIndex) -> Recording:
        """This recording, holding `index`."""
        about = {
            "columns": list(index.frames),
            "formats": index.formats,
            "losses": index.losses,
            "assumed_fps": index.assumed_fps,
            "details": index.details,
            "revision": INDEX_REVISION,
        }
        columns = np.diff(np.array(list(index.frames.values()), "<i8"), prepend=0)
        return replace(
            self,
            frames=len(index),
            duration=int(index.duration),
            checksum=self.checksum or _checksum(index),
            about=json.dumps(about, default=lambda number: number.item()),
            columns=zlib.compress(columns.tobytes(), 1),
        )

    def index(self) -> FrameIndex:
        """The index, unpacked. Its columns are shared and must not be changed."""
        names = self.facts["columns"]
        frames = dict(zip(names, _unpacked(self.columns, len(names), self.frames), strict=True))
        rate, details = self.facts["assumed_fps"], self.facts["details"]
        return FrameIndex(frames, tuple(self.formats), self.duration, tuple(self.losses), rate, details)


_parsed = lru_cache(maxsize=64)(json.loads)  # parsed, a day's would outweigh all else


@lru_cache(maxsize=4)
def _unpacked(columns: bytes, count: int, frames: int) -> np.ndarray:
    return np.frombuffer(zlib.decompress(columns), "<i8").reshape(count, frames).cumsum(axis=1)


def _checksum(index: FrameIndex) -> int:
    return int(index.frames["crc"][0]) if len(index) and "crc" in index.frames else 0


def frame_ends(index: FrameIndex) -> np.ndarray:
    """The offset at which each frame ends: the next one's, unless the timestamps jump."""
    offsets = index.frames["offset"]
    steps = np.diff(offsets, append=index.duration)
    long = np.flatnonzero(steps >= LEAST_JUMP)
    if len(long):
        around = sliding_window_view(np.pad(steps, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
        usual = np.median(around[long], axis=1).astype(np.int64)
        steps[long] = np.where(steps[long] > JUMP_RATIO * usual, usual, steps[long])
    return offsets + steps


def runs(index: FrameIndex, chosen: np.ndarray, origin: int) -> list[Piece]:
    """The chosen frames as pieces, cut wherever one is left out or the timestamps jump."""
    positions, offsets, ends = np.flatnonzero(chosen), index.frames["offset"], frame_ends(index)
    cuts = 1 + np.flatnonzero(ends[positions[:-1]] != offsets[positions[1:]])
    spans = [
        (int(positions[a]), int(positions[b - 1])) for a, b in pairwise([0, *cuts, len(positions)]) if a < b
    ]
    return [Piece(a, b + 1, origin, origin + int(offsets[a]), origin + int(ends[b])) for a, b in spans]


def listed(files: pa.Table) -> list[Recording]:
    """Rows of the catalog, not yet indexed."""
    names = ("name", "size", "version", "images", "start", "end", "sub")
    return [Recording(*row) for row in zip(*(files[name].to_pylist() for name in names), strict=True)]


def probe(
    root: Location, recording: Recording, source_fps: float | None, before: Recording | None
) -> Recording:
    """The listed recording with its index. `before` is what its name last held."""
    from bgs.footage.images import index_images
    from bgs.footage.video import index_video

    location = locate(root, recording.name)
    if recording.images:
        return recording.with_index(index_images(location, source_fps, before.index() if before else None))
    return recording.with_index(index_video(location, source_fps))


def to_table(recordings: Sequence[Recording]) -> pa.Table:
    """The stored form, `files.parquet`."""
    return pa.table({name: [getattr(r, name) for r in recordings] for name in SCHEMA.names}, schema=SCHEMA)


def from_table(table: pa.Table, covered_until: int = -FOREVER) -> list[Recording]:
    """Stored recordings. `covered_until` is where those of the day before end."""
    if "pieces" not in table.column_names:
        return _with_pieces([Recording(**row) for row in table.to_pylist()], covered_until)
    rows = (row for batch in table.to_batches(256) for row in batch.to_pylist())
    return [Recording(**row | {"pieces": tuple(Piece(**p) for p in row["pieces"])}) for row in rows]


def _with_pieces(recordings: list[Recording], covered_until: int) -> list[Recording]:
    """Up to 0.2.1 no pieces were stored: a file had whatever time the files that start before it left."""
    result, count = [], 0
    for recording in sorted(recordings, key=lambda recording: (recording.start, recording.gone)):
        assert recording.start is not None
        index = recording.index()
        visible = recording.start + index.frames["offset"] >= covered_until
        pieces = runs(index, visible, recording.start) if recording.frames else []
        version = recording.version.partition(" retry ")[0]
        details: dict[str, Any] = {"checksum": _checksum(index), "numbered_from": count, "version": version}
        result.append(replace(recording, pieces=tuple(pieces), **details))
        if pieces:
            covered_until = recording.start + recording.duration
            count += recording.frames if recording.named_start is None else 0
    return result
