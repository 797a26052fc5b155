"""Which frames of an event the detector is shown, and which part of each."""

from __future__ import annotations

import numpy as np

VIEWS = 3
CONTEXT = 2.5  # a crop's side, over the object's longer side
CROP_PIXELS = 320
SMALLEST_CROP = 64


def areas(corners: np.ndarray) -> np.ndarray:
    """Of boxes, given as corners."""
    return (corners[..., 2:] - corners[..., :2]).clip(0).prod(axis=-1)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of the intersections of boxes, given as corners. The two broadcast."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return sides.clip(0).prod(axis=-1)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes, given as corners. The two broadcast."""
    shared = shared_areas(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-9)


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


def crop_around(box: np.ndarray, size: np.ndarray, pixel_aspect: float) -> tuple[np.ndarray, tuple[int, int]]:
    """The corners of a square around a box, cut to the picture, and the width and height to show it at."""
    stretch = np.array([pixel_aspect, 1])
    side = max(SMALLEST_CROP, CONTEXT * ((box[2:] - box[:2]) * stretch).max())
    extent = np.minimum(np.rint(side / stretch), size).astype(int)
    corner = np.clip((box[:2] + box[2:] - extent) // 2, 0, size - extent).astype(int)
    shown = extent * stretch
    width, height = np.maximum(32, np.rint(shown * CROP_PIXELS / shown.max())).astype(int).tolist()
    return np.append(corner, corner + extent), (width, height)
