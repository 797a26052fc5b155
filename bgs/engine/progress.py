"""How far a job has come, as the progress bar, `bgs status` and the dashboard show it."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class CameraProgress:
    unplanned_bytes: int
    planned_bytes: int = 0
    planned_frames: int = 0  # all in the planned days, finished earlier or not
    to_do: int = 0
    unreadable: int = 0
    warnings: set[str] = field(default_factory=set)
    _done: int = 0
    _running: dict[str, int] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def done(self) -> int:
        with self._lock:
            return self._done + sum(self._running.values())

    def planned(self, size: int, frames: int, to_do: int) -> None:
        self.unplanned_bytes -= size
        self.planned_bytes += size
        self.planned_frames += frames
        self.to_do += to_do

    def reach(self, segment: str, frames: int) -> None:
        with self._lock:
            self._running[segment] = frames

    def finish(self, segment: str, frames: int) -> None:
        with self._lock:
            self._running.pop(segment, None)
            self._done += frames

    def warn(self, message: str) -> None:
        self.warnings.add(message)


class Progress:
    def __init__(self, cameras: dict[str, CameraProgress]) -> None:
        self.cameras = cameras
        self.started = time.monotonic()

    def snapshot(self, trouble: str = "") -> dict[str, Any]:
        """Plain values. Days not yet planned are estimated from their bytes."""
        cameras = self.cameras.values()
        density = sum(c.planned_frames for c in cameras) / max(1, sum(c.planned_bytes for c in cameras))
        elapsed = max(time.monotonic() - self.started, 1e-3)

        def pace(done: int, total: int) -> dict[str, Any]:
            left = round((total - done) * elapsed / done, 1) if done else None
            return {"frames": done, "total": total, "fps": round(done / elapsed, 1), "seconds_left": left}

        rows = {
            name: pace(c.done, c.to_do + round(c.unplanned_bytes * density)) | {"unreadable": c.unreadable}
            for name, c in self.cameras.items()
        }
        whole = pace(*(sum(row[name] for row in rows.values()) for name in ("frames", "total")))
        return whole | {"seconds": round(elapsed, 1), "trouble": trouble, "cameras": rows}


class Watcher:
    """Hears of a job as it runs. This one ignores it all."""

    def note(self, message: str) -> None:
        pass

    def connected(self, client: Any, out: str | None) -> None:
        """The cluster is up, with this `distributed.Client`. Training has no `out` to show."""

    def update(self, progress: dict[str, Any]) -> None:
        """A `Progress.snapshot`, with the job's `state`: running, done, cancelled or failed."""


class Watchers(Watcher):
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
