"""How much blind time is found, how much is claimed wrongly, and what looking for it costs.

    python -m benchmarks.blind [--seeds FIRST STOP] [--kinds NAME ...] [--cost]

Each seed makes a 60 s clip of each kind in tests/blindness.py from real footage, with its own noise, codec,
bit rate and keyframe spacing. Seeds below 200 were used in choosing the constants.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import Client

import bgs
from benchmarks.common import arguments, print_table, real_frames, use_one_core
from benchmarks.footage import CAMERA, Footage
from bgs.engine.lookout import Lookout
from tests.blindness import BLIND, SOUND, blind_spells, dead, record

SECONDS = 60
SCENES = (
    "visitors.mp4",
    "motorway-720p.mp4",
    "auto-exposure.mp4",
    "left-bag.avi",
    "tunnel-clock.mp4",
    "escalator.avi",
    "headlights.mp4",
    "glare.mp4",
)
SIZES = ((216, 384), (240, 320), (360, 640))


def encoder(random: np.random.Generator, pixels: int) -> dict[str, object]:
    """Settings that a camera might have."""
    rate = round(pixels * random.uniform(1, 4))
    control = [
        {"crf": random.integers(18, 33)},
        {"crf": random.integers(18, 33), "preset": "ultrafast"},
        {"b": rate},
        {"b": rate, "maxrate": rate, "bufsize": rate},
        {"codec": "libx265", "crf": random.integers(22, 33)},
    ]
    return control[random.integers(len(control))] | {
        "g": random.choice([5, 10, 20, 40, 100]),
        "bf": random.choice([0, 0, 2]),
    }


def cost(name: str, video: Path, client: Client) -> list[str]:
    """The default job's CPU time for each frame, and how much of it the lookout takes."""
    spent: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            began = time.thread_time()
            found = function(*args)
            spent.append(time.thread_time() - began)
            return found

        return call

    methods = {method: timed(getattr(Lookout, method)) for method in ("__init__", "screen", "idle")}
    for _ in range(1000):
        timed(bool)()
    overhead = sum(spent) / len(spent)  # of reading the clock
    spent.clear()
    with tempfile.TemporaryDirectory() as out, patch.multiple(Lookout, **methods):
        began = time.process_time()
        results = bgs.run(video, out, client=client, progress=False)
        total, frames = time.process_time() - began, sum(s.frames for s in results.camera().segments())
    own = sum(spent) - overhead * len(spent)
    return [name, f"{1e3 * total / frames:.2f}", f"{1e3 * own / frames:.3f}", f"{own / total:.1%}"]


def costs(data: Path) -> None:
    footage = Footage(data)
    small = footage.scaled(footage.visitors, "320x240", 1390)
    dark = ("-i", footage.quiet_1080p(), "-t", 30, "-vf", "lutyuv=y=16+(val-16)*0.1", *CAMERA)
    black = ("-f", "lavfi", "-i", "color=black:s=1920x1080:r=25:d=30", *CAMERA)
    videos = {
        "quiet 1080p": footage.quiet_1080p(),
        "320x240": footage.looped(small, 600),
        "very dark 1080p": footage.made("dark-1080p.mp4", *dark),
        "black 1080p": footage.made("black-1080p.mp4", *black),
    }
    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, processes=False, **addresses) as client:
        for video in (small, videos["very dark 1080p"]):
            cost("to compile", video, client)
        rows = [cost(name, video, client) for name, video in videos.items()]
    print_table(["Footage", "Job, ms a frame", "Lookout, ms a frame", "Share"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(200, 212))
    parser.add_argument("--kinds", nargs="+")
    parser.add_argument("--keep", type=Path, help="a folder for the clips, which are then made only once")
    parser.add_argument("--cost", action="store_true", help="measure the cost instead")
    given = parser.parse_args()
    use_one_core()
    if given.cost:
        costs(given.data)
        return
    kinds = [kind for kind in (*BLIND, *SOUND) if not given.kinds or kind.__name__ in given.kinds]
    scores: dict[str, list[tuple[float, ...]]] = {kind.__name__: [] for kind in kinds}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(*given.seeds):
            size, video = SIZES[seed % len(SIZES)], f"video/{SCENES[seed % len(SCENES)]}"
            scene = real_frames(size, 150, given.data, video).astype(np.float32)
            for kind in kinds:
                random = np.random.default_rng([seed, *kind.__name__.encode()])
                start, noise = random.uniform(12, 22), random.uniform(1, 5)
                spell, options = (start, start + random.uniform(12, 30)), encoder(random, size[0] * size[1])
                path = Path(given.keep or scratch, f"{kind.__name__}-{seed}.mp4")
                if not path.exists():
                    record(path, kind, scene, SECONDS, spell, random, noise=noise, **options)
                start, stop = (0, SECONDS) if kind is dead else spell if kind in BLIND else (0, 0)
                spells = blind_spells(path)
                inside = [(max(0, min(b, stop) - max(a, start)), cause) for a, b, cause in spells]
                found = sum(seconds for seconds, _ in inside)
                named = sum(seconds for seconds, cause in inside if cause == BLIND.get(kind))
                extra = sum(b - a for a, b, _ in spells) - found
                right = stop - start - found <= 2 and extra <= 2 * (kind in BLIND)
                scores[kind.__name__].append((right, stop - start, found, named, extra))
                if not right:
                    print(f"{path.name}: {start:.1f} to {stop:.1f} s, but {spells[:3]}", options)
    rows = []
    for name, trials in scores.items():
        right, blind, found, named, extra = np.sum(trials, axis=0)
        shares = [f"{part / blind:.0%}" if blind else "" for part in (found, named)]
        rows.append([name.replace("_", " "), f"{right:.0f} of {len(trials)}", *shares, f"{extra:.1f}"])
    print_table(["Kind", "Clips right", "Blind time found", "with its cause", "Seconds wrongly blind"], rows)


if __name__ == "__main__":
    main()
