"""When Dask's own log is shown."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Those to which Dask gives a level. The rest inherit theirs.
DASK_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado.application", "bokeh")


def is_verbose() -> bool:
    """Whether the `bgs` logger is at INFO or below, as `--verbose` sets it."""
    return logging.getLogger("bgs").isEnabledFor(logging.INFO)


@contextmanager
def dask_log_if_verbose() -> Iterator[None]:
    """Hold back Dask's log unless verbose: it gives a traceback for all that a job retries or reports."""
    with ExitStack() as stack:
        for logger in [] if is_verbose() else map(logging.getLogger, DASK_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield
