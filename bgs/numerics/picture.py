"""One frame as the decoder gives it, and the conversions from there to what a method wants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from bgs.numerics.jit import kernel

Space = Literal["grey", "rgb", "yuv420", "yuvj420"]
Colour = Literal["grey", "rgb"]


@dataclass(frozen=True)
class Picture:
    """Planar uint8 pixels, read-only, perhaps views of the decoder's own buffers.

    `yuv420` is limited range and `yuvj420` full range; their chroma planes are half size, rounded up.
    """

    planes: tuple[np.ndarray, ...]
    space: Space

    @classmethod
    def from_array(cls, frame: np.ndarray) -> Picture:
        """From (row, column) grey or (row, column, 3) RGB."""
        if frame.ndim == 2:
            return cls((np.ascontiguousarray(frame),), "grey")
        return cls(tuple(cv2.split(np.ascontiguousarray(frame))), "rgb")

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.planes[0].shape
        return height, width

    def rows(self, rows: range) -> Picture:
        """A band of whole rows, without a copy. It starts on an even row, so that chroma lines up."""
        bands = plane_rows(self.space, rows)
        return Picture(
            tuple(p[b.start : b.stop] for p, b in zip(self.planes, bands, strict=True)), self.space
        )

    def resized(self, shape: tuple[int, int]) -> Picture:
        if shape == self.shape:
            return self
        shapes = zip(self.planes, plane_shapes(self.space, shape), strict=True)
        planes = (cv2.resize(plane, (w, h), interpolation=cv2.INTER_AREA) for plane, (h, w) in shapes)
        return Picture(tuple(planes), self.space)

    def to_array(self) -> np.ndarray:
        """(row, column, 3) RGB, for showing."""
        return np.ascontiguousarray(np.moveaxis(to_tile([self], "rgb")[0], 0, -1))


def plane_rows(space: Space, rows: range) -> list[range]:
    """The rows of each plane that hold these rows of the picture."""
    if space in ("grey", "rgb"):
        return [rows] * (1 if space == "grey" else 3)
    chroma = range(rows.start // 2, (rows.stop + 1) // 2)
    return [rows, chroma, chroma]


def plane_shapes(space: Space, shape: tuple[int, int]) -> list[tuple[int, int]]:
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
def _rgb_to_grey(red: np.ndarray, green: np.ndarray, blue: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            weighted = 77 * np.int32(red[y, x]) + 150 * np.int32(green[y, x]) + 29 * np.int32(blue[y, x])
            out[y, x] = np.int32(weighted + 128) >> 8


@kernel
def _stretch_luma(luma: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            value = (np.float32(luma[y, x]) - np.float32(16)) * np.float32(255 / 219) + np.float32(0.5)
            out[y, x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))


@kernel
def _yuv_to_rgb(luma: np.ndarray, cb: np.ndarray, cr: np.ndarray, limited: bool, out: np.ndarray) -> None:
    height, width = luma.shape
    black = np.float32(16 if limited else 0)
    gain = np.float32(255 / 219 if limited else 1)
    chroma_gain = np.float32(255 / 224 if limited else 1)
    offsets = np.empty((3, 2 * cb.shape[1]), np.float32)
    for y in range(height):
        if y % 2 == 0:
            for x in range(cb.shape[1]):
                u = (np.float32(cb[y // 2, x]) - np.float32(128)) * chroma_gain
                v = (np.float32(cr[y // 2, x]) - np.float32(128)) * chroma_gain
                offsets[0, 2 * x] = offsets[0, 2 * x + 1] = np.float32(1.402) * v
                offsets[1, 2 * x] = offsets[1, 2 * x + 1] = (
                    np.float32(-0.344136) * u - np.float32(0.714136) * v
                )
                offsets[2, 2 * x] = offsets[2, 2 * x + 1] = np.float32(1.772) * u
        for channel in range(3):
            source, offset, target = luma[y], offsets[channel], out[channel, y]
            for x in range(width):
                value = (np.float32(source[x]) - black) * gain + offset[x] + np.float32(0.5)
                target[x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
