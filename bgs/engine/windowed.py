"""Window methods: one task fits, and then several label parts of the window, each decoding its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from bgs.engine.clip import Clip
from bgs.engine.crew import Crew
from bgs.engine.digest import Part, Sink, digest, write_segment
from bgs.engine.unit import Unit
from bgs.footage.index import Damaged
from bgs.methods.bands import finish
from bgs.methods.base import Output, State, WindowMethod
from bgs.numerics.labels import NOT_ANALYSED

PART_PIXELS = 1 << 29  # about two seconds of work
LEAST_PART_PIXELS = 1 << 25


def keyframe_parts(clip: Clip, frames: range, cores: int) -> list[range]:
    """Parts that start at keyframes, so that no frame is decoded twice.

    They shorten towards the end, so that tasks are few and yet the cores finish together.
    """
    pixels = clip.shape[0] * clip.shape[1] * clip.reduction
    keys = frames.start + np.flatnonzero(clip.keyframes[frames.start : frames.stop])
    cuts = [frames.start]
    while True:
        length = np.clip((frames.stop - cuts[-1]) * pixels // (2 * cores), LEAST_PART_PIXELS, PART_PIXELS)
        following = np.searchsorted(keys, cuts[-1] + length / pixels)
        if following == len(keys):
            return [range(start, stop) for start, stop in pairwise([*cuts, frames.stop])]
        cuts.append(int(keys[following]))


def _fit(sink: Sink, clip: Clip, window: range) -> State:
    assert isinstance(sink.settings.method, WindowMethod)
    return sink.settings.method.fit(replace(clip, damage={}), window)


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
    for span in unit.to_do:
        context = unit.plan.clip(span.context)
        window = range(*np.searchsorted(context.times, span.own).tolist())
        clip, sink = crew.share(context), crew.share(Sink.of(unit.plan, span))
        model = crew.submit("fit", _fit, sink, clip, window)
        runs = keyframe_parts(context, window, crew.cluster.cores)
        parts = {
            run: crew.submit("label", _label, sink, model, clip, run, window.start)
            for run in sorted(runs, key=len, reverse=True)
        }
        written = crew.submit("write", write_segment, sink, *map(parts.get, runs))
        del model
        for part, done in zip(parts.values(), accumulate(map(len, parts)), strict=True):
            crew.wait(part)
            unit.progress.reach(span.segment.id, done)
        crew.wait(written)
        unit.finished(span)
