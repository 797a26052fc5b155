"""What happens before each of the demo's cameras, and its recording."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from bgs.footage.demo import drawing
from bgs.footage.demo.drawing import HEIGHT, WIDTH, Colour
from bgs.location import Location
from bgs.numerics.labels import FOREGROUND

START = datetime(2024, 6, 1, 8, 0, tzinfo=UTC)
FPS = 10

_FILE_S = 10
_POSES = 10  # frames in two steps
_NOISE = 1.5  # grey levels
# One thread, because the number of threads changes x264's output.
_ENCODER = {"preset": "superfast", "crf": "22", "g": str(2 * FPS), "bf": "0", "threads": "1"}


class TrueEvent(NamedTuple):
    """From the first frame that shows something moving to the end of the last."""

    camera: str
    start: datetime
    end: datetime


class _Passer(NamedTuple):
    """Crosses the picture from one side to the other, between two times in seconds from START."""

    figure: str
    colour: Colour
    enters: float
    leaves: float
    ground: int
    scale: float = 1
    leftwards: bool = False


class _Scene(NamedTuple):
    draw: Callable[[np.random.Generator], np.ndarray]
    files: Sequence[int]  # when each starts, in seconds from START
    passers: Sequence[_Passer]  # the furthest first


_SCENES = {
    "car-park": _Scene(
        drawing.car_park,
        (0, 10, 20),
        (
            _Passer("car", (236, 176, 40), 6, 13, 212, 1.15),
            _Passer("person", (196, 52, 60), 20, 28, 258, 1.2, leftwards=True),
        ),
    ),
    "entrance": _Scene(
        drawing.entrance,
        (0, 10, 30),  # the recorder was off for a while
        (
            _Passer("person", (36, 132, 128), 4, 12, 204, 1.5),
            _Passer("person", (226, 120, 36), 5.5, 13, 246, 1.75, leftwards=True),
            _Passer("person", (58, 88, 180), 32, 38.5, 226, 1.6),
        ),
    ),
    "street": _Scene(
        drawing.street,
        (0, 10, 20),
        (
            _Passer("person", (232, 190, 40), 16, 27, 161, 0.8),
            _Passer("van", (232, 232, 228), 4, 9, 200, 1.05, leftwards=True),
            _Passer("car", (192, 44, 44), 3, 7, 243, 1.15),
            _Passer("car", (44, 108, 196), 19, 23.5, 243, 1.15),
        ),
    ),
}


def write_demo(folder: Path) -> list[TrueEvent]:
    """Write the files that `folder` lacks, the same bytes each time, and say what happens in them."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda camera: _write_camera(folder, camera), _SCENES))
    return true_events()


def true_events() -> list[TrueEvent]:
    """One for each person or vehicle, by camera and then time."""
    events = []
    for camera, scene in _SCENES.items():
        for passer in scene.passers:
            crossing = range(round(passer.enters * FPS), round(passer.leaves * FPS))
            seen = [frame for frame in crossing if _mask([passer], frame).any()]
            events.append(TrueEvent(camera, _time(seen[0]), _time(seen[-1] + 1)))
    return sorted(events)


def true_mask(camera: str, time: datetime) -> np.ndarray:
    """uint8, FOREGROUND on whatever moves in the frame nearest to `time`. Shadows are background."""
    return _mask(_SCENES[camera].passers, round((time - START).total_seconds() * FPS))


def _time(frame: int) -> datetime:
    return START + timedelta(seconds=frame / FPS)


def _mask(passers: Sequence[_Passer], frame: int) -> np.ndarray:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for sprite, x, ground in _figures(passers, frame):
        below, above = drawing.overlap(mask, sprite, x, ground - len(sprite))
        below[above[..., 3] >= 128] = FOREGROUND
    return mask


def _figures(passers: Sequence[_Passer], frame: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """Each one's sprite, left edge and ground row."""
    for passer in passers:
        progress = (frame / FPS - passer.enters) / (passer.leaves - passer.enters)
        if 0 < progress < 1:
            sprite = _sprite(passer, frame % _POSES if passer.figure == "person" else 0)
            across = 1 - progress if passer.leftwards else progress
            yield sprite, round(across * (WIDTH + sprite.shape[1])) - sprite.shape[1], passer.ground


@cache
def _sprite(passer: _Passer, pose: int) -> np.ndarray:
    if passer.figure == "person":
        sprite = drawing.person(passer.colour, pose / _POSES, passer.scale)
    else:
        sprite = drawing.vehicle(passer.colour, van=passer.figure == "van", scale=passer.scale)
    return sprite[:, ::-1].copy() if passer.leftwards else sprite


def _write_camera(folder: Path, camera: str) -> None:
    scene = _SCENES[camera]
    random = np.random.default_rng(list(camera.encode()))
    scenery = scene.draw(random)
    # Each frame's noise is a window on this, which is much quicker than drawing it afresh.
    noise = random.normal(0, _NOISE, 2 * HEIGHT * WIDTH).round().astype(np.int8)
    for second in scene.files:
        frames = range(second * FPS, (second + _FILE_S) * FPS)
        windows = random.integers(HEIGHT * WIDTH, size=len(frames))
        file = Location.parse(folder) / f"{_time(frames[0]):%Y-%m-%d/%H/{camera}/%M.%S}.mp4"
        if not file.exists():
            grains = (noise[at : at + HEIGHT * WIDTH].reshape(HEIGHT, WIDTH) for at in windows)
            file.write(_encode(map(_planes, (_picture(scenery, camera, frame) for frame in frames), grains)))


def _picture(scenery: np.ndarray, camera: str, frame: int) -> np.ndarray:
    picture = scenery.copy()
    for sprite, x, ground in _figures(_SCENES[camera].passers, frame):
        drawing.paste(picture, sprite, x, ground)
    return picture


def _planes(picture: np.ndarray, grain: np.ndarray) -> np.ndarray:
    planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
    planes[:HEIGHT] += grain.view(np.uint8)  # limited range leaves room, so it cannot wrap
    return planes


def _encode(pictures: Iterator[np.ndarray]) -> bytes:
    data = io.BytesIO()
    with av.open(data, "w", format="mp4", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libx264", rate=FPS, options=_ENCODER)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for planes in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    return data.getvalue()
