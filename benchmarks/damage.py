"""How often a damaged packet gives a wrong picture that is not reported, for each codec.

    python -m benchmarks.damage

Each trial harms one packet of a 4 s clip. It is a miss if a frame that is given as sound has over 0.2% of
its pixels wrong by over 25 grey levels.
"""

import tempfile
from collections import Counter
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.common import arguments, print_table
from bgs.footage.index import Damaged
from tests.clips import remux, write_video
from tests.footage.videos import HEVC, harmed, indexed, pictures

FRAMES, GOP, FPS, TRIALS = 100, 50, 25, 15
VIDEOS = ("video/motorway-720p.mp4", "video/visitors.mp4")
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
    data, random = arguments(__doc__).parse_args().data, np.random.default_rng(0)
    misses: dict[tuple[str, str], Counter[str]] = {}
    for video, (codec, options) in product(VIDEOS, ENCODERS.items()):
        with av.open(str(data / video)) as container, tempfile.TemporaryDirectory() as folder:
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
    rows = [[", ".join(frame), *(counts[harm] for harm in HARMS)] for frame, counts in misses.items()]
    print_table([f"misses in {TRIALS * len(VIDEOS)} trials", *HARMS], rows)


if __name__ == "__main__":
    main()
