"""From the network's output to labelled shapes."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight.causes import CAUSES
from bgs.methods.hindsight.features import PIXEL_PLANES, Inputs
from bgs.methods.hindsight.grid import CELL, Box, enlarged
from bgs.methods.hindsight.lanes import LANES, larger, least, load, multiply_add, smaller, store_cell
from bgs.numerics import regions
from bgs.numerics.jit import kernel
from bgs.numerics.labels import SHADOW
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
    odds, shade = np.zeros((2, *np.multiply(inputs.active.shape, CELL)), np.uint8)
    dismissed = np.zeros_like(inputs.active)
    _paint(inputs.places, output, inputs.planes, bias, odds, shade, dismissed.ravel())
    labels = (odds > EVEN).view(np.uint8)
    found = regions.foreground(labels)
    faint = regions.totals(found, odds) < (EVEN + SURE * STEPS) * found.table[:, AREA]
    dropped = faint & (found.table[:, AREA] < SMALLEST)
    if allowed is not None:
        dropped |= regions.totals(found, enlarged(allowed, CELL)) == 0
    regions.flip(found, dropped, labels)
    boxes = [
        Box(x, y, right - x, end - y) for x, y, right, end in found.table[faint > dropped, :AREA].tolist()
    ]
    holes = regions.background(labels)
    if len(holes.table) > 1:
        likely = regions.totals(holes, odds) > (EVEN + HOLE * STEPS) * holes.table[:, AREA]
        regions.flip(holes, likely & regions.enclosed(holes.table.T, labels.shape), labels)
    return Traced(cv2.copyTo(labels, labels, shade), boxes, dismissed)


@kernel
def _paint(
    places: np.ndarray,
    output: np.ndarray,
    planes: np.ndarray,
    bias: float,
    odds: np.ndarray,
    shade: np.ndarray,
    dismissed: np.ndarray,
) -> None:
    width = odds.shape[1]
    for number in range(len(places)):
        row, y = number + 1, np.uint32(places[number]) // np.uint32(width // CELL)
        at, own = CELL * places[number] + (CELL - 1) * width * np.int64(y), row * PIXEL_PLANES * LANES
        value = load(output, row * output.shape[1]) + bias
        for plane in range(PIXEL_PLANES):
            value = multiply_add(load(planes, own + plane * LANES), output[row, PLANE_WEIGHTS + plane], value)
        store_cell(odds, at, width, smaller(larger(value * STEPS + (EVEN + 1), 0), 255))
        if output[row, SHADE] > 0:
            dark = smaller(larger((load(planes, own + LANES) + FAINTEST_SHADOW) * -1e6, 0), 1)
            store_cell(shade, at, width, dark * SHADOW)
        elif least(value * -1) > 0:
            best = output[row, CAUSE] + np.float32(LIKELIER)
            for cause in range(1, CAUSE_COUNT):
                if output[row, CAUSE + cause] > best:
                    best, dismissed[places[number]] = output[row, CAUSE + cause], cause
