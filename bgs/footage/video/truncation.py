"""Whether a file holds less footage than it says, or more than could be read."""

from __future__ import annotations

import numpy as np

from bgs.footage.faults import longest_duration
from bgs.footage.index import Loss
from bgs.footage.video.source import BYTE_STREAMS, Source
from bgs.time import SECOND

_CUT_SHORT = "the file is cut short"
_LONGEST_TRAILER = 64 << 10


def lost_tail(source: Source, packets: np.ndarray, duration: int) -> list[Loss]:
    """The loss at the end of a file, if it has one. `duration` is that of the frames that were found."""
    if source.container.format.name in BYTE_STREAMS:
        if source.gave_up or _ends_in_foreign_data(source, packets):
            return [Loss(duration, None, "the rest of the file cannot be read")]
        return []
    declared = _declared_duration(source, packets)
    # Sound may outlast the picture, and a slow camera's last frame lasts longer than we can know.
    slack = max(SECOND, 3 * duration // len(packets))
    if source.container.format.name.startswith("mov"):
        entries = source.stream.index_entries
        short = len(packets) < len(entries) and entries[len(entries) - 1].pos > packets["byte"][-1]
    else:
        short = declared > duration + slack
    # Some demuxers end in an error at a file's trailer. Nothing is lost if the frames fill the stated length.
    stated = declared or (source.stream.duration or 0) * (source.stream.time_base or 0) * SECOND
    complete = stated and duration - slack <= stated <= duration + duration // len(packets) // 2
    if short or (source.gave_up and not complete) or packets["corrupt"][-1]:
        credible = duration < declared <= longest_duration(len(packets))
        return [Loss(duration, declared if credible else None, _CUT_SHORT)]
    return []


def _declared_duration(source: Source, packets: np.ndarray) -> int:
    stream, container = source.stream, source.container
    tick = (stream.time_base or 0) * SECOND
    if container.format.name == "avi":
        return int(stream.frames * tick)
    if container.format.name.startswith("mov"):
        return int((stream.duration or 0) * tick)
    if not container.format.name.startswith(("matroska", "flv")):
        return 0
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        end = int((3600 * hours + 60 * minutes + seconds) * SECOND)
    except (KeyError, ValueError, OverflowError):
        end = container.duration or 0 if len(container.streams) == 1 else 0
    return end - int(max(packets["pts"][0], 0) * tick)


def _ends_in_foreign_data(source: Source, packets: np.ndarray) -> bool:
    """Such as a recording in another codec. Reserved space, which repeats one byte, is fine."""
    places = packets["byte"][packets["byte"] >= 0]
    if not len(places):
        return False
    end = int(places[-1] + packets["size"][-1])
    if source.size - end < _LONGEST_TRAILER + 4 * np.diff(places).max(initial=0):
        return False
    return len(set(source.read_at((end + source.size) // 2, 4096))) > 1
