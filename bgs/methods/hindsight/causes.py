"""What the network takes a change for, where it is not an object."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.hindsight.grid import Box
from bgs.numerics.causes import CLOUD, INSECT, LIGHTING, WEATHER, WEB

CAUSES = ("", LIGHTING, WEATHER, INSECT, WEB, CLOUD)  # in the order of the network's outputs
FEWEST_CELLS = 12  # that are worth a note


class Note(NamedTuple):
    """Cells in which no object is reported, and why."""

    cause: str
    box: Box


def notes(dismissed: np.ndarray) -> list[Note]:
    """That of the commonest cause, if it has enough cells, from uint8 positions in CAUSES."""
    if cv2.countNonZero(dismissed) < FEWEST_CELLS:
        return []
    commonest = int(np.bincount(dismissed[dismissed > 0]).argmax())
    return [Note(CAUSES[commonest], Box(*cv2.boundingRect((dismissed == commonest).view(np.uint8))))]
