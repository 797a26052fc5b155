"""Why each event ended, as far as its stored track shows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners
from bgs.analysis.linking import EDGE, MAX_GAP
from bgs.analysis.schemas import column
from bgs.time import FOREVER, SECOND

LEFT, STOPPED, LOST, FOOTAGE_ENDED = "left", "stopped", "lost", "footage ended"
COLUMNS = ("end", "last_time", "last_box", "peak_box", "velocity", "source_size")  # those that `ended` reads
STILL = 0.1  # of its own size a second
WHOLE = 0.5  # of its peak box; less at the edge is the last of something that leaves


def ended(tracks: pa.Table, stops: np.ndarray, ground: np.ndarray | float = 0) -> np.ndarray:
    """The reason for the end of each track, given the times, in order, at which analysed footage stops.

    Under a camera that moves, the `ground` below each crosses the screen by so many pixels a second.
    """
    end, box, size = (column(tracks, name) for name in ("end", "last_box", "source_size"))
    frame = end - column(tracks, "last_time")
    stops = np.append(stops, FOREVER).astype(np.int64)
    watched = stops[np.searchsorted(stops, end - frame, "right")] - end
    velocity = column(tracks, "velocity")
    place = corners(box) / np.tile(size, 2)
    ahead = place + np.tile(velocity * frame[:, None] / SECOND, 2)
    at_edge = (np.minimum(place, ahead) <= EDGE).any(axis=1) | (np.maximum(place, ahead) >= 1 - EDGE).any(
        axis=1
    )
    area, peak = box[:, 2:].prod(axis=1), column(tracks, "peak_box")[:, 2:].prod(axis=1)
    still = np.hypot(*(velocity * size - ground).T) < STILL * np.sqrt(area)
    return np.select(
        [watched < frame, at_edge & ~(still & (area >= WHOLE * peak)), watched < MAX_GAP, still],
        [FOOTAGE_ENDED, LEFT, FOOTAGE_ENDED, STOPPED],
        LOST,
    )
