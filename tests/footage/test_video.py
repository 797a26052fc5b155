"""Sound videos: their frames, times and pictures."""

import json
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from bgs.footage.index import Format
from bgs.footage.video import read_video, reading, timing
from bgs.location import Location
from tests.clips import join, remux, write_video
from tests.footage.videos import (
    HEVC,
    OPEN_GOP,
    assert_any_subset_agrees,
    content,
    contents,
    indexed,
    pictures,
    plain_decode,
    scene,
)

TENTHS = np.arange(60) * 100_000
KINDS = {
    **{f"closed.{suffix}": {"g": 10} for suffix in ("mp4", "mkv", "ts", "vob", "avi", "h264", "flv")},
    **{f"open.{suffix}": {"x264_params": OPEN_GOP} for suffix in ("mp4", "ts", "h264")},
    **{
        f"refresh.{suffix}": {"x264_params": "intra-refresh=1:keyint=10:bframes=0"}
        for suffix in ("mp4", "ts")
    },
    **{f"hevc.{suffix}": {"codec": "libx265", "x265_params": HEVC} for suffix in ("mp4", "ts", "hevc")},
    "interlaced.ts": {"g": 10, "x264_params": "tff=1"},
    "fragments.mp4": {"g": 10, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "mpeg4.avi": {"codec": "mpeg4", "g": 10, "bf": 2},
    "mpeg2.mpg": {"codec": "mpeg2video", "g": 10, "bf": 2},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "vp9.webm": {"codec": "libvpx-vp9", "g": 10, "deadline": "realtime"},
    "ffv1.mkv": {"codec": "ffv1", "g": 10},
}


@pytest.mark.parametrize("name", KINDS)
def test_any_subset_gives_the_frames_of_a_plain_decode(tmp_path, capfd, name):
    path = write_video(tmp_path / name, scene(), **KINDS[name])
    capfd.readouterr()
    index = indexed(path)
    assert abs(index.frames["offset"] - TENTHS).max() <= 1
    assert (index.duration, index.losses) == (6_000_000, ())
    assert index.frames["key"].sum() >= 3
    assert index.assumed_fps == (10 if name.endswith((".h264", ".hevc")) else None)
    assert json.loads(json.dumps(index.details)) == index.details
    sequential = contents(path, index)
    assert sequential == plain_decode(path)
    assert_any_subset_agrees(path, index, sequential)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_only_the_packets_that_matter_are_decoded(tmp_path, monkeypatch, suffix):
    path = write_video(tmp_path / f"a.{suffix}", scene(), g=10, bf=2, x264_params="b-adapt=0:b-pyramid=0")
    index, decode, fed = indexed(path), reading.decode, []
    monkeypatch.setattr(reading, "decode", lambda *given: fed.append(given[2]) or decode(*given))
    pictures(path, index, [10, 40])
    assert fed == [10, 40]
    pictures(path, index, [26])
    assert fed[2:] == [20, 23, 26]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_variable_rate_keeps_its_times_and_is_no_loss(tmp_path, suffix):
    ticks = np.r_[0:20, 20:420:20, 420:440]
    index = indexed(write_video(tmp_path / f"a.{suffix}", scene(), ticks=ticks, g=10), source_fps=99)
    assert index.frames["offset"].tolist() == (ticks * 100_000).tolist()
    assert (index.losses, index.assumed_fps) == ((), None)


def test_source_fps_applies_where_there_are_no_timestamps(tmp_path):
    index = indexed(write_video(tmp_path / "a.h264", scene(8)), source_fps=4)
    assert (index.frames["offset"][-1], index.duration, index.assumed_fps) == (1_750_000, 2_000_000, 4)


@pytest.mark.parametrize(("suffix", "shift"), [("ts", 2**33 / 90_000 - 3), ("mkv", 5000), ("mp4", 5000)])
def test_times_count_from_the_first_frame_and_through_a_wrap(tmp_path, suffix, shift):
    path = remux(write_video(tmp_path / "base.mp4", scene(), g=10), tmp_path / f"a.{suffix}", shift=shift)
    index = indexed(path)
    assert abs(index.frames["offset"] - TENTHS).max() <= 1
    assert not index.losses
    assert_any_subset_agrees(path, index, plain_decode(path))


@pytest.mark.parametrize("shifts", [(0, 0), (5000, 0), (0, 40_000)])
def test_a_restarted_clock_follows_on(tmp_path, shifts):
    bases = [write_video(tmp_path / f"{n}.mp4", scene()[n : n + 30], g=10) for n in (0, 30)]
    parts = [remux(b, b.with_suffix(".ts"), shift=shift) for b, shift in zip(bases, shifts, strict=True)]
    path = join(tmp_path / "joined.ts", *parts)
    index = indexed(path)
    assert (index.frames["offset"].tolist(), index.losses) == (TENTHS.tolist(), ())
    assert_any_subset_agrees(path, index, plain_decode(bases[0]) + plain_decode(bases[1]))


def test_missing_and_wild_timestamps_are_filled_in():
    times = timing.without_outliers(np.array([np.nan, 1e5, 2e5, 9e8, 4e5, np.nan, 6e5, np.nan]))
    assert timing.joined(times, np.zeros(8), 40_000).tolist() == TENTHS[:8].tolist()


def test_an_edit_list_hides_the_frames_before_it(tmp_path):
    base = write_video(tmp_path / "base.mp4", scene(), g=10)
    path = remux(base, tmp_path / "a.mp4", shift=-1.4)
    index = indexed(path)
    assert (index.frames["offset"].tolist(), index.losses) == (TENTHS[:46].tolist(), ())
    assert_any_subset_agrees(path, index, plain_decode(base)[14:])


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_sound_a_thumbnail_and_a_wrong_suffix_are_ignored(tmp_path, container):
    base, path = write_video(tmp_path / "base.mp4", scene(), g=10), tmp_path / "a.avi"
    with av.open(str(base)) as source, av.open(str(path), "w", format=container) as output:
        cover = output.add_stream("mjpeg", rate=1, width=320, height=240, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        sound = output.add_stream("aac", rate=8000, layout="mono")
        video = output.add_stream_from_template(source.streams.video[0])
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 80_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        art = av.VideoFrame.from_ndarray(np.zeros((240, 320, 3), np.uint8), "rgb24")
        output.mux([*cover.encode(art), *cover.encode(), *sound.encode(silence), *sound.encode()])
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                output.mux(packet)
    index = indexed(path)
    assert (contents(path, index), index.losses) == (plain_decode(base), ())


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_pictures_are_upright(tmp_path, turns):
    base = write_video(tmp_path / "base.mp4", scene(3))
    path = remux(base, tmp_path / "a.mp4", rotation=90 * turns)
    stored, upright = (pictures(p, indexed(p))[2] for p in (base, path))
    for before, after in zip(stored.planes, upright.planes, strict=True):
        assert np.array_equal(np.rot90(before, turns), after)


def test_non_square_pixels_keep_their_grid(tmp_path):
    index = indexed(write_video(tmp_path / "a.ts", scene(3), x264_params="sar=4/3"))
    assert index.formats == (Format(64, 96, "yuv420"),)
    assert index.details["pixel_aspect"] == pytest.approx(Fraction(4, 3))


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "space"),
    [
        ("ffv1", "yuv420p", "yuv420"),
        ("ffv1", "yuv422p10le", "yuv420"),
        ("ffv1", "yuv444p", "yuv420"),
        ("mjpeg", "yuvj422p", "yuvj420"),
        ("rawvideo", "yuyv422", "yuv420"),
    ],
)
def test_odd_sizes_in_any_pixel_format_keep_their_brightness(tmp_path, codec, pix_fmt, space):
    ramp = np.tile(np.linspace(0, 255, 51).astype(np.uint8), (37, 1))
    path = write_video(tmp_path / "a.avi", [np.dstack([ramp] * 3)] * 2, codec=codec, pix_fmt=pix_fmt)
    picture = pictures(path, indexed(path))[1]
    assert (picture.space, [plane.shape for plane in picture.planes]) == (
        space,
        [(37, 51), (19, 26), (19, 26)],
    )
    expected = ramp if space == "yuvj420" else 16 + ramp * (219 / 255)
    assert abs(picture.planes[0] - expected.astype(float)).max() <= 4


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mkv", "ffv1", "bgr0"),
        ("a.mkv", "ffv1", "gray"),
        ("a.avi", "rawvideo", "bgr24"),
        ("a.avi", "rawvideo", "gray"),
        ("a.mov", "png", "rgb24"),
    ],
)
def test_lossless_video_stays_exact(tmp_path, name, codec, pix_fmt):
    frames = [frame[..., :1] if pix_fmt == "gray" else frame for frame in scene(3, (37, 52))]
    path = write_video(tmp_path / name, map(np.squeeze, frames), codec=codec, pix_fmt=pix_fmt)
    assert np.array_equal([np.dstack(p.planes) for p in pictures(path, indexed(path))], frames)


def test_thermal_contrast_survives_a_closed_shutter_and_a_hot_object(tmp_path):
    frames = [frame[..., 0].astype(np.uint16) // 4 + 7000 for frame in scene(4)]
    frames[0][:] = 0
    frames[3][:8, :8] = 7120
    path = write_video(tmp_path / "a.mkv", frames, codec="ffv1", pix_fmt="gray16le", g=1)
    index = indexed(path)
    ((_, _, space, (low, high)),) = index.formats
    assert (space, high - low) == ("grey", 255)
    assert np.array_equal(pictures(path, index)[3].planes[0], frames[3] - low)
    assert np.array_equal(pictures(path, index, [3], (6900, 7155))[0].planes[0], frames[3] - 6900)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("ts", {}),
        ("h264", {}),
        ("ts", {"codec": "libx265"}),
        ("ts", {"codec": "mpeg2video"}),
        ("mjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_the_size_may_change_inside_a_file(tmp_path, suffix, options):
    shapes = [(64, 96), (96, 128), (64, 96)]
    parts = [write_video(tmp_path / f"{n}.{suffix}", scene(10, s), **options) for n, s in enumerate(shapes)]
    path = join(tmp_path / f"joined.{suffix}", *parts)
    index = indexed(path)
    assert index.frames["format"].tolist() == [0] * 10 + [1] * 10 + [0] * 10
    sequential = contents(path, index)
    assert sequential == [frame for part in parts for frame in plain_decode(part)]
    assert_any_subset_agrees(path, index, sequential)


@pytest.mark.parametrize("options", [{"g": 10}, {"x264_params": OPEN_GOP}])
def test_a_growing_file_keeps_its_early_offsets_and_stamps(tmp_path, options):
    path = write_video(tmp_path / "a.ts", scene(), **options)
    whole = indexed(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    part = indexed(path)
    assert 30 < len(part) < 60
    assert len(set(whole.frames["stamp"])) == whole.frames["key"].sum()
    for column in ("offset", "stamp"):
        assert np.array_equal(part.frames[column][:30], whole.frames[column][:30])


def test_a_changed_packet_changes_the_stamp_of_its_gop_alone(tmp_path):
    base = write_video(tmp_path / "base.mp4", scene(), g=10)
    path = remux(base, tmp_path / "a.mp4", edit=lambda n, data: data[:-1] + b"\x55" if n == 25 else data)
    changed = indexed(base).frames["stamp"] != indexed(path).frames["stamp"]
    assert np.flatnonzero(changed).tolist() == list(range(20, 30))


def test_a_reader_may_move_between_threads_and_closes_its_file(tmp_path, monkeypatch):
    path = write_video(tmp_path / "file:100%d [1].ts", scene(), g=10)
    index, opened, real_open = indexed(path), [], Location.open
    monkeypatch.setattr(Location, "open", lambda self: opened.append(real_open(self)) or opened[-1])
    reader, items = read_video(Location.parse(path), index, range(60)), []
    for _ in range(15):
        with ThreadPoolExecutor(1) as thread:
            items.append(thread.submit(next, reader).result())
    reader.close()
    assert [file.closed for file in opened] == [True]
    assert list(map(content, items)) == contents(path, index, range(15))


def test_tags_in_a_legacy_encoding_do_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", scene(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", "监控".encode("gbk")))
    assert len(indexed(path)) == 3
