"""Users' text and numbers, made safe and short to show."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")
# Joiners stay between letters of scripts that they shape, such as Persian, and within emoji.
_INVISIBLE = re.compile(
    r"[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]"
    r"|(?<![^\0-\u052f])[\u200c\u200d]+|[\u200c\u200d]+(?![^\0-\u052f])"
)


def plain(text: str) -> str:
    """The one spelling of all texts that look like this one: composed, with single plain spaces."""
    if not text.isascii():
        text = (
            unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
            .replace("\u2011", "-")
            .replace("\u2010", "-")
        )
    return " ".join(text.split())


def printable(text: object) -> str:
    """File and camera names may hold control characters, which a terminal would obey."""
    whole = str(text)
    if whole.isprintable():
        return whole
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in whole)


def say(message: str) -> None:
    """A remark, which must not end up in a pipe's data."""
    print(printable(message), file=sys.stderr, flush=True)


def flat(value: object) -> object:
    """A list, such as a box, in one cell."""
    return " ".join(map(str, value)) if isinstance(value, (list, tuple)) else value


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    value = flat(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_MARKS) else value


def _spreadsheet_column(values: Sequence[Any]) -> Iterable[object]:
    """Most columns need no change, which is quicker to find out for all their cells at once."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str} and set(map(itemgetter(0), filter(None, values))).isdisjoint(FORMULA_MARKS):
        return values
    return values if kinds <= {int, float} else map(spreadsheet_cell, values)


def csv_bytes(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    """A table as CSV, with no cell that a spreadsheet would take for a formula."""
    text = io.StringIO()
    cells = map(_spreadsheet_column, zip(*rows, strict=True))
    csv.writer(text, lineterminator="\n").writerows(chain([columns], zip(*cells, strict=True)))
    return text.getvalue().encode(errors="backslashreplace")


def duration(seconds: float) -> str:
    """A duration for people: seconds if under a minute, else hours:minutes:seconds."""
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60:,}:{minutes % 60:02}:{rest:02}"


def total_duration(lengths: Sequence[float]) -> str:
    """Of stretches of footage. One of 0 seconds is a file whose length is unknown."""
    if all(lengths):
        return duration(sum(lengths))
    return f"over {duration(sum(lengths))}" if any(lengths) else "some footage"


def size(count: float) -> str:
    """A number of bytes for people, such as 1.5 GB."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} PB"
