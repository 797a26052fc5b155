"""What scenes are made from: real pictures, real empty footage, and objects cut out by their truth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.accuracy import real
from benchmarks.accuracy.clips import StoredClip
from benchmarks.accuracy.scoring import OBJECT

# Nothing is fitted to these, or to scenes that are made from them.
HELD_OUT = {"CAVIAR2", "busStation", "WavingTrees", "PETS09-S2L1", "TUD-Stadtmitte"}
# Frames, and shares of the picture (left, top, right, bottom), in which nothing passes. Model-labelled.
EMPTY = [
    ("curtain", range(1700), (0, 0, 1, 1)),
    ("fall-half", range(30, 800), (0, 0, 1, 0.6)),
    ("fall-half", range(30, 800), (0.25, 0, 1, 0.6)),
    ("highway", range(1700), (0, 0, 0.36, 0.33)),
    ("office", range(560), (0, 0, 1, 1)),
    ("sun-and-cloud", range(301), (0, 0, 1, 0.36)),
    ("WavingTrees", range(240), (0, 0, 1, 1)),
]


@dataclass(frozen=True)
class Sources:
    """One side of the split between tuning and reporting."""

    stills: list[np.ndarray]  # RGB
    empty: list[tuple[StoredClip, tuple[float, float, float, float]]]
    cut_outs: list[list[np.ndarray]]  # RGBA, for each sequence


@cache
def sources(data: Path, held_out: bool) -> Sources:
    """The sources to tune on, or those to report on."""
    folders = real.folders(data)
    labelled = {name: real.load(f) for name, f in folders.items() if (name in HELD_OUT) == held_out}
    stills, cut_outs = [], []
    for footage in labelled.values():
        stills += [_rgb(footage.clip, frame) for frame in (0, len(footage.clip.seconds) // 2)]
        step = max(1, len(footage.frames) // 40)
        shown = zip(footage.frames[::step], footage.truth[::step], strict=True)
        cut_outs.append([each for f, truth in shown for each in _cut_out(_rgb(footage.clip, f), truth)])
    videos = (
        data.glob("tracks/*/video.mp4") if held_out else [*data.glob("video/*"), *data.glob("moving/*/*.mp4")]
    )
    for path in sorted(videos):
        with av.open(str(path)) as container:
            stills += [f.to_ndarray(format="rgb24") for f in islice(container.decode(video=0), 0, 151, 150)]
    empty = [(labelled[name].clip.part(frames), part) for name, frames, part in EMPTY if name in labelled]
    return Sources(stills, empty, [each for each in cut_outs if each])


def _rgb(clip: StoredClip, frame: int) -> np.ndarray:
    return next(clip.read([frame])).to_array()


def _cut_out(picture: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    _, regions, boxes, _ = cv2.connectedComponentsWithStats((truth == OBJECT).view(np.uint8))
    found = []
    for number, (left, top, width, height, area) in enumerate(boxes):
        if number and area > 300 and width < 0.8 * truth.shape[1]:
            box = np.s_[top : top + height, left : left + width]
            found.append(np.dstack([picture[box], (regions[box] == number) * np.uint8(255)]))
    return found
