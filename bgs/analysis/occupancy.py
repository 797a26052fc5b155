"""How many objects each tracklet holds, as a flow of least cost through the graph of tracklets.

An object is a unit of flow. It earns the evidence of each tracklet that it is the first to pass through, and
pays for appearing, for vanishing and for sharing a blob. Costs are in seconds of evidence. This is the
network of Zhang, Li and Nevatia (CVPR 2008), with nodes that take more than one unit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.analysis.flows import OUTSIDE, UNLIMITED, least_cost_flow
from bgs.analysis.tracklets import Blobs, Tracklets

ENTRY = 0.5  # to appear or vanish at the edge of the picture, or at the border of the segment
BIRTH = 1.0  # to do so elsewhere, with a blob that does
LOSS = 3.0  # to do so in a blob that goes on
SHARING = 0.02  # for each second that a second object spends in a blob; any more pay twice that
TRANSFER = 0.05  # to pass from one track to another
LEAP = 0.5  # to do so without touching, as behind a post
MISSING = 0.7  # for each second in which it is in no blob
SQUEEZE = 0.4  # for a further object to pass between blobs of very different areas, by the log of their ratio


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
    sharing = SHARING * (stops - starts + 0.1)
    # A tracklet is an arc from its entrance to its exit, once for each level of sharing.
    entrances, outside = 1 + 2 * np.arange(len(evidence)), np.full(len(evidence), OUTSIDE)
    exits = entrances + 1
    arcs = [
        (outside, entrances, birth, UNLIMITED),
        (exits, outside, death, UNLIMITED),
        (exits[sources], entrances[targets], passing, 1),
        (exits[sources], entrances[targets], squeezing, UNLIMITED),
        (entrances, exits, -evidence, 1),
        (entrances, exits, sharing, 1),
        (entrances, exits, 2 * sharing, UNLIMITED),
    ]
    tails, heads, costs, limits = zip(*arcs, strict=True)
    sizes = list(map(len, costs))
    units = least_cost_flow(np.hstack(tails), np.hstack(heads), np.hstack(costs), np.repeat(limits, sizes))
    births, deaths, passed, squeezed, *levels = np.split(units, np.cumsum(sizes)[:-1])
    return Flow(np.sum(levels, axis=0), births, deaths, passed + squeezed)
