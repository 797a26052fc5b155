"""`bgs status --verify`: read everything in a store, and mark what is damaged to be made again."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bgs.engine.clip import tiles_of
from bgs.location import Location
from bgs.store import root as store_root
from bgs.store.arrays import DamagedStore, read_json
from bgs.store.lease import Lease, owner
from bgs.store.ledger import CAMERA_RECORD, CameraLedger, DayLedger, camera_records
from bgs.store.segment import Segment


def verify(root: Location) -> list[dict[str, Any]]:
    """One row for each damaged thing. Its time shows as pending until the job is run again."""
    kind = store_root.expect(root, "results", "tiles")["kind"]
    last_job = owner(root) or {"state": "done"}
    lease = Lease(root)
    faults = []
    try:
        for folder in (root / "index").children():
            try:
                if read_json(root / "index" / folder / CAMERA_RECORD) is None:
                    raise DamagedStore(root / "index" / folder / CAMERA_RECORD, "missing")
            except DamagedStore as lost:  # the next run makes it again from the day folders
                lost.location.remove()
                faults.append(_row(lost))
        with ThreadPoolExecutor() as pool:
            for name, record in camera_records(root).items():
                camera = CameraLedger(root, name)
                check = partial(_check_segment, kind == "tiles", record.get("settings", {}).get("save", []))
                for day, about in record["days"].items():
                    ledger = camera.day(day)
                    found = _check_day(ledger, about)
                    segments = ledger.planned() if about["complete"] else ledger.finished()
                    found += filter(None, pool.map(partial(_fault, check), segments))
                    if found:
                        about["complete"] = False
                        about["planned"] = about["planned"] and ledger.plan() is not None
                        camera.write(record)  # first, so that an interruption here loses nothing
                    for fault, culprit in found:
                        culprit.remove()
                        faults.append(_row(fault))
                    lease.renew({"state": "running"})
    finally:
        lease.release(last_job)
    return faults


def _row(fault: DamagedStore) -> dict[str, Any]:
    return {"object": fault.location.url, "fault": fault.state}


def _check_day(ledger: DayLedger, about: dict[str, Any]) -> list[tuple[DamagedStore, Location]]:
    names = ["files", "recorded"] * about["planned"] + about.get("tables", []) * about["complete"]
    faults = []
    for name in names:
        try:
            ledger.table(name)
        except DamagedStore as fault:
            faults.append((fault, fault.location))
    try:
        if ledger.plan() is None and about["planned"]:
            raise DamagedStore(ledger.plan_location, "missing")
    except DamagedStore as fault:
        fault.location.remove()
        faults.append((fault, fault.location))
    return faults


def _fault(check: Callable[[Segment], None], segment: Segment) -> tuple[DamagedStore, Location] | None:
    try:
        check(segment)
    except DamagedStore as fault:
        return fault, segment.record_location
    return None


def _check_segment(tiled: bool, extras: list[Any], segment: Segment) -> None:
    lost = segment.damage()
    segment.check_columns()
    for name in (segment.record() or {})["tables"]:
        segment.table(name)
    if tiled:
        for array in tiles_of(segment).arrays:
            array.check()
        return
    segment.mask.check_shard()
    for name in extras:
        segment.extra(name).check(skip=lost)
