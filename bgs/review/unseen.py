"""Telling the user of recorded time that has no results, so that it is not taken for quiet time."""

from __future__ import annotations

from bgs.analysis.coverage import PENDING, UNREADABLE
from bgs.engine.period import Period
from bgs.numerics.units import SECOND
from bgs.review.camera import ALL_TIME, CameraResults
from bgs.review.text import duration


def unseen(camera: CameraResults, period: Period = ALL_TIME) -> list[str]:
    """One line for the camera's pending time and one for its unreadable time, if it has any."""
    coverage, lines = camera.coverage(period), []
    for state in (PENDING, UNREADABLE):
        if found := [stretch for stretch in coverage if stretch.state == state]:
            lengths = [(stretch.stop - stretch.start) / SECOND for stretch in found]
            extent = duration(sum(lengths)) if all(lengths) else "some footage"
            cause = f"{found[0].file}: {found[0].cause}; " if found[0].cause else ""
            lines.append(f"{camera.name}: {extent} is {state} and left out ({cause}see `bgs status`)")
    return lines
