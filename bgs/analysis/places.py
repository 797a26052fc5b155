"""Whether tracks travel or keep to one place, and series of those that do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners, shifts
from bgs.analysis.schemas import column
from bgs.time import SECOND

ROOM = 2  # times its size at its peak, within which a track has stayed put
TRAVEL = 3  # and over which it has travelled
TRAVEL_FRAMES = 4  # fewer can line up by chance
STEADY = 0.75  # of its duration, what travels is in sight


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
