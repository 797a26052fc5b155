"""FFmpeg's decoders, set up in the same way for indexing and for reading."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, cast

import av
from av.video.codeccontext import VideoCodecContext

from bgs.footage.index import MOST_PIXELS
from bgs.footage.video.nal import Hevc

# Codecs whose decoder can be rebuilt from the index alone, without opening the container.
SELF_CONTAINED = frozenset({"h264", "hevc", "mjpeg", "vp9", "libdav1d"})
# These report damage anyway, and would stop at harmless quirks if made strict.
_LENIENT = frozenset({"h264", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v2", "msmpeg4", "tiff"})


_hevc = lru_cache(maxsize=8)(Hevc)


def configured(decoder: VideoCodecContext) -> VideoCodecContext:
    """The decoder, set to use one thread, to limit its pictures' size and to report damage."""
    if not decoder.is_open:
        decoder.thread_count = 1
        decoder.options = {"max_pixels": str(MOST_PIXELS + MOST_PIXELS // 32)}  # rows are padded
        if decoder.name not in _LENIENT:
            decoder.options["err_detect"] = "crccheck+explode"
        if decoder.name == "hevc" and (extradata := decoder.extradata):
            decoder.extradata = _hevc(extradata).without_stored_messages(extradata)
    return decoder


def new_decoder(details: dict[str, Any]) -> VideoCodecContext:
    """A decoder built from an index's details."""
    decoder = cast(VideoCodecContext, av.CodecContext.create(details["codec"], "r"))
    decoder.extradata = bytes.fromhex(details["extradata"]) or None
    decoder.height, decoder.width = details["declared_shape"]
    decoder.reorder_depth = details["reorder_depth"]
    return configured(decoder)


def new_packet(data: bytes) -> av.Packet:
    """A packet that owns a copy of `data`."""
    packet = av.Packet(len(data))  # with the padding that decoders read into
    packet.update(data)
    return packet


def copy_of(packet: av.Packet, data: bytes) -> av.Packet:
    """The packet with other bytes. It gives a frame even if an edit list hides the original."""
    copy = new_packet(data)
    copy.is_keyframe = packet.is_keyframe
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy


def decode(decoder: VideoCodecContext, packet: av.Packet, tag: int) -> list[av.VideoFrame] | None:
    """The frames that are now ready, or None on an error. This packet's frame will have `tag` as its pts."""
    if decoder.name == "hevc":  # its strictness is meant for pictures, but extends to recorders' own messages
        data = bytes(packet)
        if (kept := _hevc(decoder.extradata or b"").without_messages(data)) is not data:
            packet = copy_of(packet, kept)
    packet.pts, packet.dts = tag, None
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return None


def drain(decoder: VideoCodecContext) -> list[av.VideoFrame]:
    """The frames still held back. The decoder is then ready to start at any keyframe."""
    try:
        return decoder.decode(None)
    except av.FFmpegError:
        return []
    finally:
        decoder.flush_buffers()
