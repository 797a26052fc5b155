import os
import subprocess
import sys

import dask
import psutil

import bgs
from bgs.engine.embedded import embedded
from tests.archives import FPS, assert_same_results, scene
from tests.clips import write_video
from tests.conftest import free_port


def test_a_worker_process_gives_the_same_results_and_ends_with_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.embedded.core_count", lambda: 2)
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    with embedded(3, processes=True) as client:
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


def test_a_job_does_not_wait_for_processes_that_fail_to_start(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.driver.WORTH_PROCESSES", 0)
    monkeypatch.setattr("sys.executable", "false")
    monkeypatch.setitem(dask.config.config, "pool", object())  # as a caller may set, and not for sending on
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    events = bgs.run(video, tmp_path / "out", workers=2, progress=False).event_rows()
    assert [event["offset_s"] for event in events] == [3]


def test_a_worker_process_ends_if_its_driver_dies_before_it_has_joined():
    command = [sys.executable, "-m", "bgs.engine.worker_process", f"tcp://127.0.0.1:{free_port()}", "1", "0"]
    assert subprocess.run(command, input=b"", timeout=60).returncode == 0
