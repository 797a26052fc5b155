"""A camera's tables as the rows that users see. They are made a column at a time, as there may be many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import Stretch
from bgs.analysis.identities import camera_salt, event_ids
from bgs.analysis.schemas import column
from bgs.results.camera import CameraResults
from bgs.time import SECOND, iso

Row = dict[str, Any]
WHEN = ("camera", "start", "end", "duration_s")
EVENT_COLUMNS = (*WHEN, "file", "offset_s", "box", "area", "elapsed_s", "id")
COVERAGE_COLUMNS = (*WHEN, "state", "file", "cause", "elapsed_s")
SUPPRESSED_COLUMNS = (*WHEN, "file", "offset_s", "cause", "box", "elapsed_s")


def event_rows(camera: CameraResults, events: pa.Table) -> list[Row]:
    """A row of EVENT_COLUMNS for each event."""
    areas = [float(f"{area:.3g}") for area in column(events, "peak_area").tolist()]
    rows = _located(camera, events, box=column(events, "box").tolist(), area=areas)
    ids = event_ids(column(events, "identity"), camera_salt(camera.ledger.folder))
    return [row | {"id": name} for row, name in zip(rows, ids, strict=True)]


def suppressed_rows(camera: CameraResults, spells: pa.Table) -> list[Row]:
    """A row of SUPPRESSED_COLUMNS for each spell."""
    return _located(camera, spells, cause=spells["cause"].to_pylist(), box=column(spells, "box").tolist())


def coverage_rows(camera: CameraResults, stretches: Sequence[Stretch]) -> list[Row]:
    """A row of COVERAGE_COLUMNS for each stretch."""
    columns = {name: [getattr(stretch, name) for stretch in stretches] for name in Stretch._fields}
    start, stop = (np.array(columns.pop(name), np.int64) for name in ("start", "stop"))
    return _rows(camera, start, stop, **columns)


def _located(camera: CameraResults, table: pa.Table, **columns: list[Any]) -> list[Row]:
    start, end = column(table, "start"), column(table, "end")
    files, offsets = camera.files_at(start)
    return _rows(camera, start, end, file=files, offset_s=_seconds(offsets), **columns)


def _rows(camera: CameraResults, start: np.ndarray, end: np.ndarray, **others: list[Any]) -> list[Row]:
    nothing = [None] * len(start)
    columns: dict[str, list[Any]] = {
        "camera": [camera.camera] * len(start),
        "start": iso(start) if camera.dated else nothing,
        "end": iso(end) if camera.dated else nothing,
        "duration_s": _seconds(end - start),
        **others,
        "elapsed_s": nothing if camera.dated else _seconds(start),
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _seconds(times: np.ndarray) -> list[float]:
    return np.round(times / SECOND, 3).tolist()
