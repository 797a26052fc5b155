"""Running a method on bands of rows, and joining the bands into finished frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bgs.errors import BgsError
from bgs.methods.base import BatchMethod, Method, OnlineMethod, Output, Place, Save, State
from bgs.numerics.blocked import Block, split_rows, with_halo
from bgs.numerics.labels import NOT_ANALYSED, SHADOW
from bgs.numerics.morphology import clean
from bgs.numerics.picture import Picture, to_tile

STEP_PIXELS = 1 << 25
LEAST_BAND_PIXELS = 1 << 15


def step_frames(shape: tuple[int, int]) -> int:
    """Frames in an online method's tile: enough to repay loading its state, few enough to stay small."""
    return int(np.clip(STEP_PIXELS // (shape[0] * shape[1]), 4, 256))


def band_rows(
    method: Method, shape: tuple[int, int], cores: int, tile_rows: int | None = None
) -> list[range]:
    """Bands of about `tile_rows` rows, or else one for each core as far as the frame repays it."""
    if method.halo is None:
        return [range(shape[0])]
    worthwhile = min(cores, shape[0] * shape[1] // LEAST_BAND_PIXELS)
    return split_rows(shape[0], -(-shape[0] // tile_rows) if tile_rows else worthwhile)


class Stepped(NamedTuple):
    """What a band made of one step."""

    damage: list[Any]  # for each frame, None or what stood in for its picture
    output: Output | None  # for the frames that had a picture


@dataclass
class Band:
    """An online method's progress over the rows `own` of frames of this `shape`.

    It is fed pictures of its `rows`. Anything else among them stands for a damaged frame.
    """

    method: OnlineMethod
    own: range
    shape: tuple[int, int]
    fps: float
    model: State | None = None
    state: State | None = None
    frame: int = 0

    @property
    def rows(self) -> range:
        """The rows that its pictures must hold."""
        return with_halo(self.own, self.method.halo or 0, self.shape[0])

    def start(self, training: Iterable[object]) -> None:
        """Make the state from the first frames, unless all are damaged."""
        if pictures := [item for item in training if isinstance(item, Picture)]:
            model = self.model and model_rows(self.model, self.shape, self.rows)
            tile = self._tile(pictures[: 1 if model else self.method.training_frames])
            self.state, self.model = self.method.start(tile, self._place, model), None

    def step(self, frames: Sequence[object], save: Save) -> Stepped:
        """Label the next frames."""
        damage = [None if isinstance(item, Picture) else item for item in frames]
        if not (pictures := [item for item in frames if isinstance(item, Picture)]):
            return Stepped(damage, None)
        if self.state is None:
            self.start(pictures)
        assert self.state is not None
        output = self.method.step(self.state, self._tile(pictures), self._place, save)
        self.frame += len(pictures)
        return Stepped(damage, without_halo(output, self.rows, self.own))

    @property
    def _place(self) -> Place:
        return Place(self.frame, self.rows, self.shape[0], self.fps)

    def _tile(self, pictures: Sequence[Picture]) -> np.ndarray:
        return to_tile(pictures, self.method.colour_for(pictures[0].space))


def step_through(
    count: int,
    shape: tuple[int, int],
    read: Callable[[range], Any],
    apply: Callable[..., list[Any]],
    save: Save,
) -> Iterator[tuple[range, list[Any]]]:
    """The loop over frames for online methods: each step's frames, with each band's `Stepped`.

    `read` fetches a step's frames. `apply(action, fetched, *args)` calls `action(band, pictures, *args)` for
    every band, wherever that is kept, and gives the results or promises of them.
    """
    size = step_frames(shape)
    for first in range(0, count, size):
        frames = range(first, min(count, first + size))
        yield frames, apply(Band.step, read(frames), save)


def model_rows(model: State, shape: tuple[int, int], rows: range) -> State:
    """A copy of the part of a trained model that describes these rows."""
    band = slice(rows.start, rows.stop)
    return {name: a[..., band, :].copy() if a.shape[-2:] == shape else a.copy() for name, a in model.items()}


def label_block(block: Block, method: BatchMethod, solution: State, frames: range, save: Save) -> Output:
    """A batch method's output for these frames, in the rows that the block owns."""
    return without_halo(method.label(block, solution, frames, save), block.rows, block.own)


def without_halo(output: Output, rows: range, own: range) -> Output:
    """The rows `own` of an output that covers `rows`."""
    keep = slice(own.start - rows.start, own.stop - rows.start)
    score, background = (None if a is None else a[..., keep, :] for a in (output.score, output.background))
    return Output(output.mask[:, keep], score, background, output.suppressed)


def finish(method: Method, bands: Sequence[Output]) -> Iterator[Output]:
    """The bands joined and cleaned, as one output for each frame. The bands are left unchanged."""

    def join(name: str, frame: int) -> Any:
        if getattr(bands[0], name) is None:
            return None
        parts = [getattr(band, name)[frame : frame + 1] for band in bands]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)

    for frame in range(len(bands[0].mask)):
        notes = [(0, note) for band in bands for position, note in band.suppressed if position == frame]
        mask, score, background = (join(name, frame) for name in ("mask", "score", "background"))
        yield finished(method, Output(mask, score, background, notes))


def finished(method: Method, output: Output) -> Output:
    """A single frame's output, checked and cleaned. The given one is left unchanged."""
    if output.mask.dtype in (np.bool_, np.int8):  # as bytes, so that -1 cannot pass for a label below 2
        output = replace(output, mask=output.mask.view(np.uint8))
    # Only a camera that moves has ground that is not analysed. Elsewhere 255 is OpenCV's foreground.
    known = output.mask if output.pose is None else output.mask * (output.mask != NOT_ANALYSED)
    if known.max() > SHADOW:
        raise BgsError(
            f"the method {type(method).__name__} gave a mask with the value {known.max()}:"
            " it must give 0 for background, 1 for foreground and 2 for shadow"
        )
    if method.clean_median or method.clean_open or method.clean_close or method.clean_min_area:
        output = replace(output, mask=output.mask.copy()).at_full_size()
        clean(
            output.mask[0],
            median=method.clean_median,
            opening=method.clean_open,
            closing=method.clean_close,
            min_area=method.clean_min_area,
        )
    return output
