"""How well the default method does on real and generated footage, what each stage adds, and its speed.

    python -m benchmarks.hindsight             the first three tables
    python -m benchmarks.hindsight sequences   F and objects found on each real sequence
    python -m benchmarks.hindsight scenes      those and false events on generated scenes, by nuisance
    python -m benchmarks.hindsight visits      events of plainly visible visitors under each nuisance
    python -m benchmarks.hindsight stages      the sequences and scenes with each stage off
    python -m benchmarks.hindsight keyframes   how masks overlap with keyframes 0.5, 2 and 10 s apart
    python -m benchmarks.hindsight speed       frames a CPU second, with fitting, without decoding

Encoded and decoded footage, about 5 GB, is kept in bgs-accuracy in the temporary folder.
Video reaches hindsight as the decoder's planes, and MOG2 as RGB whose conversion is not timed.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.accuracy import real, scenes, visits
from benchmarks.accuracy.clips import StoredClip
from benchmarks.accuracy.scoring import Score, outputs, score
from benchmarks.accuracy.sources import HELD_OUT
from benchmarks.common import SIZES, arguments, cpu_seconds, mog2_fps, print_table, real_frames, use_one_core
from bgs.methods.base import Clip, Save
from bgs.methods.hindsight import Hindsight, detection, labelling, silhouettes, surfaces
from bgs.numerics.labels import FOREGROUND

PEER_FRAMES = 40
FIGURES = ["mean F", "objects found", "false events an hour"]
SETTINGS: list[dict[str, Any]] = [
    *({stage: False} for stage in ("ghosts", "exposure", "lamps", "shake", "shadows", "clocks", "follow")),
    {"threshold": 2.5},
    {"threshold": 4.5},
    {"samples": 24},
]
# Stages without a parameter, and a constant that turns each off.
INNER_STAGES = {
    "no frames ahead": (labelling, "FURTHEST_S", 1e-3),
    "no likeness to other samples": (detection, "SAME_MOMENT_S", np.inf),
    "no allowance for a noisy frame": (detection, "UNCOVERED", 1),
    "faint changes need not move": (detection, "SURE_STILL_CELL", 0),
    "no holes filled": (silhouettes, "HOLE", 9),
    "no plain surface completed": (surfaces, "CLAIMED", 2),
    "no shape is faint": (silhouettes, "SURE", 0),
}

Table = tuple[list[str], list[list[object]]]


def figures(scores: Sequence[Score]) -> list[object]:
    """The FIGURES of several sequences."""
    total = sum(scores, Score())
    return [
        fmean(each.f_measure for each in scores if each.objects),
        total.share_found,
        round(total.false_an_hour),
    ]


def sequences(data: Path, _: range) -> Table:
    """A tracking sequence has boxes and no outlines, so it has no F."""
    rows: list[list[object]] = []
    for name, folder in real.folders(data).items():
        video = score(Hindsight(), real.load(folder))
        images = score(Hindsight(), real.load(folder, None)).f_measure if real.images(folder) else ""
        rows.append([name, "no" if name in HELD_OUT else "yes", images, video.f_measure, video.share_found])
    for truth in sorted(data.glob("tracks/*/gt.txt")):
        rows.append(
            [truth.parent.name, "no", "", "", score(Hindsight(), real.boxes(truth.parent)).share_found]
        )
    return ["sequence", "trained on", "F, images", "F, H.264", "objects found, H.264"], rows


def by_nuisance(data: Path, seeds: range) -> Table:
    """A scene counts under each nuisance that it has."""
    groups = defaultdict(list)
    for seed in seeds:
        footage = scenes.scene(seed, data)
        _, ground, *nuisances = footage.name.split()
        result = score(Hindsight(), footage)
        for name in ["all", *nuisances, *["real movement"] * (ground == "live")]:
            groups[name].append(result)
        if not nuisances and ground != "live":
            groups["none"].append(result)
    return ["nuisance", "scenes", *FIGURES, "visitors with an event"], [
        [name, len(each), *figures(each), sum(each, Score()).share_met] for name, each in groups.items()
    ]


def by_visit(data: Path, seeds: range) -> Table:
    """On a quarter as many seeds, since these clips are larger."""
    groups = defaultdict(list)
    for seed in seeds[: len(seeds) // 4]:
        result = score(Hindsight(), visits.visits(seed, data))
        for name in ("all", visits.KINDS[seed % len(visits.KINDS)][1]):
            groups[name].append(result)
    totals = {name: sum(each, Score()) for name, each in groups.items()}
    return ["nuisance", "clips", "right", "visitors", "with an event", "false events"], [
        [name, len(groups[name]), t.right, t.visitors, t.met, t.false_events] for name, t in totals.items()
    ]


def stages(data: Path, seeds: range) -> Table:
    """On the generated scenes, and the real sequences as H.264."""
    footage = (
        [scenes.scene(seed, data) for seed in seeds],
        [real.load(f) for f in real.folders(data).values()],
    )
    variants = {"defaults": (Hindsight(), nullcontext())}
    for setting in SETTINGS:
        name = "".join(f"`{key}={str(value).lower()}`" for key, value in setting.items())
        variants[name] = Hindsight(**setting), nullcontext()
    variants |= {name: (Hindsight(), patch.object(*change)) for name, change in INNER_STAGES.items()}
    rows = []
    for name, (method, change) in variants.items():
        with change:
            generated, recorded = (figures([score(method, each) for each in kind]) for kind in footage)
        rows.append([name, *generated, *recorded[:2]])
    return ["setting", *FIGURES, "real: mean F", "real: objects found"], rows


def keyframes(data: Path, _: range) -> Table:
    """Intersection over union of the foreground, as the mean of the three pairs."""
    overlaps = {}
    for name, folder in real.folders(data).items():
        if real.images(folder):
            clips = (real.load(folder, seconds).clip for seconds in (0.5, 2, 10))
            found = [np.stack([o.mask for o in outputs(Hindsight(), c)]) == FOREGROUND for c in clips]
            overlaps[name] = fmean(
                np.count_nonzero(a & b) / np.count_nonzero(a | b) for a, b in combinations(found, 2)
            )
    return ["sequence", "overlap"], [*map(list, overlaps.items()), ["mean", fmean(overlaps.values())]]


def as_video(frames: np.ndarray, fps: int, order: Sequence[int] | None = None) -> StoredClip:
    """RGB frames as decoded video with a keyframe every two seconds, perhaps in another `order`."""
    planar = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420) for frame in frames])[order or slice(None)]
    return StoredClip(planar, np.arange(len(planar)) / fps, np.arange(len(planar)) % (2 * fps) == 0)


def seconds_to_label(clip: Clip) -> float:
    """CPU time, as one window."""
    method, frames = Hindsight(), range(len(clip.seconds))
    return cpu_seconds(lambda: deque(method.label(method.fit(clip, frames), clip, frames, Save()), 0), 2)


def rates(data: Path) -> Iterator[tuple[str, float, float]]:
    """The footage, and the frames a second of hindsight and of MOG2."""
    clips = [real.load(truth.parent, None).clip for truth in data.glob("labelled/*/*/groundtruth")]
    count, theirs = (
        sum(len(clip.frames) for clip in clips),
        sum(len(c.frames) / mog2_fps(c.frames) for c in clips),
    )
    yield "the labelled sequences", count / sum(map(seconds_to_label, clips)), count / theirs

    for size in ("720p", "1080p"):
        frames = real_frames(SIZES[size], 400, data)
        yield (
            f"busy road, {size}",
            len(frames) / seconds_to_label(as_video(frames, 25)),
            mog2_fps(frames[:PEER_FRAMES]),
        )

    # The first five seconds are an empty room, and then someone walks in.
    frames = real_frames(SIZES["1080p"], 130, data, "video/visitors.mp4")
    order = [*range(50)] * 5 + [*range(70, 95)] + [*range(50)] * 5
    yield (
        "95% quiet room, 1080p",
        len(order) / seconds_to_label(as_video(frames, 10, order)),
        mog2_fps(frames[:PEER_FRAMES]),
    )


def speed(data: Path, _: range) -> Table:
    """Beside OpenCV's MOG2."""
    rows = [
        [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"]
        for name, ours, theirs in rates(data)
    ]
    return ["footage", "hindsight", "MOG2", "ratio"], rows


def print_chosen(
    usage: str,
    tables: Mapping[str, Callable[[Path, range], Table]],
    scene_count: int,
    usual: int | None = None,
) -> None:
    """Print the tables that the command line names, or else all of them, or the first few as `usual`."""
    parser = arguments(usage)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--scenes", type=int, default=scene_count, help="how many to generate")
    parser.add_argument(
        "--seed", type=int, default=scenes.FIRST_HELD_OUT, help="the first; tune on lower ones"
    )
    options = parser.parse_args()
    use_one_core()
    for name in options.tables or list(tables)[:usual]:
        print_table(*tables[name](options.data, range(options.seed, options.seed + options.scenes)))


def main() -> None:
    tables = {
        "sequences": sequences,
        "scenes": by_nuisance,
        "visits": by_visit,
        "stages": stages,
        "keyframes": keyframes,
        "speed": speed,
    }
    print_chosen(__doc__, tables, 200, 3)


if __name__ == "__main__":
    main()
