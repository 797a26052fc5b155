"""What each format is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from bgs.analysis.events import EventQuery
from bgs.engine.period import Period
from bgs.errors import UsageError
from bgs.location import Location
from bgs.review.camera import CameraResults
from bgs.review.export.destination import Destination, camera_path


@dataclass(frozen=True)
class Request:
    cameras: list[CameraResults]
    period: Period
    query: EventQuery
    padding: int  # microseconds
    dest: Destination
    omit: Callable[[str], None]  # tells the user of something that the export lacks

    def folder(self, camera: CameraResults) -> Location:
        return self.dest.root / (camera_path(camera.name) if len(self.cameras) > 1 else "")

    def file(self, camera: CameraResults, *suffixes: str) -> Location:
        """DEST itself if it is named like such a file, else a file in it that is named after the camera."""
        if not self.dest.root.name.lower().endswith(suffixes):
            return self.dest.root / (camera_path(camera.name) + suffixes[0])
        if len(self.cameras) > 1:
            raise UsageError(f"{self.dest.root} can hold one camera: choose a --camera, or give a folder")
        return self.dest.root
