"""Changes of light over part of the picture: lamps, clouds and broad shadows."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.evidence import FLARE
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import NEUTRAL, gap, grown, shrunk
from bgs.numerics.jit import kernel

FEWEST_CELLS = 24
ROUGH = 0.03  # relative difference between a cell and the mean of its neighbours
KEPT_TEXTURE = 0.3  # light leaves less than this share of the texture's energy unexplained
SOFT_RIM = 0.6  # or fades out along this share of its rim
STEEP = 0.05  # relative step between cells that makes an outline
UNEVEN = 4  # levels between a sample and the reference that are worth evening out
BROAD = 0.15  # if they cover this share of the picture
FILLS = (5, 15)  # sides of the squares, in cells, from which a covered cell takes its light
REACH = 2  # cells


def shading(seen: np.ndarray, expected: np.ndarray, changed: np.ndarray, black: int) -> np.ndarray | None:
    """The factor by which light alone has scaled each cell; None if it has changed no patch.

    A patch is light if it varies smoothly, and either keeps the background's texture or has no outline.
    Other changed cells get the light of their surroundings.
    """
    if cv2.countNonZero(changed) < FEWEST_CELLS:
        return None
    factor, change, texture = np.empty((3, *changed.shape), np.float32)
    smooth = _smoothness(seen.copy(), expected, black - FLARE, factor, change, texture)
    # An object's cell can be smooth by chance and would join the light around it, but not nine together.
    unexplained, there = (cv2.sqrBoxFilter(plane, -1, (3, 3)) for plane in (change, texture))
    smooth &= unexplained < KEPT_TEXTURE * there + np.float32(ROUGH**2)
    if cv2.countNonZero(candidates := smooth & changed) < FEWEST_CELLS:
        return None
    count, patches = cv2.connectedComponents(candidates, connectivity=4)
    sums = np.zeros((count, 5))
    _tally(patches, smooth, factor, change, texture, sums)
    cells, unexplained, there, rim, faded = sums.T
    light = (cells >= FEWEST_CELLS) & ((unexplained < KEPT_TEXTURE * there) | (faded > SOFT_RIM * rim))
    if not light.any():
        return None
    lit = light[patches]
    known = (lit | (changed == 0)).astype(np.float32)
    gain = np.where(lit, factor - 1, np.float32(0))
    for side in FILLS:
        weight = cv2.blur(known, (side, side))
        fresh = (known == 0) & (weight > 0.2)
        np.divide(cv2.blur(gain, (side, side)), weight, out=gain, where=fresh)
        known[fresh] = 1
    return gain + 1


def leeway(factor: np.ndarray) -> np.ndarray:
    """The least and the most light near each cell, which covers a patch's edge."""
    return np.stack([shrunk(factor, REACH), grown(factor, REACH)])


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


@kernel
def _smoothness(
    seen: np.ndarray,
    expected: np.ndarray,
    zero: int,
    factor: np.ndarray,
    change: np.ndarray,
    texture: np.ndarray,
) -> np.ndarray:
    """1 where the two keep an even ratio and their hue. Fills the ratio, its relief, and the ground's."""
    f = np.float32
    height, width = factor.shape
    smooth = np.empty((height, width), np.uint8)
    ground = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            ground[y, x] = max(f(expected[0, y, x]) - f(zero), f(FLARE))
            factor[y, x] = max(f(seen[0, y, x]) - f(zero), f(FLARE)) / ground[y, x]
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            ratio, level = factor[y, x], ground[y, x]
            ratios = factor[up, x] + factor[down, x] + factor[y, left] + factor[y, right]
            levels = ground[up, x] + ground[down, x] + ground[y, left] + ground[y, right]
            change[y, x], texture[y, x] = ratios / (f(4) * ratio) - f(1), levels / (f(4) * level) - f(1)
            cb = abs(f(seen[1, y, x]) - f(NEUTRAL) - ratio * (f(expected[1, y, x]) - f(NEUTRAL)))
            cr = abs(f(seen[2, y, x]) - f(NEUTRAL) - ratio * (f(expected[2, y, x]) - f(NEUTRAL)))
            rough = f(ROUGH) + f(0.2) * abs(texture[y, x]) + f(0.7) / (level * min(ratio, f(1)))
            tint = f(4) + f(0.2) * level * abs(ratio - f(1))
            smooth[y, x] = (abs(change[y, x]) < rough) & (max(cb, cr) < tint)
    return smooth


@kernel
def _tally(
    patches: np.ndarray,
    smooth: np.ndarray,
    factor: np.ndarray,
    change: np.ndarray,
    texture: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up each patch's cells, the energy of its change and of its texture, its rim, and the soft rim."""
    height, width = patches.shape
    for y in range(height):
        for x in range(width):
            patch = patches[y, x]
            if patch:
                sums[patch, 0] += 1
                sums[patch, 1] += min(change[y, x] ** 2, 4 * ROUGH**2) + (ROUGH / 10) ** 2
                sums[patch, 2] += min(texture[y, x] ** 2, 16 * ROUGH**2)
                on_rim, soft = False, True
                for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    if 0 <= v < height and 0 <= u < width:
                        on_rim |= patches[v, u] != patch
                        soft &= smooth[v, u] > 0 and abs(factor[v, u] - factor[y, x]) < STEEP * factor[y, x]
                sums[patch, 3] += on_rim
                sums[patch, 4] += on_rim and soft
