import pytest

import bgs
from tests.archives import record, scene
from tests.cluster.launching import make_certificates


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("tls") / "the cluster's keys")


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A tiny job file, and the results of running it on no cluster but the embedded one."""
    folder = tmp_path_factory.mktemp("job")
    record(folder / "archive", "gate", "2024-05-01T08:00", scene(8, [(3, 6)]))
    file = folder / "job.toml"
    file.write_text('source = "archive"\nout = "expected.zarr"\nmethod = "running-average"\n')
    assert bgs.run(file, workers=1, progress=False).event_rows()
    return file, folder / "expected.zarr"
