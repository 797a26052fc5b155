"""Running again after the archive has changed gives a fresh run's result, for the least work."""

import shutil
from datetime import datetime

import numpy as np
import pytest

import bgs
from tests.archives import FPS, assert_same_results, contents, masks, record, recording, scene, shards, states
from tests.clips import write_video

START = "2024-05-01T23:55:00"
VISITS = [(28, 33), (118, 123), (297, 303), (400, 404)]  # across a file, a segment and midnight
METHODS = ["zivkovic", "hindsight"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    record(root, "gate", START, scene(450, VISITS))
    return root


@pytest.fixture
def archive(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "archive")


@pytest.fixture(scope="module")
def fresh(whole, client, tmp_path_factory):
    outs = {method: tmp_path_factory.mktemp(method) for method in METHODS}
    for method, out in outs.items():
        bgs.run(whole, out, method=method, client=client, progress=False)
    return outs


def files(archive):
    return sorted(archive.rglob("*.mp4"))


@pytest.mark.parametrize("method", METHODS)
def test_events_cross_files_segments_and_midnight(method, fresh):
    events = bgs.open(fresh[method]).event_rows()
    assert [(event["start"], event["file"], event["offset_s"]) for event in events] == [
        ("2024-05-01T23:55:28.000Z", "2024-05-01/23/gate/55.00.mp4", 28),
        ("2024-05-01T23:56:58.000Z", "2024-05-01/23/gate/56.30.mp4", 28),
        ("2024-05-01T23:59:57.000Z", "2024-05-01/23/gate/59.30.mp4", 27),
        ("2024-05-02T00:01:40.000Z", "2024-05-02/00/gate/01.30.mp4", 10),
    ]
    assert [event["duration_s"] for event in events] == pytest.approx([5, 5, 6, 4], abs=0.5)
    assert states(bgs.open(fresh[method])) == [("analysed", 450)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("late", [[14], [13, 14], [7], [0], list(range(10, 15))], ids=str)
def test_late_files_give_the_fresh_result(method, late, archive, fresh, run, tmp_path):
    held = {path: path.read_bytes() for path in (files(archive)[number] for number in late)}
    for path in held:
        path.unlink()
    run(archive, tmp_path / "out", method=method)
    before = shards(tmp_path / "out")
    for path, data in held.items():
        path.write_bytes(data)
    run(archive, tmp_path / "out", method=method)
    assert_same_results(tmp_path / "out", fresh[method])
    after = shards(tmp_path / "out")
    assert after.keys() == shards(fresh[method]).keys()
    assert before.items() & after.items(), "segments out of the late file's reach are left alone"


def test_nothing_new_touches_nothing(archive, run, tmp_path, monkeypatch):
    run(archive, tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr("av.open", None)
    run(archive, tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_moved_archive_is_not_analysed_again(archive, run, tmp_path):
    run(archive, tmp_path / "out")
    before = shards(tmp_path / "out")
    results = run(shutil.copytree(archive, tmp_path / "moved", copy_function=shutil.copy), tmp_path / "out")
    assert shards(tmp_path / "out") == before
    assert results.about["footage"] == str(tmp_path / "moved")


def test_growing_file_resumes_from_a_checkpoint(run, tmp_path):
    complete = write_video(tmp_path / "complete.ts", scene(200, [(170, 175)]), FPS, g=10, bf=0).read_bytes()
    path = tmp_path / "archive/gate.20240501_120000Z.ts"
    path.parent.mkdir()
    path.write_bytes(complete[: len(complete) * 3 // 4 // 188 * 188])
    run(path.parent, tmp_path / "out", layout="{camera}.%Y%m%d_%H%M%SZ.ts", timezone="UTC")
    before = shards(tmp_path / "out")
    assert list((tmp_path / "out/work/checkpoints").rglob("bands.json"))
    path.write_bytes(complete)
    for out in ("out", "fresh"):
        run(path.parent, tmp_path / out, layout="{camera}.%Y%m%d_%H%M%SZ.ts", timezone="UTC")
    assert_same_results(tmp_path / "out", tmp_path / "fresh")
    assert len(before.items() & shards(tmp_path / "out").items()) == 2


def test_damaged_checkpoint_only_costs_time(archive, fresh, run, tmp_path):
    last = files(archive)[-1].rename(tmp_path / "late.mp4")
    run(archive, tmp_path / "out")
    checkpoints = list((tmp_path / "out/work/checkpoints").rglob("*.npz"))
    assert checkpoints
    for checkpoint in checkpoints:
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    last.rename(recording(archive, "gate", datetime(2024, 5, 2, 0, 2)))
    run(archive, tmp_path / "out")
    assert_same_results(tmp_path / "out", fresh["zivkovic"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("deleted", [3, 11])
def test_results_of_deleted_footage_are_kept(method, deleted, archive, fresh, run, tmp_path):
    run(archive, tmp_path / "out", method=method)
    before = shards(tmp_path / "out")
    for path in files(archive)[:deleted]:
        path.unlink()
    run(archive, tmp_path / "out", method=method)
    assert shards(tmp_path / "out") == before
    assert_same_results(tmp_path / "out", fresh[method])


@pytest.mark.parametrize("method", [*METHODS, "pcp"])
def test_deleted_footage_keeps_its_masks_when_its_segment_is_redone(method, archive, run, tmp_path):
    first, second, *rest = files(archive)
    for path in rest[2:]:
        path.unlink()
    late = second.rename(tmp_path / "late.mp4")
    run(archive, tmp_path / "out", method=method)
    before = masks(tmp_path / "out")
    first.unlink()
    late.rename(second)
    results = run(archive, tmp_path / "out", method=method)
    np.testing.assert_array_equal(masks(tmp_path / "out")[: 30 * FPS], before[: 30 * FPS])
    assert (before[: 30 * FPS] == 1).any()
    assert states(results) == [("analysed", 120)]


def test_footage_deleted_before_its_turn_is_not_called_quiet(archive, run, tmp_path):
    run(archive, tmp_path / "out", end="2024-05-01T23:56:00Z")
    files(archive)[4].unlink()
    results = run(archive, tmp_path / "out")
    assert [(row["cause"], row["duration_s"]) for row in results.unreadable] == [("the file is gone", 30)]
    assert (masks(tmp_path / "out")[120 * FPS : 150 * FPS] == 255).all()


def test_footage_that_was_away_for_a_while_is_analysed_when_it_returns(archive, fresh, run, tmp_path):
    run(archive, tmp_path / "out", end="2024-05-01T23:56:00Z")
    path = files(archive)[4]
    away = path.rename(tmp_path / "away.mp4")
    assert run(archive, tmp_path / "out").unreadable
    away.rename(path)
    assert not run(archive, tmp_path / "out").unreadable
    assert_same_results(tmp_path / "out", fresh["zivkovic"])


@pytest.mark.parametrize("method", METHODS)
def test_selected_period_leaves_the_rest_pending(method, archive, fresh, run, tmp_path):
    results = run(
        archive, tmp_path / "out", method=method, start="2024-05-01T23:57:10Z", end="2024-05-01T23:57:20Z"
    )
    assert [state for state, _ in states(results)] == ["pending", "analysed", "pending"]
    assert sum(seconds for _, seconds in states(results)) == 450
    run(archive, tmp_path / "out", method=method)
    assert_same_results(tmp_path / "out", fresh[method])


def test_gaps_overlaps_and_bad_files_are_accounted_for(run, tmp_path):
    root = tmp_path / "archive"
    record(root, "gate", "2024-05-01T10:00:00", scene(30))
    record(root, "gate", "2024-05-01T10:00:20", scene(30))
    recording(root, "gate", datetime(2024, 5, 1, 10, 0, 50)).write_bytes(b"not a video")
    record(root, "gate", "2024-05-01T10:10:00", scene(30, seed=1))
    results = run(root, tmp_path / "out")
    assert states(results) == [("analysed", 50), ("unreadable", 30), ("not recorded", 520), ("analysed", 30)]
    assert [row["file"] for row in results.unreadable] == ["2024-05-01/10/gate/00.50.mp4"]
    assert np.all(np.diff(results.dataset().time.values) > np.timedelta64(0, "s"))
    assert results.event_rows() == [], "the model restarts after the gap, so the new scene is no event"


def test_files_a_little_longer_than_their_names_say_lose_no_frame(run, tmp_path):
    for second in (0, 10, 20):
        record(tmp_path / "archive", "gate", f"2024-05-01T10:00:{second:02}", scene(10.2))
    assert len(run(tmp_path / "archive", tmp_path / "out").dataset().time) == 3 * 51


def test_picture_size_may_change_between_files(run, tmp_path):
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:00", scene(10))
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:10", scene(10, [(4, 7)], shape=(96, 120)))
    results = run(tmp_path / "archive", tmp_path / "out")
    joined = masks(tmp_path / "out")
    assert joined.shape == (100, 96, 120)
    assert (joined[:50, 64:] == 255).all()
    assert [event["offset_s"] for event in results.event_rows()] == [4]


def test_undated_files_are_one_stream_timed_by_offsets(run, tmp_path):
    frames = scene(20, [(9, 12)])
    (tmp_path / "archive/yard").mkdir(parents=True)
    for number in (0, 1):
        write_video(tmp_path / f"archive/yard/out{number:03}.mp4", frames[50 * number :][:50], FPS)
    (event,) = run(tmp_path / "archive", tmp_path / "out").event_rows()
    assert (event["start"], event["end"], event["file"], event["offset_s"]) == (
        None,
        None,
        "yard/out000.mp4",
        9,
    )
    assert event["duration_s"] == pytest.approx(3, abs=0.5)
