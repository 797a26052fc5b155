"""A day's tables, made from its segments: stored when the day is complete, and made on request until then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from bgs.analysis.courses import Outline, day_course, outline
from bgs.analysis.coverage import ANALYSED, BLIND, PENDING, SKIMMED, UNREADABLE, Stretch, account
from bgs.analysis.tables import DAY_INPUTS, day_tables, overview
from bgs.engine.clip import is_transient
from bgs.engine.spells import blind_time, spells_of
from bgs.footage.timeline import Timeline
from bgs.store.ledger import DayLedger, fetch_all
from bgs.store.records import DamageRun, DayRecord, Summary
from bgs.time import FOREVER

COVERAGE = pa.schema(
    {"start": pa.int64(), "stop": pa.int64(), "state": pa.string(), "file": pa.string(), "cause": pa.string()}
)
RECORDED = COVERAGE.append(pa.field("file_start", pa.int64()))
MOST_ROWS_IN_RECORD = 32

Records = dict[str, dict[str, Any]]


def stretches(table: pa.Table) -> list[Stretch]:
    """The rows of a `coverage` or `recorded` table."""
    return [Stretch(*row) for row in zip(*(table[name].to_pylist() for name in COVERAGE.names), strict=True)]


def _table(schema: pa.Schema, rows: Sequence[tuple]) -> pa.Table:
    return pa.table({name: [row[i] for row in rows] for i, name in enumerate(schema.names)}, schema=schema)


def recorded_table(timeline: Timeline, first: int, last: int) -> pa.Table:
    """Which file holds each moment between two times, or should have."""
    rows = [
        (max(first, start), min(last, stop), UNREADABLE if cause else PENDING, name, cause, origin)
        for start, stop, name, origin, cause in timeline.holdings()
        if start < last and (stop > first or start >= first)
    ]
    return _table(RECORDED, rows)


def _records(ledger: DayLedger) -> Records:
    return ledger.read_records(segment.id for segment in ledger.segments())


def _runs(runs: Sequence[DamageRun], state: str) -> list[Stretch]:
    return [Stretch(run["start"], run["stop"], state, cause=run["cause"]) for run in runs]


def _in_order(records: Records) -> list[dict[str, Any]]:
    return sorted(records.values(), key=lambda record: record["start"])


def layer_coverage(ledger: DayLedger, records: Records | None = None) -> list[Stretch]:
    """The state of all that the layer has recorded. `records` are those of its results."""
    plan, records = ledger.plan(), _records(ledger) if records is None else records
    planned = plan["segments"]
    # A segment accounts for all the time up to the next, in which frames were skipped or there are none.
    edges = [-FOREVER, *(segment["start"] for segment in planned[1:]), FOREVER]
    analysed = [(edges[n], edges[n + 1]) for n, segment in enumerate(planned) if segment["id"] in records]
    earlier = [(record["start"], record["stop"]) for record in records.values()]
    analysed += [
        (max(start, first), min(stop, last))
        for start, stop in plan.get("analysed", ())
        for first, last in earlier
        if first < stop and start < last
    ]
    damage = [
        *(row for r in records.values() for row in _runs(r.get("skimmed", ()), SKIMMED)),
        *blind_time(_in_order(records))[0],
        *(row for r in records.values() for row in _runs(r["damage"], UNREADABLE)),
    ]
    recorded = stretches(ledger.table("recorded")) if ledger.table_location("recorded").is_file() else []
    return account(recorded, analysed, damage)


def analysed_time(ledger: DayLedger, records: Records | None = None) -> list[tuple[int, int]]:
    """The time that the layer's results account for."""
    return [(row.start, row.stop) for row in layer_coverage(ledger, records) if row.state == ANALYSED]


def summarise(
    ledger: DayLedger, *, analysis: bool = True, records: Records | None = None
) -> dict[str, pa.Table]:
    """`coverage`, and with `analysis` also those of `day_tables`, and of `day_course` if the camera moved."""
    records = _records(ledger) if records is None else records
    tables = {"coverage": _table(COVERAGE, layer_coverage(ledger, records))}
    if not analysis:
        return tables

    def inputs(record: dict[str, Any]) -> dict[str, pa.Table]:
        return {name: ledger.segment(record).table(name) for name in DAY_INPUTS if name in record["tables"]}

    in_order = _in_order(records)
    if any(record.get("moving") for record in in_order):
        tables |= day_course(fetch_all(ledger.index, lambda record: _outline(ledger, record), in_order))
    skimmed = [row[:2] for row in stretches(tables["coverage"]) if row.state == SKIMMED]
    return tables | day_tables(fetch_all(ledger.index, inputs, in_order), skimmed)


def _outline(ledger: DayLedger, record: dict[str, Any]) -> Outline:
    segment = ledger.segment(record)
    course = segment.course() if record.get("moving") else None
    landmarks = segment.table("landmarks") if "landmarks" in record["tables"] else None
    return outline(segment.start, segment.stop, segment.source_shape, course, landmarks)


def glance(tables: dict[str, pa.Table]) -> Summary:
    """What the camera's record keeps of a layer's tables."""
    rows = stretches(tables["coverage"])
    summary: Summary = {
        "unreadable": sum(row.state == UNREADABLE for row in rows),
        "blind": sum(row.state == BLIND for row in rows),
        "skimmed": sum(row.state == SKIMMED for row in rows),
        "coverage": [list(row) for row in rows] if len(rows) <= MOST_ROWS_IN_RECORD else None,
        "tables": list(tables),
    }
    if "events" in tables:
        summary["overview"] = overview(tables)
    if "knocks" in tables:
        summary["knocks"] = tables["knocks"]["time"].to_pylist()
    return summary


def close_day(
    layers: Sequence[DayLedger],
    analysis: bool,
    checkpoints: Collection[str] = (),
    beyond_repair: Collection[str] = (),
    beyond_filling: Collection[str] = (),
) -> DayRecord:
    """Store the tables of a day whose segments are all finished, and clear away those that have given way."""
    summaries, retry, fillable = [], False, False
    for ledger in layers:
        plan = ledger.plan()
        ids = {segment["id"] for segment in plan["segments"]}
        records = ledger.read_records(ids)
        for missing in ids - records.keys():
            raise FileNotFoundError(2, "the segment has gone since it was written", ledger.records / missing)
        retired = {*plan.get("retired", ()), *(segment["id"] for segment in plan.get("previous", ()))} - ids
        ledger.write_plan({"segments": plan["segments"], "retired": sorted(retired & ledger.finished_ids())})
        tables = summarise(ledger, analysis=analysis, records=records)
        for name, table in tables.items():
            ledger.write_table(name, table)
        revisions: Counter[str] = Counter()
        for name, record in records.items():
            revisions[str(record.get("revision", 1))] += record["frames"]
            retry |= name not in beyond_repair and any(map(is_transient, record["damage"]))
            fillable |= name not in beyond_filling and bool(record.get("skimmed"))
        spells = spells_of(_in_order(records))
        summaries.append(glance(tables) | {"revisions": dict(sorted(revisions.items())), "spells": spells})
        if not ledger.draft:
            ledger.prune()
            ledger.drafts.remove()
        ledger.stage.remove()
        for name in set(ledger.checkpoints.children()).difference(checkpoints):
            (ledger.checkpoints / name).remove()
    others = {str(layer): summary for layer, summary in enumerate(summaries) if layer}
    return {**summaries[0], "layers": others, "complete": True, "retry": retry, "fillable": fillable}
