"""What `bgs classify --split` stores for a day: groups of its events, and the members that replace them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.location import Location
from bgs.store.ledger import CameraLedger, fetch_all
from bgs.store.segment import Segment
from bgs.store.tables import read_table, write_table

SUFFIX = ".split"
TABLES = ("members", "paths", "groups")  # in the order of writing; each has the column `group`
GROUPS = pa.schema(
    {
        "group": pa.int64(),
        "identity": pa.int64(),  # of one of its events; the group holds while all of them are unchanged
        "start": pa.int64(),
        "end": pa.int64(),
        "replaced": pa.bool_(),
    }
)


class Group(NamedTuple):
    """The rows of one group: its events, and its members' tracks, paths and boxes."""

    groups: pa.Table
    members: pa.Table
    paths: pa.Table
    boxes: pa.Table


@dataclass(frozen=True)
class SplitStore:
    """The folder of one layer of a day. It counts once it has its table of groups."""

    folder: Location

    @classmethod
    def all_of(cls, camera: CameraLedger) -> list[SplitStore]:
        """Those of a camera."""
        return [cls(camera.labels / name) for name in camera.labels.children() if name.endswith(SUFFIX)]

    @classmethod
    def of(cls, camera: CameraLedger, day: str, layer: int) -> SplitStore:
        """That of a day, whether or not it exists."""
        return cls(camera.labels / f"{camera.day(day, layer).index.name}{SUFFIX}")

    def groups(self) -> pa.Table:
        """The table of groups."""
        return self.table("groups") if self._location("groups").is_file() else GROUPS.empty_table()

    def table(self, name: str) -> pa.Table:
        """One of TABLES."""
        return read_table(self._location(name))

    def boxes(self, start: int, stop: int) -> list[pa.Table]:
        """The members' boxes from `start` to `stop`, for each group that has any."""
        rows = (
            self.groups().group_by("group").aggregate([("start", "min"), ("end", "max"), ("replaced", "any")])
        )
        near = [
            row["group"]
            for row in rows.to_pylist()
            if row["replaced_any"] and row["start_min"] < stop and start < row["end_max"]
        ]
        tables = fetch_all(self.folder, lambda group: self.table(f"{group}.boxes"), near)
        return [
            boxes.filter((start <= (times := boxes["time"].to_numpy())) & (times < stop)) for boxes in tables
        ]

    def update(self, added: Sequence[Group], dropped: Collection[int] = ()) -> None:
        """Store some groups, and remove others by their numbers."""
        if not (added or dropped):
            return
        gone = [*dropped, *(group.groups["group"][0].as_py() for group in added)]
        for group in added:
            if len(group.boxes):
                write_table(self._location(f"{group.groups['group'][0]}.boxes"), group.boxes, durable=True)
        exists = self._location("groups").is_file()
        for name in TABLES:
            tables = [old.filter(~np.isin(old["group"], gone)) for old in map(self.table, [name] * exists)]
            tables += [getattr(group, name) for group in added]
            write_table(self._location(name), pa.concat_tables(tables), durable=True)
        kept = {*TABLES, *map(str, self.groups()["group"].to_pylist())}
        for name in self.folder.children():
            if name.partition(".")[0] not in kept:
                (self.folder / name).remove()

    def check(self) -> None:
        """Raise DamagedStore unless all of it is whole."""
        if len(groups := self.groups()):
            for name in TABLES:
                self.table(name)
            for group in set(groups.filter(groups["replaced"])["group"].to_pylist()):
                self.table(f"{group}.boxes")

    def _location(self, name: str) -> Location:
        return self.folder / f"{name}.parquet"


@dataclass(frozen=True, kw_only=True)
class SplitSegment(Segment):
    """A segment whose `boxes` include those of the members that were found in its time."""

    splits: Location

    @classmethod
    def of(cls, segment: Segment, store: SplitStore) -> SplitSegment:
        """The segment, with the members in this store."""
        return cls(
            **{field.name: getattr(segment, field.name) for field in fields(Segment)}, splits=store.folder
        )

    def table(self, name: str) -> pa.Table:
        own = super().table(name)
        if name != "boxes":
            return own
        members = SplitStore(self.splits).boxes(self.start, self.stop)
        return pa.concat_tables([own, *members], promote_options="default").sort_by("time")
