"""Joining the planes of a moving camera's segments, or of its days, into scenes that last.

A plane joins a scene where one of its landmarks is found there. Failing that, as when a fixed camera's
plane has none, it goes on from where the footage before it ended.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.schemas import column, table
from bgs.numerics.homography import inside, lattice, overlap, project, unit
from bgs.numerics.poses import Landmark
from bgs.numerics.registration import Fit, Sketch, locate
from bgs.time import SECOND

_MATRIX = pa.list_(pa.float64(), 9)
LANDMARKS = pa.schema({"view": pa.int32(), "matrix": _MATRIX, "picture": pa.binary()})
# For each view of each segment: its scene, the map to that, and the same for its first and last frames.
PLANES = pa.schema(
    {
        "segment": pa.int64(),  # its start
        "view": pa.int32(),
        "moving": pa.bool_(),  # whether the segment has transforms
        "start": pa.int64(),
        "stop": pa.int64(),
        "scene": pa.int32(),
        "matrix": _MATRIX,
        "entry": _MATRIX,
        "exit": _MATRIX,
    }
)
SAME_MOMENT = 2 * SECOND
CONVINCING = 0.2  # the spread at which a landmark is found
FAMILIAR, COVERED = 0.5, 0.7  # a landmark with less spread, or less overlap with any that is known, is new
SHARED = 0.3  # of a landmark, that another must show to be matched with it
MOST_TRIED, MOST_KNOWN = 4, 64  # landmarks: of a plane, and of all scenes


class Plane(NamedTuple):
    """Frames whose homographies lead to one plane."""

    start: int
    stop: int
    entry: np.ndarray  # that of the first of them
    exit: np.ndarray
    landmarks: Sequence[Landmark] = ()


class Placement(NamedTuple):
    """Where a plane lies."""

    scene: int
    matrix: np.ndarray


class _Known(NamedTuple):
    landmark: Landmark  # whose view is its scene
    sketch: Sketch


class Stitcher:
    """Places the planes of one segment or day after another."""

    def __init__(self) -> None:
        self._known: list[_Known] = []  # the most recently found first
        self._last: tuple[Plane, Placement] | None = None
        self._scenes = 0

    @property
    def landmarks(self) -> list[Landmark]:
        """Pictures of the scenes so far."""
        return [each.landmark for each in self._known]

    def add(self, planes: Sequence[Plane]) -> list[Placement]:
        """The place of each of these planes."""
        placed: dict[int, Placement] = {}
        for number in sorted(range(len(planes)), key=lambda number: planes[number].start):
            plane, before = planes[number], self._last[0] if self._last else None
            # Results from two runs may meet within a segment, and the camera be fixed in one of them.
            meets = before and plane.start == before.stop and not (plane.landmarks and before.landmarks)
            placed[number] = self._place(plane, self._onward(plane) if meets or not placed else None)
            if not before or plane.stop >= before.stop:
                self._last = plane, placed[number]
        return [placed[number] for number in range(len(planes))]

    def _onward(self, plane: Plane) -> Placement | None:
        """Where a plane lies if the camera has not moved since the last frame."""
        if not self._last:
            return None
        before, (scene, matrix) = self._last
        if before.landmarks and plane.landmarks and plane.start - before.stop > SAME_MOMENT:
            return None
        return Placement(scene, unit(matrix @ before.exit @ np.linalg.inv(plane.entry)))

    def _place(self, plane: Plane, guess: Placement | None) -> Placement:
        sketches = [each.sketch() for each in plane.landmarks]
        own = list(map(_Known, plane.landmarks, sketches))
        placement, spread = self._find(own, guess) or (guess, 0)
        if placement and spread:
            placement = _adjusted(own, placement, self._known)
        if not placement:
            placement, self._scenes = Placement(self._scenes, np.eye(3)), self._scenes + 1
        earlier = list(self._known)
        for each in own:
            shown = _shown(each, placement, earlier)
            if spread < FAMILIAR or max(shown, default=0) < COVERED:
                moved = Landmark(
                    placement.scene, placement.matrix @ each.landmark.matrix, each.landmark.picture
                )
                self._known.insert(0, each._replace(landmark=moved))
        del self._known[MOST_KNOWN:]
        return placement

    def _find(self, own: list[_Known], guess: Placement | None) -> tuple[Placement, float] | None:
        """Look for a few landmarks: first where the guess puts them, and then among all that are known."""
        pairs = [(each, at) for each in own[:: 1 + len(own) // MOST_TRIED] for at in range(len(self._known))]
        if guess and self._known:
            shown = [(max(shares := _shown(each, guess, self._known)), np.argmax(shares)) for each in own]
            likely = sorted(range(len(own)), key=lambda at: -shown[at][0])[:1]
            pairs = [(own[at], int(shown[at][1])) for at in likely if shown[at][0]] + pairs
        for number, (each, at) in enumerate(pairs):
            known = self._known[at]
            near = _relative(each, guess, known) if guess and not number else None
            fit: Fit | None = locate(each.sketch, known.sketch, near)
            if fit and fit.spread >= CONVINCING:
                self._known.insert(0, self._known.pop(at))
                matrix = known.landmark.matrix @ fit.matrix @ np.linalg.inv(each.landmark.matrix)
                return Placement(known.landmark.view, unit(matrix)), fit.spread
        return None


def _adjusted(own: Sequence[_Known], placement: Placement, known: Sequence[_Known]) -> Placement:
    """The placement that suits all of a plane's landmarks best. That of one is far out a picture away."""
    rows, waiting = list[np.ndarray](), list(own)
    latest = min(own, key=lambda each: -max(_shown(each, placement, known)))
    while waiting:  # outwards, so that each guess is near
        shares = [
            overlap(
                np.linalg.solve(latest.landmark.matrix, e.landmark.matrix),
                e.sketch.shape,
                latest.sketch.shape,
            )
            for e in waiting
        ]
        latest = waiting.pop(int(np.argmax(shares)))
        shown = _shown(latest, placement, known)
        other = known[int(np.argmax(shown))]
        fit = max(shown) > SHARED and locate(latest.sketch, other.sketch, _relative(latest, placement, other))
        if not fit or fit.spread < CONVINCING:
            continue
        points = lattice(latest.sketch.shape)
        points = points[inside(project(fit.matrix, points), other.sketch.shape)]
        # The direct linear transform, with its errors in the pixels of the known landmark.
        rays = np.c_[points, np.ones(len(points))] @ latest.landmark.matrix.T
        back = np.linalg.inv(other.landmark.matrix)
        lines = back[:2] - project(fit.matrix, points)[:, :, None] * back[2]
        rows.append((lines[:, :, :, None] * rays[:, None, None]).reshape(-1, 9))
        terms = np.concatenate(rows)
        sizes = np.linalg.norm(terms, axis=0)
        solution = np.linalg.eigh((terms / sizes).T @ (terms / sizes))[1][:, 0] / sizes
        placement = placement._replace(matrix=unit(solution.reshape(3, 3)))
    return placement


def _relative(own: _Known, placement: Placement, known: _Known) -> np.ndarray:
    return np.linalg.inv(known.landmark.matrix) @ placement.matrix @ own.landmark.matrix


def _shown(own: _Known, placement: Placement, known: Sequence[_Known]) -> list[float]:
    """The share of a landmark that each known one shows."""
    return [
        float(overlap(_relative(own, placement, each), own.sketch.shape, each.sketch.shape))
        * (each.landmark.view == placement.scene)
        for each in known
    ]


def matrices(source: pa.Table, name: str) -> np.ndarray:
    """A column of homographies."""
    return column(source, name).reshape(-1, 3, 3)


def landmark_table(landmarks: Sequence[Landmark]) -> pa.Table:
    """The `LANDMARKS`."""
    columns = {
        "view": np.array([each.view for each in landmarks], int),
        "matrix": np.array([each.matrix for each in landmarks]),
        "picture": pa.array([each.picture for each in landmarks], pa.binary()),
    }
    return table(LANDMARKS, columns)


def landmarks_of(source: pa.Table | None, view: int) -> list[Landmark]:
    """Those of one view in a table of `LANDMARKS`."""
    if source is None:
        return []
    rows = zip(
        source["view"].to_pylist(), matrices(source, "matrix"), source["picture"].to_pylist(), strict=True
    )
    return [Landmark(*row) for row in rows if row[0] == view]


def scenes_of(planes: pa.Table, landmarks: pa.Table) -> dict[int, Plane]:
    """A day's scenes, each as one plane, from its `PLANES` and `LANDMARKS`."""
    scenes, start, stop = (column(planes, name) for name in ("scene", "start", "stop"))
    found = {}
    for scene in dict.fromkeys(scenes.tolist()):
        rows = np.flatnonzero(scenes == scene)
        first, last = rows[start[rows].argmin()], rows[stop[rows].argmax()]
        ends = matrices(planes, "entry")[first], matrices(planes, "exit")[last]
        found[scene] = Plane(int(start[first]), int(stop[last]), *ends, landmarks_of(landmarks, scene))
    return found
