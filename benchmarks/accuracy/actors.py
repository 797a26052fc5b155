"""The objects of a generated scene: how they look, where they go, and their shadows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy.scoring import OBJECT, SHADOW, UNKNOWN
from benchmarks.accuracy.sources import Sources
from bgs.footage.demo import drawing

Random = np.random.Generator
POSES = 6


def between(random: Random, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


@dataclass
class Actor:
    """An object. `path` gives the column and row of its feet, and its height, at each of `times`."""

    poses: list[np.ndarray]  # float32 RGBA, premultiplied, with alpha up to 1
    times: np.ndarray
    path: np.ndarray
    fidget: float = 0  # how far it leans, as a share of its height
    sways: bool = False  # whether it moves that far as a whole instead


class Shade(NamedTuple):
    """What a scene's objects do to the ground."""

    cast: tuple[float, float]  # where the top of an object falls, in its heights
    kept: np.ndarray  # the share of each channel that a shadow leaves
    blur: float
    reflection: float
    offset: float = 0  # from an object's feet to those of its shadow, in its heights


def shade(random: Random, night: bool) -> Shade:
    """Hard sun on the ground or a wall, soft room light, a shiny floor, headlights' pools or none of them."""
    cast, offset = (random.uniform(-1.3, 1.3), random.choice([-1, 1]) * random.uniform(0.12, 0.5)), 0.0
    if night and random.random() < 0.4:
        beam = np.full(3, random.uniform(1.5, 3.5), np.float32)
        return Shade((2 * cast[0], 2 * abs(cast[1])), beam, random.uniform(0.1, 0.3), 0)
    if random.random() < 0.25:
        cast, offset = (random.normal(0, 0.3), -random.uniform(0.4, 1)), random.normal(0, 0.8)
    kind, blue = random.integers(4), 1 + random.uniform(0, 0.1) * np.array([-1, 0, 1], np.float32)
    kept = [1, random.uniform(0.25, 0.7), random.uniform(0.3, 0.7), random.uniform(0.65, 0.9)][kind]
    blur = random.uniform(0.03, 0.12) if kind == 3 else random.uniform(0.005, 0.025)
    return Shade(
        cast,
        np.float32(kept) * blue ** (kind in (1, 2)),
        blur,
        random.uniform(0.1, 0.3) * (random.random() < 0.2),
        offset,
    )


def cast(
    random: Random, sources: Sources, ground: np.ndarray, seconds: float, night: bool, specks: float
) -> list[Actor]:
    """Nothing, passers-by, someone who stays, or lanes of traffic. `specks` is the share of tiny casts."""
    height, width = ground.shape[:2]
    size = between(random, 8, 0.8 * height) if random.random() < 1 - specks else between(random, 2, 7)

    def look(at: np.ndarray) -> list[np.ndarray]:
        x, y = np.clip(at[:2] - [0, at[2] / 2], 0, [width - 1, height - 1]).astype(int)
        around = ground[max(0, y - 6) : y + 7, max(0, x - 6) : x + 7].mean(axis=(0, 1))
        return _lit_vehicle(random, around) if random.random() < vehicles else _look(random, sources, around)

    kind, actors = random.choice(["none", "passing", "staying", "traffic"], p=[0.08, 0.5, 0.22, 0.2]), []
    vehicles = night * (0.8 if kind == "traffic" else 0.1)
    if kind == "traffic":
        return _traffic(random, look, (height, width), np.clip(size, 10, height / 3), seconds)
    for number in range(random.integers(2, 7) * (kind != "none")):
        tall = (
            np.clip(size * between(random, 0.5, 1.6), 2, None)
            if random.random() < 0.8
            else between(random, 2, 1.5 * height)
        )
        rows = random.uniform(min(0.7 * tall, height), height + 0.2 * tall) + random.normal(0, height / 8, 3)
        columns = np.array([-tall, random.uniform(0.1, 0.9) * width, width + tall])[:: random.choice([-1, 1])]
        path = np.stack([columns, rows, np.full(3, tall)], axis=1)[[0, 1, 1, 2]]
        walk, pause = (
            seconds * between(random, 0.015, 0.35),
            seconds * random.uniform(0, 0.2) * (random.random() < 0.3),
        )
        start = random.uniform(-walk, seconds - walk)
        if kind == "staying" and number < 2:
            pause, walk = seconds * random.uniform(0.3, 0.85), min(walk, seconds / 12)
            start = np.clip(random.uniform(-0.5, 1.5), 0, 1) * (seconds - pause) - walk
        fidget = random.uniform(0.02, 0.08) * (random.random() < 0.5)
        if (
            kind == "staying" and not number and tall > 16 and random.random() < 0.3
        ):  # the ground is never seen
            start, pause, fidget = -walk, seconds + 1, random.uniform(0.03, 0.1)
        actors.append(
            Actor(
                look(path[1]) if tall > 7 else _speck(random),
                start + np.cumsum([0, walk, pause + 1e-3, walk]),
                path,
                fidget,
                random.random() < 0.5,
            )
        )
    return actors


def _traffic(
    random: Random,
    look: Callable[[np.ndarray], list[np.ndarray]],
    shape: tuple[int, int],
    size: float,
    seconds: float,
) -> list[Actor]:
    """Lanes that run into the distance, or straight across the picture."""
    (height, width), across, actors = shape, random.random() < 0.4, []
    far = np.array([random.uniform(0, width), random.uniform(0, height / 3), 0])
    duration, gap = between(random, 1, 7), random.uniform(0.08, 0.4)
    for lane in range(random.integers(1, 4)):
        if across:
            tall, row = between(random, 5, size), random.uniform(0.2, 1) * height
            path = np.linspace([-tall, row, tall], [width + tall, row, tall], 9)
            gap = tall / width * between(random, 2, 6)
        else:
            near = np.array([width / 2 + 1.6 * size * (lane - 1), height + size, size])
            path = far + (near - far) / np.linspace(1, random.uniform(2, 6), 9)[:, None]
        path, looks, start = path[:: random.choice([-1, 1])], [look(path[4]) for _ in range(8)], -duration
        while start < seconds:
            actors.append(Actor(looks[random.integers(8)], start + np.linspace(0, duration, 9), path))
            start += duration * gap * random.uniform(0.6, 1.8)
    return actors


def draw(
    picture: np.ndarray, actors: list[Actor], second: float, shading: Shade, faintest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Paint the actors on a float32 picture. Gives its truth, and the actor at each pixel, counted from 1.

    What is too faint to see is UNKNOWN.
    """
    truth, owners, layers = np.zeros(picture.shape[:2], np.uint8), np.zeros(picture.shape[:2], np.uint16), []
    for number, actor in enumerate(actors):
        if actor.times[0] <= second <= actor.times[-1]:
            x, y, tall = (np.interp(second, actor.times, values) for values in actor.path.T)
            pose = actor.poses[int(x / tall * POSES) % len(actor.poses)]
            lean = actor.fidget * (np.sin(1.3 * second + number) + 0.6 * np.sin(3.1 * second))
            layers.append((y, x + actor.sways * lean * tall, tall, lean * (not actor.sways), pose, number))
    layers.sort(key=lambda layer: layer[0])
    if shading.kept[1] != 1 and layers:
        dark = np.zeros(truth.shape, np.float32)
        for y, x, tall, _, pose, _ in layers:
            feet = x + shading.offset * tall, y - 0.04 * tall
            area, alpha = _placed(pose[..., 3], *feet, tall, shading.cast, truth.shape)
            if alpha.size:
                np.maximum(dark[area], alpha, out=dark[area])
        dark = cv2.blur(dark, (1 + round(2 * shading.blur * np.median([layer[2] for layer in layers])),) * 2)
        picture *= 1 - cv2.merge([dark * (1 - kept) for kept in shading.kept])
        truth[dark * (1 - shading.kept[1]) > 0.1] = SHADOW
    for y, x, tall, lean, pose, number in layers:
        if shading.reflection:
            area, mirrored = _placed(pose, x, y, tall, (0, 0.8), truth.shape)
            if mirrored.size:
                mirrored = cv2.blur(mirrored, (3, 7)) * shading.reflection
                picture[area] += mirrored[..., :3] - picture[area] * mirrored[..., 3:]
        area, sprite = _placed(pose, x, y, tall, (lean, -1), truth.shape)
        solid = sprite[..., 3] > 0.5
        change = sprite[..., :3] - picture[area] * sprite[..., 3:]
        picture[area] += change
        if solid.any():
            truth[area][solid] = (
                OBJECT if abs(change[solid]).mean() > faintest * (1 + 6 / solid.sum() ** 0.5) else UNKNOWN
            )
            owners[area][solid] = number + 1
    return truth, owners


def _placed(
    sprite: np.ndarray, x: float, y: float, tall: float, top: tuple[float, float], shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The sprite with its feet at (x, y) and its top `top` heights from there, and the area it covers."""
    height, width = sprite.shape[:2]
    scale, margin = tall / height, 2 + tall / 8
    across = x + np.array([-1, 1]) * (scale * width / 2 + margin) + np.sort([0, top[0] * tall])
    down = y + np.array([-margin, margin]) + np.sort([0, top[1] * tall])
    (left, right), (upper, lower) = (
        np.clip(v, 0, side).astype(int) for v, side in ((across, shape[1]), (down, shape[0]))
    )
    area = np.s_[upper:lower, left:right]
    if left == right or upper == lower:
        return area, np.zeros((lower - upper, right - left, *sprite.shape[2:]), np.float32)
    matrix = [
        [scale, -top[0] * scale, x - left - scale * width / 2 + top[0] * tall],
        [0, -top[1] * scale, y - upper + top[1] * tall],
    ]
    return area, cv2.warpAffine(sprite, np.array(matrix), (right - left, lower - upper))


def _speck(random: Random) -> list[np.ndarray]:
    """A distant light or a bird."""
    level = random.choice([random.uniform(0, 30), random.uniform(220, 255), random.uniform(255, 600)])
    return [np.full((12, random.integers(10, 20), 4), (level, level, level, 1), np.float32)]


def _lit_vehicle(random: Random, ground: np.ndarray) -> list[np.ndarray]:
    """A vehicle at night, whose lamps may be all that shows."""
    pose = np.zeros((24, 40, 4), np.float32)
    pose[1:-1, 4:-4] = (*ground * between(random, 0.4, 1.6), 1) if random.random() < 0.6 else 0
    tint = np.array([1, 1, 0.9] if random.random() < 0.7 else [1, 0.35, 0.3])
    rows, columns = np.mgrid[:24, :40]
    peak, radius, apart = between(random, 250, 1500), random.uniform(2, 4.5), random.uniform(4, 10)
    glow = peak * np.exp(-((abs(columns - 20) - apart) ** 2 + (rows - 14) ** 2) / radius**2)
    pose[..., :3] += np.minimum(glow, 300)[..., None] * tint
    pose[..., 3] = np.maximum(pose[..., 3], np.minimum(glow / 200, 1))
    return [cv2.GaussianBlur(pose, (0, 0), random.uniform(0.3, 1.5))]


def _look(random: Random, sources: Sources, ground: np.ndarray) -> list[np.ndarray]:
    """A real object, a drawn one, or a plain or patterned shape, often in colours near the ground's."""
    kind = random.choice(
        ["real", "person", "vehicle", "plain", "patterned"], p=[0.38, 0.14, 0.08, 0.26, 0.14]
    )
    colour = random.uniform(0, 255, 3) * (
        saturation := random.choice([0, random.random() ** 2, random.random(), 1])
    ) + (1 - saturation) * random.uniform(0, 255)
    if random.random() < 0.12:
        colour = random.choice([20, 235], 3)
    elif kind == "plain" and random.random() < 0.25:
        colour = ground * random.choice([random.uniform(0.2, 0.8), random.uniform(1.2, 1.8)])
    coat = tuple(np.clip(colour, 0, 255).astype(int).tolist())
    if kind == "person":
        poses = [drawing.person(coat, pose / POSES) for pose in range(POSES)]
    elif kind == "vehicle":
        poses = [drawing.vehicle(coat, van=random.random() < 0.4)]
    else:
        group = sources.cut_outs[random.integers(len(sources.cut_outs))]
        pose = group[random.integers(len(group))].copy()
        if kind != "real":
            if random.random() < 0.6:
                pose = np.full((48, round(between(random, 16, 110)), 4), 255, np.uint8)
                if random.random() < 0.3:
                    pose[..., 3] = cv2.resize(
                        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (48, 48)) * 255, pose.shape[1::-1]
                    )
            still = sources.stills[random.integers(len(sources.stills))]
            top, left = (random.integers(side - 60) for side in still.shape[:2])
            pattern = cv2.resize(still[top : top + 60, left : left + 60], pose.shape[1::-1])
            pose[..., :3] = coat if kind == "plain" else pattern
        pose[..., :3] = pose[..., :3] * (pose[..., 3:] > 0)
        poses = [pose]
    contrast = 1 if random.random() < 0.55 else random.uniform(0.25, 0.8)
    order, flip = (
        random.permutation(3) if kind == "real" and random.random() < 0.5 else [0, 1, 2],
        random.choice([-1, 1]),
    )
    looks = []
    for pose in poses:
        alpha = pose[:, ::flip, 3:] / np.float32(255)
        colours = contrast * pose[:, ::flip][..., order] + (1 - contrast) * ground * alpha
        looks.append(np.dstack([colours, alpha]).astype(np.float32))
    return looks
