"""Changes of light over part of the picture: lamps, clouds and broad shadows."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from bgs.methods.hindsight.evidence import FLARE
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import NEUTRAL, gap
from bgs.numerics import regions
from bgs.numerics.jit import inline, kernel
from bgs.numerics.regions import AREA

FEWEST_CELLS = 24
ROUGH = 0.03  # relative difference between a cell and the mean of its neighbours
KEPT_TEXTURE = 0.3  # light leaves less than this share of the texture's energy unexplained
SOFT_RIM = 0.6  # or fades out along this share of its rim
STEEP = 0.05  # relative step between cells that makes an outline
UNEVEN = 4  # levels between a sample and the reference that are worth evening out
BROAD = 0.15  # if they cover this share of the picture
FILLS = (2, 7)  # how far, in cells, a covered cell looks for its light
ENOUGH_KNOWN = 0.2  # of the cells within that reach
REACH = np.ones((5, 5), np.uint8)  # cells
# Planes of a relief: the ratio to the ground, the ground's level, and how each differs from those around.
FACTOR, GROUND, CHANGE, TEXTURE = range(4)


def shading(seen: np.ndarray, expected: np.ndarray, changed: np.ndarray, black: int) -> np.ndarray | None:
    """The factor by which light alone has scaled each cell; None if it has changed no patch.

    A patch is light if it varies smoothly, and either keeps the background's texture or has no outline.
    Other changed cells get the light of their surroundings.
    """
    if cv2.countNonZero(changed) < FEWEST_CELLS:
        return None
    relief = _relief(seen, expected, black - FLARE)
    smooth, others = _smoothness(seen, expected, changed, relief)
    patches = regions.background(others)
    light = _are_light(patches, others, smooth, relief)
    if not np.count_nonzero(light):
        return None
    lit = np.zeros(changed.shape, np.uint8)
    regions.flip(patches, light, lit)
    gain, unknown = (relief[FACTOR] - 1) * lit, changed - lit
    for reach in FILLS:
        _fill(gain, unknown, reach)
    return gain + 1


def leeway(factor: np.ndarray) -> np.ndarray:
    """The least and the most light near each cell, which covers a patch's edge."""
    bounds = np.empty((2, *factor.shape), np.float32)
    cv2.erode(factor, REACH, bounds[0])
    cv2.dilate(factor, REACH, bounds[1])
    return bounds


def evened(frame: Frame, reference: Frame, black: int) -> Frame:
    """The frame with the reference's light, where that differs smoothly over much of the picture."""
    changed = (gap(frame.cells, reference.cells) > UNEVEN).view(np.uint8)
    if changed.mean() < BROAD:
        return frame
    factor = shading(frame.cells, reference.cells, changed, black)
    if factor is None or np.mean(abs(factor - 1) > ROUGH) < BROAD:
        return frame
    scale = cv2.resize(1 / cv2.blur(factor, (3, 3)), frame.pixels.shape[:0:-1])
    zero = np.array([black - FLARE, NEUTRAL, NEUTRAL], np.float32)[:, None, None]
    return Frame(np.clip((frame.pixels - zero) * scale + zero + np.float32(0.5), 0, 255).astype(np.uint8))


@inline
def _sides(at: int, length: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(at - (at > 0)), np.uint64(at + (at < length - 1))


@kernel
def _relief(seen: np.ndarray, expected: np.ndarray, zero: int) -> np.ndarray:
    f = np.float32
    _, height, width = seen.shape
    relief, padded = np.empty((4, height, width), np.float32), np.empty(width + 2, np.float32)
    for y in range(height):
        for x in range(width):
            relief[GROUND, y, x] = ground = max(f(expected[0, y, x]) - f(zero), f(FLARE))
            relief[FACTOR, y, x] = max(f(seen[0, y, x]) - f(zero), f(FLARE)) / ground
    for kind in range(2):
        plane, out = relief[FACTOR + kind], relief[CHANGE + kind]
        for y in range(height):
            up, down = _sides(y, height)
            for x in range(width):
                padded[x + 1] = plane[y, x]
            padded[0], padded[width + 1] = padded[1], padded[width]
            for x in range(width):
                around = plane[up, x] + plane[down, x] + padded[x] + padded[x + 2]
                out[y, x] = around / (f(4) * padded[x + 1]) - f(1)
    return relief


@kernel
def _smoothness(
    seen: np.ndarray, expected: np.ndarray, changed: np.ndarray, relief: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """1 where the two keep an even ratio and their hue, and 1 at all but the changed cells among those."""
    f = np.float32
    height, width = changed.shape
    smooth, others = np.empty((height, width), np.uint8), np.empty((height, width), np.uint8)
    excess = np.empty(width + 2, np.float32)
    for y in range(height):
        # An object's cell can be smooth by chance and would join the light around it, but not nine together.
        up, down = _sides(y, height)
        for x in range(width):
            unexplained = (
                relief[CHANGE, up, x] ** 2 + relief[CHANGE, y, x] ** 2 + relief[CHANGE, down, x] ** 2
            )
            there = relief[TEXTURE, up, x] ** 2 + relief[TEXTURE, y, x] ** 2 + relief[TEXTURE, down, x] ** 2
            excess[x + 1] = unexplained - f(KEPT_TEXTURE) * there
        excess[0], excess[width + 1] = excess[1], excess[width]
        for x in range(width):
            ratio, level = relief[FACTOR, y, x], relief[GROUND, y, x]
            cb = abs(f(seen[1, y, x]) - f(NEUTRAL) - ratio * (f(expected[1, y, x]) - f(NEUTRAL)))
            cr = abs(f(seen[2, y, x]) - f(NEUTRAL) - ratio * (f(expected[2, y, x]) - f(NEUTRAL)))
            rough = f(ROUGH) + f(0.2) * abs(relief[TEXTURE, y, x]) + f(0.7) / (level * min(ratio, f(1)))
            tint = f(4) + f(0.2) * level * abs(ratio - f(1))
            together = excess[x] + excess[x + 1] + excess[x + 2] < f(9 * ROUGH**2)
            smooth[y, x] = even = (abs(relief[CHANGE, y, x]) < rough) & (max(cb, cr) < tint) & together
            others[y, x] = (even & changed[y, x]) == 0
    return smooth, others


@kernel
def _are_light(
    patches: regions.Regions, others: np.ndarray, smooth: np.ndarray, relief: np.ndarray
) -> np.ndarray:
    """1 for each patch that is large, and keeps the ground's texture or fades out along its rim."""
    height, width = smooth.shape
    factor, sums = relief[FACTOR], np.zeros((len(patches.table), 2))  # of the margins by which it does each
    for index in range(len(patches.runs)):
        run = patches.runs[index]
        y: Any = np.int64(run.row)
        up, down = _sides(y, height)
        if patches.table[run.region, AREA] >= FEWEST_CELLS:
            for x in range(run.start - y * width, run.stop - y * width):
                unexplained = min(relief[CHANGE, y, x] ** 2, 4 * ROUGH**2) + (ROUGH / 10) ** 2
                sums[run.region, 0] += (
                    KEPT_TEXTURE * min(relief[TEXTURE, y, x] ** 2, 16 * ROUGH**2) - unexplained
                )
                left, right = _sides(x, width)
                if others[up, x] | others[down, x] | others[y, left] | others[y, right]:
                    own = factor[y, x]
                    step = max(
                        abs(factor[up, x] - own), abs(factor[down, x] - own),
                        abs(factor[y, left] - own), abs(factor[y, right] - own),
                    )  # fmt: skip
                    even = smooth[up, x] & smooth[down, x] & smooth[y, left] & smooth[y, right]
                    sums[run.region, 1] += (even & (step < STEEP * own)) - SOFT_RIM
    light = np.empty(len(sums), np.int64)
    for at in range(len(sums)):
        light[at] = max(sums[at, 0], sums[at, 1]) > 0
    return light


@kernel
def _fill(gain: np.ndarray, unknown: np.ndarray, reach: int) -> None:
    """Give each `unknown` cell the mean gain of the others around it, if they are enough."""
    height, width = gain.shape
    # The number of known cells above and to the left, and the sum of their gains.
    sums = np.zeros((height + 1, width + 1, 2))
    for y in range(height):
        count = total = 0.0
        for x in range(width):
            count, total = count + (unknown[y, x] == 0), total + gain[y, x]
            sums[y + 1, x + 1, 0], sums[y + 1, x + 1, 1] = (
                sums[y, x + 1, 0] + count,
                sums[y, x + 1, 1] + total,
            )
    for y in range(height):
        top, bottom = max(y - reach, 0), min(y + reach + 1, height)
        for x in range(width):
            if unknown[y, x]:
                left, right = max(x - reach, 0), min(x + reach + 1, width)
                count = (
                    sums[bottom, right, 0] - sums[bottom, left, 0] - sums[top, right, 0] + sums[top, left, 0]
                )
                total = (
                    sums[bottom, right, 1] - sums[bottom, left, 1] - sums[top, right, 1] + sums[top, left, 1]
                )
                if count > ENOUGH_KNOWN * (bottom - top) * (right - left):
                    gain[y, x], unknown[y, x] = total / count, 0
