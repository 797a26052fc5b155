"""Telling the user when a line or a region is drawn so that it misses what happened there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bgs.analysis.events import SHAPES, EventQuery
from bgs.analysis.geometry import MAX_COORDINATE
from bgs.results.camera import CameraResults
from bgs.results.dwelling import stays_during
from bgs.time import Period

RIM = 0.03  # of the picture, within which an object's feet are seldom seen


def misdrawn(camera: CameraResults, period: Period, query: EventQuery) -> Iterator[str]:
    """A remark for points that seem to be fractions, and one for a line along the picture's edge."""
    query = camera.placed(query)
    if fractions := [kind for kind in SHAPES if query.has(kind) and np.abs(getattr(query, kind)).max() <= 1]:
        yield f"{camera.name}: the {fractions[0]} lies within one pixel: give points in pixels, not fractions"
    elif query.line and (segment := next(camera.each_segment(period), None)):
        points = np.divide(query.line, segment.source_shape[::-1])
        if any((abs(points - side) < RIM).all(axis=0).any() for side in (0, 1)):
            yield f"{camera.name}: the line is at the picture's edge, where most crossings are missed"


def uncounted(camera: CameraResults, period: Period, query: EventQuery) -> Iterator[str]:
    """For a count of zero: a remark if events touch the line or the region all the same."""
    if not query.line and len(stays_during(camera, query, period)[1].times):
        yield f"{camera.name}: something was in the region already; a stay counts only where it begins"
        return
    if query.direction or query.min_dwell or (query.line and query.region):
        return
    kind, why = "region", "no feet enter it in the period"
    if query.line:
        points = np.array(query.line)
        aside = (points[1] - points[0])[::-1] * (1, -1)
        strip = np.vstack([points, points[::-1]]) + np.outer([2, 2, -2, -2], aside) / np.hypot(*aside)
        query = replace(query, line=None, region=strip.clip(-MAX_COORDINATE, MAX_COORDINATE).tolist())
        kind, why = "line", "no feet cross it in the period"
    if count := len(camera.events(replace(query, min_dwell=None), period)):
        events = f"{count:,} events touch" if count > 1 else "1 event touches"
        yield f"{camera.name}: nothing is counted, though {events} the {kind}: {why}"
