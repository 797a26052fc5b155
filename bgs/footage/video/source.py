"""An open video file: its bytes, and its packets as FFmpeg's demuxers cut them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from bgs.footage.faults import BlamingTheFile, Unreadable
from bgs.footage.index import FrameIndex
from bgs.footage.video.remote import RemoteFile
from bgs.location import Location

# Without a table of contents: any byte is a place to start looking for a packet.
BYTE_STREAMS = frozenset({"h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe", "mpegts", "mpeg", "dhav"})
# Playlists and scripts, which name other files or addresses.
_INDIRECT = frozenset({"avisynth", "concat", "dash", "hls", "imf", "sdp", "vapoursynth", "vobsub"})
_FORMATS = [
    form.name
    for form in map(av.ContainerFormat, sorted(av.formats_available - _INDIRECT))
    if form.is_input and not form.no_file
]
# A start code and the head of a stream's first parameter set.
_PARAMETER_SETS = {
    "hevc": re.compile(rb"\x00\x00\x01\x40\x01\x0c"),
    "h264": re.compile(rb"\x00\x00\x01[\x27\x47\x67][\x42\x4d\x58\x64\x6e\x7a\xf4]"),
}
_LONGEST_PREAMBLE = 1 << 20
_OPTIONS = {
    # No way to open anything but the file that is handed over.
    "format_whitelist": ",".join(_FORMATS),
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
_NO_INDEX = "the MP4 has no index: it is cut short or still being written"
_MOST_ERRORS_IN_A_ROW = 100
_PACKET_OVERHEAD = 16


class _Guarded:
    """A file for FFmpeg, whose demuxers would take a failed read for damage or for the end."""

    def __init__(self, file: IO[bytes], location: Location) -> None:
        self._file, self._location = file, location
        self.failure: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            with BlamingTheFile(self._location):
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
    """An open video. Raises Unreadable for a fault of the file, and passes on a failure of the storage."""

    container: InputContainer
    stream: av.VideoStream

    def __init__(self, location: Location, reading: tuple[FrameIndex, Iterable[int]] | None = None) -> None:
        """`reading` is the file's index and the frames that are wanted, unless all of it will be read."""
        self._blaming = BlamingTheFile(location)
        with self._blaming:
            ranged = RemoteFile(location, *reading) if reading and location.remote else None
            self.file = cast(IO[bytes], ranged) or location.open()
        self.remote = location.remote
        self.demuxing = False
        self.other_bytes = 0  # of sound and data passed so far
        self.gave_up = False  # the demuxer stopped at an error, not at the end
        self._guarded = _Guarded(self.file, location)

    @cached_property
    def size(self) -> int:
        """The file's length. The first use moves the place in the file, and may cost a request."""
        with self._blaming:
            return self.file.seek(0, os.SEEK_END)

    @property
    def has_timestamps(self) -> bool:
        """False where the demuxer makes them up, as for bare streams and strings of images."""
        form = self.container.format
        return not (form.flags & cast(int, Flags.no_timestamps.value) or form.name.endswith("_pipe"))

    def close(self) -> None:
        """Close the demuxer and the file."""
        self._close_container()
        self.file.close()

    def read_at(self, byte: int, size: int) -> bytes:
        """Some of the file's bytes. The demuxer keeps its place."""
        place, data = self.demuxing and self.file.tell(), b""
        self.file.seek(byte)
        with self._blaming:
            while len(data) < size and (more := self.file.read(size - len(data))):
                data += more
        if self.demuxing:
            self.file.seek(place)
        return data

    def rewind(self, all_streams: bool = False) -> None:
        """Start a fresh demuxer at the first packet of the largest video stream.

        With `all_streams` it reads ahead for those that no header announces.
        """
        streams = (not all_streams and self._open(_OPTIONS | _GLANCE)) or self._open(_OPTIONS)
        if not streams:
            cause = "no video stream" if self.demuxing else "not a video in a known format"
            head = self.read_at(0, _LONGEST_PREAMBLE)
            if head[4:8] == b"ftyp":
                raise Unreadable(cause if self.demuxing else _NO_INDEX)
            # FFmpeg does not recognise a stream that has a recorder's own data in it, but can play it.
            bare = next((name for name, pattern in _PARAMETER_SETS.items() if pattern.search(head)), None)
            if not (bare and (streams := self._open(_OPTIONS | _GLANCE, bare))):
                raise Unreadable(cause)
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

    def _open(self, options: dict[str, str], form: str | None = None) -> list[av.VideoStream]:
        """Start a demuxer, if one takes the file, and give its video streams."""
        self._close_container()
        if not self.size:
            raise Unreadable("the file is empty")
        self.file.seek(0)
        try:
            self.container = av.open(self._guarded, "r", form, container_options=options, **_ANY_TAGS)
        except av.FFmpegError:
            self._guarded.check()
            return []
        self.demuxing = True
        self._guarded.check()
        return [s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic]

    def _close_container(self) -> None:
        if self.demuxing:
            self.container.close()
            self.demuxing = False
