"""Methods on frames that the caller already holds, as a NumPy or Dask array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from dask import delayed

from bgs.arrays.depth import checked_levels, find_levels, scaled
from bgs.errors import UsageError
from bgs.methods import registry
from bgs.methods.bands import Band, step_frames
from bgs.methods.base import Save, State
from bgs.methods.in_process import ArrayClip, ArrayRun, Part, feed
from bgs.methods.training import check_model, train, trainable, training_positions
from bgs.numerics.blocked import LocalBlocked
from bgs.numerics.threads import core_count, single_threaded

LEVELS = "input_levels"  # in a model that was fitted on frames that had to be scaled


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
    levels: tuple[float, float] | None = None,
    **parameters: Any,
) -> Any:
    """Masks for frames (time, row, column) or RGB (time, row, column, 3): 0, 1 foreground, 2 shadow.

    A Dask array gives lazy Dask arrays. With `save` ("score", "background" or both) the result is a
    `Subtraction`. `model` comes from `fit`, and other keywords are the method's parameters.
    Frames are uint8, uint16 or floats. `levels` are the values that become 0 and 255; by default, those of
    the model or those that a sample of the frames suggests.
    """
    chosen, wanted = registry.create(method, parameters), Save.parse(save)
    if not fps > 0:
        raise UsageError(f"fps must be above 0, not {fps}")
    frames, trained = _checked(frames), None
    if isinstance(model, Mapping):
        model = dict(model)
        trained = model.pop(LEVELS, None)
    found = _levels(frames, levels, trained)
    clip = ArrayClip(frames if found is None else scaled(frames, found), fps)
    check_model(method, chosen, model, clip.shape, clip.space)
    run = _LazyRun if hasattr(frames, "dask") else _ThreadedRun
    result = run(chosen, clip, wanted, model, core_count()).result()
    return result if any(wanted) else result.mask


def fit(
    frames: Any,
    method: str,
    labels: np.ndarray | None = None,
    *,
    levels: tuple[float, float] | None = None,
    **parameters: Any,
) -> State:
    """A model for `subtract`. `labels` are boolean or masks: 1 foreground, 2 shadow, 255 unlabelled."""
    chosen = trainable(method, registry.create(method, parameters), labelled=labels is not None)
    frames = _checked(frames)
    if labels is not None and np.shape(labels) != frames.shape[:3]:
        raise UsageError(f"labels of shape {np.shape(labels)} do not fit frames of {frames.shape}")
    positions = training_positions(chosen, np.arange(len(frames)))
    frames = np.asarray(frames[positions])
    found = _levels(frames, levels)
    clip = ArrayClip(frames if found is None else scaled(frames, found))
    tile = clip.tile(chosen, range(len(positions)))
    if labels is not None:
        labels = np.asarray(labels[positions]).astype(np.uint8)
    with single_threaded():
        model = train(chosen, LocalBlocked.from_tile(tile, chosen.halo or 0, labels), clip.shape, clip.space)
    return model if found is None else model | {LEVELS: found}


def _checked(frames: Any) -> Any:
    frames = frames if hasattr(frames, "dask") else np.asarray(frames)
    if frames.ndim == 4 and frames.shape[-1] == 1:
        frames = frames[..., 0]
    if frames.shape[3:] not in ((), (3,)) or frames.ndim < 3 or not frames.size:
        raise UsageError(f"frames must be (time, row, column) or (time, row, column, 3), not {frames.shape}")
    if frames.dtype.kind != "f" and frames.dtype.name not in ("uint8", "uint16"):
        raise UsageError(f"frames must be uint8, uint16 or floats, not {frames.dtype}")
    return frames


def _levels(frames: Any, given: Any, trained: np.ndarray | None = None) -> Any:
    """None if the frames are to be used as they are."""
    if given is not None:
        return checked_levels(given)
    if frames.dtype == np.uint8:
        return None
    return find_levels(frames) if trained is None else trained


class _ThreadedRun(ArrayRun):
    def result(self) -> Subtraction:
        result = _empty_result(self, len(self.clip.frames))
        with single_threaded(), ThreadPoolExecutor(self.cores) as pool:
            self.mapper = pool.map
            list(pool.map(lambda part: _fill(result, part), self.parts()))
        return result


class _LazyRun(ArrayRun):
    """A run whose frames, bands and outputs are all delayed."""

    def result(self) -> Subtraction:
        """Dask arrays with one chunk for each part."""
        import dask.array as da

        like = _empty_result(self, 0)
        parts = [
            (len(p.frames), delayed(_filled)(like, len(p.frames), p.function, *p.args)) for p in self.parts()
        ]

        def joined(field: int) -> da.Array:
            shape, dtype = like[field].shape[1:], like[field].dtype
            return da.concatenate([da.from_delayed(part[field], (n, *shape), dtype) for n, part in parts])

        return Subtraction(*(None if array is None else joined(field) for field, array in enumerate(like)))

    def read(self, frames: range) -> Any:
        return self._chunks[frames.start // step_frames(self.clip.shape)]

    def apply(self, action: Callable[..., Any], frames: Any, *args: Any) -> list[Any]:
        bands = (delayed(band, traverse=False) for band in self.bands)
        pairs = [delayed(_feed_copy, nout=2)(band, action, frames, *args) for band in bands]
        self.bands = [pair[0] for pair in pairs]
        return [pair[1] for pair in pairs]

    @cached_property
    def _chunks(self) -> np.ndarray:
        """Cut once: slicing for each step would optimise the array's whole graph each time."""
        frames = self.clip.frames
        return frames.rechunk((step_frames(self.clip.shape), *frames.shape[1:])).to_delayed().ravel()


@single_threaded()
def _feed_copy(band: Band, *args: Any) -> tuple[Band, Any]:
    band = deepcopy(band)  # Dask may run a task twice on the same input
    return band, feed(band, *args)


@single_threaded()
def _filled(like: Subtraction, count: int, function: Callable[..., Any], *args: Any) -> Subtraction:
    result = Subtraction(*(None if a is None else np.empty((count, *a.shape[1:]), a.dtype) for a in like))
    return _fill(result, Part(range(count), function, args))


def _empty_result(run: ArrayRun, frames: int) -> Subtraction:
    shape = (frames, *run.clip.shape)
    channels = (3,) if run.method.colour_for(run.clip.space) == "rgb" else ()
    return Subtraction(
        np.empty(shape, np.uint8),
        np.empty(shape, np.float32) if run.save.score else None,
        np.empty(shape + channels, np.uint8) if run.save.background else None,
    )


def _fill(result: Subtraction, part: Part) -> Subtraction:
    """Compute a part into its frames of `result`."""
    for frame, output in zip(part.frames, part.function(*part.args), strict=True):
        result.mask[frame] = output.mask[0]
        if result.score is not None and output.score is not None:
            result.score[frame] = output.score[0]
        if result.background is not None and output.background is not None:
            planes = output.background[0]
            result.background[frame] = (
                planes[0] if result.background.ndim == 3 else np.moveaxis(planes, 0, -1)
            )
    return result
