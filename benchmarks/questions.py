"""The time of each kind of question over 30 camera-days, as a command and in Python.

The store is generated: 5,000 labelled events a day in 1080p, with no masks or footage behind it.
"""

from __future__ import annotations

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import bgs
from benchmarks.common import arguments, print_table
from benchmarks.review import BGS, QUERY_TARGET_S, REGIONS, generate, timed
from bgs.analysis.geometry import corners
from bgs.analysis.paths import PATHS
from bgs.analysis.schemas import TRACKS, column, table
from bgs.store.labels import LABELS, LabelStore
from bgs.time import SECOND

VERTICES = 20  # as many as an event has on the real motorway
PARKED = 120 * SECOND
LINE, LANE = "0,800 1920,800", REGIONS["one lane"]
QUESTIONS: list[tuple[str, dict[str, object]]] = [
    ("count", {"line": LINE, "every": "15min"}),
    ("count", {"line": LINE, "every": "1d", "label": "person", "daily": "06:00-10:00"}),
    ("count", {"region": "0,700 1920,700 1920,900 0,900", "every": "1h"}),
    ("changes", {}),
    ("events", {"line": "1500,1000 1900,1000", "direction": "forward"}),
    ("events", {"region": LANE, "min_dwell": 0.5}),
    ("events", {"region": LANE}),
    ("events", {"region": LANE, "label": "animal"}),  # an empty answer also looks for what hides the region
    ("events", {"label": "person"}),
    ("events", {"daily": "22:00-06:00"}),
    ("events", {"id": "e3k7q2mxw5ta4b"}),
    ("events", {}),
]


def add_paths_and_labels(out: str) -> None:
    """Each event gets a ragged path to its last box. One in 10 is a person, and one in 100 parks."""
    camera, random = bgs.open(out).camera(), np.random.default_rng(0)
    for day, about in camera.record["days"].items():
        events = camera.table(day, "events")
        count, start, parks = len(events), column(events, "start"), random.random(len(events)) < 0.01
        spots = np.hstack(
            [random.integers((0, 400), (1700, 950), (count, 2)), np.tile((200, 120), (count, 1))]
        )
        moving = column(events, "last_time") - start
        parked = {name: column(events, name) + parks * PARKED for name in ("end", "last_time")} | {
            "last_box": np.where(parks[:, None], spots, column(events, "last_box")),
            "velocity": column(events, "velocity") * ~parks[:, None],
        }
        events = table(TRACKS, {name: events[name] for name in TRACKS.names} | parked)
        camera.day(day).write_table("events", events)
        share = np.sort(random.random((count, VERTICES)))
        share[:, 0], share[:, -1], share[parks, -2] = 0, 1, 1
        first, last = (corners(column(events, name))[:, None] for name in ("first_box", "last_box"))
        places = first + share[..., None] * (last - first + random.integers(-9, 10, (count, VERTICES, 4)))
        times = start[:, None] + (share * moving[:, None]).astype(np.int64)
        times[:, -1] = column(events, "last_time")
        bounds = VERTICES * np.arange(count + 1)
        paths = {
            "piece": column(events, "pieces"),
            "source_size": column(events, "source_size"),
            "times": (bounds, times.ravel()),
            "corners": (4 * bounds, places.ravel()),
            "outlines": (bounds, np.ones(times.size)),
        }
        camera.day(day).write_table("paths", table(PATHS, paths))
        about["tables"].append("paths")
        labels = np.where(random.random(count) < 0.1, "person", "vehicle")
        labelled = {name: events[name] for name in ("identity", "start", "end")} | {
            "label": labels,
            "kind": labels,
            "confidence": random.random(count),
        }
        columns = {field.name: labelled.get(field.name, pa.nulls(count, field.type)) for field in LABELS}
        LabelStore(camera.ledger).write(day, table(LABELS, columns | {"written": start}))
    camera.ledger.write(camera.record)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--days", type=int, default=30)
    with tempfile.TemporaryDirectory(prefix="bgs-questions-") as folder:
        out = generate(Path(folder), 1, parser.parse_args().days).url
        add_paths_and_labels(out)
        rows = []
        for verb, filters in QUESTIONS:
            ask = partial(getattr(bgs.open(out), verb), **filters)
            options = [f"--{name.replace('_', '-')}={value}" for name, value in filters.items()]
            run = partial(subprocess.run, [*BGS, verb, out, *options], capture_output=True, check=True)
            answer = len(ask())  # which also compiles any kernel
            rows.append([" ".join([verb, *options]), answer, *timed(run), timed(ask)[1]])
    print_table([f"target: {QUERY_TARGET_S} s", "rows", "command, s", "its CPU s", "Python, CPU s"], rows)


if __name__ == "__main__":
    main()
