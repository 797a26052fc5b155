"""Learning a background, a measure and a threshold from labelled frames. Only histograms leave a block."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bgs.errors import BgsError
from bgs.methods.base import State
from bgs.methods.fuzzy.comparison import Comparison, FuzzyIntegral
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.frames import median, spread
from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED

MEDIAN_FRAMES = 15
CELLS = (2, 41, 41, 41)  # is foreground, then each similarity in steps of 1/40
THRESHOLD_STEPS = 1000


def median_frame(frames: np.ndarray) -> np.ndarray:
    """The median of a few frames spread evenly over these."""
    return median(frames[spread(len(frames), MEDIAN_FRAMES)])


def learn(method: FuzzyIntegral, frames: Blocked) -> State:
    """A model fitted to labelled frames: its background, measure and threshold."""
    background = np.concatenate(frames.map(_fit_background), axis=-2)
    counts = frames.sum(_count_similarities, method).reshape(CELLS)
    totals = counts.sum(axis=(1, 2, 3))
    if not totals.any():
        raise BgsError(
            "a fuzzy method learns from labelled frames and there are none: "
            "train on a sequence with groundtruth/, or run without a model"
        )
    if not totals.all():  # one class alone cannot rank measures or thresholds
        return method.default_model(background)
    foreground, *steps = cells = np.nonzero(counts)
    similarities = np.array(steps, np.float32) / (CELLS[1] - 1)
    measure = method.learn_measure(similarities, 1 - foreground, counts[cells] / totals[foreground])
    false, true = frames.sum(_count_values, method, measure).reshape(2, -1).cumsum(axis=1)
    overlap = true / (true[-1] + false)
    best = np.flatnonzero(overlap == overlap.max())
    threshold = (best[len(best) // 2] + 1) / THRESHOLD_STEPS
    return {"background": background, "measure": measure, "threshold": np.array(threshold)}


def _fit_background(block: Block) -> np.ndarray:
    """Each pixel's mean over the frames that label it background, else its median."""
    background = median_frame(block.data).astype(np.float32)
    if block.labels is not None:
        clear = (block.labels == BACKGROUND)[:, None]
        count = clear.sum(axis=0)
        np.divide(block.data.sum(axis=0, where=clear), count, out=background, where=count > 0)
    block.work["background"] = background
    return background[:, block.interior]


def _labelled(block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each labelled frame, where its own rows are labelled, and which of those pixels are foreground."""
    for image, labels in zip(block.data, () if block.labels is None else block.labels, strict=False):
        known = np.zeros(labels.shape, bool)
        known[block.interior] = labels[block.interior] != NOT_ANALYSED
        if known.any():
            yield image, known, labels[known] == FOREGROUND


def _count_similarities(block: Block, method: FuzzyIntegral) -> np.ndarray:
    comparison, counts = Comparison(method, block.work["background"]), np.zeros(np.prod(CELLS), np.int64)
    for image, known, foreground in _labelled(block):
        steps = np.rint(comparison.similarities(image)[:, known.ravel()] * (CELLS[1] - 1)).astype(int)
        counts += np.bincount(np.ravel_multi_index((foreground, *steps), CELLS), minlength=len(counts))
    return counts


def _count_values(block: Block, method: FuzzyIntegral, measure: np.ndarray) -> np.ndarray:
    comparison, counts = Comparison(method, block.work["background"]), np.zeros(2 * THRESHOLD_STEPS, np.int64)
    for image, known, foreground in _labelled(block):
        steps = (comparison.value(image, measure)[known] * THRESHOLD_STEPS).astype(int)
        cells = foreground * THRESHOLD_STEPS + steps.clip(0, THRESHOLD_STEPS - 1)
        counts += np.bincount(cells, minlength=len(counts))
    return counts
