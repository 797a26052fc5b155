"""A moving camera's results as one of its frames sees them, so that a region or a line follows the scene."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from bgs.analysis import courses, reprojection
from bgs.analysis.activity import HEAT_SHAPE
from bgs.analysis.coverage import BLIND, Stretch
from bgs.analysis.geometry import Polygon, areas, corners
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import column, group_starts
from bgs.analysis.stitching import Placement, Plane, Stitcher, landmarks_of, matrices, scenes_of
from bgs.numerics.homography import Shape, displacement, inside, project, scaling
from bgs.numerics.poses import Course
from bgs.store.segment import Segment
from bgs.time import SECOND, Period

IN_VIEW = 0.9  # the share of a shape that a frame must show
ALIKE = 1.5  # pixels
LOOKS_A_SECOND = 5
OUT_OF_VIEW, ELSEWHERE, UNKNOWN = 1, 2, 3
CAUSES = {
    OUT_OF_VIEW: "was partly or wholly out of view",
    ELSEWHERE: "was out of view, or could not be followed",
    UNKNOWN: "lay on ground that was seen too briefly",
}


class Scenes:
    """The scenes of some consecutive days, and where each frame lies in them."""

    def __init__(self, days: Mapping[int, tuple[pa.Table, pa.Table] | None]) -> None:
        """From the `planes` and `landmarks` of each day, by its start; None for one without movement."""
        stitcher, same = Stitcher(), np.eye(3)
        self._starts, self._placed = np.array(list(days)), list[dict[tuple[int, int] | None, Placement]]()
        for start, tables in days.items():
            scenes = scenes_of(*tables) if tables else {0: Plane(start, start, same, same)}
            placed = dict(zip(scenes, stitcher.add(list(scenes.values())), strict=True))
            if not tables:
                self._placed.append({None: placed[0]})
                continue
            rows = zip(
                *(tables[0][n].to_pylist() for n in ("segment", "view", "scene")),
                matrices(tables[0], "matrix"),
                strict=True,
            )
            self._placed.append(
                {(at, view): Placement(placed[s].scene, placed[s].matrix @ m) for at, view, s, m in rows}
            )

    def course(self, segment: Segment) -> Course:
        """A segment's course, with scenes for its views."""
        own = segment.course() or Course.fixed(segment.times())
        scenes, maps = np.full_like(own.views, -1), np.full(own.matrices.shape, np.nan)
        for view in np.unique(own.views[own.views >= 0]).tolist():
            if placement := self._placement(segment, view):
                frames = own.views == view
                scenes[frames], maps[frames] = placement.scene, placement.matrix @ own.matrices[frames]
        return Course(own.times, scenes, maps)

    def positions(self, segments: Iterable[Segment]) -> list[np.ndarray]:
        """For each position that the camera rests in, the start and stop of each of its stays there."""
        rests, shape = [], (1, 1)
        for segment in segments:
            shape = segment.source_shape
            for rest in courses.outline(segment.start, segment.stop, shape, segment.course(), None).rests:
                if placed := self._placement(segment, rest.view):
                    rests.append(rest._replace(view=placed.scene, matrix=placed.matrix @ rest.matrix))
        return courses.positions(rests, shape)

    def _placement(self, segment: Segment, view: int) -> Placement | None:
        placed = self._placed[max(0, int(self._starts.searchsorted(segment.start, "right")) - 1)]
        return placed.get((segment.start, view), placed.get(None))


@dataclass(frozen=True)
class Viewpoint:
    """One frame of a camera that moves."""

    segment: Segment
    position: int
    _course: Callable[[Segment], Course]  # in the scenes
    _segments: Callable[[Period], Iterable[Segment]]

    @classmethod
    def of(
        cls, scenes: Scenes, segments: Callable[[Period], Iterable[Segment]], time: int
    ) -> Viewpoint | None:
        """The first frame that is placed and on show at or after a time. `segments` lists a period's."""
        course = lru_cache(maxsize=8)(scenes.course)
        for segment in segments(Period(time)):
            times, views, _ = course(segment)
            for position in np.flatnonzero((views >= 0) & (np.append(times[1:], segment.stop) > time))[:1]:
                return cls(segment, int(position), course, segments)
        return None

    @property
    def shape(self) -> Shape:
        """That of its source."""
        return self.segment.source_shape

    @property
    def time(self) -> int:
        """When it was recorded."""
        return int(self._own[0])

    @cached_property
    def _own(self) -> tuple[np.ndarray, ...]:
        return tuple(each[self.position] for each in self._course(self.segment))

    def alike(self) -> np.ndarray:
        """The positions, in its segment, of the frames that show just the same."""
        return np.flatnonzero(displacement(self.course(self.segment).matrices, self.shape) <= ALIKE)

    def course(self, segment: Segment) -> Course:
        """The homographies from a segment's frames to this one. View 0 is its scene, and NaN any other."""
        times, scenes, maps = self._course(segment)
        here, inward = scenes == self._own[1], np.linalg.inv(self._own[2])
        return Course(
            times, np.where(scenes < 0, -1, ~here), np.where(here[:, None, None], inward @ maps, np.nan)
        )

    def paths(self, paths: Paths) -> Paths:
        """Paths on the screen as they lie in this frame."""
        paths = reprojection.sampled(paths)
        order = np.argsort(paths.times, kind="stable")
        times, maps = paths.times[order], np.full((len(order), 3, 3), np.nan)
        for segment in self._segments(Period(times[0], times[-1] + 1)) if len(times) else ():
            if len(rows := order[slice(*times.searchsorted([segment.start, segment.stop]))]):
                course = self.course(segment)
                maps[rows] = course.matrices[course.times.searchsorted(paths.times[rows], "right") - 1]
        return reprojection.moved_paths(paths, maps)

    def corners(self, places: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The corners in this frame, whole and none below 0, of boxes on the screen at these times."""
        rows = np.arange(len(times) + 1)
        return self.paths(Paths(rows, rows[:-1], times, places)).corners.round().clip(0).astype(int)

    def heat(self, period: Period) -> np.ndarray:
        """Seconds for which each cell of this frame was covered, going by the objects' boxes."""
        heat = np.zeros(HEAT_SHAPE, np.float32)
        for segment in self._segments(period):
            if "boxes" in (segment.record() or {"tables": ()})["tables"]:
                boxes, course = segment.table("boxes"), self.course(segment)
                times, places = column(boxes, "time"), corners(column(boxes, "box"))
                frames = course.times.searchsorted(times).clip(max=segment.frames - 1)
                seconds = np.minimum(np.diff(course.times, append=segment.stop), SECOND)[frames] / SECOND
                filled = column(boxes, "area") * np.prod(segment.source_shape) / areas(places)
                weights = seconds * filled.clip(max=1) * (times >= period.start) * (times < period.stop)
                cells = scaling(*np.divide(HEAT_SHAPE, self.shape)[::-1]) @ course.matrices[frames]
                heat += reprojection.coverage(reprojection.moved(places, cells), weights, HEAT_SHAPE)
        return heat

    def missed(self, shape: Polygon, period: Period) -> list[Stretch]:
        """When a region or a line was not searched, as blind time whose cause says why."""
        points, found = reprojection.points_of(shape, self.shape), []
        for segment in self._segments(period) if len(points) else ():
            course = self.course(segment)
            looks = group_starts(course.times * LOOKS_A_SECOND // SECOND)
            causes, here = np.where(course.views[looks] > 0, ELSEWHERE, 0), course.views[looks] == 0
            seen = project(np.linalg.inv(course.matrices[looks[here]]), points)
            causes[here] = OUT_OF_VIEW * (inside(seen, segment.source_shape, -2).mean(axis=1) < IN_VIEW)
            shown = np.flatnonzero(causes[here] == 0)[:1]
            if len(shown) and _known(segment, looks[here][shown[0]], seen[shown[0]]) < IN_VIEW:
                causes[here & (causes == 0)] = UNKNOWN
            firsts = group_starts(causes)
            edges = np.clip([*course.times[looks[firsts]], segment.stop], period.start, period.stop).tolist()
            found += [
                Stretch(start, stop, BLIND, cause=CAUSES[cause])
                for (start, stop), cause in zip(pairwise(edges), causes[firsts], strict=True)
                if cause and start < stop
            ]
        return found


def ground_speeds(events: pa.Table, segments: Iterable[Segment]) -> np.ndarray:
    """How fast the ground under each event's last box crossed the screen, in source pixels a second."""
    times, boxes = column(events, "last_time"), column(events, "last_box")
    speeds = np.zeros((len(events), 2))
    for segment in segments:
        rows = np.flatnonzero((times >= segment.start) & (times < segment.stop))
        if len(rows) and (course := segment.course()):
            speeds[rows] = courses.drift(course, times[rows], boxes[rows, :2] + boxes[rows, 2:] / 2)
    return speeds


def _known(segment: Segment, position: int, points: np.ndarray) -> float:
    """The share of these points of a frame that lie on ground for which there was a background."""
    course = segment.course()
    if not course or "landmarks" not in (segment.record() or {})["tables"]:
        return 1
    landmarks = landmarks_of(segment.table("landmarks"), course.views[position])
    known = [
        each.shows(project(np.linalg.inv(each.matrix) @ course.matrices[position], points))
        for each in landmarks
    ]
    return float(np.any(known, axis=0).mean()) if known else 1
