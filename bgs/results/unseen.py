"""Telling the user what a result says nothing about, so that it is not taken for quiet."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from bgs.analysis.activity import spells_of
from bgs.analysis.bins import time_within
from bgs.analysis.coverage import BLIND, PENDING, SKIMMED, UNREADABLE
from bgs.analysis.events import SHAPES, EventQuery
from bgs.analysis.geometry import corners, region_mask, rescaled, shape_mask
from bgs.analysis.schemas import column
from bgs.numerics.causes import CLOCK, LIGHTING, RESTLESS, SCREEN, SHAKE
from bgs.results.camera import CameraResults, Matches
from bgs.results.stored import ALL_TIME
from bgs.store.segment import Segment
from bgs.text import total_duration
from bgs.time import SECOND, Period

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
    query = camera.placed(query)
    shapes = {kind: shape for kind in SHAPES if (shape := getattr(query, kind)) is not None}
    segments = (s for day in camera.days(period) for s in camera.segments_of(day))
    if viewpoint := camera.drawn_on(query, period):
        drawn, when = " and the ".join(shapes), camera.moment(viewpoint.time)
        yield f"the camera moves: the frame at {when} places the {drawn} in the scene (see --view)"
        for kind, shape in shapes.items():
            missed = viewpoint.missed(shape, period)
            for cause in dict.fromkeys(row.cause for row in missed):
                lengths = [(row.stop - row.start) / SECOND for row in missed if row.cause == cause]
                yield f"not searched for {total_duration(lengths)}: the {kind} {cause}"
    if shapes and (segment := next(segments, None)):
        for kind, shape in shapes.items():
            mask = shape_mask(shape, segment.source_shape, segment.shape)
            yield from _hidden(camera, period, segment, f"the {kind}", mask)


def _hidden(
    camera: CameraResults, period: Period, segment: Segment, name: str, region: np.ndarray
) -> Iterator[str]:
    if not region.any():  # as one drawn on another camera's picture may
        height, width = segment.source_shape
        yield f"{name} lies outside the picture, which is {width}x{height}"
        return

    def part(hidden: np.ndarray) -> str | None:
        share = hidden[region].mean()
        return None if share < LEAST_SHARE else name if share > 0.995 else f"{share:.0%} of {name}"

    ignored = region_mask(camera.record["settings"].get("ignore") or (), segment.source_shape, segment.shape)
    if subject := part(ignored):
        yield f"{subject} lies under an `ignore` polygon, where nothing is searched"
    spells = camera.suppressed(period)
    sizes = np.array(segment.source_shape[::-1]), np.array(segment.shape[::-1])
    for cause, place in OBSTRUCTIONS.items():
        own = spells_of(spells, cause)
        hidden = np.zeros_like(region)
        for left, top, right, bottom in np.unique(rescaled(corners(column(own, "box")), *sizes), axis=0):
            hidden[top:bottom, left:right] = True
        if subject := part(hidden):
            yield f"{subject} lies {place}, where objects may be missed (see `bgs events --suppressed`)"
