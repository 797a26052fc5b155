"""The end of every route: masks become compressed chunks and sightings, and those become a segment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from bgs.analysis.geometry import region_mask
from bgs.analysis.objects import Observer, Sightings
from bgs.analysis.tables import segment_tables
from bgs.engine.plan import DayPlan, Span
from bgs.engine.settings import Settings
from bgs.footage.index import Damaged
from bgs.methods.bands import finish
from bgs.methods.base import Output
from bgs.numerics.labels import BACKGROUND, NOT_ANALYSED
from bgs.store.arrays import encode, encode_uniform
from bgs.store.segment import Extra, Segment


@dataclass(frozen=True)
class Sink:
    """All that tasks need to write one segment."""

    segment: Segment
    settings: Settings
    times: np.ndarray
    numbers: np.ndarray
    versions: str
    earlier: Sequence[Segment]  # may hold results for footage that has since been deleted or archived

    @classmethod
    def of(cls, plan: DayPlan, span: Span) -> Sink:
        frames, segment = plan.timeline.frames(*span.own), span.segment
        earlier = [
            old
            for old in plan.superseded
            if old.start < segment.stop and old.stop > segment.start and old.shape == segment.shape
        ]
        return cls(
            segment, plan.settings, frames["time"].copy(), frames["number"].copy(), span.versions, earlier
        )

    @property
    def extras(self) -> list[Extra]:
        names: tuple[Extra, ...] = ("score", "background")
        return [name for name in names if getattr(self.settings.save, name)]

    @cached_property
    def inherited(self) -> dict[int, tuple[Segment, int]]:
        """For each frame that an earlier segment holds intact: that segment, and its position there."""
        found: dict[int, tuple[Segment, int]] = {}
        for old in self.earlier:
            lost = old.damage()
            _, here, there = np.intersect1d(self.times, old.times(), return_indices=True)
            found |= {
                h: (old, t) for h, t in zip(here.tolist(), there.tolist(), strict=True) if t not in lost
            }
        return found

    def damage_runs(self, damage: dict[int, str]) -> list[dict[str, Any]]:
        edges, runs = [*self.times.tolist(), self.segment.stop], []
        for (_, cause), members in groupby(enumerate(sorted(damage)), lambda p: (p[1] - p[0], damage[p[1]])):
            frames = [frame for _, frame in members]
            first, stop = frames[0], frames[-1] + 1
            runs.append({"frames": [first, stop], "start": edges[first], "stop": edges[stop], "cause": cause})
        return runs


class Part(NamedTuple):
    """Consecutive frames of a segment, digested."""

    chunks: list[bytes]
    sightings: Sightings
    damage: dict[int, str]


def digest(sink: Sink, first: int, outputs: Iterable[Output | Damaged]) -> Part:
    """`outputs` are finished single frames, from position `first` in the segment."""
    segment = sink.segment
    observer, chunks, damage = Observer(segment.shape), [], {}
    ignored, empty = None, encode_uniform(segment.shape, BACKGROUND)
    if sink.settings.ignore:
        ignored = region_mask(sink.settings.ignore, segment.source_shape, segment.shape) * np.uint8(
            NOT_ANALYSED
        )
        watched, empty = ~ignored, encode(ignored)
    for frame, output in enumerate(outputs, first):
        if isinstance(output, Damaged) and output.transient and frame in sink.inherited:
            output = _stored_output(*sink.inherited[frame], sink.extras)
        if isinstance(output, Damaged):
            damage[frame] = output.cause
            chunks.append(encode_uniform(segment.shape, NOT_ANALYSED))
            continue
        mask = output.mask[0] if ignored is None else output.mask[0] & watched
        if observer.add(mask, int(sink.times[frame]), [note for _, note in output.suppressed]):
            chunks.append(empty)
        else:
            chunks.append(encode(mask if ignored is None else mask | ignored))
        for name in sink.extras:
            values = getattr(output, name)
            segment.extra(name).write(values if name == "score" else np.moveaxis(values, 1, -1), frame)
    return Part(chunks, observer.sightings(), damage)


def digest_bands(sink: Sink, first: int, damage: Sequence[Damaged | None], bands: Sequence[Output]) -> Part:
    """`damage` has an entry for each frame; the bands hold only the frames that have None there."""
    assert sink.settings.method
    good: Iterator[Output] = finish(sink.settings.method, bands)
    return digest(sink, first, (entry or next(good) for entry in damage))


def write_segment(sink: Sink, *parts: Part) -> None:
    segment = sink.segment
    segment.write_masks([chunk for part in parts for chunk in part.chunks], sink.extras)
    sightings = [part.sightings for part in parts]
    tables = segment_tables(
        sightings, stop=segment.stop, shape=segment.shape, source_shape=segment.source_shape
    )
    damage = sink.damage_runs({frame: cause for part in parts for frame, cause in part.damage.items()})
    segment.complete(sink.times, sink.numbers, tables, damage=damage, versions=sink.versions)


def _stored_output(segment: Segment, frame: int, extras: Sequence[Extra]) -> Output:
    score = segment.extra("score").read(frame) if "score" in extras else None
    background = (
        np.moveaxis(segment.extra("background").read(frame), -1, 1) if "background" in extras else None
    )
    return Output(next(segment.masks(range(frame, frame + 1)))[None], score, background)
