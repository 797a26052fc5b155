"""Commands that read results."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import bgs
from bgs.cli import options
from bgs.cli.tables import Rows, format_option, show, show_columns
from bgs.text import printable, say, total_duration

if TYPE_CHECKING:
    from bgs.results.question import Question
    from bgs.results.results import Results

STATES = ("analysed", "not recorded", "unreadable", "blind", "skimmed", "pending")
STRETCHES_SHOWN = 50


@click.command()
@click.argument("out")
@options.camera
@options.period
@click.option("--verify", is_flag=True, help="Read everything stored, and mark what is damaged to be redone.")
@click.option("--follow", is_flag=True, help="Show a running job's progress until it ends.")
@format_option
def status(out: str, verify: bool, follow: bool, style: str, **selection: Any) -> int:
    """Show a job's progress, and the state of every second.

    A second is analysed, not recorded, unreadable or blind (and why), skimmed, or pending.
    """
    from bgs.results.rows import COVERAGE_COLUMNS

    if follow:
        _follow(bgs.open(out))
    faults = bgs.verify(out) if verify else []
    for fault in faults:
        say(f"{fault['fault']}: {fault['object']}")
    if verify:
        say(
            f"{len(faults)} damaged, and marked to be redone: run the job again"
            if faults
            else "verified: all intact"
        )
    results = bgs.open(out)
    rows = results.coverage_rows(**selection)
    if style == "table":
        click.echo(printable(_job_line(results)) + "\n")
        _show_coverage(results, rows)
        for remark in results.remarks(selection["camera"]):
            say(remark)
    else:
        say(_job_line(results))
        show(rows, style, COVERAGE_COLUMNS)
        for remark in (
            f"{own.name}: {knocks}" for own in results.select(selection["camera"]) for knocks in own.knocks()
        ):
            say(remark)
    return 1 if faults else 0


def _follow(results: Results) -> None:
    from bgs.engine.console import Console

    console = Console()
    while progress := results.progress():
        if "frames" in progress:
            console.update(progress)
        if progress["state"] != "running":
            return
        time.sleep(1)


def _job_line(results: Results) -> str:
    from bgs.engine.console import pace

    progress = results.progress() or {"state": "not started"}
    state = "waiting" if progress["state"] == "running" and progress.get("waiting") else progress["state"]
    line = f"{results.settings['method'] or 'ingest'} on {results.about['source']}: {state}"
    if progress["state"] == "running" and progress.get("total"):
        line += f", {progress['frames']:,} of {progress['total']:,} {progress.get('unit', 'frames')}"
        line += f", {pace(progress)}" if state == "running" else ""
    return line + (f" ({progress['trouble']})" if progress.get("trouble") else "")


def _show_coverage(results: Results, rows: Rows) -> None:
    lengths: dict[tuple[str, str], list[float]] = defaultdict(list)
    spans: dict[str, dict[str, Any]] = {}
    for row in rows:
        lengths[row["camera"], row["state"]].append(row["duration_s"])
        spans.setdefault(row["camera"], {"start": row["start"]})["end"] = row["end"]
    show(
        [
            {"camera": name, **span}
            | {state: total_duration(lengths[name, state]) for state in STATES}
            | {"revision": ", ".join(map(str, results.revisions(name))) or None}
            for name, span in spans.items()
        ],
        "table",
    )
    if any(span["start"] is None for span in spans.values()):
        click.echo("\nCameras with no dates are timed by offsets from their first frame.")
    others = sorted(
        (row for row in rows if row["state"] != "analysed"),
        key=lambda row: (row["state"] != "unreadable", row["state"] != "blind"),
    )
    if others:
        click.echo()
        show(others[:STRETCHES_SHOWN], "table")
    if len(others) > STRETCHES_SHOWN:
        click.echo(f"and {len(others) - STRETCHES_SHOWN:,} more: --format csv lists them all")


@click.command()
@click.argument("out")
@options.camera
@options.period
@options.question_filters
@click.option("--suppressed", is_flag=True, help="List instead what was judged not to be an object, and why.")
@format_option
def events(
    out: str, suppressed: bool, style: str, camera: tuple[str, ...], start: str, end: str, **filters: Any
) -> None:
    """List when and where something moved, from the stored index."""
    from bgs.results.rows import SUPPRESSED_COLUMNS

    results = bgs.open(out)
    filtered = any(value not in (None, ()) for value in filters.values())
    if suppressed and filtered:
        raise click.UsageError("--suppressed takes only --camera, --from and --to")
    question = results.ask(camera, start=start, end=end, **filters)
    if suppressed:
        rows = results.suppressed_rows(camera, start=start, end=end)
        _answer(question, rows, style, SUPPRESSED_COLUMNS, "nothing was suppressed")
    else:
        found = question.event_columns()
        show_columns(found, style)
        nothing = "no events in the analysed footage" + " match the filters" * filtered
        _remark(question, not found["id"] and style == "table", nothing)


@click.command()
@click.argument("out")
@options.camera
@options.period
@click.option("--every", metavar="15min", help="Bins of this length, by the camera's clock.  [default: one]")
@options.question_filters
@format_option
def count(out: str, every: str | None, style: str, **filters: Any) -> None:
    """Count what crossed a --line, or entered a --region and how long it stayed.

    An object is where the middle of its box's lower edge is. With both, the region filters what is counted.
    """
    from bgs.results.counts import CROSSING_COLUMNS, STAY_COLUMNS

    question = bgs.open(out).ask(**filters)
    columns = CROSSING_COLUMNS if question.query.has("line") else STAY_COLUMNS
    _answer(question, question.counts(every), style, columns, "there is nothing to count")


@click.command()
@click.argument("out")
@options.camera
@options.period
@options.question_filters
@format_option
def changes(out: str, style: str, **filters: Any) -> None:
    """List when a thing appeared or disappeared, and the event that brought or took it."""
    from bgs.results.changes import CHANGE_COLUMNS

    question = bgs.open(out).ask(**filters)
    _answer(question, question.changes(), style, CHANGE_COLUMNS, "no lasting changes were found")


def _answer(question: Question, rows: Rows, style: str, columns: Sequence[str], nothing: str) -> None:
    show(rows, style, columns)
    _remark(question, not rows and style == "table", nothing)


def _remark(question: Question, empty: bool, nothing: str) -> None:
    if empty:
        say(nothing)
    for remark in question.remarks():
        say(remark)
