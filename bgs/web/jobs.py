"""The jobs that a page shows. A request can name only these, and only by their ids."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, field
from typing import Any

from bgs.errors import BgsError, blaming
from bgs.location import Location
from bgs.store.lease import IDENTITY, owner

PAGE = "bgs"  # its folder in the dashboard
MOST_JOBS = 50
SILENCE_S = 30  # a running job that says nothing for this long has lost its driver


class NotFound(BgsError):
    pass


def job_id(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Job:
    out: str | None  # None while training
    told: dict[str, Any] | None = None  # its progress, where it does not have to be read from `out`
    heard: float = field(default_factory=time.monotonic)

    def progress(self) -> dict[str, Any]:
        if self.told:
            silent = self.told["state"] == "running" and time.monotonic() - self.heard > SILENCE_S
            return self.told | {"state": "interrupted"} if silent else self.told
        with blaming(self.out):
            stored = owner(Location(str(self.out))) or {"state": "not started"}
        return {name: value for name, value in stored.items() if name not in IDENTITY}


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}  # replaced, never changed, since other threads read it

    def __getitem__(self, key: str) -> Job:
        try:
            return self._jobs[key]
        except KeyError:
            raise NotFound("there is no such job") from None

    def put(self, key: str, job: Job) -> None:
        """Past `MOST_JOBS`, the one that has been silent longest makes way."""
        jobs = self._jobs | {key: job}
        if len(jobs) > MOST_JOBS:
            del jobs[min(jobs, key=lambda other: jobs[other].heard)]
        self._jobs = jobs

    def describe(self, chosen: str | None) -> list[dict[str, Any]]:
        """Newest first. Only the chosen job lists its cameras, as there may be a thousand."""
        rows = []
        for key, job in reversed(self._jobs.items()):
            progress = job.progress()
            cameras = progress.get("cameras", {})
            rows.append(
                progress
                | {
                    "id": key,
                    "name": Location(job.out).name if job.out else "training",
                    "out": job.out,
                    "unreadable": sum(camera["unreadable"] for camera in cameras.values()),
                    "cameras": [{"name": name, **row} for name, row in cameras.items() if key == chosen],
                }
            )
        return rows
