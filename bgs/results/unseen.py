"""Telling the user what a result says nothing about, so that it is not taken for quiet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from bgs.analysis.coverage import PENDING, UNREADABLE
from bgs.analysis.events import EventQuery
from bgs.analysis.geometry import region_mask
from bgs.results.camera import ALL_TIME, CameraResults
from bgs.text import total_duration
from bgs.time import SECOND, Period


def unseen(camera: CameraResults, period: Period = ALL_TIME) -> list[str]:
    """One line for the camera's pending time and one for its unreadable time, if it has any."""
    coverage, lines = camera.coverage(period), []
    for state in (PENDING, UNREADABLE):
        if found := [stretch for stretch in coverage if stretch.state == state]:
            extent = total_duration([(stretch.stop - stretch.start) / SECOND for stretch in found])
            cause = f"{found[0].file}: {found[0].cause}; " if found[0].cause else ""
            lines.append(f"{camera.name}: {extent} is {state} and left out ({cause}see `bgs status`)")
    return lines


def out_of_view(cameras: Mapping[CameraResults, Period], query: EventQuery) -> Iterator[str]:
    """A line for each camera whose picture the region misses, as one drawn on another's may."""
    if query.region is None:
        return
    for camera, period in cameras.items():
        segment = next((s for day in camera.days(period) for s in camera.segments_of(day)), None)
        if segment and not region_mask([query.region], segment.source_shape, segment.shape).any():
            height, width = segment.source_shape
            yield f"{camera.name}: the region lies outside the picture, which is {width}x{height}"
