"""Tables as Parquet objects, with checksums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bgs.location import Location
from bgs.store.arrays import intact

ROW_GROUP_BYTES = 1 << 20
ROW_GROUP_ROWS = 256


def write_table(location: Location, table: pa.Table, *, durable: bool = False, by_rows: bool = False) -> None:
    """Store a table. `by_rows` is for one that `read_rows` will be given: it makes the row groups small."""
    sink = pa.BufferOutputStream()
    rows = int(np.clip(ROW_GROUP_BYTES * len(table) // max(1, table.nbytes), 1, ROW_GROUP_ROWS))
    layout = {"row_group_size": rows, "write_statistics": False, "use_dictionary": False} if by_rows else {}
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, **layout)
    location.write(sink.getvalue().to_pybytes(), durable=durable)


def read_table(location: Location) -> pa.Table:
    """A stored table."""
    with intact(location):
        data = pa.BufferReader(location.read())
        with _as_damage():
            return pq.ParquetFile(data, page_checksum_verification=True).read(use_threads=False)


def read_rows(
    location: Location, rows: Sequence[int] | None = None, columns: list[str] | None = None
) -> pa.Table:
    """Some rows or columns of a stored table, fetching little else. Columns that it lacks are left out."""
    with intact(location), location.open(block_size=ROW_GROUP_BYTES) as file, _as_damage():
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        if rows is None:
            return parquet.read(columns, use_threads=False)
        size = parquet.metadata.row_group(0).num_rows
        groups, places = np.unique(np.array(rows) // size, return_inverse=True)
        part = parquet.read_row_groups(groups.tolist(), columns, use_threads=False)
        return part.take(places * size + np.array(rows) % size)


@contextmanager
def _as_damage() -> Iterator[None]:
    """Arrow reports a bad page as an OSError, which unlike the storage's has no number."""
    try:
        yield
    except OSError as error:
        if type(error) is not OSError or error.errno:
            raise
        raise ValueError(error) from error
