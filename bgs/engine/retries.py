"""Files that the storage withheld from an earlier run. No listing shows that they can now be read."""

from __future__ import annotations

from typing import Any

from bgs.analysis.coverage import Stretch
from bgs.engine.summary import stretches, summarise
from bgs.footage.faults import was_transient
from bgs.store.ledger import CameraLedger, fetch_all
from bgs.time import Period


def withheld_files(ledger: CameraLedger, record: dict[str, Any], period: Period) -> frozenset[str]:
    def coverage(day: str) -> list[Stretch]:
        about = record["days"][day]
        if not about["complete"]:
            begun = about["planned"] or about["listing"].get("retries")
            return stretches(summarise(ledger.day(day), analysis=False)["coverage"]) if begun else []
        if about["coverage"] is not None:
            return [Stretch(*row) for row in about["coverage"]]
        return stretches(ledger.day(day).table("coverage")) if about["unreadable"] else []

    return frozenset(
        row.file
        for rows in fetch_all(ledger.root, coverage, list(record["days"]))
        for row in rows
        if row.file and row.cause and was_transient(row.cause) and period.overlaps(row.start, row.stop)
    )
