"""Which camera a path belongs to. A name comes from the path alone, so other files cannot change it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from bgs.footage.layouts import Fields, Layout, Times, times_of
from bgs.footage.listing import ROOT, as_text, suffix_of
from bgs.location import Location

_YEAR, _MONTH, _DAY = r"(?:19[7-9]\d|20\d\d)", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = rf"{_YEAR}[-_./]?{_MONTH}[-_./]?{_DAY}"
_DATE_FOLDERS = re.compile(
    rf"/(?:{_DATE}(?:[-_T ]?\d\d){{0,3}}|\d\d[-.]\d\d[-.]{_YEAR}|{_YEAR}-{_MONTH})(?=/|$)"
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
    suffix: str = ""  # tells apart claims that are otherwise alike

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
        self._claims: dict[tuple[str | None, ...], Claim] = {}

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
            key = (layout.name, above, *map(fields.get, ("camera", "channel", "Y", "m", "H")))
            if (claim := self._claims.get(key)) is None:
                claim = self._claims[key] = self._claim(
                    layout, above, fields, Kind.DATED if times else Kind.UNDATED
                )
            return Reading(claim, layout.name, times, "sub" in fields, "dst" in fields)
        return None

    def unrecognised(self, name: str) -> Claim:
        """A sub-folder is a camera; so is each video, or each run of segments, directly in the root."""
        home, nearest = self._home(f"{self._root}/{name}".rpartition("/")[0], {})
        if home:
            return Claim(home, Kind.UNDATED)
        if counted := _COUNTER.fullmatch(stem_of(name)):
            word = counted[1].strip(_SEPARATORS) or nearest
            return Claim(word, Kind.COUNTED, suffix_of(name))
        return Claim(stem_of(name), Kind.LONE, suffix_of(name))

    def images(self, folder: str) -> Claim:
        """A CDnet sequence is named after the folder that holds its input/."""
        path = re.sub(r"(?i)/input$", "", self._root if folder == ROOT else f"{self._root}/{folder}")
        return Claim(path[len(self._root) + 1 :] or path.rpartition("/")[2] or "camera", Kind.IMAGES)

    def _enter(self, folder: str) -> None:
        path = f"{self._root}/{folder}" if folder else self._root
        self._folder, self._candidates = folder, []
        if len(self._claims) > 10_000:
            self._claims.clear()
        for layout in self._layouts:
            if not layout.folder:
                self._candidates.append((layout, {}, path))
            elif match := layout.folder_expression.search(path):
                # Reach no further above the root than the layout needs.
                while match.start() < len(self._root) and (
                    later := layout.folder_expression.search(path, match.start() + 1)
                ):
                    match = later
                self._candidates.append((layout, _fields(match), path[: match.start()]))

    def _claim(self, layout: Layout, above: str, fields: Fields, kind: Kind) -> Claim:
        """Named by the folders between the root and the layout, then by what the layout calls it."""
        if layout.name == "blue-iris":
            above = _BLUE_IRIS_FOLDER.sub("", above)
        home, nearest = self._home(above, fields)
        parts = (fields.get(part, "").strip("-_. ") for part in ("camera", "channel"))
        own = "_".join(filter(None, parts))
        if own and layout.name == "dahua":  # a channel of the recorder that the folder names
            return Claim(f"{home or nearest}_{own}", kind)
        if own and own != home.rpartition("/")[2]:
            return Claim(f"{home}/{own}" if home else own, kind)
        # Named after the root, it is still not the camera in a sub-folder of that name.
        return Claim(home, kind) if home else Claim(nearest, kind, f"-{kind.name.lower()}")

    def _home(self, path: str, fields: Fields) -> tuple[str, str]:
        """Leaving out folders of dates: the path from the root, and the last folder even if above it."""
        folders = _blank_dates(path, fields).split("/")
        home = "/".join(filter(None, folders[self._root.count("/") + 1 :]))
        return home, next(filter(None, reversed(folders)), "camera")


def _fields(match: re.Match[str]) -> Fields:
    return {name: value for name, value in match.groupdict().items() if value is not None}


def _blank_dates(path: str, fields: Fields) -> str:
    """A bare year, month or hour must be the file's own, since other numbers may be cameras."""
    marked = _DATE_FOLDERS.sub(lambda date: "/\0" * date[0].count("/"), path) + "/"
    if "H" in fields:
        marked = marked.replace(f"\0/{fields['H']}/", "\0/\0/")
    if year := fields.get("Y"):
        month = fields.get("m", "")
        for folders in (f"/{year}/{month}/", f"/{year}{month}/", f"/{year}/"):
            marked = marked.replace(folders, "/" * folders.count("/"))
    return marked.replace("\0", "")[:-1]
