"""The connected regions of a mask as runs along its rows, which is cheap where masks are mostly empty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.numba_internals import trailing_zeros

LEFT, TOP, RIGHT, BOTTOM, AREA, RUNS = range(6)  # columns of a region; right and bottom lie outside it
START, STOP, ROW, REGION = range(4)  # columns of a run; its ends count pixels from the first of the mask
_BLOCK = 64  # pixels skipped at once


class Regions(NamedTuple):
    """A mask's connected regions: their runs, and a table with a row for each."""

    runs: np.ndarray  # int32 (run, column), in the order of the pixels
    table: np.ndarray  # int32 (region, column), in the order of their first pixels


_NONE = Regions(np.empty((0, 4), np.int32), np.empty((0, 6), np.int32))


def foreground(mask: np.ndarray) -> Regions:
    """The 8-connected regions of FOREGROUND in a contiguous uint8 mask."""
    return _regions(mask, True)


def holes(mask: np.ndarray) -> Regions:
    """The 4-connected regions of every other label that keep off the edge of the mask."""
    return _regions(mask, False)


def totals(regions: Regions, plane: np.ndarray) -> np.ndarray:
    """Each region's sum of a uint8 plane of the mask's shape."""
    sums = np.zeros(len(regions.table), np.int64)
    _add_up(regions.runs, plane.ravel(), sums)
    return sums


def fill(regions: Regions, chosen: np.ndarray, plane: np.ndarray, value: int) -> None:
    """Give this value to the regions whose entry in `chosen` is true, in a contiguous plane."""
    _fill(regions.runs, chosen, plane.ravel(), value)


def _regions(mask: np.ndarray, inside: bool) -> Regions:
    # Sized for the worst mask. Only the pages that a real one touches take memory.
    edges, pixels = np.empty(mask.size + 3, np.int32), mask.ravel()
    count = _find_edges(pixels, pixels[: mask.size // _BLOCK * _BLOCK].view(np.uint64), edges)
    if count == 2:
        return _NONE
    runs, table = (
        np.empty((count // 2 + len(mask), 4), np.int32),
        np.empty((count // 2 + len(mask), 6), np.int32),
    )
    run_count, region_count = _join(edges[inside : count - inside], *mask.shape, inside, runs, table)
    return Regions(runs[:run_count], table[:region_count])


@kernel
def _add_up(runs: np.ndarray, pixels: np.ndarray, sums: np.ndarray) -> None:
    for run in range(len(runs)):
        total = np.uint32(0)
        for at in range(np.uint32(runs[run, START]), np.uint32(runs[run, STOP])):
            total = np.uint32(total + pixels[at])
        sums[np.uint32(runs[run, REGION])] += total


@kernel
def _fill(runs: np.ndarray, chosen: np.ndarray, pixels: np.ndarray, value: int) -> None:
    for run in range(len(runs)):
        if chosen[np.uint32(runs[run, REGION])]:
            for at in range(np.uint32(runs[run, START]), np.uint32(runs[run, STOP])):
                pixels[at] = value


@kernel
def _find_edges(pixels: np.ndarray, words: np.ndarray, edges: np.ndarray) -> int:
    """Lists where foreground starts and stops, after a 0 and before the end. `words` are the whole blocks."""
    one, inside = np.uint64(1), np.uint64(0)
    edges[0], count = 0, 1
    for block in range(len(words) >> 3):
        first = np.uint64(block << 3)
        anything = inside
        for word in range(8):
            anything |= words[first + np.uint64(word)]
        if anything:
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
    for at in range(8 * len(words), len(pixels)):
        edges[count] = at
        count += (pixels[at] == FOREGROUND) == (count & 1)
    edges[count] = edges[count + 1] = len(pixels)
    return count + 2 - (count & 1)


@kernel
def _join(
    edges: np.ndarray, height: int, width: int, inside: bool, runs: np.ndarray, table: np.ndarray
) -> tuple[int, int]:
    """Fills in the runs and the table, and gives their lengths. Corners connect only `inside` foreground."""
    u = np.uint32
    count = above = row = row_start = 0
    # Runs are cut at the ends of rows, and each points to an earlier run of its region, or to itself.
    for pair in range(len(edges) >> 1):
        start, end = edges[2 * pair], edges[2 * pair + 1]
        while start < end:
            while start >= row_start + width:
                row += 1
                row_start += width
            stop = end if end < row_start + width else row_start + width
            runs[u(count), START], runs[u(count), STOP], runs[u(count), ROW] = start, stop, row
            # Whatever reaches the edge is no hole. It points to -1, the outside.
            open_ = (start == row_start) | (stop == row_start + width) | (row == 0) | (row == height - 1)
            root = -1 if open_ & (not inside) else count
            runs[u(count), REGION] = root
            reach = start - width + 1 - (inside & (start > row_start))
            while runs[u(above), STOP] < reach:
                above += 1
            touching = above
            reach = stop - width - 1 + (inside & (stop - width < row_start))
            while runs[u(touching), START] <= reach:
                other = runs[u(touching), REGION]
                while other >= 0 and runs[u(other), REGION] != other:
                    other = runs[u(other), REGION]
                if other < root:
                    root, other = other, root
                if other >= 0:
                    runs[u(other), REGION] = root
                runs[u(touching), REGION] = runs[u(count), REGION] = root
                touching += 1
            count += 1
            start = stop

    regions = 0
    for run in range(count):
        region = runs[run, REGION]
        if region == run:
            region, regions = regions, regions + 1
            table[u(region), TOP], table[u(region), LEFT] = runs[run, ROW], width
            table[u(region), RIGHT] = table[u(region), AREA] = table[u(region), RUNS] = 0
        elif region >= 0:
            region = runs[u(region), REGION]
        runs[run, REGION] = region
    kept = 0
    for run in range(count):
        if runs[run, REGION] >= 0:
            at, row = u(runs[run, REGION]), runs[run, ROW]
            left, right = runs[run, START] - row * width, runs[run, STOP] - row * width
            table[at, LEFT] = left if left < table[at, LEFT] else table[at, LEFT]
            table[at, RIGHT] = right if right > table[at, RIGHT] else table[at, RIGHT]
            table[at, BOTTOM] = row + 1
            table[at, AREA] += right - left
            table[at, RUNS] += 1
            for column in range(4):
                runs[u(kept), column] = runs[run, column]
            kept += 1
    return kept, regions
