"""`--dry-run`: what a job would do, judged from names and sizes alone. No video is opened."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from bgs.engine.job import Job
from bgs.engine.planning.camera import CameraJob
from bgs.engine.planning.resolve import resolve_job
from bgs.engine.planning.source import CameraSource, FootageSource
from bgs.engine.settings import CameraSettings
from bgs.methods import registry
from bgs.time import SECOND, Period, iso

# Round figures for surveillance H.264 on one core. Real footage is within a few times of them.
PIXELS_PER_BYTE = {"video": 150, "images": 4}
DECODED_PIXELS_PER_S = 700e6
TILED_PIXELS_PER_S = 400e6
STORED_BYTES_PER_PIXEL = {"mask": 0.002, "score": 3.0, "background": 0.8, "tiles": 0.4}
QUICK_SHARE = 0.2  # of the time for video that is 95% quiet, with a keyframe every 2 s
USUAL_HEIGHT, USUAL_FPS = 1080, 25
ROUTES = {
    "window": " -> independent windows, each fitted and then labelled",
    "online": " -> tiles in memory -> bands with state, restarting every {restart_hours:g} h",
    "batch": "{staging} -> blocks on the workers, in windows of {method.window} frames",
}
LEAST_GAP = 2 * SECOND


@dataclass(frozen=True)
class Estimate:
    """What a job would do, with rows for its cameras and their gaps."""

    cameras: list[dict[str, Any]]
    gaps: list[dict[str, Any]]
    plan: list[str]
    cores: int
    seconds: float  # without `quick`, whether or not that was asked for
    quick_seconds: float | None  # None unless every camera's method can skim
    stored_bytes: int
    notes: list[str]


def estimate(job: Job) -> Estimate:
    """Judge a job from names and sizes alone."""
    found = resolve_job(job)
    rows: list[dict[str, Any]] = []
    gaps = []
    for name, period in found.periods.items():
        camera, quick = (
            CameraJob(replace(found, request=found.request.model_copy(update={"quick": flag})), name)
            for flag in (False, True)
        )
        missing = [gap for gap in _gaps(camera.source) if period.overlaps(*gap)]
        rows.append(_row(camera, quick, period, len(missing)))
        gaps += [
            {"camera": name, "start": iso(a), "end": iso(b), "duration_s": (b - a) / SECOND}
            for a, b in missing
        ]
    tiled = not all(isinstance(camera, FootageSource) for camera in found.listed.values())
    plan = sorted({_route(settings, tiled) for settings in found.settings.values()})
    work, stored = (sum(row[name] for row in rows) for name in ("core_seconds", "stored_bytes"))
    reduced = any(settings.height or settings.fps for settings in found.settings.values())
    note = f"to allow for --height and --fps, footage is taken to have {USUAL_HEIGHT} rows at {USUAL_FPS} fps"
    skims = [row["quick_core_seconds"] for row in rows]
    skim = None if None in skims else sum(skims) / job.cores
    return Estimate(
        rows, gaps, plan, job.cores, work / job.cores, skim, stored, found.notes + [note] * reduced
    )


def _row(camera: CameraJob, quick: CameraJob, period: Period, gaps: int) -> dict[str, Any]:
    source, settings = camera.source, camera.job.settings[camera.name]
    listings = [listing for day, listing in source.days.items() if period.overlaps(*camera.owned(day))]
    images = isinstance(source, FootageSource) and source.files["images"][0].as_py()
    (seconds, stored), (skimming, _) = (
        _cost(settings, sum(own.about(day)["listing"]["size"] for day in own.days_to_do()), images)
        for own in (camera, quick)
    )
    skimming *= 1 if images else QUICK_SHARE
    spanned = source.dated and bool(listings)
    return {
        "camera": camera.name,
        "files": sum(listing.files for listing in listings),
        "bytes": sum(listing.size for listing in listings),
        "start": iso(listings[0].start) if spanned else None,
        "end": iso(listings[-1].stop) if spanned else None,
        "gaps": gaps,
        "days_to_do": len(camera.days_to_do()),
        "core_seconds": round(seconds, 1),
        "stored_bytes": round(stored),
        "quick_core_seconds": round(skimming, 1) if settings.kind == "window" else None,
    }


def _cost(settings: CameraSettings, size: int, images: bool) -> tuple[float, float]:
    """Core seconds and stored bytes for footage of `size` bytes."""
    pixels = size * PIXELS_PER_BYTE["images" if images else "video"]
    frame_share = min(1, (settings.fps or inf) / (settings.source_fps or USUAL_FPS))
    analysed = pixels * frame_share * min(1, (settings.height or inf) / USUAL_HEIGHT) ** 2
    decoded = pixels * frame_share if images else pixels  # most video frames are needed by later ones
    speed = registry.pixels_per_s(settings.name) if settings.name else TILED_PIXELS_PER_S
    seconds = decoded / DECODED_PIXELS_PER_S + analysed / speed
    saved = ["mask", *settings.describe()["save"]] if settings.method else ["tiles"]
    return seconds, analysed * sum(STORED_BYTES_PER_PIXEL[kind] for kind in saved)


def _gaps(source: CameraSource) -> list[tuple[int, int]]:
    if not (isinstance(source, FootageSource) and source.dated):
        return []
    starts, stops = source.estimated_spans(source.files)
    stops = np.maximum.accumulate(stops)
    after = np.flatnonzero(starts[1:] - stops[:-1] > LEAST_GAP)
    return list(zip(stops[after].tolist(), starts[after + 1].tolist(), strict=True))


def _route(settings: CameraSettings, tiled: bool) -> str:
    origin, staging = ("stored tiles", "") if tiled else ("decoder", " -> tiles staged in Zarr")
    if settings.method is None:
        return f"route: {origin} -> Zarr tiles"
    steps = ROUTES[settings.kind].format(staging=staging, **vars(settings))
    return f"{settings.name} route: {origin}{steps} -> masks and events"
