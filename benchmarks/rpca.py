"""Robust PCA against its targets, one part at a time.

    python -m benchmarks.rpca table [SOLVER...]    the published 1000x1000 problem
    python -m benchmarks.rpca pyrpca               bgs.rpca beside pyrpca, which must be installed
    python -m benchmarks.rpca megapixel            pcp's time and memory at 0.1 and 1 megapixel
    python -m benchmarks.rpca solvers [METHOD...]  F by solver, on one window of each labelled sequence

Methods are written as for benchmarks.methods, which gives F on the whole sequences.
"""

from __future__ import annotations

import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import av
import numpy as np

from benchmarks.common import MOTORWAY, SIZES, arguments, print_table, real_frames, use_one_core
from benchmarks.methods import Entry, f_measure
from bgs.arrays.rpca import ConvergenceWarning, rpca
from bgs.methods.bands import finish, label_block
from bgs.methods.base import Save
from bgs.methods.robust_pca.pcp import Pcp
from bgs.numerics.blocked import Block, LocalBlocked, block_rows
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.rpca import SOLVERS
from notebooks.common import load_sequence

FRAMES = 200
# Lin and Ma's error, nonzeros and iterations; the rank is 50 throughout. They list no LADMAP or LSADM.
TABLE: list[tuple[str, int, dict[str, Any], str]] = [
    ("it", 200, {"svd": "partial", "tol": 1e-5}, "5.99e-06, 101268, 8550"),
    ("dual", 1000, {"tol": 5e-7}, "8.65e-06, 100024, 822"),
    ("apg", 1000, {"max_iterations": 134}, "5.85e-06, 100347, 134"),
    ("apg", 1000, {"svd": "partial", "max_iterations": 134}, "5.91e-06, 100347, 134"),
    ("apg", 1000, {"svd": "partial"}, ""),
    ("ealm", 1000, {"svd": "partial"}, "2.07e-07, 100014, 34"),
    ("ialm", 1000, {"svd": "partial"}, "3.83e-07, 99996, 23"),
    ("ialm", 1000, {}, ""),
    ("ladmap", 1000, {"svd": "partial"}, ""),
    ("lsadm", 1000, {}, ""),
]
FORMS = [
    *(f"pcp:solver={solver}" for solver in SOLVERS),
    *("block-pcp", "block-pcp:form=lbd", "block-pcp:form=lbd:kappa=1.1", "irls"),
    *("pcp:weight=1", "pcp:centre=false:weight=1", "pcp:flicker_factor=0"),
]


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, CPU seconds and seconds by the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    return work(), time.process_time() - cpu, time.perf_counter() - clock


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def planted(size: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix of rank size / 20, and the same with a tenth of its entries moved by up to 500."""
    random = np.random.default_rng(0)
    low = random.standard_normal((size, size // 20)) @ random.standard_normal((size // 20, size))
    sparse = np.zeros(size * size)
    where = random.choice(sparse.size, sparse.size // 10, replace=False)
    sparse[where] = random.uniform(-500, 500, len(where))
    return low, low + sparse.reshape(low.shape)


def table(names: list[str], data: Path) -> None:
    use_one_core()
    warnings.simplefilter("ignore", ConvergenceWarning)
    rpca(planted(20)[1])  # compiles
    rows = []
    for solver, size, options, published in TABLE:
        if not names or solver in names:
            (truth, matrix), steps = planted(size), []
            (low, sparse), cpu, _ = timed(partial(rpca, matrix, solver, callback=steps.append, **options))
            name = " ".join([solver, *(f"{key}={value}" for key, value in options.items())])
            found = [f"{distance(low, truth):.2e}", steps[-1].rank, np.count_nonzero(sparse), len(steps)]
            rows.append([name, size, *found, f"{steps[-1].residual:.1e}", f"{cpu:.1f}", published])
    print_table(
        ["solver", "size", "error", "rank", "nonzeros", "iterations", "residual", "CPU s", "published"], rows
    )


def beside_pyrpca(names: list[str], data: Path) -> None:
    """Both in float64 at tol=1e-7, with the same weight and the same BLAS threads."""
    from pyrpca import rpca_pcp_ialm

    frames = real_frames(SIZES["320x240"], FRAMES, data)
    matrix = np.ascontiguousarray((frames @ [0.299, 0.587, 0.114]).round().reshape(FRAMES, -1).T / 255)
    rpca(matrix[:1000, :20])  # compiles
    ours = timed(partial(rpca, matrix))
    peer = timed(partial(rpca_pcp_ialm, matrix, len(matrix) ** -0.5, verbose=False))
    rows = [
        [name, cpu, clock, f"{distance(low + sparse, matrix):.1e}", f"{distance(low, peer[0][0]):.3%}"]
        for name, ((low, sparse), cpu, clock) in (("pyrpca", peer), ("bgs.rpca", ours))
    ]
    print_table(["", "CPU s", "clock s", "residual", "background differs by"], rows)
    print(f"{peer[1] / ours[1]:.1f}x by CPU time, {peer[2] / ours[2]:.1f}x by the clock")


def decoded_blocks(shape: tuple[int, int], data: Path) -> list[Block]:
    """Filled frame by frame, so that the window is in memory once."""
    blocks = [
        Block(np.empty((FRAMES, 3, len(rows), shape[1]), np.uint8), rows, rows) for rows in block_rows(*shape)
    ]
    with av.open(str(data / MOTORWAY)) as container:
        for index, frame in enumerate(islice(container.decode(video=0), FRAMES)):
            planes = frame.to_ndarray(height=shape[0], width=shape[1], format="rgb24").transpose(2, 0, 1)
            for block in blocks:
                block.data[index] = planes[:, block.rows.start : block.rows.stop]
    return blocks


def clean_masks(method: Any, matrix: LocalBlocked) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    solution, masks = method.solve(matrix), []
    for frame in range(matrix.frames):
        bands = matrix.map(label_block, method, solution, range(frame, frame + 1), Save())
        masks += [output.mask[0] for output in finish(method, bands)]
    return solution, masks


def megapixel(names: list[str], data: Path) -> None:
    """From decoded colour frames to clean masks, on two threads. The peak is the whole process's."""
    use_one_core()
    rows = []
    with ThreadPoolExecutor(2) as pool:
        for shape in ((20, 32), (240, 424), (750, 1334)):  # the first only compiles
            pixels = shape[0] * shape[1]
            matrix = LocalBlocked(decoded_blocks(shape, data), pixels, pool.map)
            (solution, _), cpu, clock = timed(partial(clean_masks, Pcp(), matrix))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            rows.append([pixels / 1e6, solution["iterations"], cpu, clock, cpu * 1e6 / pixels, peak])
    print_table(["megapixels", "iterations", "CPU s", "clock s", "CPU s a megapixel", "peak GB"], rows[1:])


def solvers(names: list[str], data: Path) -> None:
    """The window around each sequence's middle frame with foreground, at every fourth row and column."""
    use_one_core()
    windows = {}
    for truth in sorted(data.glob("labelled/*/*/groundtruth")):
        frames, labels = load_sequence(truth.parent)
        busy = np.flatnonzero((labels == FOREGROUND).any(axis=(1, 2)))
        first = np.clip(busy[len(busy) // 2] - FRAMES // 2, 0, len(frames) - FRAMES)
        part = np.s_[first : first + FRAMES, ::4, ::4]
        windows[truth.parent.name] = (
            np.ascontiguousarray(frames[part].transpose(0, 3, 1, 2)),
            labels[part].copy(),
        )
    rows = []
    for name in names or FORMS:
        scores, solutions, seconds = [], [], []
        for tile, labels in windows.values():
            (solution, masks), cpu, _ = timed(
                partial(
                    clean_masks,
                    Entry(f"{name}:clean_median=3:clean_close=3").method,
                    LocalBlocked.from_tile(tile),
                )
            )
            scores.append(f_measure(masks, labels, np.arange(FRAMES)))
            solutions.append(solution)
            seconds.append(cpu)
        print(f"{name}: F {fmean(scores):.3f}", file=sys.stderr)
        iterations, converged = (
            [int(each[key]) for each in solutions] for key in ("iterations", "converged")
        )
        rows.append(
            [name, *scores, fmean(scores), round(fmean(iterations)), sum(converged), f"{fmean(seconds):.1f}"]
        )
    print_table(["method", *windows, "mean F", "iterations", "converged", "CPU s"], rows)


def main() -> None:
    parts = {"table": table, "pyrpca": beside_pyrpca, "megapixel": megapixel, "solvers": solvers}
    parser = arguments(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    parts[options.part](options.names, options.data)


if __name__ == "__main__":
    main()
