"""A CSV file that gives each video's path, camera and start, as people and spreadsheets save one."""

from __future__ import annotations

import csv
import posixpath
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from bgs.errors import UsageError
from bgs.footage.layouts import Times
from bgs.footage.listing import ROOT, Listing, list_footage, locate
from bgs.footage.naming import Claim, Kind, Reading
from bgs.location import S3, Entry, Location
from bgs.time import DAY, SECOND, microseconds

MOST_BYTES = 256 << 20
MOST_ROWS = 2_000_000

_HEADER_WITHIN = 100  # lines
_PATHS_TRIED = 20
_COLUMNS = (
    ("path", "file", "filename", "filepath", "video"),
    ("camera", "cameraname", "cameraid", "cam"),
    ("start", "starttime", "startutc", "starttimeutc", "timestamp", "datetime"),
)
_BLANK = ("", "-", "na", "n/a", "#n/a", "null", "none", "nan", "unknown")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)(.*)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_SPREADSHEET_EPOCH = microseconds(datetime(1899, 12, 30))
_FIX = "write it as 2024-03-01 14:30:00"


class Listed(NamedTuple):
    line: int
    camera: str
    times: Times | None


def is_manifest(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def read_manifest(manifest: Location, root: Location) -> dict[str, Listed]:
    """Rows by file name, as a catalog of `root` spells it. What could be misread raises UsageError."""
    text = _text(manifest)
    rows: dict[str, Listed] = {}
    cameras: dict[str, str] = {}  # one string for each, however many rows
    try:
        day_first = _day_first(start for _, _, _, start, _ in _cells(text))
        base = _base([path for _, path, _, _, _ in islice(_cells(text), _PATHS_TRIED)], root, manifest.parent)
        inside = f"{root.url.rstrip('/')}/"
        for line, path, camera, start, utc in _cells(text):
            try:
                if not path or not camera:
                    raise ValueError(f"the {'camera' if path else 'path'} is empty")
                if _CONTROL.search(camera) or "\0" in path:
                    raise ValueError(f"{camera!r} or its path holds a control character: remove it")
                row = Listed(line, cameras.setdefault(camera, camera), _times(start, day_first, utc))
                earlier = rows.setdefault(f"{_url(path, base)}/".removeprefix(inside)[:-1] or ROOT, row)
                if earlier[1:] != row[1:]:
                    raise ValueError(f"{path} is also on line {earlier.line}, with another camera or start")
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
    except (ValueError, csv.Error) as error:
        raise UsageError(f"manifest {manifest}: {error}") from None
    if not rows:
        raise UsageError(f"manifest {manifest} lists no files")
    return rows


def match_manifest(
    rows: dict[str, Listed], root: Location, listing: Listing, *, add_others: bool
) -> Iterator[tuple[Entry, Reading | None, bool]]:
    """Each file, its reading (None if the manifest leaves it out), and whether it is a folder of images.

    `add_others` adds the rows that `listing` lacks: files elsewhere, and missing ones, to be reported.
    """
    videos = ((entry, False) for entry in listing.videos())
    for entry, images in chain(videos, ((folder.entry, True) for folder in listing.image_folders)):
        row = rows.pop(entry.name, None)
        yield entry, _reading(row) if row else None, images
    if add_others:
        for name, row in rows.items():
            entry, images = _look_up(locate(root, name))
            yield entry._replace(name=name), _reading(row), images


def _reading(row: Listed) -> Reading:
    return Reading(Claim(row.camera, Kind.DATED if row.times else Kind.UNDATED), times=row.times)


def _look_up(place: Location) -> tuple[Entry, bool]:
    with suppress(OSError, ValueError):
        if place.is_file():
            return place.entry(), False
        for folder in list_footage(place).image_folders:
            if folder.entry.name == ROOT:
                return folder.entry, True
    return Entry("", 0, ""), False


def _base(paths: list[str], root: Location, beside: Location) -> Location:
    """Where relative paths start: at the source, unless they are found only beside the manifest."""
    found = (base for base in (root, beside) for path in paths if Location(_url(path, base)).is_file())
    return next(found, root)


def _url(path: str, base: Location) -> str:
    if path[: len(S3)].lower() == S3:
        return Location.parse(path).url
    tidy = posixpath.normpath(posixpath.join(base.path, path.replace("\\", "/")))
    return S3 + tidy if base.remote and not tidy.startswith("/") else tidy


def _text(manifest: Location) -> str:
    try:
        if manifest.entry().size > MOST_BYTES:
            raise UsageError(f"manifest {manifest} is over the limit of {MOST_BYTES >> 20} MiB")
        text = manifest.read().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the manifest {manifest}: {error.strerror or 'not found'}") from None
    except UnicodeDecodeError:
        raise UsageError(f"manifest {manifest} is not UTF-8 text: save it as CSV UTF-8") from None
    if max(text.count("\n"), text.count("\r")) > MOST_ROWS + _HEADER_WITHIN:
        raise UsageError(f"manifest {manifest} is over the limit of {MOST_ROWS:,} rows")
    return text


def _cells(text: str) -> Iterator[tuple[int, str, str, str, bool]]:
    """Each row's line, path, camera and start, and whether the start's heading says UTC."""
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    header_line, separator, headings, columns = _header(lines)
    utc = "utc" in headings[columns[2]]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if len(cells) > len(headings) and "".join(cells[len(headings) :]).strip():
                raise csv.Error(f"more cells than the header: put quotes around a value with {separator!r}")
            cells += [""] * (len(headings) - len(cells))
            path, camera, start = [cells[column].strip() for column in columns]
            if (path or camera or start) and not cells[0].startswith("# "):
                yield header_line + reader.line_num, path, camera, start, utc
    except csv.Error as error:
        raise ValueError(f"line {header_line + reader.line_num}: {error}") from None


def _header(lines: Iterator[str]) -> tuple[int, str, list[str], list[int]]:
    """Read up to the header. Gives its line, separator, headings, and the places of the three columns."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
            found = [[headings.index(name) for name in names if name in headings] for names in _COLUMNS]
            if all(found):
                return number, separator, headings, [places[0] for places in found]
    raise ValueError("no header with the columns path, camera and start")


def _day_first(starts: Iterator[str]) -> bool | None:
    """What the dates that can be read only one way say of the others, if they agree."""
    dates = filter(None, map(_YEAR_LAST.match, starts))
    orders = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[3])) > 12}
    return orders.pop() if len(orders) == 1 else None


def _times(start: str, day_first: bool | None, utc: bool) -> Times | None:
    if start.casefold() in _BLANK:
        return None
    if re.fullmatch(r"1\d{9}(?:\.\d+)?|1\d{12}", start):  # seconds or milliseconds since 1970
        return Times(
            round(float(start) * (1000 if start.isdigit() and len(start) == 13 else SECOND)), None, True
        )
    if re.fullmatch(r"[3-6]\d{4}[.,]\d+", start):  # a spreadsheet's days, shown without a date format
        seconds = round(float(start.replace(",", ".")) * DAY / SECOND)
        return Times(_SPREADSHEET_EPOCH + seconds * SECOND, None, utc)
    moment = _moment(start, day_first)
    if not 1970 <= moment.year < 2200:
        raise ValueError(f"the start {start!r} is not between 1970 and 2200")
    return Times(microseconds(moment), None, utc or moment.tzinfo is not None)


def _moment(start: str, day_first: bool | None) -> datetime:
    text = start
    if date := _YEAR_LAST.fullmatch(start):
        first, separator, second, year, rest = date.groups()
        if max(int(first), int(second)) > 12 or int(first) == int(second):
            day_first = int(first) > 12
        elif day_first is None and separator == ".":  # nobody puts the month first with dots
            day_first = True
        if day_first is None or (separator == "-" and len(year) == 2):
            raise ValueError(f"the start {start!r} does not show which number is the day: {_FIX}")
        day, month = (first, second) if day_first else (second, first)
        text = f"{year if len(year) == 4 else f'20{year}'}-{month:0>2}-{day:0>2}{rest}"
    text = re.sub(r"(?<=\d{4}-\d\d-\d\d)[ _T](\d\d)[-.](\d\d)[-.](\d\d)", r" \1:\2:\3", text)
    if re.match(r"\d{4}-?\d\d-?\d\d[ T_]\d\d:?\d\d", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return _spelled_out(text, start)


def _spelled_out(text: str, start: str) -> datetime:
    from dateutil import parser

    text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text)  # dateutil would turn the sign of GMT+1 around
    try:
        with warnings.catch_warnings(action="error"):  # it only warns of a zone that it does not know
            # What the text leaves out is taken from the default, and so differs between the two.
            one, other = (parser.parse(text, default=datetime(2000 + n, n, n, n)) for n in (1, 3))
    except (ValueError, OverflowError, Warning):
        raise ValueError(f"cannot read the start {start!r}: {_FIX}, with +01:00 or Z for a zone") from None
    if one != other:
        raise ValueError(f"the start {start!r} lacks the date or the time of day: {_FIX}, or leave it empty")
    return one
