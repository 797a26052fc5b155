"""The demo's events, checked against what was drawn."""

from __future__ import annotations

from datetime import datetime

from bgs.footage.demo import true_events
from bgs.results.results import Results
from bgs.results.rows import Row
from bgs.time import iso, microseconds

TOLERANCE_S = 1.0


def beside_truth(results: Results) -> list[Row]:
    """Each event found, with the verdict right or false, and then each true one that was missed."""
    unmatched = true_events()
    rows = []
    for event in results.event_rows():
        start = datetime.fromisoformat(event["start"])
        near = [
            true
            for true in unmatched
            if true.camera == event["camera"] and abs((true.start - start).total_seconds()) <= TOLERANCE_S
        ]
        if near:
            unmatched.remove(near[0])
        shown = {name: event[name] for name in ("camera", "start", "duration_s", "box")}
        rows.append(shown | {"verdict": "right" if near else "false"})
    return rows + [
        {"camera": t.camera, "start": iso(microseconds(t.start)), "verdict": "missed"} for t in unmatched
    ]
