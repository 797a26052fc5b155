"""`bgs train`: choose frames, stage them as tiles, and fit on their blocks across the cluster."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import cv2
import numpy as np
from distributed import Client

from bgs.engine.clip import clip_of
from bgs.engine.cluster.connection import connect
from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.graphs.batch import load_blocks, require_memory
from bgs.engine.graphs.days import index_batches
from bgs.engine.graphs.tiles import chunk_runs, staged, store_pictures, tile_damage
from bgs.engine.job import Job
from bgs.engine.planning.resolve import ResolvedJob, resolve_job
from bgs.engine.progress import Watcher
from bgs.engine.settings import refuse_changes
from bgs.errors import BgsError, UsageError, blaming
from bgs.footage.placement import place
from bgs.footage.recording import Recording
from bgs.footage.timeline import Timeline
from bgs.footage.truth import Truth, find_truth
from bgs.location import Location
from bgs.methods.base import Trainable
from bgs.methods.training import train, trainable, training_positions
from bgs.numerics.picture import Picture
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.ledger import CameraLedger, camera_records
from bgs.store.models import StoredModel
from bgs.store.segment import Segment
from bgs.store.tiles import Tiles
from bgs.time import DAY, UNDATED, day_start

MOST_DAYS = 4  # training frames come from this many days at most, so that months need not be indexed


class Labels(ABC):
    """What is known to be foreground in some frames."""

    @abstractmethod
    def cover(self, frames: np.ndarray) -> np.ndarray:
        """Which of these timeline frames have a label."""

    @abstractmethod
    def read(self, frames: np.ndarray, shape: tuple[int, int]) -> Iterator[np.ndarray]:
        """The labels of these frames, at this size."""


@dataclass(frozen=True)
class TruthLabels(Labels):
    """Ground truth, matched by frame number."""

    truth: Truth

    def cover(self, frames: np.ndarray) -> np.ndarray:
        return np.isin(frames["number"], self.truth.numbers)

    def read(self, frames: np.ndarray, shape: tuple[int, int]) -> Iterator[np.ndarray]:
        return (self.truth.read(number, shape) for number in frames["number"].tolist())


@dataclass(frozen=True)
class MaskLabels(Labels):
    """An earlier run's masks, matched by time."""

    segments: Sequence[Segment]

    def _holding(self, first: int, last: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.start <= last and segment.stop > first]

    def cover(self, frames: np.ndarray) -> np.ndarray:
        times = frames["time"]
        return np.isin(times, np.concatenate([[], *(s.times() for s in self._holding(times[0], times[-1]))]))

    def read(self, frames: np.ndarray, shape: tuple[int, int]) -> Iterator[np.ndarray]:
        for time in frames["time"]:
            segment = self._holding(time, time)[-1]
            position = int(np.searchsorted(segment.times(), time))
            mask = next(segment.masks(range(position, position + 1)))
            yield cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def train_models(job: Job, labels: str | None, client: Client | None, watcher: Watcher) -> None:
    """One model for each selected camera. Those that an earlier run finished are kept."""
    if not job.method:
        raise UsageError("give the method to train with --method")
    found = resolve_job(job)
    for note in found.notes:
        watcher.note(note)
    methods = {
        name: trainable(str(s.name), s.method, labelled=True)
        for name, s in found.settings.items()
        if s.method
    }
    with blaming(labels or found.source):
        truths = {
            name: _find_labels(found, name, labels) if m.uses_labels else None for name, m in methods.items()
        }
    for name, method in methods.items():
        trainable(str(found.settings[name].name), method, labelled=truths[name] is not None)
    periods = found.periods.values()
    training = {
        "source": found.source.url,
        "labels": labels and Location.parse(labels).url,
        "from": min(period.start for period in periods),
        "to": max(period.stop for period in periods),
    }
    with blaming(found.out):
        if found.is_new:
            store_root.create(found.out, "model", **found.about, training=training)
        refuse_changes(found.out, store_root.expect(found.out, "model")["training"], training)
        names = [
            name for name in methods if not (found.out / store_root.folder_name(name) / METADATA).exists()
        ]
        if not names:
            watcher.note(f"{found.out} is already trained")
            return
        with connect(client, job.scheduler, job.cores, found.places) as cluster:
            watcher.connected(cluster.client, None)
            for name in names:
                work = partial(_in_thread, partial(_train, found, name, methods[name], truths[name]))
                count = cluster.run(cluster.retry(name, work))
                watcher.note(f"{name}: trained {found.settings[name].name} on {count} frames")


async def _in_thread(work: Callable[[TaskGroup], int], tasks: TaskGroup) -> int:
    return await asyncio.to_thread(work, tasks)


def _find_labels(found: ResolvedJob, camera: str, given: str | None) -> Labels | None:
    ingested = None if given else store_root.describe(found.source)
    place = Location.parse(given or (ingested["source"] if ingested else found.source.url))
    if given and store_root.describe(place):
        store_root.expect(place, "results")
        records = camera_records(place)
        name = camera if camera in records or len(records) != 1 else next(iter(records))
        if name not in records:
            raise UsageError(f"{place} holds no masks of camera {camera!r}")
        ledger = CameraLedger.of(place, records[name])
        return MaskLabels(
            [segment for day in records[name]["days"] for segment in ledger.day(day).segments()]
        )
    source = found.listed[camera]
    video = not source.listed(next(iter(source.days)))[0].images
    place = place.parent if not given and place.name.lower() == "input" else place
    truth = (
        find_truth(place, camera, cameras=found.listed, video=video) if given or place.children() else None
    )
    if given and truth is None:
        raise UsageError(f"{place} holds no labels for camera {camera!r}")
    return TruthLabels(truth) if truth else None


def _training_days(found: ResolvedJob, name: str, method: Trainable) -> list[str]:
    days = [
        day
        for day in found.listed[name].days
        if day == UNDATED or found.periods[name].overlaps(day_start(day), day_start(day) + DAY)
    ]
    return days[:1] if method.consecutive_training else days[:: -(-len(days) // MOST_DAYS) or 1]


def _training_frames(
    tasks: TaskGroup, found: ResolvedJob, name: str, days: list[str], labels: Labels | None
) -> tuple[Timeline, np.ndarray]:
    """The frames to choose from: those of the commonest format that have labels, if labels are used."""
    source, settings, period = found.listed[name], found.settings[name], found.periods[name]
    recordings: list[Recording] = []
    for day in days:
        listed = [recording for recording in source.listed(day) if (recording.named_start or 0) < period.stop]
        if not source.tiles:
            batches = index_batches(tasks, source.root, settings.source_fps, listed)
            listed = place([recording for batch in tasks.block(tasks.gather(batches)) for recording in batch])
        recordings += listed
    timeline = Timeline(source.root, recordings, settings.fps)
    frames = timeline.frames(period.start, period.stop)
    if len(frames) and labels:
        frames = frames[labels.cover(frames)]
    if not len(frames):
        cause = next((f"; {r.name}: {loss.cause}" for r in recordings for loss in r.losses), "")
        raise BgsError(f"camera {name!r} has no {'labelled ' * bool(labels)}frames to train on{cause}")
    return timeline, frames[frames["format"] == np.bincount(frames["format"]).argmax()]


def _train(found: ResolvedJob, name: str, method: Trainable, labels: Labels | None, tasks: TaskGroup) -> int:
    source, settings, days = found.listed[name], found.settings[name], _training_days(found, name, method)
    stage = found.out / store_root.folder_name(name) / "stage"
    timeline, candidates = _training_frames(tasks, found, name, days, labels)
    frames = training_positions(method, candidates)
    form, tiles = timeline.formats[frames["format"][0]], source.tiles
    stored = (
        [segment for day in source.days if day >= days[0] for segment in tiles.day(day).segments()]
        if tiles
        else None
    )
    clip = clip_of(timeline, frames, form, settings.shape_for(form[:2]), stored)
    needed = method.training_bytes_per_pixel(method.channels_for(clip.space)) * prod(clip.shape)
    tasks.block(tasks.await_workers())
    require_memory(
        tasks.cluster, needed, f"training {settings.name}", "train on fewer frames or lower --height"
    )
    truth = None
    if labels:
        truth = _stage_labels(tasks, labels, frames, Tiles(stage / "labels", len(clip), clip.shape, "grey"))
    with staged(tasks, clip, stage / "frames") as tiled:
        good = np.flatnonzero([entry is None for entry in tile_damage(tiled)])
        if not len(good):
            raise BgsError(f"none of the training frames of camera {name!r} can be decoded and shows a scene")
        model = train(method, load_blocks(tasks, method, tiled, good, truth), clip.shape, clip.space)
    stage.remove()
    StoredModel.write(found.out, name, model, frames=len(good))
    return len(good)


def _store_labels(tiles: Tiles, labels: Labels, frames: np.ndarray, first: int) -> None:
    store_pictures(tiles, first, map(Picture.from_array, labels.read(frames, tiles.shape)))


def _stage_labels(tasks: TaskGroup, labels: Labels, frames: np.ndarray, tiles: Tiles) -> Tiles:
    runs = chunk_runs(tiles, tasks.cluster.cores)
    parts = [
        tasks.submit("stage", _store_labels, tiles, labels, frames[r.start : r.stop], r.start) for r in runs
    ]
    tasks.block(tasks.wait(*parts))
    return tiles
