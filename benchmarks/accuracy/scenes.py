"""Labelled video from a seed: objects over a real background, with nuisances, noise and compression."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.accuracy import actors, airborne, nuisances
from benchmarks.accuracy.actors import Random, between
from benchmarks.accuracy.clips import CACHE, decode, encode, written
from benchmarks.accuracy.scoring import Labelled
from benchmarks.accuracy.sources import Sources, sources
from bgs.methods.hindsight.causes import CAUSES
from bgs.numerics import causes

REVISION = 2  # raise it when a seed gives another scene, or stored ones are used instead
FOLDER = CACHE / f"generated-{REVISION}"
FIRST_HELD_OUT = 10_000  # seeds from here on use only footage that nothing is fitted to
SHAPES = [(96, 128), (96, 128), (128, 160), (128, 160), (192, 256)]  # small, so that scenes can be many
# Each nuisance, with the share of scenes that have it and its cause: behind the objects, and over them.
BEHIND = {
    nuisances.sway: (0.2, ""),
    nuisances.water: (0.12, ""),
    nuisances.escalator: (0.06, ""),
    nuisances.sky: (0.08, causes.CLOUD),
    nuisances.blinking: (0.06, ""),
    nuisances.screen: (0.03, ""),
}
OVER = {
    nuisances.sun: (0.15, causes.LIGHTING),
    nuisances.clouds: (0.08, causes.LIGHTING),
    nuisances.lamp: (0.17, causes.LIGHTING),
    nuisances.exposure: (0.22, ""),
    nuisances.flash: (0.04, causes.LIGHTING),
    nuisances.shake: (0.1, ""),
    airborne.rain: (0.07, causes.WEATHER),
    airborne.snow: (0.07, causes.WEATHER),
    airborne.insects: (0.07, causes.INSECT),
    airborne.web: (0.08, causes.WEB),
    nuisances.fault: (0.03, ""),
}
NOTICEABLE = 5  # levels


def scene(seed: int, data: Path) -> Labelled:
    """The scene of this seed. Its name says what is in it."""

    def write(video: Path) -> dict[str, Any]:
        random, notes, changes = np.random.default_rng(seed), [str(seed)], defaultdict(list)
        count = round(between(random, 30, 160))
        fps = min(count // 6, int(random.choice([2, 3, 5, 5, 10, 10, 15, 25])))
        codec, options = _codec(random, fps)
        footage = sources(data, seed >= FIRST_HELD_OUT)
        pictures, truth, owners = zip(
            *_frames(random, footage, np.arange(count) / fps, notes, changes), strict=True
        )
        encode(video, pictures, fps, codec, **options)
        found = _causes(changes, np.shape(truth))
        return {"name": " ".join(notes), "truth": truth, "causes": found, "owners": owners}

    return stored(f"scene-{seed}", write)


def stored(key: str, write: Callable[[Path], dict[str, Any]]) -> Labelled:
    """Generated footage from the cache. If it is not there, `write` encodes it and gives its other fields."""
    video, rest = (FOLDER / f"{key}.{kind}" for kind in ("mkv", "npz"))
    if not rest.exists():
        with written(rest) as last, written(video) as first:
            np.savez_compressed(last, **write(first))
    fields, clip = dict(np.load(rest)), decode(video)
    return Labelled(str(fields.pop("name")), clip, np.arange(len(clip.seconds)), **fields)


def _causes(changes: dict[Callable, list[np.ndarray]], shape: tuple[int, ...]) -> np.ndarray:
    """The cause of the nuisance that takes each pixel furthest from its usual look; 0 for none."""
    found, most = np.zeros(shape, np.uint8), np.full(shape, NOTICEABLE, np.float32)
    for make, frames in changes.items():
        change = abs(np.array(frames) - np.median(frames[:: len(frames) // 9], axis=0))
        found[change > most] = CAUSES.index((BEHIND | OVER)[make][1])
        np.maximum(most, change, out=most)
    return found


def _codec(random: Random, fps: int) -> tuple[str, dict[str, object]]:
    keyframes = {"g": max(1, round(fps * random.choice([0.5, 1, 2, 2, 4, 10])))}
    if random.random() < 0.15:
        quality = random.integers(2, 9)
        return "mpeg4", keyframes | {"qmin": quality, "qmax": quality}
    preset = random.choice(["ultrafast", "veryfast", "veryfast"])
    return "libx264", keyframes | {
        "preset": preset,
        "crf": random.integers(16, 33) if random.random() < 0.85 else 1,
        "bf": random.choice([0, 2]),
    }


def _frames(
    random: Random,
    footage: Sources,
    seconds: np.ndarray,
    notes: list[str],
    changes: dict[Callable, list[np.ndarray]],
) -> Iterator[tuple[np.ndarray, ...]]:
    """Each picture, truth and owners. It adds the nuisances' names to `notes`, and what each `changes`."""
    shape = SHAPES[random.integers(len(SHAPES))]
    ground = _ground(random, footage, shape, len(seconds), notes)
    behind, over = (
        [make for make, (share, _) in kinds.items() if random.random() < share * (notes[-1] != "plain")]
        for kinds in (BEHIND, OVER)
    )
    notes += [make.__name__ for make in behind + over]
    effects = {make: make(random, shape) for make in behind + over}
    infrared = airborne.insects in effects or random.random() < 0.08 + 0.3 * (airborne.web in effects)
    night = between(random, 0.2, 0.7) if infrared or random.random() < 0.12 else 1
    specks = 0.3 if effects.keys() & {airborne.rain, airborne.snow} else 0.06  # lights, to tell from flakes
    cast = actors.cast(random, footage, ground(0) * night, seconds[-1], night < 1, specks)
    shading = actors.shade(random, night < 1)

    def disturbed(picture: np.ndarray, second: float, makers: list[Callable]) -> np.ndarray:
        for make in makers:
            before = picture[..., 1].copy()
            picture = effects[make](picture, second)
            if make is not nuisances.exposure:  # the method undoes it
                changes[make].append(picture[..., 1] - before)
        return picture

    gain = between(random, 0.25, 0.7) if random.random() < 0.2 * (night == 1) else random.uniform(0.85, 1.15)
    saturation = 0 if infrared or random.random() < 0.05 else random.uniform(0.5, 1.3)
    look = gain * (saturation * np.eye(3) + (1 - saturation) * np.array([[0.3, 0.59, 0.11]] * 3))
    noise, blur = (
        between(random, 0.5, 4) if random.random() < 0.8 else between(random, 4, 14),
        random.uniform(0.05, 1),
    )
    grain = random.standard_normal((2 * shape[0], 2 * shape[1], 4), np.float32)
    grain = (grain[..., :1] + grain[..., 1:] * random.uniform(0, 1) * (saturation > 0)) * np.float32(noise)
    for frame, second in enumerate(seconds.tolist()):
        picture = disturbed(ground(frame), second, behind) * np.float32(night)
        truth = actors.draw(picture, cast, second, shading, (8 + noise) / gain)
        picture = disturbed(picture, second, over)
        top, left = (random.integers(side) for side in shape)
        picture = cv2.GaussianBlur(cv2.transform(picture, look), (3, 3), blur)
        yield cv2.add(picture, grain[top : top + shape[0], left : left + shape[1]], dtype=cv2.CV_8U), *truth


def _ground(
    random: Random, footage: Sources, shape: tuple[int, int], count: int, notes: list[str]
) -> Callable[[int], np.ndarray]:
    """The empty scene in each frame: real footage played back and forth, a still, plain bars or noise."""
    kind = random.choice(["live", "still", "plain", "mottled"], p=[0.3, 0.55, 0.07, 0.08])
    notes.append(kind)
    still, part = footage.stills[random.integers(len(footage.stills))], (0, 0, 1, 1)
    if kind == "live":
        clip, part = footage.empty[random.integers(len(footage.empty))]
        still = next(clip.read([0])).to_array()
    elif kind == "plain":
        bars = random.uniform(40, 200, (random.integers(1, 3), random.integers(1, 8), 1))
        bars = bars + random.normal(0, random.uniform(0, 30), (*bars.shape[:2], 3))
        still = cv2.resize(bars, (400, 300), interpolation=cv2.INTER_NEAREST).clip(0, 255).astype(np.uint8)
    elif kind == "mottled":
        detail = sum(
            nuisances.field(random, shape, between(random, 1, 30)) * between(random, 3, 25) for _ in range(3)
        )
        still = (
            ((random.uniform(60, 180) + detail)[..., None] * random.uniform(0.7, 1.1, 3))
            .clip(0, 255)
            .astype(np.uint8)
        )
    left, top, right, bottom = np.multiply(part, np.tile(still.shape[1::-1], 2))
    zoom = max(shape[1] / (right - left), shape[0] / (bottom - top))
    zoom = between(random, max(zoom, 0.35), max(zoom, 1.1))
    width, height = int(shape[1] / zoom), int(shape[0] / zoom)
    left, top = (
        int(low + random.random() * (high - low - side))
        for low, high, side in ((left, right, width), (top, bottom, height))
    )
    flip, order = random.choice([-1, 1]), random.permutation(3) if random.random() < 0.3 else [0, 1, 2]

    def shown(picture: np.ndarray) -> np.ndarray:
        cut = picture[top : top + height, left : left + width][:, ::flip][..., order]
        return cv2.resize(
            cut, shape[::-1], interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        ).astype(np.float32)

    if kind != "live":
        fixed = shown(still)
        return lambda frame: fixed.copy()
    last = len(clip.seconds) - 1
    frames = abs(
        (random.integers(last) + np.arange(count) * random.integers(1, 2 + last // 200)) % (2 * last) - last
    )
    return lambda frame: shown(next(clip.read([frames[frame]])).to_array())
