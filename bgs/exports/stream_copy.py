"""Cutting H.264 and HEVC without decoding them. Times come from the stored index, not from the container."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import OutputContainer

from bgs.exports import movie
from bgs.footage.faults import Unreadable
from bgs.footage.timeline import FileSlice
from bgs.footage.video.decoder import new_packet
from bgs.footage.video.fetching import Fetcher
from bgs.footage.video.indexing import Role
from bgs.footage.video.nal import H264, Hevc
from bgs.footage.video.source import Source
from bgs.time import SECOND

CODECS = {"h264": H264, "hevc": Hevc}
LONGEST_LEAD = 10 * SECOND  # from the keyframe; any more and the viewer would have to search for the event


class Packets(NamedTuple):
    """The rows of a cut's index that are copied, in decoding order, and when each is shown."""

    cut: FileSlice
    rows: np.ndarray
    times: np.ndarray


def copy(path: Path, cuts: Sequence[FileSlice], times: np.ndarray, stop: int) -> tuple[int, int] | None:
    """Write the frames with these times, and those that they lean on. Gives the time that the file spans.

    None if these frames cannot be copied.
    """
    parts = _packets(cuts, times)
    if parts is None or times[0] - parts[0].times.min() > LONGEST_LEAD:
        return None
    shown = np.concatenate([part.times for part in parts])
    start, stop = int(shown.min()), stop + int(shown.max() - times[-1])
    try:
        with movie.create(path) as output:
            _mux(output, parts, movie.ticks(shown - start), int(movie.ticks(stop - start)))
        with av.open(f"file:{path}") as written:  # some streams give their parameters only once, at the head
            plays = next(written.decode(video=0), None) is not None
    except (Unreadable, av.FFmpegError):
        return None
    return (start, stop) if plays else None


def _packets(cuts: Sequence[FileSlice], times: np.ndarray) -> list[Packets] | None:
    parts: list[Packets] = []
    kinds = set()
    for cut, first in zip(cuts, np.cumsum([0, *(len(cut.positions) for cut in cuts)]), strict=False):
        details, frames = cut.index.details, cut.index.frames
        if cut.images or details["codec"] not in CODECS or details["interlaced"]:
            return None
        key, last = frames["start"][cut.positions].min(), frames["packet"][cut.positions].max()
        rows = np.flatnonzero((frames["packet"] >= key) & (frames["packet"] <= last))
        if len(rows) != last - key + 1:  # some packets give no picture
            return None
        rows = rows[frames["start"][rows] >= key]  # without the pictures that lead an open GOP
        rows = rows[np.argsort(frames["packet"][rows])]
        shown = times[first] + frames["offset"][rows] - frames["offset"][cut.positions[0]]
        overlaps = bool(parts) and shown.min() <= parts[-1].times.max()
        if overlaps or (frames["role"][rows] == Role.DAMAGED).any():
            return None
        formats = {cut.index.formats[number] for number in frames["format"][rows].tolist()}
        kinds |= {(details["codec"], details["extradata"], details["quarter_turns"], f) for f in formats}
        parts.append(Packets(cut, rows, shown))
    return parts if len(kinds) == 1 else None


def _mux(output: OutputContainer, parts: list[Packets], pts: np.ndarray, end: int) -> None:
    in_order = np.sort(pts)
    dts = in_order - (in_order - pts).max()
    durations = np.diff(in_order, append=end).clip(1)
    clock = zip(pts.tolist(), dts.tolist(), durations.tolist(), strict=True)
    for cut, rows, _ in parts:
        frames, details = cut.index.frames, cut.index.details
        syntax = CODECS[details["codec"]](bytes.fromhex(details["extradata"]))
        with closing(Source(cut.location, (cut.index, rows))) as source:
            if not output.streams:
                stream = _add_stream(output, source, cut, rows[0])
            fetcher = Fetcher(source, cut.index)
            for row in rows:
                data = bytes(fetcher.get(int(frames["packet"][row])) or b"")
                if syntax.is_misframed(data):
                    raise Unreadable("few players would take a copy")
                packet = new_packet(data)
                packet.stream, packet.time_base = stream, movie.TICK
                packet.pts, packet.dts, packet.duration = next(clock)
                packet.is_keyframe = bool(frames["key"][row])
                output.mux(packet)


def _add_stream(output: OutputContainer, source: Source, cut: FileSlice, row: int) -> av.VideoStream:
    source.rewind()
    stream = output.add_stream_from_template(source.stream, opaque=True)
    height, width, *_ = cut.index.formats[cut.index.frames["format"][row]]
    sideways = cut.index.details["quarter_turns"] % 2
    context = stream.codec_context
    context.height, context.width = (width, height) if sideways else (height, width)
    context.sample_aspect_ratio = movie.pixel_aspect(cut.index) ** (-1 if sideways else 1)
    stream.time_base = movie.TICK
    return stream
