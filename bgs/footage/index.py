"""What is known of a file's frames without keeping their pixels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bgs.numerics.picture import Space

MOST_PIXELS = 8192 * 8192
DEFAULT_FPS = 25.0
INDEX_REVISION = 2  # rises when files that were refused, wholly or in part, deserve to be indexed again


class Format(NamedTuple):
    """Pictures as they are delivered: upright, and with 8 bits."""

    height: int
    width: int
    space: Space
    levels: tuple[int, int] | None = None  # the 16-bit values that become 0 and 255


class Loss(NamedTuple):
    """Microseconds from a file's first frame that hold no usable picture. `stop` is None if unknown."""

    start: int
    stop: int | None
    cause: str
    transient: bool = False  # the storage would not give the file, so it deserves another try


class Damaged(NamedTuple):
    """What a reader gives for a listed frame that turns out to hold no usable picture."""

    cause: str
    transient: bool = False  # the storage would not give the file, so it deserves another try
    blind: bool = False  # it decodes, but shows nothing
    skimmed: bool = False  # `--quick` did not decode it


DELETED = Damaged("the file is gone", transient=True)


@dataclass(frozen=True)
class FrameIndex:
    """A file's or image folder's frames in display order. It has none if nothing can be read.

    `frames` holds equally long integer columns, and may hold more for the reader's own use:
    `offset`  microseconds from the file's first frame, strictly increasing
    `number`  the image's number, or the position in the video counted from 1
    `key`     1 where decoding can start
    `stamp`   a checksum that changes when the bytes behind this frame do
    `format`  an index into `formats`
    """

    frames: dict[str, np.ndarray]
    formats: tuple[Format, ...]
    duration: int  # microseconds, to the end of the last frame
    losses: tuple[Loss, ...] = ()  # damage that left no frame to list
    assumed_fps: float | None = None  # set where there are no timestamps
    details: dict[str, Any] = field(default_factory=dict)  # JSON values, for the reader

    @classmethod
    def unreadable(cls, cause: str, transient: bool = False) -> FrameIndex:
        """The index of a file of which nothing can be read."""
        columns = {name: np.empty(0, np.int64) for name in ("offset", "number", "key", "stamp", "format")}
        return cls(columns, (), 0, (Loss(0, None, cause, transient),))

    def __len__(self) -> int:
        return len(self.frames["offset"])

    @property
    def pixel_aspect(self) -> float:
        """An upright pixel's width over its height."""
        return self.details.get("pixel_aspect", 1.0)

    def excerpt(self, first: int, stop: int) -> tuple[int, FrameIndex]:
        """Enough of the index to read frames `first` to `stop`, and the position at which it starts.

        It reaches two keyframes further each way, for containers that seek late and for open GOPs.
        """
        keys = np.flatnonzero(self.frames["key"])
        before, after = np.searchsorted(keys, [first, stop], side="right")
        start = int(keys[before - 3]) if before >= 3 else 0
        end = int(keys[after + 1]) + 1 if after + 1 < len(keys) else len(self)
        return start, replace(self, frames={name: a[start:end].copy() for name, a in self.frames.items()})
