"""Text and layout for the pictures of an evaluation. Pictures are uint8 RGB."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from bgs.results.pictures import blank
from bgs.text import printable

Colour = tuple[int, int, int]
INK, PAPER = (30, 30, 30), 255
CARD_INK, CARD_WIDTH = (255, 170, 0), 320
_FONT, _SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def paper(height: int, width: int) -> np.ndarray:
    """An empty RGB sheet to draw on."""
    return np.full((height, width, 3), PAPER, np.uint8)


def text_width(text: str) -> int:
    """The width of text when drawn, in pixels."""
    return cv2.getTextSize(printable(text), _FONT, _SCALE, 1)[0][0]


def put_text(picture: np.ndarray, text: str, x: int, y: int, colour: Colour = INK, align: float = 0) -> None:
    """`y` is the baseline. At `x` is the start of the text if `align` is 0, and its end if it is 1."""
    corner = round(x - align * text_width(text)), y
    cv2.putText(picture, printable(text), corner, _FONT, _SCALE, colour, 1, cv2.LINE_AA)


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


def card(shape: tuple[int, int], text: str) -> np.ndarray:
    """Stands in for a frame, and says why."""
    height, width = shape
    across = max(CARD_WIDTH, text_width(text) + 20)
    small = blank((max(1, round(across * height / width)), across))
    put_text(small, text, across // 2, len(small) // 2 + 5, CARD_INK, align=0.5)
    return cv2.resize(
        small, (width, height), interpolation=cv2.INTER_AREA if width < across else cv2.INTER_CUBIC
    )
