"""From the network's output to labelled shapes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgs.methods.hindsight.causes import CAUSES
from bgs.methods.hindsight.features import PIXEL_PLANES, RATIO, SCORE, Inputs
from bgs.methods.hindsight.grid import CELL, Box
from bgs.methods.hindsight.lanes import LANES, above, larger, load, smaller, store_cell, total
from bgs.methods.hindsight.network import UNIT
from bgs.numerics import regions
from bgs.numerics.jit import kernel
from bgs.numerics.labels import BACKGROUND, FOREGROUND, SHADOW
from bgs.numerics.picture import enlarged
from bgs.numerics.regions import AREA

# A cell's output: a log-odds of an object for each pixel, a weight for each pixel plane, and log-odds of
# shadow and of each cause.
PLANE_WEIGHTS, SHADE, CAUSE = LANES, LANES + PIXEL_PLANES, LANES + PIXEL_PLANES + 1
CAUSE_COUNT = len(CAUSES)
LIKELIER = 2  # log-odds by which a cause must beat having none
EVEN, STEPS = 128, 24  # log-odds are stored in a byte
FAINTEST_SHADOW = 0.08  # of the ground's brightness
SURE = 1.25  # the least mean log-odds of a shape that is not faint
SMALLEST = 6  # pixels of a faint one
HOLE = -2  # the least mean log-odds of a hole that is part of its shape


class Traced(NamedTuple):
    """What the network's output comes to."""

    labels: np.ndarray  # of all pixels
    faint: list[Box]  # around each shape that may be no object
    dismissed: np.ndarray  # for each cell that surely holds no object, its position in CAUSES


def trace(inputs: Inputs, output: np.ndarray, bias: float, allowed: np.ndarray | None) -> Traced:
    """`bias` is added to each log-odds; a shape must touch an `allowed` cell."""
    rows, columns = inputs.active.shape
    odds, labels = np.zeros((2, rows * CELL, columns * CELL), np.uint8)
    dismissed = np.zeros((rows, columns), np.uint8)
    _paint(inputs.places, output, inputs.values, inputs.details, bias, odds, labels, dismissed.ravel())
    found, boxes = regions.foreground(labels), []
    areas = found.table[:, AREA]
    faint = regions.totals(found, odds) < (EVEN + SURE * STEPS) * areas
    if allowed is not None or faint.any():
        dropped = faint & (areas < SMALLEST)
        if allowed is not None:
            dropped |= regions.totals(found, enlarged(allowed, CELL)) == 0
        regions.fill(found, dropped, labels, BACKGROUND)
        corners = found.table[faint > dropped, :AREA].tolist()
        boxes = [Box(x, y, right - x, end - y) for x, y, right, end in corners]
    holes = regions.holes(labels)
    if len(holes.table):
        likely = regions.totals(holes, odds) > (EVEN + HOLE * STEPS) * holes.table[:, AREA]
        regions.fill(holes, likely, labels, FOREGROUND)
    return Traced(labels, boxes, dismissed)


@kernel
def _paint(
    places: np.ndarray, output: np.ndarray, features: np.ndarray, details: np.ndarray, bias: float,
    odds: np.ndarray, labels: np.ndarray, dismissed: np.ndarray,
) -> None:  # fmt: skip
    width, rows = odds.shape[1], output.shape[1]
    for number in range(len(places)):
        row, y = np.uint64(number + 1), np.uint32(places[number]) // np.uint32(width // CELL)
        at, own = CELL * places[number] + (CELL - 1) * width * np.int64(y), (number + 1) * LANES
        ratio = load(features, own + RATIO * rows)
        weighed = (
            load(features, own + SCORE * rows) * output[1, row, 0]
            + ratio * output[1, row, 1]
            + larger(ratio, 0) * output[1, row, 2]
            + load(details, own) * output[1, row, 3]
            + load(details, own + LANES * rows) * output[1, row, 4]
        )
        value = (weighed * (1 / UNIT) + load(output, own)) * (1 / UNIT) + bias
        store_cell(odds, at, width, smaller(larger(value * STEPS + (EVEN + 1), 0), 255))
        label = present = above(value, 0)
        if output[1, row, SHADE - LANES] > 0:
            label = present + (1 - present) * above(-FAINTEST_SHADOW * UNIT, ratio) * SHADOW
        elif total(present) == 0:
            best = output[1, row, CAUSE - LANES] + LIKELIER * UNIT
            for cause in range(1, CAUSE_COUNT):
                if output[1, row, CAUSE - LANES + cause] > best:
                    best, dismissed[places[number]] = output[1, row, CAUSE - LANES + cause], cause
        store_cell(labels, at, width, label)
