"""From a recorder's wall clock to UTC, across both daylight-saving changes. Times are int64 microseconds."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np

from bgs.time import DAY, HOUR, SECOND, microseconds

NO_END = np.iinfo(np.int64).min

_RULE_STEP = HOUR // 4  # clocks change on a quarter of an hour
_LONGEST_OVER_MIDNIGHT = 3 * HOUR  # beyond it, the end is a recorder's placeholder, such as 000000
_CLOCK_DRIFT = 120 * SECOND  # between a camera and the disk that it writes to
_EPOCH = datetime(1970, 1, 1)


class Recordings(NamedTuple):
    """One camera's files, sorted by `start`, with what might tell the passes of a repeated hour apart."""

    start: np.ndarray
    end: np.ndarray  # NO_END where unknown; before `start` if on the next day
    dst: np.ndarray  # the name says that daylight-saving time was in force
    order: Callable[[int], str]  # a file's place among the names, which may begin with a counter
    modified: Callable[[int], int | None]  # when a file was last written


class Placed(NamedTuple):
    """Starts and ends in UTC."""

    start: np.ndarray
    end: np.ndarray
    guessed: int  # files in a repeated hour that nothing placed in either pass
    skipped: int  # files named with a time that the zone's clocks jumped over


def to_utc(files: Recordings, zone: tzinfo) -> Placed:
    """The files' times in UTC. One in the skipped hour is read as from a clock not yet put forward."""
    first, second = _readings(files.start, zone)
    start, guessed = first.copy(), 0
    repeated = np.flatnonzero(second > first)
    for rows in np.split(repeated, np.flatnonzero(np.diff(files.start[repeated]) > DAY) + 1):
        if len(rows):
            passes = _passes(files, rows, first, second)
            late = [row for row, is_second in passes.items() if is_second]
            start[late] = second[late]
            guessed += len(rows) - len(passes)
    return Placed(start, _ends(start, files.end, zone), guessed, int(np.count_nonzero(second < first)))


def _readings(wall: np.ndarray, zone: tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """Wall times in UTC, by the offsets before and after a change of clocks. Mostly they are equal."""
    if isinstance(zone, timezone):
        utc = wall - zone.utcoffset(None) // timedelta.resolution
        return utc, utc
    steps, positions = np.unique(wall // _RULE_STEP, return_inverse=True)
    moments = [_EPOCH + timedelta(microseconds=step * _RULE_STEP) for step in steps.tolist()]
    before, after = (
        np.array([microseconds(moment.replace(tzinfo=zone, fold=fold)) for moment in moments], np.int64)
        for fold in (0, 1)
    )
    return before[positions] + wall % _RULE_STEP, after[positions] + wall % _RULE_STEP


def _ends(start: np.ndarray, wall_end: np.ndarray, zone: tzinfo) -> np.ndarray:
    """The earliest reading of each end that is not before its start."""
    end = np.full_like(start, NO_END)
    for days, longest in ((0, 366 * DAY), (1, _LONGEST_OVER_MIDNIGHT)):
        rows = np.flatnonzero((wall_end != NO_END) & (end == NO_END))
        first, second = _readings(wall_end[rows] + days * DAY, zone)
        reading = np.where(first >= start[rows], first, second)
        fits = (reading >= start[rows]) & (reading - start[rows] <= longest)
        end[rows[fits]] = reading[fits]
    return end


def _passes(files: Recordings, rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> dict[int, bool]:
    """Whether each file of one repeated hour is from its second pass, for those with evidence."""
    if files.dst[max(rows[0] - 1, 0) : rows[-1] + 1].any():
        return {row: not files.dst[row] for row in rows.tolist()}
    shift = int(second[rows[0]] - first[rows[0]])
    lengths = _lengths(files, rows, shift)
    return (
        _by_continuity(files, rows, lengths, shift)
        | _by_counter(files, rows)
        | _by_modification(files, lengths, first, second)
        | {row: False for row in rows.tolist() if NO_END < files.end[row] < files.start[row]}
    )


def _lengths(files: Recordings, rows: np.ndarray, shift: int) -> dict[int, int]:
    """For these files and the one before: the named length, else the usual step between files nearby."""
    low, high = int(rows[0]), int(rows[-1]) + 1
    steps = np.r_[np.diff(files.start[max(low - 20, 0) : low]), np.diff(files.start[high : high + 20])]
    usual = int(np.median(steps)) if len(steps) else 0
    usual = usual if usual <= HOUR + 60 * SECOND else 0  # sparser than that, they are clips of events
    lengths = {}
    for row in range(max(low - 1, 0), high):
        named = int(files.end[row]) - int(files.start[row])
        lengths[row] = usual if files.end[row] == NO_END else named if named >= 0 else max(named + shift, 0)
    return lengths


def _by_modification(
    files: Recordings, lengths: dict[int, int], first: np.ndarray, second: np.ndarray
) -> dict[int, bool]:
    """A file that still has its own modification time was last written as it ended."""
    passes = {}
    for row, length in lengths.items():
        shift = int(second[row] - first[row])
        if shift > 0 and (modified := files.modified(row)) is not None:
            # A file as long as the shift ends its first pass just where its second would start.
            least = length - shift // 2 if length > 0.9 * shift else -_CLOCK_DRIFT
            shifts = (modified - least - int(first[row])) // shift
            if shifts in (0, 1):
                passes[row] = shifts == 1
    return passes


def _by_counter(files: Recordings, rows: np.ndarray) -> dict[int, bool]:
    """Where names count files, as those on either side must show, the clock steps back once among them."""
    nearby = range(max(rows[0] - 3, 0), min(rows[-1] + 4, len(files.start)))
    counted = sorted(nearby, key=files.order)
    steps_back = np.flatnonzero(np.diff(files.start[counted]) < 0)
    inside = [rows[0] <= row <= rows[-1] for row in counted]
    if len(steps_back) != 1 or not all(inside[steps_back[0] : steps_back[0] + 2]):
        return {}
    return {row: bool(at > steps_back[0]) for at, row in enumerate(counted) if inside[at]}


def _by_continuity(
    files: Recordings, rows: np.ndarray, lengths: dict[int, int], shift: int
) -> dict[int, bool]:
    """Follow files that start as the last one ends. If they fill the hour, the others are its second pass."""
    before = int(rows[0]) - 1
    if before < 0:
        return {}
    chain, row = {}, before
    starts = files.start[rows]
    while lengths[row]:
        expected = files.start[row] + lengths[row]
        misses = np.where(rows > row, np.abs(starts - expected), DAY)
        if misses.min() > min(lengths[row] // 4, 30 * SECOND):
            break
        row = int(rows[misses.argmin()])
        chain[row] = False
    hour_end = starts[0] // _RULE_STEP * _RULE_STEP + shift
    filled = chain and files.start[row] + lengths[row] >= min(hour_end, starts[-1] + 1) - 5 * SECOND
    return dict.fromkeys(rows.tolist(), True) | chain if filled else chain
