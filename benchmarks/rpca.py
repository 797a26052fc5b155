"""Robust PCA against its targets.

    python -m benchmarks.rpca table [--only SOLVER...]      the published 1000x1000 problem
    python -m benchmarks.rpca pyrpca                        bgs.rpca beside pyrpca, which must be installed
    python -m benchmarks.rpca megapixel [--device cuda]     200 one-megapixel frames; the aim on a GPU is 3 s
    python -m benchmarks.rpca solvers [--only METHOD...]    F by solver, on a window of each labelled sequence

Methods are written as for benchmarks.methods, which gives F on the whole sequences.
"""

from __future__ import annotations

import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.common import SIZES, Rows, arguments, print_sections, real_frames, use_one_core
from benchmarks.methods import Entry, f_measure
from bgs.arrays.rpca import ConvergenceWarning, rpca
from bgs.methods.bands import finish, label_block
from bgs.methods.base import Save
from bgs.methods.robust_pca.pcp import Pcp
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.labels import FOREGROUND
from bgs.numerics.rpca import SOLVERS
from bgs.numerics.threads import core_count, single_threaded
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


def table(options: Namespace) -> Rows:
    use_one_core()
    warnings.simplefilter("ignore", ConvergenceWarning)
    rpca(planted(20)[1])  # compiles
    yield "solver", "size", "error", "rank", "nonzeros", "iterations", "published error, nonzeros, iterations"
    for solver, size, settings, published in TABLE:
        if solver in (options.only or [solver]):
            (truth, matrix), steps = planted(size), []
            low, sparse = rpca(matrix, solver, callback=steps.append, **settings)
            name = " ".join([solver, *(f"{key}={value}" for key, value in settings.items())])
            found = f"{distance(low, truth):.2e}", steps[-1].rank, f"{np.count_nonzero(sparse):,}", len(steps)
            yield f"`{name}`", size, *found, published


def pyrpca(options: Namespace) -> Rows:
    """Both in float64 at tol=1e-7, with the same weight and the same BLAS threads."""
    from pyrpca import rpca_pcp_ialm

    frames = real_frames(SIZES["320x240"], FRAMES, options.data)
    matrix = np.ascontiguousarray((frames @ [0.299, 0.587, 0.114]).round().reshape(FRAMES, -1).T / 255)
    rpca(matrix[:1000, :20])  # compiles
    ours = timed(partial(rpca, matrix))
    peer = timed(partial(rpca_pcp_ialm, matrix, len(matrix) ** -0.5, verbose=False))
    yield "", "CPU s", "clock s", "residual", "background differs by"
    for name, ((low, sparse), cpu, clock) in (("pyrpca", peer), ("`bgs.rpca`", ours)):
        errors = f"{distance(low + sparse, matrix):.1e}", f"{distance(low, peer[0][0]):.3%}"
        yield name, f"{cpu:.1f}", f"{clock:.1f}", *errors


def clean_masks(method: Any, matrix: LocalBlocked) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    solution, masks = method.solve(matrix), []
    for frame in range(matrix.frames):
        bands = matrix.map(label_block, method, solution, range(frame, frame + 1), Save())
        masks += [output.mask[0] for output in finish(method, bands)]
    return solution, masks


def megapixel(options: Namespace) -> Rows:
    """From grey frames in the host's memory to the solution there, on every core."""
    frames = np.ascontiguousarray(real_frames((750, 1334), FRAMES, options.data)[:, None, :, :, 1])

    def window(tile: np.ndarray) -> int:
        blocks = LocalBlocked.from_tile(tile)
        with single_threaded(), ThreadPoolExecutor(core_count()) as pool:
            matrix = LocalBlocked(blocks.blocks, blocks.pixels, pool.map)
            return int(Pcp(device=options.device).solve(matrix)["iterations"])

    def plain(tile: np.ndarray) -> int:
        steps: list[object] = []
        rpca(np.float32(tile.reshape(FRAMES, -1)), tol=1e-5, callback=steps.append, device=options.device)
        return len(steps)

    yield f"200 one-megapixel frames on {options.device}", "iterations", "CPU s", "clock s"
    for name, solve in (("`pcp`", window), ("`bgs.rpca`, float32, `tol=1e-5`", plain)):
        solve(frames[..., :40, :40])  # compiles, and starts the device
        iterations, cpu, clock = timed(partial(solve, frames))
        yield name, iterations, f"{cpu:.1f}", f"{clock:.1f}"


def solvers(options: Namespace) -> Rows:
    """The window around each sequence's middle frame with foreground, at every fourth row and column."""
    use_one_core()
    windows = {}
    for truth in sorted(options.data.glob("labelled/*/*/groundtruth")):
        frames, labels = load_sequence(truth.parent)
        busy = np.flatnonzero((labels == FOREGROUND).any(axis=(1, 2)))
        first = np.clip(busy[len(busy) // 2] - FRAMES // 2, 0, len(frames) - FRAMES)
        part = np.s_[first : first + FRAMES, ::4, ::4]
        windows[truth.parent.name] = (
            np.ascontiguousarray(frames[part].transpose(0, 3, 1, 2)),
            labels[part].copy(),
        )
    yield "method", "mean F", "mean iterations", "CPU s a window"
    for name in options.only or FORMS:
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
        iterations = fmean(int(solution["iterations"]) for solution in solutions)
        yield f"`{name}`", fmean(scores), round(iterations), f"{fmean(seconds):.1f}"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", help="these solvers or methods")
    parser.add_argument("--device", default="cpu", help="for `megapixel`")
    print_sections(parser, megapixel, pyrpca, table, solvers)


if __name__ == "__main__":
    main()
