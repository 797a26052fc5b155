"""One job at a time in a store, and that job's published progress.

Each job takes the next number by creating `work/owners/N.json`, which only one can do, and then rewrites
it as a heartbeat. The highest number is the owner.
"""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress
from typing import Any

import psutil

from bgs.errors import BgsError
from bgs.location import Location
from bgs.store.arrays import read_json, write_json

HEARTBEAT_S = 2.0
SILENCE_S = 10.0  # an owner on another host is taken for dead after this long


def _folder(root: Location) -> Location:
    return root / "work/owners"


def _latest(root: Location) -> int:
    names = [name.removesuffix(".json") for name in _folder(root).children()]
    return max((int(name) for name in names if name.isdigit()), default=0)


def _host() -> str:
    """Containers may share a host name and yet not see each other's processes."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.islink(namespace) else ''}".strip()


def owner(root: Location) -> dict[str, Any] | None:
    """What the latest job published, with `state` "interrupted" if it died without saying so."""
    record = read_json(_folder(root) / f"{_latest(root)}.json")
    if record and record["state"] == "running" and not _alive(record):
        record["state"] = "interrupted"
    return record


def _alive(record: dict[str, Any]) -> bool:
    if record["host"] != _host():
        return time.time() - record["updated"] < SILENCE_S
    try:
        process = psutil.Process(record["pid"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - record["born"]) < 2
    except psutil.NoSuchProcess:
        return False


def request_cancel(root: Location) -> None:
    (_folder(root) / f"{_latest(root)}.cancel").write(b"")


class Cancelled(BgsError):
    pass


class Lease:
    def __init__(self, root: Location) -> None:
        self.root = root
        self.number = _latest(root) + 1
        previous = owner(root)
        if previous and previous["state"] == "running" and previous["host"] != _host():
            time.sleep(SILENCE_S)  # it may have died a moment ago
            previous = owner(root)
        if previous and previous["state"] == "running":
            where = f"process {previous['pid']} on {previous['host'].split()[0]}"
            raise BgsError(f"{root} is in use by another job ({where}): wait for it, or run `bgs cancel`")
        try:
            self._write({"state": "running"}, exclusive=True)
        except OSError:
            if _latest(root) < self.number:
                raise
            raise BgsError(f"{root} is in use by another job, which has just started") from None
        for name in _folder(root).children():
            if name.partition(".")[0].isdigit() and int(name.partition(".")[0]) < self.number - 1:
                (_folder(root) / name).remove()

    def renew(self, progress: dict[str, Any]) -> None:
        """Publish progress. Raises if the job has been cancelled or replaced."""
        if _latest(self.root) > self.number:
            raise Cancelled(f"another job has taken over {self.root}")
        if (_folder(self.root) / f"{self.number}.cancel").exists():
            raise Cancelled("cancelled: the same command resumes the job")
        self._write(progress)

    def release(self, progress: dict[str, Any]) -> None:
        try:
            self._write(progress)
        except Exception:  # a full disk, say: what the caller has to report matters more
            with suppress(Exception):
                (_folder(self.root) / f"{self.number}.json").remove()

    def _write(self, progress: dict[str, Any], exclusive: bool = False) -> None:
        me = {"host": _host(), "pid": os.getpid(), "born": psutil.Process().create_time()}
        record = progress | me | {"updated": time.time()}
        write_json(_folder(self.root) / f"{self.number}.json", record, exclusive=exclusive)
