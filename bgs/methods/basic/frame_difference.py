"""The previous frame as the background."""

import numpy as np

from bgs.methods.base import State
from bgs.methods.basic.running_average import BackgroundImage


class FrameDifference(BackgroundImage):
    """The difference from the previous frame (Jain and Nagel 1979).

    Needs no training and forgets any change at once. It finds the edges of whatever moves, both where they
    are and where they were, and misses uniform interiors and anything that stands still.
    """

    def _advance(self, state: State, pixels: np.ndarray, counts: np.ndarray, out: list[np.ndarray]) -> None:
        self._blend(state, pixels, np.ones(len(counts)), 1, out)
