"""Running a method on bands of rows, and joining the bands into finished frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bgs.errors import BgsError
from bgs.methods.base import BatchMethod, Method, OnlineMethod, Output, Place, Save, State
from bgs.numerics.blocked import Block, split_rows, with_halo
from bgs.numerics.labels import NOT_ANALYSED, SHADOW
from bgs.numerics.morphology import clean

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


@dataclass
class Band:
    """An online method's progress over the rows `own` of frames of this `shape`."""

    method: OnlineMethod
    own: range
    shape: tuple[int, int]
    fps: float
    model: State | None = None
    state: State | None = None
    frame: int = 0

    @property
    def rows(self) -> range:
        """The rows that its tiles must hold."""
        return with_halo(self.own, self.method.halo or 0, self.shape[0])

    @property
    def place(self) -> Place:
        return Place(self.frame, self.rows, self.shape[0], self.fps)

    def start(self, training: np.ndarray) -> None:
        model = self.model and model_rows(self.model, self.shape, self.rows)
        self.state = self.method.start(
            training[: 1 if model else self.method.training_frames], self.place, model
        )
        self.model = None

    def step(self, tile: np.ndarray, save: Save) -> Output:
        if self.state is None:  # no training frame could be read
            self.start(tile)
        assert self.state is not None
        output = self.method.step(self.state, tile, self.place, save)
        self.frame += len(tile)
        return without_halo(output, self.rows, self.own)


def model_rows(model: State, shape: tuple[int, int], rows: range) -> State:
    """A copy of the part of a trained model that describes these rows."""
    band = slice(rows.start, rows.stop)
    return {name: a[..., band, :].copy() if a.shape[-2:] == shape else a.copy() for name, a in model.items()}


def label_block(block: Block, method: BatchMethod, solution: State, frames: range, save: Save) -> Output:
    return without_halo(method.label(block, solution, frames, save), block.rows, block.own)


def without_halo(output: Output, rows: range, own: range) -> Output:
    """The rows `own` of an output that covers `rows`."""
    keep = slice(own.start - rows.start, own.stop - rows.start)
    score, background = (None if a is None else a[..., keep, :] for a in (output.score, output.background))
    return Output(output.mask[:, keep], score, background, output.suppressed)


def finish(method: Method, bands: Sequence[Output]) -> Iterator[Output]:
    """The bands joined and cleaned, as one output for each frame. The bands are left unchanged."""
    steps = {
        "median": method.clean_median,
        "opening": method.clean_open,
        "closing": method.clean_close,
        "min_area": method.clean_min_area,
    }

    def join(name: str, frame: int) -> np.ndarray | None:
        if getattr(bands[0], name) is None:
            return None
        parts = [getattr(band, name)[frame : frame + 1] for band in bands]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)

    for frame in range(len(bands[0].mask)):
        mask = join("mask", frame)
        assert mask is not None
        if mask.max() > SHADOW and mask.min() != NOT_ANALYSED:
            raise BgsError(
                f"the method {type(method).__name__} gave a mask with the value {mask.max()}:"
                " it must give 0 for background, 1 for foreground and 2 for shadow"
            )
        if any(steps.values()):
            mask = mask.copy() if len(bands) == 1 else mask
            clean(mask[0], **steps)
        notes = [(0, note) for band in bands for position, note in band.suppressed if position == frame]
        yield Output(mask, join("score", frame), join("background", frame), notes)
