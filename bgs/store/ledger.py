"""What a store holds for each camera and day: the plan, the finished segments and the day's tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa

from bgs.location import Location
from bgs.numerics.pool import A, B, map_ahead
from bgs.store.arrays import METADATA, read_json, write_group, write_json
from bgs.store.root import folder_name
from bgs.store.segment import Segment
from bgs.store.tables import read_table, write_table

REQUESTS_AT_ONCE = 16
CAMERA_RECORD = "camera.json"


def fetch_all(root: Location, fetch: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """`fetch` for each item, overlapping the waits where the store is remote."""
    if not root.remote or len(items) < 2:
        return [fetch(item) for item in items]
    return list(map_ahead(fetch, items, REQUESTS_AT_ONCE))


def camera_records(root: Location) -> dict[str, dict[str, Any]]:
    """Each camera's record, by name."""
    index = root / "index"
    records = fetch_all(root, lambda folder: read_json(index / folder / CAMERA_RECORD), index.children())
    return {record["name"]: record for record in sorted(filter(None, records), key=lambda r: r["name"])}


@dataclass(frozen=True)
class CameraLedger:
    root: Location
    name: str

    def folder(self, top: str) -> Location:
        return self.root / top / folder_name(self.name)

    def write(self, record: dict[str, Any]) -> None:
        write_json(self.folder("index") / CAMERA_RECORD, record, durable=True)

    def stored_days(self) -> list[str]:
        """The days that have a folder, whatever the camera's record says."""
        return [name for name in self.folder("index").children() if "." not in name]

    def create(self) -> None:
        write_group(self.root / "cameras", {})
        write_group(self.folder("cameras"), {"camera": self.name})

    def remove(self) -> None:
        for top in ("index", "cameras"):
            self.folder(top).remove()

    def day(self, name: str) -> DayLedger:
        return DayLedger(
            *(self.folder(top) / name for top in ("cameras", "index", "work/checkpoints", "work/stage"))
        )


@dataclass(frozen=True)
class DayLedger:
    group: Location
    index: Location
    checkpoints: Location
    stage: Location

    @property
    def records(self) -> Location:
        return self.index / "segments"

    def segment(self, description: dict[str, Any]) -> Segment:
        names = {field.name for field in fields(Segment)}
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in description.items() if k in names
        }
        return Segment(**values, group=self.group / description["id"], records=self.records)

    @property
    def plan_location(self) -> Location:
        return self.index / "plan.json"

    def plan(self) -> dict[str, Any] | None:
        """`segments` lists the day's current segments, finished or not, in time order."""
        return read_json(self.plan_location)

    def write_plan(self, plan: dict[str, Any]) -> None:
        write_group(self.group, {})
        write_json(self.plan_location, plan)

    def finished_ids(self) -> set[str]:
        return {name.removesuffix(".json") for name in self.records.children() if name.endswith(".json")}

    def planned(self) -> list[Segment]:
        return [self.segment(description) for description in (self.plan() or {"segments": []})["segments"]]

    def finished(self) -> list[Segment]:
        """The current segments that are complete."""
        done = self.finished_ids()
        return [segment for segment in self.planned() if segment.id in done]

    def read_records(self, ids: Iterable[str]) -> dict[str, dict[str, Any]]:
        found = fetch_all(self.index, lambda name: read_json(self.records / f"{name}.json"), sorted(ids))
        return {record["id"]: record for record in found if record}

    def table_location(self, name: str) -> Location:
        return self.index / f"{name}.parquet"

    def table(self, name: str) -> pa.Table:
        return read_table(self.table_location(name))

    def write_table(self, name: str, table: pa.Table) -> None:
        write_table(self.table_location(name), table, durable=name == "files")

    def unplanned(self) -> list[Segment]:
        """Complete segments of an earlier plan."""
        ids = self.finished_ids() - {segment.id for segment in self.planned()}
        return [self.segment(record) for record in self.read_records(ids).values()]

    def prune(self, keep: Callable[[Segment], bool]) -> None:
        """Delete what the plan does not list, records first, except complete segments that are to `keep`."""
        ids = {segment.id for segment in (*self.planned(), *filter(keep, self.unplanned()))}
        others = [name for name in self.records.children() if name.partition(".")[0] not in ids]
        for name in sorted(others, key=lambda name: not name.endswith(".json")):
            (self.records / name).remove()
        for name in set(self.group.children()) - ids - {METADATA}:
            (self.group / name).remove()
