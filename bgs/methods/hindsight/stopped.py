"""Objects that stop for good, and when each of them joins the background."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.background import DIFFERENT, SQUARE
from bgs.methods.hindsight.grid import gap, to_cells
from bgs.methods.hindsight.sampling import Samples

NEVER = np.inf


def find(
    samples: Samples, cells: np.ndarray, empty: np.ndarray, window: tuple[float, float], hold_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """The scene with whatever stands in it as the window starts, and from when each cell may show that.

    A window is no longer than `hold_s`, so whatever runs out of time during it is there at its start.
    """
    seconds = samples.seconds
    due = np.full(empty.shape[1:], NEVER)
    if len(seconds) < 3 or seconds[0] + hold_s > window[1]:
        return np.empty(0, np.uint8), due
    anchor = int(np.clip(np.searchsorted(seconds, window[0], side="right") - 1, 1, len(seconds) - 2))
    a, b, c = (frame.pixels for frame in samples.frames[anchor - 1 : anchor + 2])
    # An object that arrived just before the window is in two of the three samples, and so is one about to go.
    standing = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    standing_cells = to_cells(standing)
    differs = (gap(standing_cells, empty) >= DIFFERENT / 2).view(np.uint8)
    count, objects = cv2.connectedComponents(differs)
    inside = np.flatnonzero(differs)
    owner = objects.ravel()[inside]
    seen = cells.reshape(len(cells), 3, -1)[:, :, inside].swapaxes(0, 1)
    to_object, to_scene = (
        gap(seen, plate.reshape(3, 1, -1)[:, :, inside]) for plate in (standing_cells, empty)
    )
    half = np.bincount(owner, minlength=count) / 2
    gone = np.array([np.bincount(owner, row, count) > half for row in 2 * to_scene.astype(int) < to_object])
    last_empty = np.where(gone[: anchor + 1], np.arange(anchor + 1)[:, None], -1).max(axis=0)
    times = seconds[last_empty + 1] + hold_s
    # The window before may have let the object go already, and it must not come back.
    times[seconds[np.maximum(last_empty, 0)] + hold_s < window[0]] = window[0]
    times[0] = NEVER
    due = cv2.erode(np.minimum(times[objects], 1e30), SQUARE)
    return standing, np.where(due <= window[1], due, NEVER)
