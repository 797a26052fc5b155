"""A camera's segments joined into one lazy xarray dataset."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.delayed import delayed
from dask.task_spec import Task

from bgs.numerics.labels import NOT_ANALYSED
from bgs.numerics.poses import Course
from bgs.results.camera import CameraResults
from bgs.results.viewpoint import Scenes
from bgs.store.ledger import fetch_all
from bgs.store.segment import MASK_VALUES, Segment
from bgs.time import Period

CHUNK_PIXELS = 1 << 25
VARIABLES: dict[str, tuple[Any, Any]] = {
    "mask": (np.uint8, NOT_ANALYSED),
    "score": (np.float32, np.nan),
    "background": (np.uint8, 0),
}


def dataset(layers: Sequence[CameraResults], period: Period) -> xr.Dataset:
    """A camera's frames in order of time. Only times are read now, and smaller pictures are padded."""
    camera, found = layers[0], [layer.segments(period) for layer in layers]
    segments = [segment for own in found for segment in own]
    columns = fetch_all(camera.ledger.root, lambda segment: (segment.times(), segment.numbers()), segments)
    times, numbers = (np.concatenate([np.empty(0, np.int64), *(pair[i] for pair in columns)]) for i in (0, 1))
    shape = tuple(max((segment.shape[axis] for segment in segments), default=0) for axis in (0, 1))
    channels = max((segment.channels for segment in segments), default=1)
    settings = camera.record.get("settings", {})
    variables = {}
    for name in ("mask", *settings.get("save", ())):
        extra = {"channel": channels} if name == "background" and channels > 1 else {}
        values = _joined(name, segments, (*shape, *extra.values()))
        variables[name] = (("time", "y", "x", *extra), values, MASK_VALUES if name == "mask" else {})
    scenes = [layer.scenes(period) for layer in layers]
    if any(scenes):
        variables |= _poses(scenes, found)
    clock = times.astype("datetime64[us]" if camera.dated else "timedelta64[us]")
    joined = xr.Dataset(variables, {"time": clock, "frame": ("time", numbers)}, {"camera": camera.name})
    if len(layers) > 1:
        counts, order = (
            [sum(segment.frames for segment in own) for own in found],
            np.argsort(times, kind="stable"),
        )
        joined = joined.assign_coords(layer=("time", np.repeat([own.layer for own in layers], counts)))
        joined, times = joined.isel(time=order), times[order]
    return joined.isel(time=slice(*np.searchsorted(times, [period.start, period.stop])))


def _poses(scenes: Sequence[Scenes | None], layers: Sequence[Sequence[Segment]]) -> dict[str, Any]:
    """Each frame's `view`, and its `transform` to the plane of the day's first frame in that view."""
    views, transforms = [], []
    for own, segments in zip(scenes, layers, strict=True):
        for segment in segments:
            course = delayed(partial(_course, own, segment))()
            views.append(da.from_delayed(course[1], (segment.frames,), np.int32))
            transforms.append(da.from_delayed(course[2], (segment.frames, 3, 3), float))
    if not views:
        return {}
    return {
        "view": ("time", da.concatenate(views), {}),
        "transform": (("time", "row", "column"), da.concatenate(transforms), {}),
    }


def _course(scenes: Scenes | None, segment: Segment) -> tuple[np.ndarray, ...]:
    return tuple(scenes.course(segment) if scenes else Course.fixed(segment.times()))


def _joined(name: str, segments: Sequence[Segment], frame: tuple[int, ...]) -> da.Array:
    dtype, _ = VARIABLES[name]
    if not segments:
        return da.empty((0, *frame), dtype=dtype, chunks=-1)
    length = max(1, CHUNK_PIXELS // (frame[0] * frame[1]))
    runs = [
        (s, range(s.frames)[first : first + length]) for s in segments for first in range(0, s.frames, length)
    ]
    label = f"{name}-{tokenize([segment.group.url for segment in segments], frame)}"
    keys = [(label, number, *[0] * len(frame)) for number in range(len(runs))]
    graph = {key: Task(key, _read, name, *run, frame) for key, run in zip(keys, runs, strict=True)}
    return da.Array(graph, label, (tuple(len(run) for _, run in runs), *((size,) for size in frame)), dtype)


def _read(name: Any, segment: Segment, frames: range, frame: tuple[int, ...]) -> np.ndarray:
    dtype, fill = VARIABLES[name]
    result = np.full((len(frames), *frame), fill, dtype)
    values = segment.masks(frames) if name == "mask" else segment.extras(name, frames)
    for out, value in zip(result, values, strict=True):
        if value is not None:
            out[: segment.shape[0], : segment.shape[1]] = value if value.ndim == out.ndim else value[..., 0]
    return result
