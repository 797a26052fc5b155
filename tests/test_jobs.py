"""The files of jobs/, run from a copy: as they stand, and changed as their comments say."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import bgs
from bgs.footage.demo import true_events
from tests.archives import record, scene, upload, write_sequence

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture
def jobs(tmp_path):
    return shutil.copytree(JOBS, tmp_path / "jobs", ignore=shutil.ignore_patterns("*.zarr"))


@pytest.fixture
def run_job(jobs, client):
    return lambda name, **options: bgs.run(jobs / f"{name}.toml", client=client, progress=False, **options)


def edit(file, *replacements):
    text = file.read_text()
    for old, new in replacements:
        text, count = re.subn(old, new, text, flags=re.MULTILINE)
        assert count, old
    file.write_text(text)


def assert_finds_the_truth(results, camera, name=None):
    """Each true event overlaps one that was found, and the other way round."""
    true = [event for event in true_events() if event.camera == camera]
    found = list(results.events(name or camera).itertuples())
    overlaps = np.array([[a.start < b.end and b.start < a.end for a in found] for b in true])
    assert overlaps.any(axis=1).all()
    assert overlaps.any(axis=0).all()


@pytest.mark.parametrize("name", [file.name for file in sorted(JOBS.glob("*.toml"))])
def test_every_job_plans_as_it_stands(name, jobs, cli):
    status, table, errors = cli("run", jobs / name, "--dry-run")
    assert status == 0, errors
    assert "2024-06-01" in table
    assert f'out = "{Path(name).stem}.zarr"' in (jobs / name).read_text()  # which git ignores


def test_overnight(run_job, jobs):
    results = run_job("overnight", camera="street")
    assert Path(results.root.path) == jobs / "overnight.zarr"
    assert results.dataset("street").mask.shape == (300, 270, 480)
    assert_finds_the_truth(results, "street")


def test_triage(run_job):
    results = run_job("triage")
    assert results.dataset("street").mask.shape == (60, 180, 320)
    assert set(results.events().camera) == {"entrance", "street"}
    assert_finds_the_truth(results, "entrance")


def test_per_camera(run_job):
    results = run_job("per-camera")
    shapes = {name: results.dataset(name).mask.shape for name in results.cameras}
    assert shapes == {"car-park": (150, 135, 240), "entrance": (300, 270, 480), "street": (150, 270, 480)}
    assert results.events("street", region="0,180 480,180 480,270 0,270").empty
    assert not results.events("street", start="2024-06-01T08:00:16Z").empty  # the walker on the pavement


def test_manifest(run_job):
    results = run_job("manifest", height=90)
    assert results.cameras == ["front door"]
    assert list(results.coverage().state) == ["analysed", "not recorded", "analysed"]
    assert_finds_the_truth(results, "entrance", "front door")


def test_pattern(run_job, jobs):
    edit(jobs / "manifest.toml", ("^layout.*", ""), ("^# layout", "layout"))
    cameras = run_job("manifest", dry_run=True).cameras
    assert [row["camera"] for row in cameras] == ["car-park", "entrance", "street"]
    assert all(row["start"].startswith("2024-06-01T06:00") for row in cameras)


def test_s3_cluster(jobs, client, s3, tmp_path):
    record(tmp_path / "site", "gate", "2024-05-01T08:00", scene(12, [(6, 9)]))
    upload(tmp_path / "site", f"{s3}/site")
    edit(
        jobs / "s3-cluster.toml",
        ("^(source|out) .*", ""),
        ("^# (?=source|out|scheduler)", ""),
        ("s3://(footage|results)", s3),
        ('tls://[^"]*', client.scheduler.address),
    )
    bgs.run(jobs / "s3-cluster.toml", progress=False)
    [event] = bgs.open(f"{s3}/site.zarr").event_rows()
    assert event["offset_s"] == pytest.approx(6, abs=1)


def test_robust_pca(run_job):
    data = run_job("robust-pca", camera="street").dataset("street").compute(scheduler="sync")
    moving = (data.mask == 1).sum(["y", "x"]).values
    busiest, empty = (data.background[frame].values.astype(int) for frame in (moving.argmax(), 0))
    assert moving.max() > 1000
    assert np.abs(busiest - empty).mean() < 3


def test_research(run_job, jobs, tmp_path):
    frames = scene(12, [(6, 11)])
    write_sequence(tmp_path / "dataset/baseline/square", frames, np.uint8(frames[..., 0] == 250))
    edit(jobs / "research.toml", ('"demo:"', '"../dataset"'))
    results = run_job("research")
    assert "score" in results.dataset("baseline/square")
    scores = bgs.evaluate(jobs / "research.zarr", tmp_path / "dataset")
    assert scores.f_measure.min() > 0.8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"demo:"', '""', "source is empty"),
        ('"demo:"', r'"C:\\Users"', "not valid TOML.*single quotes"),
        ("per-camera.zarr", r"out\\today.zarr", "control character.*single quotes"),
        ("^out = .*", "", 'out = "..." is required'),
        ("^height = 135", "workers = 2", r"unknown setting 'workers' under \[cameras.car-park\]"),
        (r"^\[cameras", "[camera", r"go under \[cameras.NAME\]"),
    ],
)
def test_slips_in_editing_are_explained(old, new, message, jobs):
    edit(jobs / "per-camera.toml", (old, new))
    with pytest.raises(bgs.UsageError, match=message):
        bgs.run(jobs / "per-camera.toml", dry_run=True)
