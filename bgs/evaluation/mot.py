"""Tracks against MOTChallenge's truth, scored by py-motmetrics' rules."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bgs.analysis.events import EventQuery
from bgs.analysis.schemas import column
from bgs.errors import BgsError
from bgs.exports.tracks import boxes_in
from bgs.location import Location
from bgs.results.camera import CameraResults
from bgs.results.numbering import runs
from bgs.results.rows import Row

if TYPE_CHECKING:
    from motmetrics import MOTAccumulator

TRUTH_FILES = ("gt.txt", "gt/gt.txt")
OVERLAP = 0.5  # intersection over union, from which a box shows an object
DISTRACTORS = (2, 7, 8, 12)  # MOT16's riders, static people, distractors and reflections
_METRICS = {
    "objects": "num_unique_objects",
    "true_boxes": "num_objects",
    "boxes": "num_predictions",
    "mota": "mota",
    "motp": "motp",
    "recall": "recall",
    "precision": "precision",
    "switches": "num_switches",
}
_SHOWN = ("objects", "idf1", "idp", "idr", "mota", "motp", "recall", "precision", "switches")
COLUMNS = ("camera", "level", "frames", "not_analysed", "tracks", *_SHOWN)


class Truth(NamedTuple):
    """Rows of frame, id, x, y, width and height. Frames count from 1, and pixels from 0."""

    boxes: np.ndarray
    distractors: np.ndarray  # a box on one of these is neither right nor wrong


class Scored(NamedTuple):
    """One sequence."""

    frames: int
    not_analysed: int
    tracks: int
    matches: MOTAccumulator
    identified: int  # boxes that are right when each object may have only one track


def find_files(place: Location, cameras: Collection[str]) -> dict[str, Location]:
    """The truth file of each camera that has one. `place` is a file, a sequence, or a folder of sequences."""

    def within(folder: Location) -> Location | None:
        return next((folder / name for name in TRUTH_FILES if (folder / name).is_file()), None)

    if not (file := place if place.is_file() else within(place)):
        ends = {name: [name.split("/", n)[-1] for n in range(name.count("/") + 1)] for name in cameras}
        folders = {name: [*each, *(end.rpartition("/")[0] for end in each)] for name, each in ends.items()}
        files = {name: [within(place / end) for end in each if end] for name, each in folders.items()}
        return {name: next(filter(None, each)) for name, each in files.items() if any(each)}
    sequence = file.parent.parent if file.parent.name == "gt" else file.parent
    named = [name for name in cameras if len(cameras) == 1 or sequence.name in name.split("/")]
    if len(named) != 1 and file == place:
        raise BgsError(f"{file} is the truth of one camera: choose it with --camera")
    return {named[0]: file} if len(named) == 1 else {}


def read_truth(file: Location) -> Truth:
    """A gt.txt: lines of frame, id, left, top, width and height, and perhaps a flag and a class."""
    scored, distractors = [], []
    for number, line in enumerate(file.read().decode("utf-8-sig", "replace").splitlines(), 1):
        if not (fields := line.replace(",", " ").split()):
            continue
        try:
            row = [float(field) for field in fields]
        except ValueError:
            row = []
        if len(row) < 6 or not np.isfinite(row[:6]).all() or min(row[4:6]) < 0 or row[0] % 1 or row[0] < 1:
            raise BgsError(f"{file}, line {number}: expected frame (from 1), id, left, top, width, height")
        if len(row) == 9 and row[7] in DISTRACTORS:
            distractors.append(row[:6])
        elif row[6:7] != [0]:
            scored.append(row[:6])
    if not scored:
        raise BgsError(f"{file} has no boxes to score")
    if len({(frame, name) for frame, name, *_ in scored}) < len(scored):
        raise BgsError(f"{file} gives an id two boxes in one frame; detections are not truth")
    return Truth(*(np.reshape(rows, (-1, 6)) - [0, 0, 1, 1, 0, 0] for rows in (scored, distractors)))


def tracked(camera: CameraResults) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the analysed frames, and the boxes of the listed events as rows like the truth's."""
    events, frames, rows = camera.events(EventQuery()), [np.zeros(0, np.int64)], [np.zeros((0, 6))]
    read = lru_cache(maxsize=1)(lambda segment: (boxes_in(segment, events), segment.damage()))
    shift = None
    for run in runs(camera):
        shift = int(run.numbers[0] == 0) if shift is None else shift
        (boxes, damage), numbers = read(run.segment), np.array(run.numbers) + shift
        frames.append(numbers[[position not in damage for position in run.positions]])
        own = np.isin(column(boxes, "time"), run.times)
        places = np.searchsorted(run.times, column(boxes, "time")[own])
        rows.append(
            np.column_stack([numbers[places], column(boxes, "event")[own], column(boxes, "box")[own]])
        )
    return np.concatenate(frames), np.vstack(rows)


def score(truth: Truth, frames: np.ndarray, boxes: np.ndarray) -> Scored:
    """Boxes against the truth, in those of the frames that lie between its first and its last."""
    from motmetrics import MOTAccumulator
    from motmetrics.distances import boxiou

    first, last = int(truth.boxes[:, 0].min()), int(truth.boxes[:, 0].max())
    frames, matches, tracks = frames[(frames >= first) & (frames <= last)], MOTAccumulator(), set()
    tables = [rows[np.argsort(rows[:, 0], kind="stable")] for rows in (*truth, boxes)]
    bounds = [rows[:, 0].searchsorted([frames, frames + 1]).T for rows in tables]
    pairs = [np.zeros((0, 2))]
    for frame, *cuts in zip(frames.tolist(), *bounds, strict=True):
        true, distracting, found = (
            rows[start:stop] for rows, (start, stop) in zip(tables, cuts, strict=True)
        )
        overlaps, excuses = (boxiou(rows[:, None, 2:], found[None, :, 2:]) for rows in (true, distracting))
        kept = excuses.max(axis=0, initial=0) <= overlaps.max(axis=0, initial=OVERLAP)
        distances = np.where(overlaps >= OVERLAP, 1 - overlaps, np.nan)[:, kept]
        matches.update(true[:, 1], found[kept, 1], distances, frame)
        tracks.update(found[kept, 1].tolist())
        which, shown = np.nonzero(np.isfinite(distances))
        pairs.append(np.column_stack([true[which, 1], found[kept, 1][shown]]))
    missing = last + 1 - first - len(frames)
    return Scored(len(frames), missing, len(tracks), matches, _identified(np.vstack(pairs)))


def _identified(pairs: np.ndarray) -> int:
    """The most rows of (object, track) that a one-to-one matching of objects and tracks agrees with.

    py-motmetrics solves this with dense matrices, which takes gigabytes for a few thousand tracks.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(pairs):
        return 0
    objects, tracks = (np.unique(ids, return_inverse=True)[1] for ids in pairs.T)
    gains = sparse.csr_matrix((np.ones(len(pairs)), (objects, tracks)))
    gains.data += 1  # each object may stay alone instead, and no edge may weigh nothing
    gains = sparse.hstack([gains, sparse.identity(gains.shape[0])], "csr")
    return round(gains[min_weight_full_bipartite_matching(gains, maximize=True)].sum()) - gains.shape[0]


def table(sequences: Mapping[str, Scored]) -> list[Row]:
    """A row for each sequence and, if there are several, the `overall` one of all their boxes together."""
    from motmetrics import metrics

    scored = {name: each.matches for name, each in sequences.items() if each.frames}
    values = []
    if scored:
        found = metrics.create().compute_many(
            list(scored.values()), metrics=list(_METRICS.values()), generate_overall=True
        )
        values = found.assign(motp=1 - found["motp"]).to_dict("records")

    def row(name: str, level: str, members: Collection[Scored], measured: Mapping[str, float]) -> Row:
        counts = {
            key: sum(getattr(each, key) for each in members) for key in ("frames", "not_analysed", "tracks")
        }
        cells = {key: measured.get(metric, math.nan) for key, metric in _METRICS.items()}
        true, found, right = cells["true_boxes"], cells["boxes"], sum(each.identified for each in members)
        for key, whole in (("idf1", (true + found) / 2), ("idp", found), ("idr", true)):
            cells[key] = right / whole if whole else math.nan
        defined = {key: cells[key] if math.isfinite(cells[key]) else None for key in _SHOWN}
        return {"camera": name, "level": level, **counts, **defined}

    by_name = dict(zip(scored, values, strict=False))
    rows = [row(name, "sequence", [each], by_name.get(name, {})) for name, each in sequences.items()]
    return rows + [row("overall", "overall", sequences.values(), values[-1] if values else {})] * (
        len(rows) > 1
    )
