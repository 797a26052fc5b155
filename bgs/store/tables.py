"""Tables as Parquet objects, with checksums."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.parquet as pq

from bgs.location import Location
from bgs.store.arrays import intact


def write_table(location: Location, table: pa.Table, *, durable: bool = False) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    location.write(sink.getvalue().to_pybytes(), durable=durable)


def read_table(location: Location) -> pa.Table:
    with intact(location):
        data = pa.BufferReader(location.read())
        try:
            return pq.ParquetFile(data, page_checksum_verification=True).read(use_threads=False)
        except OSError as error:  # the bytes are in memory, so this is not the storage's failure
            raise ValueError(error) from error
