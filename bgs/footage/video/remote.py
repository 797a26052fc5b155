"""Reading frames of a video on S3 with ranged requests for just the bytes that its index names."""

from __future__ import annotations

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np

from bgs.footage.faults import s3_error_code
from bgs.footage.index import FrameIndex
from bgs.location import Location
from bgs.numerics.pool import map_ahead

_LARGEST_REQUEST = 8 << 20
_SMALLEST_GUESS = 32 << 10  # a request for bytes that the index does not account for
_FRAMING = 1 << 10  # around a packet in its container; also a gap that costs less than a request's headers
_REQUESTS_AT_ONCE = 16
# A demuxer goes to and fro between the picture, the sound and its table of contents.
_IN_MEMORY = 3 * _LARGEST_REQUEST


class _Piece(NamedTuple):
    """The answer to one request, which lies in `file` from `position` on."""

    span: range
    file: IO[bytes]
    position: int


class _Download:
    """The pieces of one object that have been fetched: all of them in `spool`, or else the latest few."""

    def __init__(self, spool: IO[bytes] | None = None) -> None:
        self.spool = spool
        self.planned: list[range] = []
        self.pieces: list[_Piece] = []
        self.size: int | None = None

    def add(self, start: int, data: bytes) -> _Piece:
        span = range(start, start + len(data))
        if self.spool is None:
            self.pieces.append(_Piece(span, io.BytesIO(data), 0))
            while sum(len(piece.span) for piece in self.pieces) > _IN_MEMORY and len(self.pieces) > 1:
                del self.pieces[0]
        else:
            self.pieces.append(_Piece(span, self.spool, self.spool.seek(0, os.SEEK_END)))
            self.spool.write(data)
        return self.pieces[-1]


_shared: ContextVar[defaultdict[Location, _Download] | None] = ContextVar("downloads", default=None)


@contextmanager
def prefetched(reads: Iterable[tuple[Location, FrameIndex, Iterable[int]]]) -> Iterator[None]:
    """A block in which this thread's `read_video` calls fetch no byte of a remote video twice.

    `reads` are the frames that will be wanted, as (location, index, positions). The first use of one fetches
    its neighbours too, in large requests, into a temporary file. Local files and images are passed over.
    """
    with SpooledTemporaryFile(_LARGEST_REQUEST) as spool:
        downloads: defaultdict[Location, _Download] = defaultdict(lambda: _Download(spool))
        for location, index, positions in reads:
            if location.remote and "packet" in index.frames:
                download = downloads[location]
                download.planned = _merged(download.planned + byte_ranges(index, positions))
        token = _shared.set(downloads)
        try:
            yield
        finally:
            _shared.reset(token)
            for download in downloads.values():  # a reader may outlive the block
                download.spool, download.pieces = None, []


def byte_ranges(index: FrameIndex, positions: Iterable[int]) -> list[range]:
    """The stretches of a video file that decoding these frames reads, apart from its header."""
    frames, rows = index.frames, np.fromiter(positions, np.int64)
    placed = np.flatnonzero(frames["byte"] >= 0)
    if not len(placed):
        return []
    placed = placed[np.argsort(frames["packet"][placed])]
    packets, starts = frames["packet"][placed], frames["byte"][placed]
    sizes = frames["size"][placed]
    first = (np.searchsorted(packets, frames["start"][rows], side="right") - 1).clip(0)
    last = np.searchsorted(packets, frames["packet"][rows]).clip(max=len(placed) - 1)
    if index.details["skip"] is not None:
        stops = starts[last] + sizes[last]
    else:  # a demuxer gives a packet when it has seen the start of the one after the next
        end = starts[-1] + sizes[-1] + sizes[-1] // 8
        stops = np.r_[starts, end, end][last + 2]
    return _merged(map(range, starts[first].tolist(), (stops + _FRAMING).tolist()))


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop + _FRAMING + len(span) // 16:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


class RemoteFile(io.RawIOBase):
    """An object opened to decode the frames at `positions`. Opening it costs no request."""

    def __init__(self, location: Location, index: FrameIndex, positions: Iterable[int]) -> None:
        shared = _shared.get()
        self._location = location
        self._download = _Download() if shared is None else shared[location]
        self._download.size = self._download.size or index.details.get("file_size")
        self._planned = _merged(self._download.planned + byte_ranges(index, positions))
        self._position = 0
        self._guess = range(-int(index.frames["size"].max()), 0)  # a demuxer opens by reading a keyframe

    def tell(self) -> int:
        """The current position."""
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move, which costs a request only from the end of an object whose size is unknown."""
        if whence == os.SEEK_END:
            self._download.size = self._download.size or self._location.entry().size
            offset += self._download.size
        elif whence == os.SEEK_CUR:
            offset += self._position
        if offset < 0:
            raise ValueError("a position before the start of the file")
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        """At most `size` bytes, and fewer rather than make a second request."""
        at, download = self._position, self._download
        if download.size is not None and at >= download.size:
            return b""
        piece = next((p for p in reversed(download.pieces) if at in p.span), None) or self._fetch(size)
        piece.file.seek(piece.position + at - piece.span.start)
        data = piece.file.read(max(0, min(size, piece.span.stop - at)))
        self._position += len(data)
        return data

    def _fetch(self, size: int) -> _Piece:
        """The piece that holds the current position: as much as is planned there and not yet fetched.

        The short stretches that are planned next, such as single keyframes, are fetched at the same time.
        """
        at, held = self._position, [piece.span for piece in self._download.pieces]
        if planned := next((span for span in self._planned if at in span), None):
            start = at - (at - planned.start) % _LARGEST_REQUEST
            stop = min(planned.stop, start + _LARGEST_REQUEST)
        else:  # ever more, while reading goes straight on
            before = len(self._guess) if self._guess.stop == at else 0
            start, stop = at, at + max(size, _SMALLEST_GUESS, min(2 * before, _LARGEST_REQUEST))
            self._guess = range(start, stop)
        start = max([start, *(span.stop for span in held if span.stop <= at)])
        stop = min([stop, *(span.start for span in held if span.start > at)])
        spans = [range(start, stop)]
        for span in self._planned if planned else ():
            if span.start >= stop and not any(span.start < o.stop and o.start < span.stop for o in held):
                if len(spans) == _REQUESTS_AT_ONCE or sum(map(len, spans)) + len(span) > _LARGEST_REQUEST:
                    break
                spans.append(span)
        answers = list(map_ahead(self._request, spans, len(spans)))
        if len(answers[0]) < stop - start:
            self._download.size = start + len(answers[0])
        pieces = [self._download.add(span.start, data) for span, data in zip(spans, answers, strict=True)]
        return pieces[0]

    def _request(self, span: range) -> bytes:
        try:
            return self._location.read(span.start, span.stop)
        except OSError as error:
            if s3_error_code(error) != "InvalidRange":
                raise
            return b""
