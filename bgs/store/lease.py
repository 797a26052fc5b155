"""One job at a time in a store, and that job's published progress.

Each job takes the next number by creating `work/owners/N.json`, which only one can do, and then rewrites
it as a heartbeat. The highest number is the owner. No two clocks are ever compared: an owner on another
machine is alive for as long as its record is seen to change.
"""

from __future__ import annotations

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from bgs.errors import BgsError
from bgs.location import Location
from bgs.store.arrays import METADATA, write_json

HEARTBEAT_S = 2.0
SILENCE_S = 10.0  # an owner whose record stays the same for this long is taken for dead
IDENTITY = ("host", "pid", "born", "lease", "beat")  # the keys of a record that are not progress
_UNREADABLE = {"state": "running", "host": "another machine", "pid": "?"}


class Cancelled(BgsError):
    """The job may no longer write to its store: it was cancelled or replaced, or the store is gone."""


class _Observation(NamedTuple):
    """What this process last saw of a store's record. Times are its own monotonic clock's."""

    record: dict[str, Any]
    first_seen: float
    last_seen: float
    alive_at: float  # the record is known to have been written after this


_observations: dict[Location, _Observation] = {}


def owner(root: Location) -> dict[str, Any] | None:
    """What the latest job published, with `state` "interrupted" if it died without saying so.

    Of a job on another machine, the first call waits for a heartbeat, or for `SILENCE_S` without one.
    """
    return _owner(root, alive_since=time.monotonic() - SILENCE_S)


def request_cancel(root: Location) -> None:
    """Ask the owner to stop, which it hears at its next heartbeat."""
    with suppress(FileNotFoundError):  # the store has been deleted, which stops its job too
        if number := _latest(root):
            _file(root, number, "cancel").write(b"", parents=False)


class Lease:
    """The right to write to a store. Taking it raises BgsError while another job holds it."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self.number = _latest(root) + 1
        previous = _owner(root, alive_since=time.monotonic())  # it may have died a moment ago
        if previous and previous["state"] == "running":
            where = f"process {previous['pid']} on {previous['host'].partition(' [')[0]}"
            raise BgsError(f"{root} is in use by another job ({where}): wait for it, or run `bgs cancel`")
        self._id = uuid.uuid4().hex
        self._had_metadata = (root / METADATA).is_file()
        try:
            self._write({"state": "running"}, exclusive=True)
        except FileExistsError:
            raise BgsError(f"{root} is in use by another job, which has just started") from None
        for name in _folder(root).children():
            if name.partition(".")[0].isdigit() and int(name.partition(".")[0]) < self.number - 1:
                (_folder(root) / name).remove()

    def renew(self, progress: dict[str, Any]) -> None:
        """Publish progress. Raises Cancelled if the job is cancelled or replaced, or its store deleted."""
        names = _folder(self.root).children()
        if _highest(names) > self.number:
            raise Cancelled(f"another job has taken over {self.root}")
        if _file(self.root, self.number, "cancel").name in names:
            raise Cancelled("cancelled: the same command resumes the job")
        self._rewrite(progress)

    @contextmanager
    def heartbeat(
        self, progress: Callable[[], dict[str, Any]], on_failure: Callable[[Exception], None]
    ) -> Iterator[None]:
        """A block during which a thread renews the lease."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(HEARTBEAT_S):
                try:
                    self.renew(progress())
                except Exception as error:
                    on_failure(error)

        thread = threading.Thread(target=beat, name="bgs-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def release(self, progress: dict[str, Any]) -> None:
        """Publish how the job ended. Never raises, as what the caller has to report matters more."""
        try:
            self._rewrite(progress)
        except Exception:  # a full disk, say
            with suppress(Exception):
                if self._is_held():
                    _file(self.root, self.number).remove()

    def _is_held(self) -> bool:
        """By its id, since a store that is deleted and made again gives out the same numbers."""
        return (_read(self.root, self.number) or {}).get("lease") == self._id

    def _rewrite(self, progress: dict[str, Any]) -> None:
        # On S3 a heartbeat can land just after the record's deletion; the store's metadata then tells.
        if self._is_held() and (not self._had_metadata or (self.root / METADATA).is_file()):
            with suppress(FileNotFoundError):
                self._write(progress, parents=False)
                return
        raise Cancelled(f"{self.root} was deleted or moved while the job was writing to it")

    def _write(self, progress: dict[str, Any], **how: bool) -> None:
        identity = _host(), os.getpid(), psutil.Process().create_time(), self._id, uuid.uuid4().hex
        record = progress | dict(zip(IDENTITY, identity, strict=True)) | {"updated": time.time()}
        write_json(_file(self.root, self.number), record, **how)


@contextmanager
def borrowed(root: Location) -> Iterator[None]:
    """Hold the lease for upkeep, and leave what the last job published as it was."""
    last_job = owner(root) or {"state": "done"}
    lease = Lease(root)
    try:
        with lease.heartbeat(lambda: {"state": "running"}, lambda error: None):
            yield
    finally:
        lease.release(last_job)


def _folder(root: Location) -> Location:
    return root / "work/owners"


def _file(root: Location, number: int, suffix: str = "json") -> Location:
    return _folder(root) / f"{number}.{suffix}"


def _latest(root: Location) -> int:
    return _highest(_folder(root).children())


def _highest(names: list[str]) -> int:
    return max((int(stem) for name in names if (stem := name.removesuffix(".json")).isdigit()), default=0)


def _read(root: Location, number: int) -> dict[str, Any] | None:
    try:
        return json.loads(_file(root, number).read())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:  # emptied by a power cut, or still being claimed on a share without links
        return _UNREADABLE


def _host() -> str:
    """Machines and containers may share a host name and yet not see each other's processes."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} [{boot} {os.readlink('/proc/self/ns/pid')}]"
    return socket.gethostname()


def _owner(root: Location, alive_since: float) -> dict[str, Any] | None:
    """The latest record, once it is known whether its job has written since `alive_since` or is dead."""
    while True:
        asked = time.monotonic()
        record = _read(root, _latest(root))
        if record is None or record["state"] != "running":
            _observations.pop(root, None)
            return record
        alive = _process_lives(record)
        if alive is None:
            seen = _observe(root, record, asked)
            if asked - seen.first_seen >= SILENCE_S:
                alive = False
            elif seen.alive_at >= alive_since:
                alive = True
        if alive is not None:
            return record | {"state": "running" if alive else "interrupted"}
        time.sleep(HEARTBEAT_S / 8)


def _observe(root: Location, record: dict[str, Any], asked: float) -> _Observation:
    before = _observations.get(root)
    if before and before.record == record:
        seen = before._replace(last_seen=asked)
    else:
        seen = _Observation(record, time.monotonic(), asked, before.last_seen if before else float("-inf"))
    _observations[root] = seen
    return seen


def _process_lives(record: dict[str, Any]) -> bool | None:
    """None where the process table cannot tell."""
    if record["host"] != _host():
        return None
    try:
        process = psutil.Process(record["pid"])
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # Another start time means that the number was used again, or that the clock was set.
        return abs(process.create_time() - record["born"]) < 2 or None
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None
