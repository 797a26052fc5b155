"""Blind spells that outlast the footage that any one segment sees.

Such a segment cannot tell a covered lens from a plain wall, or a freeze from a still scene. It records how
long it is idle, and that time is blind if a spell leads into it: from earlier segments, or earlier days.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from bgs.analysis.blindness import COVERED, FROZEN, NO_PICTURE, OUT_OF_FOCUS
from bgs.analysis.coverage import BLIND, Stretch, blinded, merged
from bgs.engine.lookout import LASTING
from bgs.store.records import DayRecord, Spells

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
        if record["stop"] - reach > LASTING or reach == start:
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


def carried_on(days: dict[str, DayRecord], coverage: Callable[[str], list[Stretch]]) -> dict[str, DayRecord]:
    """A camera's days in order, with the blind time that spells from earlier days add to their coverage."""
    changed, cause = dict(days), None
    for day, about in days.items():
        spells = about.get("spells", {}) if about["complete"] else {}
        spans, then = spells.get(cause or "") or spells.get("") or ([], None)
        if cause and spans:
            rows = blinded(coverage(day), spans, cause)
            changed[day] = about | {
                "coverage": [list(row) for row in rows],
                "blind": sum(row.state == BLIND for row in rows),
            }
        cause = then
    return changed
