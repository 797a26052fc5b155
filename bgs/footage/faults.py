"""Telling a bad file, which is reported, from a failure of the storage, which stops the task."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from bgs.footage.index import DELETED, MOST_PIXELS, Damaged
from bgs.location import Location

_DENIED = "permission denied"
_ARCHIVED = "the object is archived: restore it"
_READ_FAILED = "the disk cannot read the file"
# A bad sector, as disks and checksumming file systems report it, and a link that leads to itself.
_FILE_ERRNOS = {errno.EIO, errno.EBADMSG, errno.ELOOP, getattr(errno, "EUCLEAN", errno.EIO)}


class Unreadable(Exception):
    """This file cannot be used, for the plain reason in the message."""


def check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Unreadable(f"{width}x{height} is over the limit of {MOST_PIXELS:,} pixels")


def may_pass(cause: str) -> bool:
    """Whether the storage withheld the file. That says nothing of its content, so it deserves another try."""
    return any(part in cause for part in (DELETED.cause, _DENIED, _ARCHIVED, _READ_FAILED))


def is_withheld(item: object) -> bool:
    """Whether a reader gave, in place of a picture, word that the file is gone or out of reach."""
    return isinstance(item, Damaged) and may_pass(item.cause)


@contextmanager
def blaming_the_file(location: Location) -> Iterator[None]:
    """Turn errors that concern this file alone into Unreadable.

    The same errors also stand for wrong keys, a missing bucket or a dead mount, so its folder must answer.
    """
    try:
        yield
    except OSError as error:
        if not (cause := _cause(error, location)):
            raise
        location.parent.ping()
        raise Unreadable(cause) from None


def _cause(error: OSError, location: Location) -> str | None:
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return DELETED.cause
    if isinstance(error, PermissionError):
        return _ARCHIVED if "InvalidObjectState" in str(error.__cause__) else _DENIED
    if (
        error.errno in _FILE_ERRNOS and not location.remote
    ):  # s3fs gives EIO for any answer that it does not know
        return f"{_READ_FAILED}: {error.strerror}"
    return None
