"""Whole stays in a region, also where a period or daily hours cut through them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bgs.analysis.bins import time_within
from bgs.analysis.events import EventQuery
from bgs.analysis.passages import Stays
from bgs.analysis.schemas import take
from bgs.results.camera import CameraResults, Matches
from bgs.time import DAY, FOREVER, Period

MARGIN = DAY  # a parked object's arrival and departure are events of their own, and may lie this far outside


def stays_during(camera: CameraResults, query: EventQuery, period: Period) -> tuple[pa.Table, Stays]:
    """The stays that lie at least partly in the period and the query's hours, with the events they index."""
    around = Period(max(period.start - MARGIN, -FOREVER), min(period.stop + MARGIN, FOREVER))
    query = camera.placed(query)
    others = replace(query, region=None, min_dwell=None, daily=None, view=query.line and query.view)
    events = camera.events(others, around)
    stays = camera.stays(events, query)
    starts, stops = (times.clip(period.start, period.stop) for times in (stays.times, stays.ends + 1))
    if len(starts):
        asked = camera.asked(query, Period(starts.min(), stops.max()))
        stays = Stays(*(values[time_within(asked, starts, stops) > 0] for values in stays))
    return events, stays


def dwellers(camera: CameraResults, query: EventQuery, period: Period) -> Matches:
    """The events that begin or end the `stays_during` the period, and have one of any labels asked for."""
    events, stays = stays_during(camera, replace(query, labels=()), period)
    return camera.with_labels(take(events, np.union1d(stays.events, stays.last_events)), query)
