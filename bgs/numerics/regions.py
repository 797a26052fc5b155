"""The connected regions of a mask as runs along its rows, which is cheap where masks are mostly empty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bgs.numerics.jit import inline, kernel
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.picture import read_only

LEFT, TOP, RIGHT, BOTTOM, AREA, RUNS = range(6)  # columns of a region; right and bottom lie outside it
# `start` and `stop` count pixels along the rows, from the first of the mask.
_RUN = np.dtype([("start", "i4"), ("stop", "i4"), ("row", "u4"), ("region", "u4")], align=True)
_BLOCK = 64  # pixels skipped at once


class Regions(NamedTuple):
    runs: np.ndarray  # in the order of the pixels
    table: np.ndarray  # int32 (region, column), in the order of their first pixels
    blank: bool  # whether the mask was all zeros

    def totals(self, plane: np.ndarray) -> np.ndarray:
        """Each region's sum of a uint8 plane of the mask's shape."""
        return _totals(self.runs, len(self.table), read_only(plane).ravel())

    def paint(self, plane: np.ndarray, chosen: np.ndarray, value: int) -> None:
        """`plane` is contiguous, and `chosen` has a bool for each region."""
        if chosen.any():
            _paint(self.runs, chosen, value, plane.reshape(-1))

    def enclosed(self, shape: tuple[int, ...]) -> np.ndarray:
        """Whether each region keeps off the edge of the mask."""
        left, top, right, bottom = self.table.T[:AREA]
        return (left > 0) & (top > 0) & (right < shape[1]) & (bottom < shape[0])


def foreground(mask: np.ndarray) -> Regions:
    """The 8-connected regions of FOREGROUND."""
    return Regions(*_regions(read_only(mask).view(np.uint8).ravel(), mask.shape[1], True))


def background(mask: np.ndarray) -> Regions:
    """The 4-connected regions of every other label."""
    return Regions(*_regions(read_only(mask).view(np.uint8).ravel(), mask.shape[1], False))


@inline
def _find_edges(pixels: np.ndarray, edges: np.ndarray) -> tuple[int, bool]:
    """Lists where foreground starts and stops, after a 0 and before the end. Also tells if all was zero."""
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
    return count + 2 - (count & 1), not everything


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
def _regions(pixels: np.ndarray, width: int, of_foreground: bool) -> tuple[np.ndarray, np.ndarray, bool]:
    # Sized for the worst mask. Only the pages that a real one touches take memory.
    edges = np.empty(len(pixels) + 3, np.int32)
    count, blank = _find_edges(pixels, edges)
    runs = np.empty(count // 2 + len(pixels) // width, _RUN)
    runs = runs[: _connect(edges[of_foreground : count - of_foreground], width, of_foreground, runs)]
    table = np.empty((len(runs), 6), np.int32)
    return runs, table[: _measure(runs, width, table)], blank


@kernel
def _totals(runs: np.ndarray, count: int, pixels: np.ndarray) -> np.ndarray:
    totals = np.zeros(count, np.int64)
    for index in range(len(runs)):
        run, total = runs[index], np.uint32(0)
        for at in range(np.uint32(run.start), np.uint32(run.stop)):
            total = np.uint32(total + pixels[at])
        totals[run.region] += total
    return totals


@kernel
def _paint(runs: np.ndarray, chosen: np.ndarray, value: int, pixels: np.ndarray) -> None:
    for index in range(len(runs)):
        run = runs[index]
        if chosen[run.region]:
            for at in range(np.uint32(run.start), np.uint32(run.stop)):
                pixels[at] = value
