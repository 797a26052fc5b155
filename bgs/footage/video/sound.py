"""A video file's sound, on the clock of its frame index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import av

from bgs.footage.faults import Unreadable
from bgs.footage.index import FrameIndex
from bgs.footage.video.source import Source
from bgs.location import Location
from bgs.time import SECOND

_INTERLEAVING = 3 * SECOND  # how far from its pictures a container may store sound


def read_sound(location: Location, index: FrameIndex, span: range) -> Iterator[tuple[int, av.AudioFrame]]:
    """The first sound track's frames around a span of offsets, each with its offset.

    None if the file has no sound. Raises Unreadable if it has some that cannot be decoded.
    """
    offsets = dict(zip(index.frames["byte"].tolist(), index.frames["offset"].tolist(), strict=True))
    origin = index.details["origin"]
    with closing(Source(location)) as source:
        source.rewind(all_streams=True)
        if not (tracks := source.container.streams.audio):
            return
        if not tracks[0].codec_context:
            raise Unreadable("unknown audio codec")
        early = (index.frames["key"] != 0) & (index.frames["offset"] <= span.start - _INTERLEAVING)
        if early.any() or index.frames["number"][0] > 1:
            row = max(early.nonzero()[0], default=0)
            source.seek(int(index.frames["byte"][row]), int(index.frames["offset"][row]) + origin)
        try:
            for packet in source.container.demux(source.stream, tracks[0]):
                if (stamp := packet.dts if packet.pts is None else packet.pts) is None:
                    continue
                time = int(stamp * (packet.time_base or 0) * SECOND)
                if packet.stream is source.stream:
                    # Clocks wrap and restart. The index has undone that, so the sound follows its frames.
                    offset = offsets.get(packet.pos, -1) if packet.pos is not None else -1
                    if offset >= 0 and abs(time - origin - offset) > SECOND:
                        origin = time - offset
                    if offset >= span.stop + _INTERLEAVING:
                        return
                elif span.start - SECOND <= time - origin:
                    if span.stop <= time - origin < span.stop + _INTERLEAVING:
                        return
                    for frame in packet.decode() if time - origin < span.stop else ():
                        assert isinstance(frame, av.AudioFrame)
                        skipped = 0 if frame.pts is None else (frame.pts - stamp) * (packet.time_base or 0)
                        yield time - origin + int(skipped * SECOND), frame
        except av.FFmpegError as error:
            raise Unreadable("damaged audio data") from error
