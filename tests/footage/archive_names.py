"""Archives of empty files, since the catalog reads only names."""

import os
from datetime import UTC, datetime

from bgs.footage.catalog import catalog
from bgs.location import Location


def touch(folder, *names, modified=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
        if modified:
            seconds = datetime.fromisoformat(modified).replace(tzinfo=UTC).timestamp()
            os.utime(folder / name, (seconds, seconds))
    return folder


def scan(source, **options):
    return catalog(Location.parse(source), **options)


def names(found):
    return {camera.name: camera.files["name"].to_pylist() for camera in found.cameras}


def times(camera, column="start"):
    """In UTC, as text."""
    return [
        None if value is None else str(datetime.fromtimestamp(value / 1e6, UTC)).removesuffix("+00:00")
        for value in camera.files[column].to_pylist()
    ]


def noted(found, text):
    return any(text in note for note in found.notes)
