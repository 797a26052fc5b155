"""The task that turns a group's sightings into the stored tables of its members."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import linear_sum_assignment

from bgs.analysis import footprints
from bgs.analysis.events import event_boxes
from bgs.analysis.geometry import areas, boxes_from, overlaps, rescaled, shared_area
from bgs.analysis.linking import BRIEF
from bgs.analysis.outlines import THING
from bgs.analysis.paths import PATHS, simplified
from bgs.analysis.schemas import BOXES, TRACKS, column, column_bytes, concatenate, table
from bgs.analysis.tracks import PIECES_AN_INSTANT, STRIDE
from bgs.classification.crowds import Sighting
from bgs.classification.labelling import CameraAddress, boxes_of
from bgs.classification.members import MOVING, Member, Track, event_tracks, members_of
from bgs.classification.verdict import Verdict
from bgs.store.splits import GROUPS, Group
from bgs.time import SECOND, Period

COVERED = 0.3  # of an event's box, in most of its frames, by members, for them to replace it
MARGIN = 0.15  # of its width and height, by which a member's foreground may reach beyond its box
FIRST_PIECE = 300  # of those that start together; a segment's own tracks count from 0


def split_group(
    address: CameraAddress, events: pa.Table, labels: Sequence[Verdict], *looks: list[Sighting] | None
) -> tuple[Group, list[Verdict]] | None:
    """The group of these rows of a day's `events`, and its members' labels. None if footage was missing."""
    if any(found is None for found in looks):
        return None
    sightings = [sighting for found in looks for sighting in found or ()]
    period = Period(int(column(events, "start").min()), int(column(events, "end").max()))
    segments, size = address.open().segments(period), column(events, "source_size")[0]
    frames = np.concatenate([segment.times() for segment in segments])
    ends = np.minimum(np.append(frames[1:], period.stop), period.stop)
    frames, ends = (times[(frames >= period.start) & (frames < period.stop)] for times in (frames, ends))
    tracks = event_tracks(event_boxes(events, map(boxes_of, segments)), len(events))
    crowded = {s.event: tracks[s.event] for s in sightings if s.crowded and 0 <= s.event < len(events)}
    if len({segment.source_shape for segment in segments}) > 1:
        crowded = {}
    members = members_of(sightings, crowded, frames, size) if crowded else []

    likeness, replaced = np.zeros((len(events), len(members))), np.zeros(len(events), bool)
    remains = []
    for row, track in crowded.items():
        likeness[row], covered = _compared(track, members)
        replaced[row] = np.mean(covered >= COVERED) > 0.5
        remains += [(row, part) for part in _stretches(track, covered == 0) if replaced[row]]
    # No lasting part of an event may go missing, so it is a member by itself.
    members = members + [Member(part, MOVING, None) for _, part in remains] if replaced.any() else []
    likeness = np.hstack([likeness, np.arange(len(events))[:, None] == [row for row, _ in remains]])
    keys = {name: column(events, name) for name in ("identity", "start", "end")}
    number = _hashed(*keys.values())
    groups = table(GROUPS, keys | {"group": np.full(len(events), number), "replaced": replaced})
    boxes, rows, verdicts = concatenate(BOXES, ()), TRACKS.empty_table(), []
    if members:
        boxes, rows = _tables(members, frames, ends, [segment.start for segment in segments], size, number)
        rows = _inherited(rows, members, events.filter(replaced), likeness[replaced], number)
        verdicts = [m.verdict or labels[row] for m, row in zip(members, likeness.argmax(axis=0), strict=True)]
    paths = simplified(boxes, size) if members else PATHS.empty_table()
    rows, paths = (own.append_column("group", pa.repeat(number, len(own))) for own in (rows, paths))
    return Group(groups, rows, paths, boxes), verdicts


def _hashed(*values: Any) -> int:
    data = b"".join(np.asarray(value, np.int64).tobytes() for value in values)
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())


def _compared(event: Track, members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """How much each member has in common with an event, and the share of its boxes that they cover."""
    likeness, covered = np.zeros(len(members)), np.zeros(len(event.times))
    for number, member in enumerate(members):
        _, ours, theirs = np.intersect1d(event.times, member.track.times, True, True)
        likeness[number] = overlaps(event.corners[ours], member.track.corners[theirs]).sum()
        covered[ours] += shared_area(event.corners[ours], member.track.corners[theirs])
    return likeness, covered / areas(event.corners)


def _stretches(event: Track, chosen: np.ndarray) -> list[Track]:
    """The runs of an event's chosen frames that last."""
    runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    parts = (Track(event.times[first:stop], event.corners[first:stop]) for first, stop in runs)
    return [part for part in parts if np.ptp(part.times) >= BRIEF]


def _tables(
    members: Sequence[Member],
    frames: np.ndarray,
    ends: np.ndarray,
    cuts: Sequence[int],
    size: np.ndarray,
    group: int,
) -> tuple[pa.Table, list[dict[str, Any]]]:
    """The members' `BOXES`, and what those say of their `TRACKS`. A member has a piece in each segment."""
    parts, rows, taken = [], [], Counter[int]()
    for member in members:
        times, places = member.track
        lows = np.rint(places[:, :2]).clip(0, size - 1).astype(int)
        boxes = boxes_from(np.hstack([lows, np.rint(places[:, 2:]).clip(lows + 1, size).astype(int)]))
        area = member.foreground * boxes[:, 2:].prod(axis=1) / size.prod()
        _, firsts, owners = np.unique(np.searchsorted(cuts, times, "right"), True, True)
        pieces = []
        for start in times[firsts].tolist():
            pieces.append(start * PIECES_AN_INSTANT + FIRST_PIECE + group % 400 + taken[start])
            taken[start] += 1
        columns = {"time": times, "piece": np.array(pieces)[owners], "box": boxes, "area": area}
        parts.append(table(BOXES, columns | {"outline": np.full(len(times), THING)}))
        moments = [times[0], times[0] + STRIDE, times[-1] - STRIDE, times[-1]]
        centres = member.track.at(moments).reshape(4, 2, 2).mean(axis=1) / size
        velocities = (centres[1::2] - centres[::2]) * SECOND / np.clip(times[-1] - times[0], 1, STRIDE)
        peak, stops = int(np.argmax(area)), ends[frames.searchsorted(times)]
        rows.append(
            {"start": times[0], "end": stops[-1], "seen": (stops - times).sum(), "frames": len(times)}
            | {"peak_area": area[peak], "peak_time": times[peak], "peak_box": boxes[peak], "pieces": pieces}
            | {"first_box": boxes[0], "last_time": times[-1], "last_box": boxes[-1]}
            | {"first_velocity": velocities[0], "velocity": velocities[1]}
        )
    return concatenate(BOXES, parts).sort_by("time"), rows


def _inherited(
    rows: list[dict[str, Any]], members: Sequence[Member], events: pa.Table, likeness: np.ndarray, group: int
) -> pa.Table:
    """The members' `TRACKS`, with the identities and the foreground of the events that they replace."""
    old = events.to_pylist()
    size, mask_size = column(events, "source_size")[0], column(events, "mask_size")[0]
    bounds, data, extents = _footprints(members, events, likeness, size, mask_size)
    own = [
        {"identity": _hashed(group, number), "footprint": data[bounds[number] : bounds[number + 1]].tobytes()}
        | {"box": box}
        for number, box in enumerate(boxes_from(rescaled(extents, mask_size, size)))
    ]
    for event, heir in zip(*linear_sum_assignment(likeness, maximize=True), strict=True):
        if likeness[event, heir]:
            own[heir]["identity"] = old[event]["identity"]
    nearest = [old[event] for event in likeness.argmax(axis=0)]
    return pa.Table.from_pylist([a | b | c for a, b, c in zip(nearest, rows, own, strict=True)], TRACKS)


def _footprints(
    members: Sequence[Member], events: pa.Table, likeness: np.ndarray, size: np.ndarray, mask_size: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The members' coded footprints, and the corners around each and its boxes, in the mask's pixels.

    A member has the part of each event's footprint that it passed over. What is left goes to the member that
    is most like the event, so a region still finds every pixel.
    """
    shape, runs = (int(mask_size[1]), int(mask_size[0])), []
    places = [member.track.corners * np.tile(mask_size / size, 2) for member in members]
    extents = np.array([np.append(p[:, :2].min(axis=0), np.ceil(p[:, 2:].max(axis=0))) for p in places], int)

    def swept(number: int) -> np.ndarray:
        sides = places[number][:, 2:] - places[number][:, :2]
        picture, grown = (
            np.zeros(shape, bool),
            places[number] + np.hstack([-MARGIN * sides, MARGIN * sides + 1]),
        )
        for left, top, right, bottom in np.unique(grown.clip(0).astype(int), axis=0):
            picture[top:bottom, left:right] = True
        return picture

    def give(number: int, picture: np.ndarray) -> None:
        edges = np.flatnonzero(np.diff(picture.ravel(), prepend=False, append=False))
        runs.append(edges.reshape(-1, 2).T + (number << footprints.SHIFT))

    owners, starts, stops = footprints.decode(*column_bytes(events, "footprint"))
    given = np.zeros(len(members), bool)
    for event, alike in enumerate(likeness):
        whole = footprints.paint(starts[owners == event], stops[owners == event], shape)
        left_over = whole.copy()
        for number in np.flatnonzero(alike).tolist():
            passed = swept(number)
            give(number, whole & passed)
            given[number] |= bool(runs[-1].size)
            left_over &= ~passed
        give(int(alike.argmax()), left_over)
    for number in np.flatnonzero(~given).tolist():
        give(number, swept(number))
    starts, stops = np.concatenate(runs, axis=1)
    footprints.extend(extents, starts, stops, shape[1])
    return *footprints.encode(starts, stops), extents
