"""Independent component analysis of a background and a frame."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import State
from bgs.methods.subspace.incremental import Fit, IncrementalSubspace, LabelledFrame, blend, selective_target
from bgs.methods.subspace.probes import probe
from bgs.methods.subspace.self_labels import temporal_median

FLAT = 1e-3  # deviation, in grey levels, of a signal with nothing to separate


class Ica(IncrementalSubspace):
    """Independent component analysis: unmixes each frame into a reference image and its objects.

    Yamazaki 2006; Tsai and Lai 2009. It cancels a global change of gain and offset and nothing else, and
    needs each pixel clear in half of the training frames. We unmix every frame, on a sample of its pixels,
    because a matrix fitted once cancels only the gain that it saw. The reference is a selective running
    average.
    """

    rate: float = Field(0.01, ge=0, lt=1, description="how fast the reference follows the scene; 0 is never")
    absorb: float = Field(0.05, ge=0, le=1, description="share of `rate` at which foreground is learned")
    rounds: int = Field(10, ge=0, le=200, description="most FastICA iterations at each frame")

    def bytes_per_pixel(self, channels: int) -> int:
        return 8 * channels

    def initial_state(self, training: np.ndarray, model: State | None) -> State:
        reference = temporal_median(training).astype(np.float32)
        return {"basis": np.stack([reference, np.ones_like(reference)])}

    def fit_frame(self, state: State, frame: np.ndarray) -> Fit:
        reference, values = probe(state["basis"][0]), probe(frame)
        gain = unmix(reference, values, self.rounds)
        return Fit(np.array([gain, np.median(values - gain * reference)]), state["basis"])

    def learn(self, state: State, labelled: LabelledFrame) -> None:
        reference = state["basis"][0]
        np.copyto(labelled.estimate, reference)
        blend(reference, selective_target(labelled, self.absorb), self.rate)


def unmix(reference: np.ndarray, frame: np.ndarray, rounds: int) -> float:
    """The g for which `frame - g * reference` is the independent component least like the reference."""
    reference, frame = reference - reference.mean(), frame - frame.mean()
    spread = reference.std()
    if spread < FLAT:
        return 1.0
    slope = frame @ reference / (reference @ reference)
    rest = frame - slope * reference
    rest_spread = rest.std()
    if rest_spread < FLAT:
        return slope
    white = np.array([reference / spread, rest / rest_spread], np.float32)
    row = np.array([0, 1], np.float32)
    for _ in range(rounds):
        squashed = np.tanh(row @ white)
        previous, row = row, (white @ squashed - (len(frame) - squashed @ squashed) * row) / len(frame)
        row /= max(np.hypot(*row), 1e-12)
        if abs(row @ previous) > 1 - 1e-6:
            break
    # The other row of the demixing matrix is at a right angle. The first axis is the reference.
    along, across = row if abs(row[1]) >= abs(row[0]) else (-row[1], row[0])
    return slope - along / across * rest_spread / spread if across else slope
