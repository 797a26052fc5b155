"""Events' lasting ids. A track has an identity, which passes to the track that replaces it."""

from __future__ import annotations

import hashlib

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import corners
from bgs.analysis.schemas import TRACKS, column, table
from bgs.analysis.tracks import is_flicker

LEAST_OVERLAP = 0.1  # of the smaller of two boxes, for them to show the same object
_BASE32 = np.array([*map(ord, "abcdefghijklmnopqrstuvwxyz234567")], np.uint32)


def camera_salt(folder: str) -> int:
    """What sets one camera's ids apart from another's, even where their footage is the same."""
    return int.from_bytes(hashlib.blake2b(folder.encode(), digest_size=7).digest())


def event_ids(identities: np.ndarray, salt: int) -> list[str]:
    """The ids that users see. They begin with a letter, so that no spreadsheet takes one for a number."""
    # SplitMix64's last step scatters the bits, and gives no two numbers the same result.
    bits = (identities ^ salt).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * np.uint64(factor)
    letters = _BASE32[bits[:, None] >> np.arange(0, 64, 5, dtype=np.uint64) & 31]
    return np.insert(letters, 0, ord("e"), axis=1).view("U14").ravel().tolist()


def identified(
    tracks: pa.Table, boxes: pa.Table, checksums: np.ndarray, generation: int, earlier: pa.Table, slack: int
) -> pa.Table:
    """A segment's `tracks` with their identities: those of the `earlier` tracks of the same objects, or new.

    A new one comes from the track's start and the `checksums` of its first frame, so any run gives the same.
    An object is looked for within `slack` microseconds of where the earlier track had it.
    """
    pieces = column(tracks, "pieces")
    identities, generations = pieces ^ (checksums << 24), np.full(len(pieces), generation)
    old_identities, old_generations = column(earlier, "identity"), column(earlier, "generation")
    _, new, old = np.intersect1d(identities, old_identities, return_indices=True)
    successors = dict(zip(new.tolist(), old.tolist(), strict=True))
    flicker = is_flicker(column(earlier, "seen"), column(earlier, "peak_area"))
    times, places = column(boxes, "time"), corners(column(boxes, "box"))
    owners = np.searchsorted(pieces, column(boxes, "piece"))
    detections = [
        (column(earlier, time), corners(column(earlier, box)))
        for time, box in (("peak_time", "peak_box"), ("start", "first_box"), ("last_time", "last_box"))
    ]
    oldest_first = np.lexsort((column(earlier, "start"), old_generations, flicker))
    for row in oldest_first[~np.isin(oldest_first, old)].tolist():
        for when, where in detections:
            near = np.arange(*np.searchsorted(times, when[row] + np.array([-slack, slack])))
            near = near[[owner not in successors for owner in owners[near].tolist()]] if len(near) else near
            if len(near) and (best := _best(where[row], places[near])) is not None:
                successors[int(owners[near[best]])] = row
                break
    for successor, row in successors.items():
        identities[successor], generations[successor] = (
            old_identities[row],
            min(generation, old_generations[row]),
        )
    columns = {name: tracks[name] for name in TRACKS.names}
    return table(TRACKS, columns | {"identity": identities, "generation": generations})


def _best(box: np.ndarray, others: np.ndarray) -> int | None:
    """Which of the other boxes is most like this one, if any overlaps it enough. All are corners."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    area, areas = (box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(axis=1)
    best = int(np.argmax(shared / (area + areas - shared)))
    return best if shared[best] >= LEAST_OVERLAP * min(area, areas[best]) else None
