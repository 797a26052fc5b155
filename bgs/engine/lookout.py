"""Which of a stream's frames are blind. A verdict depends on the stream, never on what was asked before."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from bgs.analysis.blindness import COVERED, FROZEN, NO_PICTURE, REPEATED, Glance, Look, cause_of, glance
from bgs.footage.index import Damaged
from bgs.footage.timeline import Timeline
from bgs.numerics.frames import spread
from bgs.numerics.picture import Picture
from bgs.store.records import Idle
from bgs.time import SECOND

LOOK_BACK_S = 180  # a frame is judged by at least so much of the footage before it
LASTING = 4 * SECOND  # what is briefer may be someone passing close to the lens
PROBE_STEP = 2 * SECOND
SCENE_PROBES = 10
LIVE_STEPS = 3  # fewer may be the work of an object, or of a new file
SAME_SIZE = 2  # bytes by which the headers of two encodings of one picture may differ
STEADY_STEPS = 6
RISING_STEPS = 4
LEAP = 0.3  # in a keyframe's size, when the frames after it need no bits
FLANK = 6  # steps on each side of a freeze that show how noisy the camera is
NOISY = 0.25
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
        self._same = abs(np.diff(self._sizes)) <= SAME_SIZE
        self._steady = np.zeros_like(self._same)
        for run in _runs(self._same):
            self._steady[run] = len(run) >= STEADY_STEPS
        self._looks: dict[int, Look | None] = {}

    def screen(self, frame: int, item: Picture | Damaged) -> Picture | Damaged:
        """The item at this position, or in its place why it is blind."""
        cause = self._cause(frame, item) if isinstance(item, Picture) else None
        return Damaged(cause, blind=True) if cause else item

    def idle(self, first: int, stop: int, end: int) -> Idle:
        """Until when the frames from `first` to `stop`, which `end` then, would go on with a blind spell.

        A spell may outlast all the footage at hand, which then cannot tell it from a plain or a still scene.
        """
        found: Idle = {}
        low, high = np.searchsorted(self._probes, [first, stop]).tolist()
        if low and self._same[low - 1 : high].any():
            step = low - 1
            while step < high - 1 and self._repeats(step):
                step += 1
            found["repeated"] = end if step == high - 1 else int(self._times[self._probes[step]])
        look = next(filter(None, (self._look_at([at])[0] for at in (*self._probes[low:high], first))), None)
        if look and look.bare and not self._scenes:
            found["dark" if any(sample.is_card for sample in self._samples) else "bare"] = end
        return found

    def _cause(self, frame: int, picture: Picture) -> str | None:
        seen = glance(picture)
        if not seen.detailed and not self._is_usual(seen):
            look = Look(picture)
            cause = cause_of(look, self._scenes) if look.bare else None
            lasts = cause == NO_PICTURE or (cause and self._lasts(frame, look, steadily=cause == COVERED))
            if lasts and not self._has_travelling_marks(frame, look):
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
    def _samples(self) -> list[Look]:
        return [look for look in self._look_at(self._probes[spread(len(self._probes), SCENE_PROBES)]) if look]

    @cached_property
    def _scenes(self) -> list[Look]:
        return [look for look in self._samples if not look.bare]

    def _is_usual(self, seen: Glance) -> bool:
        """Whether this little detail is all that the camera shows when it sees, as by night."""
        if not self._scenes:
            return seen.shaded
        return any(seen.matches(scene.glance) for scene in self._scenes)

    def _has_travelling_marks(self, frame: int, look: Look) -> bool:
        """Whether what passes for text is elsewhere in every bare probe nearby, and there is one."""
        if look.vivid or not np.any(look.lettering):
            return False
        after, compared = int(np.searchsorted(self._probes, frame, "right")), False
        for number in (after - 1, after, after - 2, after + 1):
            if (
                0 <= number < len(self._probes)
                and abs(self._times[self._probes[number]] - self._times[frame]) >= SECOND
            ):
                (other,) = self._look_at([self._probes[number]])
                if other and other.bare and look.is_lettered_like(other):
                    return False
                compared |= bool(other and other.bare)
        return compared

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
        growth = np.diff(self._sizes) / np.maximum(1, self._sizes[:-1])
        seeds = [
            run[len(run) // 2]
            for run in _runs(self._same)
            if self._span(run) >= LASTING or not growth[run[0]]
        ]
        seeds += [
            run[2 * len(run) // 3]
            for run in _runs(growth > 0)
            if len(run) >= RISING_STEPS or (len(run) > 2 and growth[run[:-2]].max() > LEAP)
        ]
        freezes, tried = [], 0
        for seed in sorted(seeds) if np.count_nonzero(~self._same) >= LIVE_STEPS else ():
            if seed >= tried and self._compare(seed, partial(Look.repeats, within=2 * REPEATED)):
                steps, (held,) = self._repeating(seed), self._look_at([self._probes[seed + 1]])
                tried = steps.stop
                if (
                    held
                    and steps
                    and self._span(steps) >= LASTING
                    and self._is_live(held, *self._beside(steps))
                ):
                    freezes.append(
                        Freeze(int(self._probes[steps.start]), int(self._probes[steps.stop]), held)
                    )
        return freezes

    def _repeating(self, seed: int) -> range:
        """The steps around this one that repeat a picture.

        At another quality it differs, but by far less than the live pictures on either side do.
        """
        steps, grown = None, self._grown(range(seed, seed), self._repeats)
        while grown != steps:
            steps = grown
            noises = [self._noise(step) for side in self._beside(steps) for step in side[:FLANK]]
            grown = self._grown(steps, partial(self._repeats, noise=np.quantile(noises or 0, 0.6) / 2))
        return grown

    def _span(self, steps: range) -> int:
        """The time from the first to the last probe of these steps. Step n leads from probe n to the next."""
        first, last = sorted((steps[0], steps[-1]))
        return int(self._times[self._probes[last + 1]] - self._times[self._probes[first]])

    def _beside(self, steps: range) -> tuple[range, range]:
        return range(steps.start)[::-1], range(steps.stop, len(self._same))

    def _grown(self, steps: range, test: Callable[[int], bool]) -> range:
        before, after = (len(list(takewhile(test, side))) for side in self._beside(steps))
        return range(steps.start - before, steps.stop + after)

    def _compare(self, step: int, test: Callable[[Look, Look], float]) -> float:
        before, after = self._look_at(self._probes[step : step + 2])
        return test(after, before) if before and after else 0

    def _noise(self, step: int) -> float:
        return self._compare(step, Look.noise_beside)

    def _repeats(self, step: int, noise: float = 0) -> bool:
        # Many equal sizes in a row spare a look. A few happen by chance, in small live pictures.
        if self._steady[step] or self._compare(step, Look.repeats):
            return True
        return bool(self._compare(step, Look.unchanged_from) and self._noise(step) < noise)

    def _is_live(self, held: Look, *sides: range) -> bool:
        """Whether noise sets each probe apart from the next for a while on one side, or as far as both go."""
        runs = [side[: len(list(takewhile(self._is_noisy, side[:FLANK])))] for side in sides]
        probes = [self._probes[step + (run.step > 0)] for run in runs for step in run]
        if any(look and look.repeats(held) for look in self._look_at(probes)):
            return False  # a frozen picture never returns, but a drawn one does once an object has passed
        if any(len(run) > LIVE_STEPS and self._span(run) >= 2 * LASTING for run in runs):
            return True
        return runs == list(sides) and sum(map(len, runs)) >= LIVE_STEPS

    def _is_noisy(self, step: int) -> bool:
        return self._noise(step) > NOISY and not self._compare(step, Look.repeats)

    def _is_frozen(self, frame: int, picture: Picture) -> bool:
        for first, last, held in self._freezes:
            if first <= frame <= last:
                return Look(picture).unchanged_from(held)
            # Until the next probe on either side, a frame must repeat the nearest that is known to be frozen.
            low, high = sorted((frame, last if frame > last else first - 1))
            if np.searchsorted(self._probes, low, "right") == np.searchsorted(self._probes, high, "right"):
                (nearest,) = self._look_at([last if frame > last else first - 1])
                if nearest and Look(picture).repeats(nearest) and nearest.unchanged_from(held):
                    return frame > last or self._is_held_before(first)
        return False

    def _is_held_before(self, probe: int) -> bool:
        one, other = self._look_at([max(0, probe - 2), probe - 1])
        return bool(one and other and other.repeats(one))


def _keyframe_sizes(timeline: Timeline, frames: np.ndarray) -> np.ndarray:
    """The bytes of the keyframe at or before each frame. For an image, its checksum does as well."""
    sizes = np.zeros(len(frames), np.int64)
    for piece in np.unique(frames["piece"]):
        columns, own = timeline.recording(piece).index().frames, frames["piece"] == piece
        keys = np.union1d([0], np.flatnonzero(columns["key"]))
        rows = keys[np.searchsorted(keys, frames["position"][own], "right") - 1]
        sizes[own] = columns.get("size", columns.get("crc", columns["stamp"]))[rows]
    return sizes


def _runs(flags: np.ndarray) -> list[range]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(*ends) for ends in edges.reshape(-1, 2).tolist()]
