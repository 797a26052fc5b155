"""`bgs status --verify`: read everything in a store, and mark what is damaged to be made again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bgs.analysis.tables import DAY_INPUTS
from bgs.engine.clip import tiles_of
from bgs.location import Location
from bgs.store import root as store_root
from bgs.store.arrays import DamagedStore, read_json, write_json
from bgs.store.labels import LabelStore
from bgs.store.lease import borrowed
from bgs.store.ledger import CAMERA_RECORD, CameraLedger, DayLedger, camera_records, finish_commit
from bgs.store.records import DayRecord
from bgs.store.segment import Segment
from bgs.store.splits import SplitStore

Fault = tuple[DamagedStore, Callable[[], None]]  # and how to mark it


def verify(root: Location) -> list[dict[str, Any]]:
    """One row for each damaged thing. The next run makes it again, if its footage remains."""
    kind = store_root.expect(root, "results", "tiles")["kind"]
    faults = []
    with borrowed(root), ThreadPoolExecutor() as pool:
        finish_commit(root)
        for folder in (root / "index").children():
            try:
                if read_json(root / "index" / folder / CAMERA_RECORD) is None:
                    raise DamagedStore(root / "index" / folder / CAMERA_RECORD, "missing")
            except DamagedStore as lost:  # the next run makes it again from the day folders
                lost.location.remove()
                faults.append(lost)
        for record in camera_records(root).values():
            camera = CameraLedger.of(root, record)
            faults += _check_labels(camera)
            check = partial(_check_segment, kind == "tiles", record.get("settings", {}).get("save", []))
            for day, about in record["days"].items():
                for layer in range(1 + len(about.get("layers", ()))):
                    found = list(_check_day(camera.day(day, layer), about, layer))
                    segments = camera.day(day, layer).segments(complete=about["complete"])
                    found += filter(None, pool.map(check, segments))
                    if found:
                        about.update({"complete": False, "planned": False, "indexed": ""})
                        camera.write(record)  # first, so that an interruption here loses nothing
                    for fault, mark in found:
                        mark()
                        faults.append(fault)
    return [{"object": fault.location.url, "fault": fault.state} for fault in faults]


def _check_labels(camera: CameraLedger) -> Iterator[DamagedStore]:
    """What is damaged is removed, and `bgs classify` makes it again."""
    labels = LabelStore(camera)
    checks: dict[Location, Callable[[], object]] = {
        labels.location(day): partial(labels.read, [day]) for day in labels.days()
    }
    for place, check in (checks | {store.folder: store.check for store in SplitStore.all_of(camera)}).items():
        try:
            check()
        except DamagedStore as fault:
            place.remove()
            yield fault


def _check_day(ledger: DayLedger, about: DayRecord, layer: int) -> Iterator[Fault]:
    names = ["files", "recorded"][bool(layer) :] * about["planned"] + about.get("tables", []) * about[
        "complete"
    ]
    for name in names:
        try:
            ledger.table(name)
        except DamagedStore as fault:
            yield fault, fault.location.remove
    try:
        if read_json(ledger.plan_location) is None and about["planned"]:
            raise DamagedStore(ledger.plan_location, "missing")
    except DamagedStore as fault:
        fault.location.remove()
        yield fault, fault.location.remove


def _check_segment(tiled: bool, extras: list[Any], segment: Segment) -> Fault | None:
    try:
        lost, record = segment.damage(), segment.record() or {}
        for name in set(DAY_INPUTS).intersection(record["tables"]):
            segment.table(name)
    except DamagedStore as fault:
        return fault, segment.record_location.remove
    try:
        segment.check_columns("moving" in record)
        for name in set(record["tables"]).difference(DAY_INPUTS):
            segment.table(name)
        for array in tiles_of(segment).arrays if tiled else ():
            array.check()
        if not tiled:
            segment.mask.check_shard()
        for name in extras:
            segment.extra(name).check(skip=lost)
    except DamagedStore as fault:  # its events are sound, and may be all that is left of the footage
        return fault, partial(write_json, segment.record_location, record | {"damaged": True}, durable=True)
    return None
