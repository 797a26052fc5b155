"""Which camera a path belongs to, and when it starts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from bgs.errors import UsageError
from bgs.footage.counters import ID, SLOT, Parts, put_together, take_apart
from bgs.footage.layouts import ORDERS, Fields, Layout, Times, dates_of, times_of
from bgs.footage.listing import ROOT, as_text, suffix_of
from bgs.location import Location
from bgs.text import plain

_YEAR, _MONTH, _DAY = r"(?:19[7-9]\d|20\d\d)", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = rf"{_YEAR}[-_./]?{_MONTH}[-_./]?{_DAY}"
_DATE_FOLDERS = re.compile(
    rf"/(?:{_DATE}(?:/(?:event|record)[-_]?\d+|(?:[-_T ]?\d\d){{0,3}}|[AP]M)|{_YEAR}-{_MONTH}"
    rf"|{_YEAR}Y\d\dM\d\dD(?:\d\dH)?|{_YEAR}-\d\d?-\d\d?|\d\d?[-._]\d\d?[-._]{_YEAR})(?=/|$)"
)
_EVENT_FOLDER = re.compile(  # a folder for each recording, if the other files agree
    rf"(?i)(?:event|clip|recording)[-_ ]?\d+|{_DATE}[-_T ]?(?:\d\d[-_.]?){{3}}[-_](?=.*\d)[-_\da-f]{{3,}}"
)
_END = re.compile(  # of a name such as `gate 25.03.2024 14.00.00 - 25.03.2024 15.00.00`
    r"(?:[-_~ ]+|[-_ ]to[-_ ])(?:20\d\d[-_.]?\d\d?[-_.]?\d\d?|\d\d?[-_.]\d\d?[-_.](?:20)?\d\d)"
    r"[-_.,T ]{1,3}(?:\d\d?[-_.:]\d\d[-_.:]\d\d|\d{6})"
    r"(?: ?[AaPp][Mm])?(?: ?(?:UTC|GMT))?(?:Z|[-+]\d\d?(?:[:_]?\d\d)?)?(?![0-9A-Za-z])"
)
_FRIGATE_COPY = re.compile(
    r"(.*/|)(?:clips/previews/[^/]+/[-.\d]+|exports/[^/]+_\d{8}_\d{6}-\d{8}_\d{6}_\w+)\.mp4"
)
_TIME_OF_DAY = re.compile(r"(?P<H>[01]\d|2[0-3])(?P<M>[0-5]\d)(?P<S>[0-5]\d)")
_CLOCK, _COUNT = "clock", "count"  # what six digits can be
_HAS_DATE = re.compile(rf"(?<!\d){_DATE}|(?<!\d)1\d{{9}}(?!\d)")
_BLUE_IRIS_FOLDER = re.compile(r"/(?:New|Stored)$")  # it moves clips from one to the other
_COUNTER = re.compile(r"(.*?)([0-9]+)", re.DOTALL)
_SEGMENT_WORD = re.compile(r"(?i)(?:.*[^a-z])?(?:out|output|seg|segment|chunk|part)")
_NOT_SEGMENT_WORD = re.compile(r"(?i)(?:.*[^a-z])?(?:\w*cam|camera|ch|channel|img|vid|mvi|dsc\w?|gopr|dji)")
_DIGITS = re.compile(r"[0-9]+")
_EIGHT_DIGITS = re.compile(r"(?:\D*+\d){8}")  # the least that a date and time take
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
    """The name that a file asks for. Files with equal claims are one camera."""

    name: str
    kind: Kind
    suffix: str = ""  # tells apart claims that are otherwise alike
    spelling: str = ""  # keeps apart single files and folders whose names only look the same

    @property
    def other_name(self) -> str:
        """The name to take when another camera has `name`."""
        return self.name + (self.suffix or f"-{self.kind.name.lower()}")


class Template(NamedTuple):
    """A claim that waits to hear which parts of the file's name are counters."""

    home: str  # the folders between the root and the layout, of which the last may be a slot
    nearest: str  # the last folder, even if above the root
    before: str  # the text before the time, with slots
    after: str
    kind: Kind

    def claim(self, parts: Parts = ()) -> Claim:
        """The claim with these parts in the slots: `home`, then the name's own words."""
        rest = iter(parts)
        home = self.home.replace(SLOT, next(rest) or "").rstrip("/") if SLOT in self.home else self.home
        own = plain("_".join(filter(None, [put_together(text, rest) for text in (self.before, self.after)])))
        if own and own != home.rpartition("/")[2]:
            return Claim(f"{home}/{own}" if home else own, self.kind)
        # Named after the root, it is still not the camera in a sub-folder of that name.
        return Claim(home or self.nearest, self.kind, "" if home else f"-{self.kind.name.lower()}")


class Reading(NamedTuple):
    """What a video's path says."""

    claim: Claim | Template
    layout: str | None = None
    times: Times | None = None
    sub: bool = False
    dst: bool = False
    parts: str = ""  # for a template's slots


class UndecidedError(Exception):
    """The path can be read only once all the others have been seen."""


def natural_key(name: str) -> str:
    """A key that sorts file2 before file10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold())


def has_date(path: str) -> bool:
    """Whether a path holds a date, or seconds since 1970."""
    return bool(_HAS_DATE.search(path))


def stem_of(name: str) -> str:
    """A file's name without its folder and suffix."""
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


def lone(name: str, suffix: str = "") -> Claim:
    """The claim of a video that is a camera by itself."""
    stem = stem_of(name)
    return Claim(plain(stem) or "camera", Kind.LONE, suffix, stem)


class Namer:
    """Reads paths relative to `root`. Layouts see the whole path, since the root may lie inside one.

    A path that the others must settle raises UndecidedError. Set `seen_all`, then read it again.
    """

    def __init__(self, root: Location, layouts: Sequence[Layout], order: str | None = None) -> None:
        self.seen_all = False
        self._root = as_text(f"/{root.path.strip('/')}".rstrip("/"))
        self._layouts, self._order = layouts, order
        self._folder: str | None = None
        self._candidates: list[tuple[Layout, Fields, str]] = []
        self._templates: dict[tuple[str | None, ...], Template] = {}
        self._possible: dict[
            object, set[str]
        ] = {}  # the readings that fit every file of a camera, or a layout
        self._undated: set[str] = set()
        self._frigate_folders: set[str] = set()

    def recall(self, camera: str, file: str, undated: bool) -> Reading | None:
        """The reading of an earlier run's file, which shows the order of dates even after it is deleted."""
        reading = None
        with suppress(UndecidedError):
            reading = self.recognise(file)
            if not (reading and reading.times):
                return reading
        if undated:  # its results are at offsets, which dates cannot be added to
            self._undated.add(camera)
        return None if undated else reading

    def is_copy(self, name: str) -> bool:
        """Whether a video is one of Frigate's previews or exports, beside the recordings that it repeats."""
        copy = ("exports/" in name or "previews/" in name) and _FRIGATE_COPY.fullmatch(name)
        if copy and not self.seen_all:
            raise UndecidedError
        return bool(copy and f"{self._root}/{copy[1]}recordings" in self._frigate_folders)

    def recognise(self, name: str) -> Reading | None:
        """The reading by the first layout that matches."""
        folder, _, file = name.rpartition("/")
        if self._undated and self.unrecognised(name).name in self._undated:
            return None
        if folder != self._folder:
            self._enter(folder)
        stem = file.rpartition(".")[0] or file
        short = not _EIGHT_DIGITS.match(stem)
        for layout, folder_fields, above in self._candidates:
            if short and layout.general and not layout.folder:
                continue
            match = layout.file_expression.fullmatch(stem)
            if not match or (layout.suffix and layout.suffix != suffix_of(file)):
                continue
            fields = folder_fields | _fields(match)
            parts = ""
            if layout.general:
                serial, after = fields.get("serial", ""), fields.get("channel", "")
                if after and (end := _END.match(serial + after)):
                    serial, after = "", (serial + after)[end.end() :]
                fields["camera"], fields["channel"], parts = take_apart(
                    fields.get("camera", ""), serial, after
                )
            if "n1" in fields or "digits" in fields:
                settle = self._date if "n1" in fields else self._time_of_day
                if not (settled := settle(name, layout, self._template(layout, above, fields, True), fields)):
                    continue
                fields |= settled
            try:
                times = times_of(fields, layout.utc)
            except ValueError:
                continue
            template = self._template(layout, above, fields, bool(times))
            if layout.general and template.home and _EVENT_FOLDER.fullmatch(template.nearest):
                parts = SLOT.join(filter(None, (ID + template.nearest, parts)))
                home = template.home.removesuffix(template.nearest) + SLOT
                template = template._replace(home=home, nearest=self._home(self._root, {})[1])
            return Reading(template, layout.name, times, "sub" in fields, "dst" in fields, parts)
        return None

    def unrecognised(self, name: str) -> Claim:
        """The claim of any other video: its sub-folder's, or in the root its own or its run of segments'."""
        home, nearest = self._home(f"{self._root}/{name}".rpartition("/")[0], {})
        if home:
            return Claim(home, Kind.UNDATED)
        if counted := _COUNTER.fullmatch(stem_of(name)):
            return Claim(plain(counted[1]).strip(_SEPARATORS) or nearest, Kind.COUNTED, suffix_of(name))
        return lone(name, suffix_of(name))

    def images(self, folder: str) -> Claim:
        """The claim of a folder of images. A CDnet sequence is named after the folder above input/."""
        path = re.sub(r"(?i)/input$", "", self._root if folder == ROOT else f"{self._root}/{folder}")
        name = path[len(self._root) + 1 :].removeprefix("./").strip("/") or path.rpartition("/")[2]
        return Claim(plain(name) or "camera", Kind.IMAGES, spelling=name)

    def _date(self, name: str, layout: Layout, camera: Template, fields: Fields) -> Fields | None:
        """The date of three numbers, in the order that the camera's files show, or else the archive's."""
        dates = dates_of(fields["n1"], fields["n2"], fields["n3"])
        digits = re.sub(r"\D", "", name.rpartition("/")[0])
        dates = {order: day for order, day in dates.items() if "".join(day.values()) in digits} or dates
        if not dates:
            return None
        style = layout, fields.get("between"), len(fields["n3"])
        own, everyone = (self._narrow(key, set(dates)) for key in ((style, camera), style))
        if len(dates) > 1 and not self.seen_all:
            raise UndecidedError
        usual = {"mdy"} if layout.name == "unifi" else set()
        if style[1] == ".":  # nobody puts the month first with dots
            usual = {"dmy", "ymd"}
        elif style[1:] == (None, 2) and camera.after:  # a dashcam's YYMMDD_hhmmss_counter
            usual = {"ymd"}
        orders = set(dates)
        for evidence in ({self._order}, own, everyone if own else set(), usual if own else set()):
            orders = orders & evidence or orders
        days = sorted({"-".join(dates[order].values()) for order in orders})
        if len(days) > 1:
            fixes = " or ".join(f"--layout {word}" for word, order in ORDERS.items() if order in orders)
            raise UsageError(f"the date in {name} could be {' or '.join(days)}: give {fixes}, or a pattern")
        return dates[orders.pop()]

    def _time_of_day(self, name: str, layout: Layout, camera: Template, fields: Fields) -> Fields | None:
        """Six digits as a time, if they are one in all the camera's files and some are too high to count."""
        clock = _TIME_OF_DAY.fullmatch(fields["digits"])
        if not clock or fields.get("hour", clock["H"]) != clock["H"]:
            readings = {_COUNT}
        else:
            readings = {_CLOCK} if fields["digits"] >= "001000" else {_CLOCK, _COUNT}
        possible = self._narrow((camera.home, camera.before), readings)
        if not self.seen_all:
            raise UndecidedError
        return clock.groupdict() if clock and possible == {_CLOCK} else None

    def _narrow(self, key: object, readings: set[str]) -> set[str]:
        possible = self._possible.setdefault(key, set(readings))
        possible &= readings
        return possible

    def _enter(self, folder: str) -> None:
        path = f"{self._root}/{folder}" if folder else self._root
        self._folder, self._candidates = folder, []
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
                if layout.name == "frigate":
                    self._frigate_folders.add(path[: match.start()])

    def _template(self, layout: Layout, above: str, fields: Fields, dated: bool) -> Template:
        key = (layout.name, above, *map(fields.get, ("camera", "channel", "folder", "Y", "m", "d", "H")))
        if template := self._templates.get(key):
            return template
        if len(self._templates) > 2000:
            self._templates.clear()
        if layout.name == "blue-iris":
            above = _BLUE_IRIS_FOLDER.sub("", above)
        home, nearest = self._home(f"{above}/{fields['folder']}" if "folder" in fields else above, fields)
        before, after = fields.get("camera", ""), fields.get("channel", "")
        if after and layout.name == "dahua":  # a channel of the recorder that the folder names
            home, before = "", home or nearest
        template = self._templates[key] = Template(
            home, nearest, before, after, Kind.DATED if dated else Kind.UNDATED
        )
        return template

    def _home(self, path: str, fields: Fields) -> tuple[str, str]:
        """Leaving out folders of dates: the path from the root, and the last folder even if above it."""
        folders = [plain(name) if name != "." else "" for name in _blank_dates(path, fields).split("/")]
        home = "/".join(filter(None, folders[self._root.count("/") + 1 :]))
        return home, next(filter(None, reversed(folders)), "camera")


def _fields(match: re.Match[str]) -> Fields:
    return {name: value for name, value in match.groupdict().items() if value is not None}


def _blank_dates(path: str, fields: Fields) -> str:
    """A bare year, month or hour must be the file's own, since other numbers may be cameras."""
    marked = _DATE_FOLDERS.sub(lambda date: "/\0" * date[0].count("/"), path) + "/"
    if "s" in fields:  # a folder for each session or hour
        marked = re.sub(r"/1[4-9]\d{8}(?:\d{3})?(?=/)", "/", marked)
    if "H" in fields:
        marked = marked.replace(f"\0/{fields['H']}/", "\0/\0/")
    if year := fields.get("Y"):
        month = fields.get("m", "")
        unpadded = f"/{year}/{month}/{fields.get('d')}/".replace("/0", "/")
        for folders in (unpadded, f"/{year}/{month}/", f"/{year}{month}/", f"/{year}/"):
            marked = marked.replace(folders, "/" * folders.count("/"))
    return marked.replace("\0", "")[:-1]
