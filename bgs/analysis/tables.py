"""The tables that are stored for each segment and for each camera-day."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from bgs.analysis import activity, nuisances, tracks
from bgs.analysis.courses import origins
from bgs.analysis.endings import LEFT, ended
from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.gaits import gaits, with_gaits
from bgs.analysis.geometry import boxes_from, corners, rescaled
from bgs.analysis.objects import RUN, Detections
from bgs.analysis.paths import PATHS, simplified
from bgs.analysis.places import MOVES, in_scene
from bgs.analysis.schemas import (
    ACTIVITY,
    BOXES,
    SECONDS,
    SUPPRESSED,
    TRACKS,
    column,
    concatenate,
    increasing,
    table,
    take,
)
from bgs.analysis.stays import stays
from bgs.numerics.poses import Course
from bgs.time import SECOND

SEGMENT_TABLES = {
    "boxes": BOXES,
    "tracks": TRACKS,
    "paths": PATHS,
    "activity": ACTIVITY,
    "suppressed": SUPPRESSED,
    "moves": MOVES,
}
DAY_INPUTS = ("tracks", "paths", "activity", "suppressed", "moves")
OVERVIEW_STEP = 600 * SECOND
HOLE = 3  # a pause this many times longer than its neighbours is missing footage, not a long frame
NEIGHBOURS = 16  # on each side, since network cameras stamp frames in bursts


def segment_tables(
    parts: Sequence[Detections],
    *,
    stop: int,
    shape: tuple[int, int],
    source_shape: tuple[int, int],
    course: Course | None = None,
) -> dict[str, pa.Table]:
    """The `SEGMENT_TABLES`, from the detections in a segment's parts. Its last frame ends at `stop`."""
    tables = {name: concatenate(schema, ()) for name, schema in SEGMENT_TABLES.items()}
    if not any(len(part.frames) for part in parts):
        return tables
    heat = sum(
        (part.heat for part in parts if part.heat is not None), np.zeros(activity.HEAT_SHAPE, np.int64)
    )
    detections = Detections(
        np.concatenate([part.frames for part in parts]),
        np.concatenate([part.regions for part in parts]),
        np.concatenate([part.runs.view(np.int64) for part in parts]).view(RUN),
        heat,
        [entry for part in parts for entry in part.suppressed],
    )
    detections.frames[:, 0] = increasing(detections.frames[:, 0])
    ends = _frame_ends(detections.frames[:, 0], stop)
    mask_size, source_size = np.array(shape[::-1]), np.array(source_shape[::-1])
    tables["activity"] = activity.segment_activity(detections.frames, ends, heat, shape)
    corner = origins(course, detections.frames[:, 0], source_shape)
    steps = np.diff(np.rint(corner), axis=0)
    if (moved := steps.any(axis=1)).any():
        tables["moves"] = table(MOVES, {"time": detections.frames[1:, 0][moved], "step": steps[moved]})
    if len(detections.regions):
        places = np.rint(corner * mask_size / source_size)
        tables["boxes"], tables["tracks"] = tracks.track_blobs(
            detections, ends, mask_size, source_size, places
        )
    if len(boxes := tables["boxes"]):
        paths = simplified(boxes, source_size)
        tables["paths"] = with_gaits(paths, boxes, detections.frames[:, 0], corner, source_size)
    if detections.suppressed:
        times, causes, noted = zip(*detections.suppressed, strict=True)
        places = corners(np.array([(0, 0, *mask_size) if box is None else box for box in noted]))
        tables["suppressed"] = activity.suppressed_intervals(
            np.array(times),
            ends[np.searchsorted(detections.frames[:, 0], times, "right") - 1],
            np.array(causes),
            boxes_from(rescaled(places, mask_size, source_size)),
        )
    return tables


def day_tables(
    segments: Sequence[Mapping[str, pa.Table]], skimmed: Sequence[tuple[int, int]] = ()
) -> dict[str, pa.Table]:
    """A day's `events`, `paths`, `activity`, `heat` and `suppressed`, from its segments' `DAY_INPUTS`.

    Time that was `skimmed` is no gap in the footage, so a stay goes on through it.
    """
    seconds, heat = activity.day_activity([segment.get("activity") for segment in segments])
    events = tracks.join(concatenate(TRACKS, [segment.get("tracks") for segment in segments]))
    suppressed = activity.join_suppressed(segment.get("suppressed") for segment in segments)
    if len(events):
        quiet = (np.arange(start // SECOND * SECOND, stop, SECOND) for start, stop in skimmed)
        watched = np.unique(np.concatenate([column(seconds, "time"), *quiet]))
        events, suppressed = _events(events, segments, watched, suppressed)
    paths = concatenate(PATHS, [segment.get("paths") for segment in segments])
    return {"events": events, "paths": paths, "activity": seconds, "heat": heat, "suppressed": suppressed}


def _events(
    joined: pa.Table, segments: Sequence[Mapping[str, pa.Table]], seconds: np.ndarray, suppressed: pa.Table
) -> tuple[pa.Table, pa.Table]:
    """The events among a day's tracks, and `suppressed` with the nuisances."""
    start, end, seen, peak_area = (column(joined, name) for name in ("start", "end", "seen", "peak_area"))
    placed = in_scene(joined, concatenate(MOVES, [segment.get("moves") for segment in segments]))
    gait = gaits(joined, [segment.get("paths") for segment in segments])
    causes, since = nuisances.find(joined, placed, gait, seconds, suppressed)
    flicker = tracks.is_flicker(seen, peak_area)
    firsts = stays(placed, ended(joined, np.zeros(0)) == LEFT, seconds, flicker | (causes != ""), since)
    in_stay = firsts != np.arange(len(joined))
    aside = ~in_stay & (causes != "")
    kept = in_stay | ~aside & (~flicker | tracks.at_border(start, end, start[0], end.max()))
    rows = np.flatnonzero(aside & ~flicker)
    spells = {name: column(joined, name)[rows] for name in ("start", "end", "box")}
    suppressed = activity.join_suppressed([suppressed, table(SUPPRESSED, spells | {"cause": causes[rows]})])
    events = take(joined, np.flatnonzero(kept))
    return tracks.combine(events, firsts[kept]) if len(events) else events, suppressed


def overview(day: Mapping[str, pa.Table]) -> dict[str, Any]:
    """A day at a glance: its number of events, and `activity_level`s for ten-minute bins from `start`.

    A bin in which no frame was analysed has the level None.
    """
    seconds = concatenate(SECONDS, [day.get("activity")])
    bins = column(seconds, "time") // OVERVIEW_STEP
    first = int(bins[0]) if len(bins) else 0
    frames = np.bincount(bins - first, column(seconds, "frames"))
    foreground = np.bincount(bins - first, column(seconds, "foreground") * column(seconds, "frames"))
    levels = activity.activity_level(foreground / np.maximum(frames, 1)).tolist()
    return {
        "events": len(find_events([day.get("events")], EventQuery())),
        "start": first * OVERVIEW_STEP,
        "step": OVERVIEW_STEP,
        "activity": [level if count else None for level, count in zip(levels, frames, strict=True)],
    }


def _frame_ends(times: np.ndarray, stop: int) -> np.ndarray:
    """A frame lasts until the next, unless footage is missing between them."""
    pauses = np.diff(times, append=max(stop, times[-1] + 1))
    around = sliding_window_view(np.pad(pauses, NEIGHBOURS), 2 * NEIGHBOURS + 1)
    usual = np.maximum(around[:, :NEIGHBOURS].max(axis=1), around[:, -NEIGHBOURS:].max(axis=1))
    return times + np.where((usual > 0) & (pauses > HOLE * usual), usual, pauses)
