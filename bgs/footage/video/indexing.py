"""A video's frames, their times and its losses, worked out from its packets.

Besides the columns of every FrameIndex, a video's has these, which docs/decoding.md describes:
`packet`, `start`, `byte`, `size`, `crc` and `role`.
"""

from __future__ import annotations

import zlib
from contextlib import closing
from enum import IntEnum

import av
import numpy as np

from bgs.footage.faults import Unreadable
from bgs.footage.index import DEFAULT_FPS, SECOND, FrameIndex, Loss
from bgs.footage.video import timing
from bgs.footage.video.scan import MISSING, Scan, scan
from bgs.footage.video.source import BYTE_STREAMS, Source
from bgs.footage.video.syntax import Trait
from bgs.footage.video.trial import decode_everything
from bgs.footage.video.truncation import lost_tail
from bgs.location import Location

_NEED_REMUXING = {"bvr": "Blue Iris", "ubv": "UniFi"}


class Role(IntEnum):
    REFERENCE = 0
    DISPOSABLE = 1  # nothing is predicted from it
    DAMAGED = 2  # known to be, without decoding


def index_video(location: Location, source_fps: float | None) -> FrameIndex:
    """Bad content gives losses, never an error. A failure of the storage raises."""
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in _NEED_REMUXING:
        return FrameIndex.unreadable(f"a {_NEED_REMUXING[suffix]} .{suffix} file needs remuxing to MP4")
    try:
        with closing(Source(location)) as source:
            if not source.size:
                raise Unreadable("the file is empty")
            return _Indexer(source, scan(source), source_fps).index()
    except Unreadable as error:
        return FrameIndex.unreadable(str(error))


class _Indexer:
    """Its arrays have an item for each packet, in decoding order."""

    def __init__(self, source: Source, found: Scan, source_fps: float | None) -> None:
        self.source, self.found, self.packets = source, found, found.packets
        self.container = source.container.format.name
        self.fps = source_fps or found.bitstream_fps or DEFAULT_FPS
        self.numbers = np.arange(len(self.packets))
        self.key, self.broken = self.has(Trait.KEY), self.has(Trait.BROKEN)
        self.listed = ~self.has(Trait.EMPTY) & (self.packets["hidden"] == 0)
        if self.container not in BYTE_STREAMS:
            self.listed[-1] &= not self.packets["corrupt"][-1]  # the file ends inside it
        self.reorders = found.details["reorder_depth"] > 0
        if found.details["codec"] == "h264":
            self.reorders = bool(self.has(Trait.REORDERED).any())
        self.times = self.read_clock()
        self.timed = not np.isnan(self.times).all()
        dts = self.packets["dts"]
        cannot_go_back = (
            self.key | (not self.reorders) | np.r_[False, (dts[1:] < dts[:-1]) & (dts[1:] != MISSING)]
        )
        self.restarts = timing.restarts(self.times, cannot_go_back, leaps=self.container in BYTE_STREAMS)
        self.exact_from: dict[int, int] = {}

    def has(self, trait: Trait) -> np.ndarray:
        return self.packets["traits"] & int(trait) != 0

    def read_clock(self) -> np.ndarray:
        ticks = self.packets["pts"]
        if self.container == "avi" or (ticks == MISSING).all():
            ticks = self.packets["dts"]
        known = ticks[ticks != MISSING]
        bare = self.source.container.format.flags & av.format.Flags.no_timestamps.value
        stuck = len(known) > 1 and known.min() == known.max()
        if bare or stuck or self.container in ("jpeg_pipe", "mpjpeg"):
            return np.full(len(ticks), np.nan)
        times = np.where(
            ticks == MISSING, np.nan, ticks * float((self.source.stream.time_base or 0) * SECOND)
        )
        if self.container in ("mpegts", "mpeg"):
            times = timing.unwrapped(times, timing.MPEG_PERIOD)
        return timing.without_outliers(times) if self.container in BYTE_STREAMS else times

    def index(self) -> FrameIndex:
        decoded = self.needs_decoding()
        order = self.order_by_decoding() if decoded else self.order_by_packets()
        start, damaged = self.dependencies(order)
        # Pictures that lead the file's first keyframe belong to the footage before it.
        entry = np.argmax(self.key | self.has(Trait.REFRESH))
        order = order[self.listed[order] & ((start[order] >= 0) | (order < entry) | decoded)]
        if not len(order):
            raise Unreadable("no picture can be decoded")
        offsets = timing.joined(self.times[order], self.restarts.cumsum()[order], SECOND / self.fps)
        duration = int(offsets[-1] + round(timing.last_step(offsets, SECOND / self.fps)))
        losses = self.holes(order, offsets)
        headless = int(np.argmax(order >= entry)) if not decoded else 0
        if headless:
            losses.insert(0, Loss(0, int(offsets[headless]), "the file starts without a keyframe"))
        order, offsets = order[headless:], offsets[headless:]
        losses += lost_tail(self.source, self.packets, duration)
        start = start[order].clip(0)
        role = np.where(
            self.has(Trait.DISPOSABLE) & (not self.has(Trait.IRREGULAR).any()), Role.DISPOSABLE, 0
        )
        frames = {
            "offset": offsets,
            "number": np.arange(1, len(order) + 1),
            "key": (self.key[order] | np.isin(order, list(self.exact_from))).astype(np.int8),
            "stamp": self.stamps(order, start),
            "format": self.packets["format"][order].astype(np.int32),
            "packet": order,
            "start": start,
            "byte": self.packets["byte"][order],
            "size": self.packets["size"][order],
            "crc": self.packets["crc"][order],
            "role": np.where(damaged, Role.DAMAGED, role)[order].astype(np.int8),
        }
        origin = np.nan_to_num(self.times[order[0]] - offsets[0])
        details = self.found.details | {"origin": int(origin)}
        assumed_fps = None if self.timed else self.fps
        return FrameIndex(frames, self.found.formats, duration, tuple(losses), assumed_fps, details)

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
        trial = decode_everything(self.source, self.found.details, refresh)
        self.exact_from = trial.exact_from
        shown = trial.rank >= 0
        begun = np.maximum.accumulate(shown)
        self.broken = self.broken | trial.failed & begun & ~self.has(Trait.DISPOSABLE) & ~self.key
        # A frame that is lost to damage keeps its place, or those after it would be early.
        spoilt = _latest(self.broken | trial.failed) >= _latest(self.key).clip(0)
        self.listed &= shown | spoilt & begun
        return np.argsort(trial.rank[_latest(shown).clip(0)], kind="stable")

    def dependencies(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The packet at which decoding must start (-1 if the file has none), and what cannot come out whole."""
        place = np.argsort(order)
        own_key = _latest(self.key)
        leading = (own_key >= 0) & (place < place[own_key]) & ~self.has(Trait.CLOSED)[own_key]
        start = np.where(leading, np.r_[-1, own_key][own_key], own_key)
        for point, exact in self.exact_from.items():
            np.maximum(start[exact:], point, out=start[exact:])
        # A break just before a keyframe spoils only the pictures that lead it.
        faults = np.r_[0, (self.broken & ~self.key).cumsum()]
        spliced = leading & (self.broken | self.restarts)[own_key]
        return start, (faults[1:] > faults[start.clip(0)]) | spliced

    def holes(self, order: np.ndarray, offsets: np.ndarray) -> list[Loss]:
        """Long steps with a sign of loss near them, and very long ones unless the stream shows it is whole."""
        signs = np.flatnonzero(self.broken | (self.packets["corrupt"] != 0))
        near_sign = np.isin(order, signs[:, None] + np.arange(-3, 4))
        found = timing.holes(offsets, ratio=1.5, shortest=0) & near_sign
        counted = (self.found.details["codec"] == "h264") & ~self.key[order] & (not self.reorders)
        found |= timing.holes(offsets, ratio=5) & ~counted
        return [
            Loss(
                int(offsets[at - 1] + timing.last_step(offsets[:at], 1)),
                int(offsets[at]),
                "frames are missing",
            )
            for at in np.flatnonzero(found)
        ]

    def stamps(self, order: np.ndarray, start: np.ndarray) -> np.ndarray:
        starts, group = np.unique(start, return_inverse=True)
        lasts = np.zeros(len(starts), np.int64)
        np.maximum.at(lasts, group, order)
        crcs = self.packets["crc"].astype("<u4")
        seed = zlib.crc32(f"{self.found.details['extradata']} {self.found.details['quarter_turns']}".encode())
        stamps = [zlib.crc32(crcs[a : b + 1].data, seed) for a, b in zip(starts, lasts, strict=True)]
        return np.array(stamps, np.int64)[group]


def _latest(marked: np.ndarray) -> np.ndarray:
    """For each item, the position of the last marked one up to it, or -1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
