"""What the network is told about each changed cell.

Nearly all of it is relative to the background and its noise, so that it means the same in any scene.
Changing a feature needs new weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgs.methods.hindsight import network
from bgs.methods.hindsight.evidence import CLIPPED, RELIT_ERROR
from bgs.methods.hindsight.filters import dilate, erode
from bgs.methods.hindsight.grid import CELL, DIFFERENT, NEUTRAL, colour_distance, to_cells
from bgs.methods.hindsight.lanes import (
    LANES,
    filled,
    larger,
    least,
    load,
    load_cell,
    means,
    root,
    signed_like,
    size,
    smaller,
    store,
    total,
)
from bgs.methods.hindsight.network import UNIT
from bgs.numerics.jit import kernel, shared

# A cell has four groups of LANES features: two of its own, and two with a value for each of its pixels.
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
    layout: network.Layout
    values: np.ndarray  # from `Layout.blank`
    details: (
        np.ndarray
    )  # two more such groups: each pixel's change of hue, and how foreign it is to its place

    @property
    def features(self) -> np.ndarray:
        """float32 (row, FEATURES), to train on."""
        return np.hstack(list(self.values[: network.FEATURE_GROUPS])) / np.float32(UNIT)

    @property
    def planes(self) -> np.ndarray:
        """float32 (row, PIXEL_PLANES, LANES), to train on."""
        score, ratio = self.values[SCORE // LANES], self.values[RATIO // LANES]
        return np.stack([score, ratio, ratio.clip(0), *self.details], axis=1) / np.float32(UNIT)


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


class Changes(NamedTuple):
    """A frame that is not quiet, and what it is compared with."""

    pixels: np.ndarray
    light: np.ndarray
    score: np.ndarray  # each cell's, in STEPS
    noise: float  # how many times noisier than the samples the frame is, as a keyframe may be
    reference: Reference
    nearest: np.ndarray  # for each cell, the background of `reference` that it is nearer to


def describe(active: np.ndarray, changes: Changes, variance: np.ndarray, black: int, unit: float) -> Inputs:
    """How the active cells look against the nearest background. `add_behaviour` completes it."""
    places = np.flatnonzero(active.view(bool))
    layout = network.layout(places, active.shape)
    values = layout.blank()
    details = np.empty((2, *values.shape[1:]), np.int16)
    pixels, light, _, noise, reference, nearest = changes
    _appearance(
        places, pixels, reference.pixels, nearest, variance, light, black, unit, noise, values, details
    )
    return Inputs(active, places, layout, values, details)


def add_behaviour(
    inputs: Inputs, changes: Changes, looks: Sequence[np.ndarray], past: np.ndarray, counted: np.ndarray,
    cell_traits: np.ndarray, unit: float, specks: int,
) -> None:  # fmt: skip
    """Fill in whether the cells look so at other times, and how they change next.

    `looks` are the cells in the background's light: of this frame, and of either two later ones or none.
    `counted` is 1 for each sample of `past` that is not from this moment, and else 0.
    `specks` is the number of separate sure changes in the frame, which tells one bird from snow.
    """
    shown = (
        looks[0],
        looks[len(looks) // 2],
        looks[-1],
        changes.reference.cells,
        changes.nearest,
        changes.score,
    )
    share = 1 / (int(np.count_nonzero(counted)) or 1)
    _behaviour(
        inputs.places, *[each.ravel() for each in shown], len(looks) > 1, past, counted,
        share, cell_traits.ravel(), unit, changes.noise, specks, inputs.values,
    )  # fmt: skip


@shared
def _squashed(values: Any) -> Any:
    """About the root of large values and a quarter of small ones, with their signs, in the network's UNIT."""
    return signed_like(root(smaller(size(values), STRONGEST) + 1) - 1, values) * (UNIT / 2)


@shared
def _mean(values: Any) -> float:
    return total(values) * np.float32(1 / LANES)


@kernel
def _appearance(
    places: np.ndarray, pixels: np.ndarray, backgrounds: np.ndarray, nearest: np.ndarray,
    variance: np.ndarray, light: np.ndarray, black: int, unit: float, noise: float,
    out: np.ndarray, details: np.ndarray,
) -> None:  # fmt: skip
    f = np.float32
    (_, height, width), rows = pixels.shape, out.shape[1]
    area, zero, scale, calm = height * width, f(black - FLARE), f(1 / (LEVELS * unit)), f(1 / (noise * noise))
    for number in range(len(places)):
        y = np.uint32(places[number]) // np.uint32(width // CELL)
        x = np.uint32(places[number] - y * (width // CELL))
        at, row = CELL * (np.int64(y) * width + x), (number + 1) * LANES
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

        look = (
            luma * scale, ratio * 8, du * (2 * scale), dv * (2 * scale),
            chroma, (size(seen_u - lit_u) + size(seen_v - lit_v)) * (2 * scale),
            foreign, size(lit - plain) * scale,
            (size(own_x) + size(own_y)) * scale, (size(old_x) + size(old_y)) * scale,
            (size(own_x - old_x * factor) + size(own_y - old_y * factor)) * scale,
            np.sqrt(own_energy) * scale, np.sqrt(old_energy) * scale,
            own * old * (f(6) / (np.sqrt(own_energy * old_energy) + f(1))),
            brightness / f(32), was / f(32),
        )  # fmt: skip
        store(out, row + APPEARANCE * rows, _squashed(means(look)))
        store(out, row + SCORE * rows, score)
        store(out, row + RATIO * rows, ratio * UNIT)
        store(details, row, _squashed(chroma))
        store(details, row + LANES * rows, _squashed(foreign))


@shared
def distance(one: np.ndarray, at: int, other: np.ndarray, other_at: int, area: int) -> int:
    """The `colour_distance` between two cells, in flat arrays whose planes have this area."""
    u, furthest = np.uint64, np.int64(0)
    for plane in range(3):
        apart = abs(np.int64(one[u(at + plane * area)]) - np.int64(other[u(other_at + plane * area)]))
        furthest = max(furthest, 2 * apart if plane else apart)
    return int(furthest)


@kernel
def _behaviour(
    places: np.ndarray, look: np.ndarray, soon: np.ndarray, later: np.ndarray, backgrounds: np.ndarray,
    nearest: np.ndarray, score: np.ndarray, ahead: bool, past: np.ndarray, counted: np.ndarray,
    share: float, traits: np.ndarray, unit: float, noise: float, specks: int, out: np.ndarray,
) -> None:  # fmt: skip
    f, area = np.float32, len(score)
    samples, scale, same = past.shape[-1], f(1 / (LEVELS * unit)), f(1 / (DIFFERENT * unit))
    onward = scale * ahead
    for number in range(len(places)):
        at = np.uint32(places[number])
        now = look[at], look[np.uint64(at + area)], look[np.uint64(at + 2 * area)]
        ground = at + nearest[at] * len(look)
        alike, returns, closest = filled(0), filled(0), filled(255)
        for lane in range(0, samples, LANES):
            first, weight = 4 * samples * at + lane, load(counted, lane)
            chroma = larger(
                size(load(past, first + samples) - now[1]), size(load(past, first + 2 * samples) - now[2])
            )
            apart = larger(size(load(past, first) - now[0]), chroma * 2)
            match = larger(1 - apart * same, 0) * weight
            alike = alike + match
            returns = returns + match * smaller(load(past, first + 3 * samples) * same, 1)
            closest = smaller(closest, apart + (1 - weight) * 255)
        own = np.uint32(TRAITS * at)
        behaviour = (
            traits[own] * f(8), traits[own + 1] * f(8), traits[own + 2], traits[own + 3],
            alike * (24 * LANES * share), returns * (48 * LANES * share), min(least(closest) * scale, f(20)),
            score[at] * f(1 / (8 * noise)), 4 * (noise - 1), specks / 4, 3 * ahead,
            f(distance(soon, at, look, at, area)) * onward, f(distance(later, at, look, at, area)) * onward,
            f(distance(soon, at, backgrounds, ground, area)) * onward,
            f(distance(later, at, backgrounds, ground, area)) * onward,
            f(distance(later, at, soon, at, area)) * onward,
        )  # fmt: skip
        store(out, (number + 1) * LANES + RECURRENCE * out.shape[1], _squashed(means(behaviour)))
