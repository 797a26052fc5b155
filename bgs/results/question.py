"""A question put to a store: its answer as events, counts or changes, and what that answer may lack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from bgs.analysis.bins import parse_every, time_within
from bgs.analysis.changes import FADED
from bgs.analysis.coverage import ANALYSED, BLIND, SKIMMED, Stretch, worst
from bgs.analysis.events import EventQuery
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.results.camera import CameraResults, Matches
from bgs.results.changes import change_rows, fading, unwatched
from bgs.results.counts import count_rows
from bgs.results.dwelling import dwellers
from bgs.results.misdrawn import misdrawn, uncounted
from bgs.results.rows import Columns, Row, as_rows, event_columns, in_order_of_time, interleaved
from bgs.results.unseen import behind_things, ended_early, out_of_view, set_aside, unlabelled
from bgs.text import total_duration
from bgs.time import SECOND, Period


class Question:
    """A query, and the cameras and periods that it is about."""

    def __init__(self, root: Location, cameras: dict[CameraResults, Period], query: EventQuery) -> None:
        self.root, self.query, self._remarks = root, query, []
        for kind, name in query.names:
            lacking = dict.fromkeys(own.camera for own in cameras if name not in own.shapes[kind])
            known = ", ".join(sorted({other for own in cameras for other in own.shapes[kind]}))
            cameras = {own: period for own, period in cameras.items() if own.camera not in lacking}
            if not cameras:
                hint = (
                    f"the {kind}s are: {known}"
                    if known
                    else "give its points, or run a job file that names it"
                )
                raise UsageError(f"there is no {kind} named {name!r}; {hint}")
            if lacking:
                self._remarks.append(f"not searched, having no {kind} named {name!r}: {', '.join(lacking)}")
        self.cameras = cameras
        self._layers: dict[str, list[CameraResults]] = defaultdict(list)
        for own in cameras:
            own.placed(query)
            self._layers[own.camera].append(own)
        self._left_out: dict[CameraResults, Matches] = {}
        self._answered: set[CameraResults] = set()

    def matching(self, camera: CameraResults, query: EventQuery | None = None) -> pa.Table:
        """The `EVENTS` of one of its cameras."""
        query, period = query or self.query, self.cameras[camera]
        found = camera.search(query, period) if query.min_dwell is None else dwellers(camera, query, period)
        self._left_out[camera] = found._replace(events=None)
        if len(found.events):
            self._answered.add(camera)
        return found.events

    def events(self) -> list[Row]:
        """The events of all its cameras, in order of time."""
        return as_rows(self.event_columns())

    def event_columns(self) -> Columns:
        """The `events` column by column, which is quicker where there are many."""
        with blaming(self.root):
            return interleaved([event_columns(own, self.matching(own)) for own in self.cameras])

    def counts(self, every: str | float | timedelta | None = None) -> list[Row]:
        """For each camera, bin and label: the crossings of its line, or else the stays in its region."""
        if not (self.query.has("line") or self.query.has("region")):
            raise UsageError("give a --line or a --region to count")
        length = None if every is None else parse_every(every)
        rows = []
        with blaming(self.root):
            for layers in self._layers.values():
                period, coverage = self.cameras[layers[0]], self._coverage(layers)
                query = layers[0].placed(self.query)
                if viewpoint := layers[0].drawn_on(query, period):
                    coverage = worst([coverage, viewpoint.missed(query.line or query.region or (), period)])
                counted = count_rows(layers, period, coverage, self.query, length, self.matching)
                if not any(row.get(name) for row in counted for name in ("forward", "backward", "entered")):
                    self._remarks += uncounted(layers[0], period, query)
                rows += counted
        return rows

    def changes(self) -> list[Row]:
        """What appeared or disappeared in any of its cameras, in order of time."""
        with blaming(self.root):
            found = [
                change_rows(own, period, self.query, self.matching) for own, period in self.cameras.items()
            ]
            self._remarks += [
                f"{own.name}: the camera moves, and changes are found only while it stays in one position"
                for own, period in self.cameras.items()
                if own.scenes(period)
            ]
            self._remarks += fading(self.cameras) + [remark for rows in found for remark in unwatched(rows)]
        return in_order_of_time([row for rows in found for row in rows if row["change"] != FADED], "time")

    def remarks(self) -> list[str]:
        """What the answers given so far say nothing about."""
        with blaming(self.root):
            return [
                *self._remarks,
                *out_of_view(self.cameras, self.query),
                *(text for own in self.cameras.items() for text in misdrawn(*own, self.query)),
                *unlabelled(self._left_out.values()),
                *(() if self._answered else self._why_empty()),
                *self._not_searched(),
            ]

    def _why_empty(self) -> Iterator[str]:
        for own in self._left_out:
            yield from behind_things(own, self.cameras[own], self.query)
        yield from set_aside(self.cameras, self.query)
        yield from self._too_slight()

    def _too_slight(self) -> Iterator[str]:
        """A remark if only the default limits on size and duration keep the answer empty."""
        query = self.query
        if not query.labels and query.min_area is query.min_duration is query.min_dwell is None:
            query = replace(query, min_area=0, min_duration=0)
            count = sum(len(own.events(query, self.cameras[own])) for own in self._left_out)
            if count:
                yield f"left out as too brief or too small: {count:,} (see --min-duration 0 --min-area 0)"

    def _coverage(self, layers: list[CameraResults]) -> list[Stretch]:
        period = self.cameras[layers[0]]
        coverage = worst([own.coverage(period) for own in layers])
        if not (self.query.daily and coverage):
            return coverage
        # A camera that died in the night must not look like a quiet night.
        recorded = Period(coverage[0].start, max(row.stop for row in coverage))
        whole = layers[0].in_whole_hours(self.query, period, recorded)
        return coverage if whole == recorded else worst([own.coverage(whole) for own in layers])

    def _not_searched(self) -> Iterator[str]:
        stretches: dict[str, list[tuple[float, str | None]]] = defaultdict(list)
        unrecorded, lasts = dict.fromkeys(self._layers), {}
        for name, layers in self._layers.items():
            if coverage := self._coverage(layers):
                starts, stops = np.array([row[:2] for row in coverage]).T
                lasts[layers[0]] = int(stops.max())
                asked = layers[0].asked(self.query, Period(starts.min(), stops.max()))
                for row, length in zip(coverage, time_within(asked, starts, stops).tolist(), strict=True):
                    if length or row.start == row.stop:  # a file of unknown length may reach into any hour
                        stretches[row.state].append((length / SECOND, row.cause))
                        unrecorded.pop(name, None)
        if not stretches:
            yield "not searched: nothing was recorded in that period"
        elif unrecorded:
            yield f"not searched: nothing was recorded in that period by {', '.join(unrecorded)}"
        yield from ended_early(lasts)
        for state in sorted(stretches.keys() - {ANALYSED}):
            lengths, causes = zip(*stretches[state], strict=True)
            causes = (max(causes),) if state == SKIMMED else causes
            why = ", ".join(dict.fromkeys(causes)) + "; " if state in (BLIND, SKIMMED) else ""
            yield f"not searched: {total_duration(lengths)} {state} ({why}see `bgs status`)"
