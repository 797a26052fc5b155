"""The verbs. Each command of the CLI is one of these, so both take the same options."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bgs.analysis.coverage import ANALYSED, BLIND, SKIMMED, UNREADABLE
from bgs.engine.console import Console
from bgs.engine.job import Job, Moment, make_job
from bgs.engine.progress import Watcher, Watchers
from bgs.errors import BgsError, blaming
from bgs.location import Location
from bgs.results import results as stored
from bgs.results.results import Place
from bgs.results.unseen import blind_time, skimmed_time
from bgs.store.lease import HEARTBEAT_S, request_cancel
from bgs.store.ledger import finish_commit
from bgs.web.watcher import PageWatcher

if TYPE_CHECKING:
    from distributed import Client

    from bgs.engine.session import Stage

CANCEL_PATIENCE_S = 120


class Results(stored.Results):
    """A store's results, which a notebook shows as a summary."""

    unclassified = 0  # after `bgs.classify`: the events whose footage it could not read

    def _repr_html_(self) -> str:
        from bgs.web.notebook import results_html

        return results_html(self)


def open(out: Place) -> Results:
    """The results in `out`, on disk or S3. The job need not have finished."""
    return Results(out)


def run(
    source: Place,
    out: Place | None = None,
    *,
    client: Client | None = None,
    dry_run: bool = False,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Analyse `source` into `out`, or resume doing so, and return the `Results`.

    `source` may be a job file instead. Options are those of a job file (`start` and `end` stand for `from`
    and `to`), and any other keyword is a parameter of the method. With `dry_run` nothing is written, and
    the result is an `Estimate`.
    """
    job = make_job(source, out, options)
    if dry_run:
        from bgs.engine.planning.estimate import estimate

        return estimate(job)
    from bgs.engine.driver import execute

    watcher = _watcher(progress)
    found = execute(job, client, watcher, _classification(job, client) if job.classify else None)
    results = Results(found.out.url)
    coverage = results.coverage_rows(list(found.settings), start=job.start, end=job.end)
    results.unreadable = [row for row in coverage if row["state"] == UNREADABLE]
    for remark in results.remarks(list(found.settings)):
        watcher.note(remark)
    for camera, period in results.select(list(found.settings), job.start, job.end).items():
        blind = blind_time(camera, period) if any(row["state"] == BLIND for row in coverage) else []
        for remark in blind + skimmed_time(camera, period):
            watcher.note(remark)
    for name, settings in found.settings.items():
        if max(results.revisions(name), default=settings.revision) < settings.revision:
            watcher.note(
                f"{name}: the results are of an older revision of {settings.name}; --redo recomputes them"
            )
    for row in results.unreadable:
        when = row["start"] or f"{row['elapsed_s']:g} s"
        extent = f" ({row['duration_s']:g} s from {when})" if row["duration_s"] else ""
        watcher.note(f"unreadable: {row['file']}: {row['cause']}{extent}")
    return results


def ingest(source: Place, tiles: Place, **options: Any) -> Any:
    """Decode `source` once into Zarr tiles, which are then a source for `run` and `train`."""
    return run(source, tiles, kind="tiles", **options)


def train(
    source: Place,
    model: Place,
    *,
    labels: Place | None = None,
    client: Client | None = None,
    progress: bool = True,
    **options: Any,
) -> str:
    """Fit a model for each camera and store it in Zarr. Returns where, for `run(model=...)`.

    Labels come from the source's groundtruth folder, or from `labels`: ground truth or an earlier run.
    """
    from bgs.engine.graphs.training import train_models

    job = make_job(source, model, options | {"kind": "model"})
    train_models(job, os.fspath(labels) if labels else None, client, _watcher(progress))
    return Location.parse(model).url


def classify(
    out: Place,
    camera: str | Sequence[str] | None = None,
    *,
    detector: Place | None = None,
    split: bool = False,
    client: Client | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **filters: Any,
) -> Results:
    """Label the events in `out` that match the filters of `Results.events`, or resume doing so.

    `detector` is a name on the Hugging Face hub, or a folder. `split` also gives each member of a group its
    own track. Of the `Results`, `unclassified` counts the events whose footage could not be read.
    """
    from bgs.classification.detector import DEFAULT, detector_name, require_extra
    from bgs.classification.split_stage import Splitting
    from bgs.classification.stage import Classification
    from bgs.engine.session import Session

    results = Results(out)
    results.ask(camera, **filters)  # refuses a wrong one before anything is started
    job = make_job(results.root.url, results.root.url, {"workers": workers, "scheduler": scheduler})
    stage = Classification(
        filters | {"camera": camera}, None if detector is None else detector_name(detector)
    )
    splitting = Splitting(stage.filters, stage.detector or DEFAULT)
    if not (client or scheduler):
        require_extra()
    session = Session(results.root, client, scheduler, job.cores, _watcher(progress))
    with blaming(results.root), session, session.lease(borrowed=True):
        finish_commit(results.root)
        stage(session)
        if split:
            splitting(session)
    results = Results(out)
    results.unclassified = stage.unreadable + splitting.unreadable
    return results


def submit(source: Place, out: Place | None = None, *, progress: bool = True, **options: Any) -> Results:
    """Start a job beside the `scheduler` and return once it runs. It outlives this process."""
    from bgs.detached import launch

    job = make_job(source, out, options)
    return Results(launch(job, _watcher(progress).note, _classification(job, None) if job.classify else None))


def cancel(out: Place) -> bool:
    """Stop the job that is writing to `out`, and wait until it has. False if none was running."""
    results = Results(out)
    if results.state != "running":
        return False
    with blaming(results.root):
        request_cancel(results.root)
    deadline = time.monotonic() + CANCEL_PATIENCE_S
    while results.state == "running":
        if time.monotonic() > deadline:
            raise BgsError(f"the job on {results.root} has been told to stop, but has not yet")
        time.sleep(HEARTBEAT_S / 8)
    return True


def verify(out: Place) -> list[dict[str, Any]]:
    """Read all that is stored. What is damaged is listed, and redone when the job is run again."""
    from bgs.engine import verification

    with blaming(out):
        return verification.verify(Location.parse(out))


def forget(
    out: Place,
    camera: str | Sequence[str] | None = None,
    *,
    start: Moment | None = None,
    end: Moment | None = None,
    yes: bool = True,
) -> dict[str, float]:
    """Remove the results of these cameras, or of all, from `start` to `end`. It cannot be undone.

    Gives each camera's analysed and skimmed seconds that are removed. With `yes=False` it only counts them.
    """
    from bgs.engine import forget as removal

    results = Results(out)
    results.require_masks()
    periods = {own.camera: period for own, period in results.select(camera, start, end).items()}
    seconds = dict.fromkeys(periods, 0.0)
    for row in results.coverage_rows(camera, start=start, end=end):
        seconds[row["camera"]] += row["duration_s"] * (row["state"] in (ANALYSED, SKIMMED))
    if yes:
        with blaming(results.root):
            removal.forget(results.root, periods)
    return seconds


def demo(out: Place | None = None, **options: Any) -> Results:
    """Analyse a small generated archive of three cameras, by default into `bgs-demo.zarr`."""
    return run("demo:", out or Path("bgs-demo.zarr"), **options)


def _classification(job: Job, client: Client | None) -> Stage:
    from bgs.classification.detector import require_extra
    from bgs.classification.stage import Classification

    if not (client or job.scheduler):
        require_extra()  # now, not after hours of analysis
    return Classification({"camera": job.camera, "start": job.start, "end": job.end})


def _watcher(progress: bool) -> Watcher:
    console = Console() if progress else Watcher()
    return Watchers([console, PageWatcher(console.note)])
