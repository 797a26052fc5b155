"""Paths: the few boxes of a track between which it moves at a steady pace."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners, rescaled, slack
from bgs.analysis.schemas import column, column_offsets, group_starts, offsets, ranges, table
from bgs.time import SECOND

PATHS = pa.schema(
    {
        "piece": pa.int64(),
        "source_size": pa.list_(pa.int32(), 2),
        "times": pa.list_(pa.int64()),
        "corners": pa.list_(pa.int32()),  # left, top, right and bottom, for each of the times
        "outlines": pa.list_(pa.int8()),  # what most of its frames have, from each of the times to the next
    }
)
MEDIAN_FRAMES = 5  # a box is the median of so many, unless they take over a second
# From errors in corners to those of the foot, across and down, and to a quarter of those in width and height.
_ERRORS = np.array([[0.5, 0, 0.5, 0], [0, 0, 0, 1], [-0.25, 0, 0.25, 0], [0, -0.25, 0, 0.25]]).T


class Paths(NamedTuple):
    """The paths of some events, run together."""

    bounds: np.ndarray  # where each event's vertices start, and where the last one's end
    events: np.ndarray  # for each vertex, its row in the table of events
    times: np.ndarray
    corners: np.ndarray  # in the source pixels of the event's first frame
    outlines: np.ndarray | None = None

    def at(self, events: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The corners of each of these events at its time, or at the nearer end of its path."""
        before, after = self.bounds[events], self.bounds[events + 1] - 1
        while (after - before > 1).any():
            middle = (before + after) // 2
            passed = self.times[middle] <= times
            before, after = np.where(passed, middle, before), np.where(passed, after, middle)
        share = (times - self.times[before]) / np.maximum(self.times[after] - self.times[before], 1)
        return self.corners[before] + share.clip(0, 1)[:, None] * (self.corners[after] - self.corners[before])


def simplified(boxes: pa.Table, source_size: np.ndarray) -> pa.Table:
    """The `PATHS` of a segment's `boxes`: Douglas-Peucker in time, with feet within half the `slack`."""
    order = np.argsort(column(boxes, "piece"), kind="stable")
    pieces, times = column(boxes, "piece")[order], column(boxes, "time")[order]
    firsts = group_starts(pieces)
    counts = np.diff(firsts, append=len(pieces))
    first, last = (np.repeat(ends, counts)[:, None] for ends in (firsts, firsts + counts - 1))
    rows = np.arange(len(pieces))
    window = np.clip(rows[:, None] + np.arange(MEDIAN_FRAMES) - MEDIAN_FRAMES // 2, first, last)
    raw = corners(column(boxes, "box")[order])
    quick = times[window[:, -1:]] - times[window[:, :1]] <= SECOND
    places = np.where(quick, np.sort(raw[window], axis=1)[:, MEDIAN_FRAMES // 2], raw)

    tolerance = slack(places) / 2
    kept = (rows == first[:, 0]) | (rows == last[:, 0])
    while len(rows := rows[~kept[rows]]):
        vertices = np.flatnonzero(kept)
        spans = np.searchsorted(vertices, rows)
        before, after = vertices[spans - 1], vertices[spans]
        share = (times[rows] - times[before]) / (times[after] - times[before])
        expected = places[before] + share[:, None] * (places[after] - places[before])
        errors = abs((expected - places[rows]) @ _ERRORS).max(axis=1) / tolerance[rows]
        starts = group_starts(spans)
        worst = np.repeat(np.maximum.reduceat(errors, starts), np.diff(starts, append=len(rows)))
        # All frames of a rest are equally far off, and its two ends say it all.
        tied = np.flatnonzero((errors == worst) & (worst > 1))
        ends = group_starts(spans[tied])
        kept[rows[tied[np.append(ends, ends - 1)]]] = True
        rows = rows[worst > 1]
    bounds = offsets(kept)[np.append(firsts, len(kept))]
    votes = np.bincount(np.cumsum(kept) - 1, column(boxes, "outline")[order])
    columns = {
        "piece": pieces[firsts],
        "source_size": np.tile(source_size, (len(firsts), 1)),
        "times": (bounds, times[kept]),
        "corners": (4 * bounds, places[kept].ravel()),
        "outlines": (bounds, np.rint(votes / np.diff(np.flatnonzero(kept), append=len(kept)))),
    }
    return table(PATHS, columns)


def event_paths(events: pa.Table, stored: pa.Table) -> Paths:
    """The paths of these `EVENTS`, from `PATHS` that hold all their pieces."""
    known, bounds = column(stored, "piece"), column_offsets(stored, "times")
    order = np.argsort(known)
    rows = order[np.searchsorted(known[order], column(events, "pieces"))]
    owners = np.repeat(np.arange(len(events)), np.diff(column_offsets(events, "pieces")))
    times = column(stored, "times")
    rows, owners = _without_fragments(rows, owners, times[bounds[rows]], times[bounds[rows + 1] - 1])
    numbers, vertices = ranges(bounds[rows], bounds[rows + 1])
    places = column(stored, "corners").reshape(-1, 4).take(vertices, axis=0)
    sizes = column(stored, "source_size")[rows], column(events, "source_size")[owners]
    if (sizes[0] != sizes[1]).any():
        places = rescaled(places, *(size[numbers] for size in sizes))
    owners, outlines = owners[numbers], column(stored, "outlines")[vertices]
    bounds = np.searchsorted(owners, np.arange(len(events) + 1))
    return Paths(bounds, owners, times[vertices], places, outlines)


def _without_fragments(
    rows: np.ndarray, owners: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Events' pieces in order of time. Of two at once, the briefer is a fragment of the other."""
    order = np.lexsort((starts, owners))
    while True:
        earlier, later = order[:-1], order[1:]
        clashes = np.flatnonzero((owners[earlier] == owners[later]) & (starts[later] <= ends[earlier]))
        if not len(clashes):
            return rows[order], owners[order]
        lengths = (ends - starts)[order]
        order = np.delete(order, clashes + (lengths[clashes + 1] <= lengths[clashes]))
