"""Searching one camera's results: its events, their labels, and their ways over lines and through regions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bgs.analysis import endings, passages, reprojection
from bgs.analysis.bins import daily_spans, time_within
from bgs.analysis.coverage import watched_spans
from bgs.analysis.events import EventQuery, find_events
from bgs.analysis.identities import camera_salt, event_ids
from bgs.analysis.paths import Paths, event_paths
from bgs.analysis.schemas import column, group_starts, take
from bgs.errors import UsageError
from bgs.results.labels import LABEL_COLUMNS, stored_labels
from bgs.results.stored import ALL_TIME, StoredCamera
from bgs.results.viewpoint import Viewpoint, ground_speeds
from bgs.time import DAY, HOUR, SECOND, Period, parse_zone

_Work = Callable[[pa.Table, Paths], tuple[np.ndarray, ...]]


class Matches(NamedTuple):
    """The events that match a query, and those that only its labels left out for want of one."""

    events: pa.Table
    unknown: int = 0
    unclassified: int = 0


class CameraResults(StoredCamera):
    """A camera's stored results, with the searches over them."""

    def events(self, query: EventQuery, period: Period = ALL_TIME) -> pa.Table:
        """The `EVENTS` that match, and lie at least partly in the period."""
        return self.search(query, period).events

    def search(self, query: EventQuery, period: Period = ALL_TIME) -> Matches:
        """The `events`, with what the query's labels left out."""
        query = replace(self.placed(query), start=period.start, stop=period.stop)
        viewpoint = self.drawn_on(query, period)
        sifted = replace(query, region=None, view=None) if viewpoint and query.by_footprint else query
        events = find_events(self.day_events(period, sifted.by_footprint), sifted)
        if viewpoint and query.region and query.by_footprint:  # footprints are on the screen
            touching = partial(reprojection.touching, region=query.region, shape=viewpoint.shape)
            events = take(events, self.over_paths(events, lambda _, paths: (touching(paths),), query)[0])
        if query.id is not None:
            events = take(events, np.flatnonzero([name == query.id for name in self.ids(events)]))
        if query.daily and len(events):
            start, end = column(events, "start"), column(events, "end")
            spans = self.asked(query, Period(start.min(), end.max()))
            events = take(events, np.flatnonzero(time_within(spans, start, end)))
        if query.line is not None:
            events = take(events, np.unique(self.crossings(events, query).events))
        if query.min_dwell is not None:
            stays = self.stays(events, query)
            events = take(events, np.union1d(stays.events, stays.last_events))
        return self.with_labels(events, query)

    def with_labels(self, events: pa.Table, query: EventQuery) -> Matches:
        """Those of these events that have one of the query's labels, if it has any."""
        if not query.labels:
            return Matches(events)
        labels = self.labels(events)["label"]
        kept = pc.is_in(labels, pa.array(query.labels))
        left_out = labels.filter(pc.invert(kept))
        unknown = len(left_out.filter(pc.equal(left_out, "unknown")))
        return Matches(events.filter(kept), unknown, left_out.null_count)

    def placed(self, query: EventQuery) -> EventQuery:
        """The query with this camera's points for its named line or region. Refuses one that cannot apply."""
        for kind, name in query.names:
            if name not in self.shapes[kind]:
                raise UsageError(f"camera {self.camera!r} has no {kind} named {name!r}")
        if query.daily and not self.dated:
            raise UsageError(f"camera {self.camera!r} has no dates, so --daily cannot apply to it")
        return query.placed(self.shapes)

    def asked(self, query: EventQuery, period: Period) -> np.ndarray:
        """The start and stop of each part of a finite period that lies within the query's daily hours."""
        if query.daily is None:
            return np.array([[period.start, period.stop]])
        return daily_spans(int(period.start), int(period.stop), query.daily, parse_zone(self.zone))

    def in_whole_hours(self, query: EventQuery, period: Period, recorded: Period) -> Period:
        """The `recorded` part of a period, with all of the daily hours that it begins or ends in."""
        around = Period(max(period.start, recorded.start - DAY), min(period.stop, recorded.stop + DAY))
        spans = self.asked(query, around)
        spans = spans[(spans[:, 0] < recorded.stop) & (spans[:, 1] > recorded.start)]
        return Period(int(spans.min(initial=recorded.start)), int(spans.max(initial=recorded.stop)))

    def drawn_on(self, query: EventQuery, period: Period) -> Viewpoint | None:
        """The `viewpoint` of the query's region or line, if it has either."""
        if query.view is None:
            return self.viewpoint(period) if query.has("region") or query.has("line") else None
        view = Period.parse(query.view, None, self.zone)
        if self.layer and not self.scenes(period):  # fixed footage that overlaps needs no frame at that time
            return None
        if view.dated != self.dated or not self.frame_at(view.start):
            raise UsageError(f"--view: camera {self.camera!r} has no analysed frame at {query.view}")
        return self.viewpoint(period, view.start)

    def ids(self, events: pa.Table) -> list[str]:
        """The id of each event."""
        return event_ids(column(events, "identity"), camera_salt(self.ledger.folder))

    def labels(self, events: pa.Table) -> pa.Table:
        """The `label`, `kind` and `confidence` of each event; null until it is classified."""
        return stored_labels(self, events).select(LABEL_COLUMNS)

    def ended(self, events: pa.Table) -> list[str]:
        """Why each event ended."""
        if not len(events):
            return []
        period = Period(column(events, "last_time").min(), column(events, "end").max() + HOUR)
        stops = watched_spans(self.coverage(period))[:, 1]
        ground = ground_speeds(events, self.each_segment(period)) if self.scenes(period) else 0
        return endings.ended(events, stops, ground).tolist()

    def crossings(self, events: pa.Table, query: EventQuery) -> passages.Crossings:
        """When these events cross the query's line, in its direction if it has one."""
        line = self.placed(query).line or ()
        found = passages.Crossings(
            *self._counted(events, lambda _, paths: passages.crossings(paths, line), query)
        )
        wanted = found.forward == (query.direction == "forward") if query.direction else slice(None)
        return passages.Crossings(*(values[wanted] for values in found))

    def stays(self, events: pa.Table, query: EventQuery) -> passages.Stays:
        """When these events are in the query's region, for its `min_dwell` or longer."""
        region = self.placed(query).region or ()
        visits = self._counted(
            events, lambda own, paths: passages.visits(paths, column(own, "end"), region), query
        )
        found = passages.stays(events, *visits)
        wanted = found.ends - found.times >= (query.min_dwell or 0) * SECOND
        return passages.Stays(*(values[wanted] for values in found))

    def _counted(self, events: pa.Table, work: _Work, query: EventQuery) -> list[np.ndarray]:
        """`over_paths`, without the rows of events that only flutter."""

        def steady(own: pa.Table, paths: Paths) -> tuple[np.ndarray, ...]:
            found = work(own, paths)
            kept = ~passages.flutters(own, paths)[found[0]]
            return tuple(values[kept] for values in found)

        return self.over_paths(events, steady, query)

    def over_paths(self, events: pa.Table, work: _Work, query: EventQuery | None = None) -> list[np.ndarray]:
        """The columns that `work` makes of each day's events and their paths. The first is rows of events.

        With a query, the paths are as they lie in the frame that its region or line is drawn on.
        """
        span = Period(column(events, "start").min(), column(events, "end").max()) if len(events) else None
        viewpoint = self.drawn_on(query, span) if query and span else None
        firsts = group_starts(self.day_numbers(column(events, "start"))).tolist() or [0]

        def of_day(rows: tuple[int, int]) -> tuple[np.ndarray, ...]:
            own = events.slice(rows[0], rows[1] - rows[0])
            paths = event_paths(own, self.piece_paths(column(own, "pieces")))
            numbers, *others = work(own, viewpoint.paths(paths) if viewpoint else paths)
            return numbers + rows[0], *others

        days = self.each_day(of_day, list(zip(firsts, [*firsts[1:], len(events)], strict=True)))
        return [np.concatenate(parts) for parts in zip(*days, strict=True)]

    def paths(self, events: pa.Table) -> Paths:
        """The paths of a few events. `over_paths` needs less memory for many."""
        owners, times, places = self.over_paths(events, lambda _, paths: paths[1:4])
        return Paths(np.searchsorted(owners, np.arange(len(events) + 1)), owners, times, places)
