"""Chaining sightings into one track for each object: the surest links first, then over longer gaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgs.analysis.flows import best_pairs
from bgs.analysis.schemas import ranges
from bgs.classification.crowds import Sighting
from bgs.time import SECOND

Chain = list[Sighting]


class Round(NamedTuple):
    """One pass over all the chains' ends."""

    longest: int  # the gap, in steps between looks
    limit: float  # of a link's cost
    margin: float  # by which a link must beat its rivals
    trim: int = 0  # sightings that a link may take from each chain, since their ends can overlap


# A link tells more of a chain's motion and colours, which may settle others: so the short rounds run twice.
ROUNDS = (
    *[Round(1, 3, 3), Round(1, 4, 2), Round(2, 5, 1.5)] * 2,
    Round(4, 6, 1),
    Round(8, 7, 0),
    Round(4, 5, 0, trim=2),
    Round(20, 8, 0),
)
BRIEF = 4  # steps
EDGE = 0.1  # of its height; a box this near the picture's edge may be leaving
VISIBLE = 0.3  # of a doubtful detection; one that is more hidden is taken for a part of what hides it
RECENT = 4  # sightings, from which a chain's velocity and size are taken
REMEMBERED = 24  # and its colours
TURN = 0.6  # of its size a second, by which the velocity of an object varies between two looks
COLOUR_WEIGHT = 12
DOUBTFUL = 1.5  # the cost of a link to a chain with no sure sighting
SAME_EVENT = 1.0  # by which the tracking without a detector lowers a link's cost


class _Ends(NamedTuple):
    """Chains at one of their ends."""

    times: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray
    velocities: np.ndarray
    counts: np.ndarray  # of the sightings from which the velocity comes
    colours: np.ndarray  # the square root of a histogram
    visible: np.ndarray  # how many whole sightings that is worth
    sure: np.ndarray  # how many of its sightings are
    events: np.ndarray
    alone: np.ndarray


def chains(found: list[Chain], size: np.ndarray) -> list[Chain]:
    """Each object's sightings, from runs of them that are known, in a picture of this width and height."""
    looks = np.unique([sighting.time for chain in found for sighting in chain])
    found = [chain for chain in found if len(chain) > 1 or chain[0].sure or chain[0].colours.sum() > VISIBLE]
    for longest, limit, margin, trim in ROUNDS if found else ():
        trims = [trim * (len(chain) > 4 * trim) for chain in found]
        ends, starts = (
            _ends([chain[::step][n:] for chain, n in zip(found, trims, strict=True)]) for step in (-1, 1)
        )
        olds, news = _candidates(looks.searchsorted(ends.times), looks.searchsorted(starts.times), longest)
        allowed = ends.sure[olds] + starts.sure[news] > 0
        olds, news = olds[allowed], news[allowed]
        costs = _costs(ends, starts, olds, news)
        good = costs < limit
        if longest > BRIEF:
            steps = looks.searchsorted(starts.times[news]) - looks.searchsorted(ends.times[olds])
            for side, own in ((olds, ends), (news, starts)):
                margins = np.minimum(own.centres, size - own.centres) - own.sizes / 2
                good &= (margins > EDGE * own.sizes[:, 1:]).all(axis=1)[side]  # who returns is a new event
                good &= steps < 2 * own.sure[side]  # a few sightings say little of much later
        for side in (olds, news) if margin else ():
            good &= costs + margin < _best_rival(side, costs)
        good[good] = best_pairs(olds[good], news[good], limit - costs[good])
        found = _joined(found, dict(zip(olds[good].tolist(), news[good].tolist(), strict=True)), trims)
    return found


def _ends(found: Sequence[Chain]) -> _Ends:
    """The chains at their first sightings. They may run backwards in time."""
    rows = []
    for chain in found:
        first, recent = chain[0], chain[:RECENT]
        places = np.array([sighting.corners for sighting in recent])
        centres, sizes = (places[:, :2] + places[:, 2:]) / 2, places[:, 2:] - places[:, :2]
        offsets = np.array([sighting.time - first.time for sighting in recent]) / SECOND
        spread = offsets - offsets.mean()
        velocity = spread @ centres / (spread @ spread) if len(recent) > 1 else first.velocity
        colours = np.sum([sighting.colours for sighting in chain[:REMEMBERED]], axis=0, dtype=np.float32)
        visible = colours.sum()
        rows.append(
            (
                first.time,
                (centres[0] + centres.mean(axis=0) - velocity * offsets.mean()) / 2,
                np.median(sizes, axis=0),
                velocity,
                len(recent),
                np.sqrt(colours / max(visible, 1e-6)),
                visible,
                sum(sighting.sure for sighting in chain[:REMEMBERED]),
                first.event,
                first.sure and not first.crowded and first.event >= 0,
            )
        )
    return _Ends(*map(np.array, zip(*rows, strict=True)))


def _candidates(lasts: np.ndarray, firsts: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of chains in which one starts from 1 to `longest` looks after the other ends."""
    order = np.argsort(firsts, kind="stable")
    olds, places = ranges(*firsts[order].searchsorted([lasts, lasts + longest], "right"))
    return olds, order[places]


def _costs(ends: _Ends, starts: _Ends, olds: np.ndarray, news: np.ndarray) -> np.ndarray:
    """How unlikely each link is, by motion, size and colours: roughly a negative log-likelihood."""
    old, new = _Ends(*(field[olds] for field in ends)), _Ends(*(field[news] for field in starts))
    gap = (new.times - old.times) / SECOND
    scale = np.sqrt((old.sizes + new.sizes).prod(axis=1)) / 2
    known = old.counts + new.counts - 2
    velocity = (old.velocities * old.counts[:, None] + new.velocities * new.counts[:, None]) / (known + 2)[
        :, None
    ]
    missed = np.hypot(*(new.centres - old.centres - gap[:, None] * velocity).T)
    spread = 0.12 + gap * (0.25 + 0.5 / (1 + known) + 0.15 * np.hypot(*velocity.T) / scale)
    motion = 2.5 * np.log1p((missed / scale / spread) ** 2 / 2) + np.log(spread / 0.2)
    turn = np.hypot(*(new.velocities - old.velocities).T) / scale / (TURN + 0.5 * gap)
    motion += 2 * np.log1p(turn**2) * (np.minimum(old.counts, new.counts) > 2)
    size = np.log1p((np.log(new.sizes[:, 1] / old.sizes[:, 1]) / 0.15) ** 2)
    trust = np.minimum(old.visible, new.visible)
    unlike = 1 - np.einsum("ij,ij->i", old.colours, new.colours)
    colours = COLOUR_WEIGHT * trust / (trust + 1) * (unlike - 0.1)
    same = (old.events == new.events) & (old.events >= 0)
    costs = motion + size + colours + DOUBTFUL * (old.sure * new.sure == 0) - SAME_EVENT * same
    return np.where(same & old.alone & new.alone & (gap < 0.6), -10, costs)


def _best_rival(sides: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each link, the lowest cost of the others at the same end of the same chain."""
    order = np.lexsort((costs, sides))
    firsts = sides[order].searchsorted(sides[order])
    rivals = firsts + (firsts == np.arange(len(order)))
    exists = np.append(sides[order], -1)[rivals] == sides[order]
    return np.where(exists, np.append(costs[order], 0)[rivals], np.inf)[np.argsort(order)]


def _joined(found: list[Chain], links: dict[int, int], trims: list[int]) -> list[Chain]:
    joined = []
    for number in sorted(set(range(len(found))).difference(links.values())):
        joined.append(list(found[number]))
        while number in links:
            del joined[-1][len(joined[-1]) - trims[number] :]
            number = links[number]
            joined[-1] += found[number][trims[number] :]
    return joined
