"""The jobs that a page shows. A request can name only these, and only by their ids."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, field
from typing import Any

from bgs.errors import BgsError, blaming
from bgs.location import Location
from bgs.store.lease import IDENTITY, owner

MOST_JOBS = 50
SILENCE_S = 30  # a running job that says nothing for this long has lost its driver


class NotFound(BgsError):
    """A request names something that the server does not have."""


class UnknownJob(NotFound):
    """A request names a job that is not listed, as after a restart."""


def job_id(text: str) -> str:
    """A short, stable name for a job's OUT that is safe in an address."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Job:
    """A job as the page knows it."""

    out: str | None  # None while training
    reported: dict[str, Any] | None = None  # its progress, where it does not have to be read from `out`
    reported_at: float = field(default_factory=time.monotonic)

    def progress(self) -> dict[str, Any]:
        """Its latest progress snapshot, with its `state`."""
        if self.reported:
            silent = self.reported["state"] == "running" and time.monotonic() - self.reported_at > SILENCE_S
            return self.reported | {"state": "interrupted"} if silent else self.reported
        with blaming(self.out):
            stored = owner(Location(str(self.out))) or {"state": "not started"}
        return {name: value for name, value in stored.items() if name not in IDENTITY}


class Jobs:
    """A server's jobs, by id."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}  # replaced, never changed, since other threads read it

    def __getitem__(self, key: str) -> Job:
        try:
            return self._jobs[key]
        except KeyError:
            raise UnknownJob("there is no such job") from None

    def put(self, key: str, job: Job) -> None:
        """Past `MOST_JOBS`, the one that has been silent longest makes way."""
        jobs = self._jobs | {key: job}
        if len(jobs) > MOST_JOBS:
            del jobs[min(jobs, key=lambda other: jobs[other].reported_at)]
        self._jobs = jobs

    def describe(self, chosen: str | None) -> list[dict[str, Any]]:
        """Newest first. Only the chosen job lists its cameras, as there may be a thousand."""
        rows, jobs = [], self._jobs
        outs = [job.out for job in jobs.values() if job.out]
        for key, job in reversed(jobs.items()):
            progress = job.progress()
            cameras = progress.get("cameras", {})
            rows.append(
                progress
                | {
                    "id": key,
                    "name": _short_name(job.out, outs) if job.out else f"training {key[:4]}",
                    "out": job.out,
                    "unreadable": sum(camera["unreadable"] for camera in cameras.values()),
                    "cameras": [{"name": name, **row} for name, row in cameras.items() if key == chosen],
                }
            )
        return rows


def _short_name(out: str, outs: list[str]) -> str:
    """As few of its last parts as tell `out` from the rest of `outs`."""
    parts = out.split("/")
    endings = ("/".join(parts[-count:]) for count in range(1, len(parts)) if parts[-count])
    others = [other for other in outs if other != out]
    return next((end for end in endings if not any(other.endswith(f"/{end}") for other in others)), out)
