"""The dual-rate mixture against a plain version written from the formulas, and on known scenes."""

import colorsys
import math

import numpy as np
import pytest

from bgs.methods import registry
from bgs.methods.mixture.dual_rate import NEIGHBOURS
from bgs.numerics.labels import BACKGROUND, FOREGROUND, SHADOW
from tests.scenes import step_through

GROUND = np.array([180, 140, 90.0])


def wrapped(hue):
    return (hue + 128) % 256 - 128


def errors(x, mean):
    return wrapped(x[0] - mean[0]) * (min(x[1], mean[1]) >= 25), x[1] - mean[1], x[2] - mean[2]


def distance(x, mode):
    return sum(e * e / v for e, v in zip(errors(x, mode[1]), mode[2], strict=True))


def likelihood(x, modes):
    return sum(mode[0] * math.exp(-distance(x, mode) / 2) for mode in modes if mode[0] > 0.05)


def label(x, modes):
    if likelihood(x, modes) > 1e-3:
        return BACKGROUND
    for weight, mean, _ in modes:
        hue, saturation, value = errors(x, mean)
        darker = value < 0 and x[2] >= max(0.6 * mean[2], 0.25 * modes[0][1][2])
        if weight > 0.05 and darker and abs(hue) <= 20 and saturation <= 30:
            return SHADOW
    return FOREGROUND


def learned(x, modes, a):
    match = next((mode for mode in modes if distance(x, mode) < 14.2), None)
    new = [] if match else [(a, x, [100] * 3)]
    for mode in modes if match else modes[:4]:
        weight, mean, variance = mode
        weight += a * ((mode is match) - weight - 0.05)
        if mode is match:
            pull, e = min(1, a / weight), (wrapped(x[0] - mean[0]), x[1] - mean[1], x[2] - mean[2])
            mean = [(m + pull * d) % 256 for m, d in zip(mean, e, strict=True)]
            variance = [min(max(v + pull * (d * d - v), 9), 100) for v, d in zip(variance, e, strict=True)]
        if weight > 0:
            new.append((weight, mean, variance))
    total = sum(mode[0] for mode in new)
    return sorted(((w / total, mean, variance) for w, mean, variance in new), key=lambda mode: -mode[0])


def reference(tile, period, rate, targeted_rate):
    """Masks, for a period short enough that every neighbour is asked in every frame."""
    masks, models = np.zeros(tile[:, 0].shape, np.uint8), {}
    for t, frame in enumerate(tile.transpose(0, 2, 3, 1).tolist()):
        hsv = {(y, x): colorsys.rgb_to_hsv(*frame[y][x]) for y, x in np.ndindex(masks[0].shape)}
        pixels = {at: (256 * h, 255 * s, v) for at, (h, s, v) in hsv.items()}
        old = models or {at: [(1.0, pixel, [100] * 3)] for at, pixel in pixels.items()}
        models = dict(old)
        for (y, x), pixel in pixels.items():
            masks[t, y, x] = found = label(pixel, old[y, x])
            around = (old.get((y + down, x + across), []) for down, across in NEIGHBOURS.tolist())
            if t % period == 0:
                models[y, x] = learned(pixel, old[y, x], rate)
            elif found == SHADOW or (found and any(likelihood(pixel, modes) > 1e-3 for modes in around)):
                models[y, x] = learned(pixel, old[y, x], targeted_rate)
    return masks


@pytest.mark.parametrize(("fps", "period"), [(25, 1), (60, 2)])
def test_agrees_with_the_reference(fps, period):
    random = np.random.default_rng(0)
    palette = np.array([GROUND, 0.7 * GROUND, [200, 30, 32], [200, 32, 30], [40, 90, 200], [90, 90, 92]])
    shape = (14, 23, 25)  # more pixels than a block
    first = random.integers(0, 6, shape[1:])
    chosen = np.where(random.random(shape) < 0.4, random.integers(0, 6, shape), first)
    tile = (palette[chosen] + random.normal(0, 2, (*shape, 3))).astype(np.uint8).transpose(0, 3, 1, 2)
    method = registry.create("dual-rate", {"rate": 0.043, "targeted_rate": 0.11})
    output, _ = step_through(method, tile, fps)
    assert np.mean(output.mask == reference(tile, period, 0.043, 0.11)) > 0.999
    assert set(np.unique(output.mask)) == {BACKGROUND, FOREGROUND, SHADOW}
    np.testing.assert_array_equal(output.mask != BACKGROUND, output.score >= -np.log(np.float32(1e-3)))


def masks_under(gains, fps=1000, **parameters):
    tile = np.rint(np.multiply.outer(gains, GROUND)).astype(np.uint8)[..., None, None]
    return step_through(registry.create("dual-rate", parameters), tile, fps)[0].mask.ravel()


def test_a_slow_fade_is_never_foreground_but_only_thanks_to_targeted_updates():
    fade = np.linspace(1, 0.4, 300)
    assert set(masks_under(fade)) == {BACKGROUND, SHADOW}
    assert FOREGROUND in masks_under(fade, targeted_rate=0)


def test_an_abrupt_fade_is_foreground():
    assert (masks_under(np.repeat([1, 0.4], 50))[50:] == FOREGROUND).all()


def test_shadows_do_not_ratchet_down_to_black():
    assert masks_under(np.linspace(1, 0.02, 500))[-1] == FOREGROUND


def test_the_rate_ratio_follows_the_frame_rate():
    stop = np.repeat([1, 0.3], [1, 800])
    absorbed_after = [np.count_nonzero(masks_under(stop, fps)) for fps in (30, 300, 1000)]
    assert absorbed_after == [11, 110, 363]


def test_neighbours_take_turns_until_the_right_one_is_asked():
    tile = np.zeros((60, 3, 5, 5), np.uint8)
    tile[:, 2] = 150
    tile[:, :, 1, 3] = tile[1:, :, 2, 2] = tile[1:, :, 4, 0] = (
        20,
        200,
        30,
    )  # a leaf, its neighbour, an object
    mask = step_through(registry.create("dual-rate"), tile, 1000)[0].mask
    assert (mask[1, 2, 2], mask[-1, 2, 2], mask[-1, 4, 0]) == (FOREGROUND, BACKGROUND, FOREGROUND)
