"""From a frame and a background image to similarities and their integral."""

from __future__ import annotations

from typing import ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from bgs.methods.base import State, Trainable
from bgs.methods.fuzzy import kernels
from bgs.methods.fuzzy.measures import UNANIMOUS, moebius
from bgs.numerics.picture import read_only


class FuzzyIntegral(Trainable):
    """The features that a fuzzy method compares, and the integral that joins them."""

    default_threshold: ClassVar[float]

    space: Literal["rgb", "ohta", "ycrcb", "hsv"] = Field("ohta", description="rgb, ohta, ycrcb or hsv")
    texture: Literal["hamming", "ratio", "none"] = Field(
        "hamming", description="compare binary patterns by hamming distance or by ratio; none uses 3 colours"
    )
    texture_margin: int = Field(3, ge=0, le=255, description="grey levels that a pattern's bits tolerate")
    dark_offset: float = Field(8, ge=0.001, le=255, description="added to both sides of a colour ratio")
    smooth: bool = Field(True, description="take the 3x3 median of the integral")

    def initial_measure(self) -> np.ndarray:
        """The fuzzy measure before any training."""
        return UNANIMOUS

    def integral(self, similarities: np.ndarray, measure: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with each pixel's integral of its similarities."""
        kernels.choquet(similarities, moebius(measure).astype(np.float32), out)

    def learn_measure(self, similarities: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The measure whose integral best fits weighted targets."""
        return self.initial_measure()

    def default_model(self, background: np.ndarray) -> State:
        """An untrained model with this background."""
        threshold = np.array(self.default_threshold)
        return {"background": background, "measure": self.initial_measure(), "threshold": threshold}


class Comparison:
    """Compares frames with a float32 background image, in buffers that each call reuses."""

    def __init__(self, method: FuzzyIntegral, background: np.ndarray) -> None:
        channels, height, width = background.shape
        self.method = method
        self.background = background.reshape(channels, -1)
        self._similarities = np.empty((3, height * width), np.float32)
        self._value, self._smoothed = np.empty((2, height, width), np.float32)
        self._grey, self._new, self._old = np.empty((3, height + 2, width + 2), np.uint8)
        # Grey has no chroma to compare, so its level stands for every colour feature.
        self._space = "rgb" if channels == 1 else method.space

    def similarities(self, image: np.ndarray) -> np.ndarray:
        """Similarities as (criterion, pixel): texture and two colour features, or three colour features."""
        method, frame = self.method, read_only(image).reshape(self.background.shape)
        colours = self._similarities[int(method.texture != "none") :]
        offset = np.float32(method.dark_offset)
        if self._space == "hsv":
            kernels.hsv_similarities(frame, self.background, offset, colours)
        else:
            space = kernels.LINEAR_SPACES[self._space].astype(np.float32)
            kernels.linear_similarities(frame, self.background, space, offset, colours)
        if method.texture != "none":
            for source, patterns in ((frame, self._new), (self.background, self._old)):
                kernels.padded_grey(source, self._grey)
                kernels.binary_patterns(self._grey, np.uint8(method.texture_margin), patterns)
            out = self._similarities[0].reshape(self._value.shape)
            kernels.texture_similarity(self._new, self._old, method.texture == "ratio", out)
        return self._similarities

    def value(self, image: np.ndarray, measure: np.ndarray) -> np.ndarray:
        """The integral as (row, column), from 0 for unlike to 1 for alike."""
        self.method.integral(self.similarities(image), measure, self._value.ravel())
        return cv2.medianBlur(self._value, 3, self._smoothed) if self.method.smooth else self._value
