"""How far a job has come, as the progress bar, `bgs status` and the dashboard show it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

RECENT_S = 30.0
LEAST_STEPS = 4  # a rate looks further back than RECENT_S until it has seen the count rise this often


class Rate:
    """How fast a count has risen lately."""

    def __init__(self) -> None:
        self._steps: deque[tuple[float, int]] = deque()

    def at(self, now: float, count: int) -> float:
        """The rate, given the count at this time."""
        steps = self._steps
        if not steps or count > steps[-1][1]:
            steps.append((now, count))
        while len(steps) > LEAST_STEPS and now - steps[1][0] > RECENT_S:
            steps.popleft()
        return max(0, count - steps[0][1]) / max(now - steps[0][0], 1e-3)

    def restart(self, now: float, count: int) -> None:
        """Forget the past, as after a wait."""
        self._steps = deque([(now, count)])


@dataclass
class CameraProgress:
    """One camera's counts, in frames unless they say otherwise."""

    unplanned_bytes: int = 0
    planned_bytes: int = 0
    planned_frames: int = 0  # all in the planned days, to estimate the others from their bytes
    earlier: int = 0  # finished by earlier runs
    to_do: int = 0
    unreadable: dict[str, int] = field(default_factory=dict)  # stretches, by day
    warnings: set[str] = field(default_factory=set)
    rate: Rate = field(default_factory=Rate)
    _finished: int = 0
    _running: dict[str, int] = field(default_factory=dict)

    @property
    def computed(self) -> int:
        """By this run."""
        return self._finished + sum(list(self._running.values()))

    def reach(self, segment: str, frames: int) -> None:
        """Note how far a segment has come."""
        self._running[segment] = frames

    def finish(self, segment: str, frames: int) -> None:
        """Note that a segment is stored."""
        self._running.pop(segment, None)
        self._finished += frames


class Progress:
    """A job's counts, by camera."""

    def __init__(self, cameras: dict[str, CameraProgress]) -> None:
        self.cameras = cameras
        self.started = time.monotonic()
        self._rate = Rate()

    def snapshot(self, trouble: str = "", *, waiting: bool = False, ended: bool = False) -> dict[str, Any]:
        """Plain values. Rates are recent ones; the whole job's is its mean once it has `ended`."""
        now, cameras = time.monotonic(), dict(self.cameras)
        planned = sum(c.planned_bytes for c in cameras.values())
        density = sum(c.planned_frames for c in cameras.values()) / max(1, planned)

        def pace(rate: Rate, computed: int, earlier: int, to_do: int, known: bool) -> dict[str, Any]:
            if waiting or not (computed or to_do):
                rate.restart(now, computed)
            fps = rate.at(now, computed) if computed < to_do else 0
            left = round((to_do - computed) / fps, 1) if fps else None if computed < to_do or not known else 0
            total = earlier + max(to_do, computed)
            return {"frames": earlier + computed, "total": total, "fps": round(fps, 1), "seconds_left": left}

        counts = {
            name: (c.computed, c.earlier, c.to_do + round(c.unplanned_bytes * density), not c.unplanned_bytes)
            for name, c in cameras.items()
        }
        rows = {
            name: pace(c.rate, *counts[name]) | {"unreadable": sum(list(c.unreadable.values()))}
            for name, c in cameras.items()
        }
        computed, earlier, to_do, known = (sum(count[n] for count in counts.values()) for n in range(4))
        whole = pace(self._rate, computed, earlier, to_do, known == len(counts))
        if ended:
            whole["fps"] = round(computed / max(now - self.started, 1e-3), 1)
        seconds = round(now - self.started, 1)
        return whole | {
            "computed": computed,
            "seconds": seconds,
            "trouble": trouble,
            "waiting": waiting,
            "cameras": rows,
        }


class Watcher:
    """Hears of a job as it runs. This one ignores it all."""

    def note(self, message: str) -> None:
        """A remark for the user."""

    def connected(self, client: Any, out: str | None) -> None:
        """The cluster is up, with this `distributed.Client`. Training has no `out` to show."""

    def update(self, progress: dict[str, Any]) -> None:
        """A `Progress.snapshot`, with the job's `state`: running, done, cancelled or failed."""


class Watchers(Watcher):
    """Passes all that it hears on to several."""

    def __init__(self, watchers: Sequence[Watcher]) -> None:
        self._watchers = watchers

    def note(self, message: str) -> None:
        for watcher in self._watchers:
            watcher.note(message)

    def connected(self, client: Any, out: str | None) -> None:
        for watcher in self._watchers:
            watcher.connected(client, out)

    def update(self, progress: dict[str, Any]) -> None:
        for watcher in self._watchers:
            watcher.update(progress)
