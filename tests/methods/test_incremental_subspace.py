"""The subspace models that learn as they go, against plain references and scenes with known answers."""

import numpy as np
import pytest
import scipy.optimize

from bgs.methods import registry
from bgs.methods.base import Place, Save
from bgs.methods.robust_pca.reprocs import least_l1
from bgs.methods.subspace import immc
from bgs.methods.subspace.ica import unmix
from bgs.methods.subspace.irt import from_patches, to_patches
from bgs.methods.subspace.probes import huber_fit, probe_positions
from bgs.methods.subspace.projection import inner_products, mix_in_place
from tests.scenes import f_measure

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TRACKING = ["immc", "ica", "inmf", "orpca", "reprocs"]
SHAPE = (30, 40)


def film(video, seed=1):
    noise = np.random.default_rng(seed).normal(0, 1, video.shape)
    return np.rint(video + noise).clip(0, 255).astype(np.uint8)[:, None]


def ground(frames, seed=0):
    return np.repeat(np.random.default_rng(seed).uniform(40, 120, (1, *SHAPE)), frames, axis=0)


def add_square(video, first):
    labels = np.zeros(video.shape, np.uint8)
    for t in range(first, len(video)):
        labels[t, 10:18, 3 * t % 32 : 3 * t % 32 + 8] = 1
    video[labels == 1] = 250
    return labels


class Run:
    def __init__(self, name, training, /, **parameters):
        self.method = registry.create(name, parameters)
        self.place = Place(0, range(training.shape[2]), training.shape[2], 25)
        self.state = self.method.start(training, self.place)

    def step(self, tile):
        output = self.method.step(self.state, tile, self.place, Save(True, True))
        self.place = self.place._replace(frame=self.place.frame + len(tile))
        return output


@pytest.mark.parametrize("name", [*TRACKING, "irt"])
def test_follows_a_slow_change_of_light(name):
    video = ground(300) * np.linspace(1, 1.5, 300)[:, None, None]
    labels = add_square(video, 280)
    tile = film(video)
    assert f_measure(Run(name, tile[:30], threshold=25).step(tile).mask, labels) > 0.97


@pytest.mark.parametrize("name", [*TRACKING, "irt"])
def test_objects_in_the_training_frames_leave_no_ghost(name):
    video = ground(40)
    labels = add_square(video, 0)
    tile = film(video)
    assert f_measure(Run(name, tile).step(tile).mask, labels) > 0.97


@pytest.mark.parametrize("name", ["immc", "inmf", "orpca", "reprocs"])
def test_a_lamp_switched_during_training_is_learned_as_light(name):
    video = 2 * ground(70)
    video[10:22] *= np.linspace(0.8, 0.2, SHAPE[1])
    video[55:] = video[10]
    labels = add_square(video, 58)
    tile = film(video)
    assert f_measure(Run(name, tile[:40]).step(tile).mask, labels) > 0.9


@pytest.mark.parametrize("name", TRACKING)
@pytest.mark.parametrize("before", [0, 2], ids=["black", "another-view"])
def test_recovers_when_the_whole_view_changes(name, before):
    video = np.concatenate([before * ground(10, seed=5) ** 2 % 256, ground(50)])
    labels = add_square(video, 50)
    tile = film(video)
    tile[:10] *= before > 0
    assert f_measure(Run(name, tile[:10], restart=20).step(tile).mask[45:], labels[45:]) > 0.97


@pytest.mark.parametrize("name", ["immc", "ica", "inmf", "reprocs", "irt"])
def test_a_parked_object_fades_only_if_foreground_is_absorbed(name):
    video = ground(250)
    video[10:, :6, :6] += 45
    tile = film(video)
    kept, faded = (Run(name, tile[:10], absorb=share).step(tile).mask[-1, :6, :6] for share in (0, 1))
    assert kept.mean() > 0.9
    assert not faded.any()


def test_probes_cover_rows_and_columns_evenly():
    rows, columns = np.divmod(probe_positions(1080 * 1920), 1920)
    counts = np.histogram2d(rows, columns, bins=4)[0]
    assert counts.min() > 0.8 * counts.mean()


@pytest.mark.parametrize(("update", "rank", "leading"), [("span", 2, 2), ("span", 6, 3), ("recursion", 2, 2)])
def test_immc_converges_to_the_batch_vectors(update, rank, leading):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(6, 6))).Q
    samples = random.normal(0, [[3, 2, 1.3, 0.5, 0.5, 0.5], [0.3, 0.3, 0.3, 1, 1, 1]], (3000, 2, 6)) @ axes

    def batch(pairs):
        u, f = pairs[:, 0], pairs[:, 1]
        values, vectors = np.linalg.eigh((u.T @ u - f.T @ f) / len(pairs))
        return values[::-1], vectors.T[::-1]

    values, vectors = batch(samples[:10])
    state = {
        "vectors": np.zeros((rank + 2, 6), np.float32),
        "eigenvalues": values[:rank],
        "shift": np.zeros(()),
    }
    state["vectors"][:rank] = vectors[:rank]
    for count, pair in enumerate(samples[10:], start=11):
        state["vectors"][rank:] = pair
        immc.update_basis(state, np.diag([1.0, -1.0]), 1 / count, update)
    values, vectors = batch(samples)
    assert np.abs(np.sum(state["vectors"][:leading] * vectors[:leading], axis=1)).min() > 0.99
    np.testing.assert_allclose(state["eigenvalues"][:leading], values[:leading], rtol=0.1)


@pytest.mark.parametrize("update", ["span", "recursion"])
def test_immc_learns_a_new_lamp_and_stays_orthonormal(update):
    lamp = np.random.default_rng(3).uniform(-1, 1, SHAPE)
    video = ground(200) + 15 * np.sin(np.arange(200).clip(20) - 20)[:, None, None] * lamp
    tile = film(video)
    run = Run("immc", tile[:20], update=update, rank=3, training=20)
    assert run.step(tile).score[-20:].mean() < 1.2
    basis = run.state["vectors"][:3].reshape(3, -1)
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-4)


@pytest.mark.parametrize(("count", "size"), [(3, 5), (12, 1024), (25, 1300)])
def test_immc_kernels_equal_matrix_products(count, size):
    random = np.random.default_rng(count)
    vectors = random.standard_normal((count, size), np.float32)
    weights, old = random.standard_normal((count - 2, count), np.float32), vectors.astype(float)
    np.testing.assert_allclose(inner_products(vectors), old @ old.T, atol=1e-3)
    mix_in_place(weights, vectors)
    np.testing.assert_allclose(vectors, np.vstack([weights @ old, old[-2:]]), atol=1e-4)


def test_literal_immc_finds_the_gap_between_the_classes():
    video = ground(300)
    video[20::2, :6, :6] = 250
    tile = film(video)
    run = Run("immc", tile[:20], mode="literal", stride=1, training=20, absorb=0, threshold=10)
    run.step(tile[:24])
    gap = run.state["vectors"][-1].ravel()
    np.testing.assert_allclose(gap, (video[20] - video[0]).ravel(), atol=4)
    assert abs(run.state["vectors"][0].ravel() @ gap) / np.linalg.norm(gap) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_ica_recovers_the_gain_of_a_mixture(seed):
    random = np.random.default_rng(seed)
    reference, gain = random.uniform(0, 200, 4000), random.uniform(0.5, 1.5)
    # Objects that happen to cover the bright parts mislead least squares.
    objects = 80.0 * (random.random(4000) < 0.08 * (reference > 120))
    frame = gain * reference + 9 + objects + random.normal(0, 1, 4000)
    assert abs(unmix(reference, frame, 50) - gain) < abs(np.polyfit(reference, frame, 1)[0] - gain) / 2


def test_ica_cancels_a_sudden_gain_and_offset():
    video = ground(20)
    video[10:] = 1.7 * video[10:] - 15
    labels = add_square(video, 12)
    tile = film(video)
    np.testing.assert_array_equal(Run("ica", tile[:10]).step(tile).mask, labels)


def test_inmf_makes_the_multiplicative_update():
    tile = film(ground(12) * np.linspace(1, 1.2, 12)[:, None, None])
    run = Run("inmf", tile[:10], rate=0.1, rounds=5)
    images, products, moments = (
        run.state[k].reshape(2, -1).astype(float) for k in ("basis", "products", "moments")
    )
    run.step(tile[11:])
    weights, frame = run.state["weights"], tile[11].ravel()
    for _ in range(5):
        images *= (0.9 * products + 0.1 * np.outer(weights, frame)) / (
            (0.9 * moments + 0.1 * np.outer(weights, weights)) @ images
        )
    np.testing.assert_allclose(run.state["basis"].reshape(2, -1), images, rtol=1e-4)
    assert images.min() > 0 and weights.min() > 0
    assert np.abs(weights @ images - frame).mean() < 1


def shrink(values, limit):
    return np.sign(values) * np.maximum(np.abs(values) - limit, 0)


def test_orpca_matches_the_alternating_solution():
    video = ground(12) * np.linspace(1, 1.2, 12)[:, None, None]
    add_square(video, 10)
    tile = film(video)
    run = Run("orpca", tile[:10], rounds=50)
    basis, products, moments = (
        run.state[k].reshape(2, -1).astype(float) for k in ("basis", "products", "moments")
    )
    frame, sparse = tile[11].ravel(), 0.0
    ridge = 255 / np.sqrt(frame.size) * np.eye(2)
    for _ in range(500):
        coefficients = np.linalg.solve(basis @ basis.T + ridge, basis @ (frame - sparse))
        sparse = shrink(frame - coefficients @ basis, 2)
    np.testing.assert_allclose(
        run.step(tile[11:]).score.ravel(), np.abs(frame - coefficients @ basis), atol=0.01
    )
    moments = 0.99 * moments + np.outer(coefficients, coefficients)
    products = 0.99 * products + np.outer(coefficients, frame - sparse)
    expected = np.linalg.solve(moments + ridge, products)
    np.testing.assert_allclose(run.state["basis"].reshape(2, -1), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_reprocs_solves_the_constrained_l1_problem(seed):
    random = np.random.default_rng(seed)
    vectors = np.linalg.qr(random.normal(size=(24, 2))).Q.T
    values = random.normal(0, 30, 2) @ vectors + random.normal(0, 1, 24) + 40 * (np.arange(24) < 3)
    away = np.eye(24) - vectors.T @ vectors
    bound = {"type": "ineq", "fun": lambda z: 24 - np.sum((away @ (values - z[:24] + z[24:])) ** 2)}
    best = scipy.optimize.minimize(np.sum, np.zeros(48), bounds=[(0, None)] * 48, constraints=bound).x
    coefficients, limit = least_l1(vectors, values, np.zeros(2), noise=1, ridge=1e-9, rounds=100)
    np.testing.assert_allclose(
        shrink(values - coefficients @ vectors, limit), best[:24] - best[24:], atol=0.3
    )
    np.testing.assert_allclose(
        huber_fit(vectors, values, np.zeros(2), limit, 1e-9, 100), coefficients, atol=1e-3
    )


def test_reprocs_appends_a_new_direction_and_keeps_its_rank():
    lamp = np.random.default_rng(3).uniform(-1, 1, SHAPE)
    tile = film(ground(100) + 10 * np.sin(np.arange(100).clip(20) - 20)[:, None, None] * lamp)
    run = Run("reprocs", tile[:20], rank=3, period=20)
    errors = run.step(tile).score.mean(axis=(1, 2))
    assert errors[80:].mean() < 1.2 < 2 < errors[20:40].mean()
    basis = run.state["basis"].reshape(3, -1)
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 1, 1, 1), (3, 3, 13, 7), (1, 1, 45, 60)])
def test_patches_round_trip(shape):
    tile = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.testing.assert_array_equal(from_patches(to_patches(tile), shape), tile)


def test_irt_scores_a_patch_as_the_tensor_formulas_do():
    random = np.random.default_rng(0)
    modes = random.normal(0, 1, (12, 25)) * 0.75 ** np.arange(12)[:, None]
    tile = np.rint(120 + 5 * random.normal(size=(501, 12)) @ modes).astype(np.uint8).reshape(-1, 1, 5, 5)
    settings = {"unit": "patch", "reach": 0, "threshold": 255, "rate": 0.002, "refresh": 1, "rank": 4}
    run = Run("irt", tile[:1], column_rank=2, **settings)
    mean, history = tile[0, 0].astype(float), []
    for patch in tile[:500, 0]:
        history.append(patch - mean)
        mean += 0.002 * history[-1]
    weighted = np.array(history) * np.sqrt(0.998 ** np.arange(500))[::-1, None, None]

    def projector(unfolding, rank):
        vectors = np.linalg.svd(unfolding, full_matrices=False).Vh[:rank]
        return vectors.T @ vectors

    error = tile[500, 0] - mean
    columns, rows = (
        projector(weighted.transpose(0, 2, 1).reshape(-1, 5), 2),
        projector(weighted.reshape(-1, 5), 3),
    )
    sided = error - columns @ error @ rows
    whole = error.ravel() - projector(weighted.reshape(-1, 25), 4) @ error.ravel()
    expected = np.sqrt((np.sum(sided**2) + np.sum(whole**2)) / 50)
    np.testing.assert_allclose(run.step(tile).score[500], expected, rtol=0.05)


def test_irt_needs_its_reach_to_see_inside_a_flat_object():
    video = np.full((40, *SHAPE), 80.0) + np.random.default_rng(0).normal(0, 2, (40, 1, 1))
    video[30:, 10:20, 10:20] = 160
    tile = film(video)
    limited, unlimited = (
        Run("irt", tile[:30], reach=reach).step(tile).mask[30, 10:20, 10:20] for reach in (3, 0)
    )
    assert limited.all()
    assert unlimited.mean() < 0.3
