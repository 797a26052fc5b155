"""The footage around events, and decoding it with no keyframe interval read twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bgs.analysis.schemas import column
from bgs.engine.clip import Clip
from bgs.exports.request import Request
from bgs.footage.listing import locate
from bgs.footage.recording import Recording
from bgs.footage.timeline import FileSlice, Timeline
from bgs.results.camera import CameraResults
from bgs.results.rows import Row, event_rows
from bgs.time import SECOND, Period

DELETED, PARTLY_DELETED = "the footage has been deleted", "part of the footage has been deleted"
UNREADABLE = "part of the footage is unreadable"
BATCH_SPAN = 60 * SECOND  # of keyframes; more would leave a busy camera to one core


class Event(NamedTuple):
    """An event's times, and its row of `bgs events`."""

    start: int
    stop: int
    row: Row


class Span(NamedTuple):
    """A stretch of one camera's time: an event with its padding, or several that overlap."""

    camera: CameraResults
    start: int
    stop: int
    events: list[Event]

    @property
    def length(self) -> int:
        """In microseconds."""
        return self.stop - self.start


def spans(request: Request, camera: CameraResults, merge: bool) -> list[Span]:
    """The camera's matching events with their padding, in order of time."""
    table = request.events(camera)
    starts, stops = (column(table, name).tolist() for name in ("start", "end"))
    found: list[Span] = []
    for event in sorted(map(Event, starts, stops, event_rows(camera, table)), key=lambda event: event.start):
        start, stop = event.start - request.padding, event.stop + request.padding
        if merge and found and start <= found[-1].stop:
            found[-1] = found[-1]._replace(stop=max(stop, found[-1].stop))
            found[-1].events.append(event)
        else:
            found.append(Span(camera, start, stop, [event]))
    return found


@dataclass(frozen=True)
class Excerpt:
    """A span's footage, at its own frame rate."""

    span: Span
    timeline: Timeline
    frames: np.ndarray  # those that remain; none unless they show some event
    recorded: np.ndarray  # also those whose files have been deleted

    @property
    def stop(self) -> int:
        """When the last frame ends."""
        return min(self.span.stop, self.timeline.end_of(self.frames, len(self.frames) - 1))

    @property
    def fps(self) -> float:
        """The mean frame rate."""
        return len(self.frames) * SECOND / (self.stop - int(self.frames["time"][0]))

    @property
    def files(self) -> list[str]:
        """The names of those that hold the frames, in order."""
        pieces = np.unique(self.frames["piece"]).tolist()
        return list(dict.fromkeys(self.timeline.recording(piece).name for piece in pieces))

    @property
    def keyframe(self) -> int:
        """The time from which a decoder has to start."""
        first = self.frames[0]
        index = self.timeline.recording(first["piece"]).index().frames
        key = np.flatnonzero(index["key"][: first["position"] + 1]).max(initial=0)
        return int(first["time"] - index["offset"][first["position"]] + index["offset"][key])

    def problem(self, event: Event) -> str | None:
        """Which of the event's footage has been deleted."""
        if not _shows(self.frames, event):
            return DELETED
        return PARTLY_DELETED if len(self.frames) < len(self.recorded) else None


def excerpts(camera: CameraResults, chosen: Iterable[Span]) -> Iterator[Excerpt]:
    """The footage of each of a camera's spans."""

    @lru_cache(maxsize=1)
    def every_frame(analysed: Timeline) -> Timeline:
        """Whatever --fps the job had."""
        return Timeline(analysed.root, analysed.recordings, layer=analysed.layer)

    @lru_cache(maxsize=64)
    def is_deleted(timeline: Timeline, piece: int) -> bool:
        return _is_deleted(timeline, timeline.recording(piece))

    for span in chosen:
        timeline = every_frame(camera.timeline(Period(span.start, span.stop)))
        recorded = timeline.frames(span.start, span.stop)
        deleted = [piece for piece in np.unique(recorded["piece"]).tolist() if is_deleted(timeline, piece)]
        frames = recorded[~np.isin(recorded["piece"], deleted)]
        shows = any(_shows(frames, event) for event in span.events)
        yield Excerpt(span, timeline, frames if shows else frames[:0], recorded)


def _shows(frames: np.ndarray, event: Event) -> bool:
    first, stop = np.searchsorted(frames["time"], [event.start, event.stop])
    return first < stop


def _is_deleted(timeline: Timeline, recording: Recording) -> bool:
    """Whether the file is missing now, or its name has since been given to other footage."""
    reused = recording.gone and any(r.name == recording.name and not r.gone for r in timeline.recordings)
    return reused or not locate(timeline.root, recording.name).exists()


def batches(found: Iterable[Excerpt]) -> Iterator[list[Excerpt]]:
    """A camera's excerpts in groups that one pass of the decoder serves. One with no frames is alone."""
    batch: list[Excerpt] = []
    kind, first, last = None, 0, 0
    for excerpt in found:
        frames = excerpt.frames
        own = (excerpt.timeline, frames["format"][0]) if len(frames) else None
        keyframe = excerpt.keyframe if own else 0
        if not (own and own == kind and keyframe <= min(last, first + BATCH_SPAN)):
            yield from [batch] if batch else []
            batch, kind, first, last = [], own, keyframe, keyframe
        batch.append(excerpt)
        last = max([last, *frames["time"][-1:]])
    yield from [batch] if batch else []


def file_slices(timeline: Timeline, frames: np.ndarray) -> list[FileSlice]:
    """What it takes to read these frames, also from a file that has come back since the last run."""
    return [replace(cut, gone=False) for cut in timeline.slices(frames)]


def footage(batch: Sequence[Excerpt]) -> Clip:
    """All frames of a batch, each once, at the size of the first."""
    timeline, frames = batch[0].timeline, np.concatenate([excerpt.frames for excerpt in batch])
    frames = frames[np.unique(frames["time"], return_index=True)[1]]
    height, width, space, _ = timeline.formats[frames["format"][0]]
    return Clip(file_slices(timeline, frames), frames["time"], frames["key"], (height, width), space)
