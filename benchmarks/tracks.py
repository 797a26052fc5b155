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
from bgs.analysis.paths import Paths, event_paths
from bgs.analysis.schemas import column, offsets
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
# People have true boxes only while they are wholly in view, so this leaves out a body's width at the edges.
REGIONS.append(((512, 280), (728, 280), (728, 536), (512, 536)))
WALKERS_LINES = [((x, 0), (x, 240)) for x in range(50, 351, 50)]
WALKERS_REGION = ((100, 0), (300, 0), (300, 240), (100, 240))
TRACKING = (
    "bgs.analysis.objects._band_colours",
    "bgs.analysis.outlines.judge",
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


def true_paths(boxes: np.ndarray, fps: int) -> Paths:
    """From rows of frame, id and box. They are counted by the same rules, so jitter counts once in both."""
    rows = boxes[np.lexsort(boxes[:, :2].T)]
    _, people = np.unique(rows[:, 1], return_inverse=True)
    times = rows[:, 0].astype(int) * SECOND // fps
    return Paths(offsets(np.bincount(people)), people, times, corners(rows[:, 2:]))


def answers(name: str, truth: mot.Truth, results: Results) -> None:
    print(f"{name}:\n")
    paths, counts = true_paths(truth.boxes, FPS), []
    for line in LINES:
        forward, found = passages.crossings(paths, line).forward, results.count(line=line)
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
        _, entries, exits = passages.visits(paths, paths.times[paths.bounds[1:] - 1] + SECOND // FPS, region)
        found, dwell = (
            results.count(region=region).iloc[0],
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


def generated(seed: int, coloured: bool) -> tuple[mot.Scored, np.ndarray]:
    """The score, and for the truth and then the events: crossings, and stays and their seconds."""
    boxes, extractor, period = walkers.true_boxes(seed), BlobExtractor(walkers.SHAPE), SECOND // walkers.FPS
    for frame, (mask, planes) in enumerate(walkers.pictures(boxes, seed)):
        extractor.add(mask, frame * period, (), planes if coloured else None)
    shapes = dict.fromkeys(("shape", "source_shape"), walkers.SHAPE)
    tables = segment_tables([extractor.detections()], stop=(frame + 1) * period, **shapes)
    events = find_events([day_tables([tables])["events"]], EventQuery())
    found, counts = event_boxes(events, [tables["boxes"]]), []
    for paths in true_paths(boxes, walkers.FPS), event_paths(events, tables["paths"]):
        _, entries, exits = passages.visits(paths, paths.times[paths.bounds[1:] - 1], WALKERS_REGION)
        crossings = sum(len(passages.crossings(paths, line).times) for line in WALKERS_LINES)
        counts.append([crossings, len(entries), (exits - entries).sum() / SECOND])
    rows = np.column_stack([column(found, "time") // period, column(found, "event"), column(found, "box")])
    return mot.score(mot.Truth(boxes, boxes[:0]), np.arange(frame + 1), rows), np.array(counts)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    use_one_core()
    videos = {name: data / "tracks" / name / "video.mp4" for name in (PETS, TUD)}
    pets, tud = (mot.read_truth(Location.parse(video.with_name("gt.txt"))) for video in videos.values())
    results = analysed(videos[PETS])
    rows = [[f"{PETS} (target: 0.70; ByteTrack: 0.45)", *scores(pets, results)]]
    answers(PETS, pets, results)
    mirrored, backwards = pets.boxes.copy(), pets.boxes.copy()
    mirrored[:, 2], backwards[:, 0] = WIDTH - mirrored[:, 2] - mirrored[:, 4], FRAMES + 1 - backwards[:, 0]
    for name, effect, boxes in (("mirrored", "hflip", mirrored), ("backwards", "reverse", backwards)):
        truth, results = pets._replace(boxes=boxes), analysed(filtered(videos[PETS], effect))
        answers(name, truth, results)
        rows.append([name, *scores(truth, results)])
    rows.append(
        ["with zivkovic, so by motion alone", *scores(pets, analysed(videos[PETS], method="zivkovic"))]
    )
    rows.append([f"{TUD} (ByteTrack: 0.76)", *scores(tud, analysed(videos[TUD]))])
    for name, coloured in (("generated walkers", True), ("by motion alone", False)):
        scored, counts = zip(*(generated(seed, coloured) for seed in range(100, 106)), strict=True)
        overall = mot.table({str(number): each for number, each in enumerate(scored)})[-1]
        (true, true_stays, true_time), (counted, stays, time) = sum(counts)
        error = time / stays / (true_time / true_stays) - 1
        print(f"{name}: {counted:.0f} of {true:.0f} crossings; the mean dwell is off by {error:+.1%}.\n")
        rows.append([name, *(overall[key] for key in SHOWN)])
    print_table(["footage", *SHOWN], rows)
    busy = {PETS: videos[PETS], "motorway": Footage(data).motorway}
    print_table(
        ["footage", "tracking adds to the default job's CPU time (target: 10%)"],
        [[name, added_to_a_job(video, "hindsight", TRACKING)] for name, video in busy.items()],
    )


if __name__ == "__main__":
    main()
