"""What the page may ask about a job. A view accepts only what its signature says. Times are microseconds."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, validate_call

from bgs.analysis.coverage import BLIND, UNREADABLE
from bgs.analysis.events import EventQuery, event_boxes
from bgs.analysis.schemas import column, take
from bgs.errors import UsageError, blaming
from bgs.numerics.labels import NOT_ANALYSED
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.rows import event_rows
from bgs.store.ledger import fetch_all
from bgs.time import DAY, SECOND, Period, day_start
from bgs.web import lanes
from bgs.web.jobs import Job, NotFound
from bgs.web.store import LONGEST_SIDE, OpenStore

PAGE_ROWS = 20
FRAMES_AT_ONCE = 25
LAYER_SIDE = 960  # for a picture of any size, so that the mask's outline is always a thin line
HEAT_SIDE = 480
STORES_KEPT = 4

Answer = dict[str, Any]
Time = Annotated[int, Field(ge=-(1 << 58), le=1 << 58)]
Page = Annotated[int, Field(ge=0, le=1 << 31)]
Pixels = Annotated[int, Field(ge=0, le=1 << 20)]
Commas = BeforeValidator(lambda text: text.split(","))

_views: dict[str, Callable[..., Any]] = {}
_stores: dict[str, OpenStore] = {}  # the most recently used last
_opening = threading.Lock()


def view(function: Callable[..., Any]) -> Callable[..., Any]:
    """Register a function as a view, with its arguments checked against its signature."""
    _views[function.__name__] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
    return function


def answer(name: str, job: Job, arguments: dict[str, str]) -> Any:
    """The named view of a job: values for JSON, or a JPEG."""
    if name not in _views:
        raise NotFound("there is no such view")
    if job.out is None:
        raise NotFound("a training job has no results to show")
    with blaming(job.out):
        store = _open(job, job.out, afresh=name == "cameras")
        try:
            return _views[name](store, **arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            raise UsageError(f"{fault['loc'][0]}: {fault['msg']}") from None


def _open(job: Job, out: str, afresh: bool) -> OpenStore:
    if store := _stores.get(out):
        if afresh:
            store.refresh(job.progress())
    else:
        store = OpenStore(out, job.progress())
    with _opening:
        _stores[out] = store = _stores.pop(out, store)
        if len(_stores) > STORES_KEPT:
            del _stores[next(iter(_stores))]
    return store


@view
def cameras(store: OpenStore, /) -> Answer:
    """The job's cameras. Asking this is what brings the other views up to date."""
    about, chosen = store.results.about, store.cameras
    extents = fetch_all(store.results.root, lanes.extent, list(chosen.values()))
    return {
        "method": about["settings"]["method"],
        "source": about["source"],
        "timezone": about["timezone"] or "UTC",
        "cameras": [
            {"id": key, "name": camera.name, "dated": camera.dated, "extent": extent}
            | {"version": store.versions.get(key), "begun": camera.begun}
            for (key, camera), extent in zip(chosen.items(), extents, strict=True)
        ],
    }


@view
def timeline(
    store: OpenStore,
    /,
    cameras: Annotated[list[str], Field(max_length=100), Commas],
    start: Time,
    stop: Time,
    bins: Annotated[int, Field(ge=1, le=4000)],
) -> Answer:
    """A lane for each of these cameras."""
    edges = lanes.bin_edges(*_ordered(start, stop), bins)

    def lane(key: str) -> Answer:
        bins = lanes.lane(store.camera(key), edges)._asdict()
        causes = lanes.causes(store.camera(key), edges)
        return {name: values.tolist() for name, values in bins.items()} | {"causes": causes}

    return dict(zip(cameras, fetch_all(store.results.root, lane, cameras), strict=True))


@view
def unreadable(store: OpenStore, /, page: Page = 0) -> Answer:
    """One page of the job's unreadable stretches."""
    return _faults(store, UNREADABLE, page)


@view
def blind(store: OpenStore, /, page: Page = 0) -> Answer:
    """One page of the job's blind stretches."""
    return _faults(store, BLIND, page)


def _faults(store: OpenStore, state: str, page: int) -> Answer:
    rows = [(key, row) for key, row in store.faults() if row.state == state]
    shown, paging = _paged(len(rows), page)
    return paging | {"rows": [{"camera": key, **row._asdict()} for key, row in rows[shown]]}


@view
def events(
    store: OpenStore,
    /,
    camera: str,
    start: Time,
    stop: Time,
    region: str | None = None,
    min_area: float | None = None,
    min_duration: float | None = None,
    order: Literal["earliest", "latest", "largest", "longest"] = "earliest",
    page: Page = 0,
) -> Answer:
    """One page of a camera's events, and how much of the period was not searched."""
    store.results.require_masks()
    chosen = store.camera(camera)
    period = Period(*_ordered(start, stop))
    shown_from = pictures.shown_from(chosen, _whole_days(chosen, period)) if region else None
    view = shown_from and (np.datetime64 if chosen.dated else np.timedelta64)(shown_from.time, "us")
    query = EventQuery.parse(region or None, min_area=min_area, min_duration=min_duration, view=view)
    table = store.events(chosen, query, period)
    starts = column(table, "start")
    ranks = {
        "earliest": starts,
        "latest": -starts,
        "largest": -column(table, "peak_area"),
        "longest": starts - column(table, "end"),
    }
    shown, paging = _paged(len(table), page)
    found = take(table, np.argsort(ranks[order], kind="stable")[shown])
    faults = lanes.faults(chosen, period)
    return paging | {
        "unsearched": lanes.unsearched(chosen, period),
        "blind": sorted(
            {str(row.cause) for row in faults if row.state == BLIND and period.overlaps(*row[:2])}
        ),
        "hidden": store.hidden(chosen, period, EventQuery.parse(region or None, view=view)),
        "rows": [
            {name: row[name] for name in ("file", "offset_s", "area")}
            | {name: event[name] for name in ("start", "end", "peak_time", "peak_box")}
            | {"piece": str(event["pieces"][0])}  # too large for a JavaScript number
            for event, row in zip(found.to_pylist(), event_rows(chosen, found), strict=True)
        ],
    }


@view
def scene(store: OpenStore, /, camera: str, start: Time, stop: Time) -> Answer:
    """The background and the heat map, for the whole days that hold the period."""
    store.results.require_masks()
    chosen = store.camera(camera)
    days = _whole_days(chosen, Period(*_ordered(start, stop)))
    background, heat = store.background(chosen, days), store.heat(chosen, days)
    shape = background.picture.shape[:2] if background else heat.shape
    return {
        "picture": pictures.data_url(background.picture if background else pictures.blank(shape)),
        "heat": pictures.data_url(pictures.heat_layer(heat, pictures.fitted(shape, HEAT_SIDE))),
        "hottest_s": float(heat.max()),
        "days": len(chosen.days(days)),
        "size": background and background.source_shape[::-1],
        "pixel_aspect": background.pixel_aspect if background else 1,
        "lost": background and background.lost,
    }


@view
def thumbnail(
    store: OpenStore,
    /,
    camera: str,
    time: Time,
    box: Annotated[tuple[Pixels, Pixels, Pixels, Pixels], Commas],
) -> bytes:
    """A JPEG of the frame at `time`, around `box`."""
    chosen = store.camera(camera)
    segment, _, position = store.locate(chosen, time)
    return pictures.encoded(pictures.thumbnail(pictures.frame_of(chosen, segment, position), box))


@view
def frames(
    store: OpenStore,
    /,
    camera: str,
    time: Time,
    backwards: bool = False,
    event: Annotated[tuple[Time, int] | None, Commas] = None,
) -> Answer:
    """The run of frames that holds `time`, until `stop`. An `event` is its start and its first piece."""
    chosen = store.camera(camera)
    segment, times, position = store.locate(chosen, time, backwards)
    run = range(segment.frames)[position - position % FRAMES_AT_ONCE :][:FRAMES_AT_ONCE]
    boxes = {}
    if event and segment.table_location("boxes").exists():
        rows = event_boxes(store.event(chosen, *event), [segment.table("boxes")]).to_pylist()
        boxes = {row["time"]: row["box"] for row in rows}
    shape = pictures.fitted(segment.source_shape, LONGEST_SIDE)
    layer_shape = pictures.fitted((shape[0] * LAYER_SIDE, shape[1] * LAYER_SIDE), LAYER_SIDE)
    shown = []
    files, offsets = chosen.files_at(times[run])
    for frame, file, offset in zip(
        pictures.frames(chosen, segment, run, shape), files, offsets.tolist(), strict=True
    ):
        layer = pictures.mask_layer(frame.mask, layer_shape) if frame.mask.any() and not frame.blind else None
        shown.append(
            {
                "time": frame.time,
                "picture": pictures.data_url(frame.picture),
                "mask": None if layer is None else pictures.data_url(layer),
                "box": boxes.get(frame.time),
                "file": file,
                "offset_s": offset / SECOND,
                "lost": frame.lost,
                "blind": frame.blind,
                "analysed": bool(frame.mask.min() != NOT_ANALYSED),
            }
        )
    stop = int(times[run.stop]) if run.stop < segment.frames else segment.stop
    aspect = pictures.source_index(chosen, segment).pixel_aspect
    return {"frames": shown, "stop": stop, "size": segment.source_shape[::-1], "pixel_aspect": aspect}


def _ordered(start: int, stop: int) -> tuple[int, int]:
    if start >= stop:
        raise UsageError("the period ends before it starts")
    return start, stop


def _whole_days(camera: CameraResults, period: Period) -> Period:
    days = camera.days(period)
    if not camera.dated or not days:
        return Period() if days else period
    return Period(day_start(days[0]), day_start(days[-1]) + DAY)


def _paged(total: int, page: int) -> tuple[slice, Answer]:
    """Past the end is the last page, as a list may have shrunk."""
    page = min(page, max(0, total - 1) // PAGE_ROWS)
    return slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS), {"total": total, "page": page, "size": PAGE_ROWS}
