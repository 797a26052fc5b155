"""Changes that are not objects. Each function draws one at random, as a function of a picture and a time."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from benchmarks.accuracy.actors import Random, between

Effect = Callable[[np.ndarray, float], np.ndarray]  # of float32 RGB, which it may change in place
Shape = tuple[int, int]


def field(random: Random, shape: Shape, size: float, wide: float = 1) -> np.ndarray:
    """Smooth noise of unit deviation, with features of about this size."""
    coarse = random.standard_normal((int(shape[0] / size) + 3, int(shape[1] / size / wide) + 3), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _area(random: Random, shape: Shape, edge: float) -> np.ndarray:
    """1 over a random part of the picture. Its edge is harder with a larger `edge`."""
    values = field(random, shape, between(random, 30, 150))
    return np.clip((values - np.quantile(values, random.uniform(0.3, 0.85))) * edge, 0, 1).astype(np.float32)


def wave(random: Random, slowest: float, fastest: float) -> Callable[[float], float]:
    """A smooth function of time, from about -1 to 1, with rates in radians a second."""
    rates, phases = [between(random, slowest, fastest) for _ in range(3)], random.uniform(0, 7, 3)
    return lambda second: float(np.sin(np.multiply(rates, second) + phases).sum() / 2)


def _lit(picture: np.ndarray, gain: np.ndarray, tint: np.ndarray) -> np.ndarray:
    return cv2.multiply(picture, cv2.merge([1 + gain * each for each in tint.tolist()]))


def _tint(random: Random) -> np.ndarray:
    return 1 + random.uniform(-0.1, 0.3) * np.array([1, 0.2, -1])


def sway(random: Random, shape: Shape) -> Effect:
    """Leaves, a flag or a curtain in gusts."""
    area, size = _area(random, shape, 3) * between(random, 0.7, 5), between(random, 6, 40)
    fields = [cv2.merge([field(random, shape, size) * area for _ in range(2)]) for _ in range(3)]
    waves, gust = [wave(random, 1, 8) for _ in fields], wave(random, 0.2, 1)
    places = np.dstack(np.mgrid[: shape[0], : shape[1]][::-1]).astype(np.float32)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        strength = 0.15 + gust(second) ** 2
        moved = places + sum(
            each * (strength * phase(second)) for each, phase in zip(fields, waves, strict=True)
        )
        return cv2.remap(picture, moved, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    return effect


def water(random: Random, shape: Shape) -> Effect:
    """Ripples and glints, or a fountain."""
    area, size = _area(random, shape, 6) * between(random, 5, 30), between(random, 1.5, 8)
    wide, power = between(random, 0.4, 5), random.choice([1, 1, 3])
    layers, speed = [field(random, shape, size, wide) for _ in range(2)], between(random, 2, 30)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        step = round(speed * second)
        ripples = (np.roll(layers[0], step, 0) + np.roll(layers[1], (-step // 2, step), (0, 1))) * 0.6
        return picture + cv2.merge([(ripples if power == 1 else ripples * ripples * ripples / 2) * area] * 3)

    return effect


def escalator(random: Random, shape: Shape) -> Effect:
    """Stripes that run through a fixed band."""
    left, top = (random.integers(side // 2) for side in shape[::-1])
    band = np.s_[top : top + random.integers(40, 160), left : left + random.integers(20, 100)]
    rows, columns = np.mgrid[: shape[0], : shape[1]][:, *band]
    phase = ((rows + random.normal(0, 0.3) * columns) / between(random, 0.8, 4)).astype(np.float32)
    speed, depth = random.uniform(-12, 12), random.uniform(0.15, 0.6)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        picture[band] *= (1 + depth * np.tanh(2 * np.sin(phase + speed * second)))[..., None]
        return picture

    return effect


def sky(random: Random, shape: Shape) -> Effect:
    """Clouds that drift above a skyline."""
    rows = random.integers(shape[0] // 6, shape[0] * 3 // 4)
    size, speed = between(random, 15, 90), between(random, 0.3, 12)
    octaves = random.integers(1, 4)
    clouds = sum(field(random, (rows, 9 * shape[1]), size / 2**n, 2) / 2**n for n in range(octaves))
    clouds = np.clip(clouds * between(random, 0.4, 2), 0, 1)[..., None].astype(np.float32)
    blue, white = (
        np.float32([random.uniform(90, 170), 175, 235]) * random.uniform(0.7, 1.1),
        random.uniform(170, 270),
    )
    layer = (blue + clouds * (white - blue)).astype(np.float32)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        picture[:rows] = cv2.getRectSubPix(
            layer, (shape[1], rows), (shape[1] / 2 + speed * second, (rows - 1) / 2)
        )
        return picture

    return effect


def blinking(random: Random, shape: Shape) -> Effect:
    """A small lamp."""
    top, left, side = *(random.integers(side - 10) for side in shape), round(between(random, 2.5, 8))
    colour, period, duty = random.uniform(100, 280, 3), random.uniform(0.7, 5), random.uniform(0.2, 0.6)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        if second / period % 1 < duty:
            picture[top : top + side, left : left + side] = colour
        return picture

    return effect


def beacon(random: Random, shape: Shape) -> Effect:
    """A lamp of any size, which may have a glow, and may pulse rather than switch."""
    rows, columns = (np.arange(side) - random.uniform(0.05, 0.95) * side for side in shape)
    radius, period, duty = between(random, 2, 20), between(random, 0.4, 6), random.uniform(0.15, 0.6)
    glow = np.exp(-np.minimum((rows[:, None] ** 2 + columns**2) / radius**2, 20))
    glow = np.float32(glow if random.random() < 0.5 else np.outer(abs(rows) < radius, abs(columns) < radius))
    colour, pulses = np.float32(random.uniform(120, 280, 3)), random.random() < 0.3

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        lit = max(0, float(np.sin(2 * np.pi * second / period))) if pulses else second / period % 1 < duty
        return picture + (colour - picture) * cv2.merge([glow * lit] * 3) if lit else picture

    return effect


def beam(random: Random, shape: Shape) -> Effect:
    """Headlights that sweep across, and light the ground or the haze before it."""
    tall, wide = random.uniform(0.08, 0.3, 2) * shape
    down = np.exp(-(((np.arange(shape[0]) - random.uniform(0.3, 0.9) * shape[0]) / tall) ** 2))
    speed, middle = random.uniform(0.12, 0.6) * shape[1] * random.choice([-1, 1]), random.uniform(3, 12)
    gain, haze = [(random.uniform(1, 4), 0), (random.uniform(0, 1), random.uniform(20, 110))][
        random.integers(2)
    ]

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        away = (np.arange(shape[1]) - shape[1] / 2 - speed * (second - middle)) / wide
        pool = np.float32(np.outer(down, np.exp(-np.minimum(away**2, 20))))
        return picture + (picture * gain + haze) * cv2.merge([pool] * 3)

    return effect


def sun(random: Random, shape: Shape) -> Effect:
    """Sunlight that comes and goes, with the hard shadows of buildings."""
    gain = _area(random, shape, between(random, 4, 60))
    gain = (gain if random.random() < 0.4 else 1 - gain) * (
        1 + 0.25 * field(random, shape, between(random, 4, 40))
    )
    sunshine, strength, tint, dim = (
        wave(random, 0.1, 0.6),
        random.uniform(0.3, 1.1),
        _tint(random),
        random.uniform(0, 0.6),
    )

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        out = strength * float(np.clip(0.5 + 1.5 * sunshine(second), 0, 1))
        return _lit(picture, gain * out, tint) * (0.8 / (1 + dim * out))

    return effect


def clouds(random: Random, shape: Shape) -> Effect:
    """The shadows of clouds."""
    dark = np.clip(
        field(random, (shape[0], 4 * shape[1]), between(random, 40, 150), 2) * between(random, 0.5, 3), 0, 1
    )
    dark, speed, tint = dark * -random.uniform(0.2, 0.55), between(random, 5, 40), _tint(random)
    return lambda picture, second: _lit(picture, np.roll(dark, round(speed * second), 1)[:, : shape[1]], tint)


def lamp(random: Random, shape: Shape) -> Effect:
    """A pool of light that is switched on for a while, and may sweep like a headlight's."""
    rows, columns = np.mgrid[: shape[0], : shape[1]].astype(np.float32)
    y, x, radius = *(random.uniform(0, side) for side in shape), between(random, 0.15, 1.2) * shape[0]
    start, length, speed = (
        random.uniform(-2, 8),
        between(random, 2, 20),
        random.normal(0, 60) * (random.random() < 0.6),
    )
    strength, hard, tint = between(random, 0.3, 3.5), random.random() < 0.2, _tint(random)
    haze, wide = random.uniform(0, 25) * (random.random() < 0.3), random.uniform(1, 2)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        if not start < second < start + length:
            return picture
        away = (
            np.square((columns - x - speed * (second - start - length / 2)) / wide) + np.square(rows - y)
        ) / radius**2
        return (
            _lit(
                picture + haze,
                (np.clip((1 - away) * 20, 0, 1) * 0.4 if hard else np.exp(-2 * away)) * strength,
                tint,
            )
            - haze
        )

    return effect


def exposure(random: Random, shape: Shape) -> Effect:
    """A camera that hunts for its gain and its white balance."""
    hunting, depth, tint = wave(random, 0.2, 2), between(random, 0.05, 0.5), _tint(random)
    return lambda picture, second: cv2.transform(picture, np.diag(np.exp(depth * hunting(second) * tint)))


def flash(random: Random, shape: Shape) -> Effect:
    """The moment of glare as a camera switches between day and night."""
    start, length, gain, lift = (
        random.uniform(1, 6),
        random.uniform(0.5, 2.5),
        between(random, 0.7, 2.5),
        random.uniform(0, 120),
    )
    bright = random.uniform(0, 0.3) * field(random, shape, 150)[..., None] + np.float32(gain)
    kept = random.choice([0, 1])
    colour = kept * np.eye(3) + (1 - kept) / 3
    return lambda picture, second: (
        cv2.transform(picture, colour) * bright + lift if start < second < start + length else picture
    )


def shake(random: Random, shape: Shape) -> Effect:
    """A mast in the wind. It is slight, since the truth stays where it was."""
    waves, depth = [wave(random, 3, 20) for _ in range(3)], between(random, 0.2, 1.2)

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), 0.2 * depth * waves[0](second), 1)
        matrix[:, 2] += [depth * each(second) for each in waves[1:]]
        return cv2.warpAffine(picture, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    return effect


def screen(random: Random, shape: Shape) -> Effect:
    """A television or an advertising display, whose pictures drift and are cut."""
    height, width = (round(between(random, 0.12, 0.4) * side) for side in shape)
    top, left = random.integers(shape[0] - height), random.integers(shape[1] - width)
    shots = [
        random.uniform(30, 220, 3)
        + np.dstack([field(random, (height, 3 * width), between(random, 4, 20)) for _ in range(3)]) * 40
        for _ in range(12)
    ]
    length, speed = between(random, 0.5, 4), random.choice([0, between(random, 2, 20)])

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        shot = np.roll(shots[int(second / length) % len(shots)], round(speed * second), 1)
        picture[top : top + height, left : left + width] = shot[:, :width]
        return picture

    return effect


def display(random: Random, shape: Shape) -> Effect:
    """A `screen`, or one that shows still panels with vivid shapes that move or change."""
    if random.random() < 0.3:
        return screen(random, shape)
    size = np.array([round(between(random, 0.12, 0.35) * side) for side in shape[::-1]])
    left, top = (random.integers(room) for room in shape[::-1] - size)
    panels = random.choice(np.float32([10, 245]), (random.integers(1, 3), random.integers(1, 8), 3))
    panels = cv2.resize(panels, size.tolist(), interpolation=cv2.INTER_NEAREST)
    shapes = [
        (
            wave(random, 0.3, 4),
            wave(random, 0.3, 4),
            size * random.uniform(0.03, 0.2, 2),
            random.random() < 0.3,
        )
        for _ in range(random.integers(2, 8))
    ]
    colours = random.choice([0, 255], (len(shapes), 3)).tolist()

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        shown = panels.copy()
        for (across, down, half, changes), colour in zip(shapes, colours, strict=True):
            middle = size * (0.5 + 0.45 * np.array([each(second * (not changes)) for each in (across, down)]))
            box = (np.int32(middle + side * half).tolist() for side in (-1, 1))
            cv2.rectangle(shown, *box, random.choice([0, 255], 3).tolist() if changes else colour, cv2.FILLED)
        picture[top : top + size[1], left : left + size[0]] = shown
        return picture

    return effect


def fault(random: Random, shape: Shape) -> Effect:
    """Lost packets that a recorder has encoded again: from some row on, the picture is plain or smeared."""
    start, length, row = random.uniform(1, 5), random.uniform(0.2, 1.5), random.integers(8, shape[0] - 16)
    colour = [(128, 128, 128), (0, 135, 0), None][random.integers(3)]

    def effect(picture: np.ndarray, second: float) -> np.ndarray:
        if start < second < start + length:
            picture[row:] = colour or picture[row]
        return picture

    return effect
