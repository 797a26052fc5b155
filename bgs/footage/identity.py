"""Knowing footage by its content: which frames two recordings share, and handing their times over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os.path import splitext
from typing import NamedTuple

import numpy as np

from bgs.footage.index import FrameIndex
from bgs.footage.recording import NAME_PRECISION, Piece, Recording, frame_ends, runs

_JITTER = 2000  # microseconds: containers round times differently
_INDEXED_CONTAINERS = (".mp4", ".mov", ".m4v")  # these show when they have been cut short


class Match(NamedTuple):
    """How a new recording's frames lie among an old one's."""

    lag: int  # an offset in the old one, less the same frame's in the new
    positions: np.ndarray  # for each new frame, its position in the old one, or -1
    same_file: bool  # nothing contradicts: the old file may have grown, or been cut short or damaged


def match(old: Recording, new: Recording, damaged: Sequence[tuple[int, int]] = ()) -> Match | None:
    """The frames that they share, if any. A frame may differ where the old one's time was `damaged`."""
    if not (old.frames and new.frames) or old.images != new.images:
        return None
    if old.columns == new.columns:
        return Match(0, np.arange(new.frames), True)
    before, now = old.index().frames, new.index().frames
    if "crc" in before:
        # Containers frame H.264 and HEVC differently, but leave the slices as they are.
        remuxed = (
            "slice" in before.keys() & now.keys()
            and now["slice"].any()
            and not _share_a_keyframe(before, now)
        )
        theirs, ours = (frames["slice" if remuxed else "crc"] for frames in (before, now))
    elif (old.size, old.frames) == (new.size, new.frames):  # up to 0.2.1, images were known by size and date
        theirs, ours = before["number"], now["number"]
    else:
        theirs, ours = before["stamp"], now["seen"]
    lag = _lag(before, theirs, now, ours)
    positions = np.searchsorted(before["offset"], now["offset"] + lag - _JITTER).clip(max=old.frames - 1)
    present = abs(before["offset"][positions] - now["offset"] - lag) <= _JITTER
    equal = present & (theirs[positions] == ours)
    # Quiet frames of different footage may be coded alike, so frames count only with their keyframe.
    groups = np.cumsum(now["key"])
    related = np.isin(groups, groups[equal & (now["key"] > 0)])
    if not related.any():
        return None
    differs = present & ~(equal & related)
    if "packet" in now:  # either file may end inside its last packet
        differs &= (now["packet"] < now["packet"].max()) & (before["packet"] < before["packet"].max())[
            positions
        ]
    for start, stop in damaged:
        times = (old.start or 0) + before["offset"][positions]
        differs &= ~np.isin(groups, groups[present & (times >= start) & (times < stop)])
    distinct = np.isin(groups, groups[differs])
    if not old.images and old.size == new.size and 2 * distinct.sum() < new.frames:
        # Damage and repair alter a few bytes in place. A recorder that reuses a file alters whole groups.
        distinct &= (2 * np.bincount(groups, equal) < np.bincount(groups))[groups]
    positions = np.where(present & ~distinct, positions, -1)
    if not (positions >= 0).any():
        return None
    excerpt = new.frames < old.frames and new.name.lower().endswith(_INDEXED_CONTAINERS) and not new.losses
    return Match(lag, positions, not (distinct.any() or excerpt))


def _share_a_keyframe(before: dict[str, np.ndarray], now: dict[str, np.ndarray]) -> bool:
    return bool(np.isin(now["crc"][now["key"] > 0], before["crc"]).any())


def _lag(
    before: dict[str, np.ndarray], theirs: np.ndarray, now: dict[str, np.ndarray], ours: np.ndarray
) -> int:
    """The commonest lag of the keyframes that occur once in each, or else that of the frames' numbers."""

    def singles(frames: dict[str, np.ndarray], values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = np.flatnonzero(frames["key"])
        found, first, counts = np.unique(values[keys], return_index=True, return_counts=True)
        return found[counts == 1], frames["offset"][keys[first[counts == 1]]]

    for (old_values, old_offsets), (new_values, new_offsets) in (
        (singles(before, theirs), singles(now, ours)),
        (singles(before, before["number"]), singles(now, now["number"])),
    ):
        _, there, here = np.intersect1d(old_values, new_values, return_indices=True)
        if len(there):
            lags, votes = np.unique(old_offsets[there] - new_offsets[here], return_counts=True)
            return int(lags[votes.argmax()])
    return 0


def keeps_its_time(old: Recording, new: Recording, found: Match) -> bool:
    """Whether the new recording's name agrees with the time that their shared frames already have."""
    if old.named_start is None or new.named_start is None:
        return old.name == new.name or found.same_file
    same_name = old.named_start == new.named_start
    return same_name or abs(old.named_start + found.lag - new.named_start) < NAME_PRECISION


def owned(recording: Recording) -> np.ndarray:
    """For each frame, whether it has a time."""
    mask = np.zeros(recording.frames, bool)
    for piece in recording.pieces:
        mask[piece.first : piece.stop] = True
    return mask


def parts(piece: Piece, index: FrameIndex, chosen: np.ndarray) -> list[Piece]:
    """The pieces that the chosen frames of a piece make, at the times that they have."""
    inside = np.zeros(len(index), bool)
    inside[piece.first : piece.stop] = chosen[piece.first : piece.stop]
    edges = [piece.start, *piece.times(index.frames["offset"])[1:].tolist(), piece.end]
    return [
        piece._replace(first=a, stop=b, start=edges[a - piece.first], end=edges[b - piece.first])
        for a, b, *_ in runs(index, inside, piece.origin)
    ]


def without(recording: Recording, frames: np.ndarray) -> Recording:
    """The recording after it has given up the times of these frames."""
    index = recording.index()
    kept = np.ones(recording.frames, bool)
    kept[frames] = False
    return replace(recording, pieces=tuple(part for p in recording.pieces for part in parts(p, index, kept)))


def trimmed(recording: Recording) -> Recording:
    """A gone recording with no more of its index than its pieces need."""
    if not recording.pieces or 2 * recording.owned_frames > recording.frames:
        return recording
    index = recording.index()
    first, stop = min(p.first for p in recording.pieces), max(p.stop for p in recording.pieces)
    first = int(np.flatnonzero(np.r_[1, index.frames["key"][1 : first + 1]])[-1])
    columns = {name: values[first:stop] for name, values in index.frames.items()}
    pieces = tuple(p._replace(first=p.first - first, stop=p.stop - first) for p in recording.pieces)
    part = replace(index, frames=columns, duration=int(frame_ends(index)[stop - 1]), losses=())
    return replace(recording, pieces=pieces).with_index(part)


def take_over(old: Recording, new: Recording, found: Match) -> tuple[Recording, Recording]:
    """Both recordings, after the new one has taken the times of the frames that they share."""
    before, now = old.index(), new.index()
    taken = np.flatnonzero((found.positions >= 0) & ~owned(new) & owned(old)[found.positions])
    if not len(taken):
        return old, new
    given = np.zeros(old.frames, bool)
    given[found.positions[taken]] = True
    pieces = list(new.pieces)
    for piece in (part for whole in old.pieces for part in parts(whole, before, given)):
        chosen = np.zeros(new.frames, bool)
        chosen[taken] = (found.positions[taken] >= piece.first) & (found.positions[taken] < piece.stop)
        pieces += [
            run._replace(start=max(run.start, piece.start), end=min(run.end, piece.end), layer=piece.layer)
            for run in runs(now, chosen, piece.origin + found.lag)
        ]
    if new.images and (now.frames["stamp"][taken] != before.frames["stamp"][found.positions[taken]]).any():
        stamps = now.frames["stamp"].copy()  # segments are named by these
        stamps[taken] = before.frames["stamp"][found.positions[taken]]
        new = new.with_index(replace(now, frames=now.frames | {"stamp": stamps}))
    if new.start is None:
        renumbered = int(before.frames["number"][found.positions[taken[0]]] - now.frames["number"][taken[0]])
        numbered_from = old.numbered_from + renumbered if new.named_start is None else 0
        new = replace(new, start=(old.start or 0) + found.lag, numbered_from=numbered_from)
    return without(old, found.positions[taken]), replace(new, pieces=tuple(sorted(pieces)))


class Relatives:
    """Finds, among many recordings, the few that may share frames with another."""

    def __init__(self, recordings: Iterable[Recording] = ()) -> None:
        self._numbers: defaultdict[object, list[int]] = defaultdict(list)
        for number, recording in enumerate(recordings):
            self.add(number, recording)

    def add(self, number: int, recording: Recording) -> None:
        """Have `of` give this number for the recording's relatives."""
        for key in self._keys(recording):
            self._numbers[key].append(number)

    def of(self, recording: Recording) -> list[int]:
        """Those of the same name, then those of the same minutes, first frame or size."""
        return list(dict.fromkeys(n for key in self._keys(recording) for n in self._numbers.get(key, ())))

    @staticmethod
    def _keys(recording: Recording) -> list[object]:
        if not recording.frames:
            return []
        if (start := recording.named_start) is None:
            return [
                recording.name,
                ("stem", splitext(recording.name)[0]),
                ("checksum", recording.checksum),
                ("size", recording.size),
            ]
        minute = 60 * NAME_PRECISION
        return [recording.name, *range(start // minute, (start + recording.duration) // minute + 1)]


def hand_over(recordings: Sequence[Recording], damaged: Sequence[tuple[int, int]]) -> list[Recording]:
    """One day's recordings, after files have taken the times of the gone ones whose frames they hold.

    That is all that becomes of a file that is touched, renamed, grown or cut short.
    """
    result = list(recordings)
    relatives = Relatives()
    for number, recording in enumerate(result):
        if recording.gone:
            relatives.add(number, recording)
    wanting = [n for n, new in enumerate(result) if not new.gone and new.owned_frames < new.frames]
    for by_name in (True, False):  # so that identical files each keep their own time
        for number in wanting:
            for other in relatives.of(result[number]):
                old, new = result[other], result[number]
                if new.owned_frames == new.frames:
                    break
                if old.pieces and by_name == (old.name == new.name) and could_overlap(old, new):
                    found = match(old, new, damaged)
                    if found and keeps_its_time(old, new, found):
                        result[other], result[number] = take_over(old, new, found)
    return [trimmed(r) if r.gone else r for r in result if r.pieces or not r.gone]


def could_overlap(old: Recording, new: Recording) -> bool:
    """Whether their names allow that they hold the same moment."""
    if old.named_start is None or new.named_start is None or old.named_start == new.named_start:
        return True
    return (
        -old.duration + NAME_PRECISION <= old.named_start - new.named_start <= new.duration - NAME_PRECISION
    )
