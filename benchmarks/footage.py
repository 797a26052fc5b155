"""Test videos made from the real ones with the ffmpeg program, and kept for the next run."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import av
import cv2
import numpy as np
from platformdirs import user_cache_path

from benchmarks.accuracy.clips import encode, written
from benchmarks.common import MOTORWAY

FOLDER = user_cache_path("bgs") / "benchmarks"
CAMERA = ("-c:v", "libx264", "-preset", "veryfast", "-g", "50", "-pix_fmt", "yuv420p")  # a keyframe in 2 s


class Footage:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.motorway, self.visitors = data / MOTORWAY, data / "video/visitors.mp4"

    def made(self, name: str, *arguments: object) -> Path:
        if not (FOLDER / name).exists():
            with written(FOLDER / name) as partial:
                subprocess.run(
                    ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments), "-an", partial],
                    check=True,
                )
        return FOLDER / name

    def looped(self, video: Path, seconds: int) -> Path:
        return self.made(
            f"{video.stem}-{seconds}s.mp4", "-stream_loop", -1, "-i", video, "-t", seconds, "-c", "copy"
        )

    def scaled(self, video: Path, size: str, frames: int, grey: bool = False) -> Path:
        """Re-encoded as a camera would, at 25 frames a second."""
        filters = f"scale={size.replace('x', ':')},setpts=N/25/TB" + ",format=gray" * grey
        encoding = [*CAMERA[:-1], "gray"] if grey else CAMERA
        name = f"{video.stem}-{size}-{frames}{'-grey' * grey}.mp4"
        return self.made(name, "-i", video, "-vf", filters, "-r", 25, "-frames:v", frames, *encoding)

    def busy_720p(self, seconds: int = 120) -> Path:
        return self.looped(self.motorway, seconds)

    def visitors_1080p(self, name: str, *encoding: str) -> Path:
        scaling = ("-i", self.visitors, "-vf", "scale=1920:1080")
        return self.made(f"visitors-1080p-{name}.mp4", *scaling, "-c:v", "libx264", *encoding)

    def quiet_1080p(self) -> Path:
        """Two minutes at 25 frames a second and 5 Mbit/s: the empty room, and one visit of six seconds."""

        def piece(name: str, filters: str) -> str:
            filters += ",scale=1920:1080,setpts=N/25/TB"
            self.made(name, "-i", self.visitors, "-vf", filters, "-r", 25, *CAMERA, "-b:v", "5M")
            return f"file '{name}'\n"

        empty = piece(
            "empty-room.mp4",
            "trim=end_frame=40,split[a][b];[b]reverse[r];[a][r]concat,loop=1:80,trim=end_frame=150",
        )
        visit = piece("visit.mp4", "trim=start_frame=52:end_frame=202")
        (FOLDER / "quiet.txt").write_text(empty * 9 + visit + empty * 10)
        return self.made("quiet-1080p.mp4", "-f", "concat", "-i", FOLDER / "quiet.txt", "-c", "copy")

    def in_weather(self, weather: Callable | None, seed: int) -> Path:
        """The visitors, under a generated nuisance or none."""
        with av.open(str(self.visitors)) as video:
            stream = video.streams.video[0]
            effect = weather and weather(np.random.default_rng(seed), (stream.height, stream.width))
            frames = ((frame.to_ndarray(format="rgb24"), frame.time) for frame in video.decode(stream))
            shown = (cv2.convertScaleAbs(effect(np.float32(p), t)) if effect else p for p, t in frames)
            name = f"visitors-{weather.__name__ if weather else 'dry'}-{seed}.mp4"
            return encode(FOLDER / name, shown, round(stream.guessed_rate), preset="veryfast", g=20)

    def ten_seconds_720p(self) -> Path:
        return self.scaled(self.motorway, "1280x720", 250)

    def archive(self, cameras: int, files: int) -> Path:
        """Ten-second copies, filed as Frigate files them."""
        root, video = FOLDER / f"archive-{cameras}x{files}", self.ten_seconds_720p()
        starts: Sequence[datetime] = [datetime(2024, 5, 1) + timedelta(seconds=10 * n) for n in range(files)]
        for path in (root / f"{t:%Y-%m-%d/%H}/cam{c}/{t:%M.%S}.mp4" for c in range(cameras) for t in starts):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.link(video, path)
        return root
