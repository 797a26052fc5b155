"""Following boxes one to one, and telling which are near enough to be fragments of one object.

`link` follows objects through time. Its items are the blobs of single frames, the pieces of a day's
segments or the events either side of midnight, so one rule holds at every scale. Fragments are reunited by
`merge_blobs` where one frame is evidence enough, by `merge_tracks` where it takes their whole tracks, and by
`merge_at_borders` where the evidence is on both sides of a segment's border.
"""

from __future__ import annotations

import math

import numpy as np

from bgs.analysis import geometry
from bgs.analysis.geometry import shifts
from bgs.numerics.jit import inline, kernel
from bgs.time import SECOND

MAX_GAP = 2 * SECOND  # the longest that a lost object is awaited
MAX_SPEED = 0.5  # pictures a second, for an object whose speed is not yet known
MAX_SIZES = 40  # or this many times its own size a second, as a bird near the lens does
MAX_JUMP = 0.5  # pictures
SLACK = 0.015  # pictures, by which any object may miss its predicted place
SIZE_RATIO = 4.0  # between the areas of boxes that are linked though they do not overlap
SMOOTHING = 0.3  # seconds over which velocity is averaged
BRISK = 0.3  # of its size a second
SIZE_MEMORY = 3.0  # seconds
NEAR = 0.25  # the widest gap between fragments, over the side of a square as large as the larger one's box
BRIEF = SECOND
FAR = 0.25  # of the picture; what crosses this much is an object of its own, however brief
MOMENT = SECOND // 4
EDGE = 0.02  # of the picture; masks seldom reach its very edge
FRAGMENT = 0.1  # of a near neighbour's area; anything smaller is a part of it

# Columns of an item. Times are microseconds; boxes are corners, as fractions of the picture.
START, END, LAST_TIME, CREDIT, FRAMES, VX, VY, FIRST_BOX, LAST_BOX, SIZE = 0, 1, 2, 3, 4, 5, 6, 7, 11, 15
# For the last item of an open track: how far it should have come by now, and by how much it may miss.
STEP_X, STEP_Y, REACH, BEST_BID = range(16, 20)


def link(
    times: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    frames: np.ndarray,
    first_corners: np.ndarray,
    last_corners: np.ndarray,
    velocity: np.ndarray,
    traits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For items in order of start: the first item of each one's track, and the track's velocity after it.

    `times` are the items' start, end, time of the last frame, and time seen. `traits` are (start or end,
    item, trait): of several that it could continue, an item prefers one whose traits are like its own. The
    first two, if there are any, are its velocity in its own sizes.
    """
    start, end, last_time, seen = times
    # A lost object is awaited for twice its credit: the time it was seen, less the time it was missing.
    credit = np.maximum(2 * seen - (end - start), end - last_time)
    size = np.sqrt(geometry.areas(last_corners))
    items = np.zeros((len(start), BEST_BID + 1))
    columns = [start, end, last_time, credit, frames, *velocity.T, *first_corners.T, *last_corners.T, size]
    np.stack(columns, axis=1, out=items[:, :STEP_X])
    tracks = np.arange(len(items))
    _link(items, traits, tracks, *np.zeros((4, len(items)), np.int64))
    return tracks, items[:, VX : VY + 1]


@kernel
def _link(
    items: np.ndarray,
    traits: np.ndarray,
    tracks: np.ndarray,
    tails: np.ndarray,
    bidders: np.ndarray,
    choices: np.ndarray,
    continued: np.ndarray,
) -> None:
    """Matches the items of each instant, one to one, with the last items (`tails`) of the open tracks.

    Each item bids for its best track, which takes its best bidder. The others bid again.
    """
    first = tail_count = 0
    while first < len(items):
        now = items[first, START]
        stop = first
        while stop < len(items) and items[stop, START] == now:
            stop += 1
        still_open = 0
        for slot in range(tail_count):
            old = tails[slot]
            lost = now - items[old, END]
            if not continued[old] and lost <= MAX_GAP and lost <= 2 * items[old, CREDIT]:
                _predict(items, old, now)
                tails[still_open] = old
                still_open += 1
        contested = True
        while contested:
            contested = False
            for new in range(first, stop):
                if choices[new] < 0:
                    continue
                best, choice = 0.0, -1
                left, right = items[new, FIRST_BOX], items[new, FIRST_BOX + 2]
                for slot in range(still_open):
                    old = tails[slot]
                    gap = max(left - items[old, LAST_BOX + 2], items[old, LAST_BOX] - right)
                    if gap < items[old, REACH] + abs(items[old, STEP_X]) and not continued[old]:
                        affinity, unlike = _affinity(items, old, new), 1.0
                        for trait in range(traits.shape[2]):
                            unlike += (traits[0, new, trait] - traits[1, old, trait]) ** 2
                        affinity /= unlike
                        if traits.shape[2] and _turns_back(items, traits, old, new):
                            continue
                        if affinity > best:
                            best, choice = affinity, old
                choices[new] = choice
                if best > 0 and best > items[choice, BEST_BID]:
                    items[choice, BEST_BID], bidders[choice] = best, new
            for new in range(first, stop):
                old = choices[new]
                if old >= 0 and bidders[old] != new:
                    contested = True
                elif old >= 0:
                    tracks[new], continued[old], choices[new] = tracks[old], 1, -1
                    _inherit(items, old, new)
        for new in range(first, stop):
            tails[still_open + new - first] = new
        first, tail_count = stop, still_open + stop - first


@inline
def _turns_back(items: np.ndarray, traits: np.ndarray, old: int, new: int) -> bool:
    """Whether one lasting piece goes out of sight and another comes the opposite way, as at an edge."""
    lasting = min(items[old, CREDIT], items[new, CREDIT]) >= BRIEF
    onward = traits[1, old, 0] * traits[0, new, 0] + traits[1, old, 1] * traits[0, new, 1]
    return lasting and items[new, START] > items[old, END] and onward < -(BRISK**2)


@kernel
def _predict(items: np.ndarray, old: int, now: float) -> None:
    elapsed = (now - items[old, LAST_TIME]) / SECOND
    step_x, step_y = items[old, VX] * elapsed, items[old, VY] * elapsed
    doubt = math.sqrt(step_x * step_x + step_y * step_y) / 2
    if items[old, FRAMES] == 1 and now - items[old, END] < items[old, CREDIT] / 2:
        doubt = max(MAX_SPEED, MAX_SIZES * items[old, SIZE]) * elapsed
    items[old, STEP_X], items[old, STEP_Y] = step_x, step_y
    items[old, REACH] = SLACK + items[old, SIZE] + min(doubt, MAX_JUMP)


@kernel
def _affinity(items: np.ndarray, old: int, new: int) -> float:
    """How well `new` continues the track that ends with `old`: 0 for not at all. Overlap beats nearness."""
    old_area = new_area = still = moved = 1.0
    miss = 0.0
    for axis in range(2):
        low, high = items[old, LAST_BOX + axis], items[old, LAST_BOX + axis + 2]
        new_low, new_high = items[new, FIRST_BOX + axis], items[new, FIRST_BOX + axis + 2]
        step = items[old, STEP_X + axis]
        old_area *= high - low
        new_area *= new_high - new_low
        still *= max(0.0, min(high, new_high) - max(low, new_low))
        moved *= max(0.0, min(high + step, new_high) - max(low + step, new_low))
        error = (new_low + new_high - low - high) / 2 - step
        miss += error * error
    lateness = 1 + 4 * max(0.0, items[new, START] - items[old, END]) / SECOND
    shared = max(moved, still / 2)
    if items[new, START] <= items[old, LAST_TIME]:  # in sight together
        return 0.0
    if shared > 0:
        return 1 + shared / (old_area + new_area - shared) / lateness
    if old_area > SIZE_RATIO * new_area or new_area > SIZE_RATIO * items[old, SIZE] * items[old, SIZE]:
        return 0.0
    nearness = max(0.0, 1 - math.sqrt(miss) / items[old, REACH]) / lateness
    return nearness / 2 if items[old, FRAMES] == 1 else nearness


@kernel
def _inherit(items: np.ndarray, old: int, new: int) -> None:
    if items[new, FRAMES] == 1:  # a longer item knows its own velocity
        elapsed = (items[new, START] - items[old, LAST_TIME]) / SECOND
        # What slips behind a pillar dwindles first, so its size is remembered for a while.
        items[new, SIZE] = max(items[new, SIZE], items[old, SIZE] * (1 - elapsed / SIZE_MEMORY))
        weight = max(elapsed / (elapsed + SMOOTHING), 1 / items[old, FRAMES])
        for axis in range(2):
            step = (items[new, FIRST_BOX + axis] + items[new, FIRST_BOX + axis + 2]) / 2
            step -= (items[old, LAST_BOX + axis] + items[old, LAST_BOX + axis + 2]) / 2
            items[new, VX + axis] = (1 - weight) * items[old, VX + axis] + weight * step / elapsed
    items[new, CREDIT] += max(0.0, items[old, CREDIT] - (items[new, START] - items[old, END]))
    items[new, FRAMES] += items[old, FRAMES]


def merge_blobs(frames: np.ndarray, corners: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The row that each row is a part of: itself, or a far larger neighbour in its frame, or one around it.

    Rows are in order of frames, and can only be part of an earlier row.
    """
    parents = np.arange(len(frames))
    _merge_blobs(
        np.searchsorted(frames, frames), corners.astype(np.float64, "C"), areas.astype(np.float64), parents
    )
    return parents


@kernel
def _merge_blobs(
    frame_starts: np.ndarray, corners: np.ndarray, areas: np.ndarray, parents: np.ndarray
) -> None:
    for row in range(len(parents)):
        for parent in range(frame_starts[row], row):
            if parents[parent] != parent:
                continue
            inside = _lies_in(corners, row, corners, parent)
            if inside or (areas[row] < FRAGMENT * areas[parent] and closeness(corners, row, parent) > 0):
                parents[row] = parent
                break


def merge_tracks(
    tracks: np.ndarray,
    frames: np.ndarray,
    corners: np.ndarray,
    spans: np.ndarray,
    size: np.ndarray,
    whole: np.ndarray,
) -> np.ndarray:
    """Joins tracks that are fragments of one object. Each row is an object in a frame, in order of frames.

    A track joins an older one that is beside it both when their time together begins and when it ends.
    Vehicles that touch only at one end of their journey therefore stay apart. A brief track need only end
    or begin beside another. Each track has one parent at most, so no fragment ties two objects together.
    Tracks whose rows are marked as `whole` objects join no other, and count as the oldest.
    """
    rows = np.arange(len(tracks))
    lasts = np.zeros(len(tracks), np.int64)
    np.maximum.at(lasts, tracks, rows)
    brief = (np.bincount(tracks, spans, len(tracks)) < BRIEF) & ~crossed_far(corners, corners[lasts], size)
    parents = rows.copy()
    frame_rows = np.column_stack([np.searchsorted(frames, frames, side) for side in ("left", "right")])
    corners = corners.astype(np.float64, "C")
    swept = _swept(tracks, frames, corners, spans)
    _find_parents(tracks, lasts, brief, whole, frame_rows, corners, swept, parents)
    return chain_starts(parents)[tracks]


def chain_starts(previous: np.ndarray) -> np.ndarray:
    """The first item of each one's chain, given the item before it, or itself."""
    while (previous[previous] != previous).any():
        previous = previous[previous]
    return previous


def crossed_far(first: np.ndarray, last: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Whether boxes came a long way between these corners."""
    return (shifts(first, last) >= FAR * size).any(axis=1)


def _swept(tracks: np.ndarray, frames: np.ndarray, corners: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each box around its track's boxes a moment before and after, so that it holds what just broke off."""
    order = np.argsort(tracks, kind="stable")
    steps = (np.diff(tracks[order]) == 0) & (np.diff(frames[order]) == 1) & (spans[order[:-1]] <= MOMENT)
    earlier, later = order[:-1][steps], order[1:][steps]
    swept = corners.copy()
    for rows, neighbours in ((earlier, later), (later, earlier)):
        swept[rows, :2] = np.minimum(swept[rows, :2], corners[neighbours, :2])
        swept[rows, 2:] = np.maximum(swept[rows, 2:], corners[neighbours, 2:])
    return swept


def merge_at_borders(
    tracks: np.ndarray, seen: np.ndarray, times: np.ndarray, corners: np.ndarray
) -> np.ndarray:
    """Gives a brief track to a longer one that it breaks from, or runs into, at the border of a segment.

    `seen` is for each item, and `times` and `corners` are for all the items' starts, then all their ends.
    """
    areas = geometry.areas(corners)
    brief = np.bincount(tracks, seen) < BRIEF
    owners = np.tile(tracks, 2)
    order = np.lexsort((-areas, brief[owners], times))
    owners = owners[order]
    wholes = owners[merge_blobs(times[order], corners[order], areas[order])]
    merged = brief[owners] & ~brief[wholes]
    parents = np.arange(len(brief))
    parents[owners[merged]] = wholes[merged]
    return parents[tracks]


@kernel
def _lies_in(corners: np.ndarray, row: int, outer: np.ndarray, outer_row: int) -> bool:
    x, y = (corners[row, 0] + corners[row, 2]) / 2, (corners[row, 1] + corners[row, 3]) / 2
    return outer[outer_row, 0] < x < outer[outer_row, 2] and outer[outer_row, 1] < y < outer[outer_row, 3]


@inline
def gap(corners: np.ndarray, one: int, other: int) -> float:
    """How far apart two boxes are, along the axis on which that is most."""
    across = max(corners[one, 0] - corners[other, 2], corners[other, 0] - corners[one, 2])
    down = max(corners[one, 1] - corners[other, 3], corners[other, 1] - corners[one, 3])
    return max(0.0, max(across, down))


@kernel
def closeness(corners: np.ndarray, one: int, other: int) -> float:
    """Positive if the boxes are near enough to be fragments of one object; 1 if they touch or overlap."""
    area = other_area = 1.0
    for axis in range(2):
        area *= corners[one, axis + 2] - corners[one, axis]
        other_area *= corners[other, axis + 2] - corners[other, axis]
    return 1 - gap(corners, one, other) / (NEAR * math.sqrt(max(area, other_area)))


@kernel
def _find_parents(
    tracks: np.ndarray,
    lasts: np.ndarray,
    brief: np.ndarray,
    whole: np.ndarray,
    frame_rows: np.ndarray,
    corners: np.ndarray,
    swept: np.ndarray,
    parents: np.ndarray,
) -> None:
    for track in range(len(tracks)):
        if tracks[track] != track or whole[track]:
            continue
        best = 0.0
        for ending in range(2 if brief[track] else 1):
            own = lasts[track] if ending else track
            for row in range(frame_rows[own, 0], frame_rows[own, 1]):
                parent = tracks[row]
                if parent >= track and not whole[parent]:
                    continue
                broke_off = _lies_in(corners, own, swept, row)
                nearness = math.inf if broke_off else closeness(corners, own, row)
                if nearness <= best:
                    continue
                together = brief[track] and (broke_off or not brief[parent])
                parting = min(lasts[track], lasts[parent])
                survivor = parent if parting == lasts[track] else track
                for other in range(frame_rows[parting, 0], frame_rows[parting, 1]):
                    if tracks[other] == survivor:
                        together |= closeness(corners, parting, other) > 0 or _lies_in(
                            corners, parting, swept, other
                        )
                if together:
                    best, parents[track] = nearness, parent
