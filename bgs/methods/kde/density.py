"""Sums of Gaussian kernels, a strip at a time.

A rough exponential in vector registers takes the place of the paper's lookup table.
"""

from __future__ import annotations

import numpy as np

from bgs.methods.kde.strips import LANES
from bgs.numerics.jit import inline, kernel

DENSITY_FLOOR = 1e-30

f32 = np.float32
TO_BITS = f32((0.5 / np.log(2)) ** 0.5)  # exp(-z^2 / 2) = 2^-(z TO_BITS)^2
DARK = f32(10)  # added to each channel, so that the chromaticity of black is not noise
CHROMA_NOISE = f32(208)  # 255 sqrt(2/3): a channel's noise in a grey pixel's chromaticity, times lightness
LIGHTNESS_NOISE = f32(9)  # of the three channels' sum: a change within it passes at any ratio
NORMAL_PEAK = f32((2 * np.pi) ** -0.5)
VALUE, SCALE, TOTAL, PEAK, NEEDED = 0, 3, 6, 7, 8  # rows of a strip's workspace; the first two span three


@inline
def _half_power(bits: np.float32) -> np.float32:
    """2^-bits within 3%, and no less than 2^-101: the exponent is written straight into a float's bits."""
    # The bias of 127 is lowered to centre the error of a linear mantissa.
    return np.int32((f32(126.957) - min(bits, f32(100))) * f32(1 << 23)).view(np.float32)


@inline
def _load(work: np.ndarray, bandwidth: np.ndarray, frame: np.ndarray, strip: int) -> None:
    """Grey leaves the scales of the other two channels at zero."""
    for lane in range(LANES):
        work[TOTAL, lane] = 0
        work[PEAK, lane] = 1
    for channel in range(len(frame)):
        for lane in range(LANES):
            inverse = f32(1) / bandwidth[channel, strip, lane]
            work[VALUE + channel, lane] = frame[channel, strip, lane]
            work[SCALE + channel, lane] = inverse * TO_BITS
            work[PEAK, lane] *= inverse * NORMAL_PEAK


@inline
def _weight(work: np.ndarray, samples: np.ndarray, strip: int, sample: int, lane: int) -> np.float32:
    """One sample's kernel at the pixel's value, as a share of its peak."""
    second = samples.shape[2] >> 1
    r = (work[VALUE, lane] - f32(samples[strip, sample, 0, lane])) * work[SCALE, lane]
    g = (work[VALUE + 1, lane] - f32(samples[strip, sample, second, lane])) * work[SCALE + 1, lane]
    b = (work[VALUE + 2, lane] - f32(samples[strip, sample, second * 2, lane])) * work[SCALE + 2, lane]
    return _half_power(r * r + g * g + b * b)


@inline
def _any(flags: np.ndarray, strip: int) -> bool:
    found = False
    for lane in range(LANES):
        found |= flags[strip, lane]
    return found


@kernel
def densities(samples: np.ndarray, bandwidth: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Each pixel's density under its own samples."""
    strips, count = samples.shape[:2]
    out = np.empty((strips, LANES), np.float32)
    work = np.zeros((NEEDED + 1, LANES), np.float32)
    for strip in range(strips):
        _load(work, bandwidth, frame, strip)
        for sample in range(count):
            for lane in range(LANES):
                work[TOTAL, lane] += _weight(work, samples, strip, sample, lane)
        for lane in range(LANES):
            total = max(work[TOTAL, lane], f32(DENSITY_FLOOR) * f32(count) / work[PEAK, lane])
            out[strip, lane] = total * work[PEAK, lane] / f32(count)
    return out


@kernel
def clear_explained(
    flags: np.ndarray,
    samples: np.ndarray,
    bandwidth: np.ndarray,
    frame: np.ndarray,
    density: float,
    share: float,
) -> None:
    """Clear each flagged pixel whose density reaches `density` plus `share` of its kernel's peak.

    A strip's sum stops as soon as all its flagged pixels have got there.
    """
    strips, count = samples.shape[:2]
    work = np.zeros((NEEDED + 1, LANES), np.float32)
    for strip in range(strips):
        if not _any(flags, strip):
            continue
        _load(work, bandwidth, frame, strip)
        for lane in range(LANES):
            needed = f32(count) * (f32(density) / work[PEAK, lane] + f32(share))
            work[NEEDED, lane] = needed if flags[strip, lane] else f32(0)
        for pair in range(count // 2):
            short = False
            for lane in range(LANES):
                total = work[TOTAL, lane] + _weight(work, samples, strip, 2 * pair, lane)
                total += _weight(work, samples, strip, 2 * pair + 1, lane)
                work[TOTAL, lane] = total
                short |= total < work[NEEDED, lane]
            if not short:
                break
        for lane in range(LANES):
            flags[strip, lane] = work[TOTAL, lane] < work[NEEDED, lane]


@inline
def _chromaticity(red: int, green: int, blue: int) -> tuple[np.float32, np.float32, np.float32]:
    lightness = f32(red) + f32(green) + f32(blue)
    gain = f32(255) / (lightness + f32(3) * DARK)
    return (f32(red) + DARK) * gain, (f32(green) + DARK) * gain, lightness


@kernel
def shadows(
    flags: np.ndarray,
    samples: np.ndarray,
    bandwidth: np.ndarray,
    frame: np.ndarray,
    density: float,
    darkest: float,
    brightest: float,
) -> np.ndarray:
    """The flagged pixels whose chromaticity reaches `density` among the samples of similar lightness."""
    strips, count = samples.shape[:2]
    out = np.zeros((strips, LANES), np.bool_)
    work = np.empty((NEEDED + 1, LANES), np.float32)
    for strip in range(strips):
        if not _any(flags, strip):
            continue
        for lane in range(LANES):
            r, g, lightness = _chromaticity(
                frame[0, strip, lane], frame[1, strip, lane], frame[2, strip, lane]
            )
            work[VALUE, lane], work[VALUE + 1, lane], work[VALUE + 2, lane] = r, g, lightness
            work[TOTAL, lane] = 0
            work[NEEDED, lane] = f32(count * density)
        for channel in range(2):
            for lane in range(LANES):
                spread = bandwidth[channel, strip, lane] * CHROMA_NOISE
                spread /= work[VALUE + 2, lane] + f32(3) * DARK
                work[SCALE + channel, lane] = TO_BITS / spread
                work[NEEDED, lane] *= spread / NORMAL_PEAK
        for i in range(count):
            for lane in range(LANES):
                r, g, lightness = _chromaticity(
                    samples[strip, i, 0, lane], samples[strip, i, 1, lane], samples[strip, i, 2, lane]
                )
                r = (r - work[VALUE, lane]) * work[SCALE, lane]
                g = (g - work[VALUE + 1, lane]) * work[SCALE + 1, lane]
                low = min(lightness * f32(darkest), lightness - LIGHTNESS_NOISE)
                high = max(lightness * f32(brightest), lightness + LIGHTNESS_NOISE)
                inside = (low <= work[VALUE + 2, lane]) & (work[VALUE + 2, lane] <= high)
                work[TOTAL, lane] += _half_power(r * r + g * g) * f32(inside)
        for lane in range(LANES):
            out[strip, lane] = flags[strip, lane] & (work[TOTAL, lane] >= work[NEEDED, lane])
    return out
