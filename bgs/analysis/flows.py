"""Flows of least cost through a network, and best matchings as such flows.

Arcs that earn are filled first, and each unit that is then left over or wanting takes the shortest way that
evens it out (successive shortest paths; Ahuja, Magnanti and Orlin, Network Flows, 9.7). The outside gives and
takes any number, so a search ends there and stays local. A general solver takes far longer, even to import.
"""

from __future__ import annotations

import numpy as np

from bgs.analysis.schemas import offsets
from bgs.numerics.jit import kernel

OUTSIDE = 0  # the vertex where units come from and go to
UNLIMITED = 1 << 40
PRECISION = 1e-6  # of costs, which are rounded so that no error adds up


def least_cost_flow(
    tails: np.ndarray, heads: np.ndarray, costs: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """The units along each arc, from `OUTSIDE` and back to it. An arc that earns needs a limit."""
    costs = np.rint(costs / PRECISION).astype(np.int64)
    units = np.where(costs < 0, limits, 0)
    # Arc 2n is the nth, and arc 2n + 1 takes its units back.
    starts, room = np.column_stack([tails, heads]).ravel(), np.column_stack([limits - units, units]).ravel()
    excess = np.bincount(starts, np.column_stack([-units, units]).ravel(), 1).astype(np.int64)
    arcs, bounds = np.argsort(starts, kind="stable"), offsets(np.bincount(starts))
    prices, scratch = np.zeros_like(excess), np.zeros((5, len(excess)), np.int64)
    for backwards in (0, 1):
        _even_out(backwards, starts, arcs, bounds, costs, room, excess, prices, *scratch)
    return room[1::2]


def best_pairs(olds: np.ndarray, news: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Which of these pairs of numbers gain the most together, with no old and no new one in two of them."""
    old, new = 1 + 2 * np.unique(olds), 2 + 2 * np.unique(news)
    tails = np.concatenate([1 + 2 * olds, np.full_like(old, OUTSIDE), new])
    heads = np.concatenate([2 + 2 * news, old, np.full_like(new, OUTSIDE)])
    costs = np.append(-gains, np.zeros(len(old) + len(new)))
    return least_cost_flow(tails, heads, costs, np.ones_like(tails))[: len(gains)] > 0


@kernel
def _even_out(
    backwards: int,
    starts: np.ndarray,
    arcs: np.ndarray,
    bounds: np.ndarray,
    costs: np.ndarray,
    room: np.ndarray,
    excess: np.ndarray,
    prices: np.ndarray,
    nearness: np.ndarray,
    came_by: np.ndarray,
    reached: np.ndarray,
    queue: np.ndarray,
    queued: np.ndarray,
) -> None:
    """Sends away each vertex's excess, or `backwards` fetches what it lacks.

    `prices` keep every arc that has room from costing less than nothing, so a way never gets shorter.
    `nearness` is UNLIMITED less the distance from where the search began, and 0 between searches.
    """
    sign, size = 1 - 2 * backwards, len(excess)
    for first in range(1, size):
        while sign * excess[first] > 0:
            nearness[first], reached[0], queue[0] = UNLIMITED, first, first
            count, done, waiting, best, last = 1, 0, 1, 0, first
            while done < waiting:
                vertex = queue[done % size]
                done, queued[vertex] = done + 1, 0
                for slot in range(bounds[vertex], bounds[vertex + 1]):
                    arc, other = arcs[slot] ^ backwards, starts[arcs[slot] ^ 1]
                    cost = costs[arc >> 1] * (1 - 2 * (arc & 1)) + sign * (prices[vertex] - prices[other])
                    near = nearness[vertex] - cost
                    if room[arc] == 0 or near <= best or near <= nearness[other]:
                        continue
                    if nearness[other] == 0:
                        reached[count] = other
                        count += 1
                    nearness[other], came_by[other] = near, arcs[slot]
                    if other == OUTSIDE or sign * excess[other] < 0:
                        best, last = near, other
                    elif queued[other] == 0:
                        queue[waiting % size], queued[other] = other, 1
                        waiting += 1
            for slot in range(count):
                vertex = reached[slot]
                if nearness[vertex] > best:
                    prices[vertex] -= sign * (nearness[vertex] - best)
                nearness[vertex] = 0
            excess[first] -= sign
            excess[last] += sign
            while last != first:
                room[came_by[last] ^ backwards] -= 1
                room[came_by[last] ^ backwards ^ 1] += 1
                last = starts[came_by[last]]
