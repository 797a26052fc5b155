"""What recorders write and FFmpeg plays is read whole, and what claims an absurd length is not."""

import struct
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from bgs.footage.images import index_images
from bgs.footage.index import Loss
from bgs.location import Location
from bgs.time import DAY, SECOND
from tests.clips import remux, write_video
from tests.footage.videos import HEVC, assert_any_subset_agrees, contents, indexed, plain_decode, scene

CAMERA_FILES = Path(__file__).resolve().parents[3] / "shared/data/camera-files"
CODECS = {
    "h264": {"g": 10, "bf": 0},
    "hevc": {"codec": "libx265", "x265_params": f"{HEVC}:bframes=0:open-gop=0"},
}
START = b"\0\0\0\1"
# Each as an H.264 unit and as an HEVC one.
UNITS = {
    "overlong message": (b"\x06\x05\x40vendor\x80", b"\x4e\x01\x05\x40vendor\x80"),
    "overlong timing": (b"\x06\x01\x30\x11\x80", b"\x4e\x01\x01\x30\x11\x80"),
    "suffix message": (b"\x06\xf0\x04abcd", b"\x50\x01\x05\x40vendor\x80"),
    "unescaped zeros": (b"\x1ex" + bytes(300) + b"y", b"\x7c\x01x" + bytes(300) + b"y"),
    "forbidden bit": (b"\xfcabcdef", b"\xfcabcdef"),
}


@pytest.fixture(scope="module", params=CODECS)
def base(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("quirks") / f"{request.param}.mp4"
    return write_video(path, scene(30), **CODECS[request.param])


def assert_whole(path, base):
    index = indexed(path)
    assert (index.losses, index.duration) == ((), 3 * SECOND)
    assert contents(path, index) == plain_decode(base)
    assert_any_subset_agrees(path, index, plain_decode(base))


def bare_packets(base):
    with av.open(str(remux(base, base.with_suffix(f".{base.stem}")))) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


@pytest.mark.parametrize("name", UNITS)
@pytest.mark.parametrize("before", [True, False])
def test_a_recorders_own_units_do_no_harm(tmp_path, base, name, before):
    unit, path = UNITS[name][base.stem == "hevc"], tmp_path / "a.264"

    def added(data, framed):
        return framed + data if before else data + framed

    assert_whole(
        remux(base, tmp_path / "a.mp4", edit=lambda _, d: added(d, len(unit).to_bytes(4) + unit)), base
    )
    path.write_bytes(b"".join(added(data, START + unit) for data in bare_packets(base)))
    assert_whole(path, base)


@pytest.mark.parametrize("between", [b"00dcH264-and-a-clock-reading", START, bytes(700)])
def test_a_stream_in_an_unknown_wrapping_is_read(tmp_path, base, between):
    path = tmp_path / "a.dvr"
    path.write_bytes(b"DVRHEAD" * 50 + b"".join(between + data for data in bare_packets(base)))
    assert_whole(path, base)


def test_start_codes_in_an_mp4(tmp_path, base):
    packets = bare_packets(base)
    assert_whole(remux(base, tmp_path / "a.mp4", edit=lambda number, _: packets[number]), base)


def test_a_bad_message_in_the_header_of_hevc(tmp_path):
    base, path = write_video(tmp_path / "base.mp4", scene(30), **CODECS["hevc"]), tmp_path / "a.mp4"
    data = bytearray(base.read_bytes())
    at = data.index(b"\x4e\x01\x05\xff", data.index(b"hvcC"))
    data[at + 3 : at + 20] = b"\xff" * 17
    path.write_bytes(data)
    assert plain_decode(path) == plain_decode(base)
    assert_whole(path, base)


def test_erased_flash_after_a_stream_is_no_loss(tmp_path, base):
    path = remux(base, tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() + b"\xff" * 200_000)
    assert_whole(path, base)


def hxvs(base, spoilt=None):
    """The container of cheap IP cameras: a chunk for each frame, and a table that states the length."""
    chunks = [struct.pack("<4sII4x", b"HXVT" if base.stem == "hevc" else b"HXVS", 96, 64)]
    for number, data in enumerate(bare_packets(base)):
        tag = b"????" if number == spoilt else b"HXVF"
        chunks.append(
            struct.pack("<4sIII", tag, len(data), 5000 + 100 * number, 2 - (number % 10 == 0)) + data
        )
        chunks.append(struct.pack("<4sIII", b"HXAF", 804, 5000 + 100 * number, 0) + b"\xd5" * 804)
    return b"".join(chunks) + struct.pack("<4sIII", b"HXFI", 200_000, 2900, 0) + bytes(200_000)


@pytest.mark.skipif("hxvs" not in av.formats_available, reason="this FFmpeg has no such demuxer")
def test_an_error_at_a_trailer_is_no_loss_but_one_before_it_is(tmp_path, base):
    path = tmp_path / "a.264"
    path.write_bytes(hxvs(base))
    assert_whole(path, base)
    path.write_bytes(hxvs(base, spoilt=26))
    assert [2_500_000 <= loss.start <= 2_600_000 for loss in indexed(path).losses] == [True]


@pytest.mark.parametrize(
    ("container", "codec", "pix_fmt"),
    [("h263", "h263", "yuv420p"), ("smjpeg", "mjpeg", "yuvj420p"), ("image2pipe", "png", "rgb24")],
)
def test_any_container_that_ffmpeg_knows_is_read(tmp_path, container, codec, pix_fmt):
    path = write_video(
        tmp_path / "a", scene(8, (144, 176)), codec=codec, pix_fmt=pix_fmt, container=container
    )
    index = indexed(path)
    assert (len(index), index.losses, None in contents(path, index)) == (8, (), False)
    assert (index.assumed_fps is None) == (container == "smjpeg")


def test_junk_is_no_video(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "a.264"
    for most in range(2, 257, 8):
        path.write_bytes(random.integers(0, most, 20_000, np.uint8).tobytes())
        assert len(indexed(path)) == 0


@pytest.mark.skipif(not CAMERA_FILES.exists(), reason="no real footage")
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("A231126_181503_181517.265", 236),
        ("hxvs.264", 148),
        ("start-codes.mp4", 100),
        ("vendor-sei.mp4", 100),
        ("vendor-units.h264", 100),
    ],
)
def test_real_camera_files(name, count):
    index = indexed(CAMERA_FILES / name)
    assert (len(index), index.losses) == (count, ())
    assert None not in contents(CAMERA_FILES / name, index, [*range(12), count - 1])


def with_clock(path, scale, step):
    """An MP4 of ten frames whose header gives each `step` ticks, of which a second has `scale`."""
    data = bytearray(write_video(path, scene(10), bf=0, muxer={"use_editlist": "0"}).read_bytes())
    struct.pack_into(">I", data, data.rindex(b"mdhd") + 16, scale)
    struct.pack_into(">I", data, data.rindex(b"stts") + 16, step)
    path.write_bytes(data)
    return path


def test_frames_of_63_years_are_refused(tmp_path):
    index = indexed(with_clock(tmp_path / "a.mp4", 1, 2_000_000_000))
    cause = "its 10 frames claim to last 231,481 days, over the limit of 41"
    assert (len(index), index.losses) == (0, (Loss(0, None, cause),))


def test_a_frame_a_day_is_a_time_lapse(tmp_path):
    index = indexed(with_clock(tmp_path / "a.mp4", 1, 86_400))
    assert (len(index), index.duration, index.losses) == (10, 10 * DAY, ())


@pytest.mark.parametrize("jump", [10**9, 10**15])
def test_one_absurd_timestamp_is_refused(tmp_path, jump):
    index = indexed(write_video(tmp_path / "a.mkv", scene(5), ticks=[0, 1, 2, 3, jump], codec="ffv1"))
    assert (len(index), "over the limit" in index.losses[0].cause) == (0, True)


def test_an_absurd_rate_is_refused(tmp_path):
    path = write_video(tmp_path / "a.avi", scene(5), bf=0)
    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, data.index(b"vids") + 20, 2_000_000_000, 1)
    path.write_bytes(data)
    bare = write_video(tmp_path / "a.h264", scene(5))
    for index in (indexed(path), indexed(bare, source_fps=1e-15)):
        assert (len(index), "over the limit" in index.losses[0].cause) == (0, True)


def test_an_absurd_length_in_the_header_alone_claims_no_time(tmp_path):
    path = write_video(tmp_path / "a.avi", scene(5), bf=0)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"vids") + 32, 2_000_000_000)
    path.write_bytes(data)
    index = indexed(path)
    assert (len(index), index.losses) == (5, (Loss(SECOND // 2, None, "the file is cut short"),))


def test_images_whose_numbers_claim_years_are_refused(tmp_path):
    for number in (1, 2, 3, 999_999_999):
        cv2.imwrite(str(tmp_path / f"{number}.png"), scene(1)[0])
    assert "over the limit" in index_images(Location.parse(tmp_path), None).losses[0].cause
