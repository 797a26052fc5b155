"""Footage with its masks laid over it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, pairwise

from bgs.analysis.coverage import ANALYSED, BLIND
from bgs.exports import movie
from bgs.exports.movie import Shot
from bgs.exports.request import Request
from bgs.numerics.labels import NOT_ANALYSED
from bgs.results import pictures
from bgs.results.camera import CameraResults, positions_in
from bgs.results.drawing import captioned, card
from bgs.store.segment import Segment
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
        first, last = parts[0][0], parts[-1][0]
        losses: set[str] = set()
        with request.dest.draft(file) as draft:
            shots = _shots(camera, parts, period, losses.add)
            fps = first.frames * SECOND / (first.stop - first.start)
            movie.encode(draft, shots, min(last.stop, period.stop), fps, pictures.source_index(camera, first))
        for cause in sorted(losses):
            request.omit(f"{camera.name}: some masks are shown without their footage: {cause}")
        written += 1
    return written


def _shots(
    camera: CameraResults, parts: list[tuple[Segment, range]], period: Period, lost: Callable[[str], None]
) -> Iterator[Shot]:
    """Time without results is kept, as a card that says why: a frozen picture would pass for quiet."""
    frames = chain.from_iterable(pictures.frames(camera, *part) for part in parts)
    gaps = (stretch for stretch in camera.coverage(period) if stretch.state not in (ANALYSED, BLIND))
    gap = next(gaps, None)
    for frame, following in pairwise(chain(frames, [None])):
        assert frame
        shape = frame.picture.shape[:2]
        if frame.blind:
            yield Shot(frame.time, captioned(frame.picture, f"blind: {frame.blind}"))
        elif frame.mask.min() == NOT_ANALYSED:
            yield Shot(frame.time, card(shape, "unreadable"))
        else:
            yield Shot(frame.time, pictures.overlay(frame))
            if frame.lost:
                lost(frame.lost)
        while gap and following and gap.start < following.time:
            if gap.start > frame.time:
                notice = card(shape, gap.state)
                times = range(gap.start, min(gap.stop, following.time), movie.LONGEST_FRAME)
                yield from (Shot(time, notice) for time in times)
            gap = next(gaps, None)
