"""The fixed subspace models against dense references written from the formulas."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg

import bgs
from bgs.errors import BgsError, UsageError
from bgs.methods import registry
from bgs.methods.base import Place, Save
from bgs.numerics.blocked import LocalBlocked

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def lit_scene(frames=40, shape=(44, 9), objects=True, seed=0):
    """Two lamps of changing strength, and a bright bar that lingers near the top."""
    random = np.random.default_rng(seed)
    ground, lamps = random.uniform(60, 110, shape), random.uniform(-1, 1, (2, *shape))
    truth = ground + np.tensordot(random.normal(0, (12, 7), (frames, 2)), lamps, 1)
    labels = np.zeros((frames, *shape), np.uint8)
    for t in range(frames if objects else 0):
        labels[t, 3 * (t % 5) : 3 * (t % 5) + 6] = t % 4 > 0
    video = np.where(labels, 240, truth) + random.normal(0, 1, truth.shape)
    return np.rint(video).clip(0, 255).astype(np.uint8)[:, None], labels, truth


def fit(name, tile, labels=None, **parameters):
    return registry.create(name, parameters).train(LocalBlocked.from_tile(tile, labels=labels))


def apply(name, model, tile):
    method, place = registry.create(name), Place(0, range(tile.shape[2]), tile.shape[2], 25)
    return method.step(method.start(tile[:1], place, model), tile, place, Save(True, True))


def vectors(model):
    return model["basis"].reshape(len(model["basis"]), -1).astype(float)


def assert_same_span(model, columns):
    found = vectors(model)
    np.testing.assert_allclose(found @ found.T, np.eye(columns.shape[1]), atol=1e-5)
    assert scipy.linalg.subspace_angles(found.T, columns).max() < 1e-3


def dense_samples(tile, labels):
    frames, objects = tile.reshape(len(tile), -1).astype(float), labels.reshape(len(tile), -1) == 1
    mean = np.ma.array(frames, mask=objects).mean(axis=0).data
    painted = np.where(objects, mean, frames)
    return frames, painted, mean, objects.any(axis=1)


def dense_scatters(tile, labels, mode):
    frames, painted, mean, occupied = dense_samples(tile, labels)
    if mode == "margin":
        u, f = painted - mean, frames - painted
        return u.T @ u / len(u), f.T @ f / len(f)
    classes = [painted, frames[occupied]]
    everything = np.concatenate(classes)
    gaps = [(len(c) / len(everything), c.mean(axis=0) - everything.mean(axis=0)) for c in classes]
    within = sum(len(c) / len(everything) * np.cov(c.T, bias=True) for c in classes)
    return sum(prior * np.outer(gap, gap) for prior, gap in gaps), within


@pytest.mark.parametrize("channels", [1, 3])
def test_pca_matches_the_svd_and_its_projection(channels):
    tile = np.concatenate([lit_scene(shape=(44, 31), seed=seed)[0] for seed in range(channels)], axis=1)
    model = fit("pca", tile, rank=4)
    frames = tile.reshape(len(tile), -1).astype(float)
    mean = frames.mean(axis=0)
    _, values, rows = np.linalg.svd(frames - mean, full_matrices=False)
    assert_same_span(model, rows[:4].T)
    np.testing.assert_allclose(model["eigenvalues"], values[:4] ** 2 / len(tile), rtol=1e-5)

    background = (mean + (frames - mean) @ rows[:4].T @ rows[:4]).clip(0, 255).reshape(tile.shape)
    output = apply("pca", model, tile)
    np.testing.assert_allclose(output.score, np.abs(tile - background).max(axis=1), atol=0.01)
    np.testing.assert_allclose(output.background, background, atol=0.51)
    np.testing.assert_array_equal(output.mask, output.score > 25)


def test_a_frame_in_the_subspace_has_no_residual():
    tile = lit_scene(frames=6)[0] // 4 * 2
    between = tile[:1] // 2 + tile[3:4] // 2
    assert apply("pca", fit("pca", tile), between).score.max() < 1e-3


@pytest.mark.parametrize("name", ["mmc", "immc", "lda"])
def test_labels_with_no_foreground_give_pca(name):
    tile, labels, _ = lit_scene(objects=False)
    assert_same_span(fit(name, tile, labels, rank=3), vectors(fit("pca", tile, rank=3)).T)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("mode", "rank"), [("margin", 4), ("literal", 1)])
def test_mmc_matches_the_dense_eigenproblem(mode, rank, seed):
    tile, labels, _ = lit_scene(seed=seed)
    labels[labels.any(axis=(1, 2)), -12:] = 1  # a steady object, so that the class means differ enough
    tile[labels[:, None] == 1] = 240
    wanted, unwanted = dense_scatters(tile, labels, mode)
    values, columns = np.linalg.eigh(wanted - unwanted)
    model = fit("mmc", tile, labels, mode=mode, rank=4)
    assert_same_span(model, columns[:, -rank:])
    np.testing.assert_allclose(model["eigenvalues"], values[::-1][:rank], rtol=1e-4)


@pytest.mark.parametrize(("mode", "rank"), [("margin", 2), ("literal", 1)])
def test_lda_matches_the_dense_generalised_eigenproblem(mode, rank):
    tile, labels, _ = lit_scene()
    wanted, unwanted = dense_scatters(tile, labels, mode)
    frames, painted, mean, _ = dense_samples(tile, labels)
    span = np.linalg.matrix_rank(np.concatenate([frames, painted]) - mean)
    ridge = 1e-3 * np.trace(unwanted) / span
    _, columns = scipy.linalg.eigh(wanted, unwanted + ridge * np.eye(len(wanted)))
    assert_same_span(fit("lda", tile, labels, mode=mode, rank=2), columns[:, -rank:])


def test_labels_keep_lingering_objects_out_of_the_background():
    tile, labels, truth = lit_scene()

    def error(name):
        return np.sqrt(np.mean((apply(name, fit(name, tile, labels), tile).background[:, 0] - truth) ** 2))

    assert max(error("mmc"), error("lda")) < error("pca") / 5


def test_a_pixel_that_is_always_covered_takes_the_nearest_background_even_from_another_block():
    tile = np.broadcast_to(np.arange(60, dtype=np.uint8)[:, None], (5, 1, 60, 4)).copy()
    labels = np.zeros((5, 60, 4), np.uint8)
    labels[:, 18:42], tile[:, :, 18:42] = 1, 250
    model = fit("mmc", tile, labels)
    np.testing.assert_array_equal(model["mean"][0, 17:43, 0], [17] * 13 + [42] * 13)
    np.testing.assert_array_equal(apply("mmc", model, tile).mask, labels)


def test_shadows_and_unlabelled_pixels_count_only_where_there_is_nothing_better():
    tile = np.array([[100, 40], [10, 50], [200, 250]], np.uint8).reshape(3, 1, 1, 2)
    labels = np.array([[0, 255], [2, 255], [255, 1]], np.uint8).reshape(3, 1, 2)
    np.testing.assert_array_equal(fit("mmc", tile, labels)["mean"].ravel(), [100, 45])


@pytest.mark.parametrize("name", ["mmc", "lda"])
def test_literal_mode_without_foreground_keeps_only_the_mean(name):
    tile, labels, _ = lit_scene(objects=False)
    output = apply(name, fit(name, tile, labels, mode="literal"), tile)
    np.testing.assert_allclose(output.background[7], tile.mean(axis=0), atol=0.51)


@pytest.mark.parametrize("name", ["mmc", "immc", "lda"])
def test_labels_with_no_background_are_refused(name):
    tile, labels, _ = lit_scene()
    with pytest.raises(BgsError, match="no background"):
        fit(name, tile, np.ones_like(labels))


@pytest.mark.parametrize("name", ["mmc", "lda"])
def test_supervised_methods_refuse_to_start_without_labels(name):
    with pytest.raises(UsageError, match=f"{name} learns from labelled frames"):
        apply(name, None, lit_scene()[0])


def test_immc_labels_its_own_training_frames():
    tile, labels, _ = lit_scene()
    guessed, told = fit("immc", tile, rank=2), fit("immc", tile, labels, rank=2)
    assert np.abs(guessed["mean"] - told["mean"]).mean() < 1
    assert scipy.linalg.subspace_angles(vectors(guessed).T, vectors(told).T).max() < 0.3


class Remote(LocalBlocked):
    """Pickles what a cluster would send, and keeps the size of the largest message."""

    largest = 0

    def map(self, function, *args):
        return [self.sent(result) for result in super().map(self.sent(function), *self.sent(args))]

    def sent(self, value):
        message = pickle.dumps(value)
        self.largest = max(self.largest, len(message))
        return pickle.loads(message)


def test_training_moves_and_allocates_little():
    tile, labels, _ = lit_scene(frames=40, shape=(320, 640))
    method, matrix = registry.create("mmc", {"rank": 2}), Remote.from_tile(tile, labels=labels)
    tracemalloc.start()
    model = method.train(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.largest < model["basis"].nbytes / 3
    assert peak < 3 * tile.nbytes  # its samples as float64 would take 16 times
    for name, array in fit("mmc", tile, labels, rank=2).items():
        np.testing.assert_array_equal(model[name], array, strict=True)


@pytest.mark.parametrize("name", ["pca", "immc"])
def test_what_is_not_a_subspace_model_is_refused(name):
    frames = np.random.default_rng(0).integers(0, 256, (6, 8, 9), np.uint8)
    model = bgs.fit(frames, "pca")
    for wrong, message in [
        (bgs.fit(frames, "st-flow"), "another method"),
        (model | {"basis": model["basis"][..., :4]}, "has shape"),
        ("model.zarr", "bgs.fit"),
    ]:
        with pytest.raises(BgsError, match=message):
            bgs.subtract(frames, name, model=wrong)
