"""What each stage of the default method adds, how it fares on altered footage, and its speed beside MOG2.

    python -m benchmarks.hindsight                    all three tables
    python -m benchmarks.hindsight stages --every 5   F with each stage off, scoring every fifth frame
    python -m benchmarks.hindsight copies             F on flipped, rescaled, darkened and compressed copies
    python -m benchmarks.hindsight speed              frames a CPU second, with fitting, without decoding

Video reaches hindsight as the decoder's planes, and MOG2 as RGB whose conversion is not timed.
"""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import av
import cv2
import numpy as np

from benchmarks.common import SIZES, arguments, cpu_seconds, mog2_fps, print_table, real_frames, use_one_core
from bgs.analysis.metrics import Confusion
from bgs.methods.base import Clip, Save
from bgs.methods.hindsight import Hindsight
from bgs.methods.in_process import ArrayClip
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.picture import Picture, Space
from notebooks.common import load_sequence

STAGES = ["ghosts", "exposure", "lamps", "shake", "shadows", "clocks"]
PEER_FRAMES = 40


@dataclass(frozen=True)
class PlanarClip:
    """Decoded video, with a keyframe every two seconds."""

    pictures: Sequence[Picture]
    fps: int
    space: Space = "yuv420"
    reduction = 1.0

    @property
    def seconds(self) -> np.ndarray:
        return np.arange(len(self.pictures)) / self.fps

    @property
    def keyframes(self) -> np.ndarray:
        return np.arange(len(self.pictures)) % (2 * self.fps) == 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.pictures[0].shape

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture]:
        return (self.pictures[frame] for frame in frames)


def planar(rgb: np.ndarray) -> Picture:
    height, width = rgb.shape[:2]
    packed = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    return Picture((packed[:height], *packed[height:].reshape(2, height // 2, width // 2)), "yuv420")


def each(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], Clip]:
    return lambda frames: ArrayClip(np.stack([change(frame) for frame in frames]))


def compressed(frames: np.ndarray) -> Clip:
    stored = io.BytesIO()
    with av.open(stored, "w", format="matroska") as container:
        stream = container.add_stream(
            "libx264", 25, {"crf": "30", "preset": "veryfast", "g": "50", "threads": "1"}
        )
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    stored.seek(0)
    with av.open(stored) as container:
        return PlanarClip(
            [planar(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)], 25
        )


COPIES: dict[str, Callable[[np.ndarray], Clip]] = {
    "as published": ArrayClip,
    "flipped": each(lambda frame: frame[::-1, ::-1]),
    "half size": each(lambda frame: cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)),
    "double size": each(lambda frame: cv2.resize(frame, None, fx=2, fy=2)),
    "darkened to 35%": each(lambda frame: cv2.convertScaleAbs(frame, alpha=0.35)),
    "grey": each(lambda frame: cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)),
    "H.264, CRF 30": compressed,
}


def f_measure(method: Hindsight, clip: Clip, labels: np.ndarray, every: int, flipped: bool = False) -> float:
    """Every labelled sequence is shorter than a window, so one fit serves."""
    model, counts = method.fit(clip, range(len(labels))), Confusion()
    for frame in np.flatnonzero(labels.min(axis=(1, 2)) != NOT_ANALYSED)[::every]:
        mask = next(method.label(model, clip, range(frame, frame + 1), Save())).mask[0]
        mask = cv2.resize(mask, labels.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT)
        counts += Confusion.of(cv2.flip(mask, -1) if flipped else mask, labels[frame])
    return counts.metrics().f_measure or 0.0


def stages(frames: np.ndarray, labels: np.ndarray, every: int) -> dict[str, float]:
    methods = {"defaults": Hindsight()} | {
        f"`{stage}=false`": Hindsight(**{stage: False}) for stage in STAGES
    }
    methods["all six off"] = Hindsight(**dict.fromkeys(STAGES, False))
    methods |= {f"`threshold={value}`": Hindsight(threshold=value) for value in (2.5, 4.5)}
    methods["`samples=24`"] = Hindsight(samples=24)
    return {name: f_measure(method, ArrayClip(frames), labels, every) for name, method in methods.items()}


def copies(frames: np.ndarray, labels: np.ndarray, every: int) -> dict[str, float]:
    return {
        name: f_measure(Hindsight(), copy(frames), labels, every, name == "flipped")
        for name, copy in COPIES.items()
    }


def seconds_to_label(clip: Clip) -> float:
    method, frames = Hindsight(), range(len(clip.seconds))
    return cpu_seconds(lambda: deque(method.label(method.fit(clip, frames), clip, frames, Save()), 0), 2)


def speed(folders: list[Path], data: Path) -> Iterator[tuple[str, float, float]]:
    """The footage, and the frames a second of hindsight and of MOG2."""
    count, ours, theirs = 0, 0.0, 0.0
    for folder in folders:
        frames = load_sequence(folder).frames
        count += len(frames)
        ours += seconds_to_label(ArrayClip(frames))
        theirs += len(frames) / mog2_fps(frames)
    yield "the labelled sequences", count / ours, count / theirs

    for size in ("720p", "1080p"):
        frames = real_frames(SIZES[size], 400, data)
        busy = PlanarClip([planar(frame) for frame in frames], 25)
        yield f"busy road, {size}", len(frames) / seconds_to_label(busy), mog2_fps(frames[:PEER_FRAMES])

    # The first five seconds are an empty room, and then someone walks in.
    frames = real_frames(SIZES["1080p"], 130, data, "video/visitors.mp4")
    pictures = [planar(frame) for frame in frames]
    quiet = PlanarClip(pictures[:50] * 11 + pictures[70:] + pictures[:50] * 12, 10)
    yield (
        "95% quiet room, 1080p",
        len(quiet.pictures) / seconds_to_label(quiet),
        mog2_fps(frames[:PEER_FRAMES]),
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", help="stages, copies, speed; by default all")
    parser.add_argument("--every", type=int, default=1, help="score one labelled frame in this many")
    options = parser.parse_args()
    tables = options.tables or ["stages", "copies", "speed"]
    folders = [truth.parent for truth in sorted(options.data.glob("labelled/*/*/groundtruth"))]
    use_one_core()

    for table in (stages, copies):
        if table.__name__ in tables:
            score = partial(table, every=options.every)
            columns = [score(*load_sequence(folder)) for folder in folders]
            rows = (
                [name, *(c[name] for c in columns), fmean(c[name] for c in columns)] for name in columns[0]
            )
            print_table([table.__name__, *(folder.name for folder in folders), "mean F"], rows)
    if "speed" in tables:
        rates = speed(folders, options.data)
        lines = (
            [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"] for name, ours, theirs in rates
        )
        print_table(["footage", "hindsight", "MOG2", "ratio"], lines)


if __name__ == "__main__":
    main()
