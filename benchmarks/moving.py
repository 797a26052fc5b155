"""How well the default method follows a camera that moves, and how fast.

    python -m benchmarks.moving             all tables
    python -m benchmarks.moving real        a real camera that never stops panning
    python -m benchmarks.moving sequences   labelled sequences under generated pans and zooms, and unmoved
    python -m benchmarks.moving patrols     the same on a patrol and on a mast
    python -m benchmarks.moving scenes      generated scenes under all four, with false events
    python -m benchmarks.moving speed       a whole job on moving 720p, by the clock; it needs two idle cores

Footage is kept in bgs-accuracy in the temporary folder.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benchmarks import commands
from benchmarks.accuracy import real, scenes
from benchmarks.accuracy.clips import CACHE, decode, encode
from benchmarks.accuracy.scoring import OBJECT, Labelled, Score, score
from benchmarks.common import MOTORWAY
from benchmarks.hindsight import FIGURES, Table, figures, print_chosen
from bgs.methods.hindsight import Hindsight
from bgs.numerics.homography import Shape, translation, warp

TIMED_FRAMES = 1500
# Scenes with nothing to follow, or with something at the lens or on the screen, which would turn with them.
UNFIT = {"plain", "rain", "snow", "insects", "web", "fault"}
Random = np.random.Generator
# For each frame: where the camera points, from -1 to 1 across and down; its zoom; and its roll in degrees.
Course = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _wave(random: Random, seconds: np.ndarray, shortest: float, longest: float) -> np.ndarray:
    return np.sin(2 * np.pi * (seconds / random.uniform(shortest, longest) + random.random()))


def pan(random: Random, seconds: np.ndarray, _: np.ndarray) -> Course:
    """To and fro at a steady speed, with some tilt."""
    across = np.arcsin(_wave(random, seconds, 8, 20)) * 2 / np.pi
    return across, _wave(random, seconds, 15, 40), np.full(len(seconds), 1.5), 0 * seconds


def zoom(random: Random, seconds: np.ndarray, subject: np.ndarray) -> Course:
    """In to three times and out again, towards the subject."""
    across, down = subject[:, None] + 0 * seconds
    return across, down, 3 ** (0.5 + _wave(random, seconds, 8, 20) / 2), 0 * seconds


def patrol(random: Random, seconds: np.ndarray, _: np.ndarray) -> Course:
    """Between three positions, each with its own zoom, taking a second for each turn."""
    places = np.c_[random.permutation([-1, 0, 1]), random.uniform(-1, 1, 3), random.uniform(1.4, 2, 3)]
    stay = random.uniform(3, 8)
    visit, since = np.divmod(seconds + random.uniform(0, stay), stay + 1)
    share = np.clip(since - stay, 0, 1)[:, None]
    here, there = (places[(visit.astype(int) + step) % 3] for step in (0, 1))
    across, down, zooms = (here + (there - here) * (3 - 2 * share) * share**2).T
    return across, down, zooms, 0 * seconds


def mast(random: Random, seconds: np.ndarray, _: np.ndarray) -> Course:
    """Swaying and rolling in the wind."""
    across, down, roll = (_wave(random, seconds, 0.9, 3) for _ in range(3))
    return 0.4 * across, 0.4 * down, np.full(len(seconds), 1.15), 1.5 * roll


MOVEMENTS: dict[str, Callable[..., Course]] = {f.__name__: f for f in (pan, zoom, patrol, mast)}


def course(
    movement: str,
    seed: int,
    seconds: np.ndarray,
    source: Shape,
    shape: Shape,
    subject: Sequence[float] = (0, 0),
) -> Iterator[np.ndarray]:
    """For each frame, the homography from a fixed camera's picture to a moving one's of this `shape`."""
    middle = np.array(source[::-1]) / 2
    for *aim, closer, roll in zip(
        *MOVEMENTS[movement](np.random.default_rng(seed), seconds, np.array(subject)), strict=True
    ):
        turned = np.vstack([cv2.getRotationMatrix2D((0, 0), roll, closer * shape[1] / source[1]), [0, 0, 1]])
        yield (
            translation(shape[1] / 2, shape[0] / 2)
            @ turned
            @ translation(*-middle * (1 + np.array(aim) * (1 - 1 / closer)))
        )


def moved(footage: Labelled, movement: str, seed: int, folder: Path = CACHE / "moved") -> Labelled:
    """Labelled footage as a camera with this movement would have recorded it, in H.264."""
    clip, fps = footage.clip, round(1 / np.median(np.diff(footage.clip.seconds)))
    busy = np.argwhere(footage.truth[::10] == OBJECT)[:, :0:-1] * 2 / clip.shape[::-1] - 1
    subject = busy.mean(axis=0) if len(busy) else (0, 0)
    maps = list(course(movement, seed, clip.seconds, clip.shape, clip.shape, subject))
    pictures = (
        warp(each.to_array(), matrix, clip.shape)
        for each, matrix in zip(clip.read(range(len(maps))), maps, strict=True)
    )
    name = f"{footage.name} {movement} {seed}"
    truth = [
        warp(np.asarray(t), maps[at], clip.shape, nearest=True)
        for at, t in zip(footage.frames, footage.truth, strict=True)
    ]
    video = encode(folder / f"{name}.mp4", pictures, fps, g=2 * fps, preset="veryfast", crf=20)
    return Labelled(name, decode(video), footage.frames, np.stack(truth))


def continuous_pan(data: Path, _: range) -> Table:
    """With and without following."""
    footage = real.load(data / "moving" / "continuousPan")
    scores = {follow: score(Hindsight(follow=follow), footage) for follow in (True, False)}
    return ["follow", "F", "objects found"], [
        [str(k).lower(), s.f_measure, s.share_found] for k, s in scores.items()
    ]


def sequences(movements: Sequence[str], data: Path, _: range) -> Table:
    """F of each, and then the mean F and the objects found of all."""
    scores = {}
    for seed, (name, folder) in enumerate(real.folders(data).items()):
        if "labelled" in folder.parts:
            footage = real.load(folder)
            scores[name] = [
                score(Hindsight(), footage),
                *(score(Hindsight(), moved(footage, m, seed)) for m in movements),
            ]
    rows: list[list[object]] = [[name, *(each.f_measure for each in row)] for name, row in scores.items()]
    totals = zip(*(figures(column) for column in zip(*scores.values(), strict=True)), strict=True)
    return ["sequence", "fixed", *movements], rows + [
        [name, *row] for name, row in zip(FIGURES, totals, strict=True)
    ]


def generated(data: Path, seeds: range) -> Table:
    """Each scene under one of the movements, in turn, and unmoved."""
    scores: dict[str, list[tuple[Score, Score]]] = {movement: [] for movement in MOVEMENTS}
    made = ((seed, scenes.scene(seed, data)) for seed in seeds)
    fit = ((seed, scene) for seed, scene in made if not UNFIT & set(scene.name.split()))
    with TemporaryDirectory() as folder:
        for (seed, scene), movement in zip(fit, cycle(MOVEMENTS)):
            turned = moved(scene, movement, seed, Path(folder))
            scores[movement].append((score(Hindsight(), turned), score(Hindsight(), scene)))
    scores["all"] = [pair for pairs in scores.values() for pair in pairs]
    return ["movement", "seconds", *FIGURES, *(f"unmoved: {name}" for name in FIGURES)], [
        [name, round(sum(own.seconds for own, _ in pairs)), *chain(*map(figures, zip(*pairs, strict=True)))]
        for name, pairs in scores.items()
    ]


def moving_720p(data: Path, movement: str) -> Path:
    """The busy motorway, over and over, with this movement."""

    def pictures() -> Iterator[np.ndarray]:
        while True:
            with av.open(str(data / MOTORWAY)) as container:
                yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))

    shape = 720, 1280
    maps = course(movement, 0, np.arange(TIMED_FRAMES) / 25, shape, shape)
    frames = (warp(picture, matrix, shape) for matrix, picture in zip(maps, pictures(), strict=False))
    return encode(CACHE / "moved" / f"motorway-{movement}.mp4", frames, 25, g=50, preset="veryfast")


def speed(data: Path, _: range) -> Table:
    """The better of two commands, with start-up, decoding and storing."""
    rows: list[list[object]] = []
    for movement in ("pan", "patrol"):
        cost = min(commands.run(moving_720p(data, movement)) for _ in range(2))
        milliseconds = f"{1000 * cost.cpu_seconds / TIMED_FRAMES:.1f}"
        rows.append([movement, round(TIMED_FRAMES / cost.seconds), milliseconds, round(cost.megabytes)])
    return ["movement", "frames a second", "CPU ms a frame", "MB"], rows


def main() -> None:
    tables = {
        "real": continuous_pan,
        "sequences": partial(sequences, ["pan", "zoom"]),
        "patrols": partial(sequences, ["patrol", "mast"]),
        "scenes": generated,
        "speed": speed,
    }
    print_chosen(__doc__, tables, 100)


if __name__ == "__main__":
    main()
