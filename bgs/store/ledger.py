"""What a store holds for each camera and day: the plan, the finished segments and the day's tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import pyarrow as pa

from bgs.location import Location
from bgs.numerics.pool import A, B, map_ahead
from bgs.store.arrays import METADATA, read_json, write_group, write_json
from bgs.store.records import CameraRecord, Description, Plan
from bgs.store.segment import Segment
from bgs.store.tables import read_table, write_table

REQUESTS_AT_ONCE = 16
CAMERA_RECORD = "camera.json"
COMMIT = "commit.json"


def fetch_all(root: Location, fetch: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """`fetch` for each item, overlapping the waits where the store is remote."""
    if not root.remote or len(items) < 2:
        return [fetch(item) for item in items]
    return list(map_ahead(fetch, items, REQUESTS_AT_ONCE))


def camera_records(root: Location) -> dict[str, CameraRecord]:
    """Each camera's record, by name. Those of a commit that is under way come first."""
    index = root / "index"
    folders = index.children()
    committed = (read_json(index / COMMIT) or {}) if COMMIT in folders else {}

    def read(folder: str) -> Any:
        record = committed.get(folder) or read_json(index / folder / CAMERA_RECORD)
        return record and record | {"folder": folder}

    records = fetch_all(root, read, [folder for folder in folders if folder != COMMIT])
    return {record["name"]: record for record in sorted(filter(None, records), key=lambda r: r["name"])}


@dataclass(frozen=True)
class CameraLedger:
    """A camera's folders in a store."""

    root: Location
    folder: str
    drafts: frozenset[str] = frozenset()  # days whose plans and tables are those in their draft folders

    @classmethod
    def of(cls, root: Location, record: CameraRecord) -> CameraLedger:
        """The ledger that a camera's record describes."""
        drafts = frozenset(day for day, about in record["days"].items() if about.get("draft"))
        return cls(root, record["folder"], drafts)

    @property
    def published(self) -> CameraLedger:
        """The same, without its drafts."""
        return replace(self, drafts=frozenset())

    @property
    def labels(self) -> Location:
        """The folder of what `bgs classify` has found."""
        return self.root / "labels" / self.folder

    def write(self, record: CameraRecord) -> None:
        """Store the camera's record."""
        write_json(self.root / "index" / self.folder / CAMERA_RECORD, record, durable=True)

    def stored_days(self) -> list[str]:
        """The days that have a folder, whatever the camera's record says."""
        return [name for name in (self.root / "index" / self.folder).children() if not {".", "~"} & set(name)]

    def create(self, name: str) -> None:
        """Make the Zarr groups above the camera's days."""
        write_group(self.root / "cameras", {})
        write_group(self.root / "cameras" / self.folder, {"camera": name})

    def remove(self) -> None:
        """Delete all of the camera, its record last."""
        for name in (self.root / "index" / self.folder).children():
            if name != CAMERA_RECORD:  # the records go before the data that they vouch for
                (self.root / "index" / self.folder / name).remove()
        for top in ("work/checkpoints", "work/stage", "labels", "cameras", "index"):
            (self.root / top / self.folder).remove()

    def day(self, name: str, layer: int = 0) -> DayLedger:
        """One layer of a day."""
        own = f"{self.folder}/{name}~{layer}" if layer else f"{self.folder}/{name}"
        tops = ("cameras", "index", "work/checkpoints", "work/stage")
        group, index, checkpoints, stage = (self.root / top / own for top in tops)
        return DayLedger(group, index, checkpoints, stage, name in self.drafts)


@dataclass(frozen=True)
class DayLedger:
    """One layer of one day of a camera. A draft has its own plan and tables, and shares the segments."""

    group: Location
    index: Location
    checkpoints: Location
    stage: Location
    draft: bool = False

    @property
    def records(self) -> Location:
        """The folder of the segments' completion records and tables."""
        return self.index / "segments"

    @property
    def drafts(self) -> Location:
        """The folder of the draft's plan and tables."""
        return self.index / "draft"

    @property
    def plan_location(self) -> Location:
        """Where `plan.json` is."""
        return (self.drafts if self.draft else self.index) / "plan.json"

    def table_location(self, name: str) -> Location:
        """Where one of the day's tables is."""
        return self.plan_location.parent / f"{name}.parquet"

    def table(self, name: str) -> pa.Table:
        """One of the day's tables."""
        return read_table(self.table_location(name))

    def write_table(self, name: str, table: pa.Table) -> None:
        """Store one of the day's tables."""
        write_table(self.table_location(name), table, durable=True)

    def segment(self, description: Description) -> Segment:
        """The segment of this day that a plan or a completion record describes."""
        names = {field.name for field in fields(Segment)}
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in description.items() if k in names
        }
        return Segment(**values, group=self.group / description["id"], records=self.records)

    def plan(self) -> Plan:
        """The stored plan, which is empty if there is none."""
        return read_json(self.plan_location) or Plan(segments=[])

    def write_plan(self, plan: Plan) -> None:
        """Store the plan."""
        write_json(self.plan_location, plan, durable=True)

    def finished_ids(self) -> set[str]:
        """The ids that have a completion record, planned or not."""
        return {name.removesuffix(".json") for name in self.records.children() if name.endswith(".json")}

    def read_records(self, ids: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Those of these completion records that exist, by id."""
        found = fetch_all(self.index, lambda name: read_json(self.records / f"{name}.json"), sorted(ids))
        return {record["id"]: record for record in found if record}

    def segments(self, *, complete: bool = False, plan: Plan | None = None) -> list[Segment]:
        """The day's results, in order: the finished segments, each moment from one only.

        Segments of an earlier plan give way together, once all that are planned for their time are finished.
        `complete` spares a listing where the camera's record says so.
        """
        plan = plan or self.plan()
        planned = [self.segment(description) for description in plan["segments"]]
        if complete and "previous" not in plan:
            return planned
        done = self.finished_ids()
        previous = [self.segment(found) for found in plan.get("previous", ()) if found["id"] in done]
        if "retired" not in plan:  # up to 0.2.1, a plan did not name the segments that it was to replace
            waiting = [segment for segment in planned if segment.id not in done]
            previous = [segment for segment in planned if segment.id in done]
            for old in self._others(done, planned) if waiting else ():
                if _overlaps(old, waiting) and not _overlaps(old, previous):
                    previous.append(old)
        shown = []
        for new, old_ones in overlap_groups(planned, previous):
            shown += new if new and all(segment.id in done for segment in new) else old_ones
        return shown

    def prune(self) -> None:
        """Delete the segments that have given way, and those left half written."""
        plan = self.plan()
        planned = [self.segment(description) for description in plan["segments"]]
        others = self._others(self.finished_ids() - set(plan.get("retired", ())), planned)
        kept = {segment.id for segment in (*planned, *(old for old in others if not _overlaps(old, planned)))}
        records = [name for name in self.records.children() if name.partition(".")[0] not in kept]
        for name in sorted(records, key=lambda name: not name.endswith(".json")):
            (self.records / name).remove()
        for name in set(self.group.children()) - kept - {METADATA}:
            (self.group / name).remove()

    def _others(self, ids: set[str], planned: list[Segment]) -> list[Segment]:
        return [self.segment(record) for record in self.read_records(ids - {s.id for s in planned}).values()]


def _overlaps(segment: Segment, others: Iterable[Segment]) -> bool:
    return any(other.start < segment.stop and segment.start < other.stop for other in others)


def overlap_groups(
    planned: list[Segment], previous: list[Segment]
) -> Iterator[tuple[list[Segment], list[Segment]]]:
    """The planned and the previous segments of each stretch of time through which they overlap in a chain."""
    tagged = [(segment, side) for side, segments in enumerate((planned, previous)) for segment in segments]
    group: tuple[list[Segment], list[Segment]] = [], []
    reached = None
    for segment, side in sorted(tagged, key=lambda pair: pair[0].start):
        if reached is not None and segment.start >= reached:
            yield group
            group = [], []
        group[side].append(segment)
        reached = segment.stop if reached is None else max(reached, segment.stop)
    yield group


def commit(root: Location, records: Sequence[CameraRecord]) -> None:
    """Publish the drafts that these records flag, for all of their cameras and days at one instant."""
    write_json(root / "index" / COMMIT, {record["folder"]: record for record in records}, durable=True)
    finish_commit(root)


def finish_commit(root: Location) -> None:
    """Put the drafts of a commit in their places, if one is under way. It may be interrupted and repeated."""
    drafts = []
    records = read_json(root / "index" / COMMIT) or {}
    for record in records.values():
        camera = CameraLedger.of(root, record)
        for day in camera.drafts:
            del record["days"][day]["draft"]
            for layer in (0, *map(int, record["days"][day].get("layers", ()))):
                ledger = camera.published.day(day, layer)
                for name in ledger.drafts.children():
                    (ledger.index / name).write((ledger.drafts / name).read(), durable=True)
                ledger.prune()
                drafts.append(ledger.drafts)
        camera.write(record)
    if records:
        (root / "index" / COMMIT).remove()
    for folder in drafts:
        folder.remove()
