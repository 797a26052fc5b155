"""Counts over a line or in a region, in bins of time, with how much of each bin was not searched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bgs.analysis.bins import bin_edges, time_within
from bgs.analysis.coverage import ANALYSED, Stretch
from bgs.analysis.events import LABELS, EventQuery
from bgs.results.camera import CameraResults
from bgs.results.dwelling import stays_during
from bgs.results.rows import Row, as_rows, seconds, timed
from bgs.time import FOREVER, Period, parse_zone

_BIN = ("duration_s", "not_searched_s", "elapsed_s")
CROSSING_COLUMNS = ("camera", "start", "label", "forward", "backward", *_BIN)
STAY_COLUMNS = ("camera", "start", "label", "entered", "mean_dwell_s", "longest_dwell_s", *_BIN)
_LABELS = (*LABELS, None)


def count_rows(
    layers: Sequence[CameraResults],
    period: Period,
    coverage: Sequence[Stretch],
    query: EventQuery,
    every: int | None,
    matching: Callable[[CameraResults, EventQuery], pa.Table],
) -> list[Row]:
    """A row for each bin of one camera and each label that it counted, given how to find a layer's events."""
    if not coverage:
        return []
    camera = layers[0]
    edges = _edges(camera, period, Period(coverage[0].start, max(row.stop for row in coverage)), every)
    asked = camera.asked(query, Period(edges[0], edges[-1]))
    times, labels, values = map(
        np.concatenate, zip(*(_passages(o, period, query, matching) for o in layers), strict=True)
    )
    counted = time_within(asked, times, times + 1) > 0
    kinds = sorted({*labels[counted].tolist(), *map(_LABELS.index, query.labels)}) or [_LABELS.index(None)]
    cells = (np.searchsorted(edges, times, "right") - 1) * len(kinds) + np.searchsorted(kinds, labels)
    tally = _crossings if query.has("line") else _stays
    columns = tally(cells[counted], values[counted], (len(edges) - 1) * len(kinds))

    lengths, searched = time_within(asked, edges[:-1], edges[1:]), _searched(coverage, asked, edges)
    bins = np.repeat(np.arange(len(lengths)), len(kinds))
    table = timed(
        camera,
        edges[bins],
        edges[bins] + lengths[bins],
        CROSSING_COLUMNS if query.has("line") else STAY_COLUMNS,
        label=[_LABELS[kind] for kind in kinds] * len(lengths),
        not_searched_s=seconds((lengths - searched)[bins]),
        **columns,
    )
    return [row for row, length in zip(as_rows(table), lengths[bins].tolist(), strict=True) if length]


def _edges(camera: CameraResults, period: Period, recorded: Period, every: int | None) -> np.ndarray:
    """Bins are whole, unless the period cuts them. Footage with no dates has no time beyond its end."""
    if every is None:
        return np.array([recorded.start, recorded.stop])
    edges = bin_edges(
        recorded.start, recorded.stop, every, parse_zone(camera.zone if camera.dated else "UTC")
    )
    return edges.clip(period.start, min(period.stop, FOREVER if camera.dated else recorded.stop))


def _searched(coverage: Sequence[Stretch], asked: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How much of each bin was both asked about and analysed."""
    analysed = np.array([row[:2] for row in coverage if row.state == ANALYSED], np.int64).reshape(-1, 2)
    cuts = np.union1d(edges, asked)
    parts = np.minimum(*(time_within(spans, cuts[:-1], cuts[1:]) for spans in (asked, analysed)))
    return np.add.reduceat(parts, np.searchsorted(cuts, edges[:-1])) if len(parts) else np.diff(edges)


def _passages(
    camera: CameraResults,
    period: Period,
    query: EventQuery,
    matching: Callable[[CameraResults, EventQuery], pa.Table],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time and label of each crossing, and whether it is forward; or of each stay, and its length."""
    query = camera.placed(query)
    if query.line is not None:
        # Only `--label` needs the events sifted first, to say how many of those that cross it left out.
        events = matching(
            camera,
            query
            if query.labels
            else replace(query, line=None, direction=None, view=query.region and query.view),
        )
        owners, times, values = camera.crossings(events, query)
    else:
        if query.labels:  # to say how many of those that stay it left out
            matching(camera, replace(query, min_dwell=query.min_dwell or 0))
        events, (owners, times, ends, _) = stays_during(camera, query, period)
        values = ends - times
    labels = pc.index_in(camera.labels(events)["label"], pa.array(_LABELS)).to_numpy()
    return times, labels[owners], values


def _crossings(cells: np.ndarray, forward: np.ndarray, size: int) -> dict[str, list[Any]]:
    return {
        "forward": np.bincount(cells[forward], minlength=size).tolist(),
        "backward": np.bincount(cells[~forward], minlength=size).tolist(),
    }


def _stays(cells: np.ndarray, lengths: np.ndarray, size: int) -> dict[str, list[Any]]:
    entered, longest = np.bincount(cells, minlength=size), np.zeros(size, np.int64)
    np.maximum.at(longest, cells, lengths)
    dwell = {"mean_dwell_s": np.bincount(cells, lengths, size) / entered.clip(1), "longest_dwell_s": longest}
    return {"entered": entered.tolist()} | {
        name: [value if count else None for value, count in zip(seconds(values), entered, strict=True)]
        for name, values in dwell.items()
    }
