"""Someone who stays for longer than a method remembers the ground, and shows only when they move."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bgs.analysis.geometry import areas, corners, enclosing, shared_area
from bgs.analysis.places import series, stays_put, travelled, watched
from bgs.analysis.schemas import column
from bgs.time import FOREVER, SECOND

SETTLED = 90 * SECOND  # a briefer track that ends in mid-picture was more likely lost than forgotten
LONGEST_REST = 120 * SECOND  # between two movements of someone who was seen to settle
LONGEST_PAUSE = 10 * SECOND  # and between those of anything else
MOVEMENTS = 3  # the fewest that make a stay; two may be two visits
MOSTLY = 2 / 3  # of the box around a track, for it not to leave a place
ROOM = 4  # times the area of the largest box, within which all of a stay lies


def stays(
    tracks: pa.Table, left: np.ndarray, seconds: np.ndarray, slight: np.ndarray, since: np.ndarray
) -> np.ndarray:
    """The first row of each track's stay: an arrival, the movements in its place, and a departure from there.

    Some tracks `left` the picture. `seconds` are those with an analysed frame, and a stay does not reach
    across a gap in them. A `slight` track is no event by itself, and continues only the stay of someone who
    settled there before its `since`.
    """
    start, end = column(tracks, "start"), column(tracks, "end")
    first, last, whole, peak = (
        corners(column(tracks, name)) for name in ("first_box", "last_box", "box", "peak_box")
    )
    still, going, long = stays_put(tracks), travelled(tracks), end - start >= SETTLED
    settled, passing = long & ~left, left & ~long  # a car that clips a corner hardly moves in the picture
    # What is left of a mask at its end may be any part of the object.
    margin = (peak[:, 2:] - peak[:, :2] - last[:, 2:] + last[:, :2]).clip(0)
    around = (last + np.hstack([-margin, margin])).clip(np.tile(whole[:, :2], 2), np.tile(whole[:, 2:], 2))
    places = np.where(still[:, None], whole, around)
    largest, latest, moved = areas(peak), end.copy(), np.zeros(len(tracks), bool)
    awaited = end + np.select(
        [slight | passing, settled, still], [-FOREVER, LONGEST_REST, LONGEST_PAUSE], -FOREVER
    )

    def continues(row: int, stay: int, box: np.ndarray, within: bool) -> bool:
        early, shared = latest[stay] - start[row], shared_area(places[stay], box)
        if not shared or not watched(seconds, min(latest[stay], start[row]) - 1, start[row]):
            return False
        if passing[row] and not settled[stay]:
            return False
        if slight[row] and not (within and settled[stay] and since[row] > start[stay]):
            return False
        if within and early <= SECOND:
            return True
        if 2 * shared < areas(box) or (early > SETTLED and not moved[stay]):
            return False  # it is beside the other, or was there before that one came
        # A brief departure follows movements. Without any, the object was motionless, and that ends an event.
        return within or long[row] or (moved[stay] and settled[stay])

    def choose(row: int, open_: np.ndarray) -> int | None:
        # A large place, as of a tangle of traffic, must not take in all that drives through it.
        inside = settled[open_] & (shared_area(places[open_], whole[row]) >= MOSTLY * areas(whole[row]))
        within = still[row] or (inside.any() and not going[row])
        box = whole[row] if within else first[row]
        stay = open_[shared_area(places[open_], box).argmax()]
        joined = enclosing(np.stack([places[stay], box]), np.zeros(1, int))[0]
        if areas(joined) > ROOM * max(largest[stay], largest[row]) or not continues(row, stay, box, within):
            return None
        moved[stay] = within or shared_area(joined, last[row]) > 0
        places[stay] = joined if moved[stay] else places[row]
        settled[stay] = settled[row] or (settled[stay] and moved[stay])
        largest[stay], latest[stay] = max(largest[stay], largest[row]), max(latest[stay], end[row])
        pause = LONGEST_REST if settled[stay] else LONGEST_PAUSE if moved[stay] else -FOREVER
        awaited[stay] = latest[stay] + pause
        return stay

    firsts = series(start, awaited, choose)
    lasting = np.bincount(firsts, 1 + MOVEMENTS * long)[firsts] >= MOVEMENTS
    return np.where(lasting, firsts, np.arange(len(tracks)))
