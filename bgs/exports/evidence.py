"""A folder to hand over: the original files, clips with their sound, a report, and checksums of all."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import jinja2

from bgs.analysis.coverage import ANALYSED, worst
from bgs.exports.clips import Made, write_clips, write_index
from bgs.exports.clock import clock
from bgs.exports.destination import INDEX
from bgs.exports.excerpts import spans
from bgs.exports.originals import Original, copy_originals, originals_of
from bgs.exports.request import Request
from bgs.location import Location
from bgs.results.camera import CameraResults
from bgs.results.rows import Row
from bgs.store.root import current_versions
from bgs.text import duration, flat, printable
from bgs.time import FOREVER, SECOND, as_datetime

REPORT, SUMS = "report.html", "SHA256SUMS"


def evidence(request: Request) -> int:
    """Write the package, and count its files."""
    root = request.dest.root
    for name in (REPORT, SUMS):  # now, not after all the copying
        request.dest.require_free(root / name)
    sources: list[Original] = []
    clips: list[Row] = []
    rows: list[Row] = []
    for camera in request.cameras:
        chosen, folder = spans(request, camera, merge=True), f"clips/{request.paths[camera.name]}/"
        for made in write_clips(request, camera, chosen, folder, sound=True):
            sources += originals_of(made.excerpt)
            clips.append(_described(request, made))
            rows += made.rows
    write_index(request, rows)
    if not rows:
        request.remark("no event in the analysed footage matches, so the package holds only its report")
    originals = copy_originals(request, sources)
    for original in originals:
        if original.fault:
            request.omit(f"{original.source}: {original.state}")
    request.say_unsearched()
    names = [INDEX, *filter(None, (clip["name"] for clip in clips))]
    sums = {name: _sha256(root / name) for name in names} | {o.path: o.sha256 for o in originals if o.sha256}
    request.dest.write(root / REPORT, _report(request, clips, originals, sums).encode())
    sums[REPORT] = _sha256(root / REPORT)
    request.dest.write(root / SUMS, "".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode())
    return len(sums) + 1


def _sha256(file: Location) -> str:
    digest = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def _described(request: Request, made: Made) -> Row:
    """A clip and its events, without the frames, which would fill memory."""
    camera, _, _, events = made.excerpt.span
    return {
        "name": made.name,
        "camera": camera.name,
        "start": clock(camera, made.start, "milliseconds"),
        "sound": made.sound,
        "files": made.excerpt.files,
        "events": [
            row | {"clock": clock(camera, event.start, "milliseconds")}
            for event, row in zip(events, made.rows, strict=True)
        ],
    }


def _camera(request: Request, camera: CameraResults) -> dict[str, Any]:
    period = request.cameras[camera]
    stretches = worst([own.coverage(period) for own in request.cameras if own.camera == camera.camera])

    def when(time: int) -> str:
        return clock(camera, time, "milliseconds")

    asked = [when(end) if abs(end) < FOREVER else None for end in (period.start, period.stop)]
    return {
        "name": camera.name,
        "zone": camera.zone if camera.dated else None,
        "start": asked[0] or (when(stretches[0].start) if stretches else None),
        "stop": asked[1] or (when(stretches[-1].stop) if stretches else None),
        "analysed": duration(sum(s.stop - s.start for s in stretches if s.state == ANALYSED) / SECOND),
        "gaps": [
            gap._asdict()
            | {"start": when(gap.start), "stop": when(gap.stop)}
            | {"length": duration((gap.stop - gap.start) / SECOND) if gap.stop > gap.start else "unknown"}
            for gap in stretches
            if gap.state != ANALYSED
        ],
        "settings": json.dumps(camera.record.get("settings", {}), ensure_ascii=False),
        "revisions": camera.revisions(),
    }


def _filters(request: Request) -> dict[str, Any]:
    query = request.question.query
    filters = asdict(query) | {"names": None, "ids": sorted(request.ids or ()) or None} | dict(query.names)
    if query.daily:
        filters["daily"] = "-".join(f"{as_datetime(end):%H:%M:%S}" for end in accumulate(query.daily))
    return {name: value for name, value in filters.items() if value not in (None, ())}


def _report(request: Request, clips: list[Row], originals: list[Original], sums: dict[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: "" if value is None else printable(flat(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    results = request.results
    return environment.get_template(REPORT).render(
        made=datetime.now(UTC).isoformat(" ", "seconds"),
        about=results.about,
        out=results.root,
        state=results.state,
        versions=current_versions(),
        filters=_filters(request),
        padding=request.padding / SECOND,
        cameras=[_camera(request, camera) for camera in request.cameras if not camera.layer],
        warnings=[
            *request.omissions,
            *request.remarks,
            *results.remarks([c.camera for c in request.cameras]),
        ],
        clips=clips,
        originals=originals,
        sums=sums,
    )
