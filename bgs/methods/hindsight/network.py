"""A small U-Net (Ronneberger et al. 2015) that is evaluated only at the cells that changed.

Each level has half the resolution of the one before. A layer's values are a row for each active place of
its level, after a row of zeros that stands for all other places.
`benchmarks/accuracy/training.py` fits the weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgs.methods.hindsight.lanes import LANES, filled, larger, load, multiply_add, store
from bgs.numerics.jit import kernel

WEIGHTS = Path(__file__).with_name("weights.npz")
LEVELS = 4
BLOCK = 8  # rows that the kernel works on together; each level has a multiple of it


class Layer(NamedTuple):
    """The rectified sum of its inputs: earlier layers, each read through one of its level's `Tables`."""

    level: int
    channels: int
    inputs: Mapping[str, str]


LAYERS = {
    "mixed": Layer(0, 32, {"features": "same"}),
    "down0": Layer(0, 16, {"mixed": "same"}),
    "pooled1": Layer(1, 16, {"down0": "children"}),
    "down1": Layer(1, 16, {"pooled1": "around"}),
    "pooled2": Layer(2, 32, {"down1": "children"}),
    "down2": Layer(2, 16, {"pooled2": "around"}),
    "pooled3": Layer(3, 32, {"down2": "children"}),
    "down3": Layer(3, 32, {"pooled3": "around"}),
    "up3": Layer(3, 32, {"down3": "around"}),
    "joined2": Layer(2, 16, {"down2": "same", "pooled2": "same", "up3": "parent"}),
    "up2": Layer(2, 32, {"joined2": "around"}),
    "joined1": Layer(1, 16, {"down1": "same", "up2": "parent"}),
    "up1": Layer(1, 16, {"joined1": "around"}),
    "joined0": Layer(0, 16, {"down0": "same", "up1": "parent"}),
    "up0": Layer(0, 16, {"joined0": "around", "mixed": "same"}),
    "output": Layer(0, 32, {"up0": "same"}),  # not rectified
}


class Tables(NamedTuple):
    """For each row of a level, uint32 rows: itself, the 3x3 around it, the 2x2 below, and the one above."""

    same: np.ndarray
    around: np.ndarray
    children: np.ndarray
    parent: np.ndarray


def layout(active: np.ndarray) -> list[Tables]:
    """Each level's tables for a uint8 mask of cells. Rows follow the order of the mask's pixels."""
    levels, below = [], np.zeros((0, 0), np.uint32)
    parents = np.zeros((0, 1), np.uint32)
    for _ in range(LEVELS):
        below, active, around, children = _number(active, below, parents)
        parents = np.zeros((len(around), 1), np.uint32)
        levels.append(Tables(around[:, 4:5].copy(), around, children, parents))
    return levels


def evaluate(features: np.ndarray, levels: list[Tables]) -> np.ndarray:
    """The last layer, from float32 (row, feature) at level 0."""
    values, weights = {"features": features}, trained()
    for name, layer in LAYERS.items():
        tables = levels[layer.level]
        out = values[name] = np.empty((len(tables.same), layer.channels), np.float32)
        for number, (source, table) in enumerate(layer.inputs.items(), 1):
            floor = 0.0 if number == len(layer.inputs) and name != "output" else -np.inf
            start = weights[name] if number == 1 else out
            _convolve(values[source], getattr(tables, table), weights[f"{name}.{source}"], start, floor, out)
    return out


@cache
def trained() -> dict[str, np.ndarray]:
    """Each layer's (1, channel) bias by its name, and (tap x input, channel) matrices by `layer.input`."""
    with np.load(WEIGHTS) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


@kernel
def _number(
    active: np.ndarray, below: np.ndarray, parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A level's row numbers with a border, the next level's mask, and its tables. It fills `parents`."""
    height, width = active.shape
    numbers = np.zeros((height + 3, width + 3), np.uint32)
    coarser = np.zeros(((height + 1) // 2, (width + 1) // 2), np.uint8)
    places, count = np.empty(height * width + 2, np.uint32), 1
    for y in range(height):
        for x in range(width):
            places[count] = y << 16 | x
            count += active[y, x]
    for row in range(1, count):
        y, x = places[row] >> 16, places[row] & 0xFFFF
        numbers[y + 1, x + 1], coarser[y >> 1, x >> 1] = row, 1
    rows = (count + BLOCK - 1) // BLOCK * BLOCK
    around, children = np.zeros((rows, 9), np.uint32), np.zeros((rows, 4), np.uint32)
    for row in range(1, count):
        y, x = places[row] >> 16, places[row] & 0xFFFF
        for tap in range(9):
            around[row, tap] = numbers[np.uint32(y + tap // 3), np.uint32(x + tap % 3)]
        if len(below):
            for tap in range(4):
                children[row, tap] = child = below[
                    np.uint32(2 * y + 1 + tap // 2), np.uint32(2 * x + 1 + tap % 2)
                ]
                parents[child, 0] = row * (child > 0)
    return numbers, coarser, around, children


@kernel
def _convolve(
    values: np.ndarray,
    table: np.ndarray,
    matrix: np.ndarray,
    start: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    """`out` = `start` + the rows of `values` that `table` lists, times `matrix`; and at least `floor`."""
    inputs, width = values.shape[1], out.shape[1]
    step, lowest = width * (len(start) > 1), filled(floor)
    for row in range(0, len(out), BLOCK):
        for lane in range(0, width, LANES):
            # Eight rows at once, so that each load of weights serves eight sums.
            at = row * step + lane
            a, b, c, d = (
                load(start, at),
                load(start, at + step),
                load(start, at + 2 * step),
                load(start, at + 3 * step),
            )
            at += 4 * step
            e, f, g, h = (
                load(start, at),
                load(start, at + step),
                load(start, at + 2 * step),
                load(start, at + 3 * step),
            )
            for tap in range(table.shape[1]):
                i, j, k, m = table[row, tap], table[row + 1, tap], table[row + 2, tap], table[row + 3, tap]
                n, p, q, r = (
                    table[row + 4, tap],
                    table[row + 5, tap],
                    table[row + 6, tap],
                    table[row + 7, tap],
                )
                for index in range(inputs):
                    weights, channel = load(matrix, (tap * inputs + index) * width + lane), np.uint64(index)
                    a = multiply_add(weights, values[i, channel], a)
                    b = multiply_add(weights, values[j, channel], b)
                    c = multiply_add(weights, values[k, channel], c)
                    d = multiply_add(weights, values[m, channel], d)
                    e = multiply_add(weights, values[n, channel], e)
                    f = multiply_add(weights, values[p, channel], f)
                    g = multiply_add(weights, values[q, channel], g)
                    h = multiply_add(weights, values[r, channel], h)
            for offset, result in enumerate((a, b, c, d, e, f, g, h)):
                store(out, (row + offset) * width + lane, larger(result, lowest))
    out[0] = 0
