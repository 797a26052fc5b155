"""A camera's events, paths and boxes, with the members of groups that `bgs classify --split` has found."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bgs.analysis.schemas import TRACKS, column, concatenate
from bgs.store.ledger import CameraLedger
from bgs.store.segment import Segment
from bgs.store.splits import GROUPS, SplitSegment, SplitStore

_KEYS = ["identity", "start", "end"]


class Splits:
    """The splits of one layer of a camera, on the days that had any when it was first asked."""

    def __init__(self, ledger: CameraLedger, layer: int) -> None:
        self._ledger, self._layer = ledger, layer

    @cached_property
    def _stores(self) -> set[SplitStore]:
        return set(SplitStore.all_of(self._ledger))

    def _store(self, day: str) -> SplitStore | None:
        store = SplitStore.of(self._ledger, day, self._layer)
        return store if store in self._stores else None

    def holding(self, day: str, events: pa.Table) -> pa.Table:
        """The rows of the groups whose events are all still among the day's own `events`, unchanged."""
        groups = store.groups() if (store := self._store(day)) else GROUPS.empty_table()
        if not len(groups):
            return groups
        present = concatenate(TRACKS, [events]).select(_KEYS)
        changed = groups.join(present, _KEYS, join_type="left anti", use_threads=False)
        return groups.filter(~np.isin(groups["group"], changed["group"]))

    def events(self, day: str, events: pa.Table) -> pa.Table:
        """The day's `events`, with members in place of those that they replace."""
        groups, store = self.holding(day, events), self._store(day)
        if not (store and len(groups)):
            return events
        members = store.table("members")
        members = members.filter(np.isin(members["group"], groups["group"]))
        # The tables are written one after the other, and no event may go missing in between.
        replaced = groups.filter(np.isin(groups["group"], members["group"])).filter(pc.field("replaced"))
        events = concatenate(TRACKS, [events])
        kept = events.filter(~np.isin(column(events, "identity"), replaced["identity"]))
        return concatenate(TRACKS, [kept, members]).sort_by("start")

    def paths(self, day: str) -> pa.Table | None:
        """The members' `PATHS`."""
        store = self._store(day)
        return store.table("paths") if store and len(store.groups()) else None

    def segments(self, day: str, segments: list[Segment]) -> list[Segment]:
        """The day's segments, with the members' boxes."""
        store = self._store(day)
        return [SplitSegment.of(segment, store) for segment in segments] if store else segments
