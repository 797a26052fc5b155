"""Batch methods: a window is staged as tiles, loaded as blocks, decomposed, and labelled."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, cast

import numpy as np

from bgs.engine.clip import Clip
from bgs.engine.cluster.blocks import ClusterBlocked
from bgs.engine.cluster.tasks import Cluster, TaskGroup
from bgs.engine.graphs.segments import Opened, Part, Sink, encode_bands, open_segment, surveyed, write_segment
from bgs.engine.graphs.tiles import staged, tile_damage
from bgs.engine.graphs.unit import Graph, Run, method_memory
from bgs.engine.planning.work import PlannedSegment
from bgs.engine.settings import CameraSettings
from bgs.errors import UsageError
from bgs.footage.index import Damaged
from bgs.methods.bands import label_block, step_frames
from bgs.methods.base import BatchMethod, Method, Output, State
from bgs.numerics.blocked import Block, block_rows, with_halo
from bgs.numerics.devices import CPU, require_device
from bgs.numerics.picture import Picture, to_tile
from bgs.store.segment import Segment
from bgs.store.tiles import Tiles

if TYPE_CHECKING:
    from bgs.methods.robust_pca.pcp import Pursuit

REMEDY = "lower --set window= or --height"
_solving: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # by worker


def require_memory(cluster: Cluster, needed: int, what: str, remedy: str) -> None:
    """Refuse work that the cluster cannot hold."""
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
    tasks: TaskGroup, method: Method, clip: Clip, frames: np.ndarray, labels: Tiles | None = None
) -> ClusterBlocked:
    """These frames of a tiled clip, none of them damaged, as a matrix on the cluster."""
    parts = [(method, clip, frames, own, labels) for own in block_rows(*clip.shape)]
    return ClusterBlocked(tasks, _load_block, parts, len(frames), clip.shape[0] * clip.shape[1])


def _encode(sink: Sink, first: int, damage: Sequence[Damaged | None], *groups: list[Output]) -> Part:
    return encode_bands(sink, first, damage, [band for group in groups for band in group])


def _open(planned: PlannedSegment, settings: CameraSettings) -> Opened:
    return surveyed(open_segment(planned, settings))


def _on_device(method: Method | None) -> bool:
    return getattr(method, "device", CPU) != CPU


async def _require_devices(cluster: Cluster, method: Pursuit, segment: Segment) -> None:
    """Before any decoding, ask the workers that would get the window whether their devices can hold it."""
    groups = min(len(block_rows(*segment.shape)), cluster.cores)
    entries = method.window * segment.shape[0] * segment.shape[1]
    with cluster.tasks("device") as tasks:
        checks = []
        for worker, held in Counter(await tasks.pin(groups)).items():
            needed = method.device_bytes(entries * held // groups, segment.channels)
            checks.append(tasks.submit("check", require_device, method.device, needed, REMEDY, on=worker))
        await tasks.wait(*checks)


def _solve(method: BatchMethod, matrix: ClusterBlocked) -> State:
    """Windows take turns on a worker's device, so that it needs room for only one."""
    with ExitStack() as held:
        for worker in sorted(set(matrix.tasks.pinned)) if _on_device(method) else ():
            held.enter_context(_solving[worker])
        return method.solve(matrix)


def _decompose(run: Run, tasks: TaskGroup, opened: Opened) -> None:
    sink, context, own = opened
    method, save = cast(BatchMethod, sink.settings.method), sink.settings.save
    with staged(tasks, context, run.unit.ledger.stage / sink.segment.id) as clip:
        damage = tile_damage(clip)
        good = np.flatnonzero([entry is None for entry in damage])
        if len(good):
            matrix = load_blocks(tasks, method, clip, good)
            solution = _solve(method, matrix)
            if not solution.get("converged", True):
                run.progress.warnings.add(
                    "a decomposition stopped short of its tolerance; its masks are approximate"
                )
        step, parts = step_frames(clip.shape), []
        for first in range(0, len(own), step):
            frames = own[first : first + step]
            rows = range(*np.searchsorted(good, [frames.start, frames.stop]).tolist())
            bands = matrix.inspect("label", label_block, method, solution, rows, save) if rows else []
            parts.append(
                tasks.submit("detect", _encode, sink, first, damage[frames.start : frames.stop], *bands)
            )
            tasks.block(tasks.wait(*parts[-3:-2]))
        tasks.block(tasks.wait(tasks.submit("commit", write_segment, sink, *parts)))


async def _run(run: Run, tasks: TaskGroup) -> None:
    (planned,) = run.to_do
    if _on_device(method := run.unit.settings.method):
        await _require_devices(tasks.cluster, cast("Pursuit", method), planned.segment)
    opened = await tasks.call("open", _open, planned, run.unit.settings)
    solver = ThreadPoolExecutor(1, "bgs-solver")  # a solver is a plain function that waits for each round
    try:
        await asyncio.wrap_future(solver.submit(_decompose, run, tasks, opened))
    finally:
        solver.shutdown(wait=False)
    run.finished(planned)


GRAPH = Graph(_run, method_memory, pinned=True, per_core=1, remedy=REMEDY)
