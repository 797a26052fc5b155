"""A likelihood ratio between a pixel's past and the foreground around it, with a Markov prior."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from bgs.methods.base import OnlineMethod, Output, Place, Save, State
from bgs.methods.kde.density import densities
from bgs.methods.kde.samples import mean_sample, push, replace_outliers
from bgs.methods.kde.strips import from_strips, strip_major, to_strips
from bgs.methods.outputs import empty_output
from bgs.numerics.jit import inline, kernel
from bgs.numerics.picture import read_only

ONE = np.uint64(1)  # unsigned indices spare Numba its test for negative ones
RADIUS = 3  # of the foreground model's 7x7 window
PEAK = 1 << 25  # kernels are added and taken away in fixed point, which is exact; 48 of them fit an int32


class ForegroundAdaptive(OnlineMethod):
    """Kernel density with a spatial foreground model and a Markov prior (McHugh et al. 2009).

    It assumes that objects are compact and locally of one colour, and so drops isolated false alarms and
    fills holes. It keeps `samples` bytes for each channel of each pixel. An object that stands still in the
    first frames counts as background. The uniform term of the foreground density, `stride`, `start_share`
    and `patience` are ours.
    """

    samples: int = Field(80, ge=2, le=254, multiple_of=2, description="samples for each pixel")
    stride: int = Field(4, ge=1, le=10**6, description="frames from one sample to the next")
    bandwidth: float = Field(8, ge=0.5, le=40, description="deviation of the kernel, in grey levels")
    threshold: float = Field(0.35, ge=1e-12, le=1e6, description="foreground below this likelihood ratio")
    foreground_model: bool = Field(True, description="learn foreground colours from the 7x7 neighbourhood")
    markov: bool = Field(True, description="favour the label of the 8 neighbours")
    gamma: float = Field(1, ge=0.1, description="temperature of the Markov prior; larger is weaker")
    iterations: int = Field(5, ge=1, le=50, description="most rounds of relabelling")
    start_share: float = Field(
        0.2, ge=0, le=1, description="drop first samples that a smaller share agree with; the paper has 0"
    )
    selective: bool = Field(True, description="sample only background")
    patience: int = Field(500, ge=1, le=65_535, description="frames after which foreground is sampled too")

    @property
    def halo(self) -> int | None:
        reach = self.iterations * (3 * self.foreground_model + 4 * self.markov)
        return None if reach and self.selective else reach

    @property
    def training_frames(self) -> int:
        return self.samples

    def bytes_per_pixel(self, channels: int) -> int:
        return (self.samples + 4) * channels + 16

    def start(self, training: np.ndarray, place: Place, model: State | None = None) -> State:
        if len(training) != self.samples:
            training = training[np.arange(self.samples) * len(training) // self.samples]
        oldest = to_strips(np.zeros(training.shape[2:], np.uint8))
        samples = strip_major(training)
        bandwidth = np.full((training.shape[1], *oldest.shape), self.bandwidth, np.float32)
        replace_outliers(samples, bandwidth, self.start_share)
        return {"samples": samples, "bandwidth": bandwidth, "oldest": oldest, "age": oldest.astype(np.uint16)}

    def step(self, state: State, tile: np.ndarray, place: Place, save: Save) -> Output:
        channels, shape = tile.shape[1], tile.shape[2:]
        output = empty_output(tile, save)
        squared = np.arange(channels * 255**2 + 1)
        kernels = np.rint(PEAK * np.exp(-squared / (2 * self.bandwidth**2))).astype(np.int32)
        kernels = kernels[: np.count_nonzero(kernels) + 1]  # by squared distance, as far as the first zero
        unit = (2 * np.pi * self.bandwidth**2) ** (-channels / 2) / PEAK
        prior = np.exp(np.arange(-8, 9) * self.markov / self.gamma)
        for t, image in enumerate(tile):
            frame = read_only(to_strips(image))
            density = from_strips(densities(state["samples"], state["bandwidth"], frame), shape)
            odds = _relabel(
                output.mask[t],
                read_only(image),
                density,
                kernels,
                unit,
                prior,
                self.threshold,
                self.iterations if self.foreground_model or self.markov else 0,
                self.foreground_model,
                place.rows.start,
                save.score,
            )
            if output.score is not None:
                output.score[t] = np.log(odds)
            if output.background is not None:
                output.background[t] = from_strips(mean_sample(state["samples"]), shape)
            if (place.frame + t) % self.stride == 0:
                push(state["samples"], state["oldest"], frame, self._accepted(state["age"], output.mask[t]))
        return output

    def _accepted(self, age: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The pixels to sample. `age` counts the sampled frames in a row in which each was foreground."""
        foreground, limit = to_strips(mask).view(bool), self.patience // self.stride if self.selective else 0
        accept = ~foreground | (age >= limit)
        age += age < limit
        age *= foreground
        return accept


@inline
def _spread(
    support: np.ndarray,
    count: np.ndarray,
    stale: np.ndarray,
    image: np.ndarray,
    kernels: np.ndarray,
    y: int,
    x: int,
    sign: int,
) -> None:
    """Add pixel (y, x) to the foreground models around it, or take it away."""
    channels, height, width = image.shape
    second, third, colour = channels >> 1, channels - 1, channels > 1
    r, g, b = np.int64(image[0, y, x]), np.int64(image[second, y, x]), np.int64(image[third, y, x])
    for row in range(np.uint64(max(y - RADIUS, 0)), np.uint64(min(y + RADIUS + 1, height))):
        for column in range(np.uint64(max(x - RADIUS, 0)), np.uint64(min(x + RADIUS + 1, width))):
            squared = (g - image[second, row, column]) ** 2 + (b - image[third, row, column]) ** 2
            squared = colour * squared + (r - image[0, row, column]) ** 2
            support[row, column] += sign * kernels[np.uint64(min(squared, len(kernels) - 1))]
            count[row, column] += sign
            stale[row + ONE, column + ONE] = True
    # A pixel that supported itself would confirm every false alarm.
    support[y, x] -= sign * PEAK
    count[y, x] -= sign


@inline
def _flip(spins: np.ndarray, stale: np.ndarray, flipped: np.ndarray, flips: int, y: int, x: int) -> int:
    """Change a label, note it in `flipped`, and return the new count of flips."""
    spins[y + 1, x + 1] *= -1
    for row in range(3):
        for column in range(3):
            stale[y + row, x + column] = True
    flipped[flips, 0], flipped[flips, 1] = y, x
    return flips + 1


@inline
def _vote(spins: np.ndarray, y: int, x: int) -> int:
    """Foreground less background among the 8 neighbours, plus 8. `spins` has a border of zeros."""
    above = spins[y, x] + spins[y, x + 1] + spins[y, x + 2]
    below = spins[y + 2, x] + spins[y + 2, x + 1] + spins[y + 2, x + 2]
    return above + spins[y + 1, x] + spins[y + 1, x + 2] + below + 8


@kernel
def _relabel(
    mask: np.ndarray,
    image: np.ndarray,
    density: np.ndarray,
    kernels: np.ndarray,
    unit: float,
    prior: np.ndarray,
    threshold: float,
    iterations: int,
    foreground_model: bool,
    first_row: int,
    want_odds: bool,
) -> np.ndarray:
    """Fill `mask` by iterated conditional modes; return the final odds of foreground if they are wanted."""
    channels, height, width = image.shape
    uniform = 256.0**-channels
    spins = np.zeros((height + 2, width + 2), np.int8)
    support, count = np.zeros((height, width), np.int32), np.zeros((height, width), np.int8)
    stale = np.zeros((height + 2, width + 2), np.bool_)  # pixels whose neighbourhood has changed
    flipped, flips = np.empty((height * width, 2), np.int32), 0
    spins[1:-1, 1:-1] = -1
    for y in range(height):
        for x in range(width):
            if density[y, x] < threshold * uniform:
                flips = _flip(spins, stale, flipped, flips, y, x)
    for _ in range(iterations):
        if flips == 0:
            break
        for n in range(flips if foreground_model else 0):
            y, x = flipped[n, 0], flipped[n, 1]
            _spread(support, count, stale, image, kernels, y, x, spins[y + 1, x + 1])
        flips = 0
        for parity in range(4):
            for y in range((parity // 2 + first_row) % 2, height, 2):
                for x in range(parity % 2, width, 2):
                    if not stale[y + 1, x + 1]:
                        continue
                    stale[y + 1, x + 1] = False
                    likelihood = (uniform + unit * support[y, x]) * prior[_vote(spins, y, x)]
                    foreground = density[y, x] * (1 + count[y, x]) < threshold * likelihood
                    if foreground != (spins[y + 1, x + 1] > 0):
                        flips = _flip(spins, stale, flipped, flips, y, x)
    odds = np.empty((height if want_odds else 0, width))
    for y in range(len(odds)):
        for x in range(width):
            likelihood = (uniform + unit * support[y, x]) * prior[_vote(spins, y, x)]
            odds[y, x] = likelihood / (density[y, x] * (1 + count[y, x]))
    for y in range(height):
        for x in range(width):
            mask[y, x] = spins[y + 1, x + 1] > 0
    return odds
