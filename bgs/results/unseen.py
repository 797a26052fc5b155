"""Telling the user what a result says nothing about, so that it is not taken for quiet."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from bgs.analysis.activity import spells_of
from bgs.analysis.bins import time_within
from bgs.analysis.coverage import BLIND, PENDING, SKIMMED, UNREADABLE
from bgs.analysis.events import SHAPES, EventQuery
from bgs.analysis.geometry import Polygon, corners, region_mask, rescaled, shape_mask
from bgs.analysis.schemas import column
from bgs.numerics.causes import CLOCK, LIGHTING, RESTLESS, SCREEN, SHAKE
from bgs.results.camera import CameraResults, Matches
from bgs.results.changes import things_left
from bgs.results.stored import ALL_TIME
from bgs.store.segment import Segment
from bgs.text import total_duration
from bgs.time import HOUR, SECOND, Period

# The causes, among suppressed changes, for which a method may miss whatever passes through the box.
OBSTRUCTIONS = {
    CLOCK: "behind a burned-in clock",
    SCREEN: "on a screen",
    RESTLESS: "in a place too restless to judge",
}
LEAST_SHARE = 0.05  # of a region, to be worth a remark


def unseen(camera: CameraResults, period: Period = ALL_TIME) -> list[str]:
    """One line for the camera's pending time and one for its unreadable time, if it has any."""
    coverage, lines = camera.coverage(period), []
    for state in (PENDING, UNREADABLE):
        if found := [stretch for stretch in coverage if stretch.state == state]:
            extent = total_duration([(stretch.stop - stretch.start) / SECOND for stretch in found])
            cause = f"{found[0].file}: {found[0].cause}; " if found[0].cause else ""
            lines.append(f"{camera.name}: {extent} is {state} and left out ({cause}see `bgs status`)")
    return lines


def blind_time(camera: CameraResults, period: Period = ALL_TIME) -> list[str]:
    """One line for each cause for which the camera was blind."""
    lengths = defaultdict(list)
    for stretch in camera.coverage(period):
        if stretch.state == BLIND:
            lengths[stretch.cause].append((stretch.stop - stretch.start) / SECOND)
    return [
        f"{camera.name}: {total_duration(seconds)} is blind and left out ({cause}; see `bgs status`)"
        for cause, seconds in lengths.items()
    ]


def skimmed_time(camera: CameraResults, period: Period = ALL_TIME) -> list[str]:
    """One line for the camera's skimmed time, if it has any."""
    days = (camera.record["days"][day] for day in camera.days(period))
    if all(about["complete"] and not about.get("skimmed") for about in days):
        return []
    rows = [row for row in camera.coverage(period) if row.state == SKIMMED]
    extent = total_duration([(row.stop - row.start) / SECOND for row in rows])
    worst = max((row.cause or "" for row in rows), default=None)
    return [f"{camera.name}: {extent} is skimmed, where {worst}; a run without --quick fills it in"] * bool(
        rows
    )


def out_of_view(cameras: Mapping[CameraResults, Period], query: EventQuery) -> Iterator[str]:
    """The `hidden_region` remarks of each camera, with its name, and one if they all get the same points."""
    if (count := len({camera.camera for camera in cameras})) > 1:
        for kind in (kind for kind in SHAPES if getattr(query, kind) is not None):
            yield (
                f"the same {kind} is used for {count} cameras, though each has a view of its own:"
                f" choose a --camera, or name a {kind} for each in a job file"
            )
    for camera, period in cameras.items():
        yield from (f"{camera.name}: {remark}" for remark in hidden_region(camera, period, query))


def ended_early(lasts: Mapping[CameraResults, int]) -> Iterator[str]:
    """Given when each camera's coverage ends, a remark on those that end long before another's."""
    dated = {camera: last for camera, last in lasts.items() if camera.dated}
    latest = max(dated.values(), default=0)
    if early := [
        f"{own.camera} after {own.moment(last)}" for own, last in dated.items() if latest - last > HOUR
    ]:
        yield f"not searched: other cameras go on, but there is no footage of {', '.join(early)}"


def cause_counts(cameras: Mapping[CameraResults, Period], query: EventQuery) -> Counter[str]:
    """How many of the suppressed spells in these periods, and the query's daily hours, have each cause."""
    counts = Counter[str]()
    for own, period in cameras.items():
        if len(spells := own.suppressed(period)):
            start, end = column(spells, "start"), column(spells, "end")
            asked = time_within(own.asked(query, Period(start.min(), end.max())), start, end)
            counts.update(spells["cause"].filter(asked > 0).to_pylist())
    return counts


def set_aside(cameras: Mapping[CameraResults, Period], query: EventQuery) -> Iterator[str]:
    """A remark if something moved in these periods that was judged to be no object."""
    if listed := sorted(cause_counts(cameras, query).keys() - {*OBSTRUCTIONS, LIGHTING, SHAKE}):
        yield f"set aside in that period: {', '.join(listed)} (see `bgs events --suppressed`)"


def unlabelled(matches: Iterable[Matches]) -> Iterator[str]:
    """A remark if `--label` left out events that may well be what was asked for."""
    counts = [(found.unknown, found.unclassified) for found in matches]
    unknown, unclassified = (sum(own[kind] for own in counts) for kind in (0, 1))
    parts = [f"{unknown:,} unknown"] * bool(unknown) + [f"{unclassified:,} unclassified"] * bool(unclassified)
    if parts:
        advice = "; `bgs classify` labels events" if unclassified else "; --label unknown lists them"
        yield f"--label left out {' and '.join(parts)} event{'s' * (unknown + unclassified > 1)}{advice}"


def hidden_region(camera: CameraResults, period: Period, query: EventQuery) -> Iterator[str]:
    """A remark for each reason why little or nothing can be seen in the query's region, or on its line."""
    shapes = _shapes(camera, query)
    if viewpoint := camera.drawn_on(query, period):
        drawn, when = " and the ".join(shapes), camera.moment(viewpoint.time)
        yield f"the camera moves: the frame at {when} places the {drawn} in the scene (see --view)"
        for kind, shape in shapes.items():
            missed = viewpoint.missed(shape, period)
            for cause in dict.fromkeys(row.cause for row in missed):
                lengths = [(row.stop - row.start) / SECOND for row in missed if row.cause == cause]
                yield f"not searched for {total_duration(lengths)}: the {kind} {cause}"
    if shapes and (segment := next(camera.each_segment(period), None)):
        for kind, shape in shapes.items():
            mask = shape_mask(shape, segment.source_shape, segment.shape)
            yield from _hidden(camera, period, segment, f"the {kind}", mask)


def behind_things(camera: CameraResults, period: Period, query: EventQuery) -> Iterator[str]:
    """A remark if a fixed camera's region or line lies behind what came and stayed, as a lorry or a cover."""
    shapes = _shapes(camera, query)
    if not shapes or camera.scenes(period) or not (segment := next(camera.each_segment(period), None)):
        return
    for kind, shape in shapes.items():
        region = shape_mask(shape, segment.source_shape, segment.shape)
        near = np.concatenate([np.min(shape, axis=0) - 1, np.max(shape, axis=0) + 1])
        things = things_left(camera, period, near)
        things = [thing for thing in things if (_filled(segment, thing.corners[None]) & region).any()]
        places = np.array([thing.corners for thing in things]).reshape(-1, 4)
        if subject := _part(f"the {kind}", region, _filled(segment, places)):
            yield (
                f"{camera.name}: {subject} may be hidden by something that became background"
                f" at {camera.moment(things[0].time)} and was not seen to go (see `bgs changes`)"
            )


def _shapes(camera: CameraResults, query: EventQuery) -> dict[str, Polygon]:
    query = camera.placed(query)
    return {kind: shape for kind in SHAPES if (shape := getattr(query, kind)) is not None}


def _hidden(
    camera: CameraResults, period: Period, segment: Segment, name: str, region: np.ndarray
) -> Iterator[str]:
    if not region.any():  # as one drawn on another camera's picture may
        height, width = segment.source_shape
        yield f"{name} lies outside the picture, which is {width}x{height}"
        return
    ignored = region_mask(camera.record["settings"].get("ignore") or (), segment.source_shape, segment.shape)
    if subject := _part(name, region, ignored):
        yield f"{subject} lies under an `ignore` polygon, where nothing is searched"
    spells = camera.suppressed(period)
    for cause, place in OBSTRUCTIONS.items():
        hidden = _filled(segment, corners(column(spells_of(spells, cause), "box")))
        if subject := _part(name, region, hidden):
            yield f"{subject} lies {place}, where objects may be missed (see `bgs events --suppressed`)"


def _filled(segment: Segment, places: np.ndarray) -> np.ndarray:
    """A mask, in the segment's shape, of the boxes with these corners in source pixels."""
    sizes = np.array(segment.source_shape[::-1]), np.array(segment.shape[::-1])
    mask = np.zeros(segment.shape, bool)
    for left, top, right, bottom in np.unique(rescaled(places.clip(0), *sizes), axis=0):
        mask[top:bottom, left:right] = True
    return mask


def _part(name: str, region: np.ndarray, hidden: np.ndarray) -> str | None:
    """Words for the part of a region that is hidden, if it is worth a remark."""
    share = np.count_nonzero(hidden & region) / (np.count_nonzero(region) or 1)
    return None if share < LEAST_SHARE else name if share > 0.995 else f"{share:.0%} of {name}"
