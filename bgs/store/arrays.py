"""Zarr 3 arrays read and written a chunk at a time.

Any Zarr library opens them. Jobs go to the chunks themselves because they need what the library does not
give: a missing chunk must be an error, never a fill value, and a shard is put together from chunks that
several workers have already compressed.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numcodecs import Zstd

from bgs.errors import BgsError
from bgs.location import Location
from bgs.store import masks

README = (
    "For the masks of a camera as one lazy xarray dataset, use bgs.open(OUT).dataset(CAMERA), where OUT is"
    " the top of the results. Without bgs, open each of the groups OUT/cameras/CAMERA/DAY/SEGMENT."
)
METADATA = "zarr.json"
_ZSTD = Zstd(level=1, checksum=True)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CODECS = [_BYTES, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}]


class DamagedStore(BgsError):
    """Something that bgs stored is missing or altered."""

    def __init__(self, location: Location, state: str = "damaged") -> None:
        super().__init__(location, state)
        self.location, self.state = location, state

    def __str__(self) -> str:
        remedy = "run `bgs status --verify` on its store, then the job that made it"
        return f"{self.location} is {self.state}: {remedy}"


@contextmanager
def intact(location: Location) -> Iterator[None]:
    """Turn a failure to find or decode what is stored at `location` into one clear error."""
    try:
        yield
    except (FileNotFoundError, RuntimeError, ValueError) as error:
        raise DamagedStore(
            location, "missing" if isinstance(error, FileNotFoundError) else "damaged"
        ) from error


def write_json(location: Location, value: Any, **how: bool) -> None:
    """Store a value as JSON. `how` is passed to `Location.write`."""
    location.write(json.dumps(value).encode(), **how)


def read_json(location: Location) -> Any:
    """The stored value, or None if there is none."""
    try:
        data = location.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    with intact(location):
        return json.loads(data)


def write_group(location: Location, attributes: dict[str, Any], **how: bool) -> None:
    """Store a Zarr group's metadata. Most groups hold no array, so each says where those are."""
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes | {"readme": README}}
    write_json(location / METADATA, metadata, **how)


@dataclass(frozen=True)
class Array:
    """A Zarr v3 array, whose chunks are read and written directly."""

    location: Location
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: str
    dimensions: tuple[str, ...]
    fill: int | str = 0

    def create(self, **attributes: Any) -> None:
        """Store its metadata."""
        self._write_metadata(self.chunk, _CODECS, attributes)

    def key(self, *index: int) -> Location:
        """Where a chunk is; indices left off the end are 0."""
        return self.location / "/".join(map(str, ["c", *index, *[0] * (len(self.shape) - len(index))]))

    def write(self, values: np.ndarray, *index: int) -> None:
        """Store the chunk at this index."""
        if values.shape != self.chunk:  # Zarr stores edge chunks whole
            values = np.pad(
                values, [(0, full - size) for full, size in zip(self.chunk, values.shape, strict=True)]
            )
        self.key(*index).write(_ZSTD.encode(np.ascontiguousarray(values, self.dtype)))

    def read(self, *index: int) -> np.ndarray:
        """The chunk at this index."""
        with intact(self.key(*index)):
            return self._decode(self.key(*index).read())

    def write_shard(self, chunks: Sequence[bytes], **attributes: Any) -> None:
        """The whole array as one object, from `masks.encode`'s chunks. One that repeats is stored once."""
        distinct, counts = zip(*((chunk, len(list(run))) for chunk, run in groupby(chunks)), strict=True)
        sizes = np.array([len(chunk) for chunk in distinct])
        index = np.column_stack([np.cumsum(sizes) - sizes, sizes]).repeat(counts, axis=0).astype("<u8")
        self.key().write(b"".join([*distinct, masks.with_checksum(index.tobytes())]))
        sharding = {
            "chunk_shape": self.chunk,
            "codecs": masks.CODECS,
            "index_codecs": [_BYTES, {"name": "crc32c"}],
        }
        self._write_metadata(
            self.shape, [{"name": "sharding_indexed", "configuration": sharding}], attributes
        )

    def read_shard(self, chunks: range) -> Iterator[np.ndarray]:
        """Consecutive chunks of what `write_shard` stored, in two requests."""
        with intact(self.key()):
            yield from map(self._decode, self._encoded(chunks))

    def check(self, skip: Container[int] = ()) -> None:
        """Raise DamagedStore unless all is whole, but for these positions along the first axis."""
        self._check_metadata()
        for index in np.ndindex(
            *(-(-size // chunk) for size, chunk in zip(self.shape, self.chunk, strict=True))
        ):
            if index[0] not in skip:
                self.read(*index)

    def check_shard(self) -> None:
        """Raise DamagedStore unless the metadata is intact and every chunk of the shard decodes."""
        self._check_metadata()
        with intact(self.key()):
            for chunk in set(self._encoded(range(self.shape[0]))):
                self._decode(chunk)

    def _encoded(self, chunks: range) -> list[bytes]:
        footer = self.key().read(-16 * self.shape[0] - 4)
        if len(footer) != 16 * self.shape[0] + 4 or masks.with_checksum(footer[:-4]) != footer:
            raise ValueError("bad index")
        extents = np.frombuffer(footer[:-4], "<u8").reshape(-1, 2)[chunks.start : chunks.stop].tolist()
        first = extents[0][0]
        data = self.key().read(first, sum(extents[-1]))
        return [data[offset - first : offset - first + size] for offset, size in extents]

    def _check_metadata(self) -> None:
        with intact(self.location / METADATA):
            metadata = json.loads((self.location / METADATA).read())
            if (metadata.get("shape"), metadata.get("data_type")) != (list(self.shape), self.dtype):
                raise ValueError("another array")

    def _decode(self, data: bytes) -> np.ndarray:
        chunk = np.empty(self.chunk, self.dtype)
        # Masks of format 1 are plain Zstandard too.
        decode = _ZSTD.decode if data.startswith(_ZSTD_MAGIC) else masks.decode
        decode(data, chunk.reshape(-1))  # into a buffer, so that a damaged header cannot ask for more
        return chunk

    def _write_metadata(self, grid: tuple[int, ...], codecs: Any, attributes: dict[str, Any]) -> None:
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": grid}},
            "chunk_key_encoding": {"name": "default"},
            "fill_value": self.fill,
            "codecs": codecs,
            "dimension_names": self.dimensions,
            "attributes": attributes,
        }
        write_json(self.location / METADATA, metadata)
