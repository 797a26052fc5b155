"""The parameters, and the order of the stages."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import Clip, Output, Save, State, WindowMethod
from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.picture import Picture, to_tile


class Hindsight(WindowMethod):
    """Learns the empty scene from the footage before and after each frame."""

    hold_s: float = Field(90, ge=1, le=3600, description="seconds that a stopped object stays foreground")

    @property
    def window_s(self) -> float:
        return 120

    @property
    def context_s(self) -> float:
        return self.hold_s

    def bytes_per_pixel(self, channels: int) -> int:
        return 200

    def fit(self, clip: Clip, window: range) -> State:
        keys = np.flatnonzero(clip.keyframes)
        keys = keys if len(keys) >= 9 else np.arange(len(clip.seconds))
        chosen = np.unique(keys[np.linspace(0, len(keys) - 1, 15).astype(int)])
        seen = [picture.planes for picture in clip.read(chosen) if picture is not None]
        return {
            str(n): np.sort(planes, axis=0)[len(seen) // 2]
            for n, planes in enumerate(zip(*seen, strict=True))
        }

    def label(self, model: State, clip: Clip, frames: range, save: Save) -> Iterator[Output]:
        background = None
        if save.background and model:
            background = to_tile([Picture(tuple(model.values()), clip.space)], self.colour_for(clip.space))
        for picture in clip.read(frames):
            if picture is None or not model:
                yield Output(np.full((1, *clip.shape), NOT_ANALYSED, np.uint8))
                continue
            score = cv2.blur(cv2.absdiff(picture.planes[0], model["0"]), (3, 3))
            mask = (score > 25).view(np.uint8)
            yield Output(mask[None], score[None].astype(np.float32) if save.score else None, background)
