"""A camera's tables as the rows that users see. They are made a column at a time, as there may be many."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import Stretch
from bgs.analysis.schemas import column
from bgs.results.camera import CameraResults
from bgs.results.labels import LABEL_COLUMNS
from bgs.time import SECOND, iso

Row = dict[str, Any]
WHEN = ("camera", "start", "end", "duration_s")
EVENT_COLUMNS = (*WHEN, "file", "offset_s", "box", "area", "elapsed_s", "id", "ended", *LABEL_COLUMNS)
COVERAGE_COLUMNS = (*WHEN, "state", "file", "cause", "elapsed_s")
SUPPRESSED_COLUMNS = (*WHEN, "file", "offset_s", "cause", "box", "elapsed_s")


def event_rows(camera: CameraResults, events: pa.Table) -> list[Row]:
    """A row of EVENT_COLUMNS for each event."""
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
    return _located(camera, spells, SUPPRESSED_COLUMNS, **found)


def coverage_rows(camera: CameraResults, stretches: Sequence[Stretch]) -> list[Row]:
    """A row of COVERAGE_COLUMNS for each stretch."""
    columns = {name: [getattr(stretch, name) for stretch in stretches] for name in Stretch._fields}
    start, stop = (np.array(columns.pop(name), np.int64) for name in ("start", "stop"))
    return timed_rows(camera, start, stop, COVERAGE_COLUMNS, **columns)


def _located(camera: CameraResults, table: pa.Table, names: Sequence[str], **columns: list[Any]) -> list[Row]:
    start, end = column(table, "start"), column(table, "end")
    files, offsets = camera.files_at(start)
    return timed_rows(camera, start, end, names, file=files, offset_s=seconds(offsets), **columns)


def timed_rows(
    camera: CameraResults, start: np.ndarray, end: np.ndarray, names: Sequence[str], /, **others: list[Any]
) -> list[Row]:
    """Rows with these names, from the other columns and from those that say which camera, and when."""
    nothing = [None] * len(start)
    columns: dict[str, list[Any]] = {
        "camera": [camera.camera] * len(start),
        "start": iso(start) if camera.dated else nothing,
        "end": iso(end) if camera.dated else nothing,
        "duration_s": seconds(end - start),
        "elapsed_s": nothing if camera.dated else seconds(start),
        **others,
    }
    return [
        dict(zip(names, values, strict=False))
        for values in zip(*map(columns.__getitem__, names), strict=True)
    ]


def in_order_of_time(rows: list[Row], name: str = "start") -> list[Row]:
    """The rows by that column, and after them those with no dates, by `elapsed_s`."""
    dated, undated = ([row for row in rows if (row[name] is None) is kind] for kind in (False, True))
    return sorted(dated, key=itemgetter(name)) + sorted(undated, key=itemgetter("elapsed_s"))


def seconds(times: np.ndarray) -> list[float]:
    """Microseconds as seconds, to the millisecond."""
    return np.round(times / SECOND, 3).tolist()
