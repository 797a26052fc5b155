"""Tracks that behave as no object does, whichever method made the masks.

An object comes from somewhere and goes somewhere. What is switched on and off in one place, or all over the
picture at once, is light or a fault. Anything doubtful stays an event.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis import judging
from bgs.analysis.activity import spells_of
from bgs.analysis.geometry import alike, areas, corners, enclosing, shared_area
from bgs.analysis.places import series, stays_put, watched
from bgs.analysis.schemas import column, group_starts
from bgs.numerics.causes import BLINKING, CLOUD, FAINT, FAULT, FLASH, INSECT, SCREEN, WEATHER, WEB
from bgs.time import FOREVER, SECOND

FAINT_SHARE = 0.5  # of its frames, in which the method was unsure of a track
STEADY, ACROSS_PATH = 0.25, 0.9  # of its frames doubted, and of its path sideways, for a plain crossing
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


def find(
    tracks: pa.Table, placed: pa.Table, gait: Mapping[str, np.ndarray], seconds: np.ndarray, spells: pa.Table
) -> Nuisances:
    """Those among a day's tracks, which are `placed` in the scene as well.

    `seconds` are those with an analysed frame, and `spells` the method's suppressed changes.
    """
    start, end, last = (column(tracks, name) for name in ("start", "end", "last_time"))
    found = _judged(placed, gait, seconds, spells)
    brief = (end - last <= LONGEST_FRAME) & (column(tracks, "frames") > 1)
    # How many of its two ends are in sight, and not those of the footage.
    switches = 1 * watched(seconds, start - SECOND, start) + watched(seconds, last, end + SECOND // 2)
    for cause, chosen in _sudden(tracks, brief & stays_put(tracks) & (switches == 2)).items():
        found[chosen] = cause
    since = np.where(np.isin(found, [WEATHER, INSECT, WEB, CLOUD, FLASH, FAULT]), -FOREVER, start)
    blinks, first_blinks = _blinking(placed, brief & stays_put(placed), switches)
    shown = _on_screens(tracks, spells_of(spells, SCREEN))
    found[blinks], since[blinks] = BLINKING, start[first_blinks]
    found[shown], since[shown] = SCREEN, -FOREVER
    return Nuisances(found, since)


def is_faint(tracks: pa.Table) -> np.ndarray:
    """Whether the method doubted each track in most of its frames."""
    return column(tracks, "faint") > FAINT_SHARE * column(tracks, "frames")


def _judged(
    tracks: pa.Table, gait: Mapping[str, np.ndarray], seconds: np.ndarray, spells: pa.Table
) -> np.ndarray:
    """The network's verdicts, for tracks like those that it was fitted to."""
    described, faint = judging.features(tracks, gait, seconds, spells), is_faint(tracks)
    odds = judging.odds(described)
    # Only the default method gives colours and doubts. In time-lapse, how a track moves says nothing.
    known = column(tracks, "appearance").any(axis=1) | (column(tracks, "faint") > 0)
    filmed = column(tracks, "seen") <= LONGEST_FRAME * column(tracks, "frames")
    verdicts = np.array(judging.VERDICTS, object)[1 + odds[:, 1:].argmax(axis=1)]
    # Dense traffic and people who stand resemble the other causes, so those need the method's doubt too.
    agreed = np.any([(verdicts == cause) & (described[cause] > 0) for cause in judging.NOTED], axis=0)
    distinct = np.isin(verdicts, [WEATHER, INSECT]) | (verdicts == WEB) & agreed
    distinct |= (verdicts == BLINKING) & (gait["gaps"] >= BLINKS)
    # Whatever the network says, what plainly goes straight across is a bird, a cat or a car.
    distinct &= (described["doubt"] > STEADY) | (abs(gait["across"]) < ACROSS_PATH * gait["path"])
    aside = (gait["rows"] > 0) & (known & filmed & distinct | faint) & (odds[:, 0] < 0)
    # The cause of a faint track is a guess, unless the method saw that cause too.
    return np.select([~aside, faint & ~agreed], ["", FAINT], verdicts)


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


def _on_screens(tracks: pa.Table, screens: pa.Table) -> np.ndarray:
    """Whether each track never leaves one of these screens."""
    start, end, boxes = column(tracks, "start"), column(tracks, "end"), corners(column(tracks, "box"))
    inside, places = np.zeros(len(tracks), bool), corners(column(screens, "box"))
    for first, stop, place in zip(column(screens, "start"), column(screens, "end"), places, strict=True):
        inside |= (first <= start) & (end <= stop) & (shared_area(boxes, place) >= INSIDE * areas(boxes))
    return inside
