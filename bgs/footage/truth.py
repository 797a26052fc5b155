"""Labelled frames, as CDnet and Wallflower publish them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from bgs.errors import BgsError
from bgs.footage.listing import TRUTH_FOLDER
from bgs.footage.sequences import sequence_members
from bgs.location import Location
from bgs.numerics.labels import BACKGROUND, FOREGROUND, NOT_ANALYSED

_WALLFLOWER_PREFIX = "hand_segmented"
_TRUTH_PREFIXES = ("gt", _WALLFLOWER_PREFIX)
_TREE_DEPTH = 2  # category, sequence

# Wallflower's were painted, and have a few grey pixels. CDnet's 50 (shadow) falls among the negatives.
_PAINTED = np.where(np.arange(256) >= 128, FOREGROUND, BACKGROUND).astype(np.uint8)
_CDNET = _PAINTED.copy()
_OUTSIDE, _UNKNOWN = 85, 170
_CDNET[[_OUTSIDE, _UNKNOWN]] = NOT_ANALYSED


@dataclass(frozen=True)
class Truth:
    """One sequence's truth images."""

    folder: Location
    files: dict[int, str]  # by frame number, in order
    region: Location | None = None  # an image that is black where nothing is scored

    @property
    def numbers(self) -> list[int]:
        """The frames to score: those that have truth and lie in the temporal region of interest."""
        return list(self.files)

    def read(self, number: int, shape: tuple[int, int] | None = None) -> np.ndarray:
        """A frame's labels: BACKGROUND (shadows too), FOREGROUND, or NOT_ANALYSED where it is not scored."""
        name = self.files[number]
        image = _read_image(self.folder / name)
        painted = name.lower().startswith(_WALLFLOWER_PREFIX) or name.lower().endswith((".jpg", ".jpeg"))
        labels = image if image.max() <= 1 else cv2.LUT(image, _PAINTED if painted else _CDNET)
        # A region of another size can only be stretched to fit, so the truth's own marks are preferred.
        if self.region and (self._outside.shape == image.shape or painted or _OUTSIDE not in image):
            labels[_resized(self._outside, image.shape) != 0] = NOT_ANALYSED
        return labels if shape is None else _resized(labels, shape)

    @cached_property
    def _outside(self) -> np.ndarray:
        assert self.region
        image = _read_image(self.region)
        return (image <= image.max() // 2).view(np.uint8)


def _read_image(file: Location) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_GRAYSCALE)
    except OSError as error:
        raise BgsError(f"cannot read the truth image {file}: {error.strerror or error}") from None
    except cv2.error:
        image = None
    if image is None:
        raise BgsError(f"cannot decode the truth image {file}")
    return image


def _resized(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)


def find_truth(
    truth: Location, camera: str, *, cameras: Collection[str] = (), video: bool = False
) -> Truth | None:
    """A camera's truth in a CDnet tree, a sequence, its groundtruth/ folder, or Wallflower's folders.

    A lone sequence belongs to the camera of its name, or to any camera that is alone among `cameras`.
    `video` says that the camera's frames are counted from 1, even if the sequence numbers them from 0.
    """
    if not truth.exists():
        raise BgsError(f"{truth} does not exist")
    sequence = truth.parent if truth.name.lower() == TRUTH_FOLDER else truth
    if found := _read_sequence(sequence, video):
        named = camera.rpartition("/")[2] == sequence.name
        if named and len(cameras) > 1:  # night/road is not day/road
            rivals = [other for other in cameras if other.rpartition("/")[2] == sequence.name]
            named = len(rivals) < 2 or sequence.url.endswith(f"/{camera}")
        return found if named or (len(cameras) < 2 and "/" not in camera) or len(cameras) == 1 else None
    parts = camera.split("/")
    for first in range(len(parts)):  # TRUTH may be deeper in the tree than SOURCE was
        fits = first == 0 or len(parts) - first >= _TREE_DEPTH or parts[first - 1] == truth.name
        if fits and (found := _read_sequence(truth / "/".join(parts[first:]), video)):
            return found
    matches = [found for folder in _folders(truth) if (found := _read_sequence(folder / camera, video))]
    if len(matches) > 1:
        raise BgsError(f"both {matches[0].folder} and {matches[1].folder} fit {camera}: give one as TRUTH")
    return matches[0] if matches else None


def _folders(top: Location, depth: int = _TREE_DEPTH) -> Iterator[Location]:
    """What may hold sequences below `top`."""
    names = top.children() if depth else []
    if TRUTH_FOLDER not in names:
        for name in names:
            if "." not in name:
                yield top / name
                yield from _folders(top / name, depth - 1)


def _read_sequence(sequence: Location, video: bool) -> Truth | None:
    names = {name.lower(): name for name in sequence.children()}
    if TRUTH_FOLDER in names:
        folder = sequence / names[TRUTH_FOLDER]
        files = sequence_members(folder.children())
    else:
        folder = sequence
        files = sequence_members(name for name in names.values() if name.lower().startswith(_TRUTH_PREFIXES))
    if not files:
        return None
    shift = 0
    if video:
        frames = (sequence / names["input"]).children() if "input" in names else names.values()
        shift = int(0 in files or 0 in sequence_members(frames))
    scored = _temporal_roi(sequence / names["temporalroi.txt"]) if "temporalroi.txt" in names else files
    region = sequence / names["roi.bmp"] if "roi.bmp" in names else None
    return Truth(folder, {number + shift: name for number, name in files.items() if number in scored}, region)


def _temporal_roi(file: Location) -> range:
    bounds = [int(number) for number in re.findall(rb"\d+", file.read())]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise BgsError(f"{file} must hold two numbers: the first and last frame to score")
    return range(bounds[0], bounds[1] + 1)
