"""A video's frames, their times and its losses, worked out from its packets.

Besides the columns of every FrameIndex, a video's has these, which docs/decoding.md describes:
`packet`, `start`, `byte`, `size`, `crc`, `slice` and `role`.
"""

from __future__ import annotations

import zlib
from contextlib import closing
from enum import IntEnum

import numpy as np

from bgs.footage.faults import Unreadable, check_length
from bgs.footage.index import DEFAULT_FPS, FrameIndex, Loss
from bgs.footage.video import dav, timing
from bgs.footage.video.scan import MISSING, Scan, scan
from bgs.footage.video.source import BYTE_STREAMS, Source
from bgs.footage.video.syntax import Trait
from bgs.footage.video.trial import decode_everything
from bgs.footage.video.truncation import lost_tail
from bgs.location import Location
from bgs.time import SECOND

_NEED_REMUXING = {"bvr": "Blue Iris", "ubv": "UniFi"}
_MISSING_FRAMES = "frames are missing"
_SAFE_REORDER_DEPTH = 4  # for H.264 that does not state its own: a decoder left to guess drops frames


class Role(IntEnum):
    """What a frame is to those decoded after it."""

    REFERENCE = 0
    DISPOSABLE = 1  # nothing is predicted from it
    DAMAGED = 2  # known to be, without decoding


def index_video(location: Location, source_fps: float | None) -> FrameIndex:
    """A video's index. Bad content gives losses, never an error; a failure of the storage raises."""
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in _NEED_REMUXING:
        return FrameIndex.unreadable(f"a {_NEED_REMUXING[suffix]} .{suffix} file needs remuxing to MP4")
    try:
        with closing(Source(location)) as source:
            return _Indexer(source, scan(source), source_fps).index()
    except Unreadable as error:
        return FrameIndex.unreadable(error.cause, error.transient)


class _Indexer:
    """Its arrays have an item for each packet, in decoding order. An `order` lists packets as shown."""

    def __init__(self, source: Source, found: Scan, source_fps: float | None) -> None:
        self.source, self.found, self.packets, self.details = source, found, found.packets, found.details
        self.container = source.container.format.name
        self.fps = source_fps or found.bitstream_fps or DEFAULT_FPS
        self.numbers = np.arange(len(self.packets))
        self.key, self.broken = self.has(Trait.KEY), self.has(Trait.BROKEN)
        self.listed = ~self.has(Trait.EMPTY) & (self.packets["hidden"] == 0)
        if self.container not in BYTE_STREAMS:
            self.listed[-1] &= not self.packets["corrupt"][-1]  # the file ends inside it
        self.entry = int(np.argmax(self.key))  # the first packet that gives a picture
        self.failed = np.zeros(len(self.packets), bool)
        self.exact_from: dict[int, int] = {}
        self.reorders = self.details["reorder_depth"] > 0
        if self.details["codec"] in ("h264", "mpeg1video", "mpeg2video"):
            self.reorders = bool(self.has(Trait.REORDERED).any())
            if self.reorders and not self.details["reorder_depth"]:
                self.details["reorder_depth"] = _SAFE_REORDER_DEPTH
        self.times = self.read_clock()
        dts = self.packets["dts"]
        stored = (dts != MISSING) & self.container.startswith(("mpeg", "mov", "flv"))  # elsewhere, guessed
        in_order = self.key | (not self.reorders) | np.r_[False, dts[1:] < dts[:-1]] & stored
        self.restarts = timing.restarts(self.times, in_order, leaps=self.container in BYTE_STREAMS)

    def has(self, trait: Trait) -> np.ndarray:
        return self.packets["traits"] & int(trait) != 0

    def index(self) -> FrameIndex:
        decoded = self.needs_decoding()
        order = self.order_by_decoding() if decoded else self.order_by_packets()
        start, leading = self.dependencies(order)
        # Pictures that lead the file's first keyframe belong to the footage before it.
        order = order[self.listed[order] & ((start[order] >= 0) | (order < self.entry) | decoded)]
        if not (order >= self.entry).any():
            raise Unreadable("no picture can be decoded")
        start = start.clip(0)
        offsets = timing.joined(self.times[order], self.restarts.cumsum()[order], SECOND / self.fps)
        duration = int(offsets[-1]) + round(timing.last_step(offsets, SECOND / self.fps))
        check_length(duration, len(order))
        head = int(np.argmax(order >= self.entry))
        losses = [Loss(0, int(offsets[head]), "the file starts without a keyframe")] if head else []
        order, offsets = order[head:], offsets[head:]
        holes, breaks = self.holes(order, offsets)
        losses += holes + lost_tail(self.source, self.packets, duration)
        frames = {
            "offset": offsets,
            "number": np.arange(1, len(order) + 1),
            "key": (self.key[order] | np.isin(order, list(self.exact_from))).astype(np.int8),
            "stamp": self.stamps(order, start[order]),
            "format": self.packets["format"][order].astype(np.int32),
            "packet": order,
            "start": start[order],
            "byte": self.packets["byte"][order],
            "size": self.packets["size"][order],
            "crc": self.packets["crc"][order],
            "slice": self.packets["slice"][order],
            "role": self.roles(start, leading, breaks)[order],
        }
        details = self.details | {"origin": int(np.nan_to_num(self.times[order[0]] - offsets[0]))}
        assumed_fps = self.fps if np.isnan(self.times).all() else None
        return FrameIndex(frames, self.found.formats, duration, tuple(losses), assumed_fps, details)

    def read_clock(self) -> np.ndarray:
        ticks = self.packets["pts"]
        if self.container == "avi" or (ticks == MISSING).all():
            ticks = self.packets["dts"]
        known = ticks[ticks != MISSING]
        stuck = len(known) > 1 and known.min() == known.max()
        if stuck or not self.source.has_timestamps:
            return np.full(len(ticks), np.nan)
        times = np.where(
            ticks == MISSING, np.nan, ticks * float((self.source.stream.time_base or 0) * SECOND)
        )
        if self.container in ("mpegts", "mpeg"):
            times = timing.unwrapped(times, timing.MPEG_PERIOD)
        elif self.container == dav.CONTAINER:
            times = dav.settled(times)
        return timing.without_outliers(times) if self.container in BYTE_STREAMS else times

    def needs_decoding(self) -> bool:
        if self.has(Trait.IRREGULAR).any() or self.has(Trait.REFRESH).any():
            return True
        if not self.reorders:
            return False
        # Timestamps that never step back are decoding times, whatever the container calls them.
        times = self.times[~self.has(Trait.EMPTY)]
        steps_back = (np.diff(times) < 0) & ~self.restarts[~self.has(Trait.EMPTY)][1:]
        return bool(np.isnan(times).any() or not steps_back.any())

    def order_by_packets(self) -> np.ndarray:
        if not self.reorders:
            return self.numbers
        return np.lexsort((self.times, (self.key | self.restarts).cumsum()))

    def order_by_decoding(self) -> np.ndarray:
        refresh = self.has(Trait.REFRESH) & ~self.key
        trial = decode_everything(self.source, self.details, refresh)
        self.exact_from = trial.exact_from
        shown = trial.rank >= 0
        self.entry = int(np.argmax(shown))
        begun = self.numbers >= self.entry
        self.failed = trial.failed & begun & refresh.any()  # the reader cannot judge a sweep's frames
        # A frame that is lost to damage keeps its place, or those after it would be early.
        spoilt = _latest(self.broken | trial.failed) >= _latest(self.key).clip(0)
        self.listed &= shown | spoilt | ~begun
        return np.argsort(trial.rank[_latest(shown).clip(0)], kind="stable")

    def dependencies(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The packet at which decoding must start, or -1; and which pictures lead an open GOP's keyframe."""
        place = np.argsort(order)
        own_key = _latest(self.key)
        leading = (own_key >= 0) & (place < place[own_key]) & ~self.has(Trait.CLOSED)[own_key]
        start = np.where(leading, np.r_[-1, own_key][own_key], own_key)
        refreshed = np.full(len(start), -1)
        np.maximum.at(refreshed, np.fromiter(self.exact_from.values(), int), list(self.exact_from))
        return np.maximum(start, np.maximum.accumulate(refreshed)), leading

    def holes(self, order: np.ndarray, offsets: np.ndarray) -> tuple[list[Loss], np.ndarray]:
        """The stretches whose frames are gone, and the packets that are garbled or follow lost ones."""
        long, hole = timing.uneven_steps(offsets)
        flagged = self.flagged_by_demuxer()
        suspect = self.broken | flagged | self.follows_skipped_bytes()
        long &= _near(suspect)[order]
        if self.details["codec"] == "h264":
            hole &= self.key[order]  # elsewhere its frame numbers show whether anything is missing
        losses = [
            Loss(int(offsets[at - 1] + timing.last_step(offsets[:at], 1)), int(offsets[at]), _MISSING_FRAMES)
            for at in np.flatnonzero(long | hole)
        ]
        # Recordings that were joined end to end are flagged too, just before a keyframe.
        joins = np.isin(self.numbers, np.flatnonzero(self.key)[:, None] - np.arange(3))
        return losses, self.broken | flagged & ~joins | suspect & _near(np.isin(self.numbers, order[long]))

    def flagged_by_demuxer(self) -> np.ndarray:
        """A transport stream counts its packets. Some recorders count wrongly all the time."""
        flagged = self.packets["corrupt"] != 0
        return flagged & (self.container == "mpegts" and flagged.mean() < 0.25)

    def follows_skipped_bytes(self) -> np.ndarray:
        """Most demuxers pass over damage in silence, which leaves a stretch of the file unaccounted for."""
        byte, size = self.packets["byte"], self.packets["size"]
        if self.container.startswith(("mov", "avi", "mpeg")) or len(byte) < 2 or byte.min() < 0:
            return np.zeros(len(byte), bool)
        between = (np.diff(byte - self.packets["other_bytes"]) - size[:-1]).clip(0)
        return np.r_[False, between > 256 + 2 * np.percentile(between, 95)]

    def roles(self, start: np.ndarray, leading: np.ndarray, breaks: np.ndarray) -> np.ndarray:
        disposable = self.has(Trait.DISPOSABLE) & (not self.has(Trait.IRREGULAR).any())
        # A break just before a keyframe spoils only the pictures that lead it.
        faults = np.r_[0, (breaks & ~self.key | self.failed & ~disposable).cumsum()]
        damaged = (faults[1:] > faults[start]) | leading & (breaks | self.restarts)[_latest(self.key)]
        # Damage is seen at a packet's head, but has usually begun in the tail of the one before.
        damaged[:-1] |= (breaks & self.listed)[1:]
        return np.select([damaged, disposable], [Role.DAMAGED, Role.DISPOSABLE], Role.REFERENCE).astype(
            np.int8
        )

    def stamps(self, order: np.ndarray, start: np.ndarray) -> np.ndarray:
        starts, group = np.unique(start, return_inverse=True)
        lasts = np.zeros(len(starts), np.int64)
        np.maximum.at(lasts, group, order)
        crcs = self.packets["crc"].astype("<u4")
        seed = zlib.crc32(f"{self.details['extradata']} {self.details['quarter_turns']}".encode())
        stamps = [zlib.crc32(crcs[a : b + 1].data, seed) for a, b in zip(starts, lasts, strict=True)]
        return np.array(stamps, np.int64)[group]


def _latest(marked: np.ndarray) -> np.ndarray:
    """For each item, the position of the last marked one up to it, or -1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


def _near(marked: np.ndarray) -> np.ndarray:
    """Within a few packets of a marked one, since reordering moves a loss about."""
    return np.convolve(marked, np.ones(9))[4:-4] > 0
