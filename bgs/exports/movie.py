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

from bgs.time import SECOND

TICK = Fraction(1, 90_000)
LONGEST_FRAME = 600 * SECOND  # MP4 cannot hold one of over 6 hours
_ENCODER = {"preset": "veryfast", "crf": "20", "bf": "0"}
_BT601 = 6  # players assume another matrix for large pictures that name none


class Shot(NamedTuple):
    time: int
    picture: np.ndarray  # RGB


def create(path: Path) -> OutputContainer:
    return av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})


def ticks(microseconds: np.ndarray | int) -> np.ndarray:
    return np.rint(np.multiply(microseconds, TICK.denominator / SECOND)).astype(np.int64)


def encode(path: Path, shots: Iterable[Shot], stop: int, fps: float) -> None:
    """H.264 at the size of the first shot. Each lasts until the next, and the last until `stop`."""
    shots = iter(shots)
    first = next(shots)
    height, width = first.picture.shape[:2]
    end = int(ticks(stop - first.time))
    with create(path) as movie:
        stream = movie.add_stream("libx264", Fraction(fps).limit_denominator(1 << 16), _ENCODER)
        encoder = stream.codec_context
        encoder.height, encoder.width = height + height % 2, width + width % 2
        encoder.pix_fmt, encoder.colorspace, encoder.thread_type = "yuv420p", _BT601, "FRAME"
        stream.time_base = encoder.time_base = TICK

        def mux(packets: list[av.Packet]) -> None:
            for packet in packets:
                packet.duration = max(1, min(end - (packet.pts or 0), int(ticks(LONGEST_FRAME))))
                movie.mux(packet)

        pts = -1
        for shot in chain([first], shots):
            frame = _frame(shot.picture, (height, width))
            frame.pts = pts = max(pts + 1, int(ticks(shot.time - first.time)))
            frame.time_base = TICK
            mux(stream.encode(frame))
        mux(stream.encode())


def _frame(picture: np.ndarray, shape: tuple[int, int]) -> av.VideoFrame:
    if picture.shape[:2] != shape:
        picture = cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)
    even = cv2.copyMakeBorder(picture, 0, shape[0] % 2, 0, shape[1] % 2, cv2.BORDER_REPLICATE)
    planes: np.ndarray = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")
