"""What the first bytes of a packet say about its picture, read without decoding it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntFlag

START_CODE = b"\0\0\1"


class Trait(IntFlag):
    KEY = 1  # decoding can start here
    CLOSED = 2  # and no later packet looks back past this one
    REFRESH = 4  # a sweep of intra blocks starts here, in place of a keyframe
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
_LONGEST_SKIPPED_FRAME = 8  # bytes of an MPEG-4 "not coded" picture


class Syntax:
    """Any codec. Packets are shown to `traits` in order; after a keyframe, `header` is up to date."""

    def __init__(self, codec: str, intra_only: bool) -> None:
        self.codec = codec
        self.intra_only = intra_only
        self.header = b""  # differs whenever the picture's size or format may

    def traits(self, data: bytes, flagged_key: bool) -> int:
        if flagged_key or self.intra_only:
            self.header = self._header(data)
            return KEY
        skipped = self.codec == "mpeg4" and len(data) <= _LONGEST_SKIPPED_FRAME
        return IRREGULAR if skipped or self.codec not in _ONE_FRAME_A_PACKET else 0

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


class Bits:
    """Reads fields from the start of an H.264 or HEVC unit. Raises ValueError past its end."""

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        field = self._value >> self._left
        self._value ^= field << self._left
        return field

    def golomb(self) -> int:
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1

    def signed(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


class NalSyntax(Syntax):
    """H.264 and HEVC, whose packets are series of units. Containers' keyframe flags are only hints."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        super().__init__(codec, intra_only=False)
        self._length_size = 0
        self._changed = False  # parameter sets have differed from those that a new decoder is given
        self._parameters = b""
        self.configure(extradata)

    def configure(self, extradata: bytes) -> None:
        """Take the parameter sets that the container keeps apart from the packets."""
        try:
            units = self._stored_units(extradata) if extradata[:1] == b"\1" else self._units(extradata)
            for unit in units:
                self._parameter_set(unit)
        except (ValueError, IndexError):
            pass  # packets may bring their own

    def traits(self, data: bytes, flagged_key: bool) -> int:
        parameters = b""
        try:
            for unit in self._units(data):
                if unit[0] & 0x80:
                    return BROKEN
                if self._is_slice(unit[0]):
                    return self._with_parameters(self._slice(unit, flagged_key), parameters)
                if self._parameter_set(unit):
                    parameters += unit.rstrip(b"\0")
        except (ValueError, IndexError):
            return BROKEN
        return self._with_parameters(EMPTY, parameters) if len(data) < 1024 else BROKEN

    def _with_parameters(self, traits: int, parameters: bytes) -> int:
        if not parameters:
            return traits & ~KEY if self._changed else traits
        self._parameters = self._parameters or parameters
        self._changed |= parameters != self._parameters
        return traits & ~DISPOSABLE

    def _units(self, data: bytes) -> Iterator[bytes]:
        """Whole units, but of a slice only the head: the rest of the packet is never searched."""
        step = self._length_size
        at = 0 if step else data.index(START_CODE)
        while at < len(data):
            first = at + (step or len(START_CODE))
            if step:
                at = first + int.from_bytes(data[at:first])
                if at > len(data):
                    raise ValueError("a unit runs past its packet")
            if self._is_slice(data[first]):
                yield data[first : first + 16]
                return
            if not step:
                at = data.find(START_CODE, first) % (len(data) + 1)
            yield data[first:at]

    @staticmethod
    def _counted_units(record: bytes, at: int, count: int) -> tuple[list[bytes], int]:
        units = []
        for _ in range(count):
            first = at + 2
            at = first + int.from_bytes(record[at:first])
            units.append(record[first:at])
        return units, at

    def _stored_units(self, record: bytes) -> list[bytes]:
        raise NotImplementedError

    def _is_slice(self, first_byte: int) -> bool:
        raise NotImplementedError

    def _parameter_set(self, unit: bytes) -> bool:
        """Take note of the unit if it is a parameter set, and say whether it is."""
        raise NotImplementedError

    def _slice(self, unit: bytes, flagged_key: bool) -> int:
        raise NotImplementedError


class H264(NalSyntax):
    """Follows `frame_num`, since the decoder papers over lost reference frames without a word."""

    _PROFILES_WITH_CHROMA_FORMAT = frozenset({44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244})

    def __init__(self, extradata: bytes) -> None:
        self._number_bits = 0
        self._gaps_allowed = self._fields_allowed = False
        self._last_reference: int | None = None
        super().__init__("h264", extradata)

    def _stored_units(self, record: bytes) -> list[bytes]:
        self._length_size = (record[4] & 3) + 1
        return self._counted_units(record, 6, record[5] & 31)[0]

    def _is_slice(self, first_byte: int) -> bool:
        return 1 <= first_byte & 31 <= 5

    def _parameter_set(self, unit: bytes) -> bool:
        if unit[0] & 31 == 7 and unit != self.header:
            self._read_sequence_set(Bits(unit[1:]))
            self.header = unit
        return unit[0] & 31 in (7, 8)

    def _read_sequence_set(self, bits: Bits) -> None:
        profile = bits.take(24) >> 16
        bits.golomb()  # id
        if profile in self._PROFILES_WITH_CHROMA_FORMAT:
            full_chroma = bits.golomb() == 3
            bits.take(full_chroma), bits.golomb(), bits.golomb(), bits.take(1)  # planes, depths, bypass
            for matrix in range((12 if full_chroma else 8) * bits.take(1)):
                scale = 8
                for _ in range((16 if matrix < 6 else 64) * bits.take(1)):
                    scale = scale and (scale + bits.signed()) % 256
        number_bits = bits.golomb() + 4
        order_type = bits.golomb()
        if order_type == 0:
            bits.golomb()
        elif order_type == 1:
            bits.take(1), bits.golomb(), bits.golomb()
            for _ in range(bits.golomb()):
                bits.golomb()
        bits.golomb()  # reference frames
        self._gaps_allowed = bool(bits.take(1))
        bits.golomb(), bits.golomb()  # size
        self._fields_allowed = not bits.take(1)
        self._number_bits = number_bits

    def _slice(self, unit: bytes, flagged_key: bool) -> int:
        if not self._number_bits:
            return 0
        bits = Bits(unit[1:])
        _, kind, _ = bits.golomb(), bits.golomb() % 5, bits.golomb()
        number = bits.take(self._number_bits)
        traits = IRREGULAR if self._fields_allowed and bits.take(1) else 0
        last = self._last_reference
        if unit[0] & 31 == 5:
            traits |= KEY | CLOSED
        elif last is not None and not self._gaps_allowed and (number - last) % (1 << self._number_bits) > 1:
            traits |= BROKEN
        if flagged_key and kind != 1:
            traits |= KEY if kind in (2, 4) else REFRESH
        reference = unit[0] & 0x60
        self._last_reference = number if reference else number - 1
        return traits | (REORDERED if kind == 1 else 0) | (0 if reference else DISPOSABLE)


class Hevc(NalSyntax):
    def __init__(self, extradata: bytes) -> None:
        self._layers = 0
        super().__init__("hevc", extradata)

    def _stored_units(self, record: bytes) -> list[bytes]:
        self._length_size = (record[21] & 3) + 1
        units, at = [], 23
        for _ in range(record[22]):
            more, at = self._counted_units(record, at + 3, int.from_bytes(record[at + 1 : at + 3]))
            units += more
        return units

    def _is_slice(self, first_byte: int) -> bool:
        return first_byte >> 1 < 32

    def _parameter_set(self, unit: bytes) -> bool:
        if unit[0] >> 1 == 33:
            self._layers = (unit[2] >> 1 & 7) + 1
            self.header = unit
        return 32 <= unit[0] >> 1 <= 34

    def _slice(self, unit: bytes, flagged_key: bool) -> int:
        kind, layer = unit[0] >> 1, unit[1] & 7
        if kind >= 16:
            return KEY | CLOSED if 17 <= kind <= 20 else KEY
        return DISPOSABLE if kind % 2 == 0 and layer == self._layers else 0


def syntax_of(codec: str, extradata: bytes, intra_only: bool) -> Syntax:
    if codec == "h264":
        return H264(extradata)
    return Hevc(extradata) if codec == "hevc" else Syntax(codec, intra_only)
