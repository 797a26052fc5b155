"""Bad files are reported, and failing storage is raised."""

import errno
import io

import numpy as np
import pytest

from bgs.footage import faults
from bgs.footage.index import Damaged, Loss
from bgs.footage.video import garbling
from bgs.location import Location
from tests.clips import remux, write_video
from tests.footage.videos import (
    HEVC,
    OPEN_GOP,
    assert_any_subset_agrees,
    contents,
    harmed,
    indexed,
    pictures,
    plain_decode,
    scene,
)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("base") / "base.mp4", scene(), g=10, bf=0)


def damaged_positions(path, index, base):
    """All other frames must be the original's."""
    whole, found = contents(base, indexed(base)), contents(path, index)
    assert_any_subset_agrees(path, index, found)
    frames = dict(zip((index.frames["offset"] // 100_000).tolist(), found, strict=True))
    assert all(frame in (None, whole[at]) for at, frame in frames.items())
    return [at for at, frame in frames.items() if frame is None]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"just some text\n" * 100, "not a video"),
        ("a.mp4", b"\0\0\0\x10ftypisom\0\0\0\0\0\1\0\0mdat" + bytes(100), "no index"),
        ("a.BVR", b"BLUE", "remuxing"),
        ("a.ubv", b"\xa0", "remuxing"),
        ("a.mp4", None, "gone"),
    ],
)
def test_a_file_without_frames_says_why(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    index = indexed(tmp_path / name)
    assert len(index) == 0
    assert [(loss.start, loss.stop, cause in loss.cause) for loss in index.losses] == [(0, None, True)]


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile base.mp4\n", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nbase.mp4\n"],
)
def test_a_playlist_does_not_open_other_files(base, monkeypatch, text):
    monkeypatch.chdir(base.parent)
    base.with_name("list.mp4").write_text(text)
    assert "not a video" in indexed("list.mp4").losses[0].cause


def test_a_picture_over_the_limit_is_refused(base, monkeypatch):
    monkeypatch.setattr(faults, "MOST_PIXELS", 1000)
    assert "96x64 is over the limit" in indexed(base).losses[0].cause


@pytest.mark.parametrize(("suffix", "muxer"), [("mp4", {"movflags": "faststart"}), ("mkv", {}), ("avi", {})])
def test_a_truncated_file_keeps_its_good_frames(tmp_path, suffix, muxer):
    whole = write_video(tmp_path / f"whole.{suffix}", scene(), g=10, bf=0, muxer=muxer)
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(whole.read_bytes()[: indexed(whole).frames["byte"][30] + 20])
    index = indexed(path)
    assert (len(index), damaged_positions(path, index, whole)) == (30, [])
    assert index.losses == (Loss(3_000_000, 6_000_000, "the file is cut short"),)


def test_concealed_frames_are_damaged_up_to_the_next_keyframe(tmp_path, base):
    def halved(number, data):
        size = len(data) // 2
        return size.to_bytes(4) + data[4 : 4 + size] if number == 24 else data

    path = remux(base, tmp_path / "a.mp4", edit=halved)
    assert damaged_positions(path, indexed(path), base) == list(range(24, 30))


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_lost_packets_are_a_loss_and_smear_what_follows(tmp_path, base, suffix):
    path = remux(base, tmp_path / f"a.{suffix}", edit=lambda n, data: None if 23 <= n < 26 else data)
    index = indexed(path)
    assert index.losses == (Loss(2_300_000, 2_600_000, "frames are missing"),)
    assert damaged_positions(path, index, base) == [22, 26, 27, 28, 29]


def test_a_hole_that_ends_at_a_keyframe_is_a_loss(tmp_path, base):
    path = remux(base, tmp_path / "a.mp4", edit=lambda n, data: None if 15 <= n < 40 else data)
    index = indexed(path)
    assert index.losses == (Loss(1_500_000, 4_000_000, "frames are missing"),)
    assert damaged_positions(path, index, base) == []


def test_a_start_without_a_keyframe_is_a_loss(tmp_path):
    whole = write_video(tmp_path / "whole.ts", scene(), g=10, bf=0)
    path = tmp_path / "a.ts"
    path.write_bytes(whole.read_bytes()[indexed(whole).frames["byte"][4] :])
    index = indexed(path)
    assert index.losses == (Loss(0, 600_000, "the file starts without a keyframe"),)
    assert contents(path, index) == contents(whole, indexed(whole), range(10, 60))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"x264_params": OPEN_GOP}),
        ("a.ts", {"x264_params": OPEN_GOP}),
        ("a.mkv", {"g": 10}),
        ("a.h264", {"g": 10}),
        ("a.mp4", {"x264_params": "intra-refresh=1:keyint=10:bframes=0"}),
        ("a.ts", {"codec": "libx265", "x265_params": HEVC}),
        ("a.avi", {"codec": "mpeg4", "g": 10, "bf": 2}),
    ],
)
def test_random_damage_gives_the_same_verdicts_to_any_subset(tmp_path, capfd, name, options):
    path = write_video(tmp_path / name, scene(), **options)
    whole = path.read_bytes()
    capfd.readouterr()
    for seed in range(5):
        random, data = np.random.default_rng(seed), bytearray(whole)
        at = random.integers(len(data) - 300)
        data[at : at + 300] = random.bytes(300) if seed % 2 else bytes(300)
        path.write_bytes(data)
        index = indexed(path)
        assert len(index) or index.losses
        assert (np.diff(index.frames["offset"]) > 0).all()
        assert_any_subset_agrees(path, index, contents(path, index))
    assert capfd.readouterr() == ("", "")


def test_a_file_that_changes_or_goes_after_indexing_gives_no_pictures(tmp_path):
    path = write_video(tmp_path / "a.mp4", scene(), g=10)
    index = indexed(path)
    write_video(path, scene()[::-1], g=10)
    assert pictures(path, index, [3, 30]) == [Damaged("the file has changed since it was indexed")] * 2
    path.unlink()
    assert pictures(path, index, [3]) == [Damaged("the file is gone", transient=True)]


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("sound_part", [0, 0.7])
def test_a_bad_sector_loses_the_file_but_a_dead_mount_raises(tmp_path, monkeypatch, suffix, sound_part):
    path = write_video(tmp_path / f"a.{suffix}", scene(), g=10)
    index, data = indexed(path), path.read_bytes()

    class BadDisk(io.BytesIO):
        def fail(self):
            raise OSError(errno.EIO, "Input/output error")

        def read(self, size):
            if self.tell() >= sound_part * len(data):
                self.fail()
            return super().read(min(size, 2000))

    monkeypatch.setattr(Location, "open", lambda self: BadDisk(data))
    cause = "the disk cannot read the file: Input/output error"
    assert indexed(path).losses == (Loss(0, None, cause, transient=True),)
    assert pictures(path, index)[-1] == Damaged(cause, transient=True)
    monkeypatch.setattr("os.scandir", lambda folder: BadDisk(b"").fail())
    with pytest.raises(OSError, match="Input/output"):
        indexed(path)
    with pytest.raises(OSError, match="Input/output"):
        pictures(path, index)


def test_on_s3_a_missing_object_is_a_loss_but_a_missing_bucket_raises(s3, tmp_path):
    path = write_video(tmp_path / "a.ts", scene(), g=10)
    url = f"{s3}/a [1].ts"
    Location.parse(url).write(path.read_bytes())
    assert_any_subset_agrees(url, indexed(url), contents(path, indexed(path)))
    assert indexed(f"{s3}/b.ts").losses[0].cause == "the file is gone"
    with pytest.raises(OSError):
        indexed("s3://no-such-bucket/a.ts")


def test_bytes_that_the_demuxer_skips_are_a_loss(tmp_path, base):
    path = remux(base, tmp_path / "a.mkv", muxer={"cluster_time_limit": "450"})
    data, at = bytearray(path.read_bytes()), indexed(path).frames["byte"][30]
    data[at - 3 : at + 20] = bytes(23)
    path.write_bytes(data)
    index = indexed(path)
    assert [(loss.start, loss.cause) for loss in index.losses] == [(3_000_000, "frames are missing")]
    assert damaged_positions(path, index, base) == [29, *range(index.losses[0].stop // 100_000, 40)]


def test_on_s3_a_forbidden_object_is_a_loss_but_wrong_keys_raise(s3, monkeypatch):
    def forbidden(*_, **__):
        raise PermissionError("Forbidden")

    monkeypatch.setattr(Location, "open", forbidden)
    assert indexed(f"{s3}/a.ts").losses[0].cause == "permission denied"
    monkeypatch.setattr(Location.parse(s3).fs, "call_s3", forbidden)
    with pytest.raises(PermissionError):
        indexed(f"{s3}/a.ts")


@pytest.fixture(scope="module")
def hevc(tmp_path_factory):
    path, options = tmp_path_factory.mktemp("hevc") / "a.mp4", f"{HEVC}:bframes=0:wpp=0:scenecut=0"
    return write_video(path, scene(30, (128, 192)), codec="libx265", crf=18, x265_params=options)


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize(
    ("packet", "harm"), [(0, "cut"), (10, "cut"), (10, "overwritten"), (20, "overwritten")]
)
def test_a_garbled_hevc_keyframe_is_damage_though_it_decodes(tmp_path, hevc, packet, harm, suffix):
    random = np.random.default_rng(packet)
    path = remux(hevc, tmp_path / "a.mp4", edit=lambda n, d: harmed(d, harm, random) if n == packet else d)
    assert len(plain_decode(path)) == 30
    path = remux(path, tmp_path / f"b.{suffix}")
    assert damaged_positions(path, indexed(path), hevc) == list(range(packet, packet + 10))


def flickering():
    """A still scene, two tiles of VP9 wide, with noise along its top that makes every frame large."""
    frames, random = np.repeat(scene(1, (128, 512)), 30, axis=0), np.random.default_rng(0)
    frames[:, :16] = random.integers(0, 256, (30, 16, 512, 1), np.uint8)
    return frames


@pytest.fixture(scope="module", params=["hevc", "vp9"])
def wide(request, tmp_path_factory):
    options = {"codec": "libx265", "crf": 24, "x265_params": f"{HEVC}:bframes=0:wpp=0:scenecut=0"}
    if request.param == "vp9":
        options = {"codec": "libvpx-vp9", "g": 10, "deadline": "realtime", "crf": 24, "b": 0}
    return write_video(tmp_path_factory.mktemp("wide") / f"{request.param}.mp4", flickering(), **options)


@pytest.mark.parametrize("packet", [10, 11, 15])
@pytest.mark.parametrize("harm", ["overwritten", "cut"])
def test_a_garbled_frame_that_decodes_is_not_taken_for_motion(tmp_path, wide, packet, harm):
    random, truth = np.random.default_rng(packet), pictures(wide, indexed(wide))

    def edit(number, data):
        return harmed(data, harm, random, units=wide.stem == "hevc") if number == packet else data

    path = remux(wide, tmp_path / "a.mp4", edit=edit)
    index = indexed(path)
    found = pictures(path, index)
    sound = [at for at, item in enumerate(found) if not isinstance(item, Damaged)]
    assert {*range(packet), *range(20, 30)} <= set(sound)
    errors = (abs(found[at].planes[0] - truth[at].planes[0].astype(int)) for at in sound)
    assert all((error[32:] > 25).mean() < 0.002 for error in errors)  # below the noise
    assert_any_subset_agrees(path, index, contents(path, index))


@pytest.mark.parametrize("padding", [b"", b"a recorder's own trailer of 40 bytes ..."])
def test_sound_frames_pass_every_test_for_garbling(tmp_path, monkeypatch, wide, padding):
    def padded(_, data):
        data += padding
        return data if wide.stem == "vp9" else (len(data) - 4).to_bytes(4) + data[4:]

    monkeypatch.setattr(garbling._Motion, "is_sudden", lambda *_: True)
    path = remux(wide, tmp_path / "a.mp4", edit=padded)
    assert contents(path, indexed(path)) == plain_decode(wide)


def test_hevc_slices_that_are_all_padded_are_sound(tmp_path, hevc):
    def padded(_, data):
        assert int.from_bytes(data[:4]) == len(data) - 4
        return (len(data) + 196).to_bytes(4) + data[4:] + b"\xff" * 200

    path = remux(hevc, tmp_path / "a.mp4", edit=padded)
    assert damaged_positions(path, indexed(path), hevc) == []


def test_a_wiped_sector_in_vp9_is_damage(tmp_path):
    whole = write_video(
        tmp_path / "whole.mp4", scene(20), codec="libvpx-vp9", g=10, deadline="realtime", crf=4, b=0
    )
    path = remux(
        whole, tmp_path / "a.mp4", edit=lambda n, d: d[:200] + bytes(512) + d[712:] if n == 10 else d
    )
    assert damaged_positions(path, indexed(path), whole) == list(range(9, 20))
