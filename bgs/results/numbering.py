"""A camera's frames under the numbers that other tools know them by, in runs short enough to share out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgs.analysis.schemas import increasing
from bgs.numerics.labels import NOT_ANALYSED
from bgs.results.camera import CameraResults
from bgs.results.stored import ALL_TIME, positions_in
from bgs.store.segment import Segment
from bgs.store.tables import read_rows
from bgs.time import FOREVER, Period

RUN_FRAMES = 200


class Run(NamedTuple):
    """Consecutive frames of one segment."""

    segment: Segment
    positions: range
    times: list[int]
    numbers: list[int]

    def masks(self) -> Iterator[tuple[int, np.ndarray]]:
        """The frames that were analysed, each with its place in the run."""
        for place, mask in enumerate(self.segment.masks(self.positions)):
            if mask.min() != NOT_ANALYSED:
                yield place, mask


def runs(camera: CameraResults, period: Period = ALL_TIME) -> Iterator[Run]:
    """The frames that start in the period. Numbers are the input's, and run on from file to file."""
    ends, earlier = _files(camera, period)
    last = -1
    for segment in camera.each_segment(period):
        times = segment.times()
        numbers = segment.numbers() + earlier[np.searchsorted(ends, times, side="right")]
        # Files whose own numbering has gaps could overlap.
        numbers = increasing(np.maximum(numbers, last + 1))
        last = numbers[-1]
        inside = positions_in(times, period)
        for first in inside[::RUN_FRAMES]:
            part = range(first, min(inside.stop, first + RUN_FRAMES))
            yield Run(segment, part, times[part].tolist(), numbers[part].tolist())


def _files(camera: CameraResults, period: Period) -> tuple[np.ndarray, np.ndarray]:
    """When each dated file gives way to the next, and how many frames came before it."""
    ends, counts = [np.zeros(0, np.int64)], [np.zeros(1, np.int64)]
    for day in camera.days(Period(-FOREVER, period.stop)) if camera.dated else ():
        if (location := camera.ledger.day(day).table_location("files")).is_file():
            files = (
                read_rows(location, columns=["start", "duration", "frames", "pieces"])
                .drop_null()
                .sort_by("start")
            )
            start, duration, frames = (files[name].to_numpy() for name in ("start", "duration", "frames"))
            if "pieces" in files.column_names:
                layers = (
                    [p for p in pieces if p["layer"] == camera.layer]
                    for pieces in files["pieces"].to_pylist()
                )
                frames = np.array(
                    [sum(p["stop"] - p["first"] for p in pieces) for pieces in layers], np.int64
                )
            ends.append((start + duration)[frames > 0])
            counts.append(frames[frames > 0])
    return np.maximum.accumulate(np.concatenate(ends)), np.cumsum(np.concatenate(counts))
