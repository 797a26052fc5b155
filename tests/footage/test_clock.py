from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from bgs.errors import UsageError
from tests.footage.archive_names import noted, scan, times, touch

BERLIN = ZoneInfo("Europe/Berlin")
CLOCKS_GO_BACK = datetime(2024, 10, 27, 1, tzinfo=UTC)


def text(moment):
    return str(moment.replace(tzinfo=None))


def starts_by_name(folder, zone="Europe/Berlin"):
    found = scan(folder, timezone=zone)
    (camera,) = found.cameras
    assert times(camera) == sorted(times(camera))
    return found, dict(zip(camera.files["name"].to_pylist(), times(camera), strict=True))


@pytest.mark.parametrize("evidence", ["flag", "counter", "modified", "ends", "steady"])
@pytest.mark.parametrize("seed", range(3))
def test_repeated_hour_is_told_apart(tmp_path, evidence, seed):
    random, expected = np.random.default_rng(seed), {}
    start = CLOCKS_GO_BACK - timedelta(hours=2, seconds=int(random.integers(600)))
    for number in range(30):
        length = 433 if evidence == "steady" else int(random.integers(200, 800))
        end = start + timedelta(seconds=length)
        local, local_end = start.astimezone(BERLIN), end.astimezone(BERLIN)
        name = {
            "flag": f"RecM02_{'DST' * bool(local.dst())}{local:%Y%m%d_%H%M%S}_{local_end:%H%M%S}_0_0.mp4",
            "counter": f"{number}-{local:%Y%m%d%H%M%S}.mp4",
            "ends": f"ch1_main_{local:%Y%m%d%H%M%S}_{local_end:%Y%m%d%H%M%S}.mp4",
        }.get(evidence, f"{local:%Y-%m-%dT%H-%M-%S}.mp4")
        touch(tmp_path, name, modified=text(end) if evidence == "modified" else None)
        expected[name] = text(start)
        pause = 0 if evidence in ("ends", "steady") else int(random.integers(300))
        start = end + timedelta(seconds=pause)
    found, starts = starts_by_name(tmp_path)
    assert starts == expected
    assert not noted(found, "either pass")


def test_hour_long_file_that_the_second_pass_overwrote(tmp_path):
    for local, written in ((0, "26 23"), (1, "27 00"), (2, "27 02"), (3, "27 03"), (4, "27 04")):
        touch(tmp_path, f"2024-10-27T0{local}-00-00.mp4", modified=f"2024-10-{written}:00:00")
    assert starts_by_name(tmp_path)[1]["2024-10-27T02-00-00.mp4"] == "2024-10-27 01:00:00"


def test_repeated_hour_without_evidence_is_said_to_be_a_guess(tmp_path):
    found, starts = starts_by_name(touch(tmp_path, "2024-10-27T02-30-00.mp4"))
    assert list(starts.values()) == ["2024-10-27 00:30:00"]
    assert noted(found, "1 file could be from either pass")


def test_skipped_hour_is_read_from_a_clock_not_yet_put_forward(tmp_path):
    touch(tmp_path, "2024-03-31T01-59-00.mp4", "2024-03-31T02-00-30.mp4", "2024-03-31T03-02-00.mp4")
    found, starts = starts_by_name(tmp_path)
    assert [start[11:] for start in starts.values()] == ["00:59:00", "01:00:30", "01:02:00"]
    assert noted(found, "1 file named with a time that Europe/Berlin skips")


@pytest.mark.parametrize(
    ("span", "end"),
    [
        ("20240305_235800_000300", "2024-03-05 23:03:00"),
        ("20240331_015800_030300", "2024-03-31 01:03:00"),
        ("DST20241027_025800_020300", "2024-10-27 01:03:00"),
        ("20240305_101500_000000", None),  # still being written
    ],
)
def test_end_across_midnight_and_changes_of_clocks(tmp_path, span, end):
    (camera,) = scan(touch(tmp_path, f"RecM02_{span}_0_0.mp4"), timezone="Europe/Berlin").cameras
    assert times(camera, "end") == [end]


@pytest.mark.parametrize("zone", ["America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_any_zone_agrees_with_the_standard_library(tmp_path, zone):
    seconds = np.random.default_rng(0).integers(1_500_000_000, 1_800_000_000, 60).tolist()
    moments = [datetime.fromtimestamp(second, UTC) for second in seconds]
    expected = {
        f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%dT%H-%M-%S}.mp4": text(moment) for moment in moments
    }
    assert starts_by_name(touch(tmp_path, *expected), zone)[1] == expected


@pytest.mark.parametrize(("zone", "start"), [("+05:30", "06:30"), ("UTC-5", "17:00"), ("utc", "12:00")])
def test_fixed_offset(tmp_path, zone, start):
    starts = starts_by_name(touch(tmp_path, "2024-07-01T12-00-00.mp4"), zone)[1]
    assert list(starts.values()) == [f"2024-07-01 {start}:00"]


@pytest.mark.parametrize("zone", ["Europe/Berlinn", "Europe", "", "../x", "+25:00"])
def test_unknown_zone_is_wrong_usage(tmp_path, zone):
    with pytest.raises(UsageError, match="unknown time zone"):
        scan(touch(tmp_path, "a.mp4"), timezone=zone)
