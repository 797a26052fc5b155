"""Printing rows as a table, CSV or JSON, on standard output."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat, starmap
from numbers import Real
from typing import Any

import click

from bgs.text import csv_bytes, flat, printable

Rows = Sequence[Mapping[str, Any]]
DECIMALS = 4

format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    show_default=True,
)


def show(rows: Rows, style: str, columns: Sequence[str] | None = None) -> None:
    """Print rows in a style of `format_option`. A table leaves out the columns that are empty."""
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    if style == "json":
        _show_json(rows)
    else:
        show_columns({name: [row.get(name) for row in rows] for name in columns}, style)


def show_columns(columns: Mapping[str, list[Any]], style: str) -> None:
    """`show` a table that is given column by column."""
    rows = zip(*columns.values(), strict=True)
    if style == "json":
        _show_json(map(dict, map(zip, repeat(list(columns)), rows)))
    elif style == "csv":
        click.echo(csv_bytes(columns, rows), nl=False)
    elif any(columns.values()):  # laid out here, as tabulate takes seconds over a month of events
        filled = starmap(_column, columns.items())
        click.echo("\n".join(map(str.rstrip, map("  ".join, zip(*filter(None, filled), strict=True)))))


def _show_json(rows: Iterable[Mapping[str, Any]]) -> None:
    click.echo("[" + ",\n ".join(map(json.dumps, rows)) + "]")


def _column(name: str, values: list[Any]) -> list[str]:
    """A heading, a rule and the cells, all of one width. Nothing if there are no values."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return []
    numeric = all(issubclass(kind, Real) for kind in kinds)
    if numeric:
        write = _number_format(values)
        cells = ["" if value is None else write(value) for value in values]
    elif kinds == {str}:
        cells = [value or "" for value in values]
    else:
        cells = ["" if value is None else str(flat(value)) for value in values]
    cells = [name, *cells]
    if not "".join(cells).isprintable():
        cells = list(map(printable, cells))
    width = max(map(len, cells))
    heading, *body = map(str.rjust if numeric else str.ljust, cells, repeat(width))
    return [heading, "-" * width, *body]


def _number_format(values: list[Any]) -> Callable[[Any], str]:
    """As many decimals as the column needs, up to `DECIMALS`, and more if a value would then show as 0."""
    import numpy as np

    numbers = np.fromiter(filter(None, values), float)
    decimals = next((n for n in range(DECIMALS) if (numbers.round(n) == numbers).all()), DECIMALS)
    if not round(smallest := float(abs(numbers).min(initial=1)), decimals):
        decimals = 1 - math.floor(math.log10(smallest))
    return f"%.{decimals}f".__mod__
