"""MP4 files in which each frame keeps its own time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType

from bgs.footage.index import FrameIndex
from bgs.numerics.picture import BT601, LUMA_WEIGHTS
from bgs.time import HOUR, SECOND

TICK = Fraction(1, 90_000)
CARD_LENGTH = 2 * SECOND  # of one that stands in for a gap
_LONGEST_FRAME = 6 * HOUR  # MP4 can hold no more
_ENCODER = {"preset": "veryfast", "crf": "20", "bf": "0", "forced-idr": "1"}
_UNSPECIFIED = 2  # a colour matrix
_MOST_ASPECT_TERM = 1000


class Shot(NamedTuple):
    """One frame of a movie."""

    picture: np.ndarray  # RGB
    length: int  # microseconds
    key: bool = False  # the movie can be cut here
    chapter: str | None = None  # the title of one that starts here


def create(path: Path) -> OutputContainer:
    """An empty MP4 file, which can be played while it downloads."""
    return av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})


def ticks(microseconds: np.ndarray | int) -> np.ndarray:
    """Times in units of TICK."""
    return np.rint(np.multiply(microseconds, TICK.denominator / SECOND)).astype(np.int64)


def pixel_aspect(source: FrameIndex) -> Fraction:
    """An upright pixel's width over its height, as a ratio that H.264 can hold."""
    return Fraction(source.pixel_aspect).limit_denominator(_MOST_ASPECT_TERM)


def encode(
    path: Path, shots: Iterable[Shot], fps: float, source: FrameIndex | None = None, comment: str = ""
) -> list[int]:
    """Write H.264 at the size of the first shot, and give the tick at which each shot starts.

    It has the pixel aspect and colour matrix of `source`. If that names none, players guess alike.
    """
    matrix = source.details.get("matrix", BT601) if source else BT601
    matrix = matrix if matrix in (_UNSPECIFIED, *LUMA_WEIGHTS) else BT601
    shots = iter(shots)
    first = next(shots)
    height, width = first.picture.shape[:2]
    starts, elapsed = [0], 0
    titles: dict[int, str] = {}
    with create(path) as movie:
        movie.metadata["comment"] = comment
        stream = movie.add_stream("libx264", Fraction(fps).limit_denominator(1 << 16), _ENCODER)
        encoder = stream.codec_context
        encoder.height, encoder.width = height + height % 2, width + width % 2
        encoder.pix_fmt, encoder.colorspace, encoder.thread_type = "yuv420p", matrix, "FRAME"
        encoder.sample_aspect_ratio = pixel_aspect(source) if source else Fraction(1)
        stream.time_base = encoder.time_base = TICK

        def mux(packets: list[av.Packet]) -> None:
            for packet in packets:
                pts = packet.pts or 0
                packet.duration = starts[bisect_right(starts, pts)] - pts
                movie.mux(packet)

        for shot in chain([first], shots):
            frame = _frame(shot.picture, (height, width), matrix)
            frame.pts, frame.time_base = starts[-1], TICK
            if shot.key:
                frame.pict_type = PictureType.I
            if shot.chapter:
                titles[starts[-1]] = shot.chapter
            elapsed += min(shot.length, _LONGEST_FRAME)
            starts.append(max(starts[-1] + 1, int(ticks(elapsed))))
            mux(stream.encode(frame))
        mux(stream.encode())
        movie.set_chapters(
            [
                {"id": n, "start": a, "end": b, "time_base": TICK, "metadata": {"title": titles[a]}}
                for n, (a, b) in enumerate(pairwise([*titles, starts[-1]]))
            ]
        )
    return starts[:-1]


def cut(source: Path, path: Path, first: int, count: int, length: int) -> None:
    """Copy `count` frames that `encode` wrote, from the keyframe at the tick `first`, to last `length`."""
    with av.open(f"file:{source}") as whole, create(path) as part:
        video = whole.streams.video[0]
        stream = part.add_stream_from_template(video, opaque=True)
        whole.seek(first, stream=video)
        for number, packet in enumerate(islice(whole.demux(video), count), 1):
            packet.stream = stream
            packet.pts = packet.dts = pts = (packet.pts or 0) - first
            if number == count:
                packet.duration = max(1, min(int(ticks(length)) - pts, int(ticks(_LONGEST_FRAME))))
            part.mux(packet)


def _frame(picture: np.ndarray, shape: tuple[int, int], matrix: int) -> av.VideoFrame:
    if picture.shape[:2] != shape:
        picture = cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)
    even: np.ndarray = cv2.copyMakeBorder(picture, 0, shape[0] % 2, 0, shape[1] % 2, cv2.BORDER_REPLICATE)
    if matrix in LUMA_WEIGHTS:
        frame = av.VideoFrame.from_ndarray(even, "rgb24")
        return frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG", threads=1)
    planes: np.ndarray = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")
