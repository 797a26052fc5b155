"""Descriptions of work. They are small: a task reads the part of the index that it needs from OUT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgs.engine.clip import Clip, clip_of
from bgs.engine.settings import CameraSettings
from bgs.errors import BgsError
from bgs.footage import recording as files
from bgs.footage.index import Format
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.store.ledger import DayLedger
from bgs.store.segment import Segment
from bgs.store.tables import read_rows


class Interval(NamedTuple):
    """A stretch of time, without its end."""

    start: int
    stop: int


@dataclass(frozen=True)
class FrameRange:
    """Consecutive frames of one format, and how to find them."""

    interval: Interval
    count: int
    form: Format
    shape: tuple[int, int]  # as analysed
    fps: float | None
    layer: int
    footage: Location
    rows: dict[Location, list[int]]  # their recordings, in each `files.parquet`
    tiles: Sequence[Segment] | None  # where they come from, if not from the decoder
    since: int | None = None  # where the footage starts by which blind frames are told; None to keep them

    @property
    def tiled(self) -> bool:
        """Whether a band of rows can be read without the rest of the frame."""
        return self.tiles is not None and all(segment.shape == self.shape for segment in self.tiles)

    def load(self) -> tuple[Timeline, np.ndarray, Clip]:
        """Their timeline, their records in it, and a clip of them."""
        recordings = [
            r for table, rows in self.rows.items() for r in files.from_table(read_rows(table, rows))
        ]
        timeline = Timeline(self.footage, recordings, self.fps, self.layer)
        frames = timeline.frames(
            self.interval.start if self.since is None else self.since, self.interval.stop
        )
        lead = int(np.searchsorted(frames["time"], self.interval.start))
        if len(frames) - lead != self.count:
            raise BgsError(
                f"{next(iter(self.rows))} has changed since the job planned its work: run it again"
            )
        clip = clip_of(
            timeline, frames, self.form, self.shape, self.tiles, None if self.since is None else lead
        )
        return timeline, frames[lead:], clip

    def clip(self) -> Clip:
        """A clip of them."""
        return self.load()[2]


class Donor(NamedTuple):
    """Earlier results for some frames of a planned segment.

    Its events pass on their ids, and its masks stand for frames that can no longer be read.
    """

    segment: Segment
    interval: Interval  # the part of it that counts
    lag: int = 0  # a frame's new time, less its old one
    salt: int = 0  # the two cameras' `camera_salt`, combined


@dataclass(frozen=True)
class PlannedSegment:
    """A segment, and all that a task needs to make it."""

    segment: Segment
    own: Interval  # holds exactly its frames
    context: FrameRange  # those, and the others that the method looks at
    inputs: str  # its id, but for a suffix that tells a second attempt from the first
    versions: str  # of its files: damage is looked at again when they change
    generation: int
    donors: Sequence[Donor] = ()
    wanted: bool = False  # by this run
    copied: bool = False  # its files are all gone, so only the donors have its frames
    quick: bool = False  # it is skimmed where its keyframes show nothing


@dataclass(frozen=True)
class Unit:
    """Segments that run in order, as one piece of work: a window, or an online method's chain."""

    settings: CameraSettings
    ledger: DayLedger
    segments: Sequence[PlannedSegment]
    warm_up: FrameRange | None = None
    training: FrameRange | None = None
    fps: float = 25.0
    growing: bool = False  # more footage is likely to follow the last
