"""Where an export goes: names that stay inside it, and writes that never cost the user a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bgs.errors import UsageError
from bgs.location import Location
from bgs.store.root import folder_name

_PLAIN_NAME = re.compile(r'[^\\:*?"<>|. -][^\\:*?"<>|]{0,59}')
_BLOCK = 1 << 22


def camera_path(camera: str) -> str:
    """A relative path. Each part of `category/video` stays as it is, if any file system would take it."""
    return "/".join(
        part if _PLAIN_NAME.fullmatch(part) and part.isprintable() else folder_name(part)
        for part in camera.split("/")
    )


@dataclass(frozen=True)
class Destination:
    """A file appears whole or not at all. One that exists with other content is kept, unless `overwrite`."""

    root: Location
    overwrite: bool = False

    def require_free(self, file: Location) -> None:
        if not self.overwrite and file.exists():
            raise UsageError(f"{file} already exists: choose another place, or give --overwrite")

    def write(self, file: Location, data: bytes) -> None:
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
