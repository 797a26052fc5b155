"""From the network's output to labelled shapes."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.features import PIXEL_PLANES, Inputs
from bgs.methods.hindsight.grid import CELL, enlarged
from bgs.methods.hindsight.lanes import LANES, larger, load, multiply_add, smaller, store_cell
from bgs.numerics import regions
from bgs.numerics.jit import kernel
from bgs.numerics.labels import SHADOW
from bgs.numerics.regions import AREA

# A cell's output: a log-odds of an object for each pixel, a weight for each pixel plane, and one of shadow.
PLANE_WEIGHTS, SHADE = LANES, LANES + PIXEL_PLANES
EVEN, STEPS = 128, 24  # log-odds are stored in a byte
FAINTEST_SHADOW = 0.08  # of the ground's brightness
SURE = 1.0  # the least mean log-odds of a shape
HOLE = -2  # the least mean log-odds of a hole that is part of its shape


def trace(inputs: Inputs, output: np.ndarray, bias: float, allowed: np.ndarray | None) -> np.ndarray:
    """The labels of all pixels. `bias` is added to each log-odds; a shape must touch an `allowed` cell."""
    odds, shade = np.zeros((2, *np.multiply(inputs.active.shape, CELL)), np.uint8)
    _paint(inputs.places, output, inputs.planes, bias, odds, shade)
    labels = (odds > EVEN).view(np.uint8)
    found = regions.foreground(labels)
    weak = regions.totals(found, odds) < (EVEN + SURE * STEPS) * found.table[:, AREA]
    if allowed is not None:
        weak |= regions.totals(found, enlarged(allowed, CELL)) == 0
    regions.flip(found, weak, labels)
    holes = regions.background(labels)
    if len(holes.table) > 1:
        likely = regions.totals(holes, odds) > (EVEN + HOLE * STEPS) * holes.table[:, AREA]
        regions.flip(holes, likely & regions.enclosed(holes.table.T, labels.shape), labels)
    return cv2.copyTo(labels, labels, shade)


@kernel
def _paint(
    places: np.ndarray,
    output: np.ndarray,
    planes: np.ndarray,
    bias: float,
    odds: np.ndarray,
    shade: np.ndarray,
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
