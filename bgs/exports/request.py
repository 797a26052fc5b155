"""What each format is given."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, starmap

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from bgs.analysis.schemas import take
from bgs.engine.console import LOG_EVERY_S
from bgs.errors import UsageError
from bgs.exports.destination import Destination
from bgs.location import Location
from bgs.numerics.pool import A
from bgs.results.camera import CameraResults
from bgs.results.numbering import Run, runs
from bgs.results.question import Question
from bgs.results.results import Results
from bgs.results.unseen import blind_time, unseen
from bgs.text import printable, say
from bgs.time import Period

PROGRESS_AFTER_S = 2
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
_SUFFIX = re.compile(r"(?<=.)\.([a-z][a-z0-9]{2,3}|parquet)$")


@dataclass(frozen=True)
class Request:
    """What to export, and where to."""

    results: Results
    question: Question
    ids: frozenset[str] | None  # of the only events that are wanted
    paths: dict[str, str]  # below DEST, for each camera's name
    dest: Destination
    padding: int  # microseconds
    merge: bool  # clips that overlap
    frames: bool  # beside COCO's annotations
    progress: bool
    omissions: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    _found: set[str] = field(default_factory=set)  # of `ids`

    @property
    def cameras(self) -> dict[CameraResults, Period]:
        """The chosen cameras, each with its period."""
        return self.question.cameras

    def omit(self, message: str) -> None:
        """Tell the user of something that the export lacks."""
        _say_once(message, self.omissions)

    def remark(self, message: str) -> None:
        """Tell the user of something that is no fault of the export."""
        _say_once(message, self.remarks)

    def say_unsearched(self) -> None:
        """Tell the user what the export says nothing about, once its events have been found."""
        for remark in chain(self.question.remarks(), *starmap(blind_time, self.cameras.items())):
            self.remark(remark)
        for message in chain(*starmap(unseen, self.cameras.items())):
            self.omit(message)
        if missing := sorted((self.ids or set()) - self._found):
            self.omit(f"{len(missing):,} of the chosen events were not found, such as {missing[0]}")

    def events(self, camera: CameraResults) -> pa.Table:
        """The camera's matching `EVENTS`."""
        events = self.question.matching(camera)
        if self.ids is None:
            return events
        ids = camera.ids(events)
        self._found.update(self.ids.intersection(ids))
        return take(events, np.flatnonzero([name in self.ids for name in ids]))

    def folder(self, camera: CameraResults) -> Location:
        """Where a camera's files go."""
        return self.dest.root / (self.paths[camera.name] if len(self.cameras) > 1 else "")

    def file(self, camera: CameraResults, *suffixes: str) -> Location:
        """The `only_file` of a camera, by default named after it."""
        file = self.only_file(self.paths[camera.name], *suffixes)
        if file == self.dest.root and len(self.cameras) > 1:
            raise UsageError(f"{file} can hold one camera: choose a --camera, or give a folder")
        return file

    def only_file(self, stem: str, *suffixes: str) -> Location:
        """DEST itself if it is named like such a file, else a file in it."""
        root = self.dest.root
        suffix = _SUFFIX.search(root.name.lower())
        if not suffix or (root.exists() and not root.is_file()):
            return root / (stem + suffixes[0])
        if suffix[0] not in suffixes:
            kinds = " or ".join(suffixes)
            raise UsageError(f"this format cannot go in {root.name}: give a folder, or a {kinds} file")
        return root

    def counted(self, what: str, items: Iterable[A], total: float, size: Callable[[A], float]) -> Iterator[A]:
        """The items, with a bar on standard error if they are slow. Their sizes add up to about `total`."""
        terminal = sys.stderr.isatty()
        with tqdm(
            desc=printable(what),
            total=total,
            bar_format=_BAR,
            delay=PROGRESS_AFTER_S,
            mininterval=0.2 if terminal else LOG_EVERY_S,
            miniters=0,
            ascii=None if terminal else True,
            disable=not self.progress,
        ) as bar:
            for item in items:
                yield item
                bar.update(min(size(item), total - bar.n))
            bar.update(total - bar.n)

    def runs(self, camera: CameraResults) -> Iterator[Run]:
        """The camera's numbered frames, `counted`."""
        period = self.cameras[camera]
        total = sum(
            segment.frames
            * (min(segment.stop, period.stop) - max(segment.start, period.start))
            / (segment.stop - segment.start)
            for segment in camera.each_segment(period)
        )
        return self.counted(camera.name, runs(camera, period), total, lambda run: len(run.positions))


def _say_once(message: str, said: list[str]) -> None:
    if message not in said:
        said.append(message)
        say(message)
