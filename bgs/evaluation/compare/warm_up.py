"""A short warm-up run on every worker, so that no method is timed while its kernels compile or load."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bgs.analysis.warm_up import warm_up_analysis
from bgs.engine.clip import Clip, tile_slices
from bgs.engine.cluster.failures import run_task
from bgs.engine.planning.resolve import ResolvedJob
from bgs.engine.settings import CameraSettings
from bgs.methods.in_process import ArrayClip, label_frames
from bgs.methods.training import check_model
from bgs.numerics.picture import to_tile
from bgs.results.pictures import fitted
from bgs.store.segment import Segment

if TYPE_CHECKING:
    from distributed import Client

FRAMES = 40
LONGEST_SIDE = 160


def warm_up(client: Client, job: ResolvedJob) -> None:
    """`job` is one on a tile store. Kernels differ by colour space, so each is run."""
    samples = {
        segment.space: (settings, segment)
        for name, settings in job.settings.items()
        if (tiles := job.listed[name].tiles)
        for day in job.listed[name].days
        for segment in tiles.day(day).segments()
    }
    client.gather(
        [
            client.submit(
                run_task,
                None,
                _warm_up_method,
                *sample,
                workers=[worker],
                allow_other_workers=True,
                pure=False,
            )
            for worker in client.nthreads()
            for sample in samples.values()
        ]
    )


def _warm_up_method(settings: CameraSettings, segment: Segment) -> None:
    assert settings.method and settings.name
    method, model = settings.method, settings.model.read() if settings.model else None
    shape = settings.shape_for(segment.source_shape)
    check_model(settings.name, method, model, shape, segment.space)
    times = segment.times()[:FRAMES]
    clip = Clip(tile_slices([segment], times), times, np.ones(len(times), bool), shape, segment.space)
    clip = clip if model else replace(clip, shape=fitted(shape, LONGEST_SIDE))
    if pictures := [picture for picture in clip.read(range(len(clip))) if picture]:
        frames = np.moveaxis(to_tile(pictures, method.colour_for(segment.space)), 1, -1)
        frames = frames[..., 0] if frames.shape[-1] == 1 else frames
        for _ in label_frames(method, ArrayClip(frames), settings.save, model):
            pass
    warm_up_analysis()
