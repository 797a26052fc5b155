"""A CSV file that gives each video's path, camera and start, as people and spreadsheets save one."""

from __future__ import annotations

import csv
import posixpath
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice

from bgs.errors import UsageError
from bgs.footage.layouts import Times
from bgs.footage.listing import ROOT, Listing, inside, list_footage, locate
from bgs.footage.naming import Claim, Kind, Reading
from bgs.location import S3, Entry, Location
from bgs.text import plain
from bgs.time import DAY, SECOND, microseconds, parse_time, shows_day_first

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
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_DAY_NUMBER = re.compile(r"[3-6]\d{4}(?:[.,]\d+)?")  # a spreadsheet's date, shown without a date format
_SPREADSHEET_EPOCH = microseconds(datetime(1899, 12, 30))


def is_manifest(name: str) -> bool:
    """Whether a file is named like a manifest."""
    return name.lower().endswith((".csv", ".tsv"))


class Manifest:
    """A manifest's rows by file name, as a catalog of `root` spells it. Doubtful rows raise UsageError."""

    def __init__(self, file: Location, root: Location) -> None:
        self._root = root
        self._rows: dict[str, int] = {}  # places in `_values`, as an object for each row would be large
        self._values = array("q")  # line, camera, start, and whether that is in UTC (-1 for undated)
        text = _text(file)
        try:
            self._cameras = self._read(text, file.parent)
        except (ValueError, csv.Error) as error:
            raise UsageError(f"manifest {file}: {error}") from None
        if not self._rows:
            raise UsageError(f"manifest {file} lists no files")

    def match(self, listing: Listing, *, add_others: bool) -> Iterator[tuple[Entry, Reading | None, bool]]:
        """Each file, its reading (None if the manifest leaves it out), and whether it is a folder of images.

        `add_others` adds the rows that `listing` lacks: files elsewhere, and missing ones, to be reported.
        """
        others = []
        videos = ((entry, False) for entry in listing.videos())
        for entry, images in chain(videos, ((folder.entry, True) for folder in listing.image_folders)):
            if entry.name in self._rows or (entry.name.isascii() and " " not in entry.name):
                yield entry, self._take(entry.name), images
            else:
                others.append((entry, images))
        alike = {plain(name): name for name in self._rows} if others else {}
        for entry, images in others:  # macOS, for one, stores names decomposed
            yield entry, self._take(alike.get(plain(entry.name), "")), images
        for name in list(self._rows) if add_others else ():
            entry, images = _look_up(locate(self._root, name))
            yield entry._replace(name=name), self._take(name), images

    def _read(self, text: str, folder: Location) -> list[str]:
        orders, day_numbers = set(), False
        for _, _, _, start, _ in _cells(text):
            orders.add(shows_day_first(start))
            day_numbers = day_numbers or (bool(_DAY_NUMBER.fullmatch(start)) and not start.isdigit())
        orders.discard(None)
        day_first = orders.pop() if len(orders) == 1 else None
        base = _base([path for _, path, _, _, _ in islice(_cells(text), _PATHS_TRIED)], self._root, folder)
        below = f"{self._root.url.rstrip('/')}/"
        cameras: dict[str, int] = {}
        for line, path, camera, start, utc in _cells(text):
            try:
                if _CONTROL.search(camera) or "\0" in path:
                    raise ValueError(f"{camera!r} or its path holds a control character: remove it")
                if not path or not (camera := plain(camera)):
                    raise ValueError(f"the {'camera' if path else 'path'} is empty")
                row = cameras.setdefault(camera, len(cameras)), *_start(start, day_first, day_numbers, utc)
                url = f"{_url(path, base)}/"
                name = (inside(url.removeprefix(below)) if url.startswith(below) else url)[:-1] or ROOT
                at = self._rows.setdefault(name, len(self._values))
                self._values.extend((line, *row))
                if tuple(self._values[at + 1 : at + 4]) != row:
                    raise ValueError(
                        f"{path} is also on line {self._values[at]}, with another camera or start"
                    )
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
        return list(cameras)

    def _take(self, name: str) -> Reading | None:
        if (at := self._rows.pop(name, None)) is None:
            return None
        camera, start, utc = self._values[at + 1 : at + 4]
        times = None if utc < 0 else Times(start, None, bool(utc))
        return Reading(Claim(self._cameras[camera], Kind.DATED if times else Kind.UNDATED), times=times)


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


def _start(text: str, day_first: bool | None, day_numbers: bool, utc: bool) -> tuple[int, int]:
    """Microseconds, and whether they are in UTC: -1 for no start."""
    if text.casefold() in _BLANK:
        return 0, -1
    if day_numbers and _DAY_NUMBER.fullmatch(text):  # a whole one is midnight only if others have a time
        return _SPREADSHEET_EPOCH + round(float(text.replace(",", ".")) * DAY / SECOND) * SECOND, utc
    moment = parse_time(text, day_first=day_first)
    if not 1970 <= moment.year < 2200:
        raise ValueError(f"the start {text!r} is not between 1970 and 2200")
    return microseconds(moment), utc or moment.tzinfo is not None
