"""`--dry-run`: what a job would do, judged from names and sizes alone. No video is opened."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bgs.engine.camera import CameraJob
from bgs.engine.job import Job
from bgs.engine.period import iso
from bgs.engine.settings import Settings
from bgs.engine.source import FootageSource
from bgs.engine.survey import Survey, survey
from bgs.methods import registry
from bgs.methods.base import BatchMethod, OnlineMethod
from bgs.numerics.threads import core_count
from bgs.numerics.units import SECOND

# Round figures for surveillance H.264 on one core. Real footage is within a few times of them.
PIXELS_PER_BYTE = {"video": 150, "images": 4}
DECODED_PIXELS_PER_S = 700e6
PIXELS_PER_S = {"default": 900e6, "basic": 800e6, "mixture": 400e6, "fuzzy": 300e6, "robust PCA": 15e6}
OTHER_PIXELS_PER_S = 120e6
STORED_BYTES_PER_PIXEL = {"mask": 0.002, "score": 3.0, "background": 0.8, "tiles": 0.4}
LEAST_GAP = 2 * SECOND


@dataclass(frozen=True)
class Estimate:
    cameras: list[dict[str, Any]]
    gaps: list[dict[str, Any]]
    plan: list[str]
    cores: int
    seconds: float
    stored_bytes: int
    notes: list[str]


def estimate(job: Job) -> Estimate:
    found = survey(job)
    rows: list[dict[str, Any]] = []
    gaps = []
    for name, settings in found.settings.items():
        camera = CameraJob(found, name)
        listings = [
            listing
            for day, listing in camera.source.days.items()
            if found.period.overlaps(*camera.owned(day))
        ]
        to_do = [camera.record["days"][day]["listing"] for day in camera.days_to_do(found.period)]
        images = isinstance(camera.source, FootageSource) and camera.source.files["images"][0].as_py()
        pixels = sum(listing["size"] for listing in to_do) * PIXELS_PER_BYTE["images" if images else "video"]
        missing = _gaps(found, camera)
        gaps += [
            {"camera": name, "start": iso(a), "end": iso(b), "duration_s": (b - a) / SECOND}
            for a, b in missing
        ]
        spanned = camera.source.dated and bool(listings)
        saved = ["mask", *settings.describe()["save"]] if settings.method else ["tiles"]
        rate = (
            PIXELS_PER_S.get(registry.family(settings.name), OTHER_PIXELS_PER_S) if settings.name else 400e6
        )
        rows.append(
            {
                "camera": name,
                "files": sum(listing.files for listing in listings),
                "bytes": sum(listing.size for listing in listings),
                "start": iso(listings[0].start) if spanned else None,
                "end": iso(listings[-1].stop) if spanned else None,
                "gaps": len(missing),
                "days_to_do": len(to_do),
                "core_seconds": round(pixels / DECODED_PIXELS_PER_S + pixels / rate, 1),
                "stored_bytes": round(pixels * sum(STORED_BYTES_PER_PIXEL[kind] for kind in saved)),
            }
        )
    tiled = not all(isinstance(camera, FootageSource) for camera in found.cameras.values())
    plan = sorted({_route(settings, tiled) for settings in found.settings.values()})
    cores = job.workers or core_count()
    work, stored = (sum(row[name] for row in rows) for name in ("core_seconds", "stored_bytes"))
    return Estimate(rows, gaps, plan, cores, work / cores, stored, found.notes)


def _gaps(found: Survey, camera: CameraJob) -> list[tuple[int, int]]:
    source = camera.source
    if not (isinstance(source, FootageSource) and source.dated):
        return []
    starts, stops = source.estimated_spans(source.files)
    stops = np.maximum.accumulate(stops)
    after = np.flatnonzero(starts[1:] - stops[:-1] > LEAST_GAP)
    gaps = zip(stops[after].tolist(), starts[after + 1].tolist(), strict=True)
    return [gap for gap in gaps if found.period.overlaps(*gap)]


def _route(settings: Settings, tiled: bool) -> str:
    method, origin = settings.method, "stored tiles" if tiled else "decoder"
    if method is None:
        return f"route: {origin} -> Zarr tiles"
    if isinstance(method, BatchMethod):
        staging = "" if tiled else " -> tiles staged in Zarr"
        steps = f"{staging} -> blocks on the workers, in windows of {method.window} frames"
    elif isinstance(method, OnlineMethod):
        steps = f" -> tiles in memory -> bands with state, restarting every {settings.restart_hours:g} h"
    else:
        steps = " -> independent windows, each fitted and then labelled in parts"
    return f"{settings.name} route: {origin}{steps} -> masks and events"
