"""Text and layout for pictures. Pictures are uint8 RGB."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from bgs.results.pictures import blank
from bgs.text import printable

Colour = tuple[int, int, int]
INK, PAPER = (30, 30, 30), 255
CARD_INK, CARD_WIDTH = (255, 170, 0), 320
LINE = 20  # pixels from one line of text to the next
_FONT, _SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def paper(height: int, width: int) -> np.ndarray:
    """An empty RGB sheet to draw on."""
    return np.full((height, width, 3), PAPER, np.uint8)


def text_width(text: str, zoom: float = 1) -> int:
    """The width of text when drawn, in pixels."""
    return cv2.getTextSize(printable(text), _FONT, zoom * _SCALE, 1)[0][0]


def put_text(
    picture: np.ndarray, text: str, x: int, y: int, colour: Colour = INK, align: float = 0, zoom: float = 1
) -> None:
    """`y` is the baseline. At `x` is the start of the text if `align` is 0, and its end if it is 1."""
    corner = round(x - align * text_width(text, zoom)), y
    cv2.putText(picture, printable(text), corner, _FONT, zoom * _SCALE, colour, 1, cv2.LINE_AA)


def grid(rows: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Pictures side by side, row under row."""
    heights = [max(cell.shape[0] for cell in row) for row in rows]
    sheet = paper(sum(heights), max(sum(cell.shape[1] for cell in row) for row in rows))
    for top, row in zip(np.cumsum([0, *heights]), rows, strict=False):
        left = 0
        for cell in row:
            sheet[top : top + cell.shape[0], left : left + cell.shape[1]] = cell
            left += cell.shape[1]
    return sheet


def captioned(picture: np.ndarray, text: str) -> np.ndarray:
    """The picture with a line of text across its foot."""
    rows = min(len(picture), max(1, picture.shape[1] * 22 // CARD_WIDTH))
    return np.vstack([picture[:-rows], card((rows, picture.shape[1]), text)])


def card(shape: tuple[int, int], *lines: str) -> np.ndarray:
    """Stands in for a frame, and says why."""
    height, width = shape
    zoom = min(width / max(CARD_WIDTH, max(map(text_width, lines)) + 20), height / (LINE * len(lines)))
    picture = blank(shape)
    for number, line in enumerate(lines):
        y = height / 2 + zoom * (LINE * (number - (len(lines) - 1) / 2) + 5)
        put_text(picture, line, width // 2, round(y), CARD_INK, 0.5, zoom)
    return picture
