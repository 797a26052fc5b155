"""The Numba options that every kernel uses."""

from __future__ import annotations

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

# No reassociation or contraction: a pixel must round alike in a loop's vector body and in its scalar tail,
# or masks would depend on the tiling.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"nnan", "nsz"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Numba's cache notices changes only to the kernel's own file, so its name stands for the others."""
    function.__qualname__ += f"_{_borrowed(function.__module__):x}"
    return numba.njit(function, cache=True, nogil=True, **_OPTIONS)


inline: Any = numba.njit(inline="always", **_OPTIONS)
# Plain Python, which kernels may call too.
jitable: Any = register_jitable(inline="always")
# Sums vectorise only if they may be reordered. That is safe for a whole frame, which is always cut alike.
reordering: Any = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})


@cache
def _borrowed(module: str) -> int:
    """A checksum of this file and of the other files with kernels that a module uses, directly or not."""
    homes = {inspect.getmodule(member) for member in vars(sys.modules[module]).values()}
    names = (home.__name__ for home in homes if home and vars(home).get("kernel") is kernel)
    checksum = 0
    for name in sorted(set(names) - {module}):
        source = Path(inspect.getfile(sys.modules[name])).read_bytes()
        checksum = zlib.crc32(source, checksum ^ _borrowed(name))
    return checksum
