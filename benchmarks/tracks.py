"""Tracks against true boxes, the counts and dwell times that follow from them, and what tracking costs."""

from __future__ import annotations

import subprocess
from itertools import pairwise, product
from pathlib import Path

import numpy as np

import bgs
from benchmarks import walkers
from benchmarks.commands import fresh
from benchmarks.common import arguments, print_table, use_one_core
from benchmarks.events import added_to_a_job
from benchmarks.footage import FOLDER, Footage
from bgs.analysis import passages
from bgs.analysis.events import EventQuery, event_boxes, find_events
from bgs.analysis.geometry import corners
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.paths import Paths
from bgs.analysis.schemas import column
from bgs.analysis.tables import day_tables, segment_tables
from bgs.evaluation import mot
from bgs.location import Location
from bgs.results.results import Results
from bgs.time import SECOND

PETS, TUD = "PETS09-S2L1", "TUD-Stadtmitte"
WIDTH, FRAMES, FPS = 768, 795, 7  # of PETS
SHOWN = ("idf1", "mota", "recall", "precision", "switches", "tracks", "objects")
# Even grids over the part of the picture that has truth. People who pass above it have none.
LINES = [((x, 140), (x, 576)) for x in range(100, 701, 100)] + [((0, y), (WIDTH, y)) for y in (250, 300, 350)]
REGIONS = [
    ((left, top), (right, top), (right, bottom), (left, bottom))
    for (left, right), (top, bottom) in product(pairwise((0, 256, 512, 768)), pairwise((140, 280, 577)))
]
TRACKING = (
    "bgs.analysis.objects._band_colours",
    "bgs.analysis.tracks.track_blobs",
    "bgs.analysis.tracks.join",
)


def analysed(video: Path, **options: object) -> Results:
    return bgs.run(video, fresh(), workers=1, progress=False, **options)


def scores(truth: mot.Truth, results: Results) -> list[object]:
    (row,) = mot.table({"": mot.score(truth, *mot.tracked(results.camera(results.cameras[0])))})
    return [row[name] for name in SHOWN]


def filtered(video: Path, name: str) -> Path:
    """The video through one of FFmpeg's filters, without further loss."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (made := FOLDER / f"pets-{name}.mp4").exists():
        coding = ["-qp", "0", "-preset", "ultrafast", "-g", "14"]
        subprocess.run(["ffmpeg", "-v", "error", "-i", video, "-vf", name, *coding, made], check=True)
    return made


def answers(truth: mot.Truth, results: Results, **filters: float) -> None:
    """True figures come from the true boxes by the same rules, so jitter counts once in both."""
    rows = truth.boxes[np.lexsort(truth.boxes[:, :2].T)]
    _, people = np.unique(rows[:, 1], return_inverse=True)
    bounds, times = np.append(0, np.bincount(people).cumsum()), (rows[:, 0].astype(int) - 1) * SECOND // FPS
    paths = Paths(bounds, people, times, corners(rows[:, 2:]))
    counts = []
    for line in LINES:
        forward, found = passages.crossings(paths, line).forward, results.count(line=line, **filters)
        counts.append([forward.sum(), found.forward.sum(), (~forward).sum(), found.backward.sum()])
    true, counted = np.sum(counts, axis=0).reshape(2, 2).sum(axis=0)
    print_table(
        ["line", "true forward", "counted", "true backward", "counted"],
        [[line, *row] for line, row in zip(LINES, counts, strict=True)],
    )
    wrong = abs(np.diff(np.reshape(counts, (-1, 2)))).sum()
    print(f"{counted} of {true} crossings: {counted / true - 1:+.1%} in all (target: within 5%).")
    print(f"Errors of single lines and directions, without cancelling, add up to {wrong / true:.1%}.\n")
    table = []
    for region in REGIONS:
        _, entries, exits = passages.visits(paths, times[bounds[1:] - 1] + SECOND // FPS, region)
        found, dwell = (
            results.count(region=region, **filters).iloc[0],
            float((exits - entries).mean() / SECOND),
        )
        total = found.entered * found.mean_dwell_s / (len(entries) * dwell)
        errors = f"{found.mean_dwell_s / dwell - 1:+.1%}", f"{total - 1:+.1%}"
        table.append([region[::2], len(entries), found.entered, dwell, float(found.mean_dwell_s), *errors])
    print_table(
        [
            "region",
            "true stays",
            "counted",
            "true mean, s",
            "measured",
            "error (target: 10%)",
            "error of the sum",
        ],
        table,
    )


def generated(seed: int, coloured: bool) -> mot.Scored:
    boxes, extractor, period = walkers.true_boxes(seed), BlobExtractor(walkers.SHAPE), SECOND // walkers.FPS
    for frame, (mask, planes) in enumerate(walkers.pictures(boxes, seed)):
        extractor.add(mask, frame * period, (), planes if coloured else None)
    shapes = dict.fromkeys(("shape", "source_shape"), walkers.SHAPE)
    tables = segment_tables([extractor.detections()], stop=(frame + 1) * period, **shapes)
    found = event_boxes(find_events([day_tables([tables])["events"]], EventQuery()), [tables["boxes"]])
    rows = np.column_stack([column(found, "time") // period, column(found, "event"), column(found, "box")])
    return mot.score(mot.Truth(boxes, boxes[:0]), np.arange(frame + 1), rows)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    use_one_core()
    videos = {name: data / "tracks" / name / "video.mp4" for name in (PETS, TUD)}
    pets, tud = (mot.read_truth(Location.parse(video.with_name("gt.txt"))) for video in videos.values())
    results = analysed(videos[PETS])
    rows = [[f"{PETS} (target: 0.70; ByteTrack: 0.45)", *scores(pets, results)]]
    answers(pets, results)
    print("With --min-area 0.001, which leaves out most of a tape that flutters:\n")
    answers(pets, results, min_area=0.001)
    mirrored, backwards = pets.boxes.copy(), pets.boxes.copy()
    mirrored[:, 2], backwards[:, 0] = WIDTH - mirrored[:, 2] - mirrored[:, 4], FRAMES + 1 - backwards[:, 0]
    for name, effect, boxes in (("mirrored", "hflip", mirrored), ("backwards", "reverse", backwards)):
        rows.append([name, *scores(pets._replace(boxes=boxes), analysed(filtered(videos[PETS], effect)))])
    rows.append(
        ["with zivkovic, so by motion alone", *scores(pets, analysed(videos[PETS], method="zivkovic"))]
    )
    rows.append([f"{TUD} (ByteTrack: 0.76)", *scores(tud, analysed(videos[TUD]))])
    for name, coloured in (("generated walkers", True), ("by motion alone", False)):
        overall = mot.table({str(seed): generated(seed, coloured) for seed in range(100, 106)})[-1]
        rows.append([name, *(overall[key] for key in SHOWN)])
    print_table(["footage", *SHOWN], rows)
    busy = {PETS: videos[PETS], "motorway": Footage(data).motorway}
    print_table(
        ["footage", "tracking adds to the default job's CPU time (target: 10%)"],
        [[name, added_to_a_job(video, "hindsight", TRACKING)] for name, video in busy.items()],
    )


if __name__ == "__main__":
    main()
