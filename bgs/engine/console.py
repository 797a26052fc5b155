"""A running job on the terminal: notes and a progress bar, on standard error."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm

from bgs.engine.progress import Watcher
from bgs.text import printable

BAR = "{percentage:3.0f}%|{bar}| {n:,}/{total:,} {unit}{postfix}"
NO_BAR = "{n} {unit}{postfix}"  # until it is known how many there are
LOG_EVERY_S = 10  # where standard error is a file


def pace(progress: dict[str, Any]) -> str:
    """A job's recent rate and the time left, in words."""
    left = "?" if progress["seconds_left"] is None else tqdm.format_interval(max(0, progress["seconds_left"]))
    return f"{progress['fps']:,.0f} {progress.get('unit', 'frames')}/s, {left} left"


class Console(Watcher):
    """Shows a job on standard error."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._logged = 0.0

    def note(self, message: str) -> None:
        tqdm.write(printable(message), file=sys.stderr)

    def connected(self, client: Any, out: str | None) -> None:
        if client.dashboard_link:
            self.note(f"dashboard: {client.dashboard_link}")

    def update(self, progress: dict[str, Any]) -> None:
        running, total = progress["state"] == "running", max(progress["total"], progress["frames"])
        status = printable(progress["trouble"] if running else "") or (
            pace(progress) if total else "indexing files"
        )
        layout = (BAR if total else NO_BAR).replace("{unit}", progress.get("unit", "frames"))
        if sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(total=total, bar_format=layout, dynamic_ncols=True)
            self._bar.n, self._bar.total, self._bar.bar_format = progress["frames"], total, layout
            self._bar.set_postfix_str(status)
            if not running:
                self._bar.close()
                self._bar = None
            return
        due = running and progress["seconds"] >= self._logged + LOG_EVERY_S
        if due or (progress["state"] == "done" and total):
            self._logged = progress["seconds"] if running else 0
            self.note(
                tqdm.format_meter(progress["frames"], total, 1, ascii=True, bar_format=layout, postfix=status)
            )
