"""How a track moves and changes from frame to frame, as sums that add up over its pieces."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners, shifts
from bgs.analysis.schemas import array, column, column_offsets, group_starts

# Lengths are in the track's own size at the time.
SUMS = (
    "rows",  # frames that it is in
    "gaps",  # times that it went missing
    "path",  # of its box's middle
    "carried",  # the part of that in which opposite sides both moved
    "swerve",  # changes in its step
    "down",
    "across",
    "flutter",  # changes in the logarithm of its area
    "area",  # that logarithm
    "fill",  # of its box
    "slim",  # the logarithm of height over width
    "edge",  # frames in which it touches the picture's edge
)
GAIT = pa.field("gait", pa.list_(pa.float32(), len(SUMS)))


def with_gaits(
    paths: pa.Table, boxes: pa.Table, times: np.ndarray, origins: np.ndarray, size: np.ndarray
) -> pa.Table:
    """A segment's `paths` with each piece's `GAIT`. The frames at these `times` lie at these `origins`."""
    order = np.argsort(column(boxes, "piece"), kind="stable")
    box, area = column(boxes, "box")[order], column(boxes, "area")[order] * size.prod()
    frames, firsts = (
        times.searchsorted(column(boxes, "time")[order]),
        group_starts(column(boxes, "piece")[order]),
    )
    on_screen, side = corners(box), np.sqrt(box[:, 2] * box[:, 3])
    places, before = on_screen + np.tile(origins[frames], 2), np.arange(len(box)) - 1
    before[firsts] = firsts
    elapsed = np.maximum(frames - frames[before], 1)
    step = (places - places[before]).reshape(-1, 2, 2).mean(axis=1)
    pace = step / elapsed[:, None]
    scale = (side + side[before]) / 2
    terms = {
        "rows": np.ones(len(box)),
        "gaps": elapsed > 1,
        "path": np.hypot(*step.T) / scale,
        "carried": np.hypot(*shifts(places[before], places).T) / scale,
        "swerve": np.hypot(*(pace - pace[before]).T) / scale * (before[before] != before),
        "down": step[:, 1] / scale,
        "across": step[:, 0] / scale,
        "flutter": abs(np.log(area / area[before])),
        "area": np.log(area),
        "fill": area / side**2,
        "slim": np.log(box[:, 3] / box[:, 2]),
        "edge": ((on_screen <= 1) | (on_screen >= np.tile(size, 2) - 1)).any(axis=1),
    }
    sums = np.add.reduceat(np.column_stack([terms[name] for name in SUMS]), firsts)
    return paths.append_column(GAIT, array(sums, GAIT.type))


def gaits(tracks: pa.Table, paths: Iterable[pa.Table | None]) -> dict[str, np.ndarray]:
    """Each of the `SUMS` for each track, from its segments' `paths`. Pieces with no gait add nothing."""
    stored = [each for each in paths if each is not None and GAIT.name in each.column_names]
    known = np.concatenate([*(column(each, "piece") for each in stored), [np.iinfo(np.int64).max]])
    sums = np.vstack([*(column(each, GAIT.name) for each in stored), np.zeros(len(SUMS))])
    order, pieces = np.argsort(known), column(tracks, "pieces")
    rows = order[known[order].searchsorted(pieces)]
    totals = np.add.reduceat(
        sums[rows] * (known[rows] == pieces)[:, None], column_offsets(tracks, "pieces")[:-1]
    )
    return dict(zip(SUMS, totals.T, strict=True))
