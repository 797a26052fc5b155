"""Giving what is too slight to be an object to the object that it is a fragment of."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.analysis import geometry, linking
from bgs.analysis.schemas import group_starts
from bgs.analysis.tracklets import DOUBTFUL, Blobs
from bgs.time import SECOND

WHOLE = 1.0  # seconds of evidence that make a track an object of its own, however near it is to others
USUAL = 2.0  # seconds on each side, over which an object's usual size is taken
STRAY = 1.25  # a fragment that would make an object's box this many times its usual area stays outside it
INTACT = 0.8  # of an object's height, which its largest blob must have for its colours to count


class Shares(NamedTuple):
    """Each object's share of each blob. Most blobs are one object's; a merge has a share for each."""

    tracks: np.ndarray
    blobs: np.ndarray
    places: np.ndarray  # the object's corners
    carried: np.ndarray  # whether those are estimated


class Tracked(NamedTuple):
    """A row for each track in each frame, by track and then by frame, and the shares that make it up."""

    tracks: np.ndarray
    rows: Blobs
    colours: np.ndarray  # zeros where they are not known
    share_blobs: np.ndarray
    share_rows: np.ndarray


def gather(
    blobs: Blobs,
    colours: np.ndarray,
    shares: Shares,
    evidence: np.ndarray,
    stacked: np.ndarray,
    seconds: np.ndarray,
    spans: np.ndarray,
    size: np.ndarray,
) -> Tracked:
    """The finished tracks. `evidence` and `stacked` are for blobs, `seconds` and `spans` for frames."""
    covered, frames = geometry.areas(shares.places), blobs.frames[shares.blobs]
    areas = blobs.areas[shares.blobs] * covered / np.bincount(shares.blobs, covered)[shares.blobs]
    parts, part_of_share, leading = _united(
        Blobs(frames, shares.places, areas), shares.tracks * len(spans) + frames
    )
    order = np.lexsort((-parts.areas, parts.frames))
    parts, part_of_share = Blobs(*(field[order] for field in parts)), np.argsort(order)[part_of_share]
    tracks, blob, _, carried = (field[leading[order]] for field in shares)

    _, firsts, numbers = np.unique(tracks, return_index=True, return_inverse=True)
    support, seen = (
        np.bincount(numbers, each)[numbers] for each in (evidence[blob] * ~carried, spans[parts.frames])
    )
    whole = support.round(3) > WHOLE
    tracks = linking.merge_tracks(
        firsts[numbers], parts.frames, parts.places, spans[parts.frames], size, whole
    )
    slight = ~whole[tracks] & (support < 0.9 * DOUBTFUL * seen / SECOND)
    tracks = np.where(slight, tracks[linking.merge_blobs(*parts)], tracks)

    keys = tracks * len(spans) + parts.frames
    united, row_of_part, _ = _united(parts, keys)
    order = np.lexsort((~whole, keys))
    firsts = group_starts(keys[order])
    main = order[firsts]
    own = parts.places[main[row_of_part]]
    around = np.hstack([np.minimum(own, parts.places)[:, :2], np.maximum(own, parts.places)[:, 2:]])
    doubtful = np.flatnonzero(whole[main[row_of_part]] & ~whole & ~stacked[blob])
    usual = _usual(
        geometry.areas(parts.places[main]), tracks[main], seconds[united.frames], row_of_part[doubtful]
    )
    stray = doubtful[geometry.areas(around[doubtful]) > STRAY * usual]
    around[stray] = own[stray]
    places = geometry.enclosing(around[order], firsts)
    heights = parts.places[main, 3] - parts.places[main, 1]
    intact = ~carried[main] & (heights > INTACT * (places[:, 3] - places[:, 1]))
    rows, colours = united._replace(places=places), colours[blob[main]] * intact[:, None]
    return Tracked(tracks[main], rows, colours, shares.blobs, row_of_part[part_of_share])


def _united(blobs: Blobs, keys: np.ndarray) -> tuple[Blobs, np.ndarray, np.ndarray]:
    """One row for each key, in order; the new row of each old one; and the first old row of each new."""
    order = np.argsort(keys, kind="stable")
    firsts = group_starts(keys[order])
    new_rows = np.empty_like(order)
    new_rows[order] = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys)))
    places, areas = (
        geometry.enclosing(blobs.places[order], firsts),
        np.add.reduceat(blobs.areas[order], firsts),
    )
    return Blobs(blobs.frames[order[firsts]], places, areas), new_rows, order[firsts]


def _usual(areas: np.ndarray, tracks: np.ndarray, seconds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For some rows, the median area of their tracks at a few times before and after, as far as they last."""
    clock = seconds + tracks * (seconds.max() + 2 * USUAL + 1)
    times = clock[rows, None] + np.linspace(-USUAL, USUAL, 9)
    first, stop = (tracks.searchsorted(tracks[rows, None], side) for side in ("left", "right"))
    own, near = (
        (times >= clock[first]) & (times <= clock[stop - 1]),
        clock.searchsorted(times).clip(max=stop - 1),
    )
    return np.take_along_axis(
        np.sort(np.where(own, areas[near], np.inf)), own.sum(axis=1, keepdims=True) // 2, 1
    )[:, 0]
