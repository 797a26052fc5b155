"""What events and the activity index cost for each frame, beside MOG2."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import SIZES, arguments, cpu_seconds, mog2, print_table, real_frames, use_one_core
from bgs.analysis.objects import Observer, Sightings
from bgs.analysis.tables import day_tables, segment_tables
from bgs.numerics.units import SECOND

FRAMES = 250
SETTLING = 100  # frames that MOG2 sees first
PART = 50
PERIOD = SECOND // 25


def observe(masks: np.ndarray) -> list[Sightings]:
    parts = []
    for first in range(0, len(masks), PART):
        observer = Observer(masks.shape[1:])
        for frame in range(first, first + PART):
            observer.add(masks[frame], frame * PERIOD)
        parts.append(observer.sightings())
    return parts


def frame_costs(name: str, masks: np.ndarray) -> list[object]:
    parts, shape = observe(masks), masks.shape[1:]

    def tabulate() -> None:
        day_tables([segment_tables(parts, stop=len(masks) * PERIOD, shape=shape, source_shape=shape)])

    costs = [cpu_seconds(work, 3) * 1000 / len(masks) for work in (partial(observe, masks), tabulate)]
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


def main() -> None:
    data = arguments(__doc__).parse_args().data
    use_one_core()
    print_table(
        ["masks", "observing, ms a frame", "tables, ms a frame", "both", "bytes of sightings a frame"],
        [frame_costs(name, masks) for name, masks in scenes(data)],
    )


if __name__ == "__main__":
    main()
