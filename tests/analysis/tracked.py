"""Events and their paths from boxes given by the second, with no masks and no tracker."""

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import boxes_from, corners, enclosing
from bgs.analysis.paths import event_paths, simplified
from bgs.analysis.schemas import BOXES, TRACKS, table
from bgs.time import SECOND

FPS = 10
SIZE = np.array([640, 480])


def moving(*stations):
    """Each frame's time and box for something that goes steadily through (second, x, y, width, height)."""
    seconds, *box = np.array(stations, float).T
    frames = np.arange(round(seconds[0] * FPS), round(seconds[-1] * FPS) + 1)
    boxes = np.column_stack([np.interp(frames / FPS, seconds, values) for values in box])
    return frames * SECOND // FPS, np.rint(boxes).astype(int)


def stored_paths(tracks, size=SIZE, outlines=None):
    """Each track is a piece, numbered from 0. Some may have outlines, by their numbers."""
    times, boxes = map(np.concatenate, zip(*tracks, strict=True))
    pieces = np.repeat(np.arange(len(tracks)), [len(times) for times, _ in tracks])
    order = np.argsort(times, kind="stable")
    columns = {"time": times, "piece": pieces, "box": boxes, "area": np.zeros(len(times))}
    columns["outline"] = [(outlines or {}).get(piece, 0) for piece in pieces]
    return simplified(table(BOXES, columns).take(order), size)


def tracked(*tracks, outlines=None):
    """An event for each track, and a function that gives the paths of some of them."""
    rows = [
        {
            "start": times[0],
            "end": times[-1] + SECOND // FPS,
            "seen": len(times) * SECOND // FPS,
            "last_time": times[-1],
            "box": boxes_from(enclosing(corners(boxes), [0]))[0],
            "first_box": boxes[0],
            "last_box": boxes[-1],
            "peak_box": boxes[boxes[:, 2:].prod(axis=1).argmax()],
            "velocity": (boxes[-1, :2] - boxes[-2, :2]) * FPS / SIZE,
            "source_size": SIZE,
            "pieces": [piece],
        }
        for piece, (times, boxes) in enumerate(tracks)
    ]
    events = pa.Table.from_pylist(rows, pa.schema(TRACKS.field(name) for name in rows[0]))
    stored = stored_paths(tracks, outlines=outlines)
    return events, lambda some: event_paths(some, stored)
