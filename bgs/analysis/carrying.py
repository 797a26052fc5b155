"""An object's own boxes while it shares a blob with others, or is partly hidden."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.analysis import geometry
from bgs.analysis.matching import BURIED, HIDDEN, RECENT, Sightings
from bgs.analysis.schemas import pairs_where
from bgs.analysis.tracklets import Blobs

DRIFT = 1.5  # seconds for which an object keeps its own velocity in a merge that it is not seen to leave
SMALLEST = 0.5  # of an object's box; a smaller blob does not hide it
CLAIM = 0.3  # of the smaller of a box and a blob, which they must share for the blob to be the object's
FIT = 1.3  # the ratio of sizes up to which blobs are taken to show the whole object, and no more
ROUNDS = 3  # of claiming blobs and moving onto them
SMOOTHING = 0.4  # seconds on each side over which such a move is spread


class Guess(NamedTuple):
    """An object's boxes in consecutive frames."""

    frames: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray  # the blob that it is known to be in, or -1
    trusted: np.ndarray  # whether that blob, if nothing shares it, says more than the guess


def guess(
    blobs: Blobs,
    seconds: np.ndarray,
    before: Sightings | None,
    after: Sightings | None,
    steps: np.ndarray,
    rows: np.ndarray,
    solo: np.ndarray,
) -> Guess:
    """An object moves with the blobs on its way, and drifts within them.

    The way is given as its `rows`, the `steps` or tracklets that they belong to, and which steps are `solo`.
    """
    seen = before or after
    assert seen
    passed, places = blobs.frames[rows], blobs.places[rows]
    frames = np.arange(
        int(before.frames) + 1 if before else passed[0], int(after.frames) if after else passed[-1] + 1
    )
    known, alone = np.full(len(frames), -1), np.zeros(len(frames), bool)
    shifts, inner = (
        np.zeros((len(frames), 2)),
        np.diff(steps) == 0,
    )  # a blob's centre jumps when another joins
    known[passed - frames[:1]], alone[passed - frames[:1]] = rows, solo[steps]
    shifts[passed[1:][inner] - frames[:1]] = np.diff(places[:, :2] + places[:, 2:], axis=0)[inner] / 2
    moved = shifts.sum(axis=0)
    centres = seen.centres + shifts.cumsum(axis=0) - (0 if before else moved)
    elapsed = seconds[frames, None] - seen.seconds
    if before and after:
        duration = after.seconds - before.seconds
        share = elapsed / duration
        centres += share * (after.centres - before.centres - moved)
        sizes = before.sizes + share * (after.sizes - before.sizes)
        return Guess(frames, centres, sizes, known, alone & (duration > HIDDEN))
    away = abs(elapsed[:, 0])
    early = np.argmin(abs(away - RECENT))
    drift = seen.velocities - (centres[early] - seen.centres) / elapsed[early]
    centres += drift * DRIFT * np.tanh(elapsed / DRIFT)
    room = geometry.areas(blobs.places[known]) * (known >= 0) / seen.sizes.prod()
    held = away <= away[alone | (room >= SMALLEST)].max(initial=0)
    held &= away < away[((room > BURIED) | (room < SMALLEST)) & ~alone].min(initial=np.inf) + DRIFT
    return Guess(frames[held], centres[held], np.tile(seen.sizes, (held.sum(), 1)), known[held], alone[held])


def fit(
    blobs: Blobs, seconds: np.ndarray, taken: np.ndarray, guesses: list[Guess], size: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fits guesses to the blobs not `taken`. For each share of a blob: its guess, row and corners."""
    if not guesses:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 4))
    frames, centres, sizes, known, trusted = map(np.concatenate, zip(*guesses, strict=True))
    numbers = np.repeat(np.arange(len(guesses)), [len(each.frames) for each in guesses])
    clock = seconds[frames] + numbers * (seconds[-1] + 1)
    first, stop = clock.searchsorted(clock - SMOOTHING), clock.searchsorted(clock + SMOOTHING, "right")
    places = np.hstack([centres - sizes / 2, centres + sizes / 2])
    reach = places + np.hstack([-sizes, sizes])

    def near(boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (_overlap(reach[boxes], blobs.places[rows]) > 0) | (rows == known[boxes])

    boxes, rows = pairs_where(
        blobs.frames.searchsorted(frames), blobs.frames.searchsorted(frames, "right"), near
    )
    for _ in range(ROUNDS):
        claimed = (_overlap(places[boxes], blobs.places[rows]) > CLAIM) | (rows == known[boxes])
        free = claimed & ~taken[rows]
        fitted = _fitted(places, boxes[free], rows[free], blobs.places, trusted)
        shifts = (fitted - places).reshape(-1, 2, 2).mean(axis=1)
        sums = np.vstack([[0, 0], shifts.cumsum(axis=0)])
        places += np.tile((sums[stop] - sums[first]) / (stop - first)[:, None], 2)
    fitted = np.rint(fitted)
    lows = fitted[:, :2].clip(0, size - 1)
    fitted = np.hstack([lows, fitted[:, 2:].clip(lows + 1, size)])
    return numbers[boxes[claimed]], rows[claimed], fitted[boxes[claimed]]


def _overlap(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much of the smaller box of each pair lies in the other."""
    return geometry.shared_area(ones, others) / np.minimum(geometry.areas(ones), geometry.areas(others))


def _fitted(
    places: np.ndarray, boxes: np.ndarray, rows: np.ndarray, blobs: np.ndarray, trusted: np.ndarray
) -> np.ndarray:
    """The boxes moved onto the blobs that they claim. Each side of a blob belongs to the box furthest out."""
    outward = np.array([-1, -1, 1, 1])
    own, sides = places * outward, blobs[rows] * outward
    furthest, extent, mine = np.full(blobs.shape, -np.inf), *np.full((2, *places.shape), -np.inf)
    np.maximum.at(furthest, rows, own[boxes])
    np.maximum.at(extent, boxes, sides)
    np.maximum.at(mine, boxes, np.where(own[boxes] == furthest[rows], sides, -np.inf))
    seen = extent > -np.inf
    extent = np.where(seen, extent, own)
    owned = seen & ((mine == extent) | (own > extent))
    pulls = (extent - own) * outward * owned
    low, high, both = pulls[:, :2], pulls[:, 2:], owned[:, :2] & owned[:, 2:]
    ratio = (extent[:, :2] + extent[:, 2:]) / (own[:, :2] + own[:, 2:])
    # Blobs that are too small or too large for it move a box no further than it takes to hold, or be held.
    least = np.clip(0, np.minimum(low, high), np.maximum(low, high))
    shifts = np.where(both, least, np.where(ratio > 1 / FIT, low + high, 0))
    exact = both & (((ratio > 1 / FIT) & (ratio < FIT)) | trusted[:, None])
    return places + np.where(np.tile(exact, 2), pulls, np.tile(shifts, 2))
