"""How often a damaged packet gives a wrong picture that is not reported, for each codec.

    python -m benchmarks.damage [VIDEO ...]

Each trial harms one packet of a 4 s clip. It is a miss if a frame that is given as sound has over 0.2% of
its pixels wrong by over 25 grey levels.
"""

import argparse
import tempfile
from collections import Counter
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np
from tabulate import tabulate

from benchmarks.common import DATA
from bgs.footage.index import Damaged
from tests.clips import remux, write_video
from tests.footage.videos import HEVC, harmed, indexed, pictures

FRAMES, GOP, FPS, TRIALS = 100, 50, 25, 15
VIDEOS = [DATA / f"video/{name}.mp4" for name in ("motorway-720p", "visitors")]
HARMS = ("overwritten", "wiped", "cut")
X265 = f"{HEVC}:keyint={GOP}:bframes=0:wpp=0"
ENCODERS = {
    "H.264": {"g": GOP, "bf": 0},
    "HEVC": {"codec": "libx265", "preset": "veryfast", "crf": 23, "x265_params": X265},
    "VP9": {"codec": "libvpx-vp9", "g": GOP, "crf": 30, "b": 0, "deadline": "realtime"},
}


def is_missed(clip: Path, truth: list, packet: int, harm: str, random: np.random.Generator) -> bool:
    def edit(number: int, data: bytes) -> bytes:
        return harmed(data, harm, random, units="VP9" not in clip.name) if number == packet else data

    path = remux(clip, clip.with_name("harmed.mp4"), edit=edit)
    index = indexed(path)
    return any(
        (cv2.absdiff(picture.planes[0], truth[offset * FPS // 1_000_000].planes[0]) > 25).mean() > 0.002
        for offset, picture in zip(index.frames["offset"], pictures(path, index), strict=True)
        if not isinstance(picture, Damaged)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="*", metavar="VIDEO", default=VIDEOS)
    videos, random = parser.parse_args().videos, np.random.default_rng(0)
    misses: dict[tuple[str, str], Counter[str]] = {}
    for video, (codec, options) in product(videos, ENCODERS.items()):
        with av.open(str(video)) as container, tempfile.TemporaryDirectory() as folder:
            frames = islice(container.decode(video=0), FRAMES)
            small = (frame.to_ndarray(width=640, height=360, format="rgb24") for frame in frames)
            clip = write_video(Path(folder, f"{codec}.mp4"), small, FPS, **options)
            index = indexed(clip)
            truth, key = pictures(clip, index), index.frames["key"] == 1
            for (kind, among), harm in product({"keyframe": key, "other": ~key}.items(), HARMS):
                sizes = index.frames["size"] * among
                packets = random.choice(FRAMES, TRIALS, p=sizes / sizes.sum())
                count = sum(is_missed(clip, truth, packet, harm, random) for packet in packets)
                misses.setdefault((codec, kind), Counter())[harm] += count
    print(f"misses in {TRIALS * len(videos)} trials")
    rows = [[*row, *(counts[harm] for harm in HARMS)] for row, counts in misses.items()]
    print(tabulate(rows, headers=["codec", "frame", *HARMS]))


if __name__ == "__main__":
    main()
