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
    """Score the masks in OUT against TRUTH: a CDnet tree or sequence, or Wallflower's folders."""
    from bgs.review.evaluate import COLUMNS, evaluation

    found = evaluation(out, truth, **given)
    hidden = ["level", "tp", "fp", "fn", "tn"] if style == "table" else []
    show(found.rows, style, [column for column in COLUMNS if column not in hidden])
    return SOME_UNREADABLE if found.incomplete else 0
