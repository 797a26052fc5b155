"""A segment: an immutable run of one camera's frames of one size, and the record that completes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

import bgs
from bgs.location import Location
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.picture import Space
from bgs.numerics.poses import Course
from bgs.store.arrays import Array, DamagedStore, read_json, write_group, write_json
from bgs.store.records import DamageRun, Description
from bgs.store.tables import read_table, write_table

Extra = Literal["score", "background"]
COURSE = ("view", "transform")
MASK_VALUES = {"flag_values": [0, 1, 2, 255], "flag_meanings": "background foreground shadow not_analysed"}


@dataclass(frozen=True)
class Segment:
    """A stored run of frames. Times count from 1970 UTC if `dated`, else from the camera's first frame."""

    id: str  # the time of day, and a fingerprint of all the footage that bears on it
    start: int  # of the first frame
    stop: int  # the end of the last frame
    frames: int
    shape: tuple[int, int]  # as analysed
    source_shape: tuple[int, int]
    space: Space
    channels: int  # of the background
    dated: bool
    group: Location
    records: Location  # the folder of its completion record and tables
    revision: int = 1  # of the method

    def describe(self) -> Description:
        """All of it but where it is stored, as JSON values."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, Location)}

    @property
    def mask(self) -> Array:
        """The array of masks."""
        return self._frames("mask", self.shape, "uint8", ("y", "x"), NOT_ANALYSED)

    def extra(self, name: Extra) -> Array:
        """The array of scores or of backgrounds."""
        if name == "score":
            return self._frames(name, self.shape, "float32", ("y", "x"), "NaN")
        return self._frames(name, (*self.shape, self.channels), "uint8", ("y", "x", "channel"), 0)

    def _frames(
        self, name: str, frame: tuple[int, ...], dtype: str, axes: tuple[str, ...], fill: Any
    ) -> Array:
        return Array(self.group / name, (self.frames, *frame), (1, *frame), dtype, ("time", *axes), fill)

    def _column(self, name: str) -> Array:
        if name == "transform":
            shape = self.frames, 3, 3
            return Array(self.group / name, shape, shape, "float64", ("time", "row", "column"), "NaN")
        return Array(self.group / name, (self.frames,), (self.frames,), "int64", ("time",))

    def times(self) -> np.ndarray:
        """Each frame's time."""
        return self._column("time").read()

    def numbers(self) -> np.ndarray:
        """Each frame's number in the input."""
        return self._column("frame").read()

    def course(self) -> Course | None:
        """Where each frame lies in the scene; None if the camera was not seen to move."""
        if not (self.record() or {}).get("moving"):
            return None
        return Course(self.times(), *(self._column(name).read() for name in COURSE))

    def write_course(self, course: Course) -> None:
        """Store the poses of a camera that moved. Its record must then say `moving`."""
        for name, values in zip(COURSE, course[1:], strict=True):
            self._column(name).create()
            self._column(name).write(values)

    def check_columns(self, moving: bool = False) -> None:
        """Raise DamagedStore unless the times, the numbers and any poses are whole."""
        for name in ("time", "frame", *COURSE * moving):
            self._column(name).check()

    def masks(self, frames: range | None = None) -> Iterator[np.ndarray]:
        """The masks of these frames, or of all."""
        return (chunk[0] for chunk in self.mask.read_shard(frames or range(self.frames)))

    def extras(self, name: Extra, frames: range) -> Iterator[np.ndarray | None]:
        """Scores or backgrounds; None for a frame that could not be analysed."""
        lost = self.damage()
        return (None if frame in lost else self.extra(name).read(frame)[0] for frame in frames)

    def damage(self) -> dict[int, DamageRun]:
        """Why each frame that has no mask has none, by position: it is unreadable, blind or skimmed."""
        record = self.record()
        if record is None:
            raise DamagedStore(self.record_location, "missing")
        apart = (run | {kind: True} for kind in ("blind", "skimmed") for run in record.get(kind, ()))
        return {frame: run for run in (*record["damage"], *apart) for frame in range(*run["frames"])}

    def table_location(self, name: str) -> Location:
        """Where one of its tables is."""
        return self.records / f"{self.id}.{name}.parquet"

    def table(self, name: str) -> pa.Table:
        """One of its tables."""
        return read_table(self.table_location(name))

    @property
    def record_location(self) -> Location:
        """Where its completion record is."""
        return self.records / f"{self.id}.json"

    def record(self) -> dict[str, Any] | None:
        """The completion record; None until the segment is complete."""
        return read_json(self.record_location)

    def write_masks(self, chunks: Sequence[bytes], extras: Sequence[Extra]) -> None:
        """Store the encoded masks, and the metadata of the other arrays."""
        self.mask.write_shard(chunks, coordinates="frame", **MASK_VALUES)
        for name in extras:
            self.extra(name).create()

    def complete(
        self, times: np.ndarray, numbers: np.ndarray, tables: Mapping[str, pa.Table], **facts: Any
    ) -> None:
        """Write what remains and, once that is on the disk, the record without which none of it is read."""
        epoch = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
        offsets = {"units": "microseconds", "dtype": "timedelta64[us]"}
        for name, values, attributes in (
            ("time", times, epoch if self.dated else offsets),
            ("frame", numbers, {}),
        ):
            self._column(name).create(**attributes)
            self._column(name).write(values)
        write_group(self.group, {"source_shape": self.source_shape, "space": self.space})
        filled = {name: table for name, table in tables.items() if table.num_rows}
        for name, table in filled.items():
            write_table(self.table_location(name), table, durable=True)
        self.group.sync()
        record = self.describe() | {"bgs": bgs.__version__, "tables": list(filled)} | facts
        write_json(self.record_location, record, durable=True)
