import os

import numpy as np
import pytest

from bgs.errors import BgsError
from bgs.footage import listing, streams
from bgs.footage.listing import locate
from bgs.location import Entry, Location
from tests.footage.archive_names import names, noted, scan, touch

FRAMES = [f"in{number:06}.jpg" for number in range(1, 4)]
SEQUENCE = [*(f"input/{name}" for name in FRAMES), "input/Thumbs.db", "ROI.bmp", "temporalROI.txt"]
SEQUENCE += ["groundtruth/gt000001.png", "groundtruth/gt000002.png"]
MIXED = [
    *("2024-03-05/14/front/20.30.mp4", "2024-03-05/14/front/20.40.mp4", "2024-03-05/14/back/20.30.mp4"),
    *("east/ch01_20240305142030.mp4", "west/ch01_20240305142030.mp4", "west/ch01_20240305152030.mp4"),
    *("gate/part10.mp4", "gate/part9.mp4", "cam1.mp4", "cam2.mp4", "out000.ts", "out001.ts"),
    *("yard_001.mp4", "yard_002.mp4"),
]


def test_single_video_with_any_suffix(tmp_path):
    (tmp_path / "gate [1].bin").write_bytes(b"12345")
    found = scan(tmp_path / "gate [1].bin")
    (camera,) = found.cameras
    assert (found.root, camera.name, camera.dated) == (Location.parse(tmp_path), "gate [1]", False)
    (row,) = camera.files.to_pylist()
    assert row.pop("version")
    assert row == {
        "name": "gate [1].bin",
        "start": None,
        "end": None,
        "size": 5,
        "images": False,
        "sub": False,
    }
    assert not found.uses_timezone
    assert not found.notes


def test_flat_folder_has_a_camera_for_each_video_or_run_of_segments(tmp_path):
    alone = ["cam1", "cam2", "cam001", "room101", "room102", "IMG_0001", "IMG_0002", "harbour"]
    run = ["out000.mp4", "out001.mp4", "out999.mp4", "out1000.mp4"]
    found = scan(touch(tmp_path, *run, *(f"{stem}.mp4" for stem in alone)))
    assert names(found) == {"out": run} | {stem: [f"{stem}.mp4"] for stem in alone}
    assert noted(found, "times are offsets: out")


def test_each_subfolder_is_a_camera_in_natural_order(tmp_path):
    gate = ["gate/2024-03-05/b.mp4", "gate/2024-03-06/a.mp4", "gate/clip2.avi", "gate/Clip10.mp4"]
    assert names(scan(touch(tmp_path, *gate, "site/yard/a.mp4"))) == {
        "gate": gate,
        "site/yard": ["site/yard/a.mp4"],
    }


def test_undated_files_among_dated_ones_are_their_own_camera(tmp_path):
    found = scan(touch(tmp_path, "gate/saved.mp4", "gate/2024-03-05T14-20-30.mp4"))
    assert [(camera.name, camera.dated) for camera in found.cameras] == [
        ("gate", True),
        ("gate-undated", False),
    ]


def test_subfolder_named_like_the_source_is_another_camera(tmp_path):
    found = scan(touch(tmp_path / "cam", "2024-03-05T14-20-30.mp4", "cam/2024-03-05T14-20-30.mp4"))
    assert [len(files) for files in names(found).values()] == [1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_names_stay_as_files_arrive_in_any_order(tmp_path, seed):
    cameras = {}
    for path in np.random.default_rng(seed).permutation(MIXED).tolist():
        found = names(scan(touch(tmp_path, path)))
        now = {file: camera for camera, files in found.items() for file in files}
        assert now == cameras | {path: now[path]}
        cameras = now
    assert len(set(cameras.values())) == 9


def test_newcomer_does_not_take_a_name(tmp_path):
    touch(tmp_path, "gate.mp4", modified="2024-01-01")
    assert names(scan(touch(tmp_path, "gate.avi"))) == {"gate": ["gate.mp4"], "gate.avi": ["gate.avi"]}
    touch(tmp_path, "gate/2024-03-05T14-20-30.mp4")
    found = names(scan(tmp_path, known={"gate": "gate.mp4", "gate.avi": "gate.avi"}))
    assert list(found) == ["gate", "gate-dated", "gate.avi"]
    assert found["gate"] == ["gate.mp4"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", {"night/road": ["night/road/input"], "rain/road": ["rain/road/input"]}),
        ("night", {"road": ["road/input"]}),
        ("night/road", {"road": ["input"]}),
        ("night/road/input", {"road": ["input"]}),
    ],
)
def test_cdnet(tmp_path, source, expected):
    for category in ("night", "rain"):
        touch(tmp_path / category / "road", *SEQUENCE)
    found = scan(tmp_path / source)
    assert names(found) == expected
    for camera in found.cameras:
        assert camera.files["images"].to_pylist() == [True]
        assert FRAMES[0] in locate(found.root, camera.files["name"][0].as_py()).children()


def test_ground_truth_is_never_footage(tmp_path):
    with pytest.raises(BgsError, match="ground truth"):
        scan(touch(tmp_path, *SEQUENCE) / "groundtruth")


def test_image_folder_changes_with_its_frames_only(tmp_path):
    def row():
        (camera,) = scan(tmp_path).cameras
        assert camera.name == "Trees"
        return camera.files.to_pylist()[0]

    touch(tmp_path, "Trees/b00000.bmp", "Trees/b00001.bmp")
    before = row()
    (tmp_path / "Trees/hand_segmented_00001.BMP").write_bytes(b"truth")
    assert row() == before
    (tmp_path / "Trees/b00001.bmp").write_bytes(b"123")
    assert row()["size"] == 3
    assert row()["version"] != before["version"]


def test_strays_are_left_out_and_counted(tmp_path):
    event = "1/2024-03-05/7"
    touch(tmp_path, f"{event}/7-video.mp4", *(f"{event}/{number:05}-capture.jpg" for number in range(20)))
    touch(tmp_path, "1/2024-03-05/8/incomplete.mp4", "1/a.dav_", "1/b.mp4.part")
    touch(tmp_path, ".DS_Store", "1/._a.mp4", ".Trash/a.mp4", "@eaDir/a.mp4", "thumbs/1.jpg", "thumbs/2.jpg")
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "1/up").symlink_to(tmp_path)
    found = scan(tmp_path)
    assert names(found) == {"1": [f"{event}/7-video.mp4"]}
    assert noted(found, "3 files left for a later run")
    assert noted(found, "20 files left out as a recorder's snapshots")
    assert noted(found, "6 files left out as not footage: .jpg, hidden")


def test_names_that_are_not_utf8_can_be_found_again(tmp_path):
    raw = os.fsdecode(b"caf\xe9/\xff.mp4")
    found = scan(touch(tmp_path, raw, "café/a.mp4"))
    assert names(found) == {"caf\\xe9": ["caf\\xe9/\\xff.mp4"], "café": ["café/a.mp4"]}
    assert locate(found.root, "caf\\xe9/\\xff.mp4").path == str(tmp_path / raw)


def test_what_is_out_of_reach_is_reported(tmp_path, monkeypatch):
    touch(tmp_path, "gate/a.mp4", "locked/a.mp4", "lost+found/a.mp4")
    (tmp_path / "gate/b.mp4").symlink_to("nowhere")
    (tmp_path / "unmounted").symlink_to("nowhere")
    scandir = os.scandir

    def refuse(folder):
        if str(folder).endswith(("locked", "lost+found")):
            raise PermissionError(13, "Permission denied", folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refuse)
    assert names(scan(tmp_path)) == {
        "gate": ["gate/a.mp4", "gate/b.mp4"],
        "locked-unlisted": ["locked"],
        "unmounted-unlisted": ["unmounted"],
    }
    with pytest.raises(BgsError, match=r"cannot list .*locked: Permission denied"):
        scan(tmp_path / "locked")


@pytest.mark.parametrize(("source", "message"), [("gone", "does not exist"), ("", "no footage.*txt")])
def test_missing_or_empty_source(tmp_path, source, message):
    with pytest.raises(BgsError, match=message):
        scan(touch(tmp_path, "notes.txt") / source)


def test_batches_do_not_change_the_catalog(tmp_path, monkeypatch):
    whole = scan(touch(tmp_path, *MIXED))
    monkeypatch.setattr(listing, "BATCH_ROWS", 2)
    monkeypatch.setattr(streams, "BATCH_ROWS", 3)
    assert scan(tmp_path) == whole


def test_s3_gives_the_same_catalog_and_neither_takes_in_results(tmp_path, s3, monkeypatch):
    results = ["o/clips/a.mp4", "o/masks/1.png", "o/masks/2.png", "o/gate/zarr.json", "o/zarr.json"]
    paths = [*MIXED, *results, *(f"road/{path}" for path in SEQUENCE), "road/input/in000002/x.txt"]
    remote = Location.parse(s3) / "my [archive]"
    for path in paths:
        (remote / path).write(b"")
    (remote.parent / "my [archive]2/other.mp4").write(b"")
    call = remote.fs.call_s3
    monkeypatch.setattr(remote.fs, "call_s3", lambda *args, **options: call(*args, **options, MaxKeys=7))
    on_disk, on_s3 = scan(touch(tmp_path, *paths)), scan(remote.url)
    assert sorted(file for files in names(on_s3).values() for file in files) == sorted([*MIXED, "road/input"])
    assert (names(on_s3), on_s3.notes) == (names(on_disk), on_disk.notes)
    assert noted(on_s3, "Zarr stores left out: o")
    assert names(scan((remote / "cam1.mp4").url)) == {"cam1": ["cam1.mp4"]}


def test_a_listed_key_never_leads_out_of_the_source(tmp_path, s3):
    local = touch(tmp_path, "private.mp4") / "private.mp4"
    remote = Location.parse(s3) / "archive"
    keys = [str(local), "s3://other/a.mp4", "gate//a.mp4"]
    listed = listing.sort_entries((Entry(key, 1, "1") for key in keys), {".mp4"})
    assert [locate(remote, entry.name).url for entry in listed.videos()] == [
        f"{remote}/{key}" for key in keys
    ]
    (remote / str(local)).write(b"remote")
    (tmp_path / "list.csv").write_text(f"path,camera,start\n{remote}/{local},gate,")
    for layout in (None, str(tmp_path / "list.csv")):
        ((name,),) = names(scan(remote.url, layout=layout)).values()
        assert locate(remote, name).read() == b"remote"
