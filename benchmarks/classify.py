"""How many events `bgs classify` labels rightly, at what cost, and how well `--split` tracks people.

An event is scored if it is ever over 32 pixels tall and, in most of its frames that have truth, a third of
its box is true foreground. All that moves in a sequence is of one label.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import bgs
from benchmarks.common import arguments, print_table
from bgs.analysis.events import EventQuery, event_boxes
from bgs.analysis.schemas import column
from bgs.classification.detector import DEFAULT, detect
from bgs.evaluation import mot
from bgs.footage.truth import find_truth
from bgs.location import Location
from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED
from bgs.results.camera import CameraResults
from bgs.results.labels import PERSON, UNKNOWN, VEHICLE
from bgs.time import SECOND

SEQUENCES = {
    "tracks/PETS09-S2L1": PERSON,
    "tracks/TUD-Stadtmitte": PERSON,
    "harder/busStation": PERSON,
    "labelled/baseline/office": PERSON,
    "labelled/baseline/highway": VEHICLE,
    "labelled/sbi/HighwayI": VEHICLE,
    "labelled/cameraJitter/traffic": VEHICLE,
}
SPLIT_TARGETS = {"tracks/PETS09-S2L1": 0.80, "tracks/TUD-Stadtmitte": 0.78}
TALL = 32
TRUE_SHARE = 1 / 3


def truth_of(folder: Path, shape: tuple[int, int]) -> Callable[[int], np.ndarray | None]:
    """A frame's true mask by its number, from a sequence's truth images or its MOT boxes."""
    if not (folder / "gt.txt").exists():
        truth = find_truth(Location.parse(folder), folder.name, video=(folder / "video.mp4").exists())
        return lambda number: truth.read(number, shape) if number in truth.files else None
    rows = np.loadtxt(folder / "gt.txt", delimiter=",")

    def painted(number: int) -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        for x, y, width, height in rows[rows[:, 0] == number, 2:6].astype(int):
            mask[max(0, y) : y + height, max(0, x) : x + width] = FOREGROUND
        return mask

    return painted


def scored(camera: CameraResults, folder: Path) -> np.ndarray:
    """Which of the camera's events are true and tall enough."""
    events, segments = camera.events(EventQuery()), camera.segments()
    truth = truth_of(folder, segments[0].source_shape)
    numbers = {t: n for s in segments for t, n in zip(s.times().tolist(), s.numbers().tolist(), strict=True)}
    boxes = event_boxes(events, [s.table("boxes") for s in segments if s.table_location("boxes").exists()])
    balance, tallest = np.zeros(len(events)), np.zeros(len(events))
    for moment, event, (x, y, width, height) in zip(
        *(column(boxes, name) for name in ("time", "event", "box")), strict=True
    ):
        tallest[event] = max(tallest[event], height)
        if (mask := truth(numbers[moment])) is not None:
            inside = mask[y : y + height, x : x + width]
            if np.mean(inside == NOT_ANALYSED) < 0.5:
                balance[event] += 1 if np.mean(inside == FOREGROUND) >= TRUE_SHARE else -1
    return (balance > 0) & (tallest > TALL)


def idf1(camera: CameraResults, folder: Path, label: str | None = None) -> float:
    """Of all the listed events, as `bgs evaluate` gives it, or of those with one label."""
    frames, boxes = mot.tracked(camera)
    if label:
        labels = np.array(camera.labels(camera.events(EventQuery()))["label"].to_pylist())
        boxes = boxes[labels[boxes[:, 1].astype(int)] == label]
    truth = mot.read_truth(Location.parse(folder / "gt.txt"))
    return mot.table({"": mot.score(truth, frames, boxes)})[0]["idf1"]


def main() -> None:
    """Print the tables."""
    parser = arguments(__doc__)
    parser.add_argument("--detector", default=DEFAULT)
    parser.add_argument("--long", action="store_true", help="split PETS09-S2L1 too, which takes four minutes")
    options = parser.parse_args()
    detect(options.detector, np.zeros((64, 64, 3), np.uint8), np.array([0, 0, 64, 64]), (64, 64))  # loads it
    quiet = {"workers": 1, "progress": False}
    rows, splits = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, label in SEQUENCES.items():
            folder, out = options.data / name, Path(scratch, name)
            bgs.run(folder / "video.mp4" if (folder / "video.mp4").exists() else folder, out, **quiet)
            began = time.process_time()
            camera = bgs.classify(out, detector=options.detector, **quiet).camera()
            seconds = time.process_time() - began
            given = np.array(camera.labels(camera.events(EventQuery()))["label"].to_pylist())
            own = given[scored(camera, folder)]
            right, unknown = int(np.sum(own == label)), int(np.sum(own == UNKNOWN))
            rows.append(
                [folder.name, len(given), len(own), right, unknown, len(own) - right - unknown, seconds]
            )
            if name in SPLIT_TARGETS and (options.long or "PETS" not in name):
                before, began = idf1(camera, folder), time.process_time()
                camera = bgs.classify(out, detector=options.detector, split=True, **quiet).camera()
                pace = (time.process_time() - began) * SECOND / camera.segments()[-1].stop
                after = idf1(camera, folder), SPLIT_TARGETS[name], idf1(camera, folder, PERSON)
                splits.append([folder.name, before, *after, pace])
    totals = [sum(row[n] for row in rows) for n in range(1, 7)]
    print_table(
        ["sequence", "events", "scored", "right", "unknown", "wrong", "CPU s an event"],
        [[*row[:-1], row[-1] / row[1]] for row in [*rows, ["all", *totals]]],
    )
    print(f"right {totals[2] / totals[1]:.1%} (target 95%), wrong {totals[4] / totals[1]:.1%} (at most 3%)\n")
    print_table(["sequence", "IDF1", "with --split", "target", "its people alone", "CPU s a second"], splits)


if __name__ == "__main__":
    main()
