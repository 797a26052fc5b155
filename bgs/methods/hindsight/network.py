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

from bgs.methods.hindsight.lanes import (
    LANES,
    filled,
    larger,
    load,
    multiply_add,
    no_sums,
    smaller,
    store,
    weigh,
)
from bgs.numerics.jit import kernel

WEIGHTS = Path(__file__).with_name("weights.npz")
LEVELS = 4
BLOCK = 8  # rows that the kernel works on together; each level has a multiple of it
FEATURE_GROUPS, OUTPUT_GROUPS = 4, 2  # of LANES channels
# Values and weights are int16, in which these stand for 1. Trained values stay under 50, and weights under 3.
UNIT, WEIGHT_UNIT, LARGEST = 256, 4096, 32767


class Layer(NamedTuple):
    """The rectified sum of its inputs: earlier layers, each read through one of its level's TABLES."""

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


# For each row of a level, the columns that list: itself, the 3x3 around it, the 2x2 below, and the one above.
TABLES = {"same": range(4, 5), "around": range(9), "children": range(9, 13), "parent": range(13, 14)}
CHILDREN, PARENT = TABLES["children"].start, TABLES["parent"].start


class Layout(NamedTuple):
    """The rows of all levels."""

    links: np.ndarray  # uint32 (row, column of TABLES): numbers of rows within their level
    starts: np.ndarray  # of each level in `links`, and the end

    def table(self, level: int, name: str) -> np.ndarray:
        """One of a level's TABLES."""
        return self.links[self.starts[level] : self.starts[level + 1], TABLES[name]]

    def blank(self) -> np.ndarray:
        """Unset int16 (group, row, LANES) for all layers' values. The features are the first groups."""
        return np.empty((FEATURE_GROUPS + len(_program().groups), self.starts[1], LANES), np.int16)


class Program(NamedTuple):
    """The layers as groups of LANES channels. Each is a sum of terms: a group's row times a matrix."""

    groups: np.ndarray  # (group, 3): its level, and the range of its terms
    terms: np.ndarray  # (term, 2): the group that it reads, and the column of the links that gives the row
    matrices: np.ndarray  # int16, as `weigh` takes them
    biases: np.ndarray  # float32 (group, LANES)


def layout(places: np.ndarray, shape: tuple[int, ...]) -> Layout:
    """For the cells at these flat indices, which become rows 1 and on of level 0."""
    rows = len(places) + BLOCK
    found = Layout(np.empty((LEVELS * rows, 16), np.uint32), np.zeros(LEVELS + 1, np.int64))
    _link(
        places,
        np.zeros((LEVELS + 1, shape[0] + 3, shape[1] + 3), np.uint32),
        np.empty(rows, np.uint32),
        *found,
    )
    return found


def evaluate(values: np.ndarray, rows: Layout) -> np.ndarray:
    """The two groups of the last layer. `values` is from `Layout.blank`, with the features filled in."""
    _evaluate(values, *rows, *_program())
    return values[-OUTPUT_GROUPS:]


@cache
def trained() -> dict[str, np.ndarray]:
    """Each layer's (1, channel) bias by its name, and (tap x input, channel) matrices by `layer.input`."""
    with np.load(WEIGHTS) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


@cache
def _program() -> Program:
    weights, numbers = trained(), {"features": range(FEATURE_GROUPS)}
    groups, terms, matrices = list[tuple[int, int, int]](), list[tuple[int, int]](), []
    for name, layer in LAYERS.items():
        numbers[name] = range(
            FEATURE_GROUPS + len(groups), FEATURE_GROUPS + len(groups) + layer.channels // LANES
        )
        read = [
            (n, column)
            for source, table in layer.inputs.items()
            for column in TABLES[table]
            for n in numbers[source]
        ]
        matrix = np.concatenate([weights[f"{name}.{source}"] for source in layer.inputs])
        for part in np.split(matrix, len(numbers[name]), axis=1):
            groups.append((layer.level, len(terms), len(terms) + len(read)))
            terms += read
            matrices.append(part.reshape(-1, 2, LANES).swapaxes(1, 2))
    whole = np.ascontiguousarray(np.rint(np.concatenate(matrices) * WEIGHT_UNIT), np.int16)
    biases = np.concatenate([weights[name].reshape(-1, LANES) for name in LAYERS]) * np.float32(UNIT)
    return Program(np.array(groups), np.array(terms), whole, biases)


@kernel
def _link(
    places: np.ndarray, numbers: np.ndarray, spots: np.ndarray, links: np.ndarray, starts: np.ndarray
) -> None:
    """`numbers` gets each level's rows by place, in a border. `spots` holds places as y << 16 | x."""
    u, count = np.uint64, len(places) + 1
    for row in range(1, count):
        y = np.uint32(places[row - 1]) // np.uint32(numbers.shape[2] - 3)
        x = places[row - 1] - y * (numbers.shape[2] - 3)
        numbers[0, u(y + 1), u(x + 1)], spots[row] = row, y << 16 | x
    for level in range(LEVELS):
        first, parents = starts[level], 1
        starts[level + 1] = first + (count + BLOCK - 1) // BLOCK * BLOCK
        for row in range(count - 1, starts[level + 1] - first):
            for column in range(PARENT + 1):
                links[u(first + row), column] = links[u(first), column] = 0
        for row in range(1, count):
            y, x, at = spots[row] >> 16, spots[row] & 0xFFFF, u(first + row)
            for tap in range(9):
                links[at, tap] = numbers[level, u(y + tap // 3), u(x + tap % 3)]
            for tap in range(4 if level else 0):
                links[at, CHILDREN + tap] = numbers[
                    u(level - 1), u(2 * y + 1 + tap // 2), u(2 * x + 1 + tap % 2)
                ]
            parent = numbers[level + 1, u(y // 2 + 1), u(x // 2 + 1)]
            spots[u(parents)] = y // 2 << 16 | x // 2  # never ahead of `row`, and kept only if it is new
            links[at, PARENT] = numbers[level + 1, u(y // 2 + 1), u(x // 2 + 1)] = (
                parent if parent else parents
            )
            parents += parent == 0
        count = parents


@kernel
def _evaluate(
    values: np.ndarray, links: np.ndarray, starts: np.ndarray,
    groups: np.ndarray, terms: np.ndarray, matrices: np.ndarray, biases: np.ndarray,
) -> None:  # fmt: skip
    u, size = np.uint64, values.shape[1] * LANES
    for group in range(FEATURE_GROUPS):
        store(values, group * size, filled(0))
    for group in range(len(groups)):
        first, stop = starts[groups[group, 0]], starts[groups[group, 0] + 1]
        out, bias = (FEATURE_GROUPS + group) * size, load(biases, group * LANES)
        lowest = 0 if group < len(groups) - OUTPUT_GROUPS else -LARGEST
        for row in range(first, stop, BLOCK):
            # Eight rows at once, so that each load of weights serves eight sums.
            a = b = c = d = e = f = g = h = no_sums()
            for term in range(groups[group, 1], groups[group, 2]):
                source, column, at = terms[u(term), 0] * size, u(terms[u(term), 1]), term * LANES * LANES
                a = weigh(a, matrices, at, values, source + LANES * links[u(row), column])
                b = weigh(b, matrices, at, values, source + LANES * links[u(row + 1), column])
                c = weigh(c, matrices, at, values, source + LANES * links[u(row + 2), column])
                d = weigh(d, matrices, at, values, source + LANES * links[u(row + 3), column])
                e = weigh(e, matrices, at, values, source + LANES * links[u(row + 4), column])
                f = weigh(f, matrices, at, values, source + LANES * links[u(row + 5), column])
                g = weigh(g, matrices, at, values, source + LANES * links[u(row + 6), column])
                h = weigh(h, matrices, at, values, source + LANES * links[u(row + 7), column])
            for offset, sums in enumerate((a, b, c, d, e, f, g, h)):
                value = smaller(larger(multiply_add(sums, 1 / WEIGHT_UNIT, bias), lowest), LARGEST)
                store(values, out + (row - first + offset) * LANES, value)
        store(values, out, filled(0))
