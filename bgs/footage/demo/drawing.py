"""The demo's scenery and figures. Coordinates are picture pixels; colours are RGB."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

HEIGHT, WIDTH = 270, 480

Colour = tuple[int, int, int]
Point = tuple[float, float]

_FINE = 3  # drawn this many times larger, then reduced, for smooth edges
_GLASS, _TYRE, _STEEL, _PAINT = (52, 72, 92), (26, 26, 30), (176, 180, 186), (226, 224, 214)


class Canvas:
    """Premultiplied RGBA, transparent until drawn on."""

    def __init__(self, width: int, height: int) -> None:
        self._pixels = np.zeros((height * _FINE, width * _FINE, 4), np.uint8)

    def polygon(self, points: Sequence[Point], colour: Colour) -> None:
        """Draw a filled polygon."""
        cv2.fillPoly(self._pixels, [np.array([_fine(point) for point in points])], (*colour, 255))

    def box(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        """Draw a filled rectangle."""
        cv2.rectangle(self._pixels, _fine((x, y)), _fine((x + width, y + height)), (*colour, 255), -1)

    def line(self, start: Point, end: Point, width: float, colour: Colour) -> None:
        """Draw a line."""
        cv2.line(self._pixels, _fine(start), _fine(end), (*colour, 255), max(1, round(width * _FINE)))

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        """Draw a filled circle."""
        cv2.circle(self._pixels, _fine(centre), round(radius * _FINE), (*colour, 255), -1)

    def finish(self, scale: float = 1) -> np.ndarray:
        """The drawing, anti-aliased, at `scale` times its size."""
        factor = scale / _FINE
        return cv2.resize(self._pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def paste(picture: np.ndarray, sprite: np.ndarray, x: int, ground: int) -> None:
    """Stand `sprite` on the row `ground` of an RGB picture, over a faint shadow."""
    height, width = sprite.shape[:2]
    shadow = np.zeros((8, width, 4), np.uint8)
    cv2.ellipse(shadow, (width // 2, 3), (width * 9 // 20, 2), 0, 0, 360, (0, 0, 0, 40), -1, cv2.LINE_AA)
    for layer, top in ((shadow, ground - 5), (sprite, ground - height)):
        below, above = overlap(picture, layer, x, top)
        below[:] = above[..., :3] + below.astype(np.uint16) * (255 - above[..., 3:]) // 255


def overlap(picture: np.ndarray, sprite: np.ndarray, x: int, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of the picture and the sprite where they meet."""
    left = min(max(x, 0), WIDTH)
    right = max(min(x + sprite.shape[1], WIDTH), left)
    return picture[top : top + len(sprite), left:right], sprite[:, max(left - x, 0) :][:, : right - left]


def vehicle(colour: Colour, *, van: bool = False, scale: float = 1) -> np.ndarray:
    """Facing right."""
    canvas = Canvas(100, 46)
    if van:
        canvas.polygon([(2, 4), (5, 1), (70, 1), (86, 18), (97, 23), (98, 38), (2, 38)], colour)
        canvas.polygon([(60, 5), (69, 5), (81, 18), (60, 18)], _GLASS)
        canvas.box(8, 10, 44, 4, (40, 110, 176))
        canvas.box(8, 16, 30, 2, (40, 110, 176))
    else:
        outline = [(2, 25), (5, 22), (17, 21), (28, 10), (34, 8), (56, 8), (62, 10), (74, 21), (93, 24)]
        canvas.polygon([*outline, (98, 28), (98, 38), (2, 38)], colour)
        canvas.polygon([(23, 21), (32, 11), (44, 11), (44, 21)], _GLASS)
        canvas.polygon([(47, 11), (58, 11), (69, 21), (47, 21)], _GLASS)
    canvas.line((5, 25), (88, 25), 1, _shade(colour, 1.18))
    canvas.box(2, 33, 96, 5, _shade(colour, 0.7))
    for x in (57,) if van else (45.5, 70):
        canvas.line((x, 22), (x, 36), 0.5, _shade(colour, 0.6))
    canvas.box(93, 26, 4, 3, (255, 240, 190))
    canvas.box(2, 25, 3, 4, (190, 30, 30))
    for x in (21, 79):
        for radius, part in ((9, _shade(colour, 0.35)), (8, _TYRE), (4.5, _STEEL), (1.5, _TYRE)):
            canvas.disc((x, 37), radius, part)
    return canvas.finish(scale)


def person(coat: Colour, stride: float, scale: float = 1) -> np.ndarray:
    """Facing right, `stride` of the way through two steps."""
    canvas, skin, trousers = Canvas(30, 56), (214, 160, 126), (38, 46, 72)
    swing = math.sin(2 * math.pi * stride)
    canvas.line((15, 15), (15 + 7 * swing, 29), 3.5, _shade(coat, 0.65))
    for side, shade in ((-swing, 0.7), (swing, 1.0)):
        knee, foot = (16.5 + 5 * side, 42), (14.5 + 9 * side, 52)
        canvas.line((15, 31), knee, 5, _shade(trousers, shade))
        canvas.line(knee, foot, 4, _shade(trousers, shade))
        canvas.line((foot[0] - 1, 54), (foot[0] + 3, 54), 2.5, _TYRE)
    canvas.line((15, 16), (15, 28), 10, coat)
    canvas.line((15, 15), (15 - 7 * swing, 28), 3.5, _shade(coat, 0.82))
    canvas.disc((15 - 7.5 * swing, 30), 1.8, skin)
    canvas.disc((15, 5.5), 4.8, (58, 40, 30))
    canvas.disc((16.6, 7), 3.6, skin)
    return canvas.finish(scale)


def street(random: np.random.Generator) -> np.ndarray:
    """The empty scene of a street."""
    canvas = _sky()
    walls = [(176, 112, 90), (214, 198, 168), (132, 150, 162), (196, 150, 108), (160, 104, 92)]
    for x, wall in zip(range(0, WIDTH, 96), walls, strict=True):
        top = int(random.integers(4, 30))
        canvas.box(x, top, 96, 140, wall)
        canvas.box(x, top, 96, 4, _shade(wall, 0.72))
        for column in range(3):
            for y in (38, 68):
                _window(canvas, x + 12 + 28 * column, y, 16, 21)
        _window(canvas, x + 10, 104, 48, 28)
        canvas.box(x + 68, 102, 18, 38, _shade(wall, 0.45))
        canvas.box(x + 7, 97, 54, 7, _shade(wall[::-1], 0.7))
    _paving(canvas, 140, 166, (178, 174, 166))
    _asphalt(canvas, 166, 252)
    for x in range(8, WIDTH, 56):
        canvas.box(x, 207, 28, 2, _PAINT)
    _paving(canvas, 252, HEIGHT, (170, 166, 158))
    for x in (96, 384):
        _tree(canvas, random, x, 146, 26)
    _lamp(canvas, 240, 146)
    return _weathered(canvas, random)


def car_park(random: np.random.Generator) -> np.ndarray:
    """The empty scene of a car park."""
    canvas = _sky()
    canvas.box(0, 74, WIDTH, 50, (104, 138, 78))
    for x in range(10, WIDTH, 52):
        _tree(canvas, random, x + random.uniform(-10, 10), random.uniform(84, 98), random.uniform(22, 30))
    for x in range(0, WIDTH, 6):
        canvas.line((x, 94), (x, 116), 0.7, (70, 78, 78))
    canvas.line((0, 97), (WIDTH, 97), 1, (70, 78, 78))
    _asphalt(canvas, 118, 240)
    for x in range(0, WIDTH + 1, 96):
        canvas.line((x, 124), (x + (x - 240) * 0.06, 154), 1.2, _PAINT)
    for x in (120, 340):
        arrow = [(0, -1.5), (24, -1.5), (24, -5), (38, 0), (24, 5), (24, 1.5), (0, 1.5)]
        canvas.polygon([(x + across, 196 + down) for across, down in arrow], _PAINT)
    _paving(canvas, 240, HEIGHT, (176, 170, 160))
    for x in (96, 384):
        _lamp(canvas, x, 120)
    picture = _weathered(canvas, random)
    for x, colour in ((6, (60, 110, 96)), (198, (200, 202, 206)), (296, (54, 70, 120))):
        paste(picture, vehicle(colour, scale=0.82), x, 148)
    return picture


def entrance(random: np.random.Generator) -> np.ndarray:
    """The empty scene of a building's entrance."""
    canvas = Canvas(WIDTH, HEIGHT)
    canvas.box(0, 0, WIDTH, 150, (188, 172, 156))
    for row, y in enumerate(range(0, 150, 7)):
        for x in range(-9 * (row % 2), WIDTH, 18):
            canvas.box(x, y, 16.6, 5.6, _shade((168, 98, 76), random.uniform(0.86, 1.12)))
    for x in (30, 92, 342, 404):
        _window(canvas, x, 40, 46, 58)
    canvas.box(186, 38, 108, 112, (58, 62, 68))
    for x in (194, 242):
        _window(canvas, x, 50, 44, 96)
    canvas.polygon([(180, 22), (300, 22), (310, 40), (170, 40)], (44, 84, 110))
    _paving(canvas, 150, HEIGHT, (184, 178, 166))
    canvas.polygon([(204, 153), (276, 153), (280, 166), (200, 166)], (84, 78, 74))
    for x in (156, 324):
        _tree(canvas, random, x, 146, 17)
        canvas.polygon([(x - 14, 140), (x + 14, 140), (x + 10, 162), (x - 10, 162)], (92, 96, 102))
    return _weathered(canvas, random)


def _fine(point: Point) -> tuple[int, int]:
    return round(point[0] * _FINE), round(point[1] * _FINE)


def _shade(colour: Sequence[int], gain: float) -> Colour:
    red, green, blue = (min(255, round(value * gain)) for value in colour)
    return red, green, blue


def _sky() -> Canvas:
    canvas = Canvas(WIDTH, HEIGHT)
    for y in range(0, 90, 2):
        canvas.box(0, y, WIDTH, 2, (156 + y * 2 // 3, 190 + y // 3, 226))
    return canvas


def _window(canvas: Canvas, x: float, y: float, width: float, height: float) -> None:
    canvas.box(x - 1.5, y - 1.5, width + 3, height + 4, _PAINT)
    canvas.box(x, y, width, height, _shade(_GLASS, 1.3))
    canvas.polygon([(x, y), (x + width * 0.8, y), (x, y + height * 0.7)], _shade(_GLASS, 1.75))
    canvas.line((x, y + height * 0.35), (x + width, y + height * 0.35), 0.8, _PAINT)


def _paving(canvas: Canvas, top: int, bottom: int, colour: Colour) -> None:
    """Slabs that grow towards the camera."""
    canvas.box(0, top, WIDTH, bottom - top, colour)
    joint, spread, y = _shade(colour, 0.84), 1 + (bottom - top) / 170, float(top)
    for x in range(0, WIDTH + 1, 24):
        canvas.line((x, top), (240 + (x - 240) * spread, bottom), 0.6, joint)
    while y < bottom:
        canvas.line((0, y), (WIDTH, y), 0.6, joint)
        y += 8 + (y - top) / 7


def _asphalt(canvas: Canvas, top: int, bottom: int) -> None:
    canvas.box(0, top, WIDTH, bottom - top, (104, 106, 112))
    canvas.box(0, top, WIDTH, 2.5, (140, 138, 134))


def _lamp(canvas: Canvas, x: float, ground: float) -> None:
    canvas.line((x, ground), (x, ground - 84), 2, (54, 58, 62))
    canvas.line((x, ground - 84), (x + 14, ground - 87), 1.5, (54, 58, 62))
    canvas.line((x + 10, ground - 85), (x + 18, ground - 86), 3, _PAINT)


def _tree(canvas: Canvas, random: np.random.Generator, x: float, ground: float, radius: float) -> None:
    canvas.line((x, ground), (x, ground - radius * 1.6), radius / 7, (84, 64, 48))
    for distance, angle, gain in random.random((110, 3)).tolist():
        across, down = (math.sqrt(distance) * turn(2 * math.pi * angle) for turn in (math.cos, math.sin))
        leaves = _shade((72, 116, 58), 0.8 + 0.35 * gain - 0.25 * down - 0.1 * across)
        canvas.disc((x + across * radius * 0.9, ground + (down * 0.85 - 2) * radius), radius / 5, leaves)


def _weathered(canvas: Canvas, random: np.random.Generator) -> np.ndarray:
    """With grain, stains and a lens's darker corners."""
    rows, columns = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    gain = 1.04 - 0.09 * (rows**2 + columns**2)
    for size, strength in ((2, 0.018), (9, 0.012), (45, 0.022)):
        blotches = random.normal(0, strength, (HEIGHT // size, WIDTH // size))
        gain += cv2.resize(blotches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return np.clip(canvas.finish()[..., :3] * gain[..., None], 0, 255).astype(np.uint8)
