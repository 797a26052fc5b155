"""Videos that are blind for a spell, others that only look it, and the verdicts on them without a job."""

from itertools import groupby

import cv2
import numpy as np

from bgs.engine.clip import clip_of
from bgs.footage.placement import place
from bgs.footage.recording import Recording
from bgs.footage.timeline import Timeline
from bgs.location import Location
from bgs.time import FOREVER
from tests.clips import write_video
from tests.footage.videos import indexed


def clip_for(path, judged=True):
    """All of a video as a task would see it."""
    recording = Recording(path.name, path.stat().st_size, "1", False, None, None).with_index(indexed(path))
    timeline = Timeline(Location.parse(path.parent), place([recording]))
    frames = timeline.frames(0, FOREVER)
    form = timeline.formats[0]
    return clip_of(timeline, frames, form, form[:2], None, 0 if judged else None)


def blind_spells(path):
    """Each run of blind frames, as its first second, the second at which it ends, and its cause."""
    clip = clip_for(path)
    causes = {frame: why.cause for frame, why in clip.faults(range(len(clip))).items() if why.blind}
    edges = np.append(clip.seconds, 2 * clip.seconds[-1] - clip.seconds[-2]).round(3).tolist()
    runs = ((cause, list(run)) for cause, run in groupby(range(len(clip)), causes.get))
    return [(edges[run[0]], edges[run[-1] + 1], cause) for cause, run in runs if cause]


def paint(size, random):
    """A still scene of shaded, textured blocks, as RGB."""
    scene = _shading(size, random, 60, 190)
    for _ in range(90):
        x, y = random.integers(0, size[::-1])
        width, height = random.integers(6, size[1] // 6, 2)
        scene[y : y + height, x : x + width] = random.uniform(30, 220) + random.uniform(-25, 25, 3)
    return scene + cv2.GaussianBlur(random.normal(0, 10, size).astype(np.float32), (0, 0), 1)[..., None]


def _shading(size, random, low, high):
    coarse = random.uniform(low, high, (3, 4, 1)) + random.uniform(-0.1, 0.1, 3) * (high - low)
    return cv2.resize(coarse.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)


def _blur(frame, share):
    small = cv2.resize(frame, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), share * small.shape[1])
    return cv2.resize(small, frame.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _lettered(frame, text, place, height):
    rows, columns = frame.shape[:2]
    ink = np.zeros((rows, columns), np.uint8)
    corner = round(place[0] * columns), round(place[1] * rows)
    cv2.putText(
        ink, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height * rows / 22, 255, 1 + rows // 300, cv2.LINE_AA
    )
    return frame + (240 - frame) * (ink[..., None] / np.float32(255))


def _clocked(frame, second):
    return _lettered(frame, f"2026-06-01 22:14:{int(second) % 60:02}", (0.03, 0.08), 0.04)


def _crossed(frame, progress, side, colour):
    """With an upright block that crosses as `progress` goes from 0 to 1."""
    if 0 <= progress < 1:
        frame, x, y = frame.copy(), round(progress * (frame.shape[1] - side)), len(frame) // 2
        frame[y - side : y + side, x : x + side] = colour
    return frame


# Each of these takes a scene's frames, the seconds at which a spell starts and ends, and a generator.
# It gives a function from a frame and its second to the frame as recorded.


def card(scene, start, stop, random):
    colour = [(0, 0, 255), (0, 0, 160), (128, 128, 128), (0, 0, 0), (0, 135, 0), (40, 40, 40)][
        random.integers(6)
    ]
    plain = np.full_like(scene[0], colour)
    text = ["", "NO SIGNAL", "VIDEO LOSS", "No video"][random.integers(4)]
    plain, ticking = _lettered(plain, text, (0.3, 0.5), random.uniform(0.04, 0.1)), random.random() < 0.5

    def recorded(frame, second):
        frame = plain if start <= second < stop else frame
        return _clocked(frame, second) if ticking else frame

    return recorded


def dead(scene, start, stop, random):
    black, ticking = np.full_like(scene[0], random.uniform(0, 10)), random.random() < 0.5
    return lambda frame, second: _clocked(black, second) if ticking else black


def bag(scene, start, stop, random):
    low = random.uniform(5, 150)
    cover, ticking = (
        _shading(scene[0].shape[:2], random, low, low + random.uniform(20, 70)),
        random.random() < 0.3,
    )

    def recorded(frame, second):
        frame = cover if start <= second < stop else frame
        return _clocked(frame, second) if ticking else frame

    return recorded


def spray(scene, start, stop, random):
    cover, clear = _shading(scene[0].shape[:2], random, 20, 90), random.uniform(0.03, 0.15)
    return lambda frame, second: cover + clear * _blur(frame, 0.05) if start <= second < stop else frame


def defocus(scene, start, stop, random):
    share = random.uniform(0.015, 0.04)
    return lambda frame, second: _blur(frame, share) if start <= second < stop else frame


def freeze(scene, start, stop, random):
    return lambda frame, second: None if start <= second < stop else frame


def plain_wall(scene, start, stop, random):
    wall = _shading(scene[0].shape[:2], random, 120, 120 + random.uniform(0, 40))
    side, colour = random.integers(4, len(wall) // 3), random.uniform(30, 100)
    return lambda frame, second: _crossed(wall, (second - start) / (stop - start), side, colour)


def night_sky(scene, start, stop, random):
    sky = np.full_like(scene[0], random.uniform(2, 14))
    for y, x in random.integers(0, sky.shape[:2], (random.integers(3, 30), 2)):
        sky[y : y + 2, x : x + 2] = random.uniform(90, 220)
    return lambda frame, second: _crossed(sky, (second - start) / 5, 2, 200)


def dark_night(scene, start, stop, random):
    gain = random.uniform(0.08, 0.25)
    return lambda frame, second: frame * gain


def lights_off(scene, start, stop, random):
    gain = random.uniform(0.05, 0.2)
    return lambda frame, second: frame * gain if start <= second < stop else frame


def fog(scene, start, stop, random):
    least = random.uniform(0.05, 0.2)
    return lambda frame, second: 170 + (frame - 170) * float(np.interp(second, [start, stop], [1, least]))


def close_person(scene, start, stop, random):
    rows, columns = scene[0].shape[:2]
    coat, seconds = _shading((rows, 2 * columns), random, 20, 120), random.uniform(2, 8)

    def recorded(frame, second):
        left = round(columns * (3 * (second - start) / seconds - 2))
        first, last = np.clip([left, left + 2 * columns], 0, columns)
        return np.hstack(
            [frame[:, :first], coat[:, max(0, first - left) :][:, : last - first], frame[:, last:]]
        )

    return recorded


def light_in_blackout(scene, start, stop, random):
    black, side, colour = np.zeros_like(scene[0]), random.integers(3, 20), random.uniform(40, 200)
    return lambda frame, second: (
        _crossed(black, (second - start) / (stop - start), side, colour) if start <= second < stop else frame
    )


def quiet(scene, start, stop, random):
    side, seconds = random.integers(8, 30), random.uniform(3, 12)
    return lambda frame, second: _crossed(scene[0], (second - start) / seconds, side, 230)


def drawn(scene, start, stop, random):
    """The same with no noise."""
    return quiet(scene, start, stop, random)


BLIND = {
    card: "no picture",
    dead: "no picture",
    bag: "covered",
    spray: "covered",
    defocus: "out of focus",
    freeze: "frozen",
}
SOUND = (plain_wall, night_sky, dark_night, lights_off, fog, close_person, light_in_blackout, quiet, drawn)


def record(path, kind, scene, seconds, spell, random, fps=10, noise=2.0, **encoder):
    """A video of one of those kinds, from a scene's frames, which are played to and fro."""
    alter = kind(scene, *spell, random)
    grain = random.standard_normal((2 * len(scene[0]), scene[0].size // len(scene[0]) // 3, 1), np.float32)
    grain = np.repeat(grain, 3, axis=2) * np.float32(noise * (kind is not drawn))

    def frames():
        last = None
        for number in range(round(seconds * fps)):
            turn = len(scene) - 1
            frame = alter(scene[abs((number + turn) % (2 * turn or 1) - turn) if turn else 0], number / fps)
            if frame is not None:
                specks = np.roll(
                    grain[random.integers(len(frame)) :][: len(frame)], random.integers(1 << 12), 1
                )
                last = np.clip(frame + specks + 0.5, 0, 255).astype(np.uint8)
            yield last

    return write_video(path, frames(), fps, **encoder)
