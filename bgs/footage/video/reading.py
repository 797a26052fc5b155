"""Decoding any of an index's frames, with the pixels and the verdicts of a sequential decode."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import av

from bgs.footage.faults import Unreadable
from bgs.footage.index import Damaged, FrameIndex
from bgs.footage.levels import Levels
from bgs.footage.video.decoder import SELF_CONTAINED, configured, decode, drain, new_decoder
from bgs.footage.video.fetching import Fetcher
from bgs.footage.video.garbling import garble_check
from bgs.footage.video.indexing import Role
from bgs.footage.video.pictures import Converter
from bgs.footage.video.source import Source
from bgs.location import Location
from bgs.numerics.picture import Picture

DAMAGED = Damaged("damaged video data")
_MOST_OVERTAKING = 16  # a frame that so many later ones have passed in the decoder is not coming
_NEVER = 1 << 62
_DISPOSABLE, _KNOWN_DAMAGED = int(Role.DISPOSABLE), int(Role.DAMAGED)  # plain integers compare sooner


def read_video(
    location: Location, index: FrameIndex, positions: Iterable[int], levels: Levels | None = None
) -> Generator[Picture | Damaged, None, None]:
    """One item for each of the increasing `positions`. A failure of the storage raises."""
    wanted = deque(map(int, positions))
    if not wanted:
        return
    convert = Converter(index.details["quarter_turns"], levels)
    formats = index.frames["format"]
    try:
        with closing(Source(location, (index, wanted))) as source:
            for row, frame in _Reader(source, index).frames(wanted):
                yield DAMAGED if frame is None else convert(frame, index.formats[formats.item(row)])
    except Unreadable as error:
        yield from [Damaged(error.cause, error.transient)] * len(wanted)


class _Reader:
    """Works in runs: stretches of packets that go through the decoder from a clean start."""

    def __init__(self, source: Source, index: FrameIndex) -> None:
        self.fetcher = Fetcher(source, index)
        self.garbling = garble_check(index, self.fetcher)
        self.packet: list[int] = index.frames["packet"].tolist()
        self.start: list[int] = index.frames["start"].tolist()
        self.role: list[int] = index.frames["role"].tolist()
        self.interlaced = index.details["interlaced"]
        if index.details["codec"] in SELF_CONTAINED:
            self.decoder = new_decoder(index.details)
            return
        # Older codecs say only in their first packet which encoder's quirks the decoder must copy.
        first = self.fetcher.get(0)
        self.decoder = configured(source.stream.codec_context)
        if first is not None:
            decode(self.decoder, first, -1)
            drain(self.decoder)

    def frames(self, wanted: deque[int]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        """Takes rows off `wanted` as it gives them."""
        while wanted:
            if self.role[wanted[0]] == _KNOWN_DAMAGED:
                yield wanted.popleft(), None
            else:
                yield from self.run(wanted)

    def run(self, wanted: deque[int]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        first = self.start[wanted[0]]
        rows, last = self.extent(wanted, first)
        run = _Run(self, first, rows)
        for number in range(first, last + 1):
            run.feed(number)
            yield from run.settled(wanted)
            if run.spoilt_from <= number:
                break
        else:
            if self.interlaced and last + 1 not in self.fetcher.rows:
                run.feed(last + 1)  # the second field
        run.finish()
        yield from run.settled(wanted)

    def extent(self, wanted: deque[int], first: int) -> tuple[list[int], int]:
        """The rows that one run can give without decoding anything needless, and its last packet."""
        rows, last = [], first
        for row in wanted:
            if self.role[row] != _KNOWN_DAMAGED:
                if not first <= self.start[row] <= last:
                    break
                last = max(last, self.packet[row])
            rows.append(row)
        return rows, last


class _Run:
    """A frame is given out only when every reference decoded before it has come out whole.

    The decoder marks a frame as concealed when it shows it, which is after those predicted from it.
    """

    def __init__(self, reader: _Reader, first: int, rows: list[int]) -> None:
        self.reader, self.first = reader, first
        self.left = len(rows)
        self.wanted = set(rows)
        self.ready: dict[int, av.VideoFrame | None] = {}
        self.awaited: dict[int, tuple[int, av.Packet]] = {}  # row -> numbered packet, in decoding order
        self.arrived: dict[int, av.VideoFrame] = {}  # out of the decoder, and waiting for their turn
        self.spoilt_from = _NEVER  # the first reference that failed

    def feed(self, number: int) -> None:
        reader = self.reader
        row = reader.fetcher.rows.get(number, -1)
        if row >= 0 and reader.role[row] == _DISPOSABLE and row not in self.wanted:
            return
        packet = reader.fetcher.get(number)
        if packet is None:
            return
        # Pictures that lean on packets before this run are expected to fail.
        if row >= 0 and reader.start[row] >= self.first:
            self.awaited[row] = number, packet
        frames = decode(reader.decoder, packet, row)
        if frames is not None:
            self.receive(frames)
        elif row in self.awaited:
            self.fail(row)
        self.judge()

    def finish(self) -> None:
        self.receive(drain(self.reader.decoder))
        for row in self.awaited.keys() - self.arrived.keys():
            self.fail(row)
        self.judge()

    def receive(self, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            row = frame.pts
            if row is None or row not in self.awaited:
                continue
            self.arrived[row] = frame
            if min(self.awaited) < row - _MOST_OVERTAKING:
                for other in self.awaited.keys() - self.arrived.keys():
                    if other < row - _MOST_OVERTAKING:
                        self.fail(other)

    def judge(self) -> None:
        """In decoding order, so that a verdict does not depend on which later frames are wanted."""
        while (row := next(iter(self.awaited), -1)) in self.arrived:
            frame, (number, packet) = self.arrived.pop(row), self.awaited[row]
            check, reference = self.reader.garbling, self.reader.role[row] != _DISPOSABLE
            if (
                frame.is_corrupt
                or number >= self.spoilt_from
                or (check and check.is_garbled(row, frame, packet, reference))
            ):
                self.fail(row)
                continue
            del self.awaited[row]
            if row in self.wanted:
                self.ready[row] = frame

    def fail(self, row: int) -> None:
        number, _ = self.awaited.pop(row)
        self.ready[row] = None
        if self.reader.role[row] != _DISPOSABLE:
            self.spoilt_from = min(self.spoilt_from, number)

    def settled(self, wanted: deque[int]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        reader = self.reader
        while self.left:
            row = wanted[0]
            number = reader.packet[row]
            if reader.role[row] == _KNOWN_DAMAGED:
                frame = None
            elif number >= self.spoilt_from:
                if reader.start[row] != self.first:
                    return  # it may be whole in a run of its own
                frame = None
            elif row in self.ready:
                frame = self.ready.pop(row)
            else:
                return
            self.left -= 1
            yield wanted.popleft(), frame
