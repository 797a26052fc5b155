"""Which of a stream's frames are blind. A verdict depends on the stream, never on what was asked before."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bgs.analysis.blindness import COVERED, FROZEN, NO_PICTURE, Glance, Look, cause_of, glance
from bgs.footage.index import Damaged
from bgs.footage.timeline import Timeline
from bgs.numerics.picture import Picture
from bgs.time import SECOND

LOOK_BACK_S = 180  # a frame is judged by at least so much of the footage before it
LASTING = 4 * SECOND  # what is briefer may be someone passing close to the lens
PROBE_STEP = 2 * SECOND
SCENE_PROBES = 10
LIVE_STEPS = 3  # fewer may be the work of an object, or of a new file
SAME_SIZE = 2  # bytes by which the headers of two encodings of one picture may differ
RISING_STEPS = 4
LOOKS_KEPT = 32


class Freeze(NamedTuple):
    """Probes that all repeat one picture."""

    first: int
    last: int
    held: Look


class Lookout:
    """Judges frames by probes: a keyframe for each `PROBE_STEP`, decoded only when a frame is in doubt."""

    def __init__(
        self,
        read: Callable[[Sequence[int]], Iterator[Picture | Damaged]],
        timeline: Timeline,
        frames: np.ndarray,
    ) -> None:
        self._read, self._times = read, np.ascontiguousarray(frames["time"])
        keys = np.flatnonzero(frames["key"])
        self._probes = keys[np.unique(self._times[keys] // PROBE_STEP, return_index=True)[1]]
        self._sizes = _keyframe_sizes(timeline, frames[self._probes])
        self._looks: dict[int, Look | None] = {}

    def screen(self, frame: int, item: Picture | Damaged) -> Picture | Damaged:
        """The item at this position, or in its place why it is blind."""
        cause = self._cause(frame, item) if isinstance(item, Picture) else None
        return Damaged(cause, blind=True) if cause else item

    def _cause(self, frame: int, picture: Picture) -> str | None:
        seen = glance(picture)
        if not seen.detailed and not self._is_usual(seen):
            look = Look(picture)
            cause = cause_of(look, self._scenes) if look.bare else None
            if cause == NO_PICTURE or (cause and self._lasts(frame, look, steadily=cause == COVERED)):
                return cause
        return FROZEN if self._freezes and self._is_frozen(frame, picture) else None

    def _look_at(self, frames: Iterable[int]) -> list[Look | None]:
        """None for a frame that is damaged. Threads may share the cache, so it is replaced, not changed."""
        frames, known = [int(frame) for frame in frames], dict(self._looks)
        if missing := sorted(set(frames) - known.keys()):
            for frame, item in zip(missing, self._read(missing), strict=True):
                known[frame] = Look(item) if isinstance(item, Picture) else None
            self._looks = dict(list(known.items())[-LOOKS_KEPT:])
        return [known[frame] for frame in frames]

    @cached_property
    def _scenes(self) -> list[Look]:
        looks = self._look_at(_spread(self._probes, SCENE_PROBES))
        return [look for look in looks if look and not look.bare]

    def _is_usual(self, seen: Glance) -> bool:
        """Whether this little detail is all that the camera shows when it sees, as by night."""
        if not self._scenes:
            return seen.shaded
        return any(seen.matches(scene.glance) for scene in self._scenes)

    def _lasts(self, frame: int, look: Look, steadily: bool) -> bool:
        """Whether the probes around a bare frame are bare too, and with `steadily` also like it."""
        after, span = np.searchsorted(self._probes, frame, "right"), 0
        for side in (self._probes[:after][::-1], self._probes[after:]):
            reached = 0
            for probe in side:
                (other,) = self._look_at([probe])
                if not (other and other.bare and (not steadily or look.unchanged_from(other))):
                    break
                reached = abs(self._times[probe] - self._times[frame])
                if span + reached >= LASTING:
                    return True
            span += reached
        return False

    @cached_property
    def _freezes(self) -> list[Freeze]:
        """One picture encodes to one size, or to ever more while rate control has bits to spare.

        So the index tells where to look. Pixels decide, and only for a camera that is otherwise noisy.
        """
        steps = np.diff(self._sizes)
        same = abs(steps) <= SAME_SIZE
        suspect = same.copy()
        for start in np.flatnonzero(_all_of_next(steps > 0, RISING_STEPS)):
            suspect[start : start + RISING_STEPS] = True
        runs = [list(run) for found, run in groupby(range(len(steps)), suspect.__getitem__) if found]
        runs = [run for run in runs if np.ptp(self._times[self._probes[[run[0], run[-1] + 1]]]) >= LASTING]
        freezes: list[Freeze] = []
        for run in runs:
            first, last = run[len(run) // 2], run[len(run) // 2] + 1
            if (freezes and self._probes[first] <= freezes[-1].last) or len(run) > len(steps) - LIVE_STEPS:
                continue
            before, held = self._look_at(self._probes[[first, last]])
            if not (before and held and held.repeats(before)):
                continue
            # Where sizes are equal there is no need to look: each frame is yet compared with the picture.
            while first > 0 and (same[first - 1] or self._compare(first - 1, Look.repeats)):
                first -= 1
            while last < len(steps) and (same[last] or self._compare(last, Look.repeats)):
                last += 1
            if self._is_live(range(first)[::-1], range(last, len(steps))):
                freezes.append(Freeze(int(self._probes[first]), int(self._probes[last]), held))
        return freezes

    def _compare(self, step: int, test: Callable[[Look, Look], bool]) -> bool:
        before, after = self._look_at(self._probes[step : step + 2])
        return bool(before and after and test(after, before))

    def _is_live(self, *sides: range) -> bool:
        """Whether noise sets each probe apart from the next for a while on one side, or as far as both go."""
        unbroken = True
        for side in sides:
            for count, step in enumerate(side, 1):
                if not self._compare(step, Look.is_live_beside):
                    unbroken = False
                    break
                if count > LIVE_STEPS and np.ptp(self._times[self._probes[[side[0], step]]]) >= 2 * LASTING:
                    return True
        return unbroken and sum(map(len, sides)) >= LIVE_STEPS

    def _is_frozen(self, frame: int, picture: Picture) -> bool:
        for first, last, held in self._freezes:
            if first <= frame <= last:
                return Look(picture).unchanged_from(held)
            # Until the next probe on either side, a frame must repeat the nearest that is known to be frozen.
            low, high = sorted((frame, last if frame > last else first - 1))
            if np.searchsorted(self._probes, low, "right") == np.searchsorted(self._probes, high, "right"):
                (nearest,) = self._look_at([last if frame > last else first - 1])
                if nearest and Look(picture).repeats(nearest) and nearest.unchanged_from(held):
                    return True
        return False


def _keyframe_sizes(timeline: Timeline, frames: np.ndarray) -> np.ndarray:
    """The bytes of the keyframe at or before each frame. For an image, its checksum does as well."""
    sizes = np.zeros(len(frames), np.int64)
    for piece in np.unique(frames["piece"]):
        columns, own = timeline.recording(piece).index().frames, frames["piece"] == piece
        keys = np.union1d([0], np.flatnonzero(columns["key"]))
        rows = keys[np.searchsorted(keys, frames["position"][own], "right") - 1]
        sizes[own] = columns.get("size", columns.get("crc", columns["stamp"]))[rows]
    return sizes


def _all_of_next(flags: np.ndarray, count: int) -> np.ndarray:
    totals = np.cumsum([0, *flags])
    return totals[count:] - totals[:-count] == count


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
