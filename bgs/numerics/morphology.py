"""Tidying masks."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.numerics import regions
from bgs.numerics.labels import FOREGROUND

LEAST_GAP = 48  # a narrower empty strip costs less to filter than to skip


def clean(
    mask: np.ndarray, *, median: int = 0, opening: int = 0, closing: int = 0, min_area: int = 0
) -> None:
    """Filter one frame's foreground in place, in the order of the arguments. Other shadows stay."""
    if max(median, opening, closing, min_area) <= 1:
        return
    # Further than this from any foreground, no filter has anything to read or write.
    reach = median // 2 + 2 * (opening // 2 + closing // 2) + 1
    for rows in _busy_runs(mask.max(axis=1), reach):
        for columns in _busy_runs(mask[rows].max(axis=0), reach):
            _clean_patch(mask[rows, columns], median, opening, closing, min_area)


def _busy_runs(profile: np.ndarray, reach: int) -> list[slice]:
    """Disjoint slices that cover the non-zero entries and `reach` more on each side."""
    busy = np.flatnonzero(profile)
    if not len(busy):
        return []
    gaps = np.flatnonzero(np.diff(busy) > 2 * reach + LEAST_GAP)
    firsts, lasts = [busy[0], *busy[gaps + 1]], [*busy[gaps], busy[-1]]
    return [slice(max(0, a - reach), b + reach + 1) for a, b in zip(firsts, lasts, strict=True)]


def _clean_patch(mask: np.ndarray, median: int, opening: int, closing: int, min_area: int) -> None:
    before = after = (mask == FOREGROUND).view(np.uint8)
    if median > 1:
        after = _majority(after, median | 1)
    for operation, side in ((cv2.MORPH_OPEN, opening), (cv2.MORPH_CLOSE, closing)):
        if side > 1:
            after = cv2.morphologyEx(after, operation, np.ones((side | 1, side | 1), np.uint8))
    if min_area > 1:
        after = _without_specks(after, min_area)
    np.copyto(mask, after, where=before != after)


def _majority(found: np.ndarray, side: int) -> np.ndarray:
    """The median of a 0/1 image. Counting is many times faster than OpenCV's median beyond 3x3."""
    counts = cv2.boxFilter(found, cv2.CV_16U, (side, side), normalize=False, borderType=cv2.BORDER_REPLICATE)
    return (counts > side * side // 2).view(np.uint8)


def _without_specks(found: np.ndarray, min_area: int) -> np.ndarray:
    kept, shapes = found.copy(), regions.foreground(found)
    regions.fill(shapes, shapes.table[:, regions.AREA] < min_area, kept, 0)
    return kept
