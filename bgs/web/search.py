"""The page's filters as a `Question`, and its answers in pages. Times are microseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, BeforeValidator

from bgs.analysis.bins import time_within
from bgs.analysis.coverage import ANALYSED
from bgs.analysis.events import EventQuery
from bgs.analysis.schemas import column, take
from bgs.results.camera import CameraResults
from bgs.results.question import Question
from bgs.results.rows import Row, event_rows
from bgs.results.unseen import cause_counts
from bgs.store.root import folder_name
from bgs.time import SECOND, Period, microseconds, parse_time
from bgs.web.store import OpenStore

MOST_LISTED = 10_000  # of a list's rows can be paged through; all are counted
AROUND_CHANGE = 5 * SECOND  # a thing rests for longer than this

Order = Literal["earliest", "latest", "largest", "longest"]
Commas = BeforeValidator(lambda text: text.split(",") if isinstance(text, str) else text)


class Search(BaseModel, frozen=True, extra="forbid"):
    """Cameras by their ids, or all, and the filters of `Results.ask`."""

    cameras: Annotated[tuple[str, ...], Commas] = ()
    start: str | None = None
    end: str | None = None
    daily: str | None = None
    label: str | None = None
    region: str | None = None
    min_dwell: float | None = None
    line: str | None = None
    direction: str | None = None
    min_area: float | None = None
    min_duration: float | None = None
    id: str | None = None
    view: str | None = None

    @property
    def filters(self) -> dict[str, Any]:
        """Those of `EventQuery.parse` that are set."""
        return self.model_dump(exclude={"cameras", "start", "end"}, exclude_none=True)

    def unfiltered(self) -> Search:
        """The same cameras and period."""
        return Search(cameras=self.cameras, start=self.start, end=self.end)


class Listing(NamedTuple):
    """An answer, whose rows are made only for the page that is asked for."""

    total: int
    keys: list[str]  # of the first `MOST_LISTED` rows, to find one again
    rows: Callable[[slice], list[Row]]
    remarks: list[str]


def ask(store: OpenStore, search: Search) -> tuple[Question, list[str]]:
    """The question, and a remark if it leaves out cameras that its kind of time cannot apply to."""
    store.results.require_masks()
    chosen = [store.camera(key) for key in search.cameras] or list(store.cameras.values())
    dated = True if search.daily else Period.parse(search.start, search.end, "UTC").dated
    kept = [own for own in chosen if dated in (None, own.dated)] or chosen
    periods = store.results.select([own.camera for own in kept], search.start, search.end)
    cameras = {store.cameras.get(folder_name(own.name), own): period for own, period in periods.items()}
    others = ", ".join(dict.fromkeys(own.camera for own in chosen if own not in kept))
    remark = f"not searched, having {'no dates' if dated else 'dates rather than offsets'}: {others}"
    return Question(store.results.root, cameras, EventQuery.parse(**search.filters)), [remark] * bool(others)


def events(store: OpenStore, search: Search, order: Order) -> Listing:
    """The matching events of all the cameras."""
    question, remarks = ask(store, search)
    total, ranked = _ranked(((own, question.matching(own)) for own in question.cameras), order)

    def described(camera: CameraResults, found: pa.Table) -> list[Row]:
        return [
            row
            | {name: event[name] for name in ("start", "end")}
            | {"camera": folder_name(camera.name), "time": event["peak_time"], "box": event["peak_box"]}
            | {"piece": str(event["pieces"][0])}  # too large for a JavaScript number
            for event, row in zip(found.to_pylist(), event_rows(camera, found), strict=True)
        ]

    keys = ranked.map(CameraResults.ids)
    return Listing(total, keys, lambda rows: ranked.map(described, rows), remarks + question.remarks())


def suppressed(store: OpenStore, search: Search) -> Listing:
    """What the method set aside as no object. Only the cameras and the period apply."""
    question, remarks = ask(store, search.unfiltered())
    spells = ((own, own.suppressed(period)) for own, period in question.cameras.items())
    total, ranked = _ranked(spells, "earliest")

    def described(camera: CameraResults, found: pa.Table) -> list[Row]:
        times = (column(found, "start") + column(found, "end")) // 2
        return [
            row | {"camera": folder_name(camera.name), "time": time}
            for row, time in zip(found.to_pylist(), times.tolist(), strict=True)
        ]

    rows = ranked.map(described)
    return Listing(total, [_key(row) for row in rows], rows.__getitem__, remarks + question.remarks())


def set_aside(store: OpenStore, search: Search) -> dict[str, int]:
    """How many of the `suppressed` have each cause."""
    question = ask(store, search)[0]
    return cause_counts(question.cameras, question.query)


def changes(store: OpenStore, search: Search) -> Listing:
    """Lasting changes. Each has a `start` that shows its place before, and an `end` that shows it after."""
    question, remarks = ask(store, search)
    found = question.changes()
    rows = [_placed(question, row) for row in found[:MOST_LISTED]]

    def described(shown: slice) -> list[Row]:
        return [row | _before_and_after(store.camera(row["camera"]), row) for row in rows[shown]]

    return Listing(len(found), [_key(row) for row in rows], described, remarks + question.remarks())


def was_searched(question: Question) -> bool:
    """Whether any of the time that it asks about has been analysed."""
    for camera, period in question.cameras.items():
        if rows := [row[:2] for row in camera.coverage(period) if row.state == ANALYSED]:
            starts, stops = np.array(rows).T
            if time_within(camera.asked(question.query, Period(starts[0], stops[-1])), starts, stops).any():
                return True
    return False


def _placed(question: Question, row: Row) -> Row:
    """A change with its time, and the layer of its camera that has its file."""
    time = microseconds(parse_time(row["time"])) if row["time"] else round(row["elapsed_s"] * SECOND)
    time += 999  # rows give milliseconds, and the end of that one lies in the frame that is meant
    first, *others = (own for own in question.cameras if own.camera == row["camera"])
    layer = next((own for own in others if own.days() and own.files_at([time])[0] == [row["file"]]), first)
    return row | {"camera": folder_name(layer.name), "time": time}


def _key(row: Row) -> str:
    return ".".join(map(str, (row["camera"], row["time"], *row["box"][:2])))


def _before_and_after(camera: CameraResults, change: Row) -> Row:
    """The place is empty before the event that brought the thing, and after the one that took it."""
    start, end = change["time"] - AROUND_CHANGE, change["time"] + AROUND_CHANGE
    if change["event"] and len(
        own := camera.events(EventQuery.parse(id=change["event"]), Period(start, end))
    ):
        if change["change"] == "appeared":
            start = int(column(own, "start")[0]) - SECOND // 2
        else:
            end = int(column(own, "end")[0]) + SECOND // 2
    return {"start": start, "end": end}


class _Ranked(NamedTuple):
    """Rows of several cameras in one table, in which `owner` is a place in `cameras`."""

    cameras: list[CameraResults]
    table: pa.Table

    def map(
        self, describe: Callable[[CameraResults, pa.Table], list[Any]], rows: slice = slice(None)
    ) -> list:
        """What each camera makes of its own among these rows, in the table's order."""
        table = self.table[rows]
        made: dict[int, Any] = {}
        for owner, places in _groups(column(table, "owner")):
            own = take(table, places).drop_columns(["owner", "rank"])
            made.update(zip(places.tolist(), describe(self.cameras[owner], own), strict=True))
        return [made[place] for place in range(len(table))]


def _groups(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((value, np.flatnonzero(values == value)) for value in np.unique(values).tolist())


def _ranked(tables: Iterable[tuple[CameraResults, pa.Table]], order: Order) -> tuple[int, _Ranked]:
    """How many rows there are, and the first `MOST_LISTED`. Holds all of only one camera's at a time."""
    total = 0
    cameras: list[CameraResults] = []
    kept = pa.table({"owner": pa.array([], pa.int64())})
    for camera, table in tables:
        ranks = _ranks(camera, table, order)
        first = np.argsort(ranks, kind="stable")[:MOST_LISTED]
        own = take(table, first).append_column("rank", pa.array(ranks[first]))
        own = own.append_column("owner", pa.array(np.full(len(own), len(cameras))))
        both = pa.concat_tables([kept, own]) if cameras else own
        kept = take(both, np.argsort(column(both, "rank"), kind="stable")[:MOST_LISTED])
        total += len(table)
        cameras.append(camera)
    return total, _Ranked(cameras, kept)


def _ranks(camera: CameraResults, table: pa.Table, order: Order) -> np.ndarray:
    starts = column(table, "start")
    if order == "largest":
        return -column(table, "peak_area")
    if order == "longest":
        return starts - column(table, "end")
    return (starts if order == "earliest" else -starts) + (0 if camera.dated else 1 << 60)
