"""The solvers against whole-matrix references written from the formulas."""

from itertools import islice

import numpy as np
import pytest
from numpy.linalg import norm
from scipy.ndimage import uniform_filter

from bgs.numerics.blocked import Block, LocalBlocked
from bgs.numerics.rpca import SOLVERS
from bgs.numerics.rpca.irls import irls
from bgs.numerics.rpca.lbd import lbd
from bgs.numerics.rpca.operators import shrink_patches
from bgs.numerics.rpca.panels import cut_matrix
from bgs.numerics.rpca.problem import Problem

FLOAT = np.dtype(np.float64)
STEPS = 12


def sh(x, t):
    return np.sign(x) * np.maximum(np.abs(x) - t, 0)


def svt(x, t):
    u, s, v = np.linalg.svd(x, full_matrices=False)
    return u * sh(s, t) @ v


def cs(x, t):
    return x * np.maximum(1 - t / norm(x, axis=1, keepdims=True), 0)


def plain_ialm(d, lam):
    low, y, mu = 0, d / max(norm(d, 2), np.abs(d).max() / lam), 1.25 / norm(d, 2)
    while True:
        sparse = sh(d - low + y / mu, lam / mu)
        low = svt(d - sparse + y / mu, 1 / mu)
        yield low
        y, mu = y + mu * (d - low - sparse), 1.5 * mu


def plain_it(d, lam):
    y, tau = 0.9 * d, max(2 * norm(d, 2), 20 * np.abs(d).max())
    while True:
        yield (low := svt(y, tau))
        y = y + 0.9 * (d - low - sh(y, lam * tau))


def plain_apg(d, lam):
    low = sparse = old_low = old_sparse = 0
    t, old_t, mu = 1, 1, norm(d, 2)
    while True:
        xl, xs = low + (old_t - 1) / t * (low - old_low), sparse + (old_t - 1) / t * (sparse - old_sparse)
        g, old_low, old_sparse = (xl + xs - d) / 2, low, sparse
        low, sparse = svt(xl - g, mu / 2), sh(xs - g, lam * mu / 2)
        yield low
        t, old_t, mu = (1 + np.sqrt(1 + 4 * t * t)) / 2, t, 0.9 * mu


def plain_ladmap(d, lam):
    low = sparse = np.zeros_like(d)
    y, mu = d / max(norm(d, 2), np.abs(d).max() / lam), 1.25 / norm(d, 2)
    while True:
        old_low, old_sparse = low, sparse
        sparse = sh(sparse + (d - low - sparse + y / mu) / 1.02, lam / (mu * 1.02))
        yield (low := svt(low + (d - low - sparse + y / mu) / 1.02, 1 / (mu * 1.02)))
        y = y + mu * (d - low - sparse)
        if mu * max(norm(low - old_low), norm(sparse - old_sparse)) / norm(d) * norm(d, 2) < 0.01:
            mu *= 1.9


def plain_lsadm(d, lam):
    sparse, y, nu, e = 0, 0, norm(d, 2) / 1.25, 1e-6 * d.std()
    while True:
        u, s, v = np.linalg.svd(d - sparse + nu * y, full_matrices=False)
        yield (low := u * (s - nu * s / np.maximum(s, nu + e)) @ v)
        y = y + (d - low - sparse) / nu
        g = d - low + nu * y
        sparse = g - nu * np.clip(g / (nu + e), -lam, lam)
        y, nu = y + (d - low - sparse) / nu, 2 * nu / 3


def plain_lbd(d, kappa, share, b=0.2):
    sparse, y, mu = 0, 0, 30 / norm(np.sign(d), 2)
    while True:
        x = g = d - sparse + y / mu
        for _ in range(20):
            low = svt(x, b)
            x = (
                x
                + cs((2 * low - x + b * mu * g) / (1 + b * mu), b * kappa * (1 - share) / (1 + b * mu))
                - low
            )
        yield low
        sparse = cs(d - low + y / mu, kappa * share / mu)
        y, mu = y + mu * (d - low - sparse), 1.1 * mu


def corrupted(frames=24, pixels=90):
    random = np.random.default_rng(0)
    low = random.normal(size=(frames, 2)) @ random.normal(size=(2, pixels))
    return low + (random.random(low.shape) < 0.05) * random.uniform(-9, 9, low.shape)


def low_ranks(steps, matrix, count=STEPS):
    blocks = [Block(part, range(0), range(0)) for part in np.array_split(matrix, 3, axis=1)]
    blocked = LocalBlocked(blocks, matrix.shape[1])
    blocked.map(cut_matrix, FLOAT, 0)
    for step in islice(steps(Problem(blocked, FLOAT, tol=1e-7)), count):
        yield np.hstack([step.split(panel)[0] for block in blocks for panel in block.work["panels"]])


@pytest.mark.parametrize("plain", [plain_ialm, plain_it, plain_apg, plain_ladmap, plain_lsadm])
def test_iterates_follow_the_formulas(plain):
    name, matrix = plain.__name__.removeprefix("plain_"), corrupted()
    ahead = name == "ialm"  # it has overwritten the iterate that it reports on
    expected = islice(plain(matrix, matrix.shape[1] ** -0.5), ahead, None)
    for found, low in zip(low_ranks(SOLVERS[name].steps, matrix, count=20), expected, strict=False):
        np.testing.assert_allclose(found, low, atol=1e-4 if ahead else 1e-6)  # ialm starts in float32
    assert low.any()


def test_lbd_on_the_small_factor_equals_lbd_on_the_matrix():
    matrix = corrupted()
    steps = low_ranks(lambda problem: lbd(problem, 1.1, 0.61, unit=2), matrix)
    for found, low in zip(steps, plain_lbd(matrix / 2, 1.1, 0.61), strict=False):
        np.testing.assert_allclose(found, 2 * low, atol=1e-6)
    assert low.any()


@pytest.mark.parametrize("shape", [(2, 1, 8, 12), (2, 3, 6, 10)])
def test_patches_shrink_as_wholes(shape):
    tile = np.random.default_rng(1).normal(size=shape)
    found = shrink_patches(tile.reshape(2, -1), 0.95, shape).reshape(shape)
    for frame, top, left in np.ndindex(2, 2, 3):
        patch = np.s_[frame, :, 4 * top : 4 * top + 4, 4 * left : 4 * left + 4]
        gain = max(0, 1 - 0.95 / np.sqrt(np.mean(tile[patch] ** 2)))
        np.testing.assert_allclose(found[patch], gain * tile[patch])
    assert 0 < np.count_nonzero(found) < found.size


@pytest.mark.parametrize("rank", [1, 2])
def test_irls_follows_the_formulas(rank):
    planes = (100 + 20 * corrupted(12, 48)).astype(np.int16).reshape(12, 1, 6, 8)
    block = Block(planes, range(6), range(6), work={"planes": planes})
    loadings, iterations, converged = irls(LocalBlocked([block], 48), rank, 0, 3)
    assert (iterations, converged) == (3, False)

    data = planes.reshape(12, 48).astype(float)
    v = np.linalg.svd(data)[0][:, :rank]
    u = v.T @ data

    def root_weights():
        size = np.abs(data - v @ u)
        around = uniform_filter(size.reshape(12, 6, 8), (1, 3, 3), mode="nearest").reshape(12, 48)
        return np.maximum((size + around) / 2, 1) ** -0.5

    def fit(design, targets, roots):
        return np.array(
            [np.linalg.lstsq(design * w[:, None], t * w)[0] for t, w in zip(targets, roots, strict=True)]
        )

    for _ in range(3):
        u = fit(v, data.T, root_weights().T).T
        v = fit(u.T, data, root_weights())
    np.testing.assert_allclose(loadings @ block.work["basis"], v @ u, atol=0.05)
