"""Blind spells that outlast the footage that any one segment sees.

Such a segment cannot tell a covered lens from a plain wall, or a freeze from a still scene. It records how
long it is idle, and that time is blind if a spell leads into it: from earlier segments, or earlier days.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from bgs.analysis.blindness import COVERED, FROZEN, NO_PICTURE, OUT_OF_FOCUS
from bgs.analysis.coverage import BLIND, Stretch, blinded, merged
from bgs.engine.lookout import LASTING
from bgs.store.records import Spells

# The kinds of a segment's idle time with which each cause goes on. A covered lens may be black by night.
GOES_ON = {
    FROZEN: ("repeated",),
    NO_PICTURE: ("bare",),
    COVERED: ("bare", "dark"),
    OUT_OF_FOCUS: ("bare", "dark"),
}


def blind_time(
    records: Sequence[dict[str, Any]], cause: str | None = None
) -> tuple[list[Stretch], str | None]:
    """That of segments in order, after a spell with this cause; and the cause that holds at their end."""
    found = []
    for record in records:
        idle, start = record.get("idle", {}), record["start"]
        reach = max((idle.get(kind, start) for kind in GOES_ON.get(cause or "", ())), default=start)
        busy, resumed = idle.get("busy", (reach, reach))
        quiet = (start, min(busy, reach)), (resumed, reach)
        found += [Stretch(first, last, BLIND, cause=cause) for first, last in quiet if first < last]
        for run in record.get("blind", ()):
            found.append(Stretch(run["start"], run["stop"], BLIND, cause=run["cause"]))
            if run["stop"] > reach:
                reach, cause = run["stop"], run["cause"]
        unread = sum(max(0, run["stop"] - max(run["start"], reach)) for run in record["damage"])
        shown = record["stop"] - reach - unread  # like a gap, unreadable time says nothing of the lens
        if shown > (LASTING if reach > start else 0):
            cause = None
    return found, cause


def spells_of(records: Sequence[dict[str, Any]]) -> Spells:
    """What a day's segments come to after each kind of spell, as far as that makes a difference."""
    own, last = blind_time(records)
    spells: Spells = {"": ([], last)} if last else {}
    for cause in GOES_ON:
        rows, then = blind_time(records, cause)
        if more := sorted(set(rows) - set(own)):
            spells[cause] = [(row.start, row.stop) for row in merged(more, ())], then
        elif then != last:
            spells[cause] = [], then
    return spells


class Carryover:
    """The blind time that spells from earlier days add to a camera's days. It asks for as few as it can."""

    def __init__(self, days: Sequence[str], spells: Callable[[str], Spells]) -> None:
        """`days` are in order. `spells` gives what each comes to so far: a spell outlasts pending time."""
        self._days, self._spells = days, cache(spells)
        self._causes: dict[int, str | None] = {0: None}  # by the number of the day that each leads into

    def coverage(self, day: str, spells: Spells, own: Callable[[], list[Stretch]]) -> list[Stretch] | None:
        """The `own` coverage of a day that has these `spells`, with that time blind, if there is any."""
        cause = self._cause(self._days.index(day)) if any(spans for spans, _ in spells.values()) else None
        spans, _ = _after(cause, spells)
        return blinded(own(), spans, cause) if cause and spans else None

    def _cause(self, number: int) -> str | None:
        first = number
        while first not in self._causes:
            before = self._spells(self._days[first - 1])
            if before.keys() - {""}:  # how that day ends may depend on how it began
                first -= 1
            else:
                self._causes[first] = _after(None, before)[1]
        for at in range(first, number):
            self._causes[at + 1] = _after(self._causes[at], self._spells(self._days[at]))[1]
        return self._causes[number]


def _after(cause: str | None, spells: Spells) -> tuple[list[tuple[int, int]], str | None]:
    return spells.get(cause or "") or spells.get("") or ([], None)
