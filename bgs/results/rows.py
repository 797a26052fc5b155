"""A camera's tables as the rows that users see. They are made a column at a time, as there may be many."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import Stretch
from bgs.analysis.schemas import column
from bgs.results.camera import CameraResults
from bgs.results.labels import LABEL_COLUMNS
from bgs.time import SECOND, iso

Row = dict[str, Any]
Columns = dict[str, list[Any]]
WHEN = ("camera", "start", "end", "duration_s")
EVENT_COLUMNS = (*WHEN, "file", "offset_s", "box", "area", "elapsed_s", "id", "ended", *LABEL_COLUMNS)
COVERAGE_COLUMNS = (*WHEN, "state", "file", "cause", "elapsed_s")
SUPPRESSED_COLUMNS = (*WHEN, "file", "offset_s", "cause", "box", "elapsed_s")


def event_rows(camera: CameraResults, events: pa.Table) -> list[Row]:
    """A row of EVENT_COLUMNS for each event."""
    return as_rows(event_columns(camera, events))


def event_columns(camera: CameraResults, events: pa.Table) -> Columns:
    """The EVENT_COLUMNS of these events."""
    areas = column(events, "peak_area").astype(float)
    scale = 10 ** (2 - np.floor(np.log10(areas)))  # for three digits
    stored = camera.labels(events)
    labels = {name: stored[name].to_numpy().tolist() for name in ("label", "kind")}
    confidence = stored["confidence"].to_numpy().astype(float).round(3)
    labels["confidence"] = np.where(np.isnan(confidence), np.array(None), confidence).tolist()
    found = {
        "box": column(events, "box").tolist(),
        "area": (np.rint(areas * scale) / scale).tolist(),
        "id": camera.ids(events),
        **labels,
    }
    return _located(camera, events, EVENT_COLUMNS, ended=camera.ended(events), **found)


def suppressed_rows(camera: CameraResults, spells: pa.Table) -> list[Row]:
    """A row of SUPPRESSED_COLUMNS for each spell."""
    found = {"cause": spells["cause"].to_pylist(), "box": column(spells, "box").tolist()}
    return as_rows(_located(camera, spells, SUPPRESSED_COLUMNS, **found))


def coverage_rows(camera: CameraResults, stretches: Sequence[Stretch]) -> list[Row]:
    """A row of COVERAGE_COLUMNS for each stretch."""
    columns = {name: [getattr(stretch, name) for stretch in stretches] for name in Stretch._fields}
    start, stop = (np.array(columns.pop(name), np.int64) for name in ("start", "stop"))
    return as_rows(timed(camera, start, stop, COVERAGE_COLUMNS, **columns))


def _located(camera: CameraResults, table: pa.Table, names: Sequence[str], **columns: list[Any]) -> Columns:
    start, end = column(table, "start"), column(table, "end")
    files, offsets = camera.files_at(start)
    return timed(camera, start, end, names, file=files, offset_s=seconds(offsets), **columns)


def timed(
    camera: CameraResults, start: np.ndarray, end: np.ndarray, names: Sequence[str], /, **others: list[Any]
) -> Columns:
    """The columns with these names, of the others and of those that say which camera, and when."""
    nothing = [None] * len(start)
    columns: Columns = {
        "camera": [camera.camera] * len(start),
        "start": iso(start) if camera.dated else nothing,
        "end": iso(end) if camera.dated else nothing,
        "duration_s": seconds(end - start),
        "elapsed_s": nothing if camera.dated else seconds(start),
        **others,
    }
    return {name: columns[name] for name in names}


def as_rows(columns: Columns) -> list[Row]:
    """The same table, row by row."""
    return [dict(zip(columns, values, strict=False)) for values in zip(*columns.values(), strict=True)]


def in_order_of_time(rows: list[Row], name: str = "start") -> list[Row]:
    """The rows by that column, and after them those with no dates, by `elapsed_s`."""
    return sorted(rows, key=lambda row: _when(row[name], row["elapsed_s"]))


def interleaved(tables: Sequence[Columns]) -> Columns:
    """Several cameras' `event_columns` as one table, in the order of `in_order_of_time`."""
    if len(tables) == 1:
        return tables[0]
    joined = {name: [*chain.from_iterable(table[name] for table in tables)] for name in EVENT_COLUMNS}
    keys = list(map(_when, joined["start"], joined["elapsed_s"]))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return {name: [values[row] for row in order] for name, values in joined.items()}


def _when(time: str | None, elapsed: float | None) -> tuple[bool, Any]:
    return time is None, time or elapsed


def seconds(times: np.ndarray) -> list[float]:
    """Microseconds as seconds, to the millisecond."""
    return np.round(times / SECOND, 3).tolist()
