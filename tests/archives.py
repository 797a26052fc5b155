"""Small archives and sequences on disk, and ways to compare the stores made from them."""

from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np

import bgs
from bgs.location import Location
from bgs.store.ledger import DayLedger
from tests.clips import write_video

FPS = 5
SHAPE = (64, 80)


def scene(seconds, visits=(), shape=SHAPE, seed=0, fps=FPS):
    """Still, textured ground that a bright square crosses during each (start, stop) in seconds."""
    random = np.random.default_rng(seed)
    ground = cv2.GaussianBlur(random.uniform(20, 140, (*shape, 3)), (0, 0), 2)
    frames = (ground + random.normal(0, 1, (round(seconds * fps), *shape, 1))).astype(np.uint8)
    for start, stop in visits:
        numbers = range(round(start * fps), round(stop * fps))
        for number, left in zip(
            numbers, np.linspace(0, shape[1] - 12, len(numbers)).astype(int), strict=True
        ):
            frames[number, 14:28, left : left + 12] = (250, 230, 60)
    return frames


def recording(root, camera, start):
    """Where Frigate would put a file that starts at this UTC time."""
    return Path(root) / f"{start:%Y-%m-%d/%H}/{camera}/{start:%M.%S}.mp4"


def record(root, camera, start, frames, file_s=30):
    """The frames as consecutive files, whose paths are returned."""
    start, paths = datetime.fromisoformat(start), []
    for first in range(0, len(frames), file_s * FPS):
        paths.append(recording(root, camera, start + timedelta(seconds=first / FPS)))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        write_video(paths[-1], frames[first : first + file_s * FPS], FPS, g=10)
    return paths


def write_sequence(folder, frames, labels=None, first=1):
    """CDnet's layout, losslessly."""
    for name, prefix, images in (("input", "in", frames), ("groundtruth", "gt", labels)):
        for number, image in enumerate(() if images is None else images, first):
            (folder / name).mkdir(parents=True, exist_ok=True)
            pixels = image * 255 if prefix == "gt" else image[..., ::-1] if image.ndim == 3 else image
            cv2.imwrite(str(folder / name / f"{prefix}{number:06}.png"), pixels)
    return folder


def upload(folder, url):
    for file in Path(folder).rglob("*"):
        if file.is_file():
            (Location.parse(url) / file.relative_to(folder).as_posix()).write(file.read_bytes())
    return url


def masks(out, camera=None):
    return bgs.open(out).dataset(camera).mask.compute(scheduler="sync").values


def without_ids(events):
    """An event keeps its first id, which a run that saw more footage from the start may not give it."""
    return [event | {"id": None} for event in events]


def after_planning(patch, action):
    """Have this done between a day's planning and its work."""
    finish = DayLedger.write_table

    def write_table(ledger, name, table):
        finish(ledger, name, table)
        if name == "recorded":
            action()

    patch.setattr(DayLedger, "write_table", write_table)


def assert_same_results(out, other):
    first, second = bgs.open(out), bgs.open(other)
    assert first.cameras == second.cameras
    for camera in first.cameras:
        assert (
            first.dataset(camera)
            .compute(scheduler="sync")
            .equals(second.dataset(camera).compute(scheduler="sync"))
        )
    assert without_ids(first.event_rows()) == without_ids(second.event_rows())
    assert first.coverage_rows() == second.coverage_rows()


def contents(folder):
    """Each file's time of writing, to show what a run touched."""
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob("*") if file.is_file()}


def shards(out):
    """The times of writing of the mask shards, by segment."""
    return {file.parents[4].name: time for file, time in contents(out).items() if file.match("mask/c/0/0/0")}


def states(results, **selection):
    return [(row["state"], row["duration_s"]) for row in results.coverage_rows(**selection)]
