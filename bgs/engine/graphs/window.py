"""Window methods. One task fits and labels a whole window; near a job's end, several share the labelling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.graphs.segments import Opened, Part, encode_and_detect, open_segment, surveyed, write_segment
from bgs.engine.graphs.skimming import KeepingClip, skim
from bgs.engine.graphs.unit import Graph, Run, inputs, method_memory
from bgs.engine.planning.work import PlannedSegment
from bgs.engine.settings import CameraSettings
from bgs.footage.index import Damaged
from bgs.methods.bands import finished
from bgs.methods.base import Output, State, WindowMethod
from bgs.numerics.labels import NOT_ANALYSED
from bgs.store.segment import Segment

PART_PIXELS = 1 << 29  # about two seconds of work
LEAST_PART_PIXELS = 1 << 25
LAST_WINDOWS = 8  # of a job, which are split so that the cores finish together

Fitted = tuple[Opened, State]


def part_edges(segment: Segment, cores: int) -> list[int]:
    """Where to cut a segment. Parts shorten towards the end, so that they are few and yet finish together."""
    pixels, edges = segment.source_shape[0] * segment.source_shape[1], [0]
    while edges[-1] < segment.frames:
        length = np.clip((segment.frames - edges[-1]) * pixels // (2 * cores), LEAST_PART_PIXELS, PART_PIXELS)
        edges.append(min(segment.frames, edges[-1] + int(-(-length // pixels))))
    return edges


def _prefetched(*wanted: tuple[Opened, range]) -> AbstractContextManager[None]:
    from bgs.footage.video import prefetched

    return prefetched(read for opened, frames in wanted for read in opened.clip.reads(frames))


def _fit(opened: Opened) -> Fitted:
    method = cast(WindowMethod, opened.sink.settings.method)
    return surveyed(opened), method.fit(replace(opened.clip, damage={}), opened.own)


def _outputs(fitted: Fitted, frames: range) -> Iterator[Output | Damaged]:
    (sink, clip, _), model = fitted
    method, clip = cast(WindowMethod, sink.settings.method), replace(clip, damage={})
    labelled = method.label(model, clip, frames, sink.settings.save) if frames else ()
    for frame, output in zip(frames, labelled, strict=True):
        if frame in clip.damage:
            yield clip.damage[frame]
        elif output.blind:
            yield Damaged(output.blind, blind=True)
        elif output.mask[0, 0, 0] == NOT_ANALYSED and output.mask.min() == NOT_ANALYSED:
            yield Damaged("too much damage nearby to learn the background")
        else:
            yield finished(method, output)


def _label(fitted: Fitted, frames: range) -> Part:
    sink, _, own = fitted[0]
    return encode_and_detect(sink, frames.start - own.start, _outputs(fitted, frames))


def _analyse(opened: Opened) -> None:
    fitted = _fit(opened)
    _write(fitted, _label(fitted, opened.own))


def _skim(opened: Opened) -> None:
    keeping, model = _fit(opened._replace(clip=KeepingClip(**vars(opened.clip), own=opened.own)))
    fitted = keeping._replace(clip=opened.clip), model
    _write(fitted, *skim(keeping, model, partial(_outputs, fitted)))


def analyse_windows(planned: Sequence[PlannedSegment], settings: CameraSettings) -> None:
    """Make these segments from start to end, fetching their footage once."""
    windows = [open_segment(window, settings) for window in planned]
    with _prefetched(*((opened, opened.own) for opened in windows)):
        for window, opened in zip(planned, windows, strict=True):
            (_skim if window.quick else _analyse)(opened)


def _fit_window(planned: PlannedSegment, settings: CameraSettings) -> Fitted:
    return _fit(open_segment(planned, settings))


def _label_part(fitted: Fitted, first: int, stop: int) -> Part:
    """Its ends move on to keyframes, so that no frame is decoded twice."""
    _, clip, own = fitted[0]
    keys = np.r_[0, np.flatnonzero(clip.keyframes[own.start : own.stop]), len(own)]
    frames = range(*(own.start + keys[np.searchsorted(keys, [first, stop])]).tolist())
    with _prefetched((fitted[0], frames)):
        return _label(fitted, frames)


def _write(fitted: Fitted, *parts: Part) -> None:
    write_segment(fitted[0].sink, *parts)


async def _run(run: Run, tasks: TaskGroup) -> None:
    planned, settings, cores = run.to_do[0], run.unit.settings, tasks.cluster.cores
    segment = planned.segment
    at_once = min(cores, max(1, tasks.cluster.memory // method_memory(run.unit)))
    last = run.waiting <= min(cores, LAST_WINDOWS)
    whole = cores == 1 or len(run.to_do) > 1 or planned.quick
    split = not whole and (last or run.share(cores) > 1 or at_once < cores)
    edges = part_edges(segment, max(2, cores // min(at_once, run.waiting))) if split else []
    if len(edges) < 3:
        key = inputs(segment, [window.segment.id for window in run.to_do])
        await tasks.wait(tasks.submit("analyse", analyse_windows, list(run.to_do), settings, inputs=key))
    else:
        fitted = tasks.submit("fit", _fit_window, planned, settings, inputs=inputs(segment))
        parts = [
            tasks.submit("detect", _label_part, fitted, *e, inputs=inputs(segment, e))
            for e in pairwise(edges)
        ]
        written = tasks.submit("commit", _write, fitted, *parts, inputs=inputs(segment, edges))
        del fitted
        for part, done in zip(parts, edges[1:], strict=True):
            await tasks.wait(part)
            run.progress.reach(segment.id, done)
        await tasks.wait(written)
    for planned in list(run.to_do):
        run.finished(planned)


GRAPH = Graph(_run, method_memory, pinned=False, per_core=2, processes=True, remote_batch=6)
