"""The stored tables, which docs/events.md describes, and their passage to and from NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

BANDS = 6  # an object's appearance is its mean Y, Cb and Cr in this many bands, from the top down

_PAIRS_AT_ONCE = 1 << 16
_TIME = pa.int64()
_BOX = pa.list_(pa.int32(), 4)  # x, y, width, height
_SIZE = pa.list_(pa.int32(), 2)  # width, height

BOXES = pa.schema(
    {"time": _TIME, "piece": pa.int64(), "box": _BOX, "area": pa.float32(), "outline": pa.int8()}
)
TRACKS = pa.schema(
    {
        "start": _TIME,
        "end": _TIME,
        "seen": _TIME,
        "frames": pa.int64(),
        "box": _BOX,
        "peak_area": pa.float32(),
        "peak_time": _TIME,
        "peak_box": _BOX,
        "first_box": _BOX,
        "last_time": _TIME,
        "last_box": _BOX,
        "velocity": pa.list_(pa.float32(), 2),
        "source_size": _SIZE,
        "mask_size": _SIZE,
        "footprint": pa.binary(),
        "pieces": pa.list_(pa.int64()),
        "identity": pa.int64(),
        "generation": pa.int64(),
        "first_velocity": pa.list_(pa.float32(), 2),
        "appearance": pa.list_(pa.uint8(), 3 * BANDS),
        "faint": pa.int64(),
    }
)
SECONDS = pa.schema({"time": _TIME, "frames": pa.int32(), "foreground": pa.float32(), "objects": pa.int32()})
ACTIVITY = pa.schema(
    [*SECONDS, ("heat_cells", pa.list_(pa.int32())), ("heat_seconds", pa.list_(pa.float32()))]
)
HEAT = pa.schema({"row": pa.int32(), "column": pa.int32(), "seconds": pa.float32()})
SUPPRESSED = pa.schema({"start": _TIME, "end": _TIME, "cause": pa.string(), "box": _BOX})


def table(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """From NumPy or Arrow arrays, lists of text, and (offsets, values) for columns of varying length."""
    return pa.Table.from_arrays([array(columns[field.name], field.type) for field in schema], schema=schema)


def array(values: Any, kind: pa.DataType) -> pa.Array:
    """One column of `table`."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if kind == pa.binary():
        bounds, data = values
        buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
        return pa.Array.from_buffers(kind, len(bounds) - 1, buffers)
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(array(values[0], pa.int32()), array(values[1], kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(array(np.ravel(values), kind.value_type), kind.list_size)
    return pa.array(values, kind, safe=False)


def column(source: pa.Table, name: str) -> np.ndarray:
    """A column as a read-only array: lists of one length become rows, and other lists are run together."""
    values = _whole(source[name])
    if pa.types.is_fixed_size_list(values.type):
        return values.flatten().to_numpy().reshape(-1, values.type.list_size)
    return (values.flatten() if pa.types.is_list(values.type) else values).to_numpy()


def column_offsets(source: pa.Table, name: str) -> np.ndarray:
    """Where each row's list starts in `column`, and where the last one ends."""
    bounds = _whole(source[name]).offsets.to_numpy()
    return bounds - bounds[0]


def column_bytes(source: pa.Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A binary column as offsets into one array of bytes."""
    values = _whole(source[name])
    _, bounds, data = values.buffers()
    return np.frombuffer(bounds, np.int32, len(values) + 1, 4 * values.offset), np.frombuffer(data, np.uint8)


def _whole(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()  # which always copies


def take(source: pa.Table, rows: np.ndarray) -> pa.Table:
    """These rows of a table."""
    return source.take(array(rows, pa.int64()))


def concatenate(schema: pa.Schema, tables: Iterable[pa.Table | None]) -> pa.Table:
    """The rows of those tables that exist. Columns that the schema does not know are left out."""
    present = [_current(found).select(schema.names) for found in tables if found is not None and len(found)]
    return pa.concat_tables(present) if present else pa.Table.from_batches([], schema)


def _current(source: pa.Table) -> pa.Table:
    """A table with the columns that earlier releases did not store. Tracks are known by their first piece."""
    names = source.column_names
    if "piece" in names and "time" in names and "outline" not in names:
        source = source.append_column("outline", array(np.zeros(len(source)), pa.int8()))
    if "pieces" in names and "identity" not in names:
        firsts = column(source, "pieces")[column_offsets(source, "pieces")[:-1]]
        source = source.append_column("identity", array(firsts, pa.int64()))
        source = source.append_column("generation", array(np.zeros_like(firsts), pa.int64()))
    if "velocity" in names and "appearance" not in names:
        unknown = array(np.zeros((len(source), 3 * BANDS), np.uint8), TRACKS.field("appearance").type)
        source = source.append_column("first_velocity", source["velocity"]).append_column(
            "appearance", unknown
        )
        source = source.append_column("faint", array(np.zeros(len(source)), pa.int64()))
    return source


def offsets(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of lists of these lengths starts when they are run together, and where the last ends."""
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


def ranges(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each member of each of these ranges: the number of its range, and itself."""
    numbers = np.repeat(np.arange(len(firsts)), stops - firsts)
    return numbers, np.arange(len(numbers)) + (firsts - offsets(stops - firsts)[:-1])[numbers]


def pairs_where(
    firsts: np.ndarray, stops: np.ndarray, keep: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Those of `ranges` that are to be kept, as two rows. Few are in memory at once."""
    cuts = np.append(group_starts(offsets(stops - firsts)[:-1] // _PAIRS_AT_ONCE), len(firsts))
    found = [np.zeros((2, 0), np.int64)]
    for first, stop in pairwise(cuts):
        numbers, members = ranges(firsts[first:stop], stops[first:stop])
        found.append(np.stack([numbers + first, members])[:, keep(numbers + first, members)])
    return np.hstack(found)


def increasing(values: np.ndarray) -> np.ndarray:
    """The same integers, each raised as far as it takes to exceed the one before."""
    count = np.arange(len(values))
    return np.maximum.accumulate(values - count) + count


def group_starts(*keys: np.ndarray) -> np.ndarray:
    """The first row of each stretch in which no key changes."""
    changed = np.arange(len(keys[0])) == 0
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)
