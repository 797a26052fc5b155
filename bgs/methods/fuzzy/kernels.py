"""Similarities, integrals and maintenance. Images are (channel, pixel), except where texture needs rows."""

from __future__ import annotations

import numpy as np

from bgs.numerics.jit import inline, kernel

f32 = np.float32
RUN = 8192  # pixels that stay in the cache for several passes

# Rows of weights on (R, G, B, 1). Signed features are centred on 128, since ratios need positive values.
LUMA = np.array([0.299, 0.587, 0.114, 0])
LINEAR_SPACES = {
    "rgb": np.eye(3, 4),
    "ohta": np.array([[1 / 3, 1 / 3, 1 / 3, 0], [0.5, 0, -0.5, 128], [-0.25, 0.5, -0.25, 128]]),
    "ycrcb": np.array([LUMA, 0.713 * ([1, 0, 0, 0] - LUMA), 0.564 * ([0, 0, 1, 0] - LUMA)])
    + np.outer([0, 128, 128], [0, 0, 0, 1]),
}


@inline
def _ratio(a: np.float32, b: np.float32, offset: np.float32) -> np.float32:
    return (min(a, b) + offset) / (max(a, b) + offset)


@inline
def _rgb(image: np.ndarray, pixel: int) -> tuple[np.float32, np.float32, np.float32]:
    """Grey has its one channel read three times."""
    second = len(image) >> 1
    return f32(image[0, pixel]), f32(image[second, pixel]), f32(image[2 * second, pixel])


@kernel
def linear_similarities(
    frame: np.ndarray, background: np.ndarray, space: np.ndarray, offset: np.float32, out: np.ndarray
) -> None:
    """Colour similarities in a linear space: one row of `out` for each row of `space`."""
    for run in range(0, frame.shape[1], RUN):
        first, stop = np.uint64(run), np.uint64(min(run + RUN, frame.shape[1]))
        for feature in range(len(out)):
            red, green, blue = space[feature, 0], space[feature, 1], space[feature, 2]
            shift = space[feature, 3] + offset
            for pixel in range(first, stop):
                r, g, b = _rgb(frame, pixel)
                new = red * r + green * g + blue * b
                r, g, b = _rgb(background, pixel)
                out[feature, pixel] = _ratio(new, red * r + green * g + blue * b, shift)


@inline
def _hsv(r: np.float32, g: np.float32, b: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    """Hue in sixths of a turn, chroma and value."""
    value = max(r, g, b)
    chroma = value - min(r, g, b)
    turn = g - b if value == r else (b - r + f32(2) * chroma if value == g else r - g + f32(4) * chroma)
    return turn / max(chroma, f32(1e-3)), chroma, value


@kernel
def hsv_similarities(frame: np.ndarray, background: np.ndarray, offset: np.float32, out: np.ndarray) -> None:
    """Similarities of value, saturation and, if `out` has room, hue, which counts less as colour fades."""
    for pixel in range(frame.shape[1]):
        r, g, b = _rgb(frame, pixel)
        hue, chroma, value = _hsv(r, g, b)
        r, g, b = _rgb(background, pixel)
        old_hue, old_chroma, old_value = _hsv(r, g, b)
        out[0, pixel] = _ratio(value, old_value, offset)
        saturation, old_saturation = chroma / (value + offset), old_chroma / (old_value + offset)
        out[1, pixel] = _ratio(saturation, old_saturation, f32(0.5))
        if len(out) == 3:
            angle, vivid = abs(hue - old_hue), min(chroma, old_chroma, f32(32)) / f32(32)
            out[2, pixel] = f32(1) - vivid * min(angle, f32(6) - angle) / f32(3)


@kernel
def padded_grey(image: np.ndarray, out: np.ndarray) -> None:
    """Rounded luma, with the border repeated once all round."""
    height, width = out.shape[0] - 2, out.shape[1] - 2
    for y in range(height):
        first = np.uint64(y * width)
        for x in range(width):
            r, g, b = _rgb(image, first + np.uint64(x))
            out[y + 1, x + 1] = np.int32(f32(0.299) * r + f32(0.587) * g + f32(0.114) * b + f32(0.5))
        out[y + 1, 0], out[y + 1, width + 1] = out[y + 1, 1], out[y + 1, width]
    for x in range(width + 2):
        out[0, x], out[height + 1, x] = out[1, x], out[height, x]


@kernel
def binary_patterns(grey: np.ndarray, margin: np.uint8, out: np.ndarray) -> None:
    """Local binary patterns of a padded image, clockwise from the top left. Padding gets stray values."""
    width = grey.shape[1]
    flat, codes = grey.reshape(-1), out.reshape(-1)
    inside = len(flat) - 2 * (width + 1)
    for first in range(width + 1, width + 1 + inside, RUN):
        count = min(RUN, width + 1 + inside - first)
        centre, code = flat[first : first + count], codes[first : first + count]
        for offset in (-1, width - 1, width, width + 1, 1, 1 - width, -width, -1 - width):
            neighbour = flat[first + offset : first + offset + count]
            for i in range(count):
                level = np.uint8(max(centre[i], margin) - margin)
                code[i] = np.uint8(code[i] + code[i]) + np.uint8(neighbour[i] >= level)


@kernel
def texture_similarity(new: np.ndarray, old: np.ndarray, ratio: bool, out: np.ndarray) -> None:
    """The similarity of two padded images of patterns: the share of equal bits, or the codes' ratio."""
    height, width = out.shape
    for y in range(height):
        if ratio:
            for x in range(width):
                out[y, x] = _ratio(f32(new[y + 1, x + 1]), f32(old[y + 1, x + 1]), f32(1e-6))
        else:
            for x in range(width):
                bits = np.uint8(new[y + 1, x + 1] ^ old[y + 1, x + 1])
                bits = np.uint8(bits - (bits >> 1 & 0x55))
                bits = np.uint8((bits & 0x33) + (bits >> 2 & 0x33))
                out[y, x] = f32(1) - f32(np.uint8((bits & 0x0F) + (bits >> 4))) / f32(8)


@kernel
def choquet(similarities: np.ndarray, masses: np.ndarray, out: np.ndarray) -> None:
    """The Choquet integral, from the Moebius transform of the measure."""
    _, m1, m2, m3, m4, m5, m6, m7 = masses
    for pixel in range(len(out)):
        a, b, c = similarities[0, pixel], similarities[1, pixel], similarities[2, pixel]
        pairs = m3 * min(a, b) + m5 * min(a, c) + m6 * min(b, c)
        out[pixel] = m1 * a + m2 * b + m4 * c + pairs + m7 * min(a, b, c)


@kernel
def sugeno(similarities: np.ndarray, measure: np.ndarray, out: np.ndarray) -> None:
    """The Sugeno integral: the best subset, each judged by the less of its measure and least similarity."""
    _, m1, m2, m3, m4, m5, m6, _ = measure
    for pixel in range(len(out)):
        a, b, c = similarities[0, pixel], similarities[1, pixel], similarities[2, pixel]
        pairs = max(min(m3, a, b), min(m5, a, c), min(m6, b, c))
        out[pixel] = max(min(m1, a), min(m2, b), min(m4, c), pairs, min(a, b, c))


@kernel
def maintain(
    background: np.ndarray,
    frame: np.ndarray,
    value: np.ndarray,
    threshold: np.float32,
    below: tuple[np.float32, np.float32],
    above: tuple[np.float32, np.float32],
) -> None:
    """Move towards the frame at a rate of intercept + slope * value, with one line each side of threshold."""
    for run in range(0, len(value), RUN):
        first, stop = np.uint64(run), np.uint64(min(run + RUN, len(value)))
        for channel in range(len(frame)):
            for pixel in range(first, stop):
                level = value[pixel]
                rate = below[0] + below[1] * level if level < threshold else above[0] + above[1] * level
                old = background[channel, pixel]
                moved = old + rate * (f32(frame[channel, pixel]) - old)
                background[channel, pixel] = max(moved, f32(1e-6))  # or black decays into denormals
