"""Decoding into Zarr tiles: for good (`bgs ingest`), or as a stage from which workers load blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from bgs.engine.clip import Clip, TileSlice, tiles_of
from bgs.engine.cluster.tasks import TaskGroup
from bgs.engine.graphs.segments import Opened, open_segment
from bgs.engine.graphs.unit import Graph, Run, inputs
from bgs.engine.planning.work import Unit
from bgs.footage.index import Damaged
from bgs.location import Location
from bgs.numerics.picture import Picture
from bgs.store.tiles import Tiles


def store_pictures(tiles: Tiles, first: int, items: Iterable[Picture | Damaged]) -> dict[int, Damaged]:
    """Write from the start of a chunk on, and give the frames that were damaged."""
    damage: dict[int, Damaged] = {}
    remaining = iter(items)
    while run := list(islice(remaining, tiles.chunk_frames)):
        tiles.write(first, [item if isinstance(item, Picture) else None for item in run])
        damage |= {frame: item for frame, item in enumerate(run, first) if isinstance(item, Damaged)}
        first += len(run)
    return damage


def chunk_runs(tiles: Tiles, cores: int) -> list[range]:
    """The frames, shared out so that each chunk has one writer."""
    length = tiles.chunk_frames * -(-tiles.frames // (tiles.chunk_frames * cores))
    return [range(first, min(tiles.frames, first + length)) for first in range(0, tiles.frames, length)]


def _stage(tiles: Tiles, clip: Clip, frames: range) -> dict[int, Damaged]:
    return store_pictures(tiles, frames.start, clip.pictures(frames))


@contextmanager
def staged(tasks: TaskGroup, clip: Clip, folder: Location) -> Iterator[Clip]:
    """The clip as tiles: as it is if it already is, or else written to `folder` for the time being."""
    tiles = Tiles(folder, len(clip), clip.shape, clip.space)
    runs = chunk_runs(tiles, tasks.cluster.cores)
    if clip.tiled:
        found = [tasks.submit("screen", Clip.faults, clip, run) for run in runs]
        yield clip.with_faults(*tasks.block(tasks.gather(found)))
        return
    tiles.create()
    parts = [tasks.submit("stage", _stage, tiles, clip, run) for run in runs]
    damage = {frame: why for part in tasks.block(tasks.gather(parts)) for frame, why in part.items()}
    yield replace(clip, slices=[TileSlice(tiles, np.arange(len(clip)), damage)], lookout=None)
    folder.remove()


def tile_damage(clip: Clip) -> list[Damaged | None]:
    """An entry for each frame of a tiled clip."""
    parts = [part for part in clip.slices if isinstance(part, TileSlice)]
    return [part.damage.get(position) for part in parts for position in part.positions.tolist()]


def _ingest(opened: Opened, frames: range) -> dict[int, Damaged]:
    sink, clip, _ = opened

    def kept(frame: int, item: Picture | Damaged) -> Picture | Damaged:
        earlier = sink.inherited.get(frame) if isinstance(item, Damaged) else None
        if earlier and not isinstance(earlier, Damaged):
            return next(tiles_of(earlier[0]).read([earlier[1]]))
        return item

    return store_pictures(tiles_of(sink.segment), frames.start, map(kept, frames, clip.pictures(frames)))


def _complete(opened: Opened, *found: dict[int, Damaged]) -> None:
    tiles_of(opened.sink.segment).create()
    opened.sink.complete({}, {frame: why for part in found for frame, why in part.items()}, revision=1)


async def _run(run: Run, tasks: TaskGroup) -> None:
    (planned,) = run.to_do
    segment = planned.segment
    opened = tasks.submit("open", open_segment, planned, run.unit.settings, inputs=inputs(segment))
    runs = chunk_runs(tiles_of(segment), run.share(tasks.cluster.cores))
    parts = [
        tasks.submit("ingest", _ingest, opened, r, inputs=inputs(segment, r.start, r.stop)) for r in runs
    ]
    await tasks.wait(tasks.submit("commit", _complete, opened, *parts, inputs=inputs(segment, len(runs))))
    run.finished(planned)


def _memory(unit: Unit) -> int:
    height, width = unit.segments[0].segment.shape
    return 64 * height * width


GRAPH = Graph(_run, _memory, pinned=False, per_core=2)
