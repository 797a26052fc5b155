"""Telling the empty scene from something that stood in it for most of the time."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.filters import close, dilate, erode
from bgs.methods.hindsight.grid import Box, colour_distance, outlines, texture_correlation

SHORTEST_RIM = 6  # cells
# The log-odds that a sample shows the ground are linear in four clues. See `_claim`.
OUTLINE, RIM, ENDS, TEXTURE, DOUBT = 4, 0.5, 1.5, -3, 3


def remove(empty: np.ndarray, cells: np.ndarray, different: int) -> None:
    """Replace in `empty` each patch that some sample at rest has a better claim to."""
    for at in range(1, len(cells)):
        still = colour_distance(cells[at - 1], cells[at]) < different
        differs = colour_distance(cells[at], empty) >= different
        moving = dilate((differs & ~still).view(np.uint8), 1)
        disputed = close((still & differs).view(np.uint8), 1) & still
        for outline in outlines(disputed):
            left, top, width, height = cv2.boundingRect(outline)
            if width * height < SHORTEST_RIM:
                continue
            box = Box(max(0, left - 2), max(0, top - 2), width + 4, height + 4)
            patch = box.filled(outline, disputed.shape) & disputed[box.area]
            old, new, ends = (
                empty[:, *box.area],
                cells[at, :, *box.area],
                cells[:: len(cells) - 1, :, *box.area],
            )
            if _claim(old, new, ends, patch, moving[box.area], different) > DOUBT:
                np.copyto(old, new, where=dilate(patch, 1).view(bool) & still[box.area])


def _claim(
    old: np.ndarray, new: np.ndarray, ends: np.ndarray, patch: np.ndarray, moving: np.ndarray, different: int
) -> float:
    """How much speaks for `new` being the ground in a patch, and `old` an object.

    An object has an outline and the ground that it covered has none, which a long rim shows more surely.
    The ground tends to be seen at the `ends` of the clip. With the same texture, only the light differs.
    """
    outside = (1 - (patch | moving)).astype(np.float32)
    neighbours = cv2.blur(outside, (3, 3))
    rim, inside = (patch > 0) & (neighbours > 0), patch.view(bool)
    length = np.count_nonzero(rim)
    if length < max(SHORTEST_RIM, 0.3 * np.count_nonzero(patch - erode(patch, 1))):
        return 0
    beyond = np.stack([cv2.blur(outside * plane, (3, 3))[rim] for plane in new]) / neighbours[rim]
    was, now = old[:, rim].astype(np.float32), new[:, rim]
    outline = (abs(was - beyond).sum() - abs(now - beyond).sum()) / (abs(was - now).sum() + 1)
    if outline <= 0:
        return 0
    seen = ends[..., inside].swapaxes(0, 1)
    like_old, like_new = (
        np.mean(colour_distance(seen, look[:, None, inside]) < different) for look in (old, new)
    )
    texture = max(0.0, texture_correlation(old[0], new[0], inside))
    return OUTLINE * outline + RIM * np.log(length) + ENDS * 2 * (like_new - like_old) + TEXTURE * texture
