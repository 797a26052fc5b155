"""Times as people who know the camera read them."""

from __future__ import annotations

from bgs.results.camera import CameraResults
from bgs.time import HOUR, as_datetime, parse_zone


def clock(camera: CameraResults, time: int, precision: str = "seconds") -> str:
    """A time on the camera's own clock, with its offset from UTC; or from the start of undated footage."""
    if camera.dated:
        return as_datetime(time).astimezone(parse_zone(camera.zone)).isoformat(" ", precision)
    hours, rest = divmod(max(0, time), HOUR)
    return f"{hours}{as_datetime(rest).time().isoformat(precision)[2:]}"
