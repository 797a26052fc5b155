"""Results as HTML that needs no server and no script: a file to send to someone, or a notebook's output."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import numpy as np

import bgs
from bgs.analysis.bins import bin_edges
from bgs.analysis.coverage import BLIND, UNREADABLE, Stretch
from bgs.analysis.events import EventQuery
from bgs.analysis.schemas import column, take
from bgs.location import Location
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.results import Results
from bgs.results.rows import event_rows
from bgs.results.unseen import skimmed_time
from bgs.text import duration, printable, total_duration
from bgs.time import DAY, HOUR, SECOND, as_datetime, parse_zone
from bgs.web import lanes
from bgs.web.states import TABLE, place

BINS = 480
MOST_FAULTS = 200  # of each state
THUMBNAILS = 12  # for a camera, unless there are many cameras
ALL_THUMBNAILS = 240
LISTED_EVENTS = 100
MAP_SIDE = 640
MOST_TICKS = 5
TICK_STEPS = (
    *(n * unit for unit in (SECOND, 60 * SECOND) for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14, 28, 91, 364, 3640)),
)

Values = dict[str, Any]


def document(results: Results) -> str:
    """The self-contained HTML summary of all cameras."""
    cameras = list(results.select())
    thumbnails = min(THUMBNAILS, ALL_THUMBNAILS // max(1, len(cameras)))
    return render("document.html", results, cameras, cameras, thumbnails)


def render(
    template: str,
    results: Results,
    cameras: Sequence[CameraResults],
    illustrated: Sequence[CameraResults],
    thumbnails: int,
) -> str:
    """A template, filled in. Of paths it gives only the last part, and those of files within the archive."""
    zone = parse_zone(results.about["timezone"]) if results.about["timezone"] else UTC
    analysis = results.about["kind"] == "results"
    details = {camera.name: _details(camera, zone, thumbnails) for camera in illustrated if analysis}
    faults = [(camera, row) for camera in cameras for row in lanes.faults(camera)]
    groups = ([camera for camera in cameras if camera.dated == dated] for dated in (True, False))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name(name) for name in ("templates", "static")]),
        autoescape=True,
        finalize=lambda value: value if str(value).isprintable() else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(duration=duration, count="{:,}".format, file=_file)
    return environment.get_template(template).render(
        name=results.root.name,
        source=Location(results.about["source"]).name,
        method=results.settings["method"],
        state=results.state,
        on_paper=template == "document.html",  # it may be printed, where nothing can be opened
        version=bgs.__version__,
        made=datetime.now(zone).strftime("%Y-%m-%d %H:%M %Z"),
        timelines=[_timeline(group, zone) for group in groups if group],
        other_cameras=len(results.select()) - len(cameras),
        details=details,
        skimmed=[line for camera in cameras for line in skimmed_time(camera)],
        faults={
            state: _listed([fault for fault in faults if fault[1].state == state], zone)
            for state in (UNREADABLE, BLIND)
        },
    )


def _listed(faults: Sequence[tuple[CameraResults, Stretch]], zone: tzinfo) -> Values:
    rows = [
        {"camera": camera.name, "when": _when(camera, row.start, zone), **row._asdict()}
        | {"seconds": (row.stop - row.start) / SECOND}
        for camera, row in faults[:MOST_FAULTS]
    ]
    return {"rows": rows, "others": len(faults) - len(rows)}


def _file(name: str | None) -> str:
    """A manifest may give whole paths."""
    return PurePosixPath(name).name if name and (name.startswith("/") or "://" in name) else name or ""


def _when(camera: CameraResults, time: int, zone: tzinfo) -> str:
    if not camera.dated:
        return duration(time / SECOND)
    return as_datetime(time).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")


def _timeline(cameras: Sequence[CameraResults], zone: tzinfo) -> Values:
    ends = [time for camera in cameras for time in lanes.extent(camera) or ()] or [0]
    start, stop = min(ends), max(*ends, min(ends) + SECOND)
    drawn = [_lane(camera, lanes.bin_edges(start, stop, BINS)) for camera in cameras]
    return {
        "zone": str(zone) if cameras[0].dated else "from the first frame",
        "start": _when(cameras[0], start, zone),
        "stop": _when(cameras[0], stop, zone),
        "ticks": _ticks(start, stop, zone if cameras[0].dated else None),
        "states": [s for s in TABLE if not s.rare or any(lane["times"][s.name] for lane in drawn)],
        "lanes": drawn,
    }


def _ticks(start: int, stop: int, zone: tzinfo | None) -> list[tuple[float, str]]:
    """Round times, as percentages of the width and their labels."""
    step = next((step for step in TICK_STEPS if stop - start <= MOST_TICKS * step), TICK_STEPS[-1])

    def label(time: int) -> str:
        if not zone:
            return duration(time / SECOND)
        local = as_datetime(time).astimezone(zone)
        midnight = local.time() == datetime.min.time()
        return local.strftime("%d %b" if midnight else "%H:%M" if step >= 60 * SECOND else "%H:%M:%S")

    times = [time for time in bin_edges(start, stop, step, zone or UTC).tolist() if start <= time < stop]
    return [(round(100 * (time - start) / (stop - start), 2), label(time)) for time in times]


def _lane(camera: CameraResults, edges: np.ndarray) -> Values:
    """Its times are those of the whole lane, as drawn."""
    lane = lanes.lane(camera, edges)
    states = lane.state
    for fault in (place(state.name) for state in TABLE if state.fault):
        states = np.where(lane.present >> fault & 1, fault, states)
    heights = np.ceil(20 * (lane.level / 99) ** 1.5).astype(int)
    rows = lanes.coverage(camera, camera.days())
    seconds = lanes.time_in_states(rows, edges[[0, -1]])[:, 0] / SECOND
    unknown = rows[rows[:, 0] == rows[:, 1], 2].tolist()  # the states of files whose length is unknown
    lengths = [[own] * bool(own) + [0] * (state in unknown) for state, own in enumerate(seconds.tolist())]
    return {
        "camera": camera.name,
        "stretches": [(TABLE[state].look, length) for state, length in _runs(states)],
        "activity": "M0,20"
        + "".join(f"V{20 - height}h{length}" for height, length in _runs(heights))
        + "V20",
        "bins": len(states),
        "times": {state.name: own and total_duration(own) for state, own in zip(TABLE, lengths, strict=True)},
        "about_events": lanes.about_events(camera),
    }


def _runs(values: np.ndarray) -> list[tuple[int, int]]:
    return [(value, len(list(run))) for value, run in groupby(values.tolist())]


def _details(camera: CameraResults, zone: tzinfo, thumbnails: int) -> Values:
    table = camera.events(EventQuery())
    largest = np.argsort(-column(table, "peak_area"), kind="stable")

    def described(most: int) -> list[Values]:
        events = take(table, np.sort(largest[:most]))
        return [
            event | row | {"when": _when(camera, event["start"], zone)}
            for event, row in zip(events.to_pylist(), event_rows(camera, events), strict=True)
        ]

    background, heat = pictures.background(camera, longest=MAP_SIDE), pictures.heat(camera)
    return {
        "count": len(table),
        "heat": background and pictures.data_url(pictures.heat_over(background.picture, heat)),
        "hottest_s": float(heat.max()),
        "lost": bool(background and background.lost),
        "shown": [event | {"thumbnail": _thumbnail(camera, event)} for event in described(thumbnails)],
        "listed": described(LISTED_EVENTS),
    }


def _thumbnail(camera: CameraResults, event: Values) -> str:
    found = camera.frame_at(event["peak_time"])
    assert found  # events come from analysed frames
    return pictures.data_url(pictures.thumbnail(pictures.frame_of(camera, *found), event["peak_box"]))
