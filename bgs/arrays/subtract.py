"""Methods on frames that the caller already holds, as a NumPy or Dask array."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from bgs.errors import UsageError
from bgs.methods import registry
from bgs.methods.bands import Band, band_rows, finish, step_frames
from bgs.methods.base import Method, OnlineMethod, Output, Save, State
from bgs.methods.in_process import ArrayClip, label_window
from bgs.methods.training import check_model, train, trainable, training_positions
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.threads import core_count, single_threaded


class Subtraction(NamedTuple):
    """`mask` and `score` are (time, row, column); `background` also has a last axis if it is RGB."""

    mask: Any
    score: Any = None
    background: Any = None


def subtract(
    frames: Any,
    method: str = registry.DEFAULT,
    *,
    fps: float = 25.0,
    model: State | None = None,
    save: str | Iterable[str] = (),
    **parameters: Any,
) -> Any:
    """Masks for uint8 frames (time, row, column) or RGB (time, row, column, 3): 0, 1 foreground, 2 shadow.

    A Dask array gives lazy Dask arrays. With `save` ("score", "background" or both) the result is a
    `Subtraction`. `model` comes from `fit`, and other keywords are the method's parameters.
    """
    chosen, wanted = registry.create(method, parameters), Save.parse(save)
    if not fps > 0:
        raise UsageError(f"fps must be above 0, not {fps}")
    clip = ArrayClip(_checked(frames), fps)
    check_model(method, chosen, model, clip.shape, clip.space)
    if hasattr(frames, "dask"):
        from bgs.arrays.lazy import subtract_lazily

        result = subtract_lazily(chosen, clip, wanted, model)
    else:
        result = _subtract_now(chosen, clip, wanted, model)
    return result if any(wanted) else result.mask


def fit(frames: Any, method: str, labels: np.ndarray | None = None, **parameters: Any) -> State:
    """A model for `subtract`. `labels` are boolean or masks: 1 foreground, 2 shadow, 255 unlabelled."""
    chosen = trainable(method, registry.create(method, parameters), labelled=labels is not None)
    clip = ArrayClip(_checked(frames))
    if labels is not None and np.shape(labels) != clip.frames.shape[:3]:
        raise UsageError(f"labels of shape {np.shape(labels)} do not fit frames of {clip.frames.shape}")
    positions = training_positions(chosen, np.arange(len(clip.frames)))
    tile = ArrayClip(np.asarray(clip.frames[positions])).tile(chosen, range(len(positions)))
    if labels is not None:
        labels = np.asarray(labels[positions]).astype(np.uint8)
    with single_threaded():
        return train(chosen, LocalBlocked.from_tile(tile, chosen.halo or 0, labels), clip.shape, clip.space)


def _checked(frames: Any) -> Any:
    frames = frames if hasattr(frames, "dask") else np.asarray(frames)
    if frames.ndim == 4 and frames.shape[-1] == 1:
        frames = frames[..., 0]
    if frames.shape[3:] not in ((), (3,)) or frames.ndim < 3 or not frames.size:
        raise UsageError(f"frames must be (time, row, column) or (time, row, column, 3), not {frames.shape}")
    if frames.dtype != np.uint8:
        raise UsageError(f"frames must be uint8 (0 to 255), not {frames.dtype}")
    return frames


def empty_result(method: Method, clip: ArrayClip, save: Save, frames: int) -> Subtraction:
    shape = (frames, *clip.shape)
    channels = (3,) if method.colour_for(clip.space) == "rgb" else ()
    return Subtraction(
        np.empty(shape, np.uint8),
        np.empty(shape, np.float32) if save.score else None,
        np.empty(shape + channels, np.uint8) if save.background else None,
    )


def fill(result: Subtraction, first: int, outputs: Iterable[Output]) -> Subtraction:
    for frame, output in enumerate(outputs, first):
        result.mask[frame] = output.mask[0]
        if result.score is not None and output.score is not None:
            result.score[frame] = output.score[0]
        if result.background is not None and output.background is not None:
            planes = output.background[0]
            result.background[frame] = (
                planes[0] if result.background.ndim == 3 else np.moveaxis(planes, 0, -1)
            )
    return result


def band_tile(band: Band, frames: np.ndarray) -> np.ndarray:
    clip = ArrayClip(frames[:, band.rows.start : band.rows.stop])
    return clip.tile(band.method, range(len(frames)))


def _subtract_now(method: Method, clip: ArrayClip, save: Save, model: State | None) -> Subtraction:
    result = empty_result(method, clip, save, len(clip.frames))
    cores = core_count()
    with single_threaded(), ThreadPoolExecutor(cores) as pool:
        if not isinstance(method, OnlineMethod):
            labelled = (
                pool.submit(
                    fill, result, w.own.start, label_window(method, clip.part(w.context), w.inside, save)
                )
                for w in clip.windows(method)
            )
            for window in list(labelled):
                window.result()
            return result
        bands = [
            Band(method, own, clip.shape, clip.fps, model) for own in band_rows(method, clip.shape, cores)
        ]
        training = clip.frames[: 1 if model else method.training_frames]
        list(pool.map(lambda band: band.start(band_tile(band, training)), bands))
        step = step_frames(clip.shape)
        for first in range(0, len(clip.frames), step):
            frames = [clip.frames[first : first + step]] * len(bands)
            outputs = pool.map(lambda band, part: band.step(band_tile(band, part), save), bands, frames)
            fill(result, first, finish(method, list(outputs)))
    return result
