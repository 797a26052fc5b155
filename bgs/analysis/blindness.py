"""Telling pictures that show nothing usable from those that are merely plain, dark or quiet.

Every frame gets a `glance`, which costs microseconds. Only a doubtful one becomes a `Look`, to be compared
with others of its camera. Levels are of 255.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from bgs.numerics.jit import kernel
from bgs.numerics.picture import Picture

NO_PICTURE, COVERED, FROZEN, OUT_OF_FOCUS = "no picture", "covered", "frozen", "out of focus"

ROWS, COLUMNS = 8, 12  # of a glance's cells
DETAILED_CELLS = 24  # more than lettering fills
EDGE = 10  # a second difference that is detail, between points 1/160 of the width apart
LONGEST_SIDE = 512  # of a Look
RIM = 3  # pixels that smoothing spoils, at the border and around lettering
VISIBLE = 4  # the least contrast that counts, after smoothing
INK = 50  # the least contrast of lettering
BLACK = 32
VIVID = 20  # halved chroma
ALIKE = 0.5  # the correlation, or the share of contrast, at which a scene is still there
REPEATED = 0.5  # the mean difference between two encodings of one picture; noise makes it 1 or more


class Glance(NamedTuple):
    """A sparse sample of a frame's brightness."""

    detail: int  # cells with sharp edges, counted up to DETAILED_CELLS
    means: np.ndarray  # of each cell; complete only if it is not `detailed`

    @property
    def detailed(self) -> bool:
        """Whether it plainly shows a scene."""
        return self.detail >= DETAILED_CELLS

    @property
    def shaded(self) -> bool:
        """Whether it is far from being of one colour, apart from lettering."""
        ranked = np.sort(self.means)
        return bool(ranked[-DETAILED_CELLS] - ranked[DETAILED_CELLS] > 2 * VISIBLE)

    def matches(self, other: Glance) -> bool:
        """Whether it is as bright and as sharp as another that is not `detailed` either."""
        if other.detailed or 2 * self.detail + 2 < other.detail:
            return False
        return bool(2 * np.count_nonzero(abs(self.means - other.means) <= VISIBLE / 2) > len(self.means))


def glance(picture: Picture) -> Glance:
    """Count the cells with sharp edges, and stop as soon as there are enough."""
    means = np.empty(ROWS * COLUMNS, np.float32)
    return Glance(_count_detail(picture.planes[picture.space == "rgb"], means), means)


@kernel
def _count_detail(plane: np.ndarray, means: np.ndarray) -> int:
    height, width = plane.shape
    step = max(2, max(height, width) // 160)
    if min(height, width) < 16 * step:
        return DETAILED_CELLS  # too small to judge
    count, previous = 0, np.float32(-1)
    for visit in range(ROWS * COLUMNS):
        row, column = divmod(visit * 41 % (ROWS * COLUMNS), COLUMNS)  # scattered, to finish early
        y, x = row * (height - 8 * step) // (ROWS - 1), column * (width - 8 * step) // (COLUMNS - 1)
        total = sharpest = roughness = last = before = 0
        for point in range(8):  # along a diagonal, which crosses both upright and level edges
            top, left, bottom, right = np.uint64(y), np.uint64(x), np.uint64(y + 1), np.uint64(x + 1)
            patch = (
                np.int64(plane[top, left]) + plane[top, right] + plane[bottom, left] + plane[bottom, right]
            )
            if point > 1:
                bend = abs(patch - 2 * last + before)
                sharpest, roughness = max(sharpest, bend), roughness + bend
            total, before, last, y, x = total + patch, last, patch, y + step, x + step
        means[visit] = total / 32
        # Noise is sharp too, but leaves all cells equally bright.
        if sharpest > 4 * EDGE and previous >= 0 and abs(means[visit] - previous) > VISIBLE + roughness / 96:
            count += 1
            if count == DETAILED_CELLS:
                break
        previous = means[visit]
    return count


class Look:
    """A reduced copy of a frame, and what can be said of it alone."""

    def __init__(self, picture: Picture) -> None:
        factor = 1 << max(0, int(np.ceil(np.log2(max(picture.shape) / LONGEST_SIDE))))
        height, width = (max(1, side // factor) for side in picture.shape)
        self.glance = glance(picture)
        self.pixels = _luma_and_chroma(picture.resized((height, width)))
        self.grain = picture.planes[picture.space == "rgb"][::factor, ::factor].copy()  # noise, not averaged

    @cached_property
    def smooth(self) -> np.ndarray:
        """The pixels with less noise."""
        return cv2.blur(self.pixels, (3, 3))

    @cached_property
    def lettering(self) -> np.ndarray | None:
        """True around each line of text, such as a clock; None if anything else stands out sharply."""
        marks = _strongest(cv2.absdiff(self.smooth, cv2.blur(self.pixels, (9, 9))))
        marks = (marks > 2 * VISIBLE + 6 * _grain_level(marks)).view(np.uint8)
        marks[:RIM] = marks[-RIM:] = marks[:, :RIM] = marks[:, -RIM:] = (
            0  # any slope looks like a crease there
        )
        found = np.zeros(marks.shape, bool)
        if marks.any():
            joined = cv2.dilate(marks, np.ones((3, 3 + marks.shape[1] // 25), np.uint8))
            for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                if height > len(marks) / 3 or not _is_text(self.pixels[y : y + height, x : x + width, 0]):
                    return None
                found[max(0, y - RIM) : y + height + RIM, x : x + width] = True
        return found

    @property
    def bare(self) -> bool:
        """Whether it has no sharp edge, other than lettering."""
        return not self.glance.detailed and self.lettering is not None

    @cached_property
    def colour(self) -> np.ndarray:
        """The median of each channel."""
        return np.median(self.smooth[::8, ::8].reshape(-1, 3), axis=0)

    @cached_property
    def flat(self) -> bool:
        """Whether a `bare` picture is of one colour."""
        away = _strongest(cv2.absdiff(cv2.blur(self.smooth, (5, 5)), np.append(self.colour, 0)))
        noise = _grain_level(_strongest(cv2.absdiff(self.pixels, self.smooth)))
        return not ((away > VISIBLE + 1.5 * noise) & ~self._written).any()

    @property
    def vivid(self) -> bool:
        """Whether it is strongly coloured."""
        return bool(abs(self.colour[1:] - 64).max() >= VIVID)

    @property
    def is_card(self) -> bool:
        """Whether a `bare` picture is of one colour, and black, vivid or with a message in the middle."""
        height = len(self.pixels)
        message = self._written[height // 3 : -height // 3].any()
        return bool(self.colour[0] <= BLACK or self.vivid or message) and self.flat

    def is_lettered_like(self, other: Look) -> bool:
        """Whether its lettering is where the other's is. A row of lights that travels is no text."""
        return bool(8 * np.sum(self._written & ~other._written) <= np.sum(self._written))

    @cached_property
    def bands(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its fine structure, its coarse structure and its overall shading, without the lettering."""
        known = (~self._written).astype(np.float32)
        grey = self.pixels[..., 0] * known
        sharp, soft, softer = (
            _blurred(grey, side) / np.maximum(_blurred(known, side), 1e-3)
            for side in (1, 2 + max(grey.shape) // 100, 2 + max(grey.shape) // 8)
        )
        return (sharp - soft) * known, (soft - softer) * known, (softer - softer.mean()) * known

    @property
    def _written(self) -> np.ndarray:
        return np.zeros(self.pixels.shape[:2], bool) if self.lettering is None else self.lettering

    def unchanged_from(self, other: Look) -> bool:
        """Whether nothing has come, gone or moved, other than lettering."""
        change = _strongest(cv2.absdiff(self.smooth, other.smooth))
        return not (
            (change > 2 * VISIBLE + 3 * min(VISIBLE, _grain_level(change))) & ~self._written & ~other._written
        ).any()

    def repeats(self, other: Look, within: float = REPEATED) -> bool:
        """Whether it is the same picture, down to its noise."""
        return cv2.mean(cv2.absdiff(self.grain, other.grain))[0] <= within and self.unchanged_from(other)

    def noise_beside(self, other: Look) -> float:
        """How much the two differ in their quieter parts, as a sensor's pictures do and drawn ones do not."""
        change = self.grain.astype(np.float32) - other.grain
        noise = cv2.resize(abs(change - _blurred(change, 3)), (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        return float(np.quantile(noise, 0.25))


def cause_of(look: Look, scenes: Sequence[Look]) -> str | None:
    """Why a `bare` frame is blind, if it is. `scenes` are those of the camera's pictures that are not bare.

    COVERED and OUT_OF_FOCUS hold only if the picture stays so, which is for the caller to find out.
    """
    if not scenes:
        return NO_PICTURE if look.is_card else None
    blurred = False
    clear = [scene for scene in scenes if scene.glance.detail >= DETAILED_CELLS / 2]
    for scene in scenes:
        if look.is_card and scene.glance.detailed:
            continue
        (edges, fine), (likeness, coarse), (outline, contrast) = (
            _regression(*pair, ~look._written) for pair in zip(look.bands, scene.bands, strict=True)
        )
        alike = likeness > ALIKE or likeness + outline > 2.5 * ALIKE
        if (alike and fine > ALIKE * coarse) or (contrast < ALIKE and (alike or edges > ALIKE / 2)):
            return None  # the scene has only faded, as in fog or by night
        if alike and scene in clear:
            blurred = True
        elif np.mean(_strongest(cv2.absdiff(look.smooth, scene.smooth)) <= VISIBLE) > 1 / 3:
            return None  # a plain scene, and in that picture something was in front of it
    if look.flat:
        return NO_PICTURE
    return OUT_OF_FOCUS if blurred else COVERED if clear else None  # a murky view may only be murkier


def _luma_and_chroma(picture: Picture) -> np.ndarray:
    """As (row, column, 3). Chroma is halved, as its noise is coarser. RGB would clip the noise of black."""
    planes = picture.planes
    if picture.space == "rgb":
        planes = tuple(cv2.split(cv2.cvtColor(cv2.merge(planes), cv2.COLOR_RGB2YCrCb)))
    chroma = [cv2.resize(plane >> 1, picture.shape[::-1]) for plane in planes[1:]]
    return cv2.merge([planes[0], *(chroma or [np.full(picture.shape, 64, np.uint8)] * 2)])


def _regression(values: np.ndarray, on: np.ndarray, where: np.ndarray) -> tuple[float, float]:
    """The correlation and the slope."""
    y, x = (a[::2, ::2][where[::2, ::2]].astype(np.float64) for a in (values, on))
    xy, xx, yy = (x * y).sum(), (x * x).sum() + 1e-6, (y * y).sum() + 1e-6
    return float(xy / np.sqrt(xx * yy)), float(xy / xx)


def _is_text(grey: np.ndarray) -> bool:
    """Whether some row crosses many strokes, in a box that is wider than high."""
    low, high = int(grey.min()), int(grey.max())
    crossings = np.count_nonzero(np.diff(grey > (low + high) // 2, axis=1), axis=1)
    return high - low >= INK and grey.shape[1] >= 2 * len(grey) and crossings.max() >= 10


def _strongest(channels: np.ndarray) -> np.ndarray:
    luma, blue, red = cv2.split(channels)
    return cv2.max(cv2.max(blue, red), luma)


def _grain_level(differences: np.ndarray) -> float:
    """Their mean without the largest quarter, which may be of things rather than of noise."""
    ranked = np.sort(differences[::7, ::7], axis=None, kind="stable")
    return float(ranked[: 1 + 3 * len(ranked) // 4].mean())


def _blurred(plane: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(cv2.blur(plane, (side | 1, side | 1)), (side | 1, side | 1))
