"""Where a camera pointed through a segment and through a day, and when it was moved for good."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bgs.analysis.schemas import group_starts, table
from bgs.analysis.stitching import PLANES, Plane, Stitcher, landmark_table, landmarks_of
from bgs.numerics.homography import Shape, displacement, project, scaling
from bgs.numerics.poses import Course, Landmark, Pose
from bgs.time import SECOND

STEP = SECOND // 2
STILL, SAME_PLACE = 0.004, 0.02  # of the picture's longer side: in a step, and between two rests
SHORTEST_REST, LONG_REST = 2 * SECOND, 600 * SECOND
LONGEST_TURN = 60 * SECOND


class Rest(NamedTuple):
    """A time for which the camera kept still."""

    start: int
    stop: int
    view: int  # or scene
    matrix: np.ndarray


class Outline(NamedTuple):
    """What a day needs to know of a segment's course."""

    start: int
    shape: Shape
    moving: bool
    planes: dict[int, Plane]  # by view
    rests: list[Rest]


def segment_course(
    times: np.ndarray, poses: Mapping[int, tuple[str, Pose]], lost: Iterable[int], shape: Shape, source: Shape
) -> tuple[Course, list[Landmark]]:
    """A segment's course and landmarks, from its frames' poses, each with a name for the window it is from.

    A frame with no pose is in view 0 of the window "", unless it is `lost`.
    """
    course, lost = Course.fixed(times), list(lost)
    to_source, views, landmarks = scaling(*np.divide(source, shape)[::-1]), {("", 0): 0}, {}
    for frame, (window, pose) in sorted(poses.items()):
        view = views.setdefault((window, pose.view), len(views))
        course.views[frame], course.matrices[frame] = view, to_source @ pose.matrix @ np.linalg.inv(to_source)
        for number, matrix, picture in pose.landmarks:
            view = views.setdefault((window, number), len(views))
            if (view, picture) not in landmarks:
                landmarks[view, picture] = Landmark(view, to_source @ matrix, picture)
    course.views[lost], course.matrices[lost] = -1, np.nan
    for view in np.unique(course.views[course.views >= 0]).tolist():  # each gets the plane of its first frame
        inward = np.linalg.inv(course.matrices[np.argmax(course.views == view)])
        course.matrices[course.views == view] = inward @ course.matrices[course.views == view]
        landmarks |= {
            key: each._replace(matrix=inward @ each.matrix)
            for key, each in landmarks.items()
            if each.view == view
        }
    return course, list(landmarks.values())


def poses_of(course: Course, landmarks: pa.Table, shape: Shape, source: Shape) -> list[Pose]:
    """What `segment_course` made these from."""
    to_mask = scaling(*np.divide(shape, source)[::-1])
    shown = {
        view: tuple(each._replace(matrix=to_mask @ each.matrix) for each in landmarks_of(landmarks, view))
        for view in np.unique(course.views).tolist()
    }
    matrices = to_mask @ course.matrices @ np.linalg.inv(to_mask)
    return [
        Pose(view, matrix, shown[view]) for view, matrix in zip(course.views.tolist(), matrices, strict=True)
    ]


def origins(course: Course | None, times: np.ndarray, shape: Shape) -> np.ndarray:
    """How far the frames at these times lie to the right and down, by the summed moves of their middles."""
    steps = np.zeros((len(times), 2))
    if course:
        frames = course.times.searchsorted(times).clip(max=len(course.times) - 1)
        views, matrices, middle = course.views[frames], course.matrices[frames], np.array([shape[::-1]]) / 2
        joined = 1 + np.flatnonzero((views[1:] == views[:-1]) & (views[1:] >= 0))
        moves = project(np.linalg.solve(matrices[joined - 1], matrices[joined]), middle)[:, 0] - middle
        steps[joined] = moves.clip(-2 * middle, 2 * middle)
    return steps.cumsum(axis=0) - steps.cumsum(axis=0).min(axis=0)


def outline(
    start: int, stop: int, shape: Shape, course: Course | None, landmarks: pa.Table | None
) -> Outline:
    """That of a segment, which has no course if its camera was fixed."""
    if course is None:
        same = np.eye(3)
        return Outline(start, shape, False, {0: Plane(start, stop, same, same)}, [Rest(start, stop, 0, same)])
    ends, planes = np.append(course.times[1:], stop), {}
    for view in np.unique(course.views[course.views >= 0]).tolist():
        first, last = np.flatnonzero(course.views == view)[[0, -1]]
        planes[view] = Plane(
            int(course.times[first]),
            int(ends[last]),
            course.matrices[first],
            course.matrices[last],
            landmarks_of(landmarks, view),
        )
    return Outline(start, shape, True, planes, _rests(course, shape))


def day_course(segments: Iterable[Outline]) -> dict[str, pa.Table]:
    """A day's `planes`, `landmarks` and `knocks`, from the outlines of its segments in order."""
    stitcher, rows, rests = Stitcher(), [], list[Rest]()
    for segment in segments:
        placed = dict(zip(segment.planes, stitcher.add(list(segment.planes.values())), strict=True))
        for view, (scene, matrix) in placed.items():
            start, stop, entry, leaving, _ = segment.planes[view]
            rows.append(
                (
                    segment.start,
                    view,
                    segment.moving,
                    start,
                    stop,
                    scene,
                    matrix,
                    matrix @ entry,
                    matrix @ leaving,
                )
            )
        for start, stop, view, matrix in segment.rests:
            rest = Rest(start, stop, placed[view].scene, placed[view].matrix @ matrix)
            if rests and _same_place(rests[-1], rest, segment.shape):
                rest = rests.pop()._replace(stop=stop)
            rests.append(rest)
    columns = {name: np.array([row[at] for row in rows]) for at, name in enumerate(PLANES.names)}
    return {
        "planes": table(PLANES, columns),
        "landmarks": landmark_table(stitcher.landmarks),
        "knocks": pa.table({"time": pa.array(_knocks(rests, segment.shape), pa.int64())}),
    }


def positions(rests: Iterable[Rest], shape: Shape) -> list[np.ndarray]:
    """For each position of the camera, the start and stop of each of its stays there."""
    found: list[tuple[Rest, list[list[int]]]] = []
    for rest in rests:
        stays = next((stays for first, stays in reversed(found) if _same_place(first, rest, shape)), None)
        if stays is None:
            found.append((rest, [[rest.start, rest.stop]]))
        elif rest.start - stays[-1][1] <= 2 * STEP:
            stays[-1][1] = rest.stop
        else:
            stays.append([rest.start, rest.stop])
    return [np.array(stays) for _, stays in found]


def drift(course: Course, times: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How fast the ground at each point crossed the screen just before its time, in pixels a second."""
    now, before = (
        course.times.searchsorted(at).clip(max=len(course.times) - 1) for at in (times, times - STEP)
    )
    joined = (course.views[now] == course.views[before]) & (course.views[now] >= 0) & (before < now)
    now, before, speeds = now[joined], before[joined], np.zeros(points.shape)
    back = np.linalg.solve(course.matrices[before], course.matrices[now])
    moves = points[joined] - project(back, points[joined, None])[:, 0]
    speeds[joined] = moves * SECOND / (course.times[now] - course.times[before])[:, None]
    return speeds


def _rests(course: Course, shape: Shape) -> list[Rest]:
    times, views, matrices = (each[group_starts(course.times // STEP)] for each in course)
    placed = (views[1:] == views[:-1]) & (views[1:] >= 0)
    steps = np.linalg.solve(matrices[1:][placed], matrices[:-1][placed])
    still = placed.copy()
    still[placed] = displacement(steps, shape) < max(1, STILL * max(shape))
    runs = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
    return [
        Rest(int(times[first]), int(times[last]), int(views[first]), matrices[(first + last) // 2])
        for first, last in runs
        if times[last] - times[first] >= SHORTEST_REST
    ]


def _same_place(one: Rest, other: Rest, shape: Shape) -> bool:
    apart = displacement(np.linalg.solve(one.matrix, other.matrix), shape)
    return bool(one.view == other.view and apart < SAME_PLACE * max(shape))


def _knocks(rests: Sequence[Rest], shape: Shape) -> list[int]:
    """When the camera left a settled position for a new one, never to return that day."""
    found = []
    for at, (old, new) in enumerate(pairwise(rests)):
        settled = (not at or old.stop - old.start >= LONG_REST) and (
            new is rests[-1] or new.stop - new.start >= LONG_REST
        )
        if settled and not any(
            _same_place(*pair, shape)
            for pair in [*((old, later) for later in rests[at + 1 :]), *((new, was) for was in rests[:at])]
        ):
            found.append(
                min(old.stop + STEP, new.start) if new.start - old.stop <= LONGEST_TURN else new.start
            )
    return found
