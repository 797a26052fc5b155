"""Boxes, lines and regions.

Tables hold boxes as (x, y, width, height); corners are (left, top, right, bottom).
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from bgs.errors import UsageError
from bgs.text import plain

MAX_CORNERS = 1000
MAX_COORDINATE = 1_000_000
_BRACKETED = r"[(\[]([^][()]*)[)\]]"

SLACK = 0.25  # of a box's shorter side
LEAST_SLACK = 3  # pixels
# Feet lie just within their box, so never exactly on a line between whole pixels, or on the picture's edge.
_NUDGE = (3.141e-4, -2.718e-3)

Polygon = Sequence[Sequence[float]]
Line = Polygon  # of two points
Points = tuple[tuple[float, float], ...]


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


def areas(corners: np.ndarray) -> np.ndarray:
    """The pixels in each box."""
    return (corners[..., 2] - corners[..., 0]) * (corners[..., 3] - corners[..., 1])


def shared_area(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The pixels that each box has in common with its other."""
    return _shared_sides(corners, others).clip(0).prod(axis=-1)


def overlaps(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each box and its other."""
    shared = shared_area(corners, others)
    return shared / np.maximum(areas(corners) + areas(others) - shared, 1e-9)


def shifts(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """How far each box moved across and down. Both opposite sides must, or it only grew."""
    moved = abs(last - first)
    return np.minimum(moved[:, :2], moved[:, 2:])


def alike(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box and its other have half of their union in common."""
    return 3 * shared_area(corners, others) >= areas(corners) + areas(others)


def touching(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box and its other come within the `slack` of either."""
    return _shared_sides(corners, others).min(axis=1) >= -np.maximum(slack(corners), slack(others))


def _shared_sides(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.minimum(corners[..., 2:], others[..., 2:]) - np.maximum(corners[..., :2], others[..., :2])


def is_name(text: str) -> bool:
    """Whether text is the name of a line or region, such as "gate 2", rather than its points."""
    return "," not in text and any(map(str.isalpha, text))


def name_key(name: str) -> str:
    """The one spelling under which a line or region is stored and looked up."""
    return plain(name).casefold()


def parse_region(region: str | Polygon) -> Points:
    """A user's polygon as pairs of floats, refused unless it encloses something.

    Text is "x,y x,y x,y", or has brackets, as in "[(x, y), (x, y), (x, y)]".
    """
    points = _points(region, "region", range(3, MAX_CORNERS + 1))
    if np.linalg.matrix_rank(np.subtract(points, points[0])) < 2:
        raise UsageError("region: its points lie on one line, so it encloses nothing")
    return points


def parse_line(line: str | Line) -> Points:
    """A user's line, written like a region, as two pairs of floats."""
    points = _points(line, "line", range(2, 3))
    if points[0] == points[1]:
        raise UsageError("line: its two points are the same")
    return points


def _points(shape: str | Polygon, kind: str, counts: range) -> Points:
    example = " ".join(["x,y"] * counts[0])
    if isinstance(shape, str):
        text = plain(shape).replace("\u2212", "-")
        if len(bracketed := re.findall(_BRACKETED, text)) > 1:
            words = [re.sub(r" ?[,;] ?| ", ",", point.strip()) for point in bracketed]
            words += re.sub(rf"{_BRACKETED}|[][(),;]", " ", text).split()
        else:
            words = re.sub(r" ?, ?", ",", text.strip("[]()")).replace(";", " ").split()
        shape = []
        for word in words:
            try:
                x, y = map(float, word.split(","))
            except ValueError:
                raise UsageError(f'{kind}: {word[:40]!r} is not a point; write "{example}"') from None
            shape.append((x, y))
    try:
        points = tuple((float(x), float(y)) for x, y in shape)
    except (TypeError, ValueError):
        raise UsageError(f"{kind}: each point must be two numbers, x and y") from None
    if len(points) not in counts:
        needed = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
        raise UsageError(f'{kind}: needs {needed} points, as in "{example}", not {len(points)}')
    if not (np.abs(points) <= MAX_COORDINATE).all():
        raise UsageError(f"{kind}: coordinates must be between -{MAX_COORDINATE} and {MAX_COORDINATE}")
    return points


def feet(corners: np.ndarray) -> np.ndarray:
    """The middle of each box's lower edge, which is where an object stands."""
    return np.array([(corners[:, 0] + corners[:, 2]) / 2 + _NUDGE[0], corners[:, 3] + _NUDGE[1]]).T


def slack(corners: np.ndarray) -> np.ndarray:
    """How many pixels each box may move without its object going anywhere."""
    shorter = np.minimum(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    return np.maximum(SLACK * shorter, LEAST_SLACK)


def outline(polygon: Polygon) -> np.ndarray:
    """A polygon's edges, each as two points."""
    return np.stack([polygon, np.roll(polygon, -1, axis=0)], axis=1)


def intersections(points: np.ndarray, steps: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the edges are met on the way through the points, and whether from their left to their right.

    Only the `steps` from a point to the next that are True count. Place 1.5 is halfway from point 1 to 2.
    """
    (x, y), places, forward = points.T, [], []
    for (x0, y0), (x1, y1) in edges:
        side = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)  # rows run downwards, so the right is positive
        right = side > 0
        rows = np.flatnonzero((right[:-1] != right[1:]) & steps)
        x_from, y_from, dx, dy = x[rows], y[rows], x[rows + 1] - x[rows], y[rows + 1] - y[rows]
        rows = rows[(dx * (y0 - y_from) > dy * (x0 - x_from)) != (dx * (y1 - y_from) > dy * (x1 - x_from))]
        places.append(rows + side[rows] / (side[rows] - side[rows + 1]))
        forward.append(right[rows + 1])
    order = np.argsort(np.concatenate(places))
    return np.concatenate(places)[order], np.concatenate(forward)[order]


def contains(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which points lie within an outline (even-odd rule)."""
    (x, y), inside = points.T, np.zeros(len(points), bool)
    for (x0, y0), (x1, y1) in edges:
        inside ^= ((y0 > y) != (y1 > y)) & (((x1 - x0) * (y - y0) > (y1 - y0) * (x - x0)) == (y1 > y0))
    return inside


def distances(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """From each point to the nearest of the edges."""
    nearest = np.full(len(points), np.inf)
    for start, stop in edges:
        edge, away = stop - start, points - start
        share = np.clip(away @ edge / (edge @ edge or 1), 0, 1)
        nearest = np.minimum(nearest, np.hypot(*(away - share[:, None] * edge).T))
    return nearest


def region_mask(
    polygons: Iterable[Polygon], source_shape: tuple[int, int], shape: tuple[int, int]
) -> np.ndarray:
    """The pixels, in a picture scaled to `shape`, whose centres lie in any of the polygons (even-odd rule).

    Pixel (0, 0) reaches from 0,0 to 1,1. A polygon that holds no centre gets the pixel under its middle.
    """
    height, width = shape
    mask = np.zeros(shape, bool)
    for polygon in polygons:
        points = np.array(parse_region(polygon)) * (width, height) / source_shape[::-1]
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


def shape_mask(points: Polygon, source_shape: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """The `region_mask` of a region, or of the pixels along a line."""
    if len(points) == 2:
        start, stop = np.array(points)
        aside = (stop - start)[::-1] * (1, -1) / np.hypot(*(stop - start)) * source_shape[0] / shape[0]
        points = [start - aside, stop - aside, stop + aside, start + aside]
    return region_mask([np.clip(points, -MAX_COORDINATE, MAX_COORDINATE).tolist()], source_shape, shape)
