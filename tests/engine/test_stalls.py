import pytest
from distributed import Client, LocalCluster

import bgs
from tests.archives import FPS, scene
from tests.clips import write_video
from tests.processes import wait_for


def test_a_worker_paused_for_memory_is_an_error_and_not_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.STALLED_S", 0.5)
    video = write_video(tmp_path / "clip.mp4", scene(2), FPS)
    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # This process alone is over so small a limit.
    with (
        LocalCluster(n_workers=1, processes=False, memory_limit="20MB", **addresses) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(bgs.BgsError, match="out of memory"),
    ):
        wait_for(lambda: cluster.workers[0].status.name == "paused", "the worker to pause")
        bgs.run(video, tmp_path / "out", method="mean", client=client, progress=False)
