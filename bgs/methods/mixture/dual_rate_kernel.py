"""One frame of the dual-rate mixture.

State is float32 (block, mode, field, BLOCK), flattened, so a mode is named by its first run of BLOCK values.
A pixel's heaviest mode is kept first. Only that one is tested at every pixel; all other work is done on spans
of whole vectors that hold a pixel which needs it. `work` is scratch for one block, in runs like the state.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bgs.methods.pixel_blocks import BLOCK, at
from bgs.numerics.jit import inline, kernel
from bgs.numerics.labels import BACKGROUND, FOREGROUND, SHADOW

Triple = tuple[float, float, float]
Span = tuple[int, int]  # the first pixel in the block, and how many

WEIGHT, MEAN, VARIANCE, FIELDS = 0, 1, 4, 7
HUE, SATURATION, VALUE, LIKELIHOOD, SHADED, RATE, OWNER, OWNER_RANK, TOTAL, WORK_RUNS = range(10)
VECTOR = 16

ZERO, HALF, ONE = np.array([0, 0.5, 1], np.float32)
TURN = np.float32(256)  # of hue
ESTABLISHED = np.float32(0.05)  # lighter modes explain nothing
PRUNING = np.float32(0.05)  # share of its updates that a mode must match to survive
MATCH_GATE = np.float32(14.2)  # the D^2 that 99.73% of noise in three channels stays within
LEAST_SATURATION = np.float32(25)  # below which hue is noise
SHADOW_SATURATION, SHADOW_HUE = np.array([30, 20], np.float32)  # most that a shadow may add, and turn
LEAST_LIKELIHOOD, LEAST_MEAN = np.float32(1e-30), np.float32(1e-3)  # clear of log(0) and of slow denormals


class Settings(NamedTuple):
    """`DualRate`'s parameters of these names: `modes` an int, and the others float32."""

    modes: int
    rate: Any
    targeted_rate: Any
    threshold: Any
    new_variance: Any
    min_variance: Any
    max_variance: Any
    shadow_gain: Any
    shadow_floor: Any


@kernel
def to_hsv(frame: np.ndarray, block: int, work: np.ndarray) -> None:
    """Convert one block of a (channel, pixel) frame to HSV, with all three on a scale of 0 to 255."""
    middle, last = len(frame) // 2, len(frame) - 1
    for i in range(min(BLOCK, frame.shape[1] - block * BLOCK)):
        pixel = at(block, i)
        r, g, b = (
            np.float32(frame[0, pixel]),
            np.float32(frame[middle, pixel]),
            np.float32(frame[last, pixel]),
        )
        value = max(r, g, b)
        spread = value - min(r, g, b)
        sixths = g - b if value == r else b - r + (spread + spread)
        sixths = r - g + np.float32(4) * spread if (value != r) & (value != g) else sixths
        hue = sixths * np.float32(256 / 6) / max(spread, ONE)
        work[at(HUE, i)] = hue + TURN if hue < ZERO else hue
        work[at(SATURATION, i)] = np.float32(255) * spread / max(value, ONE)
        work[at(VALUE, i)] = value


@inline
def _pixels(span: Span) -> range:
    return range(span[0], span[0] + span[1])


@kernel
def _triple(runs: np.ndarray, first: int, i: int) -> Triple:
    return runs[at(first, i)], runs[at(first + 1, i)], runs[at(first + 2, i)]


@kernel
def _wrapped(hue: float) -> float:
    return hue - TURN * np.rint(hue * (ONE / TURN))


@kernel
def _errors(pixel: Triple, mean: Triple) -> Triple:
    coloured = np.float32(min(pixel[SATURATION], mean[SATURATION]) >= LEAST_SATURATION)
    hue = coloured * _wrapped(pixel[HUE] - mean[HUE])
    return hue, pixel[SATURATION] - mean[SATURATION], pixel[VALUE] - mean[VALUE]


@kernel
def _distance(errors: Triple, variance: Triple) -> float:
    """D^2, with a single division."""
    (h, s, v), (a, b, c) = errors, variance
    return ((h * h * b + s * s * a) * c + v * v * (a * b)) / (a * b * c)


@kernel
def _likelihood(weight: float, errors: Triple, variance: Triple) -> float:
    """weight x exp(-D^2 / 2), as a cubic to the 64th power, which vectorises. Within 0.1% for D^2 < 14."""
    y = min(_distance(errors, variance), np.float32(120)) * np.float32(1 / 128)
    power = ONE - y * (ONE - y * (HALF - y * np.float32(1 / 6)))
    for _ in range(6):
        power *= power
    return weight * np.float32(weight > ESTABLISHED) * power


@kernel
def _next_span(words: np.ndarray, block: int, after: int) -> Span:
    """The next run of vectors that each hold a flag, if any. Flags are bytes, read eight at a time."""
    first, flagged = after, 0
    for i in range(after, BLOCK, VECTOR):
        if words[at(block, i) >> 3] | words[at(block, i + 8) >> 3]:
            flagged += VECTOR
        elif flagged:
            break
        else:
            first += VECTOR
    return first, flagged


@kernel
def _likelihoods(
    state: np.ndarray, heaviest: int, shift: int, span: Span, s: Settings, work: np.ndarray
) -> None:
    """Under the models `shift` further on: a pixel's likelihood, and how many modes it may shade."""
    for mode in range(heaviest, heaviest + s.modes * FIELDS, FIELDS):
        established = np.int32(0)
        for i in _pixels(span):
            established = np.int32(established + (state[at(mode + WEIGHT, i + shift)] > ESTABLISHED))
        later = np.float32(mode > heaviest)
        for i in _pixels((span[0], span[1] if established else 0)):
            m = i + shift
            weight, pixel = state[at(mode + WEIGHT, m)], _triple(work, HUE, i)
            mean, variance = _triple(state, mode + MEAN, m), _triple(state, mode + VARIANCE, m)
            errors = _errors(pixel, mean)
            work[at(LIKELIHOOD, i)] = later * work[at(LIKELIHOOD, i)] + _likelihood(weight, errors, variance)
            # Without the floor, learned shadows would admit darker ones all the way down to black.
            darkest = max(s.shadow_gain * mean[VALUE], s.shadow_floor * state[at(heaviest + MEAN + VALUE, m)])
            darker = (weight > ESTABLISHED) & (errors[VALUE] < ZERO) & (pixel[VALUE] >= darkest)
            alike = (abs(errors[HUE]) <= SHADOW_HUE) & (errors[SATURATION] <= SHADOW_SATURATION)
            work[at(SHADED, i)] = later * work[at(SHADED, i)] + np.float32(darker & alike)


@kernel
def _check_neighbour(
    state: np.ndarray,
    block: int,
    span: Span,
    width: int,
    step: tuple[int, int],
    s: Settings,
    work: np.ndarray,
    mask: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Flag the foreground that would be background one `step`, of (rows, columns), away."""
    start, offset = block * BLOCK, step[0] * width + step[1]
    first, stop = max(start + span[0], -offset), min(start + span[0] + span[1], len(mask) - offset)
    while first < stop:  # twice if the neighbours lie in two blocks
        other, i = (first + offset) // BLOCK, (first + offset) % BLOCK
        part = first - start, min(stop - first, BLOCK - i)
        _likelihoods(state, other * s.modes * FIELDS, i - part[0], part, s, work)
        if step[1]:
            edge = width - 1 if step[1] > 0 else 0  # the column that has no such neighbour
            for i in range(part[0] + (edge - first) % width, part[0] + part[1], width):
                work[at(LIKELIHOOD, i)] = ZERO
        for i in _pixels(part):
            flags[at(block, i)] |= (mask[at(block, i)] == FOREGROUND) & (
                work[at(LIKELIHOOD, i)] > s.threshold
            )
        first += part[1]


@kernel
def label(
    state: np.ndarray,
    frame: np.ndarray,
    width: int,
    s: Settings,
    neighbours: np.ndarray,
    work: np.ndarray,
    flags: np.ndarray,
    words: np.ndarray,
    mask: np.ndarray,
    likelihood: np.ndarray,
) -> None:
    """Label a (channel, pixel) frame. Flag shadows, and foreground that is background at one of `neighbours`.

    `words` is `flags` viewed as uint64. `likelihood` is filled unless it is empty.
    """
    scored, zero = len(likelihood) > 0, np.int64(0)  # Numba would compile helpers again for a literal 0
    for block in range(len(flags) // BLOCK):
        heaviest, count = block * s.modes * FIELDS, min(BLOCK, len(mask) - block * BLOCK)
        to_hsv(frame, block, work)
        for i in range(count):
            errors = _errors(_triple(work, HUE, i), _triple(state, heaviest + MEAN, i))
            first = _likelihood(
                state[at(heaviest + WEIGHT, i)], errors, _triple(state, heaviest + VARIANCE, i)
            )
            flags[at(block, i)], mask[at(block, i)] = (first <= s.threshold) | scored, BACKGROUND

        span = _next_span(words, block, zero)
        while span[1]:
            inside = span[0], min(span[1], count - span[0])
            _likelihoods(state, heaviest, zero, inside, s, work)
            foreground = False
            for i in _pixels(inside):
                unexplained, shaded = work[at(LIKELIHOOD, i)] <= s.threshold, work[at(SHADED, i)] > ZERO
                mask[at(block, i)] = unexplained * (SHADOW if shaded else FOREGROUND)
                flags[at(block, i)] = unexplained & shaded
                foreground |= unexplained & (not shaded)
            for i in _pixels((inside[0], inside[1] * scored)):
                likelihood[at(block, i)] = work[at(LIKELIHOOD, i)] + LEAST_LIKELIHOOD
            for n in range(len(neighbours) * foreground):
                step = neighbours[n, 0], neighbours[n, 1]
                _check_neighbour(state, block, inside, width, step, s, work, mask, flags)
            span = _next_span(words, block, span[0] + span[1])


@kernel
def _choose_modes(state: np.ndarray, heaviest: int, span: Span, s: Settings, work: np.ndarray) -> None:
    """The heaviest match, ranked by its weight, or else the lightest mode, ranked by minus its weight."""
    for k in range(s.modes):
        mode = heaviest + k * FIELDS
        for i in _pixels(span):
            weight, owner, best = state[at(mode + WEIGHT, i)], work[at(OWNER, i)], work[at(OWNER_RANK, i)]
            errors = _errors(_triple(work, HUE, i), _triple(state, mode + MEAN, i))
            rank = weight if _distance(errors, _triple(state, mode + VARIANCE, i)) < MATCH_GATE else -weight
            work[at(OWNER, i)] = owner + np.float32(rank > best) * (np.float32(k) - owner)
            work[at(OWNER_RANK, i)] = max(rank, best)


@kernel
def _moved(error: float, variance: float, pull: float, matched: bool, s: Settings) -> float:
    moved = min(max(variance + pull * (error * error - variance), s.min_variance), s.max_variance)
    return variance if pull == ZERO else moved if matched else s.new_variance


@kernel
def _update_modes(state: np.ndarray, heaviest: int, span: Span, s: Settings, work: np.ndarray) -> None:
    """Zivkovic's update, at each pixel's own rate, which may be 0."""
    for k in range(s.modes):
        mode = heaviest + k * FIELDS
        for i in _pixels(span):
            rate, matched = work[at(RATE, i)], work[at(OWNER_RANK, i)] > ZERO
            owns = (work[at(OWNER, i)] == np.float32(k)) & (rate > ZERO)
            weight = (ONE - rate) * state[at(mode + WEIGHT, i)] - rate * PRUNING
            weight = (weight + rate if matched else rate) if owns else max(weight, ZERO)
            pull = min(rate / weight, ONE) if owns else ZERO
            pixel, mean = _triple(work, HUE, i), _triple(state, mode + MEAN, i)
            variance = _triple(state, mode + VARIANCE, i)
            h, sat, v = _wrapped(pixel[0] - mean[0]), pixel[1] - mean[1], pixel[2] - mean[2]
            hue = mean[HUE] + pull * h
            state[at(mode + WEIGHT, i)] = weight
            state[at(mode + MEAN + HUE, i)] = max(hue - TURN * np.floor(hue * (ONE / TURN)), LEAST_MEAN)
            state[at(mode + MEAN + SATURATION, i)] = max(mean[SATURATION] + pull * sat, LEAST_MEAN)
            state[at(mode + MEAN + VALUE, i)] = max(mean[VALUE] + pull * v, LEAST_MEAN)
            state[at(mode + VARIANCE + HUE, i)] = _moved(h, variance[HUE], pull, matched, s)
            state[at(mode + VARIANCE + SATURATION, i)] = _moved(sat, variance[SATURATION], pull, matched, s)
            state[at(mode + VARIANCE + VALUE, i)] = _moved(v, variance[VALUE], pull, matched, s)
            work[at(TOTAL, i)] += weight


@kernel
def _normalise(state: np.ndarray, heaviest: int, span: Span, s: Settings, work: np.ndarray) -> None:
    """Make the weights sum to 1, and bring a mode that has overtaken the first to the front."""
    for mode in range(heaviest, heaviest + s.modes * FIELDS, FIELDS):
        for i in _pixels(span):
            state[at(mode + WEIGHT, i)] /= work[at(TOTAL, i)]
        overtaken = False
        for i in _pixels(span):
            overtaken |= state[at(mode + WEIGHT, i)] > state[at(heaviest + WEIGHT, i)]
        for i in _pixels((span[0], span[1] * overtaken)):
            for field in range(FIELDS * (state[at(mode + WEIGHT, i)] > state[at(heaviest + WEIGHT, i)])):
                a, b = at(heaviest + field, i), at(mode + field, i)
                state[a], state[b] = state[b], state[a]


@kernel
def learn(
    state: np.ndarray,
    frame: np.ndarray,
    s: Settings,
    rate: float,
    work: np.ndarray,
    flags: np.ndarray,
    words: np.ndarray,
) -> None:
    """Update the flagged pixels."""
    for block in range(len(flags) // BLOCK):
        heaviest, span = block * s.modes * FIELDS, _next_span(words, block, np.int64(0))
        if span[1]:
            to_hsv(frame, block, work)
        while span[1]:
            for i in _pixels(span):
                work[at(RATE, i)] = rate * np.float32(flags[at(block, i)])
                work[at(OWNER_RANK, i)], work[at(TOTAL, i)] = np.float32(-2), ZERO
            _choose_modes(state, heaviest, span, s, work)
            _update_modes(state, heaviest, span, s, work)
            _normalise(state, heaviest, span, s, work)
            span = _next_span(words, block, span[0] + span[1])
