"""A video file for each event, and a table of them."""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

import numpy as np

from bgs.exports import movie, stream_copy
from bgs.exports.destination import INDEX
from bgs.exports.excerpts import UNREADABLE, Excerpt, Span, batches, excerpts, file_slices, footage, spans
from bgs.exports.movie import Shot
from bgs.exports.request import Request
from bgs.exports.sound import Sound
from bgs.footage.timeline import FileSlice
from bgs.results.camera import CameraResults
from bgs.results.drawing import card
from bgs.results.parallel import in_parallel
from bgs.results.rows import EVENT_COLUMNS, Row
from bgs.text import csv_bytes
from bgs.time import SECOND, as_datetime

COLUMNS = ("clip", *EVENT_COLUMNS, "event_at_s", "clip_duration_s", "encoding", "problem", "files")
MUCH_OVERLAP = 2  # clips' length, over that of the footage in them


class Made(NamedTuple):
    """What became of an excerpt."""

    excerpt: Excerpt
    rows: list[Row]  # of COLUMNS, for each of its events
    name: str | None = None  # of the clip, from DEST
    start: int = 0  # the time of the clip's first frame
    sound: bool = False


def clips(request: Request) -> int:
    """Write the clips and their table, and count the files."""
    rows: list[Row] = []
    for camera in request.cameras:
        chosen = spans(request, camera, request.merge)
        if not request.merge and len(chosen) > 1:
            merged = spans(request, camera, merge=True)
            if sum(s.length for s in chosen) > MUCH_OVERLAP * sum(s.length for s in merged):
                request.remark(f"{camera.name}: {len(chosen):,} clips overlap; --merge makes {len(merged):,}")
        folder = f"{request.paths[camera.name]}/" if len(request.cameras) > 1 else ""
        rows += (row for made in write_clips(request, camera, chosen, folder) for row in made.rows)
    write_index(request, rows)
    return 1 + len({row["clip"] for row in rows if "clip" in row})


def write_clips(
    request: Request, camera: CameraResults, chosen: Sequence[Span], folder: str, sound: bool = False
) -> Iterator[Made]:
    """Write a clip of each span into a folder of DEST, and tell the user of those that lack footage."""
    work = partial(_write_batch, request, folder, sound)
    found = (made for batch in in_parallel(work, batches(excerpts(camera, chosen))) for made in batch)
    problems: Counter[str] = Counter()
    total = sum(span.length for span in chosen)
    for made in request.counted(camera.name, found, total, lambda made: made.excerpt.span.length):
        problems.update(row["problem"] for row in made.rows if row["problem"])
        yield made
    for problem, count in problems.items():
        request.omit(f"{camera.name}: for {count:,} of the events {problem} (see {INDEX})")


def write_index(request: Request, rows: Iterable[Row]) -> None:
    """Write the table of events and their clips."""
    cells = ([row.get(name) for name in COLUMNS] for row in rows)
    request.dest.write(request.dest.root / INDEX, csv_bytes(COLUMNS, cells))


def _name(span: Span) -> str:
    """By when and where, so that an event keeps its name under any filter."""
    start, _, row = span.events[0]
    if span.camera.dated:
        when = f"{as_datetime(start):%Y%m%dT%H%M%S.%f}"[:-3] + "Z"
    else:
        when = f"{start / SECOND:010.3f}s"
    what = f"{len(span.events)}_events" if span.events[1:] else "x{}_y{}_w{}_h{}".format(*row["box"])
    return f"{when}_{what}.mp4"


def _write_batch(request: Request, folder: str, sound: bool, batch: list[Excerpt]) -> list[Made]:
    if not len(batch[0].frames):
        return [Made(e, [v.row | {"problem": e.problem(v)} for v in e.span.events]) for e in batch]
    with TemporaryDirectory(prefix="bgs-") as scratch:
        files = [Path(scratch, f"{number}.mp4") for number in range(len(batch))]
        copies = [
            stream_copy.copy(file, file_slices(e.timeline, e.frames), e.frames["time"], e.stop)
            for file, e in zip(files, batch, strict=True)
        ]
        others = {file: e for file, e, copy in zip(files, batch, copies, strict=True) if not copy}
        spoilt = _encode(others, Path(scratch, "whole.mp4")) if others else set()
        return [
            _deliver(request, folder, file, excerpt, copy, UNREADABLE if file in spoilt else None, sound)
            for file, excerpt, copy in zip(files, batch, copies, strict=True)
        ]


def _encode(files: dict[Path, Excerpt], whole: Path) -> set[Path]:
    """Encode the excerpts as one movie, and cut each from that. Gives those with unreadable frames."""
    batch = list(files.values())
    clip, starts = footage(batch), {int(excerpt.frames["time"][0]) for excerpt in batch}
    notice, times = card(clip.shape, "unreadable"), clip.times.tolist()
    ends = [*times[1:], max(excerpt.stop for excerpt in batch)]
    shots = (
        Shot(picture.to_array() if picture else notice, end - time, key=time in starts)
        for time, end, picture in zip(times, ends, clip.read(range(len(clip))), strict=True)
    )
    ticks = movie.encode(whole, shots, batch[0].fps, cast(FileSlice, clip.slices[0]).index)
    spoilt = set()
    for file, excerpt in files.items():
        first, count = int(np.searchsorted(clip.times, excerpt.frames["time"][0])), len(excerpt.frames)
        movie.cut(whole, file, ticks[first], count, excerpt.stop - times[first])
        if any(first <= frame < first + count for frame in clip.damage):
            spoilt.add(file)
    return spoilt


def _deliver(
    request: Request,
    folder: str,
    file: Path,
    excerpt: Excerpt,
    copied: tuple[int, int] | None,
    problem: str | None,
    with_sound: bool,
) -> Made:
    name, heard = folder + _name(excerpt.span), False
    start, stop = copied or (int(excerpt.frames["time"][0]), excerpt.stop)
    with request.dest.draft(request.dest.root / name) as draft:
        if with_sound:
            sound = Sound(excerpt.timeline, excerpt.frames, start, stop)
            heard = sound.add_to(file, draft)
            problem = problem or (sound.fault and f"sound is missing: {sound.fault}")
        if not heard:
            shutil.move(file, draft)
    about = {
        "clip": name,
        "clip_duration_s": round((stop - start) / SECOND, 3),
        "encoding": "copied" if copied else "re-encoded",
        "files": json.dumps(excerpt.files, ensure_ascii=False),
    }
    rows = [
        event.row
        | about
        | {
            "event_at_s": round((event.start - start) / SECOND, 3),
            "problem": excerpt.problem(event) or problem,
        }
        for event in excerpt.span.events
    ]
    return Made(excerpt, rows, name, start, heard)
