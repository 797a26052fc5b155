"""Lasting changes: when a thing appeared or disappeared, and with which event, from tracks alone.

A method lets a still thing fade into the background, so its coming and its going may be days apart.
They are paired by their place. While the background holds a thing that is not there, a method shows a ghost:
the ground in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis import endings
from bgs.analysis.geometry import alike, areas, corners, shared_area, touching
from bgs.analysis.halts import PAUSE, REST, START_FROM_REST, Halts
from bgs.analysis.outlines import GHOST, THING
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import column, pairs_where, take
from bgs.time import FOREVER, SECOND

APPEARED, DISAPPEARED, EITHER = "appeared", "disappeared", "appeared or disappeared"
FADED = "faded"  # no change, but from then on the thing may go unseen
SOON = 2 * SECOND
FADING = 5 * SECOND  # the box of a still thing may change for so long as its track begins or ends
PARKED = 30 * SECOND  # the least rest of an object that comes and goes within one event
HIDDEN = 60 * SECOND  # what is seen in its place again so soon was only behind something
NOTICED = 180 * SECOND  # after a thing has gone, by when a method may call its place vacated
NOBODY = -1
GAIT = 0.15  # of its box, by which a walker may seem to grow or shrink
LOOKS = np.linspace(-10 * SECOND, 10 * SECOND, 100)  # around a change, at the size of who was there
MOMENTS = np.linspace(-SOON, SOON, 9)  # around a change, at which to look for who was there
LINGERING = 3  # of those moments

_BoxesAt = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the corners of these events at these times


class Change(NamedTuple):
    """A thing's coming or going."""

    time: int
    change: str
    corners: np.ndarray
    event: int  # the row of the event that brought or took it, or NOBODY
    witness: int  # the row of the event in whose source pixels the corners are


class _Rest(NamedTuple):
    event: int
    start: int
    end: int
    corners: np.ndarray
    bringer: int  # its own event if that came there, else one that was there as it began, or NOBODY
    leaver: int  # another event that went on from there as it began, or NOBODY
    taker: int  # as `bringer`, for its end
    load: int  # 1 if the leaver is clearly wider than it came, so it took the thing; -1 if narrower
    last_load: int  # the same for the taker
    outline: int


def find_changes(
    events: pa.Table,
    halts: Halts,
    analysed: np.ndarray,
    paths_of: Callable[[pa.Table], Paths],
    vacated: pa.Table | None = None,
) -> list[Change]:
    """The changes in one camera's `EVENTS`, in order of time, given their halts and the analysed spans.

    `vacated` has the `suppressed` rows with that cause.
    """
    starts = column(events, "start")
    resumed = starts - analysed[np.searchsorted(analysed[:, 0], starts, "right") - 1, 0] <= SOON
    halts = halts.take(np.argsort(halts.starts, kind="stable"))
    takings = halts.take((halts.kinds == PAUSE) | ((halts.kinds != REST) & ~resumed[halts.events]))
    resting, going = halts.take(halts.kinds == REST), takings.take(takings.kinds == START_FROM_REST)
    going = going.take(~_at_edge(going.corners, column(events, "source_size")[going.events]))
    boxes_at = _read_around(events, resting, going, paths_of)
    rests = _rests(events, resting, analysed, boxes_at)
    changes = []
    for place in _by_place(rests):
        there = False  # whether the thing was still there when last seen
        for rest, following in zip(place, [*place[1:], None], strict=True):
            came, witnessed = rest.bringer == rest.event, not resumed[rest.event]
            brought = rest.bringer != NOBODY and not came and witnessed
            set_off = brought and abs(starts[rest.bringer] - rest.start) <= SOON
            nature = _nature(rest, there, witnessed, set_off)
            if nature == GHOST:
                if witnessed and (rest.leaver != NOBODY or there or rest.taker == NOBODY):
                    event = rest.event if rest.leaver == NOBODY else rest.leaver
                    changes.append(Change(rest.start, DISAPPEARED, rest.corners, event, rest.event))
                # A ghost also ends by fading, so one that ends as someone passes needs a sign of its own.
                if there := rest.taker != NOBODY and (rest.outline == GHOST or rest.last_load < 0):
                    changes.append(Change(rest.end, APPEARED, rest.corners, rest.taker, rest.event))
            else:
                if came or brought or not (there or rest.start - analysed[0, 0] <= SOON):
                    event = rest.bringer if brought else rest.event if came or witnessed else NOBODY
                    change = APPEARED if nature else EITHER
                    changes.append(Change(rest.start, change, rest.corners, event, rest.event))
                if not (there := rest.taker == NOBODY):
                    change = DISAPPEARED if nature else EITHER
                    changes.append(Change(rest.end, change, rest.corners, rest.taker, rest.event))
            time, taker = _taking(takings, rest, following) if there else (0, NOBODY)
            if taker != NOBODY:
                changes.append(Change(time, DISAPPEARED, rest.corners, taker, rest.event))
                there = False
        if there and analysed[-1, 1] - place[-1].end > HIDDEN:
            changes.append(Change(place[-1].end, FADED, place[-1].corners, NOBODY, place[-1].event))

    # What was there before the footage began has no rest, and shows only in how it sets off.
    going = going.take(~np.isin(going.events, [c.event for c in changes if c.change == DISAPPEARED]))
    going = going.take(_present(events, going.events, going.starts - SOON, going.corners, boxes_at) == NOBODY)
    for event, time, box in zip(going.events.tolist(), going.starts.tolist(), going.corners, strict=True):
        changes.append(Change(time, DISAPPEARED, box, event, event))
    if vacated:
        changes = _with_vacated(
            changes, events, column(vacated, "start"), corners(column(vacated, "box")), paths_of
        )
    return sorted(changes, key=lambda change: change.time)


def _with_vacated(
    changes: list[Change],
    events: pa.Table,
    times: np.ndarray,
    places: np.ndarray,
    paths_of: Callable[[pa.Table], Paths],
) -> list[Change]:
    """Adds the things that left these places and that no track shows going.

    A patch of light goes too, so it must have been seen to come, or someone must be there.
    """
    boxes_at = _read_paths(events, _near(events, times, places)[1], paths_of)
    takers = _present(events, np.full(len(times), NOBODY), times, places, boxes_at).tolist()
    known_times = np.array([change.time for change in changes], np.int64)
    known_places = np.array([change.corners for change in changes]).reshape(-1, 4)
    taken, faded = [], set()
    for time, place, taker in zip(times.tolist(), places, takers, strict=True):
        rows = np.flatnonzero(_within(known_places, place[None]) & (known_times <= time + HIDDEN))
        row = max(rows, key=lambda row: known_times[row], default=None)
        last = None if row is None or row in faded else changes[row]
        if last and last.change in (DISAPPEARED, EITHER) and time - last.time <= NOTICED:
            continue
        if last and last.change == FADED:
            taken.append(Change(time, DISAPPEARED, last.corners, taker, last.witness))
            faded.add(row)
        elif taker != NOBODY:
            taken.append(Change(time, DISAPPEARED, place, taker, taker))
    return [change for row, change in enumerate(changes) if row not in faded] + taken


def _nature(rest: _Rest, there: bool, witnessed: bool, set_off: bool) -> int:
    """Whether a rest is of a THING or of a GHOST; 0 if nothing tells.

    A thing may be `there` already. The rest's start may be `witnessed`, and an event may `set_off` then.
    """
    handed = witnessed and rest.leaver != NOBODY
    if rest.bringer == rest.event and not handed:
        return THING  # it moved there
    if rest.outline:
        return rest.outline
    if handed and (there or set_off):
        return GHOST
    if there or (witnessed and not handed):
        return THING
    # A thing is brought by who comes wider than they go, and taken by who goes wider.
    return int(np.sign(rest.last_load - rest.load)) or THING * (rest.taker == rest.event)


def _read_around(
    events: pa.Table, rests: Halts, going: Halts, paths_of: Callable[[pa.Table], Paths]
) -> _BoxesAt:
    """Reads at once the paths of all events that may have to do with these halts, as each read is slow."""
    times = [column(events, "start")[rests.events], rests.starts, rests.ends, going.starts - SOON]
    _, near = _near(events, np.concatenate(times), np.vstack([*[rests.corners] * 3, going.corners]))
    return _read_paths(events, np.append(near, rests.events), paths_of)


def _read_paths(events: pa.Table, wanted: np.ndarray, paths_of: Callable[[pa.Table], Paths]) -> _BoxesAt:
    rows = np.unique(wanted)
    paths = paths_of(take(events, rows))
    return lambda asked, times: paths.at(np.searchsorted(rows, asked), times)


def _rests(events: pa.Table, rests: Halts, analysed: np.ndarray, boxes_at: _BoxesAt) -> list[_Rest]:
    """The rests that begin or end their event, or last long, with who brought and who took each."""
    own = take(events, rests.events)
    start, end = column(own, "start"), column(own, "end")
    # Whether its track begins and ends with it: near its place, as a box in a merge may be, or right in it.
    (began, arose), (ended, stayed) = (
        (time <= FADING) & [touching(box, rests.corners), _within(box, rests.corners)]
        for time, box in (
            (rests.starts - start, corners(column(own, "first_box"))),
            (end - rests.ends, corners(column(own, "last_box"))),
        )
    )
    stayed &= endings.ended(own, np.zeros(0)) != endings.LEFT  # over the picture's edge
    start = np.where(began, start, rests.starts)
    times, places = np.append(start, rests.ends), np.tile(rests.corners, (2, 1))
    # A long rest may fade just as someone goes by, so its taker has to linger.
    least = np.append(np.ones(len(start)), np.where(stayed & (rests.ends - start > HIDDEN), LINGERING, 1))
    present = _present(events, np.tile(rests.events, 2), times, places, boxes_at, least)
    leavers, others = present.reshape(2, -1)
    others[~ended | (analysed[np.searchsorted(analysed[:, 0], end) - 1, 1] - end <= SOON)] = NOBODY
    # A track may stay with what its object put down, while the object goes on as a new event.
    leavers[~began & (abs(column(events, "start")[leavers] - start) > SOON)] = NOBODY
    bringers = np.where(arose | (began & (leavers != NOBODY)), leavers, rests.events)
    takers = np.where(stayed | (others != NOBODY), others, rests.events)
    carriers = np.block([[bringers, others], [leavers, others]]).T
    loads = _loads(events, carriers, places, times, boxes_at).reshape(2, -1)
    who = bringers, leavers, takers, *loads, rests.outlines
    found = map(_Rest, rests.events, start.tolist(), rests.ends.tolist(), rests.corners, *who)
    return [r for r in found if r.end - r.start >= PARKED or not r.bringer == r.event == r.taker]


def _by_place(rests: list[_Rest]) -> list[list[_Rest]]:
    """The rests in each place, in order, with those joined between which the thing was only hidden."""
    places: list[list[_Rest]] = []
    boxes = np.zeros((len(rests), 4), np.int64)  # the latest in each place
    for rest in rests:
        same = np.flatnonzero(alike(boxes[: len(places)], rest.corners[None]))
        if not len(same):
            boxes[len(places)] = rest.corners
            places.append([rest])
            continue
        boxes[same[-1]], place = rest.corners, places[same[-1]]
        last = place[-1]
        moved = last.event != rest.event and (last.taker == last.event or rest.bringer == rest.event)
        faded = last.taker == NOBODY and rest.bringer != NOBODY and rest.start - last.end > SOON
        if rest.start - last.end <= HIDDEN and not (moved or faded or last.outline * rest.outline < 0):
            place[-1] = last._replace(
                end=rest.end, taker=rest.taker, last_load=rest.last_load, outline=last.outline or rest.outline
            )
        else:
            place.append(rest)
    return places


def _taking(takings: Halts, rest: _Rest, following: _Rest | None) -> tuple[int, int]:
    """When a thing that has faded was taken, and by which event: the first there to grow by half its size."""
    # Who takes it may be there for a while before its ghost shows.
    until = following.start - (HIDDEN if following.outline == GHOST else FADING) if following else FOREVER
    near = takings.take(slice(*np.searchsorted(takings.starts, [rest.end, until])))
    size, place = areas(rest.corners[None]), rest.corners[None]
    near = near.take(np.flatnonzero(2 * near.gains >= size))
    starts_there = (near.gains <= 4 * size) & (4 * shared_area(near.corners, place) >= size)
    rows = np.flatnonzero(np.where(near.kinds == PAUSE, touching(near.corners, place), starts_there))
    return (int(near.ends[rows[0]]), int(near.events[rows[0]])) if len(rows) else (0, NOBODY)


def _near(events: pa.Table, times: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each place's number, paired with each moving event that may be there around its time, as two rows."""
    start, end, boxes = column(events, "start"), column(events, "end"), corners(column(events, "box"))

    def is_near(asked: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (end[rows] > times[asked] - SOON) & touching(boxes[rows], places[asked])

    firsts = np.searchsorted(np.maximum.accumulate(end), times - SOON)
    pairs = pairs_where(firsts, np.searchsorted(start, times + SOON), is_near)
    tips = (corners(column(events, name)[pairs[1]]) for name in ("first_box", "last_box"))
    return pairs[:, ~np.logical_and(*(alike(boxes[pairs[1]], tip) for tip in tips))]


def _present(
    events: pa.Table,
    own: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    boxes_at: _BoxesAt,
    least: np.ndarray | int = 1,
) -> np.ndarray:
    """For each place, the moving event other than its `own` that is most there around its time, or NOBODY.

    It has to be there at so many of the `MOMENTS`, at `least`.
    """
    pairs = _near(events, times, places)
    asked, rows = pairs[:, pairs[1] != own[pairs[0]]]
    found, (moments, covered) = np.full(len(own), NOBODY), np.zeros((2, len(asked)))
    for moment in MOMENTS:
        box = boxes_at(rows, times[asked] + moment)
        moments += touching(box, places[asked])
        covered += shared_area(box, places[asked]) / areas(places[asked])
    scores = (moments + covered) * (moments >= np.broadcast_to(least, len(own))[asked])
    order = np.argsort(scores)[np.count_nonzero(scores == 0) :]
    found[asked[order]] = rows[order]  # the best is written last
    return found


def _loads(
    events: pa.Table, carriers: np.ndarray, places: np.ndarray, times: np.ndarray, boxes_at: _BoxesAt
) -> np.ndarray:
    """Whether what left each place is clearly wider for its height than what came (1), or narrower (-1).

    `carriers` has the event that came and the one that left, which is mostly the same.
    """
    loads, sizes = np.zeros(len(carriers), int), column(events, "source_size")
    for row in np.flatnonzero((carriers != NOBODY).all(axis=1)):
        came, left = carriers[row]
        boxes, place = boxes_at(np.where(LOOKS < 0, came, left), times[row] + LOOKS), places[row, None]
        whole = ~touching(boxes, place) & ~_at_edge(boxes, sizes[came])
        before, after = (boxes[whole & side] for side in (LOOKS < 0, LOOKS > 0))
        if len(before) and len(after):
            was, now = (np.median(areas(own) / (own[:, 3] - own[:, 1]) ** 2) for own in (before, after))
            gain = (now - was) * (after[0, 3] - after[0, 1]) ** 2
            loads[row] = np.sign(gain) * (abs(gain) >= max(areas(place)[0] / 2, GAIT * areas(after)[0]))
    return loads


def _within(boxes: np.ndarray, places: np.ndarray) -> np.ndarray:
    return 2 * shared_area(boxes, places) >= np.minimum(areas(boxes), areas(places))


def _at_edge(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.minimum(places[:, :2], sizes - places[:, 2:]).min(axis=1) <= 0
