"""Which frames of an event the detector is shown, and which part of each."""

from __future__ import annotations

import numpy as np

from bgs.analysis.geometry import areas

VIEWS = 3
CONTEXT = 2.5  # a crop's side, over the object's longer side
CROP_PIXELS = 320
SMALLEST_CROP = 64
CROWD_PIXELS = 352  # of a crowd's crop, the least side
MOST_PIXELS = 640 * 480

Crop = tuple[np.ndarray, tuple[int, int]]  # corners in a picture, and the width and height to show it at


def best_views(corners: np.ndarray, area: np.ndarray, hidden: np.ndarray, size: np.ndarray) -> list[int]:
    """Up to VIEWS rows of an event's boxes, best first: large, whole, clear of others, and apart in time.

    `area` is its foreground in each, `hidden` the share of the box that other events' boxes cover, and `size`
    the picture's width and height.
    """
    at_edge = ((corners[:, :2] <= 1) | (corners[:, 2:] >= size - 1)).any(axis=1)
    usual = np.quantile(area, 0.8)  # a larger blob may well be two objects
    worth = np.sqrt(np.minimum(area, usual) / np.maximum(area, usual)) * np.where(at_edge, 0.5, 1)
    worth *= 1 - 0.8 * hidden
    rows, chosen = np.arange(len(area)), []
    for _ in range(min(VIEWS, len(rows))):
        chosen.append(int(np.argmax(worth)))
        worth *= np.minimum(1, 4 * np.abs(rows - chosen[-1]) / len(rows))
    return chosen


def crop_around(box: np.ndarray, size: np.ndarray, pixel_aspect: float) -> Crop:
    """A square around a box, cut to a picture of this size."""
    stretch = np.array([pixel_aspect, 1])
    side = max(SMALLEST_CROP, CONTEXT * ((box[2:] - box[:2]) * stretch).max())
    corners, shown = _cut(box, np.array([side, side]), size, stretch)
    return _scaled(corners, shown * CROP_PIXELS / shown.max())


def crop_of_crowd(boxes: np.ndarray, size: np.ndarray, pixel_aspect: float) -> Crop:
    """A crop around several boxes, in which each is about as large as it would be in its own."""
    stretch, around = (
        np.array([pixel_aspect, 1]),
        np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)),
    )
    side = max(SMALLEST_CROP, CONTEXT * np.quantile(boxes[:, 3] - boxes[:, 1], 0.75))
    extent = np.maximum(side, (around[2:] - around[:2]) * stretch + side * (1 - 1 / CONTEXT))
    corners, shown = _cut(around, extent, size, stretch)
    zoom = max(CROWD_PIXELS / side, CROWD_PIXELS / shown.min())
    if areas(corners) > size.prod() / 2:  # so near a crowd hides others, who are smaller
        corners, shown, zoom = np.append([0, 0], size), size * stretch, np.inf
    return _scaled(corners, shown * min(zoom, np.sqrt(MOST_PIXELS / shown.prod())))


def _cut(
    box: np.ndarray, extent: np.ndarray, size: np.ndarray, stretch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of an extent around a box, within the picture, and its size in square pixels."""
    extent = np.minimum(np.rint(extent / stretch), size).astype(int)
    corner = np.clip((box[:2] + box[2:] - extent) // 2, 0, size - extent).astype(int)
    return np.append(corner, corner + extent), extent * stretch


def _scaled(corners: np.ndarray, shown: np.ndarray) -> Crop:
    width, height = np.maximum(32, np.rint(shown)).astype(int).tolist()
    return corners, (width, height)
