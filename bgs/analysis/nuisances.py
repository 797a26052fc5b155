"""Tracks that behave as no object does, whichever method made the masks.

An object comes from somewhere and goes somewhere. What is switched on and off in one place, or all over the
picture at once, is light or a fault. Anything doubtful stays an event.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.activity import spells_of
from bgs.analysis.geometry import alike, areas, corners, enclosing, shared_area
from bgs.analysis.places import series, stays_put, travelled, watched
from bgs.analysis.schemas import column, group_starts
from bgs.numerics.causes import BLINKING, CLOUD, FAINT, FAULT, FLASH, INSECT, SCREEN, WEATHER, WEB
from bgs.time import FOREVER, SECOND

FAINT_SHARE = 0.75  # of its frames, in which the method was unsure of a track
NEAR_SPELL = 60 * SECOND
# Flakes and insects, in the picture's heights and in their own sizes.
SMALL, FAST = 0.06, 4
LONGEST_FRAME = SECOND // 2  # at a lower rate, an object too can arrive between two frames
BLINKS, LONGEST_PAUSE = 3, 900 * SECOND
OFF_CENTRE = 0.1  # of its size, or a pixel and a half
DUTY = 0.8  # a track that is seen for less of its time is itself several blinks
LONGEST_FLASH = 5 * SECOND
INSIDE = 0.9  # of the box around a track, for it never to leave a screen
ACROSS = 0.8  # of the picture's width


class Nuisances(NamedTuple):
    """For each track, why it is no event, or ""; and since when that has gone on in its place."""

    causes: np.ndarray
    since: np.ndarray


def find(tracks: pa.Table, seconds: np.ndarray, spells: pa.Table) -> Nuisances:
    """Those among a day's tracks.

    `seconds` are those with an analysed frame, and `spells` the method's suppressed changes.
    """
    start, end, last = (column(tracks, name) for name in ("start", "end", "last_time"))
    found = np.where(is_faint(tracks) & ~travelled(tracks), FAINT, "").astype(object)
    for cause, chosen in _likenesses(tracks).items():
        found[(chosen | (found == FAINT)) & _near(tracks, spells_of(spells, cause))] = cause
    in_place = (end - last <= LONGEST_FRAME) & (column(tracks, "frames") > 1) & stays_put(tracks)
    # How many of its two ends are in sight, and not those of the footage.
    switches = 1 * watched(seconds, start - SECOND, start) + watched(seconds, last, end + SECOND // 2)
    for cause, chosen in _sudden(tracks, in_place & (switches == 2)).items():
        found[chosen] = cause
    blinks, first_blinks = _blinking(tracks, in_place, switches)
    found[blinks] = BLINKING
    found[_on_screens(tracks, spells_of(spells, SCREEN))] = SCREEN
    since = np.where(np.isin(found, ["", FAINT]), start, -FOREVER)
    since[blinks] = start[first_blinks]
    return Nuisances(found, since)


def is_faint(tracks: pa.Table) -> np.ndarray:
    """Whether the method was seldom sure of each track."""
    return column(tracks, "faint") > FAINT_SHARE * column(tracks, "frames")


def _likenesses(tracks: pa.Table) -> dict[str, np.ndarray]:
    """Whether each track moves as each cause does. A bird is sharp, and does not fall."""
    first, last = (corners(column(tracks, name)) for name in ("first_box", "last_box"))
    across, down = ((last - first)[:, :2] + (last - first)[:, 2:]).T / 2
    size = np.sqrt(column(tracks, "peak_box")[:, 2:].prod(axis=1))
    seconds = (column(tracks, "end") - column(tracks, "start")) / SECOND
    fast = column(tracks, "box")[:, 2:].max(axis=1) > FAST * size * seconds
    blurred = column(tracks, "faint") > (1 - FAINT_SHARE) * column(tracks, "frames")
    falling = fast & (down > abs(across)) & (size < SMALL * column(tracks, "source_size")[:, 1])
    hovering = blurred & ~travelled(tracks)
    return {CLOUD: hovering, WEB: hovering, INSECT: blurred & fast, WEATHER: blurred & fast | falling}


def _blinking(tracks: pa.Table, in_place: np.ndarray, switches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of those that keep appearing and vanishing around one point, and the first such of each."""
    whole, first, last = (corners(column(tracks, name)) for name in ("box", "first_box", "last_box"))
    slack = 2 * np.maximum(1.5, OFF_CENTRE * (whole[:, 2:] - whole[:, :2]))
    centred = [abs((box - whole)[:, :2] + (box - whole)[:, 2:]) <= slack for box in (first, last)]
    rows = np.flatnonzero(in_place & np.all(centred, axis=(0, 2)))
    start, end, seen = (column(tracks, name)[rows] for name in ("start", "end", "seen"))
    places, awaited = whole[rows], end + LONGEST_PAUSE

    def choose(row: int, open_: np.ndarray) -> int | None:
        same = open_[alike(places[open_], places[row])]
        awaited[same[:1]] = end[row] + LONGEST_PAUSE
        return same[0] if len(same) else None

    lamps = series(start, awaited, choose)
    unchanged = (alike(first, whole) & alike(last, whole))[rows]
    rapid = unchanged & (seen < DUTY * (end - start)) & (end - start > LONGEST_FLASH)
    often = np.bincount(lamps, switches[rows] + 2 * BLINKS * rapid)[lamps] >= 2 * BLINKS
    return rows[often], rows[lamps[often]]


def _sudden(tracks: pa.Table, candidates: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of those that briefly fill the picture's width from first to last, alone or together."""
    start, end = column(tracks, "start"), column(tracks, "end")
    quick = end - column(tracks, "last_time") <= LONGEST_FRAME // 2  # someone at the lens fills it soon too
    rows = np.flatnonzero(candidates & quick & (end - start <= LONGEST_FLASH))
    if not len(rows):
        return {}
    firsts = group_starts(start[rows])
    counts = np.diff(firsts, append=len(rows))
    size, first = column(tracks, "source_size")[rows], column(tracks, "first_box")[rows]
    extent = np.diff(enclosing(corners(first), firsts).reshape(-1, 2, 2), axis=1)[:, 0] / size[firsts]
    widths = np.minimum(first[:, 2], column(tracks, "last_box")[rows, 2]) / size[:, 0]
    # Two walkers who appear together at opposite edges are far apart, but not wide.
    wide = np.minimum(extent[:, 0], 2 * np.add.reduceat(widths, firsts)) >= ACROSS
    tall = extent[:, 1] >= ACROSS
    return {FLASH: rows[np.repeat(wide & tall, counts)], FAULT: rows[np.repeat(wide & ~tall, counts)]}


def _near(tracks: pa.Table, spells: pa.Table) -> np.ndarray:
    """Whether each track lies within a minute of one of these spells, which are in order and apart."""
    first, stop = (
        column(spells, "start") - NEAR_SPELL,
        np.append(column(spells, "end") + NEAR_SPELL, -FOREVER),
    )
    return column(tracks, "end") <= stop[first.searchsorted(column(tracks, "start"), "right") - 1]


def _on_screens(tracks: pa.Table, screens: pa.Table) -> np.ndarray:
    """Whether each track never leaves one of these screens."""
    start, end, boxes = column(tracks, "start"), column(tracks, "end"), corners(column(tracks, "box"))
    inside, places = np.zeros(len(tracks), bool), corners(column(screens, "box"))
    for first, stop, place in zip(column(screens, "start"), column(screens, "end"), places, strict=True):
        inside |= (first <= start) & (end <= stop) & (shared_area(boxes, place) >= INSIDE * areas(boxes))
    return inside
