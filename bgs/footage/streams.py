"""Gathers files by camera and puts each camera's in order, with no lasting Python object for a file."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bgs.footage.clock import NO_END, Recordings, to_utc
from bgs.footage.counters import SLOT, split_by_camera
from bgs.footage.listing import BATCH_ROWS, locate
from bgs.footage.naming import Claim, Kind, Reading, Template, is_run, lone, natural_key
from bgs.location import Entry, Location
from bgs.text import plain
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
_STREAM_SLACK = 5 * SECOND  # a camera's main stream and sub-stream are cut a moment apart


@dataclass(frozen=True)
class Camera:
    """A camera and its FILES, in stream order. Times are microseconds UTC, null if unknown."""

    name: str
    dated: bool
    files: pa.Table


class Known(NamedTuple):
    """One file of a camera that an earlier run named, and how its path reads now."""

    file: str
    reading: Reading | None


class _Rows:
    """Files in buffers that Arrow takes over without a copy."""

    def __init__(self) -> None:
        self._texts = [(array("i", [0]), bytearray()) for _ in range(3)]
        self._numbers, self._flags = array("q"), bytearray()

    def add(self, entry: Entry, reading: Reading, images: bool) -> None:
        for (offsets, data), text in zip(
            self._texts, (entry.name, entry.version, reading.parts), strict=True
        ):
            data.extend(text.encode())
            offsets.append(len(data))
        start, end, utc = reading.times or (NO_END, None, True)
        self._numbers.extend((start, NO_END if end is None else end, entry.size))
        self._flags.extend((images, reading.sub, utc, reading.dst))

    def table(self) -> pa.Table:
        texts = (
            pa.StringArray.from_buffers(len(o) - 1, pa.py_buffer(o), pa.py_buffer(d)) for o, d in self._texts
        )
        numbers = np.frombuffer(self._numbers, np.int64).reshape(-1, 3).T
        flags = np.frombuffer(self._flags, bool).reshape(-1, 4).T
        names = ["name", "version", "parts", "start", "end", "size", "images", "sub", "utc", "dst"]
        return pa.table([*texts, *numbers, *flags], names)


class Streams:
    """Takes files one by one, and gives cameras. `counts` tallies what the user should hear of."""

    def __init__(self, root: Location, known: Mapping[str, Known]) -> None:
        self.counts: Counter[str] = Counter()
        self.spares: list[pa.ChunkedArray] = []  # names of the sub-streams that were left out
        self._root, self._known = root, known
        self._rows: defaultdict[Claim | Template, _Rows] = defaultdict(_Rows)
        self._earlier: defaultdict[Claim, set[str]] = defaultdict(set)  # the names that a claim's files had

    def add(self, entry: Entry, reading: Reading, images: bool = False) -> None:
        """Take one file."""
        self._rows[reading.claim].add(entry, reading, images)

    def cameras(self, zone_of: Callable[[str], tzinfo]) -> list[Camera]:
        """The cameras, sorted by name."""
        tables: defaultdict[Claim, list[pa.Table]] = defaultdict(list)
        for claim, files in self._tables():
            tables[claim].append(files.drop_columns("parts"))
        rivals: defaultdict[str, list[tuple[Claim, pa.Table]]] = defaultdict(list)
        wanted = {claim.name for claim in tables}
        spellings = {plain(name): name for name in self._known}
        while tables:
            claim, pieces = tables.popitem()
            name = claim.name
            if name not in self._known:  # a camera keeps the name under which it has results
                earlier = self._earlier[claim] - wanted
                name = earlier.pop() if len(earlier) == 1 else spellings.get(name, name)
            rivals[name].append((claim._replace(name=name), pa.concat_tables(pieces)))
        cameras: dict[str, Camera] = {}
        for name, claims in sorted(rivals.items()):
            if len(claims) > 1:
                claims.sort(key=lambda rival: self._precedence(*rival))
            for place, (claim, files) in enumerate(claims):
                given = name
                if place or (claim.other_name in self._known and claim.other_name not in rivals):
                    given = claim.other_name
                    while given in cameras or given in rivals:
                        given += "+"
                dated = claim.kind is Kind.DATED
                cameras[given] = Camera(
                    given, dated, self._by_time(files, zone_of(given)) if dated else _by_name(files)
                )
            claims.clear()  # or every file would be held twice
        return [cameras[name] for name in sorted(cameras)]

    def _tables(self) -> Iterator[tuple[Claim, pa.Table]]:
        known: defaultdict[Claim | Template, dict[str, list[str]]] = defaultdict(dict)
        for name, (_, reading) in self._known.items():
            if reading:
                known[reading.claim][name] = [part[1:] for part in reading.parts.split(SLOT) if part]
        while self._rows:
            claim, rows = self._rows.popitem()
            files = rows.table()
            if isinstance(claim, Template):
                yield from self._without_counters(claim, files, known[claim])
            elif claim.kind is not Kind.COUNTED or is_run(name.as_py() for name in files["name"]):
                yield claim, files
            else:
                names = files["name"].to_pylist()
                yield from (
                    (lone(name, claim.suffix), files[row : row + 1]) for row, name in enumerate(names)
                )

    def _without_counters(
        self, template: Template, files: pa.Table, known: dict[str, list[str]]
    ) -> Iterator[tuple[Claim, pa.Table]]:
        """The cameras among a template's files. `known` has the parts of one file of each earlier camera."""
        slots = range((template.home + template.before + template.after).count(SLOT))
        split = pc.split_pattern(files["parts"].chunk(0), SLOT) if slots else None
        counted = {at for name, parts in known.items() for at in slots if parts[at] not in name}
        columns = [pc.list_element(split, at) for at in slots]
        for parts, rows in split_by_camera(
            columns, files["start"].to_numpy(), files["end"].to_numpy(), counted
        ):
            claim = template.claim(parts)
            for name, theirs in known.items():
                if all(part in (None, other) for part, other in zip(parts, theirs, strict=True)):
                    self._earlier[claim].add(name)
            yield claim, files if len(rows) == len(files) else files.take(rows)

    def _precedence(self, claim: Claim, files: pa.Table) -> tuple:
        """Who keeps a name that several want: its earlier holder, then a dated camera, then the oldest."""
        names = files["name"].to_pylist()
        held = claim.name in self._known and self._known[claim.name].file in names
        age = self._modified(min(names, key=natural_key)) or 0
        return not held, claim.other_name in self._known, claim.kind is not Kind.DATED, age, claim

    def _modified(self, name: str) -> int | None:
        file = locate(self._root, name)
        try:
            return microseconds(file.fs.modified(file.path))
        except OSError:
            return None

    def _by_time(self, files: pa.Table, local: tzinfo) -> pa.Table:
        names = files["name"]
        start, end, sub, utc, dst = (
            files[key].to_numpy().copy() for key in ("start", "end", "sub", "utc", "dst")
        )
        self.counts["local"] += int(np.count_nonzero(~utc))
        order = _in_order(start, sub, names)
        # A sub-stream repeats the main stream's times, which would pass for a repeated hour.
        for is_utc, is_sub in product((False, True), repeat=2):
            rows = order[(utc[order] == is_utc) & (sub[order] == is_sub)]
            if len(rows):
                recordings = Recordings(start[rows], end[rows], dst[rows], *self._evidence(names, rows))
                start[rows], end[rows], guessed, skipped = to_utc(recordings, UTC if is_utc else local)
                self.counts.update(guessed=guessed, skipped=skipped)
        order = _in_order(start, sub, names)
        if sub.any():
            main = order[~sub[order]]
            spare = sub & _covered(start, end, start[main], end[main])
            self.counts["spare sub-streams"] += int(spare.sum())
            self.counts["used sub-streams"] += int(sub.sum() - spare.sum())
            self.spares.append(names.filter(spare))
            order = order[~spare[order]]
        self.counts["simultaneous"] += int(np.count_nonzero(np.diff(start[order]) == 0))
        return _arranged(files, order, start, end)

    def _evidence(self, names: pa.ChunkedArray, rows: np.ndarray) -> tuple[Callable, Callable]:
        """`Recordings.order` and `modified` for these rows."""
        return lambda at: natural_key(names[rows[at]].as_py()), lambda at: self._modified(
            names[rows[at]].as_py()
        )


def _in_order(start: np.ndarray, sub: np.ndarray, names: pa.ChunkedArray) -> np.ndarray:
    keys = pa.table({"start": start, "sub": sub, "name": names})
    return pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy()


def _by_name(files: pa.Table) -> pa.Table:
    batches = files.to_batches(BATCH_ROWS)
    keys = pa.chunked_array(
        pa.array(map(natural_key, batch["name"].to_pylist()), pa.string()) for batch in batches
    )
    order = pc.sort_indices(
        pa.table({"key": keys, "name": files["name"]}), [("key", "ascending"), ("name", "ascending")]
    )
    return _arranged(files, order.to_numpy(), files["start"].to_numpy(), files["end"].to_numpy())


def _arranged(files: pa.Table, order: np.ndarray, start: np.ndarray, end: np.ndarray) -> pa.Table:
    """These rows with these times, as FILES."""
    times = {
        key: pa.array(value[order], mask=value[order] == NO_END)
        for key, value in (("start", start), ("end", end))
    }
    return pa.table(
        [times[key] if key in times else files[key].take(order) for key in FILES.names], schema=FILES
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
