"""Every method's mask for the same few frames, beside the frame and its truth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import cv2
import numpy as np

from bgs.footage.truth import Truth
from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED, SHADOW
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.drawing import card, grid, paper, put_text
from bgs.results.numbering import runs
from bgs.results.results import Results
from bgs.time import SECOND, iso

CELL, MARGIN, CAPTION = 280, 4, 22
LEAST_ROWS, MOST_CAMERAS = 4, 60
CANDIDATES = 12  # for each row
FALSE, MISSED = (235, 70, 40), (40, 140, 255)
SHADES = {FOREGROUND: 255, SHADOW: 60, NOT_ANALYSED: 120}


def sheet(
    methods: Mapping[str, Results], cameras: list[str], truths: Mapping[str, Truth]
) -> np.ndarray | None:
    """None if no frame was analysed."""
    first = next(iter(methods.values()))
    rows = [
        _row({label: results.camera(name) for label, results in methods.items()}, *frame, truths.get(name))
        for name in cameras[:MOST_CAMERAS]
        for frame in _chosen(first.camera(name), truths.get(name), max(1, LEAST_ROWS // len(cameras)))
    ]
    return grid([*rows, [_key()]] if truths else rows) if rows else None


def _chosen(camera: CameraResults, truth: Truth | None, count: int) -> Iterator[tuple[int, int]]:
    """The time and number of a frame from each part of the footage: one with a middling foreground."""
    frames = [
        frame
        for run in runs(camera)
        for frame in zip(run.times, run.numbers, strict=True)
        if truth is None or frame[1] in truth.files
    ]

    def amount(time: int, number: int) -> int:
        labels = truth.read(number) if truth else _mask(camera, time)
        return 0 if labels is None else int(np.count_nonzero(labels == FOREGROUND))

    for part in np.array_split(np.array(frames), count):
        if len(part):
            candidates = part[:: -(-len(part) // CANDIDATES)].tolist()
            ranked = sorted((amount(*frame), *frame) for frame in candidates)
            busy = [frame for frame in ranked if frame[0]] or ranked
            _, time, number = busy[len(busy) // 2]
            yield time, number


def _mask(camera: CameraResults, time: int) -> np.ndarray | None:
    if not (found := camera.frame_at(time)):
        return None
    segment, position = found
    return next(segment.masks(range(position, position + 1)))


def _row(
    methods: Mapping[str, CameraResults], time: int, number: int, truth: Truth | None
) -> list[np.ndarray]:
    camera = next(iter(methods.values()))
    found = camera.frame_at(time)
    assert found  # the time is one of this camera's
    frame, (height, width) = pictures.frame_of(camera, *found), found[0].source_shape
    shape = max(1, min(2 * CELL, round(CELL * height / width))), CELL
    labels = truth.read(number, (height, width)) if truth else None
    when = f"frame {number}" if truth else iso(time)[:19] if camera.dated else f"{time / SECOND:.1f} s"
    cells = [(f"{camera.name}, {when}", card(shape, "no footage") if frame.lost else frame.picture)]
    if labels is not None:
        cells.append(("truth", _painted(labels, None)))
    for label, results in methods.items():
        mask = _mask(results, time)
        cells.append((label, card(shape, "not analysed") if mask is None else _painted(mask, labels)))
    return [_captioned(caption, picture, shape) for caption, picture in cells]


def _painted(mask: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    if labels is not None:
        mask = pictures.mask_at(mask, labels.shape)
    picture = np.zeros((*mask.shape, 3), np.uint8)
    for label, shade in SHADES.items():
        picture[mask == label] = shade
    if labels is not None:
        picture[(mask == FOREGROUND) & (labels == BACKGROUND)] = FALSE
        picture[np.isin(mask, [BACKGROUND, SHADOW]) & (labels == FOREGROUND)] = MISSED
        picture[labels == NOT_ANALYSED] = SHADES[NOT_ANALYSED]
    return picture


def _captioned(caption: str, picture: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cell = paper(CAPTION + shape[0] + MARGIN, CELL + 2 * MARGIN)
    put_text(cell, caption, MARGIN, CAPTION - 6)
    cell[CAPTION:-MARGIN, MARGIN:-MARGIN] = cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)
    return cell


def _key() -> np.ndarray:
    entries = {
        "false alarm": FALSE,
        "missed": MISSED,
        "shadow": SHADES[SHADOW],
        "not scored": SHADES[NOT_ANALYSED],
    }
    key = paper(30, 2 * CELL)
    for left, (meaning, colour) in zip(range(MARGIN, 2 * CELL, CELL // 2), entries.items(), strict=True):
        key[8:22, left : left + 14] = colour
        put_text(key, meaning, left + 20, 20)
    return key
