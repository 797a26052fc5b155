"""The four variants against a plain version of the formulas."""

import numpy as np
import pytest

import bgs
from bgs.methods import registry
from bgs.methods.base import Place, Save

VARIANTS = [(False, False), (True, False), (False, True), (True, True)]


def camouflaged(channels=3, seed=0, shape=(22, 21)):
    """80 empty frames as a tile, and one with a square whose colours straddle the threshold."""
    random = np.random.default_rng(seed)
    video = 100 + random.normal(0, 3, (81, channels, *shape))
    video[-1, :, 5:17, 4:16] += random.normal(13 if channels == 1 else 12, 3, (channels, 12, 12))
    return np.rint(video).astype(np.uint8)


def last_frame(tile, rows=None, **parameters):
    method = registry.create("foreground-adaptive", {"bandwidth": 3, "start_share": 0} | parameters)
    rows = rows or range(tile.shape[2])
    band, place = tile[:, :, rows.start : rows.stop].copy(), Place(0, rows, tile.shape[2], 25)
    output = method.step(method.start(band[:80], place), band[80:], place, Save(score=True))
    return output.mask[0], output.score[0]


def plain_labels(frame, background_density, foreground_model, markov):
    uniform, frame = 256.0 ** -len(frame), np.moveaxis(frame, 0, -1).astype(float)
    labels = background_density < 0.35 * uniform
    rows, columns = np.indices(labels.shape)
    for _ in range(5):
        before = labels.copy()
        for y, x in sorted(np.ndindex(labels.shape), key=lambda at: (at[0] % 2, at[1] % 2)):
            distance = np.maximum(abs(rows - y), abs(columns - x))
            around = frame[before & (distance > 0) & (distance <= 3) & foreground_model]
            kernels = np.exp(-((around - frame[y, x]) ** 2) / 18) / np.sqrt(18 * np.pi)
            density = (uniform + kernels.prod(axis=1).sum()) / (1 + len(around))
            vote = markov * (2 * labels[distance == 1] - 1).sum()
            labels[y, x] = background_density[y, x] / density < 0.35 * np.exp(vote)
    return labels


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("foreground_model", "markov"), VARIANTS)
def test_follows_the_formulas(channels, foreground_model, markov):
    tile = camouflaged(channels)
    density = 256.0**-channels / np.exp(last_frame(tile, foreground_model=False, markov=False)[1])
    kernels = np.exp(-((tile[:80] - tile[80].astype(float)) ** 2) / 18) / np.sqrt(18 * np.pi)
    np.testing.assert_allclose(density, kernels.prod(axis=1).mean(axis=0), rtol=0.032, atol=2e-30)
    mask, _ = last_frame(tile, foreground_model=foreground_model, markov=markov)
    np.testing.assert_array_equal(mask, plain_labels(tile[-1], density, foreground_model, markov))


def test_an_infinite_temperature_without_a_foreground_model_is_plain_kde():
    frames = np.moveaxis(camouflaged(), 1, -1)
    plain = {"samples": 80, "start_share": 0, "min_bandwidth": 5, "threshold": 0.35 / 256**3}
    expected = bgs.subtract(frames, method="kde", window=10**6, long_term=False, **plain)[-1]
    assert 0 < expected.sum() < 144
    mask, _ = last_frame(camouflaged(), bandwidth=5, foreground_model=False, gamma=1e300)
    np.testing.assert_array_equal(mask, expected)


def test_each_part_fills_holes():
    masks = [last_frame(camouflaged(), foreground_model=f, markov=m)[0] for f, m in VARIANTS]
    alone, modelled, smoothed, both = (144 - mask[5:17, 4:16].sum() for mask in masks)
    assert alone > 2 * max(modelled, smoothed, both)


@pytest.mark.parametrize(("foreground_model", "markov"), VARIANTS)
def test_a_band_with_its_halo_equals_the_whole(foreground_model, markov):
    tile = np.tile(camouflaged(), (1, 1, 3, 1))
    parameters = {"foreground_model": foreground_model, "markov": markov, "selective": False, "iterations": 2}
    halo = registry.create("foreground-adaptive", parameters).halo
    band = last_frame(tile, range(31 - halo, 66), **parameters)
    for part, whole in zip(band, last_frame(tile, **parameters), strict=True):
        np.testing.assert_array_equal(part[halo:], whole[31:])


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_a_lasting_change_is_absorbed_after_the_patience(shape):
    frames = np.full((200, *shape), 60, np.uint8)
    frames[80:] = 160
    masks = bgs.subtract(frames, method="foreground-adaptive", patience=60)
    assert masks[80:140].all() and not masks[170:].any()
