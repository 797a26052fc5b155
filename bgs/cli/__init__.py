"""The `bgs` command. Commands import what they need when they run, so that help is instant."""

from __future__ import annotations

import errno
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

import bgs
from bgs.cli import export, jobs, methods, queries, report, research
from bgs.errors import BgsError

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(bgs.__version__)
def cli() -> None:
    """Find when and where something moved in surveillance archives.

    Exit status: 0 done; 3 done, but some footage could not be read; 2 wrong usage; 1 failed.
    """


for module in (jobs, queries, export, research, report, methods):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            cli.add_command(command)


def invoke(arguments: list[str] | None = None) -> int:
    """Run a command, and give its exit status. Errors become one line."""
    try:
        return cli.main(arguments, "bgs", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except BgsError as error:
        message, status = str(error), error.exit_status
    except MemoryError:
        message, status = "out of memory: try a lower --height, or fewer --workers", 1
    except click.Abort as abort:
        message, status = "interrupted: the same command resumes a job", INTERRUPTED
        if isinstance(abort.__cause__, EOFError):  # which Click takes for the end of a prompt's input
            message, status = f"some data ended too soon: {abort.__cause__!r}", 1
    except OSError as error:  # Click has already ended a broken pipe, quietly
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename
        message, status = f"cannot write the output: {error.strerror}" if full else str(error), 1
    from bgs.text import printable

    with suppress(OSError):
        click.echo(f"bgs: {printable(' '.join(message.splitlines()))}", err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it exits, and report that too
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def main() -> NoReturn:
    """Run the command line, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the engine shares out the cores
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps what a day's tables took
    gc.set_threshold(100_000)  # collecting at Python's usual pace slows loading, and jobs of many files
    status = invoke()
    gc.freeze()  # spares a last search of every module's objects
    sys.exit(status)
