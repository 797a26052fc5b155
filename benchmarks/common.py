"""What the benchmarks share: real footage, timing, the MOG2 yardstick and tables."""

from __future__ import annotations

import argparse
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SIZES = {"320x240": (240, 320), "720p": (720, 1280), "1080p": (1080, 1920)}  # as (rows, columns)
MOTORWAY = "video/motorway-720p.mp4"
Rows = Iterator[Sequence[object]]  # a table: its headers, and then its rows


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser that already takes `--data`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--data",
        type=lambda text: Path(text).resolve(),
        default=DATA,
        help="folder with labelled/ and video/",
    )
    return parser


def use_one_core() -> None:
    """Call after importing NumPy and SciPy: only libraries that are already loaded are limited."""
    cv2.setNumThreads(1)
    threadpool_limits(1)


def real_frames(shape: tuple[int, int], count: int, data: Path = DATA, video: str = MOTORWAY) -> np.ndarray:
    """A video's first `count` frames, or as many as it has, as (time, row, column, 3) RGB of that shape."""
    frames = np.empty((count, *shape, 3), np.uint8)
    with av.open(str(data / video)) as container:
        for index, frame in enumerate(islice(container.decode(video=0), count)):
            frames[index] = frame.to_ndarray(height=shape[0], width=shape[1], format="rgb24")
    return frames[: index + 1]


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time of several calls, which other load on the machine disturbs less than the clock."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def mog2(modes: int = 5, shadows: bool = True) -> cv2.BackgroundSubtractorMOG2:
    """OpenCV's MOG2, by default as OpenCV sets it up."""
    peer = cv2.createBackgroundSubtractorMOG2(detectShadows=shadows)
    peer.setNMixtures(modes)
    return peer


def mog2_fps(frames: np.ndarray, modes: int = 5, shadows: bool = True) -> float:
    """MOG2's frames for each CPU second, once the first frame has allocated its model."""
    peer = mog2(modes, shadows)
    mask = peer.apply(frames[0])
    return (len(frames) - 1) / cpu_seconds(lambda: [peer.apply(frame, mask) for frame in frames[1:]])


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown. Text is printed as it is, and floats to three places."""
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(tabulate(cells, headers, tablefmt="github", disable_numparse=True), end="\n\n", flush=True)


def print_sections(parser: argparse.ArgumentParser, *sections: Callable[[argparse.Namespace], Rows]) -> None:
    """Print the tables that the command line names. One that fails keeps its rows, and the others go on."""
    named = {section.__name__: section for section in sections}
    parser.add_argument("sections", nargs="*", help=f"{', '.join(named)}; by default all")
    options, failed = parser.parse_args(), False
    if unknown := set(options.sections) - set(named):
        parser.error(f"there is no section {', '.join(unknown)}")
    for name in options.sections or named:
        rows: list = []
        try:
            rows.extend(named[name](options))
        except Exception:
            traceback.print_exc()
            failed = True
        if rows:
            print_table(rows[0], rows[1:])
    sys.exit(failed)
