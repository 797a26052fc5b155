"""The cameras in a source, and each one's files in order. It reads names only, and opens no video."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from bgs.errors import BgsError
from bgs.footage.layouts import LAYOUTS, ORDERS, Layout, choose_layouts
from bgs.footage.listing import (
    COPIES,
    HIDDEN,
    ROOT,
    SNAPSHOTS,
    TRUTH_FOLDER,
    UNFINISHED,
    VIDEO_SUFFIXES,
    ImageFolder,
    Listing,
    as_text,
    list_footage,
)
from bgs.footage.manifest import Manifest, is_manifest
from bgs.footage.naming import Claim, Kind, Namer, Reading, UndecidedError, has_date, lone
from bgs.footage.streams import Camera, Known, Streams
from bgs.location import Entry, Location
from bgs.text import plain
from bgs.time import parse_zone

_COUNTED_NOTES = {
    "spare sub-streams": "{} left out: sub-streams of footage that a main stream covers",
    "used sub-streams": "{} taken from a sub-stream, where no main stream covers it",
    "guessed": "{} could be from either pass of the hour that repeats as clocks go back: first assumed",
    "skipped": "{} named with a time that {zone} skips as clocks go forward: check --timezone",
    "simultaneous": "{} with the same camera and start as another: if cameras are mixed, give --layout",
}


@dataclass(frozen=True)
class Catalog:
    """The cameras of a source, with notes for the user."""

    root: Location  # `locate(root, name)` finds a file
    cameras: list[Camera]
    uses_timezone: bool  # some time was local, so the zone matters
    notes: list[str]
    spares: list[pa.ChunkedArray]

    def among(self, names: Sequence[str]) -> set[str]:
        """Those of these files that are listed under any camera, or were left out as spare."""
        wanted = pa.array(names, pa.string())
        columns = [*self.spares, *(camera.files["name"] for camera in self.cameras)] if names else []
        return {name for column in columns for name in column.filter(pc.is_in(column, wanted)).to_pylist()}


def catalog(
    source: Location,
    *,
    layout: str | None = None,
    timezone: str = "UTC",
    zones: Mapping[str, str] | None = None,
    known: Mapping[str, str] | None = None,
    undated: Collection[str] = (),
) -> Catalog:
    """Catalog a video or a folder. `layout` is a name, a pattern or a manifest; None recognises any.

    `zones` gives cameras a `timezone` of their own. `known` maps the cameras of an earlier run to one file
    of each, so that each keeps its name, even if a newcomer wants the same (gate.avi after gate.mp4).
    Those of them that were `undated` stay so, even where more names can be read by now.
    A folder that cannot be listed becomes a camera whose one row, the folder, cannot be read.
    """
    zone, own_zones = (
        parse_zone(timezone),
        {plain(name): parse_zone(text) for name, text in (zones or {}).items()},
    )
    if layout is None and is_manifest(source.name) and source.is_file():
        source, layout = source.parent, source.url
    manifest = Location.parse(layout) if layout and is_manifest(layout) else None
    layouts = () if manifest else choose_layouts(layout)
    single = source.is_file()
    listed = Manifest(manifest, source.parent if single else source) if manifest else None
    root, listing = _list(source, layouts)
    namer = Namer(root, layouts, ORDERS.get(str(layout).lower()))
    streams = Streams(
        root,
        {
            name: Known(file, namer.recall(name, file, name in undated))
            for name, file in (known or {}).items()
        },
    )
    unmatched = _Unmatched()
    if listed:
        for entry, reading, images in listed.match(listing, add_others=not single):
            if reading:
                streams.add(entry, reading, images)
            else:
                unmatched.add(entry.name)
        recognised: Counter[str] = Counter()
        del listed
    else:
        recognised = _gather(listing, namer, layouts, single, streams, unmatched)
    for folder in listing.unlistable:
        streams.add(Entry(folder, 0, ""), Reading(Claim(f"{folder}-unlisted", Kind.UNLISTED)), images=True)
    pa.default_memory_pool().release_unused()  # the listing's batches
    cameras = streams.cameras(lambda name: own_zones.get(plain(name), zone))
    left_out = [*unmatched.notes(layout), *_left_out(listing)]
    if not cameras:
        raise BgsError("; ".join([f"no footage in {as_text(source.url)}", *left_out]))
    notes = [f"layout {name}: {_files(count)}" for name, count in sorted(recognised.items())]
    notes += _undated(camera.name for camera in cameras if not camera.dated and len(camera.files) > 1)
    counted = ((text, streams.counts[key]) for key, text in _COUNTED_NOTES.items())
    zone_name = "a camera's time zone" if zones else timezone
    notes += [text.format(_files(count), zone=zone_name) for text, count in counted if count]
    return Catalog(root, cameras, streams.counts["local"] > 0, notes + left_out, streams.spares)


class _Unmatched:
    """Footage that the user's layout says nothing of."""

    def __init__(self) -> None:
        self._count, self._example = 0, ""

    def add(self, name: str) -> None:
        self._example = min(self._example, name) if self._count else name
        self._count += 1

    def notes(self, layout: str | None) -> list[str]:
        note = (
            f"{_files(self._count)} of footage NOT analysed, not matching {layout}, such as {self._example}"
        )
        return [note] if self._count else []


def _list(source: Location, layouts: Sequence[Layout]) -> tuple[Location, Listing]:
    try:
        if source.is_file():
            listing = Listing()
            listing.add_video(source.entry()._replace(name=as_text(source.name)))
            return source.parent, listing
        if not source.exists():
            raise BgsError(f"{as_text(source.url)} does not exist")
        listing = list_footage(
            source, VIDEO_SUFFIXES | {layout.suffix for layout in layouts if layout.suffix}
        )
    except OSError as error:
        raise BgsError(f"cannot list {as_text(source.url)}: {error.strerror or error}") from None
    if source.name.lower() == TRUTH_FOLDER and listing.image_folders:
        raise BgsError(f"{as_text(source.url)} holds ground truth, not footage: give the folder above it")
    if (
        layouts
        and [folder.entry.name for folder in listing.image_folders] == [ROOT]
        and "/" in source.path.strip("/")
    ):
        (folder,) = listing.image_folders
        if (
            not (listing.batches or listing.recent) and not listing.unlistable
        ):  # like a single video, it is named from its parent
            listing.image_folders = [replace(folder, entry=folder.entry._replace(name=as_text(source.name)))]
            return source.parent, listing
    return source, listing


def _gather(
    listing: Listing,
    namer: Namer,
    layouts: Sequence[Layout],
    single: bool,
    streams: Streams,
    unmatched: _Unmatched,
) -> Counter[str]:
    """Hand the listing's footage to `streams`, and count the files of each layout."""
    automatic = layouts is LAYOUTS
    recognised: Counter[str] = Counter()

    def take(entry: Entry) -> None:
        if automatic and namer.is_copy(entry.name):
            listing.strays[COPIES] += 1
        elif reading := namer.recognise(entry.name):
            recognised[str(reading.layout)] += 1
            streams.add(entry, reading)
        elif automatic:
            streams.add(entry, Reading(lone(entry.name) if single else namer.unrecognised(entry.name)))
        else:
            unmatched.add(entry.name)

    later = Listing()
    for entry in listing.videos():
        try:
            take(entry)
        except UndecidedError:
            later.add_video(entry._replace(name=entry.name.removeprefix("./")))
    namer.seen_all = True
    for entry in later.videos():
        take(entry)
    for folder in listing.image_folders:
        if recognised and _holds_snapshots(folder):
            listing.strays[SNAPSHOTS] += folder.images
        elif automatic:
            streams.add(folder.entry, Reading(namer.images(folder.entry.name)), images=True)
        else:
            unmatched.add(folder.entry.name)
    return recognised


def _holds_snapshots(folder: ImageFolder) -> bool:
    """Beside a recorder's videos, pictures filed by date are its snapshots."""
    name = folder.entry.name
    return has_date(f"{name}/{folder.example}") or name.lower().endswith(("snapshots", "snapshot", "snaps"))


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _undated(cameras: Iterable[str]) -> list[str]:
    names = list(cameras)
    note = "no date and time in the names, so files are joined in name order and times are offsets: "
    return [note + _some(names)] if names else []


def _left_out(listing: Listing) -> list[str]:
    strays = listing.strays.copy()
    notes = []
    if listing.unlistable:
        notes.append(f"folders that cannot be listed: {_some(listing.unlistable)}")
    if unfinished := strays.pop(UNFINISHED, 0):
        notes.append(f"{_files(unfinished)} left for a later run: named as still being written")
    if snapshots := strays.pop(SNAPSHOTS, 0):
        notes.append(
            f"{_files(snapshots)} left out as a recorder's snapshots: give their folder to analyse them"
        )
    if copies := strays.pop(COPIES, 0):
        notes.append(
            f"{_files(copies)} left out as Frigate's previews and exports: give their folder to analyse them"
        )
    if strays:
        kinds = sorted(strays, key=lambda kind: (kind == HIDDEN, -strays[kind], kind))
        notes.append(
            f"{_files(strays.total())} left out as not footage: {_some([k or 'no suffix' for k in kinds])}"
        )
    if listing.stores:
        notes.append(f"Zarr stores left out: {_some(sorted(store[:-1] or ROOT for store in listing.stores))}")
    return notes
