"""Telling a bad file, which is reported, from a failure of the storage, which stops the task."""

from __future__ import annotations

import errno

from bgs.footage.index import DELETED, MOST_PIXELS
from bgs.location import Location
from bgs.time import DAY

_DENIED = "permission denied"
_ARCHIVED = "the object is archived: restore it"
_READ_FAILED = "the disk cannot read the file"
# A bad sector, as disks and checksumming file systems report it, and a link that leads to itself.
_FILE_ERRNOS = {errno.EIO, errno.EBADMSG, errno.ELOOP, getattr(errno, "EUCLEAN", errno.EIO)}


class Unreadable(Exception):
    """This file cannot be used. If `transient`, the storage would not give it, so it deserves another try."""

    def __init__(self, cause: str, transient: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.transient = cause, transient


def check_size(height: int, width: int) -> None:
    """Refuse a picture that is too large."""
    if height * width > MOST_PIXELS:
        raise Unreadable(f"{width}x{height} is over the limit of {MOST_PIXELS:,} pixels")


def longest_duration(frames: int) -> int:
    """The microseconds that a file may span: a month and a day for each frame, up to ten years."""
    return min(31 + frames, 3653) * DAY


def check_length(duration: int, frames: int) -> None:
    """Refuse a file whose clock cannot be right, since planning would visit each of its days."""
    if duration > (limit := longest_duration(frames)):
        days, most = duration // DAY, limit // DAY
        raise Unreadable(f"its {frames:,} frames claim to last {days:,} days, over the limit of {most:,}")


def was_transient(cause: str) -> bool:
    """The `transient` flag of a record in stored format 1, which kept only the text of its cause."""
    return any(part in cause for part in (DELETED.cause, _DENIED, _ARCHIVED, _READ_FAILED))


class BlamingTheFile:
    """A block that turns errors that concern this file alone into Unreadable.

    The same errors also stand for wrong keys, a missing bucket or a dead mount, so its folder must answer.
    """

    def __init__(self, location: Location) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and (cause := _cause(error, self._location)):
            self._location.parent.ping()
            raise Unreadable(cause, transient=True) from None


def s3_error_code(error: OSError) -> str | None:
    """The code in the server's answer, if s3fs made this error of one."""
    return getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")


def _cause(error: OSError, location: Location) -> str | None:
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return DELETED.cause
    if isinstance(error, PermissionError):
        return _ARCHIVED if s3_error_code(error) == "InvalidObjectState" else _DENIED
    # s3fs gives EIO for any answer that it does not know.
    if error.errno in _FILE_ERRNOS and not location.remote:
        return f"{_READ_FAILED}: {error.strerror}"
    return None
