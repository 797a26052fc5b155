"""The one kernel behind every mixture of round Gaussians.

State is float32 (block, mode, field, BLOCK), and a block's pixels go through all of a tile's frames while
their state is in cache. Modes are never sorted. The first match in sorted order is the matching mode of
highest rank, and a mode is in the background prefix if the modes that outrank it weigh little enough; both
need only selects, so the pixel loop vectorises. An empty mode has weight 0.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bgs.methods.pixel_blocks import BLOCK, aligned_zeros, at, to_blocks
from bgs.numerics.jit import inline, kernel

WEIGHT, VARIANCE, MEAN = range(3)  # a mode's fields; MEAN is followed by the other channels' means
MAHALANOBIS, UNCERTAIN_MEAN, UNCERTAIN_VARIANCE = range(3)

ZERO, HALF, ONE, TWO = np.array([0, 0.5, 1, 2], np.float32)
HUGE = np.float32(1e30)
# Floors that keep decaying values away from denormals, which are a hundred times slower on some CPUs.
LEAST_WEIGHT, LEAST_MEAN = np.array([1e-12, 1e-3], np.float32)


class Form(NamedTuple):
    """What a kernel is compiled for: its loops over modes and channels must unroll."""

    modes: int
    channels: int
    test: int = MAHALANOBIS
    rank_by_weight: bool = False  # else by weight over deviation
    literal_rate: bool = False


class Settings(NamedTuple):
    """The kernel's parameters, all float32. A gate bounds the ratio of `_distance`'s two results."""

    match_gate: Any
    background_gate: Any
    background_weight: Any
    new_variance: Any
    min_variance: Any
    max_variance: Any
    variance_share: Any  # of the squared distance: 1 / channels if the variance is per channel, else 1
    pruning: Any = ZERO
    uncertainty: Any = ZERO  # km for an uncertain mean; (1 / kv^2 - kv^2) / 2 for an uncertain variance


def first_modes(frame: np.ndarray, modes: int, variance: float) -> np.ndarray:
    """The state with one mode at each pixel of a (channel, row, column) frame."""
    means = to_blocks(frame)
    state = aligned_zeros((len(means), modes, MEAN + len(frame), BLOCK))
    state[:, 0, WEIGHT] = 1
    state[:, :, VARIANCE] = variance
    state[:, 0, MEAN:] = means
    return state


@inline
def _gap(error: float, variance: float, test: int, uncertainty: float) -> float:
    """One channel's H times the variance: H is the gap between the two log memberships."""
    if test == UNCERTAIN_VARIANCE:
        return uncertainty * error * error
    size, reach = abs(error), uncertainty * np.sqrt(variance)
    inside = max(reach - size, ZERO)  # both cases of the paper's formula in one
    return TWO * size * reach + HALF * inside * inside


@inline
def _distance(
    errors: tuple, colour: bool, variance: float, test: int, uncertainty: float
) -> tuple[float, float]:
    """Numerator and denominator of D^2, or of the sum over channels of (H / s)^2."""
    first, second, third = errors
    if test != MAHALANOBIS:
        first = _gap(first, variance, test, uncertainty)
        second = _gap(second, variance, test, uncertainty)
        third = _gap(third, variance, test, uncertainty)
        variance = variance * variance * variance
    return first * first + second * second + third * third if colour else first * first, variance


@inline
def _rank(weight: float, variance: float, by_weight: bool) -> float:
    return weight if by_weight else weight * weight / variance


def _compiled(function: Any, form: Form) -> Any:
    # Numba names cache files and symbols after the function, so each form needs a name of its own.
    function.__qualname__ = "_".join([function.__name__, *(str(int(value)) for value in form)])
    return kernel(function)


@cache
def step_kernel(form: Form) -> Any:
    """The kernel that labels and learns from a (time, channel, pixel) tile, at one rate for each frame."""
    modes, channels, test, rank_by_weight, literal_rate = form
    fields, colour = MEAN + channels, channels > 1
    middle, last = channels // 2, channels - 1  # grey reads its one channel three times

    def step(state: np.ndarray, tile: np.ndarray, rates: np.ndarray, s: Settings, mask: np.ndarray) -> None:
        for index in range(len(state)):
            block, start = state[index], index * BLOCK
            for t in range(len(tile)):
                rate = rates[t]
                for i in range(min(BLOCK, tile.shape[2] - start)):
                    pixel = at(index, i)
                    x = (
                        np.float32(tile[t, 0, pixel]),
                        np.float32(tile[t, middle, pixel]),
                        np.float32(tile[t, last, pixel]),
                    )

                    # The best-ranked mode that may learn, the best that is close enough, and the worst.
                    match_rank = close_rank = match_weight = match_square = match_variance = ZERO
                    match = weakest = ZERO
                    weakest_rank = HUGE
                    for k in range(modes):
                        mode = k * fields
                        weight, variance = block[at(mode + WEIGHT, i)], block[at(mode + VARIANCE, i)]
                        errors = (
                            x[0] - block[at(mode + MEAN, i)],
                            x[1] - block[at(mode + MEAN + middle, i)],
                            x[2] - block[at(mode + MEAN + last, i)],
                        )
                        rank = _rank(weight, variance, rank_by_weight)
                        far, scale = _distance(errors, colour, variance, test, s.uncertainty)
                        close_rank = max(close_rank, rank if far < s.background_gate * scale else ZERO)
                        better = (far < s.match_gate * scale) & (rank > match_rank)
                        square, _ = _distance(errors, colour, variance, MAHALANOBIS, ZERO)
                        match = np.float32(k) if better else match
                        match_rank = rank if better else match_rank
                        match_weight = weight if better else match_weight
                        match_square = square if better else match_square
                        match_variance = variance if better else match_variance
                        weakest = np.float32(k) if rank <= weakest_rank else weakest
                        weakest_rank = min(rank, weakest_rank)

                    # One mode changes: the match moves towards the pixel, or the weakest is replaced by it.
                    matched = match_rank > ZERO
                    owner = match if matched else weakest
                    keep, prune = ONE - rate, rate * s.pruning
                    owner_weight = keep * match_weight - prune + rate if matched else rate
                    pull = min(rate / owner_weight, ONE)
                    if literal_rate:
                        peak = np.float32(2 * np.pi) * match_variance
                        density = np.exp(-HALF * match_square / match_variance) / np.sqrt(peak**channels)
                        pull = rate * density if matched else ONE
                    moved = match_variance + pull * (s.variance_share * match_square - match_variance)
                    moved = min(max(moved, s.min_variance), s.max_variance) if matched else s.new_variance

                    ahead = total = ZERO  # `ahead` is the weight that outranks the close mode
                    for k in range(modes):
                        mode = k * fields
                        weight, variance = block[at(mode + WEIGHT, i)], block[at(mode + VARIANCE, i)]
                        ahead += weight if _rank(weight, variance, rank_by_weight) > close_rank else ZERO
                        owns = owner == np.float32(k)
                        weight = keep * weight - prune
                        weight = owner_weight if owns else weight if weight > LEAST_WEIGHT else ZERO
                        total += weight
                        block[at(mode + WEIGHT, i)] = weight
                        block[at(mode + VARIANCE, i)] = moved if owns else variance
                        share = pull if owns else ZERO
                        for c in range(channels):
                            mean = block[at(mode + MEAN + c, i)]
                            block[at(mode + MEAN + c, i)] = max(mean + share * (x[c] - mean), LEAST_MEAN)
                    normaliser = ONE / total
                    for k in range(modes):
                        block[at(k * fields + WEIGHT, i)] *= normaliser
                    mask[t, pixel] = (close_rank == ZERO) | (ahead > s.background_weight)

    return _compiled(step, form)


@kernel
def describe(
    state: np.ndarray, frame: np.ndarray, form: Form, s: Settings, score: np.ndarray, background: np.ndarray
) -> None:
    """For a (channel, pixel) frame, the least distance to a background mode and the first mode's mean."""
    middle, last = form.channels // 2, form.channels - 1
    ranks = np.empty((form.modes, BLOCK), np.float32)
    ahead = np.empty(BLOCK, np.float32)
    for index in range(len(state)):
        block, start = state[index], index * BLOCK
        least = score[start : start + BLOCK]
        first, second, third = frame[0][start:], frame[middle][start:], frame[last][start:]
        for i in range(len(least)):
            least[i] = HUGE
        for k in range(form.modes):
            for i in range(BLOCK):
                ranks[k, i] = _rank(block[k, WEIGHT, i], block[k, VARIANCE, i], form.rank_by_weight)
        for k in range(form.modes):
            mode = block[k]
            for i in range(BLOCK):
                ahead[i] = ZERO if ranks[k, i] > ZERO else HUGE
            for other in range(form.modes):
                for i in range(BLOCK):
                    weight = block[other, WEIGHT, i]
                    ahead[i] += weight if ranks[other, i] > ranks[k, i] else ZERO
            for i in range(len(least)):
                errors = (
                    np.float32(first[i]) - mode[MEAN, i],
                    np.float32(second[i]) - mode[MEAN + middle, i],
                    np.float32(third[i]) - mode[MEAN + last, i],
                )
                far, scale = _distance(errors, form.channels > 1, mode[VARIANCE, i], form.test, s.uncertainty)
                least[i] = min(least[i], far / scale if ahead[i] <= s.background_weight else HUGE)
            for c in range(form.channels):
                image, mean = background[c][start:], mode[MEAN + c]
                for i in range(len(least)):
                    value, kept = np.uint8(np.int32(mean[i] + HALF)), image[i]
                    image[i] = value if ahead[i] == ZERO else kept
