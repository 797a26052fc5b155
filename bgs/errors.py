"""Errors that reach the user as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class BgsError(Exception):
    """The job failed for a reason that the message names."""

    exit_status = 1


class UsageError(BgsError, ValueError):
    """The request itself is wrong: an unknown method, a bad parameter, conflicting settings."""

    exit_status = 2


def from_s3_client(error: BaseException) -> bool:
    """By module name, so that jobs on disk need not import the S3 libraries."""
    return type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp"))


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Report a failure of the storage as a BgsError that names its file, or else `place`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if not (isinstance(error, OSError) or from_s3_client(error)):
            raise
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        where = getattr(error, "filename", None) or place
        denied = isinstance(error, PermissionError) or type(error).__name__ == "NoCredentialsError"
        if str(where).startswith("s3://") and denied:
            cause += (
                " (check the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
                " or name the bucket in BGS_S3_ANONYMOUS or BGS_S3_REQUESTER_PAYS)"
            )
        raise BgsError(f"{where}: {cause}") from error
