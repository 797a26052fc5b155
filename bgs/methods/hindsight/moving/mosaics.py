"""Mosaics: the scene as a fixed camera with a somewhat wider view would see it, learnt from warped samples.

One plane cannot hold a wide pan, and a lens bends what is far from its middle, so a window has several.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from bgs.methods.base import Clip, State
from bgs.methods.hindsight import exposure, model, views
from bgs.methods.hindsight.evidence import CLIPPED
from bgs.methods.hindsight.frame import Frame
from bgs.methods.hindsight.grid import CELL, NEUTRAL, Grid, to_cells
from bgs.methods.hindsight.moving.samples import Registered, register
from bgs.methods.hindsight.sampling import Samples
from bgs.methods.hindsight.settings import Settings
from bgs.numerics.homography import (
    Shape,
    inside,
    lattice,
    magnification,
    outline,
    overlap,
    project,
    scaling,
    translation,
    warp,
)
from bgs.numerics.jit import kernel
from bgs.numerics.registration import SURE, align

HELD, MARGIN = 0.3, 0.45  # of a picture: how far from the middle its own samples lie, and how far it reaches
FINER = 1.5  # how many times sharper a mosaic may be than its blurrier samples, or a frame than its mosaic
ZOOMS = (0.2, 3.5)  # the magnifications at which a sample is of use
LEAST_OVERLAP = 0.2
MOMENTS, LEAST_S = 3, 1.0  # ground is known once it is in this many samples, over this time
MOST_MOSAICS = 32
MOST_PIXELS = 8e6  # of all of them, at about 35 bytes each; more ground than that is held at a smaller scale


@dataclass(frozen=True)
class Canvas(Grid):
    """The grid of a mosaic, whose pixels are working pixels however many they are."""

    scale = 1


class Layout(NamedTuple):
    """Where a window's mosaics and samples lie."""

    between: np.ndarray  # (to, from, 3, 3) homographies of mosaics; NaN if nothing joins them
    view: np.ndarray  # for each mosaic, the number of the plane that it is joined to
    to_view: np.ndarray  # and the homography to there
    starts: np.ndarray  # the positions in the clip of the samples that are placed
    homes: np.ndarray  # the mosaic of each
    placed: np.ndarray  # and the homography to it
    on_screen: np.ndarray  # 0 at the pixels that stay on the screen while the scene moves
    bend: np.ndarray  # the lens's


def steady(settings: Settings) -> Settings:
    """The settings for warped frames, which have no shake and no clock left."""
    return settings.model_copy(update={"shake": False, "clocks": False})


def fit(clip: Clip, window: range, taken: Samples, grid: Grid, settings: Settings) -> State:
    """The `Layout`, and under each mosaic's number its scenes and the `looks` that each cell had."""
    samples = register(clip, window, taken, grid, settings.samples)
    seconds = clip.seconds[samples.frames]
    span = float(clip.seconds[window[0]]), float(clip.seconds[window[-1]])
    first, last = samples.frames.searchsorted([window.start + 1, window.stop - 1])
    own = np.arange(len(seconds))[max(0, first - 1) : last + 1]

    state: State = {}
    centres, to_mosaic = list[int](), list[np.ndarray]()
    homes, placed = np.full(len(seconds), -1), np.zeros((len(seconds), 3, 3))
    chosen = _centres(samples, own, grid.shape)
    area = sum(np.prod(_bounds(samples, own, *each)[1]) for each in chosen)
    for centre, scale, held in chosen:
        into, size = _bounds(samples, own, centre, scale * min(1, MOST_PIXELS / area) ** 0.5, held)
        maps = _aligned(samples, centre, into, size, seconds, settings.samples)
        learnt = _learn(samples, maps, seconds, span, Canvas(size, grid.space, grid.colour), steady(settings))
        if learnt:
            state |= {f"{len(centres)}/{name}": array for name, array in learnt.items()}
            homes[held], placed[held] = len(centres), into @ samples.maps[centre, held]
            centres.append(centre)
            to_mosaic.append(into)

    inward = np.reshape(to_mosaic, (-1, 3, 3))
    outward = np.linalg.inv(inward)
    # Each group of joined samples has the plane of its first in the window.
    joined = np.isfinite(samples.maps[centres][:, own, 0, 0])
    roots = np.array([own[row.argmax()] for row in joined], int)
    layout = Layout(
        inward[:, None] @ samples.maps[np.ix_(centres, centres)] @ outward,
        np.unique(roots, return_inverse=True)[1],
        samples.maps[roots, centres] @ outward,
        samples.frames[homes >= 0],
        homes[homes >= 0],
        placed[homes >= 0],
        samples.on_screen,
        np.array(samples.bend),
    )
    return state | layout._asdict()


def layout(state: State) -> Layout:
    """The layout in a fitted state."""
    return Layout(*(state[name] for name in Layout._fields))


def mosaic(state: State, number: int) -> State:
    """One mosaic's part of a fitted state."""
    prefix = f"{number}/"
    return {key.removeprefix(prefix): array for key, array in state.items() if key.startswith(prefix)}


def warped(pixels: np.ndarray, matrix: np.ndarray, size: Shape) -> np.ndarray:
    """A frame's planes on a mosaic, smoothed first if they shrink."""
    shrink = 1 / float(magnification(matrix, pixels.shape[1:]))
    if shrink > 1.25:
        pixels = np.stack([cv2.GaussianBlur(plane, (0, 0), 0.35 * shrink) for plane in pixels])
    out = np.empty((3, *size), np.uint8)
    for plane, target in zip(pixels, out, strict=True):
        warp(plane, matrix, size, NEUTRAL, out=target)
    return out


def _centres(samples: Registered, own: np.ndarray, shape: Shape) -> list[tuple[int, float, np.ndarray]]:
    """Few samples whose surroundings hold all `own` ones: each with its mosaic's scale, and those held."""
    if not len(own):
        return []
    maps = samples.maps[own]
    zooms = magnification(maps, shape)
    showing = (
        overlap(np.linalg.inv(np.nan_to_num(maps) + np.isnan(maps) * np.eye(3)), shape, shape) > 0.5
    ) & (zooms < ZOOMS[1])
    scales = np.array(
        [min(1, FINER / np.quantile(row[use], 0.75)) for row, use in zip(zooms, showing, strict=True)]
    )
    corners = project(maps[:, own], outline(shape)) / shape[::-1]
    holds = (abs(corners - 0.5) <= 0.5 + HELD).all(axis=(2, 3))
    holds &= FINER * scales[:, None] * zooms[:, own] >= scales
    holds &= (np.isfinite(zooms).sum(axis=1) >= MOMENTS)[:, None]
    found: list[tuple[int, float, np.ndarray]] = []
    while holds.any() and len(found) < MOST_MOSAICS:
        best = (holds.sum(axis=1) * (1 + samples.support[own] + samples.sharp[own])).argmax()
        found.append((int(own[best]), float(scales[best]), own[holds[best]]))
        holds = holds & ~holds[best]
    return found


def _bounds(
    samples: Registered, own: np.ndarray, centre: int, scale: float, held: np.ndarray
) -> tuple[np.ndarray, Shape]:
    """The map from a mosaic's middle sample to it, and its shape, to hold these samples and the next."""
    shape, beside = samples.usable.shape, np.intersect1d(own, np.r_[held - 1, held, held + 1])
    maps = scaling(scale) @ samples.maps[centre, beside]
    corners, size = project(maps, outline(shape)).reshape(-1, 2), scale * np.array(shape[::-1])
    low = np.floor(np.maximum(np.nanmin(corners, axis=0) - 0.03 * size, -MARGIN * size) / CELL) * CELL
    high = np.minimum(np.nanmax(corners, axis=0) + 0.03 * size, (1 + MARGIN) * size)
    width, height = (np.ceil((high - low) / CELL) * CELL).astype(int).tolist()
    return translation(*-low) @ scaling(scale), (height, width)


def _aligned(
    samples: Registered, centre: int, into: np.ndarray, size: Shape, seconds: np.ndarray, most: int
) -> dict[int, np.ndarray]:
    """The samples that show enough of a mosaic, each with its homography to it. The middle one is first."""
    shape = samples.usable.shape
    joined = np.flatnonzero(np.isfinite(samples.maps[centre, :, 0, 0]))
    maps = into @ samples.maps[centre, joined]
    shares = np.maximum(overlap(maps, shape, size), overlap(np.linalg.inv(maps), size, shape))
    zooms = magnification(maps, shape)
    useful = (shares > LEAST_OVERLAP) & (ZOOMS[0] < zooms) & (zooms < ZOOMS[1]) & (joined != centre)
    joined, maps, found = joined[useful], maps[useful], {centre: into}
    if len(joined) >= most:
        shown = inside(project(np.linalg.inv(maps), lattice(size)), shape)
        joined = joined[_telling(shown * (0.2 + samples.sharp[joined, None]), seconds[joined], most - 1)]
    for at in joined.tolist():
        fit = align(samples.sketches[at], samples.sketches[centre], samples.maps[centre, at], sizes=2)
        found[at] = into @ (fit.matrix if fit and fit.spread >= SURE else samples.maps[centre, at])
    return found


def _telling(shown: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
    """Those samples that best give each place many looks, far apart in time. `shown` is (sample, place)."""
    looks, novelty, chosen = np.zeros(shown.shape[1]), np.ones(len(shown)), []
    for _ in range(count):
        chosen.append(best := int(np.argmax(shown @ (1 + looks) ** -2 * novelty)))
        looks += shown[best]
        novelty = np.minimum(novelty, abs(seconds - seconds[best]) / LEAST_S)
    return np.unique(chosen)


def _learn(
    samples: Registered, maps: dict[int, np.ndarray], seconds: np.ndarray, span: tuple[float, float],
    canvas: Canvas, settings: Settings,
) -> State:  # fmt: skip
    """A mosaic's scenes, and its `looks`: the samples of each cell that is known. Nothing if none is."""
    order, size = sorted(maps), canvas.shape
    shown = np.stack([to_cells(warp(samples.usable, maps[at], size, 0)) > 250 for at in order])
    times, sharp = seconds[order], samples.sharp[order, None, None]
    known = _known(shown, times)
    if not known.any():
        return {}
    from scipy.ndimage import distance_transform_edt  # slow to import, and fixed cameras need none

    # Samples taken in a fast turn are many, and may be blurred, so they count only where there are no others.
    wanted = shown & (sharp | ~_known(shown & sharp, times))
    middle = order.index(next(iter(maps)))
    kept = np.union1d(np.flatnonzero(wanted.any(axis=(1, 2))), [middle])
    layers = np.stack([warped(samples.pixels[order[at]], maps[order[at]], size) for at in kept])
    _balance(layers, shown[kept], int(kept.searchsorted(middle)), canvas.black)
    shown, times = wanted[kept], times[kept]
    nearest = distance_transform_edt(~shown.any(axis=0), return_distances=False, return_indices=True)
    _fill(layers.view(np.uint32), shown, nearest)
    steadied = Samples([Frame(layer) for layer in layers], times)
    found = views.sort(steadied, canvas.black, settings)
    return model.fit(steadied, found, span, canvas, settings) | {
        "looks": (known * shown.sum(axis=0)).astype(np.uint8)
    }


def _known(shown: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The cells that samples show often enough, and for long enough."""
    since, until = times[shown.argmax(axis=0)], times[::-1][shown[::-1].argmax(axis=0)]
    return (shown.sum(axis=0) >= MOMENTS) & (until - since >= LEAST_S)


def _balance(layers: np.ndarray, shown: np.ndarray, centre: int, black: int) -> None:
    """Bring samples to the light of the middle one, so that no seams show when they fill one another."""
    probes, seen = exposure.probes(to_cells(layers)), exposure.probes(shown) > 0
    for at in range(len(layers)):
        if (both := seen[at] & seen[centre]).sum() > 16:
            light, _ = exposure.measure(probes[centre].compress(both, 1), probes[at].compress(both, 1), black)
            if views.reversible(light):
                white = layers[at, 0] > CLIPPED  # which stays so in any light
                np.copyto(layers[at], exposure.apply(exposure.inverse(light), layers[at]), where=~white)


@kernel
def _fill(fours: np.ndarray, shown: np.ndarray, nearest: np.ndarray) -> None:
    """Give each sample the cells that it lacks from those that have them, evenly and in order of time.

    None gives twice in a row, or whatever passed would seem to have stood there.
    `fours` is (sample, channel, row, column), with a cell's width of pixels in each number. A cell that none
    has is copied from the (row, column) `nearest` to it, since a blank would give objects there an outline.
    """
    count, rows, columns = shown.shape
    donors, found = np.zeros((columns, count), np.int32), np.zeros(columns, np.int32)
    last = np.zeros(columns, np.int32)
    for row in range(rows):
        found[:] = 0
        for sample in range(count):
            for column in range(columns):
                if shown[sample, row, column]:
                    donors[column, found[column]] = sample
                    found[column] += 1
        for sample in range(count):
            for column in range(columns):
                if shown[sample, row, column]:
                    last[column] = sample
                elif found[column]:
                    rank = (2 * sample + 1) * found[column] // (2 * count)
                    if sample and donors[column, rank] == last[column]:
                        rank = abs(rank - 1) % found[column]
                    donor = last[column] = donors[column, rank]
                    for channel in range(3):
                        for y in range(CELL * row, CELL * (row + 1)):
                            fours[sample, channel, y, column] = fours[donor, channel, y, column]
    for sample in range(count):
        for row in range(rows):
            for column in range(columns):
                down, across = nearest[0, row, column] - row, nearest[1, row, column]
                if down or across != column:
                    for channel in range(3):
                        for y in range(CELL * row, CELL * (row + 1)):
                            fours[sample, channel, y, column] = fours[
                                sample, channel, y + CELL * down, across
                            ]
