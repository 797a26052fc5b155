"""Boxes and regions. Tables hold boxes as (x, y, width, height); corners are (left, top, right, bottom)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from bgs.errors import UsageError
from bgs.text import plain

MAX_CORNERS = 1000
MAX_COORDINATE = 1_000_000
_BRACKETED = r"[(\[]([^][()]*)[)\]]"

Polygon = Sequence[Sequence[float]]


def corners(boxes: np.ndarray) -> np.ndarray:
    """The corners of boxes."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def boxes_from(corners: np.ndarray) -> np.ndarray:
    """The boxes that have these corners."""
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def rescaled(corners: np.ndarray, size: np.ndarray, new_size: np.ndarray) -> np.ndarray:
    """The whole pixels that cover the same part of a picture of another (width, height)."""
    wide = corners.astype(np.int64)
    return np.hstack([wide[:, :2] * new_size // size, -(-wide[:, 2:] * new_size // size)])


def enclosing(corners: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The corners around each group of consecutive rows."""
    return np.hstack(
        [np.minimum.reduceat(corners[:, :2], firsts), np.maximum.reduceat(corners[:, 2:], firsts)]
    )


def parse_region(text: str) -> tuple[tuple[float, float], ...]:
    """The polygon written as "x,y x,y x,y", or with brackets, as in "[(x, y), (x, y), (x, y)]"."""
    text = plain(text)
    if len(bracketed := re.findall(_BRACKETED, text)) > 1:
        points = [re.sub(r" ?[,;] ?| ", ",", point.strip()) for point in bracketed]
        points += re.sub(rf"{_BRACKETED}|[][(),;]", " ", text).split()
    else:
        points = re.sub(r" ?, ?", ",", text.strip("[]()")).replace(";", " ").split()
    corners = []
    for point in points:
        try:
            x, y = map(float, point.split(","))
        except ValueError:
            raise UsageError(f'region: {point[:40]!r} is not a point; write "x,y x,y x,y"') from None
        corners.append((x, y))
    return checked_polygon(corners)


def checked_polygon(polygon: Polygon) -> tuple[tuple[float, float], ...]:
    """A user's polygon as pairs of floats, refused unless it encloses something."""
    if not 3 <= len(polygon) <= MAX_CORNERS:
        raise UsageError(f'region: needs 3 to {MAX_CORNERS} points, as in "x,y x,y x,y", not {len(polygon)}')
    try:
        points = np.array([(float(x), float(y)) for x, y in polygon])
    except (TypeError, ValueError):
        raise UsageError("region: each point must be two numbers, x and y") from None
    if not (abs(points) <= MAX_COORDINATE).all():
        raise UsageError(f"region: coordinates must be between -{MAX_COORDINATE} and {MAX_COORDINATE}")
    if np.linalg.matrix_rank(points - points[0]) < 2:
        raise UsageError("region: its points lie on one line, so it encloses nothing")
    return tuple((x, y) for x, y in points.tolist())


def region_mask(
    polygons: Iterable[Polygon], source_shape: tuple[int, int], shape: tuple[int, int]
) -> np.ndarray:
    """The pixels, in a picture scaled to `shape`, whose centres lie in any of the polygons (even-odd rule).

    Pixel (0, 0) reaches from 0,0 to 1,1. A polygon that holds no centre gets the pixel under its middle.
    """
    height, width = shape
    mask = np.zeros(shape, bool)
    for polygon in polygons:
        points = np.array(checked_polygon(polygon)) * (width, height) / source_shape[::-1]
        crossings = np.zeros((height, width + 1), bool)
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
            rows = np.arange(*np.clip(np.ceil(np.sort([y0, y1]) - 0.5), 0, height).astype(int))
            x = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
            crossings[rows, np.clip(np.ceil(x - 0.5), 0, width).astype(int)] ^= True
        inside = np.logical_xor.accumulate(crossings, axis=1)[:, :width]
        x, y = points.mean(axis=0)
        if not inside.any() and 0 <= x < width and 0 <= y < height:
            inside[int(y), int(x)] = True
        mask |= inside
    return mask
