"""Gathers files by camera and puts each camera's in order, with no lasting Python object for a file."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pyarrow as pa

from bgs.footage.clock import NO_END, Recordings, to_utc
from bgs.footage.listing import BATCH_ROWS, locate
from bgs.footage.naming import Claim, Kind, Reading, is_run, natural_key, stem_of
from bgs.location import Entry, Location
from bgs.time import SECOND, microseconds

FILES = pa.schema(
    {
        "name": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "size": pa.int64(),
        "version": pa.string(),
        "images": pa.bool_(),
        "sub": pa.bool_(),
    }
)
_GATHERED = pa.schema([*FILES, *(pa.field(flag, pa.bool_()) for flag in ("utc", "dst"))])
_STREAM_SLACK = 5 * SECOND  # a camera's main stream and sub-stream are cut a moment apart


@dataclass(frozen=True)
class Camera:
    """`files` has the columns of FILES, in stream order. Times are microseconds UTC, null if unknown."""

    name: str
    dated: bool
    files: pa.Table


class Streams:
    """Takes files one by one. `counts` tallies what the user should hear of."""

    def __init__(self, root: Location) -> None:
        self.counts: Counter[str] = Counter()
        self.spares: list[pa.ChunkedArray] = []  # names of the sub-streams that were left out
        self._root = root
        self._rows: defaultdict[Claim, list[tuple]] = defaultdict(list)
        self._batches: defaultdict[Claim, list[pa.RecordBatch]] = defaultdict(list)
        self._added = 0

    def add(self, entry: Entry, reading: Reading, images: bool = False) -> None:
        start, end, utc = reading.times or (None, None, True)
        row = entry.name, start, end, entry.size, entry.version, images, reading.sub, utc, reading.dst
        self._rows[reading.claim].append(row)
        self._added += 1
        if self._added % BATCH_ROWS == 0:
            self._flush()

    def cameras(self, known: Mapping[str, str], zone_of: Callable[[str], tzinfo]) -> list[Camera]:
        """Sorted by name. `known` gives one file of each camera that an earlier run named."""
        rivals: defaultdict[str, list[tuple[Claim, pa.Table]]] = defaultdict(list)
        for claim, files in self._tables():
            rivals[claim.name].append((claim, files))
        cameras: dict[str, Camera] = {}
        for name, claims in sorted(rivals.items()):
            if len(claims) > 1:
                claims.sort(key=lambda rival: self._precedence(rival[0], rival[1], known))
            for place, (claim, files) in enumerate(claims):
                given = name
                if place or (claim.other_name in known and claim.other_name not in rivals):
                    given = claim.other_name
                    while given in cameras or given in rivals:
                        given += "+"
                dated = claim.kind is Kind.DATED
                ordered = self._by_time(files, zone_of(given)) if dated else _by_name(files)
                cameras[given] = Camera(given, dated, ordered.select(FILES.names))
            claims.clear()  # or every file would be held twice
        return [cameras[name] for name in sorted(cameras)]

    def _flush(self) -> None:
        for claim, rows in self._rows.items():
            self._batches[claim].append(pa.record_batch(list(zip(*rows, strict=True)), schema=_GATHERED))
        self._rows.clear()

    def _tables(self) -> Iterator[tuple[Claim, pa.Table]]:
        self._flush()
        while self._batches:
            claim, batches = self._batches.popitem()
            files = pa.Table.from_batches(batches)
            if claim.kind is not Kind.COUNTED or is_run(name.as_py() for name in files["name"]):
                yield claim, files
                continue
            rows = defaultdict(list)
            for row, name in enumerate(files["name"].to_pylist()):
                rows[stem_of(name)].append(row)
            files = files.combine_chunks()
            yield from ((Claim(stem, Kind.LONE, claim.suffix), files.take(rows[stem])) for stem in rows)

    def _precedence(self, claim: Claim, files: pa.Table, known: Mapping[str, str]) -> tuple:
        """Who keeps a name that several want: its earlier holder, then a dated camera, then the oldest."""
        names = files["name"].to_pylist()
        held = known.get(claim.name) in names
        age = self._modified(min(names, key=natural_key)) or 0
        return not held, claim.other_name in known, claim.kind is not Kind.DATED, age, claim

    def _modified(self, name: str) -> int | None:
        file = locate(self._root, name)
        try:
            return microseconds(file.fs.modified(file.path))
        except OSError:
            return None

    def _by_time(self, files: pa.Table, local: tzinfo) -> pa.Table:
        utc = files["utc"].to_numpy()
        self.counts["local"] += int(np.count_nonzero(~utc))
        parts = [(files.filter(utc), UTC), (files.filter(~utc), local)]
        # A sub-stream repeats the main stream's times, which would pass for a repeated hour.
        placed = [
            self._in_utc(part.filter(part["sub"].to_numpy() == sub), zone)
            for part, zone in parts
            for sub in (False, True)
        ]
        files = _sorted(pa.concat_tables(placed))
        start, end, sub = _starts(files), _ends(files), files["sub"].to_numpy()
        if sub.any():
            spare = sub & _covered(start, end, start[~sub], end[~sub])
            self.counts["spare sub-streams"] += int(spare.sum())
            self.counts["used sub-streams"] += int(sub.sum() - spare.sum())
            self.spares.append(files["name"].filter(spare))
            files, start = files.filter(~spare), start[~spare]
        self.counts["simultaneous"] += int(np.count_nonzero(np.diff(start) == 0))
        return files

    def _in_utc(self, files: pa.Table, zone: tzinfo) -> pa.Table:
        if not len(files):
            return files
        files = _sorted(files)
        names = files["name"]
        recordings = Recordings(
            _starts(files),
            _ends(files),
            files["dst"].to_numpy(),
            order=lambda row: natural_key(names[row].as_py()),
            modified=lambda row: self._modified(names[row].as_py()),
        )
        start, end, guessed, skipped = to_utc(recordings, zone)
        self.counts.update(guessed=guessed, skipped=skipped)
        files = files.set_column(FILES.get_field_index("start"), "start", pa.array(start))
        return files.set_column(FILES.get_field_index("end"), "end", pa.array(end, mask=end == NO_END))


def _starts(files: pa.Table) -> np.ndarray:
    return files["start"].to_numpy()


def _ends(files: pa.Table) -> np.ndarray:
    return files["end"].fill_null(NO_END).to_numpy()


def _sorted(files: pa.Table) -> pa.Table:
    return files.sort_by([("start", "ascending"), ("sub", "ascending"), ("name", "ascending")])


def _by_name(files: pa.Table) -> pa.Table:
    if len(files) == 1:
        return files
    keys = [pa.array(map(natural_key, chunk.to_pylist()), pa.string()) for chunk in files["name"].chunks]
    return files.append_column("key", pa.chunked_array(keys)).sort_by(
        [("key", "ascending"), ("name", "ascending")]
    )


def _covered(start: np.ndarray, end: np.ndarray, main_start: np.ndarray, main_end: np.ndarray) -> np.ndarray:
    """Which spans lie within the sorted main spans. One with no end counts as the instant it starts."""
    if not len(main_start):
        return np.zeros(len(start), bool)
    reach = np.maximum.accumulate(np.maximum(main_start, main_end))
    breaks = np.flatnonzero(main_start[1:] > reach[:-1] + _STREAM_SLACK)
    run_start, run_end = main_start[np.r_[0, breaks + 1]], reach[np.r_[breaks, -1]]
    run = np.searchsorted(run_start, start + _STREAM_SLACK, side="right") - 1
    return (run >= 0) & (np.maximum(start, end) <= run_end[run] + _STREAM_SLACK) & (start <= run_end[run])
