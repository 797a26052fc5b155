"""From a decoder's frames, in any pixel format, to upright 8-bit pictures."""

from __future__ import annotations

import re

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from bgs.footage.index import Format
from bgs.footage.levels import Levels, robust_levels, to_eight_bits
from bgs.numerics.picture import Picture, Space, plane_shapes

_PLANAR_YUV = re.compile(r"yuv[aj]?4[0-4]{2}p(?:([0-9]+)le)?")
_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint16)
_DEEPEST_DISPLAY_BITS = 10  # deeper grey or RGB is a sensor's raw counts, which use little of their range


def quarter_turns(frame: av.VideoFrame) -> int:
    """Anticlockwise, to make the picture upright."""
    return round(frame.rotation / 90) % 4


def format_of(frame: av.VideoFrame, turns: int) -> Format:
    """The format in which this frame is delivered."""
    layout = frame.format
    space: Space
    if layout.name.startswith(("gray", "mono", "ya")) or (layout.has_palette and _has_grey_palette(frame)):
        space = "grey"
    elif layout.is_rgb or layout.has_palette or layout.is_bayer:
        space = "rgb"
    elif layout.name.startswith("yuvj") or frame.color_range == ColorRange.JPEG:
        space = "yuvj420"
    else:
        space = "yuv420"
    raw = space in ("grey", "rgb") and layout.components[0].bits > _DEEPEST_DISPLAY_BITS
    levels = robust_levels(np.stack(_counts(frame, space))) if raw else None
    height, width = (frame.width, frame.height) if turns % 2 else (frame.height, frame.width)
    return Format(height, width, space, levels)


def is_blank(frame: av.VideoFrame) -> bool:
    """Thermal cameras start with their shutter closed, which says nothing of the scene's range."""
    return not np.ptp(_counts(frame, "grey")[0])


def planes_of(frame: av.VideoFrame) -> list[np.ndarray]:
    """Of a planar frame, at its own depth."""
    dtype = _WORD if frame.format.components[0].bits > 8 else _BYTE
    return [_view(plane, dtype) for plane in frame.planes]


def corner(frame: av.VideoFrame) -> np.ndarray:
    """The blocks that are decoded last."""
    return planes_of(frame)[0][-32:, -128:]


def corner_cells(frame: av.VideoFrame) -> np.ndarray:
    """Mean grey levels, of 8 bits."""
    cells = cv2.resize(corner(frame), (8, 2), interpolation=cv2.INTER_AREA)
    return cells.ravel().astype(int) >> (frame.format.components[0].bits - 8)


class Converter:
    """Makes pictures of a decoder's frames."""

    def __init__(self, turns: int, levels: Levels | None) -> None:
        self._turns = turns
        self._levels = levels
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame, wanted: Format) -> Picture:
        if wanted.levels:
            planes = [to_eight_bits(p, self._levels or wanted.levels) for p in _counts(frame, wanted.space)]
        elif wanted.space == "grey" and frame.format.has_palette:
            entries, palette = frame.to_ndarray()
            planes = [palette[:, 2].take(entries)]
        elif wanted.space == "grey":
            planes = [_view(self._reformatted(frame, "gray").planes[0])]
        elif wanted.space == "rgb":
            planes = list(cv2.split(self._reformatted(frame, "rgb24").to_ndarray()))
        else:
            planes = self._yuv_planes(frame)
        if self._turns:
            planes = [np.ascontiguousarray(np.rot90(plane, self._turns)) for plane in planes]
        return Picture(tuple(planes), wanted.space, frame.colorspace).resized(wanted[:2])

    def _yuv_planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        name = frame.format.name
        if name in ("yuv420p", "yuvj420p"):
            return [_view(plane) for plane in frame.planes]
        planar = _PLANAR_YUV.fullmatch(name)
        if not planar:
            return [_view(plane) for plane in self._reformatted(frame, "yuv420p").planes]
        # Not through FFmpeg's scaler, which would add dither.
        planes = planes_of(frame)[:3]
        if planar[1]:
            planes = [cv2.convertScaleAbs(plane, alpha=2.0 ** (8 - int(planar[1]))) for plane in planes]
        shapes = plane_shapes("yuv420", (frame.height, frame.width))
        return [
            plane if plane.shape == shape else cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)
            for plane, shape in zip(planes, shapes, strict=True)
        ]

    def _reformatted(self, frame: av.VideoFrame, name: str) -> av.VideoFrame:
        if frame.format.name == name:
            return frame
        return self._reformatter.reformat(frame, format=name, threads=1)


def _has_grey_palette(frame: av.VideoFrame) -> bool:
    _, palette = frame.to_ndarray()
    return not np.ptp(palette[:, 1:], axis=1).any()


def _counts(frame: av.VideoFrame, space: Space) -> list[np.ndarray]:
    if space == "rgb":
        return list(cv2.split(frame.reformat(format="rgb48le", threads=1).to_ndarray()))
    if not re.fullmatch(r"gray1[246]le", frame.format.name):
        frame = frame.reformat(format="gray16le", threads=1)
    return [_view(frame.planes[0], _WORD)]


def _view(plane: VideoPlane, dtype: np.dtype = _BYTE) -> np.ndarray:
    data = memoryview(plane).toreadonly()  # the decoder still predicts from it
    return np.ndarray((plane.height, plane.width), dtype, data, 0, (abs(plane.line_size), dtype.itemsize))
