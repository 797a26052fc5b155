"""MP4 files in which each frame keeps its own time."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import OutputContainer

from bgs.footage.index import FrameIndex
from bgs.numerics.picture import BT601, LUMA_WEIGHTS
from bgs.time import SECOND

TICK = Fraction(1, 90_000)
LONGEST_FRAME = 600 * SECOND  # MP4 cannot hold one of over 6 hours
_ENCODER = {"preset": "veryfast", "crf": "20", "bf": "0"}
_UNSPECIFIED = 2  # a colour matrix
_MOST_ASPECT_TERM = 1000


class Shot(NamedTuple):
    """One frame of a movie."""

    time: int
    picture: np.ndarray  # RGB


def create(path: Path) -> OutputContainer:
    """An empty MP4 file, which can be played while it downloads."""
    return av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})


def ticks(microseconds: np.ndarray | int) -> np.ndarray:
    """Times in units of TICK."""
    return np.rint(np.multiply(microseconds, TICK.denominator / SECOND)).astype(np.int64)


def pixel_aspect(source: FrameIndex) -> Fraction:
    """An upright pixel's width over its height, as a ratio that H.264 can hold."""
    return Fraction(source.pixel_aspect).limit_denominator(_MOST_ASPECT_TERM)


def encode(path: Path, shots: Iterable[Shot], stop: int, fps: float, source: FrameIndex) -> None:
    """H.264 at the size of the first shot. Each lasts until the next, and the last until `stop`.

    It has the pixel aspect and colour matrix of `source`. If that names none, players guess alike.
    """
    matrix = source.details.get("matrix", BT601)
    matrix = matrix if matrix in (_UNSPECIFIED, *LUMA_WEIGHTS) else BT601
    shots = iter(shots)
    first = next(shots)
    height, width = first.picture.shape[:2]
    end = int(ticks(stop - first.time))
    with create(path) as movie:
        stream = movie.add_stream("libx264", Fraction(fps).limit_denominator(1 << 16), _ENCODER)
        encoder = stream.codec_context
        encoder.height, encoder.width = height + height % 2, width + width % 2
        encoder.pix_fmt, encoder.colorspace, encoder.thread_type = "yuv420p", matrix, "FRAME"
        encoder.sample_aspect_ratio = pixel_aspect(source)
        stream.time_base = encoder.time_base = TICK

        def mux(packets: list[av.Packet]) -> None:
            for packet in packets:
                packet.duration = max(1, min(end - (packet.pts or 0), int(ticks(LONGEST_FRAME))))
                movie.mux(packet)

        pts = -1
        for shot in chain([first], shots):
            frame = _frame(shot.picture, (height, width), matrix)
            frame.pts = pts = max(pts + 1, int(ticks(shot.time - first.time)))
            frame.time_base = TICK
            mux(stream.encode(frame))
        mux(stream.encode())


def _frame(picture: np.ndarray, shape: tuple[int, int], matrix: int) -> av.VideoFrame:
    if picture.shape[:2] != shape:
        picture = cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)
    even: np.ndarray = cv2.copyMakeBorder(picture, 0, shape[0] % 2, 0, shape[1] % 2, cv2.BORDER_REPLICATE)
    if matrix in LUMA_WEIGHTS:
        frame = av.VideoFrame.from_ndarray(even, "rgb24")
        return frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG", threads=1)
    planes: np.ndarray = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")
