"""The Numba options that every kernel uses."""

from __future__ import annotations

import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.event import Event, Listener, install_listener
from numba.extending import register_jitable

from bgs.numerics.numba_internals import cached

# No reassociation or contraction: a pixel must round alike in a loop's vector body and in its scalar tail,
# or masks would depend on the tiling.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"nnan", "nsz"}, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, to run without the interpreter lock, and keep it on disk."""
    return _compiled(function, _OPTIONS)


def reordering(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, to vectorise. Only for whole frames, always cut alike."""
    return _compiled(function, {"fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True})


# Parts of kernels. Numba compiles `inline` again at each call, and `shared` once, for LLVM to inline.
inline: Any = numba.njit(inline="always", **_OPTIONS)
shared: Any = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]
# Plain Python, which kernels may call too.
jitable: Any = register_jitable


def on_first_compilation(call: Callable[[], None]) -> AbstractContextManager[None]:
    """A block in which `call` is made once, if any thread starts on a kernel that is not on disk."""
    return install_listener("numba:compile", _Once(call))


class _Once(Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = cache(call)

    def on_start(self, event: Event) -> None:
        self._call()

    def on_end(self, event: Event) -> None:
        pass


def _compiled(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    revision = _checksum(sys.modules[function.__module__])
    return cached(numba.njit(function, nogil=True, **options), function, revision)


@cache
def _checksum(module: ModuleType) -> int:
    """Of a module's source and constants, and those of each module with kernels that it uses."""
    homes = {inspect.getmodule(member) for member in vars(module).values()} - {module}
    used = sorted(_checksum(home) for home in homes if home and vars(home).get("kernel") is kernel)
    constants = [
        value for name, value in vars(module).items() if name.isupper() and isinstance(value, int | float)
    ]
    return zlib.crc32(Path(inspect.getfile(module)).read_bytes() + str((used, constants)).encode())
