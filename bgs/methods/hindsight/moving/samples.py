"""The samples of a moving camera: more are read where it turns, and all are straightened and matched."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgs.methods.base import Clip
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.moving import blur, lens, overlay
from bgs.methods.hindsight.moving.graph import SUPPORTED, Graph
from bgs.methods.hindsight.sampling import Samples
from bgs.numerics.frames import spread
from bgs.numerics.homography import displacement
from bgs.numerics.registration import Sketch

LEAD_S = 3  # the window is sampled this far beyond its ends, for ground that is only then seen again
NEAREST_S = 0.12  # between samples
STEP = 0.12  # of the picture's longer side: more samples are taken between two that are further apart
MOST_BETWEEN = 4


class Registered(NamedTuple):
    """Registered samples, in order of time."""

    frames: np.ndarray  # their positions in the clip
    pixels: list[np.ndarray]
    sketches: list[Sketch]
    maps: np.ndarray  # (to, from, 3, 3); NaN between samples that no chain of matches joins
    support: np.ndarray  # for each, the spread of its best match with another moment
    sharp: np.ndarray  # and whether the camera was too slow then to blur it
    usable: np.ndarray  # 255 at the pixels that show the scene
    on_screen: np.ndarray  # the same before the lens's distortion is undone, as 1
    bend: float  # that distortion


def register(clip: Clip, window: range, taken: Samples, grid: Grid, most: int) -> Registered:
    """Add up to three times `most` samples to those `taken`, most where the camera moves, and match them."""
    seconds = clip.seconds
    first, last = seconds.searchsorted([seconds[window[0]] - LEAD_S, seconds[window[-1]] + LEAD_S], "right")
    own, at_hand = range(first, last), seconds.searchsorted(taken.seconds).tolist()
    known = {at: frame.pixels for at, frame in zip(at_hand, taken.frames, strict=True)}
    keys = np.cumsum(clip.keyframes)
    context = {keys[at]: at for at in reversed(at_hand) if at not in own}  # one for each keyframe

    def read(frames: list[int]) -> dict[int, np.ndarray]:
        missing = [at for at in frames if at not in known]
        pictures = zip(missing, clip.read(missing), strict=True)
        found = known | {at: grid.load(picture, grid.blank()) for at, picture in pictures if picture}
        return {at: found[at] for at in frames if at in found}

    samples = read(sorted({*context.values(), *_evenly(clip, own, most)})) or known.copy()
    on_screen = overlay.usable(list(samples.values()), grid.black)
    optics = lens.estimate([pixels[0] for at, pixels in samples.items() if at in own], on_screen)
    graph = Graph(optics.usable(on_screen), seconds)

    def add(pictures: dict[int, np.ndarray]) -> None:
        for frame, pixels in pictures.items():
            samples[frame] = optics.straightened(pixels)
            graph.add(frame, samples[frame])

    add(samples)
    for _ in range(2):
        between: set[int] = set()
        for one, other in pairwise(sorted(at for at in samples if at in own)):
            count = min(
                MOST_BETWEEN, graph.apart(one, other) / STEP, (seconds[other] - seconds[one]) / NEAREST_S
            )
            between.update(np.linspace(one, other, 2 + int(count), dtype=int).tolist())
        wanted = np.array(sorted(between - samples.keys()), int)
        add(read(wanted[spread(len(wanted), most)].tolist()))

    graph.mend()
    order = np.array(sorted(samples))
    support = np.array([graph.support(at) for at in order])
    kept = np.flatnonzero(support >= SUPPORTED)
    pixels_of, sketches = [samples[at] for at in order[kept]], [graph.sketches[at] for at in order[kept]]
    frames, maps = order[kept], graph.maps()[np.ix_(kept, kept)]
    steps = np.arange(len(frames) - 1)
    speeds = np.r_[0, displacement(maps[steps + 1, steps], grid.shape) / np.diff(frames), 0]
    sharp = np.fmax(speeds[:-1], speeds[1:])[: len(frames)] < blur.SHORTEST
    return Registered(
        frames, pixels_of, sketches, maps, support[kept], sharp, graph.usable, on_screen, optics.bend
    )


def _evenly(clip: Clip, frames: range, most: int) -> list[int]:
    """The last frame, and one for each of up to `most` equal runs: a keyframe if it has one."""
    seconds = clip.seconds[frames.start : frames.stop]
    footage = np.minimum(np.diff(seconds), 1).sum()
    runs = np.array_split(frames, int(np.clip(footage / 2 / NEAREST_S, 1, min(most, len(frames)))))
    return [*(int(run[clip.keyframes[run].argmax()]) for run in runs), frames[-1]]
