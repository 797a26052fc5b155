"""What FFmpeg's demuxer leaves undone for Dahua's DAV files."""

from __future__ import annotations

import numpy as np

from bgs.footage.video.source import Source
from bgs.time import SECOND

CONTAINER = "dhav"
HEADER_BYTES = 24  # of each chunk, before an extension of varying length
_EXTENSION_LENGTH_AT = 22


def extension_length(source: Source, byte: int) -> int:
    """Of the chunk at `byte`. The demuxer cannot seek, so packets are read from their bytes."""
    return int.from_bytes(source.read_at(byte + _EXTENSION_LENGTH_AT, 1))


def settled(times: np.ndarray) -> np.ndarray:
    """The demuxer puts each second's first frame on the second: too early, where recording has just begun.

    Those frames are moved up to the next second's, or the space that they leave would pass for lost frames.
    """
    times, seconds = times.copy(), times // SECOND
    steps = np.diff(seconds, prepend=-np.inf)
    firsts = np.flatnonzero(steps)
    begun = (steps[firsts[:-1]] != 1) & (steps[firsts[1:]] == 1) & (firsts[1:] + 1 < len(times))
    for first, stop in zip(firsts[:-1][begun], firsts[1:][begun], strict=True):
        step = times[stop + 1] - times[stop]
        times[first:stop] += max(0, times[stop] - step - times[stop - 1])
    return times
