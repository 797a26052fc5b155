"""The matching events of all cameras as one movie, in order of time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import merge
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from bgs.exports import movie
from bgs.exports.clock import clock
from bgs.exports.excerpts import DELETED, UNREADABLE, Excerpt, Span, batches, excerpts, footage, spans
from bgs.exports.movie import CARD_LENGTH, Shot
from bgs.exports.request import Request
from bgs.footage.index import DEFAULT_FPS
from bgs.numerics.picture import Picture
from bgs.results.camera import CameraResults
from bgs.results.drawing import CARD_INK, LINE, card, put_text, text_width
from bgs.results.pictures import Shape
from bgs.text import duration, printable
from bgs.time import SECOND

LARGEST = (1080, 1920)
NARROWEST = 480  # to hold a caption
UNSEARCHED = "not searched: "
WHITE = (255, 255, 255)


class Scene(NamedTuple):
    """An excerpt, and the decoder that it shares with those before and after it."""

    excerpt: Excerpt
    pictures: Iterator[Picture | None]


def reel(request: Request) -> int:
    """Write the reel, and count the file."""
    file = request.only_file("reel", ".mp4")
    request.dest.require_free(file)  # now, not after an hour of encoding
    chosen = {camera: own for camera in request.cameras if (own := spans(request, camera, merge=True))}
    if not chosen:
        request.remark("no reel, since no event in the analysed footage matches")
        return 0
    firsts = [
        first
        for camera, own in chosen.items()
        for first in islice((excerpt for excerpt in excerpts(camera, own) if len(excerpt.frames)), 1)
    ]
    remarks = request.question.remarks()
    screen = Screen([_display_shape(excerpt) for excerpt in firsts], _footnote(remarks))
    scenes = merge(*(_scenes(*own) for own in chosen.items()), key=lambda scene: scene.excerpt.span.start)
    problems: Counter[tuple[str, str]] = Counter()
    shots = chain.from_iterable(_shots(screen, scene, problems) for scene in scenes)
    total = sum(span.length for own in chosen.values() for span in own)
    with request.dest.draft(file) as draft:
        fps = max((excerpt.fps for excerpt in firsts), default=DEFAULT_FPS)
        counted = request.counted("reel", shots, total, lambda shot: shot.length)
        movie.encode(draft, counted, fps, comment="\n".join(map(printable, remarks)))
    for (name, problem), count in problems.items():
        request.omit(f"{name}: for {count:,} of the events {problem}")
    return 1


def _footnote(remarks: Sequence[str]) -> str:
    """The time that was not searched, in one line: a reel travels without what the command printed."""
    parts = [
        remark.removeprefix(UNSEARCHED).partition(" (")[0]
        for remark in remarks
        if remark.startswith(UNSEARCHED)
    ]
    more = ["more remarks are in this file's comment"] * (len(parts) < len(remarks))
    return "; ".join([UNSEARCHED + ", ".join(parts)] * bool(parts) + more)


def _scenes(camera: CameraResults, chosen: Sequence[Span]) -> Iterator[Scene]:
    for batch in batches(excerpts(camera, chosen)):
        clip = footage(batch) if len(batch[0].frames) else None
        pictures = clip.read(range(len(clip))) if clip else iter(())
        yield from (Scene(excerpt, pictures) for excerpt in batch)


def _display_shape(excerpt: Excerpt, position: int = 0) -> Shape:
    frame = excerpt.frames[position]
    height, width, *_ = excerpt.timeline.formats[frame["format"]]
    return height, round(width * excerpt.timeline.recording(frame["piece"]).index().pixel_aspect)


def _shots(screen: Screen, scene: Scene, problems: Counter) -> Iterator[Shot]:
    excerpt = scene.excerpt
    camera, _, _, events = excerpt.span
    frames, times = excerpt.frames, excerpt.frames["time"].tolist()
    labels = ", ".join(dict.fromkeys(filter(None, (event.row.get("label") for event in events))))
    title: str | None = printable(f"{camera.name} {clock(camera, events[0].start)} {labels}".rstrip())

    def shot(picture: np.ndarray, time: int, length: int) -> Shot:
        nonlocal title
        chapter, title = title, None
        return Shot(screen.show(picture, camera.name, clock(camera, time)), length, bool(chapter), chapter)

    unreadable = False
    if not times:
        yield shot(card(screen.shape, DELETED), events[0].start, CARD_LENGTH)
    shape = screen.fit(_display_shape(excerpt)) if times else screen.shape
    for at, (time, picture) in enumerate(zip(times, scene.pictures, strict=False)):
        end = min(excerpt.span.stop, excerpt.timeline.end_of(frames, at))
        unreadable |= picture is None
        yield shot(
            picture.resized(shape).to_array() if picture else card(shape, "unreadable"), time, end - time
        )
        if at + 1 < len(times) and (gap := times[at + 1] - end):
            notice = card(shape, f"no footage: {duration(gap / SECOND)}")
            yield shot(notice, end, min(gap, CARD_LENGTH))
    for event in events:
        if problem := excerpt.problem(event) or (UNREADABLE if unreadable else None):
            problems[camera.name, problem] += 1


class Screen:
    """A reel's frame: room for any camera's picture, and captions below it, where they hide nothing."""

    def __init__(self, shapes: Sequence[Shape], footnote: str) -> None:
        fitted = [_fit(shape, LARGEST, enlarge=False) for shape in shapes] or [
            (NARROWEST * 9 // 16, NARROWEST)
        ]
        height, width = (max(sides) for sides in zip(*fitted, strict=True))
        scale = max(1, NARROWEST / width) if height <= width else 1
        self.shape = 2 * round(height * scale / 2), max(NARROWEST, width)
        self._footnote, self._zoom = footnote, max(1, self.shape[1] / 720)
        self._captions = lru_cache(maxsize=1)(self._draw_captions)

    def fit(self, shape: Shape) -> Shape:
        """The size at which a picture is shown."""
        return _fit(shape, self.shape, enlarge=True)

    def show(self, picture: np.ndarray, camera: str, when: str) -> np.ndarray:
        """A picture that fits, in the middle of the frame."""
        captions = self._captions(camera, when)
        frame = np.zeros((self.shape[0] + len(captions), self.shape[1], 3), np.uint8)
        (height, width), (rows, columns) = picture.shape[:2], self.shape
        top, left = (rows - height) // 2, (columns - width) // 2
        frame[top : top + height, left : left + width] = picture
        frame[rows:] = captions
        return frame

    def _draw_captions(self, camera: str, when: str) -> np.ndarray:
        zoom, width = self._zoom, self.shape[1]
        line, margin = 2 * round(zoom * LINE / 2), round(6 * zoom)
        bar = np.zeros((line * (1 + bool(self._footnote)), width, 3), np.uint8)
        put_text(bar, when, width - margin, line - margin, WHITE, 1, zoom)
        room = width - 2 * margin
        texts = [
            (camera, room - 2 * margin - text_width(when, zoom), WHITE),
            (self._footnote, room, CARD_INK),
        ]
        for number, (text, space, colour) in enumerate(texts, 1):
            shrunk = min(zoom, space / max(1, text_width(text)))
            put_text(bar, text, margin, number * line - margin, colour, 0, shrunk)
        return bar


def _fit(shape: Shape, room: Shape, enlarge: bool) -> Shape:
    scale = min(room[0] / shape[0], room[1] / shape[1], np.inf if enlarge else 1)
    height, width = (max(2, 2 * round(side * scale / 2)) for side in shape)
    return height, width
