"""Finding the garbled HEVC keyframes of which FFmpeg's decoder makes a picture without a word.

A sound slice uses its bytes exactly. A garbled one loses its place, and stops early or runs on. So decoding
it again with its end changed tells which it is. That is only done for a keyframe whose last blocks look odd.
"""

from __future__ import annotations

import zlib
from typing import Any

import av
import numpy as np

from bgs.footage.index import FrameIndex
from bgs.footage.video.decoder import decode, drain, new_decoder, new_packet
from bgs.footage.video.fetching import Fetcher
from bgs.footage.video.nal import Hevc
from bgs.footage.video.pictures import corner, corner_cells, planes_of

_FILLER = b"\x5a\xa7" * 32  # longer than the padding that aligns a packet
_USUAL_DIFFERENCE = 2  # grey levels between one keyframe's cells and another's


class GarbleCheck:
    """Must see every frame that comes out of one decoder."""

    def __init__(self, index: FrameIndex, fetcher: Fetcher) -> None:
        self._details, self._fetcher = index.details, fetcher
        self._packet, self._number = index.frames["packet"], index.frames["number"]
        self._keys: list[int] = np.flatnonzero(index.frames["key"]).tolist()
        self._key_set = set(self._keys)
        self._corners: set[int] = set()

    def is_garbled(self, frame: av.VideoFrame) -> bool:
        if "corner" not in self._details:
            return False
        # Where a slice stops early, the rest of the picture is whatever frame its buffer last held.
        checksum = zlib.crc32(corner(frame).tobytes())
        stale = checksum in self._corners
        self._corners.add(checksum)
        row = frame.pts
        if row is None or row not in self._key_set or not (stale or self._looks_odd(row, frame)):
            return False
        keyframe = self._keyframe(row)
        if keyframe.runs_on(frame):
            return True
        if not keyframe.stops_early():
            return False
        # Unless this recorder pads all its slices, as a neighbour would show.
        at = self._keys.index(row)
        neighbours = self._keys[at - 1 : at] if at else self._keys[1:2]
        return any(not self._keyframe(other).stops_early() for other in neighbours)

    def _looks_odd(self, row: int, frame: av.VideoFrame) -> bool:
        """The index holds the corner of the file's first frame, which therefore cannot vouch for itself."""
        difference = np.abs(corner_cells(frame) - np.array(self._details["corner"]))
        return bool(self._number[row] == 1 or np.median(difference) > _USUAL_DIFFERENCE)

    def _keyframe(self, row: int) -> _Keyframe:
        return _Keyframe(bytes(self._fetcher.get(int(self._packet[row])) or b""), self._details)


class _Keyframe:
    """Decoded on its own, with other ends to its last slice."""

    def __init__(self, data: bytes, details: dict[str, Any]) -> None:
        self._details = details
        self._syntax = Hevc(bytes.fromhex(details["extradata"]))
        self._head, self._slice = self._syntax.split_last_slice(data)
        self._extended = self._decode(self._slice + _FILLER)

    def runs_on(self, frame: av.VideoFrame) -> bool:
        """`frame` is what the reader made of it."""
        extended = _pixels(self._extended)
        return extended != _pixels(frame) and extended != _pixels(self._decode(self._slice))

    def stops_early(self) -> bool:
        if self._extended is None or len(self._slice) < 2 * len(_FILLER):
            return False
        end = corner(self._extended)
        if end.min() == end.max() > 0:  # many codes give the same flat area; one that is never written is 0
            return False
        return _pixels(self._decode(self._slice[: -len(_FILLER)] + _FILLER)) == _pixels(self._extended)

    def _decode(self, last_slice: bytes) -> av.VideoFrame | None:
        decoder = new_decoder(self._details)
        packet = new_packet(self._head + self._syntax.framed(last_slice))
        return next(iter((decode(decoder, packet, 0) or []) + drain(decoder)), None)


def _pixels(frame: av.VideoFrame | None) -> list[bytes] | None:
    """With the colour, which a slice's last bytes may be all about."""
    return None if frame is None else [plane.tobytes() for plane in planes_of(frame)]
