"""A day's `files.parquet`: every recording that was ever indexed there, brought up to date with a listing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from bgs.errors import UsageError
from bgs.footage import recording as files
from bgs.footage.identity import hand_over, match
from bgs.footage.placement import Occupancy, place
from bgs.footage.recording import NAME_PRECISION, Recording
from bgs.location import Location
from bgs.store.ledger import CameraLedger
from bgs.store.tables import write_table
from bgs.time import FOREVER, day_start


@dataclass(frozen=True)
class DayFiles:
    """Where a day's recordings are stored, and how its files are indexed."""

    ledger: CameraLedger
    day: str
    earlier: Sequence[str]  # the days whose footage may reach into this one
    later: Sequence[str]
    footage: Location
    source_fps: float | None


class Inventory(NamedTuple):
    """What the driver needs to know of a day's recordings."""

    until: int  # where their frames end
    gone: int
    retry: bool
    unplaced: bool  # some have no time yet
    regular: bool  # each is one whole piece, as format 1 first assumed


def load_recordings(ledger: CameraLedger, days: Iterable[str]) -> dict[str, list[Recording]]:
    """The stored recordings of each of these days, which are in order."""
    found, covered = {}, -FOREVER
    for day in days:
        stored = ledger.day(day).table_location("files").is_file()
        found[day] = files.from_table(ledger.day(day).table("files"), covered) if stored else []
        covered = max(covered, _until(found[day]))
    return found


def store_recordings(ledger: CameraLedger, day: str, recordings: Sequence[Recording]) -> None:
    """Write a day's `files.parquet`."""
    write_table(
        ledger.day(day).table_location("files"), files.to_table(recordings), durable=True, by_rows=True
    )


def to_index(day: DayFiles, listed: Sequence[Recording]) -> list[int]:
    """Which of the listed videos are not yet known as they now are."""
    live = {r.name: r for r in load_recordings(day.ledger, [day.day])[day.day] if not r.gone}
    return [n for n, now in enumerate(listed) if not (now.images or _is_current(live.get(now.name), now))]


def index_files(footage: Location, source_fps: float | None, listed: Sequence[Recording]) -> list[Recording]:
    """The listed files with their indexes."""
    return [files.probe(footage, recording, source_fps, None) for recording in listed]


def update(day: DayFiles, listed: Sequence[Recording], placing: bool, *indexed: list[Recording]) -> Inventory:
    """Take a listing in, indexing what is not among `indexed`. No frame loses its time.

    Without `placing`, new frames are given none yet, as they may prove to have moved here from elsewhere.
    """
    stored = load_recordings(day.ledger, [*day.earlier, day.day])
    known = stored.pop(day.day)
    ingested = bool(listed and listed[0].about)
    if ingested:
        recordings = _with_ingested(known, listed)
    else:
        recordings = _with_listed(day, known, listed, {r.name: r for batch in indexed for r in batch})
    wanting = [r for r in recordings if not r.gone and r.owned_frames < r.frames]
    if placing and not ingested:  # a frame with no time in a tile store has no tiles either
        reached = max(((r.named_start or 0) + r.duration for r in wanting), default=-FOREVER)
        stored |= load_recordings(day.ledger, [later for later in day.later if day_start(later) < reached])
        neighbours = [r for found in stored.values() for r in found if _until([r]) > day_start(day.day)]
        recordings = place(recordings, neighbours)
    store_recordings(day.ledger, day.day, recordings)
    return Inventory(
        _until(recordings),
        gone=sum(recording.gone for recording in recordings),
        retry=any(not recording.gone and recording.deserves_retry for recording in recordings),
        unplaced=any(recording.start is None for recording in recordings),
        regular=not wanting
        and all(len(r.pieces) == 1 and not (r.losses or r.pieces[0].layer) for r in recordings),
    )


def _until(recordings: Iterable[Recording]) -> int:
    return max((piece.end for recording in recordings for piece in recording.pieces), default=-FOREVER)


def _is_current(old: Recording | None, now: Recording) -> bool:
    if old is None or old.deserves_retry:
        return False
    return (old.size, old.version, old.named_start) == (now.size, now.version, now.named_start)


def _with_listed(
    day: DayFiles, known: list[Recording], listed: Sequence[Recording], indexed: Mapping[str, Recording]
) -> list[Recording]:
    live = {recording.name: recording for recording in known if not recording.gone}
    folders = {recording.name: recording for recording in known if recording.images and recording.frames}
    present = []
    for now in listed:
        old = live.get(now.name)
        if old and _is_current(old, now):
            present.append(replace(live.pop(now.name), sub=now.sub, named_end=now.named_end))
            continue
        new = indexed.get(now.name) or files.probe(day.footage, now, day.source_fps, folders.get(now.name))
        if old and not (old.frames or new.frames) and old.named_start == new.named_start:
            new = replace(new, start=old.start)
        present.append(new)
    gone = [r for r in known if r.gone] + [replace(r, gone=True) for r in live.values()]
    changed = gone and any(recording.owned_frames < recording.frames for recording in present)
    return hand_over([*gone, *present], _damage(day) if changed else ())


def _damage(day: DayFiles) -> list[tuple[int, int]]:
    """The time of the frames that were found damaged. A repaired file differs there, and is yet the same."""
    ledger = day.ledger.published.day(day.day)
    records = ledger.read_records(segment.id for segment in ledger.segments())
    return [(run["start"], run["stop"]) for record in records.values() for run in record["damage"]]


def _with_ingested(known: list[Recording], ingested: Sequence[Recording]) -> list[Recording]:
    """A tile store's recordings keep the times that they have there, so those must not be other footage's.

    They can be, if the store was made afresh from an archive that has changed.
    """
    taken, same = Occupancy(ingested), {(r.columns, r.pieces) for r in ingested}
    gone = []
    for old in (r for r in known if r.pieces and (r.columns, r.pieces) not in same):
        if all(taken.fitted(piece, slack=1) for piece in old.pieces):
            gone.append(replace(old, gone=True))
        elif any(_displaces(new, old) for new in ingested):
            raise UsageError(
                f"the tile store has other footage at the time of {old.name}, which has results here:"
                " run on the footage itself, or choose another folder"
            )
    return [*ingested, *gone]


def _displaces(new: Recording, old: Recording) -> bool:
    """Whether it holds different frames in time that the old recording owns."""
    for theirs, ours in product(old.pieces, new.pieces):
        shared = min(theirs.end, ours.end) - max(theirs.start, ours.start)
        if theirs.layer == ours.layer and shared >= min(NAME_PRECISION, theirs.end - theirs.start):
            found = match(old, new)
            if not (found and abs(theirs.origin + found.lag - ours.origin) < NAME_PRECISION):
                return True
    return False
