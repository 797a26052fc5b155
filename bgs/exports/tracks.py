"""Events frame by frame, for trackers and detectors: MOTChallenge's boxes and COCO's masks."""

from __future__ import annotations

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import cv2
import numpy as np

from bgs.analysis.events import event_boxes
from bgs.analysis.geometry import corners
from bgs.analysis.schemas import column, take
from bgs.exports.masks import foreground
from bgs.exports.request import Request
from bgs.results.camera import CameraResults
from bgs.results.numbering import Run, runs
from bgs.results.parallel import in_parallel
from bgs.store.segment import Segment
from bgs.time import SECOND, iso

CATEGORY = {"id": 1, "name": "foreground"}
Record = dict[str, Any]


class TrackedBox(NamedTuple):
    """An event's box in one frame."""

    event: int  # its place in the list that `bgs events` gives for the camera, from 1
    box: list[int]


class Tracked(NamedTuple):
    """Consecutive frames with their boxes."""

    run: Run
    tracked_boxes: list[list[TrackedBox]]  # for each frame


def _tracked(request: Request, camera: CameraResults) -> Iterator[Tracked]:
    events = camera.events(request.query, request.cameras[camera])
    starts, ends = column(events, "start"), column(events, "end")

    @lru_cache(maxsize=1)
    def by_time(segment: Segment) -> dict[int, list[TrackedBox]]:
        found = defaultdict(list)
        near = np.flatnonzero((starts < segment.stop) & (ends > segment.start))
        if len(near) and "boxes" in (segment.record() or {})["tables"]:
            for row in event_boxes(take(events, near), [segment.table("boxes")]).to_pylist():
                found[row["time"]].append(TrackedBox(1 + int(near[row["event"]]), row["box"]))
        return found

    for run in runs(camera, request.cameras[camera]):
        yield Tracked(run, [by_time(run.segment).get(time, []) for time in run.times])


def mot(request: Request) -> int:
    """Write each camera's boxes for MOTChallenge, and count the files."""
    for camera in request.cameras:
        first = next(runs(camera), None)
        shift = int(first is not None and first.numbers[0] == 0)  # MOT counts from 1: frames and pixels too
        with request.dest.draft(request.file(camera, ".txt", ".csv")) as draft, draft.open("w") as text:
            for run, tracked_boxes in _tracked(request, camera):
                text.writelines(
                    f"{number + shift},{event},{x + 1},{y + 1},{width},{height},1,-1,-1,-1\n"
                    for number, seen in zip(run.numbers, tracked_boxes, strict=True)
                    for event, (x, y, width, height) in seen
                )
    return len(request.cameras)


def coco(request: Request) -> int:
    """Write each camera's boxes and masks as COCO, and count the files."""
    for camera in request.cameras:
        with request.dest.draft(request.file(camera, ".json")) as draft, draft.open("w") as text:
            _write_coco(text, camera, _tracked(request, camera))
    return len(request.cameras)


def _write_coco(text: IO[str], camera: CameraResults, tracked: Iterator[Tracked]) -> None:
    """A record at a time, since a day of a busy road is larger than memory."""
    head = {"info": {"description": camera.name}, "licenses": [], "categories": [CATEGORY]}
    text.write(json.dumps(head).removesuffix("}") + ', "images": [')
    images = annotations = 0
    with TemporaryFile("w+") as later:
        for run, frames in in_parallel(_outline, tracked):
            described = _images(camera, run)
            for place, objects in frames.items():
                _append(text, images, described[place])
                images += 1
                for found in objects:
                    _append(
                        later, annotations, {"id": annotations + 1, "image_id": run.numbers[place]} | found
                    )
                    annotations += 1
        text.write('\n], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, text)
    text.write("\n]}\n")


def _append(text: IO[str], before: int, record: Record) -> None:
    text.write(("," if before else "") + "\n" + json.dumps(record, separators=(",", ":")))


def _images(camera: CameraResults, run: Run) -> list[Record]:
    height, width = run.segment.source_shape
    files, offsets = camera.files_at(run.times)
    return [
        {
            "id": number,
            "file_name": f"{number:06}.jpg",
            "width": width,
            "height": height,
            "date_captured": iso(time) if camera.dated else None,
            "file": file,
            "offset_s": offset / SECOND,
        }
        for number, time, file, offset in zip(run.numbers, run.times, files, offsets.tolist(), strict=True)
    ]


def _outline(tracked: Tracked) -> tuple[Run, dict[int, list[Record]]]:
    """The objects of each analysed frame, by its place in the run."""
    run, tracked_boxes = tracked
    return run, {
        place: list(_objects(foreground(mask, run.segment.source_shape), tracked_boxes[place]))
        if tracked_boxes[place]
        else []
        for place, mask in run.masks()
    }


def _objects(mask: np.ndarray, tracked_boxes: list[TrackedBox]) -> Iterator[Record]:
    """Each region goes to the smallest box that holds all of it, so none takes pixels from a neighbour."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=8)
    boxes = np.array([found.box for found in tracked_boxes])
    regions, outer = corners(stats[:, :4])[:, None], corners(boxes)
    within = (regions[..., :2] >= outer[:, :2]) & (regions[..., 2:] <= outer[:, 2:])
    holds = within[..., 0] & within[..., 1]
    holds[0] = False  # the background
    smallest = np.where(holds, boxes[:, 2] * boxes[:, 3], np.inf).argmin(axis=1)
    owners = np.where(holds.any(axis=1), smallest, -1)
    for number, (event, (x, y, width, height)) in enumerate(tracked_boxes):
        columns, rows = np.nonzero((owners == number)[labels[y : y + height, x : x + width].T])
        if len(rows):
            counts = run_lengths((x + columns) * len(mask) + y + rows, mask.size)
            yield {
                "category_id": CATEGORY["id"],
                "track_id": event,
                "bbox": [x, y, width, height],
                "area": len(rows),
                "iscrowd": 0,
                "segmentation": {"size": list(mask.shape), "counts": counts},
            }


def run_lengths(pixels: np.ndarray, size: int) -> list[int]:
    """Gap, run, gap and so on, for increasing positions in a line of `size` pixels."""
    breaks = np.flatnonzero(np.diff(pixels) > 1)
    edges = np.column_stack([pixels[np.r_[0, breaks + 1]], pixels[np.r_[breaks, -1]] + 1]).ravel()
    return np.trim_zeros(np.diff(edges, prepend=0, append=size), "b").tolist()
