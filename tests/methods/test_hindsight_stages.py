"""The kernels of the default method against plain references, and properties of its stages."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from bgs.methods.hindsight import (
    Hindsight,
    evidence,
    exposure,
    features,
    network,
    sampling,
    shake,
    silhouettes,
    stats,
    surfaces,
)
from bgs.methods.hindsight.grid import Grid, colour_distance, to_cells
from bgs.methods.windows import windows
from bgs.numerics.picture import Picture, to_tile

ROUNDING = 0.51 / network.UNIT
seeds = pytest.mark.parametrize("seed", range(4))


def levels(rng, *shape, low=0, high=256):
    return rng.integers(low, high, shape).astype(np.uint8)


@seeds
def test_a_plain_surface_is_completed_only_if_part_of_it_is_foreground(seed):
    rng = np.random.default_rng(seed)
    cells, labels = levels(rng, 3, 30, 60), np.zeros((120, 240), np.uint8)
    for left in (0, 20, 40):
        cells[:, 5:25, left : left + 18] = levels(rng, 3, 1, 1, high=250) + levels(rng, 3, 20, 18, high=3)
    labels[40:60, 20:40] = labels[40:44, 100:104] = 1
    before = labels.copy()
    surfaces.complete(labels, cells, cells + np.uint8(128), np.arange(30 * 60))
    assert labels[20:100, :72].all()
    labels[20:100, :72] = before[20:100, :72]
    np.testing.assert_array_equal(labels, before)


@seeds
def test_support_is_a_sum_of_cauchy_kernels(seed):
    cells = levels(np.random.default_rng(seed), 7, 3, 5, 9, low=100, high=115)
    apart = np.einsum("abcyx,c->abyx", abs(cells[:, None].astype(int) - cells), [1, 2, 2])
    np.testing.assert_allclose(stats.support(cells), (25 / (25 + apart**2)).sum(axis=1) - 1, rtol=1e-4)


@seeds
def test_the_score_counts_deviations(seed):
    rng = np.random.default_rng(seed)
    mean = levels(rng, 3, 12, 40, low=60, high=200)
    frame = (mean + rng.integers(-30, 30, mean.shape)).astype(np.uint8)
    variance = rng.uniform(4, 40, (2, 12, 40)).astype(np.float32)
    means = np.stack([mean, (mean + rng.integers(-20, 20, mean.shape)).astype(np.uint8)])
    found, nearest, peak = evidence.deviations(frame, means, variance, exposure.unchanged())
    squares = (frame - means.astype(float)) ** 2
    deviations = np.sqrt(squares[:, 0] / variance[0] + squares[:, 1:].sum(axis=1) / variance[1])
    np.testing.assert_allclose(found, np.minimum(8 * deviations.min(axis=0), 255) - 0.5, atol=0.51)
    assert (nearest == deviations.argmin(axis=0))[8 * np.ptp(deviations, axis=0) > 1].all()
    assert peak == found.max()


@seeds
def test_exposure_is_measured_despite_a_third_being_covered(seed):
    rng = np.random.default_rng(seed)
    before = rng.uniform(60, 150, (3, 600)).astype(np.float32)
    light = np.stack([rng.uniform(0.6, 1.4, 3), rng.uniform(-20, 20, 3)], axis=1)
    after = (light[:, :1] * before + light[:, 1:] + rng.normal(0, 0.5, before.shape)).astype(np.float32)
    after[:, :200] = rng.uniform(0, 255, (3, 200))
    found, share = exposure.measure(before, after, 0)
    np.testing.assert_allclose(found @ [[60, 150], [1, 1]], light @ [[60, 150], [1, 1]], atol=1)
    assert share == pytest.approx(2 / 3, abs=0.02)


@seeds
def test_a_shift_is_found(seed):
    rng = np.random.default_rng(seed)
    luma = cv2.resize(levels(rng, 40, 50), (200, 160))
    shift = tuple(rng.integers(-11, 12, 2).tolist())
    assert (
        shake.find(shake.shifted(luma, *shift), shake.landmarks(luma), exposure.unchanged(), True)[:2]
        == shift
    )


def halve(planes):
    *others, height, width = planes.shape
    return (planes.reshape(*others, height // 2, 2, width // 2, 2).sum(axis=(-3, -1)) + 2) // 4


@pytest.mark.parametrize("shape", [(720, 1280), (2160, 3840)])
def test_pixels_and_cells_are_means_of_a_decoders_padded_planes(shape):
    rng, (height, width) = np.random.default_rng(0), shape
    planes = tuple(levels(rng, height // step, width // step + 48)[:, :-48] for step in (1, 2, 2))
    grid = Grid(shape, "yuv420", "rgb")
    pixels = grid.load(Picture(planes, "yuv420"), grid.blank())
    expected = np.stack([halve(planes[0]), *planes[1:]])
    assert (pixels == (expected if grid.scale == 2 else halve(expected))).all()
    assert (to_cells(pixels) == halve(halve(pixels))).all()


@seeds
def test_light_is_a_gain_and_an_offset_that_saturate(seed):
    rng = np.random.default_rng(seed)
    pixels = levels(rng, 3, 9, 50)
    light = np.stack([rng.uniform(0.5, 2, 3), rng.uniform(-60, 60, 3)], axis=1).astype(np.float32)
    expected = np.clip(light[:, :1, None] * pixels + light[:, 1:, None], 0, 255)
    np.testing.assert_allclose(exposure.apply(light, pixels), expected, atol=0.501)


def blocks(plane):
    """(cell, pixel)."""
    return plane.reshape(len(plane) // 4, 4, -1, 4).swapaxes(1, 2).reshape(-1, 16).astype(float)


def squashed(values):
    return np.sign(values) * (np.sqrt(abs(values).clip(0, 24) + 1) - 1) / 2


def described(rng, shape=(6, 9)):
    mean = levels(rng, 3, *np.multiply(shape, 4), low=60, high=200)
    frame = (mean + rng.integers(-30, 30, mean.shape)).astype(np.uint8)
    variance, active = (
        rng.uniform(4, 40, (2, *mean.shape[1:])).astype(np.float32),
        levels(rng, *shape, high=2),
    )
    reference = features.Reference.of(np.zeros_like(mean), mean)
    changes = features.Changes(frame, exposure.unchanged(), active, 1.0, reference, np.ones_like(active))
    return features.describe(active, changes, variance, 0, 1.0), changes, variance


@seeds
def test_the_look_of_cells_is_what_whole_planes_give(seed):
    inputs, changes, variance = described(np.random.default_rng(seed))
    seen, ground = changes.pixels.astype(float), changes.reference.pixels[1, :3].astype(float)
    luma, fade = seen[0] - ground[0], np.clip((seen[0] + 8) / (ground[0] + 8), 0.4, 1)
    chroma = ((seen[1:] - 128 - fade * (ground[1:] - 128)) ** 2).sum(axis=0)
    foreign = abs(
        seen[0] - np.clip(seen[0], ndimage.minimum_filter(ground[0], 5), ndimage.maximum_filter(ground[0], 5))
    )
    ratio, score = (
        2 * luma / (seen[0] + ground[0] + 16),
        np.sqrt(luma**2 / variance[0] + chroma / variance[1]),
    )
    planes = squashed(score), ratio, ratio.clip(0), squashed(np.sqrt(chroma) * 2 / 3), squashed(foreign / 3)
    rows = slice(1, 1 + inputs.active.sum())
    np.testing.assert_allclose(
        inputs.planes[rows], np.stack([blocks(p)[inputs.places] for p in planes], 1), atol=ROUNDING
    )
    for column, values in {
        0: blocks(luma).mean(1),
        11: blocks(seen[0]).std(1),
        12: blocks(ground[0]).std(1),
    }.items():
        np.testing.assert_allclose(
            inputs.features[rows, column], squashed(values / 3)[inputs.places], atol=ROUNDING
        )


@seeds
def test_a_cell_recurs_as_often_as_other_moments_match_it(seed):
    rng = np.random.default_rng(seed)
    inputs, changes, _ = described(rng)
    cells, looks = (levels(rng, count, 3, 6, 9, low=100, high=120) for count in (21, 3))
    counted, traits = (np.arange(32) < 19).astype(np.float32), np.zeros((6, 9, features.TRAITS), np.float32)
    features.add_behaviour(inputs, changes, looks, features.history(cells), counted, traits, 1.0, 1)

    apart = colour_distance(cells[:19].swapaxes(0, 1), looks[0][:, None])
    expected = {
        20: 24 * (1 - apart / 14).clip(0).mean(axis=0),
        22: apart.min(axis=0) / 3,
        31: colour_distance(*looks[1:]) / 3,
    }
    for column, values in expected.items():
        found = inputs.features[1 : 1 + len(inputs.places), column]
        np.testing.assert_allclose(found, squashed(values).ravel()[inputs.places], atol=ROUNDING)


@pytest.mark.parametrize("shape", [(1, 1), (5, 37), (24, 19)])
def test_the_sparse_network_equals_a_dense_one_that_is_masked(shape):
    rng, weights = np.random.default_rng(0), network.trained()
    active = rng.random(shape) < 0.4
    active[0, 0] = True
    masks = [np.pad(active, [(0, -side % 8) for side in shape])]
    for _ in range(3):
        masks.append(masks[-1].reshape(len(masks[-1]) // 2, 2, -1, 2).any(axis=(1, 3)))
    dense = {"features": rng.random((*masks[0].shape, features.FEATURES), np.float32) * masks[0][..., None]}
    taps = {
        "same": lambda x: x,
        "parent": lambda x: x.repeat(2, 0).repeat(2, 1),
        "children": lambda x: np.dstack([x[row::2, column::2] for row, column in np.ndindex(2, 2)]),
        "around": lambda x: np.dstack(
            [
                np.pad(x, [(1, 1), (1, 1), (0, 0)])[row:, column:][: len(x), : x.shape[1]]
                for row, column in np.ndindex(3, 3)
            ]
        ),
    }
    for name, layer in network.LAYERS.items():
        out = weights[name] + sum(taps[t](dense[s]) @ weights[f"{name}.{s}"] for s, t in layer.inputs.items())
        dense[name] = out.clip(0) * masks[layer.level][..., None]

    layout, rows = network.layout(np.flatnonzero(active), shape), slice(1, 1 + active.sum())
    values = layout.blank()
    values[:] = 999  # what lies in unset rows must not matter
    values[:4, rows] = np.rint(dense["features"][masks[0]] * network.UNIT).reshape(-1, 4, 16).swapaxes(0, 1)
    found = np.hstack(list(network.evaluate(values, layout)))[rows] / network.UNIT
    np.testing.assert_allclose(found, out[masks[0]], atol=0.06)


def test_the_weights_fit_their_integers():
    assert max(abs(each).max() for each in network.trained().values()) < network.LARGEST / network.WEIGHT_UNIT


@seeds
def test_shapes_are_the_pixels_with_good_odds_but_for_faint_specks(seed):
    rng = np.random.default_rng(seed)
    inputs = described(rng, (12, 15))[0]
    stored = rng.normal(0, network.UNIT, (2, len(inputs.features), 16)).astype(np.int16)
    output = np.hstack(list(stored)) / network.UNIT
    rows, odds = slice(1, 1 + len(inputs.places)), np.full((12, 15, 4, 4), -9.0)
    weighed = np.einsum("rp,rpl->rl", output[rows, 16:21], inputs.planes[rows])
    odds[inputs.active > 0] = (output[rows, :16] + weighed - 0.5).reshape(-1, 4, 4)
    odds = odds.swapaxes(1, 2).reshape(48, 60)
    shapes, count = ndimage.label(odds > 0, np.ones((3, 3)))
    faint = ndimage.mean(odds, shapes, range(1, count + 1)) < silhouettes.SURE
    small = np.bincount(shapes.ravel())[1:] < silhouettes.SMALLEST
    kept = np.append(False, ~(faint & small))[shapes]
    assert 0.03 < kept.mean() < (odds > 0).mean()
    holes, count = ndimage.label(ndimage.binary_fill_holes(kept) & ~kept)
    kept |= np.append(
        False, ndimage.mean(odds.clip(-128 / 24), holes, range(1, count + 1)) > silhouettes.HOLE
    )[holes]
    traced = silhouettes.trace(inputs, stored, -0.5, None)
    assert ((traced.labels == 1) != kept).mean() < 0.01  # odds are rounded there
    assert len(traced.faint) == pytest.approx((faint & ~small).sum(), abs=3)


def test_a_colour_survives_the_working_planes():
    for colour in levels(np.random.default_rng(0), 20, 3):
        picture, grid = Picture.from_array(np.tile(colour, (5, 7, 1))), Grid((5, 7), "rgb", "rgb")
        back = to_tile([grid.picture(grid.load(picture, grid.blank()))], "rgb")
        assert abs(back[0].T.astype(int) - colour).max() <= 2


@pytest.mark.parametrize("interval", [25, 100, 250])
def test_samples_span_the_clip_for_little_decoding(interval):
    frames, window = np.arange(10_000), range(3500, 6500)
    clip = SimpleNamespace(
        seconds=frames / 25, keyframes=frames % interval == 0, shape=(1080, 1920), reduction=1
    )
    chosen = sampling.choose(clip, window, 48, thorough=True)
    deepest = {frame // interval: frame % interval + 1 for frame in chosen}
    assert 30 <= len(chosen) <= 48
    assert np.diff([0, *chosen, len(frames)]).max() < 800
    assert sum(deepest.values()) < 0.07 * len(window)


def contexts(seconds):
    times = np.rint(seconds * 1e6).astype(np.int64)
    cut = windows(Hindsight(), times, np.ones(len(times), bool), range(len(times)))
    return [(seconds[window.own], seconds[window.context]) for window in cut]


def test_continuous_footage_has_a_context_of_minutes():
    for own, context in contexts(np.arange(0, 3000, 0.5))[2:-2]:
        assert (own[0] - context[0], context[-1] - own[-1]) == (156, 156)


@pytest.mark.parametrize(("pause", "each_side"), [(600, 10), (7200, 2), (30_000, 0)])
def test_short_clips_reach_for_others_until_they_have_enough_or_the_memory_ends(pause, each_side):
    clips = np.arange(41)[:, None] * (pause + 120) + np.arange(0, 10, 0.5)
    _, context = contexts(clips.ravel())[20]
    assert len(np.unique(context // (pause + 120))) - 1 in (2 * each_side, 2 * each_side + 2 * (pause == 600))
