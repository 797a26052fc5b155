"""Telling a bad file, which is reported, from a failure of the storage, which stops the task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from bgs.footage.index import DELETED, MOST_PIXELS
from bgs.location import S3, Location


class Unreadable(Exception):
    """This file cannot be used, for the plain reason in the message."""


def check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Unreadable(f"{width}x{height} is over the limit of {MOST_PIXELS:,} pixels")


@contextmanager
def blaming_the_file(location: Location) -> Iterator[None]:
    """Turn errors that concern this file alone into Unreadable.

    On S3 the same errors also stand for wrong keys and a missing bucket, so the bucket must answer.
    """
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        denied = isinstance(error, PermissionError)
        if location.remote and (denied or not Location(S3 + location.path.partition("/")[0]).exists()):
            raise
        raise Unreadable("permission denied" if denied else DELETED.cause) from None
