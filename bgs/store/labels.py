"""What `bgs classify` stores for a camera. Rows are keyed by events' identities, so they outlast segments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.location import Location
from bgs.store.ledger import CameraLedger, fetch_all
from bgs.store.tables import read_table, write_table

LABELS = pa.schema(
    {
        "identity": pa.int64(),
        "start": pa.int64(),  # of the event, when it was classified
        "end": pa.int64(),
        "label": pa.string(),
        "kind": pa.string(),
        "confidence": pa.float32(),
        "detector": pa.string(),
        "written": pa.int64(),  # of two rows for one identity, the later counts
    }
)
SUFFIX = ".labels.parquet"


@dataclass(frozen=True)
class LabelStore:
    """A camera's labels, in a file for each day on which events started."""

    camera: CameraLedger

    def days(self) -> list[str]:
        """The days that have a file."""
        names = self.camera.labels.children()
        return [name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX)]

    def location(self, day: str) -> Location:
        """Where a day's file is."""
        return self.camera.labels / f"{day}{SUFFIX}"

    def read(self, days: list[str]) -> pa.Table:
        """The rows of these of its `days`."""
        tables = fetch_all(self.camera.root, lambda day: read_table(self.location(day)), days)
        return pa.concat_tables([LABELS.empty_table(), *(found.select(LABELS.names) for found in tables)])

    def add(self, day: str, rows: list[dict[str, Any]]) -> None:
        """Store these rows, in place of the day's earlier ones of the same identities."""
        new, old = pa.Table.from_pylist(rows, LABELS), self.read([day] * (day in self.days()))
        self.write(day, pa.concat_tables([old.filter(~np.isin(old["identity"], new["identity"])), new]))

    def write(self, day: str, rows: pa.Table) -> None:
        """Replace a day's rows."""
        if len(rows):
            write_table(self.location(day), rows, durable=True)
        else:
            self.location(day).remove()
