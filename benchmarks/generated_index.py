"""Day tables of a busy road that never existed, for measuring queries and pages without any footage."""

from __future__ import annotations

from functools import cache

import numpy as np
import pyarrow as pa

from bgs.analysis import footprints
from bgs.analysis.activity import HEAT_SHAPE
from bgs.analysis.geometry import boxes_from
from bgs.analysis.schemas import BANDS, HEAT, SECONDS, TRACKS, array, group_starts, table
from bgs.analysis.tracks import PIECES_AN_INSTANT
from bgs.time import SECOND

DAY = 86_400 * SECOND
FPS = 25
HORIZON = 0.3  # of the picture's height, from the top
LANES = (0.1, 0.35, 0.65, 0.9)  # where they leave the picture, as fractions of its width
VEHICLE = 0.16  # of the picture's width, at the bottom


def generated_day(
    start: int, *, events: int = 5000, shape: tuple[int, int] = (1080, 1920), seed: int = 0
) -> dict[str, pa.Table]:
    """What `day_tables` would give for 24 hours from `start`, in microseconds. Traffic peaks at midday."""
    random = np.random.default_rng([seed, start // SECOND])
    journeys = random.permutation(events)
    coded, boxes, heat = _journeys(events, shape)
    frames = random.integers(3 * FPS, 8 * FPS, events)
    durations = frames * SECOND // FPS
    starts = start + np.sort(random.beta(2, 2, events) * (DAY - 10 * SECOND)).astype(np.int64)
    height, width = shape
    side = round(VEHICLE * width)
    near = np.tile([0, height - side, side, side], (events, 1))
    near[:, 0] = np.where(boxes[journeys, 0] < width * 0.4, 0, boxes[journeys, 2] - side) + boxes[journeys, 0]
    last_times = starts + durations - SECOND // FPS
    columns = {
        "start": starts,
        "end": starts + durations,
        "seen": durations,
        "frames": frames,
        "box": boxes[journeys],
        "peak_area": random.uniform(0.5, 1, events) * side * side / (height * width),
        "peak_time": last_times,
        "peak_box": near,
        "first_box": np.tile([width // 2, round(HORIZON * height), 8, 8], (events, 1)),
        "last_time": last_times,
        "last_box": near,
        "velocity": np.tile([0, 0.5], (events, 1)),
        "first_velocity": np.tile([0, 0.01], (events, 1)),
        "appearance": random.integers(1, 256, (events, 3 * BANDS)),
        "source_size": np.tile([width, height], (events, 1)),
        "mask_size": np.tile([width, height], (events, 1)),
        "footprint": coded.take(array(journeys, pa.int64())),
        "pieces": (np.arange(events + 1), starts * PIECES_AN_INSTANT),
        "identity": starts * PIECES_AN_INSTANT,
        "generation": np.zeros(events),
        "faint": np.zeros(events),
    }
    seconds = start + np.arange(0, DAY, SECOND)
    objects = np.searchsorted(starts, seconds + SECOND) - np.searchsorted(np.sort(columns["end"]), seconds)
    activity = {
        "time": seconds,
        "frames": np.full(len(seconds), FPS),
        "foreground": objects * random.uniform(0.001, 0.02, len(seconds)),
        "objects": objects,
    }
    return {"events": table(TRACKS, columns), "activity": table(SECONDS, activity), "heat": heat}


@cache
def _journeys(count: int, shape: tuple[int, int]) -> tuple[pa.Array, np.ndarray, pa.Table]:
    """Footprints that widen from the horizon down a lane, their boxes, and their heat map.

    Their edges are ragged and no two are alike, so that they compress no better than real ones.
    """
    random = np.random.default_rng(0)
    height, width = shape
    rows = np.arange(round(HORIZON * height), height)
    nearness = np.linspace(0, 1, len(rows))
    lanes = random.choice(LANES, (count, 1)) + random.normal(0, 0.01, (count, 1))
    middle = width * (0.5 + (lanes - 0.5) * nearness)
    half = 4 + width * VEHICLE / 2 * random.uniform(0.7, 1, (count, 1)) * nearness
    left = np.clip(middle - half + random.integers(-2, 3, half.shape), 0, width - 2).astype(np.int64)
    right = np.clip(middle + half + random.integers(-2, 3, half.shape), left + 1, width - 1).astype(np.int64)
    places = (np.arange(count)[:, None] << footprints.SHIFT) + rows * width
    coded = array(footprints.encode((places + left).ravel(), (places + right).ravel()), pa.binary())
    top, bottom = np.full(count, rows[0]), np.full(count, height)
    boxes = boxes_from(np.column_stack([left.min(axis=1), top, right.max(axis=1), bottom]))

    cells = rows * HEAT_SHAPE[0] // height
    sampled = group_starts(cells)
    x = (np.arange(HEAT_SHAPE[1]) + 0.5) * width / HEAT_SHAPE[1]
    passes = ((left[:, sampled, None] <= x) & (x < right[:, sampled, None])).sum(axis=0)
    row, column = np.nonzero(passes)
    heat = table(HEAT, {"row": cells[sampled][row], "column": column, "seconds": passes[row, column]})
    return coded, boxes, heat
