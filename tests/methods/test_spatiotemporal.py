"""Derivative models against plain linear algebra, and on drifting textures."""

import cv2
import numpy as np
import pytest

import bgs
from bgs.errors import BgsError
from bgs.methods import registry
from bgs.methods.spatiotemporal import kernels

NAMES = list(registry.FAMILIES["spatio-temporal"])
UPPER = np.triu_indices(3)


def drifting(right, down, frames, seed=0, shape=(40, 40)):
    """A smooth texture, a sum of waves, that moves by these pixels a frame."""
    random = np.random.default_rng(seed)
    t, y, x = np.indices((frames, *shape))
    waves = zip(random.uniform(0.2, 0.5, 8), np.arange(8) * np.pi / 8, random.uniform(0, 7, 8), strict=True)
    video = sum(
        np.sin(k * (np.cos(a) * (x - right * t) + np.sin(a) * (y - down * t)) + p) for k, a, p in waves
    )
    return np.rint(128 + 15 * video).astype(np.uint8)


def observed(name, measurements, **parameters):
    """The model of (time, 3, row, column) measurements, and their scores as they were learned."""
    method = registry.create(name, parameters)
    model, scores = method.untrained(measurements.shape[2:]), np.empty_like(measurements[:, 0])
    for t, z in enumerate(measurements):
        method.observe(model, z, 1 / (t + 1), scores[t])
    return model, scores


def test_derivatives_refer_to_the_instant_between_frames():
    previous, current = np.random.default_rng(0).random((2, 9, 21), np.float32)
    z = np.empty((3, 9, 21), np.float32)
    kernels.differentiate(previous, current, z)
    down, across = np.gradient(np.pad((previous + current) / 2, 1, "edge"))
    np.testing.assert_allclose(z, [across[1:-1, 1:-1], down[1:-1, 1:-1], current - previous], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_single_models_follow_the_formulas(seed):
    random = np.random.default_rng(seed)
    rotation = np.linalg.qr(random.normal(size=(3, 3)))[0]
    z = np.float32(random.normal((2, 1, 0), (20, 9, 2), (201, 3)) @ rotation)
    past, last = z[:-1].astype(float), z[-1]
    covariance, moments = np.cov(past.T, bias=True) + np.eye(3), past.T @ past / 200 + np.eye(3)
    error, (values, vectors) = last - past.mean(axis=0), np.linalg.eigh(moments)
    flow = np.append(np.linalg.solve(moments[:2, :2], -moments[:2, 2]), 1)
    expected = {
        "st-gaussian": error @ np.linalg.solve(covariance, error),
        "st-flow": (flow @ last) ** 2 / (flow @ moments @ flow),
        "st-plane": (vectors[:, 0] @ last) ** 2 / values[0],
    }
    for name, score in expected.items():
        model, scores = observed(name, z[..., None, None])
        assert scores[-1, 0, 0] == pytest.approx(score, rel=0.01, abs=0.01)
    batch = [*z.mean(axis=0), *np.cov(z.T, bias=True)[UPPER]]
    np.testing.assert_allclose(model["gaussian"].ravel(), batch, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["st-mixture", "st-cascade"])
def test_mixtures_learn_two_motions_and_reject_their_average(name):
    random = np.random.default_rng(0)
    z = np.float32(random.choice([-40, 40], (200, 1, 4, 4)) + random.normal(0, 1, (200, 3, 4, 4)))
    z[-3:] = 0
    model, scores = observed(name, z)
    assert scores[100:-3].mean() < 3
    assert scores[-3:].min() > 100  # a young mode does not explain itself
    assert (np.sort(model["weights"], axis=0)[1:] > 0.3).all()


@pytest.mark.parametrize(("cascade", "learner"), [(False, 1), (True, 0)])
def test_a_cascade_teaches_the_first_match_and_a_mixture_the_nearest(cascade, learner):
    distances, weights, counts = np.float32([[5, 1, 9], [0.4, 0.4, 0.2], [9, 9, 9]])[..., None, None]
    scores = np.empty((1, 1), np.float32)
    kernels.assign(distances, weights, counts, np.float32(7), np.float32(0.01), cascade, scores)
    assert scores == 1
    assert distances.ravel() == pytest.approx(0.1 * np.eye(3)[learner])


@pytest.mark.parametrize("name", ["st-flow", "st-plane", "st-mixture"])
def test_training_reports_the_flow(name):
    model = bgs.fit(drifting(0.3, -0.2, 100), name)
    assert model["flow"].shape == (2, 40, 40)
    np.testing.assert_allclose(np.median(model["flow"][:, 5:-5, 5:-5], axis=(1, 2)), [0.3, -0.2], atol=0.02)


def test_still_ground_is_more_specific_than_moving():
    frames = drifting(0.5, 0, 40)
    frames[:, :20] = frames[0, :20]
    specificity = bgs.fit(frames, "st-gaussian")["specificity"]
    assert specificity[:15].max() < 0.01 < 1 < specificity[25:].min()


@pytest.mark.parametrize("name", NAMES)
def test_a_patch_against_the_drift_outscores_one_with_it(name):
    frames = drifting(0.8, 0, 120)
    model = bgs.fit(frames[:100], name)
    scores = []
    for speed in (0.8, -0.8):
        frames[100:, 8:32, 8:32] = drifting(speed, 0, 20, seed=1, shape=(24, 24))
        result = bgs.subtract(frames[100:], method=name, model=model, rate=0, save="score")
        scores.append(result.score[:, 13:27, 13:27].mean())
    assert scores[1] > 2 * scores[0]


def test_scores_are_capped_and_integrated():
    frames = np.full((8, 12, 12), 50, np.uint8)
    model = bgs.fit(frames, "st-gaussian")
    frames[4:] = 200
    result = bgs.subtract(frames, method="st-gaussian", model=model, rate=0, integration=0.2, save="score")
    np.testing.assert_allclose(result.score[:, 6, 6], [0, 0, 0, 0, *(6 * 0.8 ** np.arange(4))], atol=1e-4)


def test_colour_footage_is_analysed_in_grey():
    grey = drifting(0.5, 0, 12)
    colour = np.stack([cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) for frame in grey])
    results = [bgs.subtract(f, method="st-flow", colour="rgb", save="score").score for f in (grey, colour)]
    np.testing.assert_array_equal(*results)


def test_bad_training_and_wrong_models_are_refused():
    frames = drifting(0.5, 0, 4)
    with pytest.raises(BgsError, match="two frames"):
        bgs.fit(frames[:1], "st-flow")
    with pytest.raises(BgsError, match="another method"):
        bgs.subtract(frames, method="st-plane", model=bgs.fit(frames, "st-flow"))


@pytest.mark.parametrize("name", ["st-gaussian", "st-plane"])
def test_cache_bands_leave_the_scores_alone(name, monkeypatch):
    frames = drifting(0.5, 0.2, 12)
    whole = bgs.subtract(frames, method=name, save="score").score
    monkeypatch.setattr("bgs.methods.spatiotemporal.method.BAND_PIXELS", 7 * 40)
    np.testing.assert_array_equal(bgs.subtract(frames, method=name, save="score").score, whole)
