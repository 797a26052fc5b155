"""Finding the homography between two pictures of one scene, parts of which may be covered.

`align` improves a close guess. `locate` also tries the shifts at which the pictures correlate, and then
SIFT (Lowe 2004), which needs no guess. All work on reduced copies, and answer in the pictures' pixels.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics import alignment
from bgs.numerics.homography import (
    Shape,
    displacement,
    inverse,
    magnification,
    scaling,
    translation,
    unit,
    warp,
)

LONGEST_SIDE, ALIGNED_SIDE, COARSEST_SIDE = 400, 256, 28  # of a reduced copy, and of those that are aligned
SURROUND = 15  # the side of the square that a pixel's contrast is measured in
NOISE = 1.5  # levels
FEATURES = 400
DISTINCT = 0.8  # a match is at most this far, against the next best
FEWEST, FEWEST_TILES = 8, 5  # matched features, and tiles that are in place
MOST_ZOOM = 6
SLID_SIDE, REACH, PEAKS = 80, 0.3, 2  # of the search for shifts: pixels, a share of them, and shifts
AGAIN = 0.02  # of the longer side: after a larger correction, the pictures are compared anew
FAR = 0.2  # the least spread of a fit that is not near the guess
SURE = 0.5  # the spread beyond which no better fit is sought


class Fit(NamedTuple):
    """A homography, and how well it is supported."""

    matrix: np.ndarray
    tiles: np.ndarray  # which of the first picture's are in place
    spread: float  # their share of those with detail
    merit: float  # a finer measure of the same


class Sketch:
    """A reduced copy of a picture's brightness. Only pixels that are not 0 in `usable` count."""

    def __init__(self, luma: np.ndarray, usable: np.ndarray | None = None, factor: int | None = None) -> None:
        self.factor = factor or self.factor_for(luma.shape)
        height, width = (max(1, side // self.factor) for side in luma.shape)
        kept = np.s_[: height * self.factor, : width * self.factor]
        self.luma = cv2.resize(luma[kept], (width, height), interpolation=cv2.INTER_AREA)
        self.shape: Shape = height, width
        self.usable: np.ndarray = np.full(self.shape, 255, np.uint8)
        if usable is not None:
            small = cv2.resize(usable[kept], (width, height), interpolation=cv2.INTER_NEAREST)
            self.usable = cv2.erode(small, np.ones((5, 5), np.uint8))

    @staticmethod
    def factor_for(shape: tuple[int, ...]) -> int:
        """How many times smaller the copy of a picture of this shape is."""
        return -(-max(shape) // LONGEST_SIDE)

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        """The copy, and then each half of the last."""
        return _pyramid(self.luma)

    @cached_property
    def reliefs(self) -> list[np.ndarray]:
        """Those of the copies that are aligned."""
        copies = self.pyramid[max(self.shape) > ALIGNED_SIDE :] or self.pyramid
        return [alignment.relief(each) for each in copies]

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Keypoints, and their descriptors as unit vectors (RootSIFT: Arandjelovic and Zisserman 2012)."""
        around, smooth = (SURROUND, SURROUND), cv2.GaussianBlur(self.luma.astype(np.float32), (3, 3), 0.7)
        detail = smooth - cv2.blur(smooth, around)
        even = cv2.convertScaleAbs(detail / (cv2.blur(abs(detail), around) + NOISE), None, 40, 128)
        sift = cv2.SIFT.create(FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
        points, descriptors = sift.detectAndCompute(even, self.usable)
        if descriptors is None:
            return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
        places = np.array([point.pt for point in points], np.float32) + 0.5
        return places, np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))

    def seen_by(self, matrix: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Its brightness and what is `usable`, in a picture of this shape that the matrix maps onto it."""
        back = inverse(matrix)
        halvings = np.log2(magnification(matrix, shape) / self.factor) + 0.5
        source = self.pyramid[int(min(len(self.pyramid) - 1, max(0, halvings)))]
        return (
            warp(source, back @ self.outward(source.shape), shape),
            warp(self.usable, back @ scaling(self.factor), shape, 0, nearest=True),
        )

    def outward(self, shape: tuple[int, ...]) -> np.ndarray:
        """The map to the picture from a copy of this shape."""
        return scaling(self.factor * self.shape[1] / shape[1], self.factor * self.shape[0] / shape[0])


def locate(one: Sketch, other: Sketch, guess: np.ndarray | None = None, search: bool = True) -> Fit | None:
    """The map from one picture to the other: around a guess, or failing that with `search` anywhere."""
    found = near = None if guess is None else align(one, other, guess)
    roughs = chain(() if guess is None else shifts(one, other, guess), _matches(one, other) if search else ())
    least = max(FAR, 2 * near.spread if near else 0)  # since what fits far from the guess may be a vehicle
    while not (found and found.spread >= SURE) and (rough := next(roughs, None)) is not None:
        fit = align(one, other, rough)
        if fit and fit.spread >= least and not (found and found.merit > fit.merit):
            found = fit
    return found


def align(
    one: Sketch, other: Sketch, guess: np.ndarray, sizes: int = 4, steps: int = alignment.STEPS
) -> Fit | None:
    """The map from one picture to the other, from a guess that is right within a few percent.

    With fewer `sizes` it must be closer. With no `steps` it is only judged.
    """
    seen = one.reliefs[:sizes]
    shape, least = (seen[0].shape[0], seen[0].shape[1]), 0.0
    outward, own = one.outward(shape), cv2.resize(one.usable, shape[::-1], interpolation=cv2.INTER_NEAREST)
    for _ in range(2):
        luma, usable = other.seen_by(guess @ outward, shape)
        expected = [alignment.relief(each) for each in _pyramid(luma)[: len(seen)]]
        change, (tiles, spread, merit) = alignment.refine(seen, expected, usable & own, steps)
        if tiles.sum() < FEWEST_TILES or spread <= least or not cv2.determinant(change) > 0:
            return None
        guess = unit(guess @ outward @ inverse(outward @ change))
        if displacement(unit(change), shape) < AGAIN * max(shape):
            break
        least = FAR
    return Fit(guess, tiles, spread, merit)


def shifts(one: Sketch, other: Sketch, guess: np.ndarray) -> Iterator[np.ndarray]:
    """A guess corrected by each of the shifts at which two pictures' edges agree best."""
    seen = min(one.reliefs, key=lambda each: abs(max(each.shape) - SLID_SIDE))
    reach, outward = round(REACH * max(seen.shape)), one.outward(seen.shape)
    wide = seen.shape[0] + 2 * reach, seen.shape[1] + 2 * reach
    luma, usable = other.seen_by(guess @ outward @ translation(-reach, -reach), wide)
    own = cv2.resize(one.usable, seen.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    scores = cv2.matchTemplate(_edges(alignment.relief(luma), usable), _edges(seen, own), cv2.TM_CCORR)
    for _ in range(PEAKS):
        x, y = cv2.minMaxLoc(scores)[3]
        yield guess @ outward @ translation(x - reach, y - reach) @ inverse(outward)
        cv2.circle(scores, (x, y), 4, (0,), cv2.FILLED)


def correspondences(one: Sketch, other: Sketch) -> tuple[np.ndarray, np.ndarray]:
    """The places, in each picture, of the features that are each other's clear favourites."""
    (points, descriptors), (places, known) = one.features, other.features
    if min(len(points), len(places)) < FEWEST:
        return points[:0], places[:0]
    distances, rows = 1 - descriptors @ known.T, np.arange(len(points))
    nearest = distances.argmin(axis=1)
    least = distances[rows, nearest]
    mutual = distances.argmin(axis=0)[nearest] == rows
    distances[rows, nearest] = np.inf
    good = mutual & (least < DISTINCT**2 * distances.min(axis=1))
    return points[good] * one.factor, places[nearest[good]] * other.factor


def _matches(one: Sketch, other: Sketch) -> Iterator[np.ndarray]:
    """The maps that most features agree on. An object may have more of them than the ground has."""
    points, places = correspondences(one, other)
    for _ in range(2):
        if len(points) < FEWEST:
            return
        rigid, near = cv2.estimateAffinePartial2D(points, places, None, cv2.RANSAC, 8 * other.factor)
        if (
            rigid is None
            or near.sum() < FEWEST / 2
            or not 1 / MOST_ZOOM < np.hypot(*rigid[0, :2]) < MOST_ZOOM
        ):
            return
        full, close = cv2.findHomography(points, places, cv2.RANSAC, 2 * other.factor, maxIters=300)
        if full is not None and close.sum() >= 2 * FEWEST and cv2.determinant(full) > 0:
            yield unit(full)
        yield unit(np.vstack([rigid, [0, 0, 1]]))
        points, places = points[near.ravel() == 0], places[near.ravel() == 0]


def _pyramid(luma: np.ndarray) -> list[np.ndarray]:
    levels = [luma]
    while max(levels[-1].shape) >= 2 * COARSEST_SIDE and min(levels[-1].shape) >= 16:
        height, width = levels[-1].shape
        levels.append(cv2.resize(levels[-1], (width // 2, height // 2), interpolation=cv2.INTER_LINEAR))
    return levels


def _edges(relief: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Slopes of about one length, so that a stark object counts for no more than faint ground."""
    slopes = relief[..., 1:]
    return (
        slopes * ((usable > 0) / (np.hypot(slopes[..., 0], slopes[..., 1]) + 2 * alignment.NOISE))[..., None]
    )
