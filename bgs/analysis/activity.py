"""The activity index: how much moved in each second, where, and what was suppressed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import boxes_from, corners, enclosing
from bgs.analysis.schemas import (
    ACTIVITY,
    HEAT,
    SECONDS,
    SUPPRESSED,
    column,
    concatenate,
    group_starts,
    table,
    take,
)
from bgs.numerics.causes import BLINKING, CLOCK, CLOUD, INSECT, RESTLESS, SCREEN, VACATED, WEATHER, WEB
from bgs.time import SECOND

HEAT_SHAPE = (90, 160)  # whatever the picture's proportions
FAINTEST = 1e-6  # the foreground fraction at the foot of the scale of levels
# A cause that returns within this time continues its spell.
SUPPRESSION_GAP = 2 * SECOND
LONGER_GAPS = dict.fromkeys((WEATHER, INSECT, WEB, CLOUD, BLINKING), 300 * SECOND)
PLACED = (CLOCK, SCREEN, RESTLESS, BLINKING, VACATED)  # causes that have a spell for each of their places
PLACE_GRID = 256


def segment_activity(
    frames: np.ndarray, ends: np.ndarray, heat: np.ndarray, shape: tuple[int, int]
) -> pa.Table:
    """A segment's `activity`, from the `frames` and `heat` of its detections."""
    times, areas, objects, _ = frames.T
    seconds = _by_second(times, np.ones(len(times)), areas / (shape[0] * shape[1]), objects)
    for axis, (pixels, cells) in enumerate(zip(shape, HEAT_SHAPE, strict=True)):
        # A picture with fewer pixels than the map has cells lends each pixel to several.
        owners = np.arange(pixels) * cells // pixels
        filled = owners[np.searchsorted(owners, np.arange(cells), "right") - 1]
        heat = heat.take(filled, axis) / np.expand_dims(np.bincount(owners)[filled], 1 - axis)
    warm = np.flatnonzero(heat)
    on_first_row = np.append(0, np.full(len(seconds["time"]), len(warm)))
    covered = heat.ravel()[warm] * (ends - times).mean() / SECOND
    return table(
        ACTIVITY, seconds | {"heat_cells": (on_first_row, warm), "heat_seconds": (on_first_row, covered)}
    )


def day_activity(segments: Sequence[pa.Table | None]) -> tuple[pa.Table, pa.Table]:
    """A day's `activity` and `heat`."""
    rows = concatenate(SECONDS, segments)
    seconds = _by_second(*(column(rows, name) for name in ("time", "frames", "foreground", "objects")))
    heat = np.zeros(HEAT_SHAPE)
    for segment in segments:
        if segment is not None:
            heat.reshape(-1)[column(segment, "heat_cells")] += column(segment, "heat_seconds")
    warm = np.nonzero(heat)
    return table(SECONDS, seconds), table(HEAT, {"row": warm[0], "column": warm[1], "seconds": heat[warm]})


def heat_map(tables: Iterable[pa.Table | None]) -> np.ndarray:
    """The seconds for which each cell of the picture was covered, summed over days' `heat` tables."""
    cells = concatenate(HEAT, tables)
    heat = np.zeros(HEAT_SHAPE, np.float32)
    np.add.at(heat, (column(cells, "row"), column(cells, "column")), column(cells, "seconds"))
    return heat


def activity_level(foreground: np.ndarray) -> np.ndarray:
    """Foreground fractions on a logarithmic scale: 0 for none, then 1 (a millionth or less) to 99 (all)."""
    scaled = 1 - np.log(np.clip(foreground, FAINTEST, 1)) / np.log(FAINTEST)
    return np.where(foreground > 0, 1 + np.rint(98 * scaled), 0).astype(int)


def suppressed_intervals(
    start: np.ndarray, end: np.ndarray, causes: np.ndarray, boxes: np.ndarray
) -> pa.Table:
    """One row for each spell of each cause, with a box around all that it covered."""
    places, gaps = np.zeros(len(start), int), np.full(len(start), SUPPRESSION_GAP)
    for cause in np.unique(causes):
        gaps[causes == cause] = LONGER_GAPS.get(cause, SUPPRESSION_GAP)
        if cause in PLACED:
            places[causes == cause] = _places(corners(boxes[causes == cause]))
    order = np.lexsort((start, places, causes))
    start, end, causes, places = start[order], end[order], causes[order], places[order]
    reached = end + gaps[order]
    for own in np.split(reached, group_starts(causes, places)[1:]):
        np.maximum.accumulate(own, out=own)
    firsts = group_starts(causes, places, np.cumsum(start > np.roll(reached, 1)))
    spells = {
        "start": start[firsts],
        "end": np.maximum.reduceat(end, firsts),
        "cause": causes[firsts],
        "box": boxes_from(enclosing(corners(boxes[order]), firsts)),
    }
    in_time = np.argsort(spells["start"], kind="stable")
    return table(SUPPRESSED, {name: values[in_time] for name, values in spells.items()})


def spells_of(spells: pa.Table, cause: str) -> pa.Table:
    """The rows of a `suppressed` table that have this cause."""
    return take(spells, np.flatnonzero([found == cause for found in spells["cause"].to_pylist()]))


def _places(boxes: np.ndarray) -> np.ndarray:
    """The same number for boxes, given by their corners, that are joined by overlapping."""
    cells, rows = np.unique(boxes * PLACE_GRID // max(1, boxes.max()), axis=0, return_inverse=True)
    covered = np.zeros((PLACE_GRID + 1, PLACE_GRID + 1), np.uint8)
    for left, top, right, bottom in cells.tolist():
        covered[top : bottom + 1, left : right + 1] = 1
    return cv2.connectedComponents(covered)[1][cells[:, 1], cells[:, 0]][rows]


def join_suppressed(tables: Iterable[pa.Table | None]) -> pa.Table:
    """The `suppressed` tables of segments or of days as one, with spells joined across their borders."""
    rows = concatenate(SUPPRESSED, tables)
    causes = np.array(rows["cause"].to_pylist(), str)
    return suppressed_intervals(column(rows, "start"), column(rows, "end"), causes, column(rows, "box"))


def _by_second(
    times: np.ndarray, frames: np.ndarray, foreground: np.ndarray, objects: np.ndarray
) -> dict[str, np.ndarray]:
    order = np.argsort(times, kind="stable")
    seconds = times[order] // SECOND
    firsts = group_starts(seconds)
    counts = np.add.reduceat(frames[order], firsts)
    return {
        "time": seconds[firsts] * SECOND,
        "frames": counts,
        "foreground": np.add.reduceat((foreground * frames)[order], firsts) / counts,
        "objects": np.maximum.reduceat(objects[order], firsts),
    }
