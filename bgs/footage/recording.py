"""A file with its frame index, packed small enough to hold a whole day of them."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.footage.index import Format, FrameIndex, Loss
from bgs.footage.listing import locate
from bgs.location import Location

NAME_PRECISION = 1_000_000  # recorders cut the times in their file names down to whole seconds
_PIECE_NUMBER = re.compile(r"_\d{1,3}(?=\.\w+$)")

SCHEMA = pa.schema(
    [
        ("name", pa.string()),
        ("size", pa.int64()),
        ("version", pa.string()),
        ("images", pa.bool_()),
        ("named_start", pa.int64()),
        ("named_end", pa.int64()),
        ("start", pa.int64()),
        ("gone", pa.bool_()),
        ("frames", pa.int64()),
        ("duration", pa.int64()),
        ("about", pa.string()),
        ("columns", pa.binary()),
    ]
)


@dataclass(frozen=True)
class Recording:
    name: str
    size: int
    version: str
    images: bool
    named_start: int | None  # what the catalog read from its name
    named_end: int | None
    start: int = 0  # the time of its first frame
    gone: bool = False  # indexed once, and since deleted
    frames: int = 0
    duration: int = 0
    about: str = ""  # JSON: the index without its columns
    columns: bytes = b""  # zlib of the int64 differences along each column

    @property
    def end(self) -> int:
        return self.start + self.duration

    @cached_property
    def facts(self) -> dict[str, Any]:
        return json.loads(self.about)

    @property
    def losses(self) -> list[Loss]:
        return [Loss(*loss) for loss in self.facts["losses"]]

    @property
    def formats(self) -> list[Format]:
        return [
            Format(h, w, space, levels and tuple(levels)) for h, w, space, levels in self.facts["formats"]
        ]

    def with_index(self, index: FrameIndex) -> Recording:
        about = {
            "columns": list(index.frames),
            "formats": index.formats,
            "losses": index.losses,
            "assumed_fps": index.assumed_fps,
            "details": index.details,
        }
        columns = np.diff(np.array(list(index.frames.values()), "<i8"), prepend=0)
        packed = zlib.compress(columns.tobytes(), 1)
        text = json.dumps(about, default=lambda number: number.item())
        return replace(self, frames=len(index), duration=int(index.duration), about=text, columns=packed)

    def index(self) -> FrameIndex:
        names = self.facts["columns"]
        differences = np.frombuffer(zlib.decompress(self.columns), "<i8").reshape(len(names), self.frames)
        frames = dict(zip(names, differences.cumsum(axis=1), strict=True))
        rate, details = self.facts["assumed_fps"], self.facts["details"]
        return FrameIndex(frames, tuple(self.formats), self.duration, tuple(self.losses), rate, details)


def listed(files: pa.Table) -> list[Recording]:
    """Rows of the catalog, not yet indexed."""
    columns = (files[name].to_pylist() for name in ("name", "size", "version", "images", "start", "end"))
    return [Recording(*row) for row in zip(*columns, strict=True)]


def to_table(recordings: Sequence[Recording]) -> pa.Table:
    return pa.table({name: [getattr(r, name) for r in recordings] for name in SCHEMA.names}, schema=SCHEMA)


def from_table(table: pa.Table) -> list[Recording]:
    return [Recording(**row) for row in table.to_pylist()]


def probe(root: Location, recordings: Sequence[Recording], source_fps: float | None) -> list[Recording]:
    from bgs.footage.images import index_images
    from bgs.footage.video import index_video

    return [
        r.with_index((index_images if r.images else index_video)(locate(root, r.name), source_fps))
        for r in recordings
    ]


def placed(recordings: Sequence[Recording]) -> list[Recording]:
    """One day's recordings, in stream order, each given its start. Deleted ones keep theirs.

    An undated file follows the one before. So does a dated file that seems to overlap it by less than
    its name can resolve, since its first frames are then new and not repeats.
    """
    result: list[Recording] = []
    end = None
    for recording in recordings:
        start = recording.named_start
        if recording.gone:
            start = recording.start
        elif start is None or (result and _continues(recording, result[-1])):
            start = end or 0
        elif end is not None and 0 < end - start < NAME_PRECISION:
            start = end
        result.append(replace(recording, start=start))
        if recording.frames:
            end = result[-1].end if end is None else max(end, result[-1].end)
    return result


def _continues(recording: Recording, previous: Recording) -> bool:
    """An export cut into NAME, NAME_1, NAME_2 gives every piece the time of the first."""
    whole, before = (_PIECE_NUMBER.sub("", file.name) for file in (recording, previous))
    return recording.named_start == previous.named_start and whole == before
