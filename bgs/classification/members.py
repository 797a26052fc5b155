"""From the sightings in a crowded stretch to its members' boxes in every frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners
from bgs.analysis.schemas import column
from bgs.classification.chaining import Chain, chains
from bgs.classification.crowds import LOOK_EVERY, Sighting
from bgs.classification.verdict import Verdict, label_of
from bgs.time import SECOND

LEAST_SIGHTINGS = 3
PART = 0.6  # of its height just before or after
AROUND = ((-2 * SECOND, 1), (0, 2 * SECOND))
MOVING = 0.2  # of a detection's box is foreground


class Track(NamedTuple):
    """An object's box in each frame in which it has one."""

    times: np.ndarray
    corners: np.ndarray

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
        for chain in chains(own, size)
        if _is_member(chain)
    ]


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
