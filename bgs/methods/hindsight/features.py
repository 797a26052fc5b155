"""What the network is told about each changed cell.

Nearly all of it is relative to the background and its noise, so that it means the same in any scene.
Changing a feature needs new weights.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bgs.methods.hindsight import network
from bgs.methods.hindsight.evidence import CLIPPED, RELIT_ERROR
from bgs.methods.hindsight.filters import close, dilate, erode
from bgs.methods.hindsight.grid import CELL, DIFFERENT, NEUTRAL, colour_distance, to_cells
from bgs.methods.hindsight.lanes import (
    LANES,
    filled,
    larger,
    least,
    load,
    load_cell,
    root,
    signed_like,
    size,
    smaller,
    store,
    total,
)
from bgs.numerics import regions
from bgs.numerics.jit import inline, kernel

# A cell's row has four groups of LANES: two of its own, and two with a value for each of its pixels.
APPEARANCE, RECURRENCE, AHEAD, SCORE, RATIO, FEATURES = 0, 16, 26, 32, 48, 64
TRAITS, JUMPS = 4, 0  # how many there are, and which is the share of samples that differ from the last
PIXEL_PLANES = 5  # that a pixel's label is weighed from
FLARE = 8  # levels added before taking a ratio, since dark pixels have none worth the name
DIMMEST_HUE = 0.4
LEVELS = 3  # of difference, in a picture with full contrast, that make one unit of a feature
STRONGEST = 24  # units: the network is never shown more, so that it has seen the like of any input
REACH = 2  # pixels that leaves and edges stray


class Reference(NamedTuple):
    """The backgrounds that a cell may be compared with: the empty scene, and that with stopped objects."""

    pixels: np.ndarray  # uint8 (background, plane, row, column): Y, Cb, Cr, and the least and most Y nearby
    cells: np.ndarray  # uint8 (background, Y Cb Cr, row, column)

    @classmethod
    def of(cls, *means: np.ndarray) -> Reference:
        """From each background's pixels."""
        planes = [[*mean, erode(mean[0], REACH), dilate(mean[0], REACH)] for mean in means]
        return cls(np.array(planes), to_cells(np.stack(means)))


class Inputs(NamedTuple):
    """A frame as the network sees it. Rows 1 and on are the active cells."""

    active: np.ndarray  # 1 at the cells that it looks at
    places: np.ndarray  # their flat indices
    levels: list[network.Tables]
    features: np.ndarray  # float32 (row, FEATURES)
    planes: np.ndarray  # float32 (row, PIXEL_PLANES, LANES)


def history(cells: np.ndarray) -> np.ndarray:
    """uint8 (row, column, plane, sample): the samples' Y, Cb, Cr and distance from the one before."""
    count, planes = len(cells), cells.swapaxes(0, 1)
    stored = np.zeros((4, -(-count // LANES) * LANES, *cells.shape[2:]), np.uint8)
    stored[:3, :count] = planes
    stored[3, 1:count] = colour_distance(planes[:, 1:], planes[:, :-1])
    return np.ascontiguousarray(stored.transpose(2, 3, 0, 1))


def traits(past: np.ndarray, uncovered: np.ndarray, variance: np.ndarray, unit: float) -> np.ndarray:
    """float32 (row, column, TRAITS): how often a cell jumps and is covered, and how much it wavers."""
    steps = past[:, :, 3, past.shape[-1] > 1 :]
    jumps = np.count_nonzero(steps > DIFFERENT * unit, axis=-1) / steps.shape[-1]
    usual = np.sort(steps.astype(np.uint16), axis=-1)[..., steps.shape[-1] // 3]
    planes = jumps, 1 - uncovered, usual / (LEVELS * unit), np.sqrt(variance) / (LEVELS * unit)
    return np.stack(planes, axis=-1, dtype=np.float32)


def active_cells(changed: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """1 in and around each group of changed cells that holds a sure one."""
    active = dilate(changed, 1)
    groups = regions.foreground(active)
    regions.flip(groups, regions.totals(groups, sure) == 0, active)
    return close(active, 2)


def describe(
    active: np.ndarray, pixels: np.ndarray, reference: Reference, nearest: np.ndarray, variance: np.ndarray,
    light: np.ndarray, black: int, unit: float, noise: float,
) -> Inputs:  # fmt: skip
    """How the active cells look against the `nearest` background. What `behaviour` adds is left at 0."""
    places, levels = np.flatnonzero(active.view(bool)), network.layout(active)
    rows = len(levels[0].same)
    values, planes = np.empty((rows, FEATURES), np.float32), np.empty((rows, PIXEL_PLANES, LANES), np.float32)
    values[0] = values[1 + len(places) :] = 0
    _appearance(
        places, pixels, reference.pixels, nearest, variance, light, black, unit, noise, values, planes
    )
    return Inputs(active, places, levels, values, planes)


@inline
def _squashed(values: Any) -> Any:
    """About the root of large values and a quarter of small ones, with their signs."""
    return signed_like(root(smaller(size(values), STRONGEST) + 1) - 1, values) * 0.5


@inline
def _squash(out: np.ndarray, count: int, group: int) -> None:
    for at in range(FEATURES + group, FEATURES * (count + 1), FEATURES):
        store(out, at, _squashed(load(out, at)))


@inline
def _mean(values: Any) -> float:
    return total(values) * np.float32(1 / LANES)


@kernel
def _appearance(
    places: np.ndarray, pixels: np.ndarray, backgrounds: np.ndarray, nearest: np.ndarray,
    variance: np.ndarray, light: np.ndarray, black: int, unit: float, noise: float,
    out: np.ndarray, planes: np.ndarray,
) -> None:  # fmt: skip
    f = np.float32
    _, height, width = pixels.shape
    area, zero, scale, calm = height * width, f(black - FLARE), f(1 / (LEVELS * unit)), f(1 / noise**2)
    for number in range(len(places)):
        y = np.uint32(places[number]) // np.uint32(width // CELL)
        x = np.uint32(places[number] - y * (width // CELL))
        at, row = CELL * (np.int64(y) * width + x), np.uint64(number + 1)
        ground = at + nearest[y, x] * backgrounds.shape[1] * area
        gain, lift = light[0, 0], light[0, 1] - zero
        seen, plain = larger(load_cell(pixels, at, width) - zero, 1), load_cell(backgrounds, ground, width)
        lit = larger(plain * gain + lift, 1)
        plain, white = plain - zero, f(CLIPPED) - zero
        clipped = plain * smaller(larger(plain - white, 0), 1)
        expected = smaller(larger(seen, smaller(lit, larger(plain, white))), larger(lit, clipped))
        luma, doubt = seen - expected, (lit - plain) * RELIT_ERROR
        ratio = luma * 2 / (seen + expected)
        darkest, lightest = (
            load_cell(backgrounds, ground + 3 * area, width) * gain + lift,
            load_cell(backgrounds, ground + 4 * area, width) * gain + lift,
        )
        foreign = smaller(larger(larger(darkest - seen, seen - lightest), 0), size(luma)) * scale

        # Shade keeps the ground's hue, and fades its colour with its brightness.
        factor = total(seen) / total(lit)
        fade = smaller(larger(seen / lit, DIMMEST_HUE), 1)
        lit_u = load_cell(backgrounds, ground + area, width) * light[1, 0] + (light[1, 1] - f(NEUTRAL))
        lit_v = load_cell(backgrounds, ground + 2 * area, width) * light[2, 0] + (light[2, 1] - f(NEUTRAL))
        seen_u, seen_v = (
            load_cell(pixels, at + area, width) - NEUTRAL,
            load_cell(pixels, at + 2 * area, width) - NEUTRAL,
        )
        du, dv = seen_u - fade * lit_u, seen_v - fade * lit_v
        chroma, doubt = du * du + dv * dv, doubt * doubt
        squared = luma * luma / (load_cell(variance, at, width) + doubt)
        squared = squared + chroma / (load_cell(variance, at + area, width) + doubt * 0.25)
        score, chroma = _squashed(root(squared * calm)), root(chroma) * (2 * scale)

        right, down = np.int64(CELL * (x + 1) < width), width * (CELL * (y + 1) < height)
        own, old = load_cell(pixels, at, width), load_cell(backgrounds, ground, width)
        own_x, own_y = load_cell(pixels, at + right, width) - own, load_cell(pixels, at + down, width) - own
        old_x = (load_cell(backgrounds, ground + right, width) - old) * gain
        old_y = (load_cell(backgrounds, ground + down, width) - old) * gain
        brightness, was = _mean(seen), _mean(lit)
        own, old = seen - brightness, lit - was
        own_energy, old_energy = _mean(own * own), _mean(old * old)

        out[row, 0], out[row, 1] = _mean(luma) * scale, 8 * _mean(ratio)
        out[row, 2], out[row, 3] = 2 * scale * _mean(du), 2 * scale * _mean(dv)
        out[row, 4], out[row, 5] = (
            _mean(chroma),
            2 * scale * _mean(size(seen_u - lit_u) + size(seen_v - lit_v)),
        )
        out[row, 6], out[row, 7] = _mean(foreign), _mean(size(lit - plain)) * scale
        out[row, 8], out[row, 9] = (
            _mean(size(own_x) + size(own_y)) * scale,
            _mean(size(old_x) + size(old_y)) * scale,
        )
        out[row, 10] = _mean(size(own_x - old_x * factor) + size(own_y - old_y * factor)) * scale
        out[row, 11], out[row, 12] = np.sqrt(own_energy) * scale, np.sqrt(old_energy) * scale
        out[row, 13] = 6 * _mean(own * old) / (np.sqrt(own_energy * old_energy) + f(1))
        out[row, 14], out[row, 15] = brightness / f(32), was / f(32)
        store(out, FEATURES * (number + 1) + RECURRENCE, filled(0))
        store(out, FEATURES * (number + 1) + SCORE, score)
        store(out, FEATURES * (number + 1) + RATIO, ratio)
        for plane, values in enumerate(
            (score, ratio, larger(ratio, 0), _squashed(chroma), _squashed(foreign))
        ):
            store(planes, ((number + 1) * PIXEL_PLANES + plane) * LANES, values)
    _squash(out, len(places), APPEARANCE)


@inline
def _colour(cells: np.ndarray, which: int, at: int) -> Any:
    return np.float32(cells[which, 0, at]), np.float32(cells[which, 1, at]), np.float32(cells[which, 2, at])


@inline
def _distance(one: Any, other: Any) -> Any:
    return max(abs(one[0] - other[0]), np.float32(2) * max(abs(one[1] - other[1]), abs(one[2] - other[2])))


@kernel
def behaviour(
    places: np.ndarray, looks: np.ndarray, backgrounds: np.ndarray, nearest: np.ndarray, score: np.ndarray,
    past: np.ndarray, counted: np.ndarray, cell_traits: np.ndarray, unit: float, noise: float,
    specks: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill in whether these cells look so at other times, and how they change next, from row 1 on.

    Cells are flat. `looks` is (moment, channel, cell) in the background's light: this frame, and either two
    later ones or none. `counted` is 1 for each sample of `past` that is not from this moment, and else 0.
    `specks` is the number of separate sure changes in the frame, which tells one bird from snow.
    """
    f = np.float32
    samples, scale, same = past.shape[-1], f(1 / (LEVELS * unit)), f(1 / (DIFFERENT * unit))
    share = f(1) / max(f(1), counted.sum())
    for number in range(len(places)):
        at, row = np.uint32(places[number]), np.uint64(number + 1)
        now = _colour(looks, 0, at)
        alike, returns, closest = filled(0), filled(0), filled(255)
        for lane in range(0, samples, LANES):
            first, weight = 4 * samples * at + lane, load(counted, lane)
            chroma = larger(
                size(load(past, first + samples) - now[1]), size(load(past, first + 2 * samples) - now[2])
            )
            apart = larger(size(load(past, first) - now[0]), chroma * 2)
            match = larger(1 - apart * same, 0) * weight
            alike, returns = (
                alike + match,
                returns + match * smaller(load(past, first + 3 * samples) * same, 1),
            )
            closest = smaller(closest, apart + (1 - weight) * 255)
        for trait in range(TRAITS):
            out[row, RECURRENCE + trait] = cell_traits[at, trait] * (8 if trait < 2 else 1)
        out[row, 20], out[row, 21] = 24 * share * total(alike), 48 * share * total(returns)
        out[row, 22], out[row, 23] = min(least(closest) * scale, f(20)), score[at] / f(8 * noise)
        out[row, 24], out[row, 25] = 4 * (noise - 1), specks / 4
        if len(looks) > 1:
            soon, later, ground = (
                _colour(looks, 1, at),
                _colour(looks, 2, at),
                _colour(backgrounds, nearest[at], at),
            )
            out[row, AHEAD] = 3
            out[row, 27], out[row, 28] = _distance(soon, now) * scale, _distance(later, now) * scale
            out[row, 29], out[row, 30] = _distance(soon, ground) * scale, _distance(later, ground) * scale
            out[row, 31] = _distance(later, soon) * scale
    _squash(out, len(places), RECURRENCE)
