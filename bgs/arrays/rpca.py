"""Robust PCA of a plain NumPy, Dask or torch matrix."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from math import frexp, inf, isfinite
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from bgs.errors import UsageError
from bgs.numerics.blocked import Block, Blocked, LocalBlocked
from bgs.numerics.devices import (
    CPU,
    TORCH_CPU,
    beside,
    cast,
    device_name,
    dtype_of,
    empty,
    is_tensor,
    require_device,
    using,
)
from bgs.numerics.rpca import Progress, decompose, find_solver
from bgs.numerics.rpca.operators import peak
from bgs.numerics.rpca.panels import cut_matrix, device_bytes, drain, rescale
from bgs.numerics.rpca.problem import Problem, Split
from bgs.numerics.threads import blas_threads_as_pool

BLOCK_ENTRIES = 1 << 24
FLOAT32_TOL = 1e-5  # a tighter tolerance is worked out in float64
MOST_SHORT_SIDE = 20_000  # its square, in float64, is 3.2 GB


class Decomposition(NamedTuple):
    """The two parts of a matrix, which add up to it."""

    low_rank: Any
    sparse: Any


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


def rpca(
    matrix: Any,
    solver: str = "ialm",
    tol: float = 1e-7,
    *,
    weight: float | None = None,
    svd: str = "full",
    max_iterations: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    device: Any = None,
) -> Decomposition:
    """Split a matrix D into a low-rank L and a sparse S: minimise |L|_* + weight |S|_1 with L + S = D.

    `matrix` is a NumPy or Dask array or a torch tensor, tall or wide; both parts come back of the same kind
    and precision (float64 for integers). `solver` is it, dual, apg, ealm, ialm, ladmap or lsadm, and `svd` is
    full or partial. `tol` bounds |D - L - S| / |D|. `weight` defaults to 1 / sqrt(the longer side).
    `callback` is given a `Progress` after each iteration. A solver that stops short of `tol` returns what it
    has, with a `ConvergenceWarning`. `device` is cpu, cuda, cuda:NUMBER or torch-cpu; by default, where the
    matrix is.
    """
    chosen = find_solver(solver, svd)
    _check_positive(Real, tol=tol, weight=1 if weight is None else weight)
    _check_positive(Integral, max_iterations=1 if max_iterations is None else max_iterations)
    lazy = hasattr(matrix, "dask")
    matrix = _checked(matrix, lazy)
    device = device_name(_home(matrix) if device is None else device)
    dtype = dtype_of(matrix) if dtype_of(matrix).kind == "f" else np.dtype(np.float64)
    working = np.dtype(np.float32 if dtype.itemsize <= 4 and tol >= FLOAT32_TOL else np.float64)

    def solve(blocks: Blocked) -> None:
        if isinstance(blocks, LocalBlocked):
            needed = device_bytes(blocks.frames * blocks.pixels, working.itemsize * (1 + chosen.arrays))
            require_device(device, needed, "pass a smaller matrix")
        peaks = blocks.map(_peak)
        if not all(map(isfinite, peaks)):
            raise UsageError("the matrix holds NaN or infinity")
        # Scaling by a power of two is exact, and keeps squares within range.
        exponent = frexp(max(peaks))[1]
        blocks.map(cut_matrix, working, -exponent, device)
        problem = Problem(blocks, working, tol=float(tol), weight=weight, partial=svd == "partial")
        progress, split = decompose(problem, chosen, max_iterations, callback)
        if not progress.converged:
            warnings.warn(
                f"{solver} did not converge to tol={tol:g}: the residual is {progress.residual:.3g} after "
                f"{progress.iteration} iterations",
                ConvergenceWarning,
                stacklevel=4,
            )
        blocks.map(_store_parts, split, dtype, exponent)

    tall = matrix.shape[0] > matrix.shape[1]
    parts = (_on_dask if lazy else _in_process)(matrix.T if tall else matrix, dtype, solve)
    return Decomposition(*(part.T if tall else part for part in parts))


def _check_positive(kind: type, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, kind) or not 0 < value < inf:  # type: ignore[operator]
            raise UsageError(
                f"{name} must be a positive {'number' if kind is Real else 'integer'}, not {value!r}"
            )


def _home(matrix: Any) -> str:
    if not is_tensor(matrix):
        return CPU
    return TORCH_CPU if matrix.device.type == CPU else str(matrix.device)


def _checked_tensor(matrix: Any) -> Any:
    """As float32 or float64, for which torch has every operation."""
    if matrix.is_complex() or str(matrix.layout) != "torch.strided":
        raise UsageError("the matrix must be a dense tensor of real numbers")
    with using(device_name(_home(matrix))):
        single = matrix.is_floating_point() and matrix.itemsize <= 4
        return cast(matrix.detach(), np.float32 if single else np.float64)


def _checked(matrix: Any, lazy: bool) -> Any:
    if np.ma.is_masked(matrix):
        raise UsageError("the matrix has masked entries; fill them first")
    matrix = _checked_tensor(matrix) if is_tensor(matrix) else matrix if lazy else np.asarray(matrix)
    if dtype_of(matrix).kind not in "biuf":
        raise UsageError(f"the matrix must be a dense array of real numbers, not of {matrix.dtype}")
    if matrix.ndim != 2:
        raise UsageError(f"the matrix must have two dimensions, not shape {matrix.shape}")
    if np.isnan(matrix.shape).any():
        raise UsageError("the matrix's shape is unknown; call its compute_chunk_sizes() first")
    if 0 in matrix.shape:
        raise UsageError(f"the matrix is empty: its shape is {matrix.shape}")
    if min(matrix.shape) > MOST_SHORT_SIDE:
        raise UsageError(
            f"the matrix's shorter side may be at most {MOST_SHORT_SIDE}, not {min(matrix.shape)}"
        )
    return matrix


def block_columns(frames: int, pixels: int) -> list[range]:
    """About 16 blocks, or more if they would be large, but none so narrow that its summary outweighs it."""
    width = max(1024, 2 * frames, min(-(-pixels // 16), BLOCK_ENTRIES // frames))
    return [range(first, min(pixels, first + width)) for first in range(0, pixels, width)]


def _in_process(wide: np.ndarray, dtype: np.dtype, solve: Callable[[Blocked], None]) -> list[np.ndarray]:
    with using(_home(wide)):
        parts = [empty(wide.shape, wide) if is_tensor(wide) else np.empty_like(wide, dtype) for _ in range(2)]
    blocks = []
    for columns in block_columns(*wide.shape):
        span = np.s_[:, columns.start : columns.stop]
        blocks.append(Block(wide[span], columns, columns, work={"parts": [part[span] for part in parts]}))
    with blas_threads_as_pool(len(blocks)) as mapper:
        solve(LocalBlocked(blocks, wide.shape[1], mapper))
    return parts


def _on_dask(wide: Any, dtype: np.dtype, solve: Callable[[Blocked], None]) -> list[Any]:
    from bgs.engine.cluster.blocks import from_dask

    with from_dask(wide, block_columns(*wide.shape)) as blocks:
        solve(blocks)
        return [blocks.to_dask(_part, dtype, which) for which in range(2)]


def _peak(block: Block) -> float:
    return peak(block.data).value


def _store_parts(block: Block, split: Split, dtype: np.dtype, exponent: int) -> None:
    if "parts" not in block.work:
        block.work["parts"] = [np.empty_like(block.data, dtype) for _ in Decomposition._fields]
    for panel, parts in drain(block, split):
        for whole, part in zip(block.work["parts"], parts, strict=True):
            whole[panel.index] = beside(rescale(part, exponent), whole)


def _part(block: Block, which: int) -> np.ndarray:
    return block.work["parts"][which]
