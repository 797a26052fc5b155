"""Rules for trained models that hold wherever the frames come from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np

from bgs.errors import BgsError, UsageError
from bgs.methods.base import Method, State, Trainable
from bgs.numerics.blocked import Blocked
from bgs.numerics.frames import spread
from bgs.numerics.picture import Space

TILE_SHAPE = "tile_shape"  # every model records the (channels, height, width) that it was fitted on


def trainable(name: str, method: Method, *, labelled: bool) -> Trainable:
    """The method, if it can be trained with or without labels, as the case is."""
    if not method.can_train:
        raise UsageError(f"{name} has no model to train: it learns from the footage as it runs")
    if method.needs_labels and not labelled:
        raise UsageError(f"{name} trains on labels: it needs a groundtruth folder or an earlier run's masks")
    return cast(Trainable, method)


def training_positions(method: Trainable, candidates: np.ndarray) -> np.ndarray:
    """Which of the candidate frames the method trains on."""
    if method.consecutive_training:
        return candidates[: method.training_frames]
    return candidates[spread(len(candidates), method.training_frames)]


def train(method: Trainable, frames: Blocked, shape: tuple[int, int], space: Space) -> State:
    """The method's model, with the size and colour of the frames that it was fitted on."""
    return method.train(frames) | {TILE_SHAPE: np.array([method.channels_for(space), *shape])}


def require_model(name: str, method: Method, *, given: bool) -> None:
    """Refuse a model for a method that takes none, and the lack of one for a method that needs it."""
    if given:
        trainable(name, method, labelled=True)
    elif method.needs_labels:
        raise UsageError(f"{name} needs a model trained on labels: make one with `bgs train`, then pass it")


def check_model(name: str, method: Method, model: State | None, shape: tuple[int, int], space: Space) -> None:
    """What can be refused before any work, from the model's TILE_SHAPE alone."""
    require_model(name, method, given=model is not None)
    if model is not None and not (isinstance(model, Mapping) and TILE_SHAPE in model):
        raise UsageError(f"model must be what `bgs.fit` returned, not this {type(model).__name__}")
    wanted = (method.channels_for(space), *shape)
    if model is not None and tuple(model[TILE_SHAPE]) != wanted:
        raise UsageError(
            f"the model was trained on frames of size {_describe(*model[TILE_SHAPE])},"
            f" but these are {_describe(*wanted)}"
        )


def require_shapes(model: State, **shapes: tuple[int, ...]) -> None:
    """Kernels do not check bounds, so each method checks a model's arrays as it starts."""
    for name, shape in shapes.items():
        if name not in model:
            raise BgsError(f"the model has no {name!r}: it was trained for another method")
        if model[name].shape != shape:
            raise BgsError(
                f"the model's {name!r} has shape {model[name].shape} but {shape} is needed: "
                "it was trained with another picture size, colour or parameters"
            )


def _describe(channels: int, height: int, width: int) -> str:
    return f"{width}x{height} ({'grey' if channels == 1 else 'colour'})"
