"""Footage with its masks laid over it."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, pairwise

from bgs.analysis.coverage import ANALYSED, BLIND, UNREADABLE, Stretch
from bgs.exports import movie
from bgs.exports.clock import clock
from bgs.exports.movie import CARD_LENGTH, Shot
from bgs.exports.request import Request
from bgs.numerics.labels import NOT_ANALYSED
from bgs.results import pictures
from bgs.results.camera import CameraResults
from bgs.results.drawing import captioned, card
from bgs.results.pictures import Frame
from bgs.results.stored import positions_in
from bgs.text import duration
from bgs.time import SECOND, Period


def video(request: Request) -> int:
    """Write a video for each camera, and count them."""
    files = [request.file(camera, ".mp4") for camera in request.cameras]
    for file in files:  # now, not after an hour of encoding
        request.dest.require_free(file)
    written = 0
    for (camera, period), file in zip(request.cameras.items(), files, strict=True):
        parts = [
            (segment, positions)
            for segment in camera.each_segment(period)
            if (positions := positions_in(segment.times(), period))
        ]
        if not parts:
            request.omit(f"{camera.name}: no video, since nothing in this period was analysed")
            continue
        (first, positions), last = parts[0], parts[-1][0]
        shown = Period(int(first.times()[positions.start]), min(last.stop, period.stop))
        frames = chain.from_iterable(pictures.frames(camera, *part) for part in parts)
        frames_counted = request.counted(
            camera.name, frames, sum(len(part[1]) for part in parts), lambda _: 1
        )
        losses: set[str] = set()
        with request.dest.draft(file) as draft:
            shots = _shots(camera, frames_counted, shown, first.source_shape, losses)
            fps = first.frames * SECOND / (first.stop - first.start)
            movie.encode(draft, shots, fps, pictures.source_index(camera, first))
        for cause in sorted(losses):
            request.omit(f"{camera.name}: some masks are shown without their footage: {cause}")
        written += 1
    return written


def _with_spell(frame: Frame, coverage: list[Stretch]) -> Frame:
    """Only the coverage knows of a blind spell that began before the frame's segment."""
    stretch = coverage[max(0, bisect_right(coverage, frame.time, key=lambda stretch: stretch.start) - 1)]
    return frame._replace(blind=stretch.cause) if stretch.state == BLIND else frame


def _shots(
    camera: CameraResults,
    frames: Iterator[Frame],
    period: Period,
    shape: tuple[int, int],
    losses: set[str],
) -> Iterator[Shot]:
    """Each gap between frames is one card that says why: a frozen picture would pass for quiet."""
    coverage = [stretch for stretch in camera.coverage(period) if stretch.stop > stretch.start]
    gaps = deque(stretch for stretch in coverage if stretch.state not in (ANALYSED, BLIND))
    frames = (_with_spell(frame, coverage) for frame in frames)
    readable = (frame for frame in frames if frame.blind or frame.mask.min() != NOT_ANALYSED)
    for frame, following in pairwise(chain([None], readable, [None])):
        start, stop = frame.time if frame else period.start, following.time if following else period.stop
        between = []
        while gaps and gaps[0].start < stop:
            between.append(gaps.popleft())
        if frame:
            length = max(between[0].start, start + 1) - start if between else stop - start
            shown = captioned(frame.picture, f"blind: {frame.blind}") if frame.blind else None
            yield Shot(pictures.overlay(frame) if shown is None else shown, length)
            losses.update([frame.lost] if frame.lost and not frame.blind else [])
        elif start < stop:
            between = between or [Stretch(start, stop, UNREADABLE)]
        if between:
            lengths: Counter[str] = Counter()
            for gap in between:
                lengths[gap.state] += gap.stop - gap.start
            lines = [f"{state}: {duration(length / SECOND)}" for state, length in lengths.items()]
            notice = card(shape, *lines, f"until {clock(camera, stop)}")
            yield Shot(notice, min(lengths.total(), CARD_LENGTH))
