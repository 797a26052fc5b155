"""From the timestamps that packets carry to strictly increasing times. NaN stands for none."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bgs.time import SECOND

MPEG_PERIOD = (1 << 33) * SECOND / 90_000  # 26.5 hours
_JITTER = SECOND / 2  # a step back that is no longer than this is not a restart
_LONGEST_OUTAGE = 3600 * SECOND  # in a broadcast stream; a longer step is the clock being set
_OUTLIER = 10 * SECOND
_NEIGHBOURS = 3
_NEVER = 2.0**62  # fits an int64


def unwrapped(times: np.ndarray, period: float) -> np.ndarray:
    """The times of a clock that starts again from zero after each `period`."""
    known = ~np.isnan(times)
    times = times.copy()
    times[known] = np.unwrap(times[known], period=period)
    return times


def without_outliers(times: np.ndarray) -> np.ndarray:
    """Forget a timestamp that is far from two neighbours that agree: one of its bits has flipped."""
    known = np.flatnonzero(~np.isnan(times))
    before, here, after = times[known[:-2]], times[known[1:-1]], times[known[2:]]
    distance = np.minimum(abs(here - before), abs(here - after))
    times = times.copy()
    times[known[1:-1][(distance > _OUTLIER) & (distance > 100 * abs(after - before))]] = np.nan
    return times


def restarts(times: np.ndarray, cannot_go_back: np.ndarray, leaps: bool) -> np.ndarray:
    """The packets, in decoding order, at which the clock starts afresh. `leaps`: it may do so forwards."""
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known])
    found = np.zeros(len(times), bool)
    found[known[1:]] = (steps < -_JITTER) & cannot_go_back[known[1:]] | leaps & (steps > _LONGEST_OUTAGE)
    return found


def joined(times: np.ndarray, runs: np.ndarray, default_step: float) -> np.ndarray:
    """Times from zero for frames in display order. Each run of the clock follows on from the one before."""
    result = np.empty(len(times))
    start = 0.0
    for first, stop in pairwise([0, *(np.flatnonzero(np.diff(runs)) + 1), len(times)]):
        run = _filled(times[first:stop], default_step)
        result[first:stop] = run - run[0] + start
        start = result[stop - 1] + last_step(result[:stop], default_step)
    count = np.arange(len(times))
    return np.maximum.accumulate(result.round().clip(max=_NEVER).astype(np.int64) - count) + count


def last_step(times: np.ndarray, default_step: float) -> float:
    """How long the last frame lasts. It looks only backwards, so it stays the same as a file grows."""
    steps = np.sort(np.diff(times[-8:]))
    return max(float(steps[(len(steps) - 1) // 2]), 1) if len(steps) else default_step


def uneven_steps(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, whether the step up to it is longer than most around it, and whether it is a hole.

    A hole lasts a second or more and dwarfs all the steps around it, as those of a slow rate do not.
    """
    steps = np.diff(offsets)
    if len(steps) < 2:
        return np.zeros(len(offsets), bool), np.zeros(len(offsets), bool)
    padded = np.pad(steps, _NEIGHBOURS)
    around = np.sort(
        [padded[at : at + len(steps)] for at in range(2 * _NEIGHBOURS + 1) if at != _NEIGHBOURS], 0
    )
    long = steps > 1.5 * around[_NEIGHBOURS]
    hole = (steps >= SECOND) & (steps > 5 * around[-1])
    return np.r_[False, long], np.r_[False, hole]


def _filled(times: np.ndarray, default_step: float) -> np.ndarray:
    """Sorted, since some containers hold only decoding times, and with those missing put in evenly."""
    known = np.flatnonzero(~np.isnan(times))
    count = np.arange(len(times))
    if not len(known):
        return count * default_step
    values = np.sort(times[known])
    step = (values[-1] - values[0]) / (known[-1] - known[0]) if len(known) > 1 else default_step
    return np.interp(count, known, values) + step * (count - count.clip(known[0], known[-1]))
