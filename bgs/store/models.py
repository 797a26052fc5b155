"""Trained models in Zarr: one group of arrays for each camera."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgs.errors import BgsError, UsageError
from bgs.location import Location
from bgs.store import root as store_root
from bgs.store.arrays import METADATA, Array, DamagedStore, read_json, write_group

CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class StoredModel:
    """One camera's model. Its group's metadata is written last, and lists the arrays."""

    group: Location
    about: dict[str, Any]

    @classmethod
    def find(cls, root: Location, camera: str) -> StoredModel:
        """The camera's own model, or the only one there is."""
        folders = [name for name in root.children() if name != METADATA and not name.endswith(".partial")]
        own = camera if camera in folders else store_root.folder_name(camera)
        if own not in folders and len(folders) > 1:
            raise UsageError(f"{root} holds models of {len(folders)} cameras, and none is for {camera!r}")
        group = root / (folders[0] if len(folders) == 1 else own)
        metadata = read_json(group / METADATA)
        if metadata is None:
            raise UsageError(f"{root} holds no finished model: run `bgs train` again")
        return cls(group, metadata["attributes"])

    @classmethod
    def write(cls, root: Location, camera: str, model: dict[str, np.ndarray], **details: Any) -> StoredModel:
        """Store a camera's model."""
        layout = {
            name: {"shape": np.shape(a), "dtype": np.asarray(a).dtype.name} for name, a in model.items()
        }
        about = {"camera": camera, "arrays": layout, "digest": _digest(model), **details}
        stored = cls(root / store_root.folder_name(camera), about)
        for name, values in model.items():
            array = stored._array(name)
            array.create()
            if not array.shape:
                array.write(np.asarray(values))
            for index, first in enumerate(
                range(0, *array.shape[:1], *array.chunk[:1]) if array.shape else ()
            ):
                array.write(values[first : first + array.chunk[0]], index)
        stored.group.sync()
        write_group(stored.group, about, durable=True)
        return stored

    def read(self, *names: str) -> dict[str, np.ndarray]:
        """The named arrays, or all of them."""
        try:
            model = {name: self._read(self._array(name)) for name in names or self.about["arrays"]}
        except DamagedStore as error:
            raise BgsError(f"{error.location} is {error.state}: train the model again") from None
        if not names and _digest(model) != self.about["digest"]:
            raise BgsError(f"the model in {self.group} has been altered: train it again")
        return model

    def _read(self, array: Array) -> np.ndarray:
        if not array.shape:
            return array.read()
        if 0 in array.shape:
            return np.empty(array.shape, array.dtype)
        chunks = [array.read(index) for index in range(-(-array.shape[0] // array.chunk[0]))]
        return np.concatenate(chunks)[: array.shape[0]]

    def _array(self, name: str) -> Array:
        shape, dtype = tuple(self.about["arrays"][name]["shape"]), self.about["arrays"][name]["dtype"]
        rest = tuple(max(1, size) for size in shape[1:])
        rows = CHUNK_BYTES // (int(np.prod(rest)) * np.dtype(dtype).itemsize)
        chunk = (max(1, min(shape[0], rows)), *rest) if shape else ()
        axes = tuple(f"{name}_{axis}" for axis in range(len(shape)))
        return Array(self.group / name, shape, chunk, dtype, axes, False if dtype == "bool" else 0)


def _digest(model: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(model):
        digest.update(name.encode() + np.asarray(model[name]).tobytes())
    return digest.hexdigest()[:16]
