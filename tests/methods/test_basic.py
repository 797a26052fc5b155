"""The basic methods against NumPy written from their formulas."""

import numpy as np
import pytest

from bgs.methods import registry
from tests.scenes import step_through

both_channels = pytest.mark.parametrize("channels", [1, 3])


def noise(channels, frames=30):
    """Wide enough to cross a block of pixels."""
    return np.random.default_rng(0).normal(120, 18, (frames, channels, 3, 190)).clip(0, 255).astype(np.uint8)


def assert_differences_from(output, tile, backgrounds):
    score = np.abs(tile - np.asarray(backgrounds, float)).max(axis=1)
    np.testing.assert_allclose(output.score, score, atol=1e-3)
    np.testing.assert_allclose(output.background, backgrounds, atol=0.501)
    np.testing.assert_array_equal(output.mask, output.score > 25)
    assert 0 < output.mask.mean() < 1


@both_channels
def test_frame_difference(channels):
    tile = noise(channels)
    output, _ = step_through(registry.create("frame-difference"), tile)
    assert_differences_from(output, tile, [tile[0], *tile[:-1]])


@both_channels
def test_mean_is_fixed_after_its_frames(channels):
    tile = noise(channels)
    output, _ = step_through(registry.create("mean", {"frames": 10}), tile)
    assert_differences_from(output, tile, [tile[: np.clip(t, 1, 10)].mean(axis=0) for t in range(len(tile))])


@both_channels
@pytest.mark.parametrize(("maintenance", "share"), [("blind", 1), ("selective", 0.1)])
def test_running_average(channels, maintenance, share):
    tile = noise(channels)
    output, _ = step_through(
        registry.create("running-average", {"rate": 0.1, "maintenance": maintenance}), tile
    )
    images = [tile[0].astype(float)]
    for t, frame in enumerate(tile[:-1]):
        rate = max(1 / (t + 1), 0.1) * np.where(output.mask[t], share, 1)
        images.append(images[-1] + rate * (frame - images[-1]))
    assert_differences_from(output, tile, images)


def test_blind_error_decays_geometrically_after_a_step():
    tile = np.repeat(np.uint8([20, 220]), 150).reshape(-1, 1, 1, 1)
    output, _ = step_through(registry.create("running-average", {"maintenance": "blind"}), tile)
    np.testing.assert_allclose(output.score[150:].ravel(), 200 * 0.99 ** np.arange(150), rtol=1e-4)


@both_channels
@pytest.mark.parametrize(("samples", "stride"), [(7, 1), (4, 3), (1, 2)])
def test_median(channels, samples, stride):
    tile = noise(channels)
    output, _ = step_through(registry.create("median", {"samples": samples, "stride": stride}), tile)
    kept = (tile[: max(t, 1) : stride][-samples:] for t in range(len(tile)))
    assert_differences_from(output, tile, [np.sort(k, axis=0)[(len(k) - 1) // 2] for k in kept])


@both_channels
@pytest.mark.parametrize("grey_as_colour", [False, True])
def test_gaussian(channels, grey_as_colour):
    tile = noise(channels)
    if grey_as_colour:  # a singular covariance, and a large one
        tile[:] = np.clip(6 * (tile[:, :1] - 100.0), 0, 255)
    method = registry.create("gaussian", {"training": 8, "rate": 0.05, "foreground_share": 0.2})
    output, _ = step_through(method, tile)
    pixels = tile.transpose(0, 2, 3, 1)[..., None].astype(float)
    mean = pixels[:8].mean(axis=0)
    covariance = np.mean((pixels[:8] - mean) * (pixels[:8] - mean).mT, axis=0)
    for t, x in enumerate(pixels):
        error = x - mean
        score = (error.mT @ np.linalg.solve(covariance + 4 * np.eye(channels), error))[..., 0, 0]
        np.testing.assert_allclose(output.score[t], score, rtol=1e-2, atol=1e-3)
        np.testing.assert_allclose(output.background[t], mean[..., 0].transpose(2, 0, 1), atol=0.51)
        rate = np.where(output.mask[t], 0.01, 0.05)[..., None, None]
        mean, covariance = mean + rate * error, (1 - rate) * (covariance + rate * error * error.mT)
    np.testing.assert_array_equal(output.mask, output.score > (9 if channels == 1 else 14.2))
