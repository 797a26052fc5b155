"""Footage that already has results, and now belongs at another time or under another camera.

Its results must neither be lost nor be listed twice. So every day that a move touches is made again as a
draft, and all the drafts are published at one instant.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bgs.engine.planning.inventory import load_recordings, store_recordings
from bgs.footage import recording as files
from bgs.footage.identity import match, owned, parts, without
from bgs.footage.placement import LEAST_SUB_STREAM, Occupancy, in_name_order, place
from bgs.footage.recording import Piece, Recording
from bgs.location import Location
from bgs.store.ledger import CameraLedger, fetch_all
from bgs.store.tables import read_rows
from bgs.time import UNDATED, day_start

DayKey = tuple[str, str]  # a camera's folder and a day


class CameraDays(NamedTuple):
    """The days of a camera that bear on moves."""

    ledger: CameraLedger
    days: Sequence[str]  # all
    arrivals: Sequence[str]  # with recordings that have no time yet
    departures: Sequence[str]  # with recordings that are gone
    overruns: Sequence[str]  # perhaps with results past a midnight at which a day has since begun


class Arrival(NamedTuple):
    """Frames of a recording that have results elsewhere."""

    name: str
    ledger: CameraLedger  # where the results are
    days: Sequence[str]
    piece: Piece  # the time that they had, with the origin of the recording that now holds them


@dataclass
class Draft:
    """What moves in one day."""

    vacated: list[Piece] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    overrun_by: list[str] = field(default_factory=list)  # earlier days that hold its first results


def find_moves(cameras: Sequence[CameraDays]) -> dict[DayKey, Draft]:
    """The days to be drafted. Each gets a draft of its recordings, in which the vacated time is free."""
    search = _Search({camera.ledger.folder: camera for camera in cameras})
    for camera in cameras:
        for day in camera.overruns:
            search.end_overrun(camera, day)
        for day in camera.arrivals:
            search.examine((camera.ledger.folder, day))
    return search.drafts


class _Search:
    def __init__(self, cameras: Mapping[str, CameraDays]) -> None:
        self.cameras = cameras
        self.drafts: dict[DayKey, Draft] = {}
        self._tables: dict[DayKey, list[Recording]] = {}
        days = [(camera.ledger.folder, day) for camera in cameras.values() for day in camera.departures]
        wanted = days and any(camera.arrivals for camera in cameras.values())
        found = fetch_all(cameras[days[0][0]].ledger.root, self._checksums, days) if wanted else []
        self._gone = dict(zip(days, found, strict=False))

    def _checksums(self, key: DayKey) -> np.ndarray:
        table = read_rows(self._ledger(key).day(key[1]).table_location("files"), columns=["gone", "checksum"])
        return np.unique(table["checksum"].to_numpy()[table["gone"].to_numpy()]).astype(np.uint32)

    def _ledger(self, key: DayKey) -> CameraLedger:
        return replace(self.cameras[key[0]].ledger, drafts=frozenset([key[1]] * (key in self.drafts)))

    def _recordings(self, key: DayKey) -> list[Recording]:
        if key not in self._tables:
            self._tables[key] = load_recordings(self._ledger(key), [key[1]])[key[1]]
        return self._tables[key]

    def _draft(self, key: DayKey) -> Draft:
        self._recordings(key)
        if key not in self.drafts:
            self._ledger(key).day(key[1]).drafts.remove()  # one that a killed run left
        return self.drafts.setdefault(key, Draft())

    def _save(self) -> None:
        for key in self._tables.keys() & self.drafts.keys():
            store_recordings(
                self._ledger(key), key[1], [r for r in self._tables[key] if r.pieces or not r.gone]
            )
        self._tables.clear()

    def _owners(self, folder: str, start: int, end: int) -> list[str]:
        days = self.cameras[folder].days
        first = max(0, bisect_right(days, start, key=day_start) - 1)
        return list(days[first : max(first + 1, bisect_left(days, end, key=day_start))])

    def end_overrun(self, camera: CameraDays, day: str) -> None:
        """A day runs until the next on which a file starts, so a new one takes results from it."""
        folder = camera.ledger.folder
        layers = {piece.layer for recording in self._recordings((folder, day)) for piece in recording.pieces}
        for segment in (segment for layer in layers for segment in camera.ledger.day(day, layer).segments()):
            if (owner := self._owners(folder, segment.start, segment.start)[0]) != day:
                self._draft((folder, day))
                self._draft((folder, owner)).overrun_by[:] = [day]
        self._save()

    def examine(self, key: DayKey) -> None:
        """Find the results of the day's new recordings."""
        recordings = self._recordings(key)
        new = defaultdict(list)
        for recording in recordings:
            if recording.start is None and recording.frames:
                new[recording.checksum].append((recording, np.zeros(recording.frames, bool)))
        for source, checksums in self._gone.items():
            if np.isin(checksums, list(new)).any():
                for number, old in enumerate(self._recordings(source)):
                    if old.gone and old.pieces:
                        self._follow(source, number, key, new.get(old.checksum, ()))
        if key[1] == UNDATED:
            self._restore_name_order(key)
        else:
            self._replace_sub_streams(key)
        self._save()

    def _follow(
        self, source: DayKey, number: int, key: DayKey, new: Sequence[tuple[Recording, np.ndarray]]
    ) -> None:
        """Move a gone recording's frames to the first new one that is the same file."""
        old = self._recordings(source)[number]
        # A camera that writes the same file again and again, as one with no picture may, has renamed nothing.
        others = [*self._recordings(source), *self._recordings(key)] if new and source[0] == key[0] else []
        twins = (r for r in others if (r.checksum, r.size, r.frames) == (old.checksum, old.size, old.frames))
        if any(twin.pieces and not twin.gone for twin in twins):
            return
        for recording, claimed in new:
            if (found := match(old, recording)) and found.same_file:
                shared = (found.positions >= 0) & owned(old)[found.positions]
                if shared.any() and not (shared & claimed).any():
                    claimed |= shared
                    self._vacate(source, number, found.positions[shared], (key, recording, found.lag))
                    return

    def _restore_name_order(self, key: DayKey) -> None:
        """Undated files are joined in the order of their names, for as long as all of them remain."""
        recordings = self._recordings(key)
        if any(recording.gone and recording.pieces for recording in recordings):
            return
        present = [recording for recording in recordings if not recording.gone]
        pairs = zip(place(present), in_name_order(present), strict=True)
        moved = {now.name for now, ideal in pairs if (now.start, now.pieces) != (ideal.start, ideal.pieces)}
        if not any(recording.name in moved and recording.pieces for recording in present):
            return
        ideal = {recording.name: recording for recording in in_name_order(present)}
        for number, old in enumerate(recordings):
            if old.name in moved and old.pieces:
                self._vacate(key, number, owned(old), (key, old, 0))
        recordings[:] = ideal.values()

    def _replace_sub_streams(self, key: DayKey) -> None:
        """A sub-stream gives its time up to a sound main stream that has since come."""
        recordings, mains = self._recordings(key), Occupancy()
        subs = [number for number, recording in enumerate(recordings) if recording.sub and recording.pieces]
        for new in recordings if subs else ():
            if new.start is None and new.named_start is not None and not (new.sub or new.losses):
                mains.add(
                    Piece(0, new.frames, new.named_start, new.named_start, new.named_start + new.duration)
                )
        for number in subs:
            sub = recordings[number]
            covered = mains.covers(0, (sub.start or 0) + sub.index().frames["offset"])
            for piece in without(sub, covered).pieces if covered.any() else ():
                covered[piece.first : piece.stop] = piece.end - piece.start < LEAST_SUB_STREAM
            if covered.any():
                self._vacate(key, number, covered, None)

    def _vacate(
        self, source: DayKey, number: int, frames: np.ndarray, heir: tuple[DayKey, Recording, int] | None
    ) -> None:
        """Take frames from a recording, for an `heir`: its day, itself, and its `Match.lag`."""
        recordings = self._recordings(source)
        old, chosen = recordings[number], np.zeros(recordings[number].frames, bool)
        chosen[frames] = True
        self._draft(source)
        recordings[number] = without(old, chosen)
        for piece in (part for whole in old.pieces for part in parts(whole, old.index(), chosen)):
            days = self._owners(source[0], piece.start, piece.end)
            for day in days:
                self._draft((source[0], day)).vacated.append(piece)
            if heir:
                key, new, lag = heir
                ledger, start = self.cameras[source[0]].ledger, new.named_start or 0
                arrival = Arrival(new.name, ledger, days, piece._replace(origin=piece.origin + lag))
                for day in {key[1], *self._owners(key[0], start, start + new.duration + LEAST_SUB_STREAM)}:
                    self._draft((key[0], day)).arrivals.append(arrival)


class Samples(NamedTuple):
    """A few of the listed files of a camera."""

    camera: str
    footage: Location
    recordings: Sequence[Recording]


def recognise(
    stored: Mapping[str, tuple[CameraLedger, Sequence[str]]],
    listed: Sequence[Samples],
    source_fps: float | None,
) -> dict[str, str]:
    """For each stored camera, the listed one that holds its footage. `stored` gives the days to search."""
    samples = [
        (camera, recording if recording.about else files.probe(footage, recording, source_fps, None))
        for camera, footage, recordings in listed
        for recording in recordings
    ]

    def holders(ledger: CameraLedger, days: Sequence[str]) -> Iterator[str]:
        for old in (old for day in reversed(days) for old in load_recordings(ledger, [day])[day]):
            for camera, new in samples:
                likely = old.checksum == new.checksum or (old.images and not old.checksum)
                if likely and (found := match(old, new)) and (found.same_file or old.name == new.name):
                    yield camera

    names: dict[str, str] = {}
    for name, (ledger, days) in stored.items():
        if holder := next((camera for camera in holders(ledger, days) if camera not in names.values()), None):
            names[name] = holder
    return names
