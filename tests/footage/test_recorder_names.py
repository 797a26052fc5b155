"""Names as recorders write them, read with no option given."""

import csv
import string
import unicodedata
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from bgs.errors import UsageError
from tests.footage.archive_names import names, noted, scan, times, touch

FIRST = datetime(2024, 3, 25, 14, 20, 30)
# {t} is the start, {e} the end, {s} seconds since 1970, {n} a counter, {x} and {r} random, {u} a UUID.
ARCHIVES = {
    "0-{n:02}-{t:%Y%m%d%H%M%S}.mkv": "0",
    "CAM1-{n:02}-{t:%Y%m%d%H%M%S}.mkv": "CAM1",
    "{t:%Y-%m-%dT%H_%M_%S}+00_00.mp4": "root",
    "roof-{t:%Y-%m-%dt%H-%M-%S}-00-00.mp4": "roof",
    "G5 Flex {t:%-m-%-d-%Y, %H.%M.%S} GMT+0 - {e:%-m-%-d-%Y, %H.%M.%S} GMT+0.mp4": "G5 Flex",
    "Door (a1b2) - {t:%Y-%m-%d - %H.%M.%S}+0000.mp4": "Door (a1b2)",
    "{t:%Y-%m/%d/%H}/front/{t:%M.%S}.mp4": "front",
    "axis-ACCC8E000000/{t:%Y%m%d/%H/%Y%m%d_%H%M%S}_1A2B_ACCC8E000000/"
    "{t:%Y%m%d_%H/%Y%m%d_%H%M%S}_{x:.4}.mkv": ("ACCC8E000000"),
    "{t:%Y_%m%d_%H%M%S}_{n:03}F.MP4": "F",
    "{t:%Y%m%d%H%M%S}_{n:06}R.TS": "R",
    "Front/NO{t:%Y%m%d-%H%M%S}-{n:06}F.MP4": "Front/NO_F",
    "{t:%y%m%d_%H%M%S}_{n:03}_FH.MP4": "FH",
    "FILE{t:%y%m%d-%H%M%S}-{n:06}F.MOV": "FILE_F",
    "{t:%Y-%m-%d_%H-%M-%S}/{t:%Y-%m-%d_%H-%M-%S}-left_repeater.mp4": "left_repeater",
    "{s}-{s}.mp4": "root",
    "gate/{s}000/{s}000.mp4": "gate",
    "gate_{s}.250_{x:.6}.mp4": "gate",
    "{t:%Y%m%d}/record{n:03}/A{t:%y%m%d_%H%M%S}_{e:%H%M%S}.264": "root",
    "yard/{t:%Y%m%d%p}/yard-{t:%Y%m%d-%H%M%S}-{s}123-{n}.mp4": "yard",
    "channel1/{t:%Y-%m-%d/%H/%Y-%m-%d %H-%M-%S}~{e:%H-%M-%S}.avi": "channel1",
    "yi/{t:%YY%mM%dD%HH/E1%MM%SS}30.mp4": "yi",
    "50ec503b63bf/{t:%Y%m%d%H/%MM%SS}_{s}.mp4": "50ec503b63bf",
    "00_{t:%Y%m%d%H%M%S}_{e:%Y%m%d%H%M%S}.mp4": "00",
    "FI9805W/record/MDalarm_{t:%Y%m%d_%H%M%S}.avi": "FI9805W",
    "KNKWH/1_{t:%Y-%m-%d_%H-%M-%S}_{n:03}.mkv": "KNKWH/1",
    "Camera1/{t:%Y-%m-%d/%H-%M-%S}.mp4": "Camera1",
    "{t:%Y-%m-%d}/porch/{t:%H-%M-%S}.mp4": "porch",
    "porch/{t:%Y%m%d/%H%M%S}.mp4": "porch",
    "porch/{t:%Y%m%d}/1M{t:%H%M%S}.mp4": "porch/1M",
    "porch/{t:%d-%m-%Y/%H-%M-%S}.mp4": "porch",
    "porch/{t:%Y-%m-%d}/event{n}/{t:%Y%m%d%H%M%S}.mp4": "porch",
    "{t:%Y-%m-%d}/001/{t:%H.%M.%S}-{e:%H.%M.%S}[R][@{x:.4}][0].h264": "root",
    "porch/{t:%Y-%m-%d %H-%M-%S} {u}.mp4": "porch",
    "porch_{t:%Y%m%d_%H%M%S}_{x:.4}.mp4": "porch",
    "porch_{t:%Y%m%d_%H%M%S}_{x:.24}.mp4": "porch",
    "porch_{n:05}_{t:%Y%m%d_%H%M%S}.mp4": "porch",
    "porch/clip_{n}/{t:%Y%m%d%H%M%S}.mp4": "porch",
    "{t:%Y-%m-%d_%H-%M-%S}_{x:.12}/{t:%Y%m%d%H%M%S}_{n:04}.mp4": "root",
    "porch_event{n}_{t:%Y%m%d_%H%M%S}.mp4": "porch",
    "porch {t:%d.%m.%Y %H.%M.%S} - {e:%d.%m.%Y %H.%M.%S}.mp4": "porch",
    "porch_{t:%m-%d-%Y_%I-%M-%S %p}.mp4": "porch",
    "porch_{t:%d%m%Y_%H%M%S}.mp4": "porch",
    "porch {t:%b %-d, %Y at %-I.%M.%S %p}.mp4": "porch",
    "porch_{t:%d%b%Y_%Hh%Mm%Ss}.mp4": "porch",
    "porch_{t:%Y-%-m-%-d-%-H-%-M-%-S}.mp4": "porch",
    "porch{t:%Y年%m月%d日%H时%M分%S秒}.mp4": "porch",
    "{t:%Y%m%d-%H%M%S}-{e:%H%M%S}_192.0.2.11-CH2.avi": "192.0.2.11-CH2",
}
# These look like cameras until there are a few.
LATE = ["{n}_{t:%Y%m%d_%H%M%S}.mp4", "{t:%Y%m%d_%H%M%S}_{r}.mp4", "{u}_{t:%Y%m%d_%H%M%S}.mp4"]


def archive(form, count, step=timedelta(minutes=7)):
    """File names and their starts."""
    random, files = np.random.default_rng(0), {}
    for number in range(count):
        t, x = FIRST + number * step, random.bytes(16).hex()
        u = "-".join((x[:8], x[8:12], x[12:16], x[16:20], x[20:]))
        r = "".join(random.choice(list(string.ascii_lowercase + string.digits), 6))
        s = int((t - datetime(1970, 1, 1)).total_seconds())
        files[form.format(t=t, e=t + timedelta(seconds=30), s=s, n=number + 1, x=x, r=r, u=u)] = str(t)
    return files


@pytest.mark.parametrize("count", [1, 2, 300])
@pytest.mark.parametrize(("form", "camera"), ARCHIVES.items())
def test_one_camera_has_one_name_however_many_files(tmp_path, form, camera, count):
    files = archive(form, count)
    found = scan(touch(tmp_path / "root", *files))
    assert names(found) == {camera: list(files)}
    assert [start[:19] for start in times(found.cameras[0])] == list(files.values())


@pytest.mark.parametrize("form", LATE)
def test_a_part_that_differs_in_each_file_is_a_counter(tmp_path, form):
    files = list(archive(f"gate_{form}", 200))
    assert names(scan(touch(tmp_path, *files))) == {"gate": files}
    for file in files[:1] + files[3:]:
        (tmp_path / file).unlink()
    assert names(scan(tmp_path, known={"gate": files[0]})) == {"gate": files[1:3]}


def test_sample_archives(tmp_path):
    with open(Path(__file__).with_name("recorder-names.tsv")) as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for name in {row["archive"] for row in rows}:
        own = [row for row in rows if row["archive"] == name]
        found = scan(touch(tmp_path / name, *(row["path"] for row in own)))
        got = [dict(zip(c.files["name"].to_pylist(), times(c), strict=True)) for c in found.cameras]
        expected = [
            {row["path"]: row["start_utc"].replace("T", " ") for row in own if row["camera"] == camera}
            for camera in {row["camera"] for row in own} - {""}
        ]
        assert sorted(got, key=min) == sorted(expected, key=min)


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("G5 3-5-2024, 21.00.00 GMT+1 - 3-5-2024, 22.00.00 GMT+1.mp4", "2024-03-05 20:00:00"),
        ("G5 3-5-2024, 21.00.00 GMT+5.30 - 3-5-2024, 22.00.00 GMT+5.30.mp4", "2024-03-05 15:30:00"),
        ("Door (a1b2) - 2024-03-05 - 14.20.30-0500.mp4", "2024-03-05 19:20:30"),
        ("2024-03-05T14_20_30-05_00.mp4", "2024-03-05 19:20:30"),
        ("record/20240305/14/20.mp4", "2024-03-05 14:20:00"),
        ("Ring_Door_20240305_1420.mp4", "2024-03-05 14:20:00"),
        ("gate_05.03.2024_14.20.30.mp4", "2024-03-05 14:20:30"),
        ("2024-03-15/gate_240315_142030.mp4", "2024-03-15 14:20:30"),
    ],
)
def test_start(tmp_path, path, start):
    assert times(scan(touch(tmp_path, path)).cameras[0]) == [start]


@pytest.mark.parametrize(
    ("form", "cameras", "files", "apart"),
    [
        ("{}_{t:%Y%m%d_%H%M%S}.mp4", ["cam1", "cam2", "cam3", "ch 4", "ch 5", "ch 6"], 1, 3600),
        ("{t:%Y%m%d_%H%M%S}_{}.mp4", ["east", "west", "lobby1", "G5Flex", "G340", "G341", "G342"], 1, 3600),
        ("{t:%Y%m%d_%H%M%S}_{}.mp4", ["ACCC8E000001", "ACCC8E000002", "ACCC8E000003"], 1, 3600),
        ("{}_{t:%Y%m%d_%H%M%S}.mp4", ["192.0.2.1", "192.0.2.2", "192.0.2.3"], 1, 3600),
        ("{}_{t:%Y%m%d_%H%M%S}.mp4", ["1", "2"], 1, 3600),
        ("{}_{t:%Y%m%d_%H%M%S}.mp4", ["0001", "0002", "0003"], 1, 0),
        ("{}_{t:%Y%m%d_%H%M%S}.mp4", ["0001", "0002", "0003"], 2, 86400),
        ("{t:%Y%m%d_%H%M%S}_{}.mp4", ["101", "102"], 1, 1),
        ("{t:%Y%m%d_%H%M%S}_{}.mp4", ["101", "102"], 9, 23),
        ("{t:%Y%m%d_%H%M%S}_{}_{n:04}.mp4", ["4K0A", "4K0B"], 5, 0),
        ("{t:%Y%m%d_%H%M%S}_{n:04}{}.mp4", ["F", "R"], 1, 0),
        ("{}-{n:02}-{t:%Y%m%d%H%M%S}.mkv", ["1", "2"], 3, 100),
    ],
)
def test_cameras_are_not_merged(tmp_path, form, cameras, files, apart):
    expected = {
        camera: [
            form.format(camera, t=FIRST + timedelta(seconds=at * apart + n * 300), n=n * len(cameras) + at)
            for n in range(files)
        ]
        for at, camera in enumerate(cameras)
    }
    assert names(scan(touch(tmp_path, *(file for own in expected.values() for file in own)))) == expected


def test_the_reason_for_a_recording_does_not_split_its_camera(tmp_path):
    touch(tmp_path, "car/20240305_142030_NF.mp4", "car/20240305_142130_EF.mp4", "car/20240305_142030_NR.mp4")
    touch(tmp_path, "door/record/alarm_20240305_142030.avi", "door/record/schedule_20240305_152030.avi")
    assert {name: len(own) for name, own in names(scan(tmp_path)).items()} == {
        "car/F": 2,
        "car/R": 1,
        "door": 2,
    }


def test_a_camera_keeps_the_name_that_its_results_have(tmp_path):
    files = list(archive("yard_{n}_{t:%Y%m%d_%H%M%S}.mp4", 5))
    assert list(names(scan(touch(tmp_path, files[0])))) == ["yard_1"]
    assert names(scan(touch(tmp_path, *files), known={"yard_1": files[0]})) == {"yard_1": files}


@pytest.mark.parametrize("file", ["gate/1709648430.mp4", "gate/05-03-2024_14-20-30.mp4"])
def test_a_camera_with_undated_results_stays_undated(tmp_path, file):
    (camera,) = scan(touch(tmp_path, file), known={"gate": file}, undated={"gate"}).cameras
    assert (camera.name, camera.dated) == ("gate", False)


def test_it_asks_where_day_and_month_are_ambiguous(tmp_path):
    def start(**options):
        return times(scan(tmp_path, **options).cameras[0])[0][:10]

    touch(tmp_path, "gate_05-03-2024_14-20-30.mp4")
    with pytest.raises(
        UsageError, match="2024-03-05 or 2024-05-03: give --layout day-first or --layout month"
    ):
        start()
    assert (start(layout="day-first"), start(layout="month-first")) == ("2024-03-05", "2024-05-03")
    assert start(known={"gate": "gate_02-28-2024_14-20-30.mp4"}) == "2024-05-03"
    touch(tmp_path, "yard_13-03-2024_14-20-30.mp4")
    assert start() == "2024-03-05"
    touch(tmp_path, "hall_03-13-2024_14-20-30.mp4")
    with pytest.raises(UsageError, match="gate_05-03-2024"):
        start()


@pytest.mark.parametrize(("digits", "dated"), [("000001 142030", True), ("000059 001000 001060", False)])
def test_six_digits_are_a_time_only_if_they_cannot_count(tmp_path, digits, dated):
    (camera,) = scan(touch(tmp_path, *(f"gate/2024-03-05/{stem}.mp4" for stem in digits.split()))).cameras
    assert camera.dated == dated


def test_frigates_copies_are_left_out_only_beside_its_recordings(tmp_path):
    export = "exports/front_20240305_142030-20240305_142130_ab12cd.mp4"
    assert names(scan(touch(tmp_path, export))) == {"exports/front": [export]}
    touch(
        tmp_path,
        "recordings/2024-03-05/14/front/20.30.mp4",
        "clips/previews/front/1709647200.1-1709650800.2.mp4",
    )
    found = scan(tmp_path)
    assert list(names(found)) == ["recordings/front"]
    assert noted(found, "2 files left out as Frigate's previews and exports")


def test_names_that_look_alike_are_one_camera(tmp_path):
    spellings = ["Tor Süd", "Tor\xa0Süd", "Tor\u202fSüd\u200b", unicodedata.normalize("NFD", "Tor Süd")]
    files = [f"{name}_20240305_1{hour}0000.mp4" for hour, name in enumerate(spellings)]
    assert names(scan(touch(tmp_path, *files))) == {"Tor Süd": files}
    assert list(names(scan(tmp_path, known={spellings[3]: files[3]}))) == [spellings[3]]
    assert len(scan(touch(tmp_path / "clips", "a b.mp4", "a\xa0b.mp4")).cameras) == 2
