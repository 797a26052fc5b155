"""Where robust PCA's large arrays live: in NumPy, or as torch tensors on a device.

Operators, slices and most functions are spelt alike in both libraries, and this module holds the rest. Types
are always named by NumPy's dtypes. Torch is imported only when a device is asked for.
"""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bgs.errors import UsageError

CPU, TORCH_CPU = "cpu", "torch-cpu"
GRAM_COLUMNS = 2048
_turn = threading.Lock()


def device_name(given: object) -> str:
    """The device as bgs names it. It need not exist on this machine."""
    name = str(given).strip().lower()
    if not re.fullmatch(rf"{CPU}|{TORCH_CPU}|cuda(:(0|[1-9][0-9]?))?", name):
        raise UsageError(f"unknown device {given!r}: choose {CPU}, cuda, cuda:NUMBER or {TORCH_CPU}")
    return name


def _torch(device: str) -> Any:
    try:
        import torch
    except ImportError:
        raise UsageError(f'device={device} needs an extra, on every worker: pip install "bgs[gpu]"') from None
    if device != TORCH_CPU:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if int(device.partition(":")[2] or 0) >= count:
            found = f"only {count}, numbered from 0" if count else "none"
            raise UsageError(
                f"device={device} needs that GPU on every worker, but torch {torch.__version__} finds {found}"
            )
    return torch


def require_device(device: str, needed: int, remedy: str) -> None:
    """Raise unless this process has the device, with room for so many bytes."""
    if device == CPU:
        return
    cuda = _torch(device).cuda
    if device != TORCH_CPU and needed > (free := cuda.mem_get_info(device)[0] + cuda.memory_reserved(device)):
        raise UsageError(
            f"robust PCA needs {needed / 1e9:.1f} GB on {device}, which has {free / 1e9:.1f} GB free:"
            f" {remedy}, or use device={CPU}"
        )


@contextmanager
def using(device: str) -> Iterator[None]:
    """Work on the device. Threads take turns, so that it holds the temporary arrays of only one."""
    if device == CPU:
        yield
        return
    torch = _torch(device)
    try:
        with _turn:
            yield
    except torch.OutOfMemoryError:
        raise UsageError(
            f"{device} ran out of memory: free some, decompose less at once, or use device={CPU}"
        ) from None


def is_tensor(array: Any) -> bool:
    """Whether it is torch's. If torch has not been imported, it cannot be."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def library(array: Any) -> Any:
    """The module whose functions take this array."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_device(array: Any, device: str) -> Any:
    """The array on the device, in C order. It is copied only if it has to be."""
    if device == CPU:
        return np.ascontiguousarray(on_host(array))
    with using(device):
        return _torch(device).as_tensor(array).to(CPU if device == TORCH_CPU else device).contiguous()


def on_host(array: Any) -> np.ndarray:
    """The array as NumPy's. This waits for the device."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def beside(array: Any, other: Any) -> Any:
    """The array, moved to where `other` is."""
    if isinstance(other, np.ndarray):
        return on_host(array)
    # Torch takes no array that is read-only or reversed.
    source = library(other).as_tensor(array.copy()) if isinstance(array, np.ndarray) else array
    return source.to(other.device)


def dtype_of(array: Any) -> np.dtype:
    """The array's type."""
    return array.dtype if not is_tensor(array) else np.dtype(str(array.dtype).removeprefix("torch."))


def cast(array: Any, dtype: Any, copy: bool = False) -> Any:
    """The array as this type."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=copy)
    return array.to(getattr(library(array), np.dtype(dtype).name), copy=copy)


def empty(shape: tuple[int, ...], like: Any) -> Any:
    """A new array of the type and on the device of `like`."""
    return np.empty(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_empty(shape)


def dot(small: np.ndarray, array: Any, out: Any = None) -> Any:
    """The product of a matrix on the host and an array anywhere, in the type of the array."""
    if isinstance(array, np.ndarray):
        # Unlike `@`, this uses BLAS for a rank of one too.
        return np.dot(small.astype(array.dtype, copy=False), array, out=out)
    return library(array).matmul(beside(small, array).to(array.dtype), array, out=out)


def gram(array: Any) -> np.ndarray:
    """X X' on the host, multiplied in the type of X."""
    if isinstance(array, np.ndarray):
        return array @ array.T
    # One long product would occupy few of a GPU's cores, and its sums would gather rounding.
    rows, columns = array.shape
    width = max(GRAM_COLUMNS, rows)
    count = columns // width
    runs, rest = (
        array[:, : count * width].reshape(rows, count, width).swapaxes(0, 1),
        array[:, count * width :],
    )
    return on_host((runs @ runs.mT).sum(0, dtype=library(array).float64) + rest @ rest.T)


def triangle(array: Any) -> np.ndarray:
    """R of the array's QR factorisation, on the host."""
    factors = library(array).linalg.qr(array, mode="r")
    return factors if isinstance(array, np.ndarray) else on_host(factors.R)
