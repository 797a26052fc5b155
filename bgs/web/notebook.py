"""Results as a notebook shows them."""

from __future__ import annotations

from bgs.errors import blaming
from bgs.results.results import Results
from bgs.web.summary import render

CAMERAS = 20
ILLUSTRATED_CAMERAS = 4
ILLUSTRATED_DAYS = 31  # between them; pictures of more would keep the cell waiting
THUMBNAILS = 4


def results_html(results: Results) -> str:
    """The first cameras' timelines and what was unreadable, with heat maps and events where that is quick."""
    cameras = list(results.select())[:CAMERAS]
    illustrated = cameras[:ILLUSTRATED_CAMERAS]
    quick = sum(len(camera.days()) for camera in illustrated) <= ILLUSTRATED_DAYS
    with blaming(results.root):
        return render("summary.html", results, cameras, illustrated * quick, THUMBNAILS)
