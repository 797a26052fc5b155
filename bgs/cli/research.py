"""Commands that measure methods."""

from __future__ import annotations

from typing import Any

import click

from bgs.cli import options
from bgs.cli.jobs import SOME_UNREADABLE
from bgs.cli.tables import format_option, show


@click.command()
@click.argument("out")
@click.argument("truth")
@options.camera
@click.option("--roc", metavar="FILE", help="Write the ROC curves as .png or .csv; needs saved scores.")
@format_option
def evaluate(out: str, truth: str, style: str, **given: Any) -> int:
    """Score the masks or the tracks in OUT against TRUTH.

    TRUTH is a CDnet tree or sequence, or Wallflower's folders. For tracks it is MOTChallenge's gt.txt, or a
    folder that holds it, or a folder of such sequences.
    """
    from bgs.evaluation.evaluate import evaluation

    found = evaluation(out, truth, **given)
    hidden = ["level", "tp", "fp", "fn", "tn"] if style == "table" else []
    show(found.rows, style, [column for column in found.columns if column not in hidden])
    return SOME_UNREADABLE if found.incomplete else 0


@click.command()
@click.argument("source")
@click.argument("out")
@click.option(
    "--methods",
    multiple=True,
    required=True,
    metavar="A,B,C",
    help="Names, each with any parameters: NAME,NAME:KEY=VALUE,NAME:model=PATH. KEY=1,2,3 is a sweep;"
    " MOG2 and KNN are OpenCV's.",
)
@click.option("--truth", metavar="TRUTH", help="Ground truth.  [default: SOURCE's own, if it has any]")
@click.option("--roc/--no-roc", default=True, help="ROC curves cost a second run.  [default: roc]")
@click.option("--save", metavar="score,background", help="Store these beside the masks.")
@options.footage
@options.cluster
@format_option
def compare(source: str, out: str, methods: tuple[str, ...], style: str, **given: Any) -> int:
    """Print the accuracy and speed of several methods on SOURCE.

    SOURCE is decoded once. OUT gets a store for each method, a sheet of masks and, where there is truth,
    ROC curves.
    """
    from bgs.evaluation.compare import COLUMNS, comparison

    found = comparison(source, out, methods, **given)
    show(found.rows, style, [column for column in COLUMNS if style != "table" or column != "results"])
    return SOME_UNREADABLE if found.incomplete else 0
