import csv
import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import bgs
from bgs.cli.tables import show
from bgs.methods import registry
from tests.archives import FPS, assert_same_results, contents, record, scene, states
from tests.clips import write_video

QUICK = ("--method", "zivkovic")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "=cmd [1].mp4", scene(70, [(6, 9), (62, 66)]), FPS)


@pytest.fixture(scope="module")
def done(video, client, tmp_path_factory):
    return bgs.run(video, tmp_path_factory.mktemp("done"), method="zivkovic", client=client).root.url


def assert_one_line(outcome, status, *words):
    assert outcome[0] == status
    last = outcome[2].splitlines()[-1]
    assert last.startswith("bgs: ")
    assert all(word in last for word in words), last
    assert "Traceback" not in outcome[2]


def test_run_shows_the_dashboard_and_its_pace(video, done, cli, tmp_path):
    status, out, err = cli("run", video, tmp_path / "out", *QUICK, "--workers", 2)
    assert (status, out) == (0, "")
    assert "http://127.0.0.1:" in err
    assert "350/350 frames" in err
    assert "frames/s" in err
    assert_same_results(tmp_path / "out", done)


def test_help_imports_nothing_heavy():
    code = "import sys; from bgs.cli import invoke; invoke(['--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Commands:" in printed
    assert not {"numpy", "pydantic", "dask", "pyarrow"} & set(printed.split())


def test_a_job_loads_no_library_that_it_has_no_use_for(video, tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import bgs.__main__"
    command = [sys.executable, "-c", code, "run", video, tmp_path / "out", "--fps", "1"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "distributed" in loaded
    assert not {"bokeh", "xarray", "s3fs"} & loaded


def test_events_in_each_format(done, cli):
    events = json.loads(cli("events", done, "--format", "json")[1])
    assert [(e["start"], e["file"], e["offset_s"]) for e in events] == [
        (None, "=cmd [1].mp4", s) for s in (6, 62)
    ]
    rows = list(csv.DictReader(io.StringIO(cli("events", done, "--format", "csv")[1])))
    assert [row["file"] for row in rows] == ["'=cmd [1].mp4"] * 2
    assert len(cli("events", done)[1].splitlines()) == 4


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        (("--from", "30"), 1),
        (("--to", "5"), 0),
        (("--region", "30,15 40,15 40,25"), 2),
        (("--region", "0,50 80,50 80,64 0,64"), 0),
        (("--min-duration", "3.5"), 1),
        (("--min-area", "0.5"), 0),
    ],
)
def test_event_filters(filters, count, done, cli):
    assert len(json.loads(cli("events", done, "--format", "json", *filters)[1])) == count


def test_a_region_outside_the_picture_is_not_taken_for_quiet(done, cli, tmp_path):
    outside, inside = ("--region", "0,400 900,400 900,720"), ("--region", "0,50 900,50 900,720")
    remark = "the region lies outside the picture, which is 80x64"
    assert remark in cli("events", done, *outside)[2]
    assert remark in cli("export", done, tmp_path, "--format", "mot", *outside)[2]
    assert remark not in cli("events", done, *inside)[2]


def test_a_table_aligns_numbers_and_never_rounds_one_to_nothing(capsys):
    rows = [{"name": "a\n", "n": 10, "s": 1.5, "rate": 2e-6, "empty": None}, {"name": "b", "n": 2, "s": 12.0}]
    show(rows, "table")
    assert capsys.readouterr().out.splitlines() == [
        "name   n     s       rate",
        "----  --  ----  ---------",
        "a\\n   10   1.5  0.0000020",
        "b      2  12.0",
    ]


def test_methods_lists_names_and_parameters(cli):
    assert [line.split()[0] for line in cli("methods")[1].splitlines()] == list(registry.BUILT_IN)
    assert "clean_median" in cli("methods", "mog")[1]


@pytest.mark.parametrize(
    ("arguments", "status", "word"),
    [
        (("--method", "mogg"), 2, "mogg"),
        (("--method", "mog", "--set", "colur=grey"), 2, "colour"),
        (("--method", "mog", "--set", "clean_median=many"), 2, "many"),
        (("--set", "oops"), 2, "KEY=VALUE"),
        (("--height", "0"), 2, "height"),
        (("--fps", "nan"), 2, "fps"),
        (("--save", "video"), 2, "video"),
        (("--camera", "other"), 2, "other"),
        (("--timezone", "Mars/Base"), 2, "Mars"),
        (("--from", "2024-05-01"), 2, "no dates"),
        (("--model", "absent"), 1, "absent"),
        (("--nonsense",), 2, "--nonsense"),
    ],
)
def test_bad_requests_write_nothing(arguments, status, word, video, cli, tmp_path):
    assert_one_line(cli("run", video, tmp_path / "out", *arguments), status, word)
    assert not (tmp_path / "out").exists()


def test_missing_things_are_named(cli, video, tmp_path):
    assert_one_line(cli("run", tmp_path / "absent.mp4", tmp_path / "out"), 1, "absent.mp4")
    assert_one_line(cli("run", video, video / "out"), 1, str(video))
    assert_one_line(cli("events", tmp_path / "out"), 1, "does not exist")
    assert_one_line(cli("run", video, "s3://key:secret@bucket/out"), 2, "AWS_")


def test_other_settings_footage_or_folders_are_refused_untouched(video, done, cli, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    other = write_video(tmp_path / "other.mp4", scene(2), FPS)
    before = contents(done), contents(tmp_path)
    assert_one_line(cli("run", video, done, "--method", "mog"), 2, "method was")
    assert_one_line(cli("run", video, done, *QUICK, "--set", "clean_open=9"), 2, "clean_open was")
    assert_one_line(cli("run", other, done, *QUICK), 2, "other footage")
    assert_one_line(cli("ingest", video, done), 2, "holds results")
    assert_one_line(cli("run", video, tmp_path, *QUICK), 2, "not made by bgs")
    assert_one_line(cli("run", video, other, *QUICK), 2, "not made by bgs")
    assert (contents(done), contents(tmp_path)) == before


def test_unreadable_footage_gives_status_3_every_time(cli, tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    for _ in range(2):
        status, _, err = cli("run", tmp_path / "broken.mp4", tmp_path / "out")
        assert status == 3
        assert "unreadable: broken.mp4" in err
    assert "broken.mp4" in cli("status", tmp_path / "out")[1]
    assert "not searched" in cli("events", tmp_path / "out")[2]


def test_a_pending_file_of_unknown_length_is_not_shown_as_nothing(client, cli, tmp_path):
    for camera in ("door", "gate"):
        record(tmp_path / "archive", camera, "2024-05-01T08:00", scene(2))
    bgs.run(tmp_path / "archive", tmp_path / "out", camera="gate", method="zivkovic", client=client)
    door = next(line for line in cli("status", tmp_path / "out")[1].splitlines() if line.startswith("door"))
    assert door.endswith("some footage")


def test_full_disk_loses_nothing(video, done, cli, tmp_path, monkeypatch):
    write, full = Path.write_bytes, []

    def write_until_full(path, data):
        if full or "/000100-" in str(path):
            full.append(path)
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert_one_line(cli("run", video, tmp_path / "out", *QUICK), 1, "No space left", str(tmp_path))
    assert states(bgs.open(tmp_path / "out")) == [("analysed", 60), ("pending", 10)]
    assert cli("run", video, tmp_path / "out", *QUICK)[0] == 0
    assert_same_results(tmp_path / "out", done)


def test_dry_run_opens_no_video_and_writes_nothing(cli, tmp_path, monkeypatch):
    record(tmp_path / "archive", "gate", "2024-05-01T10:00:00", scene(6), file_s=2)
    record(tmp_path / "archive", "gate", "2024-05-01T11:00:00", scene(2))
    monkeypatch.setattr("av.open", None)
    status, out, _ = cli("run", tmp_path / "archive", tmp_path / "out", "--dry-run", "--method", "pcp")
    assert status == 0
    assert all(
        word in out for word in ("gate", "2024-05-01T10:00:06", "3594", "staged in Zarr", "estimated time")
    )
    assert not (tmp_path / "out").exists()


def test_demo_finds_its_true_events(cli, tmp_path):
    status, out, _ = cli("demo", tmp_path / "demo")
    assert status == 0
    assert "found 9 of 9 true events, with 0 false" in out
    assert "not recorded" in {
        row["state"] for row in json.loads(cli("status", tmp_path / "demo", "--format", "json")[1])
    }
