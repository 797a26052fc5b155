"""The headers of H.264 and HEVC, as far as they say what a picture depends on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from bgs.footage.video.syntax import (
    BROKEN,
    CLOSED,
    DISPOSABLE,
    EMPTY,
    IRREGULAR,
    KEY,
    REFRESH,
    REORDERED,
    START_CODE,
    Syntax,
)

_ZEROS = bytes(256)
_LONGEST_HEADERS = 1024
_FORBIDDEN = 0x80  # a bit of a unit's first byte; decoders pass over a unit that has it
_LONG_START_CODE = b"\0" + START_CODE


class Bits:
    """Reads fields from the start of an H.264 or HEVC unit. Raises ValueError past its end."""

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        """An unsigned field of `count` bits."""
        self._left -= count
        field = self._value >> self._left
        self._value ^= field << self._left
        return field

    def golomb(self) -> int:
        """An unsigned Exp-Golomb code."""
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1

    def signed(self) -> int:
        """A signed Exp-Golomb code."""
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


class NalSyntax(Syntax):
    """H.264 and HEVC, whose packets are series of units. Containers' keyframe flags are only hints."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        super().__init__(codec, intra_only=False)
        self._length_size = 0
        self.configure(extradata)

    def configure(self, extradata: bytes) -> None:
        """Take the parameter sets that the container keeps apart, and that a new decoder is given."""
        self._stored: set[bytes] = set()
        self._changed = False  # packets have brought others
        with suppress(ValueError, IndexError):
            for unit in self._stored_units(extradata) if extradata[:1] == b"\1" else self._units(extradata):
                self._stored.add(unit.rstrip(b"\0"))
                self._note(unit)

    def traits(self, data: bytes, flagged_key: bool) -> int:
        """Only slices and parameter sets are judged: recorders put what they like in other units."""
        needs_earlier = KEY | REFRESH if self._changed else 0  # parameter sets, so decoding cannot start here
        unexplained, foreign = len(data), False
        try:
            if _has_wiped_stretch(data) and any(map(_has_wiped_stretch, self._slices(data))):
                return BROKEN
            for unit in self._units(data):
                if unit[0] & _FORBIDDEN:
                    foreign = True
                elif self._is_slice(unit[0]):
                    return self._slice(unit, flagged_key) & ~needs_earlier
                elif self._note(unit):
                    self._changed |= unit.rstrip(b"\0") not in self._stored
                    needs_earlier = DISPOSABLE
                elif self._is_message(unit[0]):
                    unexplained -= len(unit)
        except (ValueError, IndexError):
            return BROKEN
        return BROKEN if foreign or unexplained >= _LONGEST_HEADERS else EMPTY

    def split_last_slice(self, data: bytes) -> tuple[bytes, bytes]:
        """The packet up to its last slice, and that unit without the 00 00 03 or FF that may pad it."""
        head, last = b"", b""
        units: list[bytes] = []
        with suppress(ValueError, IndexError):
            for unit in self._units(data, whole=True):
                if self._is_slice(unit[0]):
                    head, last = b"".join(units), unit
                units.append(self.framed(unit))
        last = last[: len(last.rstrip(b"\xff")) + 4]
        return head, last[: len(last.rstrip(b"\0\3")) + 1].rstrip(b"\0")

    def framed(self, unit: bytes) -> bytes:
        """A unit with its length or a start code before it, as the container's header prescribes."""
        return (len(unit).to_bytes(self._length_size) if self._length_size else START_CODE) + unit

    def is_misframed(self, data: bytes) -> bool:
        """Whether a packet has start codes where the header promises lengths, as in some recorders' MP4."""
        # Read as a length, a start code makes the next four bytes of the unit a length too.
        return (
            self._length_size == 4 and data[:4] == _LONG_START_CODE and int.from_bytes(data[5:9]) > len(data)
        )

    def _slices(self, data: bytes) -> list[bytes]:
        return [unit for unit in self._units(data, whole=True) if self._is_slice(unit[0])]

    def _units(self, data: bytes, *, whole: bool = False) -> Iterator[bytes]:
        """Unless `whole`, they end with the head of the first slice, and the rest is never searched."""
        step = 0 if self.is_misframed(data) else self._length_size
        at = 0 if step else data.index(START_CODE)
        while at < len(data):
            first = at + (step or len(START_CODE))
            if step:
                at = first + int.from_bytes(data[at:first])
                if at > len(data):
                    raise ValueError("a unit runs past its packet")
            elif data.startswith((START_CODE, _LONG_START_CODE), first):  # a doubled start code
                at = data.index(START_CODE, first)
                continue
            if not whole and self._is_slice(data[first]):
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

    def _is_message(self, first_byte: int) -> bool:
        """Whether it starts supplemental information (SEI) or filler."""
        raise NotImplementedError

    def _note(self, unit: bytes) -> bool:
        """Take note of a unit that is not a slice, and say whether it is a parameter set."""
        raise NotImplementedError

    def _slice(self, unit: bytes, flagged_key: bool) -> int:
        raise NotImplementedError


class H264(NalSyntax):
    """Follows `frame_num`, since the decoder papers over lost reference frames without a word."""

    _PROFILES_WITH_CHROMA_FORMAT = frozenset({44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244})

    def __init__(self, extradata: bytes) -> None:
        self._number_bits = 0
        self._gaps_allowed = self._fields_allowed = self._one_reference = False
        self._recovers_at_once: bool | None = None  # what this packet's recovery point says, if it has one
        self._last_reference: int | None = None
        super().__init__("h264", extradata)

    @property
    def has_eight_bits(self) -> bool:
        """For certain: the profile is Baseline, Main or High."""
        return self.header[1:2] in (b"\x42", b"\x4d", b"\x64")

    def _stored_units(self, record: bytes) -> list[bytes]:
        self._length_size = (record[4] & 3) + 1
        sequence_sets, at = self._counted_units(record, 6, record[5] & 31)
        return sequence_sets + self._counted_units(record, at + 1, record[at])[0]

    def _is_slice(self, first_byte: int) -> bool:
        return 1 <= first_byte & (_FORBIDDEN | 31) <= 5

    def _is_message(self, first_byte: int) -> bool:
        return first_byte & 31 in (6, 12)

    def _note(self, unit: bytes) -> bool:
        if unit[0] & 31 == 7 and unit != self.header:
            self._read_sequence_set(Bits(unit[1:]))
            self.header = unit
        elif unit[0] & 31 == 6:
            self._read_messages(unit.replace(b"\0\0\3", b"\0\0"))
        return unit[0] & 31 in (7, 8)

    def _read_messages(self, unit: bytes) -> None:
        at = 1
        while at + 2 < len(unit) and 255 not in unit[at : at + 2]:  # a recovery point precedes long ones
            if unit[at] == 6:
                self._recovers_at_once = unit[at + 2] >= 0x80
            at += 2 + unit[at + 1]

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
        self._one_reference = bits.golomb() <= 1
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
        at_once, self._recovers_at_once = self._recovers_at_once, None
        intra = kind in (2, 4)
        if intra and (at_once or (at_once is None and flagged_key and self._one_reference)):
            traits |= KEY
        elif not traits & KEY and (at_once is not None or (intra and flagged_key)):
            traits |= REFRESH
        reference = unit[0] & 0x60
        self._last_reference = number if reference else number - 1
        return traits | (REORDERED if kind == 1 else 0) | (0 if reference else DISPOSABLE)


class Hevc(NalSyntax):
    """HEVC's units."""

    _PICTURE_MESSAGES = (b"\x13", b"\x2f", b"\x84")  # film grain, orientation, the picture's checksum

    def __init__(self, extradata: bytes) -> None:
        self._layers = 0
        super().__init__("hevc", extradata)

    def without_messages(self, data: bytes) -> bytes:
        """A packet without the messages that do not bear on its picture, and framed as it should be."""
        with suppress(ValueError, IndexError):
            units = list(self._units(data, whole=True))
            kept = [u for u in units if not self._is_message(u[0]) or u[2:3] in self._PICTURE_MESSAGES]
            if 0 < len(kept) < len(units) or self.is_misframed(data):
                return b"".join(map(self.framed, kept))
        return data

    def parameter_sets(self, data: bytes) -> bytes:
        """A packet's parameter sets, as they stand in it."""
        with suppress(ValueError, IndexError):
            return b"".join(self.framed(unit) for unit in self._units(data) if 32 <= unit[0] >> 1 <= 34)
        return b""

    def without_stored_messages(self, extradata: bytes) -> bytes:
        """The container's header with the parameter sets alone."""
        if extradata[:1] != b"\1":
            return self.without_messages(extradata)
        with suppress(IndexError):
            units = [unit for unit in self._stored_units(extradata) if not self._is_message(unit[0])]
            arrays = (bytes([unit[0] >> 1, 0, 1]) + len(unit).to_bytes(2) + unit for unit in units[:255])
            return extradata[:22] + bytes([len(units[:255])]) + b"".join(arrays)
        return extradata

    def _stored_units(self, record: bytes) -> list[bytes]:
        self._length_size = (record[21] & 3) + 1
        units, at = [], 23
        for _ in range(record[22]):
            more, at = self._counted_units(record, at + 3, int.from_bytes(record[at + 1 : at + 3]))
            units += more
        return units

    def _is_slice(self, first_byte: int) -> bool:
        return first_byte >> 1 < 32

    def _is_message(self, first_byte: int) -> bool:
        return 38 <= first_byte >> 1 <= 40

    def _note(self, unit: bytes) -> bool:
        if unit[0] >> 1 == 33:
            self._layers = (unit[2] >> 1 & 7) + 1
            self.header = unit
        return 32 <= unit[0] >> 1 <= 34

    def _slice(self, unit: bytes, flagged_key: bool) -> int:
        kind, layer = unit[0] >> 1, unit[1] & 7
        if kind >= 16:
            return KEY | CLOSED if 17 <= kind <= 20 else KEY
        return DISPOSABLE if kind % 2 == 0 and layer == self._layers else 0


def _has_wiped_stretch(data: bytes) -> bool:
    """Zeros in the middle of a unit, as a bad sector leaves them. Decoders make a picture of them."""
    at = data.find(_ZEROS)
    return at >= 0 and data[at:].lstrip(b"\0")[:1] not in (b"", b"\1")
