"""`bgs forget`: the one way in which results are removed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bgs.analysis.schemas import TRACKS, column, concatenate
from bgs.engine.graphs.segments import Sink, copy_segment
from bgs.engine.planning.inventory import load_recordings, store_recordings
from bgs.engine.planning.source import fingerprint
from bgs.engine.planning.work import Donor, Interval
from bgs.engine.settings import CameraSettings
from bgs.engine.summary import analysed_time, close_day, recorded_table, summarise
from bgs.errors import BgsError
from bgs.footage.identity import without
from bgs.footage.recording import Recording
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.store.labels import LabelStore
from bgs.store.lease import borrowed
from bgs.store.ledger import CameraLedger, DayLedger, camera_records, commit, finish_commit
from bgs.store.records import CameraRecord
from bgs.store.root import upgrade
from bgs.store.segment import Segment
from bgs.store.splits import SplitStore
from bgs.time import FOREVER, Period, day_start


def forget(root: Location, periods: Mapping[str, Period]) -> None:
    """Remove all that is stored of the frames that start in each camera's period, and nothing else."""
    with borrowed(root):
        upgrade(root)
        finish_commit(root)
        records = camera_records(root)
        for name, period in periods.items():
            if name not in records:
                raise BgsError(f"another job has just changed {root}: run the command again")
            ledger = CameraLedger.of(root, records[name])
            if period == Period():
                ledger.write(records[name] | {"days": {}})
                ledger.remove()
            else:
                labelled = _identities(root, records[name], period) if ledger.labels.children() else None
                commit(root, [_drafted_without(ledger, records[name], period)])
                if labelled is not None:
                    _drop_labels(root, camera_records(root)[name], period, labelled)


def _identities(root: Location, record: CameraRecord, period: Period) -> np.ndarray:
    """Those of all tracks in the days that may hold any of the period."""
    ledger, tables = CameraLedger.of(root, record), []
    for day in _touched(record, period):
        about = record["days"][day]
        for layer in (ledger.day(day, number) for number in range(1 + len(about.get("layers", ())))):
            tables.append(layer.table("events") if about["complete"] else summarise(layer)["events"])
    return column(concatenate(TRACKS, tables), "identity")


def _drop_labels(root: Location, record: CameraRecord, period: Period, before: np.ndarray) -> None:
    """Remove the labels of the events of which nothing is left, given the `_identities` that there were.

    A group that was split goes whole, with its members' labels, if any of it lay in the period.
    """
    store, left = LabelStore(CameraLedger.of(root, record)), _identities(root, record, period)
    for splits in SplitStore.all_of(store.camera):
        groups = splits.groups()
        identities, start, end = (column(groups, name) for name in ("identity", "start", "end"))
        touched = ((start < period.stop) & (end > period.start)) | np.isin(
            identities, np.setdiff1d(before, left)
        )
        if numbers := set(column(groups, "group")[touched].tolist()):
            members = splits.table("members")
            before = np.append(before, column(members, "identity")[np.isin(members["group"], list(numbers))])
            splits.update([], numbers)
    for day in store.days():
        rows = store.read([day])
        identities, start, end = (column(rows, name) for name in ("identity", "start", "end"))
        # By their times, also those of events that have become part of others. A move makes times unsafe.
        within = (period.start <= start) & (end <= period.stop) & (not record.get("moves"))
        if (dropped := (within | np.isin(identities, before)) & ~np.isin(identities, left)).any():
            store.write(day, rows.filter(~dropped))


def _owned(record: CameraRecord) -> dict[str, Interval]:
    starts = [day_start(day) for day in record["days"]]
    return dict(zip(record["days"], map(Interval, starts, [*starts[1:], FOREVER]), strict=True))


def _touched(record: CameraRecord, period: Period) -> list[str]:
    """The days that may hold some of the period. A file may run on into the days after its own."""
    days, owned = list(record["days"]), _owned(record)
    return [
        day
        for day, later in zip(days, [*days[1:], days[-1]], strict=True)
        if period.overlaps(
            day_start(day), max(owned[day].stop, record["days"][day].get("until", owned[later].stop))
        )
    ]


def _drafted_without(ledger: CameraLedger, record: CameraRecord, period: Period) -> CameraRecord:
    days, owned, touched = list(record["days"]), _owned(record), _touched(record, period)
    drafts = replace(ledger, drafts=frozenset(touched))
    for day in touched:
        about = record["days"][day]
        near = [
            other for other in days if other < day and record["days"][other].get("until", 0) > day_start(day)
        ]
        stored = load_recordings(ledger, sorted({*near, *days[: days.index(day)][-1:], day}))
        kept = {
            other: [_without(recording, period) for recording in found] for other, found in stored.items()
        }
        pairs = zip(stored[day], kept[day], strict=True)
        if any(
            not old.gone and old.pieces != new.pieces for old, new in pairs
        ):  # a later run analyses it again
            about.update({"complete": False, "planned": False, "indexed": ""})
        recordings = [r for found in kept.values() for r in found if r.pieces or not r.gone]
        layers = [drafts.day(day, layer) for layer in range(1 + len(about.get("layers", ())))]
        for layer, draft in enumerate(layers):
            draft.drafts.remove()
            draft.write_table(
                "recorded", recorded_table(Timeline(ledger.root, recordings, None, layer), *owned[day])
            )
            _draft_layer(draft, record, period, about["complete"])
        store_recordings(drafts, day, [r for r in kept[day] if r.pieces or not r.gone])
        about.update({"draft": True, "digest": fingerprint(about.get("digest"), period.start, period.stop)})
        about["frames"] = sum(segment.frames for draft in layers for segment in draft.segments())
        if about["complete"]:
            about.update(close_day(layers, True, (), ()))
    return record


def _without(recording: Recording, period: Period) -> Recording:
    if not any(period.overlaps(piece.start, piece.end) for piece in recording.pieces):
        return recording
    offsets, forgotten = recording.index().frames["offset"], np.zeros(recording.frames, bool)
    for piece in recording.pieces:
        times = piece.times(offsets)
        forgotten[piece.first : piece.stop] = (times >= period.start) & (times < period.stop)
    return without(recording, forgotten)


def _draft_layer(draft: DayLedger, record: CameraRecord, period: Period, complete: bool) -> None:
    published = replace(draft, draft=False)
    kept = [part.describe() for old in published.segments() for part in _outside(draft, old, record, period)]
    finished = published.read_records(published.finished_ids()).values()
    retired = {found["id"] for found in finished if period.overlaps(found["start"], found["stop"])}
    draft.write_plan(
        {
            "segments": kept if complete else [],
            "previous": kept,
            "analysed": analysed_time(published),
            "retired": sorted(retired - {description["id"] for description in kept}),
        }
    )
    if not complete:  # in place of tables that the day had when it last was
        for name, table in summarise(draft).items():
            draft.write_table(name, table)
    draft.checkpoints.remove()
    draft.stage.remove()


def _outside(ledger: DayLedger, old: Segment, record: CameraRecord, period: Period) -> Iterator[Segment]:
    """The segment, or new ones of its frames before and after the period."""
    if not period.overlaps(old.start, old.stop):
        yield old
        return
    if period.start <= old.start and old.stop <= period.stop:
        return
    times, settings = old.times(), CameraSettings.stored(record["settings"])
    edges, (first, stop) = (
        [*times.tolist(), old.stop],
        np.searchsorted(times, [period.start, period.stop]).tolist(),
    )
    for a, b in ((0, first), (stop, old.frames)):
        if a < b:
            extent = {"start": edges[a], "stop": edges[b], "frames": b - a}
            new = ledger.segment(old.describe() | extent | {"id": f"{old.id[:7]}{fingerprint(old.id, a, b)}"})
            columns = times[a:b], old.numbers()[a:b], np.zeros(b - a, np.int64)
            donor = Donor(old, Interval(edges[a], edges[b]))
            copy_segment(Sink(new, settings, *columns, "", record.get("generation", 0), [donor]))
            yield new
