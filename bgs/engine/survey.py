"""Everything that can be learned and checked before a job changes anything."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from tzlocal import get_localzone_name

from bgs.engine.job import DEMO_SOURCE, Job
from bgs.engine.retries import withheld_files
from bgs.engine.settings import Settings, refuse_changes, resolve
from bgs.engine.source import CameraSource, FootageSource, TileSource, demo_footage
from bgs.errors import BgsError, UsageError, blaming
from bgs.footage.catalog import catalog
from bgs.footage.manifest import is_manifest
from bgs.location import Location
from bgs.methods import registry
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.ledger import CameraLedger, camera_records
from bgs.time import Period


@dataclass(frozen=True)
class Survey:
    job: Job
    source: Location
    out: Location
    about: dict[str, Any]  # for the top of a new store
    is_new: bool
    moved: dict[str, Any]  # where the footage now is, and its time zone, if the store has them otherwise
    cameras: dict[str, CameraSource]  # all of them
    settings: dict[str, Settings]  # of the selected ones
    records: dict[str, dict[str, Any]]  # of the cameras already in `out`
    periods: dict[str, Period]  # of the selected ones, each in its own time zone
    notes: list[str]

    @property
    def places(self) -> list[Location]:
        """What every worker must be able to see."""
        models = {settings.model.group.parent for settings in self.settings.values() if settings.model}
        return [self.source, self.out / METADATA, *models]


def survey(job: Job) -> Survey:
    shared = resolve(job, None)
    source = demo_footage() if job.source == DEMO_SOURCE else Location.parse(job.source)
    out = Location.parse(job.out)
    with blaming(out):
        stored = store_root.existing(out, job.kind)
        records = camera_records(out) if stored else {}
    with blaming(source):
        if store_root.describe(source):
            job, cameras, found, notes = _tile_store(job, source, out)
            shared = resolve(job, None)
        else:
            cameras, found, notes = _footage(job, source, stored, records)
    for name in job.cameras.keys() - cameras.keys() - records.keys():
        hint = registry.suggestion(name, list(cameras))
        raise UsageError(f"the job has settings for camera {name!r}, which is not in {source}{hint}")
    zone = found["timezone"] or job.timezone or "UTC"
    dated = {name: camera.dated for name, camera in cameras.items()}
    chosen = Period.parse(job.start, job.end, zone).select(dated, job.camera)
    settings = {name: resolve(job, name) for name in chosen}
    periods = {name: Period.parse(job.start, job.end, _own_zone(job, name) or zone) for name in chosen}
    with blaming(out):
        cameras |= {
            name: _with_retries(camera, CameraLedger(out, name), records[name], periods.get(name))
            for name, camera in cameras.items()
            if name in records and isinstance(camera, FootageSource)
        }
    about: dict[str, Any] = found | {"source": source.url, "settings": shared.describe()}
    if stored:
        refuse_changes(out, stored["settings"], about["settings"])
        refuse_changes(out, {"layout": stored["layout"]}, about)
        for name in settings.keys() & records.keys():
            before = records[name].get("settings", {}) | {"dated": records[name]["dated"]}
            now = camera_settings(job, about, settings[name], name) | {"dated": dated[name]}
            refuse_changes(out, before, now, f" for camera {name!r}")
        if stored["source"] != source.url and records and not _shares_a_file(records, cameras):
            raise UsageError(
                f"{out} holds {job.kind} of other footage ({stored['source']}): choose another folder"
            )
    moved = {
        name: about[name]
        for name in ("source", "footage", "timezone")
        if stored and stored[name] != about[name]
    }
    return Survey(job, source, out, about, stored is None, moved, cameras, settings, records, periods, notes)


def camera_settings(job: Job, about: dict[str, Any], settings: Settings, name: str) -> dict[str, Any]:
    """What is recorded with a camera, and must not change."""
    zone = about["timezone"] and (job.options_for(name).timezone or about["timezone"])
    return settings.describe() | ({"timezone": zone} if zone else {})


def _own_zone(job: Job, camera: str) -> str | None:
    return job.cameras[camera].timezone if camera in job.cameras else None


def _with_retries(
    source: FootageSource, ledger: CameraLedger, record: dict[str, Any], period: Period | None
) -> FootageSource:
    """`period` is None for a camera that is not selected."""
    retries = {day: about["listing"].get("retries", 0) for day, about in record["days"].items()}
    withheld = withheld_files(ledger, record, period) if period else frozenset()
    return replace(source, retries=retries, withheld=withheld)


def _footage(
    job: Job, source: Location, stored: dict[str, Any] | None, records: dict[str, dict[str, Any]]
) -> tuple[dict[str, CameraSource], dict[str, Any], list[str]]:
    zone = job.timezone or (stored and stored["timezone"]) or get_localzone_name() or "UTC"
    known = {
        name: day["listing"]["witness"][0]
        for name, record in records.items()
        for day in record["days"].values()
        if day["listing"]["witness"]
    }
    zones = {name: options.timezone for name, options in job.cameras.items() if options.timezone}
    undated = {name for name, record in records.items() if not record["dated"]}
    found = catalog(source, layout=job.layout, timezone=zone, zones=zones, known=known, undated=undated)
    notes = list(found.notes)
    if found.uses_timezone and not job.timezone:
        notes.append(f"times in file names are taken to be in {zone}; give --timezone if they are not")
    about = {
        "footage": found.root.url,
        "layout": "manifest" if job.layout and is_manifest(job.layout) else job.layout,
        "timezone": zone if found.uses_timezone else job.timezone or (stored and stored["timezone"]),
    }
    return {camera.name: FootageSource.of(camera, found) for camera in found.cameras}, about, notes


def _tile_store(
    job: Job, source: Location, out: Location
) -> tuple[Job, dict[str, CameraSource], dict[str, Any], list[str]]:
    about = store_root.expect(source, "tiles")
    if source == out:
        raise UsageError(f"{source} cannot be both the source and the destination")
    made = about["settings"]
    for name in ("height", "fps", "source_fps"):
        asked = {getattr(job, name), *(getattr(options, name, None) for options in job.cameras.values())}
        if (made[name] is not None or name == "source_fps") and asked - {None, made[name]}:
            raise UsageError(
                f"{source} was ingested with {name} = {made[name]}: ingest it again to change that"
            )
        job = job.model_copy(update={name: made[name] or getattr(job, name)})
    footage, records = Location(about["footage"]), camera_records(source)
    cameras: dict[str, CameraSource] = {}
    for name, record in records.items():
        if all(day["complete"] for day in record["days"].values()):
            cameras[name] = TileSource(name, record["dated"], footage, CameraLedger(source, name), record)
        elif not job.camera or name in job.camera:
            raise BgsError(f"the tiles of camera {name!r} in {source} are incomplete: run `bgs ingest` again")
    if not cameras:
        raise BgsError(f"{source} holds no tiles yet: run `bgs ingest` again")
    return job, cameras, {name: about[name] for name in ("footage", "layout", "timezone")}, []


def _shares_a_file(records: dict[str, dict[str, Any]], cameras: dict[str, CameraSource]) -> bool:
    """Whether a source at another address is the same footage: moved, copied or ingested."""
    return any(
        cameras[name].holds(day, *about["listing"]["witness"])
        for name in records.keys() & cameras.keys()
        for day, about in records[name]["days"].items()
        if about["listing"]["witness"] and day in cameras[name].days
    )
