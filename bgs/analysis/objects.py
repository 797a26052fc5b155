"""From masks to the regions of each frame. This is the only analysis that runs beside a method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bgs.analysis.activity import HEAT_SHAPE
from bgs.analysis.schemas import group_starts
from bgs.errors import UsageError
from bgs.numerics.jit import kernel

MIN_PIXELS = 9  # speckle has the size of pixels, whatever the size of the picture
MIN_FRACTION = 1e-5
MAX_REGIONS = 256  # in a frame
MAX_RUNS = 8192  # in a frame
MAX_SIDE = (1 << 16) - 1
BLOCK = 64  # pixels skipped at once

LEFT, TOP, RIGHT, BOTTOM, AREA, LABEL, NUMBER = range(7)  # columns of a region; the last two while labelling

# Pixels are counted along the rows, and a frame's regions from 0.
RUN = np.dtype([("start", np.int32), ("length", np.uint16), ("region", np.uint16)], align=True)
_LABELLED_RUN = np.dtype([("start", "i4"), ("stop", "i4"), ("row", "u4"), ("label", "u4")], align=True)

Box = tuple[int, int, int, int]


class Sightings(NamedTuple):
    """What an `Observer` saw in consecutive frames, in the pixels of the masks."""

    frames: np.ndarray  # (frame, 4): time, pixels in regions, number of regions, number of runs
    regions: np.ndarray  # (region, 5), frame after frame
    runs: np.ndarray  # RUN, frame after frame
    heat: np.ndarray | None  # pixels in regions, summed over the frames, for each cell of the heat map
    suppressed: list[tuple[int, str, Box | None]]  # with the frame's time


class Observer:
    """Finds the 8-connected regions of foreground in each mask, leaving out speckle."""

    def __init__(self, shape: tuple[int, int]) -> None:
        height, width = self._shape = int(shape[0]), int(shape[1])
        if max(shape) > MAX_SIDE or height * width >= 1 << 31:
            raise UsageError(f"a picture of {width}x{height} is too large to search for objects")
        pixels = height * width
        self._min_area = max(MIN_PIXELS, round(MIN_FRACTION * pixels))
        # Sized for the worst mask. Only the pages that a real one touches ever take memory.
        most_runs = pixels // 2 + height + 1
        self._edges = np.empty(pixels + 2, np.int32)
        self._labelled = np.empty(most_runs, _LABELLED_RUN)
        self._regions = np.empty((most_runs, 7), np.int32)
        self._runs = np.empty(most_runs, RUN)
        self._padded = np.zeros(pixels + -pixels % BLOCK, np.uint8) if pixels % BLOCK else None
        self._heat_rows = (np.arange(height) * HEAT_SHAPE[0] // height).astype(np.uint32)
        self._heat_steps = np.zeros((HEAT_SHAPE[0], width + 1), np.int32)
        self._frames: list[tuple[int, int, int, int]] = []
        self._found_regions = bytearray()
        self._found_runs = bytearray()
        self._suppressed: list[tuple[int, str, Box | None]] = []

    def add(self, mask: np.ndarray, time: int, suppressed: Sequence[tuple[str, Box | None]] = ()) -> bool:
        """Takes the next frame's mask, and tells whether it is all zeros."""
        if mask.shape != self._shape or mask.itemsize != 1:
            raise ValueError(f"expected a uint8 mask of shape {self._shape}, not {mask.dtype} {mask.shape}")
        for cause, box in suppressed:
            self._suppressed.append((time, cause, box))
        edges, blank = _find_edges(self._words(mask), self._edges)
        area = region_count = run_count = 0
        if edges:
            labelled = self._labelled[: _connect(self._edges[:edges], self._shape[1], self._labelled)]
            area, region_count = _measure(labelled, self._regions, self._shape[1], self._min_area)
        if area:
            regions = self._regions[:region_count]
            if region_count > MAX_REGIONS:
                regions = self._keep_largest(regions)
            run_count = _collect(labelled, self._regions, self._heat_rows, self._heat_steps, self._runs)
            runs = self._runs[:run_count]
            if run_count > MAX_RUNS:
                runs = _bridged(runs, self._shape[1])
            self._found_regions += regions[:, :5].tobytes()
            self._found_runs += runs.view(np.uint8).data
            region_count, run_count = len(regions), len(runs)
        self._frames.append((time, area, region_count, run_count))
        return blank

    def sightings(self) -> Sightings:
        return Sightings(
            np.array(self._frames, np.int64).reshape(-1, 4),
            np.frombuffer(bytes(self._found_regions), np.int32).reshape(-1, 5),
            np.frombuffer(bytes(self._found_runs), RUN),
            self._heat() if self._found_runs else None,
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

    def _keep_largest(self, regions: np.ndarray) -> np.ndarray:
        kept = np.argsort(-regions[:, AREA], kind="stable")[:MAX_REGIONS]
        self._regions[regions[:, LABEL], NUMBER] = -1
        self._regions[regions[kept, LABEL], NUMBER] = np.arange(MAX_REGIONS)
        return regions[kept]

    def _heat(self) -> np.ndarray:
        width = self._shape[1]
        columns = self._heat_steps[:, :-1].cumsum(axis=1, dtype=np.int32)
        cells = np.arange(width) * HEAT_SHAPE[1] // width
        firsts = group_starts(cells)
        heat = np.zeros(HEAT_SHAPE, np.int32)
        heat[:, cells[firsts]] = np.add.reduceat(columns, firsts, axis=1, dtype=np.int32)
        return heat


def _bridged(runs: np.ndarray, width: int) -> np.ndarray:
    """Fewer runs that cover the same pixels and more: the narrowest gaps in each region's rows are closed."""
    runs = runs.take(np.argsort(runs["region"], kind="stable"))
    starts, stops = runs["start"], runs["start"] + runs["length"]
    gaps = starts - np.roll(stops, 1)
    gaps[group_starts(runs["region"], starts // width)] = width
    firsts = np.flatnonzero(gaps > min(np.partition(gaps, -MAX_RUNS - 1)[-MAX_RUNS - 1], width - 1))
    bridged = runs.take(firsts)
    bridged["length"] = stops[np.roll(firsts, -1) - 1] - starts[firsts]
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
                edges[count] = (first << np.uint64(3)) + trailing_zeros(changes)  # type: ignore[call-arg]
                count += 1
                changes &= changes - one
    edges[count] = len(words) << 3
    return count + (count & 1), not everything


@kernel
def _connect(edges: np.ndarray, width: int, runs: np.ndarray) -> int:
    """Cuts runs at the ends of rows, and labels each with an earlier run of its region, or with itself."""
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
            run.label = root = np.uint32(count)
            reach = start - width if start > row_start else start - width + 1
            while runs[np.uint32(above)].stop < reach:
                above += 1
            touching = above
            reach = stop - width if stop - width < row_start else row_start - 1
            while runs[np.uint32(touching)].start <= reach:
                other = runs[np.uint32(touching)].label
                while runs[other].label != other:
                    runs[other].label = runs[runs[other].label].label
                    other = runs[other].label
                if other < root:
                    root, other = other, root
                runs[other].label = root
                touching += 1
            count += 1
            start = stop
    return count


@kernel
def _measure(runs: np.ndarray, regions: np.ndarray, width: int, min_area: int) -> tuple[int, int]:
    """Labels each run with its region, and moves the regions that are not speckle to the top.

    Returns their area and their number. `regions[label, NUMBER]` is where a region went, or -1.
    """
    count = 0
    for index in range(len(runs)):
        run = runs[index]
        if run.label == index:
            run.label = label = np.uint32(count)
            count += 1
            regions[label, TOP] = run.row
            regions[label, LEFT] = MAX_SIDE
            regions[label, RIGHT] = regions[label, AREA] = regions[label, NUMBER] = 0
        else:
            run.label = label = runs[run.label].label
        left, right = run.start - run.row * width, run.stop - run.row * width
        regions[label, LEFT] = left if left < regions[label, LEFT] else regions[label, LEFT]
        regions[label, RIGHT] = right if right > regions[label, RIGHT] else regions[label, RIGHT]
        regions[label, BOTTOM] = run.row + 1
        regions[label, AREA] += right - left
        regions[label, NUMBER] += 1  # of runs, for now
    total = kept = 0
    for region in range(count):
        area, run_count = regions[region, AREA], regions[region, NUMBER]
        regions[region, NUMBER] = -1
        # Clusters of noise and shimmering edges are thin: under two pixels across, or one row high.
        if area >= min_area and area >= 2 * run_count and run_count > 1:
            regions[region, NUMBER] = kept
            regions[kept, LABEL] = region
            for column in range(5):
                regions[kept, column] = regions[region, column]
            kept += 1
            total += area
    return total, kept


@kernel
def _collect(
    labelled: np.ndarray, regions: np.ndarray, heat_rows: np.ndarray, heat_steps: np.ndarray, runs: np.ndarray
) -> int:
    """Lists the runs of the regions that are kept, and adds them to the heat map as steps up and down."""
    width = heat_steps.shape[1] - 1
    count = 0
    for index in range(len(labelled)):
        run, copy = labelled[index], runs[np.uint32(count)]
        number = regions[run.label, NUMBER]
        kept = number >= 0  # speckle and objects alternate too irregularly for a branch
        heat_steps[heat_rows[run.row], np.uint32(run.start - run.row * width)] += kept
        heat_steps[heat_rows[run.row], np.uint32(run.stop - run.row * width)] -= kept
        copy.start, copy.length, copy.region = run.start, run.stop - run.start, number
        count += kept
    return count
