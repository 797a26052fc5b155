"""Radial distortion, which keeps two pictures of a turning camera from lying flat on each other."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from bgs.numerics.frames import spread
from bgs.numerics.homography import Shape, displacement, lattice, magnification, project, scaling, translation
from bgs.numerics.registration import Sketch, correspondences, locate

BENDS = np.linspace(-0.3, 0.06, 25)  # that are tried; barrel distortion is negative
MOST_TRIED, MOST_PAIRS = 6, 4
TURNED = 0.15  # of the picture's longer side: a smaller turn says little about the lens
FEWEST = 30  # matched points
BETTER = 0.8  # the share of the error that may remain, for a bend to be believed


@dataclass(frozen=True)
class Lens:
    """The division model (Fitzgibbon 2001), scaled so that the picture's corners stay where they are."""

    bend: float
    shape: Shape

    def straight(self, points: np.ndarray) -> np.ndarray:
        """Where points would be without distortion."""
        middle = np.array(self.shape[::-1]) / 2
        squared = np.square(points - middle).sum(axis=-1, keepdims=True) / np.square(middle).sum()
        return middle + (points - middle) * (1 + self.bend) / (1 + self.bend * squared)

    def distorted(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `straight`."""
        middle = np.array(self.shape[::-1]) / 2
        offsets = (points - middle) / (1 + self.bend)
        squared = np.square(offsets).sum(axis=-1, keepdims=True) / np.square(middle).sum()
        return middle + offsets * 2 / (1 + np.sqrt(1 - 4 * self.bend * squared))

    @cached_property
    def nearest_homography(self) -> np.ndarray:
        """The plain scaling that comes nearest to `straight`."""
        middle = np.array(self.shape[::-1]) / 2
        points = lattice(self.shape)
        scale = np.std(self.straight(points) - middle) / np.std(points - middle)
        return translation(*middle) @ scaling(scale) @ translation(*-middle)

    def straightened(self, planes: np.ndarray) -> np.ndarray:
        """(plane, row, column) pixels without distortion."""
        if not self.bend:
            return planes
        return np.stack([cv2.remap(each, *self._maps[0], cv2.INTER_LINEAR) for each in planes])

    def usable(self, on_screen: np.ndarray) -> np.ndarray:
        """255 at the straightened pixels that come wholly from those which are 1."""
        return (self.straightened(on_screen[None] * np.uint8(255))[0] == 255) * np.uint8(255)

    def bent(self, plane: np.ndarray) -> np.ndarray:
        """A straightened plane, of any size, as the lens shows it."""
        if not self.bend:
            return plane
        maps = self._maps[1] if plane.shape == self.shape else Lens(self.bend, plane.shape)._maps[1]
        return cv2.remap(plane, *maps, cv2.INTER_NEAREST)

    @cached_property
    def _maps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each straightened pixel its source, and for each source pixel its straightened place."""
        middle = np.array(self.shape[::-1]) / 2
        pixels = np.indices(self.shape)[::-1].transpose(1, 2, 0) + 0.5
        sources = self.distorted(pixels)
        edges = 0.5, 2 * middle - 0.501  # repeated, since a black border would look like part of the scene
        places = (
            (np.clip(each, *edges) - 0.5).astype(np.float32) for each in (sources, self.straight(pixels))
        )
        return [(np.ascontiguousarray(each[..., 0]), np.ascontiguousarray(each[..., 1])) for each in places]


def estimate(lumas: list[np.ndarray], usable: np.ndarray) -> Lens:
    """The lens with which consecutive samples fit best; a straight one unless they clearly fit better."""
    shape, pairs = usable.shape, list[tuple[np.ndarray, np.ndarray]]()
    changes = np.array([cv2.norm(a[::8, ::8], b[::8, ::8], cv2.NORM_L1) for a, b in pairwise(lumas)])
    changed = np.flatnonzero(changes > 0.5 * changes.max(initial=0))
    for at in changed[spread(len(changed), MOST_TRIED)]:
        one, other = Sketch(lumas[at], usable), Sketch(lumas[at + 1], usable)
        fit = locate(one, other, np.eye(3))
        if fit and (steps := int(2 * TURNED * max(shape) / (1 + displacement(fit.matrix, shape)))) > 1:
            other = Sketch(lumas[min(at + steps, len(lumas) - 1)], usable)  # a later one, further on
            fit = locate(one, other)
        if not fit or displacement(fit.matrix, shape) < TURNED * max(shape):
            continue
        if abs(np.log(magnification(fit.matrix, shape))) < 0.3:  # a zoom changes the lens
            points, places = correspondences(one, other)
            near = np.linalg.norm(project(fit.matrix, points) - places, axis=1) < 0.02 * max(shape)
            pairs += [(points[near], places[near])] * bool(near.sum() >= FEWEST)
        if len(pairs) == MOST_PAIRS:
            break
    if not pairs:
        return Lens(0, shape)
    errors = [_error(Lens(bend, shape), pairs) for bend in (0, *BENDS)]
    return Lens(float(BENDS[np.argmin(errors[1:])]) if min(errors) < BETTER * errors[0] else 0, shape)


def _error(lens: Lens, pairs: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """The median distance of matched points under their best homographies, at the picture's own scale."""
    misses = []
    for pair in pairs:
        points, places = map(lens.straight, pair)
        close = np.ones(len(points), bool)
        for _ in range(2):
            matrix, _ = cv2.findHomography(points[close], places[close])
            if matrix is None:
                return np.inf
            miss = np.linalg.norm(cv2.perspectiveTransform(points[None], matrix)[0] - places, axis=1)
            close = miss <= np.quantile(miss, 0.8)
        misses.append(miss * pair[1].std(axis=0).sum() / places.std(axis=0).sum())
    return float(np.median(np.concatenate(misses)))
