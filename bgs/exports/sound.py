"""Giving a clip the sound of the files that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from heapq import merge
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np

from bgs.exports import movie
from bgs.footage.faults import Unreadable
from bgs.footage.timeline import Timeline
from bgs.footage.video.sound import read_sound
from bgs.time import SECOND

RATE = 48_000
_JITTER = RATE // 20  # samples by which timestamps may stray before the sound is moved to follow them


class Sound:
    """The sound that was recorded with some frames, as stereo at RATE. It is silence where there is none."""

    def __init__(self, timeline: Timeline, frames: np.ndarray, start: int, stop: int) -> None:
        """`start` is before the first frame if the movie begins at an earlier keyframe."""
        self._cuts, self._times = timeline.slices(frames), frames["time"]
        self._start, self._stop = start, stop
        self.fault: str | None = None  # why some of it is missing

    def add_to(self, silent: Path, path: Path) -> bool:
        """Copy the movie of these frames, with a track of AAC. False, and no copy, if no file has sound."""
        blocks = self._continuous()
        if (first := next(blocks, None)) is None:
            return False
        with av.open(f"file:{silent}") as source, movie.create(path) as output:
            video = output.add_stream_from_template(source.streams.video[0], opaque=True)
            audio = output.add_stream("aac", RATE, layout="stereo")
            pictures = (packet for packet in source.demux(video=0) if packet.size)
            for packet in merge(pictures, _encoded(audio, chain([first], blocks)), key=_seconds):
                if packet.stream is not audio:
                    packet.stream = video
                output.mux(packet)
        return True

    def _continuous(self) -> Iterator[np.ndarray]:
        written = 0
        for position, last, block in self._placed():
            if not written or abs(position - written) > _JITTER:
                for at in range(written, min(position, last), RATE):
                    yield np.zeros((2, min(RATE, min(position, last) - at)), np.float32)
                written = max(written, min(position, last))
                block = block[:, max(0, written - position) :]
            if (block := block[:, : max(0, last - written)]).size:
                written += block.shape[1]
                yield block

    def _placed(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Blocks of samples, each after its position and the one at which its file gives way."""
        firsts = np.cumsum([0, *(len(cut.positions) for cut in self._cuts[:-1])])
        times = self._times[firsts].tolist()
        edges = pairwise([self._start, *times[1:], self._stop])
        for cut, shown, (start, stop) in zip(self._cuts, times, edges, strict=True):
            if cut.images:
                continue
            offset = int(cut.index.frames["offset"][cut.positions[0]]) + start - shown
            first, last = ((time - self._start) * RATE // SECOND for time in (start, stop))
            resampler = av.AudioResampler("fltp", "stereo", RATE)
            try:
                for time, frame in read_sound(cut.location, cut.index, range(offset, offset + stop - start)):
                    frame.pts = None
                    for block in resampler.resample(frame):
                        yield first + (time - offset) * RATE // SECOND, last, block.to_ndarray()
            except (Unreadable, ValueError) as error:  # a resampler refuses a change of format
                self.fault = str(error)


def _encoded(stream: av.AudioStream, blocks: Iterator[np.ndarray]) -> Iterator[av.Packet]:
    written = 0
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), written
        written += frame.samples
        yield from stream.encode(frame)
    yield from stream.encode()


def _seconds(packet: av.Packet) -> float:
    return float((packet.dts or 0) * (packet.time_base or 0))
