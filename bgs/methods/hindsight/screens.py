"""Screens: four-sided places that have no lasting look, in a calm frame."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.filters import close, dilate, erode
from bgs.methods.hindsight.grid import DIFFERENT, Box, colour_distance, outlines

USUAL_SHARE = 0.36  # of the samples; where something comes and goes, it or the ground shows in more
CHANGES = 0.15  # the least share of samples that differ from one a moment before
MOMENT_S = 15
FILLED = 0.8  # of the four-sided outline
CALM = 0.85  # of the samples, in which the cells around it look as usual
UPRIGHT = 0.65  # of the box around it, that it fills
SMALLEST = 4  # cells
FEWEST_SAMPLES = 8


def find(cells: np.ndarray, seconds: np.ndarray, mean: np.ndarray, unit: float) -> list[Box]:
    """The cells of each screen, from uint8 (sample, Y Cb Cr, row, column), and the background's."""
    soon, planes = np.flatnonzero(np.diff(seconds) < MOMENT_S), cells.swapaxes(0, 1)
    if len(soon) < FEWEST_SAMPLES:
        return []
    usual = np.count_nonzero(colour_distance(planes, mean[:, None]) < DIFFERENT * unit, axis=0) / len(cells)
    changing, found = (usual < USUAL_SHARE).view(np.uint8), []
    for outline in outlines(dilate(erode(close(changing, 1), 1), 1)):
        left, top, width, height = cv2.boundingRect(outline)
        if min(left, top) < 1 or left + width >= usual.shape[1] or top + height >= usual.shape[0]:
            continue  # a lane runs out of the picture
        if min(width, height) < SMALLEST or cv2.contourArea(outline) < (width - 1) * (height - 1) * UPRIGHT:
            continue
        hull = cv2.convexHull(outline)
        corners = cv2.approxPolyDP(hull, 1.5, True)
        inside = cv2.fillPoly(np.zeros_like(changing), [hull], (1,))
        around = dilate(inside, 2) > dilate(inside, 1)
        filled, calm = changing[inside > 0].mean() > FILLED, around.any() and np.median(usual[around]) > CALM
        shown = planes[..., inside > 0]
        changes = np.mean(colour_distance(shown[:, soon], shown[:, soon + 1]) > DIFFERENT * unit)
        # Something that sways in front of the ground has one look of its own.
        middle = np.sort(shown, axis=1)[:, len(cells) // 2, None]
        varied = np.mean(colour_distance(shown, middle) < DIFFERENT * unit) < 0.5
        if len(corners) == 4 and filled and calm and varied and changes > CHANGES:
            found.append(Box(left - 1, top - 1, width + 2, height + 2))
    return found
