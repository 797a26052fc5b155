"""Nuisances between the lens and the scene: rain, snow, insects and webs. All of them veil it with white."""

from __future__ import annotations

import cv2
import numpy as np

from benchmarks.accuracy.actors import Random, between
from benchmarks.accuracy.nuisances import Effect, Shape, wave


def _veiled(picture: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return picture + (255 - picture) * cv2.merge([opacity.astype(np.float32)] * 3)


def _stroke(canvas: np.ndarray, start: np.ndarray, stop: np.ndarray, level: float, thickness: int) -> None:
    cv2.line(canvas, *(np.rint(point).astype(int).tolist() for point in (start, stop)), (level,), thickness)


def rain(random: Random, shape: Shape) -> Effect:
    """Streaks in new places in each frame."""
    count, bright = 3 + between(random, 3, 150) * shape[0] * shape[1] / 5e4, random.uniform(0.25, 0.9)
    step, thick = between(random, 3, 40) * np.array([random.normal(0, 0.2), 1]), int(random.integers(1, 4))
    blur = random.integers(1, 4), random.integers(1, 10)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        drops = np.zeros(shape, np.float32)
        for start in random.uniform(-10, shape[::-1], (random.poisson(count), 2)):
            _stroke(drops, start, start + step, bright * random.uniform(0.4, 1), thick)
        return _veiled(picture, cv2.blur(drops, blur))

    return effect


def snow(random: Random, shape: Shape) -> Effect:
    """Flakes that fall and drift. Near ones are larger and faster."""
    count, size = round(6 + between(random, 10, 200) * shape[0] * shape[1] / 5e4), between(random, 1.5, 5)
    nearness, bright = random.uniform(0.5, 1.3, (count, 1)), random.uniform(0.4, 1)
    nearness = nearness if random.random() < 0.6 else np.ones_like(nearness)
    velocity = nearness * between(random, 25, 400) * np.array([random.normal(0, 0.3), 1])
    span = np.array([shape[1], 4 * shape[0]])
    starts, phases = random.uniform(0, span, (4, count, 2)), random.uniform(0, 7, (count, 1))
    sway, blur = random.choice([0, 5]), random.uniform(0.3, 1.2)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        flakes = np.zeros(shape, np.float32)
        places = (starts + velocity * second + np.sin(2 * second + phases) * [sway, 0]) % span
        for layer, flake in zip(*np.nonzero(places[..., 1] < shape[0]), strict=True):
            place = places[layer, flake]
            _stroke(
                flakes, place, place + velocity[flake] / 100, bright, round(size * nearness[flake, 0] + 0.3)
            )
        return _veiled(picture, cv2.GaussianBlur(flakes, (0, 0), blur))

    return effect


def speckle(random: Random, shape: Shape) -> Effect:
    """Drops or flakes that are too fast to follow, with hard or soft edges."""
    wide = random.choice([1, 2, 2, 3, 4, 6])
    tall = wide if wide > 1 and random.random() < 0.5 else between(random, 6, 30)
    coarse, share = (round(shape[0] / tall), shape[1] // wide), between(random, 0.001, 0.015)
    bright, slant = random.uniform(0.25, 1), random.choice([0, random.normal(0, 0.25)])
    edges = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST]))

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        drops = cv2.resize(np.float32(random.random(coarse) < share), shape[::-1], interpolation=edges)
        drops = cv2.warpAffine(drops, np.array([[1, slant, 0], [0, 1, 0]]), shape[::-1])
        return _veiled(picture, bright * drops.clip(0, 1))

    return effect


def flurry(random: Random, shape: Shape) -> Effect:
    """Sheets of square or round flakes, which may be large, slow or few."""
    size, speed, count = random.uniform(2, 9), between(random, 20, 350), between(random, 8, 400)
    height, bright = shape[0] * random.choice([1, 3]), random.uniform(0.4, 1)
    nearness, sheets = [1, 0.6, 1.4][: random.choice([1, 1, 2, 3])], []
    form = int(random.choice([cv2.MORPH_RECT, cv2.MORPH_ELLIPSE]))
    for near in nearness:
        flakes = np.float32(random.random((height, shape[1])) < count / len(nearness) / 2e5)
        flakes = cv2.dilate(flakes, cv2.getStructuringElement(form, (max(2, round(size * near)),) * 2))
        velocity = near * speed * np.array([1, random.choice([0, random.normal(0, 0.4)])])
        sheets.append((cv2.GaussianBlur(flakes, (0, 0), random.uniform(0.1, 0.3 * size)) * bright, velocity))
    sway = np.array([0, random.choice([0, 12])])

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        shifts = (np.int32(velocity * second + sway * np.sin(1.5 * second)) for _, velocity in sheets)
        moved = [
            np.roll(sheet, by, (0, 1))[: shape[0]] for (sheet, _), by in zip(sheets, shifts, strict=True)
        ]
        return _veiled(picture, np.max(moved, axis=0))

    return effect


def moth(random: Random, shape: Shape) -> Effect:
    """An insect that may be in focus, and keeps coming back to loop about."""
    rates, phases, reach = random.uniform(2, 13, 2), random.uniform(0, 7, 2), random.uniform(0.1, 0.5, 2)
    radius, long, bright = between(random, 3, 24), random.uniform(1, 2.2), random.uniform(0.5, 1)
    period, length, sharp = random.uniform(4, 11), random.uniform(0.8, 4), random.choice([1, 1, 3])

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        if not 1 < second % period < 1 + length:
            return picture
        y, x = (0.5 + reach * np.sin(rates * second + phases)) * shape
        away = ((np.arange(shape[0])[:, None] - y) ** 2 + ((np.arange(shape[1]) - x) / long) ** 2) / radius**2
        return _veiled(picture, bright * np.exp(-np.minimum(np.float32(away) ** int(sharp), 20)))

    return effect


def insects(random: Random, shape: Shape) -> Effect:
    """Moths that dart about in the infrared lamp's light, too near to be in focus."""
    flights = [
        (random.uniform(0, 12), between(random, 0.4, 5), between(random, 4, 24), random.uniform(0.4, 1))
        for _ in range(random.integers(2, 6))
    ]
    paths = [[wave(random, 2, 12) for _ in range(2)] for _ in flights]
    shutter, blur = between(random, 0.005, 0.05), random.uniform(0.2, 0.45)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        for (start, length, size, bright), path in zip(flights, paths, strict=True):
            if 0 < (second - start) % 12 < length:
                streak = np.zeros(shape, np.float32)
                ends = (
                    np.array([0.5 + 0.6 * along(at) for along in path]) for at in (second, second + shutter)
                )
                _stroke(streak, *(end * shape[::-1] for end in ends), bright, round(size))
                picture = _veiled(picture, cv2.GaussianBlur(streak, (0, 0), blur * size))
        return picture

    return effect


def web(random: Random, shape: Shape) -> Effect:
    """Blurred threads in front of the lens, which swing in gusts."""
    rows, columns = np.mgrid[: shape[0], : shape[1]] - np.reshape(shape, (2, 1, 1)) / 2
    angles = random.normal(0, 0.7, random.choice([1, 1, 2, 3]))
    threads = [
        (columns * np.cos(angle) + rows * np.sin(angle) + random.normal(0, shape[0] / 5)).astype(np.float32)
        for angle in angles
    ]
    thick, bright, depth = between(random, 1.5, 8), random.uniform(0.2, 0.8), between(random, 3, 22)
    swing, gust, power = wave(random, 2, 7), wave(random, 0.2, 0.8), random.choice([1, 1, 2])

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        shift = depth * swing(second) * (0.15 + np.clip(3 * gust(second), 0, 1))
        away = np.min([np.square((across - shift) / thick) for across in threads], axis=0)
        return _veiled(picture, bright * np.exp(-(np.minimum(away, 9) ** power)))

    return effect
