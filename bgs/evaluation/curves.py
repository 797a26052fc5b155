"""ROC curves as a picture or a table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from bgs.analysis.metrics import Roc
from bgs.results import pictures
from bgs.results.drawing import INK, grid, paper, put_text
from bgs.text import csv_bytes

Curves = Mapping[str, Mapping[str, Roc]]  # by camera, then by method

COLOURS = [  # Okabe and Ito's, which colour-blind readers can tell apart, and then some more
    *[(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233)],
    *[(0, 0, 0), (120, 60, 160), (140, 140, 140), (130, 80, 40)],
]
RULE = (225, 225, 225)
DECADES = 4  # of false positives; on a linear axis every usable threshold lies against the left edge
LEFT, TOP, WIDTH, HEIGHT, LINE = 50, 34, 400, 300, 18
SUBPIXEL_BITS = 4


def table(curves: Curves) -> bytes:
    """The curves' points as CSV."""
    points = (
        [camera, method, *point]
        for camera, methods in curves.items()
        for method, roc in methods.items()
        for point in zip(roc.thresholds, roc.fpr, roc.tpr, strict=True)
    )
    return csv_bytes(["camera", "method", "threshold", "fpr", "tpr"], points)


def picture(curves: Curves) -> bytes:
    """A PNG file with a panel for each camera."""
    methods = list(dict.fromkeys(method for own in curves.values() for method in own))
    return sheet([_panel(camera, own, methods) for camera, own in curves.items()])


def sheet(panels: Sequence[np.ndarray]) -> bytes:
    """Panels as one PNG file, about as many across as down."""
    across = math.ceil(math.sqrt(len(panels)))
    rows = [panels[first : first + across] for first in range(0, len(panels), across)]
    return pictures.encoded(grid(rows), ".png")


def _panel(camera: str, curves: Mapping[str, Roc], methods: list[str]) -> np.ndarray:
    bottom = TOP + HEIGHT
    panel = paper(bottom + 56 + LINE * len(methods), LEFT + WIDTH + 20)
    ticks = {decade / DECADES: f"{10 ** (decade - DECADES):g}" for decade in range(DECADES + 1)}
    axes(panel, f"{camera}: recall", "false positive rate", ticks)
    for method, roc in curves.items():
        number = methods.index(method)
        colour, y = COLOURS[number % len(COLOURS)], bottom + 60 + LINE * number
        across = np.linspace(0, 1, 2 * WIDTH)
        recall = np.interp(10 ** (DECADES * (across - 1)), roc.fpr, roc.tpr)
        points = np.column_stack([LEFT + WIDTH * across, bottom - HEIGHT * recall]) * (1 << SUBPIXEL_BITS)
        cv2.polylines(panel, [np.rint(points).astype(np.int32)], False, colour, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.line(panel, (LEFT, y - 4), (LEFT + 22, y - 4), colour, 2, cv2.LINE_AA)
        put_text(panel, method, LEFT + 30, y)
        put_text(panel, f"area {roc.area:.4f}", LEFT + WIDTH, y, align=1)
    return panel


def axes(panel: np.ndarray, title: str, across: str, ticks: Mapping[float, str], top: float = 1) -> None:
    """Draw a plot's frame and rules. `ticks` are by their place from 0 to 1, and heights reach `top`."""
    bottom = TOP + HEIGHT
    put_text(panel, title, LEFT, TOP - 12)
    for place, text in ticks.items():
        x = LEFT + round(WIDTH * place)
        cv2.line(panel, (x, TOP), (x, bottom), RULE)
        put_text(panel, text, x, bottom + 17, align=0.5)
    for fifth in range(6):
        y = bottom - HEIGHT * fifth // 5
        cv2.line(panel, (LEFT, y), (LEFT + WIDTH, y), RULE)
        put_text(panel, f"{top * fifth / 5:g}", LEFT - 8, y + 4, align=1)
    cv2.rectangle(panel, (LEFT, TOP), (LEFT + WIDTH, bottom), INK)
    put_text(panel, across, LEFT + WIDTH // 2, bottom + 36, align=0.5)
