"""Tidying masks."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.numerics.labels import FOREGROUND


def clean(
    mask: np.ndarray, *, median: int = 0, opening: int = 0, closing: int = 0, min_area: int = 0
) -> None:
    """Filter one frame's foreground in place, in the order of the arguments. Other shadows stay."""
    if max(median, opening, closing, min_area) <= 1:
        return
    before = (mask == FOREGROUND).view(np.uint8)
    if not before.any():
        return
    after = cv2.medianBlur(before, median | 1) if median > 1 else before
    for operation, side in ((cv2.MORPH_OPEN, opening), (cv2.MORPH_CLOSE, closing)):
        if side > 1:
            after = cv2.morphologyEx(after, operation, np.ones((side | 1, side | 1), np.uint8))
    if min_area > 1:
        _, objects, stats, _ = cv2.connectedComponentsWithStats(after, connectivity=8)
        after = after & (stats[:, cv2.CC_STAT_AREA] >= min_area)[objects]
    np.copyto(mask, after, where=(before | after).view(bool))
