"""A job on a camera that moves: what is stored, and questions about the scene rather than the screen."""

import numpy as np
import pytest
import xarray as xr

import bgs
from bgs.analysis.courses import day_course, outline
from bgs.analysis.objects import BlobExtractor
from bgs.analysis.tables import segment_tables
from bgs.errors import UsageError
from bgs.numerics.homography import project, translation
from bgs.numerics.poses import Course
from bgs.results import pictures
from bgs.time import SECOND
from tests.clips import write_video
from tests.methods.test_hindsight_moving import FPS, SHAPE, aim, film

# At x = 200 the picture shows the world's columns 136 to 264. It is knocked 60 further after 8 s.
KNOCKED = [aim(200 + 60 * np.clip((frame - 40) / 2, 0, 1)) for frame in range(100)]
WALK = {frame: 205 + 3 * (frame - 70) for frame in range(70, 84)}  # 69 to 124 in the first frame
THERE, ON_THE_SCREEN = "95,35 125,35 125,60 95,60", "10,35 50,35 50,60 10,60"
OPTIONS = {"parameters": {"samples": 16, "hold_s": 10}, "progress": False}  # two windows


@pytest.fixture(scope="module")
def job(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("knocked")
    write_video(folder / "in" / "yard-2026-06-01_12-00-00.mp4", film(KNOCKED, WALK)[0], FPS, g=5, crf=15)
    return folder, bgs.run(folder / "in", folder / "out", client=client, **OPTIONS)


def shifts(results):
    return project(results.dataset().transform.values, np.array([[64.0, 48]]))[:, 0] - [64, 48]


def test_transforms_lead_to_the_first_frame_across_windows(job):
    _, results = job
    np.testing.assert_allclose(shifts(results), [[-136 - m[0, 2], 0] for m in KNOCKED], atol=1.5)
    assert not results.dataset().view.values.any()
    segments = results.camera().segments()
    plain = xr.open_zarr(segments[0].group.url, consolidated=False)
    assert (len(segments), plain.transform.shape) == (2, (segments[0].frames, 3, 3))
    assert bgs.verify(job[0] / "out") == []


def test_a_region_and_a_line_follow_the_scene(job):
    _, results = job
    assert len(results.event_rows()) == len(results.event_rows(region=THERE)) == 1
    assert not results.event_rows(region=ON_THE_SCREEN)
    later = "2026-06-01T12:00:12"
    assert len(results.event_rows(region=THERE, start=later)) == 1
    assert len(results.event_rows(region=ON_THE_SCREEN, view=later)) == 1
    (counted,) = results.ask(line="100,90 100,10").counts()
    assert (counted["forward"], counted["backward"], counted["not_searched_s"]) == (1, 0, 0)
    with pytest.raises(UsageError, match="no analysed frame"):
        results.event_rows(region=THERE, view="2026-06-02T12:00")


def test_a_region_that_was_out_of_view_is_not_called_quiet(job, cli):
    _, _, remarks = cli("events", job[0] / "out", "--region", ON_THE_SCREEN)
    assert "not searched for 11." in remarks
    assert "out of view" in remarks
    assert job[1].ask(region=ON_THE_SCREEN).counts()[0]["not_searched_s"] == pytest.approx(11.7, abs=0.4)


def test_the_heat_map_is_of_the_scene(job):
    columns = np.flatnonzero(pictures.heat(job[1].camera()).any(axis=0)) * SHAPE[1] / 160
    assert (columns.min(), columns.max()) == pytest.approx((69, 124), abs=4)


@pytest.mark.parametrize("style", ["table", "json"])
def test_status_gives_the_time_of_a_knock(job, cli, style):
    assert "moved for good at 2026-06-01T12:00:08" in cli("status", job[0] / "out", "--format", style)[2]


def test_transforms_outlive_the_footage(job, client, tmp_path):
    frames = film(KNOCKED, WALK)[0]
    first = write_video(tmp_path / "in" / "yard-2026-06-01_12-00-00.mp4", frames[:65], FPS, g=5, crf=15)
    before = shifts(bgs.run(first.parent, tmp_path / "out", client=client, **OPTIONS))
    write_video(first.with_name("yard-2026-06-01_12-00-13.mp4"), frames[65:], FPS, g=5, crf=15)
    first.unlink()
    results = bgs.run(first.parent, tmp_path / "out", client=client, **OPTIONS)
    np.testing.assert_allclose(shifts(results)[:65], before, atol=1)
    assert shifts(results)[-1] == pytest.approx([60, 0], abs=1.5)
    assert len(results.event_rows(region=THERE)) == 1


def knocks(*stays):
    """Those of one segment, given how far the camera is turned in each stay, and for how many seconds."""
    turns = np.repeat(*np.transpose(stays))
    times = np.arange(len(turns)) * SECOND
    course = Course(times, 0 * turns, np.array([translation(turn, 0) for turn in turns]))
    return (
        day_course([outline(0, times[-1] + SECOND, SHAPE, course, None)])["knocks"]["time"].to_numpy()
        / SECOND
    ).tolist()


def test_only_a_lasting_move_to_a_new_position_is_a_knock():
    assert knocks((0, 20), (30, 20)) == [19.5]
    assert knocks((0, 700), (30, 700), (60, 10)) == [699.5, 1399.5]
    assert not knocks((0, 20), (1, 20))
    assert not knocks((0, 700), (30, 700), (0, 700))
    assert not knocks((0, 20), (30, 20), (60, 20))


def test_a_position_is_known_again_on_a_later_day(client, tmp_path):
    days = {
        "01": film(KNOCKED[30:60])[0],
        "03": film(KNOCKED[60:30:-1], {n: 205 + 3 * n for n in range(12)})[0],
    }
    for day, frames in days.items():
        write_video(tmp_path / "in" / f"yard-2026-06-{day}_12-00-00.mp4", frames, FPS, g=5, crf=15)
    results = bgs.run(tmp_path / "in", tmp_path / "out", client=client, **OPTIONS)
    np.testing.assert_allclose(shifts(results)[[0, 29, 30, 59], 0], [0, 60, 60, 0], atol=1.5)
    assert len(results.event_rows(region=THERE, start="2026-06-03")) == 1
    assert not results.event_rows(region=ON_THE_SCREEN, start="2026-06-03")


def test_a_sudden_turn_does_not_give_one_object_the_track_of_another():
    times, turns = np.arange(30) * SECOND // 10, 40 * (np.arange(30) >= 15)
    extractor = BlobExtractor(SHAPE)
    for frame, turn in enumerate(turns):
        mask = np.zeros(SHAPE, np.uint8)
        for left in (45, 85):
            mask[30:60, left - turn + frame // 3 :][:, :12] = 1
        extractor.add(mask, times[frame])
    course = Course(times, 0 * turns, np.array([translation(turn, 0) for turn in turns]))
    tables = segment_tables(
        [extractor.detections()], stop=3 * SECOND, shape=SHAPE, source_shape=SHAPE, course=course
    )
    ends = [(row["first_box"][0], row["last_box"][0]) for row in tables["tracks"].to_pylist()]
    assert sorted(ends) == [(45, 14), (85, 54)]


def test_what_the_camera_follows_has_not_come_to_rest(client, tmp_path):
    # It keeps the square in one place on the screen for 12 s. Another is put down once it has stopped.
    maps = [aim(200 + np.clip(frame - 15, 0, 60)) for frame in range(160)]
    places = {frame: 190 + (frame - 15) for frame in range(15, 75)}
    places |= {frame: max(300 - 4 * (frame - 100), 272) for frame in range(100, 160)}
    write_video(tmp_path / "in" / "yard-2026-06-01_12-00-00.mp4", film(maps, places)[0], FPS, g=5, crf=15)
    results = bgs.run(tmp_path / "in", tmp_path / "out", client=client, parameters={"samples": 12})
    assert [row["ended"] for row in results.event_rows()] == ["lost", "footage ended"]
    (row,) = results.ask().changes()
    assert (row["change"], row["offset_s"]) == ("appeared", pytest.approx(21.4, abs=0.5))
    assert not results.ask(region="76,40 92,40 92,56 76,56").changes()  # its place on the screen
    assert results.ask(region="76,40 92,40 92,56 76,56", view="2026-06-01T12:00:25").changes() == [row]
