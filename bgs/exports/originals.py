"""Copies of the files that hold some events, each checked against what was analysed."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bgs.exports.destination import camera_paths
from bgs.exports.excerpts import Excerpt
from bgs.exports.request import Request
from bgs.footage.faults import BlamingTheFile, Unreadable
from bgs.footage.images import image_name
from bgs.footage.listing import locate
from bgs.footage.recording import Recording
from bgs.footage.video import index_video
from bgs.location import Location
from bgs.results.parallel import in_parallel

FOLDER = "originals"
AS_ANALYSED = "as analysed"
TOUCHED = "its size and frames are as analysed, but its date is not: it was copied, moved or written to since"
_BLOCK = 1 << 22
_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,8}$")


@dataclass(frozen=True)
class Original:
    """A video file or an image of the footage."""

    source: Location
    recording: Recording
    position: int | None = None  # of an image, in its recording
    path: str = ""  # of the copy, from DEST
    sha256: str = ""  # empty if there is no copy
    size: int | None = None
    state: str = AS_ANALYSED

    @property
    def fault(self) -> bool:
        """Whether it has changed, or could not be copied."""
        return self.state not in (AS_ANALYSED, TOUCHED)


def originals_of(excerpt: Excerpt) -> Iterator[Original]:
    """The files that held an excerpt when it was analysed."""
    frames, timeline = excerpt.recorded, excerpt.timeline
    for piece in np.unique(frames["piece"]).tolist():
        recording = timeline.recording(piece)
        source = locate(timeline.root, recording.name)
        if not recording.images:
            yield Original(source, recording)
            continue
        index = recording.index()
        for at in frames["position"][frames["piece"] == piece].tolist():
            yield Original(source / image_name(index, at), recording, at)


def copy_originals(request: Request, originals: Iterable[Original]) -> list[Original]:
    """Copy each file once, to its own path below FOLDER, and give what was found."""
    # Where a name has held several recordings, one that it no longer holds is what the user must hear of.
    distinct = {o.source: o for o in sorted(originals, key=lambda o: (o.source, o.recording.gone))}
    root = f"{request.results.about['footage'].rstrip('/')}/"
    names = {source: source.url.removeprefix(root).removeprefix("s3://").lstrip("/") for source in distinct}
    paths = camera_paths(names.values(), longest=255)
    placed = []
    for source, original in distinct.items():
        path, suffix = paths[names[source]], _SUFFIX.search(source.name)
        path += suffix[0] if suffix and not path.endswith(suffix[0]) else ""
        placed.append(replace(original, path=f"{FOLDER}/{path}"))
    return list(
        request.counted(FOLDER, in_parallel(partial(_copy, request), placed), len(placed), lambda _: 1)
    )


def _copy(request: Request, original: Original) -> Original:
    source, digest = original.source, hashlib.sha256()
    try:
        with BlamingTheFile(source):
            stream = source.open()
        with stream, request.dest.draft(request.dest.root / original.path) as draft:
            with draft.open("wb") as copy:
                while True:
                    with BlamingTheFile(source):
                        block = stream.read(_BLOCK)
                    if not block:
                        break
                    digest.update(block)
                    copy.write(block)
            if not source.remote:
                status = os.stat(source.path)
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
            size, state = draft.stat().st_size, _state(original, draft)
    except Unreadable as error:
        return replace(original, state=f"not copied: {error}")
    return replace(original, sha256=digest.hexdigest(), size=size, state=state)


def _state(original: Original, copy: Path) -> str:
    """By the checksum that the index has of each frame, and by the file's size and date."""
    recording = original.recording
    known = recording.index().frames
    if original.position is not None:
        if "crc" not in known:
            return "not checked: the release that analysed it kept no checksums of images"
        same = known["crc"][original.position] == zlib.crc32(copy.read_bytes())
        return AS_ANALYSED if same else "CHANGED since it was analysed: its bytes differ"
    now = index_video(Location(str(copy)), None).frames
    differing = np.count_nonzero(~np.isin(known["crc"], now.get("crc", [])))
    size = copy.stat().st_size
    changes = [f"it had {recording.size:,} bytes and has {size:,}"] * (size != recording.size)
    changes += [f"{differing:,} of its {recording.frames:,} frames differ or are missing"] * bool(differing)
    if changes:
        return f"CHANGED since it was analysed: {', and '.join(changes)}"
    return AS_ANALYSED if original.source.entry().version == recording.version else TOUCHED
