"""What the default method's network is fitted to: its inputs for some frames, with their truth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy import real, scenes
from benchmarks.accuracy.actors import Random, between
from benchmarks.accuracy.clips import CACHE, decode, encode
from benchmarks.accuracy.scoring import OBJECT, SHADOW, UNKNOWN, Labelled
from benchmarks.accuracy.sources import HELD_OUT
from bgs.methods.base import Save
from bgs.methods.hindsight import Hindsight, shake
from bgs.methods.hindsight.grid import CELL, DIFFERENT, Grid, colour_distance, to_cells
from bgs.methods.hindsight.labelling import Labeller
from bgs.methods.hindsight.model import Scene
from bgs.numerics.picture import enlarged

SCENES = 3000
SMALL = 1500  # pixels: a smaller object counts for more than its area
MOST_WEIGHT = 10
GHOST = 0.5  # that of a ghost, which is hard to tell from an object that stands still
AWAY = 2.5  # the weight of background that is far from any object, where a mistake is a false event


class Example(NamedTuple):
    """One frame. All but `active` have a row for each active cell."""

    active: np.ndarray
    features: np.ndarray
    planes: np.ndarray
    truth: np.ndarray  # of its pixels
    weight: np.ndarray
    causes: np.ndarray  # of the change in each cell
    shadows: bool  # whether the truth tells shadows from background


def _padded(truth: np.ndarray, grid: Grid) -> np.ndarray:
    padding = [(0, whole - side) for whole, side in zip(grid.shape, truth.shape, strict=True)]
    return np.pad(truth, padding, constant_values=UNKNOWN)


def _ghosts(scene: Scene, footage: Labelled, grid: Grid) -> np.ndarray:
    """True at the pixels whose background is mostly learnt from samples in which an object covers them."""
    _, samples, truths = np.intersect1d(
        scene.seconds, footage.clip.seconds[footage.frames], return_indices=True
    )
    votes = np.zeros(scene.due.shape, int)
    for sample, at in zip(samples, truths, strict=True):
        alike = (
            colour_distance(scene.history[..., :3, sample].transpose(2, 0, 1), scene.cell_mean)
            < DIFFERENT / 2
        )
        votes += alike * np.where(to_cells(_padded(footage.truth[at], grid)) > SHADOW, 1, -1)
    return enlarged((votes > 0).view(np.uint8), CELL).view(bool)


def examples(footage: Labelled, count: int, random: Random, shadows: bool = True) -> Iterator[Example]:
    """From random frames, and with few or many samples."""
    method, clip = (
        Hindsight(follow=False, samples=random.choice([8, 16, 48, 48, 48, 48])),
        footage.clip,
    )
    grid = Grid(clip.shape, clip.space, "rgb")
    labeller = Labeller(method.fit(clip, range(len(clip.seconds))), grid, method, Save())
    ghosts = cache(lambda detector: _ghosts(detector.scene, footage, grid))
    for at in np.sort(random.permutation(len(footage.frames))[:count]):
        frame = int(footage.frames[at])
        seen, looks = next(labeller.observe(clip, range(frame, frame + 1)))
        inputs = seen.changes and seen.detector.inputs(seen.changes, seen.second, looks)
        if not inputs:
            continue
        truth = _padded(
            shake.shifted(np.asarray(footage.truth[at]), -seen.match.down, -seen.match.right), grid
        )
        _, regions, boxes, _ = cv2.connectedComponentsWithStats((truth == OBJECT).view(np.uint8))
        weights = np.clip(np.sqrt(SMALL / (1 + boxes[:, cv2.CC_STAT_AREA])), 1, MOST_WEIGHT).astype(
            np.float32
        )
        weights[0] = 1
        weight = cv2.dilate(weights[regions], np.ones((5, 5), np.uint8)) * (truth != UNKNOWN)
        weight[cv2.dilate(truth, np.ones((13, 13), np.uint8)) <= SHADOW] = AWAY
        weight[(truth <= SHADOW) & ghosts(seen.detector)] = GHOST
        rows, (down, across) = slice(1, 1 + len(inputs.places)), np.nonzero(inputs.active)
        cells = [
            plane.reshape(-1, CELL, grid.shape[1] // CELL, CELL)[down, :, across] for plane in (truth, weight)
        ]
        causes = np.zeros(len(down), np.uint8)
        if footage.causes is not None:
            causes = cv2.dilate(footage.causes[at], np.ones((CELL, CELL), np.uint8))[2::CELL, 2::CELL][
                down, across
            ]
        yield Example(
            inputs.active,
            inputs.features[rows].astype(np.float16),
            inputs.planes[rows].astype(np.float16),
            cells[0].reshape(len(down), -1),
            cells[1].reshape(len(down), -1).astype(np.float16),
            causes,
            shadows,
        )


def copies(folder: Path, count: int) -> Iterator[Labelled]:
    """A sequence as published, as H.264, and in this many altered copies."""
    published = real.load(folder, None)
    yield from (published, real.load(folder))
    yield from (_altered(published, seed) for seed in range(count))


def excerpt(footage: Labelled, random: Random) -> Labelled:
    """A stretch of any length around a frame with truth. In a short one, people may never leave."""
    middle, length = random.choice(footage.frames), round(between(random, 4, 400))
    frames = range(len(footage.clip.seconds))[max(0, middle - length // 2) :][:length]
    kept = np.flatnonzero((footage.frames >= frames.start) & (footage.frames < frames.stop))
    causes = None if footage.causes is None else footage.causes[kept]
    positions = footage.frames[kept] - frames.start
    return Labelled(footage.name, footage.clip.part(frames), positions, footage.truth[kept], causes)


def _altered(footage: Labelled, seed: int) -> Labelled:
    """Mirrored, rescaled, recoloured, slower and compressed."""
    random, clip = np.random.default_rng([seed, *footage.name.encode()]), footage.clip
    zoom, flip = between(random, 0.6, min(1.5, 600 / clip.shape[1])), -1 if seed % 2 == 0 else 1
    size = [round(side * zoom / 2) * 2 for side in clip.shape[::-1]]
    saturation, order = random.choice([0, 0.6, 1, 1]), random.permutation(3)
    look = between(random, 0.45, 1.2) * (saturation * np.eye(3)[order] + (1 - saturation) / 3)
    frames = np.arange(0, len(clip.seconds), 1 + len(clip.seconds) // 700 * (len(footage.frames) > 200))
    fps = max(3, round(random.choice([0.5, 1]) / np.diff(clip.seconds[frames[:2]])[0]))
    pictures = (
        cv2.resize(p.to_array()[:, ::flip], size, interpolation=cv2.INTER_AREA) for p in clip.read(frames)
    )
    options = {"preset": "veryfast", "crf": random.integers(20, 32), "g": fps * random.choice([1, 2, 4])}
    path = encode(
        CACHE / "copies" / f"{footage.name}-{seed}.mp4",
        (cv2.transform(p, look) for p in pictures),
        fps,
        **options,
    )
    _, kept, scored = np.intersect1d(frames, footage.frames, return_indices=True)
    truth = [
        cv2.resize(footage.truth[at][:, ::flip], size, interpolation=cv2.INTER_NEAREST_EXACT) for at in scored
    ]
    return Labelled(footage.name, decode(path), kept, np.stack(truth))


def groups(data: Path) -> list[list[Example]]:
    """The examples from generated scenes, and then those from each real sequence that is not held out."""
    random = np.random.default_rng(0)
    found: list[list[Example]] = [[]]
    for seed in range(SCENES):
        footage = scenes.scene(seed, data)
        if {"blinking", "screen", "fault"} & set(footage.name.split()):
            continue  # no one frame tells these from objects; tracks do
        found[0] += examples(footage, 14, random)
        if seed % 4 == 0:
            found[0] += examples(excerpt(footage, random), 2, random)
    for name, folder in real.folders(data).items():
        if name not in HELD_OUT:
            shadows = bool((real.load(folder).truth[::10] == SHADOW).any())
            found.append([])
            for footage in copies(folder, 6):
                for part, count in [(footage, 32), *((excerpt(footage, random), 3) for _ in range(3))]:
                    found[-1] += examples(part, count, random, shadows)
    return found
