import pytest

from bgs.errors import BgsError, UsageError
from tests.footage.archive_names import names, noted, scan, times, touch

# Berlin is an hour ahead of UTC in March.
LOCAL, UTC = "2024-03-05 13:20:30", "2024-03-05 14:20:30"
RECORDERS = [
    ("frigate", "2024-03-05/14/front/20.30.mp4", "front", UTC),
    ("dahua", "4K0A/2024-03-05/001/dav/14/14.20.30-14.25.00[M][0@0][0].dav", "4K0A", LOCAL),
    ("dahua", "4K0A/2024-03-05/002/dav/14/14.20.30-14.25.00[R][0@0][0].mp4", "4K0A_002", LOCAL),
    ("dahua-export", "NVR_ch3_main_20240305142030_20240305150000.mp4", "NVR_ch3", LOCAL),
    ("hikvision", "192.0.2.7_01_20240305142030250_1.mp4", "192.0.2.7_01", f"{LOCAL}.250000"),
    ("hikvision-export", "D01_20240305142030.mp4", "D01", LOCAL),
    ("hikvision-export", "ch02_20240305142030.MP4", "ch02", LOCAL),
    ("reolink", "yard/Mp4Record/2024-03-05/RecM02_20240305_142030_142130_6D28808_1A468F9.mp4", "yard", LOCAL),
    ("reolink-ftp", "2024/03/05/Back door_00_20240305142030.mp4", "Back door_00", LOCAL),
    ("blue-iris", "New/drive.20240305_142030.bvr", "drive", LOCAL),
    ("blue-iris", "Stored/porch.20240305_142030Z.mp4", "porch", UTC),
    ("unifi", "G4 - Side - 3-5-2024, 2.20.30pm.mp4", "G4 - Side", LOCAL),
    ("unifi", "Dome - 3-5-2024, 12.20.30am.ubv", "Dome", "2024-03-04 23:20:30"),
    ("shinobi", "group/monitor/2024-03-05T14-20-30.mp4", "group/monitor", LOCAL),
    ("motion", "shed/17-20240305142030.mkv", "shed", LOCAL),
    ("zoneminder", "3/2024-03-05/812/812-video.mp4", "3", None),
    ("ffmpeg", "lobby-2024-03-05_14-20-30.ts", "lobby", LOCAL),
    ("ffmpeg", "20240305T142030Z_roof.mkv", "roof", UTC),
    ("ffmpeg", "dock_20240305T092030-0500.mp4", "dock", UTC),
    ("ffmpeg", "bay_20240305_142030_UTC.mp4", "bay", UTC),
    ("ffmpeg", "hall 2024-03-05 02.20.30 PM.mov", "hall", LOCAL),
    ("ffmpeg", "lift/2024/03/05/14/20240305_142030_0007.mp4", "lift", LOCAL),
    ("ffmpeg", "stairs/2024-03-05/14-20-30.mp4", "stairs", LOCAL),
]


@pytest.mark.parametrize(("layout", "path", "camera", "start"), RECORDERS)
def test_recorder_is_read_automatically_by_name_and_from_inside(tmp_path, layout, path, camera, start):
    touch(tmp_path, path)
    for chosen in (None, layout):
        found = scan(tmp_path, layout=chosen, timezone="Europe/Berlin")
        assert names(found) == {camera: [path]}
        assert times(found.cameras[0]) == [start]
        assert found.cameras[0].dated == (start is not None)
        assert found.uses_timezone == (start not in (UTC, None))
        assert noted(found, f"layout {layout}: 1 file")
    for depth in range(1, path.count("/") + 2):
        (inside,) = scan(tmp_path.joinpath(*path.split("/")[:depth]), timezone="Europe/Berlin").cameras
        assert (inside.name, times(inside)) == (camera.rpartition("/")[2], [start])


def test_recorders_mixed_in_one_tree_keep_apart_by_folder(tmp_path):
    touch(tmp_path, *(f"{site}/{row[1]}" for site in ("east", "west/nvr") for row in RECORDERS))
    expected = {
        f"{site}/{row[2]}": [f"{site}/{row[1]}"] for site in ("east", "west/nvr") for row in RECORDERS
    }
    found = scan(tmp_path)
    assert names(found) == expected
    assert list(names(found)) == sorted(expected)


@pytest.mark.parametrize(
    "name",
    [
        "cam_20240230_120000.mp4",
        "cam_20240305.mp4",
        "cam_20240305_0001.mp4",
        "cam_20240305_250000.mp4",
        "cam_120000.mp4",
        "2024-03-05/000001.mp4",
    ],
)
def test_no_date_or_time_is_invented(tmp_path, name):
    (camera,) = scan(touch(tmp_path, name)).cameras
    assert not camera.dated
    assert times(camera) == [None]


def test_date_folders_do_not_split_a_camera_and_numbered_folders_do_not_merge(tmp_path):
    touch(tmp_path, "2023/12/ch1_20231231235000.mp4", "2024/01/ch1_20240101000000.mp4")
    touch(tmp_path, "2024-01-02/07/20240102_120000.mp4", "2024-01-02/08/20240102_120000.mp4")
    assert {name: len(files) for name, files in names(scan(tmp_path)).items()} == {"ch1": 2, "07": 1, "08": 1}


@pytest.mark.parametrize(
    ("pattern", "path", "camera", "start"),
    [
        ("{camera}/%d.%m.%y/%H%M%S.mp4", "site/gate/05.03.24/142030.mp4", "site/gate", LOCAL),
        ("{camera}/**/rec[*]_%s", "gate/a/b/rec[7]_1709648430.avi", "gate", UTC),
        ("%Y/%j/{camera}_%I-%M-%S%p.*", "2024/065/gate_2_02-20-30PM.mkv", "gate_2", LOCAL),
        ("*/{camera} %-d %b %Y %H%M%S%z.xyz", "x/gate 5 Mar 2024 162030+0200.XYZ", "gate", UTC),
        ("{camera}_%FT%TZ.mp4", "gate_2024-03-05T14:20:30Z.mp4", "gate", UTC),
        ("{camera}_%Y%m%d_*.mp4", "gate_20240305_1.mp4", "gate", None),
        ("{camera}.mp4", "out000.mp4", "out000", None),
    ],
)
def test_pattern(tmp_path, pattern, path, camera, start):
    found = scan(touch(tmp_path, path), layout=pattern, timezone="Europe/Berlin")
    assert names(found) == {camera: [path]}
    assert times(found.cameras[0]) == [start]


@pytest.mark.parametrize("layout", ["frigate", "%Y-%m-%d/%H/{camera}/%M.%S.mp4"])
def test_videos_that_the_given_layout_misses_are_counted(tmp_path, layout):
    touch(tmp_path, "exports/a.mp4", "exports/b.mp4")
    with pytest.raises(BgsError, match=r"no footage.*2 files.*NOT analysed"):
        scan(tmp_path, layout=layout)
    found = scan(touch(tmp_path, RECORDERS[0][1]), layout=layout)
    assert list(names(found)) == ["front"]
    assert noted(found, "2 files of footage NOT analysed")
    assert noted(found, "exports/a.mp4")


@pytest.mark.parametrize("layout", ["frigat", "%Q.mp4", "{cam}/%Y", "%Y%m%d%I%M", "a*" * 20, "missing.csv"])
def test_bad_layout_is_wrong_usage(tmp_path, layout):
    with pytest.raises(UsageError):
        scan(touch(tmp_path, "a.mp4"), layout=layout)


def test_sub_stream_is_used_only_where_no_main_stream_covers_it(tmp_path):
    main = ["RecM02_20240305_100000_100500_0_0.mp4", "RecM02_20240305_100501_101000_0_0.mp4"]
    spare = ["RecS02_20240305_095959_100502_0_0.mp4", "RecS02_20240305_100502_101001_0_0.mp4"]
    needed = ["RecS02_20240305_101001_101500_0_0.mp4"]
    found = scan(touch(tmp_path / "yard", *main, *spare, *needed))
    assert names(found) == {"yard": main + needed}
    assert noted(found, "2 files left out: sub-streams")
    assert noted(found, "1 file taken from a sub-stream")
