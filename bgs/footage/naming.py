"""Which camera a path belongs to. A name comes from the path alone, so other files cannot change it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from bgs.footage.layouts import Fields, Layout, Times, times_of
from bgs.footage.listing import as_text, suffix_of
from bgs.location import Location

_YEAR, _MONTH, _DAY = r"(?:19[7-9]\d|20\d\d)", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = rf"{_YEAR}[-_./]?{_MONTH}[-_./]?{_DAY}"
_DATE_FOLDERS = re.compile(
    rf"(?:/{_YEAR})?(?:/(?:{_YEAR}[-_]?)?{_MONTH})??"
    rf"/(?:{_DATE}(?:[-_T ]?\d\d){{0,3}}|\d\d[-.]\d\d[-.]{_YEAR})"
    rf"(?=/|$)|/{_YEAR}[-/]{_MONTH}(?:/{_DAY})?(?=/|$)"
)
_HAS_DATE = re.compile(rf"(?<!\d){_DATE}|(?<!\d)1\d{{9}}(?!\d)")
_BLUE_IRIS_FOLDER = re.compile(r"/(?:New|Stored)$")  # it moves clips from one to the other
_COUNTER = re.compile(r"(.*?)([0-9]+)", re.DOTALL)
_SEGMENT_WORD = re.compile(r"(?i)(?:.*[^a-z])?(?:out|output|seg|segment|chunk|part)")
_NOT_SEGMENT_WORD = re.compile(r"(?i)(?:.*[^a-z])?(?:\w*cam|camera|ch|channel|img|vid|mvi|dsc\w?|gopr|dji)")
_DIGITS = re.compile(r"[0-9]+")
_SEPARATORS = "-_. ()"


class Kind(IntEnum):
    """How files came to be one camera, in the order in which they get a name that several want."""

    DATED = 0
    UNDATED = 1
    IMAGES = 2
    COUNTED = 3  # numbered videos directly in the root: one stream only if `is_run`
    LONE = 4
    UNLISTED = 5


class Claim(NamedTuple):
    """Files with equal claims are one camera."""

    name: str
    kind: Kind
    suffix: str = ""

    @property
    def other_name(self) -> str:
        """For when another camera has `name`."""
        return self.name + (self.suffix or f"-{self.kind.name.lower()}")


class Reading(NamedTuple):
    """What a video's path says."""

    claim: Claim
    layout: str | None = None
    times: Times | None = None
    sub: bool = False
    dst: bool = False


def natural_key(name: str) -> str:
    """Sorts file2 before file10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold())


def has_date(path: str) -> bool:
    return bool(_HAS_DATE.search(path))


def stem_of(name: str) -> str:
    file = name.rpartition("/")[2]
    return file.rpartition(".")[0] or file


def is_run(names: Iterable[str]) -> bool:
    """Whether videos that differ only in a final number are a recording's segments, not numbered cameras."""
    for name in names:
        counted = _COUNTER.fullmatch(stem_of(name))
        assert counted
        word, number = counted[1].strip(_SEPARATORS), counted[2]
        if _NOT_SEGMENT_WORD.fullmatch(word):
            return False
        if _SEGMENT_WORD.fullmatch(word) or number == "00" or (len(number) >= 3 and number[0] == "0"):
            return True
    return False


class Namer:
    """Reads paths relative to `root`. Layouts see the whole path, since the root may lie inside one."""

    def __init__(self, root: Location, layouts: Sequence[Layout]) -> None:
        self._root = as_text(f"/{root.path.strip('/')}".rstrip("/"))
        self._layouts = layouts
        self._folder: str | None = None
        self._candidates: list[tuple[Layout, Fields, str]] = []
        self._names: dict[tuple[str | None, ...], str] = {}

    def recognise(self, name: str) -> Reading | None:
        """By the first layout that matches."""
        folder, _, file = name.rpartition("/")
        if folder != self._folder:
            self._enter(folder)
        stem = file.rpartition(".")[0] or file
        for layout, folder_fields, above in self._candidates:
            match = layout.file_expression.fullmatch(stem)
            if not match or (layout.suffix and layout.suffix != suffix_of(file)):
                continue
            fields = folder_fields | _fields(match)
            try:
                times = times_of(fields, layout.utc)
            except ValueError:
                continue
            key = (layout.name, above, *map(fields.get, ("camera", "channel", "Y", "H")))
            if key not in self._names:
                self._names[key] = self._camera(layout, above, fields)
            claim = Claim(self._names[key], Kind.DATED if times else Kind.UNDATED)
            return Reading(claim, layout.name, times, "sub" in fields, "dst" in fields)
        return None

    def unrecognised(self, name: str) -> Claim:
        """A sub-folder is a camera; so is each video, or each run of segments, directly in the root."""
        if home := _without_dates(f"/{name}".rpartition("/")[0], {}).strip("/"):
            return Claim(home, Kind.UNDATED)
        if counted := _COUNTER.fullmatch(stem_of(name)):
            word = counted[1].strip(_SEPARATORS) or self._nearest(self._root, {})
            return Claim(word, Kind.COUNTED, suffix_of(name))
        return Claim(stem_of(name), Kind.LONE, suffix_of(name))

    def images(self, folder: str) -> Claim:
        """A CDnet sequence is named after the folder that holds its input/."""
        path = re.sub(r"(?i)/input$", "", f"{self._root}/{folder}".rstrip("/"))
        return Claim(path[len(self._root) + 1 :] or path.rpartition("/")[2] or "camera", Kind.IMAGES)

    def _enter(self, folder: str) -> None:
        path = f"{self._root}/{folder}" if folder else self._root
        self._folder, self._candidates = folder, []
        if len(self._names) > 10_000:
            self._names.clear()
        for layout in self._layouts:
            if not layout.folder:
                self._candidates.append((layout, {}, path))
            elif match := layout.folder_expression.search(path):
                self._candidates.append((layout, _fields(match), path[: match.start()]))

    def _camera(self, layout: Layout, above: str, fields: Fields) -> str:
        """The folders between the root and the layout, less any dates, then the layout's own name for it."""
        if layout.name == "blue-iris":
            above = _BLUE_IRIS_FOLDER.sub("", above)
        home = _without_dates(above[len(self._root) :], fields).strip("/")
        camera, channel = (fields.get(part, "").strip("-_. ") for part in ("camera", "channel"))
        if layout.name == "dahua":  # the channel of the recorder that the folder names
            return "_".join(filter(None, [home or self._nearest(above, fields), channel]))
        own = "_".join(filter(None, [camera, channel]))
        if own == home.rpartition("/")[2]:
            own = ""
        return "/".join(filter(None, [home, own])) or self._nearest(above, fields)

    @staticmethod
    def _nearest(path: str, fields: Fields) -> str:
        return _without_dates(path, fields).rpartition("/")[2] or "camera"


def _fields(match: re.Match[str]) -> Fields:
    return {name: value for name, value in match.groupdict().items() if value is not None}


def _without_dates(path: str, fields: Fields) -> str:
    """Folders of the file's own year, or of its hour after a date, go too. Other numbers may be cameras."""
    marked = _DATE_FOLDERS.sub("\0", path) + "/"
    if "H" in fields:
        marked = marked.replace(f"\0/{fields['H']}/", "/")
    if "Y" in fields:
        marked = marked.replace(f"/{fields['Y']}/", "/")
    return marked.replace("\0", "")[:-1]
