"""Commands that compute."""

from __future__ import annotations

import shlex
from typing import Any

import click

import bgs
from bgs.cli import options
from bgs.cli.tables import format_option, show
from bgs.text import duration, say, size

SOME_UNREADABLE = 3
GAPS_SHOWN = 20

then_classify = click.option(
    "--classify", is_flag=True, default=None, help="Then label the new events, as `bgs classify` does."
)


@click.command()
@click.argument("source")
@click.argument("out", required=False)
@options.analysis
@then_classify
@options.dry_run
@format_option
def run(source: str, out: str | None, style: str, **given: Any) -> int:
    """Analyse SOURCE into OUT, or run a job file. Running it again resumes, and takes in new files.

    SOURCE is a video, a folder of numbered images, a CDnet sequence or tree, an archive folder or a tile
    store. SOURCE and OUT are paths or s3:// URLs.
    """
    return _finish(bgs.run(source, out, **given), given["dry_run"], style)


@click.command()
@click.argument("source")
@click.argument("tiles")
@options.footage
@options.cluster
@options.dry_run
@format_option
def ingest(source: str, tiles: str, style: str, **given: Any) -> int:
    """Decode SOURCE once into Zarr tiles. TILES is then a source."""
    return _finish(bgs.ingest(source, tiles, **given), given["dry_run"], style)


def _finish(outcome: Any, dry_run: bool, style: str) -> int:
    if dry_run:
        _show_estimate(outcome, style)
        return 0
    say(f"{outcome.about['kind']} are in {outcome.root}")
    return SOME_UNREADABLE if outcome.unreadable else 0


def _show_estimate(estimate: Any, style: str) -> None:
    for note in estimate.notes:
        say(note)
    tell = click.echo if style == "table" else say
    if style == "table":
        sizes = ("bytes", "stored_bytes")
        show([row | {name: size(row[name]) for name in sizes} for row in estimate.cameras], style)
        if estimate.gaps:
            shown = min(GAPS_SHOWN, len(estimate.gaps))
            tell(f"\ngaps, estimated from file names ({shown} of {len(estimate.gaps):,}):")
            show(estimate.gaps[:GAPS_SHOWN], style)
        tell("")
    else:
        show(estimate.cameras, style)
    if any(row["start"] is None for row in estimate.cameras):
        tell("cameras with no start have no dates: their times will be offsets")
    for line in estimate.plan:
        tell(line)
    tell(
        f"estimated time {duration(estimate.seconds)} on {estimate.cores} cores and storage"
        f" {size(estimate.stored_bytes)}: rough, from file sizes"
    )
    if estimate.quick_seconds is not None:
        tell(
            f"with --quick, estimated time {duration(estimate.quick_seconds)} if the footage is 95% quiet"
            " and has a keyframe every 2 s; busy footage gains nothing"
        )


@click.command()
@click.argument("source")
@click.argument("model")
@options.method
@click.option(
    "--labels", metavar="TRUTH|OUT", help="Ground truth or an earlier run.  [default: SOURCE's groundtruth]"
)
@options.footage
@options.period
@options.cluster
def train(source: str, model: str, **given: Any) -> None:
    """Fit a model on SOURCE, for `bgs run --model`."""
    say(f"the model is in {bgs.train(source, model, **given)}")


@click.command()
@click.argument("out")
@options.camera
@options.period
@options.question_filters
@click.option(
    "--detector",
    metavar="NAME|FOLDER",
    help="An object detector on the Hugging Face hub, or in a folder.  [default: facebook/detr-resnet-50]",
)
@click.option("--split", is_flag=True, help="Also give each member of a group its own track. This is slow.")
@options.cluster
def classify(out: str, **given: Any) -> int:
    """Label events as person, vehicle, animal, other or unknown. Running it again resumes.

    It needs the extra, pip install "bgs[classify]", and the events' footage.
    """
    return SOME_UNREADABLE if bgs.classify(out, **given).unclassified else 0


@click.command()
@click.argument("source", metavar="JOB.toml|SOURCE")
@click.argument("out", required=False)
@options.analysis
@then_classify
def submit(source: str, out: str | None, **given: Any) -> None:
    """Leave a job running on a cluster.

    It runs beside the --scheduler, and goes on after this terminal closes.
    """
    results = bgs.submit(source, out, **given)
    if results.state == "running":
        root = shlex.quote(results.root.url)
        say(f"submitted: follow it with `bgs status {root} --follow`, or stop it with `bgs cancel {root}`")
    else:
        say(f"results are in {results.root}")


@click.command()
@click.argument("out")
def cancel(out: str) -> None:
    """Stop the job that is writing to OUT. Running it again resumes it."""
    say("cancelled: the same command resumes the job" if bgs.cancel(out) else f"no job is running on {out}")


@click.command()
@click.argument("out")
@options.camera
@options.period
@click.option("--yes", is_flag=True, help="Do it. Without this, it only says what would be removed.")
def forget(out: str, yes: bool, **selection: Any) -> None:
    """Remove results from OUT, for good. No other command does.

    Footage that is still in the archive is analysed again by the next run.
    """
    seconds = bgs.forget(out, yes=yes, **selection)
    who = next(iter(seconds)) if len(seconds) == 1 else f"{len(seconds)} cameras"
    extent = f"the results of {duration(sum(seconds.values()))} of {who}"
    if not yes:
        raise click.UsageError(f"this would remove {extent}, for good: add --yes to do it")
    say(f"removed {extent}")


@click.command()
@click.argument("out", required=False)
@options.method
@options.cluster
def demo(out: str | None, **given: Any) -> None:
    """Analyse a small generated archive.

    It has three cameras, and its events are printed beside the truth. OUT is bgs-demo.zarr unless given.
    """
    from bgs.evaluation.demo import beside_truth

    results = bgs.demo(out, **given)
    rows = beside_truth(results)
    show(rows, "table")
    found, true = (sum(row["verdict"] in kinds for row in rows) for kinds in (["right"], ["right", "missed"]))
    click.echo(f"\nfound {found} of {true} true events, with {len(rows) - true} false")
    say(f"to look through the results, run: bgs report {shlex.quote(results.root.url)}")
