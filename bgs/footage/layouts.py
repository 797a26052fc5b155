"""How recorders spell a camera and a time in a path: the built-in layouts, and a user's pattern."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import NamedTuple

from bgs.errors import UsageError
from bgs.time import DAY, SECOND

LONGEST_PATTERN = 500
MOST_WILDCARDS = 6  # matching backtracks over each one

Fields = dict[str, str]


class Times(NamedTuple):
    """Microseconds since 1970 on the recorder's clock. An `end` before `start` is on the next day."""

    start: int
    end: int | None
    utc: bool


@dataclass(frozen=True)
class Layout:
    """Expressions for a file's name without its suffix, and for the end of its folder's path.

    Groups are named after strftime's codes, with `e` before those of the end time. Others are `camera` and
    `channel` (parts of the camera's name), `sub` (a sub-stream) and `dst` (daylight-saving time).
    """

    name: str
    file: str
    folder: str = ""
    utc: bool = False
    suffix: str | None = None  # the only one that matches; None for that of any video

    @cached_property
    def file_expression(self) -> re.Pattern[str]:
        return re.compile(self.file, re.ASCII | re.DOTALL)

    @cached_property
    def folder_expression(self) -> re.Pattern[str]:
        return re.compile(f"/{self.folder}$", re.ASCII)


_CODES = {
    "Y": r"19[7-9]\d|20\d\d",
    "y": r"\d\d",
    "m": r"0[1-9]|1[0-2]",
    "b": r"[A-Za-z]{3,9}",
    "d": r"0[1-9]|[12]\d|3[01]",
    "j": r"[0-3]\d\d",
    "H": r"[01]\d|2[0-3]",
    "I": r"0?[1-9]|1[0-2]",
    "p": r"[AaPp][Mm]",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d|60",
    "f": r"\d{1,9}",
    "s": r"\d{9,10}",
    "z": r"Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?",
}
_CODES |= {"-m": r"0?[1-9]|1[0-2]", "-d": r"0?[1-9]|[12]\d|3[01]", "-H": r"[01]?\d|2[0-3]", "-I": _CODES["I"]}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = date(1970, 1, 1).toordinal()


def _layout(name: str, file: str, folder: str = "", *, utc: bool = False) -> Layout:
    """A layout from expressions in which %Y stands for the year, %eY for the end's year, and so on."""

    def group(code: re.Match[str]) -> str:
        return f"(?P<{code[1]}{code[2][-1]}>{_CODES[code[2]]})"

    file, folder = (re.sub(r"%(e?)(-?[A-Za-z])", group, text) for text in (file, folder))
    return Layout(name, file, folder, utc)


_STAMP, _END_STAMP = "%Y%m%d%H%M%S", "%eY%em%ed%eH%eM%eS"
_REOLINK = r"Rec(?:M|(?P<sub>S))\w\w_(?P<dst>DST)?%Y%m%d_%H%M%S_%eH%eM%eS(?:_\w+)?"
_ANY_STAMP = (
    r"(?P<camera>.*?)(?<!\d)%Y[-_.]?%m[-_.]?%d[-_.T ]{0,3}"
    r"(?!\d{4}(?![-_.:]?\d))"  # four digits alone may be a counter
    r"%H[-_.:h]?%M(?:[-_.:m]?%Ss?(?:[.,]%f)?)?(?:\W?_?%p)?"
    # Without a T or a colon, -0500 may be a counter too.
    r"(?:[-_ ]?UTC)?(?P<z>Z|(?<=UTC)(?![-+]\d)|\+\d\d:?\d\d|-\d\d:\d\d"
    r"|(?:(?<=T\d{6})|(?<=T\d\d.\d\d.\d\d)|(?<=:\d\d)|(?<=UTC))-[01]\d[03]0)?"
    r"(?:[-_.T ]+[-_.:T\d]{3,}Z?)?"  # an end time or a counter
    r"(?P<channel>[-_. (].*)?"
)

# The first that matches wins, so the general ones come last.
LAYOUTS = (
    _layout("frigate", r"%M\.%S", "%Y-%m-%d/%H/(?P<camera>[^/]+)", utc=True),
    _layout(
        "dahua",
        r"%H\.%M\.%S-%eH\.%eM\.%eS(?:\[\w+\]\[\w+@\w+\]\[(?:0|(?P<sub>\d+))\])?",
        r"%Y-%m-%d(?:/(?:001|(?P<channel>\d{3})))?(?:/dav|/mp4)?(?:/\d\d|/\d\dhour)?",
    ),
    _layout("dahua-export", rf"(?P<camera>.*ch\d+)_(?:main|(?P<sub>sub\d*|extra\d*))_{_STAMP}_{_END_STAMP}"),
    _layout("hikvision", rf"(?P<camera>.+_\d\d+)_{_STAMP}(?P<f>\d\d\d)(?:_\d+)?"),
    _layout("hikvision-export", rf"(?P<camera>(?:[AD]|ch)\d+)_{_STAMP}"),
    _layout("reolink", _REOLINK, r"Mp4Record/\d{4}-\d\d-\d\d"),
    _layout("reolink", _REOLINK),
    _layout("reolink-ftp", rf"(?P<camera>.+_\d\d)_{_STAMP}"),
    _layout("blue-iris", r"(?P<camera>.+)\.%Y%m%d_%H%M%S(?P<z>Z)?(?:_\d+)?"),
    _layout("unifi", r"(?P<camera>.+?)(?: -)? %-m-%-d-%Y, %I\.%M\.%S\W?%p(?: - .*)?"),
    _layout("shinobi", "%Y-%m-%dT%H-%M-%S"),
    _layout("motion", rf"\d+-{_STAMP}"),
    _layout("zoneminder", r"\d+-video(?:\.\w+)?", r"\d{4}-\d\d-\d\d/\d+"),
    _layout("ffmpeg", _ANY_STAMP),
    _layout(
        "ffmpeg",
        r"(?P<camera>.*?)(?<!\d)%H[-_.:]%M[-_.:]%S(?P<z>Z)?",
        r"%Y[-_/]?%m[-_/]?%d(?:/\d\d)?",
    ),
)
NAMES = tuple(dict.fromkeys(layout.name for layout in LAYOUTS))


def choose_layouts(text: str | None) -> tuple[Layout, ...]:
    """The layouts that a --layout NAME or PATTERN stands for; all the built-in ones for None or "auto"."""
    if text is None or text.lower() == "auto":
        return LAYOUTS
    if re.search(r"[%*{]", text):
        return (_from_pattern(text),)
    wanted = re.sub(r"[-_ ]", "", text.lower())
    # A maker's name covers all its layouts.
    named = [x for x in LAYOUTS if wanted in (x.name.replace("-", ""), x.name.partition("-")[0])]
    if not named:
        raise UsageError(
            f"unknown layout {text!r}: give one of {', '.join(NAMES)}, "
            "a pattern such as '{camera}/%Y%m%d_%H%M%S.mp4', or a .csv manifest"
        )
    return tuple(named)


def times_of(fields: Fields, utc: bool) -> Times | None:
    """None if the fields lack the date or the hour. Raises ValueError for a date that does not exist."""
    fraction = int(fields["f"].ljust(6, "0")[:6]) if "f" in fields else 0
    if "s" in fields:
        return Times(int(fields["s"]) * SECOND + fraction, None, True)
    get = fields.get
    midnight = _midnight(get("Y") or get("y"), get("m") or get("b"), get("d"), get("j"))
    if midnight is None or not ("H" in fields or "I" in fields):
        return None
    hour = int(get("H") or fields["I"])
    if "p" in fields:
        hour = hour % 12 + 12 * (fields["p"][0] in "Pp")
    start = midnight + (hour * 3600 + int(get("M", 0)) * 60 + int(get("S", 0))) * SECOND + fraction
    end = None
    if "eH" in fields:
        end = _midnight(get("eY"), get("em"), get("ed"), None) or midnight
        end += (int(fields["eH"]) * 3600 + int(fields["eM"]) * 60 + int(fields["eS"])) * SECOND
    if "z" in fields:
        return Times(start - _offset(fields["z"]), end, True)
    return Times(start, end, utc)


@lru_cache(maxsize=4096)
def _midnight(year: str | None, month: str | None, day: str | None, day_of_year: str | None) -> int | None:
    if not year:
        return None
    number = int(year) if len(year) == 4 else 2000 + int(year)
    if month and day:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        return (date(number, month_number, int(day)).toordinal() - _EPOCH) * DAY
    if not day_of_year:
        return None
    ordinal = date(number, 1, 1).toordinal() + int(day_of_year) - 1
    if date.fromordinal(ordinal).year != number:
        raise ValueError(f"{number} has no day {day_of_year}")
    return (ordinal - _EPOCH) * DAY


def _offset(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (-1 if zone.startswith("-") else 1) * (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * SECOND


def _from_pattern(pattern: str) -> Layout:
    if len(pattern) > LONGEST_PATTERN or len(re.findall(r"\*+|\{", pattern)) > MOST_WILDCARDS:
        raise UsageError(f"a pattern has at most {LONGEST_PATTERN} characters and {MOST_WILDCARDS} wildcards")
    if "%I" in pattern.replace("%-", "%") and "%p" not in pattern:
        raise UsageError(f"the pattern {pattern!r} has a 12-hour clock (%I) but no %p")
    text = pattern.replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/")
    text = text.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%B", "%b")
    folder, _, file = text.rpartition("/")
    suffix = None
    if found := re.fullmatch(r"(.+)(\.\*|\.(?=\d*[A-Za-z]|26\d)[A-Za-z\d]{1,5})", file):
        file, suffix = found[1], None if found[2] == ".*" else found[2].lower()
    utc = bool(re.search(r"%[MSf]Z(?![A-Za-z])", file))
    return Layout(pattern, _translate(file, pattern), _translate(folder, pattern), utc, suffix)


def _translate(part: str, pattern: str) -> str:
    seen: set[str] = set()

    def expression(match: re.Match[str]) -> str:
        token = match[0]
        if token == "{camera}" or token[1:] in _CODES:
            name, body = ("camera", "[^/]+?") if token == "{camera}" else (token[-1], _CODES[token[1:]])
            repeated = name in seen
            seen.add(name)
            return f"(?:{body})" if repeated else f"(?P<{name}>{body})"
        if token[0] in "%{" and token != "%%":
            codes = " ".join(f"%{code}" for code in _CODES)
            raise UsageError(f"unknown {token} in the pattern {pattern!r}: use {{camera}}, *, ** or {codes}")
        if token[0] == "*":
            return "[^/]*?"
        return {"/**": "(?:/[^/]+)*?", "%%": "%"}.get(token) or re.escape(token)

    return re.sub(r"/\*\*(?=/|$)|\*+|%-?.?|\{[^}]*\}?|.", expression, part, flags=re.DOTALL)
