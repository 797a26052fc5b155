"""Giving new frames their times. Frames that have one keep it, and no two in a layer share one."""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bgs.footage.identity import Relatives, could_overlap, keeps_its_time, match, owned
from bgs.footage.naming import natural_key
from bgs.footage.recording import NAME_PRECISION, Piece, Recording, runs
from bgs.time import FOREVER, SECOND

NAME_JITTER = 3 * SECOND  # some recorders name a file by when its first keyframe reached them
LEAST_SUB_STREAM = 2 * SECOND  # less of it beside the main stream is only their cuts differing
_PART_NUMBER = re.compile(r"_\d{1,3}(?=\.\w+$)")


class Occupancy:
    """The time that pieces own, layer by layer."""

    def __init__(self, recordings: Iterable[Recording] = ()) -> None:
        self.layers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for piece in (piece for recording in recordings for piece in recording.pieces):
            self.add(piece)

    def add(self, piece: Piece) -> None:
        """Mark the piece's time as owned."""
        insort(self.layers[piece.layer], (piece.start, piece.end))

    @property
    def end(self) -> int:
        """Where the last piece ends, or 0."""
        return max((spans[-1][1] for spans in self.layers.values() if spans), default=0)

    def around(self, layer: int, time: int) -> tuple[int, int]:
        """The end of the last piece that starts before `time`, and the start of the next."""
        spans = self.layers[layer]
        at = bisect_left(spans, (time,))
        return spans[at - 1][1] if at else -FOREVER, spans[at][0] if at < len(spans) else FOREVER

    def fitted(self, piece: Piece, slack: int = NAME_PRECISION) -> Piece | None:
        """The piece, less than `slack` shorter at either end, if its layer has room for that."""
        before, after = self.around(piece.layer, (piece.start + piece.end) // 2)
        start, end = max(piece.start, before), min(piece.end, after)
        fits = (
            max(start - piece.start, piece.end - end) < slack and 2 * (end - start) > piece.end - piece.start
        )
        return piece._replace(start=start, end=end) if fits else None

    def fills(self, layer: int, start: int, stop: int) -> bool:
        """Whether pieces own all of this time, but for the gaps that files' names cannot resolve."""
        spans = self.layers[layer]
        for at in range(max(0, bisect_left(spans, (start + 1,)) - 1), len(spans)):
            if start >= stop or spans[at][0] - start >= NAME_PRECISION:
                break
            start = max(start, spans[at][1])
        return stop - start < NAME_PRECISION

    def covers(self, layer: int, times: np.ndarray) -> np.ndarray:
        """For each time, whether a piece owns it."""
        starts, ends = np.array([(-FOREVER, -FOREVER), *self.layers[layer]]).T
        return times < ends[np.searchsorted(starts, times, "right") - 1]


def place(recordings: Sequence[Recording], neighbours: Sequence[Recording] = ()) -> list[Recording]:
    """One day's recordings in stream order, with a time for every frame that is not a copy of another.

    `neighbours` are those of other days that may reach into this one.
    """
    result = sorted(recordings, key=_stream_order)
    if result and result[0].named_start is None:
        return _place_undated(result)
    everyone = [*result, *neighbours]
    taken, own = Occupancy(everyone), Occupancy(result)
    relatives = Relatives(everyone)
    for number in sorted(range(len(result)), key=lambda number: result[number].sub):
        new = everyone[number]
        if new.gone or (new.start is not None and new.owned_frames == new.frames):
            continue
        free, start = ~owned(new), new.start
        for old in (everyone[other] for other in relatives.of(new) if other != number):
            found = old.pieces and could_overlap(old, new) and match(old, new)
            if found and keeps_its_time(old, new, found):
                free &= (found.positions < 0) | ~owned(old)[found.positions]
                start = (old.start or 0) + found.lag if start is None else start
        if start is None:
            start = _start(new, everyone[number - 1] if number else None, own)
        pieces = _free_pieces(new, free, start, taken)
        for piece in pieces:
            own.add(piece)
        start = pieces[0].origin if pieces and not new.pieces else start
        everyone[number] = replace(new, start=start, pieces=_joined(new, pieces))
    return everyone[: len(result)]


def in_name_order(recordings: Sequence[Recording]) -> list[Recording]:
    """Undated recordings as a first run would place them."""
    return place([replace(recording, start=None, pieces=()) for recording in recordings])


def _stream_order(recording: Recording) -> tuple:
    return recording.named_start or 0, natural_key(recording.name), recording.name, not recording.gone


def _place_undated(recordings: list[Recording]) -> list[Recording]:
    """Frames follow their own file's where there is room, and otherwise all others."""
    taken, count = Occupancy(recordings), sum(recording.owned_frames for recording in recordings)
    for number, new in sorted(enumerate(recordings), key=lambda pair: pair[1].start is None):
        if new.start is None:
            new = replace(new, start=taken.end, numbered_from=count)
        pieces = []
        if not new.gone and new.owned_frames < new.frames:
            for piece in runs(new.index(), ~owned(new), new.start or 0):
                lag = 0 if piece.start >= 0 and taken.fitted(piece, slack=1) else taken.end - piece.start
                pieces.append(_shifted(piece, lag))
                taken.add(pieces[-1])
                count += piece.stop - piece.first
        recordings[number] = replace(new, pieces=_joined(new, pieces))
    return recordings


def _start(new: Recording, previous: Recording | None, own: Occupancy) -> int:
    """A file that seems to overlap the one before by less than a name can resolve follows on from it."""
    assert new.named_start is not None
    if previous and previous.start is not None and not previous.gone and _continues(new, previous):
        return previous.start + previous.duration
    slack = min(NAME_JITTER, max(NAME_PRECISION, new.duration // 3))
    ends = [own.around(layer, new.named_start + 1)[0] for layer in list(own.layers)]
    end = min(ends, key=lambda end: abs(end - (new.named_start or 0)), default=0)
    return end if 0 < end - new.named_start < slack else new.named_start


def _continues(recording: Recording, previous: Recording) -> bool:
    """An export cut into NAME, NAME_1, NAME_2 gives every part the time of the first."""
    whole, before = (_PART_NUMBER.sub("", file.name) for file in (recording, previous))
    return recording.named_start == previous.named_start and whole == before


def _free_pieces(new: Recording, free: np.ndarray, start: int, taken: Occupancy) -> list[Piece]:
    """Room for the `free` frames, which is marked as taken."""
    if not free.any():
        return []
    index, pieces = new.index(), []
    if new.sub:  # it shows what the main stream shows, so it only fills that one's gaps
        free = free & ~taken.covers(0, start + index.frames["offset"])
    for piece in runs(index, free, start):
        length = piece.end - piece.start
        if new.sub and length < LEAST_SUB_STREAM and not free.all():
            continue
        fitted = _in_best_layer(piece, taken)
        # A sliver at the edge of a file whose other frames have a time is no footage of its own.
        if length >= NAME_PRECISION or not new.pieces or fitted.layer == new.pieces[0].layer:
            pieces.append(fitted)
            taken.add(fitted)
    return pieces


def _in_best_layer(piece: Piece, taken: Occupancy) -> Piece:
    """In the layer whose footage it continues, or else in the lowest that has room."""

    def gap(option: Piece) -> int:
        return min(NAME_JITTER, option.start - taken.around(option.layer, option.start)[0])

    layers = range(max((layer for layer, spans in taken.layers.items() if spans), default=0) + 2)
    best = min(filter(None, (taken.fitted(piece._replace(layer=layer)) for layer in layers)), key=gap)
    if best.layer and gap(best) == NAME_JITTER:  # by microseconds, so that a time still names one frame
        return taken.fitted(_shifted(piece, best.layer)._replace(layer=best.layer)) or best
    return best


def _shifted(piece: Piece, lag: int) -> Piece:
    return piece._replace(origin=piece.origin + lag, start=piece.start + lag, end=piece.end + lag)


def _joined(recording: Recording, added: Sequence[Piece]) -> tuple[Piece, ...]:
    """Its pieces with those added, as few as give the same times."""
    pieces: list[Piece] = []
    for piece in sorted([*recording.pieces, *added]):
        last = pieces[-1] if pieces else None
        same = last and (last.stop, last.origin, last.layer) == (piece.first, piece.origin, piece.layer)
        if last and same and 0 <= piece.start - last.end < NAME_PRECISION:
            pieces[-1] = last._replace(stop=piece.stop, end=piece.end)
        else:
            pieces.append(piece)
    return tuple(pieces)
