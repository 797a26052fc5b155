"""Footprints: every pixel that a track ever covered, as runs along the rows of the mask.

The code is the lengths of gap, run, gap, run..., each less the length two before it, as zigzag LEB128.
An outline changes little from row to row, so most rows take two bytes.
"""

from __future__ import annotations

import numpy as np

from bgs.analysis.schemas import offsets
from bgs.numerics.jit import kernel

# A run is a pair of places, start and stop. A place is a footprint's number, shifted, plus a pixel's.
SHIFT = 32
PIXEL = (1 << SHIFT) - 1


def union(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ordered runs that do not touch, over the same places. Sorts its arguments in place."""
    starts.sort()
    stops.sort()
    lasts = np.flatnonzero(starts[1:] > stops[:-1])
    return np.append(starts[:1], starts[lasts + 1]), np.append(stops[lasts], stops[-1:])


def divided(
    runs: np.ndarray, width: int, blobs: np.ndarray, firsts: np.ndarray, boxes: np.ndarray, bases: np.ndarray
) -> np.ndarray:
    """The starts and stops of blobs' runs, as places, when each run goes to the objects that share its blob.

    Blob b has the objects from `firsts[b]` to `firsts[b + 1]`, from left to right. Each has a box, as
    corners, and the place at which its footprint begins, which is negative if it has none. Pixels outside
    all the boxes go to an object beside them, so none is lost.
    """
    places = np.empty((2, (firsts[blobs + 1] - firsts[blobs]).sum()), np.int64)
    return places[:, : _divide(runs, width, blobs, firsts, boxes, bases, places)]


@kernel
def _divide(
    runs: np.ndarray,
    width: int,
    blobs: np.ndarray,
    firsts: np.ndarray,
    boxes: np.ndarray,
    bases: np.ndarray,
    places: np.ndarray,
) -> int:
    count = 0
    for index in range(len(runs)):
        start, stop = np.int64(runs[index].start), np.int64(runs[index].start + runs[index].length)
        first, last, row = firsts[blobs[index]], firsts[blobs[index] + 1] - 1, start // width
        leftmost = -1
        for share in range(last, first - 1, -1):
            if boxes[share, 1] <= row < boxes[share, 3]:
                leftmost = share
        reach = stop  # the objects to the right have all from here on
        for share in range(last, first - 1, -1):
            if leftmost < 0 or boxes[share, 1] <= row < boxes[share, 3]:
                low = start if share == max(first, leftmost) else max(start, row * width + boxes[share, 0])
                high = min(stop, max(reach, row * width + boxes[share, 2]))
                reach = min(reach, low)
                if low < high and bases[share] >= 0:
                    places[0, count], places[1, count] = bases[share] + low, bases[share] + high
                    count += 1
    return count


def extend(corners: np.ndarray, starts: np.ndarray, stops: np.ndarray, width: int) -> None:
    """Widens the corners of each footprint, in the mask's pixels, to hold its runs. These may span rows."""
    (top, left), (bottom, right) = (np.divmod(places & PIXEL, width) for places in (starts, stops - 1))
    level, numbers = top == bottom, starts >> SHIFT
    np.minimum.at(corners[:, :2], numbers, np.column_stack([left * level, top]))
    np.maximum.at(corners[:, 2:], numbers, np.column_stack([np.where(level, right + 1, width), bottom + 1]))


def encode(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and bytes for the runs of footprints 0, 1, 2..., none of which is empty."""
    starts, stops = union(starts, stops)
    firsts = np.flatnonzero(np.diff(starts >> SHIFT, prepend=-1))
    lengths = np.column_stack([starts - np.roll(stops, 1), stops - starts])
    lengths[firsts, 0] = starts[firsts] & PIXEL
    changes = np.diff(lengths, axis=0, prepend=0)
    changes[firsts] = lengths[firsts]
    numbers = (changes << 1 ^ changes >> 63).ravel()
    sizes = 1 + np.searchsorted(1 << np.arange(7, 35, 7), numbers, side="right")
    bounds = offsets(sizes)
    shifts = 7 * (np.arange(bounds[-1]) - np.repeat(bounds[:-1], sizes))
    data = (np.repeat(numbers, sizes) >> shifts).astype(np.uint8) | 0x80
    data[bounds[1:] - 1] &= 0x7F
    return bounds[np.append(2 * firsts, -1)], data


def decode(bounds: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every run: the number of its footprint, its first pixel, and the pixel after its last."""
    data = data[bounds[0] : bounds[-1]]
    places = np.append(0, np.flatnonzero(data < 0x80) + 1)
    shifts = 7 * (np.arange(len(data)) - np.repeat(places[:-1], np.diff(places)))
    numbers = np.add.reduceat((data & 0x7F).astype(np.int64) << shifts, places[:-1])
    firsts = np.searchsorted(places, bounds - bounds[0]) // 2
    lengths = _running_sums((numbers >> 1 ^ -(numbers & 1)).reshape(-1, 2), firsts)
    stops = _running_sums(lengths.sum(axis=1), firsts)
    return np.repeat(np.arange(len(firsts) - 1), np.diff(firsts)), stops - lengths[:, 1], stops


def _running_sums(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    sums = values.cumsum(axis=0)
    return sums - np.repeat((sums - values)[firsts[:-1]], np.diff(firsts), axis=0)


def paint(starts: np.ndarray, stops: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """One footprint as a boolean picture."""
    edges = np.zeros(shape[0] * shape[1] + 1, bool)
    edges[starts] = edges[stops] = True
    return np.logical_xor.accumulate(edges[:-1]).reshape(shape)


def resample(
    starts: np.ndarray, stops: np.ndarray, shape: tuple[int, int], new_shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """One footprint's runs in a mask of another shape. Shrinking loses nothing that is thin."""
    picture = paint(starts, stops, shape)
    for axis in (0, 1):
        picture = np.logical_or.reduceat(
            picture, np.arange(new_shape[axis]) * shape[axis] // new_shape[axis], axis
        )
    edges = np.flatnonzero(np.diff(picture.ravel(), prepend=False, append=False))
    return edges[::2], edges[1::2]


def overlapping(bounds: np.ndarray, data: np.ndarray, rows: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Which of these footprints share a pixel with a region that has `covered[i]` pixels before pixel i."""
    hits = np.zeros(len(rows), bool)
    data = data.view()
    data.flags.writeable = False  # one compiled version, wherever the table came from
    _overlapping(data, bounds[rows], bounds[rows + 1], covered, hits)
    return hits


@kernel
def _overlapping(
    data: np.ndarray, firsts: np.ndarray, ends: np.ndarray, covered: np.ndarray, hits: np.ndarray
) -> None:
    for footprint in range(len(hits)):
        pixel = number = shift = previous = before_previous = 0
        in_run = False
        for place in range(firsts[footprint], ends[footprint]):
            byte = data[np.uint64(place)]
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                length = before_previous + (number >> 1 ^ -(number & 1))
                if length < 0 or pixel + length >= len(covered):  # not a footprint of this picture
                    break
                if in_run:
                    before = covered[np.uint64(pixel)]
                    hits[footprint] = covered[np.uint64(pixel + length)] > before
                    if hits[footprint] or before == covered[-1]:
                        break
                pixel += length
                before_previous, previous, in_run = previous, length, not in_run
                number = shift = 0
