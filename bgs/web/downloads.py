"""Files for the browser to save. A video is made by a process of its own, so that it can be stopped."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from bgs.errors import BgsError, UsageError
from bgs.text import duration, size

MOST_BYTES = 1_000_000_000
LONGEST_WAIT_S = 1800
LOOK_EVERY_S = 0.1


class File(NamedTuple):
    """An answer that is held in memory. With a `name`, the browser saves it."""

    name: str
    content_type: str
    data: bytes


class Video(NamedTuple):
    """A download that has yet to be made, with these arguments of `bgs.export`."""

    name: str
    arguments: dict[str, Any]

    def make(self, folder: Path, unwanted: Callable[[], bool]) -> tuple[Path, list[str]]:
        """Export into an empty folder, unless it becomes `unwanted`. Gives the file, and what it lacks."""
        (folder / "request.json").write_text(json.dumps(self.arguments))
        deadline = time.monotonic() + LONGEST_WAIT_S
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([sys.executable, "-P", "-m", __name__, folder], **quiet) as process:
            try:
                while process.poll() is None:
                    if unwanted():
                        raise BgsError("the download was cancelled")
                    if _bytes_in(folder) > MOST_BYTES or time.monotonic() > deadline:
                        limits = f"{size(MOST_BYTES)} or {duration(LONGEST_WAIT_S)}"
                        raise UsageError(f"the video takes over {limits} to make: use `bgs export`")
                    time.sleep(LOOK_EVERY_S)
            finally:
                process.kill()
        if process.returncode:
            raise BgsError(f"the export failed with status {process.returncode}: `bgs export` will say why")
        problems = json.loads((folder / "problems.json").read_text())
        for file in (folder / "made").rglob("*.mp4"):
            return file, problems
        raise BgsError(f"no video was made: {'; '.join(problems) or 'no event matches'}")


def _bytes_in(folder: Path) -> int:
    try:
        return sum(file.stat().st_size for file in folder.rglob("*"))
    except FileNotFoundError:  # a draft has just been moved
        return 0


def _export(folder: Path) -> None:
    import tempfile

    from bgs.exports import export

    tempfile.tempdir = str(folder)  # so that drafts count towards the limit, and go with the folder
    try:
        arguments = json.loads((folder / "request.json").read_text())
        problems = export(dest=folder / "made", progress=False, **arguments).omissions
    except BgsError as error:
        problems = [str(error)]
    (folder / "problems.json").write_text(json.dumps(problems))


if __name__ == "__main__":
    _export(Path(sys.argv[1]))
