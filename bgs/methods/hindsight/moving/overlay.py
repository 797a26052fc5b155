"""What stays on the screen while the scene moves: burned-in text, logos, black bars and the picture's rim."""

from __future__ import annotations

import cv2
import numpy as np

from bgs.methods.hindsight.clock import MARGIN
from bgs.methods.hindsight.grid import Box, outlines, to_cells
from bgs.numerics.labels import NOT_ANALYSED

UNLIKE_SAMPLES = 6
STROKE = 20  # levels, between pixels that are two apart
DENSE = 0.04  # the share of pixels around that must be upright strokes, and the share that must be level ones
LASTING = 0.4  # of all the strokes around, since two rich textures share some by chance
GLYPH = 0.035  # of the picture's height
RIM = 0.01  # of its shorter side, which recorders darken or smear
BAR = 12  # levels above black


def usable(samples: list[np.ndarray], black: int) -> np.ndarray:
    """1 at the pixels that show the scene."""
    lumas = _unlike(samples)
    height, width = lumas[0].shape
    side = max(5, round(GLYPH * height)) | 1
    text = np.ones((height, width), bool)
    for across in (0, 1):
        slopes = [cv2.Sobel(luma, cv2.CV_16S, across, 1 - across, ksize=1) for luma in lumas]
        strokes = (np.min(slopes, axis=0) > STROKE) | (np.max(slopes, axis=0) < -STROKE)
        lasting, usual = (
            cv2.blur(each.astype(np.float32), (2 * side + 1, side))
            for each in (strokes, np.mean(np.abs(slopes) > STROKE, axis=0))
        )
        text &= lasting > np.maximum(DENSE, LASTING * usual)
    text[round(MARGIN * height) : round((1 - MARGIN) * height)] = False
    # The digits that keep changing leave no lasting strokes, but lie beside those that do.
    hidden = cv2.dilate(text.view(np.uint8), np.ones((side // 2 | 1, 6 * side + 1), np.uint8))

    bright, rim = np.max(lumas, axis=0) > black + BAR, _rim((height, width))
    left, top, wide, tall = cv2.boundingRect(bright.view(np.uint8))
    beyond = np.ones_like(hidden)
    beyond[top + rim : top + tall - rim, left + rim : left + wide - rim] = 0
    return 1 - np.maximum(hidden, beyond)


def lettering(on_screen: np.ndarray) -> list[Box]:
    """The boxes of what is not `usable`, apart from the rim and bars."""
    picture = Box(*cv2.boundingRect(on_screen))
    boxes = (Box(*cv2.boundingRect(each)) for each in outlines(1 - on_screen[picture.area]))
    return [box._replace(left=box.left + picture.left, top=box.top + picture.top) for box in boxes]


def without(labels: np.ndarray, on_screen: np.ndarray) -> np.ndarray:
    """Labels with no objects under lettering or bars. The rim repeats those beside it."""
    labels, rim = labels * (on_screen | (labels == NOT_ANALYSED)), _rim(labels.shape)
    left, top, wide, tall = cv2.boundingRect(on_screen)
    if wide and tall:
        inner = labels[top : top + tall, left : left + wide]
        framed = cv2.copyMakeBorder(inner, rim, rim, rim, rim, cv2.BORDER_REPLICATE)
        labels[top - rim : top + tall + rim, left - rim : left + wide + rim] = framed
    return labels


def _rim(shape: tuple[int, ...]) -> int:
    return max(1, round(RIM * min(shape)))


def _unlike(samples: list[np.ndarray]) -> list[np.ndarray]:
    """The brightness of a few samples, each as unlike those before it as can be."""
    cells = np.stack([to_cells(sample[0])[::2, ::2].ravel() for sample in samples]).astype(np.float32)
    cells -= cells.mean(axis=1, keepdims=True)
    chosen, distances = [0], np.full(len(samples), np.inf)
    for _ in range(UNLIKE_SAMPLES - 1):
        distances = np.minimum(distances, abs(cells - cells[chosen[-1]]).mean(axis=1))
        chosen.append(int(distances.argmax()))
    return [samples[at][0] for at in chosen]
