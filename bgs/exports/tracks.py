"""Every box of the matching events of all cameras, as one flat table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bgs.analysis.events import EVENT_BOXES, event_boxes
from bgs.analysis.schemas import column, take
from bgs.exports.request import Request
from bgs.results.camera import CameraResults
from bgs.results.parallel import in_parallel
from bgs.results.rows import event_rows
from bgs.store.segment import Segment
from bgs.text import spreadsheet_cell
from bgs.time import SECOND

SCHEMA = pa.schema(
    {
        "event_id": pa.string(),
        "camera": pa.string(),
        "time": pa.timestamp("us", "UTC"),
        "label": pa.string(),
        "kind": pa.string(),
        "confidence": pa.float32(),
        **dict.fromkeys(("x", "y", "width", "height"), pa.int32()),
        "area": pa.float32(),
        "file": pa.string(),
        "offset_s": pa.float64(),
        "elapsed_s": pa.float64(),
    }
)
GROUP_ROWS = 1 << 17  # DuckDB reads each group of rows on a thread of its own
_OF_EVENTS = {"event_id": "id", **{name: name for name in ("camera", "label", "kind", "confidence")}}


def boxes_in(segment: Segment, events: pa.Table) -> pa.Table:
    """The `EVENT_BOXES` that a segment has of these events."""
    near = np.flatnonzero((column(events, "start") < segment.stop) & (column(events, "end") > segment.start))
    if not len(near) or "boxes" not in (segment.record() or {})["tables"]:
        return EVENT_BOXES.empty_table()
    boxes = event_boxes(take(events, near), [segment.table("boxes")])
    return boxes.set_column(1, "event", pa.array(near[column(boxes, "event")]))


def tracks(request: Request) -> int:
    """Write the table as Parquet or CSV, and count the file."""
    file = request.only_file("tracks", ".parquet", ".csv")
    is_csv = file.name.lower().endswith(".csv")
    kind = pyarrow.csv.CSVWriter if is_csv else partial(pyarrow.parquet.ParquetWriter, compression="zstd")
    with request.dest.draft(file) as draft, draft.open("wb") as sink, kind(sink, SCHEMA) as writer:
        for camera in request.cameras:
            for table in _tables(request, camera):
                writer.write_table(_for_spreadsheets(table) if is_csv else table)
    return 1


def _tables(request: Request, camera: CameraResults) -> Iterator[pa.Table]:
    events, period = request.events(camera), request.cameras[camera]
    rows = event_rows(camera, events)
    about = {
        name: pa.array([row.get(key) for row in rows], SCHEMA.field(name).type)
        for name, key in _OF_EVENTS.items()
    }
    segments = camera.segments(period) if rows else []
    found = in_parallel(lambda segment: boxes_in(segment, events), segments)
    for boxes in _grouped(request.counted(camera.name, found, len(segments), lambda _: 1)):
        times = column(boxes, "time")
        boxes = take(boxes, np.flatnonzero((times >= period.start) & (times < period.stop)))
        times, nothing = column(boxes, "time"), pa.nulls(len(boxes))
        files, offsets = camera.files_at(times)
        columns = {
            **{name: values.take(boxes["event"]) for name, values in about.items()},
            **dict(zip(("x", "y", "width", "height"), column(boxes, "box").T, strict=True)),
            "time": times if camera.dated else nothing,
            "area": boxes["area"],
            "file": files,
            "offset_s": offsets / SECOND,
            "elapsed_s": nothing if camera.dated else times / SECOND,
        }
        yield pa.table(columns).select(SCHEMA.names).cast(SCHEMA)


def _grouped(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in filter(len, tables):
        waiting.append(table)
        if sum(map(len, waiting)) >= GROUP_ROWS:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    for number, field in enumerate(SCHEMA):
        if field.type == pa.string():
            texts = table[number].combine_chunks().dictionary_encode()
            safe = pa.array(map(spreadsheet_cell, texts.dictionary.to_pylist()), pa.string())
            table = table.set_column(number, field, safe.take(texts.indices))
    return table
