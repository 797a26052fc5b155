"""Progress tells the truth, and a cluster that starts empty or changes size gets the job done."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import bgs
from bgs.engine.cluster import tasks
from bgs.engine.driver import execute
from bgs.engine.job import make_job
from bgs.engine.progress import CameraProgress, Progress, Watcher
from tests.archives import FPS, record, scene, states
from tests.processes import wait_for

LOOPBACK = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
START = "2024-05-01T10:00:00"


class Updates(Watcher, list):
    def update(self, progress):
        self.append(progress)


def test_rates_are_recent_and_a_finished_camera_has_none(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("bgs.engine.progress.time.monotonic", lambda: now[0])
    progress = Progress({"slow": CameraProgress(to_do=10_000), "done": CameraProgress(to_do=50)})
    progress.cameras["done"].finish("", 50)
    for frames in [1] * 3000 + [100] * 60:
        now[0] += 1
        progress.cameras["slow"].finish("", frames)
        last = progress.snapshot()
    assert (last["fps"], last["seconds_left"]) == (100, 10)
    assert last["cameras"]["done"] == {
        "frames": 50,
        "total": 50,
        "fps": 0,
        "seconds_left": 0,
        "unreadable": 0,
    }
    waiting = progress.snapshot(tasks.WAITING, waiting=True)
    assert (waiting["fps"], waiting["seconds_left"]) == (0, None)


def test_a_resumed_job_counts_what_is_finished_and_what_is_unreadable(client, run, tmp_path):
    root, updates = tmp_path / "archive", Updates()
    record(root, "done", START, scene(4))
    _, junk, _ = record(root, "gate", "2024-05-01T10:00:56", scene(12), 4)
    junk.write_bytes(b"junk")
    run(root, tmp_path / "out", end="2024-05-01T10:00:58Z")
    execute(make_job(root, tmp_path / "out", {"method": "zivkovic"}), client, updates)
    assert (updates[-1]["frames"], updates[-1]["total"], updates[-1]["computed"]) == (
        12 * FPS,
        12 * FPS,
        4 * FPS,
    )
    assert {name: row["unreadable"] for name, row in updates[-1]["cameras"].items()} == {"done": 0, "gate": 1}


@pytest.mark.parametrize("method", ["hindsight", "zivkovic", "pcp"])
def test_an_adaptive_cluster_scales_up_from_nothing_and_down_again(method, tmp_path):
    record(tmp_path / "archive", "gate", START, scene(8, [(3, 6)]))
    with (
        LocalCluster(
            n_workers=0, threads_per_worker=1, processes=False, memory_limit=0, **LOOPBACK
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=10)
        results = bgs.run(
            tmp_path / "archive", tmp_path / "out", method=method, client=client, progress=False
        )
        assert states(results) == [("analysed", 8)]
        wait_for(lambda: not client.nthreads(), "the workers to leave", 30)


def test_a_job_with_no_workers_is_waiting(cli, tmp_path):
    record(tmp_path / "archive", "gate", START, scene(2))
    with (
        ThreadPoolExecutor(1) as thread,
        LocalCluster(
            n_workers=0, threads_per_worker=1, processes=False, memory_limit=0, **LOOPBACK
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        job = thread.submit(bgs.run, tmp_path / "archive", tmp_path / "out", client=client, progress=False)
        wait_for(
            lambda: ": waiting (waiting for workers)" in cli("status", tmp_path / "out")[1], "the job to wait"
        )
        cluster.scale(1)
        assert job.result().state == "done"


def test_a_frozen_worker_is_named(monkeypatch):
    monkeypatch.setattr(tasks, "SILENT_S", 0.5)
    with (
        LocalCluster(n_workers=1, processes=False, memory_limit=0, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        worker, seen = cluster.workers[0], tasks.Cluster(client)
        assert seen.trouble == ""
        cluster.loop.add_callback(worker.periodic_callbacks["heartbeat"].stop)
        wait_for(lambda: seen.look() or seen.trouble, "the silence to be noticed", 20)
        assert seen.trouble.startswith(f"worker {worker.address} has not answered")
