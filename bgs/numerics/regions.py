"""The connected regions of a mask as runs along its rows, which is cheap where masks are mostly empty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.numerics.jit import inline, jitable, kernel
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.numba_internals import trailing_zeros

LEFT, TOP, RIGHT, BOTTOM, AREA, RUNS = range(6)  # columns of a region; right and bottom lie outside it
# `start` and `stop` count pixels along the rows, from the first of the mask.
_RUN = np.dtype([("start", "i4"), ("stop", "i4"), ("row", "u4"), ("region", "u4")], align=True)
_BLOCK = 64  # pixels skipped at once


class Regions(NamedTuple):
    """A mask's connected regions: their runs, and a table with a row for each."""

    runs: np.ndarray  # in the order of the pixels
    table: np.ndarray  # int32 (region, column), in the order of their first pixels
    blank: bool  # whether the mask was all zeros


@jitable
def foreground(mask: np.ndarray) -> Regions:
    """The 8-connected regions of FOREGROUND in a contiguous uint8 mask."""
    edges, blank = _find_edges(mask.ravel())
    runs, table = _join(edges[1:-1], mask.shape, np.bool_(1))
    return Regions(runs, table, blank)


@jitable
def background(mask: np.ndarray) -> Regions:
    """The 4-connected regions of every other label."""
    edges, blank = _find_edges(mask.ravel())
    runs, table = _join(edges, mask.shape, np.bool_(0))
    return Regions(runs, table, blank)


@jitable
def enclosed(region: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether a row of a table keeps off the edge of the mask."""
    return (region[LEFT] > 0) & (region[TOP] > 0) & (region[RIGHT] < shape[1]) & (region[BOTTOM] < shape[0])


@kernel
def totals(regions: Regions, plane: np.ndarray) -> np.ndarray:
    """Each region's sum of a uint8 plane of the mask's shape."""
    sums, pixels = np.zeros(len(regions.table), np.int64), plane.ravel()
    for index in range(len(regions.runs)):
        run, total = regions.runs[index], np.uint32(0)
        for at in range(np.uint32(run.start), np.uint32(run.stop)):
            total = np.uint32(total + pixels[at])
        sums[run.region] += total
    return sums


@kernel
def flip(regions: Regions, chosen: np.ndarray, plane: np.ndarray) -> None:
    """Swap 0 and 1 in the regions whose entry in `chosen` is true."""
    pixels = plane.ravel()
    for index in range(len(regions.runs)):
        run = regions.runs[index]
        if chosen[run.region]:
            for at in range(np.uint32(run.start), np.uint32(run.stop)):
                pixels[at] ^= 1


@kernel
def _find_edges(pixels: np.ndarray) -> tuple[np.ndarray, bool]:
    """Lists where foreground starts and stops, after a 0 and before the end. Also tells if all was zero."""
    # Sized for the worst mask. Only the pages that a real one touches take memory.
    edges = np.empty(len(pixels) + 3, np.int32)
    whole = len(pixels) // _BLOCK * _BLOCK
    words, one = pixels[:whole].view(np.uint64), np.uint64(1)
    everything = inside = np.uint64(0)
    edges[0], count = 0, 1
    for block in range(len(words) >> 3):
        first = np.uint64(block << 3)
        anything = inside
        for word in range(8):
            anything |= words[first + np.uint64(word)]
        if anything:
            everything |= anything
            bits = np.uint64(0)
            for word in range(8):
                labels = words[first + np.uint64(word)]
                # Of the four labels, only foreground has bit 0 without bit 1. The product gathers those bits.
                ones = labels & ~(labels >> one) & np.uint64(0x0101010101010101)
                bits |= (ones * np.uint64(0x0102040810204080) >> np.uint64(56)) << np.uint64(word << 3)
            changes = bits ^ (bits << one | inside)
            inside = bits >> np.uint64(63)
            while changes:
                edges[count] = (first << np.uint64(3)) + trailing_zeros(changes)  # type: ignore[call-arg]
                count += 1
                changes &= changes - one
    for at in range(whole, len(pixels)):
        everything |= pixels[at]
        edges[count] = at
        count += (pixels[at] == FOREGROUND) == (count & 1)
    edges[count] = edges[count + 1] = len(pixels)
    return edges[: count + 2 - (count & 1)], not everything


@inline
def _connect(edges: np.ndarray, width: int, diagonal: bool, runs: np.ndarray) -> int:
    """Cuts runs at the ends of rows, and points each to an earlier run of its region, or to itself."""
    count = above = row = row_start = 0
    for pair in range(len(edges) >> 1):
        start, end = edges[2 * pair], edges[2 * pair + 1]
        while start < end:
            while start >= row_start + width:
                row += 1
                row_start += width
            stop = end if end < row_start + width else row_start + width
            run = runs[np.uint32(count)]
            run.start, run.stop, run.row = start, stop, row
            run.region = root = np.uint32(count)
            reach = start - width + 1 - (diagonal & (start > row_start))
            while runs[np.uint32(above)].stop < reach:
                above += 1
            touching = above
            reach = stop - width - 1 + (diagonal & (stop - width < row_start))
            while runs[np.uint32(touching)].start <= reach:
                other = runs[np.uint32(touching)].region
                while runs[other].region != other:
                    runs[other].region = runs[runs[other].region].region
                    other = runs[other].region
                if other < root:
                    root, other = other, root
                runs[other].region = root
                touching += 1
            count += 1
            start = stop
    return count


@inline
def _measure(runs: np.ndarray, width: int, table: np.ndarray) -> int:
    """Numbers the regions, and gives how many there are."""
    count = 0
    for index in range(len(runs)):
        run = runs[index]
        if run.region == index:
            run.region = region = np.uint32(count)
            count += 1
            table[region, TOP], table[region, LEFT] = run.row, width
            table[region, RIGHT] = table[region, AREA] = table[region, RUNS] = 0
        else:
            run.region = region = runs[run.region].region
        left, right = run.start - run.row * width, run.stop - run.row * width
        table[region, LEFT] = left if left < table[region, LEFT] else table[region, LEFT]
        table[region, RIGHT] = right if right > table[region, RIGHT] else table[region, RIGHT]
        table[region, BOTTOM] = run.row + 1
        table[region, AREA] += right - left
        table[region, RUNS] += 1
    return count


@kernel
def _join(edges: np.ndarray, shape: tuple[int, int], diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    runs = np.empty(len(edges) // 2 + shape[0], _RUN)
    runs = runs[: _connect(edges, shape[1], diagonal, runs)]
    table = np.empty((len(runs), 6), np.int32)
    return runs, table[: _measure(runs, shape[1], table)]
