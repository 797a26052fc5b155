"""Whether keyframes differ from the scene, judged without the frames after them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from bgs.methods.base import Clip, Save, State
from bgs.methods.hindsight.grid import Grid
from bgs.methods.hindsight.labelling import Labeller, Observed, not_analysed
from bgs.methods.hindsight.settings import Settings

READIER = 0.8  # times the threshold: a false alarm costs a few seconds of decoding, and a miss an event


def masks(
    model: State, grid: Grid, settings: Settings, clip: Clip, frames: Sequence[int]
) -> Iterator[np.ndarray]:
    """A generous mask for each frame. A camera that moves has no one scene, so all of its frames differ."""
    unknown = not_analysed(grid, Save()).mask[0]
    if "in_place" not in model:
        yield from repeat(unknown, len(frames))
        return
    settings = settings.model_copy(update={"threshold": READIER * settings.threshold})
    labeller, pixels, seconds = Labeller(model, grid, settings, Save()), grid.blank(), clip.seconds
    for frame, picture in zip(frames, clip.read(frames), strict=True):
        seen = picture and labeller.see(clip, frame, grid.load(picture, pixels), float(seconds[frame]))
        yield seen.finished([seen.look]).at_full_size().mask[0] if isinstance(seen, Observed) else unknown
