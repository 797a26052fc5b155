"""Rules for trained models that hold wherever the frames come from."""

from __future__ import annotations

import numpy as np

from bgs.errors import UsageError
from bgs.methods.base import Method, State, Trainable
from bgs.numerics.blocked import Blocked
from bgs.numerics.picture import Space

TILE_SHAPE = "tile_shape"  # every model records the (channels, height, width) that it was fitted on


def trainable(name: str, method: Method, *, labelled: bool) -> Trainable:
    if not isinstance(method, Trainable):
        raise UsageError(f"{name} has no model to train: it learns from the footage as it runs")
    if method.needs_labels and not labelled:
        raise UsageError(f"{name} trains on labels: it needs a groundtruth folder or an earlier run's masks")
    return method


def training_positions(method: Trainable, candidates: np.ndarray) -> np.ndarray:
    count = min(len(candidates), method.training_frames)
    if method.consecutive_training:
        return candidates[:count]
    return candidates[np.linspace(0, len(candidates) - 1, count).round().astype(int)]


def train(method: Trainable, frames: Blocked, shape: tuple[int, int], space: Space) -> State:
    return method.train(frames) | {TILE_SHAPE: np.array([method.channels_for(space), *shape])}


def require_model(name: str, method: Method, *, given: bool) -> None:
    if given:
        trainable(name, method, labelled=True)
    elif isinstance(method, Trainable) and method.needs_labels:
        raise UsageError(f"{name} needs a model trained on labels: make one with `bgs train`, then pass it")


def check_model(name: str, method: Method, model: State | None, shape: tuple[int, int], space: Space) -> None:
    require_model(name, method, given=model is not None)
    wanted = (method.channels_for(space), *shape)
    if model is not None and tuple(model[TILE_SHAPE]) != wanted:
        raise UsageError(
            f"the model was trained on frames of size {_describe(*model[TILE_SHAPE])},"
            f" but these are {_describe(*wanted)}"
        )


def _describe(channels: int, height: int, width: int) -> str:
    return f"{width}x{height} ({'grey' if channels == 1 else 'colour'})"
