"""From masks to the regions of each frame. This is the only analysis that runs beside a method."""

from __future__ import annotations

from collections.abc import Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from bgs.analysis import outlines
from bgs.analysis.activity import HEAT_SHAPE
from bgs.analysis.geometry import alike, corners
from bgs.analysis.schemas import BANDS, group_starts, offsets
from bgs.errors import UsageError
from bgs.numerics import regions
from bgs.numerics.causes import FAINT
from bgs.numerics.jit import kernel
from bgs.numerics.regions import AREA, BOTTOM, REGION, ROW, RUNS, START, STOP, TOP

MIN_PIXELS = 9  # speckle has the size of pixels, whatever the size of the picture
MIN_FRACTION = 1e-5
MAX_REGIONS = 256  # in a frame
MAX_RUNS = 8192  # in a frame
MAX_SIDE = (1 << 16) - 1
# After a region's box and area: 1 if it is faint, its outline, and each band's colour as bytes Y, Cb, Cr, 0.
IS_FAINT, OUTLINE, COLOURS = AREA + 1, AREA + 2, AREA + 3
SAMPLES = 32  # rows of a region, and pixels in the same length of a row, that its colours are taken from

# Pixels are counted along the rows, and a frame's regions from 0.
RUN = np.dtype([("start", np.int32), ("length", np.uint16), ("region", np.uint16)], align=True)

Box = tuple[int, int, int, int]


class Detections(NamedTuple):
    """What a `BlobExtractor` saw in consecutive frames, in the pixels of the masks."""

    frames: np.ndarray  # (frame, 4): time, pixels in regions, number of regions, number of runs
    regions: np.ndarray  # int32 (region, COLOURS + BANDS), frame after frame
    runs: np.ndarray  # RUN, frame after frame
    heat: np.ndarray | None  # pixels in regions, summed over the frames, for each cell of the heat map
    suppressed: list[tuple[int, str, Box | None]]  # with the frame's time


class BlobExtractor:
    """Finds the 8-connected regions of foreground in each mask, leaving out speckle."""

    def __init__(self, shape: tuple[int, int]) -> None:
        height, width = self._shape = int(shape[0]), int(shape[1])
        if max(shape) > MAX_SIDE or height * width >= 1 << 31:
            raise UsageError(f"a picture of {width}x{height} is too large to search for objects")
        self._min_area = max(MIN_PIXELS, round(MIN_FRACTION * height * width))
        self._heat_rows = (np.arange(height) * HEAT_SHAPE[0] // height).astype(np.uint32)
        self._heat_steps = np.zeros((HEAT_SHAPE[0], width + 1), np.int32)
        self._frames: list[tuple[int, int, int, int]] = []
        self._faint: list[tuple[int, ...]] = []  # the number of a frame, and a box
        self._found_regions = bytearray()
        self._found_runs: list[bytes] = []
        self._suppressed: list[tuple[int, str, Box | None]] = []

    def add(
        self,
        mask: np.ndarray,
        time: int,
        suppressed: Sequence[tuple[str, Box | None]] = (),
        appearance: np.ndarray | None = None,
        step: int = 1,
    ) -> None:
        """Takes the next frame's mask, each pixel of which stands for `step` x `step` of the frame's.

        `appearance` is the frame as Y, Cb and Cr planes, at the mask's size or halved any number of times.
        """
        if (len(mask) * step, mask.shape[1] * step) != self._shape or mask.itemsize != 1:
            raise ValueError(f"expected a uint8 mask of shape {self._shape}, not {mask.dtype} {mask.shape}")
        self._suppressed += [(time, cause, box) for cause, box in suppressed if cause != FAINT]
        runs, table = regions.foreground(np.ascontiguousarray(mask).view(np.uint8))
        if not len(table):
            self._frames.append((time, 0, 0, 0))
            return
        areas, run_counts = table[:, AREA] * step**2, table[:, RUNS] * step
        # Clusters of noise and shimmering edges are thin: under two pixels across, or one row high.
        kept = np.flatnonzero((areas >= np.maximum(2 * run_counts, self._min_area)) & (run_counts > 1))
        area = int(areas[kept].sum())
        if len(kept) > MAX_REGIONS:
            kept = kept[np.argsort(-areas[kept], kind="stable")[:MAX_REGIONS]]
        described, numbers = (
            np.zeros((len(kept), COLOURS + BANDS), np.int32),
            np.full(len(table), -1, np.int32),
        )
        listed = np.empty((len(runs) * step, 2), np.int32)
        listed = listed[
            : _collect(runs, table, kept, step, numbers, described, self._heat_rows, self._heat_steps, listed)
        ]
        if len(listed) > MAX_RUNS:
            listed = _bridged(listed.view(RUN).ravel(), self._shape[1])
        self._faint += [(len(self._frames), *box) for cause, box in suppressed if cause == FAINT and box]
        if appearance is not None:
            halvings = max(0, round(log2(mask.shape[1] / appearance.shape[2])))
            sums = np.zeros((len(kept), BANDS, 4), np.int64)
            _band_colours(runs, table, numbers, mask.shape[1], appearance, halvings, sums, described)
            outlines.judge(mask, step, appearance, halvings, described, OUTLINE)
        self._found_regions += described.tobytes()
        self._found_runs.append(listed.tobytes())
        self._frames.append((time, area, len(kept), len(listed)))

    def detections(self) -> Detections:
        """What it has found in the frames so far."""
        frames = np.array(self._frames, np.int64).reshape(-1, 4)
        found = np.frombuffer(self._found_regions, np.int32).reshape(-1, COLOURS + BANDS).copy()
        firsts, faint = offsets(frames[:, 2]), np.array(self._faint, np.int64).reshape(-1, 5)
        rows, boxes = firsts[faint[:, 0]], corners(faint[:, 1:])
        stops = firsts[faint[:, 0] + 1]
        while (left := rows < stops).any():  # each box against the regions of its frame, in turn
            rows, stops, boxes = rows[left], stops[left], boxes[left]
            found[rows[alike(found[rows, :AREA], boxes)], IS_FAINT] = 1
            rows += 1
        runs = np.frombuffer(b"".join(self._found_runs), RUN)
        return Detections(frames, found, runs, self._heat() if len(runs) else None, list(self._suppressed))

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
def _collect(
    runs: np.ndarray, table: np.ndarray, kept: np.ndarray, step: int, numbers: np.ndarray,
    described: np.ndarray, heat_rows: np.ndarray, heat_steps: np.ndarray, listed: np.ndarray,
) -> int:  # fmt: skip
    """Numbers and describes the kept regions, and lists their runs as RUN, all in the frame's pixels.

    It adds the runs to the heat map as steps up and down.
    """
    u, width = np.uint32, heat_steps.shape[1] - 1
    for number in range(len(kept)):
        numbers[kept[number]] = number
        for column in range(IS_FAINT):
            described[number, column] = table[kept[number], column] * step * (step if column == AREA else 1)
    count = first = 0
    for last in range(len(runs)):
        if last + 1 < len(runs) and runs[last + 1, ROW] == runs[last, ROW]:
            continue
        top, offset = runs[last, ROW] * step, runs[last, ROW] * width
        for row in range(top, top + step):
            for run in range(first, last + 1):
                number = numbers[u(runs[u(run), REGION])]
                left, right = runs[u(run), START] * step - offset, runs[u(run), STOP] * step - offset
                wanted = number >= 0  # speckle and objects alternate too irregularly for a branch
                heat_steps[heat_rows[row], u(left)] += wanted
                heat_steps[heat_rows[row], u(right)] -= wanted
                listed[u(count), 0], listed[u(count), 1] = row * width + left, number << 16 | right - left
                count += wanted
        first = last + 1
    return count


@kernel
def _band_colours(
    runs: np.ndarray, table: np.ndarray, numbers: np.ndarray, width: int, planes: np.ndarray, halvings: int,
    sums: np.ndarray, described: np.ndarray,
) -> None:  # fmt: skip
    """Fills in the mean colour of each horizontal band of each region, from a grid of its pixels."""
    u = np.uint32
    for run in range(len(runs)):
        region, row = u(runs[run, REGION]), runs[run, ROW]
        down, height = u(row - table[region, TOP]), u(table[region, BOTTOM] - table[region, TOP])
        stride = u(1 + height // SAMPLES)
        if numbers[region] >= 0 and down % stride == 0:
            y, column = u(min(row >> halvings, planes.shape[1] - 1)), runs[run, START] - row * width
            luma = cb = cr = count = 0
            while column < runs[run, STOP] - row * width:
                x = u(min(column >> halvings, planes.shape[2] - 1))
                luma, cb, cr = luma + planes[0, y, x], cb + planes[1, y, x], cr + planes[2, y, x]
                count, column = count + 1, column + stride
            for channel, total in enumerate((luma, cb, cr, count)):
                sums[u(numbers[region]), u(down * BANDS) // height, channel] += total
    for number in range(len(described)):
        for band in range(BANDS):
            for channel in range(3):
                mean = sums[number, band, channel] // max(1, sums[number, band, 3])
                described[number, COLOURS + band] |= mean << 8 * channel
