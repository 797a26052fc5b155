"""Which failures are worth another try, and what surrounds every task."""

from __future__ import annotations

import errno
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from bgs.errors import from_s3_client
from bgs.numerics.threads import single_threaded

_TRANSIENT_ERRNOS = {
    errno.EIO,
    errno.EBUSY,
    errno.EAGAIN,
    errno.ESTALE,
    errno.ETIMEDOUT,
    getattr(errno, "EREMOTEIO", 0),
}
_LASTING_S3_FAULTS = ("Credential", "ParamValidation", "Profile", "Config")


class Interrupted(Exception):
    """Work was lost through no fault of the job's, and can be done again from the store."""


def is_transient(error: BaseException) -> bool:
    """Whether it is a lost worker or connection, and not wrong keys, a full disk or a fault in the job."""
    if from_s3_client(error):
        return not any(word in type(error).__name__ for word in _LASTING_S3_FAULTS)
    if isinstance(error, Interrupted | CancelledError | ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS


def run_task(after: object, function: Callable[..., Any], *args: Any) -> Any:
    """Call a task's function on one thread. `after` only orders this task behind another."""
    try:
        with single_threaded():
            return function(*args)
    except Exception as error:
        if is_transient(error):  # the S3 client's errors do not all survive the trip to the driver
            raise Interrupted(str(error) or type(error).__name__) from None
        raise
