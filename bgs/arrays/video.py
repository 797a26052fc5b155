"""A video file as a lazy Dask array."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np

from bgs.errors import BgsError, UsageError, blaming
from bgs.footage.images import index_images
from bgs.footage.index import Damaged, FrameIndex
from bgs.footage.timeline import FileSlice
from bgs.footage.video import index_video
from bgs.location import Location
from bgs.text import say
from bgs.time import SECOND

CHUNK_BYTES = 32 << 20  # a chunk ends at the next keyframe after so many
MOST_CHUNK_BYTES = 512 << 20  # or here, and then the next decodes the same frames again


def open_video(
    path: str | os.PathLike[str], *, source_fps: float | None = None, damaged: str = "raise"
) -> Any:
    """A video or a folder of numbered images, on disk or S3, as a Dask array that decodes on demand.

    It is uint8 RGB (time, row, column, 3), or (time, row, column) if grey. Its attributes `fps` and `seconds`
    are the mean rate and each frame's time. A damaged frame raises BgsError, unless `damaged` is "black".
    """
    import dask.array as da
    from dask.base import tokenize

    if damaged not in ("raise", "black"):
        raise UsageError(f'damaged is "raise" or "black", not {damaged!r}')
    if source_fps is not None and not 0 < source_fps < np.inf:
        raise UsageError(f"source_fps must be above 0, not {source_fps}")
    location = Location.parse(path)
    with blaming(location):
        if not location.exists():
            raise BgsError(f"{location} does not exist")
        images = not location.is_file()
        index = (index_images if images else index_video)(location, source_fps)
    if not len(index):
        raise BgsError(f"{location}: {index.losses[0].cause}")
    for loss in index.losses:
        say(f"{location}: the array lacks footage at {loss.start / SECOND:.1f} s: {loss.cause}")
    height, width, _, levels = index.formats[index.frames["format"][0]]
    shape = (height, width) if all(form.space == "grey" for form in index.formats) else (height, width, 3)
    name = f"open_video-{tokenize(location.url, index.frames['stamp'], damaged)}"
    chunks, tasks = _chunks(index, int(np.prod(shape))), {}
    for number, chunk in enumerate(chunks):
        first, excerpt = index.excerpt(chunk.start, chunk.stop)
        part = FileSlice(location, images, False, excerpt, np.array(chunk) - first, levels)
        tasks[(name, number, *(0 for _ in shape))] = (partial(_decode, part, shape, damaged),)
    frames: Any = da.Array(tasks, name, (tuple(map(len, chunks)), *((side,) for side in shape)), np.uint8)
    frames.fps, frames.seconds = len(index) * SECOND / index.duration, index.frames["offset"] / SECOND
    return frames


def _chunks(index: FrameIndex, frame_bytes: int) -> list[range]:
    keys = np.append(np.flatnonzero(index.frames["key"]), len(index))
    least, most = (max(1, limit // frame_bytes) for limit in (CHUNK_BYTES, MOST_CHUNK_BYTES))
    chunks, first = [], 0
    while first < len(index):
        stop = min(int(keys[np.searchsorted(keys, min(first + least, len(index)))]), first + most)
        chunks.append(range(first, stop))
        first = stop
    return chunks


def _decode(part: FileSlice, shape: tuple[int, ...], damaged: str) -> np.ndarray:
    frames = np.zeros((len(part.positions), *shape), np.uint8)
    with blaming(part.location):
        for frame, at, item in zip(frames, part.positions, part.read(np.arange(len(frames))), strict=True):
            if not isinstance(item, Damaged):
                picture = item.resized((shape[0], shape[1]))
                frame[:] = picture.to_array() if shape[2:] else picture.planes[0]
            elif damaged == "raise" or item.transient:
                where = f"{part.location} at {part.index.frames['offset'][at] / SECOND:.2f} s"
                advice = "" if item.transient else '; damaged="black" reads past it'
                raise BgsError(f"{where}: {item.cause}{advice}")
    return frames
