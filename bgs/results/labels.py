"""The labels that `bgs classify` has stored for events."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bgs.analysis.events import LABELS
from bgs.analysis.schemas import column, take
from bgs.results.stored import StoredCamera
from bgs.store.labels import LabelStore
from bgs.time import DAY, day_start

PERSON, VEHICLE, ANIMAL, OTHER, UNKNOWN = LABELS
LABEL_COLUMNS = ("label", "kind", "confidence")


def stored_labels(camera: StoredCamera, events: pa.Table) -> pa.Table:
    """The whole stored row of each event, or a row of nulls."""
    store, starts = LabelStore(camera.ledger), column(events, "start")
    days = store.days() if len(events) else []
    if days and camera.dated and not camera.record.get("moves"):  # else a label may be under any day
        days = [day for day in days if starts.min() - 2 * DAY < day_start(day) < starts.max() + DAY]
    stored = store.read(days)
    stored = take(stored, np.lexsort((-column(stored, "written"), column(stored, "identity"))))
    known, wanted = column(stored, "identity"), column(events, "identity")
    rows = np.searchsorted(known, wanted)
    return stored.take(pa.array(rows, mask=np.append(known, -1)[rows] != wanted))
