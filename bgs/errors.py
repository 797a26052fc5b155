"""Errors that reach the user as one line."""


class BgsError(Exception):
    """The job failed for a reason that the message names."""

    exit_status = 1


class UsageError(BgsError, ValueError):
    """The request itself is wrong: an unknown method, a bad parameter, conflicting settings."""

    exit_status = 2
