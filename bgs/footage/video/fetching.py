"""Getting at the packets that an index names, each checked against its checksum."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import av
import numpy as np

from bgs.footage.faults import Unreadable
from bgs.footage.index import FrameIndex
from bgs.footage.video import dav
from bgs.footage.video.decoder import new_packet
from bgs.footage.video.source import Source

_CARRIED = ("new_extradata", "palette")  # side data that holds for every later packet
_NEAR = 1 << 18  # bytes that are quicker to read through than to seek over, on a disk
_MOST_STRAY_PACKETS = 2000  # after a seek, before one that the index knows
CHANGED = "the file has changed since it was indexed"


class Fetcher:
    """Packets by their number in decoding order.

    Where the container stores them whole (MP4, Matroska, AVI, DAV, bare streams) they are read straight
    from their bytes, so a long file costs no more to open than a short one. Otherwise they are demuxed.
    """

    def __init__(self, source: Source, index: FrameIndex) -> None:
        self._source = source
        self._index = index
        frames = index.frames
        self._byte, self._size, self._crc = frames["byte"], frames["size"], frames["crc"]
        self.rows: dict[int, int] = dict(zip(frames["packet"].tolist(), range(len(index)), strict=True))
        self._skip: int | None = index.details["skip"]
        self._packets: Iterator[av.Packet] = iter(())
        self._current: av.Packet | None = None
        self._number = -1  # of the current packet
        self._landmarks: dict[tuple[int, int], int] = {}
        self._carried: dict[str, av.packet.PacketSideData] = {}

    def get(self, number: int) -> av.Packet | None:
        """None if the file ends before a packet that is not listed."""
        row = self.rows.get(number)
        if self._skip is not None and row is not None and (byte := self._byte.item(row)) >= 0:
            if "dav" in self._index.details:
                byte += dav.extension_length(self._source, byte)
            data = self._source.read_at(byte + self._skip, self._size.item(row))
            if zlib.crc32(data) == self._crc.item(row):
                return new_packet(data)
        if not self._source.demuxing:
            self._rewind()
        if not (self._is_near(number) and self._advance(number)):
            self._find(number)
        if self._current is not None:
            while self._carried:
                self._current.set_sidedata(self._carried.popitem()[1])
        return self._current

    def _is_near(self, number: int) -> bool:
        if number <= self._number + 1:
            return number >= self._number
        row = self.rows.get(number)
        if row is None:
            return False
        here = (self._current and self._current.pos) or 0
        near = 0 <= self._byte[row] - here < (1 if self._source.remote else _NEAR)
        return self._index.frames["start"][row] <= self._number + 1 or near

    def _find(self, number: int) -> None:
        """Seek to ever earlier keyframes until the packets that follow are the right ones."""
        frames = self._index.frames
        keys = np.flatnonzero((frames["key"] != 0) & (frames["packet"] <= number) & (self._byte >= 0))
        for row in keys[:-4:-1]:
            self._source.seek(
                int(self._byte[row]), int(frames["offset"][row]) + self._index.details["origin"]
            )
            if self._locate() and self._number <= number and self._advance(number):
                return
        self._rewind()
        if not self._advance(number):
            raise Unreadable(CHANGED)

    def _rewind(self) -> None:
        self._source.rewind()
        self._packets, self._current, self._number = self._source.packets(), None, -1
        self._carried.clear()

    def _locate(self) -> bool:
        """Read on to the first packet that the index knows by its place and its checksum."""
        if not self._landmarks:
            marks = zip(self._byte.tolist(), self._crc.tolist(), strict=True)
            self._landmarks = dict(zip(marks, self.rows, strict=True))
        self._packets = self._source.packets()
        for _ in range(_MOST_STRAY_PACKETS):
            packet = self._step()
            if packet is None:
                break
            mark = (packet.pos, zlib.crc32(packet))
            if mark in self._landmarks:
                self._number = self._landmarks[mark]
                return True
        return False

    def _advance(self, number: int) -> bool:
        while self._number < number:
            packet = self._step()
            self._number += 1
            row = self.rows.get(self._number)
            if row is not None and (packet is None or zlib.crc32(packet) != self._crc[row]):
                return False
        return True

    def _step(self) -> av.Packet | None:
        self._current = packet = next(self._packets, None)
        for kind in _CARRIED:
            if packet is not None and packet.has_sidedata(kind):  # type: ignore[arg-type]
                self._carried[kind] = packet.get_sidedata(kind)  # type: ignore[arg-type]
        return packet
