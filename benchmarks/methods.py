"""F-measure on the labelled sequences, and speed on one core beside OpenCV's MOG2, for any methods.

    python -m benchmarks.methods                                     every method
    python -m benchmarks.methods mog mog:rate=0.005:modes=5          with other parameters
    python -m benchmarks.methods zivkovic --sequences --sizes 320x240 720p 1080p      speed alone
    python -m benchmarks.methods dual-rate@1000 --sequences          as if filmed at 1000 frames a second

F follows CDnet's rule, with shadows as background, and is averaged plainly over sequences. Speed is
frames for each CPU second on real footage, without decoding. An online method is timed from its second tile,
with its clean-up; any other on the whole clip (576 frames at 320x240, about 100 at 720p and 50 at 1080p),
with its fitting. The ratio is to MOG2 on the same frames: as OpenCV sets it up, or for the plain mixtures
with their number of modes and no shadow test.
"""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import (
    SIZES,
    arguments,
    cpu_seconds,
    mog2,
    mog2_fps,
    print_table,
    real_frames,
    use_one_core,
)
from bgs.analysis.metrics import Confusion
from bgs.arrays.subtract import fit
from bgs.methods import registry
from bgs.methods.bands import Band, finish, step_frames
from bgs.methods.base import OnlineMethod, Place, Save, State
from bgs.methods.in_process import ArrayClip, label_frames
from bgs.methods.mixture.method import Mixture
from bgs.numerics.labels import FOREGROUND, NOT_ANALYSED
from notebooks.common import Scene, load_sequence

TIMED_TILES = 2
ENOUGH_SECONDS = 2  # a slow method is timed on fewer tiles


class Entry:
    """A method as named on the command line."""

    def __init__(self, text: str) -> None:
        settings, _, fps = text.partition("@")
        self.base, *pairs = settings.split(":")
        self.parameters = dict(pair.split("=", 1) for pair in pairs)
        self.method = registry.create(self.base, self.parameters)
        self.fps = float(fps or 25)
        self.supervised = self.method.needs_labels
        self.name = f"{text} (*)" if self.supervised else text

    def train(self, frames: np.ndarray, labels: np.ndarray) -> State:
        return fit(frames, self.base, labels, **self.parameters)


def f_measure(masks: Iterable[np.ndarray], labels: np.ndarray, scored: np.ndarray) -> float:
    """Over the frames `scored`. Masks after the last of them are never asked for."""
    wanted = set(scored.tolist())
    pairs = zip(range(scored[-1] + 1), masks, strict=False)
    counts = sum((Confusion.of(mask, labels[t]) for t, mask in pairs if t in wanted), Confusion())
    return counts.metrics().f_measure or 0.0


def accuracy(entry: Entry, scene: Scene, scored: np.ndarray) -> float:
    frames, labels, model = *scene, None
    if entry.supervised:
        known, scored = np.array_split(scored, 2)
        model = entry.train(frames[known], labels[known])
        frames, labels, scored = frames[scored[0] :], labels[scored[0] :], scored - scored[0]
    outputs = label_frames(entry.method, ArrayClip(frames, entry.fps), Save(), model)
    return f_measure((output.mask[0] for output in outputs), labels, scored)


def accuracy_rows(entries: list[Entry], folders: list[Path]) -> list[list[float]]:
    """MOG2's row, then each entry's. A sequence is decoded once for all."""
    columns = []
    for folder in folders:
        scene = load_sequence(folder)
        scored = np.flatnonzero(scene.labels.min(axis=(1, 2)) != NOT_ANALYSED)
        peer = mog2()
        column = [f_measure((np.uint8(peer.apply(f) == 255) for f in scene.frames), scene.labels, scored)]
        for entry in entries:
            column.append(accuracy(entry, scene, scored))
            print(f"{folder.name}: {entry.name}: F {column[-1]:.3f}", file=sys.stderr)
        columns.append(column)
    return [[*row, fmean(row)] for row in zip(*columns, strict=True)]


def speed(entry: Entry, frames: np.ndarray) -> float:
    method = entry.method
    if method.kind == "online":
        return online_speed(
            method, frames, entry.fps, rough_model(entry, frames) if entry.supervised else None
        )

    def run(clip: np.ndarray) -> None:
        deque(label_frames(method, ArrayClip(clip, entry.fps), Save()), maxlen=0)

    run(np.ascontiguousarray(frames[:32, :64, :64]))  # compiles
    return len(frames) / cpu_seconds(partial(run, frames))


def online_speed(method: OnlineMethod, frames: np.ndarray, fps: float, model: State | None) -> float:
    clip, numbers = ArrayClip(frames), range(len(frames))
    band, length = Band(method, range(clip.shape[0]), clip.shape, fps, model), step_frames(clip.shape)
    band.start(clip.read(numbers[: 1 if model else method.training_frames]))
    counts, seconds = [], []
    for first in numbers[::length]:
        tile = clip.tile(method, numbers[first : first + length])
        began = time.process_time()
        place = Place(first, band.rows, clip.shape[0], fps)
        deque(finish(method, [method.step(band.state, tile, place, Save())]), maxlen=0)
        counts.append(len(tile))
        seconds.append(time.process_time() - began)
        if sum(seconds[1:]) > ENOUGH_SECONDS:
            break
    return sum(counts[1:]) / sum(seconds[1:])


def rough_model(entry: Entry, frames: np.ndarray) -> State:
    """For timing only: the footage has no labels, so differences from its median stand in."""
    sample = frames[:: max(1, len(frames) // 16)]
    differs = np.abs(sample[..., 1] - np.median(sample[..., 1], axis=0).astype(np.int16)) > 25
    return entry.train(sample, np.uint8(differs * FOREGROUND))


def speed_rows(entries: list[Entry], sizes: list[str], data: Path) -> list[list[str]]:
    """MOG2's row, then each entry's."""
    columns = []
    for size in sizes:
        frames = real_frames(SIZES[size], (1 + TIMED_TILES) * step_frames(SIZES[size]), data)
        peer = cache(partial(mog2_fps, frames))
        column = [f"{peer():,.0f} (1.00x)"]
        for entry in entries:
            method, fps = entry.method, speed(entry, frames)
            ratio = fps / (peer(method.modes, False) if isinstance(method, Mixture) else peer())
            column.append(f"{fps:,.{int(fps < 10)}f} ({ratio:.2f}x)")
            print(f"{size}: {entry.name}: {column[-1]}", file=sys.stderr)
        columns.append(column)
    return [list(row) for row in zip(*columns, strict=True)]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("methods", nargs="*", help="NAME[:KEY=VALUE...][@FPS]; by default all")
    parser.add_argument("--sequences", nargs="*", help="by default all; none for no F")
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=["320x240"], help="none for no speed")
    options = parser.parse_args()
    entries = [Entry(text) for text in options.methods or registry.names()]
    found = {
        truth.parent.name: truth.parent for truth in sorted(options.data.glob("labelled/*/*/groundtruth"))
    }
    names = list(found) if options.sequences is None else options.sequences
    if not found or set(names) - set(found):
        parser.error(f"the sequences under {options.data / 'labelled'} are: {', '.join(found) or 'none'}")
    use_one_core()

    headers, parts = ["method"], [[["OpenCV MOG2"], *([entry.name] for entry in entries)]]
    if names:
        headers += [*names, "mean F"]
        parts.append(accuracy_rows(entries, [found[name] for name in names]))
    if options.sizes:
        headers += [f"frames/s at {size}" for size in options.sizes]
        parts.append(speed_rows(entries, options.sizes, options.data))
    print_table(headers, ([cell for part in row for cell in part] for row in zip(*parts, strict=True)))
    if any(entry.supervised for entry in entries):
        print("(*) Trained on the first half of each sequence's labels, and scored on the second half only.")


if __name__ == "__main__":
    main()
