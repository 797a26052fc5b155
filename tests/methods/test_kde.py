"""Kernel density against the formulas, and each stage on a scene made for it."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import bgs
from bgs.errors import BgsError, UsageError
from bgs.methods import registry
from bgs.methods.base import Place, Save
from bgs.methods.kde.density import clear_explained, densities
from bgs.methods.kde.displacement import CEILING, COMPONENT_MEAN, FLOOR, without_displaced
from bgs.methods.kde.samples import bandwidths, push, starts_pair
from bgs.methods.kde.strips import from_strips, strip_major, to_strips
from bgs.numerics.picture import read_only
from tests.scenes import f_measure, moving_square, tile_of


def noisy(picture, frames, deviation=2, seed=0):
    noise = np.random.default_rng(seed).normal(0, deviation, (frames, *np.shape(picture)))
    return np.rint(picture + noise).clip(0, 255).astype(np.uint8)


def plain_density(samples, bandwidth, frame):
    z = (frame.astype(float) - samples) / bandwidth
    return (np.exp(-(z**2) / 2) / (bandwidth * np.sqrt(2 * np.pi))).prod(axis=1).mean(axis=0)


def random_model(channels, seed, shape=(13, 19)):
    """Samples, bandwidths and a frame, as images and as strips."""
    random = np.random.default_rng(seed)
    picture = random.uniform(60, 160, (channels, *shape))
    samples, frame = noisy(picture, 20, 6, seed), noisy(picture, 1, 25, seed + 1)[0]
    bandwidth = random.uniform(3, 9, picture.shape).astype(np.float32)
    strips = strip_major(samples), np.maximum(to_strips(bandwidth), 1), read_only(to_strips(frame))
    return (samples, bandwidth, frame), strips


@pytest.mark.parametrize("shape", [(1, 1), (8, 16), (13, 19)])
def test_strips_round_trip(shape):
    image = np.random.default_rng(0).random((2, 3, *shape), np.float32)
    np.testing.assert_array_equal(from_strips(to_strips(image), shape), image)


@pytest.mark.parametrize("channels", [1, 3])
def test_density_follows_the_formula(channels):
    images, strips = random_model(channels, 0)
    found = from_strips(densities(*strips), (13, 19))
    np.testing.assert_allclose(found, plain_density(*images), rtol=0.032, atol=2e-30)


@pytest.mark.parametrize("seed", range(6))
def test_early_exit_leaves_the_mask_unchanged(seed):
    _, strips = random_model(1 + seed % 2 * 2, seed)
    exact = densities(*strips)
    threshold = float(np.quantile(from_strips(exact, (13, 19)), 0.1 + seed / 8)) * 1.001
    wanted = np.random.default_rng(seed).random(exact.shape) < 0.8
    flags = wanted.copy()
    clear_explained(flags, *strips, threshold, 0.0)
    np.testing.assert_array_equal(flags, wanted & (exact < threshold))


@pytest.mark.parametrize(("deviation", "expected"), [(0, 0.5), (2, 2), (5, 5), (15, 15), (90, 36.5)])
def test_bandwidth_is_the_noise_of_each_channel(deviation, expected):
    samples = noisy(np.full((3, 16, 16), 128), 50, np.array([deviation, 0, 5])[:, None, None])
    found = bandwidths(strip_major(samples), 0.5).mean(axis=(1, 2))
    np.testing.assert_allclose(found, [expected, 0.5, 5], rtol=0.06)


def test_bandwidth_ignores_steps_between_pairs():
    levels = np.repeat(np.arange(25) % 2 * 100 + 50, 2)[:, None, None, None]
    samples = noisy(np.zeros((1, 16, 16)) + 20, 50, 3) + levels.astype(np.uint8)
    assert bandwidths(strip_major(samples), 0.5).mean() == pytest.approx(3, rel=0.06)


def test_each_pixel_queues_its_own_samples():
    random = np.random.default_rng(0)
    samples, oldest = np.zeros((2, 4, 3, 64), np.uint8), np.zeros((2, 64), np.uint8)
    accepted = random.random((20, 2, 64)) < np.array([[0.7], [1]])
    for value, accept in enumerate(accepted, start=1):
        push(samples, oldest, read_only(np.full((3, 2, 64), value, np.uint8)), accept)
    for strip, lane in np.ndindex(2, 64):
        queue = np.roll(samples[strip, :, 2, lane], -int(oldest[strip, lane]))
        np.testing.assert_array_equal(queue, np.flatnonzero(accepted[:, strip, lane])[-4:] + 1)


def test_each_interval_holds_one_random_pair():
    starts = np.array([starts_pair(frame, 5, seed=0) for frame in range(500)]).reshape(-1, 5)
    assert (starts.sum(axis=1) == 1).all()
    assert starts.any(axis=0).tolist() == [True, True, True, True, False]


def test_the_long_term_model_releases_what_the_selective_one_cannot():
    frames = noisy(np.full((8, 8, 3), 60), 200)
    frames[60:] += 100
    stuck = bgs.subtract(frames, method="kde", long_term=False)
    released = bgs.subtract(frames, method="kde", long_window=200)
    assert stuck[60:].all()
    assert released[60:90].all() and not released[-20:].any()


def test_bandwidth_follows_the_noise_as_samples_turn_over():
    method, place = (
        registry.create("kde", {"min_bandwidth": 0.5, "selective": False}),
        Place(0, range(8), 8, 25),
    )
    state = method.start(noisy(np.full((1, 8, 8), 128), 50, 1), place)
    method.step(state, noisy(np.full((1, 8, 8), 128), 100, 6), place, Save())
    assert state["bandwidth"].mean() == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize("name", ["kde", "foreground-adaptive"])
def test_objects_in_the_first_frames_are_found(name):
    frames, labels = moving_square(50, (60, 70), enters=0)
    assert f_measure(bgs.subtract(frames, method=name), labels) > 0.95
    assert f_measure(bgs.subtract(frames, method=name, start_share=0), labels) < 0.5


def test_a_shifted_scene_is_suppressed_and_an_object_is_not():
    picture = np.random.default_rng(0).uniform(0, 140, (24, 24, 3))
    frames = noisy(picture, 51)
    frames[-1] = np.roll(frames[-1], 1, axis=1)
    assert bgs.subtract(frames, method="kde")[-1].mean() > 0.8
    frames[-1, :, 0] = frames[0, :, 0]
    assert not bgs.subtract(frames, method="kde", displacement=True)[-1].any()
    frames[-1] = frames[0]
    frames[-1, 8:16, 8:16] = 250
    assert bgs.subtract(frames, method="kde", displacement=True)[-1].sum() == 64


@pytest.mark.parametrize(("channels", "threshold"), [(1, 2e-3), (3, 1e-9)])
def test_displacement_follows_the_formulas(channels, threshold):
    (samples, bandwidth, frame), strips = random_model(channels, 3, (30, 35))
    detected = plain_density(samples, bandwidth, frame) < threshold
    best = np.full(detected.shape, FLOOR)
    for (y, x), (dy, dx) in ((p, o) for p in np.argwhere(detected) for o in np.ndindex(5, 5)):
        row, column = y + dy - 2, x + dx - 2
        if 0 < (dy - 2) ** 2 + (dx - 2) ** 2 <= 5 and 0 <= row < 30 and 0 <= column < 35:
            density = plain_density(samples[..., row, column], bandwidth[:, row, column], frame[:, y, x])
            best[y, x] = min(max(best[y, x], density / threshold), CEILING)
    components, count = ndimage.label(detected, np.ones((3, 3)))
    moved = ndimage.mean(np.log(best), components, range(count + 1))[components] > np.log(COMPONENT_MEAN)
    expected = detected & ~(moved & (best > 1))
    assert 0 < expected.sum() < detected.sum()
    np.testing.assert_array_equal(without_displaced(detected, *strips, threshold), expected)


def test_a_darker_patch_is_shadow_and_another_colour_is_not():
    frames = noisy(np.full((8, 24, 3), (240, 180, 90)), 51)
    frames[-1, :, :8] = frames[-1, :, :8] * 0.8
    frames[-1, :, 8:16] = frames[-1, :, 8:16] * 0.4
    frames[-1, :, 16:] = (90, 180, 240)
    assert (bgs.subtract(frames, method="kde")[-1] == 1).all()
    assert (bgs.subtract(frames, method="kde", shadows=True)[-1] == np.repeat([2, 1, 1], 8)).all()


@pytest.mark.parametrize("rate", [0.002, 0.02])
@pytest.mark.parametrize("shape", [(48, 48), (48, 48, 3)])
def test_calibration_gives_the_rate_on_new_frames(rate, shape):
    frames = noisy(cv2.blur(np.random.default_rng(1).uniform(60, 190, shape), (3, 3)), 130, 8)
    model = bgs.fit(frames[:100], "kde", false_positive_rate=rate)
    masks = bgs.subtract(frames[100:], method="kde", model=model, window=10**6, long_term=False)
    assert masks.mean() == pytest.approx(rate, rel=0.25)


def test_bands_equal_the_whole_with_a_blind_long_term_model():
    method = registry.create("kde", {"selective": False, "shadows": True, "long_window": 40})
    tile = tile_of(method, moving_square(70, enters=50)[0])

    def masks(rows):
        band, place = tile[:, :, rows.start : rows.stop].copy(), Place(0, rows, 44, 25)
        return method.step(method.start(band[:50], place), band, place, Save()).mask

    np.testing.assert_array_equal(
        masks(range(20 - method.halo, 44))[:, method.halo :], masks(range(44))[:, 20:]
    )


def test_bad_requests_are_refused():
    frames = noisy(np.full((8, 8), 60), 4)
    with pytest.raises(UsageError, match="not both"):
        registry.create("kde", {"threshold": 1e-6, "false_positive_rate": 0.01})
    with pytest.raises(BgsError, match="two frames"):
        bgs.fit(frames[:1], "kde", false_positive_rate=0.01)
    with pytest.raises(BgsError, match="trained with another"):
        bgs.subtract(frames, method="kde", model=bgs.fit(frames, "kde", samples=10))
