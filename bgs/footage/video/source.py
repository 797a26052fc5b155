"""An open video file: its bytes, and its packets as FFmpeg's demuxers cut them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from bgs.footage.faults import Unreadable, blaming_the_file
from bgs.footage.index import FrameIndex
from bgs.footage.video.remote import RemoteFile
from bgs.location import Location

BARE_STREAMS = frozenset({"h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe"})  # no timestamps
# Without a table of contents: any byte is a place to start looking for a packet.
BYTE_STREAMS = BARE_STREAMS | {"mpegts", "mpeg", "dhav"}
_OTHER_CONTAINERS = "mov,matroska,avi,asf,flv,mxf,nut,ogg,ivf,obu,gif,apng,yuv4mpegpipe,mpjpeg,dv,rm,wtv,ifv"
_OPTIONS = {
    # No playlists, and no way to open anything but the file that is handed over.
    "format_whitelist": ",".join([*sorted(BYTE_STREAMS), _OTHER_CONTAINERS]),
    "protocol_whitelist": "none",
    "codec_whitelist": "none",  # or opening a file decodes its first frames
    "skip_estimate_duration_from_pts": "1",
    # Timestamps as they are stored, neither invented nor unwrapped. `sortdts` makes FFmpeg follow an AVI's
    # index; otherwise it counts the frames that it finds, and all those after damage are early.
    "fflags": "-genpts+sortdts",
    "correct_ts_overflow": "0",
}
_GLANCE = {"analyzeduration": "1", "fpsprobesize": "0"}
# Recorders write tags in legacy encodings, which PyAV takes in its stride only from version 19.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_MOST_ERRORS_IN_A_ROW = 100
_PACKET_OVERHEAD = 16


class _Guarded:
    """A file for FFmpeg, whose demuxers would take a failed read for damage or for the end."""

    def __init__(self, file: IO[bytes], location: Location) -> None:
        self._file, self._location = file, location
        self.failure: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            with blaming_the_file(self._location):
                return b"" if self.failure else self._file.read(size)
        except Exception as error:
            self.failure = error
            return b""

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # a position out of a damaged header; seeking itself reads nothing
            return -1

    def tell(self) -> int:
        return self._file.tell()

    def check(self) -> None:
        if self.failure:
            raise self.failure


def _importance(stream: av.VideoStream) -> tuple[bool, bool, int]:
    """Thumbnails are not always marked as such, and may be larger than the video."""
    context = stream.codec_context
    return stream.frames != 1, context.name not in ("mjpeg", "png"), context.width * context.height


class Source:
    """Raises Unreadable for what is wrong with the file, and passes on what is wrong with the storage."""

    container: InputContainer
    stream: av.VideoStream

    def __init__(self, location: Location, reading: tuple[FrameIndex, Iterable[int]] | None = None) -> None:
        """`reading` is the file's index and the frames that are wanted, unless all of it will be read."""
        with blaming_the_file(location):
            ranged = RemoteFile(location, *reading) if reading and location.remote else None
            self.file = cast(IO[bytes], ranged) or location.open()
        self.remote = location.remote
        self.demuxing = False
        self.other_bytes = 0  # of sound and data passed so far
        self.gave_up = False  # the demuxer stopped at an error, not at the end
        self._location = location
        self._guarded = _Guarded(self.file, location)

    @cached_property
    def size(self) -> int:
        """The file's length. The first use moves the place in the file, and may cost a request."""
        with blaming_the_file(self._location):
            return self.file.seek(0, os.SEEK_END)

    def close(self) -> None:
        self._close_container()
        self.file.close()

    def read_at(self, byte: int, size: int) -> bytes:
        """Leaves the demuxer's place in the file alone."""
        place = self.file.tell()
        self.file.seek(byte)
        data = b""
        with blaming_the_file(self._location):
            while len(data) < size and (more := self.file.read(size - len(data))):
                data += more
        if self.demuxing:
            self.file.seek(place)
        return data

    def rewind(self) -> None:
        """Start a fresh demuxer at the first packet of the largest video stream."""
        for options in (_OPTIONS | _GLANCE, _OPTIONS):
            self._open_container(options)
            streams = [
                s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic
            ]
            if streams:
                break
        else:
            raise Unreadable("no video stream")
        streams = [stream for stream in streams if stream.codec_context]
        if not streams:
            raise Unreadable("unknown video codec")
        self.stream = max(streams, key=_importance)

    def seek(self, byte: int, microseconds: int) -> None:
        """Move to about this place. Where the demuxer has really gone shows only in its packets."""
        with suppress(av.FFmpegError):
            if self.container.format.name in BYTE_STREAMS:
                self.container.seek(byte, unsupported_byte_offset=True)
            else:
                self.container.seek(microseconds)
        self._guarded.check()

    def packets(self) -> Iterator[av.Packet]:
        """The video's packets from here on, carrying on after errors."""
        errors = 0
        while errors < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux():
                    self._guarded.check()
                    if not packet.size:
                        if packet.dts is None and packet.pts is None:
                            return
                    elif packet.stream is self.stream:
                        errors = 0
                        yield packet
                    else:
                        self.other_bytes += packet.size + _PACKET_OVERHEAD
            except av.FFmpegError:
                self._guarded.check()
            errors += 1
        self.gave_up = True

    def _open_container(self, options: dict[str, str]) -> None:
        self._close_container()
        if not self.size:
            raise Unreadable("the file is empty")
        self.file.seek(0)
        try:
            self.container = av.open(self._guarded, "r", container_options=options, **_ANY_TAGS)
        except av.FFmpegError:
            self._guarded.check()
            if self.read_at(4, 4) == b"ftyp":
                raise Unreadable("the MP4 has no index: it is cut short or still being written") from None
            raise Unreadable("not a video in a known format") from None
        self.demuxing = True
        self._guarded.check()

    def _close_container(self) -> None:
        if self.demuxing:
            self.container.close()
            self.demuxing = False
