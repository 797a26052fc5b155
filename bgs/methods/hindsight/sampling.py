"""Which frames to learn from, at a small cost in decoding."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgs.methods.base import Clip
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid, colour_distance

MOMENTS = 12  # fewer separate moments than this cannot tell the scene from what passes through it
AGREEING = 3  # unless this many of them agree, nearly everywhere
NEARLY_ALL = 0.998
DECODED_SHARE = 0.05  # of the window's frames
DECODED_PIXELS = 6e7  # so little work that it need not be saved
PAST, FUTURE = 0.7, 0.35  # samples a frame in the context, against the window's
OWN_SHARE = 0.2  # of the samples, that even a short window has itself
GOLDEN = 0.6180339887
QUIET_DISTANCE = 12


class Samples(NamedTuple):
    """The frames that a background is learnt from."""

    frames: list[Frame]  # in order of time
    seconds: np.ndarray

    def only(self, chosen: np.ndarray) -> Samples:
        """Those at these positions."""
        return Samples([self.frames[at] for at in chosen], self.seconds[chosen])


def take(clip: Clip, window: range, grid: Grid, most: int) -> Samples:
    """Read the chosen frames, or fewer and cheaper ones where those already settle what the scene is."""
    chosen, cheapest = (choose(clip, window, most, thorough) for thorough in (True, False))
    moments = _moments(clip, cheapest)
    if moments[-1] + 1 >= 2 * MOMENTS and grid.scale > 1:
        seen = _read(clip, grid, cheapest[moments % 3 == 0])
        if not _quiet([frame for frame in seen.values() if frame]):
            seen |= _read(clip, grid, cheapest[moments % 3 > 0])
    elif moments[-1] + 1 >= AGREEING and not np.array_equal(chosen, cheapest):
        seen = _read(clip, grid, cheapest)
        firsts = cheapest[np.diff(moments, prepend=-1) > 0]
        if not _agreed([frame for at in firsts if (frame := seen[at])]):
            seen = _read(clip, grid, chosen)
    else:
        seen = _read(clip, grid, chosen)
    if sum(map(bool, seen.values())) < min(MOMENTS, len(seen) / 2):
        seen |= _readable(clip, grid, window, most)
    good = {at: frame for at, frame in sorted(seen.items()) if frame}
    return Samples(list(good.values()), clip.seconds[list(good)])


def choose(clip: Clip, window: range, most: int, thorough: bool) -> np.ndarray:
    """At most `most` increasing positions, spread over the clip.

    Each is at or soon after a keyframe, but a `thorough` choice goes further where keyframes are few.
    Where they are many, only the window's own frames are decoded beyond them.
    """
    seconds = clip.seconds
    frames = np.arange(len(seconds))
    keys = np.union1d([0], np.flatnonzero(clip.keyframes))
    group = np.searchsorted(keys, frames, side="right") - 1
    budget = max(DECODED_SHARE * len(window), DECODED_PIXELS / np.prod(clip.shape) / clip.reduction)
    needed = np.diff(keys, append=len(frames)) * (1 - (len(keys) - 1) / MOMENTS) * thorough
    depth = np.maximum(budget / min(len(keys), most), needed)[group]
    if len(keys) >= most:
        depth[: window.start] = depth[window.stop :] = 0
    cheap = frames[frames - keys[group] <= depth]
    if len(cheap) <= most:
        return cheap

    density = np.select([frames < window.start, frames >= window.stop], [PAST, FUTURE], 1)
    density[window] *= max(1, OWN_SHARE / (1 - OWN_SHARE) * (density.sum() / len(window) - 1))
    progress = np.cumsum(density)
    # Uneven steps, so that nothing periodic, such as a clock's last digit, looks constant.
    steps = np.arange(most)
    wanted = progress[-1] * (steps + steps * GOLDEN % 1 / 2) / (most - 1)
    return np.unique(cheap[np.rint(np.interp(wanted, progress[cheap], np.arange(len(cheap)))).astype(int)])


def _moments(clip: Clip, frames: np.ndarray) -> np.ndarray:
    """Numbers the frames by the keyframe before them, from 0."""
    return np.unique(np.cumsum(clip.keyframes)[frames], return_inverse=True)[1]


def _read(clip: Clip, grid: Grid, frames: np.ndarray) -> dict[int, Frame | None]:
    pictures = zip(frames.tolist(), clip.read(frames), strict=True)
    return {at: Frame(grid.load(picture, grid.blank())) if picture else None for at, picture in pictures}


def _readable(clip: Clip, grid: Grid, window: range, most: int) -> dict[int, Frame]:
    """At most `most` frames, spread evenly over those of the window that can be read at all."""
    kept, step = dict[int, Frame](), 1
    pictures = ((at, picture) for at, picture in zip(window, clip.read(window), strict=True) if picture)
    for count, (at, picture) in enumerate(pictures):
        if count % step == 0:
            kept[at] = Frame(grid.load(picture, grid.blank()))
        if len(kept) > most:
            kept, step = dict(list(kept.items())[::2]), 2 * step
    return kept


def _quiet(samples: list[Frame]) -> bool:
    """Whether little changes from one sample to the next, and nothing in them stays for long."""
    if len(samples) < MOMENTS * 2 / 3:
        return False
    cells = [sample.cells for sample in samples]
    changed = np.array([colour_distance(one, other) > QUIET_DISTANCE for one, other in pairwise(cells)])
    drifted = colour_distance(cells[0], cells[-1]) > QUIET_DISTANCE
    return bool(
        changed.mean() < 0.02 and (changed.mean(axis=0) > 0.3).mean() < 0.005 and drifted.mean() < 0.005
    )


def _agreed(samples: list[Frame]) -> bool:
    if len(samples) < AGREEING:
        return False
    cells = np.stack([sample.cells for sample in samples], axis=1)
    alike = [
        np.count_nonzero(colour_distance(cells, sample.cells[:, None]) <= QUIET_DISTANCE, axis=0)
        for sample in samples
    ]
    return bool(np.mean(np.max(alike, axis=0) >= AGREEING) > NEARLY_ALL)
