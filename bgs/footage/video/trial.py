"""A full decode, for the streams whose packets do not tell which frames they give, or in what order."""

from __future__ import annotations

import zlib
from itertools import islice
from typing import Any, NamedTuple

import av
import numpy as np

from bgs.footage.video.decoder import SELF_CONTAINED, configured, decode, drain, new_decoder
from bgs.footage.video.source import Source

_LONGEST_SWEEP = 2  # refresh periods within which a decoder must catch up


class Trial(NamedTuple):
    """For each packet."""

    rank: np.ndarray  # the place of its frame in the output, or -1
    failed: np.ndarray
    exact_from: dict[int, int]  # refresh point -> a later one, from which a decode begun there is exact


def decode_everything(source: Source, details: dict[str, Any], refresh: np.ndarray) -> Trial:
    """`refresh` marks the packets at which a sweep of intra blocks starts."""
    source.rewind()
    codec = details["codec"]
    decoder = new_decoder(details) if codec in SELF_CONTAINED else configured(source.stream.codec_context)
    shown: list[int] = []
    failed = np.zeros(len(refresh), bool)
    sweeps = _Sweeps(details, refresh)

    def note(frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            if frame.pts is not None:
                shown.append(frame.pts)
                failed[frame.pts] |= frame.is_corrupt
        sweeps.note(None, frames)

    for number, packet in enumerate(islice(source.packets(), len(refresh))):
        frames = decode(decoder, packet, number)
        failed[number] |= frames is None
        note(frames or [])
        sweeps.feed(packet, number)
    note(drain(decoder))
    rank = np.full(len(refresh), -1)
    rank[shown] = np.arange(len(shown))
    return Trial(rank, failed, sweeps.exact_from)


class _Sweeps:
    """Starts a second decoder at each refresh point, and sees when its pictures become the true ones.

    Encoders promise that they do after one sweep, but some let stale pixels leak across it.
    """

    def __init__(self, details: dict[str, Any], refresh: np.ndarray) -> None:
        self._details = details
        self._refresh = refresh
        self._decoders: dict[int, av.VideoCodecContext] = {}
        self._truth: dict[int, int] = {}
        self.exact_from: dict[int, int] = {}

    def feed(self, packet: av.Packet, number: int) -> None:
        if self._refresh[number]:
            self._decoders[number] = new_decoder(self._details)
            if len(self._decoders) > _LONGEST_SWEEP + 1:
                del self._decoders[min(self._decoders)]
        for start, decoder in list(self._decoders.items()):
            self.note(start, decode(decoder, packet, number) or [])

    def note(self, start: int | None, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            if frame.pts is None or not self._refresh[frame.pts]:
                continue
            checksum = zlib.crc32(frame.reformat(format="yuv444p", threads=1).to_ndarray().tobytes())
            if start is None:
                self._truth[frame.pts] = checksum
            elif checksum == self._truth.get(frame.pts) and start in self._decoders:
                del self._decoders[start]
                self.exact_from[start] = frame.pts
