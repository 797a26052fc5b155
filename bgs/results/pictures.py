"""Results as pictures: frames under their masks, thumbnails, a camera's background and its heat map.

Pictures are uint8 RGB arrays (row, column, 3). Where footage cannot be read any more, masks stand alone.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, cast

import cv2
import numpy as np

from bgs.analysis.activity import heat_map
from bgs.analysis.coverage import BLIND
from bgs.errors import BgsError, blaming
from bgs.footage.index import Damaged, FrameIndex
from bgs.footage.timeline import FileSlice
from bgs.numerics.frames import ranked, spread
from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED, SHADOW
from bgs.results.camera import CameraResults
from bgs.results.stored import ALL_TIME, positions_in
from bgs.results.viewpoint import Viewpoint
from bgs.store.segment import Segment
from bgs.time import Period

Shape = tuple[int, int]
_Reader = Callable[[Sequence[int]], Iterator[np.ndarray | str]]
_Scene = tuple[np.ndarray | str, np.ndarray]  # a picture or why there is none, and where it is never clear
BLANK = 38  # the grey that stands in for lost footage
TINTS = {FOREGROUND: ((255, 40, 130), 0.4), SHADOW: ((60, 130, 255), 0.3), NOT_ANALYSED: ((255, 170, 0), 0.3)}
BACKGROUND_SAMPLES, THOROUGH_SAMPLES = 6, 25
HEAT_RANGE = 100  # the hottest cell, over the faintest that stands out


class Frame(NamedTuple):
    """A stored mask with its picture from the footage."""

    time: int
    mask: np.ndarray  # as analysed, so perhaps smaller than the picture
    picture: np.ndarray  # blank if `lost`
    lost: str | None  # why the footage cannot be shown
    blind: str | None = None  # why it was not analysed, though it could be read


def fitted(shape: Shape, longest: int) -> Shape:
    """The shape, reduced if need be until no side is over `longest`."""
    scale = min(1.0, longest / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def frames(
    camera: CameraResults, segment: Segment, positions: range | None = None, shape: Shape | None = None
) -> Iterator[Frame]:
    """Consecutive frames of a segment, by default all, decoded again at `shape`, by default the source's."""
    positions = range(segment.frames) if positions is None else positions
    if not positions:
        return
    shape = shape or segment.source_shape
    times = segment.times()[positions.start : positions.stop].tolist()
    pictures = decoded(camera, segment, positions, shape)
    damage = cache(segment.damage)
    for at, time, mask, picture in zip(positions, times, segment.masks(positions), pictures, strict=True):
        run = damage().get(at) if mask[0, 0] == NOT_ANALYSED else None
        blind = run["cause"] if run and run.get("blind") else None
        if isinstance(picture, str):
            yield Frame(time, mask, blank(shape), picture, blind)
        else:
            yield Frame(time, mask, picture, None, blind)


def source_index(camera: CameraResults, segment: Segment) -> FrameIndex:
    """The index of the file in which a segment starts, which says how its pictures are to be shown."""
    return cast(FileSlice, camera.clip(segment).slices[0]).index


def frame_of(camera: CameraResults, segment: Segment, position: int) -> Frame:
    """One frame of a segment."""
    [only] = frames(camera, segment, range(position, position + 1))
    return only


def decoded(
    camera: CameraResults, segment: Segment, positions: Sequence[int], shape: Shape
) -> Iterator[np.ndarray | str]:
    """The picture at each of a segment's increasing positions, or why there is none."""
    given = 0
    try:
        with blaming(camera.footage):
            for item in replace(camera.clip(segment), shape=shape).pictures(positions):
                yield item.cause if isinstance(item, Damaged) else item.to_array()
                given += 1
    except BgsError as error:
        yield from [str(error)] * (len(positions) - given)


def blank(shape: Shape) -> np.ndarray:
    """The plain RGB picture that stands in for lost footage."""
    return np.full((*shape, 3), BLANK, np.uint8)


def mask_at(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Labels, or scores, at another size. No value is mixed with another."""
    return cv2.resize(mask, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)


def mask_layer(mask: np.ndarray, shape: Shape) -> np.ndarray:
    """The mask as RGBA, to lay over a picture of `shape`: tinted, with a line around the foreground."""
    palette = np.zeros((256, 4), np.uint8)
    for label, (colour, opacity) in TINTS.items():
        palette[label] = (*colour, round(255 * opacity))
    labels = mask_at(mask, shape)
    layer = palette.view(np.uint32).take(labels).view(np.uint8).reshape(*shape, 4)
    inside = (labels == FOREGROUND).view(np.uint8)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    layer[inside > cv2.erode(inside, cross, iterations=1 + max(shape) // 1000), 3] = 255
    return layer


def overlay(frame: Frame) -> np.ndarray:
    """A frame's picture with its mask painted on."""
    if not frame.mask.any():
        return frame.picture
    return blend(frame.picture, mask_layer(frame.mask, frame.picture.shape[:2]))


def blend(picture: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """An RGBA layer over a picture of its size."""
    opacity = layer[..., 3] * np.float32(1 / 255)
    return cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), picture, opacity, 1 - opacity)


def thumbnail(frame: Frame, box: Sequence[int], shape: Shape = (135, 240)) -> np.ndarray:
    """A close view of a box (x, y, width, height) in a frame at the source's size."""
    picture = overlay(frame) if frame.lost else frame.picture
    whole, size = np.array(picture.shape[1::-1]), np.array(shape[::-1])
    corner, extent = np.array(box[:2]), np.array(box[2:])
    zoom = max((1.4 * extent / size).max(), (whole / size).max() / 5)  # a speck needs its surroundings
    view = np.clip(np.rint(zoom * size), 1, whole).astype(int)
    left, top = np.clip(corner + (extent - view) // 2, 0, whole - view)
    crop = picture[top : top + view[1], left : left + view[0]]
    width, height = np.maximum(1, np.rint(view * (size / view).min())).astype(int).tolist()
    return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if zoom > 1 else cv2.INTER_LINEAR)


class Background(NamedTuple):
    """A picture of a camera's empty scene."""

    picture: np.ndarray  # blank if `lost`
    source_shape: Shape
    time: int  # of a frame that has the same view
    lost: str | None
    pixel_aspect: float = 1
    hidden: float = 0  # the share of the picture that no sampled frame shows clear


def shown_from(camera: CameraResults, period: Period) -> Viewpoint | None:
    """The frame on which a camera's scene is shown if it moves in the period: the period's first."""
    return camera.viewpoint(period, period.start) if camera.scenes(period) else None


def background(
    camera: CameraResults,
    period: Period = ALL_TIME,
    longest: int = 1 << 15,
    thorough: bool = False,
) -> Background | None:
    """The scene without what moved in it, from the last analysed day of the period, or `shown_from`.

    None if nothing has been analysed. If `thorough`, it also loses what the method missed in some frames.
    """
    found = None
    samples, combine = (THOROUGH_SAMPLES, _median) if thorough else (BACKGROUND_SAMPLES, _patched)
    viewpoint = shown_from(camera, period)
    for segment in [viewpoint.segment] if viewpoint else _scenes(camera, period):
        inside = positions_in(segment.times(), period) or range(segment.frames)
        # Not the very first: a model that has yet to learn anything finds no foreground there.
        positions = np.linspace(inside[-1], inside[0], samples, endpoint=False).astype(int).tolist()
        if viewpoint:
            alike = viewpoint.alike()
            positions = alike[spread(len(alike), samples)].tolist()
        time = viewpoint.time if viewpoint else int(segment.times()[positions[0]])
        masks = {at: next(segment.masks(range(at, at + 1))) for at in positions}
        skimmed = (at for at, run in segment.damage().items() if at in masks and run.get("skimmed"))
        masks |= {at: np.zeros_like(masks[at]) for at in skimmed}  # between two keyframes of the empty scene
        shape = fitted(segment.source_shape, longest)
        scene, holes = combine(partial(decoded, camera, segment, shape=shape), masks, shape)
        if isinstance(scene, str):
            found = Background(blank(shape), segment.source_shape, time, scene)
        else:
            aspect = source_index(camera, segment).pixel_aspect
            return Background(scene, segment.source_shape, time, None, aspect, float(holes.mean()))
    return found


def _scenes(camera: CameraResults, period: Period) -> Iterator[Segment]:
    """A segment in the middle of the last analysed day, then its last: recorders delete the oldest first.

    Segments that are blind throughout are passed over, unless all of that day's are.
    """
    for day in reversed(camera.days(period)):
        segments = [s for s in camera.segments_of(day) if period.overlaps(s.start, s.stop)]
        if segments:
            coverage = camera.coverage(Period(segments[0].start, segments[-1].stop))
            blind = [row for row in coverage if row.state == BLIND]
            seeing = [s for s in segments if not any(b.start <= s.start and s.stop <= b.stop for b in blind)]
            segments = seeing or segments
            near = segments[max(0, len(segments) // 2 - 1) :][:3]  # one may be a few frames long
            middle = max(near, key=lambda s: min(s.stop, period.stop) - max(s.start, period.start))
            yield from dict.fromkeys([middle, segments[-1]])
            return


def _clear(mask: np.ndarray, shape: Shape) -> np.ndarray:
    """Where a frame is well away from all but background."""
    busy = cv2.resize((mask != BACKGROUND).view(np.uint8), shape[::-1])
    return cv2.dilate(busy, np.ones((3, 3), np.uint8), iterations=1 + max(shape) // 100) == 0


def _patched(read: _Reader, masks: dict[int, np.ndarray], shape: Shape) -> _Scene:
    """The quietest of some frames, with its foreground patched from the others. It decodes few."""
    scene, holes, lost = None, np.ones(shape, bool), ""
    for position in sorted(masks, key=lambda position: np.count_nonzero(masks[position])):
        [picture] = read([position])
        if isinstance(picture, str):
            lost = lost or picture
            continue
        clear = _clear(masks[position], shape)
        scene = picture if scene is None else np.where((holes & clear)[..., None], picture, scene)
        holes &= ~clear
        if not holes.any():
            break
    return lost if scene is None else scene, holes


def _median(read: _Reader, masks: dict[int, np.ndarray], shape: Shape) -> _Scene:
    """Each pixel's median over the frames in which it is clear, or over all if there are none."""
    found = dict(zip(sorted(masks), read(sorted(masks)), strict=True))
    usable = {at: picture for at, picture in found.items() if not isinstance(picture, str)}
    if not usable:
        return found[min(found)], np.ones(shape, bool)
    frames, clear = np.stack(list(usable.values())), np.stack([_clear(masks[at], shape) for at in usable])
    holes: np.ndarray = np.logical_not(clear.any(axis=0))
    clear |= holes
    frames[~clear] = 255  # last in any order
    return ranked(frames, (clear.sum(axis=0, dtype=np.uint8) // 2)[..., None]), holes


def heat(camera: CameraResults, period: Period = ALL_TIME) -> np.ndarray:
    """Seconds for which each cell of the picture was covered, over the whole days that hold the period."""
    viewpoint = shown_from(camera, period)
    return viewpoint.heat(period) if viewpoint else heat_map(camera.tables("heat", period))


def heat_layer(seconds: np.ndarray, shape: Shape) -> np.ndarray:
    """A heat map as RGBA, on a logarithmic scale up to its hottest cell; clear where nothing moved."""
    relative = seconds / max(float(seconds.max()), 1e-9)
    levels = cv2.resize(np.log1p(HEAT_RANGE * relative) / np.float32(np.log1p(HEAT_RANGE)), shape[::-1])
    colours = cv2.applyColorMap((60 + 190 * levels**1.5).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return np.dstack([colours[..., ::-1], (190 * np.sqrt(levels)).astype(np.uint8)])


def heat_over(picture: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """A picture with a heat map painted on."""
    return blend(picture, heat_layer(seconds, picture.shape[:2]))


def encoded(picture: np.ndarray, suffix: str = ".jpg", quality: int = 85) -> bytes:
    """An RGB or RGBA picture as a file: `.jpg` or `.png`."""
    order = cv2.COLOR_RGBA2BGRA if picture.shape[2] == 4 else cv2.COLOR_RGB2BGR
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(picture, order), options)[1].tobytes()


def data_url(picture: np.ndarray) -> str:
    """For a page: JPEG, or PNG for a layer."""
    suffix, kind = (".png", "png") if picture.shape[2] == 4 else (".jpg", "jpeg")
    return f"data:image/{kind};base64,{b64encode(encoded(picture, suffix)).decode()}"
