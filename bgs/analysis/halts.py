"""Where paths stand still: long rests, and the pauses and starts at which something may have been taken."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.analysis.geometry import alike, feet, slack
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import group_starts
from bgs.time import SECOND

REST, PAUSE, START, START_FROM_REST = range(4)
LASTING = 8 * SECOND  # the least stillness that makes a rest
STILLNESS = (0, 1, 8), (0, 1, 2)  # in so many seconds, a still box changes by so many times its slack
LEAST_PAUSE = SECOND
LOOKS = np.linspace(0.75, 2.75, 5) * SECOND  # before and after a pause, at the size of what paused


class Halts(NamedTuple):
    """Rests, pauses and starts of events."""

    events: np.ndarray
    kinds: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    corners: np.ndarray
    gains: np.ndarray  # the pixels by which the event's box is larger afterwards; for a start, all of them
    outlines: np.ndarray  # of a rest: THING, GHOST or 0

    def take(self, rows: np.ndarray | slice) -> Halts:
        """Some of them."""
        return Halts(*(values[rows] for values in self))


def halts(paths: Paths) -> Halts:
    """The rests in these paths, then their pauses, then their starts."""
    lengths = np.diff(paths.times) * (np.diff(paths.events) == 0)
    steps = np.flatnonzero(lengths >= LEAST_PAUSE // 2)
    before, after = paths.corners[steps], paths.corners[steps + 1]
    seconds, unit = lengths[steps] / SECOND, slack(before)
    still = steps[abs(after - before).max(axis=1) <= 1 + unit * np.interp(seconds, *STILLNESS)]
    standing = steps[abs(feet(after) - feet(before)).max(axis=1) <= unit * seconds]
    found = _rests(paths, still), _pauses(paths, standing), _starts(paths)
    return Halts(*map(np.concatenate, zip(*found, strict=True)))


def _runs(paths: Paths, steps: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first, last and longest step of each run of steps in one place that take so long in all."""
    places, lengths = paths.corners[steps], paths.times[steps + 1] - paths.times[steps]
    moved = ~alike(places[1:], places[:-1])
    firsts = group_starts(paths.events[steps], np.append(0, np.cumsum(moved))[: len(steps)])
    counts = np.diff(firsts, append=len(steps))
    longest = np.lexsort((-lengths, np.repeat(firsts, counts)))[firsts]
    kept = np.add.reduceat(lengths, firsts) >= least
    return steps[firsts[kept]], steps[(firsts + counts - 1)[kept]], steps[longest[kept]]


def _rests(paths: Paths, steps: np.ndarray) -> Halts:
    first, last, longest = _runs(paths, steps, LASTING)
    kept = alike(paths.corners[first], paths.corners[last])  # or it crept along
    first, last, longest = first[kept], last[kept], longest[kept]
    times, places = (paths.times[first], paths.times[last + 1]), paths.corners[longest]
    zeros = np.zeros(len(first), int)
    outlines = zeros if paths.outlines is None else paths.outlines[longest]
    return Halts(paths.events[first], zeros + REST, *times, places, zeros, outlines)


def _pauses(paths: Paths, steps: np.ndarray) -> Halts:
    """Where feet stand still. Gains are judged by width over height, which is the same at any distance."""
    first, last, longest = _runs(paths, steps, LEAST_PAUSE)
    events, start, end = paths.events[first], paths.times[first], paths.times[last + 1]
    before, after = (
        np.median([_sizes(paths.at(events, time + sign * look)) for look in LOOKS], axis=0)
        for time, sign in ((start, -1), (end, 1))
    )
    gains = (after[:, 0] - before[:, 0] * after[:, 1] / before[:, 1]) * after[:, 1]
    return Halts(events, np.full(len(first), PAUSE), start, end, paths.corners[longest], gains, 0 * events)


def _starts(paths: Paths) -> Halts:
    """Where each event set off, if it ever gets clear of its first box.

    A parked object shows its front first, so its place is a box of its full size behind that front.
    """
    origins, places = paths.bounds[:-1], paths.corners
    origin = np.repeat(places[origins], np.diff(paths.bounds), axis=0)
    gaps = np.maximum(places[:, :2] - origin[:, 2:], origin[:, :2] - places[:, 2:])
    clear = np.flatnonzero(np.maximum(gaps[:, 0], gaps[:, 1]) > 0)
    clear = clear[group_starts(paths.events[clear])]
    events = paths.events[clear]
    first, start, size = places[origins[events]], paths.times[origins[events]], _sizes(places[clear])
    onwards = places[clear, :2] > first[:, :2]
    corner = np.where(onwards, first[:, 2:] - size, first[:, :2])

    # From rest, under a steady pull, a quarter of the way takes half of the time. What only comes
    # nearer seems to gain speed too, but grows in both directions.
    taken = paths.times[clear] - start
    halfway, whole = (abs(paths.at(events, start + taken * n) - first).max(axis=1) for n in (0.5, 1))
    slow = (taken >= 2 * SECOND) & (halfway <= 0.4 * whole) & (_sizes(first) >= 0.75 * size).any(axis=1)
    kinds = np.where(slow, START_FROM_REST, START)
    return Halts(
        events, kinds, start, start, np.hstack([corner, corner + size]), size.prod(axis=1), 0 * events
    )


def _sizes(corners: np.ndarray) -> np.ndarray:
    return corners[:, 2:] - corners[:, :2]
