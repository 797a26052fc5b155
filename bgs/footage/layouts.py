"""How recorders spell a camera and a time in a path: the built-in layouts, and a user's pattern."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import NamedTuple

from bgs.errors import UsageError
from bgs.time import DAY, MONTH_NAME, SECOND, month_number

LONGEST_PATTERN = 500
MOST_WILDCARDS = 6  # matching backtracks over each one
ORDERS = {"year-first": "ymd", "day-first": "dmy", "month-first": "mdy"}

Fields = dict[str, str]


class Times(NamedTuple):
    """A file's times, in microseconds since 1970 on the recorder's clock."""

    start: int
    end: int | None  # if before `start`, on the next day
    utc: bool


@dataclass(frozen=True)
class Layout:
    """Expressions for a file's name without its suffix, and for the end of its folder's path.

    Groups are named after strftime's codes, with `e` before those of the end time. Others are `camera` and
    `channel` (parts of the camera's name), `serial` (numbers beside the time), `sub` (a sub-stream), `dst`
    (daylight-saving time), `n1` to `n3` (a date in an unknown order) and `digits` (a time or a counter).
    """

    name: str
    file: str
    folder: str = ""
    utc: bool = False
    suffix: str | None = None  # the only one that matches; None for that of any video
    general: bool = False  # of no one recorder, so `camera` and `channel` may hold counters too

    @cached_property
    def file_expression(self) -> re.Pattern[str]:
        """`file`, compiled."""
        return re.compile(self.file, re.ASCII | re.DOTALL)

    @cached_property
    def folder_expression(self) -> re.Pattern[str]:
        """`folder`, compiled to match the end of a path."""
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
_EPOCH = date(1970, 1, 1).toordinal()


def _layout(name: str, file: str, folder: str = "", *, utc: bool = False, general: bool = False) -> Layout:
    """A layout from expressions in which %Y stands for the year, %eY for the end's year, and so on."""

    def group(code: re.Match[str]) -> str:
        return f"(?P<{code[1]}{code[2][-1]}>{_CODES[code[2]]})"

    file, folder = (re.sub(r"%(e?)(-?[A-Za-z])", group, text) for text in (file, folder))
    return Layout(name, file, folder, utc, general=general)


_STAMP, _END_STAMP = "%Y%m%d%H%M%S", "%eY%em%ed%eH%eM%eS"
_REOLINK = r"Rec(?:M|(?P<sub>S))\w\w_(?P<dst>DST)?%Y%m%d_%H%M%S_%eH%eM%eS(?:_\w+)?"
_BEFORE, _AFTER = r"(?P<camera>.*?)(?<!\d)", r"(?P<channel>[-_. (\[].*)?"
_NOON = r"(?:[^0-9A-Za-z]{0,2}%p)?"
_ZONE = (
    r"(?:[-_ ]?(?:UTC|GMT))?(?P<z>Z|(?<=UTC|GMT)(?:[-+]\d\d?(?:[:_.]?[034][05])?(?!\d))?"
    r"|\+\d\d[-:_.]?\d\d|-\d\d:\d\d|(?<=t\d\d-\d\d-\d\d)-00-00"
    # After a time without a T, colons or dots, -0500 may be a counter too.
    r"|(?:(?<=T\d{6})|(?<=T\d\d.\d\d.\d\d)|(?<=[:.]\d\d)|(?<=\.\d\d\d))-(?:0\d|1[0-2])_?[03]0)?"
)
_TAIL = rf"{_NOON}{_ZONE}(?P<serial>(?!.\d{{8}}-\w{{4}}-\w{{4}}-)[-_.T ~]+[-_.:T\d]{{3,}}Z?)?{_AFTER}"
_CLOCK = (
    r"(?!\d{4}(?![-_.:]?\d))"  # four digits alone may be a counter
    r"%H[-_.:hH时]?%M(?:[-_.:mM分]?%S[sS秒]?(?:(?:[.,]|(?=\d{3}(?!\d)))%f)?)?"
)
_LOOSE_CLOCK = r"%-H(?P<by>[-_.:])(?P<M>[0-5]?\d)(?P=by)(?P<S>[0-5]?\d)(?:[.,]%f)?"
_BETWEEN = r"(?:[-_.,T ]{1,3}| at )"
_MONTH = f"(?P<b>{MONTH_NAME})"
_NUMBERS = r"(?P<n1>\d\d?)(?P<between>[-_./])(?P<n2>\d\d?)(?P=between)(?P<n3>(?:20)?\d\d)"
_OTHER_DATES = (
    r"%Y[-_.Y年]%-m[-_.M月]%-d[D日]?",
    rf"%Y[-_. ]?{_MONTH}[-_. ]?%-d",
    rf"%-d[-_. ]?{_MONTH}[-_. ]?%Y",
    rf"{_MONTH}[-_. ]?%-d,?[-_. ]%Y",
    _NUMBERS,
    r"(?P<n1>\d\d)(?P<n2>\d\d)(?P<n3>(?:20)?\d\d)",
)
_DAY_FOLDER = r"%Y[-_./Y]?%m[-_./M]?%dD?"
_SECONDS = r"(?P<s>1[4-9]\d{8})(?:(?:\.|(?=\d{3}))%f)?(?!\d)"

# The first that matches wins, so the general ones come last.
LAYOUTS = (
    _layout("frigate", r"%M\.%S", "%Y-%m[-/]%d/%H/(?P<camera>[^/]+)", utc=True),
    _layout(
        "dahua",
        r"%H\.%M\.%S-%eH\.%eM\.%eS(?:\[\w+\]\[\w*@\w+\]\[(?:0|(?P<sub>\d+))\])?",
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
    _layout(
        "unifi",
        r"(?P<camera>.+?)(?: -)? (?P<n1>\d\d?)-(?P<n2>\d\d?)-(?P<n3>20\d\d), "
        rf"%-H\.%M\.%S{_NOON}{_ZONE}(?: - .*)?",
    ),
    _layout("unifi", r"(?P<camera>.+ \(\w{4}\)) - %Y-%m-%d - %H\.%M\.%S(?P<z>[-+]\d{4})?"),
    _layout("shinobi", "%Y-%m-%dT%H-%M-%S"),
    _layout("motion", rf"(?P<serial>\d+)-{_STAMP}", general=True),
    _layout("zoneminder", r"\d+-video(?:\.\w+)?", r"\d{4}-\d\d-\d\d/\d+"),
    _layout(
        "axis",
        r"%Y%m%d_%H%M%S_\w{4}",
        r"(?:axis-\w{12}/)?\d{8}/\d\d/\d{8}_\d{6}_\w{4}_(?P<camera>\w{12})/\d{8}_\d\d",
    ),
    _layout("foscam", r"(?:[A-Z]{0,3}[Aa]larm|[Ss]chedule|[Mm]anual)_%Y%m%d[-_]%H%M%S(?:_\d+)?", "record"),
    _layout("hi3510", r"[AP]%y%m%d_%H%M%S_(?:%eH%eM%eS|9{6})", r"\d{8}/record\d{3}"),
    _layout("ring", r"(?P<camera>Ring(?:_.+?)?)_%Y%m%d_%H%M(?:_[-0-9a-f]{16,})?"),
    _layout("dashcam", r"%Y_%m%d_%H%M%S_\d*[PE]?(?P<camera>[FRI])"),
    _layout("dashcam", r"%Y%m%d_%H%M%S_[NEPM](?P<camera>[FRI])"),
    _layout("ffmpeg", rf"{_BEFORE}%Y[-_.]?%m[-_.]?%d[-_.Tt ]{{0,3}}{_CLOCK}{_TAIL}", general=True),
    *(
        _layout("ffmpeg", f"{_BEFORE}{day}{_BETWEEN}{clock}{_TAIL}", general=True)
        for day in _OTHER_DATES
        for clock in (_CLOCK, _LOOSE_CLOCK)
    ),
    _layout("ffmpeg", rf"{_BEFORE}%Y[Y年]%m[M月]%d[D日]{_CLOCK}{_TAIL}", general=True),
    *(
        _layout("ffmpeg", rf"{_BEFORE}%H[-_.:hH]%M[-_.:mM]%S[sS]?(?:\.%f)?{_TAIL}", folder, general=True)
        for folder in (rf"{_DAY_FOLDER}(?:/\d\d)?", rf"{_DAY_FOLDER}/(?P<folder>[^/]+)", _NUMBERS)
    ),
    _layout("epoch", rf"(?:\d\dM\d\dS_|{_BEFORE}){_SECONDS}(?:[-_]1\d{{9}}[.\d]*)?{_AFTER}", general=True),
    _layout("wyze", "%M", "%Y/?%m/?%d/%H"),
    _layout("ffmpeg", r"(?:E\d)?%M[-_.Mm]%S(?:[Ss]\d*)?", rf"{_DAY_FOLDER}[-_/]?%HH?"),
    _layout(
        "ffmpeg", rf"{_BEFORE}(?P<digits>\d{{6}}){_TAIL}", rf"{_DAY_FOLDER}(?:/(?P<hour>\d\d))?", general=True
    ),
)
NAMES = tuple(dict.fromkeys(layout.name for layout in LAYOUTS))


def choose_layouts(text: str | None) -> tuple[Layout, ...]:
    """The layouts that a --layout NAME or PATTERN stands for: all for None, "auto" or one of ORDERS."""
    if text is None or text.lower() in ("auto", *ORDERS):
        return LAYOUTS
    if re.search(r"[%*{]", text):
        return (_from_pattern(text),)
    wanted = re.sub(r"[-_ ]", "", text.lower())
    # A maker's name covers all its layouts.
    named = [x for x in LAYOUTS if wanted in (x.name.replace("-", ""), x.name.partition("-")[0])]
    if not named:
        raise UsageError(
            f"unknown layout {text!r}: give one of {', '.join([*NAMES, *ORDERS])}, "
            "a pattern such as '{camera}/%Y%m%d_%H%M%S.mp4', or a .csv manifest"
        )
    return tuple(named)


def times_of(fields: Fields, utc: bool) -> Times | None:
    """The times that a path's fields give, if they hold a date and an hour. A bad date raises ValueError."""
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
def dates_of(*numbers: str) -> dict[str, Fields]:
    """The dates that three numbers can be, by their order. A year of two digits is from 2010 to the next."""
    dates = {}
    for order in ORDERS.values():
        parts = dict(zip(order, numbers, strict=True))
        year = int(parts["y"]) % 2000
        if len(parts["y"]) == 4 or 10 <= year <= date.today().year - 1999:
            with suppress(ValueError):
                day = date(2000 + year, int(parts["m"]), int(parts["d"]))
                dates[order] = {"Y": str(day.year), "m": f"{day.month:02}", "d": f"{day.day:02}"}
    return dates


@lru_cache(maxsize=4096)
def _midnight(year: str | None, month: str | None, day: str | None, day_of_year: str | None) -> int | None:
    if not year:
        return None
    number = int(year) if len(year) == 4 else 2000 + int(year)
    if month and day:
        return (date(number, month_number(month), int(day)).toordinal() - _EPOCH) * DAY
    if not day_of_year:
        return None
    ordinal = date(number, 1, 1).toordinal() + int(day_of_year) - 1
    if date.fromordinal(ordinal).year != number:
        raise ValueError(f"{number} has no day {day_of_year}")
    return (ordinal - _EPOCH) * DAY


def _offset(zone: str) -> int:
    digits = re.sub(r"\D", "", zone)
    digits = digits.zfill(len(digits) + len(digits) % 2).ljust(4, "0")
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
