"""What the page may ask about a job. A view accepts only what its signature says. Times are microseconds."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, validate_call

from bgs.analysis.bins import parse_every
from bgs.analysis.coverage import BLIND, UNREADABLE
from bgs.analysis.events import LABELS, EventQuery, event_boxes
from bgs.errors import UsageError, blaming
from bgs.numerics.labels import NOT_ANALYSED
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.question import Question
from bgs.store.ledger import fetch_all
from bgs.store.root import folder_name
from bgs.time import DAY, FOREVER, SECOND, Period, day_start
from bgs.web import files, lanes, search, states
from bgs.web.downloads import File, Video
from bgs.web.jobs import Job, NotFound
from bgs.web.search import Commas, Listing, Order, Search
from bgs.web.store import LONGEST_SIDE, OpenStore

PAGE_ROWS = 100
MOST_BINS = 5000  # of counts, for all cameras together
CLOSE_UP = (360, 640)
FRAMES_AT_ONCE = 25
LAYER_SIDE = 960  # for a picture of any size, so that the mask's outline is always a thin line
HEAT_SIDE = 480
STORES_KEPT = 4

Answer = dict[str, Any]
Time = Annotated[int, Field(ge=-(1 << 58), le=1 << 58)]
Page = Annotated[int, Field(ge=0, le=1 << 31)]
Pixels = Annotated[int, Field(ge=0, le=1 << 20)]

_views: dict[str, Callable[..., Any]] = {}
_stores: dict[str, OpenStore] = {}  # the most recently used last
_opening = threading.Lock()


def view(function: Callable[..., Any]) -> Callable[..., Any]:
    """Register a function as a view, with its arguments checked against its signature."""
    _views[function.__name__] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
    return function


def answer(name: str, job: Job, arguments: dict[str, str]) -> Any:
    """The named view of a job: values for JSON, a JPEG, or a download."""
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
        "states": [state._asdict() for state in states.TABLE],
        "labels": LABELS,
        "cameras": [
            {"id": key, "name": camera.name, "dated": camera.dated, "extent": extent}
            | {"version": store.versions.get(key), "begun": camera.begun, "shapes": camera.shapes}
            | {"layer_of": folder_name(camera.camera), "about_events": lanes.about_events(camera)}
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
def moment(store: OpenStore, /, text: str) -> Answer:
    """A time as it was typed, read as `--from` would be in the zone of the footage."""
    period = Period.parse(text, None, store.results.about["timezone"] or "UTC")
    return {"time": period.start, "dated": period.dated}


@view
def events(
    store: OpenStore, /, order: Order = "earliest", page: Page = 0, item: str = "", **filters: str
) -> Answer:
    """One page of the events, which is that of the `item` if it is listed, and how many were set aside."""
    asked = Search.model_validate(filters)
    found = _listed(store, asked, lambda own: store.remembered(search.events, own, order), page, item)
    return found | {"set_aside": store.remembered(search.set_aside, asked.unfiltered())}


@view
def changes(store: OpenStore, /, page: Page = 0, item: str = "", **filters: str) -> Answer:
    """One page of the lasting changes."""
    return _listed(
        store, Search.model_validate(filters), partial(store.remembered, search.changes), page, item
    )


@view
def suppressed(store: OpenStore, /, page: Page = 0, item: str = "", **filters: str) -> Answer:
    """One page of what was set aside as no object."""
    asked = Search.model_validate(filters).unfiltered()
    return _listed(store, asked, partial(store.remembered, search.suppressed), page, item)


def _listed(
    store: OpenStore, asked: Search, find: Callable[[Search], Listing], page: int, item: str
) -> Answer:
    """An empty list says whether anything was `searched`, and how many rows it has `unfiltered`."""
    found = find(asked)
    page = found.keys.index(item) // PAGE_ROWS if item in found.keys else page
    shown, paging = _paged(len(found.keys), page)
    rows = [row | {"key": key} for row, key in zip(found.rows(shown), found.keys[shown], strict=True)]
    why: Answer = {} if rows else {"searched": search.was_searched(search.ask(store, asked)[0])}
    if why.get("searched"):
        why["unfiltered"] = find(asked.unfiltered()).total
    return paging | why | {"rows": rows, "matches": found.total, "remarks": found.remarks}


@view
def counts(store: OpenStore, /, every: str, **filters: str) -> Answer:
    """The rows of `bgs count`."""
    question, remarks = search.ask(store, Search.model_validate(filters))
    _limit_bins(question, every)
    return {"rows": question.counts(every), "remarks": remarks + question.remarks()}


def _limit_bins(question: Question, every: str) -> None:
    length = 0
    for camera, period in question.cameras.items():
        first, last = lanes.extent(camera) or (0, 0)
        start, stop = (
            own if abs(end) == FOREVER else end for own, end in ((first, period.start), (last, period.stop))
        )
        length += max(0, stop - start)
    if length > MOST_BINS * parse_every(every):
        raise UsageError(f"that makes over {MOST_BINS:,} bins: choose longer ones, or use `bgs count`")


@view
def gap(store: OpenStore, /, camera: str, start: Time, stop: Time) -> list[str]:
    """What was not searched between two frames."""
    cameras = {store.camera(camera): Period(*_ordered(start, stop))}
    return Question(store.results.root, cameras, EventQuery()).remarks()


@view
def table(store: OpenStore, /, kind: files.Kind, every: str = "1h", **filters: str) -> File:
    """The whole list as CSV."""
    asked = Search.model_validate(filters)
    if kind == "counts":
        _limit_bins(search.ask(store, asked)[0], every)
    return files.table(store, asked, kind, every)


@view
def still(store: OpenStore, /, camera: str, time: Time) -> File:
    """The frame at `time`, at the size of the source and with nothing drawn on it."""
    return files.still(store, store.camera(camera), time)


@view
def clip(store: OpenStore, /, camera: str, time: Time, id: str) -> Video:
    """The clip of the event with this id, which is under way at `time`."""
    return files.clip(store, store.camera(camera), time, id)


@view
def reel(store: OpenStore, /, **filters: str) -> Video:
    """The reel of all the matching events."""
    return files.reel(store, Search.model_validate(filters))


@view
def scene(store: OpenStore, /, camera: str, start: Time, stop: Time, drawn_at: Time | None = None) -> Answer:
    """The background and the heat map, for the whole days that hold the period.

    If the camera has moved since a shape was `drawn_at`, they are for that day instead.
    Only a camera that ever moves has a `time`, which is that of the picture's view.
    """
    store.results.require_masks()
    chosen = store.camera(camera)
    period = Period(*_ordered(start, stop))
    viewpoint = None if drawn_at is None else chosen.viewpoint(period, drawn_at)
    days = _whole_days(chosen, Period(viewpoint.time, viewpoint.time + 1) if viewpoint else period)
    background, heat = store.background(chosen, days), store.heat(chosen, days)
    shape = background.picture.shape[:2] if background else heat.shape
    return {
        "picture": pictures.data_url(background.picture if background else pictures.blank(shape)),
        "heat": pictures.data_url(pictures.heat_layer(heat, pictures.fitted(shape, HEAT_SIDE))),
        "hottest_s": float(heat.max()),
        "days": len(chosen.days(days)),
        "size": background and background.source_shape[::-1],
        "pixel_aspect": background.pixel_aspect if background else 1,
        "time": background.time if background and store.moves(chosen) else None,
        "lost": background and background.lost,
    }


@view
def thumbnail(
    store: OpenStore,
    /,
    camera: str,
    time: Time,
    box: Annotated[tuple[Pixels, Pixels, Pixels, Pixels], Commas],
    backwards: bool = False,
    size: Literal["small", "large"] = "small",
) -> bytes:
    """A JPEG of the frame at `time`, around `box`."""
    chosen = store.camera(camera)
    segment, _, position = store.locate(chosen, time, backwards)
    frame = pictures.frame_of(chosen, segment, position)
    return pictures.encoded(pictures.thumbnail(frame, box, *[CLOSE_UP] * (size == "large")))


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
    names, offsets = chosen.files_at(times[run])
    skimmed = {at: why["cause"] for at, why in segment.damage().items() if why.get("skimmed")}
    for at, frame, file, offset in zip(
        run, pictures.frames(chosen, segment, run, shape), names, offsets.tolist(), strict=True
    ):
        marked = frame.mask.any() and not frame.blind and at not in skimmed
        layer = pictures.mask_layer(frame.mask, layer_shape) if marked else None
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
                "skimmed": skimmed.get(at),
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
