"""Where a moving camera's frames lie in the scene, and the small pictures by which that is known again."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics.homography import inside
from bgs.numerics.registration import Sketch

MOVING = "moving"  # why a frame that has no pose is blind
EDGE = 9  # pixels, twice what a sketch leaves out beside unknown ground
DARKEST = 32  # the level of black in a landmark's picture, in which 0 is ground that was not seen


class Landmark(NamedTuple):
    """A picture of part of the empty scene."""

    view: int
    matrix: np.ndarray  # the homography from its pixels to the view's plane
    picture: bytes  # grey JPEG

    @staticmethod
    def encoded(sketch: Sketch) -> bytes:
        """The picture of a sketch."""
        levels = cv2.convertScaleAbs(sketch.luma, None, 1 - DARKEST / 255, DARKEST)
        return cv2.imencode(".jpg", levels * (sketch.usable > 0), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()

    def sketch(self) -> Sketch:
        """Its picture, ready for registration."""
        levels = self._levels()
        known = levels > DARKEST / 2
        return Sketch(np.where(known, levels, np.uint8(levels.mean())), known.view(np.uint8), 1)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Whether each of these points of its picture is on ground that was seen, or at its edge."""
        known = cv2.dilate(self._levels(), np.ones((EDGE, EDGE), np.uint8)) > DARKEST / 2
        columns, rows = points.clip(0, np.subtract(known.shape[::-1], 1)).astype(int).T
        return known[rows, columns] & inside(points, known.shape, -EDGE / 2)

    def _levels(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(np.frombuffer(self.picture, np.uint8), cv2.IMREAD_GRAYSCALE))


class Pose(NamedTuple):
    """Where a frame lies. One of a fixed camera has none, which means view 0 and the identity."""

    view: int  # frames of one window that have the same number lie in one plane
    matrix: np.ndarray  # the homography from the mask's pixels to that plane
    landmarks: tuple[Landmark, ...] = ()  # to be stored with it


class Course(NamedTuple):
    """The poses of consecutive frames, in source pixels. A frame that has none has view -1, and NaN."""

    times: np.ndarray
    views: np.ndarray
    matrices: np.ndarray

    @classmethod
    def fixed(cls, times: np.ndarray) -> Course:
        """That of a camera that does not move."""
        return cls(times, np.zeros(len(times), np.int32), np.tile(np.eye(3), (len(times), 1, 1)))
