"""Fuzzy measures, integrals, features, maintenance and learning."""

import cv2
import numpy as np
import pytest

import bgs
from bgs.errors import BgsError, UsageError
from bgs.methods import registry
from bgs.methods.base import Place, Save
from bgs.methods.fuzzy.comparison import Comparison
from bgs.methods.fuzzy.learning import median_frame
from bgs.methods.fuzzy.measures import NESTED, interaction, lambda_measure
from tests.scenes import f_measure, moving_square, tile_of

NAMES = ["choquet", "sugeno", "fuzzy-or"]


def integral(method, similarities):
    out = np.empty(np.shape(similarities)[1], np.float32)
    method.integral(np.array(similarities, np.float32), method.initial_measure(), out)
    return out


def similarities(frame, background, **parameters):
    comparison = Comparison(registry.create("choquet", parameters), background.astype(np.float32))
    return comparison.similarities(frame).reshape(3, *frame.shape[1:])


def random_images(channels=3):
    return np.random.default_rng(0).integers(0, 256, (2, channels, 70, 131), np.uint8)


def test_the_worked_example():
    weights = {"weights": "0.6,0.3,0.1"}
    methods = [registry.create(name, {} if name == "fuzzy-or" else weights) for name in NAMES]
    assert [integral(m, [[0.2], [0.9], [0.5]])[0] for m in methods] == pytest.approx([0.44, 0.4, 0.2])
    assert interaction((0.3, 0.3, 0.2)) == pytest.approx(0.8852, abs=1e-4)
    assert interaction((0.5, 0.25, 0.25)) == 0


@pytest.mark.parametrize("seed", range(8))
def test_integrals_over_a_lambda_measure_equal_their_sorted_forms(seed):
    random = np.random.default_rng(seed)
    weights, h = tuple(random.uniform(0.02, 0.9, 3)), random.random((3, 50))
    measure = lambda_measure(weights)
    assert measure[[0, 1, 2, 4, 7]] == pytest.approx([0, *weights, 1])
    ordered = np.sort(h, axis=0)
    above = measure[np.cumsum(1 << np.argsort(h, axis=0)[::-1], axis=0)[::-1]]
    choquet, sugeno = (registry.create(name, {"weights": weights, "measure": "lambda"}) for name in NAMES[:2])
    np.testing.assert_allclose(
        integral(choquet, h), (np.diff(ordered, axis=0, prepend=0) * above).sum(0), 1e-4
    )
    np.testing.assert_allclose(integral(sugeno, h), np.minimum(ordered, above).max(axis=0), 1e-4)


def features(image, space):
    r, g, b = image.astype(float)
    luma = 0.299 * r + 0.587 * g + 0.114 * b
    return {
        "rgb": [r, g, b],
        "ohta": [(r + g + b) / 3, (r - b) / 2 + 128, (2 * g - r - b) / 4 + 128],
        "ycrcb": [luma, 0.713 * (r - luma) + 128, 0.564 * (b - luma) + 128],
    }[space]


@pytest.mark.parametrize("space", ["rgb", "ohta", "ycrcb"])
def test_colour_similarities_are_ratios(space):
    new, old = (np.array(features(image, space)) + 8 for image in random_images())
    found = similarities(*random_images(), space=space, texture="none")
    np.testing.assert_allclose(found, np.minimum(new, old) / np.maximum(new, old), 1e-4)


def test_hue_is_compared_round_the_circle():
    images = random_images()
    new, old = (cv2.cvtColor(np.moveaxis(np.float32(image), 0, -1), cv2.COLOR_RGB2HSV) for image in images)
    found = similarities(*images, space="hsv", texture="none", dark_offset=0.001)
    vivid = (np.ptp(images, axis=1) >= 32).all(axis=0)
    angle = abs((new[..., 0] - old[..., 0] + 180) % 360 - 180)
    np.testing.assert_allclose(found[2][vivid], 1 - angle[vivid] / 180, atol=1e-4)
    for row, channel, offset in ((0, 2, 0), (1, 1, 0.5)):
        a, b = new[..., channel] + offset, old[..., channel] + offset
        np.testing.assert_allclose(found[row], np.minimum(a, b) / np.maximum(a, b), atol=1e-3)


@pytest.mark.parametrize("margin", [0, 3])
def test_texture_compares_binary_patterns(margin):
    images = random_images(1)
    padded = np.pad(images[:, 0].astype(int), ((0, 0), (1, 1), (1, 1)), "edge")
    ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    bits = np.array([padded[:, y : y + 70, x : x + 131] + margin >= images[:, 0] for y, x in ring])
    codes = np.tensordot(2 ** np.arange(8), bits, 1) + 1e-6
    hamming, ratio = (
        similarities(*images, texture=t, texture_margin=margin)[0] for t in ("hamming", "ratio")
    )
    np.testing.assert_array_equal(hamming, (bits[:, 0] == bits[:, 1]).mean(axis=0))
    np.testing.assert_allclose(ratio, codes.min(axis=0) / codes.max(axis=0), atol=1e-5)


@pytest.mark.parametrize("maintenance", ["blind", "selective", "fuzzy", "fuzzy-local"])
def test_maintenance_follows_its_rule(maintenance):
    method, place = registry.create("choquet", {"maintenance": maintenance}), Place(0, range(70), 70, 25)
    old, new = random_images()
    state = method.start(old[None], place)
    output = method.step(state, new[None], place, Save(score=True))
    value = 1 - output.score[0]
    membership = {
        "blind": 1,
        "selective": 1 - output.mask[0],
        "fuzzy": value.max() * (value - value.min()) / np.ptp(value),
        "fuzzy-local": value,
    }[maintenance]
    rate = membership * 0.01 + (1 - membership) * 0.001
    np.testing.assert_allclose(state["background"], old + rate * (new - old.astype(float)), atol=1e-4)


def test_the_blind_error_decays_geometrically():
    method, place = registry.create("choquet", {"maintenance": "blind"}), Place(0, range(2), 2, 25)
    state = method.start(np.full((1, 1, 2, 2), 50, np.uint8), place)
    method.step(state, np.full((40, 1, 2, 2), 150, np.uint8), place, Save())
    np.testing.assert_allclose(150 - state["background"], 100 * 0.99**40, 1e-4)


@pytest.mark.parametrize("parameters", [{"maintenance": "blind"}, {"texture": "none", "smooth": False}])
def test_a_band_with_its_halo_equals_the_whole(parameters):
    method = registry.create("choquet", parameters)
    tile = tile_of(method, moving_square()[0])

    def scores(rows):
        band, place = tile[:, :, rows.start : rows.stop].copy(), Place(0, rows, 44, 25)
        return method.step(method.start(band[:9], place), band, place, Save(score=True)).score

    np.testing.assert_array_equal(
        scores(range(20 - method.halo, 44))[:, method.halo :], scores(range(44))[:, 20:]
    )


@pytest.mark.parametrize("count", [1, 5, 15])
def test_median_frame(count):
    frames = np.random.default_rng(count).integers(0, 256, (count, 3, 4, 5), np.uint8)
    np.testing.assert_array_equal(median_frame(frames), np.median(frames, axis=0))


@pytest.mark.parametrize("name", NAMES[:2])
def test_learning_finds_the_criterion_that_tells(name):
    random = np.random.default_rng(0)
    labels = moving_square(40, enters=0)[1]
    video = 140 + random.normal(0, (30, 30, 2), (*labels.shape, 3))
    video[labels == 1, 2] = 90
    frames, parameters = (
        video.clip(0, 255).astype(np.uint8),
        {"space": "rgb", "texture": "none", "smooth": False},
    )
    model = bgs.fit(frames, name, labels=labels, **parameters)
    measure = model["measure"]
    assert all(0 <= measure[subset] <= measure[larger] <= 1 for subset, larger in NESTED)
    assert measure[4] > measure[3]
    assert f_measure(bgs.subtract(frames, method=name, **parameters), labels) < 0.5
    assert f_measure(bgs.subtract(frames, method=name, model=model, **parameters), labels) > 0.95


@pytest.mark.parametrize("labels", [None, np.full((48, 44, 37), 255, np.uint8)])
def test_learning_needs_labels(labels):
    with pytest.raises(BgsError, match="labelled frames"):
        bgs.fit(moving_square()[0], "choquet", labels=labels)


@pytest.mark.parametrize("weights", ["0.5,0.5", "a,b,c", "0,0,0", "2,0.1,0.1"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(UsageError, match="weights"):
        registry.create("choquet", {"weights": weights})
