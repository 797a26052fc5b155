"""When paths cross a line, and how long they stay in a region. Jitter counts once, and flutter never."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis import endings, geometry
from bgs.analysis.geometry import Line, Polygon
from bgs.analysis.halts import LASTING
from bgs.analysis.paths import Paths
from bgs.analysis.places import STEADY, TRAVEL
from bgs.analysis.schemas import column, offsets, ranges, take
from bgs.time import SECOND

BRIEF = SECOND  # to be back sooner than this is jitter, however far the box jumped
STREAK, FLAT = 8, 2.5  # a streak is under so many pixels high, and over so many times as wide
SPECK = 1e-3  # of the picture, in its usual box
ON_EDGE = 1e-3  # pixels


class Crossings(NamedTuple):
    """Crossings of a line."""

    events: np.ndarray
    times: np.ndarray
    forward: np.ndarray


class Stays(NamedTuple):
    """Stays in a region."""

    events: np.ndarray
    times: np.ndarray  # of entering
    ends: np.ndarray
    last_events: np.ndarray  # those that end them: others, where a still object faded in between


def crossings(paths: Paths, line: Line) -> Crossings:
    """Each time that a path gets from one side of the line to the other, between the line's two points."""
    feet, edges = geometry.feet(paths.corners), np.array([line])
    places, forward = geometry.intersections(feet, np.diff(paths.events) == 0, edges)
    events, times = paths.events[places.astype(int)], _times(paths, places)
    again = np.flatnonzero(np.diff(events) == 0)
    jitter = again[_is_jitter(paths, feet, edges, places[again], places[again + 1])]
    firsts = np.delete(np.arange(len(places)), jitter + 1)
    net = np.add.reduceat(2 * forward - 1, firsts)
    # A path that never gets clear of the line has not crossed it. Most are clear at their first vertex.
    ends = paths.bounds[events[firsts]], paths.bounds[events[firsts] + 1] - 1
    unsure = ~_is_clear(feet[ends[0]], paths.corners[ends[0]], edges)
    net[unsure] *= _get_clear(paths, feet, edges, ends[0][unsure], ends[1][unsure] + 1)
    return Crossings(events[firsts[net != 0]], times[firsts[net != 0]], net[net != 0] > 0)


def visits(paths: Paths, ends: np.ndarray, region: Polygon) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The event, entry and exit of each time that a path is in the region, given when each event ends."""
    feet, edges = geometry.feet(paths.corners), geometry.outline(region)
    places, _ = geometry.intersections(feet, np.diff(paths.events) == 0, edges)
    firsts, lasts = paths.bounds[:-1], paths.bounds[1:] - 1
    begins = geometry.contains(edges, feet[firsts])
    remains = (begins + np.bincount(paths.events[places.astype(int)], minlength=len(firsts))) % 2 == 1
    entries, exits = np.sort(np.concatenate([firsts[begins], places, lasts[remains]])).reshape(-1, 2).T
    events = paths.events[entries.astype(int)]
    again = np.flatnonzero(np.diff(events) == 0)
    jitter = again[_is_jitter(paths, feet, edges, exits[again], entries[again + 1])]
    entries, events = np.delete(entries, jitter + 1), np.delete(events, jitter + 1)
    exits = np.delete(exits, jitter)
    left = np.where(exits == lasts[events], ends[events], _times(paths, exits))
    # Feet that go back over the edge by which they came may only have grazed the region.
    came, went = (feet[at.astype(int)] + _along(feet, at) for at in (entries, exits))
    entered = _times(paths, entries)
    grazed = (geometry.distances((came + went) / 2, edges) < ON_EDGE) & (left - entered < LASTING)
    grazed[grazed] = _is_jitter(paths, feet, edges, entries[grazed], exits[grazed])
    return events[~grazed], entered[~grazed], left[~grazed]


def stays(events: pa.Table, owners: np.ndarray, entries: np.ndarray, exits: np.ndarray) -> Stays:
    """The `visits` of these `EVENTS` as stays.

    An object that stops fades into the background. Its stay goes on with the next event, of its size, that
    begins in its place.
    """
    ends, last_events, kept = exits.copy(), owners.copy(), np.ones(len(owners), bool)
    stopped = np.flatnonzero((exits == column(events, "end")[owners]) & (exits - entries >= LASTING))
    stopped = stopped[endings.ended(take(events, owners[stopped]), np.zeros(0)) == endings.STOPPED]
    begun = np.flatnonzero(entries == column(events, "start")[owners])
    times, sizes = entries[begun], column(events, "peak_box")[owners[begun], 2:].prod(axis=1)
    firsts = geometry.corners(column(events, "first_box")[owners[begun]])
    lasts = geometry.corners(column(events, "last_box")[owners[stopped]])
    for row, place in zip(stopped[::-1], lasts[::-1, None], strict=True):  # so that a chain gets its last end
        later = slice(np.searchsorted(times, exits[row]), None)
        alike = geometry.touching(firsts[later], place) & (2 * sizes[later] >= geometry.areas(place))
        for other in begun[later][alike & kept[begun[later]]][:1]:
            ends[row], last_events[row], kept[other] = ends[other], last_events[other], False
    return Stays(owners[kept], entries[kept], ends[kept], last_events[kept])


def flutters(events: pa.Table, paths: Paths) -> np.ndarray:
    """Which `EVENTS` are streaks or specks that come and go in one place, as a tape or a ripple does."""
    firsts, sizes = paths.bounds[:-1], paths.corners[:, 2:] - paths.corners[:, :2]
    width, height = np.add.reduceat(sizes, firsts).T / np.diff(paths.bounds)
    fitful = column(events, "seen") < STEADY * (column(events, "end") - column(events, "start"))
    speck = width * height < SPECK * column(events, "source_size").prod(axis=1)
    streak = (height < STREAK) & (width > FLAT * height)
    feet = geometry.feet(paths.corners)
    travel = (np.maximum.reduceat(feet, firsts) - np.minimum.reduceat(feet, firsts)).max(axis=1)
    stays_put = travel < TRAVEL * column(events, "peak_box")[:, 2:].max(axis=1)
    return np.where(streak, fitful | stays_put, speck & fitful & stays_put)


def _along(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How far the values change from the vertex before each place. 1.5 is halfway from vertex 1 to 2."""
    before = places.astype(int)
    return ((values[np.ceil(places).astype(int)] - values[before]).T * (places - before)).T


def _times(paths: Paths, places: np.ndarray) -> np.ndarray:
    return paths.times[places.astype(int)] + _along(paths.times, places).astype(np.int64)


def _is_jitter(
    paths: Paths, feet: np.ndarray, edges: np.ndarray, away: np.ndarray, back: np.ndarray
) -> np.ndarray:
    """Whether a path is back on an edge very soon, or without having got clear of it."""
    middles = (away + back) / 2  # there may be no vertex, as between the arms of a U
    before = middles.astype(int)
    clear = _is_clear(feet[before] + _along(feet, middles), paths.corners[before], edges)
    clear |= _get_clear(paths, feet, edges, away.astype(int) + 1, back.astype(int) + 1)
    return ~clear | (_times(paths, back) - _times(paths, away) < BRIEF)


def _get_clear(
    paths: Paths, feet: np.ndarray, edges: np.ndarray, firsts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Whether any vertex in each of these ranges is clear of the edges."""
    bounds, (_, vertices) = offsets(stops - firsts), ranges(firsts, stops)
    return np.diff(offsets(_is_clear(feet[vertices], paths.corners[vertices], edges))[bounds]) > 0


def _is_clear(feet: np.ndarray, corners: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return geometry.distances(feet, edges) > geometry.slack(corners)
