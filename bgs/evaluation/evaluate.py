"""Stored masks and scores against labelled frames, and tracks against true boxes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from bgs.analysis.metrics import (
    Confusion,
    Metrics,
    Roc,
    ScoreHistogram,
    category_means,
    defined_mean,
    mean_metrics,
)
from bgs.errors import BgsError, UsageError, blaming
from bgs.evaluation import curves, mot
from bgs.footage.truth import Truth, find_truth
from bgs.location import Location
from bgs.results.camera import CameraResults
from bgs.results.numbering import Run, runs
from bgs.results.parallel import in_parallel
from bgs.results.pictures import mask_at
from bgs.results.results import Cameras, Place, Results
from bgs.results.rows import Row
from bgs.results.unseen import skimmed_time, unseen
from bgs.text import say

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("camera", "level", "frames", "not_analysed", *Metrics._fields, "roc_area", "tp", "fp", "fn", "tn")
PROPORTION_TOLERANCE = 0.05


@dataclass(frozen=True)
class Tally:
    """What scoring some frames came to."""

    frames: int = 0
    confusion: Confusion = field(default_factory=Confusion)
    scores: ScoreHistogram = field(default_factory=ScoreHistogram)

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.frames + other.frames, self.confusion + other.confusion, self.scores + other.scores)


@dataclass(frozen=True)
class Scored:
    """One sequence."""

    frames: int
    not_analysed: int  # frames that have truth and no mask
    confusion: Confusion
    roc: Roc | None


@dataclass(frozen=True)
class Evaluation:
    """The table of scores, and whether anything is missing from it."""

    rows: list[Row]
    incomplete: bool  # some labelled footage is pending or unreadable
    columns: tuple[str, ...] = COLUMNS


def evaluate(
    out: Place | Results, truth: Place, *, camera: Cameras = None, roc: Place | None = None
) -> pd.DataFrame:
    """CDnet's seven metrics and S(A,B): a row for each sequence, then the means.

    Where scores were saved there is `roc_area` too, and `roc` names a .png or .csv file for the curves.
    MOTChallenge's truth, a gt.txt, gives the IDF1, MOTA and other metrics of the tracks instead.
    """
    import pandas as pd

    found = evaluation(out, truth, camera=camera, roc=roc)
    return pd.DataFrame(found.rows, columns=list(found.columns))


def evaluation(
    out: Place | Results, truth: Place, *, camera: Cameras = None, roc: Place | None = None
) -> Evaluation:
    """What `evaluate` finds, as plain rows."""
    results = out if isinstance(out, Results) else Results(out)
    results.require_masks()
    if files := _track_truths(results, Location.parse(truth), camera):
        if roc is not None:
            raise UsageError(f"--roc needs true masks, and {truth} holds true tracks")
        return _track_evaluation(results, files)
    roc_file = None if roc is None else Location.parse(roc)
    if roc_file and not roc_file.name.lower().endswith((".png", ".csv")):
        raise UsageError(f"--roc takes a file ending in .png or .csv, not {roc}")
    if roc_file and "score" not in results.settings["save"]:
        raise UsageError(f"{results.root} has no scores for a ROC curve: run the job with --save score")
    with blaming(results.root):
        truths = require_truths(results, Location.parse(truth), camera)
        sequences = {name: score(results.camera(name), found) for name, found in truths.items()}
        incomplete = _report_gaps(results, sequences)
    if roc_file:
        _write_curves(roc_file, results.settings["method"], sequences)
    return Evaluation(table(sequences), incomplete)


def _track_truths(results: Results, place: Location, camera: Cameras) -> dict[str, Location]:
    """The cameras' files of true tracks, unless `place` has true masks for them."""
    with blaming(place):
        chosen = [each.name for each in results.select(camera)]
        files = mot.find_files(place, chosen)
        if not place.is_file() and any(find_truth(place, name, cameras=results.cameras) for name in files):
            return {}
    if files:
        _say_lacking(place, [name for name in chosen if name not in files])
    return files


def _track_evaluation(results: Results, files: Mapping[str, Location]) -> Evaluation:
    sequences = {}
    for name, file in files.items():
        with blaming(file):
            truth = mot.read_truth(file)
        with blaming(results.root):
            sequences[name] = mot.score(truth, *mot.tracked(results.camera(name)))
    with blaming(results.root):
        return Evaluation(mot.table(sequences), _report_gaps(results, sequences), mot.COLUMNS)


def _report_gaps(results: Results, sequences: Mapping[str, Scored | mot.Scored]) -> bool:
    """Says which labelled frames were not scored, and tells whether footage is pending or unreadable."""
    partial_cameras = [results.camera(name) for name, scored in sequences.items() if scored.not_analysed]
    gaps = [line for chosen in partial_cameras for line in unseen(chosen)]
    skimmed = [line for chosen in partial_cameras for line in skimmed_time(chosen)]
    for line in unscored(sequences) + gaps + skimmed:
        say(line)
    return bool(gaps)


def unscored(sequences: Mapping[str, Scored | mot.Scored]) -> list[str]:
    """A remark for each sequence with labelled frames that were not analysed."""
    return [
        f"{name}: {scored.not_analysed:,} frames have truth but were not analysed, and are not scored"
        for name, scored in sequences.items()
        if scored.not_analysed
    ]


def _write_curves(file: Location, method: str, sequences: Mapping[str, Scored]) -> None:
    traced = {name: {method: scored.roc} for name, scored in sequences.items() if scored.roc}
    if not traced:
        raise BgsError("there is no ROC curve, since the scored frames lack foreground or background")
    with blaming(file):
        file.write(curves.table(traced) if file.name.lower().endswith(".csv") else curves.picture(traced))


def require_truths(results: Results, place: Location, camera: Cameras = None) -> dict[str, Truth]:
    """The truth of the cameras that have some; there must be one."""
    with blaming(place):
        found = {
            chosen.name: find_truth(place, chosen.name, cameras=results.cameras, video=_is_video(chosen))
            for chosen in results.select(camera)
        }
    lacking = [name for name, truth in found.items() if truth is None]
    if len(lacking) == len(found):
        raise BgsError(
            f"{place} holds no truth for {_listed(lacking)}: expected a groundtruth folder of numbered"
            " images, or a gt.txt for `bgs evaluate`"
        )
    _say_lacking(place, lacking)
    return {name: truth for name, truth in found.items() if truth}


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")


def _say_lacking(place: Location, names: list[str]) -> None:
    if names:
        say(f"not scored, since {place} holds no truth for them: {_listed(names)}")


def _is_video(camera: CameraResults) -> bool:
    for day in camera.days():
        ledger = camera.ledger.day(day)
        if ledger.table_location("files").exists():
            return not any(ledger.table("files")["images"].to_pylist())
    return False


def score(camera: CameraResults, truth: Truth) -> Scored:
    """One camera's masks and scores against its truth."""
    labelled = (run for run in runs(camera) if not truth.files.keys().isdisjoint(run.numbers))
    work = partial(_tally, truth, "score" in camera.record["settings"]["save"])
    total = sum(in_parallel(work, labelled), Tally())
    return Scored(total.frames, len(truth.files) - total.frames, total.confusion, total.scores.roc())


def _tally(truth: Truth, has_scores: bool, run: Run) -> Tally:
    total = Tally()
    for place, mask in run.masks():
        if (number := run.numbers[place]) not in truth.files:
            continue
        labels = truth.read(number)
        (height, width), (source_height, source_width) = labels.shape, run.segment.source_shape
        if abs(height * source_width / (width * source_height) - 1) > PROPORTION_TOLERANCE:
            raise BgsError(
                f"{truth.folder / truth.files[number]} is {width}x{height},"
                f" which does not fit footage of {source_width}x{source_height}"
            )
        # Truth is never reduced, so that a lower --height pays for what it loses.
        mask, scores = mask_at(mask, labels.shape), ScoreHistogram()
        if has_scores:
            values = run.segment.extra("score").read(run.positions[place])[0]
            scores = ScoreHistogram.of(mask_at(values, labels.shape), labels, mask)
        total += Tally(1, Confusion.of(mask, labels), scores)
    return total


def table(sequences: Mapping[str, Scored]) -> list[Row]:
    """Sequences, categories, CDnet's `overall` mean of categories, and the plain `mean` of sequences."""
    metrics = {name: scored.confusion.metrics() for name, scored in sequences.items()}
    areas = {name: scored.roc.area if scored.roc else None for name, scored in sequences.items()}

    def row(name: str, level: str, members: Iterable[str], values: Metrics, area: float | None) -> Row:
        parts = [sequences[member] for member in members]
        counts = asdict(sum((part.confusion for part in parts), Confusion()))
        counts |= {key: sum(getattr(part, key) for part in parts) for key in ("frames", "not_analysed")}
        cells = {"camera": name, "level": level, "roc_area": area, **counts, **values._asdict()}
        return {column: cells[column] for column in COLUMNS}

    rows = [row(name, "sequence", [name], metrics[name], areas[name]) for name in sequences]
    if len(rows) == 1:
        return rows
    categories, category_areas = category_means(metrics), []
    for category, means in categories.items():
        members = [name for name in sequences if name.rpartition("/")[0] == category]
        category_areas.append(defined_mean(areas[name] for name in members))
        if category:
            rows.append(row(category, "category", members, means, category_areas[-1]))
    return [
        *rows,
        row("overall", "overall", sequences, mean_metrics(categories.values()), defined_mean(category_areas)),
        row("mean", "mean", sequences, mean_metrics(metrics.values()), defined_mean(areas.values())),
    ]
