"""A folder of numbered images, indexed and read like a video.

Besides the columns of every FrameIndex it has `crc`, of an image's bytes; `seen`, of its size and date; and
`pattern`, an index into `details["patterns"]`: the (prefix, digits, suffix) that turn a frame's number back
into its file name.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Generator, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import cast

import av
import numpy as np
import simplejpeg

from bgs.footage.faults import BlamingTheFile, Unreadable, check_length, check_size
from bgs.footage.index import DEFAULT_FPS, MOST_PIXELS, Damaged, Format, FrameIndex, Loss
from bgs.footage.levels import Levels
from bgs.footage.sequences import name_pattern, sequence_members
from bgs.footage.video.decoder import configured, decode, drain, new_packet
from bgs.footage.video.pictures import Converter, format_of, is_blank, quarter_turns
from bgs.location import Location
from bgs.numerics.picture import Picture
from bgs.numerics.pool import map_ahead
from bgs.time import SECOND

_JPEG = b"\xff\xd8"
_CODECS = {
    _JPEG: "mjpeg",
    b"\x89P": "png",
    b"BM": "bmp",
    b"II": "tiff",
    b"MM": "tiff",
    b"RI": "webp",
    b"\0\0": "jpeg2000",
    **{b"P%d" % kind: "ppm" for kind in range(1, 7)},
}
_DAMAGED = "the image is damaged"
_UNREAD = -1  # in place of a checksum
_SAMPLE_EVERY = 64
_SMALLEST_TIMESTAMP = 10**9  # numbers this large are clock readings, in which steps mean nothing


def index_images(folder: Location, source_fps: float | None, known: FrameIndex | None = None) -> FrameIndex:
    """A folder's index. Images that are as `known` has them are not read again.

    Bad content gives losses, never an error. A failure of the storage raises.
    """
    try:
        with BlamingTheFile(folder):
            seen = {
                entry.name: zlib.crc32(f"{entry.size} {entry.version}".encode())
                for entry in folder.walk()
                if "/" not in entry.name
            }
        members = sequence_members(seen)
        if not members:
            raise Unreadable("no numbered images")
        fps, numbers = source_fps or DEFAULT_FPS, np.array(list(members))
        slots = _slots(numbers)
        check_length(round((slots[-1] + 1) * (SECOND / fps)), len(numbers))
        images = _ImageFormats(folder, list(members.values()))
    except Unreadable as error:
        return FrameIndex.unreadable(error.cause, error.transient)
    offsets, ends = (((slots + end) * (SECOND / fps)).round().astype(np.int64) for end in (0, 1))
    losses = tuple(
        Loss(int(ends[at]), int(offsets[at + 1]), f"images are missing after {members[numbers[at]]}")
        for at in np.flatnonzero(np.diff(slots) > 1)
    )
    checksums = _checksums(folder, members, seen, known)
    patterns: dict[tuple[str, int, str], int] = {}
    frames = {
        "offset": offsets,
        "number": numbers,
        "key": np.ones(len(numbers), np.int8),
        "stamp": checksums,
        "crc": checksums,
        "seen": np.array([seen[name] for name in members.values()]),
        "format": images.column,
        "pattern": np.array([patterns.setdefault(name_pattern(n), len(patterns)) for n in members.values()]),
    }
    details = {"patterns": [list(pattern) for pattern in patterns], "quarter_turns": images.quarter_turns}
    return FrameIndex(frames, tuple(images.formats), int(ends[-1]), losses, fps, details)


def image_name(index: FrameIndex, position: int) -> str:
    """The name of the file that holds a frame."""
    prefix, digits, suffix = index.details["patterns"][index.frames["pattern"][position]]
    return f"{prefix}{index.frames['number'][position]:0{digits}d}{suffix}"


def read_images(
    folder: Location, index: FrameIndex, positions: Iterable[int], levels: Levels | None = None
) -> Generator[Picture | Damaged, None, None]:
    """One item for each of `positions`. A failure of the storage raises."""
    frames = index.frames
    convert = Converter(index.details.get("quarter_turns", 0), levels)
    for at in positions:
        name = image_name(index, at)
        wanted = index.formats[frames["format"][at]]
        try:
            data = _load(folder / name)
            if "crc" in frames and frames["crc"][at] not in (_UNREAD, zlib.crc32(data)):
                raise Unreadable("the image has changed since it was listed", transient=True)
            plain_jpeg = data.startswith(_JPEG) and not wanted.levels
            yield convert(_decode_jpeg(data, wanted) if plain_jpeg else _decode(data), wanted)
        except Unreadable as error:
            yield Damaged(f"{name}: {error}", error.transient)


def _checksums(
    folder: Location, members: dict[int, str], seen: dict[str, int], known: FrameIndex | None
) -> np.ndarray:
    columns = (
        [known.frames[n].tolist() for n in ("number", "seen", "crc")]
        if known and "crc" in known.frames
        else []
    )
    before = {number: (version, crc) for number, version, crc in zip(*columns, strict=True)}

    def checksum(number: int) -> int:
        version, crc = before.get(number, (None, _UNREAD))
        if version != seen[members[number]] or crc == _UNREAD:
            with suppress(Unreadable):
                return zlib.crc32(_load(folder / members[number]))
        return crc

    return np.array(list(map_ahead(checksum, members, 16) if folder.remote else map(checksum, members)))


def _slots(numbers: np.ndarray) -> np.ndarray:
    """Each image's place in time, counted in frames. A series may count in steps other than one."""
    if len(numbers) == 1 or numbers[-1] >= _SMALLEST_TIMESTAMP:
        return np.arange(len(numbers))
    steps = np.diff(numbers)
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    return np.r_[0, (steps / usual).round().clip(1).astype(np.int64).cumsum()]


class _ImageFormats:
    """Every image's format, from a sample of the images and a bisection wherever two differ."""

    def __init__(self, folder: Location, names: list[str]) -> None:
        self._folder, self._names = folder, names
        self._error = Unreadable(_DAMAGED)
        self._blank: set[int] = set()  # formats whose levels come from a featureless image
        self.formats: list[Format] = []
        self.quarter_turns = 0
        stops = [*range(0, len(names) - 1, _SAMPLE_EVERY), len(names) - 1, len(names)]
        samples = [found for a, b in pairwise(stops) if (found := self._first_readable(range(a, b)))]
        if not samples:
            raise self._error
        self.column = np.full(len(names), samples[0][1], np.int32)
        for before, after in pairwise(samples):
            self._bisect(before, after)

    def _bisect(self, before: tuple[int, int], after: tuple[int, int]) -> None:
        (first, old), (last, new) = before, after
        if old == new:
            return
        between = sorted(range(first + 1, last), key=lambda at: abs(2 * at - first - last))
        if middle := self._first_readable(between):
            self._bisect(before, middle)
            self._bisect(middle, after)
        else:
            self.column[last:] = new

    def _first_readable(self, positions: Iterable[int]) -> tuple[int, int] | None:
        for at in positions:
            try:
                return at, self._format(_load(self._folder / self._names[at]))
            except Unreadable as error:
                self._error = error
        return None

    def _format(self, data: bytes) -> int:
        frame = _decode(data)
        if not self.formats:
            self.quarter_turns = quarter_turns(frame)
        found = format_of(frame, self.quarter_turns)
        if found.space != "grey":
            found = found._replace(space="rgb")
        kinds = [(*known[:3], bool(known.levels)) for known in self.formats]
        kind = (*found[:3], bool(found.levels))
        number = [*kinds, kind].index(kind)
        if number == len(kinds) or number in self._blank:
            self.formats[number : number + 1] = [found]
            (self._blank.add if found.levels and is_blank(frame) else self._blank.discard)(number)
        return number


def _load(image: Location) -> bytes:
    with BlamingTheFile(image):
        return image.read()


def _decode(data: bytes) -> av.VideoFrame:
    if data[:2] not in _CODECS:
        raise Unreadable("not an image in a known format" if data else "the file is empty")
    decoder = configured(cast(av.VideoCodecContext, av.CodecContext.create(_CODECS[data[:2]], "r")))
    frames = decode(decoder, new_packet(data), 0)
    if frames is None or not (frames := frames or drain(decoder)) or frames[0].is_corrupt:
        raise Unreadable(f"{_DAMAGED}, or has over {MOST_PIXELS:,} pixels")
    check_size(frames[0].height, frames[0].width)
    return frames[0]


def _decode_jpeg(data: bytes, wanted: Format) -> av.VideoFrame:
    """By libjpeg, whose pixels other tools and published scores rest on, with its warnings as errors."""
    space = "GRAY" if wanted.space == "grey" else "RGB"
    try:
        check_size(*simplejpeg.decode_jpeg_header(data, strict=False)[:2])
        pixels = simplejpeg.decode_jpeg(data, space, strict=True)
    except ValueError as error:
        # Cameras pad their pictures and bend the header. Damage can look the same, so FFmpeg must agree.
        if re.search("premature|bad ", str(error), re.IGNORECASE):
            raise Unreadable(_DAMAGED) from None
        return _decode(data)
    if space == "GRAY":
        return av.VideoFrame.from_numpy_buffer(pixels[..., 0], "gray")
    return av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
