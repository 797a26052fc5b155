"""What events and the activity index cost for each frame, beside MOG2, and what they add to whole jobs."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import cv2
import numpy as np

import bgs
from benchmarks.commands import fresh
from benchmarks.common import SIZES, arguments, cpu_seconds, mog2, print_table, real_frames, use_one_core
from benchmarks.footage import Footage
from bgs.analysis.objects import BlobExtractor, Detections
from bgs.analysis.tables import day_tables, segment_tables
from bgs.time import SECOND

FRAMES = 250
SETTLING = 100  # frames that MOG2 sees first
PART = 50
PERIOD = SECOND // 25
ANALYSIS = (
    "bgs.analysis.objects.BlobExtractor.add",
    "bgs.analysis.objects.BlobExtractor.detections",
    "bgs.engine.graphs.segments.segment_tables",
    "bgs.engine.summary.day_tables",
    "bgs.store.segment.write_table",
)


def extract(masks: np.ndarray) -> list[Detections]:
    parts = []
    for first in range(0, len(masks), PART):
        extractor = BlobExtractor(masks.shape[1:])
        for frame in range(first, first + PART):
            extractor.add(masks[frame], frame * PERIOD)
        parts.append(extractor.detections())
    return parts


def frame_costs(name: str, masks: np.ndarray) -> list[object]:
    parts, shape = extract(masks), masks.shape[1:]

    def tabulate() -> None:
        day_tables([segment_tables(parts, stop=len(masks) * PERIOD, shape=shape, source_shape=shape)])

    costs = [cpu_seconds(work, 3) * 1000 / len(masks) for work in (partial(extract, masks), tabulate)]
    return [name, *costs, sum(costs), len(pickle.dumps(parts)) // len(masks)]


def scenes(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    yield "1080p, empty", np.full((FRAMES, *SIZES["1080p"]), 0, np.uint8)
    frames, peer = real_frames(SIZES["720p"], SETTLING + FRAMES, data), mog2()
    labelled: list[np.ndarray] = []
    seconds = cpu_seconds(lambda: labelled.extend(map(peer.apply, frames)))
    print(f"MOG2 takes {seconds * 1000 / len(frames):.1f} ms for a frame of the motorway.\n")
    masks = (np.array(labelled[SETTLING:]) == 255).view(np.uint8)
    yield "720p motorway, raw MOG2", masks
    yield "720p motorway, MOG2 and a 5x5 median", np.array([cv2.medianBlur(mask, 5) for mask in masks])
    yield "720p, 1% random speckle", (np.random.default_rng(0).integers(0, 100, masks.shape, np.uint8) == 0)


def added_to_a_job(video: Path, method: str, stages: tuple[str, ...] = ANALYSIS) -> str:
    """The CPU time of the analysis, against that of the rest of a job on one core."""
    spent = []

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object, **options: object) -> object:
            began = time.thread_time()
            result = function(*arguments, **options)
            spent.append(time.thread_time() - began)
            return result

        return call

    bgs.run(video, fresh(), method=method, workers=1, fps=1, progress=False)
    with ExitStack() as patches:
        for name in stages:
            patches.enter_context(patch(name, timed(resolve_name(name))))
        whole = cpu_seconds(lambda: bgs.run(video, fresh(), method=method, workers=1, progress=False))
    return f"{sum(spent) / (whole - sum(spent)):.1%}"


def main() -> None:
    data = arguments(__doc__).parse_args().data
    use_one_core()
    print_table(
        ["masks", "extracting, ms a frame", "tables, ms a frame", "both", "bytes of detections a frame"],
        [frame_costs(name, masks) for name, masks in scenes(data)],
    )
    footage, methods = Footage(data), ("hindsight", "zivkovic")
    videos = {"busy 720p": footage.motorway, "indoor 432p": footage.visitors}
    print_table(
        ["added to a job (target: under 15%)", *methods],
        [[name, *(added_to_a_job(video, method) for method in methods)] for name, video in videos.items()],
    )


if __name__ == "__main__":
    main()
