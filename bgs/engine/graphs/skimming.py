"""`--quick`: which frames of a window are analysed, given which keyframes differ from the scene."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bgs.time import FOREVER, SECOND

LONGEST = 5 * SECOND + 10_000  # of a skimmed stretch, and enough over for 150 frames at 29.97 a second
FEWEST_FRAMES = 3  # from keyframe to keyframe; with fewer, looking first would only add work
MARGIN = SECOND  # of quiet on each side of foreground


class Skim:
    """A window cut into stretches, each analysed or skimmed as a whole.

    A stretch ends at a keyframe, and starts at the one before unless that is over `LONGEST` earlier.
    """

    def __init__(self, times: np.ndarray, keyframes: np.ndarray, own: range, required: np.ndarray) -> None:
        """`required` is True for those of the frames `own` that must be analysed, whatever they show."""
        self._times, self._keys = times, np.flatnonzero(keyframes)
        frames = np.arange(own.start, own.stop)
        following = np.searchsorted(self._keys, frames, "right")
        until = np.append(times[self._keys], FOREVER)[following]
        lengths = np.diff(self._keys, prepend=0, append=len(times))[following]
        required = required | (until - times[frames] > LONGEST) | (lengths < FEWEST_FRAMES)
        firsts = np.flatnonzero(np.r_[True, np.diff(following) | np.diff(required)])
        self._edges = np.append(frames[firsts], own.stop)
        self._starts, self._stops = times[frames[firsts]], until[firsts]
        heads = np.flatnonzero(np.diff(following[firsts]) == 0)
        self._stops[heads] = self._starts[heads + 1]
        self._wanted, self._done = required[firsts], np.zeros(len(firsts), bool)

    def probes(self) -> list[int]:
        """The keyframes that bear on a stretch that may be skimmed, and are not analysed anyway."""
        times = self._times[self._keys]
        near = self._near(times)[:, ~self._wanted].any(axis=1)
        stretches = np.searchsorted(self._edges, self._keys, "right") - 1
        return self._keys[near & ~np.append(self._wanted, False)[stretches]].tolist()

    def notice(self, times: Sequence[int] | np.ndarray) -> None:
        """Want the stretches around these moments, at which something shows."""
        self._wanted |= self._near(np.asarray(times, np.int64)).any(axis=0)

    def next_run(self) -> range | None:
        """The first consecutive frames that are wanted and have not been given yet."""
        for first, stop in _runs(self._wanted & ~self._done):
            self._done[first:stop] = True
            return range(self._edges[first], self._edges[stop])
        return None

    def skimmed(self) -> tuple[list[range], int]:
        """The frames that are left, and the longest time between two that were looked at."""
        runs = [range(self._edges[first], self._edges[stop]) for first, stop in _runs(~self._done)]
        return runs, int((self._stops - self._starts)[~self._done].max(initial=0))

    def _near(self, times: np.ndarray) -> np.ndarray:
        return (self._starts < times[:, None] + MARGIN) & (self._stops > times[:, None] - MARGIN)


def _runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
