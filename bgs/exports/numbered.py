"""Events frame by frame, for trackers and detectors: MOTChallenge's boxes and COCO's masks."""

from __future__ import annotations

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from bgs.analysis.events import LABELS
from bgs.analysis.geometry import corners
from bgs.exports.masks import foreground
from bgs.exports.request import Request
from bgs.exports.tracks import boxes_in
from bgs.location import Location
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.numbering import Run, runs
from bgs.results.parallel import in_parallel
from bgs.store.segment import Segment
from bgs.time import SECOND, iso

CATEGORIES = ("foreground", *LABELS)  # numbered from 1; the first is of events that are not classified
FRAME_QUALITY = 95
Record = dict[str, Any]


class TrackedBox(NamedTuple):
    """An event's box in one frame."""

    event: int  # its place in the list that `bgs events` gives for the camera, from 1
    box: list[int]


class Tracked(NamedTuple):
    """Consecutive frames with their boxes."""

    run: Run
    tracked_boxes: list[list[TrackedBox]]  # for each frame


def _tracked(request: Request, camera: CameraResults, events: pa.Table) -> Iterator[Tracked]:
    @lru_cache(maxsize=1)
    def by_time(segment: Segment) -> dict[int, list[TrackedBox]]:
        found = defaultdict(list)
        for row in boxes_in(segment, events).to_pylist():
            found[row["time"]].append(TrackedBox(1 + row["event"], row["box"]))
        return found

    for run in request.runs(camera):
        yield Tracked(run, [by_time(run.segment).get(time, []) for time in run.times])


def mot(request: Request) -> int:
    """Write each camera's boxes for MOTChallenge, and count the files."""
    for camera in request.cameras:
        first = next(runs(camera), None)
        shift = int(first is not None and first.numbers[0] == 0)  # MOT counts from 1: frames and pixels too
        with request.dest.draft(request.file(camera, ".txt", ".csv")) as draft, draft.open("w") as text:
            for run, tracked_boxes in _tracked(request, camera, request.events(camera)):
                text.writelines(
                    f"{number + shift},{event},{x + 1},{y + 1},{width},{height},1,-1,-1,-1\n"
                    for number, seen in zip(run.numbers, tracked_boxes, strict=True)
                    for event, (x, y, width, height) in seen
                )
    return len(request.cameras)


def coco(request: Request) -> int:
    """Write each camera's boxes and masks as COCO, with the frames if asked, and count the files."""
    written = 0
    for camera in request.cameras:
        file = request.file(camera, ".json")
        with request.dest.draft(file) as draft, draft.open("w") as text:
            folder = file.parent / f"{file.name[: -len('.json')]}_frames" if request.frames else None
            images = _write_coco(text, request, camera, folder)
        written += 1 + images * request.frames
    return written


def _write_coco(text: IO[str], request: Request, camera: CameraResults, folder: Location | None) -> int:
    """A record at a time, since a day of a busy road is larger than memory. Counts the images."""
    events = request.events(camera)
    labels = camera.labels(events)["label"].to_pylist()
    names = CATEGORIES if any(labels) else CATEGORIES[:1]
    kinds = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    head = {"info": {"description": camera.name}, "licenses": [], "categories": kinds}
    text.write(json.dumps(head).removesuffix("}") + ', "images": [')
    images = annotations = 0
    losses: Counter[str] = Counter()
    outline = partial(_outline, request, camera, folder)
    with TemporaryFile("w+") as later:
        for run, frames, lost in in_parallel(outline, _tracked(request, camera, events)):
            described = _images(camera, run, f"{folder.name}/" if folder else "")
            losses.update(lost)
            for place, objects in frames.items():
                _append(text, images, described[place])
                images += 1
                for found in objects:
                    kind = 1 + names.index(labels[found["track_id"] - 1] or names[0])
                    ids = {"id": annotations + 1, "image_id": run.numbers[place], "category_id": kind}
                    _append(later, annotations, ids | found)
                    annotations += 1
        text.write('\n], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, text)
    text.write("\n]}\n")
    for cause, count in losses.items():
        request.omit(f"{camera.name}: {count:,} frames are left out, as they cannot be read: {cause}")
    return images


def _append(text: IO[str], before: int, record: Record) -> None:
    text.write(("," if before else "") + "\n" + json.dumps(record, separators=(",", ":")))


def _images(camera: CameraResults, run: Run, folder: str) -> list[Record]:
    height, width = run.segment.source_shape
    files, offsets = camera.files_at(run.times)
    return [
        {
            "id": number,
            "file_name": folder + _image_name(number),
            "width": width,
            "height": height,
            "date_captured": iso(time) if camera.dated else None,
            "file": file,
            "offset_s": offset / SECOND,
        }
        for number, time, file, offset in zip(run.numbers, run.times, files, offsets.tolist(), strict=True)
    ]


def _outline(
    request: Request, camera: CameraResults, folder: Location | None, tracked: Tracked
) -> tuple[Run, dict[int, list[Record]], list[str]]:
    """The objects of each analysed frame, by its place in the run, and why any cannot go in the folder."""
    run, tracked_boxes = tracked
    found, lost = {}, []
    for place, mask in run.masks():
        boxes = tracked_boxes[place]
        found[place] = list(_objects(foreground(mask, run.segment.source_shape), boxes)) if boxes else []
    if folder:
        places = list(found)
        positions = [run.positions[place] for place in places]
        decoded = pictures.decoded(camera, run.segment, positions, run.segment.source_shape)
        for place, picture in zip(places, decoded, strict=True):
            if isinstance(picture, str):
                lost.append(picture)
                del found[place]
            else:
                data = pictures.encoded(picture, quality=FRAME_QUALITY)
                request.dest.write(folder / _image_name(run.numbers[place]), data)
    return run, found, lost


def _image_name(number: int) -> str:
    return f"{number:06}.jpg"


def _objects(mask: np.ndarray, tracked_boxes: list[TrackedBox]) -> Iterator[Record]:
    """Each blob goes to the smallest box that holds all of it, so none takes pixels from a neighbour.

    A blob that no box holds is a merge, and each box has the pixels of it that lie inside.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=8)
    boxes = np.array([found.box for found in tracked_boxes])
    regions, outer = corners(stats[:, :4])[:, None], corners(boxes)
    within = (regions[..., :2] >= outer[:, :2]) & (regions[..., 2:] <= outer[:, 2:])
    holds = within[..., 0] & within[..., 1]
    smallest = np.where(holds, boxes[:, 2] * boxes[:, 3], np.inf).argmin(axis=1)
    merges = holds.sum(axis=1) == 0
    merges[0] = holds[0] = False  # the background
    for number, (event, (x, y, width, height)) in enumerate(tracked_boxes):
        inside = labels[y : y + height, x : x + width].T
        own = merges | (holds[:, number] & (smallest == number))
        # One that is left with none is wholly in front of another object, or behind it.
        columns, rows = np.nonzero(own[inside] if own[inside].any() else inside)
        if len(rows):
            counts = run_lengths((x + columns) * len(mask) + y + rows, mask.size)
            yield {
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
