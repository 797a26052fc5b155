"""Several methods on the same footage, side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bgs.analysis.metrics import Metrics
from bgs.engine.console import Console
from bgs.engine.job import make_job
from bgs.engine.planning.resolve import ResolvedJob, resolve_job
from bgs.engine.progress import Watcher
from bgs.errors import BgsError, UsageError, blaming
from bgs.evaluation import curves, evaluate
from bgs.evaluation.compare import contenders, sweep
from bgs.evaluation.compare.bench import Bench
from bgs.evaluation.compare.sheet import sheet
from bgs.evaluation.compare.workspace import Timing, Workspace
from bgs.evaluation.evaluate import Scored
from bgs.footage.truth import Truth, find_truth
from bgs.location import Location
from bgs.methods import registry
from bgs.results import pictures
from bgs.results.results import Place, Results
from bgs.results.rows import Row
from bgs.results.unseen import skimmed_time, unseen
from bgs.store import root as store_root
from bgs.text import csv_bytes

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

OPTIONS = {"camera", "height", "fps", "layout", "timezone", "source_fps", "save", "workers", "scheduler"}
ACCURACY = (*Metrics._fields, "roc_area")
COLUMNS = ("method", "fps", *ACCURACY, "frames", "seconds", "results", "events")
SHEET, CURVES, SWEEP, DETAILS = "masks.png", "roc.png", "sweep.png", "metrics.csv"


@dataclass(frozen=True)
class Comparison:
    """The table of methods, and whether anything is missing from it."""

    rows: list[Row]
    incomplete: bool  # some footage is unreadable


class _Console(Console):
    """Says each thing once, though there is a job for each method."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            super().note(message)


def compare(source: Place, out: Place, methods: str | Sequence[str], **options: Any) -> pd.DataFrame:
    """Run the methods on one decoding of `source`, and give a row of speed and accuracy for each.

    A method is a name, or `name:key=value:key=value`, where `model` is a key too. `key=1,2,3` is a sweep, and
    MOG2 and KNN are OpenCV's. Truth is the source's own, or `truth`. `roc=False` spares the second run that
    the curves cost. Other options are `client`, `progress`, and those of `bgs.run` that choose the footage,
    the cluster and what to `save`.
    """
    import pandas as pd

    return pd.DataFrame(comparison(source, out, methods, **options).rows, columns=list(COLUMNS))


def comparison(
    source: Place,
    out: Place,
    methods: str | Sequence[str],
    *,
    truth: Place | None = None,
    roc: bool = True,
    client: Client | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """What `compare` finds, as plain rows."""
    for name in options.keys() - OPTIONS:
        raise UsageError(f"a comparison has no option {name!r}: write a method's own as NAME:{name}=VALUE")
    root, watcher = Location.parse(out), _Console() if progress else Watcher()
    with blaming(root):
        workspace = Workspace(root)
        options |= {"redo": True}  # a comparison is of the methods as they now are
        entries = contenders.parse(methods)
        jobs = {
            entry.label: resolve_job(make_job(source, (root / entry.folder).url, options | entry.options))
            for entry in entries
        }
        first = next(iter(jobs.values()))
        cameras, place = list(first.settings), _truth_place(first, truth)
        workspace.claim()
        with ExitStack() as stack:
            bench = Bench(workspace, first.request, client, watcher, stack)
            stores = {label: bench.run(label, job) for label, job in jobs.items()}
            any_store = next(iter(stores.values()))
            truths = evaluate.require_truths(any_store, place, cameras) if place else {}
            scores = {
                label: _score(bench if roc else None, label, jobs[label], results, truths)
                for label, results in stores.items()
            }
        workspace.scratch.remove()
        rows = {
            label: _row(label, store, cameras, workspace.timing(store.root.name), scores[label])
            for label, store in stores.items()
        }
        for name in _write(root, stores, cameras, truths, scores, sweep.picture(entries, rows)):
            watcher.note(f"wrote {root / name}")
        scored = [store.camera(name) for store in stores.values() for name in cameras]
        gaps = [line for camera in scored for line in (*unseen(camera), *skimmed_time(camera))]
        for line in gaps + evaluate.unscored(next(iter(scores.values()))):
            watcher.note(line)
    return Comparison(list(rows.values()), bool(gaps))


def _truth_place(job: ResolvedJob, given: Place | None) -> Location | None:
    """Truth that was asked for must be there, before any work is done."""
    if given is None:
        tiles = store_root.describe(job.source)
        place = Location(tiles["source"]) if tiles else job.source
        place = place.parent if place.name.lower() == "input" else place
        if not place.children():
            return None
    else:
        place = Location.parse(given)
    if any(find_truth(place, name, cameras=job.listed) for name in job.settings):
        return place
    if given is not None:
        raise BgsError(f"{place} holds no truth for the cameras of {job.source}")
    return None


def _score(
    bench: Bench | None, label: str, job: ResolvedJob, results: Results, truths: Mapping[str, Truth]
) -> dict[str, Scored]:
    scored = {name: evaluate.score(results.camera(name), truth) for name, truth in truths.items()}
    if bench is None or job.request.save.score or job.request.method in registry.BASELINES:
        return scored
    return {
        name: replace(scored[name], roc=bench.curve(label, job.request, results, name, truth))
        for name, truth in truths.items()
    }


def _write(
    root: Location,
    stores: Mapping[str, Results],
    cameras: list[str],
    truths: Mapping[str, Truth],
    scores: Mapping[str, Mapping[str, Scored]],
    sweeps: bytes | None,
) -> list[str]:
    """The names of the files written. Those of an earlier comparison must not pass for this one's."""
    masks = sheet(stores, cameras, truths)
    traced = {
        name: own
        for name in truths
        if (own := {label: curve for label, scored in scores.items() if (curve := scored[name].roc)})
    }
    details = [[label, *row.values()] for label, own in scores.items() if own for row in evaluate.table(own)]
    files = {
        SHEET: None if masks is None else pictures.encoded(masks, ".png"),
        CURVES: curves.picture(traced) if traced else None,
        SWEEP: sweeps,
        DETAILS: csv_bytes(["method", *evaluate.COLUMNS], details) if details else None,
    }
    for name, data in files.items():
        if data:
            (root / name).write(data)
        else:
            (root / name).remove()
    return [name for name, data in files.items() if data]


def _row(
    label: str, results: Results, cameras: list[str], timing: Timing, scored: Mapping[str, Scored]
) -> Row:
    """Accuracy is the plain mean over sequences."""
    accuracy = evaluate.table(scored)[-1] if scored else {}
    return {
        "method": label,
        "fps": round(timing.frames / timing.seconds, 1) if timing.frames else None,
        **{name: accuracy.get(name) for name in ACCURACY},
        "frames": timing.frames,
        "seconds": round(timing.seconds, 3),
        "results": results.root.url,
        "events": len(results.event_rows(cameras)),
    }
