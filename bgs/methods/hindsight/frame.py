"""One picture at each of the sizes at which it is looked at."""

from __future__ import annotations

import numpy as np

from bgs.methods.hindsight import exposure
from bgs.methods.hindsight.grid import to_cells


class Frame:
    """uint8 (Y Cb Cr, row, column) pixels, their cells, and the cells that light is measured at."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.cells = to_cells(pixels)
        self.probes = exposure.probes(self.cells)
