import socket

import dask
import pytest
from distributed import Client, LocalCluster

import bgs
from tests.archives import FPS, masks, scene
from tests.clips import write_video
from tests.processes import wait_for

LOOPBACK = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def test_a_worker_paused_for_memory_is_an_error_and_not_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.tasks.STALLED_S", 0.5)
    video = write_video(tmp_path / "clip.mp4", scene(2), FPS)
    # This process alone is over so small a limit.
    with (
        LocalCluster(n_workers=1, processes=False, memory_limit="20MB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(bgs.BgsError, match="out of memory"),
    ):
        wait_for(lambda: cluster.workers[0].status.name == "paused", "the worker to pause")
        bgs.run(video, tmp_path / "out", method="mean", client=client, progress=False)


@pytest.mark.parametrize("method", ["mean", "pcp"])
def test_a_worker_that_spills_to_disk_keeps_the_state_of_a_job(tmp_path, monkeypatch, method):
    monkeypatch.setattr("bgs.engine.cluster.tasks.PATIENCE_S", -1)  # so that no second try can hide a loss
    video = write_video(tmp_path / "clip.mp4", scene(8, [(2, 5)]), FPS)
    eager = {"target": False, "spill": 1e-6, "pause": False, "monitor-interval": "2ms"}
    with (
        dask.config.set({f"distributed.worker.memory.{name}": value for name, value in eager.items()}),
        LocalCluster(n_workers=1, processes=False, memory_limit="4GB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        bgs.run(video, tmp_path / "spilled", method=method, client=client, progress=False)
    bgs.run(video, tmp_path / "plain", method=method, progress=False)
    assert (masks(tmp_path / "spilled") == masks(tmp_path / "plain")).all()


def test_a_port_that_is_not_a_schedulers_is_an_error_and_not_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.connection.CONNECT_TIMEOUT_S", 0.3)
    video = write_video(tmp_path / "clip.mp4", scene(2), FPS)
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(bgs.BgsError, match="no Dask scheduler"),
    ):
        bgs.run(video, tmp_path / "out", scheduler=f"127.0.0.1:{mute.getsockname()[1]}", progress=False)
