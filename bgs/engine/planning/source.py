"""A job's input, a day of one camera at a time: footage from the catalog, or a tile store."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bgs.engine.planning.inventory import load_recordings
from bgs.footage import recording as files
from bgs.footage.recording import Recording
from bgs.location import Location
from bgs.numerics.frames import spread
from bgs.store.ledger import CameraLedger
from bgs.store.records import CameraRecord
from bgs.time import DAY, UNDATED, as_datetime

SAMPLES = 4


class Listing(NamedTuple):
    """What is known of a day before any file is opened. A file belongs to the day on which it starts."""

    digest: str
    files: int
    size: int
    start: int  # of its first file
    stop: int  # of its last, estimated
    witness: tuple[str, int] | None  # its last file's name and size


def fingerprint(*parts: Any) -> str:
    """A short hash of arrays and JSON values, the same in every release."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class CameraSource:
    """A camera's input. This one has no files, as a camera that has left the archive."""

    name: str
    dated: bool
    root: Location  # of the footage

    @property
    def days(self) -> dict[str, Listing]:
        """The days on which files start."""
        return {}

    @property
    def tiles(self) -> CameraLedger | None:
        """The stored tiles, unless frames come from the decoder."""
        return None

    def listed(self, day: str) -> list[Recording]:
        """The day's files, perhaps not yet indexed."""
        return []

    def samples(self, days: Collection[str], sizes: Collection[int]) -> list[Recording]:
        """A few files that a store may know, if it has these days and files of these sizes."""
        found = []
        for day in {*[day for day in self.days if day in days][-SAMPLES:], *list(self.days)[-2:]}:
            listed = [recording for recording in self.listed(day) if recording.size]
            alike = [recording for recording in listed if recording.size in sizes][:SAMPLES]
            found += [listed[number] for number in spread(len(listed), 2 * SAMPLES)] + alike
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class FootageSource(CameraSource):
    """A camera of the catalog."""

    files: pa.Table

    @cached_property
    def _rows(self) -> dict[str, pa.Table]:
        if not self.dated:
            return {UNDATED: self.files}
        days = self.files["start"].to_numpy() // DAY
        edges = [0, *(1 + np.flatnonzero(np.diff(days))).tolist(), len(days)]
        return {
            as_datetime(int(days[a]) * DAY).date().isoformat(): self.files[a:b] for a, b in pairwise(edges)
        }

    @cached_property
    def days(self) -> dict[str, Listing]:
        return {day: self._listing(rows) for day, rows in self._rows.items()}

    def _listing(self, rows: pa.Table) -> Listing:
        columns = rows.to_pydict()
        starts, stops = self.estimated_spans(rows)
        last = columns["name"][-1], columns["size"][-1]
        return Listing(
            fingerprint(columns), len(rows), sum(columns["size"]), int(starts[0]), int(stops.max()), last
        )

    def estimated_spans(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Each file's start and end by its name, else by the usual step from one file to the next."""
        if not self.dated:
            return np.zeros(1, np.int64), np.zeros(1, np.int64)
        starts, ends = rows["start"].to_numpy(), rows["end"].fill_null(0).to_numpy()
        return starts, np.where(ends > starts, ends, starts + self._usual_step)

    @cached_property
    def _usual_step(self) -> int:
        steps = np.diff(self.files["start"].to_numpy())
        return int(np.quantile(steps, 0.5, method="lower")) if len(steps) else 0

    def listed(self, day: str) -> list[Recording]:
        return files.listed(self._rows[day]) if day in self._rows else []

    def samples(self, days: Collection[str], sizes: Collection[int]) -> list[Recording]:
        alike = np.flatnonzero(np.isin(self.files["size"].to_numpy(), list(sizes)))[-SAMPLES:]
        return super().samples(days, sizes) + files.listed(self.files.take(alike))


@dataclass(frozen=True)
class TileSource(CameraSource):
    """Presents the files that were ingested, so that a job plans exactly as it would on the footage."""

    store: Location
    record: CameraRecord

    @cached_property
    def days(self) -> dict[str, Listing]:
        listings = {day: about["listing"] for day, about in self.record["days"].items()}
        return {
            day: Listing(*(listing[name] for name in Listing._fields)) for day, listing in listings.items()
        }

    @property
    def tiles(self) -> CameraLedger:
        return CameraLedger.of(self.store, self.record)

    def listed(self, day: str) -> list[Recording]:
        before = [other for other in self.days if other < day][-1:]
        return load_recordings(self.tiles, [*before, day])[day]


def demo_footage() -> Location:
    """The demo archive, written where it is found again."""
    from platformdirs import user_cache_path

    from bgs.footage.demo import write_demo

    folder = user_cache_path("bgs") / "demo"
    write_demo(folder)
    return Location.parse(folder)
