"""An online model's state after a segment. Checkpoints only save time: any may be deleted."""

from __future__ import annotations

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgs.location import Location
from bgs.store.arrays import DamagedStore, read_json, write_json


@dataclass(frozen=True)
class Checkpoint:
    """The stored state of each band, for one revision of the method."""

    folder: Location
    revision: int

    def bands(self) -> list[range] | None:
        """The rows of each stored band; None unless it is complete, and of this revision."""
        try:
            record = read_json(self.folder / "bands.json")
        except DamagedStore:
            return None
        if not record or record.get("revision", 1 if record.get("bgs") == "0.2.1" else None) != self.revision:
            return None
        return [range(*band) for band in record["bands"]]

    def complete(self, bands: list[range]) -> None:
        """Record that all these bands have been written."""
        rows = [(band.start, band.stop) for band in bands]
        write_json(self.folder / "bands.json", {"revision": self.revision, "bands": rows})

    def _band(self, rows: range) -> Location:
        return self.folder / f"{rows.start}-{rows.stop}.npz"

    def write(self, rows: range, frame: int, state: dict[str, Any]) -> None:
        """Store a band's state after this many frames."""
        buffer = io.BytesIO()
        np.savez(buffer, np.array(frame), **state)
        self._band(rows).write(buffer.getvalue())

    def read(self, rows: range) -> tuple[int, dict[str, np.ndarray]]:
        """What `write` stored."""
        try:
            state = dict(np.load(io.BytesIO(self._band(rows).read())))
            return int(state.pop("arr_0")), state
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise DamagedStore(self._band(rows)) from error
