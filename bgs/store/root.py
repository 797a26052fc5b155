"""The top of a store: what kind it is, which format, and the settings that made it."""

from __future__ import annotations

import hashlib
import re
from importlib.metadata import version
from typing import Any, Literal

import bgs
from bgs.errors import BgsError, UsageError
from bgs.location import Location
from bgs.store.arrays import METADATA, DamagedStore, read_json, write_group

FORMAT = 2
LIBRARIES = ("av", "dask", "numba", "numpy", "pyarrow", "zarr")
_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(?:com|lpt)\d")  # Windows refuses these, with any suffix
Kind = Literal["results", "tiles", "model"]


def describe(root: Location) -> dict[str, Any] | None:
    """What bgs recorded about the store at `root`; None if that is not one of ours."""
    try:
        metadata = read_json(root / METADATA)
    except DamagedStore:
        return None
    about = metadata.get("attributes", {}).get("bgs") if isinstance(metadata, dict) else None
    if about and about["format"] > FORMAT:
        raise BgsError(f"{root} has format {about['format']}, from a newer bgs than this one: upgrade bgs")
    return about


def expect(root: Location, *kinds: Kind) -> dict[str, Any]:
    """What `describe` gives, for a store that must be of one of these kinds."""
    about = describe(root)
    if about is None:
        raise BgsError(f"{root} {'holds no bgs ' + kinds[0] if root.exists() else 'does not exist'}")
    if about["kind"] not in kinds:
        raise UsageError(f"{root} holds {about['kind']}, not {kinds[0]}")
    return about


def existing(root: Location, kind: Kind) -> dict[str, Any] | None:
    """The store to add to; None if `root` is free for a new one. Anything else there is refused."""
    if describe(root):
        return expect(root, kind)
    if root.is_file() or any(not name.endswith(".partial") for name in root.children()):
        raise UsageError(f"{root} already exists and was not made by bgs: choose a new or empty folder")
    return None


def current_versions() -> dict[str, str]:
    """Of bgs, and of the libraries that results depend on."""
    return {"bgs": bgs.__version__} | {name: version(name) for name in LIBRARIES}


def create(root: Location, kind: Kind, **details: Any) -> None:
    """Make a new store."""
    about = {"format": FORMAT, "kind": kind, "versions": current_versions(), **details}
    try:
        write_group(root, {"bgs": about}, exclusive=True, durable=True)
    except FileExistsError:
        raise BgsError(f"another job has just started on {root}") from None


def amend(root: Location, changes: dict[str, Any]) -> None:
    """Change what is recorded about a store."""
    about = expect(root, "results", "tiles")
    if about | changes != about:
        write_group(root, {"bgs": about | changes}, durable=True)


def upgrade(root: Location) -> None:
    """Before a store changes: have older releases refuse it, since they would misread what is added."""
    amend(root, {"format": FORMAT})


def folder_name(camera: str) -> str:
    """A camera's name as a path component that is safe and distinct on any file system."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", camera) and not _DEVICE.fullmatch(camera):
        return camera
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", camera).strip("_")[:40]
    readable += "_" * bool(_DEVICE.fullmatch(readable))
    return f"{readable or 'camera'}.{hashlib.sha256(camera.encode(errors='replace')).hexdigest()[:10]}"
