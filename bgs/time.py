"""Times, which are whole microseconds: zones, the forms that people write, periods, and ISO text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from bgs.errors import UsageError
from bgs.text import plain

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
FOREVER = 1 << 62
UNDATED = "undated"  # the one day of footage that has no dates
MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:\.\d*)?) ?s?")
_SINCE_1970 = re.compile(r"(1\d{9})(?:[.,](\d+)|(\d{3}))?")
_FIX = "write it as 2024-03-01 14:30:00"

# Every form of a date, and of the time of day after it. `a` and `b` are the day and month in either order.
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d(?![\d:]))", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DATES = (
    r"(?P<year>\d{4})(?P<by>[-/._:]) ?(?P<month>\d\d?)(?P=by) ?(?P<day>\d\d?)(?!\d)\.?",
    r"(?P<year>(?:19|2[01])\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<a>\d\d?)(?P<by>[-/.]) ?(?P<b>\d\d?)(?P=by) ?{_YEAR}(?!\d)",
    rf"{_DAY}[-/ ]?(?P<month>{MONTH_NAME})\.?,?[-/ ]?{_YEAR}(?!\d)",
    rf"(?P<month>{MONTH_NAME})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}(?!\d)",
    rf"(?P<year>\d{{4}})[-/ ](?P<month>{MONTH_NAME})[-/ ](?P<day>\d\d?)(?!\d)",
)
_FRACTION, _NOON = r"(?:[.,](?P<fraction>\d+))?", r"(?: ?(?P<noon>[ap])\.? ?m\.?)"
_ZONE = (  # after 10-30-15, another -05 is not taken for one
    r"(?: ?(?P<zone>Z|(?:UTC|GMT)(?: ?[+-][\d:]+)?|[+-]\d\d?:\d\d|[+-]\d{4}|\+\d\d?|(?<!-\d\d)-\d\d))?"
)
_TIMES = (
    rf"(?P<hour>\d\d?)(?P<by>[-:._])(?P<minute>\d\d)(?:(?P=by)(?P<second>\d\d){_FRACTION})?{_NOON}?{_ZONE}",
    rf"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d){_FRACTION})?{_ZONE}",
    rf"(?P<hour>\d\d?)h(?:(?P<minute>\d\d)(?:m(?:(?P<second>\d\d)s?)?)?)?{_ZONE}",
    rf"(?P<hour>\d\d?){_NOON}{_ZONE}",
    r"[T ](?P<hour>\d\d)(?P<zone>Z|[+-]\d\d:\d\d)?",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DATE_FORMS = [re.compile(_WEEKDAY + form, re.ASCII | re.IGNORECASE) for form in _DATES]
_TIME_FORMS = [re.compile(f"(?:[-T_ ]|, ?| at | - )?{form}", re.ASCII | re.IGNORECASE) for form in _TIMES]
_YEAR_AFTER_TIME = re.compile(
    r"(.*[a-z] \d\d?)( \d\d:\d\d:\d\d(?: UTC| GMT)?)( \d{4})"
)  # as `date` prints it


@lru_cache(maxsize=256)
def parse_zone(text: str) -> tzinfo:
    """An IANA zone such as Europe/Berlin, in any letter case, or a fixed offset such as +02:00 or UTC-5."""
    name = plain(text).replace("\u2212", "-").upper()
    if name in ("UTC", "Z", "GMT"):
        return UTC
    if fixed := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(offset if fixed[1] == "+" else -offset)
    for key in available_timezones():
        if key.upper() == name.replace(" ", "_"):
            return ZoneInfo(key)
    raise UsageError(
        f"unknown time zone {text!r}: give a name such as Europe/Berlin or an offset such as +02:00"
    )


def month_number(month: str) -> int:
    """1 to 12, from digits or an English name."""
    return int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1


def shows_day_first(text: str) -> bool | None:
    """Whether a date such as 25/03/2024 has its day first. None if it does not show, or has another form."""
    found = _DATE_FORMS[2].match(plain(text))
    return int(found["a"]) > 12 if found and max(int(found["a"]), int(found["b"])) > 12 else None


def parse_time(text: str, *, day_first: bool | None = None, date_alone: bool = False) -> datetime:
    """A date and time in one of the listed forms, naive unless it states a zone. Others raise UsageError.

    `day_first` settles dates such as 01/02/2024. With `date_alone`, a date stands for its midnight.
    """
    tidy = plain(text).replace("\u2212", "-").replace("\u2013", "-")
    if since := _SINCE_1970.fullmatch(tidy):
        return as_datetime(int(since[1] + (since[2] or since[3] or "").ljust(6, "0")[:6]))
    if late := _YEAR_AFTER_TIME.fullmatch(tidy):
        tidy = late.expand(r"\1\3\2")
    day = next(filter(None, (form.match(tidy) for form in _DATE_FORMS)), None)
    rest = tidy[day.end() :] if day else tidy
    clock = next(filter(None, (form.fullmatch(rest) for form in _TIME_FORMS)), None)
    if (clock and not day) or (day and not rest and not date_alone):
        raise UsageError(f"{text!r} lacks the date or the time of day: {_FIX}")
    if day and (clock or not rest):
        fields = day.groupdict()
        if "a" in fields:
            fields["day"], fields["month"] = _day_and_month(day, day_first)
        try:
            return _assemble(fields | (clock.groupdict() if clock else {}))
        except (ValueError, OverflowError):
            pass
    raise UsageError(f"cannot read the time {text!r}: {_FIX}, with +01:00 or Z for a zone")


def _day_and_month(found: re.Match[str], day_first: bool | None) -> tuple[str, str]:
    a, b = found["a"], found["b"]
    if max(int(a), int(b)) > 12 or int(a) == int(b):
        day_first = int(a) > 12
    elif day_first is None and found["by"] == ".":  # nobody puts the month first with dots
        day_first = True
    if day_first is None or (found["by"] == "-" and len(found["year"]) == 2):
        raise UsageError(f"{found.string!r} does not show which number is the day: {_FIX}")
    return (a, b) if day_first else (b, a)


def _assemble(fields: dict[str, str]) -> datetime:
    get = fields.get
    hour, minute, second = int(get("hour") or 0), int(get("minute") or 0), int(get("second") or 0)
    fraction = int((get("fraction") or "").ljust(6, "0")[:6])
    if noon := get("noon"):
        if hour > 12 and noon in "Aa":
            raise ValueError(hour)
        hour += 12 * (noon in "Pp" and hour < 12) - 12 * (noon in "Aa" and hour == 12)
    ends_day = (hour, minute, second, fraction) == (24, 0, 0, 0)
    year = int(fields["year"]) + 2000 * (len(fields["year"]) == 2)
    day = year, month_number(fields["month"]), int(fields["day"])
    zone = parse_zone(fields["zone"]) if get("zone") else None
    moment = datetime(*day, 0 if ends_day else hour, minute, second, fraction, zone)
    return moment + timedelta(days=1) if ends_day else moment


def microseconds(moment: datetime) -> int:
    """Microseconds since 1970: in UTC if `moment` has a zone, else on its own clock."""
    return (moment.replace(tzinfo=UTC) - _EPOCH - (moment.utcoffset() or timedelta())) // timedelta.resolution


def day_start(day: str) -> int:
    """The midnight at which a UTC date begins."""
    return -FOREVER if day == UNDATED else int(np.datetime64(day, "us").astype(np.int64))


def as_datetime(moment: int) -> datetime:
    """Microseconds since 1970 as a datetime in UTC."""
    return _EPOCH + timedelta(microseconds=moment)


def iso(moments: int | np.ndarray) -> Any:
    """ISO 8601 text in UTC, or a list of texts for an array."""
    return np.datetime_as_string(np.asarray(moments, "datetime64[us]"), "ms", "UTC").tolist()


@dataclass(frozen=True)
class Period:
    """The time that `--from` and `--to` select."""

    start: int = -FOREVER
    stop: int = FOREVER
    dated: bool | None = None  # dates, or offsets into undated footage; None for all of time

    @classmethod
    def parse(cls, start: object, stop: object, zone: str) -> Period:
        """The period between two dates or two offsets. Times with no zone of their own are in `zone`."""
        first, last = (None if value is None else _moment(value, zone) for value in (start, stop))
        kinds = {moment[1] for moment in (first, last) if moment}
        period = cls(first[0] if first else -FOREVER, last[0] if last else FOREVER, min(kinds, default=None))
        if len(kinds) > 1:
            raise UsageError("--from and --to must both be dates, or both be offsets")
        if period.start >= period.stop:
            raise UsageError(f"--to ({stop}) must be later than --from ({start})")
        return period

    def overlaps(self, start: int, stop: int) -> bool:
        """Whether any of the span lies in the period."""
        return start < self.stop and max(stop, start + 1) > self.start

    def select(self, cameras: dict[str, bool], names: tuple[str, ...] | list[str]) -> list[str]:
        """The named cameras, or all, from a map of each to whether it is dated.

        A camera that the period cannot apply to is an error, since leaving it out would look like no motion.
        """
        wanted = set(map(plain, names))
        for name in wanted - set(map(plain, cameras)):
            known = ", ".join(list(cameras)[:10]) + (", ..." if len(cameras) > 10 else "")
            raise UsageError(f"there is no camera {name!r}; the cameras are: {known}")
        chosen = [name for name in cameras if not names or plain(name) in wanted]
        for name in chosen:
            if self.dated not in (None, cameras[name]):
                needs = (
                    "dates such as 2024-05-01T08:00"
                    if cameras[name]
                    else "offsets in seconds, as it has no dates"
                )
                raise UsageError(
                    f"for camera {name!r}, --from and --to must be {needs}; or choose a --camera"
                )
        return chosen


def _moment(value: object, zone: str) -> tuple[int, bool]:
    """Microseconds, and whether they are a date."""
    if isinstance(value, np.datetime64 | np.timedelta64) and not np.isnat(value):  # a dataset's, in UTC
        return int(value.astype(f"{value.dtype.kind}8[us]").astype(np.int64)), value.dtype.kind == "M"
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9:
        return round(value * SECOND), False
    if not isinstance(value, date):
        text = plain(str(value))
        if (offset := _OFFSET.fullmatch(text)) and not re.fullmatch(r"(19|20)\d{6}", text):
            hours, minutes, seconds = (float(part or 0) for part in offset.groups())
            return round((3600 * hours + 60 * minutes + seconds) * SECOND), False
        value = parse_time(text, date_alone=True)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return microseconds(moment if moment.tzinfo else moment.replace(tzinfo=parse_zone(zone))), True
