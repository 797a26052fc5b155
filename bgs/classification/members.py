"""From the sightings in a crowded stretch to its members' boxes in every frame."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.flows import best_pairs
from bgs.analysis.geometry import areas, corners, overlaps, shared_area
from bgs.analysis.schemas import column
from bgs.classification.chaining import Chain, chains
from bgs.classification.crowds import LOOK_EVERY, Sighting
from bgs.classification.verdict import Verdict, label_of
from bgs.time import SECOND

LEAST_SIGHTINGS = 3  # of a member, and of an event alone for its track to be trusted
FIT = 0.2  # the least overlap of a sighting with its event's box, which in a merge is an estimate
INSIDE = 0.5  # of a sighting's box, for an event to hold it
PART = 0.6  # of its height just before or after
AROUND = ((-2 * SECOND, 1), (0, 2 * SECOND))
MOVING = 0.2  # of a detection's box is foreground


class Track(NamedTuple):
    """An object's box in each frame in which it has one."""

    times: np.ndarray
    corners: np.ndarray

    def spans(self, time: int) -> bool:
        """Whether a time lies from its first frame to its last."""
        return bool(self.times[0] <= time <= self.times[-1])

    def at(self, times: np.ndarray | Sequence[int]) -> np.ndarray:
        """Its corners at these times, interpolated."""
        offsets = np.asarray(times) - self.times[0]  # a float cannot hold a time
        return np.column_stack(
            [np.interp(offsets, self.times - self.times[0], side) for side in self.corners.T]
        )


class Member(NamedTuple):
    """One object of a crowd."""

    track: Track
    foreground: float  # the usual share of its box
    verdict: Verdict | None  # None if the detector never saw it


def event_tracks(boxes: pa.Table, count: int) -> list[Track]:
    """The tracks of events 0 to `count` - 1, from their `EVENT_BOXES`."""
    times, owners, places = column(boxes, "time"), column(boxes, "event"), corners(column(boxes, "box"))
    return [Track(times[owners == event], places[owners == event]) for event in range(count)]


def members_of(
    sightings: Sequence[Sighting], events: dict[int, Track], frames: np.ndarray, size: np.ndarray
) -> list[Member]:
    """The objects in and beside these events, which are by their rows. `frames` are the analysed times."""
    own = [
        s for s in sightings if s.event < 0 or (s.event in events and not _is_part(s, events[s.event], size))
    ]
    own = [_with_velocity(sighting, events) for sighting in own]
    return [
        Member(
            _track(chain, events, frames),
            max(MOVING, float(np.median([s.foreground for s in chain]))),
            _verdict(chain),
        )
        for chain in chains(_followed(own, events), size)
        if _is_member(chain)
    ]


def _followed(sightings: Sequence[Sighting], events: dict[int, Track]) -> list[Chain]:
    """The sightings in runs of one object, as far as the events' own tracks can be trusted, and else singly.

    That is from where one has been alone for a while to where it is again, with no second object on the way.
    """
    runs: list[Chain] = []
    trusted: dict[int, Chain] = {}  # each event's run, up to where it was last alone
    since: dict[int, Chain] = defaultdict(list)
    by_time = attrgetter("time")
    for time, together in groupby(sorted(sightings, key=by_time), by_time):
        seen = list(together)
        owners, several = _owners(seen, {r: t.at([time])[0] for r, t in events.items() if t.spans(time)})
        new = (
            row
            for s, row in zip(seen, owners, strict=True)
            if s.crowded and len(trusted.get(row, ())) < LEAST_SIGHTINGS
        )
        for row in {*several, *new}:
            trusted.pop(row, None)
            runs += [[sighting] for sighting in since.pop(row, ())]
        for sighting, row in zip(seen, owners, strict=True):
            if row in trusted:
                since[row].append(sighting)
                if not sighting.crowded:
                    trusted[row] += since.pop(row)
            else:
                runs.append([sighting])
                if row >= 0 and row not in several and not sighting.crowded:
                    trusted[row] = runs[-1]
    return runs + [[sighting] for waiting in since.values() for sighting in waiting]


def _owners(seen: Sequence[Sighting], boxes: dict[int, np.ndarray]) -> tuple[list[int], list[int]]:
    """In one frame: the event whose box each sighting is, or -1; and the events that hold a further one."""
    rows, theirs = np.array([*boxes], int), np.reshape([*boxes.values()], (-1, 4))
    places, sure = np.array([s.corners for s in seen]), np.array([s.sure for s in seen])
    fits, owners = overlaps(places[:, None], theirs), np.full(len(seen), -1)
    ones, others = np.nonzero(fits > FIT)
    best = best_pairs(ones, others, fits[ones, others] + FIT * sure[ones])
    owners[ones[best]] = rows[others[best]]
    further = places[sure & (owners < 0), None]
    several = (shared_area(further, theirs) > INSIDE * areas(further)).any(axis=0)
    return owners.tolist(), rows[several].tolist()


def _is_part(sighting: Sighting, event: Track, size: np.ndarray) -> bool:
    """Whether it is an event's own box while most of the object is hidden, or lost to the mask."""
    box = sighting.corners
    if sighting.kind or (box[:2] <= 1).any() or (box[2:] >= size - 1).any():
        return False
    sides = [
        event.corners[slice(*event.times.searchsorted(sighting.time + np.array(span)))] for span in AROUND
    ]
    return box[3] - box[1] < PART * max(np.median(side[:, 3] - side[:, 1]) for side in sides if len(side))


def _with_velocity(sighting: Sighting, events: dict[int, Track]) -> Sighting:
    if sighting.event < 0:
        return sighting
    before, after = events[sighting.event].at([sighting.time - LOOK_EVERY, sighting.time + LOOK_EVERY])
    return sighting._replace(
        velocity=((after - before)[:2] + (after - before)[2:]) * SECOND / (4 * LOOK_EVERY)
    )


def _is_member(chain: Chain) -> bool:
    """A detector also finds what stands still, such as a parked car, and that is no event."""
    if sum(sighting.sure for sighting in chain) < LEAST_SIGHTINGS:
        return False
    places = np.array([sighting.corners for sighting in chain])
    travelled = np.minimum(np.ptp(places[:, :2], axis=0), np.ptp(places[:, 2:], axis=0))
    moving = np.mean([sighting.foreground >= MOVING for sighting in chain])
    return bool(moving >= 0.5 or (travelled > np.median(places[:, 2:] - places[:, :2], axis=0)).any())


def _track(chain: Chain, events: dict[int, Track], frames: np.ndarray) -> Track:
    """Between two of an event's own boxes it has that event's, and elsewhere it moves steadily."""
    times, places = np.array([s.time for s in chain]), np.array([s.corners for s in chain])
    reach = LOOK_EVERY // 2
    moments = frames[slice(*frames.searchsorted([times[0] - reach, times[-1] + reach + 1]))]
    boxes = Track(times, places).at(moments)
    for old, new in pairwise(chain):
        if (
            old.kind is None
            and new.kind is None
            and old.event == new.event
            and new.time - old.time < 2 * LOOK_EVERY
        ):
            between = slice(*moments.searchsorted([old.time, new.time]))
            boxes[between] = events[old.event].at(moments[between])
    return Track(moments, boxes)


def _verdict(chain: Chain) -> Verdict | None:
    weights: Counter[str] = Counter(sighting.kind for sighting in chain if sighting.kind)
    for kind, _ in weights.most_common(1):
        return Verdict(label_of(kind), kind, max(s.score for s in chain if s.kind == kind))
    return None
