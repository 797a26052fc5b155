"""All uses of Numba's internals: one intrinsic, and a cache of compiled kernels.

Numba's own cache fails on a damaged file or where it cannot write, keeps old files for ever, and has an index
that writers on different CPUs can mix up. Here each compiled form is one checksummed file, named by all
that it depends on, so nothing needs a lock. A cache that cannot be used only costs a compilation.
"""

from __future__ import annotations

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.cpython.unsafe.numbers import trailing_zeros
from platformdirs import user_cache_path

__all__ = ["cached", "is_cached", "trailing_zeros"]

_DIGEST_BYTES = 32


def cached(dispatcher: Any, function: Callable[..., Any], revision: int) -> Any:
    """The dispatcher of `function`, keeping its machine code. `revision` changes with its sources."""
    dispatcher._cache = _Cache(function, revision)
    return dispatcher


def is_cached(dispatcher: Any) -> bool:
    """Whether any kernel of this one's module is on disk, as its sources now are."""
    return dispatcher._cache.has_module()


class _Cache(NullCache):
    def __init__(self, function: Callable[..., Any], revision: int) -> None:
        self._function = function
        self._source = Path(inspect.getfile(function)).absolute()
        self._module = f"{self._source.stem}.{sys.implementation.cache_tag}."
        self._current = f"{self._module}{_name(revision, numba.__version__)}."

    def has_module(self) -> bool:
        return any(glob(f"{self._current}*.kernel", root_dir=folder) for folder in self._folders())

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        rtsys.initialize(target_context)  # machine code needs the allocator, but none of the compiler
        name = self._file_name(sig, target_context.codegen())
        for folder in self._folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                digest, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
                if digest == _digest(name, payload):
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.lifted or cres.library.has_dynamic_globals:  # these hold addresses in this process
            return
        name, payload = self._file_name(sig, cres.codegen), dumps(cres._reduce())
        for folder in self._folders():
            partial = folder / f"{self._current}{uuid.uuid4().hex}.kernel"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(_digest(name, payload) + payload)
                partial.replace(folder / name)
            except OSError:
                with suppress(OSError):
                    partial.unlink()
            else:
                with suppress(OSError):
                    self._remove_outdated(folder)
                return

    def _remove_outdated(self, folder: Path) -> None:
        """The kernels of this module's other revisions and of modules that are gone, and Numba's own."""
        for path in [*folder.glob("*.kernel"), *folder.glob(f"{self._source.stem}.*.nb[ci]")]:
            superseded = path.name.startswith(self._module) and not path.name.startswith(self._current)
            source = self._source.with_stem(path.name.partition(".")[0])
            if superseded or path.suffix != ".kernel" or not source.exists():
                path.unlink(missing_ok=True)

    def _file_name(self, sig: Any, codegen: Any) -> str:
        function = self._function
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        kernel = function.__qualname__, function.__code__.co_firstlineno, closure
        return f"{self._current}{_name(kernel, sig, codegen.magic_tuple())}.kernel"

    def _folders(self) -> Iterator[Path]:
        """In order of preference. Never a temporary folder, in which another user could plant code."""
        package = _name(self._source.parent)
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            yield Path(chosen, "bgs", package)
        else:
            yield self._source.parent / "__pycache__"
        with suppress(RuntimeError):  # there is no home
            if (personal := user_cache_path("bgs")).is_absolute():
                yield personal / "kernels" / package


def _name(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _digest(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(name) + payload).digest()
