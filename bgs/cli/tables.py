"""Printing rows as a table, CSV or JSON, on standard output."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from bgs.review.text import printable, spreadsheet_cell

Rows = Sequence[Mapping[str, Any]]

format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    show_default=True,
)


def show(rows: Rows, style: str, columns: Sequence[str] | None = None) -> None:
    """A table leaves out the columns that are empty."""
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    if style == "json":
        click.echo("[" + ",\n ".join(json.dumps(row) for row in rows) + "]")
    elif style == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([spreadsheet_cell(_flat(row.get(name))) for name in columns] for row in rows)
    elif rows:
        from tabulate import tabulate

        columns = [name for name in columns if any(row.get(name) is not None for row in rows)]
        cells = [[_cell(row.get(name)) for name in columns] for row in rows]
        text = [n for n, name in enumerate(columns) if any(isinstance(row.get(name), str) for row in rows)]
        click.echo(tabulate(cells, columns, disable_numparse=text or False, floatfmt=".10g", missingval=""))


def _flat(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4) or float(f"{value:.2g}")
    return printable(_flat(value)) if isinstance(value, str | list | tuple) else value


def say(message: str) -> None:
    """A remark, which must not end up in a pipe's data."""
    click.echo(printable(message), err=True)
