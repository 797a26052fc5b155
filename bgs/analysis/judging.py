"""Whether a track is an object or a nuisance, by a small network over how it and its neighbours behave.

`benchmarks/accuracy/judge.py` fits the weights. Changing a feature needs new ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from bgs.analysis.activity import spells_of
from bgs.analysis.geometry import corners, shifts
from bgs.analysis.schemas import column, offsets
from bgs.numerics.causes import BLINKING, CLOUD, FAINT, FAULT, FLASH, INSECT, LIGHTING, SCREEN, WEATHER, WEB
from bgs.time import FOREVER, SECOND

WEIGHTS = Path(__file__).with_name("judge.npz")
VERDICTS = ("", FAINT, WEATHER, INSECT, WEB, CLOUD, LIGHTING, BLINKING, SCREEN, FLASH, FAULT)  # its outputs
NOTED = (WEATHER, INSECT, WEB, CLOUD, LIGHTING)  # the method's causes that are among its inputs
AROUND = 10 * SECOND  # before and after a track, in which others and the method's notes bear on it
GRID = 12  # places across and down the picture


def features(
    tracks: pa.Table, gait: Mapping[str, np.ndarray], seconds: np.ndarray, spells: pa.Table
) -> dict[str, np.ndarray]:
    """What the network is told about each of a day's tracks, which are in order of start."""
    start, end, frames = (column(tracks, name) for name in ("start", "end", "frames"))
    first, last, peak = (corners(column(tracks, name)) for name in ("first_box", "last_box", "peak_box"))
    size, rows = column(tracks, "source_size"), np.maximum(gait["rows"], 1)
    duration, extent = (end - start) / SECOND, column(tracks, "box")[:, 2:]
    area = gait["area"] / rows - np.log(size.prod(axis=1))
    doubt, path = column(tracks, "faint") / frames, gait["path"] + 0.2
    heading = np.stack([gait["across"], gait["down"]]) / path
    colours = column(tracks, "appearance").reshape(len(tracks), -1, 3).astype(float)

    since, until = start.searchsorted(start - AROUND), start.searchsorted(start + AROUND, "right")
    watched = seconds.searchsorted(start + AROUND) - seconds.searchsorted(start - AROUND) + 1

    def usual(values: np.ndarray) -> np.ndarray:
        """The mean over the tracks that start at about the same time."""
        sums = np.append(0, values.cumsum())
        return (sums[until] - sums[since]) / (until - since)

    cell = ((peak[:, :2] + peak[:, 2:]) * GRID // (2 * size)) @ [1, 1 << 10]
    clock = np.unique(cell, return_inverse=True)[1] * (np.ptp(start) + 4 * AROUND) + start
    earliest, latest = np.sort(clock).searchsorted([clock - AROUND, clock + AROUND])
    return {
        "doubt": doubt,
        "sure frames": np.log1p(frames - column(tracks, "faint")),
        "frames": np.log(frames),
        "duration": np.log(duration),
        "in sight": column(tracks, "seen") / (end - start),
        "gaps": np.log1p(gait["gaps"]),
        "area": area,
        "pixels": area + np.log(column(tracks, "mask_size").prod(axis=1)),
        "peak": np.log(column(tracks, "peak_area")) - area,
        "width": (peak[:, 2] - peak[:, 0]) / size[:, 0],
        "reach": np.log((extent / (peak[:, 2:] - peak[:, :2])).max(axis=1)),
        "shift": np.log(0.01 + (shifts(first, last) / size).max(axis=1)),
        "speed": np.log(path / duration),
        "carried": gait["carried"] / path,
        "swerve": gait["swerve"] / path,
        "straight": np.hypot(*heading),
        "falling": heading[1],
        **{name: gait[name] / rows for name in ("flutter", "fill", "slim", "edge")},
        "brightness": colours[..., 0].mean(axis=1) / 255,
        "saturation": (abs(colours[..., 1:] - 128) * (colours[..., :1] > 0)).mean(axis=(1, 2)) / 128,
        "others": np.log((until - since) / watched),
        "others here": np.log(latest - earliest),
        "others' doubt": usual(doubt),
        "others' area": usual(area) - area,
        "others' falling": usual(heading[1]),
        **{cause: noted(tracks, spells_of(spells, cause)) for cause in NOTED},
    }


def noted(tracks: pa.Table, spells: pa.Table) -> np.ndarray:
    """The share of the time in and around each track that these spells take, which are in order and apart."""
    first, stop = column(tracks, "start") - SECOND, column(tracks, "end") + SECOND
    start, end = np.append(-FOREVER, column(spells, "start")), np.append(-FOREVER, column(spells, "end"))

    def until(times: np.ndarray) -> np.ndarray:
        spell = start.searchsorted(times, "right") - 1
        return offsets(end - start)[spell + 1] - (end[spell] - times).clip(0)

    return (until(stop) - until(first)) / (stop - first)


def odds(described: Mapping[str, np.ndarray]) -> np.ndarray:
    """The log-odds of each of the `VERDICTS`, for each track."""
    weights = trained()
    values = np.column_stack(list(described.values())).clip(weights["least"], weights["most"])
    return (
        np.maximum(values @ weights["hidden"] + weights["hidden bias"], 0) @ weights["output"]
        + weights["bias"]
    )


@cache
def trained() -> dict[str, np.ndarray]:
    """The range of each feature in training, and the two layers."""
    with np.load(WEIGHTS) as stored:
        return dict(stored)
