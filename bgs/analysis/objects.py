"""From masks to the objects in each frame. This is the only analysis that runs beside a method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bgs.analysis.activity import HEAT_SHAPE
from bgs.numerics.jit import kernel

MIN_PIXELS = 9  # speckle has the size of pixels, whatever the size of the picture
MIN_FRACTION = 1e-5
MAX_OBJECTS = 256  # in a frame
MAX_RUNS = 8192  # in a frame
BLOCK = 64  # pixels skipped at once

LEFT, TOP, RIGHT, BOTTOM, AREA = range(5)  # columns of an object
START, STOP, OWNER = range(3)  # columns of a run, in pixels counted along the rows
ROW, RUNS, NUMBER = 3, 5, 6  # further columns while labelling

Box = tuple[int, int, int, int]


class Sightings(NamedTuple):
    """What an `Observer` saw in consecutive frames, in the pixels of the masks."""

    frames: np.ndarray  # (frame, 4): time, pixels in objects, number of objects, number of runs
    objects: np.ndarray  # (object, 5), frame after frame
    run_starts: np.ndarray
    run_lengths: np.ndarray
    run_owners: np.ndarray  # the object's position in its frame
    heat: np.ndarray | None  # pixels in objects, summed over the frames, for each cell of the heat map
    suppressed: list[tuple[int, str, Box | None]]  # with the frame's time


class Observer:
    """Finds the 8-connected regions of foreground in each mask, leaving out speckle."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._height, self._width = shape
        pixels = self._height * self._width
        self._min_area = max(MIN_PIXELS, round(MIN_FRACTION * pixels))
        # Sized for the worst mask. Only the pages that a real one touches ever take memory.
        most_runs = pixels // 2 + self._height + 1
        self._edges = np.empty(pixels + 2, np.int32)
        self._runs = np.empty((most_runs, 4), np.int32)
        self._regions = np.empty((most_runs, 7), np.int32)
        self._padded = np.zeros(pixels + -pixels % BLOCK, np.uint8) if pixels % BLOCK else None
        self._heat_steps = np.zeros((HEAT_SHAPE[0], self._width + 1), np.int32)
        self._frames: list[tuple[int, int, int, int]] = []
        self._found_objects = [np.empty((0, 5), np.int32)]
        self._found_runs = [np.empty((0, 3), np.int32)]
        self._suppressed: list[tuple[int, str, Box | None]] = []

    def add(self, mask: np.ndarray, time: int, suppressed: Sequence[tuple[str, Box | None]] = ()) -> bool:
        """Takes the next frame's mask, and tells whether it is all zeros."""
        if mask.shape != (self._height, self._width):
            raise ValueError(f"a mask of shape {mask.shape} among ones of {self._height, self._width}")
        for cause, box in suppressed:
            self._suppressed.append((time, cause, box))
        edges, blank = _find_edges(self._words(mask), self._edges)
        area = object_count = run_count = 0
        if edges:
            run_count = _connect(self._edges[:edges], self._width, self._runs)
            area, object_count, run_count = _measure(
                self._runs[:run_count], self._regions, self._heat_steps, self._height, self._min_area
            )
        if area:
            objects, runs = self._regions[:object_count, :5], self._runs[:run_count, :3]
            if object_count > MAX_OBJECTS:
                objects, runs = _largest(objects, runs)
            if len(runs) > MAX_RUNS:
                runs = _bridged(runs, self._width)
            self._found_objects.append(objects.copy())
            self._found_runs.append(runs.copy())
            object_count, run_count = len(objects), len(runs)
        self._frames.append((time, area, object_count, run_count))
        return blank

    def sightings(self) -> Sightings:
        runs = np.concatenate(self._found_runs)
        return Sightings(
            np.array(self._frames, np.int64).reshape(-1, 4),
            np.concatenate(self._found_objects),
            runs[:, START].copy(),
            (runs[:, STOP] - runs[:, START]).astype(np.min_scalar_type(self._width)),
            runs[:, OWNER].astype(np.uint8),
            self._heat() if len(runs) else None,
            list(self._suppressed),
        )

    def _words(self, mask: np.ndarray) -> np.ndarray:
        pixels = mask.ravel()
        if self._padded is not None:
            self._padded[: len(pixels)] = pixels
            pixels = self._padded
        words = pixels.view(np.uint64)
        words.flags.writeable = False  # one compiled version serves writable masks too
        return words

    def _heat(self) -> np.ndarray:
        columns = self._heat_steps[:, :-1].cumsum(axis=1, dtype=np.int32)
        cells, firsts = np.unique(np.arange(self._width) * HEAT_SHAPE[1] // self._width, return_index=True)
        heat = np.zeros(HEAT_SHAPE, np.int32)
        heat[:, cells] = np.add.reduceat(columns, firsts, axis=1, dtype=np.int32)
        return heat


def _largest(objects: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = np.argsort(-objects[:, AREA], kind="stable")[:MAX_OBJECTS]
    numbers = np.full(len(objects), -1, np.int32)
    numbers[kept] = np.arange(MAX_OBJECTS)
    runs[:, OWNER] = numbers[runs[:, OWNER]]
    return objects[kept], runs[runs[:, OWNER] >= 0]


def _bridged(runs: np.ndarray, width: int) -> np.ndarray:
    """Fewer runs that cover the same pixels and more: the narrowest gaps in each object's rows are closed."""
    runs = runs[np.argsort(runs[:, OWNER].astype(np.uint8), kind="stable")]
    gaps = runs[1:, START] - runs[:-1, STOP]
    gaps[(np.diff(runs[:, OWNER]) != 0) | (np.diff(runs[:, START] // width) != 0)] = width
    widest = min(np.partition(gaps, -MAX_RUNS)[-MAX_RUNS], width - 1)
    lasts = np.flatnonzero(gaps > widest)
    bridged = runs[np.append(0, lasts + 1)]
    bridged[:, STOP] = runs[np.append(lasts, -1), STOP]
    return bridged


@kernel
def _find_edges(words: np.ndarray, edges: np.ndarray) -> tuple[int, bool]:
    """Lists where foreground starts and stops. Returns the length of the list, and whether all was zero."""
    one = np.uint64(1)
    everything = inside = np.uint64(0)
    count = 0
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
                edges[count] = (first << np.uint64(3)) + trailing_zeros(changes)
                count += 1
                changes &= changes - one
    edges[count] = len(words) << 3
    return count + (count & 1), not everything


@kernel
def _connect(edges: np.ndarray, width: int, runs: np.ndarray) -> int:
    """Cuts runs at the ends of rows, and gives each an earlier run of its region, or itself, as its owner."""
    count = above = row = row_start = 0
    for pair in range(len(edges) >> 1):
        start, end = np.int64(edges[2 * pair]), edges[2 * pair + 1]
        while start < end:
            while start >= row_start + width:
                row += 1
                row_start += width
            stop = end if end < row_start + width else row_start + width
            root = count
            runs[count, START] = start
            runs[count, STOP] = stop
            runs[count, ROW] = row
            runs[count, OWNER] = root
            while runs[above, STOP] < start - width or runs[above, ROW] < row - 1:
                above += 1
            touching = above
            while runs[touching, START] <= stop - width and runs[touching, ROW] < row:
                other = runs[touching, OWNER]
                while runs[other, OWNER] != other:
                    runs[other, OWNER] = runs[runs[other, OWNER], OWNER]
                    other = runs[other, OWNER]
                if other < root:
                    root, other = other, root
                runs[other, OWNER] = root
                touching += 1
            count += 1
            start = stop
    return count


@kernel
def _measure(
    runs: np.ndarray, regions: np.ndarray, heat_steps: np.ndarray, height: int, min_area: int
) -> tuple[int, int, int]:
    """Moves the objects to the top of `regions` and their runs to the top of `runs`, and counts them."""
    width = heat_steps.shape[1] - 1
    count = 0
    for run in range(len(runs)):
        row = runs[run, ROW]
        left, right = runs[run, START] - row * width, runs[run, STOP] - row * width
        if runs[run, OWNER] == run:
            region = count
            count += 1
            regions[region, LEFT] = left
            regions[region, TOP] = row
            regions[region, RIGHT] = regions[region, AREA] = regions[region, RUNS] = 0
        else:
            region = runs[runs[run, OWNER], OWNER]
        runs[run, OWNER] = region
        regions[region, LEFT] = left if left < regions[region, LEFT] else regions[region, LEFT]
        regions[region, RIGHT] = right if right > regions[region, RIGHT] else regions[region, RIGHT]
        regions[region, BOTTOM] = row + 1
        regions[region, AREA] += right - left
        regions[region, RUNS] += 1
    total = objects = kept = 0
    for region in range(count):
        area = regions[region, AREA]
        regions[region, NUMBER] = -1
        # Clusters of noise and shimmering edges are thin: under two pixels across, or one row high.
        if area >= min_area and area >= 2 * regions[region, RUNS] and regions[region, RUNS] > 1:
            regions[region, NUMBER] = objects
            for column in range(5):
                regions[objects, column] = regions[region, column]
            objects += 1
            total += area
    for run in range(len(runs)):
        owner = regions[runs[run, OWNER], NUMBER]
        if owner >= 0:
            start, stop, row = runs[run, START], runs[run, STOP], runs[run, ROW]
            cell = row * len(heat_steps) // height
            heat_steps[cell, start - row * width] += 1
            heat_steps[cell, stop - row * width] -= 1
            runs[kept, START] = start
            runs[kept, STOP] = stop
            runs[kept, OWNER] = owner
            kept += 1
    return total, objects, kept
