"""Accounting for every moment of a camera: analysed, not recorded, unreadable, blind, skimmed or pending."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

ANALYSED, NOT_RECORDED, UNREADABLE, PENDING = "analysed", "not recorded", "unreadable", "pending"
BLIND = "blind"  # it decodes, but shows nothing usable
SKIMMED = "skimmed"  # `--quick` looked at its keyframes only


class Stretch(NamedTuple):
    """Time in one state. Unreadable and blind time has a file and a cause; skimmed time, a cause."""

    start: int
    stop: int
    state: str
    file: str | None = None
    cause: str | None = None


def skim_cause(longest: int) -> str:
    """What skimming may miss, given the microseconds between keyframes. The worst of these sorts last."""
    return f"anything shorter than {-(-max(1, longest - 10_000) // 100_000) / 10:g} s may be missed"


def uppermost(edges: np.ndarray, intervals: Iterable[Sequence]) -> list[int]:
    """For the time between each two edges, the last of the intervals that covers it, or -1."""
    owners = np.full(max(0, len(edges) - 1), -1)
    for number, interval in enumerate(intervals):
        owners[slice(*np.searchsorted(edges, interval[:2]))] = number
    return owners.tolist()


def account(
    recorded: Sequence[Stretch], analysed: Sequence[tuple[int, int]], damage: Sequence[Stretch]
) -> list[Stretch]:
    """The state of recorded time. `recorded` is PENDING or UNREADABLE, later stretches over earlier ones.

    `damage` is the UNREADABLE, BLIND and SKIMMED time among the analysed.
    An unreadable file whose length is unknown, or whose time another covers, is kept as an instant.
    """
    edges = np.unique(
        np.array([t for layer in (recorded, analysed, damage) for row in layer for t in row[:2]], np.int64)
    )
    layers = [uppermost(edges, layer) for layer in (recorded, analysed, damage)]
    rows = []
    for start, stop, file, done, lost in zip(edges[:-1].tolist(), edges[1:].tolist(), *layers, strict=True):
        if file < 0:
            continue
        if recorded[file].state == UNREADABLE:
            rows.append(recorded[file]._replace(start=start, stop=stop))
        elif lost >= 0:
            name = None if damage[lost].state == SKIMMED else recorded[file].file
            rows.append(damage[lost]._replace(start=start, stop=stop, file=name))
        else:
            rows.append(Stretch(start, stop, ANALYSED if done >= 0 else PENDING))
    listed = {row[2:] for row in rows}
    unseen = {row[2:]: row._replace(stop=row.start) for row in recorded if row.state == UNREADABLE}
    return merged(rows, instants=[row for key, row in unseen.items() if key not in listed])


def blinded(rows: Sequence[Stretch], spans: Sequence[tuple[int, int]], cause: str) -> list[Stretch]:
    """Coverage in which what was analysed or skimmed within these spans is blind."""
    lasting = [row for row in rows if row.stop > row.start]
    edges = np.unique(np.array([t for row in (*lasting, *spans) for t in row[:2]], np.int64))
    layers, cut = (uppermost(edges, lasting), uppermost(edges, spans)), []
    for start, stop, row, span in zip(edges[:-1].tolist(), edges[1:].tolist(), *layers, strict=True):
        if row >= 0 and span >= 0 and lasting[row].state in (ANALYSED, SKIMMED):
            cut.append(Stretch(start, stop, BLIND, cause=cause))
        elif row >= 0:
            cut.append(lasting[row]._replace(start=start, stop=stop))
    return merged(cut, [row for row in rows if row.stop == row.start])


def with_gaps(
    rows: Iterable[Stretch], unplanned: Sequence[tuple[int, int]], ends: Sequence[int] = ()
) -> list[Stretch]:
    """Sorted stretches, with the time between NOT_RECORDED, or PENDING where files are not yet indexed."""
    known = list(rows)
    lasting = [row for row in known if row.stop > row.start]
    edges = np.unique(np.array([*ends, *(t for row in (*known, *unplanned) for t in row[:2])], np.int64))
    filled = []
    layers = uppermost(edges, lasting), uppermost(edges, unplanned)
    for start, stop, row, waiting in zip(edges[:-1].tolist(), edges[1:].tolist(), *layers, strict=True):
        filler = Stretch(start, stop, PENDING if waiting >= 0 else NOT_RECORDED)
        filled.append(lasting[row]._replace(start=start, stop=stop) if row >= 0 else filler)
    instants = [row for row in known if row.stop == row.start]
    return merged(filled, instants + [Stretch(a, b, PENDING) for a, b in unplanned if a == b])


def worst(layers: Sequence[Sequence[Stretch]]) -> list[Stretch]:
    """Several layers' coverage as one. A moment is analysed only if it is in each that recorded it."""
    order = (NOT_RECORDED, ANALYSED, SKIMMED, BLIND, PENDING, UNREADABLE)
    return with_gaps(sorted((row for rows in layers for row in rows), key=lambda r: order.index(r.state)), ())


def watched_spans(rows: Iterable[Stretch]) -> np.ndarray:
    """The start and stop of each stretch in which anything that lasts would have been found."""
    seen = (Stretch(row.start, row.stop, ANALYSED) for row in rows if row.state in (ANALYSED, SKIMMED))
    return np.array([row[:2] for row in merged(seen, ())], np.int64).reshape(-1, 2)


def merged(rows: Iterable[Stretch], instants: Sequence[Stretch]) -> list[Stretch]:
    """The rows with like neighbours joined, and the instants among them."""
    joined: list[Stretch] = []
    for row in rows:
        if joined and joined[-1].stop == row.start and joined[-1][2:] == row[2:]:
            joined[-1] = joined[-1]._replace(stop=row.stop)
        else:
            joined.append(row)
    return sorted([*joined, *instants], key=lambda row: row[:2])
