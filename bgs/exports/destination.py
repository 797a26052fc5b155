"""Where an export goes: names that stay inside it, and writes that never cost the user a file."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bgs.errors import UsageError
from bgs.location import Location

INDEX = "index.csv"
LONGEST_NAME = 60  # characters, of which 255 bytes hold any
_MOST_BYTES = 240
_PLAIN_NAME = re.compile(r'[^/\\:*?"<>|. -][^/\\:*?"<>|]*(?<![. ])')
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_BLOCK = 1 << 22


def camera_paths(cameras: Iterable[str], longest: int = LONGEST_NAME) -> dict[str, str]:
    """A relative path for each camera, which Windows and macOS accept and can tell from the others.

    Each part of `category/video` stays as it is if it can, and otherwise gets a checksum.
    """
    parts = {camera: tuple(camera.split("/")) for camera in cameras}
    places = {(INDEX,)} | {names[: end + 1] for names in parts.values() for end in range(len(names))}
    alike = Counter((*place[:-1], _folded(place[-1])) for place in places)

    def name(place: tuple[str, ...]) -> str:
        clashes = place == (INDEX,) or alike[*place[:-1], _folded(place[-1])] > 1
        return _with_checksum(place[-1]) if clashes else file_name(place[-1], longest)

    return {
        camera: "/".join(name(names[: end + 1]) for end in range(len(names)))
        for camera, names in parts.items()
    }


def file_name(text: str, longest: int = LONGEST_NAME) -> str:
    """The text itself if any file system would take it as a name, else a plain form with a checksum."""
    plain = _PLAIN_NAME.fullmatch(text) and text.isprintable() and not _DEVICE.fullmatch(text)
    return (
        text if plain and len(text) <= longest and len(text.encode()) <= _MOST_BYTES else _with_checksum(text)
    )


def _with_checksum(text: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_")[:40] or "camera"
    checksum = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]
    return f"{readable}{'-' if _DEVICE.fullmatch(readable) else '.'}{checksum}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.upper().casefold())


@dataclass(frozen=True)
class Destination:
    """An export's folder. Files appear whole, and one with other content is kept unless `overwrite`."""

    root: Location
    overwrite: bool
    is_footage: Callable[[Location], bool]

    def require_free(self, file: Location) -> None:
        """Refuse to replace a file, unless `overwrite`. Footage is never replaced."""
        if self.is_footage(file):
            raise UsageError(f"{file} is footage of these results: choose another place")
        if not self.overwrite and file.exists():
            raise UsageError(f"{file} already exists: choose another place, or give --overwrite")

    def write(self, file: Location, data: bytes) -> None:
        """Write a file, unless it already holds `data`."""
        if not self.overwrite and file.is_file() and file.read(0, len(data) + 1) == data:
            return
        self.require_free(file)
        file.write(data)

    @contextmanager
    def draft(self, file: Location) -> Iterator[Path]:
        """A local path for what is too large for memory. It becomes `file` if the block succeeds."""
        beside = None if file.remote else Path(file.parent.path)
        if beside:
            beside.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".bgs-", suffix=".partial", dir=beside) as folder:
            draft = Path(folder) / f"draft{Path(file.name).suffix}"
            yield draft
            if not self.overwrite and file.is_file() and _same(draft, file):
                return
            self.require_free(file)
            if file.remote:
                file.fs.put_file(str(draft), file.path)
            else:
                draft.replace(file.path)


def _same(draft: Path, file: Location) -> bool:
    with draft.open("rb") as ours, file.open() as theirs:
        while block := ours.read(_BLOCK):
            if block != theirs.read(len(block)):
                return False
        return not theirs.read(1)
