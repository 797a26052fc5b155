"""Boxes and paths of a moving camera, carried over to one of its views."""

from __future__ import annotations

import numpy as np

from bgs.analysis.geometry import Polygon, shape_mask
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import offsets
from bgs.numerics.frames import spread
from bgs.numerics.homography import Shape, project
from bgs.time import SECOND

STEP = SECOND // 5
FAR = 1e6  # pixels: where what cannot be carried over is put
POINTS = 64


def sampled(paths: Paths) -> Paths:
    """With a vertex every STEP or sooner, since what is straight on the screen is not so in the scene."""
    spans = np.diff(paths.times, append=0) * (np.diff(paths.events, append=-1) == 0)
    counts = np.maximum(1, -(-spans // STEP))
    bounds, owners = offsets(counts), np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(bounds[-1]) - bounds[owners]) / counts[owners]
    steps = np.roll(paths.corners, -1, axis=0) - paths.corners
    times = paths.times[owners] + (shares * spans[owners]).astype(np.int64)
    return Paths(
        bounds[paths.bounds],
        paths.events[owners],
        times,
        paths.corners[owners] + shares[:, None] * steps[owners],
    )


def moved(corners: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """The corners around each box under its homography; NaN if it has none, or lands behind the camera."""
    points = corners[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)
    ahead = ((points @ maps[:, 2, :2, None])[..., 0] + maps[:, 2, 2:] > 0).all(axis=1)
    points = project(maps, points).clip(-FAR, FAR)
    return np.where(ahead[:, None], np.hstack([points.min(axis=1), points.max(axis=1)]), np.nan)


def moved_paths(paths: Paths, maps: np.ndarray) -> Paths:
    """The paths under a homography for each vertex. One with no vertex left stays far from everything."""
    corners = moved(paths.corners, maps)
    kept = np.isfinite(corners[:, 0])
    lost = paths.bounds[:-1][np.diff(offsets(kept)[paths.bounds]) == 0]
    corners[lost], kept[lost] = -FAR + np.array([0, 0, 1, 1]), True
    return Paths(offsets(kept)[paths.bounds], paths.events[kept], paths.times[kept], corners[kept])


def touching(paths: Paths, region: Polygon, shape: Shape) -> np.ndarray:
    """The events whose boxes overlap a region of a picture of this shape, at vertices or between them."""
    paths = sampled(paths)
    sums = np.pad(shape_mask(region, shape, shape).cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    following = np.minimum(np.arange(len(paths.events)) + 1, paths.bounds[paths.events + 1] - 1)
    hits = np.zeros(len(following), bool)
    for share in (0, 1 / 3, 2 / 3):
        left, top, right, bottom = _whole(
            paths.corners + share * (paths.corners[following] - paths.corners), shape
        )
        hits |= sums[bottom, right] + sums[top, left] > sums[top, right] + sums[bottom, left]
    return np.unique(paths.events[hits])


def coverage(corners: np.ndarray, weights: np.ndarray, shape: Shape) -> np.ndarray:
    """The sum of the weights of the boxes over each pixel. A box of NaN counts for nothing."""
    known = np.isfinite(corners[:, 0])
    left, top, right, bottom = _whole(corners[known], shape)
    steps = np.zeros((shape[0] + 1, shape[1] + 1))
    for rows, columns, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(steps, (rows, columns), sign * weights[known])
    return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1].round(6).clip(0)


def points_of(polygon: Polygon, shape: Shape) -> np.ndarray:
    """Some points spread over the part of a region or a line that lies in a picture."""
    rows, columns = np.nonzero(shape_mask(polygon, shape, shape))
    return np.stack([columns, rows], axis=1)[spread(len(rows), POINTS)] + 0.5


def _whole(corners: np.ndarray, shape: Shape) -> np.ndarray:
    """The left, top, right and bottom of the pixels that each box touches."""
    outer = np.hstack([np.floor(corners[:, :2]), np.ceil(corners[:, 2:])])
    return outer.clip(0, np.tile(shape[::-1], 2)).astype(int).T
