"""A comparison's folder: a store for each method, and what must be kept for the same table to come again."""

from __future__ import annotations

import io
from typing import NamedTuple

import numpy as np

from bgs.analysis.metrics import Roc
from bgs.errors import UsageError
from bgs.location import Location
from bgs.store.arrays import intact, read_json, write_json

MARKER = ".bgs-comparison"


class Timing(NamedTuple):
    frames: int = 0
    seconds: float = 0


class Workspace:
    """Nothing is written until `claim`."""

    def __init__(self, root: Location) -> None:
        self.root, self._own = root, root / MARKER
        names = root.children()
        if root.is_file() or (names and MARKER not in names):
            raise UsageError(f"{root} already exists and is not a comparison: choose a new or empty folder")
        self.scratch = self._own / "scratch"
        self._timings = self._own / "timings.json"

    def claim(self) -> None:
        if not self._timings.exists():
            write_json(self._timings, {})

    def timing(self, folder: str) -> Timing:
        return Timing(*(read_json(self._timings) or {}).get(folder, ()))

    def set_timing(self, folder: str, timing: Timing) -> None:
        write_json(self._timings, (read_json(self._timings) or {}) | {folder: timing})

    def _curve(self, key: str) -> Location:
        return self._own / "curves" / f"{key}.npz"

    def has_curve(self, key: str) -> bool:
        return self._curve(key).exists()

    def curve(self, key: str) -> Roc | None:
        with intact(self._curve(key)), np.load(io.BytesIO(self._curve(key).read())) as kept:
            return Roc(kept["fpr"], kept["tpr"], kept["thresholds"], float(kept["area"])) if kept else None

    def set_curve(self, key: str, roc: Roc | None) -> None:
        data = io.BytesIO()
        np.savez_compressed(data, **(roc._asdict() if roc else {}))
        self._curve(key).write(data.getvalue())
