"""How many objects each tracklet holds, as a flow of least cost through the graph of tracklets.

An object is a unit of flow. It earns the evidence of each tracklet that it is the first to pass through, and
pays for appearing, for vanishing and for sharing a blob. Costs are in seconds of evidence. This is the
network of Zhang, Li and Nevatia (CVPR 2008), with nodes that take more than one unit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.analysis.schemas import offsets
from bgs.analysis.tracklets import Blobs, Tracklets
from bgs.numerics.jit import kernel

ENTRY = 0.5  # to appear or vanish at the edge of the picture, or at the border of the segment
BIRTH = 1.0  # to do so elsewhere, with a blob that does
LOSS = 3.0  # to do so in a blob that goes on
SHARING = 0.02  # for each second that a second object spends in a blob; a third pays twice that
TRANSFER = 0.05  # to pass from one track to another
LEAP = 0.5  # to do so without touching, as behind a post
MISSING = 0.7  # for each second in which it is in no blob
SQUEEZE = 0.4  # for a further object to pass between blobs of very different areas, by the log of their ratio
LEVELS = 3  # the cost of sharing stops rising at this many objects
BATCH = 4000  # tracklets that are solved together


class Flow(NamedTuple):
    """Numbers of objects."""

    counts: np.ndarray  # in each tracklet
    births: np.ndarray  # that appear at its start
    deaths: np.ndarray
    along: np.ndarray  # each edge


def count_objects(
    blobs: Blobs, graph: Tracklets, evidence: np.ndarray, times: np.ndarray, at_edge: np.ndarray
) -> Flow:
    """The flow, given tracklets' evidence, when frames start and end in seconds, and the rows at an edge."""
    flow = Flow(*(np.zeros(count, np.int64) for count in [len(evidence)] * 3 + [len(graph.edges)]))
    firsts, lasts = graph.tips()
    starts, stops = times[0, blobs.frames[firsts]], times[1, blobs.frames[lasts]]
    sources, targets = graph.edges.T
    birth, death = (
        np.where(
            at_edge[rows], ENTRY, np.where(np.bincount(ends[~graph.leaps], minlength=len(rows)), LOSS, BIRTH)
        )
        for rows, ends in ((firsts, targets), (lasts, sources))
    )
    ratio = abs(np.log(blobs.areas[lasts[sources]] / blobs.areas[firsts[targets]]))
    missing = np.maximum(0, starts[targets] - stops[sources])
    passing = TRANSFER * (~graph.linked + ratio) + MISSING * missing + LEAP * graph.leaps
    squeezing = passing + SQUEEZE * np.maximum(0, ratio - 0.5)
    sharing = SHARING * (stops - starts + 0.1) * np.arange(1, LEVELS)[:, None]
    node_costs = np.vstack([birth, death, -evidence, sharing])

    # Noise is most of the graph, and no way through it earns what it costs.
    before, after = evidence - birth, evidence - death
    order = np.argsort(sources, kind="stable")
    _best_ways(sources[order], targets[order], passing[order], evidence, before, after)
    worthwhile = before + after - evidence > 0
    usable = before[sources] + after[targets] - passing > 0
    parts = _components(len(evidence), graph.edges[usable])
    alone = np.bincount(parts)[parts] == 1
    for numbers in flow[:3]:
        numbers[alone] = worthwhile[alone]
    # Solving takes more than linear time, so a tangle that is too large, as of leaves, is cut by time.
    sizes, order = np.bincount(parts, ~alone).astype(np.int64), np.argsort(parts, kind="stable")
    ranks = np.argsort(order) - offsets(np.bincount(parts))[parts]
    batches = np.where(alone, -1, offsets(sizes)[parts] // BATCH + ranks // BATCH)
    usable &= batches[sources] == batches[targets]
    for batch in np.unique(batches[~alone]):
        nodes, edges = np.flatnonzero(batches == batch), np.flatnonzero(usable & (batches[sources] == batch))
        ends = np.searchsorted(nodes, graph.edges[edges])
        through, along = _solve(ends, node_costs[:, nodes], np.stack([passing[edges], squeezing[edges]]))
        flow.births[nodes], flow.deaths[nodes], flow.counts[nodes] = *through[:2], through[2:].sum(axis=0)
        flow.along[edges] = along.sum(axis=0)
    return flow


@kernel
def _best_ways(
    sources: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    evidence: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    """Raises `before` and `after` to the most that a lone object earns up to, and from, each tracklet."""
    for edge in range(len(costs)):
        source, target = sources[edge], targets[edge]
        before[target] = max(before[target], before[source] - costs[edge] + evidence[target])
    for edge in range(len(costs) - 1, -1, -1):
        source, target = sources[edge], targets[edge]
        after[source] = max(after[source], after[target] - costs[edge] + evidence[source])


def _components(count: int, edges: np.ndarray) -> np.ndarray:
    """A number for each node, which it shares with those that it is connected to."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(edges)), edges.T), (count, count)), False)[1]


def _solve(
    edges: np.ndarray, node_costs: np.ndarray, edge_costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The units that pay each cost: a node's for birth, death and each level; an edge's for two levels."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    count = node_costs.shape[1]
    nodes = np.arange(count)
    # A node is an arc from its entrance to its exit. One more vertex is the world outside.
    entrances, exits, outside = nodes, nodes + count, np.full(count, 2 * count)
    tails = np.concatenate([outside, exits, *[entrances] * LEVELS, *[exits[edges[:, 0]]] * 2])
    heads = np.concatenate([entrances, outside, *[exits] * LEVELS, *[entrances[edges[:, 1]]] * 2])
    limits = np.repeat(
        [np.inf, 1, np.inf, 1, np.inf], [2 * count, (LEVELS - 1) * count, count, *[len(edges)] * 2]
    )
    arcs = np.arange(len(tails))
    balance = coo_array((np.repeat([-1, 1], len(arcs)), (np.append(tails, heads), np.tile(arcs, 2))))
    solved = linprog(
        np.append(node_costs, edge_costs),
        A_eq=balance,
        b_eq=np.zeros(2 * count + 1),
        bounds=np.column_stack([0 * arcs, limits]),
        method="highs-ds",  # the simplex ends on a vertex, and a network's vertices are whole numbers
        options={"presolve": False},
    )
    units = np.rint(solved.x).astype(np.int64)
    return units[: node_costs.size].reshape(-1, count), units[node_costs.size :].reshape(2, -1)
