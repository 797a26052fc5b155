"""Fitting a window: one scene for each view that the camera had during it."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bgs.methods.base import State
from bgs.methods.hindsight import background, clock, features, screens, stopped, views
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.sampling import Samples
from bgs.methods.hindsight.settings import Settings


class Scene(NamedTuple):
    """What is learnt about one view."""

    mean: np.ndarray
    variance: np.ndarray
    cell_mean: np.ndarray
    cell_variance: np.ndarray
    probes: np.ndarray
    levels: np.ndarray
    landmarks: np.ndarray
    cell_landmarks: np.ndarray
    standing: np.ndarray  # `mean` with the objects that have stopped in it
    due: np.ndarray  # for each cell, the time from which `standing` is background too
    clocks: np.ndarray  # boxes of cells
    screens: np.ndarray  # the same
    history: np.ndarray  # the samples' cells, from `features.history`
    seconds: np.ndarray  # their times
    traits: np.ndarray  # from `features.traits`
    unit: np.ndarray  # the picture's contrast


class Change(NamedTuple):
    """The view changed at some time between two samples."""

    after: float
    by: float
    view: float  # the number of the new one


def fit(
    samples: Samples, found: views.Sorted, span: tuple[float, float], grid: Grid, settings: Settings
) -> State:
    """The scenes and changes of view between two times, from samples that are sorted by view."""
    first, last = np.searchsorted(samples.seconds[found.known], span)
    state: State = {}
    for number in np.unique(found.view_of[found.known[max(0, first - 1) : last + 1]]):
        own = samples.only(np.flatnonzero(found.view_of == number))
        scene = _learn(views.normalised(own, found.views[number], grid.black, settings), span, grid, settings)
        state |= {f"{name}.{number}": array for name, array in scene._asdict().items()}

    rows = [
        (samples.seconds[one], samples.seconds[other], new)
        for (one, old), (other, new) in pairwise(zip(found.known, found.view_of[found.known], strict=True))
        if old != new
    ]
    state["changes"] = np.array(rows, np.float64).reshape(-1, len(Change._fields))
    return state


def scenes(state: State) -> dict[int, Scene]:
    """The scenes in a fitted state, by the number of their view."""
    numbers = sorted(int(key.removeprefix("mean.")) for key in state if key.startswith("mean."))
    return {number: Scene(*(state[f"{name}.{number}"] for name in Scene._fields)) for number in numbers}


def changes(state: State) -> list[Change]:
    """The changes of view in a fitted state."""
    return [Change(*row) for row in state["changes"].tolist()]


def _learn(samples: Samples, span: tuple[float, float], grid: Grid, settings: Settings) -> Scene:
    pixels, cells = [f.pixels for f in samples.frames], np.stack([f.cells for f in samples.frames])
    learnt = background.learn(pixels, cells, grid.black, settings.ghosts)
    clocks = clock.find([each[0] for each in pixels]) if settings.clocks else []
    history = features.history(cells)
    displays = screens.find(cells, samples.seconds, learnt.cells.mean, learnt.unit)
    return Scene(
        *learnt.pixels,
        *learnt.cells,
        *views.View.of(Frame(learnt.pixels.mean))[1:],
        *stopped.find(samples, cells, learnt.cells.mean, span, settings.hold_s),
        np.array(clocks, np.int64).reshape(-1, 4),
        np.array(displays, np.int64).reshape(-1, 4),
        history,
        samples.seconds,
        features.traits(history[..., : len(cells)], learnt.uncovered, learnt.cells.variance[0], learnt.unit),
        np.array(learnt.unit),
    )
