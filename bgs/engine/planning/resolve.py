"""Everything that can be learned and checked before a job changes anything."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from tzlocal import get_localzone_name

from bgs.engine.job import DEMO_SOURCE, Job
from bgs.engine.planning.moves import Samples
from bgs.engine.planning.source import SAMPLES, CameraSource, FootageSource, TileSource, demo_footage
from bgs.engine.settings import CameraSettings, refuse_changes, resolve_settings
from bgs.errors import BgsError, UsageError, blaming
from bgs.footage.catalog import catalog
from bgs.footage.manifest import is_manifest
from bgs.location import Location
from bgs.methods import registry
from bgs.store import root as store_root
from bgs.store.arrays import METADATA
from bgs.store.ledger import CameraLedger, camera_records
from bgs.store.records import CameraRecord
from bgs.text import plain
from bgs.time import Period


@dataclass(frozen=True)
class ResolvedJob:
    """A job with its source listed, and its settings checked against OUT."""

    request: Job
    source: Location
    out: Location
    about: dict[str, Any]  # for the top of a new store
    before: dict[str, Any] | None  # what is at the top of OUT, unless that is new
    stored: dict[str, CameraRecord]  # as they are in OUT, by folder
    records: dict[str, CameraRecord]  # the same, by the names that the cameras now have
    listed: dict[str, CameraSource]
    settings: dict[str, CameraSettings]  # of the selected cameras
    periods: dict[str, Period]  # of the selected cameras, each in its own time zone
    notes: list[str]

    @property
    def is_new(self) -> bool:
        """Whether OUT has yet to be made."""
        return self.before is None

    @property
    def moved(self) -> dict[str, Any]:
        """Where the footage now is, and its time zone, if the store has them otherwise."""
        names = ("source", "footage", "timezone") if self.before else ()
        return {
            name: self.about[name] for name in names if self.before and self.before[name] != self.about[name]
        }

    @property
    def places(self) -> list[Location]:
        """What every worker must be able to see."""
        models = {settings.model.group.parent for settings in self.settings.values() if settings.model}
        return [self.source, self.out / METADATA, *models]

    @property
    def cameras(self) -> list[str]:
        """All of them: those listed, and those that have left the archive."""
        return sorted({*self.listed, *self.records})

    def source_of(self, name: str) -> CameraSource:
        """The camera's input."""
        return self.listed.get(name) or CameraSource(
            name, self.records[name]["dated"], Location(self.about["footage"])
        )

    def settings_of(self, name: str) -> CameraSettings:
        """Any camera's settings. One that is not selected needs them only when its results move."""
        if name not in self.listed and "settings" in self.records[name]:
            return CameraSettings.stored(self.records[name]["settings"])
        settings = self.settings.get(name) or resolve_settings(self.request, name)
        self._refuse_changes(name, settings)
        return settings

    def record_of(self, name: str) -> CameraRecord:
        """A copy of the camera's record, or a new one."""
        folder, taken = store_root.folder_name(name), self.stored
        while name not in self.records and folder in taken:  # by a camera that has since been renamed
            folder = store_root.folder_name(folder + "+")
        fresh: CameraRecord = {
            "name": name,
            "folder": folder,
            "dated": self.source_of(name).dated,
            "days": {},
        }
        record = deepcopy(self.records.get(name, fresh))
        record["name"] = name
        if name in self.settings:
            record.setdefault("settings", self._described(name, self.settings[name]))
        if shapes := self.request.shapes_for(name):
            record["shapes"] = record.get("shapes", {}) | shapes
        if isinstance(source := self.listed.get(name), TileSource):
            record["moves"] = source.record.get("moves", 0)
        return record

    def _described(self, name: str, settings: CameraSettings) -> dict[str, Any]:
        zone = self.about["timezone"] and (self.request.options_for(name).timezone or self.about["timezone"])
        return settings.describe() | ({"timezone": zone} if zone else {})

    def _refuse_changes(self, name: str, settings: CameraSettings) -> None:
        if record := self.records.get(name):
            now = self._described(name, settings)
            refuse_changes(self.out, record.get("settings", {}), now, f" for camera {name!r}")
            source = self.listed[name]
            if isinstance(source, TileSource) and source.record.get("moves", 0) > record.get("moves", 0):
                raise UsageError(
                    f"footage of camera {name!r} has moved in time in {self.source}: choose another folder"
                )

    def in_doubt(self) -> tuple[dict[str, tuple[CameraLedger, list[str]]], list[Samples]]:
        """The stored cameras that only content can find in the source, and files to compare them with."""
        stored = [name for name in self.records if name not in self.listed]
        listed = [name for name in self.listed if name not in self.records]
        if self._may_be_other_footage():
            stored, listed = list(self.records), sorted(self.listed, key=lambda name: name in listed)
        days = {name: self.records[name]["days"] for name in stored}
        sizes = {
            d["listing"]["witness"][1]
            for own in days.values()
            for d in own.values()
            if d["listing"]["witness"]
        }
        every_day = {day for own in days.values() for day in own}
        samples = [
            Samples(n, self.listed[n].root, self.listed[n].samples(every_day, sizes))
            for n in listed
            if stored
        ]
        sampled = {
            day for name in listed for day in [d for d in self.listed[name].days if d in every_day][-SAMPLES:]
        }
        searched = {
            name: (
                CameraLedger.of(self.out, self.records[name]),
                sorted(sampled & own.keys() | {*list(own)[-SAMPLES:]}),
            )
            for name, own in days.items()
        }
        return searched, [found for found in samples if found.recordings]

    def recognised(self, names: dict[str, str]) -> ResolvedJob:
        """The job, given the listed camera that holds each stored one's footage. A renamed one carries on."""
        if not names and self._may_be_other_footage():
            kind, source = self.request.kind, self.before and self.before["source"]
            raise UsageError(f"{self.out} holds {kind} of other footage ({source}): choose another folder")
        records = dict(self.records)
        for old, new in names.items():
            if old in self.listed or new in records or records[old]["dated"] != self.listed[new].dated:
                continue
            now = self._described(new, resolve_settings(self.request, new))
            if all(
                now.get(key) == value
                for key, value in records[old].get("settings", {}).items()
                if key != "parameters"
            ):
                records[new] = records.pop(old)
        job = replace(self, records=records)
        for name, settings in self.settings.items():
            job._refuse_changes(name, settings)
        return job

    def _may_be_other_footage(self) -> bool:
        """Whether the source has a new address, and no file that OUT knows by name and size."""
        return (
            bool(self.records)
            and "source" in self.moved
            and not any(
                (recording.name, recording.size) == tuple(about["listing"]["witness"] or ())
                for name in self.records.keys() & self.listed.keys()
                for day, about in reversed(self.records[name]["days"].items())
                if day in self.listed[name].days
                for recording in self.listed[name].listed(day)
            )
        )


def resolve_job(job: Job) -> ResolvedJob:
    """List the source and check the job against OUT. No video is opened, and nothing is written."""
    shared = resolve_settings(job, None)
    source = demo_footage() if job.source == DEMO_SOURCE else Location.parse(job.source)
    out = Location.parse(job.out)
    with blaming(out):
        before = store_root.existing(out, job.kind)
        records = camera_records(out) if before else {}
    with blaming(source):
        if store_root.describe(source):
            job, cameras, found, notes = _tile_store(job, source, out)
            shared = resolve_settings(job, None)
        else:
            cameras, found, notes = _footage(job, source, before, records)
    for name in job.cameras.keys() - set(map(plain, [*cameras, *records])):
        hint = registry.suggestion(name, list(cameras))
        raise UsageError(f"the job has settings for camera {name!r}, which is not in {source}{hint}")
    zone = found["timezone"] or job.timezone or "UTC"
    dated = {name: camera.dated for name, camera in cameras.items()}
    chosen = Period.parse(job.start, job.end, zone).select(dated, job.camera)
    settings = {name: resolve_settings(job, name) for name in chosen}
    for name, own in settings.items():
        if job.quick and own.method and own.kind != "window":
            raise UsageError(
                f"--quick cannot skim camera {name!r}: {own.name} needs every frame. Leave --quick out, or"
                f" use {registry.DEFAULT}"
            )
    periods = {
        name: Period.parse(job.start, job.end, job.options_for(name).timezone or zone) for name in chosen
    }
    about: dict[str, Any] = found | {"source": source.url, "settings": shared.describe()}
    if before:
        refuse_changes(out, before["settings"], about["settings"])
        refuse_changes(out, {"layout": before["layout"]}, about)
    stored = {record["folder"]: record for record in records.values()}
    for name in [
        name for name, record in records.items() if dated.get(name, record["dated"]) != record["dated"]
    ]:
        other = (
            f"{name}-{'dated' if records[name]['dated'] else 'undated'}"  # offsets and dates share no camera
        )
        while other in records or other in cameras:
            other += "+"
        records[other] = records.pop(name)
    resolved = ResolvedJob(
        job, source, out, about, before, stored, records, cameras, settings, periods, notes
    )
    for name in chosen:
        resolved.settings_of(name)
    return resolved


def _footage(
    job: Job, source: Location, stored: dict[str, Any] | None, records: dict[str, CameraRecord]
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
    return {c.name: FootageSource(c.name, c.dated, found.root, c.files) for c in found.cameras}, about, notes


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
            cameras[name] = TileSource(name, record["dated"], footage, source, record)
        elif not job.camera or name in job.camera:
            raise BgsError(f"the tiles of camera {name!r} in {source} are incomplete: run `bgs ingest` again")
    if not cameras:
        raise BgsError(f"{source} holds no tiles yet: run `bgs ingest` again")
    return job, cameras, {name: about[name] for name in ("footage", "layout", "timezone")}, []
