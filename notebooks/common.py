"""What the notebooks share: generated scenes, real sequences, error counts and pictures.

Frames are uint8 (time, row, column, 3) RGB. Labels are uint8 (time, row, column): 0 background, 1 foreground,
255 not scored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bgs.analysis.metrics import Confusion
from bgs.footage.sequences import sequence_members
from bgs.footage.truth import find_truth
from bgs.location import Location
from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED, SHADOW


class Scene(NamedTuple):
    frames: np.ndarray
    labels: np.ndarray


def texture(shape: tuple[int, int], seed: int = 0, low: float = 40, high: float = 200) -> np.ndarray:
    """A float32 (row, column, 3) picture with detail at several scales, and channels that mostly agree."""
    random = np.random.default_rng(seed)
    picture = np.zeros((*shape, 3), np.float32)
    for blur in (1, 3, 8):
        layer = random.normal(0, 1, (*shape, 1)) + random.normal(0, 0.5, (*shape, 3))
        picture += blur * cv2.GaussianBlur(layer.astype(np.float32), (0, 0), blur)
    return low + (high - low) * (picture - picture.min()) / np.ptp(picture)


def still(picture: np.ndarray, frames: int) -> np.ndarray:
    """A float32 video of one picture, to paint on."""
    return np.repeat(picture[None].astype(np.float32), frames, axis=0)


def warped(picture: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The picture displaced by pixels in each frame: (time,) shakes it, (time, row, column) waves it."""
    rows, columns = np.indices(picture.shape[:2], np.float32)
    maps = ((np.float32(columns + x), np.float32(rows + y)) for x, y in zip(across, down, strict=True))
    return np.stack([cv2.remap(picture, *xy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for xy in maps])


def add_objects(
    video: np.ndarray, first: int, count: int = 2, side: int = 16, speed: float = 2, seed: int = 1
) -> np.ndarray:
    """Paint textured squares that cross a float video from frame `first` on, and return the labels."""
    frames, height, width = video.shape[:3]
    labels = np.zeros((frames, height, width), np.uint8)
    random = np.random.default_rng(seed)
    for lane in range(count):
        look = random.uniform(0, 215, 3) + texture((side, side), seed + lane, 0, 40)
        top = max(0, round((lane + 0.5) * height / count - side / 2))
        for t in range(first, frames):
            left = round(speed * (t - first) + lane * width / count) % (width - side)
            video[t, top : top + side, left : left + side] = look
            labels[t, top : top + side, left : left + side] = FOREGROUND
    return labels


def film(video: np.ndarray, noise: float = 2, seed: int = 2) -> np.ndarray:
    """A float video as a camera would record it: with sensor noise, as uint8."""
    grain = noise * np.random.default_rng(seed).standard_normal(video.shape, np.float32)
    return np.rint(video + grain).clip(0, 255).astype(np.uint8)


def load_sequence(folder: str | Path, frames: slice = slice(None)) -> Scene:
    """Some or all frames of a sequence in CDnet's or Wallflower's layout."""
    folder = Path(folder).resolve()
    images = folder / "input" if (folder / "input").is_dir() else folder
    files = list(sequence_members(file.name for file in images.iterdir()).items())[frames]
    video = np.stack([cv2.imread(str(images / name), cv2.IMREAD_COLOR_RGB) for _, name in files])
    labels = np.full(video.shape[:3], NOT_ANALYSED, np.uint8)
    truth = find_truth(Location.parse(str(folder)), folder.name)
    for index, (number, _) in enumerate(files):
        if truth and number in truth.files:
            labels[index] = truth.read(number, video.shape[1:3])
    return Scene(video, labels)


def errors(masks: Mapping[str, np.ndarray], labels: np.ndarray) -> pd.DataFrame:
    """For each stack of masks: misses, false alarms, their sum, F and S(A,B). Shadows are background."""
    rows = {}
    for name, mask in masks.items():
        counts = Confusion.of(mask, labels)
        metrics = counts.metrics()
        rows[name] = counts.fn, counts.fp, counts.fn + counts.fp, metrics.f_measure, metrics.similarity
    columns = ["missed", "false alarms", "errors", "F", "S(A,B)"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(3)


def show(frames: np.ndarray, labels: np.ndarray, masks: Mapping[str, np.ndarray], at: Sequence[int]) -> None:
    """The frames `at` beside each mask: hits white, false alarms red, misses blue, shadows grey."""
    size = (2.2 * (1 + len(masks)), 2.2 * len(at) * frames.shape[1] / frames.shape[2] + 0.4)
    _, axes = plt.subplots(len(at), 1 + len(masks), figsize=size, squeeze=False, layout="constrained")
    for row, t in zip(axes, at, strict=True):
        pictures = [frames[t], *(_marked(mask[t], labels[t]) for mask in masks.values())]
        for axis, picture in zip(row, pictures, strict=True):
            axis.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            axis.set(xticks=[], yticks=[])
        row[0].set_ylabel(f"frame {t}")
    for axis, title in zip(axes[0], ["input", *masks], strict=True):
        axis.set_title(title, fontsize=10)
    plt.show()


def _marked(mask: np.ndarray, labels: np.ndarray) -> np.ndarray:
    picture = np.zeros((*mask.shape, 3), np.uint8)
    picture[mask == SHADOW] = 110
    picture[mask == FOREGROUND] = 255
    picture[(mask == FOREGROUND) & (labels == BACKGROUND)] = (230, 50, 40)
    picture[(mask != FOREGROUND) & (labels == FOREGROUND)] = (40, 120, 255)
    return picture
