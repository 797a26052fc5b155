"""Robust PCA on torch against NumPy and Numba. The GPU is imitated: its tensors are really on the CPU."""

import sys
from collections import Counter

import dask.array as da
import numpy as np
import pytest

import bgs
from bgs.numerics import devices
from bgs.numerics.rpca import SOLVERS, panels
from tests.archives import masks, scene, write_sequence
from tests.numerics.test_rpca import corrupted

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error::UserWarning:bgs", "ignore::bgs.ConvergenceWarning")
MATRIX = corrupted()
FRAMES = scene(4, [(1, 3)])
WAITS = ("cpu", "__float__", "__bool__", "item")


class OnGpu(torch.Tensor):
    """As strict as a tensor on a GPU: it meets no array of the host's, and is read only through `cpu`."""

    calls: Counter

    @property
    def device(self):
        return torch.device("cuda:0")

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = function.__name__
        cls.calls[name] += 1
        assert name not in ("numpy", "__array__"), "a tensor on the GPU was read as if it were on the host"
        for value in torch.utils._pytree.tree_leaves([args, kwargs]):
            on_host = isinstance(value, np.ndarray | torch.Tensor) and not isinstance(value, cls)
            assert not on_host, f"{name} mixes devices"
        result = super().__torch_function__(function, types, args, kwargs)
        if name != "cpu":
            return result
        cls.calls["entries fetched"] += result.numel()
        return result.as_subclass(torch.Tensor).clone()


@pytest.fixture
def gpu(monkeypatch):
    """One GPU with 1 GB free. Gives the count of each call made on its tensors."""
    plain = torch.Tensor.to

    def to(tensor, where, **options):
        if not str(where).startswith("cuda"):
            return plain(tensor, where, **options)
        if isinstance(tensor, OnGpu):
            return tensor
        OnGpu.calls["entries sent"] += tensor.numel()
        return tensor.clone().as_subclass(OnGpu)

    OnGpu.calls = Counter()
    monkeypatch.setattr(torch.Tensor, "to", to)
    facts = {"is_available": True, "device_count": 1, "mem_get_info": (10**9, 10**9), "memory_reserved": 0}
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    return OnGpu.calls


@pytest.mark.parametrize(("dtype", "tol"), [("f8", 1e-7), ("f4", 1e-4)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_gives_the_same_parts(gpu, monkeypatch, solver, dtype, tol):
    monkeypatch.setattr(panels, "DEVICE_ENTRIES", 24 * 60)
    monkeypatch.setattr(devices, "GRAM_COLUMNS", 25)
    options = {"solver": solver, "tol": tol, "max_iterations": 4 if solver == "dual" else 40}
    expected, found = (bgs.rpca(MATRIX.astype(dtype), device=name, **options) for name in ("cpu", "cuda"))
    assert gpu["matmul"] and expected.low_rank.any() and found.low_rank.dtype == dtype
    np.testing.assert_allclose(found, expected, atol=2e-3 if dtype == "f4" else 1e-4)


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX.T,
        MATRIX[::-1, ::-2],
        MATRIX.astype(">f4"),
        (MATRIX + 20).astype("u2"),
        MATRIX * 1e-310,
        np.broadcast_to(3.0, (4, 9)),
        np.zeros((3, 5)),
        da.from_array(MATRIX, 20),
    ],
)
def test_torch_on_the_cpu_takes_what_numpy_takes(matrix):
    before, expected = np.array(matrix), np.array(bgs.rpca(matrix))
    found = bgs.rpca(matrix, device=" Torch-CPU")
    np.testing.assert_allclose(np.array(found), expected, atol=1e-4 * np.abs(before).max())
    assert np.array_equal(np.array(matrix), before) and hasattr(found.sparse, "dask") == hasattr(
        matrix, "dask"
    )


def test_tsqr_runs_there_too(gpu):
    assert np.abs(MATRIX - sum(bgs.rpca(MATRIX, "lsadm", tol=1e-10, device="cuda"))).max() < 1e-8
    assert gpu["linalg_qr"]


def test_a_tensor_is_solved_where_it_is_and_stays_there(gpu):
    expected = bgs.rpca(MATRIX.T).low_rank
    tensor = torch.tensor(MATRIX.T, requires_grad=True)
    low = bgs.rpca(tensor).low_rank
    assert type(low) is torch.Tensor and not gpu
    np.testing.assert_allclose(low.numpy(), expected, atol=1e-4)
    low = bgs.rpca(tensor.to("cuda")).low_rank
    assert type(low) is OnGpu
    np.testing.assert_allclose(low.cpu().numpy(), expected, atol=1e-4)
    assert np.array_equal(tensor.detach().numpy(), MATRIX.T)


def test_the_matrix_crosses_once_each_way_and_an_iteration_waits_twice(gpu):
    matrix, steps = corrupted(8, 1000), []
    bgs.rpca(matrix, device="cuda", callback=steps.append)
    assert gpu["entries sent"] < 1.5 * matrix.size and gpu["entries fetched"] < 2.5 * matrix.size
    assert sum(gpu[name] for name in WAITS) <= 2 * len(steps) + 10


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("pcp", {}),
        ("pcp", {"all_channels": True, "svd": "partial"}),
        ("pcp", {"solver": "ealm"}),
        ("block-pcp", {}),
        ("block-pcp", {"form": "lbd"}),
    ],
)
def test_methods_give_the_same_masks(gpu, method, parameters):
    frames = FRAMES[:, :-1, :-2]  # which cuts patches
    expected, found = (bgs.subtract(frames, method, device=name, **parameters) for name in ("cpu", "cuda"))
    assert gpu["matmul"] and np.mean(found != expected) < 1e-4 < expected.mean()


def test_a_job_goes_on_without_its_device(gpu, run, tmp_path):
    source, options = write_sequence(tmp_path / "road", FRAMES), {"method": "pcp", "window": 10}
    run(source, tmp_path / "out", device="cuda", end=1, **options)
    assert gpu["matmul"]
    for out in ("out", "plain"):
        run(source, tmp_path / out, **options)
    names = [{path.name for path in (tmp_path / out).glob("cameras/*/*/*/")} for out in ("out", "plain")]
    assert len(names[0]) == 2 and names[0] == names[1]
    assert np.mean(masks(tmp_path / "out") != masks(tmp_path / "plain")) < 1e-4
    assert "device" not in bgs.open(tmp_path / "out").about["settings"]["parameters"]


@pytest.mark.parametrize(
    ("device", "harm", "cause"),
    [
        ("cdua", lambda patch: None, "unknown device 'cdua'"),
        ("cuda:1", lambda patch: None, "finds only 1"),
        ("cuda", lambda patch: patch.setattr(torch.cuda, "is_available", lambda: False), "finds none"),
        ("cuda", lambda patch: patch.setitem(sys.modules, "torch", None), r"bgs\[gpu\]"),
        ("cuda", lambda patch: patch.setattr(torch.cuda, "mem_get_info", lambda _: (9, 9)), "0.0 GB free"),
    ],
)
def test_an_unfit_device_is_refused_before_any_work(gpu, monkeypatch, run, tmp_path, device, harm, cause):
    source = write_sequence(tmp_path / "road", FRAMES[:3])
    harm(monkeypatch)
    monkeypatch.setattr("bgs.engine.graphs.batch.staged", None)
    with pytest.raises(bgs.UsageError, match=cause):
        bgs.rpca(MATRIX, device=device)
    with pytest.raises(bgs.UsageError, match=cause):
        run(source, tmp_path / "out", method="pcp", device=device)
    assert not gpu and not list(tmp_path.glob("out/*"))


def test_running_out_of_memory_is_one_line(gpu, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("many\nlines")

    monkeypatch.setattr(torch, "matmul", full)
    with pytest.raises(bgs.UsageError, match=r"^cuda ran out of memory.*$"):
        bgs.rpca(MATRIX, device="cuda")
