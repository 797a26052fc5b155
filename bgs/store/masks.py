"""Masks as chunks of Zarr's Blosc codec: Zstandard over bit planes, and a CRC-32C.

That is half the size of Zstandard alone. Six of a mask's eight planes are nearly always empty, and the
others can be made from a mask that was never enlarged. So most chunks are put together here, as Blosc's
format lays them out, in a quarter of the time that the library takes.
"""

from __future__ import annotations

import struct
from functools import lru_cache

import cv2
import google_crc32c
import numpy as np
from numcodecs import Blosc, Zstd

from bgs.numerics.jit import kernel
from bgs.numerics.labels import BACKGROUND, SHADOW
from bgs.numerics.picture import enlarged

CODECS = [
    {"name": "bytes"},
    {
        "name": "blosc",
        "configuration": {
            "cname": "zstd",
            "clevel": 1,
            "shuffle": "bitshuffle",
            "typesize": 1,
            "blocksize": 0,
        },
    },
    {"name": "crc32c"},
]
# Two versions and the flags; the sizes of an item, the mask, a block and the chunk; the one block's extent.
_HEADER = struct.Struct("<4B5I")
_FLAGS = 4 << 5 | 1 << 4 | 1 << 2  # Zstandard, blocks that are not split, bit planes
_LEAST_PIXELS = 4096  # a smaller block might not shrink, and Blosc would then take it for uncompressed
_ZSTD = Zstd(level=1)


def encode(mask: np.ndarray, step: int = 1) -> bytes:
    """A frame's chunk, from labels that each stand for `step` x `step` of its pixels."""
    height, width = len(mask) * step, mask.shape[1] * step
    if not cv2.hasNonZero(mask):
        return encode_uniform((height, width), BACKGROUND)
    if width % 8 or height * width < _LEAST_PIXELS:
        return _by_library(enlarged(mask, step))
    planes = np.empty((3, len(mask), step, width // 8), np.uint8)
    words = np.ascontiguousarray(mask).view(f"<u{8 // step}")
    bits = _pack(words, *_gathering(step), planes)
    used = 1 if bits < SHADOW else 2
    # Zstandard's frames may follow one another. Only NOT_ANALYSED has the higher bits, and it has them all.
    rest = _ZSTD.encode(planes[2]) * 6 if bits > 3 else _zeros((8 - used) * planes[0].size)
    return _chunk(height * width, _ZSTD.encode(planes[:used]) + rest)


@lru_cache(maxsize=16)
def encode_uniform(shape: tuple[int, int], value: int) -> bytes:
    """The chunk of a mask that has one label throughout."""
    return _by_library(np.full(shape, value, np.uint8))


def decode(data: bytes, out: np.ndarray) -> None:
    """Fill a flat array from a chunk. It raises ValueError if that is damaged."""
    if with_checksum(data[:-4]) != data or _HEADER.unpack_from(data.ljust(_HEADER.size))[4] != out.size:
        raise ValueError("bad chunk")
    Blosc().decode(data[:-4], out)


def with_checksum(data: bytes) -> bytes:
    """As Zarr's codec `crc32c` stores them."""
    return data + google_crc32c.value(data).to_bytes(4, "little")


def _chunk(pixels: int, block: bytes) -> bytes:
    size = _HEADER.size + len(block)
    return with_checksum(
        _HEADER.pack(2, 1, _FLAGS, 1, pixels, pixels, size, _HEADER.size - 4, len(block)) + block
    )


def _by_library(mask: np.ndarray) -> bytes:
    return with_checksum(Blosc("zstd", 1, Blosc.BITSHUFFLE, blocksize=mask.size // 8 * 8).encode(mask))


@lru_cache(maxsize=16)
def _zeros(count: int) -> bytes:
    return _ZSTD.encode(bytes(count))


@lru_cache
def _gathering(step: int) -> tuple[np.integer, np.integer]:
    """Bit 0 of each label in a word, and the factor that brings each, `step` times, into its highest byte."""
    labels, word = 8 // step, np.dtype(f"<u{8 // step}").type
    factor = sum(((1 << step) - 1) << step * n + 8 * (labels - 1 - n) for n in range(labels))
    return word(sum(1 << 8 * n for n in range(labels))), word(factor)


@kernel
def _pack(words: np.ndarray, ones: int, factor: int, planes: np.ndarray) -> int:
    """Fills in bits 0 to 2 as (bit, row, its copy, byte), and gives the bits that any label has."""
    word, seen = words.dtype.type, words.dtype.type(0)
    highest = word(8 * words.itemsize - 8)
    for y in range(len(words)):
        for x in range(words.shape[1]):
            seen = word(seen | words[y, x])
    bits = np.int64(0)
    for label in range(words.itemsize):
        bits |= np.int64(seen >> word(8 * label)) & 255
    for bit in range(3):
        for y in range(len(words) if bits >> bit else 0):
            for copy in range(planes.shape[2]):
                for x in range(words.shape[1]):
                    planes[bit, y, copy, x] = word(word(words[y, x] >> word(bit) & ones) * factor) >> highest
    return int(bits)
