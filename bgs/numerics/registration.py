"""Finding the homography between two pictures of one scene, parts of which may be covered.

`match` needs no guess, and uses SIFT (Lowe 2004). `align` improves a guess at a tenth of the cost, by
following corners (Lucas and Kanade 1981). Both work on reduced copies, and answer in the pictures' pixels.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics.homography import Shape, inside, magnification, project, scaling, translation, unit, warp
from bgs.numerics.jit import kernel

LONGEST_SIDE = 400  # of a reduced copy; distances here are in its pixels
SURROUND = 15  # the side of the square that a pixel's relief is measured against
NOISE = 1.5  # levels of relief
FEATURES, CORNERS = 400, 200
DISTINCT = 0.8  # a match is at most this far, against the next best
WINDOW, LEVELS = 15, 3  # of Lucas and Kanade's method
UNLIKE = 24  # the mean difference in relief at which a corner has not been found
CLOSE = 1.0  # a point that lands this near to its partner agrees
TILES = 8  # along each side
FEWEST, FEWEST_TILES = 10, 5  # agreeing points, and the tiles that they lie in
STIFFNESS = 1  # the weight, in points, of the belief that the map has no shear or perspective
MOST_ZOOM = 6
COARSE_SIDE, REACH, CORRELATED = 128, 0.15, 0.3  # of `slide`: pixels, a share of them, and a correlation
PASSES, SETTLED = 4, 0.7  # of `align`, and the spread at which it needs no more
SURE = 0.4  # the spread beyond which no better fit is sought


class Fit(NamedTuple):
    """A homography, and how well it is supported."""

    matrix: np.ndarray
    spread: float  # the share of the tiles with points to compare in which some agree
    as_guessed: float = 0  # and in which some agree with the guess instead


class Sketch:
    """A reduced copy of a picture's brightness. Only pixels that are 1 in `usable` count."""

    def __init__(self, luma: np.ndarray, usable: np.ndarray | None = None, factor: int | None = None) -> None:
        self.factor = factor or self.factor_for(luma.shape)
        height, width = (max(1, side // self.factor) for side in luma.shape)
        kept = np.s_[: height * self.factor, : width * self.factor]
        self.luma = cv2.resize(luma[kept], (width, height), interpolation=cv2.INTER_AREA)
        self.shape: Shape = height, width
        self._corners: dict[bool, np.ndarray] = {}
        self.usable = None
        if usable is not None:
            small = cv2.resize(usable[kept], (width, height), interpolation=cv2.INTER_NEAREST)
            self.usable = cv2.erode(small, np.ones((9, 9), np.uint8))

    @staticmethod
    def factor_for(shape: tuple[int, ...]) -> int:
        """How many times smaller the copy of a picture of this shape is."""
        return -(-max(shape) // LONGEST_SIDE)

    @cached_property
    def relief(self) -> np.ndarray:
        """Brightness against the local mean and contrast, which changes of light leave alone."""
        return _relief(self.luma)

    def corners(self, dense: bool = False) -> np.ndarray:
        """Points that can be followed, all over the picture. `dense` ones serve for a small part of it."""
        if dense not in self._corners:
            most = CORNERS * (6 if dense else 1)
            apart, faintest = (self.luma.size / most) ** 0.5 / 2, 4 / most
            found = cv2.goodFeaturesToTrack(self.relief, most, faintest, apart, mask=self.usable, blockSize=7)
            self._corners[dense] = np.empty((0, 2), np.float32) if found is None else found[:, 0] + 0.5
        return self._corners[dense]

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Keypoints, and their descriptors as unit vectors (RootSIFT: Arandjelovic and Zisserman 2012)."""
        sift = cv2.SIFT.create(FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
        points, descriptors = sift.detectAndCompute(self.relief, self.usable)
        if descriptors is None:
            return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
        places = np.array([point.pt for point in points], np.float32) + 0.5
        return places, np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))


def locate(one: Sketch, other: Sketch, guess: np.ndarray | None = None, search: bool = True) -> Fit | None:
    """The map from one picture to the other: near a guess, or failing that with `search` anywhere."""
    near = None if guess is None else align(one, other, guess)
    if not search or (near and near.spread >= SURE) or not (rough := match(one, other)):
        return near
    far = align(one, other, rough.matrix) or rough
    return near if near and 2 * near.spread >= far.spread else far


def correspondences(one: Sketch, other: Sketch) -> tuple[np.ndarray, np.ndarray]:
    """The places, in each reduced copy, of the features that are each other's clear favourites."""
    (points, descriptors), (places, known) = one.features, other.features
    if min(len(points), len(places)) < FEWEST:
        return points[:0], places[:0]
    distances, rows = 1 - descriptors @ known.T, np.arange(len(points))
    nearest = distances.argmin(axis=1)
    best = distances[rows, nearest]
    mutual = distances.argmin(axis=0)[nearest] == rows
    distances[rows, nearest] = np.inf
    good = mutual & (best < DISTINCT**2 * distances.min(axis=1))
    return points[good], places[nearest[good]]


def match(one: Sketch, other: Sketch) -> Fit | None:
    """The map from one picture to the other, if they share enough features."""
    points, places = correspondences(one, other)
    found = _fit(points, places, one.shape, loose=8)
    if found is None:
        return None
    matrix, agree = found
    # Of the two, the picture that is zoomed in has what they share spread over it.
    tiles = max(_tiles(points[agree], one.shape), _tiles(places[agree], other.shape))
    return _answer(matrix, one, other, tiles / TILES**2) if tiles >= FEWEST_TILES else None


def align(one: Sketch, other: Sketch, guess: np.ndarray) -> Fit | None:
    """The map from one picture to the other, from a guess that is within about a tenth of the picture."""
    fit = _follow(one, other, guess)
    for _ in range(PASSES - 1):  # a poor guess is first put right in only a part of the picture
        if not fit or fit.spread > SETTLED or fit.as_guessed > 0.8 * fit.spread:
            break
        again = _follow(one, other, fit.matrix)
        if not again or again.spread <= fit.spread:
            break
        fit = again._replace(as_guessed=fit.as_guessed)
    return fit


def slide(one: Sketch, other: Sketch, guess: np.ndarray) -> np.ndarray | None:
    """A guess corrected by the shift at which two pictures correlate, as even blurred ones do."""
    scale = COARSE_SIDE / max(one.shape)
    shape, reach = (round(one.shape[0] * scale), round(one.shape[1] * scale)), round(REACH * COARSE_SIDE)
    coarse = scaling(scale / one.factor)
    to_wide = translation(reach, reach) @ coarse @ np.linalg.inv(guess) @ scaling(other.factor)
    seen, scene = (cv2.blur(each.luma, (3, 3)) for each in (one, other))
    seen, scene = (
        warp(seen, scaling(scale), shape),
        warp(scene, to_wide, (shape[0] + 2 * reach, shape[1] + 2 * reach)),
    )
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(_relief(scene), _relief(seen), cv2.TM_CCOEFF_NORMED))
    return (
        guess @ np.linalg.solve(coarse, translation(x - reach, y - reach) @ coarse)
        if best > CORRELATED
        else None
    )


def _follow(one: Sketch, other: Sketch, guess: np.ndarray) -> Fit | None:
    guess = scaling(1 / other.factor) @ guess @ scaling(one.factor)
    back = np.linalg.inv(guess)
    closer = bool(magnification(guess, one.shape) < 0.7)
    seen = project(back, corners := other.corners(closer))
    shared = np.flatnonzero(inside(seen, one.shape, WINDOW / 4))[:CORNERS]
    corners = corners[shared]
    if len(corners) < FEWEST:
        return None
    starts, warped = corners - np.float32(0.5), _relief(warp(one.luma, guess, other.shape))
    ends, followed, errors = cv2.calcOpticalFlowPyrLK(
        other.relief, warped, starts, starts.copy(), winSize=(WINDOW, WINDOW), maxLevel=LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
    )  # fmt: skip
    good = (followed.ravel() > 0) & (errors.ravel() < UNLIKE)
    found = _fit(ends[good] + 0.5, corners[good], other.shape, loose=2)
    if found is None:
        return None
    stayed = good & (np.hypot(*(ends - starts).T) < CLOSE / 2)
    places, shape = (seen[shared], one.shape) if closer else (corners, other.shape)
    every, tiles, unmoved = (_tiles(at, shape) for at in (places, places[good][found[1]], places[stayed]))
    fit = _answer(found[0] @ guess, one, other, tiles / every)
    return fit._replace(as_guessed=unmoved / every) if tiles >= FEWEST_TILES else None


def _relief(luma: np.ndarray) -> np.ndarray:
    around, smooth = (SURROUND, SURROUND), cv2.GaussianBlur(luma.astype(np.float32), (3, 3), 0.7)
    detail = smooth - cv2.blur(smooth, around)
    return cv2.convertScaleAbs(detail / (cv2.blur(abs(detail), around) + NOISE), None, 40, 128)


def _answer(matrix: np.ndarray, one: Sketch, other: Sketch, spread: float) -> Fit:
    return Fit(unit(scaling(other.factor) @ matrix @ scaling(1 / one.factor)), spread)


def _tiles(points: np.ndarray, shape: Shape) -> int:
    """The number of tiles that hold any of these points."""
    return len(set(((points * TILES // shape[::-1]) @ [1, TILES + 1]).tolist()))


def _fit(
    points: np.ndarray, places: np.ndarray, shape: Shape, loose: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The homography that takes points from most of the picture to their places, and which those are."""
    first = _consensus(points, places, shape, loose)
    if first is None or first[1].mean() > 2 / 3:
        return first
    # An object may have more points than the ground has, but they lie close together.
    rest = np.flatnonzero(~first[1])
    second = _consensus(points[rest], places[rest], shape, loose)
    if second is None or _tiles(places[rest[second[1]]], shape) <= _tiles(places[first[1]], shape):
        return first
    return second[0], np.isin(np.arange(len(points)), rest[second[1]])


def _consensus(
    points: np.ndarray, places: np.ndarray, shape: Shape, loose: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The homography that takes most points to their places, and which those are.

    A similarity that is right within `loose` is bent by reweighted least squares. It bends only as far as
    the points demand, so that a few in one corner do not throw the far corner about.
    """
    if len(points) < FEWEST:
        return None
    rigid, _ = cv2.estimateAffinePartial2D(points, places, None, cv2.RANSAC, loose, 500, 0.995, 0)
    if rigid is None or not 1 / MOST_ZOOM < np.hypot(*rigid[0, :2]) < MOST_ZOOM:
        return None
    size, rigid = max(shape) / 2, np.vstack([rigid, [0, 0, 1]])
    centring = np.diag([1 / size, 1 / size, 1]) @ translation(*-places.mean(axis=0))
    starts, ends = project(centring @ rigid, points), project(centring, places)
    bend = np.zeros(8)
    for step in range(steps := 2 + int(loose) // 2):
        limit = 1.5 * loose * (CLOSE / loose) ** (step / (steps - 1)) / size
        normal, _ = _normal_equations(starts, ends, bend, limit)
        bend = np.linalg.solve(normal[:, :8] + STIFFNESS / loose**2 * np.eye(8), normal[:, 8])
    agree = _normal_equations(starts, ends, bend, 1.0)[1] < (CLOSE / size) ** 2
    matrix = np.linalg.solve(centring, (np.eye(3) + np.append(bend, 0).reshape(3, 3)) @ centring @ rigid)
    distinct = len(set((points[agree] // 2 @ [1, 1 << 16]).tolist()))  # SIFT may give a point twice
    return (unit(matrix), agree) if distinct >= FEWEST and np.linalg.det(matrix) > 0 else None


@kernel
def _normal_equations(
    starts: np.ndarray, ends: np.ndarray, bend: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those for the eight entries of a homography less the identity, and each point's squared miss.

    Points have Tukey's weights under `bend`. The last column is the right-hand side.
    """
    normal, misses, rows = np.zeros((8, 9)), np.zeros(len(starts)), np.zeros((2, 9))
    for at in range(len(starts)):
        x, y = starts[at, 0], starts[at, 1]
        for axis in range(2):
            row, end = rows[axis], ends[at, axis]
            row[3 * axis], row[3 * axis + 1], row[3 * axis + 2] = x, y, 1
            row[6], row[7], row[8] = -end * x, -end * y, end - starts[at, axis]
            miss = row[8]
            for term in range(8):
                miss -= row[term] * bend[term]
            misses[at] += miss * miss
        weight = max(1 - misses[at] / limit**2, 0) ** 2
        for one in range(8):
            for other in range(9):
                normal[one, other] += weight * (rows[0, one] * rows[0, other] + rows[1, one] * rows[1, other])
    return normal, misses
