"""What the batch robust PCA methods share: masks from a window's low-rank background."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import BatchMethod, Output, Save, State
from bgs.numerics.blocked import Block
from bgs.numerics.picture import Colour


class LowRankMethod(BatchMethod):
    """`solve` leaves a uint8 `background`, shaped like the block's data, in each block's work."""

    colour: Colour = Field("grey", description="rgb or grey; grey footage is always analysed as grey")
    threshold: float = Field(25, gt=0, le=255, description="least difference from the background")

    def label(self, block: Block, solution: State, frames: range, save: Save) -> Output:
        span = slice(frames.start, frames.stop)
        background = block.work["background"][span]
        score = np.abs(block.data[span].astype(np.int16) - background).max(axis=1).astype(np.float32)
        mask = (score > self.threshold).view(np.uint8)
        return Output(mask, score if save.score else None, background.copy() if save.background else None)
