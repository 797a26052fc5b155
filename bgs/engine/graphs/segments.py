"""The end of every graph: masks are encoded and their objects detected, and those become a segment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from bgs.analysis.courses import poses_of, segment_course
from bgs.analysis.geometry import boxes_from, corners, region_mask, rescaled
from bgs.analysis.identities import identified
from bgs.analysis.nuisances import is_faint
from bgs.analysis.objects import BlobExtractor, Detections
from bgs.analysis.schemas import BOXES, SUPPRESSED, TRACKS, column, concatenate, table, take
from bgs.analysis.stitching import LANDMARKS, landmark_table
from bgs.analysis.tables import segment_tables
from bgs.engine.clip import Clip
from bgs.engine.planning.work import Donor, PlannedSegment
from bgs.engine.settings import CameraSettings
from bgs.footage.index import DELETED, Damaged
from bgs.methods.bands import finish
from bgs.methods.base import Output, Suppressed
from bgs.numerics.causes import FAINT
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.poses import MOVING, Landmark, Pose
from bgs.store.arrays import DamagedStore
from bgs.store.masks import encode, encode_uniform
from bgs.store.records import DamageRun, Idle
from bgs.store.segment import Extra, Segment
from bgs.time import SECOND

SAME_FRAME = 2000  # microseconds by which two indexes may differ on a frame's time


@dataclass(frozen=True)
class Sink:
    """All that tasks need to write one segment."""

    segment: Segment
    settings: CameraSettings
    times: np.ndarray
    numbers: np.ndarray
    checksums: np.ndarray
    versions: str
    generation: int
    donors: Sequence[Donor]
    idle: Idle = field(default_factory=Idle)

    @property
    def extras(self) -> list[Extra]:
        """The arrays that are saved beside the masks."""
        names: tuple[Extra, ...] = ("score", "background")
        return [name for name in names if getattr(self.settings.save, name)]

    @cached_property
    def inherited(self) -> dict[int, tuple[Segment, int] | Damaged]:
        """For each frame that a donor has: that segment and its place there, or why it has no mask."""
        found: dict[int, tuple[Segment, int] | Damaged] = {}
        for old, interval, lag, _ in reversed(self.donors):
            with suppress(DamagedStore):
                times, lost = old.times(), old.damage()
                there = np.searchsorted(times, self.times - lag)
                inexact = times[there.clip(max=len(times) - 1)] != self.times - lag
                there[inexact] = np.searchsorted(times, self.times[inexact] - lag - SAME_FRAME)
                near = times[there.clip(max=len(times) - 1)]
                same = (
                    (abs(near + lag - self.times) <= SAME_FRAME)
                    & (near >= interval.start)
                    & (near < interval.stop)
                )
                here = np.flatnonzero(same & (old.shape == self.segment.shape)).tolist()
                for frame in here:
                    if (run := lost.get(there[frame])) is None:
                        found[frame] = old, int(there[frame])
                    elif run.get("blind"):
                        found[frame] = Damaged(run["cause"], blind=True)
                    elif run.get("skimmed"):
                        found[frame] = Damaged(run["cause"], skimmed=True)
        return found

    def complete(
        self, tables: dict[str, pa.Table], damage: dict[int, Damaged], revision: int, moving: bool = False
    ) -> None:
        """Write the tables and the completion record."""
        edges = [*self.times.tolist(), self.segment.stop]
        runs: dict[str, list[DamageRun]] = {"damage": [], "blind": [], "skimmed": []}
        for (_, why), members in groupby(enumerate(sorted(damage)), lambda p: (p[1] - p[0], damage[p[1]])):
            frames = [frame for _, frame in members]
            first, stop = frames[0], frames[-1] + 1
            runs["blind" if why.blind else "skimmed" if why.skimmed else "damage"].append(
                DamageRun(
                    frames=[first, stop],
                    start=edges[first],
                    stop=edges[stop],
                    cause=why.cause,
                    transient=why.transient,
                )
            )
        facts: dict[str, Any] = {**runs, "versions": self.versions, "revision": revision}
        if moving:
            facts["moving"] = True
        if self.idle and len(tracks := tables["tracks"]):
            facts["idle"] = self.idle | {
                "busy": [int(column(tracks, "start").min()), int(column(tracks, "end").max())]
            }
        elif self.idle:
            facts["idle"] = self.idle
        self.segment.complete(self.times, self.numbers, tables, **facts)


class Opened(NamedTuple):
    """A planned segment on a worker."""

    sink: Sink
    clip: Clip
    own: range  # the segment's frames in the clip


def open_segment(planned: PlannedSegment, settings: CameraSettings) -> Opened:
    """Read the index of a planned segment's frames."""
    timeline, frames, clip = planned.context.load()
    own = range(*np.searchsorted(clip.times, planned.own).tolist())
    frames = frames[own.start : own.stop]
    columns = frames["time"].copy(), frames["number"].copy(), timeline.checksums(frames)
    return Opened(
        Sink(planned.segment, settings, *columns, planned.versions, planned.generation, planned.donors),
        clip,
        own,
    )


def surveyed(opened: Opened) -> Opened:
    """With a sink that knows how long the segment is idle. This decodes a keyframe or more."""
    sink, clip, own = opened
    assert clip.lookout
    idle = clip.lookout.idle(clip.lead + own.start, clip.lead + own.stop, sink.segment.stop)
    return opened._replace(sink=replace(sink, idle=idle))


class Part(NamedTuple):
    """Consecutive frames of a segment: their encoded masks, and the objects in them."""

    chunks: list[bytes]
    detections: Detections
    damage: dict[int, Damaged]
    revision: int  # the oldest among them
    poses: dict[int, tuple[str, Pose]]  # by position, each with the id of its donor, if it has one


def encode_and_detect(sink: Sink, first: int, outputs: Iterable[Output | Damaged]) -> Part:
    """The part that these finished single frames make, from position `first` in the segment."""
    segment, revision = sink.segment, sink.segment.revision
    extractor, chunks, damage = BlobExtractor(segment.shape), [], {}
    ignored = None
    if sink.settings.ignore:
        ignored = region_mask(sink.settings.ignore, segment.source_shape, segment.shape) * np.uint8(
            NOT_ANALYSED
        )
        watched = ~ignored
    stored, poses = _StoredOutputs(sink.extras), {}
    for frame, output in enumerate(outputs, first):
        earlier = sink.inherited.get(frame) if isinstance(output, Damaged) and not output.blind else None
        donor = ""
        if isinstance(earlier, Damaged):
            deleted = isinstance(output, Damaged) and output.cause == DELETED.cause
            output = earlier if earlier.blind or deleted else output  # else a skimmed frame proves unreadable
        elif earlier:
            with suppress(DamagedStore):
                output = stored.read(*earlier)
                revision, donor = min(revision, earlier[0].revision), earlier[0].id
        if isinstance(output, Damaged):
            damage[frame] = output
            chunks.append(encode_uniform(segment.shape, NOT_ANALYSED))
            continue
        if output.pose:
            poses[frame] = donor, output.pose
        if ignored is not None:
            output = output.at_full_size()
        mask = output.mask[0] if ignored is None else output.mask[0] & watched
        notes = [note for _, note in output.suppressed]
        extractor.add(mask, int(sink.times[frame]), notes, output.appearance, output.step)
        chunks.append(encode(mask if ignored is None else mask | ignored, output.step))
        for name in sink.extras:
            values = getattr(output, name)
            segment.extra(name).write(values if name == "score" else np.moveaxis(values, 1, -1), frame)
    return Part(chunks, extractor.detections(), damage, revision, poses)


def encode_bands(sink: Sink, first: int, damage: Sequence[Damaged | None], bands: Sequence[Output]) -> Part:
    """The same from bands, which hold only the frames that have None in `damage`."""
    assert sink.settings.method
    good: Iterator[Output] = finish(sink.settings.method, bands)
    return encode_and_detect(sink, first, (entry or next(good) for entry in damage))


def write_segment(sink: Sink, *parts: Part) -> None:
    """Store a segment's parts, with the tracks that run through them."""
    segment = sink.segment
    segment.write_masks([chunk for part in parts for chunk in part.chunks], sink.extras)
    damage = {frame: why for part in parts for frame, why in part.damage.items()}
    poses = {frame: pose for part in parts for frame, pose in part.poses.items()}
    course, landmarks = None, list[Landmark]()
    if poses or Damaged(MOVING, blind=True) in damage.values():
        course, landmarks = segment_course(sink.times, poses, damage, segment.shape, segment.source_shape)
        segment.write_course(course)
    detections = [part.detections for part in parts]
    tables = segment_tables(
        detections, stop=segment.stop, shape=segment.shape, source_shape=segment.source_shape, course=course
    )
    if landmarks:
        tables["landmarks"] = landmark_table(landmarks)
    if len(tracks := tables["tracks"]):
        checksums = sink.checksums[np.searchsorted(sink.times, column(tracks, "start"))]
        earlier = concatenate(TRACKS, map(_tracks_of, sink.donors))
        # With --fps, footage that has moved in time is sampled at other frames.
        slack = SAME_FRAME + (round(SECOND / sink.settings.fps) if sink.settings.fps else 0)
        tables["tracks"] = identified(tracks, tables["boxes"], checksums, sink.generation, earlier, slack)
    sink.complete(tables, damage, min(part.revision for part in parts), moving=bool(course))


def copy_segment(sink: Sink) -> None:
    """Make a segment from its donors alone."""
    idle: dict[str, Any] = {}
    for old, interval, lag, _ in sink.donors:
        if max(old.start, interval.start) + lag <= sink.segment.start < min(old.stop, interval.stop) + lag:
            with suppress(DamagedStore):
                idle = (old.record() or {}).get("idle", {})
                idle = {kind: min(sink.segment.stop, idle[kind] + lag) for kind in idle.keys() - {"busy"}}
    sink = replace(sink, idle=cast(Idle, idle))
    write_segment(sink, encode_and_detect(sink, 0, [Damaged(DELETED.cause)] * len(sink.times)))


def _stored_table(segment: Segment, name: str, schema: pa.Schema) -> pa.Table:
    with suppress(DamagedStore):
        if name in (segment.record() or {"tables": ()})["tables"]:
            return concatenate(schema, [segment.table(name)])
    return concatenate(schema, ())


def _tracks_of(donor: Donor) -> pa.Table:
    """A donor's tracks, at their new times."""
    tracks = _stored_table(donor.segment, "tracks", TRACKS)
    inside = (column(tracks, "start") < donor.interval.stop) & (column(tracks, "end") > donor.interval.start)
    tracks = take(tracks, np.flatnonzero(inside))
    changed = {name: column(tracks, name) + donor.lag for name in ("start", "peak_time", "last_time")}
    changed["identity"] = column(tracks, "identity") ^ donor.salt
    return table(TRACKS, {name: tracks[name] for name in TRACKS.names} | changed)


class _StoredOutputs:
    """Reads donors' frames back as a method gave them, each donor's masks in one pass where it can."""

    def __init__(self, extras: Sequence[Extra]) -> None:
        self._extras = extras
        self._next: tuple[Segment, int] | None = None
        self._facts, self._poses = cache(self._read_facts), cache(self._read_poses)

    @staticmethod
    def _read_facts(segment: Segment) -> tuple[np.ndarray, list[tuple[int, int, Suppressed]]]:
        spells = _stored_table(segment, "suppressed", SUPPRESSED)
        tracks, marks = _stored_table(segment, "tracks", TRACKS), _stored_table(segment, "boxes", BOXES)
        faint = column(tracks, "pieces")[is_faint(tracks)]
        marks = take(marks, np.flatnonzero(np.isin(column(marks, "piece"), faint)))
        times = column(marks, "time")
        columns = {"start": times, "end": times + 1, "cause": [FAINT] * len(marks), "box": marks["box"]}
        spells = concatenate(SUPPRESSED, [spells, table(SUPPRESSED, columns)])
        sizes = np.array(segment.source_shape[::-1]), np.array(segment.shape[::-1])
        boxes = boxes_from(rescaled(corners(column(spells, "box")), *sizes)).tolist()
        rows: list[dict[str, Any]] = spells.to_pylist()
        notes = [
            (r["start"], r["end"], Suppressed(r["cause"], tuple(box)))
            for r, box in zip(rows, boxes, strict=True)
        ]
        return segment.times(), notes

    @staticmethod
    def _read_poses(segment: Segment) -> list[Pose] | None:
        course = segment.course()
        landmarks = _stored_table(segment, "landmarks", LANDMARKS)
        return course and poses_of(course, landmarks, segment.shape, segment.source_shape)

    def read(self, segment: Segment, frame: int) -> Output:
        if self._next != (segment, frame):
            self._masks = segment.masks(range(frame, segment.frames))
        self._next = None
        output = Output(next(self._masks)[None])
        self._next = segment, frame + 1
        if "score" in self._extras:
            output.score = segment.extra("score").read(frame)
        if "background" in self._extras:
            output.background = np.moveaxis(segment.extra("background").read(frame), -1, 1)
        if poses := self._poses(segment):
            output.pose = poses[frame]
        times, notes = self._facts(segment)
        return replace(
            output, suppressed=[(0, note) for start, end, note in notes if start <= times[frame] < end]
        )
