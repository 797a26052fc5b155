"""The task that labels some events of a camera."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.events import event_boxes
from bgs.analysis.geometry import areas, corners, shared_area
from bgs.analysis.schemas import BOXES, column, concatenate, take
from bgs.classification.detector import detect
from bgs.classification.verdict import Verdict, Vote, verdict, votes
from bgs.classification.views import best_views, crop_around
from bgs.location import Location
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.stored import position_at
from bgs.store.arrays import read_json
from bgs.store.ledger import CAMERA_RECORD
from bgs.store.segment import Segment
from bgs.time import Period

MOST_SEGMENTS = 6  # of a long event, among which its views are chosen


class CameraAddress(NamedTuple):
    """What a task needs to open a camera's results. The camera's record is too large for an argument."""

    root: Location
    footage: Location
    folder: str
    layer: int

    @classmethod
    def of(cls, camera: CameraResults) -> CameraAddress:
        """The address of these results."""
        return cls(camera.ledger.root, camera.footage, camera.ledger.folder, camera.layer)

    def open(self) -> CameraResults:
        """The results."""
        record: Any = read_json(self.root / "index" / self.folder / CAMERA_RECORD) | {"folder": self.folder}
        about = {"footage": self.footage.url}
        return CameraResults(self.root, about, record, self.layer)


def label_events(address: CameraAddress, events: pa.Table, detector: str) -> list[Verdict | None]:
    """The verdict on each of these `EVENTS`, or None where its footage cannot be read."""
    camera = address.open()
    starts, ends = column(events, "start"), column(events, "end")
    segments = camera.segments(Period(int(starts.min()), int(ends.max())))
    tables: dict[str, pa.Table] = {}
    verdicts = []
    for row in range(len(events)):
        own = [segment for segment in segments if segment.start < ends[row] and starts[row] < segment.stop]
        own = own[:: 1 + len(own) // (MOST_SEGMENTS + 1)]
        tables = {s.id: tables[s.id] if s.id in tables else boxes_of(s) for s in own}
        seen: list[list[Vote]] = []
        found = None
        for segment, time, box in _views(
            take(events, np.array([row])), own, concatenate(BOXES, tables.values())
        ):
            frame = pictures.frame_of(camera, segment, position_at(segment.times(), time))
            if not frame.lost:
                aspect = pictures.source_index(camera, segment).pixel_aspect
                crop = crop_around(box, np.array(segment.source_shape[::-1]), aspect)
                seen.append(votes(detect(detector, frame.picture, *crop), box))
                found, sure = verdict(seen)
                if sure:
                    break
        verdicts.append(found)
    return verdicts


def boxes_of(segment: Segment) -> pa.Table | None:
    """The segment's `boxes`, if it has any."""
    return segment.table("boxes") if "boxes" in (segment.record() or {})["tables"] else None


def _views(
    event: pa.Table, segments: list[Segment], boxes: pa.Table
) -> Iterator[tuple[Segment, int, np.ndarray]]:
    """The segment, time and box (corners) of an event's best views, given all the `boxes` of its segments."""
    own = event_boxes(event, [boxes])
    if not len(own):
        return
    times, places = column(own, "time"), corners(column(own, "box"))
    beside = np.isin(column(boxes, "time"), times) & ~np.isin(column(boxes, "piece"), column(event, "pieces"))
    rows = np.searchsorted(times, column(boxes, "time")[beside])
    covered = np.bincount(rows, shared_area(places[rows], corners(column(boxes, "box")[beside])), len(times))
    owners = np.searchsorted([segment.start for segment in segments], times, "right") - 1
    sizes = np.array([segment.source_shape[::-1] for segment in segments])[owners]
    for row in best_views(places, column(own, "area"), np.minimum(1, covered / areas(places)), sizes):
        yield segments[owners[row]], int(times[row]), places[row]
