"""From masks to the regions of each frame. This is the only analysis that runs beside a method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgs.analysis.activity import HEAT_SHAPE
from bgs.analysis.geometry import alike, corners
from bgs.analysis.schemas import BANDS, group_starts
from bgs.errors import UsageError
from bgs.numerics import regions
from bgs.numerics.causes import FAINT
from bgs.numerics.jit import kernel
from bgs.numerics.regions import AREA, BOTTOM, RUNS, TOP

MIN_PIXELS = 9  # speckle has the size of pixels, whatever the size of the picture
MIN_FRACTION = 1e-5
MAX_REGIONS = 256  # in a frame
MAX_RUNS = 8192  # in a frame
MAX_SIDE = (1 << 16) - 1
# A region's box and area are followed by 1 if it is faint, and a colour for each band: bytes Y, Cb, Cr, 0.
IS_FAINT, COLOURS = AREA + 1, AREA + 2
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
        self._found_regions = bytearray()
        self._found_runs = bytearray()
        self._suppressed: list[tuple[int, str, Box | None]] = []

    def add(
        self,
        mask: np.ndarray,
        time: int,
        suppressed: Sequence[tuple[str, Box | None]] = (),
        appearance: np.ndarray | None = None,
        step: int = 1,
    ) -> bool:
        """Takes the next frame's mask, and tells whether it is all zeros.

        `appearance` is the frame as Y, Cb and Cr planes, with a pixel for each `step` x `step` of the mask's.
        """
        if mask.shape != self._shape or mask.itemsize != 1:
            raise ValueError(f"expected a uint8 mask of shape {self._shape}, not {mask.dtype} {mask.shape}")
        self._suppressed += [(time, cause, box) for cause, box in suppressed if cause != FAINT]
        found = regions.foreground(np.ascontiguousarray(mask).view(np.uint8))
        if not len(found.table):
            self._frames.append((time, 0, 0, 0))
            return found.blank
        areas, run_counts = found.table[:, AREA], found.table[:, RUNS]
        # Clusters of noise and shimmering edges are thin: under two pixels across, or one row high.
        solid = (areas >= self._min_area) & (areas >= 2 * run_counts) & (run_counts > 1)
        kept = np.flatnonzero(solid)
        area = int(areas[kept].sum())
        if len(kept) > MAX_REGIONS:
            kept = kept[np.argsort(-areas[kept], kind="stable")[:MAX_REGIONS]]
        numbers = np.full(len(areas), -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        runs = np.empty(len(found.runs), RUN)
        runs = runs[: _collect(found.runs, numbers, self._heat_rows, self._heat_steps, runs)]
        if len(runs) > MAX_RUNS:
            runs = _bridged(runs, self._shape[1])
        described = np.zeros((len(kept), COLOURS + BANDS), np.int32)
        described[:, :IS_FAINT] = found.table[kept, :IS_FAINT]
        if faint := [box for cause, box in suppressed if cause == FAINT and box]:
            described[:, IS_FAINT] = alike(described[:, None, :AREA], corners(np.array(faint))).any(axis=1)
        if appearance is not None:
            _band_colours(runs, self._shape[1], appearance, step, described)
        self._found_regions += described.tobytes()
        self._found_runs += runs.view(np.uint8).data
        self._frames.append((time, area, len(kept), len(runs)))
        return False

    def detections(self) -> Detections:
        """What it has found in the frames so far."""
        return Detections(
            np.array(self._frames, np.int64).reshape(-1, 4),
            np.frombuffer(bytes(self._found_regions), np.int32).reshape(-1, COLOURS + BANDS),
            np.frombuffer(bytes(self._found_runs), RUN),
            self._heat() if self._found_runs else None,
            list(self._suppressed),
        )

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
    labelled: np.ndarray, numbers: np.ndarray, heat_rows: np.ndarray, heat_steps: np.ndarray, runs: np.ndarray
) -> int:
    """Lists the runs of the numbered regions, and adds them to the heat map as steps up and down."""
    width = heat_steps.shape[1] - 1
    count = 0
    for index in range(len(labelled)):
        run, copy = labelled[index], runs[np.uint32(count)]
        number = numbers[run.region]
        kept = number >= 0  # speckle and objects alternate too irregularly for a branch
        heat_steps[heat_rows[run.row], np.uint32(run.start - run.row * width)] += kept
        heat_steps[heat_rows[run.row], np.uint32(run.stop - run.row * width)] -= kept
        copy.start, copy.length, copy.region = run.start, run.stop - run.start, number
        count += kept
    return count


@kernel
def _band_colours(runs: np.ndarray, width: int, planes: np.ndarray, step: int, described: np.ndarray) -> None:
    """Fills in the mean colour of each horizontal band of each region, from a grid of its pixels."""
    sums = np.zeros((len(described), BANDS, 4), np.int64)
    for index in range(len(runs)):
        run = runs[index]
        row, top = run.start // width, described[run.region, TOP]
        height = described[run.region, BOTTOM] - top
        stride = 1 + height // SAMPLES
        if (row - top) % stride == 0:
            band, y = (row - top) * BANDS // height, min(row // step, planes.shape[1] - 1)
            left = run.start - row * width
            for column in range(left, left + run.length, stride):
                x = min(column // step, planes.shape[2] - 1)
                for channel in range(3):
                    sums[run.region, band, channel] += planes[channel, y, x]
                sums[run.region, band, 3] += 1
    for region in range(len(described)):
        for band in range(BANDS):
            for channel in range(3):
                mean = sums[region, band, channel] // max(1, sums[region, band, 3])
                described[region, COLOURS + band] |= mean << 8 * channel
