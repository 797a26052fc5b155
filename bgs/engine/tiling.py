"""Decoding into Zarr tiles: for good (`bgs ingest`), or as a stage from which workers load blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from bgs.engine.clip import Clip, TileCut, tiles_of
from bgs.engine.crew import Crew
from bgs.engine.digest import Sink
from bgs.engine.unit import Unit
from bgs.footage.index import Damaged
from bgs.location import Location
from bgs.numerics.picture import Picture
from bgs.store.tiles import Tiles


def store_pictures(tiles: Tiles, first: int, items: Iterable[Picture | Damaged]) -> dict[int, str]:
    """Write from the start of a chunk on, and give the causes for the frames that were damaged."""
    damage: dict[int, str] = {}
    remaining = iter(items)
    while run := list(islice(remaining, tiles.chunk_frames)):
        tiles.write(first, [item if isinstance(item, Picture) else None for item in run])
        damage |= {frame: item.cause for frame, item in enumerate(run, first) if isinstance(item, Damaged)}
        first += len(run)
    return damage


def chunk_runs(tiles: Tiles, cores: int) -> list[range]:
    """The frames, shared out so that each chunk has one writer."""
    length = tiles.chunk_frames * -(-tiles.frames // (tiles.chunk_frames * cores))
    return [range(first, min(tiles.frames, first + length)) for first in range(0, tiles.frames, length)]


def _stage(tiles: Tiles, clip: Clip, frames: range) -> dict[int, str]:
    return store_pictures(tiles, frames.start, clip.pictures(frames))


@contextmanager
def staged(crew: Crew, clip: Clip, folder: Location) -> Iterator[Clip]:
    """The clip as tiles: as it is if it already is, or else written to `folder` for the time being."""
    if clip.tiled:
        yield clip
        return
    tiles = Tiles(folder, len(clip), clip.shape, clip.space)
    tiles.create()
    found = crew.results(
        [crew.submit("stage", _stage, tiles, clip, run) for run in chunk_runs(tiles, crew.cluster.cores)]
    )
    damage = {frame: cause for part in found for frame, cause in part.items()}
    yield replace(clip, cuts=[TileCut(tiles, np.arange(len(clip)), damage)])
    folder.remove()


def tile_damage(clip: Clip) -> list[Damaged | None]:
    """An entry for each frame of a tiled clip."""
    cuts = [cut for cut in clip.cuts if isinstance(cut, TileCut)]
    return [
        Damaged(cut.damage[p]) if p in cut.damage else None for cut in cuts for p in cut.positions.tolist()
    ]


def _ingest(sink: Sink, clip: Clip, frames: range) -> dict[int, str]:
    def kept(frame: int, item: Picture | Damaged) -> Picture | Damaged:
        if isinstance(item, Damaged) and item.transient and frame in sink.inherited:
            earlier, position = sink.inherited[frame]
            return next(tiles_of(earlier).read([position]))
        return item

    return store_pictures(tiles_of(sink.segment), frames.start, map(kept, frames, clip.pictures(frames)))


def _complete(sink: Sink, *found: dict[int, str]) -> None:
    tiles_of(sink.segment).create()
    damage = sink.damage_runs({frame: cause for part in found for frame, cause in part.items()})
    sink.segment.complete(sink.times, sink.numbers, {}, damage=damage, versions=sink.versions)


def run_ingest(unit: Unit, crew: Crew) -> None:
    for span in unit.to_do:
        clip, sink = unit.plan.clip(span.own), Sink.of(unit.plan, span)
        runs = chunk_runs(tiles_of(span.segment), unit.cores)
        crew.wait(
            crew.submit(
                "write", _complete, sink, *(crew.submit("ingest", _ingest, sink, clip, run) for run in runs)
            )
        )
        unit.finished(span)
