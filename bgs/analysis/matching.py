"""Joining anchors, the tracklets in which an object is alone, across the merges and gaps between them."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bgs.analysis.flows import best_pairs
from bgs.analysis.occupancy import Flow
from bgs.analysis.schemas import group_starts, pairs_where
from bgs.analysis.tracklets import Blobs, Tracklets

RECENT = 1.0  # seconds at the end of an anchor from which its velocity is taken; twice that for its size
REMEMBERED = 4.0  # and for its colours
COLOUR_SPREAD = np.array([14.0, 4.0, 4.0])  # by which a band's Y, Cb and Cr vary between views of one object
COLOUR_WEIGHT = 4.0
USUAL = 0.5  # the square of that variation in a true match, which stands in for colours that are not known
HIDDEN = 3.0  # seconds over which anchors are matched even if no blobs lead from one to the other
UNLIKE = 7.0  # the mismatch above which they are not
LED = 2.5  # how much more it may be if blobs do lead there
BURIED = 5.0  # a blob this many times an object's area is no sign that the object is still in it

_Links = dict[int, list[int]]


class Sightings(NamedTuple):
    """Objects at one end of their anchors."""

    frames: np.ndarray
    seconds: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray
    velocities: np.ndarray  # pixels a second
    colours: np.ndarray  # NaN where they are not known

    def at(self, rows: np.ndarray | int) -> Sightings:
        """Some of them, or one."""
        return Sightings(*(field[rows] for field in self))


class Occlusion(NamedTuple):
    """An object's way from one anchor to the next. Either is -1 if it is not seen alone on that side."""

    before: int
    way: list[int]  # the tracklets in between, if any lead there
    after: int


def sightings(
    blobs: Blobs, seconds: np.ndarray, colours: np.ndarray, graph: Tracklets, anchors: np.ndarray, step: int
) -> Sightings:
    """The objects at the starts of the anchors if `step` is 1, and at their ends if it is -1."""
    numbers, rows = graph.rows_of(anchors)
    rows = rows[np.lexsort((step * rows, numbers))]
    firsts, times = group_starts(numbers), seconds[blobs.frames[rows]]
    offsets = times - times[firsts[numbers]]
    age = abs(offsets) * (np.arange(len(rows)) > firsts[numbers] + 1)  # two frames count, however far apart
    lows, highs = blobs.places[rows, :2], blobs.places[rows, 2:]
    centres, sizes = (lows + highs) / 2, highs - lows

    def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(values * weights, firsts) / np.add.reduceat(weights, firsts, dtype=float)

    recent = (age <= RECENT)[:, None]
    spread = offsets[:, None] - mean(offsets[:, None], recent)[numbers]
    velocities = mean(spread * centres, recent) / np.maximum(mean(spread**2, recent), 1e-12)
    late = age > 2 * RECENT
    middles = firsts + np.bincount(numbers, ~late).astype(np.int64) // 2
    medians = np.column_stack([side[np.lexsort((side, late, numbers))[middles]] for side in sizes.T])
    # A view in which a part of it is hidden has other bands.
    weights = (sizes[:, 1:] ** 4 * (age <= REMEMBERED)[:, None]).astype(np.float32) * (colours[rows] > 0)
    looks = mean(colours[rows], weights)
    return Sightings(blobs.frames[rows[firsts]], times[firsts], centres[firsts], medians, velocities, looks)


def mismatch(old: Sightings, new: Sightings) -> np.ndarray:
    """How unlike each pair is, in place, velocity, height and colours. It is the same with time reversed.

    Each error is taken over its usual spread, which widens with time. Tails are heavy, since people turn.
    """
    elapsed = abs(new.seconds - old.seconds)[:, None]
    scale = np.sqrt((old.sizes + new.sizes).prod(axis=1, keepdims=True)) / 2
    missed = new.centres - old.centres - elapsed * (old.velocities + new.velocities) / 2
    place = missed / (scale * (0.4 + 0.4 * elapsed))
    velocity = (new.velocities - old.velocities) / (scale * (0.8 + 0.3 * elapsed))
    height = np.log(new.sizes / old.sizes)[:, 1:] / (0.15 + 0.015 * elapsed)
    bands = (new.colours - old.colours) / np.resize(COLOUR_SPREAD, old.colours.shape[1])
    unlike = COLOUR_WEIGHT * np.log1p(np.nan_to_num(bands**2, nan=USUAL).mean(axis=1))
    return unlike + np.array([2, 1, 1]) @ np.log1p(
        [(error**2).sum(axis=1) for error in (place, velocity, height)]
    )


def occlusions(
    anchors: np.ndarray, starts: Sightings, ends: Sightings, graph: Tracklets, flow: Flow, areas: np.ndarray
) -> list[Occlusion]:
    """Matches the anchors' ends with their starts, all at once. Those left over go as far as the flow does.

    `areas` are those of the tracklets' mean boxes.
    """
    numbers = {node: number for number, node in enumerate(anchors.tolist())}
    onward: _Links = defaultdict(list)
    back: _Links = defaultdict(list)
    for source, target in graph.edges[flow.along > 0].tolist():
        onward[source].append(target)
        back[target].append(source)
    led: dict[tuple[int, int], list[int]] = {}
    for first, old in numbers.items():
        reached = _reached(first, onward, numbers)
        led |= {(old, numbers[node]): _way(reached, node)[:-1] for node in reached if node in numbers}

    pairs = np.array([*(led | _within_reach(starts, ends))], np.int64).reshape(-1, 2)
    gains = UNLIKE - mismatch(ends.at(pairs[:, 0]), starts.at(pairs[:, 1]))
    for pair, ((old, new), way) in enumerate(led.items()):
        own = max(ends.sizes[old].prod(), starts.sizes[new].prod())
        buried = graph.durations[way] @ (areas[way] > BURIED * own)
        gains[pair] += LED - buried
        if not buried and (flow.counts[way] == 1).all():  # it met nothing, so it has only turned or bent
            gains[pair] = max(gains[pair], 0.1)
    olds, news = pairs[best_pairs(pairs[:, 0], pairs[:, 1], gains)].T.tolist()
    found = [Occlusion(old, led.get((old, new), []), new) for old, new in zip(olds, news, strict=True)]

    for matched, links, left, step in (
        (olds, onward, flow.deaths.copy(), 1),
        (news, back, flow.births.copy(), -1),
    ):
        for number in sorted(set(numbers.values()).difference(matched)):
            reached = _reached(anchors[number], links, numbers)
            if (
                last := next((node for node in reached if left[node] and node not in numbers), None)
            ) is not None:
                left[last] -= 1
                before, after = (number, -1)[::step]
                found.append(Occlusion(before, _way(reached, last)[::step], after))
    return found


def _within_reach(starts: Sightings, ends: Sightings) -> dict[tuple[int, int], None]:
    """The ends and starts between which an object may have been hidden. The starts are in order of time."""

    def near(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        speed = np.hypot(*(ends.velocities[old] + starts.velocities[new]).T)
        reach = (ends.sizes[old] + starts.sizes[new]).max(axis=1) / 2
        reach += (starts.seconds[new] - ends.seconds[old]) * speed
        return np.hypot(*(starts.centres[new] - ends.centres[old]).T) < reach

    first, stop = starts.seconds.searchsorted([ends.seconds, ends.seconds + HIDDEN], "right")
    olds, news = pairs_where(first, stop, near)
    return dict.fromkeys(zip(olds.tolist(), news.tolist(), strict=True))


def _reached(first: int, links: _Links, anchors: dict[int, int]) -> dict[int, int]:
    """For each tracklet that is reached without passing an anchor, nearest first: the one before it."""
    reached, queue = {}, [first]
    for node in queue:
        for target in links[node] if node == first or node not in anchors else ():
            if target not in reached:
                reached[target] = node
                queue.append(target)
    return reached


def _way(reached: dict[int, int], last: int) -> list[int]:
    nodes = [last]
    while reached[nodes[-1]] in reached:
        nodes.append(reached[nodes[-1]])
    return nodes[::-1]
