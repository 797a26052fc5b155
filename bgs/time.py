"""Times, which are whole microseconds: zones, the period that `--from` and `--to` select, and ISO text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from bgs.errors import UsageError

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
FOREVER = 1 << 62
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:\.\d*)?)s?")


def parse_zone(text: str) -> tzinfo:
    """An IANA zone such as Europe/Berlin, or a fixed offset such as +02:00 or UTC-5."""
    if text.upper() in ("UTC", "Z", "GMT"):
        return UTC
    if fixed := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", text):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(offset if fixed[1] == "+" else -offset)
    try:
        return ZoneInfo(text)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"unknown time zone {text!r}: give a name such as Europe/Berlin or an offset such as +02:00"
        ) from None


def microseconds(moment: datetime) -> int:
    """Since 1970: in UTC if `moment` has a zone, else on its own clock."""
    return (moment.replace(tzinfo=UTC) - _EPOCH - (moment.utcoffset() or timedelta())) // timedelta.resolution


def as_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)


def iso(moments: int | np.ndarray) -> Any:
    """A string, or a list of them for an array."""
    return np.datetime_as_string(np.asarray(moments, "datetime64[us]"), "ms", "UTC").tolist()


@dataclass(frozen=True)
class Period:
    start: int = -FOREVER
    stop: int = FOREVER
    dated: bool | None = None  # dates, or offsets into undated footage; None for all of time

    @classmethod
    def parse(cls, start: object, stop: object, zone: str) -> Period:
        """Times with no zone of their own are in `zone`."""
        first, last = (None if value is None else _moment(value, zone) for value in (start, stop))
        kinds = {moment[1] for moment in (first, last) if moment}
        period = cls(first[0] if first else -FOREVER, last[0] if last else FOREVER, min(kinds, default=None))
        if len(kinds) > 1:
            raise UsageError("--from and --to must both be dates, or both be offsets")
        if period.start >= period.stop:
            raise UsageError(f"--to ({stop}) must be later than --from ({start})")
        return period

    def overlaps(self, start: int, stop: int) -> bool:
        return start < self.stop and max(stop, start + 1) > self.start

    def select(self, cameras: dict[str, bool], names: tuple[str, ...] | list[str]) -> list[str]:
        """The named cameras, or all, from a map of each to whether it is dated.

        A camera that the period cannot apply to is an error, since leaving it out would look like no motion.
        """
        for name in set(names) - cameras.keys():
            known = ", ".join(list(cameras)[:10]) + (", ..." if len(cameras) > 10 else "")
            raise UsageError(f"there is no camera {name!r}; the cameras are: {known}")
        chosen = [name for name in cameras if not names or name in names]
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
    if isinstance(value, np.datetime64 | np.timedelta64):  # as a dataset's times are, in UTC
        return int(value.astype(f"{value.dtype.kind}8[us]").astype(np.int64)), value.dtype.kind == "M"
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float) and abs(value) < 1e10:
        return round(value * SECOND), False
    if not isinstance(value, date):
        text = str(value).strip()
        if (offset := _OFFSET.fullmatch(text)) and not re.fullmatch(r"(19|20)\d{6}", text):
            hours, minutes, seconds = (float(part or 0) for part in offset.groups())
            return round((3600 * hours + 60 * minutes + seconds) * SECOND), False
        try:
            value = datetime.fromisoformat(
                text.upper().replace("/", "-").removesuffix(" UTC") + "Z" * text.upper().endswith(" UTC")
            )
        except ValueError:
            raise UsageError(f"cannot read the time {text!r}: write 2024-05-01T08:00, or seconds") from None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return microseconds(moment if moment.tzinfo else moment.replace(tzinfo=parse_zone(zone))), True
