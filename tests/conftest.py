import os
import socket
import uuid

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


# Set before anything can start a worker or an S3 client, so that no test can reach a real service.
S3_PORT = free_port()
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
)


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    yield
    server.stop()


@pytest.fixture
def s3(moto):
    """The URL of a new, empty bucket."""
    from bgs.location import Location

    bucket = Location.parse(f"s3://bucket-{uuid.uuid4().hex}")
    bucket.fs.mkdir(bucket.path)
    return bucket.url


@pytest.fixture(scope="session")
def client():
    """Two workers that exchange their data over sockets, as separate machines would."""
    from distributed import Client, LocalCluster

    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=False, memory_limit=0, **addresses
        ) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def run(client):
    """`bgs.run` on the shared cluster, with a quick method unless another is named."""
    import bgs

    def run(source, out, **options):
        method = {} if {"kind", "model"} & options.keys() else {"method": "zivkovic"}
        return bgs.run(source, out, client=client, progress=False, **method | options)

    return run


@pytest.fixture
def cli(capsys):
    """The command line in this process: gives its exit status, standard output and standard error."""
    from bgs.cli import invoke

    def call(*arguments):
        capsys.readouterr()
        status = invoke([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the demo's footage out of the home folder."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
