"""F, objects found and false events of a window method on labelled footage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from benchmarks.accuracy.clips import StoredClip
from bgs.analysis.events import EventQuery, event_boxes, find_events
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.schemas import column
from bgs.analysis.tables import day_tables, segment_tables
from bgs.methods.base import Output, Save, WindowMethod
from bgs.methods.windows import windows
from bgs.numerics.labels import FOREGROUND
from bgs.time import SECOND

SHADOW, UNKNOWN, OBJECT = 50, 170, 255  # CDnet's greys; 0 is background
FEWEST_PIXELS, LEAST_SHARE = 30, 3e-4  # of a true region that counts as an object
COVERED = 0.25  # of an object, for it to be found
VISIBLE_PIXELS, VISIBLE_FRAMES = 9, 4  # of a visitor, for it to need an event
TIMELY = 0.6 * SECOND  # from a visitor's arrival to the start of its event


class Labelled(NamedTuple):
    """Footage with truth for some of its frames."""

    name: str
    clip: StoredClip
    frames: np.ndarray
    truth: np.ndarray  # uint8 (frame, row, column)
    causes: np.ndarray | None = None  # the same shape: which of `causes.CAUSES` changed each pixel most
    owners: np.ndarray | None = None  # and which object shows there, counted from 1


class Analysed(NamedTuple):
    """A segment's tables, and the foreground of the frames that have truth."""

    tables: dict[str, pa.Table]
    masks: list[np.ndarray]


class Score(NamedTuple):
    """Counts, which add up over sequences."""

    hits: int = 0  # pixels
    errors: int = 0
    objects: int = 0
    found: int = 0
    false_events: int = 0
    seconds: float = 0
    visitors: int = 0  # objects, each counted once; only generated footage knows them
    met: int = 0  # those of them that have an event
    right: int = 0  # clips with one timely event for each visitor, and no other

    def __add__(self, other: Score) -> Score:
        return Score(*(a + b for a, b in zip(self, other, strict=True)))

    @property
    def f_measure(self) -> float:
        return 2 * self.hits / max(1, 2 * self.hits + self.errors)

    @property
    def share_found(self) -> float:
        return self.found / max(1, self.objects)

    @property
    def share_met(self) -> float:
        return self.met / max(1, self.visitors)

    @property
    def false_an_hour(self) -> float:
        return self.false_events * 3600 / self.seconds


def outputs(method: WindowMethod, clip: StoredClip) -> Iterator[Output]:
    """Each frame's output, from the windows that a job would cut."""
    for window in windows(method, _times(clip), clip.keyframes, range(len(clip.seconds))):
        context = clip.part(window.context)
        model = method.fit(context, window.inside)
        yield from map(Output.at_full_size, method.label(model, context, window.inside, Save()))


def tables(found: Iterable[Output], clip: StoredClip) -> dict[str, pa.Table]:
    """Those that a job would store, with the whole clip as one segment."""
    times, extractor = _times(clip), BlobExtractor(clip.shape)
    for output, time in zip(found, times.tolist(), strict=True):
        notes = [note for _, note in output.suppressed]
        extractor.add(output.mask[0], time, notes, output.appearance, output.step)
    stop = int(2 * times[-1] - times[-2])
    return segment_tables([extractor.detections()], stop=stop, shape=clip.shape, source_shape=clip.shape)


def listed(stored: dict[str, pa.Table]) -> pa.Table:
    """The events that a default query lists, from a segment's tables."""
    return find_events([day_tables([stored])["events"]], EventQuery())


def events(found: Iterable[Output], clip: StoredClip) -> list[dict]:
    """The same as rows, from a method's outputs."""
    return listed(tables(found, clip)).to_pylist()


def analysed(method: WindowMethod, footage: Labelled) -> Analysed:
    """What a method makes of some footage."""
    wanted, masks = set(footage.frames.tolist()), []

    def noted() -> Iterator[Output]:
        for frame, output in enumerate(outputs(method, footage.clip)):
            if frame in wanted:
                masks.append(output.mask[0] == FOREGROUND)
            yield output

    return Analysed(tables(noted(), footage.clip), masks)


def score(method: WindowMethod, footage: Labelled) -> Score:
    """That of a method on some footage."""
    return score_of(analysed(method, footage), footage)


def score_of(result: Analysed, footage: Labelled) -> Score:
    """An event is false if, at its peak, its box holds no part of an object, in a frame that has truth."""
    times, found, false = _times(footage.clip)[footage.frames], listed(result.tables), 0
    for time, (left, top, width, height) in zip(
        *(column(found, n) for n in ("peak_time", "peak_box")), strict=True
    ):
        for at in np.flatnonzero(times == time):
            false += footage.truth[at, top : top + height, left : left + width].max() <= SHADOW
    total = Score(false_events=int(false), seconds=len(times) * np.median(np.diff(footage.clip.seconds)))
    if footage.owners is not None:
        seen, shown = visible(footage), sightings(found, result, footage)
        met = seen.any(axis=0) & shown.any(axis=0)
        firsts, arrivals = column(found, "start"), times[seen.argmax(axis=0)][met]
        timely = len(found) == met.sum() and (abs(np.sort(arrivals) - firsts) <= TIMELY).all()
        count = int(seen.any(axis=0).sum())
        total += Score(visitors=count, met=int(met.sum()), right=int(timely and met.sum() == count))
    return sum(map(_frame_score, result.masks, footage.truth), total)


def visible(footage: Labelled) -> np.ndarray:
    """Whether each visitor can be seen, as (frame, visitor). One that hardly ever can is never."""
    count = int(footage.owners.max()) + 1
    pixels = [
        np.bincount(o[t == OBJECT], minlength=count)
        for o, t in zip(footage.owners, footage.truth, strict=True)
    ]
    seen = np.array(pixels)[:, 1:] >= VISIBLE_PIXELS
    return seen & (seen.sum(axis=0) >= VISIBLE_FRAMES)


def sightings(tracks: pa.Table, result: Analysed, footage: Labelled) -> np.ndarray:
    """In how many frames each track shows each visitor, by covering a quarter of it, as (track, visitor)."""
    count, boxes = int(footage.owners.max()) + 1, event_boxes(tracks, [result.tables["boxes"]])
    pixels = np.array([np.bincount(each[each > 0], minlength=count) for each in footage.owners])
    frames, shown = (
        _times(footage.clip).searchsorted(column(boxes, "time")),
        np.zeros((len(tracks), count), int),
    )
    for at, track, (left, top, width, height) in zip(
        frames, column(boxes, "event"), column(boxes, "box"), strict=True
    ):
        box = np.s_[top : top + height, left : left + width]
        covered = np.bincount(footage.owners[at][box][result.masks[at][box]], minlength=count)
        shown[track] += covered > COVERED * pixels[at]
    return shown[:, 1:]


def _times(clip: StoredClip) -> np.ndarray:
    return np.rint(clip.seconds * SECOND).astype(np.int64)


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
