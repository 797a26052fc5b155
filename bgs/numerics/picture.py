"""One frame as the decoder gives it, and the conversions from there to what a method wants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from bgs.numerics.jit import inline, kernel

Space = Literal["grey", "rgb", "yuv420", "yuvj420"]
Colour = Literal["grey", "rgb"]

FRACTION_BITS = 5  # conversions run in 16-bit fixed point, twice as many pixels an instruction as float32


BT601 = 6
# The weights of red and blue in luma, by the code of a colour matrix in ITU-T H.273. Others pass for BT.601.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}


@dataclass(frozen=True)
class Picture:
    """Planar uint8 pixels, read-only, perhaps views of the decoder's own buffers.

    `yuv420` is limited range and `yuvj420` full range; their chroma planes are half size, rounded up.
    """

    planes: tuple[np.ndarray, ...]
    space: Space
    matrix: int = BT601  # for showing; methods see all footage as BT.601

    @classmethod
    def from_array(cls, frame: np.ndarray) -> Picture:
        """A picture from (row, column) grey or (row, column, 3) RGB."""
        if frame.ndim == 2:
            return cls((np.ascontiguousarray(frame),), "grey")
        return cls(tuple(cv2.split(np.ascontiguousarray(frame))), "rgb")

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        height, width = self.planes[0].shape
        return height, width

    def rows(self, rows: range) -> Picture:
        """A band of whole rows, without a copy. It starts on an even row, so that chroma lines up."""
        bands = plane_rows(self.space, rows)
        return replace(
            self, planes=tuple(p[b.start : b.stop] for p, b in zip(self.planes, bands, strict=True))
        )

    def resized(self, shape: tuple[int, int]) -> Picture:
        """The picture at another size."""
        if shape == self.shape:
            return self
        shapes = zip(self.planes, plane_shapes(self.space, shape), strict=True)
        return replace(self, planes=tuple(_reduced(plane, *size) for plane, size in shapes))

    def to_array(self) -> np.ndarray:
        """(row, column, 3) RGB for showing, by the footage's own colour matrix."""
        if self.space in ("grey", "rgb") or self.matrix not in LUMA_WEIGHTS:
            return cv2.merge(list(to_tile([self], "rgb")[0]))
        (height, width), (luma, *chroma) = self.shape, self.planes
        enlarged = (cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for plane in chroma)
        yuv = cv2.merge([luma, *(plane[:height, :width] for plane in enlarged)])
        return cv2.transform(yuv, _yuv_to_rgb_matrix(self.matrix, self.space == "yuv420"))


def _yuv_to_rgb_matrix(matrix: int, limited: bool) -> np.ndarray:
    red, blue = LUMA_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    to_rgb = np.linalg.inv(to_yuv) * (255 / np.array([219, 224, 224]) if limited else 1)
    return np.c_[to_rgb, -to_rgb @ [16 * limited, 128, 128]]


def halved(plane: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Area means at half the size. `out` is contiguous."""
    height, width = plane.shape
    if height % 2 or width % 2:
        return cv2.resize(plane, (width // 2, height // 2), out, interpolation=cv2.INTER_AREA)
    out = np.empty((height // 2, width // 2), np.uint8) if out is None else out
    if plane.strides[1] == 1 and plane.strides[0] > width:
        # With its rows' padding a decoder's plane is contiguous, and need not be copied.
        plane = as_strided(plane, (height, plane.strides[0]))
    _halve(read_only(plane), out)
    return out


def enlarged(plane: np.ndarray, factor: int) -> np.ndarray:
    """Each value of a uint8 plane repeated over a square whose side is 1, 2, 4 or 8."""
    height, width = plane.shape
    out = np.empty((height * factor, width * factor), np.uint8)
    # A wider integer with the value in each byte repeats it along the row at memory speed.
    ones = np.ones(factor, np.uint8).view(f"u{factor}")[0]
    out.view(ones.dtype).reshape(height, factor, width)[:] = (plane * ones)[:, None]
    return out


def _reduced(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Halved while that fits, so that the last, bilinear step still uses every pixel."""
    while plane.shape[0] >= 2 * height and plane.shape[1] >= 2 * width:
        plane = halved(plane)
    return plane if plane.shape == (height, width) else cv2.resize(plane, (width, height))


def plane_rows(space: Space, rows: range) -> list[range]:
    """The rows of each plane that hold these rows of the picture."""
    if space in ("grey", "rgb"):
        return [rows] * (1 if space == "grey" else 3)
    chroma = range(rows.start // 2, (rows.stop + 1) // 2)
    return [rows, chroma, chroma]


def plane_shapes(space: Space, shape: tuple[int, int]) -> list[tuple[int, int]]:
    """The shape of each plane of a picture."""
    heights, widths = (plane_rows(space, range(size)) for size in shape)
    return [(len(h), len(w)) for h, w in zip(heights, widths, strict=True)]


def to_tile(pictures: Sequence[Picture], colour: Colour) -> np.ndarray:
    """Pictures of one size as a full-range uint8 tile (time, channel, row, column), by BT.601."""
    tile = np.empty((len(pictures), 3 if colour == "rgb" else 1, *pictures[0].shape), np.uint8)
    for out, picture in zip(tile, pictures, strict=True):
        planes = [read_only(plane) for plane in picture.planes]
        limited = picture.space == "yuv420"
        if picture.space == "rgb" and colour == "rgb":
            np.stack(planes, out=out)
        elif picture.space == "rgb":
            _rgb_to_grey(*planes, out[0])
        elif picture.space != "grey" and colour == "rgb":
            _yuv_to_rgb(*planes, limited, out)
        elif limited:
            _stretch_luma(planes[0], out[0])
        else:
            out[:] = planes[0]
    return tile


def read_only(plane: np.ndarray) -> np.ndarray:
    """A contiguous read-only view: Numba compiles a kernel again for each layout and writability."""
    view = np.ascontiguousarray(plane).view()
    view.flags.writeable = False
    return view


@kernel
def _halve(plane: np.ndarray, out: np.ndarray) -> None:
    """Equals OpenCV's result for even sides, in half the time."""
    for y in range(len(out)):
        above, below = plane[2 * y], plane[2 * y + 1]
        for x in range(out.shape[1]):
            left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
            out[y, x] = np.uint16(above[left] + above[right] + below[left] + below[right] + 2) >> 2


@kernel
def _rgb_to_grey(red: np.ndarray, green: np.ndarray, blue: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            weighted = 77 * np.int32(red[y, x]) + 150 * np.int32(green[y, x]) + 29 * np.int32(blue[y, x])
            out[y, x] = np.uint16(weighted + 128) >> 8


@inline
def _luma(value: int, limited: bool) -> np.int16:
    """Full-range luma in fixed point, plus a half for rounding."""
    gain, black = (np.uint16(38155), 596) if limited else (np.uint16(32768), 0)  # 255 / 219 or 1, in 32768ths
    scaled = np.uint32(np.uint16(value << (FRACTION_BITS + 1))) * gain >> 16
    return np.int16(np.int16(scaled) - black + (1 << FRACTION_BITS - 1))


@inline
def _byte(fixed: np.int16) -> np.uint8:
    return np.uint8(min(max(np.int16(np.int16(fixed) >> FRACTION_BITS), np.int16(0)), np.int16(255)))


@kernel
def _stretch_luma(luma: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = _byte(_luma(luma[y, x], True))


@kernel
def _yuv_to_rgb(luma: np.ndarray, cb: np.ndarray, cr: np.ndarray, limited: bool, out: np.ndarray) -> None:
    gain = np.float32((255 / 224 if limited else 1) * (1 << FRACTION_BITS))
    # Each chroma sample serves two pixels of a row: one 32-bit store writes its 16-bit offset twice.
    pairs = np.empty((3, cb.shape[1]), np.uint32)
    offsets = pairs.view(np.int16)
    for y in range(len(luma)):
        if y % 2 == 0:
            blue, red = cb[y // 2], cr[y // 2]
            for x in range(len(blue)):
                u = (np.float32(blue[x]) - np.float32(128)) * gain
                v = (np.float32(red[x]) - np.float32(128)) * gain
                pairs[0, x] = _twice(np.float32(1.402) * v)
                pairs[1, x] = _twice(np.float32(-0.344136) * u - np.float32(0.714136) * v)
                pairs[2, x] = _twice(np.float32(1.772) * u)
        for x in range(luma.shape[1]):
            light = _luma(luma[y, x], limited)
            out[0, y, x] = _byte(light + offsets[0, x])
            out[1, y, x] = _byte(light + offsets[1, x])
            out[2, y, x] = _byte(light + offsets[2, x])


@inline
def _twice(offset: float) -> np.uint32:
    return np.uint32((np.int32(offset) & 0xFFFF) * 0x10001)
