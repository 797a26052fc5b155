"""Questions put to one small store: two cameras in Berlin, around midnight UTC."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import bgs
from bgs.analysis.events import EventQuery
from bgs.store.labels import LABELS, LabelStore
from tests.archives import FPS, record, scene, shards

UP, MIDDLE = "40,64 40,0", "20,0 60,0 60,64 20,64"
JOB = f"""
source = "archive"
out = "out"
timezone = "Europe/Berlin"

[regions]
middle = "{MIDDLE}"

[cameras.gate.lines]
"Front Door" = "{UP}"
"""


@pytest.fixture(scope="module")
def out(client, tmp_path_factory):
    """The gate's second visit is at the line at midnight. In the yard, a box is put down after 24 s."""
    folder = tmp_path_factory.mktemp("questions")
    record(folder / "archive", "gate", "2024-05-01T23:59:30", scene(60, [(10, 14), (28.4, 32.4)]))
    yard = scene(50, [(16, 20)])
    yard[24 * FPS :, 40:52, 30:42] = (250, 230, 60)
    record(folder / "archive", "yard", "2024-05-01T23:59:30", yard)
    (folder / "job.toml").write_text(JOB)
    return Path(bgs.run(folder / "job.toml", client=client, progress=False).root.url)


@pytest.fixture
def ask(cli, out):
    def ask(command, *options, store=out, columns=None):
        status, rows, remarks = cli(command, store, *options, "--format", "json")
        assert status == 0, remarks
        rows = json.loads(rows)
        return [tuple(row[name] for name in columns) for row in rows] if columns else rows, remarks

    return ask


def test_events_of_all_cameras_come_in_order_of_time_and_say_why_they_ended(ask):
    rows, _ = ask("events", columns=("camera", "ended", "label"))
    assert [camera for camera, *_ in rows] == ["gate", "yard", "yard", "gate"]
    assert [row[1:] for row in rows] == [("left", None)] * 2 + [("footage ended", None), ("left", None)]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (("--line", UP), 3),
        (("--line", UP, "--direction", "Backward"), 0),
        (("--region", "middle", "--min-dwell", 2), 4),
        (("--region", MIDDLE, "--min-dwell", 5), 1),
        (("--daily", "02:00-06:00"), 2),
        (("--daily", "22:00-01:00"), 0),
    ],
)
def test_filters(options, count, ask):
    assert len(ask("events", *options)[0]) == count


def test_export_takes_the_same_filters(out, cli, tmp_path):
    assert cli("export", out, tmp_path / "a.txt", "--format", "mot", "--line", "front door")[0] == 0
    assert len({line.split(",")[1] for line in (tmp_path / "a.txt").read_text().splitlines()}) == 2


def test_a_count_has_every_bin_and_says_what_was_not_searched(ask):
    columns = ("start", "forward", "backward", "not_searched_s")
    rows, remarks = ask(
        "count", "--line", "front door", "--every", "1min", "--to", "2024-05-02T02:02", columns=columns
    )
    assert rows == [
        ("2024-05-01T23:59:00.000Z", 1, 0, 30),
        ("2024-05-02T00:00:00.000Z", 1, 0, 30),
        ("2024-05-02T00:01:00.000Z", 0, 0, 60),
    ]
    assert "no line named 'front door': yard" in remarks
    rows, _ = ask("count", "--line", "front door", "--every", "1d", "--daily", "02:00-03:00", columns=columns)
    assert rows == [("2024-05-01T22:00:00.000Z", 1, 0, 3570)]


def test_a_night_in_which_the_camera_died_is_not_a_quiet_one(ask):
    night = ("--camera", "gate", "--daily", "02:00:20-06:00")
    rows, remarks = ask("events", *night)
    assert not rows
    assert "3:59:30 not recorded" in remarks
    assert ask("count", *night, "--line", UP, columns=["not_searched_s"])[0] == [(4 * 3600 - 30,)]


def test_a_camera_that_ends_long_before_the_others_is_not_a_quiet_one(run, tmp_path):
    for camera, clock in [("gate", "10:00"), ("hall", "12:50"), ("yard", "13:00")]:
        record(tmp_path / "archive", camera, f"2024-05-01T{clock}:00", scene(2, []))
    results = run(tmp_path / "archive", tmp_path / "out", method="median")
    assert results.events().attrs["remarks"] == [
        "not searched: other cameras go on, but there is no footage of gate after 2024-05-01T10:00:02.000Z"
    ]
    assert not results.events("gate").attrs["remarks"]


def test_an_empty_answer_says_what_was_too_brief(run, tmp_path):
    frames = scene(12, [])
    frames[5 * FPS : 5 * FPS + 2, 30:36, 30:36] = (250, 230, 60)
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:00", frames)
    results = run(tmp_path / "archive", tmp_path / "out", method="median")
    assert results.events().attrs["remarks"] == [
        "left out as too brief or too small: 1 (see --min-duration 0 --min-area 0)"
    ]
    assert len(results.events(min_duration=0)) == 1
    assert not results.events(end="2024-05-01T10:00:04").attrs["remarks"]


def test_a_count_in_a_region_gives_dwell_times(out, ask):
    rows, remarks = ask("count", "--region", MIDDLE)
    assert [(row["camera"], row["entered"]) for row in rows] == [("gate", 2), ("yard", 2)]
    assert rows[0]["mean_dwell_s"] == pytest.approx(3.8 * 40 / 68, abs=0.2)
    assert rows[1]["longest_dwell_s"] == pytest.approx(26, abs=0.3)
    assert "the same region is used for 2 cameras" in remarks
    assert "the same region" not in ask("count", "--region", "middle")[1]
    assert bgs.count(out, region="middle", min_dwell=5).entered.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--line", "1,0 1,64"), "gate: the line is at the picture's edge"),
        (("--line", "0.5,0 0.5,1"), "in pixels, not fractions"),
        (("--line", "40,0 40,20"), "nothing is counted, though 2 events touch the line"),
        (("--region", "20,0 60,0 60,20 20,20"), "nothing is counted, though 2 events touch the region"),
    ],
)
def test_a_count_that_misses_what_passed_says_so(options, words, ask):
    rows, remarks = ask("count", "--camera", "gate", *options)
    assert not any(rows[0].get(name) for name in ("forward", "backward", "entered"))
    assert words in remarks


@pytest.fixture(scope="module")
def parked(client, tmp_path_factory):
    """A box comes, stands from 8 s to 48 s, and goes. It is background for the second half of that."""
    frames = scene(55, [])
    for frame, x in enumerate(
        np.interp(np.arange(55 * FPS) / FPS, [4, 8, 48, 52], [-12, 30, 30, 80]).astype(int)
    ):
        frames[frame, 40:52, max(0, x) : x + 12] = (250, 230, 60)
    folder = tmp_path_factory.mktemp("parked")
    record(folder / "archive", "bay", "2024-05-01T10:00:00", frames)
    return bgs.run(
        folder / "archive", folder / "out", hold_s=14, timezone="UTC", client=client, progress=False
    )


def test_a_stay_is_whole_wherever_the_period_cuts_it(parked):
    whole = parked.count(region=MIDDLE)
    assert (len(parked.events()), whole.entered[0], whole.mean_dwell_s[0]) == (2, 1, pytest.approx(44, abs=1))
    assert parked.count(region=MIDDLE, end="2024-05-01T10:00:35").mean_dwell_s[0] == whole.mean_dwell_s[0]
    for cut in ({"start": "2024-05-01T10:00:35", "end": "2024-05-01T10:00:40"}, {"daily": "10:00:35-11:00"}):
        assert len(parked.events(region=MIDDLE, min_dwell=40, **cut)) == 2
        unlabelled = parked.events(region=MIDDLE, min_dwell=40, label="vehicle", **cut)
        assert "left out 2 unclassified" in unlabelled.attrs["remarks"][0]
        later = parked.count(region=MIDDLE, **cut)
        assert later.entered[0] == 0
        assert "in the region already" in later.attrs["remarks"][0]
    assert parked.events(region=MIDDLE, min_dwell=40, start="2024-05-01T10:00:53").empty


def test_changes_say_if_still_things_fade_too_soon(parked, out):
    assert "bay: still things may fade" in parked.changes().attrs["remarks"][0]
    assert not bgs.changes(out).attrs["remarks"]


def test_a_camera_with_no_footage_in_the_period_is_named(ask):
    assert "nothing was recorded in that period by yard" in ask("events", "--from", "2024-05-02T02:00:25")[1]


def test_changes_name_their_event_and_take_filters(out, ask):
    ((time, change, box, event),), _ = ask("changes", columns=("time", "change", "box", "event"))
    assert (time, change) == ("2024-05-01T23:59:54.000Z", "appeared")
    assert box == pytest.approx([30, 40, 12, 12], abs=2)
    assert bgs.changes(out, id=event, region="middle").event.tolist() == [event]
    for filters in ({"region": "0,0 20,0 20,20"}, {"start": "2024-05-02T02:00"}, {"label": "person"}):
        assert bgs.changes(out, **filters).empty


def test_labels_split_counts_and_say_what_they_left_out(out, ask, tmp_path):
    store = shutil.copytree(out, tmp_path / "out")
    gate = bgs.open(store).camera("gate")
    rows = [
        {name: event[name] for name in ("identity", "start", "end")} | {"label": label, "written": 1}
        for event, label in zip(gate.events(EventQuery()).to_pylist(), ("person", "unknown"), strict=True)
    ]
    LabelStore(gate.ledger).write("2024-05-01", pa.Table.from_pylist(rows, LABELS))
    counts, _ = ask("count", "--line", UP, store=store, columns=("camera", "label", "forward"))
    assert counts == [("gate", "person", 1), ("gate", "unknown", 1), ("yard", None, 1)]
    events, remarks = ask("events", "--label", "Person", store=store, columns=("label",))
    assert events == [("person",)]
    assert "left out 1 unknown and 2 unclassified events" in remarks
    counted = bgs.count(store, line=UP, label=["person", "unknown"])
    assert any("left out 1 unclassified event;" in remark for remark in counted.attrs["remarks"])


def test_names_change_without_any_work_and_outlast_a_run_without_them(out, client, tmp_path):
    store = shutil.copytree(out, tmp_path / "out")
    written, options = shards(store), {"client": client, "progress": False}
    bgs.run(out.with_name("job.toml"), store, cameras={"gate": {"lines": {"back": "40,0 40,64"}}}, **options)
    results = bgs.run(out.with_name("archive"), store, timezone="Europe/Berlin", **options)
    assert results.count(line="back").backward.tolist() == [2]
    assert shards(store) == written
    with pytest.raises(bgs.UsageError, match="no line named 'front door'; the lines are: back"):
        results.count(line="Front Door")


def test_a_store_with_no_paths_answers_from_its_boxes(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store/format-1-days.zip", tmp_path)
    results = bgs.open(tmp_path / "default")
    counts = results.count(line="40,200 40,0")
    assert counts.forward.sum() == len(results.events()) > 0
    assert results.changes().empty


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("count",), "give a --line or a --region"),
        (("count", "--line", UP, "--every", "often"), "every: "),
        (("count", "--line", "1,2"), "needs 2 points"),
        (("events", "--direction", "forward"), "needs a --line"),
        (("events", "--line", UP, "--direction", "up"), "forward or backward"),
        (("events", "--min-dwell", 3), "needs a --region"),
        (("events", "--label", "car"), "the labels are: person, vehicle"),
        (("changes", "--region", "midle"), "the regions are: middle"),
    ],
)
def test_senseless_questions_are_refused_in_one_line(options, words, out, cli):
    status, printed, error = cli(options[0], out, *options[1:])
    assert (status, printed, len(error.splitlines())) == (2, "", 1)
    assert words in error


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('"1" = "0,0 1,1"', "needs a letter"),
        ('"front door" = "0,0 1,1"', "repeated"),
        ('a = "0,0"', "2 points"),
    ],
)
def test_faults_in_a_job_files_lines_name_the_cause(line, words, tmp_path):
    (tmp_path / "job.toml").write_text(JOB + line)
    with pytest.raises(bgs.UsageError, match=words):
        bgs.run(tmp_path / "job.toml", dry_run=True)
