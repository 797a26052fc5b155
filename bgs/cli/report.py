"""Commands that lead to the review page."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import click

import bgs
from bgs.cli import options
from bgs.text import say


@click.command()
@click.argument("out")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: any that is free]")
@click.option("--host", metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
@click.option("--html", metavar="FILE", help="Write a self-contained summary instead of serving the page.")
def report(out: str, html: str | None, **address: Any) -> None:
    """The review page, without a running cluster."""
    address = {name: value for name, value in address.items() if value is not None}
    if html is not None and address:
        raise click.UsageError("--html writes a file, so it takes no --host or --port")
    made = bgs.report(out, html=html, **address)
    if isinstance(made, str):
        say(f"wrote {made}")
        return
    with made, suppress(KeyboardInterrupt):
        click.echo(made.url)
        say("serving the review page; Ctrl-C stops it")
        made.wait()


@click.command()
@click.argument("out", required=False)
@click.option("--scheduler", metavar="ADDRESS", required=True, help="The running Dask cluster.")
@options.verbose
def page(out: str | None, scheduler: str) -> None:
    """Print the link to a scheduler's review page, with its token.

    It opens the job that writes to OUT, or else the newest.
    """
    click.echo(bgs.page(out, scheduler=scheduler))
