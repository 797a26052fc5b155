import os
from datetime import UTC, datetime

import pytest

import bgs
from bgs.engine.job import make_job
from bgs.time import Period
from tests.archives import FPS, masks, record, scene
from tests.clips import write_video

JOB = """
source = "archive"
out = "results/out.zarr"
method = "zivkovic"

[set]
clean_median = 3

[cameras.gate]
ignore = ["0,0 80,0 80,32 0,32"]

[cameras.yard]
method = "median"
height = 32
"""


@pytest.fixture
def job(tmp_path):
    for camera in ("gate", "road", "yard"):
        record(tmp_path / "archive", camera, "2024-05-01T10:00:00", scene(15, [(11, 14)]))
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path / "job.toml"


def test_each_camera_has_its_own_settings(job, client):
    results = bgs.run(job, client=client, progress=False)
    assert results.root.url == str(job.parent / "results/out.zarr")
    assert [event["camera"] for event in results.event_rows()] == ["road", "yard"]
    gate = masks(results.root.url, "gate")
    assert (gate[:, :32] == 255).all()
    assert (gate[:, 34:] == 0).all()
    assert masks(results.root.url, "yard").shape[1:] == (32, 40)
    yard = results.event_rows("yard")[0]["box"]
    assert yard == pytest.approx([0, 14, 80, 14], abs=3), "boxes are in source pixels"
    assert results.camera("road").record["settings"]["parameters"]["clean_median"] == 3
    job.write_text(JOB.replace("height = 32", "height = 48"))
    with pytest.raises(bgs.UsageError, match="for camera 'yard': height was 32 and is now 48"):
        bgs.run(job, client=client, progress=False)


def test_a_camera_reads_from_and_to_in_its_own_zone(run, tmp_path):
    for camera in ("berlin", "tokyo"):
        write_video(tmp_path / f"archive/{camera}_2024-05-01_10-00-00.mp4", scene(4), FPS)
    zones = {"timezone": "Europe/Berlin", "cameras": {"tokyo": {"timezone": "Asia/Tokyo"}}}
    job = zones | {"start": "2024-05-01T10:00:00", "end": "2024-05-01T10:00:04"}
    rows = run(tmp_path / "archive", tmp_path / "out", **job).coverage_rows(
        start=job["start"], end=job["end"]
    )
    assert [(row["start"][11:16], row["state"]) for row in rows] == [
        ("08:00", "analysed"),
        ("01:00", "analysed"),
    ]


def test_estimates_fall_with_height_and_fps(job):
    def estimate(**options):
        return bgs.run(job.parent / "archive", job.parent / "out", dry_run=True, method="kde", **options)

    os.truncate(next(job.parent.rglob("*.mp4")), 1 << 26)
    whole, small, slow = estimate(), estimate(height=540), estimate(fps=5)
    assert (small.stored_bytes, slow.stored_bytes) == pytest.approx(
        (whole.stored_bytes / 4, whole.stored_bytes / 5), 1e-3
    )
    assert slow.seconds < small.seconds < whole.seconds / 2
    assert estimate(height=4000, fps=100).cameras == whole.cameras


def test_a_job_file_as_windows_saves_it_means_the_same(job):
    clean = make_job(job, None, {})
    job.write_bytes(JOB.replace("\n", "\r\n").replace("source =", "Source =").encode("utf-8-sig"))
    assert make_job(job, None, {}) == clean
    job.write_bytes(
        JOB.replace("\n", "\r").replace(" = ", "\xa0=\xa0").replace("gate", '"gate\u200b"').encode()
    )
    assert make_job(job, None, {}) == clean
    job.write_text(JOB.replace("zivkovic", "ZIVKOVIC").replace('"median"', '"Median"'))
    assert make_job(job, None, {}) == clean
    assert make_job(job, None, {"timezone": "europe/berlin"}).timezone == "Europe/Berlin"


def test_options_override_the_file(job):
    made = make_job(job, "elsewhere", {"fps": 2, "parameters": {"modes": 3}})
    assert (made.out, made.fps, made.parameters) == ("elsewhere", 2, {"clean_median": 3, "modes": 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sorce = 'a'", "unknown setting 'sorce' .did you mean 'source'"),
        ("source = ", "not valid TOML"),
        ("out = 'a'", "source.*required"),
        ("source = 'a'\nout = 'b'\nfps = -1", "fps = -1"),
        ("source = 'a'\nout = 'b'\nignore = ['1,2']", "ignore"),
        (JOB.replace('"median"', '""'), "yard.method"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (2 << 20), "over the limit"),
        (JOB + "[cameras.gaet]\nfps = 1", "camera 'gaet'.*did you mean 'gate'"),
    ],
    ids=range(9),
)
def test_faults_name_the_cause(text, message, job):
    job.write_text(text)
    with pytest.raises(bgs.UsageError, match=message):
        bgs.run(job, dry_run=True)


@pytest.mark.parametrize(
    "text", ["2024-05-01T10:00", "2024-05-01 08:00:00z", "2024/05/01 10:00", "2024-05-01 08:00 UTC"]
)
def test_times_are_in_the_footages_zone_unless_they_say(text):
    assert (
        Period.parse(text, None, "Europe/Berlin").start
        == datetime(2024, 5, 1, 8, tzinfo=UTC).timestamp() * 1e6
    )


def test_offsets_and_bad_times():
    assert Period.parse("90", "1:02:03.5", "UTC") == Period(90_000_000, 3_723_500_000, dated=False)
    for start, end in [("01/02/2024", None), ("5", "2024-05-01"), ("9", "8")]:
        with pytest.raises(bgs.UsageError):
            Period.parse(start, end, "UTC")
