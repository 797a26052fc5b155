"""The scene without what moved in it, and where things moved."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.analysis.activity import HEAT_SHAPE, day_activity, heat_map
from bgs.exports.request import Request
from bgs.numerics.labels import FOREGROUND
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.parallel import in_parallel
from bgs.results.stored import ALL_TIME, positions_in
from bgs.store.segment import Segment
from bgs.time import SECOND, Period


def heatmap(request: Request) -> int:
    """Write a heat map for each camera, and count them."""
    written = 0
    for camera, period in request.cameras.items():
        file = request.file(camera, ".png")
        scene = pictures.background(camera, period)
        if scene is None:
            request.omit(f"{camera.name}: no heat map, since nothing in this period was analysed")
            continue
        if scene.lost:
            request.omit(f"{camera.name}: the heat map has no background: {scene.lost}")
        picture = pictures.heat_over(scene.picture, heat(camera, period))
        request.dest.write(file, pictures.encoded(picture, ".png"))
        written += 1
    return written


def background(request: Request) -> int:
    """Write a picture of each camera's empty scene, and count them."""
    written = 0
    for camera, period in request.cameras.items():
        file = request.file(camera, ".png", ".jpg", ".jpeg")
        scene = pictures.background(camera, period, thorough=True)
        if scene is None or scene.lost:
            cause = scene.lost if scene else "nothing in this period was analysed"
            request.omit(f"{camera.name}: no background: {cause}")
            continue
        if scene.hidden >= 0.001:
            request.remark(f"{camera.name}: {scene.hidden:.1%} of the background was never seen clear")
        suffix = ".png" if file.name.lower().endswith(".png") else ".jpg"
        request.dest.write(file, pictures.encoded(scene.picture, suffix, quality=95))
        written += 1
    return written


def heat(camera: CameraResults, period: Period) -> np.ndarray:
    """`pictures.heat` for the period itself, not for the whole days that hold it."""
    if period == ALL_TIME or pictures.shown_from(camera, period):
        return pictures.heat(camera, period)
    parts = in_parallel(lambda segment: _segment_heat(segment, period), camera.each_segment(period))
    return sum(parts, np.zeros(HEAT_SHAPE, np.float32))


def _segment_heat(segment: Segment, period: Period) -> np.ndarray:
    if period.start <= segment.start and segment.stop <= period.stop:
        stored = "activity" in (segment.record() or {})["tables"]
        return heat_map([day_activity([segment.table("activity") if stored else None])[1]])
    times = segment.times()
    seconds = np.diff(times, append=segment.stop) / SECOND
    positions = positions_in(times, period)
    covered = np.zeros(segment.shape, np.float32)
    for position, mask in zip(positions, segment.masks(positions), strict=False):
        covered[mask == FOREGROUND] += seconds[position]
    return cv2.resize(covered, HEAT_SHAPE[::-1], interpolation=cv2.INTER_AREA)
