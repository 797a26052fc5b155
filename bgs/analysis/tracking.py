"""From the blobs of a segment's frames to one track for each object. docs/events.md has the steps."""

from __future__ import annotations

import numpy as np

from bgs.analysis import carrying, fragments, geometry, linking, matching, tracklets
from bgs.analysis.fragments import Shares, Tracked
from bgs.analysis.linking import EDGE, chain_starts
from bgs.analysis.occupancy import Flow, count_objects
from bgs.analysis.schemas import offsets, ranges
from bgs.analysis.tracklets import Blobs, Tracklets
from bgs.time import SECOND

ANCHOR = 0.5  # seconds for which an object must be alone for its looks and motion to be known
SPECK = 3e-4  # of the picture; a smaller fragment of a blob is not followed, but goes where that blob goes
CRUMBLED = 3  # a blob with so many specks is an outline that has fallen apart, so they widen its box


def track(
    blobs: Blobs,
    colours: np.ndarray,
    times: np.ndarray,
    ends: np.ndarray,
    size: np.ndarray,
    origins: np.ndarray,
) -> Tracked:
    """Tracks blobs, which are in order of frames and then of falling area, in a picture of this size.

    It does so in the scene, where each frame's top left corner is at its `origins`, none below zero.
    """
    larger, kept, hosts = _without_specks(blobs, size)
    larger = larger._replace(places=larger.places + np.tile(origins[larger.frames], 2))
    tracked = _track(larger, colours[kept], times, ends, size, origins)
    places = tracked.rows.places - np.tile(origins[tracked.rows.frames], 2)
    lows = places[:, :2].clip(0, size - 1)
    tracked = tracked._replace(
        rows=tracked.rows._replace(places=np.hstack([lows, places[:, 2:].clip(lows + 1, size)]))
    )
    # A speck is shared out as its host is.
    order, bounds = np.argsort(tracked.share_blobs, kind="stable"), offsets(np.bincount(tracked.share_blobs))
    share_blobs, shares = ranges(bounds[hosts], bounds[hosts + 1])
    return tracked._replace(share_blobs=share_blobs, share_rows=tracked.share_rows[order[shares]])


def _without_specks(blobs: Blobs, size: np.ndarray) -> tuple[Blobs, np.ndarray, np.ndarray]:
    """The other blobs, with their specks' area; the old row of each; and the new row of each old one."""
    rows = np.arange(len(blobs.frames))
    parents = np.where(blobs.areas < SPECK * size.prod(), linking.merge_blobs(*blobs), rows)
    kept = np.flatnonzero(parents == rows)
    hosts = np.searchsorted(kept, parents)
    parts = np.bincount(hosts)
    around = geometry.enclosing(blobs.places[np.argsort(hosts, kind="stable")], offsets(parts)[:-1])
    places = np.where(parts[:, None] > CRUMBLED, around, blobs.places[kept])
    return Blobs(blobs.frames[kept], places, np.bincount(hosts, blobs.areas)), kept, hosts


def _track(
    blobs: Blobs,
    colours: np.ndarray,
    times: np.ndarray,
    ends: np.ndarray,
    size: np.ndarray,
    origins: np.ndarray,
) -> Tracked:
    frames, count = blobs.frames, len(blobs.frames)
    spans, seconds = ends - times, (np.stack([times, ends]) - times[0]) / SECOND
    fractions = blobs.places / np.tile(size, 2)
    moments = times[frames], ends[frames], times[frames], spans[frames]
    unknown = np.zeros((count, 2)), np.zeros((2, count, 0))
    followed, _ = linking.link(moments, np.ones(count), fractions, fractions, *unknown)

    graph = tracklets.cut(blobs, followed, spans / SECOND)
    evidence, stacked = tracklets.evidence(blobs, graph)
    evidence *= spans[frames] / SECOND
    on_screen = fractions - np.tile(origins[frames] / size, 2)
    at_edge = ((on_screen <= EDGE) | (on_screen >= 1 - EDGE)).any(axis=1) | np.isin(
        frames, [0, len(times) - 1]
    )
    flow = count_objects(blobs, graph, np.bincount(graph.of_row, evidence), seconds, at_edge)
    shares = _share(blobs, colours, seconds[0], size + origins.max(axis=0), graph, flow)
    return fragments.gather(blobs, colours, shares, evidence, stacked, seconds[0], spans, size)


def _share(
    blobs: Blobs, colours: np.ndarray, seconds: np.ndarray, size: np.ndarray, graph: Tracklets, flow: Flow
) -> Shares:
    """Joins the anchors into tracks, and shares out the blobs between them."""
    anchored = _anchored(graph, flow)
    previous, anchors = _previous(graph, flow, ~anchored), np.flatnonzero(anchored)
    starts, ends = (matching.sightings(blobs, seconds, colours, graph, anchors, step) for step in (1, -1))
    areas = np.bincount(graph.of_row, geometry.areas(blobs.places)) / np.diff(graph.bounds)
    owners, guesses, gone = [], [], []
    for before, way, after in matching.occlusions(anchors, starts, ends, graph, flow, areas):
        if before >= 0 and after >= 0:
            previous[anchors[after]] = anchors[before]
            gone.append(anchors[before])
        owners.append(anchors[max(before, after)])
        sides = ends.at(before) if before >= 0 else None, starts.at(after) if after >= 0 else None
        guesses.append(carrying.guess(blobs, seconds, *sides, *graph.rows_of(way), flow.counts[way] == 1))
    # What the flow does not use stays on the track that it was cut from, unless an object went another way.
    free = np.stack([flow.deaths, flow.births]) == flow.counts
    sources, targets = graph.edges[graph.linked & (flow.counts[graph.edges].sum(axis=1) < 2)].T
    loose = free[0, sources] & free[1, targets] & ~np.isin(sources, gone) & (previous[targets] == targets)
    previous[targets[loose]] = sources[loose]
    taken = anchored[graph.of_row]
    numbers, shared, places = carrying.fit(blobs, seconds, taken, guesses, size)
    alone = np.flatnonzero(taken | (np.bincount(shared, minlength=len(taken)) == 0))
    tracks = chain_starts(previous)[np.append(graph.of_row[alone], np.array(owners, np.int64)[numbers])]
    carried = np.arange(len(tracks)) >= len(alone)
    return Shares(tracks, np.append(alone, shared), np.vstack([blobs.places[alone], places]), carried)


def _anchored(graph: Tracklets, flow: Flow) -> np.ndarray:
    """The anchors: long tracklets that hold one object, or the longest in a chain of brief ones."""
    alone, durations = flow.counts == 1, graph.durations
    chains = chain_starts(_previous(graph, flow, alone))
    longest = np.zeros(len(chains))
    np.maximum.at(longest, chains, durations)
    lasting = np.bincount(chains, durations)[chains] > 2 * ANCHOR
    return alone & ((durations.round(3) >= ANCHOR) | (lasting & (durations == longest[chains])))


def _previous(graph: Tracklets, flow: Flow, among: np.ndarray) -> np.ndarray:
    """For each tracklet `among` these, the one that its only object came from alone; otherwise itself."""
    joined = (flow.along > 0) & (flow.counts[graph.edges] == 1).all(axis=1) & among[graph.edges].all(axis=1)
    previous = np.arange(len(among))
    previous[graph.edges[joined, 1]] = graph.edges[joined, 0]
    return previous
