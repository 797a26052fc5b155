import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.linalg import norm
from threadpoolctl import threadpool_limits

from bgs.arrays.rpca import ConvergenceWarning, rpca
from bgs.errors import UsageError
from bgs.numerics.rpca import SOLVERS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::bgs.arrays.rpca.ConvergenceWarning")


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


def planted(shape=(100, 100), rank=5, seed=0):
    """The published test problem, smaller: L, and L with 5% of its entries moved by up to 500."""
    random = np.random.default_rng(seed)
    low = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    return low, low + (random.random(shape) < 0.05) * random.uniform(-500, 500, shape)


@pytest.mark.parametrize(
    ("solver", "svd", "tol", "error", "iterations"),
    [
        ("it", "partial", 1e-4, 3e-3, 3000),
        ("dual", "full", 2e-5, 1e-3, 400),
        *[("apg", svd, 1e-7, 3e-6, 160) for svd in ("full", "partial")],
        *[(name, svd, 1e-7, 3e-6, 40) for name in ("ealm", "ladmap") for svd in ("full", "partial")],
        *[("ialm", svd, 1e-7, 3e-6, 23) for svd in ("full", "partial")],
        ("lsadm", "full", 1e-7, 3e-6, 45),
    ],
)
def test_recovers_the_planted_split(solver, svd, tol, error, iterations):
    (truth, matrix), steps = planted(), []
    low, sparse = rpca(matrix, solver, tol, svd=svd, callback=steps.append)
    assert norm(low - truth) < error * norm(truth)
    assert np.array_equal(np.abs(sparse) > 0.3, np.abs(matrix - truth) > 0.3)
    assert [step.iteration for step in steps] == list(range(1, len(steps) + 1))
    assert len(steps) <= iterations and steps[-1].rank == 5 and steps[-1].converged
    assert steps[-1].residual == pytest.approx(norm(matrix - low - sparse) / norm(matrix), rel=1e-3)
    assert steps[-1].residual < tol


def test_dual_finds_an_entry_far_smaller_than_the_rest():
    truth, matrix = planted((60, 60), 2)
    small = np.unravel_index(np.argmax(matrix == truth), matrix.shape)
    matrix[small] += 0.01
    sparse = rpca(matrix, "dual", tol=5e-7, max_iterations=600).sparse  # steepest ascent alone takes over 800
    assert sparse[small] == pytest.approx(0.01, rel=0.2)


def test_a_tolerance_beyond_the_gram_matrix():
    noise = np.random.default_rng(0).normal(size=(40, 200))
    matrix = planted((40, 200), 2)[1] + 1e-8 * noise
    assert norm(matrix - sum(rpca(matrix, "apg", tol=1e-12))) < 1e-12 * norm(matrix)


def test_tall_is_wide_transposed_and_the_input_is_unchanged():
    matrix = planted((30, 2500), 2)[1]
    matrix.flags.writeable = False
    wide, tall = rpca(matrix), rpca(np.ascontiguousarray(matrix.T))
    assert np.array_equal(wide.low_rank, tall.low_rank.T) and np.array_equal(wide.sparse, tall.sparse.T)


@pytest.mark.parametrize("tol", [1e-7, 1e-4])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "i2", "u1", "?"])
def test_precision_follows_the_input(dtype, tol):
    matrix = planted((20, 60), 1)[1].clip(0, 255).astype(dtype)
    low, sparse = rpca(matrix, tol=tol)
    assert low.dtype == sparse.dtype == (dtype if "f" in dtype else "f8")
    exact = matrix.astype(float)
    assert norm(exact - low - sparse) < (tol + np.finfo(low.dtype).eps) * norm(exact)


@pytest.mark.parametrize("solver", ["apg", "ealm", "ialm", "ladmap", "lsadm"])
@pytest.mark.parametrize("scale", [1e-200, 3e5, 1e200])
def test_units_do_not_matter(solver, scale):
    matrix = planted((40, 60), 2)[1]
    np.testing.assert_allclose(rpca(matrix * scale, solver)[0] / scale, rpca(matrix, solver)[0], atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "matrix",
    [np.zeros((4, 6)), np.full((5, 9), 3.0), [[2]], [[1, -2, 3]], np.eye(4), [[0, 0], [0, 7], [0, 0]]],
)
def test_degenerate_matrices(solver, matrix):
    low, sparse = rpca(matrix, solver, tol=1e-4)
    np.testing.assert_allclose(low + sparse, matrix, atol=1e-3)


def test_weight_moves_the_split():
    matrix = planted((20, 30), 1)[1]
    assert not rpca(matrix, weight=2).sparse.any() and not rpca(matrix, weight=0.01).low_rank.any()


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_short_warns_and_returns_what_there_is(solver):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        low, sparse = rpca(planted()[1], solver, max_iterations=2)
    assert caught[0].filename == __file__ and np.isfinite(low + sparse).all()


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[1, np.nan]], {}, "NaN"),
        ([[1, -np.inf]], {}, "infinity"),
        (np.ones((0, 3)), {}, "empty"),
        ([1, 2], {}, "two dimensions"),
        (np.ones((2, 2, 2)), {}, "two dimensions"),
        ([[1j]], {}, "real numbers"),
        ([["a"]], {}, "real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "masked"),
        (np.broadcast_to(1.0, (30_000, 30_000)), {}, "shorter side"),
        ([[1]], {"solver": "admm"}, "unknown solver 'admm'"),
        ([[1]], {"solver": "lsadm", "svd": "partial"}, "no partial"),
        ([[1]], {"svd": "random"}, "svd must"),
        ([[1]], {"tol": 0}, "tol"),
        ([[1]], {"tol": np.nan}, "tol"),
        ([[1]], {"weight": -1}, "weight"),
        ([[1]], {"max_iterations": 2.5}, "max_iterations"),
    ],
)
def test_bad_requests(matrix, options, message):
    with pytest.raises(UsageError, match=message):
        rpca(matrix, **options)


def test_threads_and_dask_give_the_same_bits():
    matrix = planted((3300, 30), 2)[1]
    lazy, expected = da.from_array(matrix, (700, 11)), rpca(matrix, tol=1e-3)
    with threadpool_limits(2):
        np.testing.assert_array_equal(rpca(matrix, tol=1e-3), expected)
    np.testing.assert_array_equal(da.compute(*rpca(lazy, tol=1e-3)), expected)
    local = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(n_workers=2, threads_per_worker=1, **local):
        found = rpca(lazy, tol=1e-3)
        assert all(isinstance(part, da.Array) and part.npartitions > 1 for part in found)
        np.testing.assert_array_equal(da.compute(*found), expected)


def test_numpy_input_imports_neither_dask_nor_torch():
    code = "import sys, bgs; bgs.rpca([[1, 2], [2, 4]], 'apg'); assert not {'dask', 'torch'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
