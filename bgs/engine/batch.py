"""Batch methods: a window is staged as tiles, loaded as blocks, decomposed, and labelled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bgs.engine.clip import Clip
from bgs.engine.cluster_blocks import ClusterBlocked
from bgs.engine.crew import Cluster, Crew
from bgs.engine.digest import Part, Sink, digest_bands, write_segment
from bgs.engine.tiling import staged, tile_damage
from bgs.engine.unit import Unit
from bgs.errors import UsageError
from bgs.footage.index import Damaged
from bgs.methods.bands import label_block, step_frames
from bgs.methods.base import BatchMethod, Method, Output
from bgs.numerics.blocked import Block, block_rows, with_halo
from bgs.numerics.picture import Picture, to_tile
from bgs.store.tiles import Tiles


def require_memory(cluster: Cluster, needed: int, what: str, remedy: str) -> None:
    if needed > cluster.memory:
        raise UsageError(
            f"{what} needs {needed:,} bytes ({needed / 1e9:.1f} GB) of memory, but the cluster has"
            f" {max(0, cluster.memory) / 1e9:.1f} GB to spare: {remedy}, or add workers"
        )


def _load_block(method: Method, clip: Clip, frames: np.ndarray, own: range, labels: Tiles | None) -> Block:
    rows = with_halo(own, method.halo or 0, clip.shape[0])
    colour = method.colour_for(clip.space)
    data = np.empty((len(frames), method.channels_for(clip.space), len(rows), clip.shape[1]), np.uint8)
    for tile, picture in zip(data, clip.pictures(frames, rows), strict=True):
        assert isinstance(picture, Picture)
        tile[:] = to_tile([picture], colour)[0]
    truth = None if labels is None else np.stack([picture.planes[0] for picture in labels.read(frames, rows)])
    return Block(data, rows, own, truth)


def load_blocks(
    crew: Crew, method: Method, clip: Clip, frames: np.ndarray, labels: Tiles | None = None
) -> ClusterBlocked:
    """These frames of a tiled clip, none of them damaged, as a matrix on the cluster."""
    parts = [(method, clip, frames, own, labels) for own in block_rows(*clip.shape)]
    return ClusterBlocked(crew, _load_block, parts, len(frames), clip.shape[0] * clip.shape[1])


def _digest(sink: Sink, first: int, damage: Sequence[Damaged | None], *groups: list[Output]) -> Part:
    return digest_bands(sink, first, damage, [band for group in groups for band in group])


def run_batch(unit: Unit, crew: Crew) -> None:
    method, save = unit.plan.settings.method, unit.plan.settings.save
    assert isinstance(method, BatchMethod)
    for span in unit.to_do:
        sink, segment = Sink.of(unit.plan, span), span.segment
        with staged(crew, unit.plan.clip(span.context), unit.plan.ledger.stage / segment.id) as clip:
            damage = tile_damage(clip)
            good = np.flatnonzero([entry is None for entry in damage])
            if len(good):
                matrix = load_blocks(crew, method, clip, good)
                solution = method.solve(matrix)
                if not solution.get("converged", True):
                    unit.progress.warn(
                        "a decomposition stopped short of its tolerance; its masks are approximate"
                    )
            window = range(*np.searchsorted(clip.times, span.own).tolist())
            step, parts = step_frames(clip.shape), []
            for first in range(0, len(window), step):
                frames = window[first : first + step]
                rows = range(*np.searchsorted(good, [frames.start, frames.stop]).tolist())
                bands = matrix.inspect("label", label_block, method, solution, rows, save) if rows else []
                parts.append(
                    crew.submit("digest", _digest, sink, first, damage[frames.start : frames.stop], *bands)
                )
                crew.wait(*parts[-3:-2])
            crew.wait(crew.submit("write", write_segment, sink, *parts))
        unit.finished(span)
