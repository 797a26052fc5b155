"""The task that looks at some seconds a few times each, and runs the detector where they are crowded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components

from bgs.analysis.events import event_boxes
from bgs.analysis.geometry import areas, corners, overlaps, shared_area
from bgs.analysis.schemas import column
from bgs.classification.detector import Detections, detect
from bgs.classification.labelling import CameraAddress, boxes_of
from bgs.classification.verdict import label_of
from bgs.classification.views import crop_around, crop_of_crowd
from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED
from bgs.results import pictures
from bgs.results.labels import OTHER
from bgs.time import SECOND, Period

LOOK_EVERY = SECOND // 4
PROBE_EVERY = 2 * SECOND  # an event that is alone is looked at this often, to see whether it is a group
LEAST_SCORE = 0.5
DOUBT = 0.05  # one less a score; more is allowed where even the best detection has more
NEAR = 0.15  # of their heights; boxes that come this close are a crowd
SAME = 0.65  # the overlap above which two detections are of one object
STRIPES = 4
LEVELS = 6  # of each of red, green and blue, in a stripe's histogram


class Sighting(NamedTuple):
    """An object in one frame: a detection, or the box of an event in which there is none."""

    time: int
    corners: np.ndarray
    event: int  # the row of the event that it overlaps most, or -1
    kind: str | None  # None for an event's own box
    score: float
    sure: bool
    foreground: float  # the share of its box
    colours: np.ndarray  # zeros where another hides it
    crowded: bool
    velocity: np.ndarray = np.zeros(2)  # its event's, in pixels a second


def look(
    address: CameraAddress, events: pa.Table, members: int, period: Period, detector: str
) -> list[Sighting] | None:
    """What is to be seen of the first `members` of these `EVENTS`. None if their footage cannot be read.

    The other events are those that are in view at the same time.
    """
    camera, found = address.open(), []
    for segment in camera.segments(period):
        boxes = event_boxes(events, [boxes_of(segment)])
        times, owners, places = column(boxes, "time"), column(boxes, "event"), corners(column(boxes, "box"))
        moments = segment.times()
        _, positions = np.unique(moments // LOOK_EVERY, return_index=True)
        positions = positions[(moments[positions] >= period.start) & (moments[positions] < period.stop)]
        positions = positions[np.isin(moments[positions], times[owners < members])]
        if not len(positions):
            continue
        wanted = set(moments[positions].tolist())
        decoded = pictures.frames(camera, segment, range(positions[0], positions[-1] + 1))
        chosen = (frame for frame in decoded if frame.time in wanted and frame.mask.min() != NOT_ANALYSED)
        for _, block in groupby(chosen, lambda frame: frame.time // PROBE_EVERY):
            frames = list(block)
            if any(frame.lost for frame in frames):
                return None
            aspect = pictures.source_index(camera, segment).pixel_aspect
            views = [(frame, owners[times == frame.time], places[times == frame.time]) for frame in frames]
            groups = set(_groups(views, members, detector, aspect))
            for view in views:
                found += _sightings(*view, members, groups, detector, aspect)
    return found


def _groups(
    views: Sequence[tuple[pictures.Frame, np.ndarray, np.ndarray]], members: int, detector: str, aspect: float
) -> Iterator[int]:
    """The events that hold several objects, each judged by the view in which it is alone and largest."""
    largest: dict[int, tuple[float, pictures.Frame, np.ndarray]] = {}
    for frame, owners, places in views:
        crowds = _crowds(places)
        for owner, box in zip(*(v[np.bincount(crowds)[crowds] == 1] for v in (owners, places)), strict=True):
            if owner < members and areas(box) > largest.get(owner, (0,))[0]:
                largest[owner] = float(areas(box)), frame, box
    for owner, (_, frame, box) in largest.items():
        crop, size = crop_around(box, np.array(frame.picture.shape[1::-1]), aspect)
        found = _distinct([_whole(detect(detector, frame.picture, crop, size), crop, frame)])
        found = found.corners[_are_sure(found.scores)]
        if np.sum((shared_area(found, box) > areas(found) / 2) & (areas(found) > areas(box) / 10)) > 1:
            yield owner


def _crowds(places: np.ndarray) -> np.ndarray:
    """A number for each box, which those that are near each other share."""
    grown = places + NEAR / 2 * (places[:, 3:] - places[:, 1:2]) * [-1, -1, 1, 1]
    return connected_components(shared_area(grown[:, None], grown) > 0)[1]


def _sightings(
    frame: pictures.Frame,
    owners: np.ndarray,
    places: np.ndarray,
    members: int,
    groups: set[int],
    detector: str,
    aspect: float,
) -> list[Sighting]:
    size, crowds = np.array(frame.picture.shape[1::-1]), _crowds(places)
    crowded = (np.bincount(crowds)[crowds] > 1) | np.isin(owners, list(groups))
    wanted = [places[crowds == crowd] for crowd in np.unique(crowds[crowded & (owners < members)])]
    crops: list[np.ndarray] = []
    parts = []
    for boxes in sorted(wanted, key=lambda boxes: -areas(boxes).sum()):
        if not any(((boxes[:, :2] >= crop[:2]) & (boxes[:, 2:] <= crop[2:])).all() for crop in crops):
            crop, shown = crop_of_crowd(boxes, size, aspect)
            crops.append(crop)
            parts.append(_whole(detect(detector, frame.picture, crop, shown), crop, frame))
    found = _distinct(parts)

    fits = overlaps(found.corners[:, None], places)
    events = np.where(fits.max(axis=1) > 0, owners[fits.argmax(axis=1)], -1)
    sure = _are_sure(found.scores)
    covered = shared_area(found.corners[sure, None], places).sum(axis=0) / areas(places)
    bare = np.flatnonzero((covered < 0.3) & (fits.max(axis=0, initial=0) < 0.5) & (owners < members))
    sure = np.append(sure, np.ones(len(bare), bool))
    boxes = np.vstack([found.corners, places[bare]])
    events = np.append(events, owners[bare])
    kinds, scores = [*found.kinds.tolist(), *[None] * len(bare)], np.append(found.scores, np.zeros(len(bare)))
    moving = pictures.mask_at(frame.mask, frame.picture.shape) == FOREGROUND
    sightings = []
    for row, box in enumerate(boxes):
        left, top, right, bottom = np.rint(box).astype(int)
        share = float(moving[top:bottom, left:right].mean())
        colours = _colours(frame.picture, moving, box, boxes[sure & (boxes[:, 3] > box[3])])
        in_crowd = bool(crowded[owners == events[row]].any() or np.sum(sure & (events == events[row])) > 1)
        sightings.append(
            Sighting(
                frame.time,
                box,
                int(events[row]),
                kinds[row],
                float(scores[row]),
                bool(sure[row]),
                share,
                colours,
                in_crowd,
            )
        )
    return sightings


def _whole(found: Detections, crop: np.ndarray, frame: pictures.Frame) -> Detections:
    """The detections of things that can move, without those that the crop has cut."""
    inner = crop != [0, 0, *frame.picture.shape[1::-1]]
    cut = (inner & (abs(found.corners - crop) < 0.01 * (crop[2] - crop[0]))).any(axis=1)
    movable = np.array([label_of(kind) != OTHER for kind in found.kinds], bool)
    sized = (found.corners[:, 2:] - found.corners[:, :2]).min(axis=1) >= 2
    return Detections(*(values[movable & sized & ~cut & (found.scores >= LEAST_SCORE)] for values in found))


def _are_sure(scores: np.ndarray) -> np.ndarray:
    """Judged against the best of them, since detectors differ in how high they score."""
    return 1 - scores <= max(DOUBT, 3 * (1 - scores.max(initial=0)))


def _distinct(parts: Sequence[Detections]) -> Detections:
    """One detection for each object: the surest."""
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, str))
    found = Detections(*map(np.concatenate, zip(nothing, *parts, strict=True)))
    kept: list[int] = []
    for row in np.argsort(-found.scores, kind="stable").tolist():
        if overlaps(found.corners[kept], found.corners[row]).max(initial=0) < SAME:
            kept.append(row)
    return Detections(*(values[kept] for values in found))


def _colours(picture: np.ndarray, moving: np.ndarray, box: np.ndarray, nearer: np.ndarray) -> np.ndarray:
    """Histograms of a box's stripes, weighted towards its middle and its foreground, less what is hidden."""
    left, top, right, bottom = np.rint(box).astype(int)
    width, height = 16, 8 * STRIPES
    patch = cv2.resize(picture[top:bottom, left:right], (width, height), interpolation=cv2.INTER_NEAREST)
    weights = 0.2 + cv2.resize(moving[top:bottom, left:right].astype(np.float32), (width, height))
    weights = weights * np.hanning(width)
    ys, xs = np.linspace(top, bottom, height)[:, None], np.linspace(left, right, width)
    whole = weights.sum()
    for other in nearer:
        weights[(other[0] <= xs) & (xs < other[2]) & (other[1] <= ys) & (ys < other[3])] = 0
    levels = (np.sqrt(patch / 256) * LEVELS).astype(int)  # finer in the dark, as most clothes are
    cells = levels @ [LEVELS**2, LEVELS, 1] + np.arange(height)[:, None] // 8 * LEVELS**3
    return (np.bincount(cells.ravel(), weights.ravel(), STRIPES * LEVELS**3) / whole).astype(np.float16)
