"""Video that is encoded and decoded once, and then read from a cache at the speed of memory."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from tempfile import gettempdir

import av
import numpy as np

from bgs.numerics.picture import Picture, Space

CACHE = Path(gettempdir()) / "bgs-accuracy"


@dataclass(frozen=True)
class StoredClip:
    """A `Clip` over frames in memory: packed I420 (time, 1.5 x rows, columns), or RGB."""

    frames: np.ndarray
    seconds: np.ndarray
    keyframes: np.ndarray
    reduction = 1.0

    @property
    def space(self) -> Space:
        return "yuv420" if self.frames.ndim == 3 else "rgb"

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.frames.shape[1:3]
        return height * 2 // 3 if self.space == "yuv420" else height, width

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture]:
        height, width = self.shape
        for frame in (np.asarray(self.frames[at]) for at in frames):
            if self.space == "rgb":
                yield Picture.from_array(frame)
            else:
                yield Picture((frame[:height], *frame[height:].reshape(2, height // 2, width // 2)), "yuv420")

    def part(self, frames: range) -> StoredClip:
        """Those frames, timed from the first."""
        cut = slice(frames.start, frames.stop)
        seconds = self.seconds[cut] - self.seconds[frames.start]
        return replace(self, frames=self.frames[cut], seconds=seconds, keyframes=self.keyframes[cut])


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. Benchmarks that run side by side share their caches."""
    path.parent.mkdir(parents=True, exist_ok=True)
    yield (partial := path.with_name(f"partial-{os.getpid()}-{path.name}"))
    partial.rename(path)


def encode(
    path: Path, frames: Iterable[np.ndarray], fps: int, codec: str = "libx264", **options: object
) -> Path:
    """Write RGB frames, without an odd last row or column, unless the file is there already."""
    if path.exists():
        return path
    with written(path) as partial, av.open(str(partial), "w") as container:
        settings = {name: str(value) for name, value in ({"threads": 1} | options).items()}
        stream = container.add_stream(codec, Fraction(fps), settings)
        for number, frame in enumerate(frames):
            height, width = (side // 2 * 2 for side in frame.shape[:2])
            if not number:
                stream.height, stream.width = height, width
            even = np.ascontiguousarray(frame[:height, :width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
    return path


def decode(path: Path) -> StoredClip:
    """All frames of a video."""
    with av.open(str(path)) as container:
        rate = float(container.streams.video[0].guessed_rate)
        decoded = [(f.to_ndarray(format="yuv420p"), f.key_frame) for f in container.decode(video=0)]
    frames, keyframes = zip(*decoded, strict=True)
    return StoredClip(np.stack(frames), np.arange(len(frames)) / rate, np.array(keyframes))


def cached(name: str, path: Path) -> StoredClip:
    """`decode`, with the frames kept on disk under this name."""
    pixels, times = (CACHE / "decoded" / f"{name}.{kind}" for kind in ("npy", "npz"))
    if not times.exists():
        clip = decode(path)
        with written(times) as last, written(pixels) as first:
            np.save(first, clip.frames)
            np.savez(last, seconds=clip.seconds, keyframes=clip.keyframes)
    return StoredClip(np.load(pixels, mmap_mode="r"), **np.load(times))
