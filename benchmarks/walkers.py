"""Generated walkers who cross, keep company, stand and pass behind a post: masks, pixels and true boxes."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

SHAPE = (240, 400)
FPS = 10
POST = slice(196, 202)


def true_boxes(seed: int, seconds: int = 60, walkers: int = 14) -> np.ndarray:
    """Rows of frame, walker, x, y, width and height. Lower in the picture is nearer, and so larger."""
    random, rows = np.random.default_rng(seed), []
    x = y = np.zeros(0)
    for walker in range(walkers):
        if walker % 5 == 4:  # keeps the last one company
            x, y = x + 20 + 10 * np.sin(x / 30), y + random.uniform(-15, 15)
        else:
            start, speed = random.integers(0, FPS * (seconds - 10)), random.uniform(18, 40)
            pace = np.full(FPS * seconds, speed / FPS)
            pace[random.integers(20, 100) :][: random.choice([0, 0, 30, 80])] = 0
            x = np.cumsum(pace) - 15
            y = np.interp(x, [0, 130, 270, 400], random.uniform(120, 215, 4))
            x = x if random.random() < 0.5 else SHAPE[1] - x
        height = random.uniform(0.27, 0.33) * y
        frames = start + np.arange(len(x))
        boxes = np.column_stack(
            [frames, 0 * x + walker, x - 0.18 * height, y - height, 0.36 * height, height]
        )
        rows.append(boxes[(x > 0) & (x < SHAPE[1]) & (frames >= 0) & (frames < FPS * seconds)])
    return np.vstack(rows)


def pictures(boxes: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame's mask and its Y, Cb and Cr planes. Now and then a mask misses a walker's waist."""
    random = np.random.default_rng(seed)
    clothes = random.normal([90, 128, 128], [35, 7, 7], (int(boxes[:, 1].max()) + 1, 2, 3)).clip(16, 235)
    for frame in range(int(boxes[:, 0].max()) + 1):
        picture = np.zeros((*SHAPE, 3), np.uint8)
        for _, walker, x, y, width, height in sorted(boxes[boxes[:, 0] == frame], key=lambda b: b[3] + b[5]):
            top, legs = (clothes[int(walker)] * [0.8 + x / 1000, 1, 1] + random.normal(0, 2, (2, 3))).tolist()
            stride, waist = 0.15 * np.sin(x / 5), 0.5 - 0.07 * (random.random() < 0.05)
            for colour, (left, up, right, down) in (
                (top, (0.3, 0, 0.7, 0.15)),
                (top, (0, 0.15, 1, waist)),
                (legs, (0.15 - stride, 0.5, 0.85 + stride, 1)),
            ):
                corners = np.rint([x, y] + np.array([[left, up], [right, down]]) * [width, height]).astype(
                    int
                )
                cv2.rectangle(picture, corners[0].tolist(), (corners[1] - [1, 0]).tolist(), colour, -1)
        picture[:, POST] = 0
        yield (picture[..., 1] > 0).view(np.uint8), np.ascontiguousarray(picture.transpose(2, 0, 1))
