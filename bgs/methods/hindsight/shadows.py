"""Shadows: how dark this scene's are, and which parts of a shape are one."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from bgs.methods.hindsight.background import DIFFERENT, Background
from bgs.methods.hindsight.evidence import FLARE, SAME_HUE
from bgs.methods.hindsight.filters import grown, shrunk
from bgs.methods.hindsight.grid import CELL, NEUTRAL, enlarged, gap
from bgs.numerics import regions
from bgs.numerics.jit import inline, kernel
from bgs.numerics.labels import SHADOW
from bgs.numerics.picture import halved

FAINT = 0.1  # the share of light that any object may take from its surroundings
FAINT_SHARE = 0.25  # but no more than this share of its own contrast
FAINT_REACH = 6  # cells
BINS = 20
MOST_CELLS = 8000
COMMON = 0.06  # the least share of darkened cells at a brightness
TEXTURE_KEPT = 0.16  # noise and compression hide most of it even in a true shadow
FLAT = 2e-4  # of its squared brightness: the energy of a cell with no texture to speak of
FEW_CELLS = 60
PALEST = slice(85, 106)
DETAIL = 0.45  # of a shadow's depth: a larger step inside a shape is part of an object
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@kernel
def allow_faint(leeway: np.ndarray, distance: np.ndarray, brightness: np.ndarray, black: int) -> None:
    """Lower the least light of each cell that is near an object, which dims the floor and walls."""
    f, nearby = np.float32, grown(distance, FAINT_REACH)
    for y in range(len(nearby)):
        for x in range(nearby.shape[1]):
            lit = max(f(brightness[y, x]), f(black)) - f(black - FLARE)
            kept = f(1) - min(f(nearby[y, x]) * f(FAINT_SHARE) / lit, f(FAINT))
            leeway[0, y, x] = min(leeway[0, y, x], kept * leeway[1, y, x])


def shades(pixels: list[np.ndarray], cells: np.ndarray, background: Background, black: int) -> np.ndarray:
    """1 at each brightness, in hundredths of the ground's, that this scene's cast shadows have.

    A shadow keeps the ground's texture and an object hides it. One pixel is too noisy to tell, but over all
    samples the share of texture that survives at each brightness is the share of those pixels in shadow.
    """
    empty = background.cells.mean
    covered = [cv2.erode((gap(sample, empty) > DIFFERENT).view(np.uint8), CROSS) for sample in cells]
    inside = np.flatnonzero(np.stack(covered).view(bool))
    which, row, column = np.unravel_index(inside[:: 1 + len(inside) // (3 * MOST_CELLS)], cells[:, 0].shape)
    ground, seen = empty[:, row, column].astype(np.float32), cells[which, :, row, column].T.astype(np.float32)
    ratio = (seen[0] - black + FLARE) / np.maximum(ground[0] - black + FLARE, 1)
    hue = np.hypot(*(seen[1:] - NEUTRAL - ratio * (ground[1:] - NEUTRAL)))
    chosen = np.flatnonzero((ratio > 0) & (ratio < 1 - FAINT) & (hue < SAME_HUE))
    chosen = chosen[:: 1 + len(chosen) // MOST_CELLS]
    which, row, column, ratio = which[chosen], row[chosen], column[chosen], ratio[chosen]

    old = _texture(background.pixels.mean[0], row, column) * ratio[:, None]
    new = np.concatenate(
        [_texture(p[0], row[which == at], column[which == at]) for at, p in enumerate(pixels)]
    )
    # Clipped, so that a few strong edges do not decide.
    weight, bins = np.clip(old, -3, 3), (ratio * BINS).astype(int)
    kept, there = ((weight * np.clip(texture, -6, 6)).sum(axis=1) for texture in (new, old))
    # Flat ground counts as no shadow, since on it a plain object looks just like one.
    votes = np.clip(kept / (there + FLAT * np.square(ground[0, chosen] - black + FLARE)), -2, 2)
    share, count = (np.convolve(np.bincount(bins, w, BINS), [0.5, 1, 0.5], "same") for w in (votes, None))
    shadowy = (share > TEXTURE_KEPT * (count + FEW_CELLS)) & (count > COMMON * len(bins))
    table = np.zeros(256, np.uint8)
    for low in np.flatnonzero(shadowy) * 100 // BINS:
        # With the half-shadow around it.
        table[low : (100 + low) // 2 + 100 // BINS] = table[PALEST] = 1
    return table


def mark_cast(shapes: np.ndarray, shade: np.ndarray, shades: np.ndarray) -> None:
    """Label as SHADOW what is as dark as one and lies outside the hull of everything else in its shape."""
    _mark_cast(shapes, halved(shapes), halved(shade), shades, int(DETAIL * (100 - shades.argmax())))


@kernel
def _mark_cast(
    shapes: np.ndarray, solid: np.ndarray, tone: np.ndarray, shades: np.ndarray, step: int
) -> None:
    """`solid` and `tone` are at half size. A greater `step` of tone inside a shape is an object's detail."""
    like, objects = np.empty(solid.shape, np.uint8), np.empty(solid.shape, np.uint8)
    lightest, darkest, inside = grown(tone, 1), shrunk(tone, 1), shrunk(solid, 1)
    height, width = solid.shape
    for y in range(height):
        for x in range(width):
            like[y, x] = solid[y, x] & shades[tone[y, x]]
        for x in range(width):
            detail = inside[y, x] & (np.uint8(lightest[y, x] - darkest[y, x]) > np.uint8(step))
            objects[y, x] = solid[y, x] - like[y, x] | detail
    # A closing and then an opening, which drops the rim of blurred pixels round a shadow.
    objects = grown(shrunk(grown(objects, 1), 2), 1)
    _fill_octagons(objects)

    # A shadow needs something to cast it, so a grey object alone stays an object.
    whole = regions.foreground(solid)
    alone = regions.totals(whole, objects)
    for at in range(len(alone)):
        alone[at] = regions.enclosed(whole.table[at], solid.shape) & (alone[at] == 0)
    regions.flip(whole, alone, objects)

    for y in range(height):
        for x in range(width):
            like[y, x] &= ~objects[y, x]
    shadow, pairs = grown(shrunk(like, 1), 2), shapes.view(np.uint16)
    for y in range(2 * height):
        for x in range(width):
            if shadow[y >> 1, x] > objects[y >> 1, x]:
                pairs[y, x] *= SHADOW  # two labels at once


def mark_dimmed(labels: np.ndarray, shade: np.ndarray, cells: np.ndarray) -> None:
    """Label as SHADOW the dark background in cells whose light is known to have dimmed."""
    dimmed = enlarged(cells.view(np.uint8), CELL)
    dark = cv2.medianBlur((shade < round(100 * (1 - FAINT))).view(np.uint8), 3)
    labels += (dimmed & dark & (labels == 0)) * np.uint8(SHADOW)


def _texture(luma: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """The pixels of these cells, less each cell's mean."""
    blocks = luma.reshape(-1, CELL, luma.shape[1] // CELL, CELL)[row, :, column]
    values = blocks.reshape(-1, CELL * CELL).astype(np.float32)
    return values - values.mean(axis=1, keepdims=True)


@inline
def _fill_octagons(mask: np.ndarray) -> None:
    """Fill the least octagon around each region, which serves as its convex hull."""
    found, width = regions.foreground(mask), mask.shape[1]
    # The least of x, y, x + y and x - y, then of their negatives.
    bounds = np.empty((len(found.table), 8), np.int32)
    bounds.ravel()[:] = 1 << 30
    for index in range(len(found.runs)):
        run = found.runs[index]
        y: Any = np.int64(run.row)
        left, right = run.start - y * width, run.stop - 1 - y * width
        own = bounds[run.region]
        for side, value in enumerate((left, y, left + y, left - y, -right, -y, -right - y, y - right)):
            own[side] = min(own[side], value)
    for own in bounds:
        for y in range(own[1], 1 - own[5]):
            for x in range(max(own[0], own[2] - y, own[3] + y), 1 + min(-own[4], -own[6] - y, y - own[7])):
                mask[y, np.uint32(x)] = 1
