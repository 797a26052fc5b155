"""Objects that stop for good, and when each of them joins the background."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.features import Reference
from bgs.methods.hindsight.filters import erode
from bgs.methods.hindsight.grid import DIFFERENT, Box, colour_distance, to_cells
from bgs.methods.hindsight.sampling import Samples

NEVER = np.inf
STIRRED = 0.03  # of an object's cells: if more of them differ, it has moved or something is in front of it
MOTIONLESS = 0.4  # of its samples, in which an object must look just the same
BARE, FEWEST_CELLS = 0.75, 2  # the share of its cells, and the number, that show the ground once it has gone


def find(
    samples: Samples, cells: np.ndarray, empty: np.ndarray, window: tuple[float, float], hold_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """The scene with whatever stands in it as the window starts, and from when each cell may show that.

    A window is no longer than `hold_s`, so whatever runs out of time during it is there at its start.
    """
    seconds, (start, end) = samples.seconds, window
    if len(seconds) < 3 or seconds[0] + hold_s > end:
        return np.empty(0, np.uint8), np.full(empty.shape[1:], NEVER)
    anchor = int(np.searchsorted(seconds, start, side="right")) - 1
    anchor = int(
        np.clip(anchor + (seconds[anchor] < start - hold_s), 1, len(seconds) - 2)
    )  # not before a gap
    a, b, c = (frame.pixels for frame in samples.frames[anchor - 1 : anchor + 2])
    # An object that arrived just before the window is in two of the three samples, and so is one about to go.
    standing = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    objects, gone, same = _states(cells, to_cells(standing), empty)

    # Each object's stay is the samples around the anchor in which its ground is never seen.
    order = np.arange(len(seconds))[:, None]
    stay = (order > np.where(gone & (order <= anchor), order, -1).max(axis=0)) & (
        order < np.where(gone & (order > anchor + 1), order, len(order)).min(axis=0)
    )
    same &= stay
    first, last = same.argmax(axis=0), len(order) - 1 - same[::-1].argmax(axis=0)
    since, before = seconds[first], seconds[np.maximum(first - 1, 0)]
    # The window before may have let it go already, and it must not come back. If it came during a gap in the
    # footage, it is part of the scene once it is known to stay.
    old = np.where(since - before > hold_s, seconds[last] - since > hold_s, before + hold_s < start)
    times = np.where(old, start, since + hold_s)
    recent = stay & (abs(seconds - start) <= hold_s)[:, None]
    times[(same & recent).sum(axis=0) <= MOTIONLESS * recent.sum(axis=0)] = NEVER
    times[0] = NEVER
    due = erode(np.minimum(times[objects], 1e30), 1)
    return standing, np.where(due <= end, due, NEVER)


def _states(
    cells: np.ndarray, standing: np.ndarray, empty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's object, from 1; and for each sample and object, whether it is gone, or unchanged."""
    differs = (colour_distance(standing, empty) >= DIFFERENT / 2).view(np.uint8)
    count, objects = cv2.connectedComponents(differs)
    inside = np.flatnonzero(differs)
    owner = objects.ravel()[inside]
    seen = cells.reshape(len(cells), 3, -1)[:, :, inside].swapaxes(0, 1)
    to_object, to_scene = (
        colour_distance(seen, each.reshape(3, 1, -1)[:, :, inside]) for each in (standing, empty)
    )
    gone, stirred = (
        np.array([np.bincount(owner, row, count) for row in rows])
        / np.maximum(np.bincount(owner, minlength=count), 1)
        for rows in (2 * to_scene.astype(int) < to_object, to_object > DIFFERENT)
    )
    return objects, gone > 0.5, stirred <= STIRRED


class Held:
    """The objects that have joined the background. Neither they nor their ground differ from the scene."""

    def __init__(self, reference: Reference) -> None:
        """From the scene without them, and with them."""
        self.reference = reference
        distinct = (colour_distance(*reference.cells) >= DIFFERENT).view(np.uint8)
        _, objects, stats, _ = cv2.connectedComponentsWithStats(distinct)
        self._cells = np.flatnonzero(distinct)
        self._empty, self._held = reference.cells.reshape(2, 3, -1)[..., self._cells]
        self._owners, self._stats = objects.ravel()[self._cells], stats
        self._needed = np.maximum(FEWEST_CELLS, BARE * stats[:, cv2.CC_STAT_AREA])

    def going(self, look: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The flat indices of the cells that show them in one `look`, and their ground in a `later` one."""
        now, then = (each.reshape(3, -1)[:, self._cells] for each in (look, later))
        cells = np.flatnonzero(colour_distance(now, then) >= DIFFERENT)
        shown = [
            colour_distance(a[:, cells], b[:, cells]) for a, b in ((now, self._held), (then, self._empty))
        ]
        return self._cells[cells[np.maximum(*shown) < DIFFERENT / 2]]

    def vacated(self, nearest: np.ndarray, score: np.ndarray, limit: int) -> list[Box]:
        """The places of those whose ground a frame shows: it is `nearest`, and within the limit."""
        bare = (nearest.take(self._cells) == 0) & (score.take(self._cells) <= limit)
        gone = np.bincount(self._owners, bare, len(self._needed)) >= self._needed
        return [Box(*box) for box in self._stats[gone, :4].tolist()]
