"""A job's input, a day of one camera at a time: footage from the catalog, or a tile store."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bgs.footage import recording as files
from bgs.footage.catalog import Catalog
from bgs.footage.naming import natural_key
from bgs.footage.recording import Recording
from bgs.footage.streams import Camera
from bgs.location import Location
from bgs.store.ledger import CameraLedger
from bgs.store.segment import Segment
from bgs.time import DAY, FOREVER, as_datetime

UNDATED = "undated"
_RETRY = " retry "  # in a recording's version, between the storage's and the day's count of retries
Prober = Callable[[list[Recording]], list[Recording]]


class Listing(NamedTuple):
    """What is known of a day before any file is opened. A file belongs to the day on which it starts."""

    digest: str
    files: int
    size: int
    start: int  # of its first file
    stop: int  # of its last, estimated
    witness: tuple[str, int] | None  # one file's name and size
    retries: int = 0  # runs that have tried again to read a file that the storage withheld


def day_start(day: str) -> int:
    return -FOREVER if day == UNDATED else int(np.datetime64(day, "us").astype(np.int64))


def fingerprint(*parts: Any) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class CameraSource(ABC):
    name: str
    dated: bool
    root: Location  # of the footage

    @property
    @abstractmethod
    def days(self) -> dict[str, Listing]: ...

    @abstractmethod
    def recordings(
        self, day: str, known: Sequence[Recording], probe: Prober, until: int = FOREVER
    ) -> list[Recording]:
        """The day's files that start before `until`, indexed and placed in time.

        `known` is the answer of an earlier run: unchanged files are not opened, and deleted ones are kept.
        """

    @abstractmethod
    def listed(self, day: str) -> list[Recording]:
        """The day's files, perhaps not yet indexed."""

    def holds(self, day: str, name: str, size: int) -> bool:
        return any((recording.name, recording.size) == (name, size) for recording in self.listed(day))

    def tiles(self, days: Sequence[str]) -> list[Segment] | None:
        """The stored tiles of these days; None where frames come from the decoder."""
        return None


@dataclass(frozen=True)
class FootageSource(CameraSource):
    files: pa.Table
    catalog: Catalog
    retries: Mapping[str, int] = field(default_factory=dict)  # so far, by day
    withheld: frozenset[str] = frozenset()  # files to try again

    @classmethod
    def of(cls, camera: Camera, catalog: Catalog) -> FootageSource:
        return cls(camera.name, camera.dated, catalog.root, camera.files, catalog)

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
        return {day: self._listing(day, rows) for day, rows in self._rows.items()}

    def _listing(self, day: str, rows: pa.Table) -> Listing:
        columns = rows.to_pydict()
        # A file that could not even be listed has no version, and will look new once it can be.
        listed = zip(columns["name"], columns["version"], strict=True) if self.withheld else ()
        retries = self.retries.get(day, 0) + any(
            version and name in self.withheld for name, version in listed
        )
        digest = fingerprint(columns, retries) if retries else fingerprint(columns)
        starts, stops = self.estimated_spans(rows)
        witness = columns["name"][-1], columns["size"][-1]
        return Listing(
            digest, len(rows), sum(columns["size"]), int(starts[0]), int(stops.max()), witness, retries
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

    def recordings(
        self, day: str, known: Sequence[Recording], probe: Prober, until: int = FOREVER
    ) -> list[Recording]:
        before = {recording.name: recording for recording in known}
        listed = [recording for recording in self.listed(day) if (recording.named_start or 0) < until]
        gone = self._deleted(known, day)
        kept: list[Recording] = []
        fresh: list[Recording] = []
        for now in listed:
            if old := before.get(now.name):
                current = self._updated(old, now, self.days[day].retries)
                (kept if current.about else fresh).append(current)
            elif not self._repeats(now, gone):
                fresh.append(now)

        def order(recording: Recording) -> tuple:
            # Deleted files hold their offsets, so from then on new undated files can only follow.
            old = before.get(recording.name)
            rank = recording.named_start or ((old.start if old else FOREVER) if gone else 0)
            return rank, natural_key(recording.name), recording.name

        earlier = [recording for recording in gone if (recording.named_start or 0) < until]
        return files.placed(sorted([*earlier, *kept, *probe(fresh)], key=order))

    def _updated(self, old: Recording, now: Recording, retries: int) -> Recording:
        """A known file as it is now listed, with its index if that still holds."""
        if (old.size, old.version.partition(_RETRY)[0]) != (now.size, now.version):
            return now
        # A new version has the damage in its segments looked at again.
        version = f"{now.version}{_RETRY}{retries}" if now.name in self.withheld else old.version
        if version != old.version and not old.frames:
            return replace(now, version=version)
        return replace(old, version=version, gone=False, named_start=now.named_start, named_end=now.named_end)

    def _deleted(self, known: Sequence[Recording], day: str) -> list[Recording]:
        """The known files that are gone, as opposed to now listed under another day or camera."""
        here = set(self._rows[day]["name"].to_pylist()) if day in self._rows else set()
        absent = [recording for recording in known if recording.name not in here]
        elsewhere = self.catalog.among([recording.name for recording in absent if not recording.gone])
        return [replace(recording, gone=True) for recording in absent if recording.name not in elsewhere]

    def _repeats(self, recording: Recording, gone: Sequence[Recording]) -> bool:
        """Whether it is the sub-stream of a deleted main stream, whose better results are kept."""
        middle = ((recording.named_start or 0) + (recording.named_end or recording.named_start or 0)) // 2
        return recording.name in self._sub_streams and any(old.start <= middle < old.end for old in gone)

    @cached_property
    def _sub_streams(self) -> set[str]:
        return set(self.files["name"].filter(self.files["sub"]).to_pylist())


@dataclass(frozen=True)
class TileSource(CameraSource):
    """Presents the files that were ingested, so that a job plans exactly as it would on the footage."""

    ledger: CameraLedger
    record: dict[str, Any]

    @cached_property
    def days(self) -> dict[str, Listing]:
        return {day: Listing(**about["listing"]) for day, about in self.record["days"].items()}

    def listed(self, day: str) -> list[Recording]:
        return files.from_table(self.ledger.day(day).table("files")) if day in self.days else []

    def recordings(
        self, day: str, known: Sequence[Recording], probe: Prober, until: int = FOREVER
    ) -> list[Recording]:
        merged = {r.name: replace(r, gone=True) for r in known} | {
            r.name: replace(r, gone=False) for r in self.listed(day)
        }
        return [recording for recording in merged.values() if (recording.named_start or 0) < until]

    def tiles(self, days: Sequence[str]) -> list[Segment]:
        return [segment for day in days if day in self.days for segment in self.ledger.day(day).finished()]


def demo_footage() -> Location:
    """The demo archive, written where it is found again."""
    from platformdirs import user_cache_path

    from bgs.footage.demo import write_demo

    folder = user_cache_path("bgs") / "demo"
    write_demo(folder)
    return Location.parse(folder)
