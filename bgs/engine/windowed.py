"""Window methods: one task fits, and then several label parts of the window, each decoding its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bgs.engine.clip import Clip
from bgs.engine.cluster import Crew
from bgs.engine.digest import Part, Sink, digest, write_segment
from bgs.engine.unit import Unit
from bgs.footage.index import Damaged
from bgs.methods.bands import finish
from bgs.methods.base import Output, State, WindowMethod
from bgs.numerics.labels import NOT_ANALYSED

PART_PIXELS = 1 << 27
LEAST_PART_PIXELS = 1 << 24


def keyframe_parts(clip: Clip, frames: range, cores: int) -> list[range]:
    """Parts that start at keyframes, so that no frame is decoded twice."""
    pixels = clip.shape[0] * clip.shape[1]
    length = np.clip(len(frames) * pixels // (2 * cores), LEAST_PART_PIXELS, PART_PIXELS) / pixels
    keys = frames.start + np.flatnonzero(clip.keyframes[frames.start : frames.stop])
    cuts = keys[np.diff((keys - frames.start) // length, prepend=0) > 0].tolist()
    return [range(start, stop) for start, stop in pairwise([frames.start, *cuts, frames.stop])]


def _label(sink: Sink, model: State, clip: Clip, frames: range, offset: int) -> Part:
    method = sink.settings.method
    assert isinstance(method, WindowMethod)
    clip = replace(clip, damage={})

    def outputs() -> Iterator[Output | Damaged]:
        for frame, output in zip(frames, method.label(model, clip, frames, sink.settings.save), strict=True):
            if output.mask[0, 0, 0] == NOT_ANALYSED:
                yield clip.damage.get(frame) or Damaged("too much damage nearby to learn the background")
            else:
                yield from finish(method, [output])

    return digest(sink, frames.start - offset, outputs())


def run_window(unit: Unit, crew: Crew) -> None:
    method = unit.plan.settings.method
    assert isinstance(method, WindowMethod)
    for span in unit.to_do:
        clip, sink = unit.plan.clip(span.context), Sink.of(unit.plan, span)
        window = range(*np.searchsorted(clip.times, span.own).tolist())
        model = crew.submit("fit", method.fit, clip, window)
        runs = keyframe_parts(clip, window, crew.cluster.cores)
        parts = [crew.submit("label", _label, sink, model, clip, run, window.start) for run in runs]
        written = crew.submit("write", write_segment, sink, *parts)
        del model
        for run, part in zip(runs, parts, strict=True):
            crew.wait(part)
            unit.progress.reach(span.segment.id, run.stop - window.start)
        crew.wait(written)
        unit.finished(span)
