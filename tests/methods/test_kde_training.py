"""Samples, bandwidths and the calibrated threshold come out the same from separate worker processes."""

import numpy as np
from distributed import Client, LocalCluster

import bgs
from bgs.location import Location
from bgs.store.models import StoredModel
from tests.archives import write_sequence
from tests.scenes import moving_square


def test_worker_processes_fit_the_same_model(tmp_path):
    frames = moving_square(100, (64, 37), enters=100, noise=6)[0]
    sequence = write_sequence(tmp_path / "scene", frames)
    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    expected = bgs.fit(frames, "kde", false_positive_rate=0.01)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        bgs.train(
            sequence,
            tmp_path / "model",
            method="kde",
            client=client,
            progress=False,
            false_positive_rate=0.01,
        )
    stored = StoredModel.find(Location.parse(str(tmp_path / "model")), "scene").read()
    for name in ("samples", "bandwidth", "threshold"):
        np.testing.assert_array_equal(stored[name], expected[name], name)
