"""Burned-in clocks: a few glyphs that keep changing, in a line of text near the top or the bottom."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from bgs.methods.hindsight.filters import close, dilate
from bgs.methods.hindsight.grid import CELL, DIFFERENT, Box, colour_distance, outlines
from bgs.methods.hindsight.views import Match

INK = 60  # least contrast of a stroke
MARGIN = 0.25  # of the height, at the top and at the bottom
TALLEST = 0.12
SHORTEST = 4  # pixels
TICKING = 0.12  # the share of samples in which the glyphs have changed


def find(lumas: list[np.ndarray]) -> list[Box]:
    """The cells of each line of text that holds a clock."""
    height = len(lumas[0])
    rows = int(height * MARGIN)
    if rows < 2 * SHORTEST:
        return []
    lines = []
    for top in (0, height - rows):
        for line in _lines([luma[top : top + rows] for luma in lumas], height * TALLEST):
            left, first = max(0, line.left // CELL - 1), max(0, (top + line.top - line.height // 4) // CELL)
            right = (line.left + line.width) // CELL + 2
            last = (top + line.top + line.height + line.height // 4) // CELL + 1
            lines.append(Box(left, first, right - left, last - first))
    return lines


def ticking(jumps: np.ndarray) -> np.ndarray:
    """1 around the cells that change too often to be judged, given the share of samples in which they do."""
    return dilate((jumps > 2 * TICKING).view(np.uint8), 1)


def allowed(clocks: list[Box], looks: Sequence[np.ndarray], ticks: np.ndarray, match: Match) -> np.ndarray:
    """1 at the cells that can show an object: all but a clock's, and those where something passes behind it.

    A digit changes once, but a passing object changes from each of the three `looks` to the next.
    """
    cells = np.ones(ticks.shape, np.uint8)
    for box in clocks:
        if len(looks) > 1 and not match.shifted:
            changes = (
                colour_distance(*pair) > DIFFERENT for pair in pairwise(look[:, *box.area] for look in looks)
            )
            first, second = (dilate((each > ticks[box.area]).view(np.uint8), 1) for each in changes)
            cells[box.area] = first & second
        else:
            # Steadying a frame moves its clock, which did not shake.
            left, top = max(0, box.left - match.right // CELL), max(0, box.top - match.down // CELL)
            cells[box.joined(box._replace(left=left, top=top)).area] = 0
    return cells


def _lines(bands: list[np.ndarray], tallest: float) -> list[Box]:
    ticks = np.zeros_like(bands[0])
    for before, after in pairwise(bands):
        ticks += dilate(cv2.absdiff(before, after), 1) > INK
    ticking = (ticks >= max(3, TICKING * len(bands))).view(np.uint8)
    if not ticking.any():
        return []
    glyphs = close(ticking, 1)
    lines: list[Box] = []
    for box in sorted((Box(*cv2.boundingRect(o)) for o in outlines(glyphs)), key=lambda box: -box.height):
        if not (SHORTEST + 2 <= box.height <= tallest and box.height / 3 <= box.width <= 5 * box.height):
            continue
        above, below = max(0, box.top - box.height // 2), box.top + box.height * 3 // 2
        around = ticks[above:below, box.area[1]]
        outside = (around.sum() - ticks[box.area].sum()) / max(1, around.size - box.width * box.height)
        if outside > 0.15 * ticks[box.area].mean() or any(line.joined(box) == line for line in lines):
            continue
        line = _text_through(box, np.stack([band[box.area[0]] for band in bands]))
        if line:
            lines.append(line)
    return lines


def _text_through(glyph: Box, rows: np.ndarray) -> Box | None:
    """The line of text around a changing glyph, given those rows of every sample."""
    steps = np.maximum(rows[..., 2:], rows[..., :-2]) - np.minimum(rows[..., 2:], rows[..., :-2]) > INK
    always = steps[..., max(0, glyph.left - 1) : glyph.left + glyph.width].mean(axis=(1, 2)) > 0.08
    strokes = (steps.mean(axis=0) > 0.8).mean(axis=0) > 0.15
    inked = np.union1d(np.flatnonzero(strokes) + 1, np.arange(glyph.left, glyph.left + glyph.width))
    words = np.split(inked, 1 + np.flatnonzero(np.diff(inked) > 1.5 * glyph.height))
    line = next(word for word in words if word[0] <= glyph.left <= word[-1])
    beside = np.count_nonzero(strokes[max(0, glyph.left - 4 * glyph.height) : max(0, glyph.left - 1)])
    if always.mean() < 0.85 or beside < 0.6 * glyph.height:
        return None
    return Box(int(line[0]), glyph.top, int(line[-1] - line[0]) + 1, glyph.height)
