"""Sorts the files below a folder into videos, folders of numbered images, and what is not footage."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from bgs.footage.sequences import IMAGE_SUFFIXES, sequence_members
from bgs.location import S3, Entry, Location

# FFmpeg reads neither .bvr nor .ubv, but they are footage, and must be reported as unread.
VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .av1 .avi .bvr .dav .divx .dv .f4v .flv .g64 .h264 .h265 .hevc .ifv .irf .ivf
    .m2t .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .ts .ubv .vob
    .webm .wmv .y4m""".split()  # noqa: SIM905
)
STORE_MARKER = "zarr.json"
TRUTH_FOLDER = "groundtruth"
ROOT = "."  # the name of the listed folder itself
BATCH_ROWS = 4096
UNFINISHED, HIDDEN, SNAPSHOTS, COPIES = "unfinished", "hidden", "snapshots", "copies"

_UNFINISHED = re.compile(r"(?i)(?P<video>.+?)(?:_|\.(?:part|partial|tmp|temp|crdownload|filepart))")
_SYSTEM_FOLDER = re.compile(
    r"(?i)\..*|lost\+found|System Volume Information|\$RECYCLE\.BIN"
    r"|#recycle|#snapshot|@eaDir|@SSRECMETA|@Recycle|__MACOSX"
)
_THUMBNAIL_FOLDER = re.compile(r"(?i)(?:^|/)(?:thumbs?|thumbnails?|previews?|posters?)/")
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_ENTRY = pa.schema({"name": pa.string(), "size": pa.int64(), "version": pa.string()})


@dataclass(frozen=True)
class ImageFolder:
    """A folder of numbered images, which counts as one file."""

    entry: Entry
    images: int
    example: str  # one image's name


@dataclass
class Listing:
    """What a folder holds. `strays` counts what was left out: by suffix, or by one of the reasons above."""

    batches: list[pa.RecordBatch] = field(default_factory=list)
    recent: list[Entry] = field(default_factory=list)  # videos that are not in a batch yet
    image_folders: list[ImageFolder] = field(default_factory=list)
    unlistable: list[str] = field(default_factory=list)
    stores: list[str] = field(default_factory=list)  # each ends in "/", or is "" for the root
    strays: Counter[str] = field(default_factory=Counter)

    def videos(self) -> Iterator[Entry]:
        """Each video once: the listing lets go of them as it yields them."""
        self._flush()
        stores = tuple(self.stores)
        while self.batches:
            for name, size, version in zip(*self.batches.pop(0).to_pydict().values(), strict=True):
                if not name.startswith(stores):
                    yield Entry(inside(name), size, version)

    def add_video(self, entry: Entry) -> None:
        """Append a video."""
        self.recent.append(entry)
        if len(self.recent) == BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self.recent:
            self.batches.append(pa.record_batch(list(zip(*self.recent, strict=True)), schema=_ENTRY))
            self.recent.clear()


@dataclass
class _OpenFolder:
    """A folder whose listing has not ended. On S3 a store's marker is the last thing to come from it."""

    prefix: str
    hidden: bool = False
    is_truth: bool = False
    videos: int = 0
    images: dict[str, Entry] = field(default_factory=dict)
    strays: Counter[str] = field(default_factory=Counter)
    stores_before: int = 0
    is_store: bool = False


def as_text(name: str) -> str:
    """`name` as valid Unicode, with any byte that is not UTF-8 spelled \\xNN."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def inside(path: str) -> str:
    """A catalog's name for a path below its root. An S3 key may read like an address of its own."""
    return f"./{path}" if path.startswith(("/", "./", S3)) else path


def locate(root: Location, name: str) -> Location:
    """The file that a catalog of `root` calls `name`. Only a manifest gives names outside the root."""
    if name.startswith(("/", S3)):
        location = Location(name)
    else:
        location = root if name == ROOT else root / name.removeprefix("./")
    if "\\x" in name and not location.remote and not os.path.lexists(location.path):
        raw = _ESCAPED_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), os.fsencode(location.path))
        return Location(os.fsdecode(raw))
    return location


def suffix_of(file: str) -> str:
    """The suffix in lower case, with its dot; empty if there is none."""
    dot = file.rfind(".")
    return file[dot:].lower() if dot > 0 else ""


def list_footage(root: Location, suffixes: Collection[str] = VIDEO_SUFFIXES) -> Listing:
    """Walk `root`, taking files with one of `suffixes` as videos."""
    unlistable: list[str] = []
    listing = sort_entries(root.walk(marker=STORE_MARKER, unlistable=unlistable.append), suffixes)
    for name in sorted(unlistable):
        if any(map(_is_hidden, name.split("/"))) or name.lower().endswith(TRUTH_FOLDER):
            listing.strays[HIDDEN] += 1
        else:
            listing.unlistable.append(as_text(name))
    return listing


def sort_entries(entries: Iterable[Entry], suffixes: Collection[str]) -> Listing:
    """Sort entries that come in the order of `Location.walk`."""
    listing = Listing()
    folders = [_OpenFolder("")]
    for entry in entries:
        if not entry.name.isascii():
            entry = entry._replace(name=as_text(entry.name))
        cut = entry.name.rfind("/") + 1
        prefix, file = entry.name[:cut], entry.name[cut:]
        if prefix != folders[-1].prefix:
            _move_to(prefix, folders, listing)
        folder, suffix = folders[-1], suffix_of(file)
        if file == STORE_MARKER:
            folder.is_store = True
        elif folder.is_truth:
            continue
        elif folder.hidden or file.startswith("."):
            folder.strays[HIDDEN] += 1
        elif suffix in suffixes and not file.startswith("incomplete."):
            folder.videos += 1
            listing.add_video(entry)
        elif suffix in IMAGE_SUFFIXES:
            folder.images[file] = entry
        elif not suffix and not entry.version:  # a link to nowhere, such as to a disk that is not mounted
            listing.unlistable.append(inside(entry.name))
        else:
            folder.strays[UNFINISHED if _is_unfinished(file, suffixes) else suffix] += 1
    _move_to("", folders, listing)
    _close(folders[0], listing.strays, listing)
    return listing


def _is_hidden(folder: str) -> bool:
    return bool(_SYSTEM_FOLDER.fullmatch(folder))


def _is_unfinished(file: str, suffixes: Collection[str]) -> bool:
    match = _UNFINISHED.fullmatch(file)
    return suffix_of(match["video"] if match else file) in suffixes


def _move_to(prefix: str, folders: list[_OpenFolder], listing: Listing) -> None:
    while not prefix.startswith(folders[-1].prefix):
        _close(folders.pop(), folders[-1].strays, listing)
    for name in prefix[len(folders[-1].prefix) :].split("/")[:-1]:
        parent = folders[-1]
        hidden = parent.hidden or _is_hidden(name)
        is_truth = parent.is_truth or name.lower() == TRUTH_FOLDER
        prefix = f"{parent.prefix}{name}/"
        folders.append(_OpenFolder(prefix, hidden, is_truth, stores_before=len(listing.stores)))


def _close(folder: _OpenFolder, strays: Counter[str], listing: Listing) -> None:
    if folder.is_store:
        listing.stores[folder.stores_before :] = [folder.prefix]
        while listing.image_folders and f"{listing.image_folders[-1].entry.name}/".startswith(
            inside(folder.prefix)
        ):
            listing.image_folders.pop()
        return
    if members := _frames_of(folder):
        entries = [folder.images.pop(name) for name in members]
        digest = hashlib.blake2b(digest_size=12)
        for name, entry in zip(members, entries, strict=True):
            digest.update(f"{name}/{entry.size}/{entry.version}/".encode())
        name = inside(folder.prefix)[:-1] or ROOT
        whole = Entry(name, sum(entry.size for entry in entries), digest.hexdigest())
        listing.image_folders.append(ImageFolder(whole, len(members), members[0]))
    if folder.images or folder.strays:
        strays.update(folder.strays + Counter(map(suffix_of, folder.images)))


def _frames_of(folder: _OpenFolder) -> list[str]:
    """The folder's images in order, if they are footage rather than thumbnails or posters."""
    path = f"/{folder.prefix.lower()}"
    if not folder.images or _THUMBNAIL_FOLDER.search(path):
        return []
    members = sequence_members(list(folder.images))
    alone = not folder.videos and (path == "/" or path.endswith("/input/"))
    if len(members) < (1 if alone else 2 + 8 * folder.videos):
        return []
    return [members[number] for number in sorted(members)]
