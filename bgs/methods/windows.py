"""Where a stream of frames is cut into the windows that are computed and stored as one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgs.methods.base import BatchMethod, Method, WindowMethod
from bgs.time import SECOND

ONLINE_CELL_S = 60
BATCH_CELL_S = 600
MOST_FRAMES = 4096
LONGEST_PAUSE_S = 5  # in a window's context, a longer pause between frames counts as this much footage


class Window(NamedTuple):
    """Frames that are computed and stored as one."""

    own: range  # the frames that it labels
    context: range  # those and the others that it looks at

    @property
    def inside(self) -> range:
        """`own`, counted from the start of `context`."""
        return range(self.own.start - self.context.start, self.own.stop - self.context.start)


def context_s(method: Method) -> float:
    """How far from a window, in seconds, footage can bear on its masks."""
    return max(method.context_s, method.memory_s)


def windows(method: Method, times: np.ndarray, keyframes: np.ndarray, own: range) -> Iterator[Window]:
    """Cut the frames `own` of a stream with `times` in microseconds.

    Cuts follow the clock, not the frame count, so that a late file moves no cut but its neighbours'.
    """
    return _CUT[method.kind](method, times, keyframes, own)


def _by_time(method: WindowMethod, times: np.ndarray, keyframes: np.ndarray, own: range) -> Iterator[Window]:
    """The context is `context_s` of footage, so it crosses gaps, but no further than the memory goes."""
    footage = np.cumsum(np.minimum(np.diff(times, prepend=times[:1]), LONGEST_PAUSE_S * SECOND))
    for frames in cells(times, keyframes, own, method.window_s, MOST_FRAMES):
        enough, known = _around(footage, frames, method.context_s), _around(times, frames, context_s(method))
        yield Window(frames, range(max(enough.start, known.start), min(enough.stop, known.stop)))


def _around(times: np.ndarray, frames: range, reach_s: float) -> range:
    reach = round(reach_s * SECOND)
    first = np.searchsorted(times, times[frames[0]] - reach)
    return range(first, np.searchsorted(times, times[frames[-1]] + reach, side="right"))


def _by_count(method: BatchMethod, times: np.ndarray, keyframes: np.ndarray, own: range) -> Iterator[Window]:
    interval = np.median(np.diff(times[own.start : own.stop][:100])) if len(own) > 1 else 0
    cell_s = BATCH_CELL_S * max(1, int(np.ceil(method.window * interval / SECOND / BATCH_CELL_S)))
    for frames in cells(times, keyframes, own, cell_s, method.window):
        # A few frames alone are all low rank, so a short window borrows from its neighbours.
        first = max(0, frames.stop - method.window)
        yield Window(frames, range(first, min(len(times), first + method.window)))


def _without_context(
    method: Method, times: np.ndarray, keyframes: np.ndarray, own: range
) -> Iterator[Window]:
    return (Window(frames, frames) for frames in cells(times, keyframes, own, ONLINE_CELL_S, MOST_FRAMES))


_CUT: dict[str, Callable[..., Iterator[Window]]] = {
    "window": _by_time,
    "batch": _by_count,
    "online": _without_context,
}


def cells(times: np.ndarray, keyframes: np.ndarray, own: range, cell_s: float, most: int) -> Iterator[range]:
    """Runs of at most `most` frames, cut at multiples of `cell_s` or at a keyframe soon after."""
    cell = round(cell_s * SECOND)
    cuts = [own.start]
    for cut in own.start + 1 + np.flatnonzero(np.diff(times[own.start : own.stop] // cell)):
        soon = min(own.stop, int(np.searchsorted(times, times[cut] // cell * cell + cell // 4)))
        keys = np.flatnonzero(keyframes[cut:soon])
        cuts.append(int(cut + keys[0] if len(keys) else cut))
    for start, stop in pairwise([*cuts, own.stop]):
        for first in range(start, stop, most):
            yield range(first, min(stop, first + most))
