"""`subtract` for a Dask array: a graph over its frames, with nothing computed yet."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from bgs.arrays.subtract import Subtraction, band_tile, empty_result, fill
from bgs.methods.bands import Band, band_rows, finish, step_frames
from bgs.methods.base import Method, OnlineMethod, Output, Save, State
from bgs.methods.in_process import ArrayClip, label_window
from bgs.numerics.threads import core_count, single_threaded


def subtract_lazily(method: Method, clip: ArrayClip, save: Save, model: State | None) -> Subtraction:
    like = empty_result(method, clip, save, 0)
    if isinstance(method, OnlineMethod):
        parts = list(_steps(method, clip, save, model, like))
    else:
        label = delayed(_label_window)
        parts = [
            (len(w.own), label(method, clip.part(w.context).frames, clip.fps, w.inside, save))
            for w in clip.windows(method)
        ]

    def joined(field: int) -> da.Array:
        shape, dtype = like[field].shape[1:], like[field].dtype
        return da.concatenate([da.from_delayed(part[field], (n, *shape), dtype) for n, part in parts])

    return Subtraction(*(None if array is None else joined(field) for field, array in enumerate(like)))


def _steps(
    method: OnlineMethod, clip: ArrayClip, save: Save, model: State | None, like: Subtraction
) -> Iterator[tuple[int, Any]]:
    training = clip.frames[: 1 if model else method.training_frames]
    fresh = (
        Band(method, own, clip.shape, clip.fps, model) for own in band_rows(method, clip.shape, core_count())
    )
    bands = [delayed(_start)(delayed(band, traverse=False), training) for band in fresh]
    steps = clip.frames.rechunk((step_frames(clip.shape), *clip.frames.shape[1:]))
    for count, frames in zip(steps.chunks[0], steps.to_delayed().ravel(), strict=True):
        stepped = [delayed(_step, nout=2)(band, frames, save) for band in bands]
        bands = [pair[0] for pair in stepped]
        yield count, delayed(_join)(method, [pair[1] for pair in stepped], like)


@single_threaded()
def _label_window(method: Method, frames: np.ndarray, fps: float, inside: range, save: Save) -> Subtraction:
    clip = ArrayClip(frames, fps)
    return fill(empty_result(method, clip, save, len(inside)), 0, label_window(method, clip, inside, save))


@single_threaded()
def _start(band: Band, frames: np.ndarray) -> Band:
    band = deepcopy(band)
    band.start(band_tile(band, frames))
    return band


@single_threaded()
def _step(band: Band, frames: np.ndarray, save: Save) -> tuple[Band, Output]:
    band = deepcopy(band)  # Dask may run a task twice on the same input
    return band, band.step(band_tile(band, frames), save)


@single_threaded()
def _join(method: Method, bands: list[Output], like: Subtraction) -> Subtraction:
    count = len(bands[0].mask)
    result = Subtraction(*(None if a is None else np.empty((count, *a.shape[1:]), a.dtype) for a in like))
    return fill(result, 0, finish(method, bands))
