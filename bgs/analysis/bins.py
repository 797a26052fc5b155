"""Bins of time and hours of the day, by a camera's own clock, through changes to daylight saving time."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

import numpy as np

from bgs.analysis.schemas import offsets
from bgs.errors import UsageError
from bgs.text import plain
from bgs.time import DAY, HOUR, SECOND, as_datetime, microseconds, parse_time

MOST_BINS = 200_000
LONGEST_BIN = 366 * DAY
_UNITS = {
    "|s|secs?|seconds?": SECOND,
    "m|mins?|minutes?": 60 * SECOND,
    "h|hrs?|hours?|hourly": HOUR,
    "d|days?|daily": DAY,
    "w|weeks?|weekly": 7 * DAY,
}

Hours = tuple[int, int]  # when they begin, in microseconds from midnight, and how long they last


def parse_every(value: str | float | timedelta) -> int:
    """The microseconds in a length of time such as 15min, 1 hour or day. A bare number is seconds."""
    text = plain(str(value.total_seconds() if isinstance(value, timedelta) else value)).lower()
    for unit, length in _UNITS.items():
        found = re.fullmatch(rf"(\d{{0,9}}\.?\d{{1,9}})? ?(?:{unit})", text)
        if text and found and SECOND <= (every := round(float(found[1] or 1) * length)) <= LONGEST_BIN:
            return every
    raise UsageError(f"every: write a length from 1s to 366d, such as 30s, 15min, 1h or 1d, not {value!r}")


def parse_daily(text: str) -> Hours:
    """The hours written as 22:00-06:00, 22-6 or 10pm to 6am."""
    ends = re.split(r" ?(?:[-\u2013\u2014\u2212]|to) ?", plain(str(text)).lower())
    try:
        start, stop = (parse_time(f"1970-01-01 {end.zfill(2) if end else '?'}") for end in ends)
    except (UsageError, ValueError):
        start = stop = datetime.min
    if start == stop or start.tzinfo or stop.tzinfo:
        raise UsageError(f"daily: write two different times of day, as in 22:00-06:00, not {text!r}")
    return microseconds(start), (microseconds(stop) - microseconds(start)) % DAY or DAY


def bin_edges(start: int, stop: int, every: int, zone: tzinfo) -> np.ndarray:
    """The edges of the bins that hold this time, counted on the zone's clock from the midnight before.

    An hour that is repeated has bins of its own, and a day may have 23 or 25 hours.
    """
    if (stop - start) // every > MOST_BINS:
        raise UsageError(f"that makes over {MOST_BINS:,} bins: give a longer --every, or --from and --to")
    midnight = (start + _offset(start, zone)) // DAY * DAY
    edges, reached = [], None
    for first, last, offset in _clock_spans(start - every - DAY, stop + every + DAY, zone):
        origin = midnight - offset
        if reached is not None and (first - origin) // every > reached:  # the clock jumped over an edge
            edges.append(np.array([first]))
        edges.append(np.arange(first + (origin - first) % every, last, every))
        reached = (last - 1 - origin) // every
    found = np.unique(np.concatenate(edges))
    return found[np.searchsorted(found, start, "right") - 1 : np.searchsorted(found, stop) + 1]


def daily_spans(start: int, stop: int, hours: Hours, zone: tzinfo) -> np.ndarray:
    """The start and stop of each part of this time in which the zone's clock is within the hours."""
    spans = [np.zeros((0, 2), np.int64)]
    for first, last, offset in _clock_spans(start, stop, zone):
        starts = np.arange(first - (first + offset - hours[0]) % DAY, last, DAY)
        spans.append(np.clip(starts[:, None] + (0, hours[1]), first, last))
    return np.concatenate(spans)


def time_within(spans: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """How much of the time from each start to its stop lies in the spans, which are in order and apart."""
    totals, ends = offsets(spans[:, 1] - spans[:, 0]), np.append(0, spans[:, 1])

    def until(times: np.ndarray) -> np.ndarray:
        begun = np.searchsorted(spans[:, 0], times)
        return totals[begun] - np.maximum(ends[begun] - times, 0) * (begun > 0)

    return until(stops) - until(starts)


def _offset(moment: int, zone: tzinfo) -> int:
    return (as_datetime(moment).astimezone(zone).utcoffset() or timedelta()) // timedelta.resolution


def _clock_spans(start: int, stop: int, zone: tzinfo) -> Iterator[tuple[int, int, int]]:
    """The time cut wherever the zone's clock is changed, with its offset from UTC."""
    offset = _offset(start, zone)
    for day in range(start, stop, DAY):
        moments = range(day, min(day + DAY, stop) + 1)
        if (after := _offset(moments[-1], zone)) != offset:
            change = day + bisect_left(moments, True, key=lambda moment: _offset(moment, zone) == after)
            yield start, change, offset
            start, offset = change, after
    yield start, stop, offset
