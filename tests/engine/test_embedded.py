import os
import subprocess
import sys

import dask
import psutil
import pytest

import bgs
from bgs.cli.jobs import is_default_job
from bgs.engine.cluster import worker_process
from bgs.engine.cluster.embedded import embedded
from bgs.engine.driver import execute
from bgs.engine.job import make_job
from bgs.engine.progress import Watcher
from tests.archives import FPS, assert_same_results, scene
from tests.clips import write_video


def test_a_worker_process_gives_the_same_results_and_ends_with_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 2)
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    with embedded(3, processes=3) as client:
        client.wait_for_workers(2, timeout=120)
        assert sorted(client.nthreads().values()) == [1, 2]
        processes = client.run(os.getpid)
        client.retire_workers(
            [name for name, pid in processes.items() if pid == os.getpid()], close_workers=True
        )
        bgs.run(video, tmp_path / "apart", client=client, progress=False)
    assert [pid for pid in processes.values() if psutil.pid_exists(pid)] == [os.getpid()]
    bgs.run(video, tmp_path / "together", progress=False)
    assert_same_results(tmp_path / "apart", tmp_path / "together")


def test_a_job_goes_on_without_a_process_that_fails_to_start_and_says_why(tmp_path, monkeypatch, capsys):
    broken = tmp_path / "python"
    broken.write_text("#!/bin/sh\necho Traceback >&2\necho no such module >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 2)
    monkeypatch.setattr("bgs.engine.driver.WORTH_PROCESSES", 0)
    monkeypatch.setattr("sys.executable", str(broken))
    monkeypatch.setitem(dask.config.config, "pool", object())  # as a caller may set, and not for sending on
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    events = bgs.run(video, tmp_path / "out", workers=2).event_rows()
    assert [event["offset_s"] for event in events] == [3]
    assert "ran on fewer cores: no such module\n" in capsys.readouterr().err


def test_a_worker_process_ends_if_its_driver_dies_before_it_has_joined():
    command = [sys.executable, "-m", "bgs.engine.cluster.worker_process"]
    assert subprocess.run(command, input=b"", timeout=60).returncode == 0


@pytest.mark.parametrize(("method", "kept"), [("hindsight", True), ("zivkovic", False)])
def test_a_small_job_uses_or_ends_an_early_process_and_starts_no_other(tmp_path, monkeypatch, method, kept):
    def children():
        return set(psutil.Process().children()) - before

    class Spy(Watcher):
        def connected(self, client, out):
            self.children = children()

    monkeypatch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 4)
    video = write_video(tmp_path / "clip.mp4", scene(2, []), FPS)
    before, spy = set(psutil.Process().children()), Spy()
    worker_process.start_early()
    early = children()
    execute(make_job(video, tmp_path / "out", {"method": method, "workers": 4}), None, spy)
    assert len(early) == 1
    assert spy.children == (early if kept else set())
    assert not children()


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ("in new", True),
        ("in new --method hindsight", True),
        ("job.toml --height 360", True),
        ("in new --no-such-option", True),
        ("in old", False),
        ("in new --workers=1", False),
        ("--method zivkovic in new", False),
        ("in new --scheduler tcp://127.0.0.1:1", False),
        ("in new --dry-run", False),
    ],
)
def test_only_a_new_default_job_starts_a_process_early(tmp_path, monkeypatch, arguments, wanted):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "old/zarr.json").touch()
    assert is_default_job(arguments.split()) == wanted
