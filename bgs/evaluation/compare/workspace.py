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
    """The frames that a method has analysed, and the time that took."""

    frames: int = 0
    seconds: float = 0


class Workspace:
    """A comparison's folder. Nothing is written until `claim`."""

    def __init__(self, root: Location) -> None:
        self.root, self._own = root, root / MARKER
        names = root.children()
        if root.is_file() or (names and MARKER not in names):
            raise UsageError(f"{root} already exists and is not a comparison: choose a new or empty folder")
        self.scratch = self._own / "scratch"
        self._timings = self._own / "timings.json"

    def claim(self) -> None:
        """Mark the folder as a comparison."""
        if not self._timings.exists():
            write_json(self._timings, {})

    def timing(self, folder: str) -> Timing:
        """A method's timing so far."""
        return Timing(*(read_json(self._timings) or {}).get(folder, ()))

    def set_timing(self, folder: str, timing: Timing) -> None:
        """Store a method's timing."""
        write_json(self._timings, (read_json(self._timings) or {}) | {folder: timing})

    def _curve(self, key: str) -> Location:
        return self._own / "curves" / f"{key}.npz"

    def has_curve(self, key: str) -> bool:
        """Whether a ROC curve has been traced under this key."""
        return self._curve(key).exists()

    def curve(self, key: str) -> Roc | None:
        """A stored ROC curve; None if the truth gave none."""
        with intact(self._curve(key)), np.load(io.BytesIO(self._curve(key).read())) as kept:
            return Roc(kept["fpr"], kept["tpr"], kept["thresholds"], float(kept["area"])) if kept else None

    def set_curve(self, key: str, roc: Roc | None) -> None:
        """Store a ROC curve, or that there is none."""
        data = io.BytesIO()
        np.savez_compressed(data, **(roc._asdict() if roc else {}))
        self._curve(key).write(data.getvalue())
