"""What each format is given."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from bgs.analysis.events import EventQuery
from bgs.errors import UsageError
from bgs.exports.destination import Destination
from bgs.location import Location
from bgs.results.camera import CameraResults
from bgs.time import Period

_SUFFIX = re.compile(r"(?<=.)\.[a-z][a-z0-9]{2,3}$")


@dataclass(frozen=True)
class Request:
    """What to export, and where to."""

    cameras: dict[CameraResults, Period]
    paths: dict[str, str]  # below DEST, for each camera's name
    query: EventQuery
    padding: int  # microseconds
    dest: Destination
    omit: Callable[[str], None]  # tells the user of something that the export lacks

    def folder(self, camera: CameraResults) -> Location:
        """Where a camera's files go."""
        return self.dest.root / (self.paths[camera.name] if len(self.cameras) > 1 else "")

    def file(self, camera: CameraResults, *suffixes: str) -> Location:
        """DEST itself if it is named like such a file, else a file in it that is named after the camera."""
        root = self.dest.root
        suffix = _SUFFIX.search(root.name.lower())
        if not suffix or (root.exists() and not root.is_file()):
            return root / (self.paths[camera.name] + suffixes[0])
        if suffix[0] not in suffixes:
            raise UsageError(f"this format cannot go in {root.name}: give a folder, or a {suffixes[0]} file")
        if len(self.cameras) > 1:
            raise UsageError(f"{root} can hold one camera: choose a --camera, or give a folder")
        return root
