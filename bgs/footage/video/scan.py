"""One pass over a file's packets, decoding only the keyframes that announce a new picture format."""

from __future__ import annotations

import zlib
from array import array
from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from bgs.footage.faults import Unreadable, check_size
from bgs.footage.index import MOST_PIXELS, Format
from bgs.footage.video import dav
from bgs.footage.video.decoder import SELF_CONTAINED, configured, copy_of, decode, drain, new_decoder
from bgs.footage.video.nal import H264, Hevc, NalSyntax
from bgs.footage.video.pictures import corner_cells, format_of, is_blank, quarter_turns
from bgs.footage.video.source import Source
from bgs.footage.video.syntax import BROKEN, KEY, REFRESH, Syntax

MISSING = -(1 << 62)
_FIELDS = (
    "pts",
    "dts",
    "byte",
    "size",
    "crc",
    "slice",
    "traits",
    "format",
    "hidden",
    "corrupt",
    "other_bytes",
)
_PACKET = np.dtype([(name, np.int64) for name in _FIELDS])
_LONGEST_PACKET_HEADER = 32
_LONGEST_SLICE_HEADER = 256
_MOST_FAILED_TRIES = 50  # at one header, so that an encrypted file is not decoded to its end


@dataclass
class Scan:
    """What one pass over a file found."""

    packets: np.ndarray  # in decoding order; `hidden` by an edit list, `corrupt` in the demuxer's opinion
    formats: tuple[Format, ...]
    details: dict[str, Any]
    bitstream_fps: float | None


def scan(source: Source) -> Scan:
    """Read every packet of the video stream."""
    source.rewind()
    context = source.stream.codec_context
    check_size(context.height, context.width)
    syntax = _syntax_of(context)
    probe = FormatProbe(source, syntax)
    rows = array("q")
    skip = None
    for packet in source.packets():
        data, pts, dts, byte = bytes(packet), packet.pts, packet.dts, packet.pos
        if packet.has_sidedata("new_extradata"):
            skip = None  # only the demuxer can pass this on
            if isinstance(syntax, NalSyntax):
                syntax.configure(bytes(packet.get_sidedata("new_extradata")))
        elif not rows and byte is not None and context.name in SELF_CONTAINED:
            skip = source.read_at(byte, _LONGEST_PACKET_HEADER + len(data)).find(data)
        traits = syntax.traits(data, packet.is_keyframe)
        if traits & KEY and not probe.look(packet):
            traits = traits & ~KEY | BROKEN
        elif traits & REFRESH and not probe.formats:
            probe.look(packet)
        rows.extend(
            (
                MISSING if pts is None else pts,
                MISSING if dts is None else dts,
                -1 if byte is None else byte,
                len(data),
                zlib.crc32(data),
                zlib.crc32(syntax.split_last_slice(data)[1])
                if traits & KEY and isinstance(syntax, NalSyntax)
                else 0,
                traits,
                probe.current,
                packet.is_discard,
                packet.is_corrupt,
                source.other_bytes,
            )
        )
    if not probe.formats:
        raise Unreadable("no picture can be decoded")
    details = probe.details | {"skip": None if skip == -1 else skip, "file_size": source.size}
    if source.container.format.name == dav.CONTAINER and context.name in SELF_CONTAINED:
        details |= {"skip": dav.HEADER_BYTES, "dav": True}
    return Scan(np.frombuffer(rows, _PACKET), tuple(probe.formats), details, probe.bitstream_fps)


def _syntax_of(context: av.VideoCodecContext) -> Syntax:
    if context.name in ("h264", "hevc"):
        return (H264 if context.name == "h264" else Hevc)(context.extradata or b"")
    # FFV1 counts as intra-only, but carries its statistics from frame to frame.
    return Syntax(context.name, context.codec.intra_only and context.name != "ffv1")


class FormatProbe:
    """Keeps track of the picture format from keyframe to keyframe."""

    def __init__(self, source: Source, syntax: Syntax) -> None:
        self._syntax = syntax
        extradata = source.stream.codec_context.extradata or b""  # as stored, before the decoder is set up
        self._decoder = decoder = configured(source.stream.codec_context)
        self._aspect = source.stream.sample_aspect_ratio
        self._known: dict[bytes, int] = {}
        self._failures: dict[bytes, int] = {}
        self._provisional = False
        self.formats: list[Format] = []
        self.current = 0
        self.bitstream_fps: float | None = None
        self.details: dict[str, Any] = {
            "codec": decoder.name,
            "extradata": extradata.hex(),
            "declared_shape": [decoder.height, decoder.width],
            "reorder_depth": 0,
        }

    def look(self, packet: av.Packet) -> bool:
        """Note this keyframe's format. False if it has a new one and cannot be decoded."""
        header = self._syntax.header
        if header in self._known:
            self.current = self._known[header]
            return True
        frame = self._decode(packet, header)
        if frame is None:
            return False
        if not self.formats:
            self._describe(frame)
        self.details["reorder_depth"] = max(self.details["reorder_depth"], self._decoder.reorder_depth)
        found = format_of(frame, self.details["quarter_turns"])
        if self._provisional and found[:3] == self.formats[self.current][:3]:
            self.formats[self.current] = found
        if found not in self.formats:
            self.formats.append(found)
        self.current = self.formats.index(found)
        self._provisional = bool(found.levels) and is_blank(frame)
        if not self._provisional:
            self._known[header] = self.current
        return True

    def _decode(self, packet: av.Packet, header: bytes) -> av.VideoFrame | None:
        if self._failures.get(header, 0) >= _MOST_FAILED_TRIES:
            return None
        frames = self._glance(packet) or self._frames(copy_of(packet, bytes(packet)))
        height, width = self._decoder.height, self._decoder.width
        if not self.formats:
            check_size(height, width)
        elif frames and (height * width > MOST_PIXELS or _is_garbled(frames[0])):
            frames = []
        if not frames:
            self._failures[header] = self._failures.get(header, 0) + 1
        return frames[0] if frames else None

    def _glance(self, packet: av.Packet) -> list[av.VideoFrame]:
        """A frame with no pixels to speak of, at a twentieth of the cost. That is all that H.264's first
        keyframe has to give: it is the reader that judges its content.
        """
        syntax = self._syntax
        if not isinstance(syntax, H264):
            return []
        if self.formats:  # later ones are judged here, by a decoder that marks what it conceals
            self._decoder = new_decoder(self.details)
            return []
        if self._decoder.is_open or not syntax.has_eight_bits:
            return []
        self._decoder.options["ec"] = "0"
        head, last = syntax.split_last_slice(bytes(packet))
        return self._frames(copy_of(packet, head + syntax.framed(last[:_LONGEST_SLICE_HEADER])))

    def _frames(self, packet: av.Packet) -> list[av.VideoFrame]:
        self._decoder.flags2 |= av.codec.context.Flags2.show_all  # a lone field or a sweep's first frame too
        return (decode(self._decoder, packet, 0) or []) + drain(self._decoder)

    def _describe(self, frame: av.VideoFrame) -> None:
        aspect = self._aspect or self._decoder.sample_aspect_ratio or 1
        turns = quarter_turns(frame)
        self.details["quarter_turns"] = turns
        self.details["pixel_aspect"] = float(1 / aspect if turns % 2 else aspect)
        if not frame.format.is_rgb:
            self.details["matrix"] = frame.colorspace
        self.details["interlaced"] = bool(frame.interlaced_frame)
        if self._decoder.name == "hevc":
            self.details["corner"] = corner_cells(frame).tolist()
        rate = self._decoder.framerate
        self.bitstream_fps = float(rate) if rate and 0.01 <= rate <= 1000 else None


def _is_garbled(frame: av.VideoFrame) -> bool:
    """A damaged header can announce any size. A lone field is marked too, but means no harm."""
    return frame.is_corrupt and not frame.interlaced_frame
