"""OpenCV's own subtractors, as baselines for `bgs compare`."""

from __future__ import annotations

from abc import abstractmethod

import cv2
import numpy as np
from pydantic import Field

from bgs.errors import UsageError
from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.numerics.labels import FOREGROUND, SHADOW

_LABELS = np.zeros(256, np.uint8)
_LABELS[[127, 255]] = SHADOW, FOREGROUND


class Baseline(OnlineMethod):
    """A subtractor of OpenCV's. Its state cannot be stored, and it gives nothing but masks."""

    history: int = Field(500, ge=1, le=10**6, description="frames that the model remembers")
    shadows: bool = Field(True, description="label shadows")

    @abstractmethod
    def _create(self) -> cv2.BackgroundSubtractor: ...

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        return {"subtractor": np.array(self._create(), object)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        if any(save):
            raise UsageError("OpenCV's baselines have no score or background to save")
        masks = np.empty((len(tile), *tile.shape[2:]), np.uint8)
        for number, (planes, mask) in enumerate(zip(tile, masks, strict=True), place.frame):
            cv2.setRNGSeed(1 + number)  # KNN draws from the generator of whichever thread runs it
            cv2.LUT(state["subtractor"].item().apply(cv2.merge(list(planes[::-1]))), _LABELS, mask)
        return Output(masks)


class Mog2(Baseline):
    """OpenCV's MOG2, with its own defaults."""

    threshold: float = Field(16, gt=0, description="squared distance from a Gaussian, in variances")

    def bytes_per_pixel(self, channels: int) -> int:
        return 5 * 4 * (2 + channels) + 1

    def _create(self) -> cv2.BackgroundSubtractor:
        return cv2.createBackgroundSubtractorMOG2(self.history, self.threshold, self.shadows)


class Knn(Baseline):
    """OpenCV's KNN, with its own defaults."""

    threshold: float = Field(400, gt=0, description="squared distance from a sample")

    def bytes_per_pixel(self, channels: int) -> int:
        return 21 * (1 + channels) + 6

    def _create(self) -> cv2.BackgroundSubtractor:
        return cv2.createBackgroundSubtractorKNN(self.history, self.threshold, self.shadows)
