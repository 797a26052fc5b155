"""What `bgs.open` returns: a store's results in the user's terms."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from bgs.analysis.coverage import worst
from bgs.analysis.events import EventQuery
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.results import rows
from bgs.results.camera import CameraResults
from bgs.results.changes import CHANGE_COLUMNS
from bgs.results.counts import CROSSING_COLUMNS, STAY_COLUMNS
from bgs.results.question import Question
from bgs.results.rows import COVERAGE_COLUMNS, EVENT_COLUMNS, SUPPRESSED_COLUMNS, Row
from bgs.store import root as store_root
from bgs.store.lease import owner
from bgs.store.ledger import camera_records
from bgs.text import say
from bgs.time import Period

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from bgs.engine.job import Moment

Place = str | os.PathLike[str]
Cameras = str | Sequence[str] | None


class Results:
    """The store as it was when opened. Times with no zone are read in the zone of the footage, else UTC.

    In every table `start` and `end` are UTC. For footage with no date they are null, and `elapsed_s`
    counts from the camera's first frame instead.
    """

    def __init__(self, out: Place) -> None:
        self.root = Location.parse(out)
        with blaming(self.root):
            self.about = store_root.expect(self.root, "results", "tiles")
            records = camera_records(self.root)
        self.unreadable: list[Row] = []  # after `bgs.run`: coverage rows for what it could not read
        self._layers: dict[str, list[CameraResults]] = {}
        for name, record in records.items():
            count = max((len(day.get("layers", ())) for day in record["days"].values()), default=0)
            layers = (CameraResults(self.root, self.about, record, layer) for layer in range(1 + count))
            self._layers[name] = [layer for layer in layers if layer.record["days"] or not layer.layer]

    def __repr__(self) -> str:
        return f"<bgs {self.about['kind']} at {self.root}: {', '.join(self.cameras)}>"

    @property
    def cameras(self) -> list[str]:
        """Their names."""
        return list(self._layers)

    @property
    def settings(self) -> dict[str, Any]:
        """Those with which the store was made."""
        return self.about["settings"]

    def progress(self) -> dict[str, Any] | None:
        """What the latest job published; `state` is running, done, cancelled, interrupted or failed."""
        with blaming(self.root):
            return owner(self.root)

    @property
    def state(self) -> str:
        """The latest job's, as of now: one of those of `progress`, or not started."""
        return (self.progress() or {"state": "not started"})["state"]

    def camera(self, name: str | None = None) -> CameraResults:
        """The named camera, or the only one."""
        layers = (layer for layers in self._layers.values() for layer in layers[1:] if layer.name == name)
        chosen = list(layers) or [layer for layer in self.select(name) if not layer.layer]
        if len(chosen) != 1:
            raise UsageError(f"name one of the cameras: {', '.join(self.cameras)}")
        return chosen[0]

    def select(
        self, camera: Cameras = None, start: Moment | None = None, end: Moment | None = None
    ) -> dict[CameraResults, Period]:
        """Each layer of the named cameras, or of all, with the period as read in its own time zone."""
        zone = self.about["timezone"] or "UTC"
        names = [camera] if isinstance(camera, str) else list(camera or ())
        dated = {name: layers[0].dated for name, layers in self._layers.items()}
        chosen = [
            own for name in Period.parse(start, end, zone).select(dated, names) for own in self._layers[name]
        ]
        return {own: Period.parse(start, end, own.zone) for own in chosen}

    def ask(
        self,
        camera: Cameras = None,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        **filters: Any,
    ) -> Question:
        """The cameras, the period and the filters of `events`, checked and ready to be answered."""
        self.require_masks()
        return Question(self.root, self.select(camera, start, end), EventQuery.parse(**filters))

    def remarks(self, camera: Cameras = None) -> list[str]:
        """What was assumed about the footage, each said once."""
        names = defaultdict(list)
        for results in self.select(camera):
            for remark in () if results.layer else results.remarks():
                names[remark].append(results.name)
        return [
            f"{who[0] if len(who) == 1 else f'{len(who)} cameras'}: {remark}" for remark, who in names.items()
        ]

    def revisions(self, camera: str | None = None) -> list[int]:
        """The revisions of its method that made a camera's results."""
        return sorted({number for layer in self.select(camera) for number in layer.revisions()})

    def require_masks(self) -> None:
        """Refuse a tile store."""
        if self.about["kind"] != "results":
            raise UsageError(f"{self.root} holds tiles, not results: give it to `bgs run` as the source")

    def dataset(
        self, camera: str | None = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> xr.Dataset:
        """Lazy `mask(time, y, x)`, with any `score` and `background`, and a moving camera's `transform`."""
        from bgs.results.dataset import dataset

        self.require_masks()
        layers = self.select(self.camera(camera).camera, start, end)
        with blaming(self.root):
            return dataset(list(layers), next(iter(layers.values())))

    def events(self, camera: Cameras = None, **filters: Any) -> pd.DataFrame:
        """Events in order of time. Remarks on what may be missing are printed on standard error.

        The filters are `start`, `end`, `daily`, `region`, `min_dwell` (s), `line`, `direction`, `label`,
        `min_area` (a fraction), `min_duration` (s) and `id`. If the camera moves, `view` is the time of the
        frame that the region or line is drawn on.
        """
        question = self.ask(camera, **filters)
        return _answer(question, question.events(), EVENT_COLUMNS)

    def count(
        self, camera: Cameras = None, *, every: str | float | timedelta | None = None, **filters: Any
    ) -> pd.DataFrame:
        """Crossings of a `line`, or else stays in a `region`, of the `events`, in bins such as "15min"."""
        question = self.ask(camera, **filters)
        columns = CROSSING_COLUMNS if question.query.has("line") else STAY_COLUMNS
        return _answer(question, question.counts(every), columns)

    def changes(self, camera: Cameras = None, **filters: Any) -> pd.DataFrame:
        """When things appeared or disappeared, and with which event. The filters are those of `events`."""
        question = self.ask(camera, **filters)
        return _answer(question, question.changes(), CHANGE_COLUMNS)

    def coverage(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> pd.DataFrame:
        """Stretches whose `state` is analysed, not recorded, unreadable, blind, skimmed or pending."""
        return _frame(self.coverage_rows(camera, start=start, end=end), COVERAGE_COLUMNS)

    def suppressed(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> pd.DataFrame:
        """Changes that the method saw and judged not to be objects, such as light or a burned-in clock."""
        return _frame(self.suppressed_rows(camera, start=start, end=end), SUPPRESSED_COLUMNS)

    def event_rows(self, camera: Cameras = None, **filters: Any) -> list[Row]:
        """What `events` gives, as plain values and with no remarks."""
        return self.ask(camera, **filters).events()

    def coverage_rows(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> list[Row]:
        """What `coverage` gives, as plain values."""

        def merged(own: CameraResults, period: Period) -> list[Row]:
            layers = [] if own.layer else [layer.coverage(period) for layer in self._layers[own.camera]]
            return rows.coverage_rows(own, layers[0] if len(layers) == 1 else worst(layers))

        return self._rows(camera, start, end, merged)

    def suppressed_rows(
        self, camera: Cameras = None, *, start: Moment | None = None, end: Moment | None = None
    ) -> list[Row]:
        """What `suppressed` gives, as plain values."""
        self.require_masks()
        return self._rows(
            camera, start, end, lambda own, period: rows.suppressed_rows(own, own.suppressed(period))
        )

    def _rows(
        self, camera: Cameras, start: Moment, end: Moment, read: Callable[[CameraResults, Period], list[Row]]
    ) -> list[Row]:
        """Camera after camera, with the rows of its layers in order of time."""
        found: dict[str, list[Row]] = defaultdict(list)
        with blaming(self.root):
            for own, period in self.select(camera, start, end).items():
                found[own.camera] += read(own, period)
                if own.layer:
                    found[own.camera].sort(key=lambda row: row["start"] or row["elapsed_s"])
        return [row for own_rows in found.values() for row in own_rows]


def count(out: Place, camera: Cameras = None, **options: Any) -> pd.DataFrame:
    """`Results.count` of the results in `out`."""
    return Results(out).count(camera, **options)


def changes(out: Place, camera: Cameras = None, **filters: Any) -> pd.DataFrame:
    """`Results.changes` of the results in `out`."""
    return Results(out).changes(camera, **filters)


def _answer(question: Question, found: list[Row], columns: Sequence[str]) -> pd.DataFrame:
    frame = _frame(found, columns)
    frame.attrs["remarks"] = question.remarks()
    for remark in frame.attrs["remarks"]:
        say(remark)
    return frame


def _frame(found: list[Row], columns: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(found, columns=list(columns))
    times = {"start", "end", "time"}.intersection(columns)
    return frame.assign(**{name: pd.to_datetime(frame[name], utc=True, format="ISO8601") for name in times})
