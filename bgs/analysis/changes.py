"""Lasting changes: when a thing appeared or disappeared, and with which event, from tracks alone.

A method lets a still thing fade into the background, so its coming and its going may be days apart.
They are paired by their place. Some methods then show a ghost: the ground that the thing had covered.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import alike, areas, corners, shared_area, touching
from bgs.analysis.halts import PAUSE, REST, START_FROM_REST, Halts
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import column, pairs_where, take
from bgs.time import FOREVER, SECOND

APPEARED, DISAPPEARED = "appeared", "disappeared"
SOON = 2 * SECOND
FADING = 5 * SECOND  # the box of a still thing may change for so long as its track begins or ends
PARKED = 30 * SECOND  # the least rest of an object that comes and goes within one event
HIDDEN = 60 * SECOND  # what is seen in its place again so soon was only behind something
NOBODY = -1
GAIT = 0.15  # of its box, by which a walker may seem to grow or shrink
LOOKS = np.linspace(-10 * SECOND, 10 * SECOND, 100)  # around a change, at the size of who was there
MOMENTS = np.linspace(-SOON, SOON, 9)  # around a change, at which to look for who was there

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


def find_changes(
    events: pa.Table, halts: Halts, analysed: np.ndarray, paths_of: Callable[[pa.Table], Paths]
) -> list[Change]:
    """The changes in one camera's `EVENTS`, in order of time, given their halts and the analysed spans."""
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
            brought = rest.bringer not in (NOBODY, rest.event) and not resumed[rest.event]
            set_off = brought and abs(starts[rest.bringer] - rest.start) <= SOON
            if rest.leaver != NOBODY and not resumed[rest.event] and (there or rest.load > 0 or set_off):
                changes.append(Change(rest.start, DISAPPEARED, rest.corners, rest.leaver, rest.event))
                there = False
                continue  # the rest is of a ghost
            if resumed[rest.event] and rest.bringer != rest.event and rest.last_load < 0 and not there:
                changes.append(Change(rest.end, APPEARED, rest.corners, rest.taker, rest.event))
                there = True  # the rest was of the ground, before the thing was put on it
            else:
                if rest.bringer == rest.event or not (there or rest.start - analysed[0, 0] <= SOON):
                    own = rest.bringer == rest.event or not resumed[rest.event]
                    event = rest.bringer if brought else rest.event if own else NOBODY
                    changes.append(Change(rest.start, APPEARED, rest.corners, event, rest.event))
                there = rest.taker == NOBODY
            time, taker = _taking(takings, rest, following) if there else (rest.end, rest.taker)
            if not (there := taker == NOBODY):
                changes.append(Change(time, DISAPPEARED, rest.corners, taker, rest.event))

    # What was there before the footage began has no rest, and shows only in how it sets off.
    going = going.take(~np.isin(going.events, [c.event for c in changes if c.change == DISAPPEARED]))
    going = going.take(_present(events, going.events, going.starts - SOON, going.corners, boxes_at) == NOBODY)
    for event, time, box in zip(going.events.tolist(), going.starts.tolist(), going.corners, strict=True):
        changes.append(Change(time, DISAPPEARED, box, event, event))
    return sorted(changes, key=lambda change: change.time)


def _read_around(
    events: pa.Table, rests: Halts, going: Halts, paths_of: Callable[[pa.Table], Paths]
) -> _BoxesAt:
    """Reads at once the paths of all events that may have to do with these halts, as each read is slow."""
    times = [column(events, "start")[rests.events], rests.starts, rests.ends, going.starts - SOON]
    _, near = _near(events, np.concatenate(times), np.vstack([*[rests.corners] * 3, going.corners]))
    rows = np.union1d(near, rests.events)
    paths = paths_of(take(events, rows))
    return lambda asked, times: paths.at(np.searchsorted(rows, asked), times)


def _rests(events: pa.Table, rests: Halts, analysed: np.ndarray, boxes_at: _BoxesAt) -> list[_Rest]:
    """The rests that begin or end their event, or last long, with who brought and who took each."""
    own = take(events, rests.events)
    start, end = column(own, "start"), column(own, "end")
    began, ended = (
        (time <= FADING)
        & (2 * shared_area(box, rests.corners) >= np.minimum(areas(box), areas(rests.corners)))
        for time, box in (
            (rests.starts - start, corners(column(own, "first_box"))),
            (end - rests.ends, corners(column(own, "last_box"))),
        )
    )
    lasting = began | ended | (rests.ends - rests.starts >= PARKED)
    start, end = np.where(began, start, rests.starts)[lasting], end[lasting]
    rests, began, ended = rests.take(lasting), began[lasting], ended[lasting]
    times, places = np.append(start, rests.ends), np.tile(rests.corners, (2, 1))
    leavers, others = _present(events, np.tile(rests.events, 2), times, places, boxes_at).reshape(2, -1)
    others[~ended | (analysed[np.searchsorted(analysed[:, 0], end) - 1, 1] - end <= SOON)] = NOBODY
    # A track may stay with what its object put down, while the object goes on as a new event.
    leavers[~began & (abs(column(events, "start")[leavers] - start) > SOON)] = NOBODY
    bringers, takers = np.where(began, leavers, rests.events), np.where(ended, others, rests.events)
    carriers = np.block([[bringers, others], [leavers, others]]).T
    loads = _loads(events, carriers, places, times, boxes_at).reshape(2, -1)
    who = bringers, leavers, takers, *loads
    return list(map(_Rest, rests.events, start.tolist(), rests.ends.tolist(), rests.corners, *who))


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
        if rest.start - last.end <= HIDDEN and not (moved or faded):
            place[-1] = last._replace(end=rest.end, taker=rest.taker, last_load=rest.last_load)
        else:
            place.append(rest)
    return places


def _taking(takings: Halts, rest: _Rest, following: _Rest | None) -> tuple[int, int]:
    """When a thing that has faded was taken, and by which event: the first there to grow by half its size."""
    until = following.start - FADING if following else FOREVER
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
    events: pa.Table, own: np.ndarray, times: np.ndarray, places: np.ndarray, boxes_at: _BoxesAt
) -> np.ndarray:
    """For each place, the moving event other than its `own` that is most there around its time, or NOBODY."""
    pairs = _near(events, times, places)
    asked, rows = pairs[:, pairs[1] != own[pairs[0]]]
    found, scores = np.full(len(own), NOBODY), np.zeros(len(asked))
    for moment in MOMENTS:
        box = boxes_at(rows, times[asked] + moment)
        scores += touching(box, places[asked]) + shared_area(box, places[asked]) / areas(places[asked])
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


def _at_edge(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.minimum(places[:, :2], sizes - places[:, 2:]).min(axis=1) <= 0
