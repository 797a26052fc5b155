"""Finding the garbled HEVC and VP9 frames of which FFmpeg's decoders make a picture without a word.

Sound entropy-coded data uses its bytes exactly. Garbled data loses its place, and stops early or runs on. So
decoding a frame again with its end changed tells which it is. That is only done for a frame that looks odd.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from functools import cached_property

import av
import cv2
import numpy as np
from av.codec.context import Flags, Flags2

from bgs.footage.index import FrameIndex
from bgs.footage.video.decoder import decode, drain, new_decoder, new_packet
from bgs.footage.video.fetching import Fetcher
from bgs.footage.video.nal import Hevc
from bgs.footage.video.pictures import corner, corner_cells, planes_of

_FILLERS = (b"\x5a\xa7" * 32, b"\xc3\x1d\x96" * 22, b"\x29\xf4\x6b\x8e" * 16)
_TAIL = 24  # bytes that a sound frame cannot do without
_USUAL_DIFFERENCE = 2  # grey levels between one keyframe's cells and another's
_SAMPLES_ACROSS = 160
_CHANGE = 20  # grey levels
_REACH = np.ones((9, 9), np.uint8)  # how far, in samples, motion spreads from one frame to the next
_SUDDEN = 0.001  # of the picture
_LIBVPX = "libvpx-vp9"
_VP9_HEADERS = 2048  # bytes, at most


class _Motion:
    """Where the picture has changed since a keyframe. Objects travel, while garbling appears from nowhere."""

    def __init__(self, keyframe: av.VideoFrame) -> None:
        self._samples = _sampled(keyframe)
        self._moved = np.zeros_like(self._samples)
        self._usual = _SUDDEN

    def is_sudden(self, frame: av.VideoFrame, reference: bool) -> bool:
        """Only a `reference` is remembered, since a reader may leave the other frames out."""
        samples = _sampled(frame)
        if samples.shape != self._samples.shape:
            return False
        changed = (cv2.absdiff(samples, self._samples) > _CHANGE).view(np.uint8)
        share = np.count_nonzero(changed > self._moved) / changed.size
        sudden = share > self._usual
        if reference:
            if sudden and self._moved.any():
                self._usual = share  # a restless scene must not be tested at every frame
            self._samples = samples
            self._moved |= cv2.dilate(changed, _REACH)
        return bool(sudden)


class GarbleCheck:
    """A judge of the frames that come out of one decoder. It must see all of them, in decoding order."""

    def __init__(self, index: FrameIndex, fetcher: Fetcher) -> None:
        self._details, self._frames, self._fetcher = index.details, index.frames, fetcher
        self._keys: list[int] = np.flatnonzero(index.frames["key"]).tolist()
        self._motion: dict[int, _Motion] = {}  # by the keyframe's packet; an open GOP needs the one before

    def is_garbled(self, row: int, frame: av.VideoFrame, packet: av.Packet, reference: bool) -> bool:
        """Whether `frame`, which `packet` gave, is not the picture that was recorded."""
        start = int(self._frames["start"][row])
        if self._frames["key"][row]:
            self._motion = dict([*self._motion.items()][-1:]) | {start: _Motion(frame)}
            odd = self._keyframe_looks_odd(row, frame, bytes(packet))
        else:
            odd = start in self._motion and self._motion[start].is_sudden(frame, reference)
            odd = odd and self._may_be_garbled(bytes(packet))
        return odd and self._misuses_its_bytes(row, frame, bytes(packet))

    def _keyframe_looks_odd(self, row: int, frame: av.VideoFrame, data: bytes) -> bool:
        return True

    def _may_be_garbled(self, data: bytes) -> bool:
        return True

    def _misuses_its_bytes(self, row: int, frame: av.VideoFrame, data: bytes) -> bool:
        raise NotImplementedError

    def _neighbour(self, row: int, packet: int) -> tuple[int, bytes] | None:
        """The row and bytes of a frame that shows whether the recorder pads all its frames.

        That of `packet`, unless `row` is a keyframe: then another keyframe.
        """
        other = self._fetcher.rows.get(packet)
        if self._frames["key"][row]:
            at = self._keys.index(row)
            other = next(iter(self._keys[at - 1 : at] if at else self._keys[1:2]), None)
        return None if other is None else (other, self._packet(self._frames["packet"][other]))

    def _is_unused(self, row: int, frame: av.VideoFrame, data: bytes, start: int, stop: int) -> bool:
        """Whether the picture is the same with any other bytes from `start` to `stop`."""
        altered = (data[:start] + filler[: stop - start] + data[stop:] for filler in _FILLERS)
        return all(_same(self._replay(row, other), frame) for other in altered)

    def _replay(self, row: int, data: bytes, **details: str) -> av.VideoFrame | None:
        """What a new decoder makes of `data` in the place of this row's packet."""
        decoder = new_decoder(self._details | details)
        for number in range(self._frames["start"][row], self._frames["packet"][row]):
            decode(decoder, new_packet(self._packet(number)), -1)
        return _last_frame(decoder, data)

    def _packet(self, number: int) -> bytes:
        return bytes(self._fetcher.get(int(number)) or b"")


class _HevcCheck(GarbleCheck):
    """Tests a picture's last slice."""

    def __init__(self, index: FrameIndex, fetcher: Fetcher) -> None:
        super().__init__(index, fetcher)
        self._syntax = Hevc(bytes.fromhex(index.details["extradata"]))
        self._corners: set[int] = set()
        self._parameter_sets = b""

    def _keyframe_looks_odd(self, row: int, frame: av.VideoFrame, data: bytes) -> bool:
        """The index holds the corner of the file's first frame, which therefore cannot vouch for itself."""
        self._parameter_sets = self._syntax.parameter_sets(data)
        # Where a slice stops early, the rest of the picture is whatever frame its buffer last held.
        checksum = zlib.crc32(corner(frame).tobytes())
        stale = checksum in self._corners
        self._corners.add(checksum)
        difference = np.median(np.abs(corner_cells(frame) - self._details["corner"]))
        return bool(stale or self._frames["number"][row] == 1 or difference > _USUAL_DIFFERENCE)

    def _may_be_garbled(self, data: bytes) -> bool:
        """HEVC is parsed alike whatever it is predicted from, so a first test can do without those frames."""
        head, last = self._syntax.split_last_slice(data)

        def ending(unit: bytes) -> av.VideoFrame | None:
            return _last_frame(self._lone_decoder, self._parameter_sets + head + self._syntax.framed(unit))

        extended = ending(last + _FILLERS[0])
        if not _same(extended, ending(last)):
            return True
        return len(last) >= 2 * _TAIL and _same(extended, ending(last[:-_TAIL] + _FILLERS[0]))

    @cached_property
    def _lone_decoder(self) -> av.VideoCodecContext:
        decoder = new_decoder(self._details)
        decoder.options["skip_loop_filter"] = "all"
        decoder.flags |= Flags.output_corrupt
        decoder.flags2 |= Flags2.show_all
        return decoder

    def _misuses_its_bytes(self, row: int, frame: av.VideoFrame, data: bytes) -> bool:
        head, last = self._syntax.split_last_slice(data)
        plain = head + self._syntax.framed(last)
        extended = self._replay(row, head + self._syntax.framed(last + _FILLERS[0]))
        # What a slice leaves unwritten differs between the reader's decoder and a new one.
        if not _same(extended, frame) and not _same(extended, self._replay(row, plain)):
            return True
        if not self._stops_early(row, extended, data, _TAIL):
            return False
        other = self._neighbour(row, self._frames["packet"][row] - 1)
        return bool(other and not self._stops_early(other[0], self._replay(*other), other[1], _TAIL // 2))

    def _stops_early(self, row: int, frame: av.VideoFrame | None, data: bytes, tail: int) -> bool:
        head, last = self._syntax.split_last_slice(data)
        if frame is None or len(last) < 2 * _TAIL:
            return False
        if corner(frame).min() == corner(frame).max() > 0:
            return False  # many codes give the same flat area; one that is never written is 0
        data = head + self._syntax.framed(last)
        return self._is_unused(row, frame, data, len(data) - tail, len(data))


class _Vp9Check(GarbleCheck):
    """Tests every tile."""

    def _misuses_its_bytes(self, row: int, frame: av.VideoFrame, data: bytes) -> bool:
        if not self._fails(row, frame, data, _TAIL):
            return False
        # Not the frame before, which hands on its probabilities, and so any garbling, to the next.
        other = self._neighbour(row, self._frames["start"][row])
        return bool(other and not self._fails(other[0], self._replay(*other), other[1], _TAIL // 2))

    def _fails(self, row: int, frame: av.VideoFrame | None, data: bytes, tail: int) -> bool:
        """libvpx is slower, but rejects a tile that runs on, and a last tile that stops early."""
        if frame is None or self._replay(row, data, codec=_LIBVPX) is None:
            return True
        return any(self._is_unused(row, frame, data, end - tail, end) for end in _tile_ends(data))


def garble_check(index: FrameIndex, fetcher: Fetcher) -> GarbleCheck | None:
    """The check for this file's codec, if its decoder needs one."""
    if index.details["codec"] == "vp9" and _LIBVPX in av.codecs_available:
        return _Vp9Check(index, fetcher)
    return _HevcCheck(index, fetcher) if index.details["codec"] == "hevc" else None


def _tile_ends(data: bytes) -> Iterator[int]:
    """Of each tile but the last, which follow their lengths. A false find is harmless: its bytes are used."""
    if data[-1] & 0xE0 == 0xC0:  # a superframe has frames that are not shown
        return
    for zero in re.finditer(b"\0", data[:_VP9_HEADERS]):
        at = zero.start()
        while 0 < (size := int.from_bytes(data[at : at + 4])) < len(data) - at - 4:
            at += 4 + size
            if size >= 2 * _TAIL:
                yield at


def _sampled(frame: av.VideoFrame) -> np.ndarray:
    step = max(1, frame.width // _SAMPLES_ACROSS)
    return (planes_of(frame)[0][::step, ::step] >> frame.format.components[0].bits - 8).astype(np.uint8)


def _last_frame(decoder: av.VideoCodecContext, data: bytes) -> av.VideoFrame | None:
    frames = (decode(decoder, new_packet(data), 0) or []) + drain(decoder)
    return next((frame for frame in frames if frame.pts == 0), None)


def _same(one: av.VideoFrame | None, other: av.VideoFrame | None) -> bool:
    """With the colour, which a slice's last bytes may be all about."""
    if one is None or other is None:
        return one is other
    return all(map(np.array_equal, planes_of(one), planes_of(other)))
