"""Dahua's DAV files, built here from the format's layout, since FFmpeg cannot write them."""

import struct
from datetime import datetime, timedelta

import av
import numpy as np
import pytest

from bgs.footage.index import Loss
from bgs.footage.video.source import Source
from tests.clips import write_video
from tests.footage.videos import HEVC, assert_any_subset_agrees, contents, indexed, plain_decode, scene

KEY, PREDICTED, SOUND, EXTRA = 0xFD, 0xFC, 0xF0, 0xF1
CODECS = {
    "h264": (0x08, {"g": 10, "bf": 0}),
    "hevc": (0x0C, {"codec": "libx265", "x265_params": f"{HEVC}:bframes=0:open-gop=0"}),
}
FIRST = datetime(2024, 12, 31, 23, 59, 57)
TIMES = np.arange(60) * 100


def chunk(kind, number, ms, payload, extension=b""):
    """Each chunk has the date to the second, and a count of milliseconds that wraps at 16 bits."""
    t = FIRST + timedelta(milliseconds=ms)
    date = t.year - 2000 << 26 | t.month << 22 | t.day << 17 | t.hour << 12 | t.minute << 6 | t.second
    length = 24 + len(extension) + len(payload) + 8
    head = struct.pack(
        "<4sB3xIIIHB", b"DHAV", kind, number, length, date, (63_000 + ms) % 65_536, len(extension)
    )
    return head + bytes([sum(head) % 256]) + extension + payload + struct.pack("<4sI", b"dhav", length)


def write_dav(path, bare, times=TIMES, prefix=b"", leave_out=()):
    video = bytes([0x80, 0, 96 // 8, 64 // 8, 0x81, 0, CODECS[bare.suffix[1:]][0], 10])
    chunks = [prefix]
    with av.open(str(bare)) as container:
        for number, (ms, packet) in enumerate(zip(times.tolist(), container.demux(), strict=False)):
            kind, extension = (KEY, video) if packet.is_keyframe else (PREDICTED, b"")
            if number not in leave_out:
                chunks.append(chunk(kind, number, ms, bytes(packet), extension + b"\x88" + bytes(7)))
            chunks.append(chunk(SOUND, number, ms, b"\xd5" * 800, bytes([0x83, 1, 0x0E, 2])))
            if number % 25 == 3:
                chunks.append(chunk(EXTRA, number, ms, b"{}" * 400))
    path.write_bytes(b"".join(chunks))
    return path


@pytest.fixture(scope="module", params=CODECS)
def bare(request, tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("dav") / f"a.{request.param}", scene(), **CODECS[request.param][1]
    )


@pytest.mark.parametrize("prefix", [b"", b"DAHUA".ljust(1024, b"\0")], ids=["card", "export"])
@pytest.mark.parametrize(
    "times", [TIMES, np.r_[TIMES[:30], 3000 + TIMES[:30] * 5]], ids=["steady", "slowing"]
)
def test_frames_and_times(tmp_path, bare, times, prefix):
    path = write_dav(tmp_path / "a.dav", bare, times, prefix)
    index = indexed(path)
    assert index.frames["offset"] / 1000 == pytest.approx(times, abs=1)
    assert (index.losses, index.assumed_fps) == ((), None)
    assert contents(path, index) == plain_decode(bare)
    assert_any_subset_agrees(path, index, plain_decode(bare))


@pytest.mark.parametrize("late", [330, 900])
def test_a_start_inside_a_second_is_no_loss(tmp_path, bare, late):
    index = indexed(write_dav(tmp_path / "a.dav", bare, TIMES + late))
    assert index.frames["offset"] / 1000 == pytest.approx(TIMES, abs=1)
    assert not index.losses


def test_the_end_is_read_without_passing_through_the_start(tmp_path, bare, monkeypatch):
    path = write_dav(tmp_path / "a.dav", bare)
    index = indexed(path)
    monkeypatch.delattr(Source, "rewind")
    assert contents(path, index, [58]) == plain_decode(bare)[58:59]


def test_lost_chunks_are_a_loss(tmp_path, bare):
    path = write_dav(tmp_path / "a.dav", bare, leave_out=range(15, 40))
    index = indexed(path)
    assert index.losses == (Loss(1_500_000, 4_000_000, "frames are missing"),)
    assert contents(path, index)[15:] == plain_decode(bare)[40:]


def test_a_file_that_is_cut_short_keeps_its_whole_frames(tmp_path, bare):
    path = write_dav(tmp_path / "a.dav", bare)
    path.write_bytes(path.read_bytes()[: indexed(path).frames["byte"][30] + 200])
    assert [frame for frame in contents(path, indexed(path)) if frame] == plain_decode(bare)[:30]
