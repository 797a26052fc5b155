"""F, objects found and false events of a window method on labelled footage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy.clips import StoredClip
from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.tables import day_tables, segment_tables
from bgs.methods.base import Output, Save, WindowMethod
from bgs.methods.windows import windows
from bgs.numerics.labels import FOREGROUND
from bgs.time import SECOND

SHADOW, UNKNOWN, OBJECT = 50, 170, 255  # CDnet's greys; 0 is background
FEWEST_PIXELS, LEAST_SHARE = 30, 3e-4  # of a true region that counts as an object
COVERED = 0.25  # of an object, for it to be found


class Labelled(NamedTuple):
    """Footage with truth for some of its frames."""

    name: str
    clip: StoredClip
    frames: np.ndarray
    truth: np.ndarray  # uint8 (frame, row, column)
    causes: np.ndarray | None = None  # the same shape: which of `causes.CAUSES` changed each pixel most


class Score(NamedTuple):
    """Counts, which add up over sequences."""

    hits: int = 0  # pixels
    errors: int = 0
    objects: int = 0
    found: int = 0
    false_events: int = 0
    seconds: float = 0

    def __add__(self, other: Score) -> Score:
        return Score(*(a + b for a, b in zip(self, other, strict=True)))

    @property
    def f_measure(self) -> float:
        return 2 * self.hits / max(1, 2 * self.hits + self.errors)

    @property
    def share_found(self) -> float:
        return self.found / max(1, self.objects)

    @property
    def false_an_hour(self) -> float:
        return self.false_events * 3600 / self.seconds


def outputs(method: WindowMethod, clip: StoredClip) -> Iterator[Output]:
    """Each frame's output, from the windows that a job would cut."""
    times = np.rint(clip.seconds * SECOND).astype(np.int64)
    for window in windows(method, times, clip.keyframes, range(len(times))):
        context = clip.part(window.context)
        model = method.fit(context, window.inside)
        yield from map(Output.at_full_size, method.label(model, context, window.inside, Save()))


def events(found: Iterator[Output], clip: StoredClip) -> list[dict]:
    """The events that a default query lists, with the `frame` of each one's peak."""
    times, extractor = np.rint(clip.seconds * SECOND).astype(np.int64), BlobExtractor(clip.shape)
    for output, time in zip(found, times.tolist(), strict=True):
        notes = [note for _, note in output.suppressed]
        extractor.add(output.mask[0], time, notes, output.appearance, output.step)
    stop = int(2 * times[-1] - times[-2])
    tables = segment_tables([extractor.detections()], stop=stop, shape=clip.shape, source_shape=clip.shape)
    rows = find_events([day_tables([tables])["events"]], EventQuery()).to_pylist()
    return [row | {"frame": int(np.searchsorted(times, row["peak_time"]))} for row in rows]


def score(method: WindowMethod, footage: Labelled) -> Score:
    """An event is false if, at its peak, its box holds no part of an object, in a frame that has truth."""
    places, total = {frame: at for at, frame in enumerate(footage.frames.tolist())}, Score()

    def scored() -> Iterator[Output]:
        nonlocal total
        for frame, output in enumerate(outputs(method, footage.clip)):
            if frame in places:
                total += _frame_score(output.mask[0] == FOREGROUND, footage.truth[places[frame]])
            yield output

    false = 0
    for event in events(scored(), footage.clip):
        left, top, width, height = event["peak_box"]
        if event["frame"] in places:
            false += (
                footage.truth[places[event["frame"]], top : top + height, left : left + width].max() <= SHADOW
            )
    return total + Score(
        false_events=int(false), seconds=len(places) * np.median(np.diff(footage.clip.seconds))
    )


def _frame_score(found: np.ndarray, truth: np.ndarray) -> Score:
    objects = truth == OBJECT
    hits, size = np.count_nonzero(found & objects), np.count_nonzero(objects)
    errors = size - hits + np.count_nonzero(found & (truth <= SHADOW))
    if not size:
        return Score(0, errors)
    count, regions = cv2.connectedComponents(objects.view(np.uint8))
    owners = regions[objects]
    areas, covered = (
        np.bincount(owners, minlength=count),
        np.bincount(owners[found[objects]], minlength=count),
    )
    large = areas >= max(FEWEST_PIXELS, LEAST_SHARE * truth.size)
    return Score(hits, errors, int(large.sum()), int((large & (covered >= COVERED * areas)).sum()))
