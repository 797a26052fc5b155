"""The mixture kernel against a plain, sorted, one-pixel mixture written from the formulas."""

import math

import numpy as np
import pytest

from bgs.errors import UsageError
from bgs.methods import registry
from tests.scenes import step_through

NAMES = ["mog", "mog-kb", "zivkovic", "t2fmog-um", "t2fmog-uv"]


def distance(name, p, x, mean, variance):
    """In the units of the threshold."""
    s = math.sqrt(variance)
    z = [abs(a - b) / s for a, b in zip(x, mean, strict=True)]
    if name == "zivkovic":
        return math.hypot(*z)
    if name == "t2fmog-um":
        k = p.uncertainty
        z = [(2 * k * v if v > k else v * v / 2 + k * v + k * k / 2) / s for v in z]
    if name == "t2fmog-uv":
        z = [(p.uncertainty**-2 - p.uncertainty**2) * v * v / 2 / s for v in z]
    return math.hypot(*z) / math.sqrt(len(z))


def reference(name, p, series):
    """Each frame's score and background, for one pixel's (time, channel) values."""
    zivkovic, d = name == "zivkovic", len(series[0])
    modes = [[1.0, series[0], p.new_variance]]
    for t, x in enumerate(series, 1):
        modes.sort(key=lambda m: -m[0] / (1 if zivkovic else math.sqrt(m[2])))
        far = [distance(name, p, x, mean, variance) for _, mean, variance in modes]
        ahead = np.cumsum([0, *(m[0] for m in modes[:-1])])
        yield min(f for f, w in zip(far, ahead, strict=True) if w <= p.background_weight), modes[0][1]

        a = max(1 / t, p.rate) if name == "mog-kb" else p.rate
        gate = p.match_threshold if zivkovic else p.threshold
        match = next((m for m, f in zip(modes, far, strict=True) if f < gate), None)
        if match is None:
            del modes[p.modes - 1 :]
        for m in modes:
            m[0] += a * ((m is match) - m[0]) - (a * p.pruning if zivkovic else 0)
        if match is None:
            modes.append([a, x, p.new_variance])
        else:
            weight, mean, variance = match
            square = math.dist(x, mean) ** 2
            pull = min(1, a / weight)
            if getattr(p, "update", "") == "literal":
                pull = a * math.exp(-square / variance / 2) / (2 * math.pi * variance) ** (d / 2)
            variance += pull * (square / (1 if zivkovic else d) - variance)
            match[1] = [m + pull * (v - m) for v, m in zip(x, mean, strict=True)]
            match[2] = min(max(variance, p.min_variance), p.max_variance)
        modes = [m for m in modes if m[0] > 0]
        total = sum(m[0] for m in modes)
        modes = [[w / total, mean, variance] for w, mean, variance in modes]


def flicker(channels, frames=150, pixels=35):
    """Each pixel visits six colours of its own, some far more often than others."""
    random = np.random.default_rng(1)
    colours = random.uniform(10, 245, (6, pixels, channels))
    chosen = random.choice(6, (frames, pixels), p=[0.45, 0.25, 0.15, 0.05, 0.05, 0.05])
    chosen[:34] = 0  # new modes made at rates of 1 / t would tie exactly, and either may be evicted
    values = colours[chosen, np.arange(pixels)] + random.normal(0, 2, (frames, pixels, channels))
    return np.ascontiguousarray(values.round().clip(0, 255).astype(np.uint8).transpose(0, 2, 1)[:, :, None])


@pytest.mark.parametrize(
    ("name", "channels", "parameters"),
    [*((name, channels, {}) for name in NAMES for channels in (1, 3)), ("mog", 1, {"update": "literal"})],
)
def test_agrees_with_the_reference(name, channels, parameters):
    method, tile = registry.create(name, {"rate": 0.03, **parameters}), flicker(channels)
    output, state = step_through(method, tile)
    pixels = [list(reference(name, method, series.tolist())) for series in tile[:, :, 0].transpose(2, 0, 1)]
    score = np.array([[score for score, _ in pixel] for pixel in pixels]).T
    background = np.array([[mean for _, mean in pixel] for pixel in pixels]).transpose(1, 2, 0)
    assert np.mean(np.isclose(output.score[:, 0], score, rtol=1e-2, atol=1e-2)) >= 0.999
    assert np.mean(output.mask[:, 0] == (score >= method.threshold)) >= 0.999
    assert np.mean(np.abs(output.background[:, :, 0] - background) < 0.51) >= 0.999
    assert 0.05 < output.mask.mean() < 0.8
    np.testing.assert_allclose(state["modes"][:, :, 0].sum(axis=1), 1, rtol=1e-5)


def grey_series(*runs):
    return np.repeat(*zip(*runs, strict=True)).astype(np.uint8).reshape(-1, 1, 1, 1)


def test_a_stopped_object_joins_the_background_when_the_formula_says():
    output, _ = step_through(registry.create("mog"), grey_series((50, 300), (200, 100)))
    assert output.mask.sum() == math.ceil(math.log(0.75) / math.log(0.99))


def test_zivkovic_shrinks_to_one_mode_on_constant_input():
    _, state = step_through(registry.create("zivkovic"), grey_series((50, 9), (120, 3), (200, 3), (50, 200)))
    assert np.count_nonzero(state["modes"][0, :, 0, 0]) == 1


@pytest.mark.parametrize(("name", "radius"), [("t2fmog-um", 3.75), ("t2fmog-uv", 8.41)])
def test_type_2_match_radius_at_a_deviation_of_6(name, radius):
    tile = np.full((2, 1, 1, 100), 100, np.uint8)
    tile[1, 0, 0] += np.arange(100, dtype=np.uint8)
    method = registry.create(name, dict.fromkeys(("new_variance", "min_variance", "max_variance"), 36))
    assert step_through(method, tile)[0].mask[1, 0].argmax() == math.ceil(6 * radius)


def test_a_long_black_scene_leaves_no_denormals():
    _, state = step_through(registry.create("mog", {"rate": 0.5}), grey_series((200, 5), (1, 50), (0, 400)))
    values = np.abs(state["modes"])
    assert values[values > 0].min() >= np.finfo(np.float32).tiny


def test_variance_limits_must_be_in_order():
    with pytest.raises(UsageError, match="min_variance is above max_variance"):
        registry.create("zivkovic", {"min_variance": "100"})
