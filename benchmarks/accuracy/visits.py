"""Clips of a camera's size from a seed: one nuisance, and three plainly visible visitors in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.accuracy import actors, airborne, nuisances
from benchmarks.accuracy.actors import Actor, Random, between
from benchmarks.accuracy.clips import encode
from benchmarks.accuracy.scenes import FIRST_HELD_OUT, stored
from benchmarks.accuracy.scoring import Labelled
from benchmarks.accuracy.sources import Sources, sources
from bgs.numerics import causes

SHAPES = [(216, 384), (240, 360), (272, 480), (360, 640)]
SECONDS, ARRIVALS, LONGEST_VISIT = 24, (9, 14.5, 20), 3
# The seeds take these in turn, each with its cause and the share of its clips that are infrared.
KINDS = [
    (airborne.flurry, causes.WEATHER, 0.5),
    (airborne.speckle, causes.WEATHER, 0.7),
    (airborne.moth, causes.INSECT, 1),
    (airborne.web, causes.WEB, 1),
    (nuisances.beacon, causes.BLINKING, 0.5),
    (nuisances.beam, causes.LIGHTING, 1),
    (airborne.snow, causes.WEATHER, 0.5),
    (nuisances.sky, causes.CLOUD, 0),
    (airborne.flurry, causes.WEATHER, 0.5),
    (airborne.rain, causes.WEATHER, 0.7),
    (airborne.insects, causes.INSECT, 1),
    (nuisances.display, causes.SCREEN, 0.2),
    (airborne.speckle, causes.WEATHER, 0.7),
    (nuisances.clouds, causes.LIGHTING, 0),
    (nuisances.flash, causes.FLASH, 0),
    (nuisances.fault, causes.FAULT, 0.3),
]
BEHIND = {nuisances.beacon, nuisances.sky, nuisances.display}
# The least and most height in pixels, width in heights, and speed in pixels a second.
VISITORS = {
    "walker": ((35, 90), (0.3, 0.5), (25, 160)),
    "cat": ((9, 18), (1.5, 2.5), (20, 150)),
    "bird": ((6, 18), (1.2, 2.2), (120, 1100)),
    "light": ((3.5, 6), (1, 1.4), (15, 80)),
}
NO_SHADE = actors.Shade((0, 0), np.ones(3), 0, 0)


def visits(seed: int, data: Path) -> Labelled:
    """The clip of this seed. Its name is the seed, the nuisance and the visitors."""

    def write(video: Path) -> dict[str, Any]:
        random, (make, _, dark) = np.random.default_rng([seed, 1]), KINDS[seed % len(KINDS)]
        fps, night = int(random.choice([5, 10, 10, 10, 15])), random.random() < dark
        names = random.choice(["walker", *list(VISITORS)[: 3 + night]], len(ARRIVALS)).tolist()
        footage = sources(data, seed >= FIRST_HELD_OUT)
        pictures, truth, owners = zip(*_frames(random, footage, make, names, night, fps), strict=True)
        encode(video, pictures, fps, preset="veryfast", crf=random.integers(18, 27), g=2 * fps, bf=0)
        return {"name": " ".join([str(seed), make.__name__, *names]), "truth": truth, "owners": owners}

    return stored(f"visits-{seed}", write)


def _frames(
    random: Random, footage: Sources, make: Callable, names: list[str], night: bool, fps: int
) -> Iterator[tuple[np.ndarray, ...]]:
    """Each picture, with its truth and owners."""
    shape = SHAPES[random.integers(len(SHAPES))]
    still = footage.stills[random.integers(len(footage.stills))][:, :: random.choice([-1, 1])]
    ground = np.float32(cv2.resize(still, shape[::-1], interpolation=cv2.INTER_AREA))
    if night:
        away = sum(np.square(axis) for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[::-1])))
        ground = cv2.merge([np.float32(ground[..., 1] * random.uniform(0.25, 0.6) * np.exp(-away / 2))] * 3)
    effect = make(random, shape)
    seen = effect(ground.copy(), 0) if make is nuisances.sky else ground
    cast = [_visitor(random, footage, seen, *each) for each in zip(names, ARRIVALS, strict=True)]
    grain = random.standard_normal((2 * shape[0], 2 * shape[1]), np.float32) * between(random, 0.7, 4.5)
    grain = cv2.merge([grain] * 3)
    for second in (np.arange(SECONDS * fps) / fps).tolist():
        picture = effect(ground.copy(), second) if make in BEHIND else ground.copy()
        truth = actors.draw(picture, cast, second, NO_SHADE, 12)
        picture = picture if make in BEHIND else effect(picture, second)
        top, left = (random.integers(side) for side in shape)
        picture = cv2.add(picture, grain[top : top + shape[0], left : left + shape[1]], dtype=cv2.CV_8U)
        yield picture, *truth


def _visitor(random: Random, footage: Sources, ground: np.ndarray, name: str, arrival: float) -> Actor:
    """It is in the picture from its arrival. Most go across; some go up or down, turn or pause."""
    tall, wide, speed = (between(random, *limits) for limits in VISITORS[name])
    size = np.array(ground.shape[1::-1])
    low, high = np.array([tall * wide / 2, tall]), size - [tall * wide / 2, 0]
    steep = random.random() < (0.3 if name in ("walker", "cat") else 0.1)
    angles = random.uniform(-1.6, 1.6) if steep else random.choice([0, random.normal(0, 0.25)])
    angles = angles + np.cumsum(random.normal(0, random.choice([0, 0, 0.25]), 6))
    steps = np.stack([np.cos(angles) * random.choice([-1, 1]), np.sin(angles)], axis=1)
    steps[3] *= name == "bird" or random.random() < 0.75
    length = min(
        LONGEST_VISIT, 0.9 * ((high - low) / (np.ptp(steps.cumsum(0), axis=0) + 1) * 6).min() / speed
    )
    path = np.vstack([[0, 0], steps.cumsum(axis=0)]) * speed * length / 6
    path += random.uniform(low - path.min(axis=0), high - path.max(axis=0))
    level = np.median([ground[int(y - tall / 2), int(x)].mean() for x, y in path])
    pose = np.ones((48, round(48 * wide), 4), np.float32)
    if name == "walker" and random.random() < 0.4:
        group = footage.cut_outs[random.integers(len(footage.cut_outs))]
        pose[..., 3] = cv2.resize(group[random.integers(len(group))][..., 3], pose.shape[1::-1]) / 255
    elif random.random() < 0.4:
        pose[..., 3] = cv2.resize(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (48, 48)), pose.shape[1::-1])
    contrast = random.uniform(40, 140) * (1 if level < 90 or (level < 160 and random.random() < 0.3) else -1)
    tint = random.normal(0, 30, 3) * (ground[..., 0] != ground[..., 1]).any()
    colour = 255 if name == "light" else np.clip(level + contrast + tint, 0, 255)
    pose[..., :3] = colour * pose[..., 3:]
    return Actor([pose], arrival + np.linspace(0, length, 7), np.column_stack([path, np.full(7, tall)]))
