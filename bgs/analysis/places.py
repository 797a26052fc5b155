"""Where tracks are in the scene, whether they travel or keep to one place, and series of those that do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import boxes_from, corners, shifts
from bgs.analysis.schemas import TRACKS, column, table
from bgs.time import SECOND

ROOM = 2  # times its size at its peak, within which a track has stayed put
TRAVEL = 3  # and over which it has travelled
TRAVEL_FRAMES = 4  # fewer can line up by chance
STEADY = 0.75  # of its duration, what travels is in sight
# How far a camera's picture moved over the scene to each frame, in source pixels. A fixed camera has no rows.
MOVES = pa.schema({"time": pa.int64(), "step": pa.list_(pa.int32(), 2)})


def in_scene(tracks: pa.Table, moves: pa.Table) -> pa.Table:
    """The same tracks, with boxes that keep their place on the ground during these `MOVES`."""
    if not len(moves):
        return tracks
    origins = np.vstack([[0, 0], column(moves, "step").cumsum(axis=0)])
    times = {"first_box": "start", "peak_box": "peak_time", "last_box": "last_time"}
    made = np.array([column(moves, "time").searchsorted(column(tracks, t), "right") for t in times.values()])
    shift = np.tile(origins[made], 2)
    places = np.array([corners(column(tracks, name)) for name in times]) + shift
    around = np.hstack([places[..., :2].min(axis=0), places[..., 2:].max(axis=0)])
    whole = np.where((made[0] == made[2])[:, None], corners(column(tracks, "box")) + shift[0], around)
    moved = dict(zip([*times, "box"], map(boxes_from, [*places, whole]), strict=True))
    return table(TRACKS, {name: tracks[name] for name in TRACKS.names} | moved)


def travelled(tracks: pa.Table) -> np.ndarray:
    """Whether each track went steadily over several times its size."""
    extent, size = (column(tracks, name)[:, 2:].max(axis=1) for name in ("box", "peak_box"))
    steady = column(tracks, "seen") >= STEADY * (column(tracks, "end") - column(tracks, "start"))
    return steady & (extent >= TRAVEL * size) & (column(tracks, "frames") >= TRAVEL_FRAMES)


def stays_put(tracks: pa.Table) -> np.ndarray:
    """Whether each track went nowhere."""
    extent, size = (column(tracks, name)[:, 2:] for name in ("box", "peak_box"))
    shift = shifts(*(corners(column(tracks, name)) for name in ("first_box", "last_box")))
    return ((extent <= ROOM * size.max(axis=1, keepdims=True)) & (shift <= size / 2)).all(axis=1)


def watched(seconds: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Whether every second from one time to the other has an analysed frame, given the `seconds` that do."""
    first, last = first // SECOND * SECOND, last // SECOND * SECOND
    return seconds.searchsorted(last, "right") - seconds.searchsorted(first) > (last - first) // SECOND


def series(
    start: np.ndarray, awaited: np.ndarray, choose: Callable[[int, np.ndarray], int | None]
) -> np.ndarray:
    """The first row of each row's series. Rows are in order of `start`.

    A series is open until its first row's time in `awaited`. `choose(row, open series)` gives the one that
    the row joins, if any, and may change `awaited`.
    """
    firsts, open_ = np.arange(len(start)), np.zeros(0, int)
    for row in range(len(start)):
        open_ = open_[awaited[open_] >= start[row]]
        if len(open_) and (chosen := choose(row, open_)) is not None:
            firsts[row] = chosen
        else:
            open_ = np.append(open_, row)
    return firsts
