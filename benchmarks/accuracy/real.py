"""The real sequences that have truth, as published and as H.264."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy.clips import CACHE, StoredClip, cached, encode, written
from benchmarks.accuracy.scoring import OBJECT, UNKNOWN, Labelled
from bgs.footage.sequences import sequence_members

FPS = 25  # of a folder of images


def folders(data: Path) -> dict[str, Path]:
    """Each sequence with painted truth, by name."""
    truths = [*sorted(data.glob("labelled/*/*/groundtruth")), *sorted(data.glob("harder/*/groundtruth"))]
    return {truth.parent.name: truth.parent for truth in truths} | {
        folder.name: folder for folder in data.glob("wallflower/*")
    }


def images(folder: Path) -> dict[int, Path]:
    """A sequence's pictures by number; none if it is a video."""
    folder = folder / "input" if (folder / "input").is_dir() else folder
    names = (path.name for path in folder.iterdir() if not path.name.startswith("hand_segmented"))
    return {number: folder / name for number, name in sequence_members(names).items()}


def pictures(folder: Path) -> Iterator[np.ndarray]:
    """Each picture of a folder of images, as RGB."""
    return (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in images(folder).values())


def load(folder: Path, keyframe_s: float | None = 2) -> Labelled:
    """A sequence as x264 encodes it by default, with keyframes this far apart, or as its images with None."""
    name = folder.name if keyframe_s is None else f"{folder.name}-{keyframe_s:g}"
    if (folder / "video.mp4").exists():
        clip = cached(folder.name, folder / "video.mp4")
    elif keyframe_s is None:
        stored = CACHE / "decoded" / f"{name}.npy"
        if not stored.exists():
            with written(stored) as partial:
                np.save(partial, np.stack(list(pictures(folder))))
        frames = np.load(stored, mmap_mode="r")
        clip = StoredClip(frames, np.arange(len(frames)) / FPS, np.ones(len(frames), bool))
    else:
        clip = cached(name, encode(CACHE / f"{name}.mp4", pictures(folder), FPS, g=round(keyframe_s * FPS)))
    frames, truth = _truth(folder)
    return Labelled(folder.name, clip, frames, truth[:, : clip.shape[0], : clip.shape[1]])


def _truth(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the frames to score, and their truth in CDnet's greys."""
    numbers, truth = (CACHE / "truth" / f"{folder.name}{end}.npy" for end in ("-frames", ""))
    if not numbers.exists():
        files = {int(path.stem[-5:]): path for path in sorted(folder.glob("**/[gh][ta]*.[pbPB][nmNM]*"))}
        positions = {number: at for at, number in enumerate(images(folder))} or {n: n - 1 for n in files}
        limits = folder / "temporalROI.txt"
        first, last = map(int, limits.read_text().split()) if limits.exists() else (0, max(files))
        scored = [number for number in files if first <= number <= last and number in positions]
        greys = np.stack([cv2.imread(str(files[number]), cv2.IMREAD_GRAYSCALE) for number in scored])
        levels = np.where(np.arange(256) < 128, 0, OBJECT).astype(np.uint8)
        levels[[1, 50, 85, 170]] = OBJECT * (greys.max() == 1), 50, UNKNOWN, UNKNOWN
        with written(numbers) as last, written(truth) as first:
            np.save(first, levels[greys])
            np.save(last, [positions[number] for number in scored])
    return np.load(numbers), np.load(truth, mmap_mode="r")


def boxes(folder: Path) -> Labelled:
    """A tracking sequence. Its truth is the middle half of each person's box; the rest is unknown."""
    clip = cached(folder.name, folder / "video.mp4")
    truth = np.zeros((len(clip.seconds), *clip.shape), np.uint8)
    rows = np.loadtxt(folder / "gt.txt", delimiter=",")
    for value, margin in ((UNKNOWN, -0.1), (OBJECT, 0.25)):
        for frame, _, left, top, width, height in rows[:, :6]:
            corners = np.rint([left + margin * width, top + margin * height]).astype(int)
            far = np.rint([left + (1 - margin) * width, top + (1 - margin) * height]).astype(int)
            cv2.rectangle(truth[int(frame) - 1], corners.tolist(), far.tolist(), (value,), cv2.FILLED)
    return Labelled(folder.name, clip, np.arange(len(truth)), truth)
