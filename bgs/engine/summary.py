"""A day's tables, made from its segments: stored when the day is complete, and made on request until then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bgs.analysis.coverage import PENDING, UNREADABLE, Stretch, account
from bgs.analysis.tables import DAY_INPUTS, day_tables, overview
from bgs.store.ledger import DayLedger, fetch_all
from bgs.store.segment import Segment
from bgs.time import FOREVER

if TYPE_CHECKING:
    from bgs.engine.plan import DayPlan

COVERAGE = pa.schema(
    {"start": pa.int64(), "stop": pa.int64(), "state": pa.string(), "file": pa.string(), "cause": pa.string()}
)
RECORDED = COVERAGE.append(pa.field("file_start", pa.int64()))


def stretches(table: pa.Table) -> list[Stretch]:
    return [Stretch(*row) for row in zip(*(table[name].to_pylist() for name in COVERAGE.names), strict=True)]


def _table(schema: pa.Schema, rows: Sequence[tuple]) -> pa.Table:
    return pa.table({name: [row[i] for row in rows] for i, name in enumerate(schema.names)}, schema=schema)


def recorded_table(plan: DayPlan) -> pa.Table:
    """Which file holds each moment of the day, or should have."""
    first, last = plan.owned
    rows = [
        (max(first, start), min(last, stop), UNREADABLE if cause else PENDING, file.name, cause, file.start)
        for start, stop, file, cause in plan.timeline.stretches()
        # An unreadable file that has been deleted never held anything to keep.
        if start < last and (stop > first or start >= first) and (file.frames or not file.gone)
    ]
    return _table(RECORDED, rows)


def summarise(ledger: DayLedger, *, analysis: bool = True) -> dict[str, pa.Table]:
    """`coverage`, and with `analysis` also `events`, `activity`, `heat` and `suppressed`."""
    planned = ledger.planned()
    records = ledger.read_records(ledger.finished_ids() & {segment.id for segment in planned})
    # A segment accounts for all the time up to the next, in which frames were skipped or there are none.
    edges = [-FOREVER, *(segment.start for segment in planned[1:]), FOREVER]
    analysed = [(edges[n], edges[n + 1]) for n, segment in enumerate(planned) if segment.id in records]
    damage = [
        (run["start"], run["stop"], run["cause"]) for record in records.values() for run in record["damage"]
    ]
    recorded = stretches(ledger.table("recorded")) if ledger.table_location("recorded").exists() else []
    tables = {"coverage": _table(COVERAGE, account(recorded, analysed, damage))}
    if not analysis:
        return tables

    def inputs(record: dict[str, Any]) -> dict[str, pa.Table]:
        return {name: ledger.segment(record).table(name) for name in DAY_INPUTS if name in record["tables"]}

    in_order = sorted(records.values(), key=lambda record: record["start"])
    return tables | day_tables(fetch_all(ledger.index, inputs, in_order))


def glance(tables: dict[str, pa.Table]) -> dict[str, Any]:
    """What the camera's record keeps of a day, so that a month of many cameras is shown from few objects."""
    rows = stretches(tables["coverage"])
    states = Counter(row.state for row in rows)
    about: dict[str, Any] = {"unreadable": states[UNREADABLE], "coverage": rows if len(rows) <= 32 else None}
    return about | ({"overview": overview(tables)} if "events" in tables else {})


def close_day(ledger: DayLedger, before: DayLedger | None, analysis: bool, growing: bool) -> dict[str, Any]:
    """Store a complete day's tables, and clear away what has been replaced, here and in the day `before`."""
    tables = summarise(ledger, analysis=analysis)
    for name, table in tables.items():
        ledger.write_table(name, table)
    current = ledger.planned()

    def replaced(old: Segment) -> bool:
        return any(new.start < old.stop and old.start < new.stop for new in current)

    ledger.prune(keep=lambda old: not replaced(old))
    if before and any(map(replaced, before.unplanned())):
        before.prune(keep=lambda old: not replaced(old))
    ledger.stage.remove()
    for name in set(ledger.checkpoints.children()) - {segment.id for segment in current if growing}:
        (ledger.checkpoints / name).remove()
    return glance(tables) | {"tables": list(tables)}
