"""What the first bytes of a packet say about its picture, read without decoding it."""

from __future__ import annotations

from enum import IntFlag

START_CODE = b"\0\0\1"


class Trait(IntFlag):
    """What a packet's headers can say of it."""

    KEY = 1  # decoding can start here
    CLOSED = 2  # and no later packet looks back past this one
    REFRESH = 4  # decoding that starts here may become exact later, as with intra refresh
    REORDERED = 8  # may be shown before a packet that precedes it
    DISPOSABLE = 16  # nothing is predicted from it
    BROKEN = 32  # garbled, or follows lost packets
    EMPTY = 64  # holds no picture
    IRREGULAR = 128  # only a decoder can tell whether it gives a frame


# As plain integers, which are many times quicker to combine.
KEY, CLOSED, REFRESH, REORDERED, DISPOSABLE, BROKEN, EMPTY, IRREGULAR = map(int, Trait)

_ONE_FRAME_A_PACKET = frozenset(
    {"mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v2", "msmpeg4", "vp9", "libdav1d", "ffv1", "rawvideo"}
)
_WIPED_SECTOR = bytes(512)
_LONGEST_SKIPPED_FRAME = 8  # bytes of an MPEG-4 "not coded" picture


class Syntax:
    """Any codec. Packets are shown to `traits` in order; after a keyframe, `header` is up to date."""

    def __init__(self, codec: str, intra_only: bool) -> None:
        self.codec = codec
        self.intra_only = intra_only
        self.header = b""  # differs whenever the picture's size or format may

    def traits(self, data: bytes, flagged_key: bool) -> int:
        """The packet's Trait flags. `flagged_key` is the container's opinion."""
        if self.codec == "mpeg4" and len(data) <= _LONGEST_SKIPPED_FRAME:
            return IRREGULAR
        if self.codec == "vp9" and _WIPED_SECTOR in data.rstrip(b"\0"):
            return BROKEN
        if flagged_key or self.intra_only:
            self.header = self._header(data)
            return KEY
        if self.codec in ("mpeg1video", "mpeg2video"):
            at = data.find(START_CODE + b"\0") + 5
            return REORDERED if int.from_bytes(data[at : at + 1]) >> 3 & 7 == 3 else 0
        return 0 if self.codec in _ONE_FRAME_A_PACKET else IRREGULAR

    def _header(self, data: bytes) -> bytes:
        match self.codec:
            case "mjpeg":
                at, size = data.rfind(b"\xff\xc0"), 19  # the last, as a thumbnail may come first
            case "mpeg1video" | "mpeg2video":
                at, size = data.find(START_CODE + b"\xb3", 0, 256), 7
            case "mpeg4":
                at, size = data.find(START_CODE + b"\x20", 0, 256), 16
            case "vp8":
                at, size = 6, 4
            case "vp9" | "libdav1d":
                at, size = 0, 12
            case "png":
                at, size = 16, 10
            case _:
                at, size = -1, 0
        return data[at : at + size] if at >= 0 else self.header
