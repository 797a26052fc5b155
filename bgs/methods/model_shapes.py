"""Kernels do not check bounds, so a trained model is checked before it reaches one."""

from __future__ import annotations

from bgs.errors import BgsError
from bgs.methods.base import State


def require_shapes(model: State, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        if name not in model:
            raise BgsError(f"the model has no {name!r}: it was trained for another method")
        if model[name].shape != shape:
            raise BgsError(
                f"the model's {name!r} has shape {model[name].shape} but {shape} is needed: "
                "it was trained with another picture size, colour or parameters"
            )
