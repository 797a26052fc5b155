"""A job's results, held open between requests while the job may be adding to them."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from bgs.analysis.coverage import Stretch
from bgs.analysis.events import EventQuery
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.results import Results
from bgs.results.stored import ALL_TIME, position_at
from bgs.store.root import folder_name
from bgs.store.segment import Segment
from bgs.time import Period
from bgs.web import lanes
from bgs.web.jobs import NotFound, job_id

LONGEST_SIDE = 1280


class OpenStore:
    """A job's results, with answers cached until their camera changes.

    Cameras go by their folder names, which are safe in an address.
    """

    def __init__(self, out: str, progress: dict[str, Any]) -> None:
        self._out = out
        self._lock = threading.Lock()
        self.cameras: dict[str, CameraResults] = {}
        self.versions: dict[str, str] = {}
        self._events = lru_cache(maxsize=6)(CameraResults.events)
        self.background = lru_cache(maxsize=16)(_background)
        self.heat = lru_cache(maxsize=16)(pictures.heat)
        self.moves = lru_cache(maxsize=16)(lambda camera: camera.scenes(ALL_TIME) is not None)
        self._segments = lru_cache(maxsize=6)(CameraResults.segments_of)
        self.refresh(progress)

    def refresh(self, progress: dict[str, Any]) -> None:
        """Read the store's records again, and keep the cameras that a running job has not changed."""
        with self._lock:
            self.results = Results(self._out)
            cameras, versions = {}, {}
            for camera in self.results.select():
                key = folder_name(camera.name)
                frames = progress.get("cameras", {}).get(camera.camera, {}).get("frames")
                settled = all(day["complete"] for day in camera.record["days"].values())
                versions[key] = job_id(
                    repr((camera.record, camera.footage, settled or (frames, progress["state"])))
                )
                # With no job at work it is a page that has opened, perhaps after `bgs classify`.
                kept = progress["state"] == "running" and versions[key] == self.versions.get(key)
                cameras[key] = self.cameras[key] if kept else camera
            self.cameras, self.versions = cameras, versions
            self.faults = lru_cache(maxsize=1)(self._faults)
            self.remembered = lru_cache(maxsize=8)(lambda find, *question: find(self, *question))

    def camera(self, key: str) -> CameraResults:
        """The camera with this folder name."""
        try:
            return self.cameras[key]
        except KeyError:
            raise NotFound("there is no such camera") from None

    def locate(
        self, camera: CameraResults, time: int, backwards: bool = False
    ) -> tuple[Segment, np.ndarray, int]:
        """The frame on show at `time`, as its segment, that one's times, and its position.

        Between segments it is the next frame, or `backwards` the one before.
        """
        self.results.require_masks()
        for margin in (0, 1):
            days = camera.days(Period(time, time + 1), margin) or camera.days()[:margin]
            segments = [segment for day in days for segment in self._segments(camera, day)]
            found = (
                [s for s in segments if s.start <= time][-1:]
                if backwards
                else [s for s in segments if s.stop > time]
            )
            if found:
                times = found[0].times()
                return found[0], times, position_at(times, time)
        raise NotFound(f"no frame has been analysed {'before' if backwards else 'after'} this")

    def event(self, camera: CameraResults, start: int, piece: int) -> pa.Table:
        """The event that begins with this piece; no rows if there is none."""
        events = self._events(camera, EventQuery(min_area=0, min_duration=0), Period(start, start + 1))
        return events.filter(pa.array([row[0] == piece for row in events["pieces"].to_pylist()], pa.bool_()))

    def _faults(self) -> list[tuple[str, Stretch]]:
        return [(key, row) for key, camera in self.cameras.items() for row in lanes.faults(camera)]


def _background(camera: CameraResults, period: Period) -> pictures.Background | None:
    return pictures.background(camera, period, LONGEST_SIDE) or pictures.background(
        camera, longest=LONGEST_SIDE
    )
