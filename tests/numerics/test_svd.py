import numpy as np
import pytest

from bgs.numerics.blocked import Block, LocalBlocked
from bgs.numerics.svd import pixel_vectors, svd


def blocked(matrix, count=3):
    parts = np.array_split(matrix, count, axis=1)
    return LocalBlocked([Block(part, range(0), range(0)) for part in parts], matrix.shape[1])


def with_values(values, pixels=300):
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(side, len(values))))[0] for side in (len(values), pixels))
    return left * values @ right.T


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("count", [None, 3, 20])
def test_matches_lapack(exact, count):
    matrix = np.random.default_rng(1).normal(size=(30, 13_000))
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    found = svd(blocked(matrix), count, exact=exact)
    np.testing.assert_allclose(found.values, values[:count])
    rebuilt = found.vectors * found.values @ pixel_vectors(matrix, found)
    np.testing.assert_allclose(rebuilt, left[:, :count] * values[:count] @ right[:count], atol=1e-9)


def test_tsqr_takes_over_where_the_gram_matrix_is_too_coarse():
    values = np.logspace(0, -12, 13)
    matrix = blocked(with_values(values))
    np.testing.assert_allclose(svd(matrix).values, values, rtol=1e-3)
    assert not np.allclose(svd(matrix, exact=False).values, values, rtol=0.5, atol=0)


def test_fewer_pixels_than_frames():
    matrix = np.random.default_rng(2).normal(size=(9, 4))
    found = svd(blocked(matrix))
    np.testing.assert_allclose(found.values, [*np.linalg.svd(matrix)[1], 0, 0, 0, 0, 0], atol=1e-12)
    assert not pixel_vectors(matrix, found)[4:].any()


def test_a_tile_counts_its_halo_once():
    tile = np.random.default_rng(3).integers(0, 256, (6, 3, 70, 5), np.uint8)
    found = svd(LocalBlocked.from_tile(tile, halo=2))
    np.testing.assert_allclose(found.values, np.linalg.svd(tile.reshape(6, -1), compute_uv=False))
