"""What a method is: frozen parameters, what it needs, and functions over arrays.

A tile is uint8 (time, channel, row, column), with one channel (grey) or three (RGB). There are three kinds
of method: `OnlineMethod`, `WindowMethod` and `BatchMethod`. An online one may also be `Trainable`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from bgs.errors import UsageError
from bgs.numerics.blocked import Block, Blocked
from bgs.numerics.picture import Colour, Picture, Space, enlarged
from bgs.numerics.poses import Pose

State = dict[str, np.ndarray]
Kind = Literal["online", "window", "batch"]


class Save(NamedTuple):
    """Which outputs are wanted besides the mask."""

    score: bool = False
    background: bool = False

    @classmethod
    def parse(cls, names: str | Iterable[str]) -> Save:
        """From names, or from text such as "score,background"."""
        words = names if isinstance(names, list | tuple | set) else str(names).split(",")
        wanted = {str(word).strip().lower() for word in words} - {"", "mask"}
        for unknown in wanted - set(cls._fields):
            raise UsageError(f"cannot save {unknown!r}: the choices are score and background")
        return cls(*(name in wanted for name in cls._fields))


class Suppressed(NamedTuple):
    """A change in one frame that was seen and judged not to be an object."""

    cause: str
    box: tuple[int, int, int, int] | None = None  # x, y, width, height; None for the whole frame


@dataclass
class Output:
    """What a method makes of some frames."""

    mask: np.ndarray  # uint8 (time, row, column), with the values of numerics.labels
    score: np.ndarray | None = None  # float32 (time, row, column), growing with "more foreground"
    background: np.ndarray | None = None  # uint8, shaped like the tile
    suppressed: Sequence[tuple[int, Suppressed]] = ()  # with the frame's position in `mask`
    # Of a single frame, to tell its objects apart: uint8 (Y Cb Cr, row, column), at the mask's size or halved
    # any number of times. It is read before the next output is asked for.
    appearance: np.ndarray | None = None
    step: int = 1  # 2, 4 or 8 if each pixel of a window method's mask stands for a square of the frame's
    pose: Pose | None = None  # of a single frame of a camera that moves
    blind: str | None = None  # why a single frame that is all NOT_ANALYSED shows nothing usable

    def at_full_size(self) -> Output:
        """The same with a `step` of 1."""
        return replace(self, mask=enlarged(self.mask[0], self.step)[None], step=1) if self.step > 1 else self


class Place(NamedTuple):
    """Where a tile lies in its camera's stream."""

    frame: int  # frames that the model has stepped through before this tile
    rows: range  # of the whole frame, halo included
    height: int  # of the whole frame
    fps: float


class Clip(Protocol):
    """Frames of one size and colour space, decoded on request."""

    @property
    def seconds(self) -> np.ndarray:
        """Each frame's time, increasing, from the first frame."""

    @property
    def keyframes(self) -> np.ndarray:
        """True where a frame is cheap to read alone. Any other costs all frames since the last keyframe."""

    @property
    def reduction(self) -> float:
        """Pixels decoded for each that is delivered: above 1 where the size or the rate is lowered."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of a picture."""

    @property
    def space(self) -> Space:
        """The pictures' colour space."""

    def read(self, frames: Sequence[int] | np.ndarray) -> Iterator[Picture | None]:
        """The pictures at these increasing positions; None for one that is damaged."""


class Method(BaseModel, ABC):
    """The first line of a subclass's docstring is its summary, and its fields are its parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: ClassVar[Kind]  # set by the base class of each kind
    can_train: ClassVar[bool] = False  # whether it is `Trainable`
    needs_labels: ClassVar[bool] = False  # it cannot train without labels, nor start without a model
    revision: ClassVar[int] = 1  # raise it when the masks change; `bgs run --redo` then recomputes older ones

    colour: Colour = Field("rgb", description="rgb or grey; grey footage is always analysed as grey")
    clean_median: int = Field(0, ge=0, le=99, description="side of a median filter on the mask; 0 is off")
    clean_open: int = Field(0, ge=0, le=99, description="side of a morphological opening; 0 is off")
    clean_close: int = Field(0, ge=0, le=99, description="side of a morphological closing; 0 is off")
    clean_min_area: int = Field(0, ge=0, description="drop objects of fewer pixels than this")

    def colour_for(self, space: Space) -> Colour:
        """What this method's tiles hold, for footage in `space`."""
        return "grey" if space == "grey" else self.colour

    def channels_for(self, space: Space) -> int:
        """The number of channels in its tiles."""
        return 1 if self.colour_for(space) == "grey" else 3

    @property
    def halo(self) -> int | None:
        """Rows needed each side of a band for its output to be exact; None if it needs the whole frame."""
        return 0

    @property
    def context_s(self) -> float:
        """Seconds of other footage that can bear on a frame's mask: for an online method, its warm-up."""
        return 60

    @property
    def memory_s(self) -> float:
        """How far, across gaps, a window's clip may reach for other footage where little is near."""
        return 0

    @abstractmethod
    def bytes_per_pixel(self, channels: int) -> int:
        """Memory for each pixel of a frame: an online method's state, or the peak for one window."""


class OnlineMethod(Method):
    """Carries state through time. Output must not depend on how frames and rows are cut into tiles."""

    kind = "online"

    @property
    def training_frames(self) -> int:
        """How many frames `start` or `train` learns from."""
        return 1

    @abstractmethod
    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        """The state before the first frame, from the first `training_frames` (fewer in a short clip).

        Those frames are then stepped through like any others. `model` is what `Trainable.train` gave, cut
        to `place.rows`; with one, `training` is a single frame.
        """

    @abstractmethod
    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        """Label the tile's frames, updating `state` in place."""


class Trainable(OnlineMethod):
    """An online method whose starting point `bgs train` can fit on a cluster and store."""

    can_train = True
    uses_labels: ClassVar[bool] = False  # `train` is given `Block.labels` where there are some
    consecutive_training: ClassVar[bool] = False  # else `train` is given frames spread over the footage

    def training_bytes_per_pixel(self, channels: int) -> int:
        """Peak memory of `train` for each pixel of a frame."""
        return 6 * channels * self.training_frames + self.bytes_per_pixel(channels)

    @abstractmethod
    def train(self, frames: Blocked) -> State:
        """Fit on at most `training_frames`. Arrays that describe pixels end in (row, column).

        Blocks carry `halo` extra rows, or none where that is None.
        """


class WindowMethod(Method):
    """Fits on the footage before and after a window of time, then labels it. Windows share nothing."""

    kind = "window"

    @property
    @abstractmethod
    def window_s(self) -> float:
        """Seconds that one fit labels."""

    @property
    @abstractmethod
    def context_s(self) -> float:
        """Seconds each side of the window that the clip also holds, where there is footage."""

    @abstractmethod
    def fit(self, clip: Clip, window: range) -> State:
        """The model for the clip's frames `window`."""

    @abstractmethod
    def label(self, model: State, clip: Clip, frames: range, save: Save) -> Iterator[Output]:
        """One single-frame output for each of `frames`, all NOT_ANALYSED for a damaged one.

        Pixels that it cannot judge may be NOT_ANALYSED in any frame.

        Parts of a window are labelled at the same time, so `model` is read-only, and the output must not
        depend on where `frames` starts or stops.
        """

    def skim(self, model: State, clip: Clip, frames: Sequence[int]) -> Iterator[np.ndarray]:
        """For `--quick`: a mask for each of these separate frames, not 0 wherever it may show an object.

        They may lie a few seconds outside the window. Override it to be faster, or readier to doubt.
        """
        outputs = (next(self.label(model, clip, range(frame, frame + 1), Save())) for frame in frames)
        return (output.at_full_size().mask[0] for output in outputs)


class BatchMethod(Method):
    """Decomposes a window of frames as one blocked matrix. Windows share nothing."""

    kind = "batch"

    window: int = Field(200, ge=2, le=10_000, description="frames in each decomposition")

    @abstractmethod
    def solve(self, frames: Blocked) -> State:
        """Leave the solution in each block's `work`, and return the small arrays that `label` also needs.

        An entry `converged` that is false is reported to the user.
        """

    @abstractmethod
    def label(self, block: Block, solution: State, frames: range, save: Save) -> Output:
        """Outputs for these frames and the rows of `block.data`. It leaves the block unchanged."""
