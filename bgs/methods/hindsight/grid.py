"""The two sizes at which frames are compared: working pixels, and cells of 4x4 of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.picture import Colour, Picture, Space, enlarged, halved, read_only

CELL = 4
NEUTRAL = 128
DIFFERENT = (
    14  # the `colour_distance` between cells that show different things, in a picture of full contrast
)
MOST_NATIVE_PIXELS = 500_000
MOST_REDUCED_PIXELS = 1_300_000


class Box(NamedTuple):
    """A rectangle of cells or pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def area(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def filled(self, outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """1 inside an outline, over the part of the box that lies in a picture of this shape."""
        inside = np.zeros(
            (min(self.height, shape[0] - self.top), min(self.width, shape[1] - self.left)), np.uint8
        )
        return cv2.fillPoly(inside, [outline], (1,), offset=(-self.left, -self.top))

    def scaled(self, factor: int) -> Box:
        """The same box on a grid that is this many times finer."""
        return Box(self.left * factor, self.top * factor, self.width * factor, self.height * factor)

    def joined(self, other: Box) -> Box:
        """The least box around both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        right = max(self.left + self.width, other.left + other.width)
        return Box(left, top, right - left, max(self.top + self.height, other.top + other.height) - top)


@dataclass(frozen=True)
class Grid:
    """How a clip's pictures become uint8 (Y Cb Cr, row, column) arrays of whole cells.

    Large pictures are halved, which puts luma on the grid that video already has for chroma.
    """

    source: tuple[int, int]
    space: Space
    colour: Colour

    @cached_property
    def scale(self) -> int:
        """Source pixels along the side of a working pixel."""
        pixels = self.source[0] * self.source[1]
        scale = 1 if pixels <= MOST_NATIVE_PIXELS else 2
        while pixels > MOST_REDUCED_PIXELS * scale**2:
            scale *= 2
        return scale

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of working pixels."""
        height, width = (-(-side // (CELL * self.scale)) * CELL for side in self.source)
        return height, width

    @property
    def black(self) -> int:
        """The level of black."""
        return 16 if self.space == "yuv420" else 0

    def blank(self) -> np.ndarray:
        """Grey working pixels."""
        return np.full((3, *self.shape), NEUTRAL, np.uint8)

    def load(self, picture: Picture, out: np.ndarray) -> np.ndarray:
        """Fill `out`, which came from `blank`."""
        if self.space == "rgb":
            planes = (_fitted(plane, self.scale, self.shape) for plane in picture.planes)
            _to_ycbcr(*(read_only(plane).ravel() for plane in planes), out.reshape(3, -1))
            if self.colour == "grey":
                out[1:] = NEUTRAL
            return out
        _fitted(picture.planes[0], self.scale, self.shape, out[0])
        if self.colour == "grey":
            return out
        for plane, target in zip(picture.planes[1:], out[1:], strict=True):
            if self.scale == 1:
                cv2.pyrUp(_fitted(plane, 1, (self.shape[0] // 2, self.shape[1] // 2)), target)
            else:
                _fitted(plane, self.scale // 2, self.shape, target)
        return out

    def picture(self, pixels: np.ndarray) -> Picture:
        """Working pixels as a picture of the source's size."""
        luma = self.full_size(pixels[0])
        if self.space == "grey":
            return Picture((luma,), "grey")
        chroma = (self.full_size(plane)[::2, ::2] for plane in pixels[1:])
        return Picture((luma, *chroma), "yuvj420" if self.space == "rgb" else self.space)

    @cached_property
    def step(self) -> int:
        """Source pixels along the side of a mask's pixel: `scale`, if whole ones fit the source."""
        return 1 if self.source[0] % self.scale or self.source[1] % self.scale else self.scale

    def mask(self, labels: np.ndarray) -> np.ndarray:
        """A mask of the source with this `step`, from the labels of the working pixels."""
        labels = labels if self.step == self.scale else enlarged(labels, self.scale)
        return np.ascontiguousarray(labels[: self.source[0] // self.step, : self.source[1] // self.step])

    def in_source(self, cells: Box) -> Box:
        """A box of cells, in the source's pixels."""
        left, top, width, height = cells.scaled(CELL * self.scale)
        return Box(left, top, min(width, self.source[1] - left), min(height, self.source[0] - top))

    def full_size(self, plane: np.ndarray) -> np.ndarray:
        """A plane of working pixels, interpolated to the source's size."""
        return cv2.resize(plane, None, fx=self.scale, fy=self.scale)[: self.source[0], : self.source[1]]


def to_cells(pixels: np.ndarray) -> np.ndarray:
    """The mean of each cell, for uint8 (..., row, column)."""
    *others, height, width = pixels.shape
    cells = np.empty((*others, height // CELL, width // CELL), np.uint8)
    _cell_means(pixels.reshape(-1, width).view(np.uint32), cells.reshape(-1, width // CELL))
    return cells


def colour_distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far apart two uint8 (channel, row, column) arrays are, in levels of luma. Chroma counts double."""
    luma, cb, cr = np.maximum(one, other) - np.minimum(one, other)
    return np.maximum(luma, np.minimum(np.maximum(cb, cr), 127) * np.uint8(2))


def texture_correlation(one: np.ndarray, other: np.ndarray, where: np.ndarray) -> float:
    """Towards 1 if two lumas show the same surface there, whatever the light on it."""
    a, b = (np.tanh(cv2.Laplacian(np.log(luma + np.float32(16)), -1)[where]) for luma in (one, other))
    return float((a * b).sum() / (np.sqrt((a * a).sum() * (b * b).sum()) + 1e-9))


def outlines(mask: np.ndarray) -> Sequence[np.ndarray]:
    """The outer contour of each shape."""
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _fitted(
    plane: np.ndarray, scale: int, shape: tuple[int, int], out: np.ndarray | None = None
) -> np.ndarray:
    """The plane padded to `scale` times `shape`, then reduced to `shape`."""
    below, right = shape[0] * scale - plane.shape[0], shape[1] * scale - plane.shape[1]
    if below or right:
        plane = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)
    while len(plane) > 2 * shape[0]:
        plane = halved(plane)
    if scale > 1:
        return halved(plane, out)
    if out is not None:
        out[:] = plane
    return plane


@kernel
def _cell_means(fours: np.ndarray, means: np.ndarray) -> None:
    """`fours` holds four pixels of a row in each number. It rounds as halving twice does."""
    lanes, halves = np.uint32(0x00FF00FF), np.uint32(0x00020002)
    for y in range(len(means)):
        for x in range(fours.shape[1]):
            total = np.uint32(0)
            for row in range(2):
                a, b = fours[CELL * y + 2 * row, x], fours[CELL * y + 2 * row + 1, x]
                squares = np.uint32((a & lanes) + (a >> 8 & lanes) + (b & lanes) + (b >> 8 & lanes) + halves)
                total = np.uint32(total + (squares >> 2 & lanes))
            means[y, x] = np.uint32((total & 0xFFFF) + (total >> 16) + 2) >> 2


@kernel
def _to_ycbcr(red: np.ndarray, green: np.ndarray, blue: np.ndarray, out: np.ndarray) -> None:
    luma, cb, cr = out[0], out[1], out[2]
    for at in range(len(red)):
        r, g, b = np.float32(red[at]), np.float32(green[at]), np.float32(blue[at])
        y = np.float32(0.299) * r + np.float32(0.587) * g + np.float32(0.114) * b
        luma[at] = np.int32(y + np.float32(0.5))
        cb[at] = np.int32(np.float32(0.564) * (b - y) + np.float32(128.49))
        cr[at] = np.int32(np.float32(0.713) * (r - y) + np.float32(128.49))
