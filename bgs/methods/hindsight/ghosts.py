"""Telling the empty scene from something that stood in it for most of the time."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.filters import closed, grown, shrunk
from bgs.methods.hindsight.grid import Box, gap, outlines

SHORTEST_RIM = 6  # cells
LEAD = 0.25
CHANCE = 1.0  # over the root of the rim's length: the lead that a short rim may show by accident
BRACKET = 0.07  # for each end of the clip at which the patch looks the same
SAME_TEXTURE = 0.4


def remove(empty: np.ndarray, cells: np.ndarray, different: int) -> None:
    """Replace in `empty` each patch that some sample at rest has a better claim to.

    An object has an outline and the ground that it covered has none, so the fainter outline wins. Close cases
    go to the one seen both first and last.
    """
    for at in range(1, len(cells)):
        still = gap(cells[at - 1], cells[at]) < different
        differs = gap(cells[at], empty) >= different
        moving = grown((differs & ~still).view(np.uint8), 1)
        disputed = closed((still & differs).view(np.uint8), 1) & still
        for outline in outlines(disputed):
            left, top, width, height = cv2.boundingRect(outline)
            if width * height < SHORTEST_RIM:
                continue
            box = Box(max(0, left - 2), max(0, top - 2), width + 4, height + 4)
            patch = box.filled(outline, disputed.shape) & disputed[box.area]
            old, new = empty[:, *box.area], cells[at, :, *box.area]
            lead = _fainter_outline(old, new, patch, moving[box.area])
            if lead < LEAD - 2 * BRACKET:
                continue
            inside = patch.view(bool)
            for end in cells[0, :, *box.area], cells[-1, :, *box.area]:
                lead += BRACKET * (
                    (gap(end, new) < different)[inside].mean() - (gap(end, old) < different)[inside].mean()
                )
            if lead > LEAD and not same_texture(old[0], new[0], inside):
                np.copyto(old, new, where=grown(patch, 1).view(bool) & still[box.area])


def same_texture(one: np.ndarray, other: np.ndarray, where: np.ndarray) -> bool:
    """Whether two lumas show the same surface there, whatever the light on it."""
    a, b = (np.tanh(cv2.Laplacian(np.log(luma + np.float32(16)), -1)[where]) for luma in (one, other))
    return bool((a * b).sum() > SAME_TEXTURE * np.sqrt((a * a).sum() * (b * b).sum()))


def _fainter_outline(old: np.ndarray, new: np.ndarray, patch: np.ndarray, moving: np.ndarray) -> float:
    """Towards 1 if the step at the patch's rim is in `old`, and -1 if it is in `new` or cannot be seen."""
    outside = (1 - (patch | moving)).astype(np.float32)
    neighbours = cv2.blur(outside, (3, 3))
    rim = (patch > 0) & (neighbours > 0)
    length = np.count_nonzero(rim)
    if length < max(SHORTEST_RIM, 0.3 * np.count_nonzero(patch - shrunk(patch, 1))):
        return -1
    beyond = np.stack([cv2.blur(outside * plane, (3, 3))[rim] for plane in new]) / neighbours[rim]
    was, now = old[:, rim].astype(np.float32), new[:, rim]
    return (abs(was - beyond).sum() - abs(now - beyond).sum()) / (
        abs(was - now).sum() + 1
    ) - CHANCE / length**0.5
